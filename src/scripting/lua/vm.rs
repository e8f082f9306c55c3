//! One interpreter, and the calls between it and Rust.
//!
//! ```text
//!   Vm::enter ── lua_pcall ──> body ──> script ──┬─> a native function ──> ScriptHost::call
//!       ^                                        └─> count hook ──> ScriptHost::get_stop_reason
//!       └─────── ScriptError <── record_error <── any error that the script did not catch
//! ```
//!
//! Lua's callbacks carry no pointer of ours, so they find the [`CallContext`] in a thread-local.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_int;
use std::mem;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use mlua::ffi;

use super::allocator::{DEFAULT_COLLECTOR_PERCENT, Heap, reallocate};
use super::{Body, CallContext, RegistryRef, ScriptError, Stack, StackIndex};

/// Bytes of the thread's stack that recursive native functions may use. Lua limits its own.
const MAX_NATIVE_STACK_BYTES: usize = 1 << 20;
const INSTRUCTIONS_PER_HOOK: c_int = 1000;
/// A larger output buffer is freed after use.
const MAX_RETAINED_BUFFER_BYTES: usize = 64 << 10;

/// What a running script needs from its caller.
pub(crate) trait ScriptHost {
    /// Polled while the script runs. Once it has returned a reason, it must keep returning it.
    fn get_stop_reason(&mut self) -> Option<&'static str>;

    /// Must not call Lua functions.
    fn call(&mut self, function: HostFunction, stack: &mut Stack<'_>);
}

/// The functions of the `redis` table that depend on who is running the script.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HostFunction {
    Call,
    ProtectedCall,
    SetProtocol,
    SetReplication,
    CheckPermission,
    RegisterFunction,
}

