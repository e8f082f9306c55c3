//! LATENCY.

use std::collections::BTreeMap;

use super::{ADMIN_FLAGS, MapWriter, reply_with_text};
use crate::commands::prelude::*;
use crate::stats::LatencyTimeSeries;
use crate::stats::counters::Histogram;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("latency", "Shows how long commands and other events took."),
        Command::new("latency|latest", 2, latest)
            .flags(ADMIN_FLAGS)
            .doc("", "Returns the latest and the worst spike of each event."),
        Command::new("latency|history", 3, history)
            .flags(ADMIN_FLAGS)
            .doc("event", "Returns the time and duration of an event's recent spikes."),
        Command::new("latency|graph", 3, graph)
            .flags(ADMIN_FLAGS)
            .doc("event", "Draws an event's recent spikes."),
        Command::new("latency|doctor", 2, doctor)
            .flags(ADMIN_FLAGS)
            .doc("", "Describes the spikes in words."),
        Command::new("latency|reset", -2, reset)
            .flags(ADMIN_FLAGS)
            .doc("[event [event ...]]", "Discards the samples of these events, or of all."),
        Command::new("latency|histogram", -2, histogram)
            .flags(ADMIN_FLAGS)
            .doc("[command [command ...]]", "Returns how the durations of commands are spread."),
    ],
};

fn find_series<'a>(
    events: &'a BTreeMap<&str, LatencyTimeSeries>,
    name: &Key,
) -> Option<&'a LatencyTimeSeries> {
    events.get(str::from_utf8(name).ok()?)
}

fn latest(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let events = &cx.state.observers.latency_monitor.0;
    cx.reply.add_array_len(events.len());
    for (event, series) in events {
        let (second, milliseconds) = series.samples.back().copied().unwrap_or_default();
        cx.reply.add_array_len(4);
        cx.reply.add_bulk_str(event);
        cx.reply.add_integer(second);
        cx.reply.add_integer(milliseconds as i64);
        cx.reply.add_integer(series.all_time_high_ms as i64);
    }
    Ok(Replied)
}

fn history(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(series) = find_series(&cx.state.observers.latency_monitor.0, &args[2]) else {
        return Ok(cx.reply.add_array_len(0));
    };
    cx.reply.add_array_len(series.samples.len());
    for &(second, milliseconds) in &series.samples {
        cx.reply.add_array_len(2);
        cx.reply.add_integer(second);
        cx.reply.add_integer(milliseconds as i64);
    }
    Ok(Replied)
}

fn graph(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    const WIDTH: u64 = 60;
    let Some(series) = find_series(&cx.state.observers.latency_monitor.0, &args[2]) else {
        return Err(Error::from_parts(&[b"ERR No samples available for event '", &args[2], b"'"]));
    };
    let durations = || series.samples.iter().map(|&(_, milliseconds)| milliseconds);
    let high = durations().max().unwrap_or(1);
    let low = durations().min().unwrap_or(1);
    let event = String::from_utf8_lossy(&args[2]);
    let all_time_high_ms = series.all_time_high_ms;
    let mut text =
        format!("{event} - high {high} ms, low {low} ms (all time high {all_time_high_ms} ms)\n");
    for &(second, milliseconds) in &series.samples {
        let (age, bar) = (
            cx.keys.now_ms() / 1000 - second,
            "#".repeat((milliseconds * WIDTH).div_ceil(high) as usize),
        );
        text += &format!("{age:>6}s ago {milliseconds:>6} ms {bar}\n");
    }
    reply_with_text(cx, &text)
}

fn doctor(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let events = &cx.state.observers.latency_monitor.0;
    let threshold = cx.state.config.latency_monitor_threshold;
    let mut text = match (events.is_empty(), threshold) {
        (true, 0) => "Latency monitoring is off. CONFIG SET latency-monitor-threshold <milliseconds> turns it on.\n".into(),
        (true, _) => format!("Nothing has taken {threshold} ms or more.\n"),
        (false, _) => String::new(),
    };
    for (event, LatencyTimeSeries { samples, all_time_high_ms }) in events {
        let count = samples.len() as u64;
        let mean = samples.iter().map(|(_, milliseconds)| milliseconds).sum::<u64>() / count;
        let advice = match *event {
            "command" => {
                "SLOWLOG GET names the commands. Prefer SCAN to KEYS, and read large values in parts."
            }
            _ => {
                "This work is short, so the system probably paused the process: look for swapping or a shared core."
            }
        };
        text += &format!(
            "{event}: {count} latency spikes of {mean} ms on average, {all_time_high_ms} ms at worst.\n  {advice}\n"
        );
    }
    reply_with_text(cx, &text)
}

fn reset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let events = &mut cx.state.observers.latency_monitor.0;
    let names = &args[2..];
    let before = events.len();
    events.retain(|event, _| {
        !names.is_empty() && !names.iter().any(|name| name.matches_keyword(event))
    });
    Ok(cx.reply.add_count(before - events.len()))
}

fn histogram(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let names = &args[2..];
    Ok(MapWriter::write(cx.reply, |commands| {
        for entry in cx.state.table.entries() {
            let container = entry.name.split('|').next().unwrap_or_default();
            if let Some(histogram) = &cx.state.stats.commands[entry.index].histogram
                && (names.is_empty()
                    || names.iter().any(|name| {
                        name.matches_keyword(entry.name) || name.matches_keyword(container)
                    }))
            {
                write_histogram(commands.add_key(entry.name), histogram);
            }
        }
    }))
}

/// Writes the cumulative call count at 1, 2, 4... microseconds, for each bucket that has calls.
fn write_histogram(reply: &mut Reply, histogram: &Histogram) {
    let mut calls = 0;
    let mut cumulative_calls = BTreeMap::new();
    for (nanos, count) in histogram.bins() {
        calls += count as i64;
        cumulative_calls.insert((nanos + 1).next_power_of_two().max(1024) as i64 / 1000, calls);
    }
    MapWriter::write(reply, |fields| {
        fields.add_key("calls").add_integer(calls);
        let reply = fields.add_key("histogram_usec");
        reply.add_map_len(cumulative_calls.len());
        for (micros, calls) in cumulative_calls {
            reply.add_integer(micros);
            reply.add_integer(calls);
        }
    });
}
