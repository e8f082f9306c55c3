//! Runs steps on one server, and reduces each reply to what every correct server must agree on.
//!
//! Most replies are kept byte for byte. Where the order or the choice is the server's own, the
//! command travels with a few probes, and the reply is checked against what those show.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Shutdown;

use super::{Command, CommandGroupSpec, Step, build_command, get_command_name, parse_integer};
use crate::common::{Client, Value, encode_request};

/// The key that holds a copy of the set during SPOP.
const SPOP_BACKUP_KEY: &[u8] = b"spare-for-spop";
/// No scan of the data in a round needs nearly this many calls.
const MAX_SCAN_CALLS: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum ComparisonRule {
    Exact,
    /// Sent inside MULTI, where it cannot block.
    Blocking,
    /// The items come in any order.
    Unordered,
    /// A collection's items in groups of this size: ordered only if its encoding has an order.
    Listing(usize),
    /// The cursor is followed to the end, and the pages are compared as one listing.
    Scan,
    /// The reply is a fair sample of the collection.
    Sample,
    /// The reply is the removed members. The set is then restored, so that both servers stay equal.
    Pop,
    Encoding,
}

fn get_comparison_rule(step: &Step) -> ComparisonRule {
    let [command] = &step[..] else { return ComparisonRule::Exact };
    match &*get_command_name(command) {
        "KEYS" | "SINTER" | "SUNION" | "SDIFF" => ComparisonRule::Unordered,
        "RANDOMKEY" => ComparisonRule::Sample,
        _ if command.len() == 1 => ComparisonRule::Exact,
        "BLPOP" | "BRPOP" | "BLMPOP" | "BLMOVE" | "BRPOPLPUSH" | "BZPOPMIN" | "BZPOPMAX"
        | "BZMPOP" | "XREAD" | "XREADGROUP" | "WAIT" | "WAITAOF" => ComparisonRule::Blocking,
        "SMEMBERS" | "HKEYS" | "HVALS" => ComparisonRule::Listing(1),
        "HGETALL" => ComparisonRule::Listing(2),
        "SCAN" | "SSCAN" | "HSCAN" | "ZSCAN" => ComparisonRule::Scan,
        "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" => ComparisonRule::Sample,
        "SPOP" => ComparisonRule::Pop,
        "OBJECT" if command.len() == 3 && command[1].eq_ignore_ascii_case(b"ENCODING") => {
            ComparisonRule::Encoding
        }
        _ => ComparisonRule::Exact,
    }
}

/// Runs the steps on a new connection, and returns one observation for each.
pub fn observe(
    command_group: &CommandGroupSpec,
    port: u16,
    protocol: u64,
    steps: &[Step],
) -> io::Result<Vec<Vec<Value>>> {
    let client = &mut Client::connect(port)?;
    if protocol == 3 {
        assert_eq!(client.run("HELLO 3").type_byte(), b'%');
    }
    let mut seen = Vec::new();
    // A scan's next call depends on its last reply, so each one ends a pipeline.
    for batch in steps.split_inclusive(|step| get_comparison_rule(step) == ComparisonRule::Scan) {
        let plans: Vec<Step> = batch.iter().map(add_probes).collect();
        let requests: Vec<_> =
            plans.iter().flatten().map(|command| encode_request(command)).collect();
        client.write(&requests.concat())?;
        for (step, plan) in batch.iter().zip(&plans) {
            let replies = plan.iter().map(|_| client.read()).collect::<Result<_, _>>()?;
            let mut replies = reduce_replies(client, step, replies)?;
            for (command, reply) in step.iter().zip(&mut replies) {
                (command_group.normalise)(command, reply);
            }
            seen.push(replies);
        }
    }
    client.socket().shutdown(Shutdown::Write)?;
    match &client.read_to_end()?[..] {
        [] => Ok(seen),
        extra => Err(io::Error::other(format!("a reply too many: {}", extra.escape_ascii()))),
    }
}

