//! The ziplist, intset, quicklist and skiplist, as lines of EXPLAIN KEY.

use super::{Lines, format_hex, format_quoted};
use crate::commands::prelude::*;
use crate::structures::quicklist::{End, Quicklist};
use crate::structures::skiplist::{NodeView, Skiplist};
use crate::structures::ziplist::Buffer;
use crate::structures::{Intset, Ziplist};
use crate::text::{DoubleBuffer, format_double};

/// The maximum number of entries, members or nodes shown of one structure.
const MAX_ITEMS_SHOWN: usize = 24;

/// The maximum number of entries shown of one skiplist node.
const MAX_NODE_ENTRIES_SHOWN: usize = 7;

/// Returns `heading`, the first of the `count` items, and the number omitted.
fn format_listing(heading: String, count: usize, items: impl Iterator<Item = String>) -> Lines {
    let more = (count > MAX_ITEMS_SHOWN).then(|| format!("more count={}", count - MAX_ITEMS_SHOWN));
    std::iter::once(heading).chain(items.take(MAX_ITEMS_SHOWN)).chain(more).collect()
}

pub(crate) fn describe_ziplist<B: Buffer>(list: &Ziplist<B>) -> Lines {
    let bytes = list.as_bytes();
    let count = list.len();
    let header = format_hex(&bytes[..list.start()]);
    let end = format_hex(&bytes[list.end()..]);
    let heading =
        format!("ziplist entries={count} bytes={} header={header} end={end}", bytes.len());
    let entries = list.iter_entry_bytes().map(|entry| {
        format!(
            "item value={} encoding={} head={} text={} trailer={} at={}",
            format_quoted(entry.value),
            entry.encoding,
            format_hex(entry.header),
            format_hex(entry.text),
            format_hex(entry.backlen),
            entry.position,
        )
    });
    format_listing(heading, count, entries)
}

pub(crate) fn describe_intset(set: &Intset) -> Lines {
    let bytes = set.as_bytes();
    let width = set.width();
    let count = set.len();
    let (header, cells) = bytes.split_at(bytes.len() - width * count);
    let heading = format!(
        "intset width={width} count={count} bytes={} header={}",
        bytes.len(),
        format_hex(header)
    );
    let members = set.iter().zip(cells.chunks(width));
    format_listing(
        heading,
        count,
        members.map(|(value, cell)| format!("item value={value} cell={}", format_hex(cell))),
    )
}

pub(crate) fn describe_quicklist(list: &Quicklist) -> Lines {
    let heading = format!("quicklist nodes={} entries={}", list.node_count(), list.len());
    let nodes = list.nodes(End::Head).map(|pack| {
        let [first, last] = [pack.first(), pack.last()]
            .map(|position| position.map_or("none".into(), |at| format_quoted(pack.get(at))));
        let entries = pack.len();
        let bytes = pack.as_bytes().len();
        format!("node entries={entries} first={first} last={last} bytes={bytes}")
    });
    format_listing(heading, list.node_count(), nodes)
}

/// Describes one node per level: those on the search path to `member`, or else the first.
pub(crate) fn describe_skiplist(list: &Skiplist, member: Option<&Key>) -> Lines {
    let mut lines = vec![format!("skiplist levels={} members={}", list.height(), list.len())];
    let Some(path) = member.and_then(|member| list.search_path(member)) else {
        let first_nodes =
            (0..list.height()).rev().filter_map(|level| list.iter_level(level).next());
        lines.extend(first_nodes.flat_map(|node| describe_node(node, 0)));
        return lines;
    };
    for step in &path {
        lines.extend(describe_node(step.node, step.index));
        lines.push(format!("step index={} skipped={}", step.index, step.skipped));
    }
    lines.push(format!("found rank={}", path.iter().map(|step| step.skipped).sum::<usize>()));
    lines
}

/// Describes the entries of `node` that are nearest to the index `center`.
fn describe_node(node: NodeView<'_>, center: usize) -> Lines {
    let count = node.entries().len();
    let first = center
        .saturating_sub(MAX_NODE_ENTRIES_SHOWN / 2)
        .min(count.saturating_sub(MAX_NODE_ENTRIES_SHOWN));
    let heading = format!("run level={} node={} entries={count}", node.level(), node.id);
    let entries =
        node.entries().enumerate().skip(first).take(MAX_NODE_ENTRIES_SHOWN).map(|(index, view)| {
            format!(
                "item index={index} member={} score={} span={}{}",
                format_quoted(IntOrBytes::Bytes(view.entry.member.bytes())),
                format_double(view.entry.score, &mut DoubleBuffer::new()).escape_ascii(),
                view.span,
                view.down.map_or(String::new(), |node| format!(" down={node}")),
            )
        });
    std::iter::once(heading).chain(entries).collect()
}
