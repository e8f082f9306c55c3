//! What clients send: any data command of the command table, alone or in a transaction or script,
//! and writes that build a data set large enough for snapshots and eviction to take several steps.

use fastrand::Rng;
use kuai::command_table::{CommandEntry, Flags};

use crate::command_generator::{KEYS, SETUP_COMMANDS, generate_command};
use crate::reference::Reference;
use crate::request::{ReplyCheck, Request};
use crate::settings::{DATABASE_COUNT, Settings, choose};

/// MIGRATE opens a real socket.
const EXCLUDED_COMMANDS: &[&str] = &["migrate"];

/// Their replies depend on chance, on encodings, on idle times that the AOF does not keep, or on
/// whether expired keys have been removed yet.
#[rustfmt::skip]
const UNCHECKED_COMMANDS: &[&str] = &[
    "randomkey", "srandmember", "hrandfield", "zrandmember", "scan", "sscan", "hscan", "zscan",
    "dump", "object", "memory", "explain", "lolwut", "dbsize", "xinfo",
];

/// The groups whose replies may be in the order of a hash table.
const UNORDERED_GROUPS: &[&str] = &["set", "hash", "generic"];

/// Runs the commands in ARGV, each of which is preceded by its number of words.
const SCRIPT: &str = "local replies, index = {}, 1 \
    while index <= #ARGV do \
        local last = index + ARGV[index] \
        replies[#replies + 1] = redis.call(unpack(ARGV, index + 1, last)) \
        index = last + 1 \
    end \
    return replies";

const FILLER_KEY_COUNT: usize = 300;

pub struct Workload {
    entries: Vec<&'static CommandEntry>,
}

fn get_container_name(entry: &CommandEntry) -> &'static str {
    entry.name.split('|').next().unwrap()
}

/// Text that compresses about as well as typical data.
fn generate_value(len: usize, rng: &mut Rng) -> String {
    let word: String = (0..len.min(24)).map(|_| rng.alphanumeric()).collect();
    let mut value = word.repeat(len.div_ceil(word.len()));
    value.truncate(len);
    value
}

impl Workload {
    pub fn new(settings: &Settings) -> Self {
        let entries = Reference::new(settings).process.get_command_entries();
        let is_data_command = |entry: &&CommandEntry| {
            entry.flags.intersects(Flags::WRITE | Flags::READONLY)
                && !entry.flags.contains(Flags::ADMIN)
                && entry.group != "scripting"
                && !EXCLUDED_COMMANDS.contains(&entry.name)
        };
        Self { entries: entries.into_iter().filter(is_data_command).collect() }
    }

    pub fn generate_pipeline(&self, rng: &mut Rng) -> Vec<Request> {
        let unit_count = choose(rng, &[1, 1, 1, 2, 3, 8]);
        (0..unit_count).flat_map(|_| self.generate_unit(rng)).collect()
    }

    fn generate_unit(&self, rng: &mut Rng) -> Vec<Request> {
        let line = match rng.u32(..100) {
            0..42 => return vec![self.generate_data_command(rng)],
            42..50 => return self.generate_transaction(rng),
            50..55 => return vec![self.generate_script(rng)],
            55..57 => return generate_filler_keys(rng),
            57 => return vec![generate_large_value(rng)],
            58 => return generate_large_replies(rng),
            59..62 => return generate_acknowledged_write(rng),
            62 => return vec![generate_library(rng)],
            63..80 => choose(rng, SETUP_COMMANDS).to_owned(),
            80..84 => format!("INCR counter:{}", rng.u8(..3)),
            84..88 => format!("RPUSH queue {}", rng.u32(..)),
            88..90 => format!("BLPOP queue list {}", choose(rng, &["0.05", "0.5", "3"])),
            90 => "BLMOVE queue list LEFT RIGHT 1".into(),
            91..94 => format!("PEXPIRE {} {}", choose(rng, &KEYS), rng.u32(1..2000)),
            94 => {
                format!("HPEXPIRE hash {} FIELDS 1 {}", rng.u32(1..2000), choose(rng, &["a", "c"]))
            }
            95 => format!("WATCH {}", choose(rng, &KEYS)),
            96..98 => {
                format!("SELECT {}", rng.usize(..2 * DATABASE_COUNT).saturating_sub(DATABASE_COUNT))
            }
            98 => "FCALL increment 1 counter:0".into(),
            _ => {
                let hello = Request::parse(choose(rng, &["HELLO 2", "HELLO 3"]));
                return vec![hello.with_check(ReplyCheck::Unchecked)];
            }
        };
        vec![Request::parse(&line)]
    }

    fn generate_data_command(&self, rng: &mut Rng) -> Request {
        loop {
            let entry = choose(rng, &self.entries);
            let mut words = generate_command(entry, rng);
            if entry.name == "pfcount" && words.len() == 2 {
                // With one key it caches the count in the value, even on a replica, whose bytes
                // then differ from its primary's. With the key repeated it only reads.
                words.push(words[1].clone());
            }
            let check = if entry.name == "spop" {
                ReplyCheck::RandomPop
            } else if UNCHECKED_COMMANDS.contains(&get_container_name(entry)) {
                ReplyCheck::Unchecked
            } else if UNORDERED_GROUPS.contains(&entry.group) {
                ReplyCheck::Unordered
            } else {
                ReplyCheck::Exact
            };
            // A large negative count asks for a random sample of hundreds of megabytes.
            let is_huge_sample = check == ReplyCheck::Unchecked
                && words.iter().any(|word| word.starts_with('-') && word.len() > 8);
            // Frequent flushes would keep the data set small.
            let is_skipped_flush = entry.name.starts_with("flush") && rng.u8(..4) > 0;
            if !is_huge_sample && !is_skipped_flush {
                return Request { words, check };
            }
        }
    }

