//! Formats a command entry for COMMAND INFO.

use super::tips::get_tips;
use crate::command_table::{BeginSearch, CommandEntry, FindKeys};
use crate::commands::admin::MapWriter;
use crate::commands::prelude::*;

pub(crate) fn write_command_info(reply: &mut Reply, entry: &CommandEntry) {
    let range = KeyRange::from_specs(entry.keys);
    reply.add_array_len(10);
    reply.add_bulk_str(entry.name);
    reply.add_integer(entry.arity.into());
    let public = entry.flags.iter_names().filter(|(_, flag)| flag.bits() < MAY_REPLICATE.bits());
    let movable = range.is_partial.then(|| "movablekeys".into());
    write_status_set(reply, public.map(|(name, _)| name.to_lowercase()).chain(movable));
    for position in [range.first, range.last, range.step] {
        reply.add_integer(position as i64);
    }
    write_status_set(
        reply,
        entry.acl.iter_names().map(|(name, _)| format!("@{}", name.to_lowercase())),
    );
    let tips = get_tips(entry.name);
    reply.add_set_len(tips.len());
    for tip in tips {
        reply.add_bulk_str(tip);
    }
    reply.add_set_len(entry.keys.len());
    for spec in entry.keys {
        write_key_spec(reply, spec);
    }
    match entry.subcommands.len() {
        0 => reply.add_set_len(0),
        count => reply.add_array_len(count),
    };
    for entry in &entry.subcommands {
        write_command_info(reply, entry);
    }
}

pub(crate) fn write_status_set(reply: &mut Reply, words: impl Iterator<Item = String>) {
    let position = reply.position();
    let count = words.map(|word| reply.add_status(word)).count();
    reply.set_deferred_len(position, |reply| reply.add_set_len(count));
}

pub(crate) fn write_key_flags(reply: &mut Reply, access: Access) {
    let format_flag = |name: &str| if name.len() == 2 { name.into() } else { name.to_lowercase() };
    write_status_set(reply, access.iter_names().map(|(name, _)| format_flag(name)));
}

fn write_key_spec(reply: &mut Reply, spec: &KeySpec) {
    MapWriter::write(reply, |fields| {
        write_key_flags(fields.add_key("flags"), spec.access);
        let reply = fields.add_key("begin_search");
        match spec.begin_search {
            BeginSearch::Index(index) => {
                write_search_spec(reply, "index", None, &[("index", index as isize)])
            }
            BeginSearch::Keyword(word, from) => {
                write_search_spec(reply, "keyword", Some(word), &[("startfrom", from)])
            }
            BeginSearch::Unknown => write_search_spec(reply, "unknown", None, &[]),
        }
        let reply = fields.add_key("find_keys");
        match spec.find_keys {
            FindKeys::Range { last, step, limit } => {
                write_search_spec(
                    reply,
                    "range",
                    None,
                    &[("lastkey", last), ("keystep", step as isize), ("limit", limit as isize)],
                );
            }
            FindKeys::KeyNum { step } => {
                write_search_spec(
                    reply,
                    "keynum",
                    None,
                    &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)],
                );
            }
            FindKeys::Unknown => write_search_spec(reply, "unknown", None, &[]),
        }
    });
}

fn write_search_spec(
    reply: &mut Reply,
    method: &str,
    keyword: Option<&str>,
    numbers: &[(&str, isize)],
) {
    MapWriter::write(reply, |fields| {
        fields.add_key("type").add_bulk_str(method);
        MapWriter::write(fields.add_key("spec"), |details| {
            if let Some(keyword) = keyword {
                details.add_key("keyword").add_bulk_str(&keyword.to_uppercase());
            }
            for &(name, number) in numbers {
                details.add_key(name).add_integer(number as i64);
            }
        });
    });
}

/// The keys as one range, which is all that older clients understand.
#[derive(Default)]
struct KeyRange {
    first: isize,
    last: isize,
    step: isize,
    /// Whether there can be keys outside it.
    is_partial: bool,
}

impl KeyRange {
    fn from_specs(specs: &[KeySpec]) -> Self {
        let mut range = Self::default();
        for spec in specs {
            range.is_partial |= spec.access.contains(Access::INCOMPLETE);
            let (BeginSearch::Index(first), FindKeys::Range { last, step, .. }) =
                (spec.begin_search, spec.find_keys)
            else {
                range.is_partial = true;
                continue;
            };
            let first = first as isize;
            let step = step as isize;
            let last = if last < 0 { last } else { first + last };
            if range.first == 0 {
                range.first = first;
                range.last = last;
                range.step = step;
            } else if step == 1 && first == range.last + 1 {
                range.last = last;
            } else {
                range.is_partial = true;
            }
        }
        range
    }
}
