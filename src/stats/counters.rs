//! Counters behind INFO. Each costs a command an addition or two.

use std::collections::BTreeMap;

use crate::command_table::CommandEntry;
use crate::resp::Error;

/// Scripts can return arbitrary error codes, so only this many are counted separately.
const MAX_ERROR_CODES: usize = 128;

/// Durations in nanoseconds, in eight bins for each doubling.
#[derive(Clone)]
pub struct Histogram([u64; 320]);

impl Histogram {
    #[inline(always)]
    fn record(&mut self, nanos: u64) {
        let shift = (nanos | 8).ilog2() - 3;
        self.0[(((nanos >> shift) + u64::from(shift) * 8) as usize).min(319)] += 1;
    }

    /// The upper bound and count of each non-empty bin, in ascending order.
    pub(crate) fn bins(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().zip(0u64..).filter(|(count, _)| **count > 0).map(|(&count, index)| {
            let shift = (index / 8).saturating_sub(1);
            (((index - shift * 8 + 1) << shift) - 1, count)
        })
    }
}

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub(crate) nanos: u64,
    /// Rejected before execution, and executed with an error reply.
    pub rejected: u64,
    pub(crate) failed: u64,
    pub(crate) histogram: Option<Box<Histogram>>,
}

#[derive(Default)]
pub struct Stats {
    /// By [`CommandEntry::index`].
    pub commands: Vec<CommandStats>,
    pub(crate) tracks_latency: bool,
    pub(crate) errors: BTreeMap<Box<[u8]>, u64>,
    pub error_replies: u64,
    /// Set by a script that fails with the error of one of its commands.
    pub(crate) next_error_is_counted: bool,
    pub(crate) evicted_clients: u64,
    pub(crate) evicted_scripts: u64,
    pub(crate) connections_received: u64,
    pub(crate) connections_rejected: u64,
    pub(crate) query_limit_disconnections: u64,
    pub(crate) output_limit_disconnections: u64,
    /// By [`DenialReason`](crate::acl::DenialReason).
    pub(crate) access_denials: [u64; 6],
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
    pub(crate) replication_bytes_in: u64,
    pub(crate) replication_bytes_out: u64,
    pub(crate) full_syncs: u64,
    pub(crate) partial_syncs: u64,
    pub(crate) partial_syncs_refused: u64,
    /// Input batches in which a command from the primary failed.
    pub(crate) stream_errors: u64,
    /// Commands that took more than one slice.
    pub(crate) sliced_commands: u64,
    /// System calls on sockets, and iterations of the event loop.
    pub(crate) reads: u64,
    pub writes: u64,
    pub(crate) event_loop_cycles: u64,
    /// The total of ready connections over those iterations.
    pub(crate) ready_connections: u64,
    /// Time spent polling, serving connections, and in cron tasks.
    pub(crate) polling_nanos: u64,
    pub(crate) serving_nanos: u64,
    pub(crate) cron_nanos: u64,
    /// The part of `cron_nanos` spent on passes of the compression scan.
    pub(crate) compression_nanos: u64,
    /// The longest uninterrupted run of cron tasks, and the longest rehash step.
    pub(crate) max_cron_step_nanos: u64,
    pub(crate) max_rehash_step_nanos: u64,
}

impl Stats {
    pub fn new(command_count: usize, tracks_latency: bool) -> Self {
        Self {
            commands: vec![CommandStats::default(); command_count],
            tracks_latency,
            ..Self::default()
        }
    }

    pub(crate) fn commands_processed(&self) -> u64 {
        self.commands.iter().map(|command| command.calls).sum()
    }

    #[inline(always)]
    pub(crate) fn count_call(&mut self, entry: &CommandEntry, nanos: u64, error: Option<&Error>) {
        let command = &mut self.commands[entry.index];
        command.calls += 1;
        command.nanos += nanos;
        if self.tracks_latency {
            command.histogram.get_or_insert_with(|| Box::new(Histogram([0; _]))).record(nanos);
        }
        if let Some(error) = error {
            self.count_failure(entry, error);
        }
    }

    pub(crate) fn count_failure(&mut self, entry: &CommandEntry, error: &Error) {
        self.commands[entry.index].failed += 1;
        self.count_error(error);
    }

    pub(crate) fn count_rejection(&mut self, entry: Option<&CommandEntry>, error: &Error) {
        if let Some(entry) = entry {
            self.commands[entry.index].rejected += 1;
        }
        self.count_error(error);
    }

    #[cold]
    pub(crate) fn count_error(&mut self, error: &Error) {
        if std::mem::take(&mut self.next_error_is_counted) {
            return;
        }
        self.error_replies += 1;
        let code = if error.code().len() <= 32 { error.code() } else { b"ERR" };
        if let Some(count) = self.errors.get_mut(code) {
            *count += 1;
        } else if self.errors.len() < MAX_ERROR_CODES {
            self.errors.insert(code.into(), 1);
        }
    }
}
