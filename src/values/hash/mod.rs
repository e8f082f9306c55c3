//! A hash: fields with values and optional per-field expire times.
//!
//! ```text
//! listpack     [ name | value | name | value ]                  a few short fields
//!    |
//! listpackex   [ name | value | expire | name | value | 0 ]     the same, once one had a TTL
//!    |
//! hashtable    buckets ──> [ name | value | expire? ]           anything
//! ```
//!
//! A hash converts only downwards in this list. It has no clock: an expired field is returned like
//! any other until [`DynValue::expire_fields`] or [`Hash::remove_if`] removes it.

mod object;
mod packed;
pub mod rdb;
mod table;

use std::convert::Infallible;

use fastrand::Rng;

pub(crate) use packed::PackedHash;
pub(crate) use table::FieldTable;

use super::DynValue;
use crate::config::Config;
use crate::os::budget::Budget;
use crate::structures::dict::{self, Key, Record};
use crate::structures::{Boxed, SampleSpec, Ziplist, ziplist};
use crate::text::IntOrBytes;

/// The maximum expire time of a field, in Unix milliseconds. Redis loads no later one.
pub(crate) const MAX_EXPIRE_MS: i64 = (1 << 46) - 1;

/// The variants are public so that snapshots and EXPLAIN can read them. Commands use the methods.
#[derive(Clone)]
pub enum Hash {
    Listpack(PackedHash<2>),
    ListpackEx(PackedHash<3>),
    HashTable(Boxed<FieldTable>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub name: IntOrBytes<'a>,
    pub value: IntOrBytes<'a>,
    /// In Unix milliseconds, from 1 to [`MAX_EXPIRE_MS`].
    pub expire_ms: Option<i64>,
}

impl Field<'_> {
    #[inline]
    pub(crate) fn is_expired(self, now_ms: i64) -> bool {
        self.expire_ms.is_some_and(|expire_ms| expire_ms <= now_ms)
    }
}

/// The value and expire time to store in a field.
pub(crate) type FieldContent<'a> = (IntOrBytes<'a>, Option<i64>);

impl Default for Hash {
    fn default() -> Self {
        Self::Listpack(PackedHash::default())
    }
}

impl Hash {
    /// An empty hash in the encoding that `count` fields will need.
    pub fn with_capacity(count: usize, config: &Config) -> Self {
        let mut hash = Self::default();
        hash.convert_for_len(count, config);
        hash
    }

    /// An empty hash whose ziplist is preallocated for the names and values in `pairs`.
    pub(crate) fn with_capacity_for(pairs: &[Key]) -> Self {
        // A larger hash is likely to be converted to a hash table.
        const MAX_PREALLOCATED_BYTES: usize = 8 << 10;
        let sizes = pairs.iter().map(|text| ziplist::entry_size(IntOrBytes::Bytes(text)));
        Self::Listpack(PackedHash::with_capacity(sizes.sum::<usize>().min(MAX_PREALLOCATED_BYTES)))
    }

    /// Takes ownership of a ziplist from a snapshot: triples if `has_expire_times`, else pairs.
    /// Returns `None` if it is not a well-formed hash.
    pub fn from_ziplist(list: Ziplist, has_expire_times: bool, config: &Config) -> Option<Self> {
        let mut hash = if has_expire_times {
            Self::ListpackEx(PackedHash::try_from_ziplist(list)?)
        } else {
            Self::Listpack(PackedHash::try_from_ziplist(list)?)
        };
        hash.convert_for_len(hash.len(), config);
        Some(hash)
    }

    /// Converts to a hash table in advance if `count` exceeds `hash-max-listpack-entries`.
    #[inline]
    pub(crate) fn convert_for_len(&mut self, count: usize, config: &Config) {
        if count > config.hash_max_listpack_entries && !matches!(self, Self::HashTable(_)) {
            self.convert_to_table(count);
        }
    }

    #[cold]
    fn convert_to_table(&mut self, capacity: usize) {
        *self = Self::HashTable(Boxed::new(FieldTable::from_fields(
            self.iter(),
            capacity.max(self.len()),
        )));
    }

    /// Converts `listpack` to `listpackex`, which stores an expire time for each field.
    pub(crate) fn convert_to_listpack_ex(&mut self) {
        if let Self::Listpack(pairs) = self {
            *self = Self::ListpackEx(pairs.to_triples());
        }
    }

    /// The number of fields, including expired ones.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Listpack(pairs) => pairs.len(),
            Self::ListpackEx(triples) => triples.len(),
            Self::HashTable(table) => table.records().len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of fields that have not expired at `now_ms`.
    #[inline]
    pub async fn count_unexpired(&self, now_ms: i64, budget: &Budget) -> usize {
        if !self.may_have_expired_fields(now_ms) {
            return self.len();
        }
        let mut count = 0;
        for field in self.iter() {
            count += usize::from(!field.is_expired(now_ms));
            budget.checkpoint(1).await;
        }
        count
    }

    #[inline]
    pub fn may_have_expired_fields(&self, now_ms: i64) -> bool {
        self.next_expire_ms().is_some_and(|earliest| earliest <= now_ms)
    }

