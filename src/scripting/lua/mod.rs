//! Lua 5.1 behind a safe interface. It knows nothing of keys, clients or commands.

/// Calls a function of Lua's C API on the state of a [`Stack`].
macro_rules! lua {
    ($function:ident($stack:ident $(, $argument:expr)*)) => {
        // SAFETY: the state is running this frame. The introduction of `stack.rs` has the rest.
        unsafe { mlua::ffi::$function($stack.state $(, $argument)*) }
    };
}

mod allocator;
mod calls;
mod errors;
mod guards;
mod internals;
mod long_brackets;
mod read_only;
mod sandbox;
mod stack;
mod string_table;
mod tables;
mod vm;

use std::cell::Cell;
use std::ptr::NonNull;

pub use calls::MAX_CHUNK_LEN;
pub(crate) use calls::{LuaLibrary, NativeFunction};
pub(crate) use errors::ScriptError;
pub use sandbox::Sandbox;
pub(crate) use stack::StackIndex;
pub use stack::{RegistryRef, Stack, Value};
use vm::Vm;
pub(crate) use vm::{HostFunction, ScriptHost};

type Body<'a> = &'a mut dyn FnMut(&mut Stack<'_>);

/// The state of one call from Rust into Lua. It is shared by [`Vm`], which calls Lua, and by the
/// [`Stack`] of each native function that Lua calls back.
struct CallContext<'a> {
    vm: &'a Vm,
    body: Cell<Option<Body<'a>>>,
    /// Not a `RefCell`, since a `longjmp` would skip the end of its borrow.
    host: Cell<Option<NonNull<dyn ScriptHost + 'a>>>,
    error: Cell<Option<ScriptError>>,
    is_stopping: Cell<bool>,
    /// The hook or the collector's settings have been changed.
    needs_reset: Cell<bool>,
}
