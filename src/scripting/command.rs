//! The arguments of `redis.call` as a command, with no allocation unless there are many.

use super::lua::{Stack, Value};
use crate::resp::Args;
use crate::structures::dict::Key;
use crate::text::{DoubleBuffer, format_double};

const MAX_INLINE_ARGUMENTS: usize = 8;

/// Passes the command to `action`, or returns an error message. The strings are not copied.
#[inline]
pub(crate) fn with_command<T>(
    stack: &mut Stack<'_>,
    action: impl FnOnce(Args<'_>) -> T,
) -> Result<T, &'static str> {
    let count = stack.argument_count();
    if count == 0 {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    if count <= MAX_INLINE_ARGUMENTS {
        let mut args = [const { Key::new(b"") }; MAX_INLINE_ARGUMENTS];
        for number in 1..=count {
            args[number - 1] = Key::new(convert_argument(stack, number)?);
        }
        return Ok(action(&args[..count]));
    }
    // A conversion can raise a memory error, so all are done before there is a `Vec` to leak.
    for number in 1..=count {
        convert_argument(stack, number)?;
    }
    let args: Vec<_> = (1..=count).map(|number| Key::new(stack.check_string(number))).collect();
    Ok(action(&args))
}

/// Returns an argument's bytes. A number is replaced with its text.
#[inline]
fn convert_argument<'a>(stack: &mut Stack<'a>, number: usize) -> Result<&'a [u8], &'static str> {
    match stack.get_argument(number) {
        Value::String(text) => Ok(text),
        Value::Number(value) => {
            if value.is_nan() && value.is_sign_negative() {
                stack.push_bytes(b"-nan");
            } else {
                // Lua itself would print only 14 digits. Adding zero turns -0 into 0.
                stack.push_bytes(format_double(value + 0.0, &mut DoubleBuffer::new()));
            }
            stack.replace_argument(number);
            Ok(stack.check_string(number))
        }
        _ => Err("ERR Lua redis lib command arguments must be strings or integers"),
    }
}
