//! The RDB codec of lists. Each node is copied as it lies in memory.

use super::{End, List, node_limit};
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::rdb::format::{kind, node};
use crate::rdb::{Decoder, LoadError, Slice};
use crate::structures::Ziplist;
use crate::structures::quicklist::Quicklist;
use crate::values::{DynValue, LoadContext};

/// Writes the next slice of `list`, and returns whether it is finished.
pub fn save(list: &List, slice: &mut Slice<'_>) -> bool {
    if !slice.progress.has_started {
        slice.begin_value(kind::LIST_QUICKLIST_2).write_length(list.node_count() as u64);
    }
    let nodes = match list {
        List::Listpack(_) => list.nodes(End::Head),
        List::Quicklist(linked) => linked.nodes_from(slice.progress.cursor as usize),
    };
    for pack in nodes {
        if slice.is_full() {
            return false;
        }
        slice.encoder.write_length(node::PACKED);
        slice.encoder.write_string(pack.as_bytes());
        slice.progress.cursor += pack.len() as u64;
    }
    true
}

/// Returns `None`, and reads nothing, unless `kind` is a type byte of a list.
pub async fn load(
    kind: u8,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<Option<List>, LoadError> {
    match kind {
        kind::LIST => read_plain_list(decoder, context).await.map(Some),
        kind::LIST_ZIPLIST | kind::LIST_QUICKLIST | kind::LIST_QUICKLIST_2 => {
            read_nodes(kind, decoder, context).await.map(Some)
        }
        _ => Ok(None),
    }
}

async fn read_nodes(
    kind: u8,
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<List, LoadError> {
    let node_count = if kind == kind::LIST_ZIPLIST { 1 } else { decoder.read_count()? };
    let budget = context.get_budget();
    let quicklist = Quicklist::new(node_limit(&context.get_config()));
    let mut quicklist = budget.wrap_temporary(quicklist, Quicklist::free_incrementally);
    for _ in 0..node_count {
        let container =
            if kind == kind::LIST_QUICKLIST_2 { decoder.read_length()? } else { node::PACKED };
        let node = match container {
            node::PLAIN => Ziplist::from_iter([decoder.read_int_or_bytes()?]),
            node::PACKED => decoder.read_packed(kind)?,
            _ => return Err(LoadError::Corrupt("an unknown kind of list node")),
        };
        let cost = 1 + node.len() / 4 + 4 * node.as_bytes().len() / BYTES_PER_COST_UNIT;
        quicklist.push_node(End::Tail, node.convert_buffer().into());
        budget.checkpoint(cost).await;
    }
    Ok(List::from_quicklist(quicklist.into_inner(), &context.get_config()))
}

async fn read_plain_list(
    decoder: &mut Decoder<'_>,
    context: &impl LoadContext,
) -> Result<List, LoadError> {
    let budget = context.get_budget();
    let mut list = budget.wrap_temporary(List::default(), List::free_incrementally);
    for _ in 0..decoder.read_count()? {
        let element = decoder.read_int_or_bytes()?;
        list.push(End::Tail, [element].into_iter(), &context.get_config());
        budget.checkpoint(1 + element.text_len() / BYTES_PER_COST_UNIT).await;
    }
    Ok(list.into_inner())
}
