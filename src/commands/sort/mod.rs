//! SORT: the elements of a list, set or sorted set, ordered by themselves or by other keys.

mod order;
mod pattern;
mod string_arena;

use std::ops::Range;

use crate::command_table::{Acl, BeginSearch, FindKeys};
use crate::commands::prelude::*;
use crate::keyspace::{EntryRef, Slot, find_prefix_slot, get_key_slot};
use crate::os::budget::Budget;
use crate::os::large_vec::free_vec_incrementally;
use crate::os::locale;
use crate::structures::skiplist::{Direction, PrefetchMode};
use crate::values::list::builder::ListBuilder;
use crate::values::{End, List, ObjectType, Set, Zset};
use order::SortOrder;
use pattern::{Pattern, lookup_by_patterns};
use string_arena::StringArena;

/// Every GET multiplies the size of the result, so a short command could need unbounded work.
const MAX_LOOKUPS: usize = 1 << 26;

/// Copying, sorting and returning one element.
const MIN_ELEMENT_COST: usize = 5;

/// Sorted elements are read in random order, so each is prefetched this many positions ahead.
const PREFETCH_DISTANCE: usize = 8;

const SOURCE_KEY_SPEC: KeySpec = KeySpec::at(1, Access::RO_ACCESS);
const PATTERN_KEY_SPEC: KeySpec = KeySpec {
    begin_search: BeginSearch::Unknown,
    find_keys: FindKeys::Unknown,
    access: Access::RO_ACCESS,
};
const DESTINATION_KEY_SPEC: KeySpec = KeySpec { access: Access::OW_UPDATE, ..PATTERN_KEY_SPEC };

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "generic",
    acl: Acl::SET.union(Acl::SORTEDSET).union(Acl::LIST).union(Acl::DANGEROUS),
    commands: &[
        Command::new("sort", -2, |cx, args| cx.run_task(args, async |task, args| sort(task, args, true).await))
            .flags(WRITE.union(DENYOOM)).keys(&[SOURCE_KEY_SPEC, PATTERN_KEY_SPEC, DESTINATION_KEY_SPEC]).key_finder(find_keys)
            .pattern_finder(find_patterns)
            .doc(
                "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC|DESC] [ALPHA] [STORE destination]",
                "Orders the elements of a list, set or sorted set, and returns or stores them.",
            ),
        Command::new("sort_ro", -2, |cx, args| cx.run_task(args, async |task, args| sort(task, args, false).await))
            .flags(READONLY).keys(&[SOURCE_KEY_SPEC, PATTERN_KEY_SPEC]).pattern_finder(find_patterns)
            .doc(
                "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC|DESC] [ALPHA]",
                "SORT without STORE, which a replica can run.",
            ),
    ],
};

#[derive(Default)]
struct SortOptions<'a> {
    by: Option<Pattern<'a>>,
    /// A BY pattern with no `*` names no key, and disables sorting.
    dont_sort: bool,
    order: SortOrder,
    offset: usize,
    count: Option<usize>,
    get_patterns: Vec<Pattern<'a>>,
    store: Option<&'a Key<'a>>,
}

