//! Reads a stream, and validates every invariant that the rest of the server relies on.

use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::rdb::{Decoder, Dialect, LoadError};
use crate::structures::ChunkedMap;
use crate::structures::ziplist::Ziplist;
use crate::values::stream::{
    ConsumerId, Delivery, EntryList, Group, GroupProgress, Node, Producers, Retention, Stream,
    StreamBounds, StreamId,
};
use crate::values::{DynValue, LoadContext};

/// The cost of loading one group, consumer, pending entry or token.
const RECORD_COST: usize = 4;

/// The versions of the layout, named for what each added. Their numbers are their type bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layout {
    /// Redis 5.
    Plain = 15,
    /// Redis 7.0.
    Counters = 19,
    /// Redis 7.2, and Valkey.
    ActiveTimes = 21,
    /// Redis 8.6.
    Tokens = 26,
    /// Redis 8.8.
    Releases = 27,
}

impl Layout {
    /// The layout that a type byte stands for, if it is a stream's.
    fn from_type(kind: u8, dialect: Dialect) -> Option<Self> {
        let all = [Self::Plain, Self::Counters, Self::ActiveTimes, Self::Tokens, Self::Releases];
        let layout = all.into_iter().find(|&layout| layout as u8 == kind)?;
        (dialect == Dialect::Redis || layout <= Self::ActiveTimes).then_some(layout)
    }
}

