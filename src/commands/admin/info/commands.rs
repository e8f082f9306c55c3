//! INFO's sections about the commands that have run.

use super::InfoWriter;
use crate::engine::CommandContext;
use crate::stats::counters::{CommandStats, Histogram};

pub(crate) fn write_commandstats(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    for entry in cx.state.table.entries() {
        let CommandStats { calls, nanos, rejected, failed, .. } =
            cx.state.stats.commands[entry.index];
        if calls + rejected + failed == 0 {
            continue;
        }
        let micros = nanos / 1000;
        let mean = nanos as f64 / 1000.0 / calls.max(1) as f64;
        let mut line = format!(
            "calls={calls},usec={micros},usec_per_call={mean:.2},rejected_calls={rejected},failed_calls={failed}"
        );
        if let Some(slow) = cx.state.observers.slow_log.totals.get(entry.name) {
            let count = slow.count;
            let sum = slow.sum_micros as f64 / 1000.0;
            let max = slow.max_micros as f64 / 1000.0;
            line += &format!(
                ",slowlog_count={count},slowlog_time_ms_sum={sum:.2},slowlog_time_ms_max={max:.2}"
            );
        }
        report.add_field(format_args!("cmdstat_{}", entry.name), line);
    }
}

/// Keeps distinct error codes distinct, and the reply valid UTF-8 for clients that decode it.
fn escape_invalid_utf8(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

pub(crate) fn write_errorstats(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    for (code, count) in &cx.state.stats.errors {
        let code = escape_invalid_utf8(code).replace(['#', ':', '\r', '\n'], "_");
        report.add_field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub(crate) fn write_latencystats(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    if !cx.state.config.latency_tracking {
        return;
    }
    for entry in cx.state.table.entries() {
        let Some(histogram) = &cx.state.stats.commands[entry.index].histogram else { continue };
        let format_percentile = |&percent: &f64| {
            format!(
                "p{percent}={:.3}",
                compute_percentile_nanos(histogram, percent) as f64 / 1000.0
            )
        };
        let percentiles: Vec<_> = cx
            .state
            .config
            .latency_tracking_info_percentiles
            .iter()
            .map(format_percentile)
            .collect();
        report.add_field(
            format_args!("latency_percentiles_usec_{}", entry.name),
            percentiles.join(","),
        );
    }
}

fn compute_percentile_nanos(histogram: &Histogram, percent: f64) -> u64 {
    let calls: u64 = histogram.bins().map(|(_, count)| count).sum();
    let rank = (calls as f64 * percent / 100.0).round() as u64;
    let mut seen = 0;
    let reaches_rank = |&(_, count): &(u64, u64)| {
        seen += count;
        seen >= rank
    };
    histogram.bins().find(reaches_rank).map_or(0, |(nanos, _)| nanos)
}

pub(crate) fn write_hotkeys(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    if let Some(session) = &mut cx.state.observers.hot_keys {
        session.stop_if_expired(cx.state.monotonic_ms);
        report.add_flag("hotkeys-tracking-active", session.is_active());
        report.add_field("hotkeys-cmd-cpu-time", session.overhead_nanos / 1_000_000);
    }
}
