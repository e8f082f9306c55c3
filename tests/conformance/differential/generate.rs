//! Generates a round's commands from a command group's templates, and mutates some of them.

use fastrand::Rng;

use super::grammar::{Template, Words};
use super::{Command, CommandGroupSpec, Step, build_command, get_command_name, parse_integer};

const STEPS_PER_ROUND: usize = 200;

/// The words that every command group may use.
const WORDS: &[(&str, &str)] = &[
    ("own", "'k'~1..3"),
    ("key", "20: own | 'missing' | 'a-string' | 'a-list' | 'a-set' | 'a-hash' | 'a-zset'"),
    ("member", "12: letter | 8: -3..12 | 4: numbered | 2: boundary | 2: odd | 'x'*60..70"),
    ("letter", "'a' | 'b' | 'c' | 'd' | 'e' | 'f'"),
    ("numbered", "'m'~0..999"),
    // Where an integer needs a wider encoding, in a ziplist or an intset.
    (
        "boundary",
        "127..128 | 4095..4096 | -4097..-4096 | 32767..32768 | -32769..-32768 | 8388607..8388608
         | 2147483647..2147483648 | -2147483649..-2147483648 | 9223372036854775806..9223372036854775807
         | -9223372036854775808..-9223372036854775807",
    ),
    // Strings that a lax parser accepts as integers, and bytes that break incorrect framing.
    ("odd", "'' | 01 | +1 | -0 | ' 1' | '1 ' | 1.0 | 9223372036854775808 | 'a\r\nb' | 'a\0b' | '快'"),
    ("index", "8: -6..6 | 3: -700..700 | 2: 0 | 2: -1 | boundary"),
    ("count", "8: 0..5 | 2: 0..700 | -2..-1"),
    ("increment", "6: -20..20 | boundary"),
    (
        "float",
        "6: -5..5 | 4: -9..9~'.'~0..999 | 0.1 | 0.2 | -0.0 | .5 | 5. | 1e3 | 1E-7 | 1e17 | 1.5e21
         | 0x10 | 9007199254740993 | 'inf' | '-inf' | '+inf'",
    ),
    // Expire times are long past or far ahead, so that no reply depends on which server ran first.
    ("ttl", "12: 1000..999999~'000' | 0 | -1"),
    ("unix_seconds", "8: 4000000000..4000000009 | 1 | 0"),
    ("unix_ms", "8: 4000000000000..4000000009000 | 1 | 0"),
    ("expiry", "EX ttl | PX ttl | EXAT unix_seconds | PXAT unix_ms"),
    ("timeout", "4: 0 | 4: 1 | 0.01 | 1e2 | -1 | 1e100"),
    (
        "pattern",
        r"'*' | '?' | 'k*' | 'm1*' | '*1' | '[a-c]*' | '[^a-k]*' | '[c-a]' | '*[0-9]' | 'm?2*' | '\a'
          | '[a' | '[]' | '[\]a]*' | '*\' | '**a**' | '-*' | '' | letter | own",
    ),
    (
        "extreme",
        "3: odd | 3: boundary | 0 | -1 | -9223372036854775809 | 18446744073709551615 | 4294967296
         | 18446744073709551616 | 4611686018427387904 | -4611686018427387905 | 1.5 | 1e308 | 1e400
         | 1e-400 | 'nan' | 'inf' | '-inf' | 'infinity' | '(' | '[' | '-' | 'nonsense' | 'y'*300",
    ),
];

/// One key of each type, to trigger WRONGTYPE errors.
const WRONG_TYPE_KEYS: &str =
    "SET 'a-string' 'text' ; RPUSH 'a-list' 'a' 'b' 1 ; SADD 'a-set' 'a' 'b' 1
    ; HSET 'a-hash' 'a' 1 ; ZADD 'a-zset' 0 'a' 0 'b' 0 'c'";

