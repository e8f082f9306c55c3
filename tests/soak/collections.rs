//! Collections with no expire time, whose contents the model knows exactly.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::common::{Client, Value};

const KEYS_PER_TYPE: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CollectionType {
    List,
    Stream,
    Set,
    Hash,
    Zset,
}

/// Each member's number, with its value or score. In a list or a stream the numbers only go up.
type Members = BTreeMap<u64, u64>;

#[derive(Default)]
pub struct Collections {
    keys: BTreeMap<(CollectionType, usize), Members>,
    changes: u64,
}

impl Collections {
    /// Changes the model, and returns the command that does the same, with its reply.
    pub fn apply_random_change(&mut self, rng: &mut Rng) -> (Vec<String>, String) {
        use CollectionType::*;
        self.changes += 1;
        let kind = rng.choice([List, Stream, Set, Hash, Zset]).unwrap();
        let number = rng.usize(..KEYS_PER_TYPE);
        let key = format!("{kind:?}:{number}");
        let serial = self.changes;
        let members = self.keys.entry((kind, number)).or_default();
        // Some keys keep their compact encodings, and others are converted.
        let maximum = [8, 100, 1500][number % 3];
        let member = rng.u64(..maximum as u64);
        let value = rng.u64(..1_000_000);
        let count = |is_one: bool| u8::from(is_one).to_string();

        let (line, reply) = match kind {
            _ if rng.u16(..3000) == 0 => {
                (format!("UNLINK {key}"), count(!std::mem::take(members).is_empty()))
            }
            List if members.len() == maximum => {
                (format!("LPOP {key}"), members.pop_first().unwrap().1.to_string())
            }
            List => {
                members.insert(serial, value);
                (format!("RPUSH {key} {value}"), members.len().to_string())
            }
            Stream => {
                members.insert(serial, value);
                if members.len() > maximum {
                    members.pop_first();
                }
                (
                    format!("XADD {key} MAXLEN {maximum} {serial} value {value}"),
                    format!("{serial}-0"),
                )
            }
            Set | Hash | Zset if rng.u8(..4) == 0 => {
                let name = [(Set, "SREM"), (Hash, "HDEL"), (Zset, "ZREM")];
                let (_, name) = name.iter().find(|(of, _)| *of == kind).unwrap();
                (format!("{name} {key} {member}"), count(members.remove(&member).is_some()))
            }
            Set => (format!("SADD {key} {member}"), count(members.insert(member, 0).is_none())),
            Hash => {
                let sum = members.entry(member).or_default();
                *sum += value;
                (format!("HINCRBY {key} {member} {value}"), sum.to_string())
            }
            Zset => {
                let is_new = members.insert(member, value).is_none();
                (format!("ZADD {key} {value} {member}"), count(is_new))
            }
        };
        (line.split(' ').map(String::from).collect(), reply)
    }

    pub fn check_one(&self, client: &mut Client, rng: &mut Rng) {
        let (&key, members) = rng.choice(&self.keys).unwrap();
        check(client, key, members);
    }

    pub fn check_all(&self, client: &mut Client) {
        for (&key, members) in self.keys.iter() {
            check(client, key, members);
        }
    }
}

fn check(client: &mut Client, (kind, number): (CollectionType, usize), members: &Members) {
    let key = format!("{kind:?}:{number}");
    let mut read = |line: &str| client.run(&line.replace("key", &key)).items;
    let parse = |value: &Value| value.to_text().trim_end_matches("-0").parse::<u64>().unwrap();
    let pairs = |items: Vec<Value>| -> Vec<_> {
        items.chunks(2).map(|pair| (parse(&pair[0]), parse(&pair[1]))).collect()
    };
    let mut found = match kind {
        CollectionType::List => {
            let values = read("LRANGE key 0 -1");
            return assert!(values.iter().map(parse).eq(members.values().copied()), "{key}");
        }
        CollectionType::Stream => {
            let pair = |entry: &Value| (parse(&entry.items[0]), parse(&entry.items[1].items[1]));
            read("XRANGE key - +").iter().map(pair).collect()
        }
        CollectionType::Set => {
            read("SMEMBERS key").iter().map(|member| (parse(member), 0)).collect()
        }
        CollectionType::Hash => pairs(read("HGETALL key")),
        CollectionType::Zset => pairs(read("ZRANGE key 0 -1 WITHSCORES")),
    };
    match kind {
        CollectionType::Zset => assert!(found.is_sorted_by_key(|&(_, score)| score), "{key}"),
        CollectionType::Stream => assert!(found.is_sorted(), "{key}"),
        _ => {}
    }
    found.sort_unstable();
    assert_eq!(found, members.clone().into_iter().collect::<Vec<_>>(), "{key}");
}
