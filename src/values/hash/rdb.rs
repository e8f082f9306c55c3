//! The RDB codec of hashes. A ziplist is copied as it lies in memory.

use super::{Hash, MAX_EXPIRE_MS};
use crate::rdb::format::kind;
use crate::rdb::{Decoder, Dialect, LoadError, Slice, StringBatch, read_in_batches};
use crate::text::IntOrBytes;
use crate::values::{DynValue, LoadContext};

/// How a hash's fields carry their expire times.
#[derive(Clone, Copy)]
enum FieldExpireFormat {
    None,
    /// A length before each field: 0 for none, 1 for this time, 2 for a millisecond later...
    RelativeTo(i64),
    /// A time after each value, or -1.
    AfterValue,
}

/// Writes the next slice of `hash`, and returns whether it is finished.
pub fn save(hash: &Hash, slice: &mut Slice<'_>) -> bool {
    match hash {
        Hash::Listpack(pairs) => slice.write_blob(kind::HASH_LISTPACK, pairs.list().as_bytes()),
        Hash::ListpackEx(triples) => {
            let earliest_ms = triples.iter().next().and_then(|field| field.expire_ms);
            slice.begin_value(kind::HASH_LISTPACK_EX).write_time_ms(earliest_ms.unwrap_or(0));
            slice.encoder.write_string(triples.list().as_bytes());
            true
        }
        Hash::HashTable(table) => write_fields(hash, table.next_expire_ms(), slice),
    }
}

fn write_fields(hash: &Hash, earliest_ms: Option<i64>, slice: &mut Slice<'_>) -> bool {
    if !slice.progress.has_started {
        match earliest_ms {
            Some(earliest_ms) => slice.begin_value(kind::HASH_METADATA).write_time_ms(earliest_ms),
            None => _ = slice.begin_value(kind::HASH),
        }
        slice.encoder.write_length(hash.len() as u64);
    }
    slice.write_scan(|cursor, encoder| {
        hash.scan(cursor, |field| {
            if let Some(earliest_ms) = earliest_ms {
                let relative_ms =
                    field.expire_ms.map_or(0, |expire_ms| expire_ms - earliest_ms + 1);
                encoder.write_length(relative_ms as u64);
            }
            encoder.write_int_or_bytes(field.name);
            encoder.write_int_or_bytes(field.value);
        })
    })
}

/// Returns `None`, and reads nothing, unless `kind` is a type byte of a hash.
pub async fn load(
    kind: u8,
    dialect: Dialect,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Option<Hash>, LoadError> {
    let read_packed = |decoder: &mut Decoder<'_>, has_expire_times| {
        Hash::from_ziplist(decoder.read_packed(kind)?, has_expire_times, &context.get_config())
            .ok_or(LoadError::BAD_ENCODING)
    };
    let hash = match (kind, dialect) {
        (kind::HASH_ZIPMAP | kind::HASH_ZIPLIST | kind::HASH_LISTPACK, _) => {
            read_packed(decoder, false)
        }
        (kind::HASH_LISTPACK_EX_PRE_GA, Dialect::Redis) => read_packed(decoder, true),
        (kind::HASH_LISTPACK_EX, Dialect::Redis) => {
            let _earliest_ms = decoder.read_time_ms()?;
            read_packed(decoder, true)
        }
        (kind::HASH, _) => read_fields(FieldExpireFormat::None, decoder, context).await,
        (kind::HASH_METADATA_PRE_GA, Dialect::Valkey) => {
            read_fields(FieldExpireFormat::AfterValue, decoder, context).await
        }
        (kind::HASH_METADATA_PRE_GA, Dialect::Redis) => {
            read_fields(FieldExpireFormat::RelativeTo(1), decoder, context).await
        }
        (kind::HASH_METADATA, Dialect::Redis) => {
            read_fields(FieldExpireFormat::RelativeTo(decoder.read_time_ms()?), decoder, context)
                .await
        }
        _ => return Ok(None),
    };
    hash.map(Some)
}

async fn read_fields(
    expire_times: FieldExpireFormat,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Hash, LoadError> {
    let count = decoder.read_count()?;
    let hash = Hash::with_capacity(decoder.clamp_capacity(count as u64), &context.get_config());
    let mut hash = context.get_budget().wrap_temporary(hash, Hash::free_incrementally);
    let read = |decoder: &mut Decoder<'_>, strings: &mut StringBatch| {
        let mut expire_ms = None;
        if let FieldExpireFormat::RelativeTo(first) = expire_times {
            expire_ms = decoder
                .read_length()?
                .checked_sub(1)
                .map(|delta_ms| first.saturating_add_unsigned(delta_ms));
        }
        strings.read(decoder)?;
        strings.read(decoder)?;
        if let FieldExpireFormat::AfterValue = expire_times {
            expire_ms = Some(decoder.read_time_ms()?).filter(|&expire_ms| expire_ms != -1);
        }
        Ok(expire_ms.map(|expire_ms| expire_ms.clamp(1, MAX_EXPIRE_MS)))
    };
    read_in_batches(count, decoder, context.get_budget(), read, |strings, expire_times| {
        let config = context.get_config();
        hash.prefetch_all(strings.iter().step_by(2));
        let mut fields = strings.as_chunks::<2>().0.iter().zip(expire_times);
        fields.all(|(pair, &expire_ms)| {
            hash.insert(&pair[0], (IntOrBytes::Bytes(&pair[1]), expire_ms), &config)
        })
    })
    .await?;
    Ok(hash.into_inner())
}
