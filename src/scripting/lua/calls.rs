//! Functions: compiling Lua's, exposing Rust's, and calling either.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem;

use mlua::ffi;

use super::long_brackets::rewrite_nested_brackets;
use super::vm::with_stack;
use super::{Stack, StackIndex, Value};

/// Lua's lexer counts the level of a long bracket in an `int`, and doubles it (CVE-2025-46819).
/// A level that is rewritten is at most 1 more than the length of the source.
pub const MAX_CHUNK_LEN: usize = 512 << 20;

/// A function that scripts can call. The values that it leaves on the stack are its results.
pub(crate) type NativeFunction = fn(&mut Stack<'_>);

/// Additions to a global table, which is created if it does not exist.
pub struct LuaLibrary {
    pub name: &'static str,
    pub(crate) functions: &'static [(&'static str, NativeFunction)],
    /// Each runs before the built-in function of its name.
    pub(crate) guards: &'static [(&'static str, NativeFunction)],
    /// Lua code that runs after the functions have been added.
    pub setup: &'static str,
}

impl Stack<'_> {
    /// Compiles source text. Pushes the function, or else the error message.
    pub(crate) fn push_chunk(
        &mut self,
        source: &[u8],
        name: StackIndex,
    ) -> Result<StackIndex, StackIndex> {
        if source.len() > MAX_CHUNK_LEN {
            return Err(self.push_bytes(b"the source is longer than the limit of 512 MiB"));
        }
        // Lua runs bytecode unverified, and recognizes it by the first byte. After a space, that
        // byte is a syntax error, as it is in Redis.
        let source = if source.first() == Some(&0x1b) { b" \x1b" } else { source };
        let name = self.to_bytes(name).expect("a chunk's name is a string").as_ptr();
        let result = self.record_push();
        // No error is raised from here on, so the copy cannot leak.
        let source = rewrite_nested_brackets(source);
        // The parser does not anchor the chunk's name, so a collection could free it
        // (CVE-2025-49844). No script runs during the call, and no error leaves it.
        lua!(lua_gc(self, ffi::LUA_GCSTOP, 0));
        let status = lua!(luaL_loadbuffer(self, source.as_ptr().cast(), source.len(), name.cast()));
        lua!(lua_gc(self, ffi::LUA_GCRESTART, 0));
        if status == ffi::LUA_OK { Ok(result) } else { Err(result) }
    }

    pub(crate) fn push_function(&mut self, function: NativeFunction) -> StackIndex {
        let nil = self.push_nil();
        self.bind_upvalue(call_native, function, nil)
    }

    /// Pushes a function that finds the value of `upvalue` at [`StackIndex::UPVALUE`].
    pub(crate) fn push_closure(
        &mut self,
        function: NativeFunction,
        upvalue: StackIndex,
    ) -> StackIndex {
        let upvalue = self.push_copy(upvalue);
        self.bind_upvalue(call_native, function, upvalue)
    }

    /// Pushes a function that runs `guard`, and then Lua's own `builtin` on the same arguments.
    /// Both run in one call frame, so error messages are those of `builtin` alone.
    pub(super) fn push_guarded(
        &mut self,
        guard: NativeFunction,
        builtin: StackIndex,
    ) -> StackIndex {
        assert!(lua!(lua_iscfunction(self, builtin.0)) != 0);
        assert!(lua!(lua_getupvalue(self, builtin.0, 1)).is_null(), "it would see the guard's");
        let builtin = self.push_copy(builtin);
        self.bind_upvalue(call_guarded, guard, builtin)
    }

    /// Replaces `upvalue`, the top value, with a closure over it and `function`.
    fn bind_upvalue(
        &mut self,
        trampoline: ffi::lua_CFunction,
        function: NativeFunction,
        upvalue: StackIndex,
    ) -> StackIndex {
        self.reserve(1);
        lua!(lua_pushlightuserdata(self, function as *mut _));
        lua!(lua_insert(self, upvalue.0));
        lua!(lua_pushcclosure(self, trampoline, 2));
        upvalue
    }

    /// Calls `function` with the values above it, and replaces them all with its first result.
    #[inline]
    pub fn call(&mut self, function: StackIndex) -> StackIndex {
        let argument_count = self.prepare_call(function);
        lua!(lua_call(self, argument_count, 1));
        function
    }

    /// Like [`call`](Self::call), but catches an error, which then takes the result's index.
    pub(crate) fn try_call(&mut self, function: StackIndex) -> Result<StackIndex, StackIndex> {
        let argument_count = self.prepare_call(function);
        let status = lua!(lua_pcall(self, argument_count, 1, 0));
        if status == ffi::LUA_OK { Ok(function) } else { Err(function) }
    }

    #[inline]
    fn prepare_call(&mut self, function: StackIndex) -> c_int {
        assert!(!self.holds_buffer, "the callee may take the buffer too");
        assert!(function.0 > self.argument_count && function.0 <= self.top);
        mem::replace(&mut self.top, function.0) - function.0
    }
}

/// Redis's `pcall`, which gives a script the message of an error table instead of the table.
///
/// It consumes its arguments, so it is only sound as a whole [`NativeFunction`].
pub(super) fn pcall(stack: &mut Stack<'_>) {
    if stack.argument_count() == 0 {
        stack.raise_argument_error(1, "value expected");
    }
    stack.push_boolean(true);
    lua!(lua_insert(stack, 1));
    let status = lua!(lua_pcall(stack, stack.argument_count - 1, ffi::LUA_MULTRET, 0));
    stack.argument_count = 0;
    stack.top = lua!(lua_gettop(stack));
    if status == ffi::LUA_OK {
        return;
    }
    stack.reserve(1);
    lua!(lua_pushboolean(stack, 0));
    lua!(lua_replace(stack, 1));
    let error = StackIndex(stack.top);
    if stack.get_value(error) == Value::Table {
        stack.record_push();
        lua!(lua_getfield_(stack, error.0, c"err".as_ptr()));
        // As in Redis, a field that is not a string remains as a third result.
        if lua!(lua_isstring(stack, -1)) != 0 {
            stack.record_pop(1);
            lua!(lua_replace(stack, error.0));
        }
    }
}

unsafe extern "C-unwind" fn call_native(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: `bind_upvalue` stored a `NativeFunction`, and Lua runs only inside `Vm::enter`.
    unsafe {
        let function = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        with_stack(state, mem::transmute::<*mut c_void, NativeFunction>(function))
    }
}

unsafe extern "C-unwind" fn call_guarded(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: `push_guarded` stored the guard and a C function that uses no upvalues.
    unsafe {
        let pushed_count = call_native(state);
        assert!(pushed_count == 0, "a guard has no results");
        let builtin = ffi::lua_tocfunction(state, StackIndex::UPVALUE.0);
        builtin.expect("push_guarded checked it")(state)
    }
}
