//! The RDB codec of sets. An intset or a ziplist is copied as it lies in memory.

use super::Set;
use crate::rdb::format::kind;
use crate::rdb::{Decoder, LoadError, Slice, StringBatch, read_in_batches};
use crate::structures::Intset;
use crate::values::{DynValue, LoadContext};

/// Writes the next slice of `set`, and returns whether it is finished.
pub fn save(set: &Set, slice: &mut Slice<'_>) -> bool {
    match set {
        Set::Intset(integers) => slice.write_blob(kind::SET_INTSET, integers.as_bytes()),
        Set::Listpack(members) => slice.write_blob(kind::SET_LISTPACK, members.as_bytes()),
        Set::HashTable(table) => {
            if !slice.progress.has_started {
                slice.begin_value(kind::SET).write_length(table.len() as u64);
            }
            slice.write_scan(|cursor, encoder| {
                set.scan(cursor, |member| encoder.write_int_or_bytes(member))
            })
        }
    }
}

/// Returns `None`, and reads nothing, unless `kind` is a type byte of a set.
pub async fn load(
    kind: u8,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Option<Set>, LoadError> {
    let set = match kind {
        kind::SET => read_set(decoder, context).await?,
        kind::SET_INTSET => {
            let integers = Intset::from_bytes(decoder.read_string()?);
            Set::from_intset(integers.ok_or(LoadError::BAD_ENCODING)?, &context.get_config())
        }
        kind::SET_LISTPACK => Set::from_ziplist(decoder.read_packed(kind)?, &context.get_config())
            .ok_or(LoadError::BAD_ENCODING)?,
        _ => return Ok(None),
    };
    Ok(Some(set))
}

async fn read_set(decoder: &mut Decoder<'_>, context: &impl LoadContext) -> Result<Set, LoadError> {
    let count = decoder.read_count()?;
    let capacity = decoder.clamp_capacity(count as u64);
    let mut set = context.get_budget().wrap_temporary(Set::default(), Set::free_incrementally);
    let read =
        |decoder: &mut Decoder<'_>, strings: &mut StringBatch| strings.read(decoder).map(drop);
    read_in_batches(count, decoder, context.get_budget(), read, |members, _| {
        let config = context.get_config();
        if set.is_empty() {
            *set = Set::with_capacity(capacity, &members[0], &config);
        }
        set.insert_all(members, &config) == members.len()
    })
    .await?;
    Ok(set.into_inner())
}
