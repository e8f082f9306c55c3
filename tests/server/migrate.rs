//! MIGRATE blocks only its client and its keys.

use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use crate::common::{Client, Server, Value, allocate_port, wait_until};

/// Sends MIGRATE with `arguments` after the address, and returns the target's listener.
fn send_migrate(client: &mut Client, arguments: &str) -> TcpListener {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    client.send(&format!("MIGRATE 127.0.0.1 {port} {arguments}"));
    listener
}

#[track_caller]
fn wait_for_lock_waiters(client: &mut Client, expected_count: usize) {
    wait_until("the requests wait for their locks", || {
        client.run("CLIENT LIST").to_text().matches("flags=bl ").count() == expected_count
    });
}

/// A target that replies only when the test says so.
struct MockTarget(BufReader<TcpStream>);

impl MockTarget {
    /// Sends MIGRATE with `arguments` after the address, and accepts its connection.
    fn start_migrate(client: &mut Client, arguments: &str) -> Self {
        Self::accept_connection(&send_migrate(client, arguments))
    }

    fn accept_connection(listener: &TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        let mut socket = None;
        wait_until("MIGRATE connects", || {
            socket = listener.accept().ok();
            socket.is_some()
        });
        let (socket, _) = socket.unwrap();
        socket.set_nonblocking(false).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(BufReader::new(socket))
    }

    #[track_caller]
    fn expect_request(&mut self, name: &str) -> Value {
        let request = Value::read(&mut self.0).unwrap();
        assert_eq!(request.items[0].to_text(), name);
        request
    }

    fn reply_ok(&mut self) {
        self.0.get_mut().write_all(b"+OK\r\n").unwrap();
    }

    fn accept_select(&mut self) {
        self.expect_request("SELECT");
        self.reply_ok();
    }

    fn accept_keys(&mut self, key_count: usize) {
        self.accept_select();
        for _ in 0..key_count {
            self.expect_request("RESTORE");
            self.reply_ok();
        }
    }
}

#[test]
fn other_keys_are_served_while_the_target_is_silent() {
    let server = Server::start_kuai(&[]);
    let [mut migrator, mut waiter, mut bystander] = [(); 3].map(|()| server.connect());
    migrator.run("MSET moved 1 other 2");
    let mut target = MockTarget::start_migrate(&mut migrator, "moved 0 60000");
    target.accept_select();
    target.expect_request("RESTORE");

    waiter.send("GET moved");
    assert_eq!(bystander.run("INCR other").to_integer(), Some(3));
    wait_for_lock_waiters(&mut bystander, 1);
    target.reply_ok();
    assert_eq!(migrator.read().unwrap().to_text(), "OK");
    assert!(waiter.read().unwrap().is_null());
}

#[test]
fn a_request_that_waits_for_migrate_delays_no_command_on_its_other_keys() {
    for (request, expected_value) in [("MSET moved 7 other 7", "8"), ("FLUSHALL", "1")] {
        let server = Server::start_kuai(&[]);
        let [mut migrator, mut first_waiter, mut second_waiter, mut bystander] =
            [(); 4].map(|()| server.connect());
        migrator.run("MSET moved 1 other 2");
        let mut target = MockTarget::start_migrate(&mut migrator, "moved 0 60000");
        first_waiter.send(request);
        wait_for_lock_waiters(&mut bystander, 1);
        second_waiter.send("INCR moved");
        wait_for_lock_waiters(&mut bystander, 2);
        assert_eq!(bystander.run("INCR other").to_integer(), Some(3));

        target.accept_keys(1);
        assert_eq!(migrator.read().unwrap().to_text(), "OK");
        assert_eq!(first_waiter.read().unwrap().to_text(), "OK");
        assert_eq!(second_waiter.read().unwrap().to_text(), expected_value);
    }
}

