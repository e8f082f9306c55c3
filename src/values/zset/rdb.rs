//! The RDB codec of sorted sets. A ziplist is copied as it lies in memory.

use super::{Builder, Direction, Layout, PrefetchMode, Zset};
use crate::rdb::format::kind;
use crate::rdb::{Decoder, LoadError, Slice, StringBatch, read_in_batches};
use crate::text::parse_double;
use crate::values::LoadContext;

/// Writes the next slice of `zset`, and returns whether it is finished.
pub fn save(zset: &Zset, slice: &mut Slice<'_>) -> bool {
    if let Layout::Ziplist(pairs) = zset.layout() {
        return slice.write_blob(kind::ZSET_LISTPACK, pairs.as_bytes());
    }
    if !slice.progress.has_started {
        slice.begin_value(kind::ZSET).write_length(zset.len() as u64);
    }
    // Descending order, so that Redis inserts each member at the head of its skiplist.
    let ranks = 0..zset.len() - slice.progress.cursor as usize;
    for scored in zset.iter_range(ranks, Direction::Descending, PrefetchMode::Members) {
        if slice.is_full() {
            return false;
        }
        slice.encoder.write_int_or_bytes(scored.member());
        slice.encoder.write_raw(&scored.score().to_le_bytes());
        slice.progress.cursor += 1;
    }
    true
}

/// Returns `None`, and reads nothing, unless `kind` is a type byte of a sorted set.
pub async fn load(
    kind: u8,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Option<Zset>, LoadError> {
    let zset = match kind {
        kind::ZSET | kind::ZSET_TEXT_SCORES => read_zset(kind, decoder, context).await?,
        kind::ZSET_ZIPLIST | kind::ZSET_LISTPACK => {
            Zset::from_ziplist(decoder.read_packed(kind)?, &context.get_config())
                .ok_or(LoadError::BAD_ENCODING)?
        }
        _ => return Ok(None),
    };
    Ok(Some(zset))
}

async fn read_zset(
    kind: u8,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Zset, LoadError> {
    let count = decoder.read_count()?;
    let budget = context.get_budget();
    let builder = Builder::with_capacity(decoder.clamp_capacity(count as u64));
    let mut builder = budget.wrap_temporary(builder, Builder::free_incrementally);
    let read = |decoder: &mut Decoder<'_>, strings: &mut StringBatch| {
        strings.read(decoder)?;
        let score = match kind {
            kind::ZSET => Some(f64::from_le_bytes(decoder.input.read_array()?)),
            _ => match decoder.input.read_byte()? {
                253 => None,
                254 => Some(f64::INFINITY),
                255 => Some(f64::NEG_INFINITY),
                length => parse_double(decoder.input.take(length.into())?),
            },
        };
        score.filter(|score| !score.is_nan()).ok_or(LoadError::Corrupt("a score is not a number"))
    };
    read_in_batches(count, decoder, budget, read, |members, scores| {
        builder.prefetch(members.iter());
        members.iter().zip(scores).all(|(member, &score)| builder.insert(member, score))
    })
    .await?;
    if let Some(packed) = Zset::try_pack(&builder, &context.get_config()) {
        return Ok(packed);
    }
    Ok(Zset::build_skiplist(builder.into_inner(), budget).await)
}
