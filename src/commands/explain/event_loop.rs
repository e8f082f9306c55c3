//! EXPLAIN LOOP: what the event loop has done since start-up or CONFIG RESETSTAT.

use super::{format_ratio, reply_with_lines};
use crate::commands::prelude::*;
use crate::stats::counters::Stats;

pub(crate) fn explain_loop(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let stats = &cx.state.stats;
    let &Stats { event_loop_cycles: turns, ready_connections, reads, writes, .. } = stats;
    let commands = stats.commands_processed();
    // A command inside EXEC or a script is counted twice, so the sum can exceed the total.
    let command_nanos = stats.commands.iter().map(|command| command.nanos).sum::<u64>();
    let command_nanos = command_nanos.min(stats.serving_nanos);
    let lines = vec![
        format!("counts commands={commands} polls={turns} reads={reads} writes={writes}"),
        format!(
            "ratios ready_per_poll={} commands_per_read={} system_calls_per_command={}",
            format_ratio(ready_connections, turns),
            format_ratio(commands, reads),
            format_ratio(turns + reads + writes, commands),
        ),
        format!(
            "microseconds polling={} input_output={} commands={} cron={}",
            stats.polling_nanos / 1000,
            (stats.serving_nanos - command_nanos) / 1000,
            command_nanos / 1000,
            stats.cron_nanos / 1000,
        ),
    ];
    reply_with_lines(cx.reply, &lines)
}
