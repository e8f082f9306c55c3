//! The two servers, and the first difference between them over a list of steps.

use std::fmt;

use super::observe::{observations_match, observe};
use super::{Command, CommandGroupSpec, Step, build_command};
use crate::common::{Client, Server, Value};

const DATABASE_COUNT: usize = 16;

pub struct ServerPair<'a> {
    command_group: &'a CommandGroupSpec,
    reference: Server,
    subject: Server,
    /// Undoes whatever an earlier round did.
    reset: Vec<Step>,
}

pub struct Difference {
    /// The steps that lead to the difference.
    pub steps: Vec<Step>,
    /// The step that shows it, if it is in the data left behind and not in the last reply.
    inspection: Option<Step>,
    expected: String,
    actual: String,
}

impl<'a> ServerPair<'a> {
    pub fn start(command_group: &'a CommandGroupSpec) -> Self {
        let reference = Server::start_peer(command_group.peer, &[]);
        let mut reset = vec![vec![build_command(&[b"FLUSHALL"])]];
        for (setting, _) in command_group.settings {
            let default = reference.connect().run(&format!("CONFIG GET {setting}")).items.remove(1);
            reset.push(vec![build_command(&[
                b"CONFIG",
                b"SET",
                setting.as_bytes(),
                default.as_bytes(),
            ])]);
        }
        Self { command_group, reference, subject: Server::start_kuai(&[]), reset }
    }

    pub fn compare(&mut self, protocol: u64, steps: &[Step]) -> Option<Difference> {
        assert_eq!(
            self.find_mismatch(protocol, &self.reset.clone()),
            None,
            "cannot empty the server"
        );
        if let Some((index, expected, actual)) = self.find_mismatch(protocol, steps) {
            let steps = steps[..=index].to_vec();
            return Some(Difference { steps, inspection: None, expected, actual });
        }
        let inspection = build_inspection_steps(&mut self.reference.connect());
        let (index, expected, actual) = self.find_mismatch(protocol, &inspection)?;
        let inspection = Some(inspection[index].clone());
        Some(Difference { steps: steps.to_vec(), inspection, expected, actual })
    }

    /// The first step on which the servers disagree, and what each said.
    fn find_mismatch(&mut self, protocol: u64, steps: &[Step]) -> Option<(usize, String, String)> {
        let expected = observe(self.command_group, self.reference.port, protocol, steps)
            .unwrap_or_else(|error| {
                panic!("{}: {error}\n{}", self.command_group.peer, self.reference.read_log())
            });
        let actual = match observe(self.command_group, self.subject.port, protocol, steps) {
            Ok(actual) => actual,
            Err(error) => {
                // A crash loses the replies to earlier steps, so any step may be the cause.
                let log = self.subject.read_log();
                let log_tail: Vec<_> = log.lines().rev().take(4).collect();
                self.subject.restart();
                return Some((
                    steps.len() - 1,
                    "one reply each".into(),
                    format!("{error}; log: {log_tail:?}"),
                ));
            }
        };
        let index =
            (0..steps.len()).find(|&i| !observations_match(&steps[i], &expected[i], &actual[i]))?;
        let (expected, actual) = format_excerpts(&expected[index], &actual[index]);
        Some((index, expected, actual))
    }
}

/// Steps that read everything that `client`'s server holds.
fn build_inspection_steps(client: &mut Client) -> Vec<Step> {
    let mut commands = Vec::new();
    for database in (0..DATABASE_COUNT).map(|database| database.to_string()) {
        let select = build_command(&[b"SELECT", database.as_bytes()]);
        client.call(&select).unwrap();
        commands.extend([select, build_command(&[b"KEYS", b"*"])]);
        for key in client.run("KEYS *").items.iter().map(Value::as_bytes) {
            commands.push(match &*client.call(&[b"TYPE", key]).unwrap().to_text() {
                "string" => build_command(&[b"GET", key]),
                "list" => build_command(&[b"LRANGE", key, b"0", b"-1"]),
                "set" => build_command(&[b"SMEMBERS", key]),
                "hash" => build_command(&[b"HGETALL", key]),
                "zset" => build_command(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
                "stream" => build_command(&[b"XRANGE", key, b"-", b"+"]),
                other => panic!("no way to read a {other}"),
            });
            commands.extend([
                build_command(&[b"PTTL", key]),
                build_command(&[b"OBJECT", b"ENCODING", key]),
            ]);
        }
    }
    commands.into_iter().map(|command| vec![command]).collect()
}

/// The parts of `expected` and `actual` around their first difference.
fn format_excerpts(expected: &[Value], actual: &[Value]) -> (String, String) {
    let expected = format!("{expected:?}");
    let actual = format!("{actual:?}");
    let shared =
        expected.chars().zip(actual.chars()).take_while(|(one, other)| one == other).count();
    let excerpt = |text: &str| text.chars().skip(shared.saturating_sub(120)).take(300).collect();
    (excerpt(&expected), excerpt(&actual))
}

impl Difference {
    /// The command most likely to be at fault.
    pub fn get_suspect_command(&self) -> Option<&Command> {
        self.steps.last()?.last()
    }
}

/// Shows the commands as redis-cli takes them, but for very long words and commands.
impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_WORDS: usize = 24;
        for command in self.steps.iter().chain(&self.inspection).flatten() {
            write!(out, "   ")?;
            for word in command.iter().take(MAX_WORDS) {
                let plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
                match word.len() {
                    41.. => {
                        write!(out, " <{} bytes: {}...>", word.len(), word[..8].escape_ascii())?
                    }
                    1.. if word.iter().all(plain) => write!(out, " {}", word.escape_ascii())?,
                    _ => write!(out, " \"{}\"", word.escape_ascii())?,
                }
            }
            if command.len() > MAX_WORDS {
                write!(out, " <{} more words>", command.len() - MAX_WORDS)?;
            }
            writeln!(out)?;
        }
        writeln!(out, "  expected {}\n  but got  {}", self.expected, self.actual)
    }
}
