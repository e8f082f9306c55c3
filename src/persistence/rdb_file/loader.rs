//! Loads a snapshot into a keyspace, a batch of keys at a time.
//!
//! Inserting a key waits for its bucket to come from memory. So a batch of entries is built first,
//! their buckets are all prefetched, and only then are they inserted.

use super::value::ValueLoader;
use crate::config::Config;
use crate::keyspace::{Entry, Keyspace};
use crate::rdb::format::opcode;
use crate::rdb::{Decoder, Dialect, Header, LoadError, ModuleTypeId, StringBatch};
use crate::text::quote_user_data;

const KEYS_PER_STEP: usize = 32;
/// Earlier versions end without a checksum.
const MIN_CHECKSUM_VERSION: u16 = 5;

#[derive(Clone, Copy, Default)]
pub struct LoadOptions {
    /// Load expired keys too. The AOF or the primary deletes them later.
    pub(crate) keep_expired: bool,
    /// Let a key replace one that is already there.
    pub merge: bool,
}

pub struct Loader {
    pub header: Header,
    /// The source of each function library, for the caller to register.
    pub libraries: Vec<Vec<u8>>,
    pub(crate) keys_loaded: u64,
    pub(crate) keys_expired: u64,
    pub options: LoadOptions,
    db: usize,
    names: StringBatch,
    /// Each with its access clock, if the file has one for it.
    batch: Vec<(Entry, Option<u32>)>,
}

/// What the opcodes before an entry say about it.
#[derive(Default)]
struct KeyMetadata {
    expire_ms: Option<i64>,
    clock: Option<u32>,
}

impl Loader {
    pub fn begin(
        decoder: &mut Decoder<'_>,
        options: LoadOptions,
        config: &Config,
    ) -> Result<Self, LoadError> {
        if config.rdbchecksum {
            decoder.input.begin_checksum();
        }
        Ok(Self {
            header: Header::read(decoder)?,
            libraries: Vec::new(),
            keys_loaded: 0,
            keys_expired: 0,
            options,
            db: 0,
            names: StringBatch::default(),
            batch: Vec::with_capacity(KEYS_PER_STEP),
        })
    }

    /// Loads a batch of keys, and returns whether there are more. Until it returns false, the
    /// checksum is unverified, and the loaded data may be corrupt.
    pub fn step(
        &mut self,
        decoder: &mut Decoder<'_>,
        keys: &mut Keyspace,
        config: &Config,
    ) -> Result<bool, LoadError> {
        let mut metadata = KeyMetadata::default();
        let mut read = 0;
        while read < KEYS_PER_STEP {
            match decoder.input.read_byte()? {
                opcode::EXPIRETIME_MS => metadata.expire_ms = Some(decoder.read_time_ms()?),
                opcode::EXPIRETIME_SECONDS => {
                    metadata.expire_ms =
                        Some(i64::from(i32::from_le_bytes(decoder.input.read_array()?)) * 1000);
                }
                opcode::IDLE => {
                    let clock = keys.access_clock().with_idle_seconds(decoder.read_length()?);
                    metadata.clock = (!config.maxmemory_policy.is_lfu()).then_some(clock);
                }
                opcode::FREQUENCY => {
                    let clock = keys.access_clock().with_frequency(decoder.input.read_byte()?);
                    metadata.clock = config.maxmemory_policy.is_lfu().then_some(clock);
                }
                opcode::EOF => return self.finish(decoder, keys).map(|()| false),
                code @ opcode::KEY_METADATA_OR_SLOT_IMPORT.. => {
                    self.handle_opcode(code, decoder, keys)?
                }
                kind => {
                    self.read_entry(kind, std::mem::take(&mut metadata), decoder, keys, config)?;
                    read += 1;
                }
            }
        }
        self.insert_batch(keys).map(|()| true)
    }

