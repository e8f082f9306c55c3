//! A safe view of the stack through which Lua and native code pass values.
//!
//! ```text
//!    1   argument_count      top     capacity
//!    | arguments | pushed values | free |      the pushed values are the function's results
//! ```
//!
//! mlua's own `Value` roots each string and table in a second stack and frees it again, which costs
//! more than a small script does. Here a value is just its index, and the caller pops what it pushes.
//!
//! Three invariants make the calls into C sound:
//!
//! - Each push checks the capacity first, which Lua does not.
//! - What Lua assumes, that a table is a table and that there is enough to pop, is asserted.
//! - A string lives while it is on the stack. Popping takes `&mut self`, so it ends every borrow
//!   but those of the arguments, which are never popped.
//!
//! **Any method that allocates may raise a Lua error, which is a `longjmp`.** No value with a
//! destructor may be alive in the Rust frames that it skips. So error messages are `format_args!`,
//! and output is built in [`Stack::take_buffer`], which the interpreter owns.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use mlua::ffi;

use super::CallContext;

#[derive(Clone, Copy)]
pub struct StackIndex(pub(super) c_int);

impl StackIndex {
    pub(super) const GLOBALS: Self = Self(ffi::LUA_GLOBALSINDEX);
    pub(super) const REGISTRY: Self = Self(ffi::LUA_REGISTRYINDEX);
    /// The value that was bound to the running function by [`Stack::push_closure`].
    pub(crate) const UPVALUE: Self = Self(ffi::lua_upvalueindex(2));
    /// Reads as "no value", since no function has that many upvalues.
    const ABSENT: Self = Self(ffi::lua_upvalueindex(255));
}

/// A value that Lua's registry keeps alive between calls.
#[derive(Clone, Copy)]
pub struct RegistryRef(pub(super) c_int);

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    /// `cjson.null`.
    Null,
    Coroutine,
}

impl Value<'_> {
    pub(crate) fn is_true(self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }
}

