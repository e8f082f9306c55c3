//! A set of strings, in the smallest of three encodings that can hold it.
//!
//! ```text
//! intset      [ 3 | 17 | 250 ]                 only integers, up to set-max-intset-entries
//!    |
//! listpack    [ "ann" | 17 | "bob" ]           up to set-max-listpack-entries short members
//!    |
//! hashtable   buckets ──> [ "ann" ] [ "17" ]   anything
//! ```
//!
//! A set converts only downwards in this list, so one near a threshold is not rebuilt repeatedly.

mod algebra;
mod builder;
mod object;
pub mod rdb;

use fastrand::Rng;

pub use algebra::SetOperation;
pub use builder::SetBuilder;

use crate::config::Config;
use crate::os::budget::Budget;
use crate::structures::dict::{BucketSlot, Dict, Key, PREFETCH_BATCH_LEN, Record};
use crate::structures::{Blob, Boxed, Intset, SampleSpec, Ziplist, dict, intset, ziplist};
use crate::text::{IntBuffer, IntOrBytes, parse_integer};

/// The variants are public so that snapshots and EXPLAIN can read them. Commands use the methods.
#[derive(Clone)]
pub enum Set {
    Intset(Intset),
    Listpack(Ziplist),
    /// The records have no values.
    HashTable(Boxed<Dict<Record>>),
}

impl Default for Set {
    fn default() -> Self {
        Self::Intset(Intset::default())
    }
}

impl Set {
    /// An empty set in the encoding that `count` members like `first` will need.
    pub fn with_capacity(count: usize, first: &[u8], config: &Config) -> Self {
        if count <= config.set_max_intset_entries && parse_integer(first).is_some() {
            Self::default()
        } else if count <= config.set_max_listpack_entries {
            Self::Listpack(Ziplist::new())
        } else {
            Self::build_table([], count)
        }
    }