/// Returns `None`, and reads nothing, unless `kind` is a type byte of a stream.
pub async fn load(
    kind: u8,
    dialect: Dialect,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Option<Stream>, LoadError> {
    match Layout::from_type(kind, dialect) {
        Some(layout) => read_stream(decoder, layout, context).await.map(Some),
        None => Ok(None),
    }
}

async fn read_stream(
    decoder: &mut Decoder<'_>,
    layout: Layout,
    context: &impl LoadContext,
) -> Result<Stream, LoadError> {
    let budget = context.get_budget();
    let stream = Stream::new(&context.get_config());
    let mut stream = budget.wrap_temporary(stream, Stream::free_incrementally);
    read_entries(decoder, layout, &mut stream.entries, budget).await?;
    let extent = stream.entries.get_bounds();
    for _ in 0..decoder.read_count()? {
        let name = decoder.read_string()?.to_vec();
        let group = read_group(decoder, layout, &extent, budget).await?;
        LoadError::ensure(stream.groups.add(&name, group), "two consumer groups share a name")?;
        budget.checkpoint(RECORD_COST).await;
    }
    if layout >= Layout::Tokens {
        read_tokens(decoder, &mut stream.producers, budget).await?;
    }
    Ok(stream.into_inner())
}

fn read_id(decoder: &mut Decoder<'_>) -> Result<StreamId, LoadError> {
    Ok(StreamId::new(decoder.read_length()?, decoder.read_length()?))
}

fn read_raw_id(decoder: &mut Decoder<'_>) -> Result<StreamId, LoadError> {
    decoder.input.read_array().map(|bytes| u128::from_be_bytes(bytes).into())
}

async fn read_entries(
    decoder: &mut Decoder<'_>,
    layout: Layout,
    entries: &mut EntryList,
    budget: &Budget,
) -> Result<(), LoadError> {
    const BAD_NODE: LoadError = LoadError::Corrupt("a stream's node is malformed");
    for _ in 0..decoder.read_count()? {
        let base = u128::from_be_bytes(decoder.read_string()?.try_into().or(Err(BAD_NODE))?);
        let list = Ziplist::from_bytes(decoder.read_string()?);
        let node = list.and_then(|list| Node::from_listpack(base.into(), list)).ok_or(BAD_NODE)?;
        let cost = 2 * node.live_count() + 4 * node.listpack_bytes() / BYTES_PER_COST_UNIT;
        LoadError::ensure(entries.append_node(node), "a stream's nodes are out of order")?;
        budget.checkpoint(cost).await;
    }
    // Older versions of Redis could miscount, so their streams have the length of their nodes.
    let is_length_right = decoder.read_length()? == entries.len() as u64;
    LoadError::ensure(is_length_right || layout < Layout::Tokens, "a stream's length is wrong")?;
    entries.entries_added = entries.len() as u64;
    entries.last_id = read_id(decoder)?;
    let covered = entries.last_entry().is_none_or(|last| last.id <= entries.last_id);
    LoadError::ensure(covered, "a stream has an entry after its last id")?;
    if layout >= Layout::Counters {
        let _first_id = read_id(decoder)?;
        entries.max_deleted_id = read_id(decoder)?;
        entries.entries_added = decoder.read_length()?;
    }
    Ok(())
}

async fn read_group(
    decoder: &mut Decoder<'_>,
    layout: Layout,
    extent: &StreamBounds,
    budget: &Budget,
) -> Result<Group, LoadError> {
    let last_id = read_id(decoder)?;
    let entries_read = match layout {
        Layout::Plain => extent.count_entries_up_to(last_id),
        _ => Some(decoder.read_length()? as i64).filter(|&read| read != -1),
    };
    let mut group = Group::new(GroupProgress { last_id, entries_read }).into_temporary(budget);
    let mut unassigned = budget.wrap_temporary(ChunkedMap::default(), |pending, block_count| {
        pending.free_incrementally(block_count);
        pending.is_empty()
    });
    for _ in 0..decoder.read_count()? {
        let (id, time_ms) = (read_raw_id(decoder)?, decoder.read_time_ms()?);
        let count = i64::try_from(decoder.read_length()?).unwrap_or(i64::MAX);
        let earlier = unassigned.insert(id, Delivery { owner: None, time_ms, count });
        LoadError::ensure(earlier.is_none(), "a stream's entry is pending twice")?;
        budget.checkpoint(RECORD_COST).await;
    }
    for _ in 0..decoder.read_count()? {
        let name = decoder.read_string()?.to_vec();
        LoadError::ensure(group.find_consumer(&name).is_none(), "two consumers share a name")?;
        let seen_ms = decoder.read_time_ms()?;
        let active_ms =
            if layout >= Layout::ActiveTimes { decoder.read_time_ms()? } else { seen_ms };
        let consumer = group.add_consumer(&name, seen_ms);
        group.consumer_mut(consumer).active_ms = (active_ms != -1).then_some(active_ms);
        read_assignments(decoder, &mut unassigned, &mut group, Some(consumer), budget).await?;
        budget.checkpoint(RECORD_COST).await;
    }
    if layout >= Layout::Releases {
        read_assignments(decoder, &mut unassigned, &mut group, None, budget).await?;
    }
    LoadError::ensure(unassigned.is_empty(), "a pending entry has no consumer")?;
    Ok(group.into_inner())
}

/// Reads a list of ids and gives those pending entries to `owner`.
async fn read_assignments(
    decoder: &mut Decoder<'_>,
    unassigned: &mut ChunkedMap<StreamId, Delivery>,
    group: &mut Group,
    owner: Option<ConsumerId>,
    budget: &Budget,
) -> Result<(), LoadError> {
    for _ in 0..decoder.read_count()? {
        let id = read_raw_id(decoder)?;
        let delivery = unassigned
            .remove(id)
            .ok_or(LoadError::Corrupt("a consumer holds an entry that is not its own"))?;
        if owner.is_none() {
            group.prepare_idle_index(budget).await;
        }
        group.set_pending(id, Delivery { owner, ..delivery });
        budget.checkpoint(RECORD_COST).await;
    }
    Ok(())
}

async fn read_tokens(
    decoder: &mut Decoder<'_>,
    producers: &mut Producers,
    budget: &Budget,
) -> Result<(), LoadError> {
    let (duration_seconds, max_tokens) = (decoder.read_length()?, decoder.read_length()?);
    let is_valid = Retention::DURATION_RANGE.contains(&duration_seconds)
        && Retention::MAX_TOKENS_RANGE.contains(&max_tokens);
    LoadError::ensure(is_valid, "a stream's idempotency settings are out of range")?;
    producers.set_retention(Retention { duration_seconds, max_tokens });
    let (mut name, mut token) = (Vec::new(), Vec::new());
    for _ in 0..decoder.read_count()? {
        decoder.read_string_into(&mut name)?;
        for _ in 0..decoder.read_count()? {
            decoder.read_string_into(&mut token)?;
            producers.record(&name, &token, read_id(decoder)?, Producers::KEEP_ALL_MS);
            budget.checkpoint(RECORD_COST).await;
        }
    }
    producers.added_count = decoder.read_length()?;
    producers.duplicate_count = decoder.read_length()?;
    Ok(())
}
