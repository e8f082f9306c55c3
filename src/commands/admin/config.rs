//! CONFIG.

use std::collections::BTreeMap;

use super::apply::{Assignment, config_set_error, set_options};
use super::{ADMIN_FLAGS, is_action_allowed};
use crate::acl::format_config_lines;
use crate::commands::prelude::*;
use crate::config::{OptionFlags, Setting};
use crate::engine::{FileKind, Step};
use crate::stats::counters::Stats;
use crate::text::glob_match;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("config", "Reads and changes the server's options."),
        Command::new("config|get", -3, get)
            .flags(ADMIN_FLAGS)
            .doc("pattern [pattern ...]", "Returns the options whose names match."),
        Command::new("config|set", -4, set)
            .flags(ADMIN_FLAGS)
            .secrets(SecretArgs::OptionValues)
            .doc("option value [option value ...]", "Changes all of these options, or none."),
        Command::new("config|rewrite", 2, rewrite)
            .flags(ADMIN_FLAGS)
            .doc("", "Writes the current options into the configuration file."),
        Command::new("config|resetstat", 2, reset_statistics)
            .flags(ADMIN_FLAGS)
            .doc("", "Zeroes the counters that INFO shows."),
    ],
};

fn get(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    // Keyed by lower-case name. An option requested by name is returned in the client's spelling.
    let mut matches: BTreeMap<Vec<u8>, (&[u8], &Setting)> = BTreeMap::new();
    for pattern in &args[2..] {
        let mut add = |name, setting| {
            _ = matches.entry(<[u8]>::to_ascii_lowercase(name)).or_insert((name, setting))
        };
        if let Some(setting) = Setting::find(pattern) {
            add(pattern.bytes(), setting);
            continue;
        }
        for setting in Setting::all().iter().filter(|setting| {
            !setting.flags.intersects(OptionFlags::HIDDEN | OptionFlags::VALKEY_ONLY)
        }) {
            let names = setting.names().map(str::as_bytes);
            names
                .filter(|name| glob_match(pattern, name, true))
                .for_each(|name| add(name, setting));
        }
    }
    cx.reply.add_map_len(matches.len());
    for (name, setting) in matches.values() {
        cx.reply.add_bulk(name);
        cx.reply.add_bulk(&setting.get(&cx.state.config));
    }
    Ok(Replied)
}

fn set(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let mut assignments = Vec::new();
    for (index, [name, value]) in pairs.iter().enumerate() {
        let setting = find_mutable_setting(cx, name)?;
        if pairs[..index].iter().any(|[earlier, _]| earlier.eq_ignore_ascii_case(name)) {
            return Err(config_set_error(name, "duplicate parameter"));
        }
        let (name, value) = (name.to_ascii_lowercase(), value.to_vec());
        assignments.push(Assignment { setting, name, value });
    }
    set_options(cx, assignments)
}

/// The option of this name, if this client may change it now.
fn find_mutable_setting(cx: &CommandContext<'_>, name: &Key) -> Result<&'static Setting, Error> {
    let Some(setting) = Setting::find(name) else {
        let prefix = b"ERR Unknown option or number of arguments for CONFIG SET - '";
        return Err(Error::from_parts(&[prefix, name.truncate_for_error(usize::MAX), b"'"]));
    };
    if setting.flags.contains(OptionFlags::STARTUP) {
        return Err(config_set_error(name, "can't set immutable config"));
    }
    if setting.flags.contains(OptionFlags::PROTECTED)
        && !is_action_allowed(cx, cx.state.config.enable_protected_configs)
    {
        return Err(config_set_error(name, "can't set protected config"));
    }
    Ok(setting)
}

fn rewrite(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    const NO_CONFIG_FILE: Error = Error::new("ERR The server is running without a config file");
    let file = cx.state.config.file.clone().ok_or(NO_CONFIG_FILE)?;
    cx.run_file_command(FileKind::Config, |cx| {
        let mut config = cx.state.config.clone();
        config.users = format_config_lines(cx.state.acl.users(), &cx.state.table, &config);
        let task = cx.state.get_file_thread(FileKind::Config).submit(move || {
            config.rewrite(&file).inspect(|()| log::info!("Rewrote {}", file.display()))
        });
        Step::after(task, |_, result| {
            result.map_err(|error| format!("ERR Rewriting config file: {error}"))?;
            Ok(None)
        })
    })
}

fn reset_statistics(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let state = &mut *cx.state;
    state.stats = Stats::new(state.table.entry_count(), state.stats.tracks_latency);
    state.observers.metrics.reset();
    state.observers.slot_stats = Default::default();
    state.observers.slow_log.totals.clear();
    state.persistence.reset_stats();
    cx.keys.reset_counters();
    Ok(cx.reply.add_ok())
}