    /// Commands whose effects the reference engine can reproduce without seeing their replies.
    fn generate_nested_commands(&self, rng: &mut Rng) -> Vec<Request> {
        let mut requests = vec![Request::parse("INCR counter:0")];
        for _ in 0..rng.usize(1..5) {
            requests.push(self.generate_data_command(rng));
        }
        requests.push(Request::parse(choose(rng, SETUP_COMMANDS)));
        requests.retain(|request| request.check != ReplyCheck::RandomPop);
        rng.shuffle(&mut requests);
        requests
    }

    fn generate_transaction(&self, rng: &mut Rng) -> Vec<Request> {
        let mut requests = self.generate_nested_commands(rng);
        if rng.u8(..8) == 0 {
            requests.push(self.generate_script(rng));
        }
        let check = get_weakest_check(&requests);
        requests.insert(0, Request::parse("MULTI"));
        requests.push(Request::parse("EXEC").with_check(check));
        requests
    }

    fn generate_script(&self, rng: &mut Rng) -> Request {
        let mut requests = self.generate_nested_commands(rng);
        // An error ends the script, so each command must fail or succeed as on the reference engine.
        requests.retain(|request| request.check != ReplyCheck::Unchecked);
        let check = get_weakest_check(&requests);
        let mut words = vec!["EVAL".into(), SCRIPT.into(), "1".into(), choose(rng, &KEYS).into()];
        for request in requests {
            words.push(request.words.len().to_string());
            words.extend(request.words);
        }
        Request { words, check }
    }
}

fn get_weakest_check(requests: &[Request]) -> ReplyCheck {
    requests.iter().map(|request| request.check).max().unwrap()
}

fn generate_filler_keys(rng: &mut Rng) -> Vec<Request> {
    let value_len = choose(rng, &[8, 100, 2000, 12_000]);
    let generate_set = |rng: &mut Rng| {
        let key_index = rng.usize(..FILLER_KEY_COUNT);
        let expiry = choose(rng, &["", "", " PX 300", " EX 5", " EX 1000"]);
        Request::parse(&format!(
            "SET filler:{key_index} {}{expiry}",
            generate_value(value_len, rng)
        ))
    };
    (0..rng.usize(5..40)).map(|_| generate_set(rng)).collect()
}

/// A value that a snapshot saves in slices, under a key that generated commands use.
fn generate_large_value(rng: &mut Rng) -> Request {
    let (head, element) = choose(
        rng,
        &[
            ("RPUSH list", "{value}"),
            ("SADD set", "{value}"),
            ("HSET hash", "{index} {value}"),
            ("ZADD zset", "{index} {value}"),
            ("SET text", ""),
        ],
    );
    let mut line = head.to_owned();
    if element.is_empty() {
        return Request::parse(&format!("{line} {}", generate_value(150_000, rng)));
    }
    for index in 0..75 {
        let element = element.replace("{index}", &index.to_string());
        line += &format!(" {}", element.replace("{value}", &generate_value(2000, rng)));
    }
    Request::parse(&line)
}

/// Megabytes of replies, which accumulate if the client does not read.
pub fn generate_large_replies(rng: &mut Rng) -> Vec<Request> {
    let mut requests = vec![Request::parse(&format!("SET blob {}", generate_value(7000, rng)))];
    let read = Request::parse(&format!("MGET{}", " blob".repeat(30)));
    requests.extend(vec![read; choose(rng, &[3, 10])]);
    requests.push(Request::parse("INCR counter:1"));
    requests
}

/// Short requests that add 2 MB to the replication stream, and 50 KB to the data set.
pub fn generate_amplified_writes(rng: &mut Rng) -> Vec<Request> {
    const BURST_SCRIPT: &str = "local value = string.rep(ARGV[1], 2500) \
        for _ = 1, 10 do redis.call('SET', KEYS[1], value) end";
    let generate_script = |rng: &mut Rng| {
        let words = ["EVAL", BURST_SCRIPT, "1", "burst", &generate_value(20, rng)];
        Request { words: words.map(String::from).into(), check: ReplyCheck::Exact }
    };
    (0..4).map(|_| generate_script(rng)).collect()
}

fn generate_acknowledged_write(rng: &mut Rng) -> Vec<Request> {
    let wait = choose(rng, &["WAIT 1 200", "WAIT 2 50", "WAITAOF 1 0 1500", "WAITAOF 0 1 300"]);
    vec![
        Request::parse("INCR counter:2"),
        Request::parse(wait).with_check(ReplyCheck::Acknowledgements),
    ]
}

fn generate_library(rng: &mut Rng) -> Request {
    let body = format!("return redis.call('INCRBY', keys[1], {})", rng.u8(1..));
    let mut request = Request::parse("FUNCTION LOAD REPLACE");
    request.words.push(format!(
        "#!lua name=library\nredis.register_function('increment', function(keys) {body} end)"
    ));
    request
}
