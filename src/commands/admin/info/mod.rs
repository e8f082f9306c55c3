//! INFO. A field that does not apply to kuai, such as the cost of a fork, is omitted.

mod commands;
mod compression;
mod keyspace;
mod persistence;
mod replication;
mod server;
mod text;

use std::fmt::Write;

use super::{LOADING_STALE_FLAGS, reply_with_text};
use crate::commands::prelude::*;
use text::InfoText;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::DANGEROUS,
    commands: &[Command::new("info", -1, info)
        .flags(LOADING_STALE_FLAGS)
        .doc("[section [section ...]]", "Returns figures about the server.")],
};

/// The text of the reply.
struct InfoWriter(String);

impl InfoWriter {
    #[inline]
    fn add_field(&mut self, name: impl InfoText, value: impl InfoText) {
        name.append_to(&mut self.0);
        self.0.push(':');
        value.append_to(&mut self.0);
        self.0 += "\r\n";
    }

    fn add_flag(&mut self, name: &str, flag: bool) {
        self.add_field(name, u8::from(flag));
    }

    fn add_decimal(&mut self, name: &str, value: f64) {
        self.add_field(name, format_args!("{value:.2}"));
    }
}

type Section = (&'static str, fn(&mut CommandContext<'_>, &mut InfoWriter));

const SECTIONS: &[Section] = &[
    ("Server", server::write_server),
    ("Clients", server::write_clients),
    ("Memory", server::write_memory),
    ("Compression", compression::write_compression),
    ("Persistence", persistence::write_persistence),
    ("Threads", server::write_threads),
    ("Stats", server::write_stats),
    ("Replication", replication::write_replication),
    ("CPU", server::write_cpu),
    ("Hotkeys", commands::write_hotkeys),
    ("Modules", |_, _| {}),
    ("Commandstats", commands::write_commandstats),
    ("Errorstats", commands::write_errorstats),
    ("Latencystats", commands::write_latencystats),
    ("Cluster", |cx, report| report.add_flag("cluster_enabled", cx.state.cluster.is_some())),
    ("Keyspace", keyspace::write_keyspace),
    ("Keysizes", keyspace::write_keysizes),
];

/// The sections that a plain INFO leaves out.
const NON_DEFAULT_SECTIONS: [&str; 3] = ["Threads", "Commandstats", "Latencystats"];

fn info(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let is_named = |name: &str| args[1..].iter().any(|arg| arg.matches_keyword(name));
    let includes_all = is_named("all") || is_named("everything");
    let includes_default = args.len() == 1 || is_named("default");
    // No capacity is reserved, since it would show in the `used_memory` that is being reported.
    let mut report = InfoWriter(String::new());
    for (name, write) in SECTIONS {
        if includes_all
            || includes_default && !NON_DEFAULT_SECTIONS.contains(name)
            || is_named(name)
        {
            let separator = if report.0.is_empty() { "" } else { "\r\n" };
            _ = write!(report.0, "{separator}# {name}\r\n");
            write(cx, &mut report);
        }
    }
    reply_with_text(cx, &report.0)
}