    /// Handles an opcode that is about the whole file or database.
    fn handle_opcode(
        &mut self,
        code: u8,
        decoder: &mut Decoder<'_>,
        keys: &mut Keyspace,
    ) -> Result<(), LoadError> {
        let reject = |what| Err(LoadError::Rejected(format!("it holds {what}, which kuai cannot")));
        match code {
            opcode::SELECT_DB => {
                self.insert_batch(keys)?;
                self.db = decoder.read_length()? as usize;
                if self.db >= keys.databases().len() {
                    let db = self.db;
                    let advice = if keys.key_store().is_partitioned() {
                        "but a cluster node has only database 0"
                    } else {
                        "so set databases higher"
                    };
                    return Err(LoadError::Rejected(format!("it has a database {db}, {advice}")));
                }
            }
            opcode::RESIZE_DB => {
                let (count, _volatile_count) = (decoder.read_length()?, decoder.read_length()?);
                keys.with_database(self.db, |keys| keys.reserve(decoder.clamp_capacity(count)));
            }
            opcode::SLOT_INFO => (0..3).try_for_each(|_| decoder.read_length().map(drop))?,
            opcode::AUX => (0..2).try_for_each(|_| decoder.read_string().map(drop))?,
            opcode::FUNCTION => self.libraries.push(decoder.read_string()?.to_vec()),
            opcode::FUNCTION_PRE_GA => {
                return reject("functions from a release candidate of Redis 7");
            }
            opcode::MODULE_AUX => skip_module_data(decoder)?,
            _ if self.header.dialect == Dialect::Valkey => {
                return reject("an unfinished slot migration");
            }
            _ => return Err(reject_key_metadata(decoder)?),
        }
        Ok(())
    }

    #[inline]
    fn read_entry(
        &mut self,
        kind: u8,
        KeyMetadata { expire_ms, clock }: KeyMetadata,
        decoder: &mut Decoder<'_>,
        keys: &Keyspace,
        config: &Config,
    ) -> Result<(), LoadError> {
        let key = self.names.read(decoder)?;
        let value_loader = ValueLoader {
            key,
            expire_ms,
            dialect: self.header.dialect,
            value_types: keys.value_types(),
        };
        let entry = value_loader
            .read(kind, decoder, config)
            .map_err(|error| add_key_context(key, &error))?;
        let is_expired = !self.options.keep_expired
            && expire_ms.is_some_and(|expire_ms| expire_ms < keys.now_ms());
        match entry.filter(|_| !is_expired) {
            Some(entry) => self.batch.push((entry, clock)),
            None => self.names.remove_last(),
        }
        self.keys_expired += u64::from(is_expired);
        Ok(())
    }

    fn insert_batch(&mut self, keys: &mut Keyspace) -> Result<(), LoadError> {
        self.keys_loaded += self.batch.len() as u64;
        keys.with_database(self.db, |keys| {
            let names = self.names.keys();
            for name in &names {
                keys.key_store().prefetch_bucket(name);
            }
            for (name, (entry, clock)) in names.iter().zip(self.batch.drain(..)) {
                if !keys.restore(name, entry, clock) && !self.options.merge {
                    return Err(add_key_context(name, &LoadError::Corrupt("the key occurs twice")));
                }
            }
            Ok(())
        })?;
        self.names.clear();
        Ok(())
    }

    fn finish(&mut self, decoder: &mut Decoder<'_>, keys: &mut Keyspace) -> Result<(), LoadError> {
        self.insert_batch(keys)?;
        let computed = decoder.input.end_checksum();
        if self.header.version < MIN_CHECKSUM_VERSION {
            return Ok(());
        }
        // A server with `rdbchecksum no` writes zero.
        let stored = u64::from_le_bytes(decoder.input.read_array()?);
        LoadError::ensure(
            stored == 0 || computed.is_none_or(|sum| sum == stored),
            "its checksum is wrong",
        )
    }
}

#[cold]
fn add_key_context(key: &[u8], error: &LoadError) -> LoadError {
    LoadError::Rejected(format!("at the key {}, {error}", quote_user_data(key)))
}

/// Skips what a module saved about itself. Redis 8's bundled modules do that even when unused, and
/// any data of theirs is refused at its key.
fn skip_module_data(decoder: &mut Decoder<'_>) -> Result<(), LoadError> {
    let name = ModuleTypeId(decoder.read_length()?).decode_name();
    log::warn!("Discarding the snapshot's auxiliary data of the module {name}");
    decoder.skip_module_fields()
}

/// Reads past what modules have attached to a key, in order to name the key.
fn reject_key_metadata(decoder: &mut Decoder<'_>) -> Result<LoadError, LoadError> {
    for _ in 0..decoder.read_count()? {
        let _class: [u8; 4] = decoder.input.read_array()?;
        decoder.skip_module_fields()?;
    }
    let _kind = decoder.input.read_byte()?;
    Ok(add_key_context(
        decoder.read_string()?,
        &LoadError::Rejected("a module has attached data to it".into()),
    ))
}