    #[inline]
    pub fn get(&self, name: &Key) -> Option<Field<'_>> {
        match self {
            Self::Listpack(pairs) => pairs.get(name),
            Self::ListpackEx(triples) => triples.get(name),
            Self::HashTable(table) => table.records().get(name).map(Field::from),
        }
    }

    /// Prefetches what the lookups of `names` will read.
    #[inline]
    pub(crate) fn prefetch_all<'k, 'b: 'k>(
        &self,
        names: impl ExactSizeIterator<Item = &'k Key<'b>> + Clone,
    ) {
        if let (Self::HashTable(table), 2..) = (self, names.len()) {
            table.records().prefetch_all(names);
        }
    }

    /// Writes a field, and returns whether it is new.
    #[inline]
    pub fn insert(&mut self, name: &Key, content: FieldContent<'_>, config: &Config) -> bool {
        let Ok(is_new) = self.update(name, config, |_| Ok::<_, Infallible>(content));
        is_new
    }

    /// Looks up `name` once, stores the result of `compute`, and returns whether the field is new.
    /// Nothing changes if `compute` fails.
    #[inline]
    pub fn update<'v, E>(
        &mut self,
        name: &Key,
        config: &Config,
        compute: impl FnOnce(Option<Field<'_>>) -> Result<FieldContent<'v>, E>,
    ) -> Result<bool, E> {
        let result = match self {
            Self::Listpack(pairs) => pairs.update(name, config, compute)?,
            Self::ListpackEx(triples) => triples.update(name, config, compute)?,
            Self::HashTable(table) => return table.update(name, compute),
        };
        Ok(match result {
            packed::UpdateResult::Stored { is_new } => is_new,
            packed::UpdateResult::NeedsConversion(content) => {
                self.convert_encoding(name, content, config)
            }
        })
    }

    /// Converts to the next encoding and inserts a field that the current one cannot hold.
    #[cold]
    fn convert_encoding(&mut self, name: &Key, content: FieldContent<'_>, config: &Config) -> bool {
        match (&self, content) {
            (Self::Listpack(_), (_, Some(_))) => self.convert_to_listpack_ex(),
            _ => self.convert_to_table(self.len() + 1),
        }
        self.insert(name, content, config)
    }

    /// Looks up `name` once and sets its expire time if `predicate` holds. Returns whether it did.
    pub fn set_expire_if(
        &mut self,
        name: &Key,
        expire_ms: Option<i64>,
        predicate: impl FnOnce(Field<'_>) -> bool,
    ) -> bool {
        if expire_ms.is_some() {
            self.convert_to_listpack_ex();
        }
        match self {
            Self::Listpack(pairs) => pairs.get(name).is_some_and(predicate),
            Self::ListpackEx(triples) => triples.set_expire_if(name, expire_ms, predicate),
            Self::HashTable(table) => table.set_expire_if(name, expire_ms, predicate),
        }
    }

    /// Looks up `name` once and removes it if `predicate` holds. Returns whether it did.
    #[inline]
    pub fn remove_if(&mut self, name: &Key, predicate: impl FnOnce(Field<'_>) -> bool) -> bool {
        match self {
            Self::Listpack(pairs) => pairs.remove_if(name, predicate),
            Self::ListpackEx(triples) => triples.remove_if(name, predicate),
            Self::HashTable(table) => table.remove_if(name, predicate),
        }
    }

    /// Emits random unexpired fields. `emit` returns its cost.
    pub async fn sample_fields<'a>(
        &'a self,
        spec: SampleSpec,
        now_ms: i64,
        rng: &mut Rng,
        budget: &Budget,
        mut emit: impl FnMut(Field<'a>) -> usize,
    ) {
        let Self::HashTable(table) = self else {
            let len = self.count_unexpired(now_ms, budget).await;
            let unexpired = self.iter().filter(|field| !field.is_expired(now_ms));
            return spec.sample_by_scan(len, unexpired, rng, budget, emit).await;
        };
        let emit = |record| emit(Field::from(record));
        if self.may_have_expired_fields(now_ms) {
            let is_unexpired = |record| !Field::from(record).is_expired(now_ms);
            spec.sample_subset(table.records().iter(), is_unexpired, rng, budget, emit).await;
        } else {
            spec.sample_dict(table.records(), rng, budget, emit).await;
        }
    }

    #[inline]
    pub fn iter(&self) -> Fields<'_> {
        match self {
            Self::Listpack(pairs) => Fields::Listpack(pairs.list().groups()),
            Self::ListpackEx(triples) => Fields::ListpackEx(triples.list().groups()),
            Self::HashTable(table) => Fields::HashTable(table.records().iter()),
        }
    }

    /// Visits some fields and returns the next cursor, as [`dict::Dict::scan`] does. A small hash
    /// is visited in one call.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Field<'a>)) -> u64 {
        if let Self::HashTable(table) = self {
            return table.records().scan(cursor, |record| visit(record.into()));
        }
        self.iter().for_each(visit);
        0
    }

    pub fn check_invariants(&self) {
        match self {
            Self::Listpack(pairs) => pairs.check_invariants(),
            Self::ListpackEx(triples) => triples.check_invariants(),
            Self::HashTable(table) => table.check_invariants(),
        }
    }
}

pub enum Fields<'a> {
    Listpack(ziplist::Groups<'a, 2>),
    ListpackEx(ziplist::Groups<'a, 3>),
    HashTable(dict::Iter<'a, Record>),
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        match self {
            Self::Listpack(pairs) => pairs.next().map(Field::from),
            Self::ListpackEx(triples) => triples.next().map(Field::from),
            Self::HashTable(records) => records.next().map(Field::from),
        }
    }

    /// Tests the encoding once for the whole iteration. `for_each` calls this.
    #[inline]
    fn fold<B, F: FnMut(B, Field<'a>) -> B>(self, initial: B, step: F) -> B {
        match self {
            Self::Listpack(pairs) => pairs.map(Field::from).fold(initial, step),
            Self::ListpackEx(triples) => triples.map(Field::from).fold(initial, step),
            Self::HashTable(records) => records.map(Field::from).fold(initial, step),
        }
    }
}
