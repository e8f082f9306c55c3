//! The commands about a slot's keys, and those that change how a client is routed.

use super::assignment::parse_range;
use super::{CLUSTER_DISABLED, LOADING_STALE_FLAGS, get_cluster};
use crate::client::ClientFlags;
use crate::cluster::SlotSet;
use crate::commands::prelude::*;
use crate::keyspace::{SLOT_COUNT, Slot, compute_slot};

pub(crate) const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "cluster",
    acl: Acl::empty(),
    commands: &[
        Command::new("asking", 1, asking)
            .flags(FAST)
            .acl(Acl::CONNECTION)
            .doc("", "Lets the next command use a slot that this node is importing."),
        Command::new("readonly", 1, |cx, _| set_replica_reads(cx, true))
            .flags(LOADING_STALE_FLAGS.union(FAST))
            .acl(Acl::CONNECTION)
            .doc("", "Lets this connection read from a replica in a cluster."),
        Command::new("readwrite", 1, |cx, _| set_replica_reads(cx, false))
            .flags(LOADING_STALE_FLAGS.union(FAST))
            .acl(Acl::CONNECTION)
            .doc("", "Ends READONLY."),
        Command::new("cluster|countkeysinslot", 3, count_keys_in_slot)
            .flags(STALE)
            .doc("slot", "Counts this node's keys in a slot."),
        Command::new("cluster|getkeysinslot", 4, get_keys_in_slot)
            .flags(STALE)
            .doc("slot count", "Lists this node's keys in a slot."),
        Command::new("cluster|keyslot", 3, compute_key_slot)
            .flags(LOADING_STALE_FLAGS)
            .doc("key", "Returns the slot of a key."),
    ],
};

/// Redis lists it with the server's commands.
pub(crate) const TRIM_COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::KEYSPACE.union(Acl::DANGEROUS),
    commands: &[Command::new("trimslots", -5, trim_slots).flags(WRITE).doc(
        "RANGES numranges startslot endslot [startslot endslot ...]",
        "Deletes the keys of slots that this node does not serve.",
    )],
};

fn asking(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    get_cluster(&mut cx.state.cluster)?;
    cx.state.clients[cx.client].set_asking();
    Ok(cx.reply.add_ok())
}

fn set_replica_reads(cx: &mut CommandContext<'_>, is_enabled: bool) -> CommandResult {
    get_cluster(&mut cx.state.cluster)?;
    cx.state.clients[cx.client].flags.set(ClientFlags::READONLY, is_enabled);
    Ok(cx.reply.add_ok())
}

fn compute_key_slot(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    get_cluster(&mut cx.state.cluster)?;
    Ok(cx.reply.add_count(compute_slot(&args[2]).into()))
}

fn to_slot(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

/// A resharding tool acts on the reply, so it must not reveal a deletion that a crash would undo.
fn count_visible_keys(cx: &mut CommandContext<'_>, slot: Slot) -> usize {
    cx.keys.unwritten_keys_mut().record_read_of_all();
    cx.count_keys_in_slot(slot)
}

fn count_keys_in_slot(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    get_cluster(&mut cx.state.cluster)?;
    let slot = to_slot(args[2].parse_integer()?).ok_or(Error::new("ERR Invalid slot"))?;
    let key_count = count_visible_keys(cx, slot);
    Ok(cx.reply.add_count(key_count))
}

fn get_keys_in_slot(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    get_cluster(&mut cx.state.cluster)?;
    let (slot, max_count) = (args[2].parse_integer()?, args[3].parse_integer()?);
    let (Some(slot), Ok(max_count)) = (to_slot(slot), usize::try_from(max_count)) else {
        return Err(Error::new("ERR Invalid slot or number of keys"));
    };
    let key_count = count_visible_keys(cx, slot).min(max_count);
    cx.reply.add_array_len(key_count);
    for entry in cx.keys.key_store().iter_slot(slot).take(key_count) {
        cx.reply.add_bulk(entry.key());
    }
    Ok(Replied)
}

/// A primary sends this to its replicas and its AOF when it loses slots that have keys.
fn trim_slots(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if cx.state.cluster.is_none() && !cx.origin.is_replay() {
        return Err(CLUSTER_DISABLED);
    }
    if !args[1].matches_keyword("ranges") {
        return Err(Error::new("ERR missing ranges argument"));
    }
    let (ranges, remainder) = args[3..].as_chunks::<2>();
    if args[2].parse_integer()? != ranges.len() as i64 || !remainder.is_empty() {
        return Err(Error::new("ERR invalid number of ranges"));
    }
    let mut slots = SlotSet::default();
    for bounds in ranges {
        for slot in parse_range(bounds)? {
            if slots.contains(slot) {
                return Err(format!("ERR Slot {slot} specified multiple times").into());
            }
            slots.insert(slot);
        }
    }
    if cx.origin.is_replay() {
        cx.replay_trim(&slots);
        return Ok(cx.reply.add_ok());
    }
    let topology = &get_cluster(&mut cx.state.cluster)?.topology;
    let is_served = |&slot: &Slot| {
        topology.get_shard_primary(topology.myself().index).slots.contains(slot)
            || topology.get_import_source(slot).is_some()
    };
    if let Some(slot) = slots.iter().find(is_served) {
        return Err(format!("ERR the slot {slot} is served by this node").into());
    }
    cx.trim_slots(&slots);
    Ok(cx.reply.add_ok())
}
