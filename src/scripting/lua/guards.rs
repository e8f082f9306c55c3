//! Replacements and guards for the built-in functions that a hostile script could misuse.

use super::calls::{MAX_CHUNK_LEN, pcall};
use super::read_only::{self, reject_proxy, resolve_proxy};
use super::{LuaLibrary, Stack, StackIndex, Value};

/// Lua's pattern matcher recurses on the thread's stack, without a limit, once for each quantifier.
const MAX_PATTERN_QUANTIFIERS: usize = 5000;

pub const LIBRARIES: &[LuaLibrary] = &[
    LuaLibrary {
        name: "_G",
        functions: &[
            ("load", load),
            ("loadstring", loadstring),
            ("pcall", pcall),
            ("unpack", unpack),
            // For `sandbox.lua`, which does not pass them on to scripts.
            ("create_proxy", read_only::create_proxy),
            ("raise_undefined_global", read_only::raise_undefined_global),
        ],
        guards: &[
            ("collectgarbage", guard_collector_settings),
            ("getmetatable", resolve_proxy),
            ("next", resolve_proxy),
            ("rawget", resolve_proxy),
            ("rawset", reject_proxy),
            ("setmetatable", reject_proxy),
            ("xpcall", guard_error_handler),
        ],
        setup: "",
    },
    LuaLibrary {
        name: "coroutine",
        functions: &[],
        // Each coroutine counts its own instructions, so short ones would never reach the hook.
        guards: &[
            ("create", |stack| stack.check_stop_request()),
            ("wrap", |stack| stack.check_stop_request()),
        ],
        setup: "",
    },
    LuaLibrary {
        name: "string",
        functions: &[],
        guards: &[
            ("find", guard_find),
            ("gmatch", guard_pattern),
            ("gsub", guard_pattern),
            ("match", guard_pattern),
        ],
        setup: "string.gfind = string.gmatch",
    },
    LuaLibrary {
        name: "table",
        functions: &[],
        guards: &[("foreach", resolve_proxy), ("insert", reject_proxy)],
        setup: "",
    },
];

/// The built-in `unpack` computes its count in an `int`, which overflows (CVE-2025-46817).
fn unpack(stack: &mut Stack<'_>) {
    let table = stack.check_table(1);
    let first = stack.check_optional_integer(2).unwrap_or(1);
    let last = stack.check_optional_integer(3).unwrap_or_else(|| stack.get_length(table) as i32);
    if first > last {
        return;
    }
    if !stack.try_reserve((last.abs_diff(first) as usize).saturating_add(1)) {
        stack.raise_message("too many results to unpack");
    }
    for key in first..=last {
        stack.get_item(table, key as isize);
    }
}

fn loadstring(stack: &mut Stack<'_>) {
    let source = stack.check_string(1);
    let name = get_chunk_name(stack).unwrap_or(stack.argument(1));
    if stack.push_chunk(source, name).is_err() {
        return_load_error(stack);
    }
}

/// Reads every piece before it compiles, so that no script runs while the parser does.
fn load(stack: &mut Stack<'_>) {
    let name = get_chunk_name(stack);
    if stack.get_argument(1) != Value::Function {
        stack.raise_type_error(1, "function");
    }
    let name = name.unwrap_or_else(|| stack.push_bytes(b"=(load)"));
    let pieces = stack.push_table(0);
    let mut piece_count = 0;
    let mut source_len = 0;
    while source_len <= MAX_CHUNK_LEN {
        stack.check_stop_request();
        let reader = stack.push_copy(stack.argument(1));
        let Ok(piece) = stack.try_call(reader) else { return return_load_error(stack) };
        match stack.to_bytes(piece) {
            Some([]) => break,
            Some(bytes) => source_len += bytes.len(),
            None if stack.is_nil(piece) => break,
            None => {
                stack.push_caller_location();
                stack.push_bytes(b"reader function must return a string");
                stack.concatenate(2);
                return return_load_error(stack);
            }
        }
        piece_count += 1;
        stack.set_item(pieces, piece_count);
    }
    let source = stack.take_buffer();
    for key in 1..=piece_count {
        let piece = stack.get_item(pieces, key as isize);
        source.extend_from_slice(stack.to_bytes(piece).unwrap_or_default());
        stack.pop(1);
    }
    match stack.push_chunk(source, name) {
        Ok(_) => stack.pop_all_but_top(),
        Err(_) => return_load_error(stack),
    }
}

fn get_chunk_name(stack: &Stack<'_>) -> Option<StackIndex> {
    if stack.is_nil(stack.argument(2)) {
        return None;
    }
    stack.check_string(2);
    Some(stack.argument(2))
}

/// Makes the results nil and the top value.
fn return_load_error(stack: &mut Stack<'_>) {
    stack.pop_all_but_top();
    stack.push_nil();
    stack.move_to_bottom();
}

/// A script may stop or tune the collector, but only until it ends.
fn guard_collector_settings(stack: &mut Stack<'_>) {
    if matches!(stack.get_argument(1), Value::String(option) if option != b"count") {
        stack.request_reset();
    }
}

/// The handler of an error that the hook raised runs inside the hook, where nothing could stop it.
/// So a script that is being stopped has its handlers skipped.
fn guard_error_handler(stack: &mut Stack<'_>) {
    fn call_handler(stack: &mut Stack<'_>) {
        if stack.is_stopping() {
            stack.push_copy(stack.argument(1));
            return;
        }
        let handler = stack.push_copy(StackIndex::UPVALUE);
        stack.push_copy(stack.argument(1));
        stack.call(handler);
    }

    if stack.get_argument(2) == Value::Function {
        stack.push_closure(call_handler, stack.argument(2));
        stack.replace_argument(2);
    }
}

fn guard_find(stack: &mut Stack<'_>) {
    let is_plain_search = stack.get_argument(4).is_true();
    if !is_plain_search {
        guard_pattern(stack);
    }
}

fn guard_pattern(stack: &mut Stack<'_>) {
    let Value::String(pattern) = stack.get_argument(2) else { return };
    if pattern.len() <= MAX_PATTERN_QUANTIFIERS {
        return;
    }
    if count_quantifiers(pattern) > MAX_PATTERN_QUANTIFIERS {
        stack.raise_message("pattern too complex");
    }
}

/// Splits `pattern` into items as Lua's matcher does, and counts those that have a quantifier.
fn count_quantifiers(mut pattern: &[u8]) -> usize {
    let mut count = 0;
    loop {
        let (rest, accepts_quantifier) = match pattern {
            [] => return count,
            [b'(' | b')', rest @ ..]
            | [b'%', b'b', _, _, rest @ ..]
            | [b'%', b'0'..=b'9', rest @ ..] => (rest, false),
            [b'%', b'f', b'[', set @ ..] => (skip_set(set), false),
            [b'[', set @ ..] => (skip_set(set), true),
            [b'%', _, rest @ ..] | [_, rest @ ..] => (rest, true),
        };
        pattern = rest;
        if accepts_quantifier && let [b'?' | b'*' | b'+' | b'-', rest @ ..] = pattern {
            count += 1;
            pattern = rest;
        }
    }
}

/// Returns what follows the `]` of a set. `set` starts after the `[`; its first member may be `]`.
fn skip_set(set: &[u8]) -> &[u8] {
    let mut rest = set.strip_prefix(b"^").unwrap_or(set);
    while let [b'%', _, tail @ ..] | [_, tail @ ..] = rest {
        if let [b']', after_set @ ..] = tail {
            return after_set;
        }
        rest = tail;
    }
    rest
}