    /// A set of `members`, of which no two are equal, if they fit a compact encoding.
    fn pack_distinct(members: &[IntOrBytes<'_>], config: &Config) -> Option<Self> {
        let elements = members.iter().copied();
        if elements.clone().all(|member| member.to_integer().is_some()) {
            if members.len() <= config.set_max_intset_entries {
                let mut integers: Vec<i64> = elements.filter_map(IntOrBytes::to_integer).collect();
                integers.sort_unstable();
                return Some(Self::Intset(Intset::from_sorted(&integers)));
            }
        } else if fits_listpack(members.len(), 0, elements.clone(), config) {
            let mut list = Ziplist::new();
            list.insert_all(list.end(), elements);
            return Some(Self::Listpack(list));
        }
        None
    }

    /// Takes ownership of an intset from a snapshot.
    pub(crate) fn from_intset(integers: Intset, config: &Config) -> Self {
        match integers.len() {
            len if len > config.set_max_intset_entries => {
                Self::build_table(integers.iter().map(IntOrBytes::Int), len)
            }
            _ => Self::Intset(integers),
        }
    }

    /// Takes ownership of a ziplist from a snapshot. `None` if a member is duplicated.
    pub fn from_ziplist(list: Ziplist, config: &Config) -> Option<Self> {
        list.is_distinct(1).then(|| match list.len() {
            len if len > config.set_max_listpack_entries => Self::build_table(list.iter(), len),
            _ => Self::Listpack(list),
        })
    }

    fn build_table<'a>(members: impl IntoIterator<Item = IntOrBytes<'a>>, capacity: usize) -> Self {
        let mut table = Dict::with_capacity(capacity);
        for member in members {
            let mut buffer = IntBuffer::new();
            let member = member.to_bytes(&mut buffer);
            table.insert(&Key::new(member), Record::new(member, &[]));
        }
        Self::HashTable(Boxed::new(table))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Intset(integers) => integers.len(),
            Self::Listpack(list) => list.len(),
            Self::HashTable(table) => table.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(&self, member: &Key) -> bool {
        match self {
            Self::Intset(integers) => {
                parse_integer(member).is_some_and(|number| integers.contains(number))
            }
            Self::Listpack(list) => list.find(IntOrBytes::Bytes(member), 1).is_some(),
            Self::HashTable(table) => table.get(member).is_some(),
        }
    }

    /// Prefetches what the lookups of `members` will read.
    #[inline]
    pub(crate) fn prefetch_all(&self, members: &[Key]) {
        if let (Self::HashTable(table), [_, _, ..]) = (self, members) {
            table.prefetch_all(members.iter());
        }
    }

    /// Adds `member`, and returns whether it was new.
    #[inline]
    pub fn insert(&mut self, member: &Key, config: &Config) -> bool {
        let element = IntOrBytes::Bytes(member);
        match self {
            Self::HashTable(table) => {
                let BucketSlot::Vacant(bucket_slot) = table.entry(member) else { return false };
                bucket_slot.insert(Record::new(member, &[]));
            }
            Self::Listpack(list) if list.find(element, 1).is_some() => return false,
            Self::Listpack(list)
                if fits_listpack(list.len() + 1, list.end(), [element], config) =>
            {
                list.push(element)
            }
            Self::Intset(integers) if let Some(number) = parse_integer(member) => {
                if !integers.insert(number) {
                    return false;
                }
                if integers.len() > config.set_max_intset_entries {
                    self.convert_to_table(0);
                }
            }
            Self::Intset(_) | Self::Listpack(_) => self.convert_encoding(element, config),
        }
        true
    }

    /// Converts the encoding and adds a new `member` that the current one cannot hold.
    #[cold]
    fn convert_encoding(&mut self, member: IntOrBytes<'_>, config: &Config) {
        let members = || self.iter().chain([member]);
        let len = self.len() + 1;
        *self = if fits_listpack(len, 0, members(), config) {
            Self::Listpack(members().collect())
        } else {
            Self::build_table(members(), len)
        };
    }

    #[cold]
    fn convert_to_table(&mut self, capacity: usize) {
        *self = Self::build_table(self.iter(), capacity.max(self.len()));
    }

    /// Adds `members`, and returns how many were new.
    #[inline]
    pub fn insert_all(&mut self, members: &[Key], config: &Config) -> usize {
        // This many members would exceed the encoding's limit, and converting first is cheaper.
        match self {
            Self::Intset(_) if members.len() > config.set_max_intset_entries => {
                self.convert_to_table(members.len())
            }
            Self::Listpack(_) if members.len() > config.set_max_listpack_entries => {
                self.convert_to_table(members.len())
            }
            _ => {}
        }
        self.count_changes(members, |set, member| set.insert(member, config))
    }

    /// Removes `member`, and returns whether it was present.
    #[inline]
    pub fn remove(&mut self, member: &Key) -> bool {
        match self {
            Self::Intset(integers) => {
                parse_integer(member).is_some_and(|number| integers.remove(number))
            }
            Self::Listpack(list) => {
                let Some(at) = list.find(IntOrBytes::Bytes(member), 1) else { return false };
                list.remove(at, 1);
                true
            }
            Self::HashTable(table) => table.remove(member).is_some(),
        }
    }

    /// Removes `members`, and returns how many were present.
    #[inline]
    pub(crate) fn remove_all(&mut self, members: &[Key]) -> usize {
        self.count_changes(members, Self::remove)
    }

    #[inline]
    fn count_changes(
        &mut self,
        members: &[Key],
        mut change: impl FnMut(&mut Self, &Key) -> bool,
    ) -> usize {
        let mut changes = 0;
        for batch in members.chunks(PREFETCH_BATCH_LEN) {
            self.prefetch_all(batch);
            changes += batch.iter().filter(|member| change(self, member)).count();
        }
        changes
    }

    /// Removes a random member.
    pub fn pop(&mut self, rng: &mut Rng) -> Option<Blob> {
        let to_blob = |member: IntOrBytes<'_>| Blob::from(member.to_bytes(&mut IntBuffer::new()));
        if let Self::Listpack(list) = self {
            let at = list.random_position(1, rng)?;
            let member = to_blob(list.get(at));
            list.remove(at, 1);
            return Some(member);
        }
        let member = to_blob(self.get_random_member(rng)?);
        self.remove(&Key::new(&member));
        Some(member)
    }

    #[inline]
    pub fn get_random_member(&self, rng: &mut Rng) -> Option<IntOrBytes<'_>> {
        match self {
            _ if self.is_empty() => None,
            Self::Intset(integers) => {
                integers.get(rng.usize(..integers.len())).map(IntOrBytes::Int)
            }
            Self::Listpack(list) => Some(list.get(list.random_position(1, rng)?)),
            Self::HashTable(table) => Some(IntOrBytes::Bytes(table.random(rng)?.key())),
        }
    }

