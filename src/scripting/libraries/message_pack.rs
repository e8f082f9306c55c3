//! `cmsgpack`: MessagePack without its binary and extension types, which Redis does not know.

use crate::scripting::lua::{LuaLibrary, Stack, StackIndex, Value};

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "cmsgpack",
    functions: &[
        ("pack", pack),
        ("unpack", |stack| unpack(stack, 0, 0)),
        ("unpack_one", |stack| unpack(stack, 1, check_offset(stack, 2))),
        ("unpack_limit", |stack| {
            unpack(stack, stack.check_integer(2), check_offset(stack, 3));
        }),
    ],
    guards: &[],
    setup: "cmsgpack._NAME, cmsgpack._VERSION = 'cmsgpack', 'lua-cmsgpack 0.4.0'",
};

/// Deeper tables are packed as nil, which is also what ends a cycle.
const MAX_DEPTH: usize = 16;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT: u8 = 0xca;
const DOUBLE: u8 = 0xcb;
// Each of these is followed by tags for twice the width, and twice that.
const UNSIGNED_8: u8 = 0xcc;
const SIGNED_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
// These carry a short length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

fn pack(stack: &mut Stack<'_>) {
    if stack.argument_count() == 0 {
        stack.raise_argument_error(0, "MessagePack pack needs input.");
    }
    let out = stack.take_buffer();
    for number in 1..=stack.argument_count() {
        pack_value(stack, stack.argument(number), 0, out);
    }
    stack.push_bytes(out);
}

fn pack_value(stack: &mut Stack<'_>, index: StackIndex, depth: usize, out: &mut Vec<u8>) {
    stack.check_output_len(out.len());
    match stack.get_value(index) {
        Value::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        Value::Number(number) => pack_number(number, out),
        Value::String(text) => {
            match text.len() {
                len @ ..32 => out.push(SHORT_STRING | len as u8),
                len => pack_unsigned(len as u64, STRING_8, 1, out),
            }
            out.extend_from_slice(text);
        }
        Value::Table if depth < MAX_DEPTH => {
            let table = stack.push_contents(index);
            pack_table(stack, table, depth + 1, out);
            stack.pop(1);
        }
        _ => out.push(NIL),
    }
}

fn pack_table(stack: &mut Stack<'_>, table: StackIndex, depth: usize, out: &mut Vec<u8>) {
    let list = stack.scan_array_keys(table).filter(|indices| indices.count == indices.max_index);
    let (len, short_tag, long_tag) = match &list {
        Some(indices) => (indices.count, SHORT_ARRAY, ARRAY_16),
        None => (stack.count_pairs(table), SHORT_MAP, MAP_16),
    };
    match len {
        ..16 => out.push(short_tag | len as u8),
        _ => pack_unsigned(len as u64, long_tag, 2, out),
    }
    if list.is_some() {
        for index in 1..=len {
            let item = stack.get_item(table, index as isize);
            pack_value(stack, item, depth, out);
            stack.pop(1);
        }
    } else {
        stack.for_each_pair(table, |stack, key, value| {
            pack_value(stack, key, depth, out);
            pack_value(stack, value, depth, out);
        });
    }
}

fn pack_number(number: f64, out: &mut Vec<u8>) {
    let whole = number as i64;
    // The conversion saturates, so the largest integer stands for all that are too large.
    if whole as f64 != number || whole == i64::MAX {
        match number as f32 {
            float if f64::from(float) == number => pack_bits(FLOAT, float.to_bits().into(), 4, out),
            _ => pack_bits(DOUBLE, number.to_bits(), 8, out),
        }
    } else if (-32..128).contains(&whole) {
        out.push(whole as u8);
    } else if whole > 0 {
        pack_unsigned(whole as u64, UNSIGNED_8, 1, out);
    } else {
        let width = (65 - whole.leading_ones()).div_ceil(8).next_power_of_two();
        pack_bits(SIGNED_8 + width.ilog2() as u8, whole as u64, width, out);
    }
}

