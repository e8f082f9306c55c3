//! The patterns of BY and GET, which map an element to the value of another key.

use std::iter::Peekable;

use arrayvec::ArrayVec;

use super::string_arena::StringArena;
use crate::commands::hash::expire;
use crate::commands::prelude::*;
use crate::keyspace::{Keyspace, Lookup};
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::values::Hash;

const PREFETCH_BATCH_LEN: usize = Keyspace::PREFETCH_BATCH_LEN;

/// Building the name of a key and looking it up.
const LOOKUP_COST: usize = 4;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`.
    Element,
    /// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
    NoKey,
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star_index) = memchr::memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::NoKey };
        };
        let prefix = &text[..star_index];
        let rest = &text[star_index + 1..];
        match memchr::memmem::find(rest, b"->").filter(|arrow_index| arrow_index + 2 < rest.len()) {
            Some(arrow_index) => Self::Key {
                prefix,
                suffix: &rest[..arrow_index],
                field: Some(&rest[arrow_index + 2..]),
            },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }
}

/// Applies each pattern to its element and calls `on_value` with the result, in order.
pub(crate) async fn lookup_by_patterns<'a>(
    task: &mut Task<'_>,
    lookups: impl Iterator<Item = (Pattern<'a>, &'a [u8])>,
    mut on_value: impl FnMut(&mut Reply, Option<IntOrBytes<'_>>),
) {
    let mut lookups = lookups.peekable();
    while lookups.peek().is_some() {
        let max_cost = task.budget().get_remaining();
        let cx = task.context();
        let cost = run_lookups(cx.keys, &mut lookups, max_cost, |value| on_value(cx.reply, value));
        task.checkpoint(cost).await;
    }
}

/// Runs `lookups` until they end or their cost exceeds `max_cost`, and returns that cost. The keys
/// are scattered in memory, so they are prefetched in batches.
fn run_lookups<'a>(
    keys: &mut Keyspace,
    lookups: &mut Peekable<impl Iterator<Item = (Pattern<'a>, &'a [u8])>>,
    max_cost: usize,
    mut on_value: impl FnMut(Option<IntOrBytes<'_>>),
) -> usize {
    let mut names = StringArena::with_capacity(0);
    let mut batch = ArrayVec::<_, PREFETCH_BATCH_LEN>::new();
    let mut cost = 0;
    while cost <= max_cost {
        if let Some((_, element)) =
            lookups.next_if(|(pattern, _)| matches!(pattern, Pattern::Element))
        {
            on_value(Some(IntOrBytes::Bytes(element)));
            cost += 1 + element.len() / BYTES_PER_COST_UNIT;
            continue;
        }
        batch.clear();
        batch.extend(lookups.by_ref().take(PREFETCH_BATCH_LEN));
        if batch.is_empty() {
            break;
        }
        names.clear();
        for &(pattern, element) in &batch {
            if let Pattern::Key { prefix, suffix, .. } = pattern {
                cost += names.push_joined(&[prefix, element, suffix]);
            }
        }
        let names: ArrayVec<_, PREFETCH_BATCH_LEN> = names.iter().map(Key::new).collect();
        let mut prefetcher = keys.prefetcher();
        for key in &names {
            prefetcher.add(Lookup { key, member: None });
        }
        prefetcher.finish();
        drop(prefetcher);
        let mut names = names.iter();
        for &(pattern, element) in &batch {
            let value = match pattern {
                Pattern::Element => Some(IntOrBytes::Bytes(element)),
                Pattern::Key { field, .. } => {
                    names.next().and_then(|name| lookup_value(keys, name, field))
                }
                Pattern::NoKey => None,
            };
            cost += LOOKUP_COST;
            if let Some(IntOrBytes::Bytes(bytes)) = value {
                cost += bytes.len() / BYTES_PER_COST_UNIT;
            }
            on_value(value);
            keys.release_scratch();
        }
    }
    cost
}

/// A key of the wrong type counts as missing.
fn lookup_value<'k>(
    keys: &'k mut Keyspace,
    name: &Key,
    field: Option<&[u8]>,
) -> Option<IntOrBytes<'k>> {
    keys.record_key_read(name);
    let Some(field) = field.map(Key::new) else {
        return Some(keys.get_string(name).ok()??.to_int_or_bytes());
    };
    expire::expire_fields(keys, name, [&field]);
    let cutoff_ms = expire::get_expire_cutoff_ms(keys);
    let field = keys.get::<Hash>(name).ok()??.get(&field)?;
    (!field.is_expired(cutoff_ms)).then_some(field.value)
}
