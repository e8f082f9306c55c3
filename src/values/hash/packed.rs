//! A small hash in one ziplist, `N` entries to a field.
//!
//! ```text
//! N = 2   [ name | value ][ name | value ] ...                  insertion order
//! N = 3   [ name | value | 1500 ][ name | value | 9000 ][ name | value | 0 ] ...
//!           sorted by expire time, so the expired fields are a prefix; 0 is no TTL
//! ```
//!
//! Both are Redis's layouts, so a snapshot copies them unchanged.

use super::{Field, FieldContent, MAX_EXPIRE_MS};
use crate::config::Config;
use crate::structures::ziplist::{MAX_BYTES, Position};
use crate::structures::{Blob, Ziplist};
use crate::text::{IntBuffer, IntOrBytes};

const NO_EXPIRE: i64 = 0;

/// The length of `i64::MIN` as text.
const MAX_INTEGER_LEN: usize = 20;

#[derive(Clone, Default)]
pub struct PackedHash<const N: usize> {
    list: Ziplist,
}

pub(super) enum UpdateResult<'a> {
    Stored {
        is_new: bool,
    },
    /// The content needs another encoding, and nothing has changed.
    NeedsConversion(FieldContent<'a>),
}

impl<'a, const N: usize> From<[IntOrBytes<'a>; N]> for Field<'a> {
    #[inline(always)]
    fn from(group: [IntOrBytes<'a>; N]) -> Self {
        let expire_ms = match group.get(2) {
            Some(&IntOrBytes::Int(expire_ms)) if expire_ms != NO_EXPIRE => Some(expire_ms),
            _ => None,
        };
        Self { name: group[0], value: group[1], expire_ms }
    }
}

impl<const N: usize> PackedHash<N> {
    pub(super) fn with_capacity(entry_bytes: usize) -> Self {
        Self { list: Ziplist::with_capacity(entry_bytes) }
    }

    /// Takes ownership of the ziplist of another hash, without validating it.
    pub(crate) fn from_valid_ziplist(list: Ziplist) -> Self {
        Self { list }
    }

