//! `struct`: binary records described by a format such as `">I2c0"`.

use crate::resp::Arg;
use crate::scripting::lua::{LuaLibrary, Stack};

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "struct",
    functions: &[("pack", pack), ("unpack", unpack), ("size", size)],
    guards: &[],
    setup: "",
};

const MAX_INTEGER_SIZE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum FieldKind {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// A size of 0 means the whole string when packing, and the number just read when unpacking.
    Characters,
    ZeroTerminated,
}

struct Field {
    kind: FieldKind,
    size: usize,
    /// Where the field starts, once aligned.
    offset: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn from_first_argument(stack: &Stack<'a>) -> Self {
        let rest = stack.check_string(1).truncate_for_error(usize::MAX);
        Self { rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    /// The next field of a record that is `offset` bytes long so far.
    fn next_field(&mut self, stack: &Stack<'_>, offset: usize) -> Option<Field> {
        let (kind, size) = loop {
            let option = *self.rest.split_off_first()?;
            let integer =
                if option.is_ascii_lowercase() { FieldKind::Signed } else { FieldKind::Unsigned };
            match option {
                b'b' | b'B' => break (integer, 1),
                b'h' | b'H' => break (integer, 2),
                b'l' | b'L' | b'T' => break (integer, 8),
                b'i' | b'I' => match self.parse_count(stack, 4) {
                    size @ ..=MAX_INTEGER_SIZE => break (integer, size),
                    size => stack.raise_message(format_args!(
                        "integral size {size} is larger than limit of {MAX_INTEGER_SIZE}"
                    )),
                },
                b'f' => break (FieldKind::Float, 4),
                b'd' => break (FieldKind::Double, 8),
                b'x' => break (FieldKind::Padding, 1),
                b'c' => break (FieldKind::Characters, self.parse_count(stack, 1)),
                b's' => break (FieldKind::ZeroTerminated, 0),
                b'<' | b'>' => self.is_big_endian = option == b'>',
                b'!' => match self.parse_count(stack, 8) {
                    alignment if alignment.is_power_of_two() => self.alignment = alignment,
                    other => {
                        stack.raise_message(format_args!("alignment {other} is not a power of 2"))
                    }
                },
                b' ' => {}
                _ => stack.raise_argument_error(
                    1,
                    format_args!("invalid format option '{}'", option as char),
                ),
            }
        };
        let unit = if kind == FieldKind::Characters { 1 } else { size.clamp(1, self.alignment) };
        let padding = (unit - (offset & (unit - 1))) & (unit - 1);
        Some(Field { kind, size, offset: offset.saturating_add(padding) })
    }

    fn parse_count(&mut self, stack: &Stack<'_>, default: usize) -> usize {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if digits.is_empty() {
            return default;
        }
        let count = digits.iter().try_fold(0i32, |count, digit| {
            count.checked_mul(10)?.checked_add(i32::from(digit - b'0'))
        });
        count.unwrap_or_else(|| stack.raise_message("integral size overflow")) as usize
    }

    fn write(&self, bits: u64, size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&bits.to_le_bytes());
        out.resize(start + size, 0);
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, shift_in)
        } else {
            bytes.iter().rfold(0, shift_in)
        }
    }
}

fn pack(stack: &mut Stack<'_>) {
    let mut format = Format::from_first_argument(stack);
    let out = stack.take_buffer();
    let mut argument = 1;
    while let Some(Field { kind, size, offset }) = format.next_field(stack, out.len()) {
        stack.check_output_len(offset);
        out.resize(offset, 0);
        argument += usize::from(kind != FieldKind::Padding);
        if argument > stack.argument_count() {
            let is_string = matches!(kind, FieldKind::Characters | FieldKind::ZeroTerminated);
            let expected = if is_string { "string" } else { "number" };
            stack.raise_argument_error(argument, format_args!("{expected} expected, got nil"));
        }
        let number = || stack.check_number(argument);
        match kind {
            FieldKind::Signed | FieldKind::Unsigned => {
                // Redis leaves a number that does not fit to the processor. This is x86's result.
                let bits = match number() {
                    number @ ..0.0 => number as i64 as u64,
                    number if number < u64::MAX as f64 => number as u64,
                    _ => 0,
                };
                format.write(bits, size, out);
            }
            FieldKind::Float => format.write((number() as f32).to_bits().into(), size, out),
            FieldKind::Double => format.write(number().to_bits(), size, out),
            FieldKind::Padding => out.push(0),
            FieldKind::Characters | FieldKind::ZeroTerminated => {
                let text = stack.check_string(argument);
                let Some(text) = text.get(..if size == 0 { text.len() } else { size }) else {
                    // Redis reports the argument after the short one.
                    stack.raise_argument_error(argument + 1, "string too short");
                };
                out.extend_from_slice(text);
                out.extend((kind == FieldKind::ZeroTerminated).then_some(0));
            }
        }
    }
    stack.push_bytes(out);
}

fn unpack(stack: &mut Stack<'_>) {
    let mut format = Format::from_first_argument(stack);
    let data = stack.check_string(2);
    let mut position = match stack.check_optional_integer(3).unwrap_or(1) {
        0 => stack.raise_argument_error(3, "offset must be 1 or greater"),
        first => (first as usize).wrapping_sub(1),
    };
    let mut previous = None;
    while let Some(Field { kind, mut size, offset }) = format.next_field(stack, position) {
        if kind == FieldKind::Characters && size == 0 {
            let count = previous.and_then(|index| stack.to_number(index));
            let count =
                count.unwrap_or_else(|| stack.raise_message("format 'c0' needs a previous size"));
            size = count as isize as usize;
            stack.pop(1);
        }
        let Some(rest) = data.get(offset..).filter(|rest| rest.len() >= size) else {
            stack.raise_argument_error(2, "data string too short");
        };
        if !stack.try_reserve(2) {
            stack.raise_message("stack overflow (too many results)");
        }
        let bits = || format.read(&rest[..size]);
        previous = Some(match kind {
            FieldKind::Unsigned => stack.push_number(bits() as f64),
            FieldKind::Signed => {
                let unused = 64 - 8 * size.clamp(1, 8);
                stack.push_number(((bits() << unused) as i64 >> unused) as f64)
            }
            FieldKind::Float => stack.push_number(f32::from_bits(bits() as u32).into()),
            FieldKind::Double => stack.push_number(f64::from_bits(bits())),
            FieldKind::Characters => stack.push_bytes(&rest[..size]),
            FieldKind::ZeroTerminated => {
                let Some(len) = memchr::memchr(0, rest) else {
                    stack.raise_message("unfinished string in data");
                };
                size = len + 1;
                stack.push_bytes(&rest[..len])
            }
            FieldKind::Padding => {
                position = offset + size;
                continue;
            }
        });
        position = offset + size;
    }
    stack.push_number(position as f64 + 1.0);
}

fn size(stack: &mut Stack<'_>) {
    let mut format = Format::from_first_argument(stack);
    let mut total = 0;
    while let Some(Field { kind, size, offset }) = format.next_field(stack, total) {
        match (kind, size) {
            (FieldKind::ZeroTerminated, _) => {
                stack.raise_argument_error(1, "option 's' has no fixed size")
            }
            (FieldKind::Characters, 0) => {
                stack.raise_argument_error(1, "option 'c0' has no fixed size")
            }
            _ => total = offset + size,
        }
    }
    stack.push_number(total as f64);
}
