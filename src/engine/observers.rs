//! Passes executed commands and latency events to the observers.

use super::{CommandContext, Origin, State};
use crate::client::ClientFlags;
use crate::command_table::{CommandEntry, Flags};
use crate::resp::{Args, ReplyPosition};
use crate::stats::{ExecutedCommand, LatencyMonitor};

impl CommandContext<'_> {
    /// Call it after adding an observer or changing an option.
    pub(crate) fn update_observers(&mut self) {
        self.state.observers.update_threshold(&self.state.config);
    }

    /// Records in the latency monitor that `event` blocked the event loop for `nanos`.
    pub(crate) fn record_latency(&mut self, event: &'static str, nanos: u64) {
        if nanos >= LatencyMonitor::get_threshold_nanos(&self.state.config) {
            let second = self.state.clock.unix_time_ms() / 1000;
            self.state.observers.latency_monitor.record(event, second, nanos / 1_000_000);
        }
    }

    /// Passes the observers a command that has just run, and whose reply starts at `reply_start`.
    #[cold]
    pub(crate) fn observe_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        nanos: u64,
        reply_start: ReplyPosition,
    ) {
        if self.origin == Origin::Aof {
            return;
        }
        let command = ExecutedCommand {
            entry,
            args,
            client: self.client,
            db: self.keys.selected(),
            is_from_script: self.origin == Origin::Script,
            duration_nanos: nanos,
            end_time_us: self.state.clock.unix_time_us(),
        };
        let State { observers, clients, output_limiter, config, stopwatch, rng, .. } = self.state;
        // A command that blocks goes to monitors when received, and to the others on completion.
        let client = &clients[self.client];
        let is_blocked =
            client.flags.contains(ClientFlags::BLOCKED) && !client.is_waiting_for_file();
        if !client.blocked.as_ref().is_some_and(|blocked| blocked.is_resumed()) {
            observers.monitors.feed(&command, clients, output_limiter, config);
        }
        if !is_blocked {
            observers.slow_log.record_if_slow(&command, &clients[self.client], config);
            if let Some(hot_keys) = &mut observers.hot_keys {
                hot_keys.stop_if_expired(self.state.monotonic_ms);
                hot_keys.record(&command, self.reply.len_since(reply_start), stopwatch, rng);
            }
            let slot_metrics = config.cluster_slot_stats_enabled;
            if config.cluster_enabled && !slot_metrics.is_empty() {
                observers.slot_stats.record(
                    &command,
                    self.reply.len_since(reply_start),
                    slot_metrics,
                );
            }
            let is_fast = entry.flags.contains(Flags::FAST);
            self.record_latency(if is_fast { "fast-command" } else { "command" }, nanos);
        }
        self.update_observers();
    }
}
