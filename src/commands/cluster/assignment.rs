//! The subcommands that assign slots to nodes.

use std::ops::RangeInclusive;

use super::*;
use crate::cluster::SlotSet;

#[rustfmt::skip]
pub(crate) const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "cluster",
    acl: Acl::empty(),
    commands: &[
        Command::new("cluster|addslots", -3, |cx, args| change_slots(cx, args, Change::Add, 1))
            .flags(CLUSTER_ADMIN_FLAGS)
            .doc("slot [slot ...]", "Assigns unowned slots to this node."),
        Command::new("cluster|addslotsrange", -4, |cx, args| change_slots(cx, args, Change::Add, 2))
            .flags(CLUSTER_ADMIN_FLAGS)
            .doc(RANGE_SYNTAX, "Assigns ranges of unowned slots to this node."),
        Command::new("cluster|delslots", -3, |cx, args| change_slots(cx, args, Change::Delete, 1))
            .flags(SLOT_CHANGE_FLAGS)
            .doc("slot [slot ...]", "Makes this node forget the owners of slots."),
        Command::new("cluster|delslotsrange", -4, |cx, args| change_slots(cx, args, Change::Delete, 2))
            .flags(SLOT_CHANGE_FLAGS)
            .doc(RANGE_SYNTAX, "Makes this node forget the owners of ranges of slots."),
        Command::new("cluster|flushslots", 2, flush_slots).flags(SLOT_CHANGE_FLAGS)
            .doc("", "Gives up all slots of this node, which must have no keys."),
        Command::new("cluster|setslot", -4, set_slot).flags(SLOT_CHANGE_FLAGS)
            .doc(
                "slot <IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE>",
                "Begins, completes or cancels the move of a slot.",
            ),
        Command::new("cluster|migration", -4, reject_atomic_migration).flags(CLUSTER_ADMIN_FLAGS)
            .doc("", "Fails, since slots move only with SETSLOT and MIGRATE."),
        Command::new("cluster|syncslots", -3, reject_atomic_migration).flags(CLUSTER_ADMIN_FLAGS)
            .doc("", "Fails, since slots move only with SETSLOT and MIGRATE."),
    ],
};

const RANGE_SYNTAX: &str = "start-slot end-slot [start-slot end-slot ...]";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Add,
    Delete,
}

/// `bounds` is one slot, or the first and last of a range.
pub(super) fn parse_range(bounds: Args<'_>) -> Result<RangeInclusive<Slot>, Error> {
    let (first, last) = (parse_slot(&bounds[0])?, parse_slot(&bounds[bounds.len() - 1])?);
    if first > last {
        return Err(format!(
            "ERR start slot number {first} is greater than end slot number {last}"
        )
        .into());
    }
    Ok(first..=last)
}

fn change_slots(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    change: Change,
    args_per_range: usize,
) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    if !args.len().is_multiple_of(args_per_range) {
        let name = String::from_utf8_lossy(&args[1]).to_lowercase();
        return Err(Error::wrong_arity(&format!("cluster|{name}")));
    }
    let ranges: Vec<_> =
        args[2..].chunks(args_per_range).map(parse_range).collect::<Result<_, _>>()?;
    let mut slots = SlotSet::default();
    for slot in ranges.into_iter().flatten() {
        let is_assigned = cluster.topology.get_slot_owner(slot).is_some();
        let problem = match change {
            Change::Add if is_assigned => "is already busy",
            Change::Delete if !is_assigned => "is already unassigned",
            _ if slots.contains(slot) => "specified multiple times",
            _ => {
                slots.insert(slot);
                continue;
            }
        };
        return Err(format!("ERR Slot {slot} {problem}").into());
    }
    match change {
        // No other node would accept the claim, and this one could not serve it.
        Change::Add if cluster.topology.myself().is_replica() => {
            return Err(Error::new("ERR Slots can only be assigned to a master"));
        }
        Change::Add => {
            slots.iter().try_for_each(|slot| cx.check_trim_is_written(slot))?;
            refresh_cluster(cx)?.add_slots(&slots);
        }
        Change::Delete => cluster.delete_slots(&slots),
    }
    reply_after_save(cx)
}

fn flush_slots(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let has_keys = !cx.keys.key_store().is_empty();
    let cluster = refresh_cluster(cx)?;
    if has_keys {
        return Err(Error::new("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    cluster.delete_slots(&cluster.topology.myself().slots.clone());
    reply_after_save(cx)
}

fn set_slot(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if refresh_cluster(cx)?.topology.myself().is_replica() {
        return Err(Error::new("ERR Please use SETSLOT only with masters."));
    }
    let slot = parse_slot(&args[2])?;
    let has_keys = cx.count_keys_in_slot(slot) > 0;
    let trim_result = cx.check_trim_is_written(slot);
    let cluster = refresh_cluster(cx)?;
    let is_mine = cluster.topology.owns_slot(slot);
    let find_primary = |id: &Key, unknown_prefix: &str| {
        let index = find_node(cluster, id).map_err(|_| quote_in_error(unknown_prefix, id))?;
        let node = &cluster.topology[index];
        if !node.is_primary() {
            return Err(Error::new("ERR Target node is not a master"));
        }
        Ok(index)
    };
    match &args[3..] {
        [action, id] if action.matches_keyword("migrating") => {
            if !is_mine {
                return Err(format!("ERR I'm not the owner of hash slot {slot}").into());
            }
            let target = find_primary(id, "ERR I don't know about node ")?;
            cluster.set_migrating(slot, target);
        }
        [action, id] if action.matches_keyword("importing") => {
            if is_mine {
                return Err(format!("ERR I'm already the owner of hash slot {slot}").into());
            }
            let source = find_primary(id, "ERR I don't know about node ")?;
            trim_result?;
            cluster.set_importing(slot, source);
        }
        [action] if action.matches_keyword("stable") => cluster.set_stable(slot),
        [action, id] if action.matches_keyword("node") => {
            let owner = find_primary(id, "ERR Unknown node ")?;
            if is_mine && has_keys && owner != NodeIndex::MYSELF {
                return Err(format!(
                    "ERR Can't assign hashslot {slot} to a different node while I still hold keys \
                     for this hash slot."
                )
                .into());
            }
            if owner == NodeIndex::MYSELF {
                trim_result?;
            }
            let is_observer = !is_mine && owner != NodeIndex::MYSELF;
            cluster.set_slot_node(slot, owner, has_keys);
            // Resharding tells every primary in turn. One that crashed would relearn the owner.
            if is_observer {
                return Ok(cx.reply.add_ok());
            }
        }
        _ => {
            return Err(Error::new(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    }
    reply_after_save(cx)
}

fn reject_atomic_migration(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    refresh_cluster(cx)?;
    Err(Error::new(
        "ERR kuai does not support atomic slot migration. Use redis-cli --cluster reshard, or \
         CLUSTER SETSLOT and MIGRATE",
    ))
}
