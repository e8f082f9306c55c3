//! The exact bytes that the AOF and the replicas are given.

use kuai::os::heap;
use kuai::resp::encode_request;
use kuai::structures::arena;

use crate::session::{START_MS, Session};

/// Encodes commands that are separated by `;`.
fn encode_commands(commands: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands.split_terminator(';') {
        encode_request(&mut bytes, &command.split_whitespace().collect::<Vec<_>>());
    }
    bytes
}

/// A server with both buffers enabled.
fn start_session(options: &[&str]) -> Session {
    let mut session = Session::new(options);
    session.state.propagator.aof.set_enabled(true);
    session.state.propagator.replicas.set_enabled(true);
    session
}

/// Runs all of `input`, in as many time slices as it takes, without flushing the buffers.
fn run_input(session: &mut Session, mut input: &[u8]) {
    let id = session.get_client_id(1);
    while !input.is_empty() {
        let result = session.with_context(|cx| cx.run_as_client(id, |cx| cx.process_input(input)));
        input = &input[result.consumed..];
    }
}

/// Returns what `input` adds to the AOF's buffer and to the replicas'.
fn propagate_input(session: &mut Session, input: &[u8]) -> [String; 2] {
    run_input(session, input);
    let propagator = &mut session.state.propagator;
    [&mut propagator.aof, &mut propagator.replicas]
        .map(|buffer| String::from_utf8(buffer.swap_ready_bytes(Vec::new())).unwrap())
}

#[track_caller]
fn check_propagation(session: &mut Session, input: &[u8], expected: &str) {
    let expected = String::from_utf8(encode_commands(expected)).unwrap();
    assert_eq!(propagate_input(session, input), [expected.clone(), expected]);
}

#[test]
fn every_request_syntax_is_propagated_as_canonical_resp() {
    let mut session = start_session(&["--rename-command", "append", "add"]);
    let long_value = "v".repeat(12_345);
    let resp = format!("sEt a 1;add a 2;SET long {long_value}");
    let input = [&encode_commands(&resp)[..], b"SET  b 2\n*0\r\n*-1\r\nSET \"c\" '3'\r\n"].concat();
    let expected = format!("{resp};SET b 2;SET c 3");
    check_propagation(&mut session, &input, &format!("SELECT 0;{expected}"));
    let transaction = [b"MULTI\r\n", &input[..], b"EXEC\r\n"].concat();
    check_propagation(&mut session, &transaction, &format!("MULTI;{expected};EXEC"));
}

#[test]
fn noncanonical_length_is_rejected() {
    for (count, len) in [("02", "1"), ("+2", "1"), ("2", "01"), ("2", "+1"), ("2", "1 ")] {
        let request = format!("*{count}\r\n$4\r\nINCR\r\n${len}\r\nk\r\n");
        let reply = Session::new(&[]).exchange(1, request.as_bytes());
        assert!(reply.starts_with(b"-ERR Protocol error"), "{request:?}");
    }
}

#[test]
fn only_a_unit_of_several_commands_is_wrapped() {
    let mut session = start_session(&[]);
    for (input, expected) in [
        ("MULTI;SET a 1;DEL missing;EXEC", "SELECT 0;SET a 1"),
        ("MULTI;DEL missing;DEL missing;EXEC;SET a 2", "SET a 2"),
        ("MULTI;SET a 1;GETSET a 2;EXEC;INCR a", "MULTI;SET a 1;SET a 2;EXEC;INCR a"),
        (
            "MULTI;SELECT 1;INCR a;SELECT 2;GETSET a 2;EXEC",
            "MULTI;SELECT 1;INCR a;SELECT 2;SET a 2;EXEC",
        ),
        ("EVAL redis.call('INCR','a')redis.call('DEL','a') 0", "MULTI;INCR a;DEL a;EXEC"),
    ] {
        check_propagation(&mut session, &encode_commands(input), expected);
    }
}

#[test]
fn expired_keys_are_deleted_before_a_replacement() {
    let mut session = start_session(&[]);
    propagate_input(
        &mut session,
        b"MSETEX 3 a 1 b 1 c 1 PX 10\r\nSELECT 1\r\nSET d 1\r\nSELECT 0\r\n",
    );
    session.clock.advance(20);
    check_propagation(&mut session, b"GETSET a 2\r\n", "MULTI;SELECT 0;DEL a;SET a 2;EXEC");
    let expected = format!("MULTI;DEL b;DEL c;MSETEX 2 b 2 c 2 PXAT {};EXEC", START_MS + 25);
    check_propagation(&mut session, b"MSETEX 2 b 2 c 2 PX 5\r\n", &expected);
}

#[test]
fn set_repl_suppresses_a_replacement_but_not_expiry() {
    for (target, kept_index) in [("AOF", 0), ("REPLICA", 1)] {
        let mut session = start_session(&[]);
        propagate_input(&mut session, b"SET a 1 PX 10\r\n");
        session.clock.advance(20);
        let script =
            format!("EVAL redis.set_repl(redis.REPL_{target})redis.call('GETSET','a',2) 0");
        let propagated = propagate_input(&mut session, &encode_commands(&script));
        assert_eq!(propagated[kept_index].as_bytes(), encode_commands("MULTI;DEL a;SET a 2;EXEC"));
        assert_eq!(propagated[1 - kept_index].as_bytes(), encode_commands("DEL a"));
    }
}

#[test]
fn swapping_buffers_leaves_the_open_unit() {
    let mut session = start_session(&[]);
    run_input(&mut session, b"INCR a\r\n");
    let propagator = &mut session.state.propagator;
    propagator.add(0, &["INCR", "b"]);
    let address = propagator.aof.ready_bytes().as_ptr();
    let ready = propagator.aof.swap_ready_bytes(b"stale".to_vec());
    assert_eq!(ready, encode_commands("SELECT 0;INCR a"));
    assert_eq!(ready.as_ptr(), address);
    assert_eq!(propagator.aof.swap_ready_bytes(ready), b"");
    let [aof, _] = propagate_input(&mut session, b"INCR c\r\n");
    assert_eq!(aof.as_bytes(), encode_commands("MULTI;INCR b;INCR c;EXEC"));
}

#[test]
fn repeated_transaction_allocates_nothing() {
    let mut session = start_session(&["--slowlog-log-slower-than", "-1"]);
    let id = session.get_client_id(1);
    let input = encode_commands("MULTI;INCR a;SET b 1 EX 100;EXEC");
    let count_allocations = || heap::allocation_count() + arena::allocation_count();
    let allocation_counts = [(); 3].map(|()| {
        let count_before = count_allocations();
        run_input(&mut session, &input);
        let count = count_allocations() - count_before;
        let state = &mut session.state;
        state.clients[id].reply.clear();
        for buffer in [&mut state.propagator.aof, &mut state.propagator.replicas] {
            buffer.consume(buffer.ready_bytes().len());
        }
        count
    });
    assert_eq!(allocation_counts[1..], [0, 0]);
}