#[test]
fn a_later_migrate_does_not_overtake_a_request_that_waits_for_migrate() {
    let server = Server::start_kuai(&[]);
    let [mut first_migrator, mut second_migrator, mut reader, mut last_reader, mut bystander] =
        [(); 5].map(|()| server.connect());
    bystander.run("MSET a 1 b 2 c 3 d 4");
    let mut first_target = MockTarget::start_migrate(&mut first_migrator, "a 0 60000");
    reader.send("MGET a b");
    wait_for_lock_waiters(&mut bystander, 1);
    let listener = send_migrate(&mut second_migrator, " 0 60000 KEYS b c");
    wait_for_lock_waiters(&mut bystander, 2);
    assert_eq!(bystander.run("INCR b").to_integer(), Some(3));
    assert_eq!(bystander.run("INCR c").to_integer(), Some(4));

    first_target.accept_keys(1);
    assert_eq!(reader.read().unwrap().items[1].to_text(), "3");
    let mut second_target = MockTarget::accept_connection(&listener);
    last_reader.send("MGET c d");
    wait_for_lock_waiters(&mut bystander, 1);
    assert_eq!(bystander.run("INCR d").to_integer(), Some(5));
    second_target.accept_keys(2);
    assert_eq!(second_migrator.read().unwrap().to_text(), "OK");
    let values = last_reader.read().unwrap().items;
    assert!(values[0].is_null() && values[1].to_text() == "5");
}

#[test]
fn a_target_that_does_not_read_stalls_no_other_client() {
    let server = Server::start_kuai(&["--rdbcompression", "no"]);
    let [mut migrator, mut bystander] = [(); 2].map(|()| server.connect());
    migrator.run("SETRANGE large 12000000 x");
    let mut target = MockTarget::start_migrate(&mut migrator, "large 0 60000 COPY");
    target.accept_select();
    assert_eq!(bystander.run("INCR other").to_integer(), Some(1));
    assert!(target.expect_request("RESTORE").items[3].as_bytes().len() > 12_000_000);
    target.reply_ok();
    assert_eq!(migrator.read().unwrap().to_text(), "OK");
    assert_eq!(bystander.run("EXISTS large").to_integer(), Some(1));
}

#[test]
fn only_the_keys_that_the_target_acknowledged_are_deleted() {
    let mut server = Server::start_kuai(&["--appendonly", "yes"]);
    let mut client = server.connect();
    client.run("MSET first 1 second 2");
    // The key argument is empty.
    let mut target = MockTarget::start_migrate(&mut client, " 0 60000 KEYS first second");
    target.accept_select();
    target.expect_request("RESTORE");
    target.expect_request("RESTORE");
    target.reply_ok();
    target.0.get_ref().shutdown(Shutdown::Both).unwrap();
    let expected = "IOERR error or timeout reading to target instance";
    assert_eq!(client.read().unwrap().to_text(), expected);
    server.restart();
    assert_eq!(server.connect().run("KEYS *").items[0].to_text(), "second");
    assert_eq!(server.connect().run("DBSIZE").to_integer(), Some(1));
}

#[test]
fn a_migration_outlasts_its_client() {
    let server = Server::start_kuai(&[]);
    let [mut migrator, mut operator] = [(); 2].map(|()| server.connect());
    migrator.run("SET moved 1");
    let mut target = MockTarget::start_migrate(&mut migrator, "moved 0 60000");
    target.accept_select();
    target.expect_request("RESTORE");
    assert_eq!(operator.run("CLIENT KILL TYPE normal").to_integer(), Some(1));
    target.reply_ok();
    assert_eq!(operator.run("EXISTS moved").to_integer(), Some(0));
}

#[test]
fn a_half_closed_client_gets_its_reply() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.run("SET moved 1");
    let mut target = MockTarget::start_migrate(&mut client, "moved 0 60000");
    client.socket().shutdown(Shutdown::Write).unwrap();
    target.accept_select();
    target.expect_request("RESTORE");
    target.reply_ok();
    assert_eq!(client.read_to_end().unwrap(), b"+OK\r\n");
}

#[test]
fn a_timeout_or_a_refused_connection_keeps_the_key() {
    let server = Server::start_kuai(&[]);
    let mut client = server.connect();
    client.run("SET key 1");
    let _target = MockTarget::start_migrate(&mut client, "key 0 50");
    assert!(client.read().unwrap().to_text().starts_with("IOERR error or timeout reading"));
    let reply = client.run(&format!("MIGRATE 127.0.0.1 {} key 0 5000", allocate_port()));
    assert!(reply.to_text().starts_with("IOERR error or timeout connecting"));
    assert_eq!(client.run("GET key").to_text(), "1");
}

