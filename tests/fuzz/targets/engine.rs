//! An engine that is safe to give any input: its disk is simulated, and it cannot connect anywhere.

use std::io;

use log::LevelFilter;

use super::command_generator::SETUP_COMMANDS;
use super::disk::Disk;
use super::session::Session;

/// These reach outside the engine, stop it or take seconds. Removing them hides them from scripts
/// and from the AOF's replay too.
const REMOVED_COMMANDS: [&str; 7] =
    ["migrate", "replicaof", "slaveof", "failover", "shutdown", "debug", "pfselftest"];

/// With these, a few members are enough for the large encodings.
const THRESHOLDS: [&str; 6] = [
    "--hash-max-listpack-entries=2",
    "--set-max-listpack-entries=2",
    "--set-max-intset-entries=2",
    "--zset-max-listpack-entries=2",
    "--list-max-listpack-size=2",
    "--stream-node-max-entries=2",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Encodings {
    Compact,
    Large,
}

impl Encodings {
    pub const BOTH: [Self; 2] = [Self::Compact, Self::Large];

    /// Takes the choice from an input's first byte.
    pub fn split_off(input: &[u8]) -> (Self, &[u8]) {
        let (first, rest) = input.split_first().unwrap_or((&0, input));
        (Self::BOTH[usize::from(first & 1)], rest)
    }

    pub fn prepend_to(self, input: &[u8]) -> Vec<u8> {
        [&[b'0' + self as u8], input].concat()
    }
}

pub fn start(disk: &Disk, encodings: Encodings, options: &[&str]) -> io::Result<Session> {
    // A message's arguments are evaluated only if its level is on, so both ways are tried.
    log::set_max_level([LevelFilter::Off, LevelFilter::Trace][encodings as usize]);
    let mut all = vec!["--proto-max-bulk-len=1mb"];
    all.extend(REMOVED_COMMANDS.iter().flat_map(|name| ["--rename-command", name, ""]));
    if encodings == Encodings::Large {
        all.extend(THRESHOLDS.iter());
    }
    all.extend(options);
    Session::start(disk.clone(), &all)
}

/// A new server with a key of each type.
pub fn start_populated(encodings: Encodings, options: &[&str]) -> Session {
    let mut session = start(&Disk::default(), encodings, options).unwrap();
    for line in SETUP_COMMANDS.iter() {
        _ = session.run(line);
    }
    session
}
