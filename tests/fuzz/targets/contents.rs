//! Checks a server's data, and puts it in a form in which two servers' can be compared.

use std::collections::BTreeSet;

use kuai::keyspace::EntryRef;
use kuai::os::budget::Budget;
use kuai::persistence::rdb_file::Payload;
use kuai::structures::dict::{Item, Key};
use kuai::text::{IntBuffer, IntOrBytes};
use kuai::values::stream::StreamId;
use kuai::values::{Hash, List, ObjectType, Set, Stream, Zset, zset};
use xxhash_rust::xxh3::xxh3_64;

use super::session::Session;

/// One line for each key and for each part of a value, leaving out what has expired.
#[derive(Default)]
pub struct Contents(BTreeSet<String>);

impl Contents {
    /// Panics unless every value is valid and round-trips through DUMP and RESTORE.
    pub fn from_session(session: &Session) -> Self {
        let now_ms = session.clock.unix_time_ms();
        let config = &session.state.config;
        let mut contents = Self::default();
        for (db, database) in session.keys.databases().iter().enumerate() {
            database.key_store().check_invariants();
            let volatile = database.key_store().iter().filter(|entry| entry.expire_ms().is_some());
            assert_eq!(database.key_stats().volatile_count, volatile.count());
            for entry in database.key_store().iter() {
                let key = format_element(IntOrBytes::Bytes(entry.key()));
                let expire_time = entry.expire_ms();
                let lines = describe_value(entry, now_ms);
                let dump = Payload::serialize_entry(entry, config);
                let copy = Budget::run_in_steps(0, async |budget| {
                    let payload = Payload::parse(&dump).unwrap();
                    payload
                        .into_entry(b"copy", None, session.keys.value_types(), &(budget, config))
                        .await
                });
                let copy = copy.unwrap_or_else(|| panic!("the dump of {key} is refused"));
                assert_eq!(describe_value(copy.view(), now_ms), lines, "the dump of {key}");
                if expire_time.is_none_or(|expire_time| expire_time > now_ms) {
                    let name = format!("{db} {key} {:?} {expire_time:?}", entry.value_type());
                    contents.0.extend(lines.iter().map(|line| format!("{name}: {line}")));
                }
            }
        }
        contents
    }

    #[track_caller]
    pub fn assert_preserved_by(&self, other: &Session) {
        let other = Self::from_session(other);
        let lost: Vec<_> = self.0.difference(&other.0).collect();
        let gained: Vec<_> = other.0.difference(&self.0).collect();
        assert!(lost.is_empty() && gained.is_empty(), "lost {lost:?}\ngained {gained:?}");
    }
}

fn format_element(element: IntOrBytes<'_>) -> String {
    match element.to_bytes(&mut IntBuffer::new()) {
        long if long.len() > 40 => format!("({} bytes, {:x})", long.len(), xxh3_64(long)),
        short => short.escape_ascii().to_string(),
    }
}

fn describe_value(entry: EntryRef<'_>, now_ms: i64) -> BTreeSet<String> {
    let lines: Vec<_> = match entry.value_type() {
        ObjectType::String => {
            return [format_element(entry.as_string().unwrap().to_int_or_bytes())].into();
        }
        ObjectType::Stream => return describe_stream(entry.value().unwrap()),
        ObjectType::Extension => unreachable!("the fuzzed server has no extension type"),
        ObjectType::List => {
            let list: &List = entry.value().unwrap();
            match list {
                List::Listpack(pack) => pack.check_invariants(),
                List::Quicklist(quicklist) => quicklist.check_invariants(),
            }
            list.iter()
                .zip(0..)
                .map(|(item, index)| format!("{index} {}", format_element(item)))
                .collect()
        }
        ObjectType::Set => {
            let set: &Set = entry.value().unwrap();
            set.check_invariants();
            set.iter().map(format_element).collect()
        }
        ObjectType::Zset => describe_zset(entry.value().unwrap()),
        ObjectType::Hash => {
            let hash: &Hash = entry.value().unwrap();
            hash.check_invariants();
            assert!(!hash.is_empty());
            let live = hash.iter().filter(|field| field.expire_ms.is_none_or(|at| at > now_ms));
            return live
                .map(|field| {
                    format!(
                        "{} {} {:?}",
                        format_element(field.name),
                        format_element(field.value),
                        field.expire_ms
                    )
                })
                .collect();
        }
    };
    let distinct = BTreeSet::from_iter(lines);
    assert!(!distinct.is_empty() && distinct.len() == entry.value_len());
    distinct
}

fn describe_zset(zset: &Zset) -> Vec<String> {
    match zset.layout() {
        zset::Layout::Ziplist(ziplist) => ziplist.check_invariants(),
        zset::Layout::Skiplist(skiplist) => skiplist.check_invariants(),
    }
    assert!(zset.iter().map(|item| (item.score(), item.member().to_vec())).is_sorted());
    let lines = zset.iter().enumerate().map(|(rank, item)| {
        let found = zset.get_rank(&Key::new(&item.member().to_vec()));
        assert_eq!(found.map(|(rank, _)| rank), Some(rank));
        // Adding zero drops the sign of a zero, as a ziplist does.
        format!("{} {:e}", format_element(item.member()), item.score() + 0.0)
    });
    lines.collect()
}

fn describe_stream(stream: &Stream) -> BTreeSet<String> {
    stream.check_invariants();
    let entry_log = &stream.entries;
    let mut lines = BTreeSet::new();
    lines.insert(format!(
        "{:?} {:?} {}",
        entry_log.last_id, entry_log.max_deleted_id, entry_log.entries_added
    ));
    for entry in entry_log.iter_from(StreamId::MIN) {
        let fields: Vec<_> = entry.fields().flatten().map(format_element).collect();
        lines.insert(format!("{:?} {fields:?}", entry.id));
    }
    for (name, group) in stream.groups.iter() {
        let name = format_element(IntOrBytes::Bytes(name));
        lines.insert(format!("group {name} {:?}", group.progress.last_id));
        for (id, delivery) in group.pending_from(StreamId::MIN) {
            let owner = format_element(IntOrBytes::Bytes(group.owner_name(delivery)));
            lines.insert(format!("group {name} pending {id:?} {owner}"));
        }
    }
    lines
}
