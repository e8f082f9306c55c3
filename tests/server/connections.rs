//! Every socket type, and the ways in which input and disconnects arrive.

use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use redis::TypedCommands;
use socket2::SockRef;

use crate::common::{Client, Server, encode_request, wait_until};

/// Writes through `url` in both protocols, and reads back through IPv4.
fn assert_serves(server: &Server, url: &str) {
    for protocol in ["resp2", "resp3"] {
        let client = redis::Client::open(format!("{url}?protocol={protocol}")).unwrap();
        client.get_connection().unwrap().set("through", protocol).unwrap();
        assert_eq!(server.connect().run("GET through").to_text(), protocol);
    }
}

fn wait_for_blocked_clients(client: &mut Client, count: usize) {
    wait_until("blocked_clients reaches the count", || {
        client.get_info_field("blocked_clients") == count.to_string()
    });
}

#[test]
fn serves_ipv4() {
    let server = Server::start_kuai(&[]);
    assert_serves(&server, &format!("redis://127.0.0.1:{}/", server.port));
}

#[test]
fn serves_ipv6_where_the_machine_has_it() {
    // The dash makes an address optional, so the server must start either way.
    let server = Server::start_kuai(&["--bind", "127.0.0.1", "-::1"]);
    let host = if TcpListener::bind("[::1]:0").is_ok() { "[::1]" } else { "127.0.0.1" };
    println!("connecting through {host}");
    assert_serves(&server, &format!("redis://{host}:{}/", server.port));
}

#[test]
fn serves_a_unix_socket_and_removes_it_on_exit() {
    let mut server = Server::start_kuai(&["--unixsocket", "kuai.sock"]);
    let path = server.directory().join("kuai.sock");
    assert_serves(&server, &format!("redis+unix://{}", path.display()));
    server.send_signal("TERM");
    assert!(server.wait_for_exit().success() && !path.exists());
}

#[test]
fn requests_may_be_split_at_any_byte() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    let mut other_client = server.connect();
    let requests = [
        encode_request(&["SET", "key", "two\r\nlines\0"]),
        b"ECHO \"in line\"\r\n".into(),
        encode_request(&["GET", "key"]),
    ]
    .concat();
    let in_two = (1..requests.len()).map(|index| vec![&requests[..index], &requests[index..]]);
    for chunks in in_two.chain([requests.chunks(1).collect()]) {
        for chunk in chunks {
            client.write(chunk).unwrap();
            // Once another client has its reply, the server has read this chunk.
            other_client.run("PING");
        }
        assert_eq!(
            [(); 3].map(|()| client.read().unwrap().to_text()),
            ["OK", "in line", "two\r\nlines\0"]
        );
    }
}

#[test]
fn value_larger_than_the_socket_buffers_round_trips() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    let value = (0..=250).collect::<Vec<u8>>().repeat(64 * 1024);
    client.call(&[&b"SET"[..], b"large", &value]).unwrap();
    assert!(client.run("GET large").body == value);
}

#[test]
fn half_closed_client_gets_every_reply() {
    let server = Server::start_kuai(&[]);
    for count in [1, 5000] {
        let mut client = server.connect();
        client.write(&encode_request(&["INCR", &format!("up-to-{count}")]).repeat(count)).unwrap();
        client.socket().shutdown(Shutdown::Write).unwrap();
        let expected: String = (1..=count).map(|n| format!(":{n}\r\n")).collect();
        assert!(client.read_to_end().unwrap() == expected.as_bytes());
    }
}

#[test]
fn request_truncated_by_a_disconnect_is_not_executed() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.write(b"*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$5\r\nval").unwrap();
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read_to_end().unwrap(), b"");
    assert!(server.connect().run("GET key").is_null());
}

#[test]
fn protocol_error_closes_only_its_own_connection() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    let mut other_client = server.connect();
    client.write(b"*1\r\n$x\r\n").unwrap();
    assert_eq!(client.read_to_end().unwrap(), b"-ERR Protocol error: invalid bulk length\r\n");
    assert_eq!(other_client.run("PING").to_text(), "PONG");
}

#[test]
fn blocked_client_that_disconnects_pops_nothing() {
    let server = Server::start_kuai(&[]);
    let mut producer = server.connect();
    let [first, mut second, mut third] = [1, 2, 3].map(|index| {
        let mut blocked_client = server.connect();
        blocked_client.send("BLPOP jobs 0");
        wait_for_blocked_clients(&mut producer, index);
        blocked_client
    });
    drop(first);
    wait_for_blocked_clients(&mut producer, 2);

    producer.run("RPUSH jobs a b c");
    assert_eq!(second.read().unwrap().items[1].to_text(), "a");
    assert_eq!(third.read().unwrap().items[1].to_text(), "b");
    assert_eq!(producer.run("LPOP jobs").to_text(), "c");
}

