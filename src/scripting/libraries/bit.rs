//! `bit`: the operations of Lua BitOp, on signed 32-bit integers.

use crate::scripting::lua::{LuaLibrary, Stack};
use crate::text::encode_hex_array;

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "bit",
    functions: &[
        ("tobit", |stack| apply_unary(stack, |bits| bits)),
        ("bnot", |stack| apply_unary(stack, |bits| !bits)),
        ("bswap", |stack| apply_unary(stack, u32::swap_bytes)),
        ("band", |stack| fold_arguments(stack, |left, right| left & right)),
        ("bor", |stack| fold_arguments(stack, |left, right| left | right)),
        ("bxor", |stack| fold_arguments(stack, |left, right| left ^ right)),
        ("lshift", |stack| apply_shift(stack, |bits, count| bits << count)),
        ("rshift", |stack| apply_shift(stack, |bits, count| bits >> count)),
        ("arshift", |stack| apply_shift(stack, |bits, count| (bits as i32 >> count) as u32)),
        ("rol", |stack| apply_shift(stack, u32::rotate_left)),
        ("ror", |stack| apply_shift(stack, u32::rotate_right)),
        ("tohex", tohex),
    ],
    guards: &[],
    setup: "",
};

/// Rounds an argument to an integer, modulo 2^32.
fn check_bits(stack: &Stack<'_>, number: usize) -> u32 {
    // In a double of this magnitude, the lowest bit of the significand has the value 1.
    const BIAS: f64 = (3u64 << 51) as f64;
    (stack.check_number(number) + BIAS).to_bits() as u32
}

fn push_bits(stack: &mut Stack<'_>, bits: u32) {
    stack.push_number(f64::from(bits as i32));
}

fn apply_unary(stack: &mut Stack<'_>, operation: fn(u32) -> u32) {
    push_bits(stack, operation(check_bits(stack, 1)));
}

fn apply_shift(stack: &mut Stack<'_>, operation: fn(u32, u32) -> u32) {
    push_bits(stack, operation(check_bits(stack, 1), check_bits(stack, 2) % 32));
}

fn fold_arguments(stack: &mut Stack<'_>, operation: fn(u32, u32) -> u32) {
    let mut bits = check_bits(stack, 1);
    // Of several bad arguments, Redis reports the last.
    for number in (2..=stack.argument_count()).rev() {
        bits = operation(bits, check_bits(stack, number));
    }
    push_bits(stack, bits);
}

/// Gives up to 8 digits. A negative count selects upper case.
fn tohex(stack: &mut Stack<'_>) {
    let bits = check_bits(stack, 1);
    let digit_count = if stack.argument_count() < 2 { 8 } else { check_bits(stack, 2) as i32 };
    let mut digits: [u8; 8] = encode_hex_array(&bits.to_be_bytes());
    if digit_count < 0 {
        digits.make_ascii_uppercase();
    }
    stack.push_bytes(&digits[8 - digit_count.unsigned_abs().min(8) as usize..]);
}