thread_local! {
    static CURRENT_CONTEXT: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Vm {
    state: *mut ffi::lua_State,
    /// The allocator has its address.
    heap: Rc<Heap>,
    record_error: RegistryRef,
    run_body: RegistryRef,
    is_entered: Cell<bool>,
    random_state: Cell<u64>,
    buffer: UnsafeCell<Vec<u8>>,
}

impl Vm {
    pub(super) fn new(seed: u64) -> Self {
        let heap = Rc::new(Heap::default());
        // SAFETY: the heap outlives the state. A new state is far below the memory limit, so
        // nothing here raises an error.
        let (state, [record_error, run_body]) = unsafe {
            let state = ffi::lua_newstate(reallocate, Rc::as_ptr(&heap).cast_mut().cast());
            assert!(!state.is_null(), "out of memory for a Lua interpreter");
            heap.attach(state);
            use ffi::{luaopen_base, luaopen_math, luaopen_os, luaopen_string, luaopen_table};
            for open in [luaopen_base, luaopen_table, luaopen_string, luaopen_math, luaopen_os] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            let references = [record_error, run_body].map(|function| {
                ffi::lua_pushcfunction(state, function);
                RegistryRef(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX))
            });
            set_hook(state, INSTRUCTIONS_PER_HOOK);
            (state, references)
        };
        Self {
            state,
            heap,
            record_error,
            run_body,
            is_entered: Cell::new(false),
            random_state: Cell::new(seed),
            buffer: UnsafeCell::default(),
        }
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.heap.used_bytes()
    }

    /// Runs `body`, and catches the Lua error that it may raise.
    #[inline]
    pub fn enter<T, F: FnOnce(&mut Stack<'_>) -> T>(&self, body: F) -> Result<T, ScriptError> {
        const { assert!(!mem::needs_drop::<F>(), "a longjmp would skip the destructor") };
        let mut body = Some(body);
        let mut output = None;
        let error = self.call_protected(&mut |stack| output = body.take().map(|body| body(stack)));
        output.ok_or_else(|| error.expect("only an error keeps the body from returning"))
    }

    /// Runs `call`, in which scripts can use `host`. Then passes its result to `finish`.
    #[inline]
    pub(crate) fn enter_with_host<H: ScriptHost, T>(
        &self,
        host: &mut H,
        call: impl FnOnce(&mut Stack<'_>) -> StackIndex,
        finish: impl FnOnce(&mut Stack<'_>, &mut H, StackIndex) -> T,
    ) -> Result<T, ScriptError> {
        self.enter(|stack| {
            let pointer: NonNull<dyn ScriptHost + '_> = NonNull::from(&mut *host);
            // SAFETY: only the lifetime changes. The context ends before the borrow of `host` does.
            let pointer = unsafe {
                mem::transmute::<NonNull<dyn ScriptHost + '_>, NonNull<dyn ScriptHost>>(pointer)
            };
            stack.context.host.set(Some(pointer));
            let result = call(stack);
            stack.context.host.set(None);
            finish(stack, host, result)
        })
    }

    fn call_protected(&self, body: Body<'_>) -> Option<ScriptError> {
        if self.is_entered.replace(true) {
            return Some(ScriptError::new("a script is running already"));
        }
        let context = CallContext {
            vm: self,
            body: Cell::new(Some(body)),
            host: Cell::new(None),
            error: Cell::new(None),
            is_stopping: Cell::new(false),
            needs_reset: Cell::new(false),
        };
        let outer_context = CURRENT_CONTEXT.replace(ptr::from_ref(&context).cast());
        // SAFETY: the stack is empty before and after, and no error leaves `lua_pcall`.
        let status = unsafe {
            ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, self.record_error.0);
            ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, self.run_body.0);
            let status = ffi::lua_pcall(self.state, 0, 0, 1);
            ffi::lua_settop(self.state, 0);
            status
        };
        CURRENT_CONTEXT.set(outer_context);
        if context.needs_reset.get() {
            self.reset_settings();
        }
        // SAFETY: every frame of the call has ended. One that raised an error did not trim it.
        unsafe { self.trim_buffer() };
        self.is_entered.set(false);
        if status == ffi::LUA_OK {
            return None;
        }
        // Lua calls no handler when it is out of memory, or when the handler itself has failed.
        match (status, context.error.take()) {
            (ffi::LUA_ERRRUN, Some(error)) => Some(error),
            (ffi::LUA_ERRMEM, _) => Some(ScriptError::new("not enough memory")),
            _ => Some(ScriptError::new("error in error handling")),
        }
    }

    /// # Safety
    /// No frame that can still resume has taken the buffer.
    unsafe fn trim_buffer(&self) {
        // SAFETY: guaranteed by the caller.
        let buffer = unsafe { &mut *self.buffer.get() };
        if buffer.capacity() > MAX_RETAINED_BUFFER_BYTES {
            *buffer = Vec::new();
        }
    }

    /// Undoes what one script changed, so that it does not affect the next.
    #[cold]
    fn reset_settings(&self) {
        // SAFETY: these calls only store numbers.
        unsafe {
            set_hook(self.state, INSTRUCTIONS_PER_HOOK);
            ffi::lua_gc(self.state, ffi::LUA_GCSETPAUSE, DEFAULT_COLLECTOR_PERCENT);
            ffi::lua_gc(self.state, ffi::LUA_GCSETSTEPMUL, DEFAULT_COLLECTOR_PERCENT);
            ffi::lua_gc(self.state, ffi::LUA_GCRESTART, 0);
        }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: nothing is running, and without userdata there are no finalizers to run.
        unsafe { ffi::lua_close(self.state) };
    }
}

impl<'a> Stack<'a> {
    #[inline]
    pub(crate) fn call_host(&mut self, function: HostFunction) {
        let Some(mut host) = self.context.host.get() else {
            self.raise_message("no script is running");
        };
        // SAFETY: the host calls no Lua function, so it is entered again only by an error handler,
        // and the frame that raised that error never resumes.
        unsafe { host.as_mut() }.call(function, self);
    }

