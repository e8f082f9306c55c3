//! Scripts that exceed the busy threshold, and their effect on other clients.

use std::io::ErrorKind;

use crate::common::{Client, Server, encode_request, wait_until};

/// Starts `command` on a connection of its own, and waits until the server says that it is busy.
fn start_busy_script(server: &Server, other: &mut Client, command: &[&str]) -> Client {
    let mut owner = server.connect();
    owner.write(&[encode_request(command), encode_request(&["ECHO", "after"])].concat()).unwrap();
    wait_until("the server is busy", || other.run("PING").to_text().starts_with("BUSY"));
    owner
}

fn start_server() -> (Server, Client) {
    let server = Server::start_kuai(&["--busy-reply-threshold", "10"]);
    let client = server.connect();
    (server, client)
}

#[test]
fn script_kill_ends_a_script_that_catches_errors() {
    let (server, mut other) = start_server();
    for script in [
        "while true do end",
        "while true do pcall(function() while true do redis.call('ping') end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function f() for i = 1, 2 do coroutine.resume(coroutine.create(f)) end end f()",
        "load(math.random)",
    ] {
        let mut owner = start_busy_script(&server, &mut other, &["EVAL", script, "0"]);
        assert!(other.run("FUNCTION KILL").to_text().starts_with("BUSY"));
        assert_eq!(other.run("SCRIPT KILL").to_text(), "OK");
        assert!(
            owner.read().unwrap().to_text().starts_with("ERR Script killed by user"),
            "{script}"
        );
        assert_eq!(owner.read().unwrap().to_text(), "after");
        assert_eq!(other.call(&["EVAL", "return 1", "0"]).unwrap().to_integer(), Some(1));
    }
}

#[test]
fn busy_function_shows_in_the_statistics_and_can_be_killed() {
    let (server, mut other) = start_server();
    let source = "#!lua name=l\nredis.register_function('spin', function() while 1 do end end)";
    other.call(&["FUNCTION", "LOAD", source]).unwrap();
    let mut owner = start_busy_script(&server, &mut other, &["FCALL", "spin", "0"]);
    assert_eq!(other.run("FUNCTION STATS").items[1].items[1].to_text(), "spin");
    assert!(other.run("SCRIPT KILL").to_text().contains("FUNCTION KILL"));
    assert_eq!(other.run("FUNCTION KILL").to_text(), "OK");
    assert!(owner.read().unwrap().is_error());
}

#[test]
fn script_that_has_written_ends_only_on_shutdown_and_persists_nothing() {
    let mut server = Server::start_kuai(&["--busy-reply-threshold", "10", "--appendonly", "yes"]);
    let mut other = server.connect();
    other.run("SET before 1");
    let script = "redis.call('set', 'half', 1) while true do end";
    let _owner = start_busy_script(&server, &mut other, &["EVAL", script, "0"]);
    assert!(other.run("SCRIPT KILL").to_text().starts_with("UNKILLABLE"));
    other.send("SHUTDOWN NOSAVE");
    assert!(server.wait_for_exit().success());

    server.restart();
    let mut client = server.connect();
    assert_eq!(client.run("GET before").to_text(), "1");
    assert!(client.run("GET half").is_null());
}

#[test]
fn message_of_a_busy_script_waits_for_its_end_if_the_aof_is_on() {
    let server = Server::start_kuai(&["--busy-reply-threshold", "10", "--appendonly", "yes"]);
    let [mut subscriber, mut other] = [(); 2].map(|()| server.connect());
    subscriber.run("SUBSCRIBE news");
    let script = "redis.call('PUBLISH', 'news', 'text') while true do end";
    let _owner = start_busy_script(&server, &mut other, &["EVAL", script, "0"]);
    assert!(other.run("PING").to_text().starts_with("BUSY"));
    subscriber.socket().set_nonblocking(true).unwrap();
    assert_eq!(subscriber.socket().peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    subscriber.socket().set_nonblocking(false).unwrap();
    assert_eq!(other.run("SCRIPT KILL").to_text(), "OK");
    assert_eq!(subscriber.read().unwrap().items[2].to_text(), "text");
}