#[test]
fn requests_behind_a_blocked_one_run_once_it_is_served() {
    let server = Server::start_kuai(&[]);
    let mut blocked_client = server.connect();
    let mut producer = server.connect();
    blocked_client.write(b"BLPOP jobs 0\r\nLLEN jobs\r\n").unwrap();
    wait_for_blocked_clients(&mut producer, 1);
    producer.run("RPUSH jobs a b c");
    assert_eq!(blocked_client.read().unwrap().items[1].to_text(), "a");
    assert_eq!(blocked_client.read().unwrap().to_integer(), Some(2));
}

/// Runs `action` while the server process is stopped, so that one poll reports all that it sends.
fn run_while_stopped(server: &Server, action: impl FnOnce()) {
    server.send_signal("STOP");
    action();
    server.send_signal("CONT");
}

#[test]
fn requests_followed_by_a_reset_are_executed() {
    let server = Server::start_kuai(&[]);
    let [mut other_client, mut accepted] = [(); 2].map(|()| server.connect());
    other_client.run("SETRANGE large 1000000 x");
    accepted.run("PING");
    let send_and_reset = |mut client: Client, key: &str| {
        // The first write of a reply fails while most of the requests are still in the kernel.
        client.write(&encode_request(&["INCR", key]).repeat(3000)).unwrap();
        SockRef::from(client.socket()).set_linger(Some(Duration::ZERO)).unwrap();
    };
    run_while_stopped(&server, || {
        send_and_reset(accepted, "a");
        send_and_reset(server.connect(), "b");
    });
    for key in ["a", "b"] {
        wait_until("all are executed", || other_client.run(&format!("GET {key}")).body == b"3000");
    }
}

#[test]
fn blocking_pop_that_arrives_with_the_end_of_input_takes_nothing() {
    let server = Server::start_kuai(&[]);
    let [mut blocked_client, mut producer] = [(); 2].map(|()| server.connect());
    blocked_client.run("PING");
    producer.run("PING");
    // This leaves the blocked client, not the producer, first in the kernel's list of ready
    // sockets.
    blocked_client.run("PING");
    run_while_stopped(&server, || {
        blocked_client.write(b"INCR before\r\nBLPOP jobs 0\r\nINCR after\r\n").unwrap();
        blocked_client.socket().shutdown(Shutdown::Write).unwrap();
        producer.send("RPUSH jobs a");
    });
    producer.read().unwrap();
    assert_eq!(blocked_client.read_to_end().unwrap(), b":1\r\n");
    assert_eq!(producer.run("LLEN jobs").to_text(), "1");
    server.wait_for_log("Dropped 1 request of client");
}

#[test]
fn request_after_urgent_data_is_executed() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.run("PING");
    run_while_stopped(&server, || {
        client.send("ECHO before");
        SockRef::from(client.socket()).send_out_of_band(b"!").unwrap();
        client.send("ECHO after");
    });
    assert_eq!([(); 2].map(|()| client.read().unwrap().to_text()), ["before", "after"]);
}

#[test]
fn argument_longer_than_its_declared_length_is_a_protocol_error() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.write(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$3\r\nabcde\r\n").unwrap();
    assert_eq!(client.read().unwrap().head, b"-ERR Protocol error: invalid CRLF in request");
    assert!(server.connect().run("GET k").is_null());
}

#[test]
fn half_closed_client_postponed_by_a_snapshot_gets_its_replies() {
    let server = Server::start_kuai(&["--rdbcompression", "no"]);
    let [mut other_client, mut replica, mut writer] = [(); 3].map(|()| server.connect());
    let push = format!("RPUSH list {}", vec!["x".repeat(1000); 1000].join(" "));
    for _ in 0..48 {
        _ = other_client.run(&push);
    }
    // A replica that does not read stops the snapshot in the middle of the list.
    replica.write(b"REPLCONF capa eof\r\nPSYNC ? -1\r\n").unwrap();
    replica.read().unwrap();
    replica.read().unwrap();
    writer.write(b"RPUSH list last\r\nLLEN list\r\n").unwrap();
    writer.socket().shutdown(Shutdown::Write).unwrap();
    wait_for_blocked_clients(&mut other_client, 1);
    drop(replica);
    assert_eq!(writer.read_to_end().unwrap(), b":48001\r\n:48001\r\n");
}
