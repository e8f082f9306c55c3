//! Raising errors, the table `{err = "CODE message"}`, and the error that ends a script.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::fmt::{Display, Write};
use std::mem;

use arrayvec::ArrayString;
use mlua::ffi;

use super::allocator::MAX_MEMORY;
use super::{Stack, StackIndex, Value};
use crate::resp::Arg;

/// Marks the error of a command, so that a script that passes it on does not count it again.
const COUNTED_FIELD: &str = "ignore_error_stats_update";

/// An error that ended a script.
pub struct ScriptError {
    /// The text of an error reply, code included.
    pub message: Vec<u8>,
    /// The chunk's name and the line, as in `@user_script:3`.
    pub(crate) location: Option<String>,
    /// The error is a command's, and the error statistics include it already.
    pub(crate) is_counted: bool,
}

impl ScriptError {
    pub fn new(cause: impl AsRef<[u8]>) -> Self {
        Self { message: [b"ERR ", cause.as_ref()].concat(), location: None, is_counted: false }
    }
}

/// Formats without a heap allocation, which a `longjmp` would leak.
fn format_message(message: impl Display) -> ArrayString<256> {
    let mut text = ArrayString::new();
    write!(text, "{message}").expect("a message quotes no text of unbounded length");
    text
}

impl Stack<'_> {
    /// Pushes an error table. A message of a single word has no code, and gets `ERR`.
    pub(crate) fn push_error(&mut self, message: &[u8]) -> StackIndex {
        let code: &[u8] = if message.contains(&b' ') { b"" } else { b"ERR " };
        let table = self.push_table(0);
        self.set_field(table, "err", |stack| {
            stack.push_bytes(code);
            stack.push_bytes(trim_line_end(message));
            stack.concatenate(2);
        });
        table
    }

    pub(crate) fn push_counted_error(&mut self, message: &[u8]) -> StackIndex {
        let table = self.push_error(message);
        self.set_field(table, COUNTED_FIELD, |stack| stack.push_boolean(true));
        table
    }

    /// Replaces the top `count` values, which are strings or numbers, with their concatenation.
    pub(super) fn concatenate(&mut self, count: usize) {
        self.record_pop(count);
        lua!(lua_concat(self, count as c_int));
        self.record_push();
    }

    /// Raises the top value as an error.
    #[cold]
    pub(crate) fn throw(&mut self) -> ! {
        self.record_pop(1);
        lua!(lua_error(self))
    }

    /// Raises `ERR message` in an error table, which names no line.
    #[cold]
    pub(crate) fn raise_error_table(&mut self, message: impl Display) -> ! {
        self.push_error(format_message(format_args!("ERR {message}")).as_bytes());
        self.throw()
    }

    /// Pushes the chunk name and line of the caller, with which a message starts.
    pub(super) fn push_caller_location(&mut self) {
        // Formatting it takes several temporary values.
        self.reserve(8);
        self.record_push();
        lua!(luaL_where(self, 1));
    }

    /// Raises a string: the caller's chunk name and line, and `message`.
    #[cold]
    pub(crate) fn raise_message(&self, message: impl Display) -> ! {
        let message = format_message(format_args!("{message}\0"));
        // The stack may be full, and nothing reads the pushed values again.
        lua!(lua_settop(self, self.argument_count));
        lua!(luaL_error(self, c"%s".as_ptr(), message.as_ptr()));
        unreachable!("luaL_error does not return")
    }

    #[cold]
    pub(crate) fn raise_argument_error(&self, number: usize, message: impl Display) -> ! {
        let message = format_message(format_args!("{message}\0"));
        lua!(lua_settop(self, self.argument_count));
        lua!(luaL_argerror(self, number as c_int, message.as_ptr().cast()));
        unreachable!("luaL_argerror does not return")
    }

    #[cold]
    pub(crate) fn raise_type_error(&self, number: usize, expected: &str) -> ! {
        let actual = self.get_type_name(self.argument(number));
        self.raise_argument_error(number, format_args!("{expected} expected, got {actual}"))
    }

    /// Returns the index in `options` of a string argument, or raises an error.
    pub(crate) fn check_option(&self, number: usize, options: &[&str]) -> usize {
        let name = self.check_string(number).truncate_for_error(usize::MAX);
        options.iter().position(|option| option.as_bytes() == name).unwrap_or_else(|| {
            let name = name.truncate_for_error(48).escape_ascii();
            self.raise_argument_error(number, format_args!("invalid option '{name}'"))
        })
    }

    /// Called at each level of a recursion whose depth a script controls.
    #[inline]
    pub(crate) fn check_depth(&mut self) {
        if self.is_too_deep() {
            self.raise_message("C stack overflow");
        }
    }

    /// Called as output grows outside the interpreter, where its memory limit does not apply.
    /// Tables that share subtables can expand to far more than they occupy.
    #[inline]
    pub(crate) fn check_output_len(&self, len: usize) {
        if len > MAX_MEMORY / 2 {
            self.raise_message("not enough memory");
        }
    }

    pub(crate) fn read_error_table(&mut self, table: StackIndex) -> ScriptError {
        let message = self.get_field(table, "err");
        self.read_error_fields(table, message)
    }

    /// `message` is the top value, and is popped.
    fn read_error_fields(&mut self, table: StackIndex, message: StackIndex) -> ScriptError {
        let counted = self.get_field(table, COUNTED_FIELD);
        let is_counted = self.get_value(counted).is_true();
        let message = self.to_bytes(message).unwrap_or(b"ERR unknown error");
        // Redis reads it as a C string.
        let message = trim_line_end(message.truncate_for_error(usize::MAX)).to_vec();
        self.pop(2);
        ScriptError { message, location: None, is_counted }
    }

    /// Describes the value that was raised. Called by an error handler.
    pub(super) fn read_raised_error(&mut self, error: StackIndex) -> ScriptError {
        let mut script_error = match self.get_value(error) {
            Value::Table => {
                // Unlike a returned table, a raised one may inherit the field from its metatable.
                let message = self.record_push();
                lua!(lua_getfield_(self, error.0, c"err".as_ptr()));
                self.read_error_fields(error, message)
            }
            Value::Nil => ScriptError::new("nil"),
            Value::Boolean(value) => ScriptError::new(value.to_string()),
            Value::Null => ScriptError::new("userdata: (nil)"),
            Value::Number(_) | Value::String(_) => {
                let message = self.to_bytes(error).unwrap_or_default();
                ScriptError::new(trim_line_end(message.truncate_for_error(usize::MAX)))
            }
            Value::Function | Value::Coroutine => {
                let address = lua!(lua_topointer(self, error.0));
                ScriptError::new(format!("{}: {address:p}", self.get_type_name(error)))
            }
        };
        script_error.location = self.get_error_location();
        script_error
    }

    /// Returns the line that raised the error or, if a native function did, the line that called it.
    fn get_error_location(&self) -> Option<String> {
        // SAFETY: `lua_Debug` is plain data, which these calls fill in without raising an error.
        // Its strings live as long as the function on the stack.
        unsafe {
            let mut frame: ffi::lua_Debug = mem::zeroed();
            for level in 1..=2 {
                // The outermost frame is that of `Vm::enter`, and no part of the script.
                if ffi::lua_getstack(self.state, level + 1, &mut frame) == 0 {
                    return None;
                }
                ffi::lua_getstack(self.state, level, &mut frame);
                ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &mut frame);
                if CStr::from_ptr(frame.what) != c"C" {
                    break;
                }
            }
            let source = CStr::from_ptr(frame.source).to_string_lossy();
            Some(format!("{source}:{}", frame.currentline))
        }
    }
}

fn trim_line_end(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1)]
}
