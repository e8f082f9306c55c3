//! The settings of a `cjson` instance: an array of numbers, which is the upvalue of its functions.

use crate::scripting::lua::{NativeFunction, Stack, StackIndex, Value};

#[derive(Clone, Copy)]
pub struct Setting {
    /// Its index in the array.
    key: usize,
    default: usize,
    domain: Domain,
}

#[derive(Clone, Copy)]
enum Domain {
    Integer {
        min: i32,
        max: i32,
    },
    /// The value is an index into these names. Scripts see the first two as booleans.
    Options(&'static [&'static str]),
}

pub(crate) const OFF: usize = 0;
pub(crate) const ON: usize = 1;

const SWITCH: Domain = Domain::Options(&["off", "on"]);
const COUNT: Domain = Domain::Integer { min: 0, max: i32::MAX };
const DEPTH: Domain = Domain::Integer { min: 1, max: i32::MAX };

pub(crate) const SPARSE_CONVERT: Setting = Setting { key: 1, default: OFF, domain: SWITCH };
pub(crate) const SPARSE_RATIO: Setting = Setting { key: 2, default: 2, domain: COUNT };
pub(crate) const SPARSE_SAFE: Setting = Setting { key: 3, default: 10, domain: COUNT };
pub(crate) const PRECISION: Setting =
    Setting { key: 4, default: 14, domain: Domain::Integer { min: 1, max: 14 } };
pub(crate) const ENCODE_MAX_DEPTH: Setting = Setting { key: 5, default: 1000, domain: DEPTH };
pub(crate) const ENCODE_INVALID_NUMBERS: Setting =
    Setting { key: 6, default: OFF, domain: Domain::Options(&["off", "on", "null"]) };
pub(crate) const DECODE_MAX_DEPTH: Setting = Setting { key: 7, default: 1000, domain: DEPTH };
pub(crate) const DECODE_INVALID_NUMBERS: Setting = Setting { key: 8, default: ON, domain: SWITCH };
pub(crate) const DECODE_ARRAY_METATABLE: Setting = Setting { key: 9, default: OFF, domain: SWITCH };
/// Has no effect on any result.
const KEEP_BUFFER: Setting = Setting { key: 10, default: ON, domain: SWITCH };

pub(crate) const FUNCTIONS: &[(&str, NativeFunction)] = &[
    ("encode_sparse_array", |stack| configure(stack, &[SPARSE_CONVERT, SPARSE_RATIO, SPARSE_SAFE])),
    ("encode_number_precision", |stack| configure(stack, &[PRECISION])),
    ("encode_max_depth", |stack| configure(stack, &[ENCODE_MAX_DEPTH])),
    ("encode_invalid_numbers", |stack| configure(stack, &[ENCODE_INVALID_NUMBERS])),
    ("encode_keep_buffer", |stack| configure(stack, &[KEEP_BUFFER])),
    ("decode_max_depth", |stack| configure(stack, &[DECODE_MAX_DEPTH])),
    ("decode_invalid_numbers", |stack| configure(stack, &[DECODE_INVALID_NUMBERS])),
    ("decode_array_with_array_mt", |stack| configure(stack, &[DECODE_ARRAY_METATABLE])),
];

impl Setting {
    /// Returns the value in the instance whose function is running.
    pub fn get(self, stack: &mut Stack<'_>) -> usize {
        let item = stack.get_item(StackIndex::UPVALUE, self.key as isize);
        let value = match stack.get_value(item) {
            Value::Number(value) => value as usize,
            _ => self.default,
        };
        stack.pop(1);
        value
    }

    fn parse_argument(self, stack: &Stack<'_>, number: usize) -> usize {
        match (self.domain, stack.get_argument(number)) {
            (Domain::Options(_), Value::Boolean(value)) => value.into(),
            (Domain::Options(names), _) => stack.check_option(number, names),
            (Domain::Integer { min, max }, _) => {
                let value = stack.check_integer(number);
                if !(min..=max).contains(&value) {
                    // Redis reports argument 1 whichever it was.
                    let message = format_args!("expected integer between {min} and {max}");
                    stack.raise_argument_error(1, message);
                }
                value as usize
            }
        }
    }
}

/// Sets each of `settings` whose argument is not nil, and returns the values of all.
fn configure(stack: &mut Stack<'_>, settings: &[Setting]) {
    if stack.argument_count() > settings.len() {
        stack.raise_argument_error(settings.len() + 1, "found too many arguments");
    }
    for (setting, number) in settings.iter().zip(1..) {
        if !stack.is_nil(stack.argument(number)) {
            stack.push_number(setting.parse_argument(stack, number) as f64);
            stack.set_item(StackIndex::UPVALUE, setting.key);
        }
        match (setting.domain, setting.get(stack)) {
            (Domain::Integer { .. }, value) => stack.push_number(value as f64),
            (Domain::Options(_), value @ (OFF | ON)) => stack.push_boolean(value == ON),
            (Domain::Options(names), value) => stack.push_bytes(names[value].as_bytes()),
        };
    }
}
