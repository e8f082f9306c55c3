//! `math.random` as POSIX's `lrand48`, so that a seed gives the numbers that it gives in Redis.

use crate::scripting::lua::{LuaLibrary, Stack};

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "math",
    functions: &[("random", random), ("randomseed", set_seed)],
    guards: &[],
    setup: "",
};

fn random(stack: &mut Stack<'_>) {
    const MAX_RANDOM: u64 = i32::MAX as u64;
    let state = stack.random_state();
    state.set(state.get().wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) % (1 << 48));
    let fraction = ((state.get() >> 17) % MAX_RANDOM) as f64 / MAX_RANDOM as f64;

    let (low, high) = match stack.argument_count() {
        0 => {
            stack.push_number(fraction);
            return;
        }
        1 => (1, stack.check_integer(1)),
        2 => (stack.check_integer(1), stack.check_integer(2)),
        _ => stack.raise_message("wrong number of arguments"),
    };
    if low > high {
        stack.raise_argument_error(stack.argument_count(), "interval is empty");
    }
    // The count overflows as it does in Redis.
    let count = high.wrapping_sub(low).wrapping_add(1);
    stack.push_number((fraction * f64::from(count)).floor() + f64::from(low));
}

fn set_seed(stack: &mut Stack<'_>) {
    let seed = stack.check_integer(1) as u32;
    stack.random_state().set(u64::from(seed) << 16 | 0x330E);
}
