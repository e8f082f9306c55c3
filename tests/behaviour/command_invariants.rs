//! Invariants of every command, checked with arguments generated from its syntax line.

use std::collections::BTreeSet;

use fastrand::Rng;
use kuai::command_table::{Access, CommandEntry, Flags};
use kuai::engine::Origin;
use kuai::os::client_memory::BufferAllocator;
use kuai::os::heap;
use kuai::structures::arena;
use kuai::structures::dict::Key;

use crate::command_generator::{KEYS, SETUP_COMMANDS, generate_command};
use crate::session::Session;

fn get_key_digests(session: &mut Session) -> Vec<String> {
    let digest = |key| {
        session.run(&format!("PEXPIRETIME {key}"))
            + &session.run(&format!("DEBUG DIGEST-VALUE {key}"))
    };
    KEYS.map(digest).into()
}

fn replay(session: &mut Session, mut propagated: &[u8]) {
    session.with_context(|cx| {
        cx.origin = Origin::Aof;
        while !propagated.is_empty() {
            propagated = &propagated[cx.process_input(propagated).consumed..];
            cx.reply.clear();
        }
    });
}

/// The commands of the data groups, and all others that only read the keys that they declare.
fn get_data_commands(session: &Session) -> Vec<&'static CommandEntry> {
    let groups = "string generic list set sorted-set hash stream bitmap hyperloglog geo";
    let is_data = |entry: &&CommandEntry| {
        let is_reader = entry.flags.contains(Flags::READONLY) && !entry.keys.is_empty();
        (is_reader || groups.split(' ').any(|group| group == entry.group))
            && entry.subcommands.is_empty()
            // These reach outside the server, or take seconds.
            && !["migrate", "pfselftest"].contains(&entry.name)
    };
    session.state.table.entries().filter(is_data).collect()
}

/// The access with which the key specs of `entry` declare each occurrence of `key` in `command`.
fn get_declared_access(entry: &CommandEntry, command: &[String], key: &str) -> Vec<Access> {
    let args: Vec<Key> = command.iter().map(|word| Key::new(word.as_bytes())).collect();
    let mut declared = Vec::new();
    if entry.accepts_arg_count(args.len()) {
        entry.find_keys(&args, |index, access| {
            if command[index] == key {
                declared.push(access);
            }
        });
    }
    declared
}

fn get_round_count() -> usize {
    std::env::var("ROUNDS").map_or(12, |rounds| rounds.parse().unwrap())
}

fn reset_keys(session: &mut Session) {
    for line in ["FLUSHALL"].iter().chain(SETUP_COMMANDS) {
        session.run(line);
    }
}

/// Runs every data command on compact or large encodings, and checks propagation, WATCH and key
/// specs.
fn check_command_invariants(seed: u64, options: &[&str]) {
    let options = [options, &["--proto-max-bulk-len", "1mb"]].concat();
    let mut session = Session::new(&options);
    let mut copy = Session::new(&options);
    session.take_propagated();
    let command_entries = get_data_commands(&session);
    let mut rng = Rng::with_seed(seed);
    let mut writers = BTreeSet::new();
    for command_entry in command_entries {
        for round in 0..get_round_count() {
            if round % 6 == 0 {
                reset_keys(&mut session);
            }
            let before = get_key_digests(&mut session);
            let command = generate_command(command_entry, &mut rng);
            for (index, key) in KEYS.iter().enumerate() {
                _ = session.send(10 + index, &["WATCH", *key]);
            }
            let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                session.send(2, &command)
            }));
            assert!(reply.is_ok(), "{command:?}");
            session.disconnect(2);

            let after = get_key_digests(&mut session);
            for (index, key) in KEYS.iter().enumerate() {
                let id = session.get_client_id(10 + index);
                let is_watch_triggered = session.state.clients[id].transaction.dirty_cas;
                session.send(10 + index, &["UNWATCH"]);
                if before[index] != after[index] {
                    writers.insert(command_entry.name);
                    let declared = get_declared_access(command_entry, &command, key);
                    assert!(
                        declared.iter().any(|access| !access.contains(Access::RO)),
                        "{command:?} changed {key}, which its key specs do not declare as written"
                    );
                    assert!(
                        is_watch_triggered,
                        "{command:?} changed {key} without breaking a WATCH"
                    );
                }
            }
            let propagated = session.state.propagator.replicas.ready_bytes().to_vec();
            session.state.propagator.replicas.consume(propagated.len());
            replay(&mut copy, &propagated);
            assert_eq!(
                get_key_digests(&mut copy),
                after,
                "{command:?} was propagated as {}",
                propagated.escape_ascii()
            );
        }
    }
    assert!(writers.len() > 60, "only these changed anything: {writers:?}");
}