    /// `None` unless `list` holds complete fields with distinct names and valid, sorted expire
    /// times.
    pub(super) fn try_from_ziplist(list: Ziplist) -> Option<Self> {
        let is_valid_expire = |element: &IntOrBytes<'_>| {
            matches!(element, IntOrBytes::Int(NO_EXPIRE..=MAX_EXPIRE_MS))
        };
        let packed = Self { list };
        let is_valid = packed.list.len().is_multiple_of(N)
            && packed.list.groups::<N>().all(|group| group.get(2).is_none_or(is_valid_expire))
            && packed.iter().is_sorted_by_key(|field| field.expire_ms.unwrap_or(i64::MAX))
            && packed.list.is_distinct(N);
        is_valid.then_some(packed)
    }

    #[inline]
    pub fn list(&self) -> &Ziplist {
        &self.list
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.list.len() / N
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        self.list.groups::<N>().map(Field::from)
    }

    #[inline(always)]
    fn find(&self, name: &[u8]) -> Option<(Position, Field<'_>)> {
        let at = self.list.find(IntOrBytes::Bytes(name), N)?;
        Some((at, self.list.iter_from(at).groups::<N>().next()?.into()))
    }

    #[inline]
    pub(super) fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        self.find(name).map(|(_, field)| field)
    }

    #[inline]
    pub(super) fn update<'v, E>(
        &mut self,
        name: &[u8],
        config: &Config,
        compute: impl FnOnce(Option<Field<'_>>) -> Result<FieldContent<'v>, E>,
    ) -> Result<UpdateResult<'v>, E> {
        let found = self.find(name);
        let content @ (value, expire_ms) = compute(found.map(|(_, field)| field))?;
        let is_new = found.is_none();
        let fits = (N == 3 || expire_ms.is_none())
            && self.len() + usize::from(is_new) <= config.hash_max_listpack_entries
            && self.can_hold(IntOrBytes::Bytes(name), config)
            && self.can_hold(value, config);
        match found {
            _ if !fits => return Ok(UpdateResult::NeedsConversion(content)),
            Some((at, old)) if old.expire_ms == expire_ms => {
                self.list.replace(self.list.skip(at, 1), value)
            }
            Some((at, _)) => {
                self.list.remove(at, N);
                self.insert_field(name, content);
            }
            None => self.insert_field(name, content),
        }
        Ok(UpdateResult::Stored { is_new })
    }

    #[inline]
    fn can_hold(&self, element: IntOrBytes<'_>, config: &Config) -> bool {
        let max_len = config.hash_max_listpack_value;
        match element {
            // Avoids counting the digits when every integer fits.
            IntOrBytes::Int(_) => max_len >= MAX_INTEGER_LEN || element.text_len() <= max_len,
            IntOrBytes::Bytes(text) => {
                text.len() <= max_len && self.list.end() + text.len() < MAX_BYTES
            }
        }
    }

    /// Inserts a new field at the sorted position for its expire time.
    #[inline]
    fn insert_field(&mut self, name: &[u8], (value, expire_ms): FieldContent<'_>) {
        let entries =
            [IntOrBytes::Bytes(name), value, IntOrBytes::Int(expire_ms.unwrap_or(NO_EXPIRE))];
        let at =
            expire_ms.map_or(self.list.end(), |expire_ms| self.find_insert_position(expire_ms));
        self.list.splice(at, 0, std::array::from_fn::<_, N, _>(|index| entries[index]));
    }

    /// The position of the first field that does not expire before `expire_ms`.
    fn find_insert_position(&self, expire_ms: i64) -> Position {
        let mut groups = self.list.groups::<N>();
        loop {
            let at = groups.position();
            if !groups.next().is_some_and(|group| Field::from(group).is_expired(expire_ms - 1)) {
                return at;
            }
        }
    }

    #[inline]
    pub(super) fn remove_if(
        &mut self,
        name: &[u8],
        predicate: impl FnOnce(Field<'_>) -> bool,
    ) -> bool {
        let Some((at, _)) = self.find(name).filter(|&(_, field)| predicate(field)) else {
            return false;
        };
        self.list.remove(at, N);
        true
    }

    pub(super) fn defrag_step(&mut self) {
        self.list.defrag_step();
    }

    pub(super) fn check_invariants(&self) {
        self.list.check_invariants();
        assert!(Self::try_from_ziplist(self.list.clone()).is_some());
    }
}

impl PackedHash<2> {
    pub(super) fn to_triples(&self) -> PackedHash<3> {
        let entries =
            self.list.groups().flat_map(|[name, value]| [name, value, IntOrBytes::Int(NO_EXPIRE)]);
        let mut list = Ziplist::new();
        list.insert_all(list.end(), entries);
        PackedHash { list }
    }
}

impl PackedHash<3> {
    pub(super) fn set_expire_if(
        &mut self,
        name: &[u8],
        expire_ms: Option<i64>,
        predicate: impl FnOnce(Field<'_>) -> bool,
    ) -> bool {
        let Some((at, field)) = self.find(name).filter(|&(_, field)| predicate(field)) else {
            return false;
        };
        let value = Blob::from(field.value.to_bytes(&mut IntBuffer::new()));
        self.list.remove(at, 3);
        self.insert_field(name, (IntOrBytes::Bytes(&value), expire_ms));
        true
    }

    pub(super) fn expire_fields(
        &mut self,
        now_ms: i64,
        budget: usize,
        mut on_expired: impl FnMut(IntOrBytes<'_>),
    ) {
        let expired = self.iter().take_while(|field| field.is_expired(now_ms)).take(budget);
        let count = expired.map(|field| on_expired(field.name)).count();
        self.list.remove(self.list.start(), count * 3);
    }
}