fn add_probes(step: &Step) -> Step {
    let subject = step[0].clone();
    let key = step[0].get(1).map_or(&[][..], Vec::as_slice);
    let members = || build_command(&[b"SMEMBERS", key]);
    match get_comparison_rule(step) {
        ComparisonRule::Exact | ComparisonRule::Unordered => step.clone(),
        ComparisonRule::Blocking => {
            vec![build_command(&[b"MULTI"]), subject, build_command(&[b"EXEC"])]
        }
        ComparisonRule::Listing(_) | ComparisonRule::Scan => {
            vec![subject, build_command(&[b"OBJECT", b"ENCODING", key])]
        }
        ComparisonRule::Encoding => vec![subject, build_command(&[b"STRLEN", &step[0][2]])],
        ComparisonRule::Sample => {
            let population = match &*get_command_name(&subject) {
                "RANDOMKEY" => build_command(&[b"KEYS", b"*"]),
                "HRANDFIELD" => build_command(&[b"HGETALL", key]),
                "ZRANDMEMBER" => build_command(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
                _ => members(),
            };
            vec![subject, population]
        }
        ComparisonRule::Pop => vec![
            build_command(&[b"COPY", key, SPOP_BACKUP_KEY]),
            members(),
            subject,
            members(),
            build_command(&[b"EXISTS", key]),
            build_command(&[b"RENAME", SPOP_BACKUP_KEY, key]),
        ],
    }
}

fn reduce_replies(
    client: &mut Client,
    step: &Step,
    mut replies: Vec<Value>,
) -> io::Result<Vec<Value>> {
    let subject = &step[0];
    match (get_comparison_rule(step), &mut replies[..]) {
        (ComparisonRule::Unordered, [reply]) => reply.items.sort(),
        // The command's reply comes first, where the group's `normalise` expects it.
        (ComparisonRule::Blocking, replies) => replies.reverse(),
        (ComparisonRule::Listing(group), [reply, encoding]) if !has_order(subject, encoding) => {
            reply.items = sort_groups(&reply.items, group).concat();
        }
        (ComparisonRule::Scan, [reply, encoding]) if !reply.is_error() => {
            finish_scan(client, subject, reply, has_order(subject, encoding))?;
        }
        (ComparisonRule::Sample, [reply, population]) => {
            return Ok(vec![validate_sample(subject, reply, population)]);
        }
        (ComparisonRule::Pop, [_, before, popped, after, exists, _]) => {
            let mut together = [collect_leaves(popped), collect_leaves(after)].concat();
            let mut original = collect_leaves(before);
            together.sort();
            original.sort();
            return Ok(vec![summarize_random_reply(popped, together == original), exists.clone()]);
        }
        // Redis makes an embstr only if key and value total 41 bytes or fewer; kuai ignores the
        // key. The range has some tolerance, for a value that was set under a longer key and then
        // renamed.
        (ComparisonRule::Encoding, [encoding, length]) => {
            let is_ambiguous = 33 - subject[2].len() as i64..=44;
            if encoding.body == b"raw"
                && length.to_integer().is_some_and(|n| is_ambiguous.contains(&n))
            {
                encoding.head = b"$6".into();
                encoding.body = b"embstr".into();
            }
        }
        _ => {}
    }
    Ok(replies)
}

/// A set in a ziplist has none: it may have been filled from a hash table.
fn has_order(command: &Command, encoding: &Value) -> bool {
    match &*get_command_name(command) {
        "SCAN" => false,
        "SMEMBERS" | "SSCAN" => encoding.body == b"intset",
        _ => encoding.body.starts_with(b"listpack"),
    }
}

fn sort_groups(items: &[Value], size: usize) -> Vec<&[Value]> {
    let mut groups: Vec<_> = items.chunks(size).collect();
    groups.sort();
    groups
}

/// Turns a scan's first page into the whole scan.
fn finish_scan(
    client: &mut Client,
    first: &Command,
    reply: &mut Value,
    ordered: bool,
) -> io::Result<()> {
    let cursor_index = if get_command_name(first) == "SCAN" { 1 } else { 2 };
    let [cursor, page] = &mut reply.items[..] else { return Ok(()) };
    if ordered {
        return Ok(());
    }
    let mut next = first.clone();
    let mut items = page.items.clone();
    for _ in 0..MAX_SCAN_CALLS {
        if cursor.body == b"0" {
            break;
        }
        next[cursor_index] = cursor.body.clone();
        let Ok([moved, more]) = <[Value; 2]>::try_from(client.call(&next)?.items) else { break };
        *cursor = moved;
        items.extend(more.items);
    }
    // The meaning of a non-zero cursor is implementation-defined.
    if first[cursor_index] != b"0" {
        items.clear();
    }
    let bare = first.iter().any(|word| word.eq_ignore_ascii_case(b"NOVALUES"));
    let paired = matches!(&*get_command_name(first), "HSCAN" | "ZSCAN") && !bare;
    let mut groups = sort_groups(&items, if paired { 2 } else { 1 });
    groups.dedup();
    page.items = groups.concat();
    page.head.truncate(1);
    Ok(())
}

fn validate_sample(command: &Command, reply: &Value, population: &Value) -> Value {
    let width =
        if matches!(&*get_command_name(command), "HRANDFIELD" | "ZRANDMEMBER") { 2 } else { 1 };
    let population = collect_leaves(population);
    let picked = collect_leaves(reply);
    let population: BTreeMap<_, _> =
        population.chunks(width).map(|command_entry| (command_entry[0], command_entry)).collect();
    let picks: Vec<_> = picked.chunks(if command.len() == 4 { 2 } else { 1 }).collect();
    let is_subset = |pick: &&[&Value]| {
        population.get(pick[0]).is_some_and(|command_entry| command_entry.starts_with(pick))
    };
    let may_repeat =
        command.get(2).and_then(|count| parse_integer(count)).is_some_and(|count| count < 0);
    let distinct = picks.iter().collect::<BTreeSet<_>>().len() == picks.len();
    summarize_random_reply(reply, picks.iter().all(is_subset) && (may_repeat || distinct))
}

/// Of a valid random reply only the shape is kept. An invalid one stays whole, to be reported.
fn summarize_random_reply(reply: &Value, valid: bool) -> Value {
    match reply.type_byte() {
        _ if !valid || reply.is_null() => reply.clone(),
        kind @ (b'$' | b',') => Value { head: vec![kind], ..Value::default() },
        _ => Value {
            items: reply.items.iter().map(|item| summarize_random_reply(item, true)).collect(),
            ..reply.clone()
        },
    }
}

/// The strings and numbers in a reply, however they are nested.
fn collect_leaves(value: &Value) -> Vec<&Value> {
    match value.type_byte() {
        b'*' | b'~' | b'%' => value.items.iter().flat_map(collect_leaves).collect(),
        _ if value.is_null() || value.is_error() => Vec::new(),
        _ => vec![value],
    }
}

/// Whether two servers' observations of a step agree. They ran it at slightly different times.
pub fn observations_match(step: &Step, expected: &[Value], actual: &[Value]) -> bool {
    let tolerance = match &*get_command_name(&step[0]) {
        "TTL" | "HTTL" => 10,
        "PTTL" | "HPTTL" => 10_000,
        "OBJECT" if step[0].iter().any(|word| word.eq_ignore_ascii_case(b"IDLETIME")) => 10,
        _ => return expected == actual,
    };
    is_within_tolerance(expected, actual, tolerance)
}

fn is_within_tolerance(expected: &[Value], actual: &[Value], tolerance: u64) -> bool {
    let time =
        |value: &Value| value.to_integer().filter(|&time| value.type_byte() == b':' && time >= 0);
    expected.len() == actual.len()
        && expected.iter().zip(actual).all(|(one, other)| match (time(one), time(other)) {
            (Some(one), Some(other)) => one.abs_diff(other) <= tolerance,
            _ => {
                one.head == other.head
                    && one.body == other.body
                    && is_within_tolerance(&one.items, &other.items, tolerance)
            }
        })
}
