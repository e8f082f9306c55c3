//! The CPU time and the traffic of each hash slot, for CLUSTER SLOT-STATS.

use super::executed_command::ExecutedCommand;
use crate::config::SlotMetrics;
use crate::keyspace::{SLOT_COUNT, Slot, get_key_slot};
use crate::resp::encode::get_header_len;

#[derive(Clone, Copy, Default)]
pub(crate) struct SlotCounters {
    pub cpu_nanos: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

/// Empty until a command is recorded.
#[derive(Default)]
pub(crate) struct SlotStats(Vec<SlotCounters>);

impl SlotStats {
    pub(crate) fn get_counters(&self, slot: Slot) -> SlotCounters {
        self.0.get(usize::from(slot)).copied().unwrap_or_default()
    }

    pub(crate) fn reset_slot(&mut self, slot: Slot) {
        if let Some(counters) = self.0.get_mut(usize::from(slot)) {
            *counters = SlotCounters::default();
        }
    }

    /// Adds `command` to the slot of its keys. A script counts as a whole.
    pub(crate) fn record(
        &mut self,
        command: &ExecutedCommand<'_>,
        reply_len: usize,
        metrics: SlotMetrics,
    ) {
        let mut slot = None;
        command.entry.visit_routing_keys(command.args, |key| slot = Some(get_key_slot(key)));
        let Some(slot) = slot.filter(|_| !command.is_from_script) else { return };
        self.0.resize(SLOT_COUNT, SlotCounters::default());
        let counters = &mut self.0[usize::from(slot)];
        if metrics.contains(SlotMetrics::CPU) {
            counters.cpu_nanos += command.duration_nanos;
        }
        if metrics.contains(SlotMetrics::NET) {
            let arg_lens = command.args.iter().map(|arg| get_header_len(arg.len()) + arg.len() + 2);
            counters.bytes_in +=
                (get_header_len(command.args.len()) + arg_lens.sum::<usize>()) as u64;
            counters.bytes_out += reply_len as u64;
        }
    }
}
