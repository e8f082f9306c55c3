//! Formats a command entry for COMMAND DOCS.

use super::info::write_status_set;
use super::syntax::{self, Argument, ArgumentKind};
use crate::command_table::CommandEntry;
use crate::commands::admin::MapWriter;
use crate::resp::Reply;

pub(super) fn write_command_docs(commands: &mut MapWriter<'_>, entry: &CommandEntry) {
    MapWriter::write(commands.add_key(entry.name), |fields| {
        fields.add_key("summary").add_bulk_str(entry.summary);
        fields.add_key("group").add_bulk_str(entry.group);
        if !entry.syntax.is_empty() {
            let mut keys = KeySpecCursor { key_count: 0, spec_count: entry.keys.len() };
            write_arguments(fields.add_key("arguments"), &syntax::parse(entry.syntax), &mut keys);
        }
        if !entry.subcommands.is_empty() {
            MapWriter::write(fields.add_key("subcommands"), |fields| {
                for entry in &entry.subcommands {
                    write_command_docs(fields, entry);
                }
            });
        }
    });
}

/// Pairs the key arguments with the command's key specs, in order.
struct KeySpecCursor {
    key_count: usize,
    spec_count: usize,
}

impl KeySpecCursor {
    fn next_spec_index(&mut self, name: &str) -> Option<usize> {
        let is_key = matches!(
            name.trim_end_matches(char::is_numeric),
            "source" | "destination" | "src" | "dst"
        ) || name.trim_end_matches(char::is_numeric).ends_with("key");
        if !is_key {
            return None;
        }
        let last = self.spec_count.checked_sub(1)?;
        self.key_count += 1;
        Some(last.min(self.key_count - 1))
    }
}

fn write_arguments(reply: &mut Reply, arguments: &[Argument], keys: &mut KeySpecCursor) {
    reply.add_array_len(arguments.len());
    for argument in arguments {
        MapWriter::write(reply, |fields| write_argument(fields, argument, keys));
    }
}

fn write_argument(fields: &mut MapWriter<'_>, argument: &Argument, keys: &mut KeySpecCursor) {
    let name = argument.name();
    let spec = if let ArgumentKind::Value(name) = argument.kind {
        keys.next_spec_index(name)
    } else {
        None
    };
    let (kind, parts) = match &argument.kind {
        ArgumentKind::TokenOnly => ("pure-token", None),
        ArgumentKind::Value(_) if spec.is_some() => ("key", None),
        ArgumentKind::Value("count" | "numkeys" | "numfields" | "seconds" | "milliseconds") => {
            ("integer", None)
        }
        ArgumentKind::Value("pattern") => ("pattern", None),
        ArgumentKind::Value(_) => ("string", None),
        ArgumentKind::OneOf(choices) => ("oneof", Some(choices)),
        ArgumentKind::Block(parts) => ("block", Some(parts)),
    };
    fields.add_key("name").add_bulk_str(&name);
    fields.add_key("type").add_bulk_str(kind);
    if parts.is_none() {
        fields.add_key("display_text").add_bulk_str(&name);
    }
    if let Some(spec) = spec {
        fields.add_key("key_spec_index").add_count(spec);
    }
    if let Some(token) = argument.token {
        fields.add_key("token").add_bulk_str(token);
    }
    if argument.is_optional || argument.is_multiple {
        let flags = [
            ("optional", argument.is_optional),
            ("multiple", argument.is_multiple),
            ("multiple_token", argument.repeats_token),
        ];
        write_status_set(
            fields.add_key("flags"),
            flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_string()),
        );
    }
    if let Some(parts) = parts {
        write_arguments(fields.add_key("arguments"), parts, keys);
    }
}
