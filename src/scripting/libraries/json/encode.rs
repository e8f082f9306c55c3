//! Lua values to JSON.

use std::io::Write;

use super::{ARRAY_METAFIELD, check_one_argument, settings};
use crate::scripting::lua::{Stack, StackIndex, Value};
use crate::text::{DoubleBuffer, format_double};

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    max_depth: usize,
    /// Significant digits of a number.
    precision: usize,
    /// How infinity and NaN are encoded: as an error (`OFF`), by name (`ON`), or else as `null`.
    invalid_numbers: usize,
    /// Whether an array that is too sparse becomes an object, rather than an error.
    converts_sparse: bool,
    /// An array is too sparse once it is longer than `sparse_safe` and has this many times more
    /// indices than items.
    sparse_ratio: usize,
    sparse_safe: usize,
}

pub fn encode(stack: &mut Stack<'_>) {
    check_one_argument(stack);
    let mut encoder = Encoder {
        out: stack.take_buffer(),
        max_depth: settings::ENCODE_MAX_DEPTH.get(stack),
        precision: settings::PRECISION.get(stack),
        invalid_numbers: settings::ENCODE_INVALID_NUMBERS.get(stack),
        converts_sparse: settings::SPARSE_CONVERT.get(stack) == settings::ON,
        sparse_ratio: settings::SPARSE_RATIO.get(stack),
        sparse_safe: settings::SPARSE_SAFE.get(stack),
    };
    encoder.encode_value(stack, stack.argument(1), 0);
    stack.push_bytes(encoder.out);
}

impl Encoder<'_> {
    fn encode_value(&mut self, stack: &mut Stack<'_>, index: StackIndex, depth: usize) {
        stack.check_output_len(self.out.len());
        match stack.get_value(index) {
            Value::Nil | Value::Null => self.out.extend_from_slice(b"null"),
            Value::Boolean(true) => self.out.extend_from_slice(b"true"),
            Value::Boolean(false) => self.out.extend_from_slice(b"false"),
            Value::Number(number) => self.encode_number(stack, number),
            Value::String(text) => self.encode_string(stack, text),
            Value::Table => {
                let table = stack.push_contents(index);
                self.encode_table(stack, table, depth + 1);
                stack.pop(1);
            }
            _ => raise_unsupported(stack, stack.get_type_name(index), "type not supported"),
        }
    }

    fn encode_table(&mut self, stack: &mut Stack<'_>, table: StackIndex, depth: usize) {
        if depth > self.max_depth {
            stack.raise_message(format_args!("Cannot serialise, excessive nesting ({depth})"));
        }
        stack.check_depth();
        let array_len = self.get_array_len(stack, table);
        let [open, close] = if array_len.is_some() { *b"[]" } else { *b"{}" };
        self.out.push(open);
        if let Some(len) = array_len {
            for index in 1..=len {
                let item = stack.get_item(table, index as isize);
                self.encode_value(stack, item, depth);
                self.out.push(b',');
                stack.pop(1);
            }
        } else {
            stack.for_each_pair(table, |stack, key, value| {
                self.encode_key(stack, key);
                self.encode_value(stack, value, depth);
                self.out.push(b',');
            });
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(close);
    }

    /// Lua has one kind of table. It is an array if its keys are mostly 1, 2, 3 and so on.
    fn get_array_len(&self, stack: &mut Stack<'_>, table: StackIndex) -> Option<usize> {
        if stack.has_metafield(table, ARRAY_METAFIELD) {
            return Some(stack.get_length(table));
        }
        let indices = stack.scan_array_keys(table).filter(|indices| indices.count > 0)?;
        let is_too_sparse = self.sparse_ratio > 0
            && indices.max_index > self.sparse_safe.max(indices.count * self.sparse_ratio);
        if is_too_sparse && !self.converts_sparse {
            raise_unsupported(stack, "table", "excessively sparse array");
        }
        (!is_too_sparse).then_some(indices.max_index)
    }

    fn encode_key(&mut self, stack: &Stack<'_>, key: StackIndex) {
        match stack.get_value(key) {
            Value::String(text) => self.encode_string(stack, text),
            Value::Number(number) => {
                self.out.push(b'"');
                self.encode_number(stack, number);
                self.out.push(b'"');
            }
            _ => raise_unsupported(
                stack,
                stack.get_type_name(key),
                "table key must be a number or string",
            ),
        }
        self.out.push(b':');
    }

    fn encode_string(&mut self, stack: &Stack<'_>, mut text: &[u8]) {
        self.out.push(b'"');
        while let Some(position) = text.iter().position(|&byte| ESCAPES[usize::from(byte)] != 0) {
            stack.check_output_len(self.out.len());
            self.out.extend_from_slice(&text[..position]);
            match ESCAPES[usize::from(text[position])] {
                b'u' => _ = write!(self.out, "\\u{:04x}", text[position]),
                letter => self.out.extend_from_slice(&[b'\\', letter]),
            }
            text = &text[position + 1..];
        }
        self.out.extend_from_slice(text);
        self.out.push(b'"');
    }

    fn encode_number(&mut self, stack: &Stack<'_>, number: f64) {
        if number.is_finite() {
            return write_rounded(number, self.precision, self.out);
        }
        self.out.extend_from_slice(match self.invalid_numbers {
            settings::OFF => raise_unsupported(stack, "number", "must not be NaN or Inf"),
            settings::ON if number.is_nan() => b"nan",
            settings::ON if number > 0.0 => b"inf",
            settings::ON => b"-inf",
            _ => b"null",
        });
    }
}

fn raise_unsupported(stack: &Stack<'_>, type_name: &str, cause: &str) -> ! {
    stack.raise_message(format_args!("Cannot serialise {type_name}: {cause}"))
}

/// For each byte, the letter that follows its backslash, or 0 if it needs none.
const ESCAPES: [u8; 256] = {
    let mut escapes = [0; 256];
    let controls = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu";
    escapes.split_at_mut(controls.len()).0.copy_from_slice(controls);
    escapes[0x7f] = b'u';
    escapes[b'"' as usize] = b'"';
    escapes[b'/' as usize] = b'/';
    escapes[b'\\' as usize] = b'\\';
    escapes
};

/// C's `%g`: so many significant digits, without trailing zeros.
fn write_rounded(number: f64, precision: usize, out: &mut Vec<u8>) {
    // Most numbers are short already, and finding their shortest digits is quicker than rounding.
    if number == 0.0 || (0.001..1e15).contains(&number.abs()) {
        let mut digits = DoubleBuffer::new();
        let shortest = format_double(number, &mut digits);
        if shortest.len() <= precision && !shortest.contains(&b'e') {
            return out.extend_from_slice(shortest);
        }
    }

    let scientific = format!("{number:.*e}", precision - 1);
    let (significand, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: isize = exponent.parse().unwrap_or_default();
    if (-4..precision as isize).contains(&exponent) {
        let fixed = format!("{number:.*}", (precision as isize - 1 - exponent) as usize);
        out.extend_from_slice(trim_trailing_zeros(&fixed).as_bytes());
    } else {
        _ = write!(out, "{}e{exponent:+03}", trim_trailing_zeros(significand));
    }
}

fn trim_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
