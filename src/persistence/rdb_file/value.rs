//! Selects the codec for an entry's value, or for a type byte.
//!
//! The codecs read every encoding that Redis 5 to 8.8 or Valkey 9.1 writes. All input is validated:
//! a packed value is checked entry by entry, and no member may repeat.

use crate::config::Config;
use crate::keyspace::{Entry, EntryRef};
use crate::os::budget::Budget;
use crate::rdb::format::kind;
use crate::rdb::{Decoder, Dialect, LoadError, Slice};
use crate::values::{
    DynValue, LoadContext, RawString, StoredValue, ValueTypeRegistry, hash, list, set, stream,
    string, zset,
};

/// Writes the next slice of the value of `entry`, and returns whether it is finished.
#[inline]
pub(crate) fn save_value(entry: EntryRef<'_>, slice: &mut Slice<'_>) -> bool {
    match entry.as_string() {
        Ok(text) => string::rdb::save(text.to_int_or_bytes(), slice),
        Err(_) => entry.as_dyn_value().expect("only strings are inline").save_rdb(slice),
    }
}

/// The entry that a value is for, and what is needed to read it.
pub(crate) struct ValueLoader<'a> {
    pub key: &'a [u8],
    pub expire_ms: Option<i64>,
    pub(crate) dialect: Dialect,
    pub value_types: &'a ValueTypeRegistry,
}

impl ValueLoader<'_> {
    /// `None` for an empty collection, which old versions of Redis could leave behind.
    #[inline]
    pub fn read(
        &self,
        kind: u8,
        decoder: &mut Decoder<'_>,
        config: &Config,
    ) -> Result<Option<Entry>, LoadError> {
        if kind == kind::STRING {
            return self.read_string(decoder);
        }
        Budget::run_to_end(async |budget| {
            self.read_collection(kind, decoder, &(budget, config)).await
        })
    }

    /// [`Self::read`], with checkpoints.
    pub(crate) async fn read_in_steps(
        &self,
        kind: u8,
        decoder: &mut Decoder<'_>,
        context: &impl LoadContext,
    ) -> Result<Option<Entry>, LoadError> {
        if kind != kind::STRING {
            return self.read_collection(kind, decoder, context).await;
        }
        match decoder.read_long_string(context.get_budget()).await? {
            Some(blob) => Ok(self.create_entry(RawString::from(blob))),
            None => self.read_string(decoder),
        }
    }

    #[inline]
    fn read_string(&self, decoder: &mut Decoder<'_>) -> Result<Option<Entry>, LoadError> {
        Ok(Some(Entry::with_string(self.key, string::rdb::load(decoder)?, self.expire_ms)))
    }

    async fn read_collection(
        &self,
        kind: u8,
        decoder: &mut Decoder<'_>,
        context: &impl LoadContext,
    ) -> Result<Option<Entry>, LoadError> {
        let dialect = self.dialect;
        if let Some(hash) = hash::rdb::load(kind, dialect, decoder, context).await? {
            Ok(self.create_entry(hash))
        } else if let Some(list) = list::rdb::load(kind, decoder, context).await? {
            Ok(self.create_entry(list))
        } else if let Some(set) = set::rdb::load(kind, decoder, context).await? {
            Ok(self.create_entry(set))
        } else if let Some(zset) = zset::rdb::load(kind, decoder, context).await? {
            Ok(self.create_entry(zset))
        } else if let Some(stream) = stream::rdb::load(kind, dialect, decoder, context).await? {
            Ok(self.create_entry(stream))
        } else {
            let value = self.value_types.load(kind, dialect, decoder, &context.get_config())?;
            let is_deleted = value.0.descriptor().deletes_when_empty && value.is_empty();
            Ok(if is_deleted { None } else { self.create_entry(value) })
        }
    }

    fn create_entry<T: StoredValue>(&self, value: T) -> Option<Entry> {
        let is_deleted = T::DELETES_WHEN_EMPTY && value.is_empty();
        (!is_deleted).then(|| Entry::with_value(self.key, value, self.expire_ms))
    }
}
