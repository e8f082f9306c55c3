//! The slow log: recent commands that exceeded `slowlog-log-slower-than`.

use std::collections::{BTreeMap, VecDeque};

use super::executed_command::ExecutedCommand;
use crate::client::Client;
use crate::command_table::Flags;
use crate::config::Config;

pub(crate) struct SlowLogEntry {
    pub id: u64,
    pub(crate) unix_seconds: i64,
    pub(crate) micros: u64,
    pub args: Vec<Vec<u8>>,
    pub address: String,
    pub(crate) client_name: Box<[u8]>,
}

/// Totals over all slow calls of one command, including those no longer in the log.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlowLogTotals {
    pub count: u64,
    pub(crate) sum_micros: u64,
    pub(crate) max_micros: u64,
}

#[derive(Default)]
pub(crate) struct SlowLog {
    /// Newest first.
    pub entries: VecDeque<SlowLogEntry>,
    pub(crate) totals: BTreeMap<&'static str, SlowLogTotals>,
    next_id: u64,
}

impl SlowLog {
    pub(super) fn get_threshold_nanos(config: &Config) -> u64 {
        let micros = u64::try_from(config.slowlog_log_slower_than);
        micros.map_or(u64::MAX, |micros| micros.saturating_mul(1000))
    }

    pub(crate) fn record_if_slow(
        &mut self,
        command: &ExecutedCommand<'_>,
        client: &Client,
        config: &Config,
    ) {
        if command.duration_nanos < Self::get_threshold_nanos(config)
            || command.entry.flags.contains(Flags::SKIP_SLOWLOG)
        {
            return;
        }
        let micros = command.duration_nanos / 1000;
        self.entries.push_front(SlowLogEntry {
            id: self.next_id,
            unix_seconds: command.end_time_us / 1_000_000,
            micros,
            args: truncate_args(command, config),
            address: client.peer.remote_address(config),
            client_name: client.name.clone(),
        });
        self.entries.truncate(config.slowlog_max_len);
        self.next_id += 1;

        let totals = self.totals.entry(command.entry.name).or_default();
        totals.count += 1;
        totals.sum_micros += micros;
        totals.max_micros = totals.max_micros.max(micros);
    }
}

/// The redacted arguments, within `slowlog-entry-max-argc` and `slowlog-entry-max-string-len`.
fn truncate_args(command: &ExecutedCommand<'_>, config: &Config) -> Vec<Vec<u8>> {
    let truncate_arg = |arg: &[u8]| match arg.split_at_checked(config.slowlog_entry_max_string_len)
    {
        Some((kept, rest @ [_, ..])) => {
            [kept, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let argc = command.args.len();
    let max_argc = config.slowlog_entry_max_argc;
    let mut kept: Vec<_> = command.redact_args().take(max_argc).map(truncate_arg).collect();
    if argc > max_argc {
        kept[max_argc - 1] = format!("... ({} more arguments)", argc - max_argc + 1).into();
    }
    kept
}
