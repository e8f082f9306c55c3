//! A command's reply as a Lua value.
//!
//! | RESP | Lua |
//! | --- | --- |
//! | integer, string, array, boolean | the same |
//! | null | `false` in RESP2, `nil` in RESP3 |
//! | status, error | `{ok = text}`, `{err = text}` |
//! | double, big number | `{double = number}`, `{big_number = text}` |
//! | map, set | `{map = {[key] = value}}`, `{set = {[member] = true}}` |
//! | verbatim string | `{verbatim_string = {format = text, string = text}}` |

use super::lua::{Stack, StackIndex};
use crate::resp::{Protocol, ReplyKind, ReplyToken};
use crate::text::parse_double;

/// Pushes the first reply in `rest`, and moves past it. The bytes are our own, so well formed.
pub(crate) fn push_reply(stack: &mut Stack<'_>, rest: &mut &[u8], protocol: Protocol) {
    let Ok(token) = ReplyToken::parse(rest) else {
        stack.raise_message("the command's reply is not valid RESP");
    };
    let ReplyToken { bytes, item_count, .. } = token;
    match token.kind {
        ReplyKind::NullBulk | ReplyKind::NullArray => stack.push_boolean(false),
        ReplyKind::Bulk => stack.push_bytes(bytes),
        ReplyKind::Integer => stack.push_number(token.to_integer().unwrap_or_default() as f64),
        ReplyKind::Status => push_tagged(stack, "ok", |stack| stack.push_bytes(bytes)),
        ReplyKind::Error | ReplyKind::BulkError => stack.push_counted_error(bytes),
        ReplyKind::Null => stack.push_nil(),
        ReplyKind::Boolean => stack.push_boolean(bytes == b"t"),
        ReplyKind::BigNumber => push_tagged(stack, "big_number", |stack| stack.push_bytes(bytes)),
        ReplyKind::Double => push_tagged(stack, "double", |stack| {
            stack.push_number(parse_double(bytes).unwrap_or(f64::NAN))
        }),
        ReplyKind::Verbatim => push_tagged(stack, "verbatim_string", |stack| {
            let table = stack.push_table(0);
            stack.set_field(table, "format", |stack| stack.push_bytes(&bytes[..3]));
            stack.set_field(table, "string", |stack| stack.push_bytes(&bytes[4..]));
            table
        }),
        ReplyKind::Map => {
            push_tagged(stack, "map", |stack| push_pairs(stack, rest, item_count / 2, true))
        }
        ReplyKind::Set => {
            push_tagged(stack, "set", |stack| push_pairs(stack, rest, item_count, false))
        }
        ReplyKind::Attribute => {
            // Scripts are not shown attributes, only the reply that follows them.
            push_pairs(stack, rest, item_count / 2, true);
            stack.pop(1);
            #[expect(clippy::needless_return, reason = "the other arms have type `StackIndex`")]
            return push_reply(stack, rest, protocol);
        }
        ReplyKind::Array | ReplyKind::Push => {
            // Only in RESP3 can an item be nil.
            let table = stack.push_table(if protocol == Protocol::Resp2 { item_count } else { 0 });
            for index in 1..=item_count {
                push_reply(stack, rest, protocol);
                stack.set_item(table, index);
            }
            table
        }
    };
}

#[inline]
fn push_tagged(
    stack: &mut Stack<'_>,
    tag: &str,
    push: impl FnOnce(&mut Stack<'_>) -> StackIndex,
) -> StackIndex {
    let table = stack.push_table(0);
    stack.set_field(table, tag, push);
    table
}

fn push_pairs(stack: &mut Stack<'_>, rest: &mut &[u8], len: usize, has_values: bool) -> StackIndex {
    let table = stack.push_table(0);
    for _ in 0..len {
        push_reply(stack, rest, Protocol::Resp3);
        if has_values {
            push_reply(stack, rest, Protocol::Resp3);
        } else {
            stack.push_boolean(true);
        }
        stack.set_pair(table);
    }
    table
}