    /// Raises an error if the host wants the script to stop.
    pub(super) fn check_stop_request(&mut self) {
        let Some(mut host) = self.context.host.get() else { return };
        // SAFETY: as in `call_host`.
        let Some(reason) = unsafe { host.as_mut() }.get_stop_reason() else { return };
        self.context.is_stopping.set(true);
        self.request_reset();
        // A `pcall` catches this error, but the next instruction after it raises another.
        // SAFETY: a hook may be set at any time, even from within one.
        unsafe { set_hook(self.state, 1) };
        self.raise_error_table(reason);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.context.is_stopping.get()
    }

    /// Has the hook and the collector's settings reset when the script ends.
    pub(super) fn request_reset(&self) {
        self.context.needs_reset.set(true);
    }

    pub(super) fn collect_garbage(&mut self) {
        lua!(lua_gc(self, ffi::LUA_GCCOLLECT, 0));
    }

    /// Returns the interpreter's output buffer, empty. Unlike a local `Vec`, an error cannot leak it.
    pub(crate) fn take_buffer(&mut self) -> &'a mut Vec<u8> {
        assert!(!mem::replace(&mut self.holds_buffer, true));
        // SAFETY: a frame takes the buffer once, and then calls no function (`prepare_call`). An
        // error handler may take it again, but the frame that raised the error never resumes.
        let buffer = unsafe { &mut *self.context.vm.buffer.get() };
        buffer.clear();
        buffer
    }

    /// The context lives on the thread's stack, so its address tells how far that has grown since.
    #[inline]
    pub(crate) fn is_too_deep(&self) -> bool {
        let local = 0u8;
        let used_bytes = ptr::from_ref(self.context).addr().abs_diff(ptr::from_ref(&local).addr());
        used_bytes > MAX_NATIVE_STACK_BYTES
    }

    /// The state of `math.random`.
    pub(crate) fn random_state(&self) -> &'a Cell<u64> {
        &self.context.vm.random_state
    }
}

/// Runs `function` on the current frame, and returns the number of its results.
///
/// # Safety
/// `state` has just called into Rust, inside [`Vm::enter`].
#[inline]
pub(super) unsafe fn with_stack(
    state: *mut ffi::lua_State,
    function: impl FnOnce(&mut Stack<'_>),
) -> c_int {
    // SAFETY: the context outlives every call that is made inside `enter`.
    let mut stack = unsafe { Stack::new(state, &*CURRENT_CONTEXT.get().cast()) };
    function(&mut stack);
    if stack.holds_buffer {
        // SAFETY: the function that borrowed the buffer has returned.
        unsafe { stack.context.vm.trim_buffer() };
    }
    stack.pushed_count() as c_int
}

/// # Safety
/// `state` is a live thread. Coroutines that it creates later inherit the hook.
unsafe fn set_hook(state: *mut ffi::lua_State, instruction_count: c_int) {
    // SAFETY: guaranteed by the caller.
    unsafe { ffi::lua_sethook(state, Some(count_hook), ffi::LUA_MASKCOUNT, instruction_count) };
}

unsafe extern "C-unwind" fn count_hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua runs only inside `enter`.
    unsafe { with_stack(state, |stack| stack.check_stop_request()) };
}

unsafe extern "C-unwind" fn run_body(state: *mut ffi::lua_State) -> c_int {
    let run = |stack: &mut Stack<'_>| {
        if let Some(body) = stack.context.body.take() {
            body(stack);
        }
    };
    // SAFETY: only `enter` calls this.
    unsafe { with_stack(state, run) }
}

/// The error handler. Lua calls it before it unwinds, while the failing line is still known.
unsafe extern "C-unwind" fn record_error(state: *mut ffi::lua_State) -> c_int {
    let record = |stack: &mut Stack<'_>| {
        let error = stack.read_raised_error(stack.argument(1));
        stack.context.error.set(Some(error));
        stack.push_copy(stack.argument(1));
    };
    // SAFETY: only `enter` installs this handler.
    unsafe { with_stack(state, record) }
}
