//! The allocator of one interpreter. It has its own count and its own limit, and bypasses the count
//! that `maxmemory` is compared with, so Lua's garbage neither evicts keys nor makes writes fail.
//!
//! A step of Lua's collector does a fixed amount of work, so it falls behind a script that allocates
//! large objects, and Lua 5.1 does not collect when an allocation fails. So that garbage does not
//! reach the limit, the allocator makes the next step finish its cycle when the heap has grown far.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use mlua::ffi;

use super::internals::{GlobalState, Thread};
use crate::os::heap::UNCOUNTED;

/// Bytes that one interpreter may hold, garbage included.
pub(crate) const MAX_MEMORY: usize = 1 << 30;

/// Lua's objects hold nothing wider than a pointer or a double.
const ALIGNMENT: usize = 8;

/// Lua's default for the collector's pause and for its step multiplier.
pub(crate) const DEFAULT_COLLECTOR_PERCENT: c_int = 200;

/// The collector's threshold after `LUA_GCSTOP`.
const STOPPED_THRESHOLD: usize = usize::MAX - 2;

/// Returns the heap size that forces a collection: a quarter of the way from `live_bytes` to the limit.
const fn get_collection_trigger(live_bytes: usize) -> usize {
    live_bytes + MAX_MEMORY.saturating_sub(live_bytes) / 4
}

/// The memory of one interpreter.
#[derive(Default)]
pub(crate) struct Heap {
    used_bytes: Cell<usize>,
    /// Null until the interpreter has been created.
    global: Cell<*mut GlobalState>,
    is_collection_forced: Cell<bool>,
}

impl Heap {
    /// # Safety
    /// `state` is live, and is the only interpreter that allocates from this heap.
    pub unsafe fn attach(&self, state: *mut ffi::lua_State) {
        // SAFETY: guaranteed by the caller.
        self.global.set(unsafe { (*state.cast::<Thread>()).global });
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    /// Forces a collection at Lua's next safe point, or makes it incremental again after one.
    #[cold]
    fn adjust_collector(&self) {
        let global = self.global.get();
        // SAFETY: a heap this large has been attached, and its interpreter is allocating. Only
        // numbers are stored, which `lua_gc` also changes at any time.
        unsafe {
            // A stopped collector stays stopped: the compiler is not safe without that.
            if self.used_bytes() > get_collection_trigger((*global).live_bytes)
                && (*global).threshold_bytes != STOPPED_THRESHOLD
            {
                (*global).threshold_bytes = 0;
                (*global).step_percent = 0;
                self.is_collection_forced.set(true);
            } else if self.is_collection_forced.replace(false) {
                (*global).step_percent = DEFAULT_COLLECTOR_PERCENT;
            }
        }
    }
}

/// A `lua_Alloc`: allocates, resizes or frees `block`. A null result makes Lua raise a memory error.
///
/// # Safety
/// `heap` points to a [`Heap`]. `block` is null with an `old_size` of 0, or was returned
/// by this function for `old_size` bytes.
pub unsafe extern "C" fn reallocate(
    heap: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: guaranteed by the caller.
    let heap = unsafe { &*heap.cast::<Heap>() };
    let other_bytes = heap.used_bytes() - old_size;
    if new_size > MAX_MEMORY - other_bytes {
        return ptr::null_mut();
    }
    // SAFETY: both sizes are within `MAX_MEMORY`, and no request is for 0 bytes.
    let new_block = unsafe {
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
        match (block.is_null(), new_size) {
            (true, 0) => ptr::null_mut(),
            (true, _) => UNCOUNTED.alloc(layout(new_size)),
            (false, 0) => {
                UNCOUNTED.dealloc(block.cast(), layout(old_size));
                ptr::null_mut()
            }
            (false, _) => UNCOUNTED.realloc(block.cast(), layout(old_size), new_size),
        }
    };
    if new_size == 0 || !new_block.is_null() {
        heap.used_bytes.set(other_bytes + new_size);
    }
    if new_size > old_size
        && (heap.used_bytes() > get_collection_trigger(0) || heap.is_collection_forced.get())
    {
        heap.adjust_collector();
    }
    new_block.cast()
}