/// Packs `number` in the fewest bytes, given the tag of the narrowest form and its width.
fn pack_unsigned(number: u64, tag: u8, min_width: u32, out: &mut Vec<u8>) {
    let width = number.bit_width().div_ceil(8).next_power_of_two().max(min_width);
    pack_bits(tag + (width / min_width).ilog2() as u8, number, width, out);
}

fn pack_bits(tag: u8, bits: u64, width: u32, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&bits.to_be_bytes()[8 - width as usize..]);
}

fn check_offset(stack: &Stack<'_>, number: usize) -> i32 {
    stack.check_optional_integer(number).unwrap_or(0)
}

/// Unpacks up to `limit` values, preceded by the offset of the next one or -1 at the end. With
/// neither a limit nor an offset it gives just the values, all of them.
fn unpack(stack: &mut Stack<'_>, limit: i32, offset: i32) {
    let data = stack.check_string(1);
    let len = data.len();
    if offset < 0 || limit < 0 {
        stack.raise_message(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        ));
    }
    let Some(mut rest) = data.get(offset as usize..) else {
        stack.raise_message(format_args!("Start offset {offset} greater than input length {len}."));
    };
    let unpacks_all = limit == 0 && offset == 0;
    while !rest.is_empty() && (unpacks_all || stack.pushed_count() < limit as usize) {
        if !stack.try_reserve(1) {
            stack.raise_message(
                "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)",
            );
        }
        unpack_value(stack, &mut rest);
    }
    if !unpacks_all {
        stack.push_number(if rest.is_empty() { -1.0 } else { (len - rest.len()) as f64 });
        stack.move_to_bottom();
    }
}

fn unpack_value(stack: &mut Stack<'_>, rest: &mut &[u8]) -> StackIndex {
    let tag = take_bytes(stack, rest, 1)[0];
    let mut bits = |width: usize| {
        take_bytes(stack, rest, width).iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    let (short_tag, len) = match tag {
        SHORT_MAP..SHORT_STRING => (tag & 0xf0, u64::from(tag & 15)),
        SHORT_STRING..NIL => (SHORT_STRING, u64::from(tag & 31)),
        STRING_8..ARRAY_16 => (SHORT_STRING, bits(1 << (tag - STRING_8))),
        ARRAY_16..MAP_16 => (SHORT_ARRAY, bits(2 << (tag - ARRAY_16))),
        MAP_16..0xe0 => (SHORT_MAP, bits(2 << (tag - MAP_16))),
        NIL => return stack.push_nil(),
        FALSE | TRUE => return stack.push_boolean(tag == TRUE),
        _ => {
            let number = match tag {
                ..SHORT_MAP | 0xe0.. => f64::from(tag as i8),
                FLOAT => f32::from_bits(bits(4) as u32).into(),
                DOUBLE => f64::from_bits(bits(8)),
                // As in Redis, 2^63 and above come out negative.
                UNSIGNED_8..SIGNED_8 => bits(1 << (tag - UNSIGNED_8)) as i64 as f64,
                SIGNED_8..0xd4 => {
                    let width = 1 << (tag - SIGNED_8);
                    let unused = 64 - 8 * width;
                    ((bits(width) << unused) as i64 >> unused) as f64
                }
                _ => stack.raise_message("Bad data format in input."),
            };
            return stack.push_number(number);
        }
    };
    match short_tag {
        SHORT_STRING => stack.push_bytes(take_bytes(stack, rest, len as usize)),
        _ => unpack_table(stack, rest, len as usize, short_tag == SHORT_MAP),
    }
}

fn unpack_table(stack: &mut Stack<'_>, rest: &mut &[u8], len: usize, is_map: bool) -> StackIndex {
    stack.check_depth();
    let table = stack.push_table(0);
    for index in 1..=len {
        unpack_value(stack, rest);
        if is_map {
            unpack_value(stack, rest);
            stack.set_pair(table);
        } else {
            stack.set_item(table, index);
        }
    }
    table
}

fn take_bytes<'a>(stack: &Stack<'_>, rest: &mut &'a [u8], len: usize) -> &'a [u8] {
    rest.split_off(..len).unwrap_or_else(|| stack.raise_message("Missing bytes in input."))
}