    /// Emits `spec.sample_size(len)` random members. `emit` returns its cost.
    pub async fn sample_members<'a>(
        &'a self,
        spec: SampleSpec,
        rng: &mut Rng,
        budget: &Budget,
        mut emit: impl FnMut(IntOrBytes<'a>) -> usize,
    ) {
        let len = self.len();
        match self {
            Self::Intset(integers) => {
                let get_random = |rng: &mut Rng| {
                    let rank = rng.usize(..len);
                    (rank, integers.get(rank).expect("the rank is within the set"))
                };
                let emit = |number| emit(IntOrBytes::Int(number));
                spec.sample_by_random_access(len, integers.iter(), get_random, rng, budget, emit)
                    .await;
            }
            Self::Listpack(list) => spec.sample_by_scan(len, list.iter(), rng, budget, emit).await,
            Self::HashTable(table) => {
                spec.sample_dict(table, rng, budget, |record| emit(IntOrBytes::Bytes(record.key())))
                    .await
            }
        }
    }

    #[inline]
    pub fn iter(&self) -> Members<'_> {
        match self {
            Self::Intset(integers) => Members::Intset(integers.iter()),
            Self::Listpack(list) => Members::Listpack(list.iter()),
            Self::HashTable(table) => Members::HashTable(table.iter()),
        }
    }

    /// Visits some members and returns the next cursor, as [`Dict::scan`] does. A small set is
    /// visited in one call.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(IntOrBytes<'a>)) -> u64 {
        if let Self::HashTable(table) = self {
            return table.scan(cursor, |record| visit(IntOrBytes::Bytes(record.key())));
        }
        self.iter().for_each(visit);
        0
    }

    pub fn check_invariants(&self) {
        match self {
            Self::Intset(integers) => integers.check_invariants(),
            Self::Listpack(list) => {
                list.check_invariants();
                assert!(list.is_distinct(1));
            }
            Self::HashTable(table) => table.check_invariants(),
        }
    }
}

/// Whether a ziplist of `bytes` may take `members`, which bring it to `len` entries.
#[inline]
fn fits_listpack<'a>(
    len: usize,
    mut bytes: usize,
    members: impl IntoIterator<Item = IntOrBytes<'a>>,
    config: &Config,
) -> bool {
    len <= config.set_max_listpack_entries
        && members.into_iter().map(IntOrBytes::text_len).all(|member_len| {
            bytes += member_len;
            member_len <= config.set_max_listpack_value && bytes < ziplist::MAX_BYTES
        })
}

pub enum Members<'a> {
    Intset(intset::Iter<'a>),
    Listpack(ziplist::Entries<'a>),
    HashTable(dict::Iter<'a, Record>),
}

impl<'a> Iterator for Members<'a> {
    type Item = IntOrBytes<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<IntOrBytes<'a>> {
        match self {
            Self::Intset(integers) => integers.next().map(IntOrBytes::Int),
            Self::Listpack(entries) => entries.next(),
            Self::HashTable(records) => {
                records.next().map(|record| IntOrBytes::Bytes(record.key()))
            }
        }
    }
}