pub struct Stack<'a> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) context: &'a CallContext<'a>,
    pub(super) argument_count: c_int,
    pub(super) top: c_int,
    capacity: c_int,
    pub(super) holds_buffer: bool,
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` has just called into Rust under `context`, and `'a` ends when that call returns.
    #[inline]
    pub(super) unsafe fn new(state: *mut ffi::lua_State, context: &'a CallContext<'a>) -> Self {
        // SAFETY: guaranteed by the caller.
        let top = unsafe { ffi::lua_gettop(state) };
        let capacity = top + ffi::LUA_MINSTACK;
        Self { state, context, argument_count: top, top, capacity, holds_buffer: false }
    }

    #[inline]
    pub(crate) fn argument_count(&self) -> usize {
        self.argument_count as usize
    }

    /// The number of values above the arguments.
    #[inline]
    pub(crate) fn pushed_count(&self) -> usize {
        (self.top - self.argument_count) as usize
    }

    /// Arguments are numbered from 1, as in Lua's error messages.
    #[inline]
    pub fn argument(&self, number: usize) -> StackIndex {
        if (1..=self.argument_count()).contains(&number) {
            StackIndex(number as c_int)
        } else {
            StackIndex::ABSENT
        }
    }

    #[inline]
    pub(crate) fn get_argument(&self, number: usize) -> Value<'a> {
        // SAFETY: an argument stays on the stack for the whole call.
        unsafe { self.read_value(self.argument(number)) }
    }

    /// Returns the argument as a string, to which a number is converted, or raises a type error.
    #[inline]
    pub(crate) fn check_string(&self, number: usize) -> &'a [u8] {
        // SAFETY: an argument stays on the stack for the whole call.
        unsafe { self.read_bytes(self.argument(number)) }
            .unwrap_or_else(|| self.raise_type_error(number, "string"))
    }

    #[inline]
    pub(crate) fn check_number(&self, number: usize) -> f64 {
        self.to_number(self.argument(number))
            .unwrap_or_else(|| self.raise_type_error(number, "number"))
    }

    /// Truncates the argument to a C `int` as Lua's own libraries do, overflow included.
    #[inline]
    pub(crate) fn check_integer(&self, number: usize) -> i32 {
        self.check_number(number);
        lua!(lua_tointeger_(self, number as c_int)) as i32
    }

    #[inline]
    pub(crate) fn check_optional_integer(&self, number: usize) -> Option<i32> {
        (!self.is_nil(self.argument(number))).then(|| self.check_integer(number))
    }

    #[inline]
    pub(crate) fn check_table(&self, number: usize) -> StackIndex {
        if !matches!(self.get_argument(number), Value::Table) {
            self.raise_type_error(number, "table");
        }
        self.argument(number)
    }

    /// Pops a value into an argument. That must not be a string, which could be borrowed.
    #[inline]
    pub(crate) fn replace_argument(&mut self, number: usize) {
        assert!(!matches!(self.get_argument(number), Value::Nil | Value::String(_)));
        self.record_pop(1);
        lua!(lua_replace(self, number as c_int));
    }

    #[inline]
    pub fn get_value(&self, index: StackIndex) -> Value<'_> {
        // SAFETY: nothing is popped while `self` is borrowed.
        unsafe { self.read_value(index) }
    }

    #[inline]
    pub(crate) fn is_nil(&self, index: StackIndex) -> bool {
        lua!(lua_type(self, index.0)) <= ffi::LUA_TNIL
    }

    /// Returns the bytes of a string. A number is converted to a string in place.
    #[inline]
    pub fn to_bytes(&self, index: StackIndex) -> Option<&[u8]> {
        // SAFETY: nothing is popped while `self` is borrowed.
        unsafe { self.read_bytes(index) }
    }

    /// Returns a number, or the value of a numeric string.
    #[inline]
    pub(crate) fn to_number(&self, index: StackIndex) -> Option<f64> {
        (lua!(lua_isnumber(self, index.0)) != 0).then(|| lua!(lua_tonumber(self, index.0)))
    }

    pub(crate) fn get_type_name(&self, index: StackIndex) -> &'static str {
        let name = lua!(luaL_typename(self, index.0));
        // SAFETY: type names are constants of the library.
        unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
    }

    /// # Safety
    /// The value is not popped during `'v`.
    #[inline]
    unsafe fn read_value<'v>(&self, index: StackIndex) -> Value<'v> {
        match lua!(lua_type(self, index.0)) {
            ffi::LUA_TNONE | ffi::LUA_TNIL => Value::Nil,
            ffi::LUA_TBOOLEAN => Value::Boolean(lua!(lua_toboolean(self, index.0)) != 0),
            ffi::LUA_TNUMBER => Value::Number(lua!(lua_tonumber(self, index.0))),
            ffi::LUA_TSTRING => {
                // SAFETY: guaranteed by the caller.
                Value::String(unsafe { self.read_bytes(index) }.unwrap_or_default())
            }
            ffi::LUA_TTABLE => Value::Table,
            ffi::LUA_TFUNCTION => Value::Function,
            ffi::LUA_TLIGHTUSERDATA => Value::Null,
            _ => Value::Coroutine,
        }
    }

    /// # Safety
    /// The value is not popped during `'v`.
    #[inline]
    unsafe fn read_bytes<'v>(&self, index: StackIndex) -> Option<&'v [u8]> {
        let mut len = 0;
        let start = lua!(lua_tolstring(self, index.0, &mut len));
        // SAFETY: Lua's strings neither move nor change, and the stack keeps this one alive.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), len) })
    }

    #[inline]
    pub(crate) fn push_nil(&mut self) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushnil(self));
        index
    }

    #[inline]
    pub(crate) fn push_null(&mut self) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushlightuserdata(self, ptr::null_mut()));
        index
    }

    #[inline]
    pub(crate) fn push_boolean(&mut self, value: bool) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushboolean(self, value.into()));
        index
    }

    #[inline]
    pub(crate) fn push_number(&mut self, value: f64) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushnumber(self, value));
        index
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushlstring_(self, bytes.as_ptr().cast(), bytes.len()));
        index
    }

    #[inline]
    pub(crate) fn push_copy(&mut self, source: StackIndex) -> StackIndex {
        let index = self.record_push();
        lua!(lua_pushvalue(self, source.0));
        index
    }

    #[inline]
    pub fn push_ref(&mut self, reference: RegistryRef) -> StackIndex {
        let index = self.record_push();
        lua!(lua_rawgeti_(self, ffi::LUA_REGISTRYINDEX, reference.0));
        index
    }

    /// Pops a value and keeps it alive until [`release_ref`](Self::release_ref).
    pub(crate) fn create_ref(&mut self) -> RegistryRef {
        self.reserve(1);
        self.record_pop(1);
        RegistryRef(lua!(luaL_ref(self, ffi::LUA_REGISTRYINDEX)))
    }

    pub(crate) fn release_ref(&mut self, reference: RegistryRef) {
        self.reserve(1);
        lua!(luaL_unref(self, ffi::LUA_REGISTRYINDEX, reference.0));
    }

    #[inline]
    pub fn pop(&mut self, count: usize) {
        self.record_pop(count);
        lua!(lua_settop(self, self.top));
    }

    /// Pops the value at `index` and everything above it.
    #[inline]
    pub(crate) fn pop_from(&mut self, index: StackIndex) {
        self.pop((self.top - index.0 + 1) as usize);
    }

    /// Moves the top value below all the other pushed values.
    pub(crate) fn move_to_bottom(&mut self) {
        assert!(self.pushed_count() > 0);
        lua!(lua_insert(self, self.argument_count + 1));
    }

    /// Makes the top value the only pushed value.
    pub(crate) fn pop_all_but_top(&mut self) {
        self.move_to_bottom();
        self.pop(self.pushed_count() - 1);
    }

    /// Returns whether `count` more values fit. Lua allows a native function 8,000.
    #[inline]
    pub(crate) fn try_reserve(&mut self, count: usize) -> bool {
        count <= (self.capacity - self.top) as usize || self.grow(count)
    }

    #[cold]
    fn grow(&mut self, count: usize) -> bool {
        let count = c_int::try_from(count).unwrap_or(c_int::MAX);
        let has_grown = lua!(lua_checkstack(self, count)) != 0;
        if has_grown {
            self.capacity = self.top + count;
        }
        has_grown
    }

    #[inline]
    pub(super) fn reserve(&mut self, count: usize) {
        if !self.try_reserve(count) {
            self.raise_message("stack overflow");
        }
    }

    /// Called before the C function that pushes. Returns the index that the value will have.
    #[inline]
    pub(super) fn record_push(&mut self) -> StackIndex {
        self.reserve(1);
        self.top += 1;
        StackIndex(self.top)
    }

    #[inline]
    pub(super) fn record_pop(&mut self, count: usize) {
        assert!(count <= self.pushed_count());
        self.top -= count as c_int;
    }
}