impl<'a> SortOptions<'a> {
    fn parse(args: Args<'a>, may_store: bool) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut cursor = ArgCursor::new(args);
        while !cursor.is_empty() {
            if cursor.take_keyword("ASC") {
                options.order.descending = false;
            } else if cursor.take_keyword("DESC") {
                options.order.descending = true;
            } else if cursor.take_keyword("ALPHA") {
                options.order.alphabetic = true;
            } else if let Some([offset, count]) = cursor.take_option_values("LIMIT") {
                options.offset = usize::try_from(offset.parse_integer()?).unwrap_or(0);
                options.count = usize::try_from(count.parse_integer()?).ok();
            } else if may_store && let Some(key) = cursor.take_option("STORE") {
                options.store = Some(key);
            } else if let Some(pattern) = cursor.take_option("BY") {
                let pattern = Pattern::parse(pattern);
                options.dont_sort |= !matches!(pattern, Pattern::Key { .. });
                options.by = Some(pattern);
            } else if let Some(pattern) = cursor.take_option("GET") {
                options.get_patterns.push(Pattern::parse(pattern));
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    /// On a cluster node, a pattern may name only keys in `slot`, that of the sorted key.
    fn check_pattern_slots(&self, slot: Slot) -> Result<(), Error> {
        let is_in_slot = |pattern: &Pattern<'_>| match pattern {
            Pattern::Key { prefix, .. } => find_prefix_slot(prefix) == Some(slot),
            Pattern::Element => true,
            Pattern::NoKey => false,
        };
        let option =
            if self.by.is_some_and(|by| matches!(by, Pattern::Key { .. }) && !is_in_slot(&by)) {
                "BY"
            } else if !self.get_patterns.iter().all(is_in_slot) {
                "GET"
            } else {
                return Ok(());
            };
        let condition = "when keys formed by the pattern may be in different slots.";
        Err(format!("ERR {option} option of SORT denied in Cluster mode {condition}").into())
    }

    /// Returns the range of positions that LIMIT selects from `len` elements.
    fn limit_range(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

async fn sort(task: &mut Task<'_>, args: Args<'_>, may_store: bool) -> CommandResult {
    let mut options = SortOptions::parse(&args[2..], may_store)?;
    let cx = task.context();
    // No ACL check can know which keys a pattern will name.
    let by_keys = matches!(options.by, Some(Pattern::Key { .. }));
    if (by_keys || !options.get_patterns.is_empty()) && !cx.may_read_any_key(args) {
        let option = if by_keys { "BY" } else { "GET" };
        let cause = "denied due to insufficient ACL permissions.";
        return Err(format!("ERR {option} option of SORT {cause}").into());
    }
    if cx.state.config.cluster_enabled && !cx.origin.is_replay() {
        options.check_pattern_slots(get_key_slot(&args[1]))?;
    }
    if options.get_patterns.is_empty() {
        options.get_patterns.push(Pattern::Element);
    }
    let is_script = cx.origin == Origin::Script;
    let source = task.lookup_read(&args[1]);
    // A set's iteration order differs between servers, so it must not affect what is written.
    let is_set = source.is_some_and(|source| source.value_type() == ObjectType::Set);
    options.order.is_total = is_set && (options.store.is_some() || is_script);
    // As in Redis, what is stored does not depend on the locale, which a replica may not share.
    options.order.uses_locale = options.store.is_none() && !locale::is_byte_order();
    if options.dont_sort && options.order.is_total {
        options.dont_sort = false;
        options.by = None;
        options.order.alphabetic = true;
    }
    let mut elements =
        task.wrap_temporary(StringArena::with_capacity(0), StringArena::free_incrementally);
    if let Some(source) = source {
        copy_elements(source, &options, &mut elements, task.budget()).await?;
    }
    let elements = &*elements;
    let mut keyed_indexes = task.wrap_temporary(Vec::new(), free_vec_incrementally);
    let mut window = 0..elements.len();
    if !options.dont_sort {
        window = options.limit_range(elements.len());
        let mut weights = None;
        if let Some(by) = options.by {
            let arena = StringArena::with_capacity(elements.len());
            let weights =
                weights.insert(task.wrap_temporary(arena, StringArena::free_incrementally));
            let lookups = elements.iter().map(|element| (by, element));
            lookup_by_patterns(task, lookups, |_, weight| _ = weights.push(weight)).await;
        }
        let (weights, budget) = (weights.as_deref(), task.budget());
        options
            .order
            .sort_indexes(elements, weights, window.clone(), &mut keyed_indexes, budget)
            .await?;
    }
    let len = window.len().saturating_mul(options.get_patterns.len());
    if len > MAX_LOOKUPS.max(window.len()) {
        return Err(Error::new("ERR SORT would return too many elements"));
    }
    let keyed_indexes = keyed_indexes.as_slice();
    let lookups = window.flat_map(|position| {
        if let Some(upcoming) = keyed_indexes.get(position..=position + 2 * PREFETCH_DISTANCE) {
            elements.prefetch_span(upcoming[2 * PREFETCH_DISTANCE].1);
            elements.prefetch_string(upcoming[PREFETCH_DISTANCE].1);
        }
        let index = if options.dont_sort { position } else { keyed_indexes[position].1 };
        options.get_patterns.iter().map(move |&get| (get, elements.get_or_empty(index)))
    });
    let Some(destination) = options.store else {
        task.reply().add_array_len(len);
        lookup_by_patterns(task, lookups, |reply, value| _ = reply.add_bulk_value_or_null(value))
            .await;
        return Ok(Replied);
    };
    let mut list = ListBuilder::new(&task.config());
    lookup_by_patterns(task, lookups, |_, value| {
        list.push(value.unwrap_or(IntOrBytes::Bytes(b"")))
    })
    .await;
    let cx = task.context();
    cx.keys.store(destination, list.finish(&cx.state.config), Event::list("sortstore"));
    // Every element stored counts as a change, and `store` has counted one.
    cx.keys.add_dirty(len.saturating_sub(1));
    Ok(cx.reply.add_count(len))
}

/// Copies all elements of `source` to `arena`, or with `dont_sort` only those that LIMIT selects.
async fn copy_elements(
    source: EntryRef<'_>,
    options: &SortOptions<'_>,
    arena: &mut StringArena,
    budget: &Budget,
) -> Result<(), Error> {
    let len = source.value_len();
    let window = if options.dont_sort { options.limit_range(len) } else { 0..len };
    let is_reversed = options.dont_sort && options.order.descending;
    match source.value_type() {
        ObjectType::Set => {
            let mut members = source.value::<Set>()?.iter();
            for _ in members.by_ref().take(window.start) {
                budget.checkpoint(1).await;
            }
            fill_arena(arena, members, window.len(), budget).await;
        }
        ObjectType::Zset => {
            let direction = if is_reversed { Direction::Descending } else { Direction::Ascending };
            let ranks = direction.select_range(0..len, window.start, window.len());
            let members =
                source.value::<Zset>()?.iter_range(ranks, direction, PrefetchMode::Members);
            fill_arena(arena, members.map(|scored| scored.member()), window.len(), budget).await;
        }
        _ => {
            let from = if is_reversed { End::Tail } else { End::Head };
            let elements = source.value::<List>()?.iter_from(from, window.start);
            fill_arena(arena, elements, window.len(), budget).await;
        }
    }
    Ok(())
}

/// Replaces `arena` with the first `count` of `elements`.
async fn fill_arena<'a>(
    arena: &mut StringArena,
    elements: impl Iterator<Item = IntOrBytes<'a>>,
    count: usize,
    budget: &Budget,
) {
    budget.expect_cost(count * MIN_ELEMENT_COST).await;
    *arena = StringArena::with_capacity(count);
    for element in elements.take(count) {
        budget.checkpoint(arena.push(Some(element))).await;
    }
}

/// Reports the source key, and the last STORE destination if there is one.
fn find_keys(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    on_key(1, SOURCE_KEY_SPEC.access);
    let mut index = 2;
    let mut destination = None;
    while index + 1 < args.len() {
        let name = &args[index];
        if name.matches_keyword("STORE") {
            destination = Some(index + 1);
        }
        index += match name {
            _ if name.matches_keyword("LIMIT") => 3,
            _ if name.matches_keyword("GET")
                || name.matches_keyword("BY")
                || name.matches_keyword("STORE") =>
            {
                2
            }
            _ => 1,
        };
    }
    if let Some(index) = destination {
        on_key(index, DESTINATION_KEY_SPEC.access);
    }
}

/// Reports the BY and GET patterns that name keys.
fn find_patterns(args: Args<'_>, on_pattern: &mut dyn FnMut(&[u8], &[u8])) {
    let Ok(options) = SortOptions::parse(&args[2..], true) else { return };
    for pattern in options.by.iter().chain(&options.get_patterns) {
        if let Pattern::Key { prefix, suffix, .. } = pattern {
            on_pattern(prefix, suffix);
        }
    }
}
