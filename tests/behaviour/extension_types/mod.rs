//! Two value types that exist only in these tests: each is one directory and one line.
//! `persistence/extension_types.rs` saves and loads them.

pub mod counter;
mod stack;

use kuai::extensions::Extension;

use crate::disk::Disk;
use crate::session::Session;

const EXTENSIONS: &[Extension] = &[
    Extension::new::<counter::Counter>(&counter::COMMAND_GROUP),
    Extension::new::<stack::Stack>(&stack::COMMAND_GROUP),
];

#[track_caller]
pub fn start_on_disk(disk: Disk, options: &[&str]) -> Session {
    Session::start_with_extensions(disk, options, EXTENSIONS).unwrap()
}

/// A server with a stack of three elements in `stack`, and a counter of 5 in `counter`.
pub fn start_with_values(options: &[&str]) -> Session {
    let mut session = start_on_disk(Disk::default(), options);
    assert_eq!(session.run("STACK.PUSH stack a b c"), "3");
    assert_eq!(session.run("COUNTER.ADD counter 5"), "5");
    session
}

#[test]
fn generic_commands_describe_the_type() {
    start_with_values(&[]).run_transcript(
        r#"
        > TYPE stack
        TestStack
        > TYPE counter
        counter
        > SCAN 0 TYPE teststack
        ["0", ["stack"]]
        > SCAN 0 TYPE counter
        ["0", ["counter"]]
        > SCAN 0 TYPE string
        ["0", []]
        > OBJECT ENCODING stack
        "vector"
        > EXPLAIN KEY stack
        ...value type=TestStack encoding=vector length=3 ...stack elements=3...
        "#,
    );
}

#[test]
fn commands_exist_only_in_an_engine_with_the_extension() {
    let _with_extension = start_with_values(&[]);
    assert!(Session::new(&[]).run("STACK.LEN stack").starts_with("(error) ERR unknown command"));
}

#[test]
fn memory_usage_includes_the_value() {
    let mut session = start_with_values(&[]);
    let usage_before: usize = session.run("MEMORY USAGE stack").parse().unwrap();
    session.run(&format!("STACK.PUSH stack {}", "x".repeat(1000)));
    assert_eq!(session.run("MEMORY USAGE stack"), (usage_before + 1000).to_string());
}

#[test]
fn copy_is_independent_and_rename_keeps_the_value() {
    start_with_values(&[]).run_transcript(
        r#"
        > COPY stack copy
        1
        > STACK.POP stack
        "c"
        > RENAME copy a-much-longer-name
        OK
        > MOVE a-much-longer-name 1
        1
        > SELECT 1
        OK
        > STACK.POP a-much-longer-name
        "c"
        "#,
    );
}

#[test]
fn descriptor_decides_whether_an_empty_value_is_deleted() {
    start_with_values(&[]).run_transcript(
        r#"
        > STACK.PUSH single a
        1
        > STACK.POP single
        "a"
        > EXISTS single
        0
        > COUNTER.ADD counter -5
        0
        > EXISTS counter
        1
        "#,
    );
}

#[test]
fn commands_of_another_type_reply_wrongtype() {
    let mut session = start_with_values(&[]);
    session.run("SET text a");
    session.run("RPUSH list a");
    let digest = session.run("DEBUG DIGEST");
    for command in [
        "STACK.LEN text",
        "STACK.PUSH list a",
        "STACK.LEN counter",
        "STACK.POP counter",
        "COUNTER.ADD stack 1",
        "GET stack",
        "INCR counter",
        "LPUSH stack a",
        "SORT stack",
        "ZUNION 1 stack",
        "SINTER stack",
        "XLEN stack",
    ] {
        assert!(session.run(command).starts_with("(error) WRONGTYPE"), "{command}");
    }
    assert_eq!(session.run("DEBUG DIGEST"), digest);
    assert_eq!(session.run("SET stack text"), "OK");
    assert_eq!(session.run("TYPE stack"), "string");
}

#[test]
fn key_expires() {
    start_with_values(&[]).run_transcript(
        "
        > PEXPIRE stack 100
        1
        > STACK.PUSH stack d
        4
        > PTTL stack
        100
        +101ms
        > DBSIZE
        1
        > STACK.LEN stack
        0
        ",
    );
}

#[test]
fn key_is_evicted() {
    let mut session = start_with_values(&["--maxmemory-policy", "allkeys-lru"]);
    session.run("CONFIG SET maxmemory 1");
    session.advance_time(100);
    assert_eq!(session.run("DBSIZE"), "0");
    assert_eq!(session.keys.counters().evicted_keys, 2);
}

#[test]
fn large_value_is_freed_incrementally() {
    let mut session = start_with_values(&[]);
    session.run(&format!("STACK.PUSH stack{}", " element".repeat(1000)));
    assert_eq!(session.run("DEL stack"), "1");
    assert_eq!(session.keys.lazy_free().pending_count(), 1);
    session.advance_time(0);
    assert!(session.keys.lazy_free().is_empty());
}

#[test]
fn digest_depends_on_the_contents() {
    let mut session = start_with_values(&[]);
    session.run("STACK.PUSH same a b c");
    session.run("STACK.PUSH reversed c b a");
    let digest = session.run("DEBUG DIGEST-VALUE stack");
    assert_eq!(session.run("DEBUG DIGEST-VALUE same"), digest);
    assert_ne!(session.run("DEBUG DIGEST-VALUE reversed"), digest);
    let data_set_digest = session.run("DEBUG DIGEST");
    session.run("COUNTER.ADD counter 1");
    assert_ne!(session.run("DEBUG DIGEST"), data_set_digest);
}
