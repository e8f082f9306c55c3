//! Replication between kuai servers, and against a mock primary or replica.

mod compression;
mod flow_control;
mod full_sync;
mod local_writes;
mod mock_link;
mod protocol;
mod restarts;
mod roles;
mod stream_errors;

use crate::common::{Client, Server, wait_until};

const AOF: &[&str] = &["--appendonly", "yes"];
const RDB: &[&str] = &["--appendonly", "no", "--save", "3600 1"];

fn start(flags: &[&str]) -> Server {
    Server::start_kuai(&[&["--enable-debug-command", "yes"], flags].concat())
}

fn start_replica(primary: &Server, flags: &[&str]) -> Server {
    let replica =
        start(&[&["--replicaof", "127.0.0.1", &primary.port.to_string()], flags].concat());
    wait_for_info(&mut replica.connect(), "master_link_status", "up");
    replica
}

/// Stops the server with SIGTERM, and starts it again.
fn restart_cleanly(server: &mut Server) {
    server.send_signal("TERM");
    assert!(server.wait_for_exit().success(), "{}", server.read_log());
    server.restart();
}

/// Waits until `replica` is at the primary's offset, and checks that it has the same data.
#[track_caller]
fn assert_converges(primary: &Server, replica: &Server) {
    let get_position = |server: &Server| {
        let mut client = server.connect();
        (client.get_info_field("master_replid"), client.get_info_field("master_repl_offset"))
    };
    wait_until("the replica is at the primary's offset", || {
        get_position(primary) == get_position(replica)
            && replica.connect().get_info_field("master_link_status") == "up"
    });
    assert_eq!(primary.connect().run("DEBUG DIGEST"), replica.connect().run("DEBUG DIGEST"));
}

#[track_caller]
fn wait_for_info(client: &mut Client, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || client.get_info_field(field) == value);
}

#[track_caller]
fn wait_for_reply(client: &mut Client, command: &str, reply: &str) {
    wait_until(&format!("{command} gives {reply}"), || client.run(command).to_text() == reply);
}

#[track_caller]
fn assert_reply_prefix(client: &mut Client, command: &str, start: &str) {
    let reply = client.run(command).to_text();
    assert!(reply.starts_with(start), "{command} gave {reply}");
}
