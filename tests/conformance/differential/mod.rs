//! Sends the same seeded random commands to kuai and to a real server, and compares the raw replies
//! and the data left behind.
//!
//! A [`CommandGroupSpec`] describes its commands in the notation of [`grammar`]. Each round starts
//! from an empty server, has a seed of its own, and uses RESP2 or RESP3 with default or lowered
//! encoding thresholds. A round that shows a difference is shrunk to a few commands. The last of
//! those is then left out of later rounds, so that one run finds several different bugs.
//!
//! A quarter of the rounds are then replicated to kuai: see [`replica`].
//!
//! `SEED=n` sets the first round's seed and `ROUNDS=n` the number of rounds.

mod generate;
mod grammar;
mod observe;
mod pair;
mod replica;
mod shrink;

use std::env;

use crate::common::{REDIS, Value};
use generate::Generator;
use pair::ServerPair;

const MAX_REPORTS: usize = 12;

/// A command's name and arguments.
pub type Command = Vec<Vec<u8>>;
/// Commands that make sense only together. Most steps are a single command.
type Step = Vec<Command>;

/// A group of commands to compare. Start from [`CommandGroupSpec::DEFAULT`].
pub struct CommandGroupSpec {
    /// Names for templates to use, added to or replacing the common ones in [`generate`].
    pub words: &'static [(&'static str, &'static str)],
    /// Settings, each with a template for its value in the rounds that do not use the default.
    pub settings: &'static [(&'static str, &'static str)],
    /// Templates that build up data. They open each round, recur in it, and are sent as written.
    pub fill: &'static [&'static str],
    /// Templates under test. Some of their commands are mutated on the way.
    pub commands: &'static [&'static str],
    /// Masks what may legitimately differ in a reply, such as a time, beyond what [`observe`]
    /// handles.
    pub normalise: fn(&Command, &mut Value),
    /// The reference server.
    pub peer: &'static str,
}

impl CommandGroupSpec {
    pub const DEFAULT: Self = Self {
        words: &[],
        settings: &[],
        fill: &[],
        commands: &[],
        normalise: |_, _| {},
        peer: REDIS,
    };

    /// Runs the comparison, and fails with a reproduction of each difference.
    pub fn check(&self) {
        let generator = Generator::new(self);
        let mut pair = ServerPair::start(self);
        let mut excluded = Vec::new();
        let mut reports = Vec::new();
        for seed in (read_env_number("SEED", 0)..).take(read_env_number("ROUNDS", 80) as usize) {
            let protocol = 2 + seed % 2;
            let mut steps = generator.generate_round(seed, seed % 4 >= 2);
            steps.retain(|step| {
                !step.iter().any(|command| excluded.contains(&get_command_name(command)))
            });
            let Some(difference) = pair.compare(protocol, &steps) else { continue };
            let difference = shrink::shrink(difference, |steps| pair.compare(protocol, steps));
            excluded
                .extend(difference.get_suspect_command().map(|command| get_command_name(command)));
            reports.push(format!("SEED={seed}, RESP{protocol}:\n{difference}"));
            if reports.len() == MAX_REPORTS {
                break;
            }
        }
        assert!(reports.is_empty(), "differences from {}:\n\n{}", self.peer, reports.join("\n"));
        replica::check_replication(self, &generator);
    }
}

/// A command's name in capitals.
pub fn get_command_name(command: &[Vec<u8>]) -> String {
    String::from_utf8_lossy(&command[0]).to_ascii_uppercase()
}

fn build_command(words: &[&[u8]]) -> Command {
    words.iter().map(|word| word.to_vec()).collect()
}

fn parse_integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}

fn read_env_number(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}
