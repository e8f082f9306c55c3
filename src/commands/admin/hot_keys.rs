//! HOTKEYS.

use std::time::Duration;

use super::MapWriter;
use crate::command_table::Flags;
use crate::commands::prelude::*;
use crate::os::process::get_cpu_time;
use crate::stats::{HotKeys, KeyCounters};

const FLAGS: Flags = ADMIN.union(NOSCRIPT);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("hotkeys", "Finds the keys that take the most time and traffic."),
        Command::new("hotkeys|start", -2, start).flags(FLAGS).doc(
            "METRICS count [CPU] [NET] [COUNT k] [DURATION seconds] [SAMPLE ratio]",
            "Starts counting time, traffic or both by key.",
        ),
        Command::new("hotkeys|stop", 2, stop)
            .flags(FLAGS)
            .doc("", "Stops counting, and keeps the results."),
        Command::new("hotkeys|get", 2, get)
            .flags(FLAGS)
            .doc("", "Returns the totals and the hottest keys."),
        Command::new("hotkeys|reset", 2, reset).flags(FLAGS).doc("", "Discards the results."),
    ],
};

fn is_active(cx: &mut CommandContext<'_>) -> bool {
    cx.state.observers.hot_keys.as_mut().is_some_and(|session| {
        session.stop_if_expired(cx.state.monotonic_ms);
        session.is_active()
    })
}

fn parse_bounded_count(max: usize, number: &Key, error: &'static str) -> Result<usize, Error> {
    Some(number.parse_count(1, Error::new(error))?)
        .filter(|&number| number <= max)
        .ok_or(Error::new(error))
}

fn start(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if is_active(cx) {
        return Err(Error::new("ERR hotkey tracking session already in progress"));
    }
    let now_ms = cx.state.monotonic_ms;
    let mut session = HotKeys {
        count: 10,
        sample_ratio: 1,
        started_unix_ms: cx.keys.now_ms(),
        started: (now_ms, get_cpu_time()),
        ..HotKeys::default()
    };
    let mut cursor = ArgCursor::new(parse_metrics(&args[2..], &mut session)?);
    while !cursor.is_empty() {
        if let Some(count) = cursor.take_option("count") {
            session.count = parse_bounded_count(64, count, "ERR COUNT must be between 1 and 64")?;
        } else if let Some(seconds) = cursor.take_option("duration") {
            let seconds = parse_bounded_count(
                1_000_000,
                seconds,
                "ERR DURATION must be between 1 and 1000000",
            )?;
            session.deadline_ms = Some(now_ms + seconds as i64 * 1000);
        } else if let Some(ratio) = cursor.take_option("sample") {
            session.sample_ratio =
                parse_bounded_count(i32::MAX as usize, ratio, "ERR SAMPLE ratio must be positive")?
                    as u64;
        } else if cursor.take_option("slots").is_some() {
            return Err(Error::new(if cx.state.config.cluster_enabled {
                "ERR kuai does not support the SLOTS parameter. HOTKEYS tracks every slot"
            } else {
                "ERR SLOTS parameter cannot be used in non-cluster mode"
            }));
        } else {
            return Err(Error::SYNTAX);
        }
    }
    cx.state.observers.hot_keys = Some(session);
    cx.update_observers();
    Ok(cx.reply.add_ok())
}

/// Reads `METRICS count name...`, and returns the arguments after it.
fn parse_metrics<'a>(args: Args<'a>, session: &mut HotKeys) -> Result<Args<'a>, Error> {
    let (count, rest) = match args {
        [keyword, count, rest @ ..] if keyword.matches_keyword("metrics") => (count, rest),
        _ => return Err(Error::new("ERR METRICS parameter is required")),
    };
    let count = parse_bounded_count(2, count, "ERR METRICS count must be > 0 and <= 2")?;
    let count_mismatch_error =
        Error::new("ERR METRICS count does not match number of metric types provided");
    let (names, options) = rest.split_at_checked(count).ok_or(count_mismatch_error)?;
    for (metric, counter) in
        [("CPU", &mut session.nanos_by_key), ("NET", &mut session.bytes_by_key)]
    {
        match names.iter().filter(|name| name.matches_keyword(metric)).count() {
            0 => {}
            1 => *counter = Some(KeyCounters::default()),
            _ => return Err(format!("ERR METRICS {metric} defined more than once!").into()),
        }
    }
    if session.nanos_by_key.is_none() && session.bytes_by_key.is_none() {
        return Err(Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
    }
    Ok(options)
}

fn stop(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if !is_active(cx) {
        return Ok(cx.reply.add_null());
    }
    if let Some(session) = &mut cx.state.observers.hot_keys {
        session.stop(cx.state.monotonic_ms);
    }
    Ok(cx.reply.add_ok())
}

fn reset(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if is_active(cx) {
        return Err(Error::new("ERR hotkey tracking session in progress, stop tracking first"));
    }
    cx.state.observers.hot_keys = None;
    Ok(cx.reply.add_ok())
}

fn get(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let is_active = is_active(cx);
    let Some(session) = &cx.state.observers.hot_keys else { return Ok(cx.reply.add_null()) };
    let (started_ms, cpu_before) = session.started;
    let (ended_ms, cpu) =
        session.stopped.unwrap_or_else(|| (cx.state.monotonic_ms, get_cpu_time()));
    cx.reply.add_array_len(1);
    Ok(MapWriter::write(cx.reply, |fields| {
        fields.add_key("tracking-active").add_flag(is_active);
        fields.add_key("sample-ratio").add_integer(session.sample_ratio as i64);
        // One range, of every slot.
        fields.add_key("selected-slots").add_raw(b"*1\r\n*2\r\n:0\r\n:16383\r\n");
        fields.add_key("all-commands-all-slots-us").add_integer(session.total_nanos as i64 / 1000);
        fields.add_key("net-bytes-all-commands-all-slots").add_integer(session.total_bytes as i64);
        fields.add_key("collection-start-time-unix-ms").add_integer(session.started_unix_ms);
        fields.add_key("collection-duration-ms").add_integer(ended_ms - started_ms);
        if session.nanos_by_key.is_some() {
            let spent_ms = |now: Duration, before| now.saturating_sub(before).as_millis() as i64;
            fields
                .add_key("total-cpu-time-user-ms")
                .add_integer(spent_ms(cpu.user, cpu_before.user));
            fields
                .add_key("total-cpu-time-sys-ms")
                .add_integer(spent_ms(cpu.system, cpu_before.system));
        }
        if session.bytes_by_key.is_some() {
            fields.add_key("total-net-bytes").add_integer(session.sampled_bytes as i64);
        }
        let counters = [
            ("by-cpu-time-us", &session.nanos_by_key, 1000),
            ("by-net-bytes", &session.bytes_by_key, 1),
        ];
        for (name, counter, unit) in counters {
            let Some(counter) = counter else { continue };
            let reply = fields.add_key(name);
            let keys = counter.top_keys(session.count);
            reply.add_array_len(2 * keys.len());
            for (key, sum) in keys {
                reply.add_bulk(key);
                reply.add_integer(sum.div_ceil(unit) as i64);
            }
        }
    }))
}
