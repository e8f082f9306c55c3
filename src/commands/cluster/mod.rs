//! CLUSTER and the other commands of cluster mode. Each file declares its own entries.

pub(super) mod assignment;
pub(super) mod inspection;
pub(super) mod keys;
pub(super) mod membership;
pub(super) mod slot_stats;

use super::prelude::*;
use crate::cluster::{Cluster, NodeId, NodeIndex, SLOT_COUNT, Slot};
use crate::command_table::Flags;
use crate::text::parse_integer;

const LOADING_STALE_FLAGS: Flags = LOADING.union(STALE);
const CLUSTER_ADMIN_FLAGS: Flags = ADMIN.union(STALE).union(NO_ASYNC_LOADING);
/// For a command that can take a slot from this node, in which no write may end afterwards.
const SLOT_CHANGE_FLAGS: Flags = CLUSTER_ADMIN_FLAGS.union(AWAITS_WRITES);
const CLUSTER_QUERY_FLAGS: Flags = ADMIN.union(LOADING_STALE_FLAGS);

const CLUSTER_DISABLED: Error = Error::new("ERR This instance has cluster support disabled");

/// Unwraps `State::cluster`. It borrows only that field, so the reply stays writable.
fn get_cluster(cluster: &mut Option<Box<Cluster>>) -> Result<&mut Cluster, Error> {
    cluster.as_deref_mut().ok_or(CLUSTER_DISABLED)
}

fn parse_slot(arg: &[u8]) -> Result<Slot, Error> {
    match parse_integer(arg) {
        Some(slot) if (0..SLOT_COUNT as i64).contains(&slot) => Ok(slot as Slot),
        _ => Err(Error::new("ERR Invalid or out of range slot")),
    }
}

/// Returns the cluster with its clock up to date, as any change to it needs.
fn refresh_cluster<'a>(cx: &'a mut CommandContext<'_>) -> Result<&'a mut Cluster, Error> {
    cx.state.refresh_cluster().ok_or(CLUSTER_DISABLED)
}

fn reply_after_save(cx: &mut CommandContext<'_>) -> CommandResult {
    cx.reply_after_cluster_save("OK".into())
}

fn quote_in_error(prefix: &str, arg: &Key) -> Error {
    Error::from_parts(&[prefix.as_bytes(), arg.truncate_for_error(128)])
}

fn find_node(cluster: &Cluster, id: &Key) -> Result<NodeIndex, Error> {
    let index = NodeId::parse(id).and_then(|id| cluster.topology.find_node(&id));
    index.ok_or_else(|| quote_in_error("ERR Unknown node ", id))
}