#[test]
fn migrate_to_the_server_itself_ends() {
    let server = Server::start_kuai(&[]);
    let (mut client, port) = (server.connect(), server.port);
    client.run("MSET first 1 second 2");
    assert_eq!(client.run(&format!("MIGRATE 127.0.0.1 {port} first 1 30000")).to_text(), "OK");
    // Its RESTORE waits for the lock that it holds.
    let reply = client.run(&format!("MIGRATE 127.0.0.1 {port} second 0 100 REPLACE"));
    assert!(reply.to_text().starts_with("IOERR"));
    assert_eq!(client.run("GET second").to_text(), "2");
    client.run("SELECT 1");
    assert_eq!(client.run("GET first").to_text(), "1");
}

#[test]
fn connections_are_cached_by_target_and_work_inside_exec() {
    let [source, first, second] = [(); 3].map(|()| Server::start_kuai(&[]));
    let mut client = source.connect();
    client.run("MSET a 1 b 2 c 3 d 4");
    for (key, port) in [("a", first.port), ("b", second.port), ("c", first.port)] {
        assert_eq!(client.run(&format!("MIGRATE localhost {port} {key} 0 30000")).to_text(), "OK");
    }
    client.run("MULTI");
    client.run(&format!("MIGRATE localhost {} d 0 30000", second.port));
    client.run("DBSIZE");
    let replies = client.run("EXEC").items;
    assert_eq!((replies[0].to_text(), replies[1].to_integer()), ("OK".into(), Some(0)));
    assert_eq!(client.get_info_number("migrate_cached_sockets"), 2);
    for target in [first, second] {
        assert_eq!(target.connect().run("DBSIZE").to_integer(), Some(2));
    }
}

#[test]
fn a_silent_target_delays_a_pause_and_no_snapshot() {
    let mut server =
        Server::start_kuai(&["--appendonly", "yes", "--repl-diskless-sync-delay", "0"]);
    let [mut migrator, mut operator] = [(); 2].map(|()| server.connect());
    migrator.run("SET moved 1");
    let mut target = MockTarget::start_migrate(&mut migrator, "moved 0 600000");
    target.accept_select();
    target.expect_request("RESTORE");
    for command in ["SAVE", "BGSAVE", "BGREWRITEAOF"] {
        assert!(!operator.run(command).is_error(), "{command}");
    }
    wait_until("the jobs end", || {
        ["rdb_bgsave_in_progress", "aof_rewrite_scheduled", "aof_rewrite_in_progress"]
            .iter()
            .all(|field| operator.get_info_number(field) == 0)
    });
    let replica = Server::start_kuai(&["--replicaof", "127.0.0.1", &server.port.to_string()]);
    let mut reader = replica.connect();
    wait_until("the replica has the key", || reader.run("EXISTS moved").to_integer() == Some(1));

    operator.send("CLIENT PAUSE 1 WRITE");
    wait_until("the pause waits", || {
        server.connect().run("CLIENT LIST").to_text().contains("flags=b ")
    });
    target.reply_ok();
    assert_eq!(migrator.read().unwrap().to_text(), "OK");
    assert_eq!(operator.read().unwrap().to_text(), "OK");
    wait_until("the replica deletes it", || reader.run("EXISTS moved").to_integer() == Some(0));
    server.restart();
    assert_eq!(server.connect().run("EXISTS moved").to_integer(), Some(0));
}

#[test]
fn migrate_does_not_wait_for_a_write_of_its_own_transaction() {
    let (source, target) = (Server::start_kuai(&["--appendonly", "yes"]), Server::start_kuai(&[]));
    let mut client = source.connect();
    client.run("MULTI");
    client.run("SET key 1");
    client.run(&format!("MIGRATE 127.0.0.1 {} key 0 10000", target.port));
    assert_eq!(client.run("EXEC").items[1].to_text(), "OK");
    assert_eq!(target.connect().run("GET key").to_text(), "1");
}
