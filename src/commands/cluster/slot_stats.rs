//! CLUSTER SLOT-STATS.

use super::{LOADING_STALE_FLAGS, get_cluster, parse_slot};
use crate::commands::admin::{MapWriter, subcommand_error};
use crate::commands::prelude::*;
use crate::config::SlotMetrics;
use crate::keyspace::{SLOT_COUNT, Slot};

pub(crate) const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "cluster",
    acl: Acl::empty(),
    commands: &[Command::new("cluster|slot-stats", -4, report_slot_stats)
        .flags(LOADING_STALE_FLAGS)
        .doc(
            "SLOTSRANGE start-slot end-slot|ORDERBY metric [LIMIT limit] [ASC|DESC]",
            "Returns the key count, CPU time and traffic of this shard's slots.",
        )],
};

const DEFAULT_LIMIT: usize = 16;

/// The name and the value of each enabled metric.
fn list_metrics(cx: &CommandContext<'_>, slot: Slot) -> Vec<(&'static str, u64)> {
    let counters = cx.state.observers.slot_stats.get_counters(slot);
    let enabled_metrics = cx.state.config.cluster_slot_stats_enabled;
    let mut metrics = vec![("key-count", cx.count_keys_in_slot(slot) as u64)];
    if enabled_metrics.contains(SlotMetrics::CPU) {
        metrics.push(("cpu-usec", counters.cpu_nanos / 1000));
    }
    if enabled_metrics.contains(SlotMetrics::NET) {
        metrics.push(("network-bytes-in", counters.bytes_in));
        metrics.push(("network-bytes-out", counters.bytes_out));
    }
    metrics
}

fn report_slot_stats(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let topology = &get_cluster(&mut cx.state.cluster)?.topology;
    let mut slots: Vec<_> =
        topology.get_shard_primary(topology.myself().index).slots.iter().collect();
    match &args[2..] {
        [keyword, start, end] if keyword.matches_keyword("slotsrange") => {
            let (start, end) = (parse_slot(start)?, parse_slot(end)?);
            if start > end {
                let relation = "is greater than end slot number";
                return Err(format!("ERR Start slot number {start} {relation} {end}").into());
            }
            slots.retain(|slot| (start..=end).contains(slot));
        }
        [keyword, metric, options @ ..] if keyword.matches_keyword("orderby") => {
            let index =
                list_metrics(cx, 0).iter().position(|(name, _)| metric.matches_keyword(name));
            let index = index.ok_or(Error::new("ERR Unrecognized sort metric for ORDERBY."))?;
            let (limit, is_ascending) = parse_order_options(options)?;
            slots.sort_by_cached_key(|&slot| {
                let value = list_metrics(cx, slot)[index].1;
                if is_ascending { value } else { u64::MAX - value }
            });
            slots.truncate(limit);
        }
        _ => return Err(subcommand_error(args)),
    }
    cx.reply.add_array_len(slots.len());
    for slot in slots {
        let metrics = list_metrics(cx, slot);
        cx.reply.add_array_len(2);
        cx.reply.add_count(slot.into());
        MapWriter::write(cx.reply, |fields| {
            for (name, value) in metrics {
                fields.add_key(name).add_integer(value as i64);
            }
        });
    }
    Ok(Replied)
}

/// Returns the limit, and whether the order is ascending.
fn parse_order_options(options: Args<'_>) -> Result<(usize, bool), Error> {
    let (mut limit, mut is_ascending) = (None, None);
    let mut cursor = ArgCursor::new(options);
    while !cursor.is_empty() {
        let is_repeated = if let Some(count) = cursor.take_option("limit") {
            let count = count.parse_integer_in_range(1..=SLOT_COUNT as i64).or(Err(Error::new(
                "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
            )))?;
            limit.replace(count as usize).is_some()
        } else if cursor.take_keyword("asc") {
            is_ascending.replace(true).is_some()
        } else if cursor.take_keyword("desc") {
            is_ascending.replace(false).is_some()
        } else {
            return Err(Error::SYNTAX);
        };
        if is_repeated {
            return Err(Error::new("ERR Multiple filters of the same type are disallowed."));
        }
    }
    Ok((limit.unwrap_or(DEFAULT_LIMIT), is_ascending == Some(true)))
}