#[test]
fn on_compact_encodings_writes_are_propagated_watched_and_declared() {
    check_command_invariants(1, &[]);
}

#[test]
fn on_large_encodings_writes_are_propagated_watched_and_declared() {
    let limits = [
        "hash-max-listpack-entries",
        "set-max-listpack-entries",
        "set-max-intset-entries",
        "zset-max-listpack-entries",
    ];
    let limits = limits
        .into_iter()
        .chain(["list-max-listpack-size", "stream-node-max-entries"])
        .map(|name| format!("--{name}"));
    let options: Vec<String> = limits.flat_map(|name| [name, "1".into()]).collect();
    check_command_invariants(2, &options.iter().map(String::as_str).collect::<Vec<_>>());
}

/// A lookup of an expired key removes it. So with only the undeclared keys expired, `expired_keys`
/// shows whether the command read one of them.
#[test]
fn commands_read_only_the_keys_that_they_declare() {
    let mut session = Session::new(&[]);
    let mut rng = Rng::with_seed(3);
    let mut has_read_other_keys = |entry: &CommandEntry, command: &[String]| {
        reset_keys(&mut session);
        for key in KEYS {
            if get_declared_access(entry, command, key).is_empty() {
                session.run(&format!("SET {key} 1 PX 1"));
            }
        }
        // Cron does not run, so the keys stay until they are looked up.
        session.clock.advance(2);
        session.run("CONFIG RESETSTAT");
        session.send(2, command);
        session.disconnect(2);
        !session.run("INFO stats").contains("expired_keys:0")
    };
    let entries = get_data_commands(&Session::new(&[]));
    // SORT's patterns name keys that no key spec can declare, which shows that a read is detected.
    let sort = entries.iter().find(|entry| entry.name == "sort").unwrap();
    let mut undeclared = Vec::new();
    assert!(has_read_other_keys(sort, &["sort", "list", "ALPHA", "GET", "h*sh"].map(String::from)));
    // These iterate over the whole database.
    let scans = ["keys", "scan", "randomkey"];
    for entry in entries.iter().filter(|entry| !scans.contains(&entry.name)) {
        for _ in 0..get_round_count() {
            let command = generate_command(entry, &mut rng);
            if has_read_other_keys(entry, &command) {
                undeclared.push(command.join(" "));
            }
        }
    }
    assert!(undeclared.is_empty(), "these read keys that they do not declare: {undeclared:#?}");
}

#[test]
fn get_incr_and_a_set_of_the_same_size_allocate_nothing() {
    let mut session = Session::new(&["--compression-idle-seconds", "10"]);
    let requests = format!(
        "SET short abc\r\nSET long {}\r\nGET short\r\nGET long\r\nINCR n\r\n",
        "x".repeat(500)
    );
    let id = session.get_client_id(1);
    session.exchange(1, requests.as_bytes());
    // The engine lends a client a pooled buffer in the same way.
    session.state.clients[id].reply.swap_buffer(Vec::with_capacity_in(1024, BufferAllocator));
    let before = heap::allocation_count() + arena::allocation_count();
    let input_result =
        session.with_context(|cx| cx.run_as_client(id, |cx| cx.process_input(requests.as_bytes())));
    assert_eq!(
        (input_result.consumed, heap::allocation_count() + arena::allocation_count()),
        (requests.len(), before)
    );
}