pub struct Generator {
    words: Words,
    settings: Vec<(&'static str, Template)>,
    fill: Vec<Template>,
    commands: Vec<Template>,
}

impl Generator {
    pub fn new(command_group: &CommandGroupSpec) -> Self {
        let named = |&(name, text): &(&'static str, &'static str)| (name, Template::parse(text));
        Self {
            words: WORDS.iter().chain(command_group.words).map(named).collect(),
            settings: command_group.settings.iter().map(named).collect(),
            fill: command_group.fill.iter().copied().map(Template::parse).collect(),
            commands: command_group.commands.iter().copied().map(Template::parse).collect(),
        }
    }

    pub fn generate_round(&self, seed: u64, change_settings: bool) -> Vec<Step> {
        let rng = &mut Rng::with_seed(seed);
        let wrong_type_steps = Template::parse(WRONG_TYPE_KEYS).expand(&self.words, rng);
        let mut steps: Vec<Step> =
            wrong_type_steps.into_iter().map(|command| vec![command]).collect();
        for (setting, template) in self.settings.iter().filter(|_| change_settings) {
            let value = template.expand(&self.words, rng).concat().concat();
            steps.push(vec![build_command(&[b"CONFIG", b"SET", setting.as_bytes(), &value])]);
        }
        for position in 0..STEPS_PER_ROUND {
            let filling = !self.fill.is_empty() && (position < 3 || rng.u8(..12) == 0);
            let template = rng.choice(if filling { &self.fill } else { &self.commands }).unwrap();
            let mut step = template.expand(&self.words, rng);
            if !filling && step.len() == 1 && rng.u8(..5) == 0 {
                self.mutate_command(&mut step[0], template, rng);
            }
            steps.push(step);
        }
        steps.retain(|step| step.iter().all(is_comparable));
        steps
    }

    fn mutate_command(&self, command: &mut Command, template: &Template, rng: &mut Rng) {
        let extreme = self.words["extreme"].expand(&self.words, rng).concat().concat();
        let index = rng.usize(1..=command.len());
        match rng.u8(..8) {
            0 => command.truncate(index),
            1 if index < command.len() => drop(command.remove(index)),
            2 => command.insert(index, extreme),
            // The end of a second expansion repeats or contradicts the options of the first.
            3 | 4 => {
                let other = template.expand(&self.words, rng).swap_remove(0);
                command.extend_from_slice(&other[other.len().saturating_sub(rng.usize(1..=3))..]);
            }
            _ if index < command.len() => command[index] = extreme,
            _ => command.push(extreme),
        }
        // With two errors in one command, the reply shows which is checked first.
        if rng.u8(..4) == 0 {
            self.mutate_command(command, template, rng);
        }
    }
}

/// Whether `command`'s effect is independent of timing, and the reference server can run it.
pub fn is_comparable(command: &Command) -> bool {
    let within = |index: usize, range: std::ops::Range<i64>| {
        command
            .get(index)
            .and_then(|word| parse_integer(word))
            .is_some_and(|number| range.contains(&number))
    };
    let expires_soon = |index| within(index, 1..1_000_000);
    let option_expires_soon = command.iter().enumerate().any(|(index, word)| {
        (word.eq_ignore_ascii_case(b"EX") || word.eq_ignore_ascii_case(b"PX"))
            && expires_soon(index + 1)
    });
    !option_expires_soon
        && match &*get_command_name(command) {
            "SETEX" | "PSETEX" | "EXPIRE" | "PEXPIRE" | "HEXPIRE" | "HPEXPIRE" => !expires_soon(2),
            // Redis would try to build a reply with that many members.
            "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" => !within(2, -i64::MAX..-5000),
            "SET" => !has_two_replies(command),
            "SETRANGE" => !within(2, 100_000..1 << 29),
            "SETBIT" => !within(2, 1_000_000..1 << 32),
            _ => true,
        }
}

/// Given GET and a malformed digest, Redis 8.8 answers SET with both the old value and an error.
fn has_two_replies(set: &Command) -> bool {
    let is = |word: &[u8], option: &str| word.eq_ignore_ascii_case(option.as_bytes());
    let malformed =
        |pair: &[Vec<u8>]| (is(&pair[0], "IFDEQ") || is(&pair[0], "IFDNE")) && pair[1].len() != 16;
    set.iter().any(|word| is(word, "GET")) && set.windows(2).any(malformed)
}
