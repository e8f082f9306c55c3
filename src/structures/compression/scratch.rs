//! The decompressed copies that the running command has borrowed.
//!
//! A read of a compressed block returns an ordinary reference to a copy that is kept here, so code
//! that reads values need not know about compression. A copy stays until it is released, which is
//! `unsafe`. The keyspace does that where it has an exclusive borrow, such as after each command.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::codec::DECOMPRESSED_BYTES_PER_COST_UNIT;
use crate::os::client_memory::TrackedBytes;

struct Slot {
    /// The address of the frame, or 0 once that has been freed.
    frame_address: usize,
    /// From a box. It is a pointer so that moving the slot leaves references to the copy valid.
    copy: NonNull<dyn Any>,
    /// A copy is client memory, so a read causes no eviction.
    _memory: TrackedBytes,
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and whoever drops a slot knows it is not borrowed.
        drop(unsafe { Box::from_raw(self.copy.as_ptr()) });
    }
}

/// Copies that have been taken from the thread's list.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Slot>);

impl Scratch {
    /// Frees up to `budget` copies, subtracts them from it, and returns whether all are freed.
    pub(crate) fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        let freed_count = self.0.len().min(*budget);
        self.0.truncate(self.0.len() - freed_count);
        *budget -= freed_count;
        self.0.is_empty()
    }
}

thread_local! {
    // Without a destructor, reaching a thread-local costs as little as reaching a static.
    static SLOTS: ManuallyDrop<RefCell<Vec<Slot>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static IS_IN_USE: Cell<bool> = const { Cell::new(false) };
    static UNCHARGED_BYTES: Cell<usize> = const { Cell::new(0) };
}

fn with_slots<R>(action: impl FnOnce(&mut Vec<Slot>) -> R) -> R {
    SLOTS.with(|slots| action(&mut slots.borrow_mut()))
}

/// Whether there may be a copy to release.
#[inline(always)]
pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.get()
}

/// The budget units of the copies made since the last call, or since the list was replaced.
pub(crate) fn take_decompression_cost() -> usize {
    UNCHARGED_BYTES.take() / DECOMPRESSED_BYTES_PER_COST_UNIT
}

/// The copy of `frame`, if it is in slot `index`.
#[inline]
pub(super) fn find_copy<T: Any>(frame: &[u8], index: u32) -> Option<&T> {
    let copy = with_slots(|slots| {
        let slot = slots.get(index as usize)?;
        (slot.frame_address == frame.as_ptr().addr()).then_some(slot.copy)
    })?;
    // SAFETY: the callers of `replace` and `run_scoped` guarantee that a copy outlives its borrows.
    unsafe { copy.as_ref() }.downcast_ref()
}

/// Stores `copy`, which takes `copy_bytes`, and returns the index of its slot.
pub(super) fn insert_copy(frame: &[u8], copy: Box<dyn Any>, copy_bytes: usize) -> u32 {
    let memory = TrackedBytes::default();
    memory.set_bytes(copy_bytes);
    let copy = NonNull::from(Box::leak(copy));
    IS_IN_USE.set(true);
    UNCHARGED_BYTES.set(UNCHARGED_BYTES.get() + copy_bytes);
    with_slots(|slots| {
        slots.push(Slot { frame_address: frame.as_ptr().addr(), copy, _memory: memory });
        (slots.len() - 1) as u32
    })
}

/// Keeps a later frame at the address of `frame` from matching slot `index`.
pub(super) fn invalidate_copy(frame: &[u8], index: u32) {
    with_slots(|slots| {
        if let Some(slot) = slots.get_mut(index as usize)
            && slot.frame_address == frame.as_ptr().addr()
        {
            slot.frame_address = 0;
        }
    });
}

/// Makes `scratch` the thread's list of copies, and returns the previous one.
///
/// # Safety
/// The result is not dropped or freed while a value that was read since it was installed is borrowed.
pub(crate) unsafe fn replace(scratch: Scratch) -> Scratch {
    IS_IN_USE.set(!scratch.0.is_empty());
    UNCHARGED_BYTES.set(0);
    Scratch(with_slots(|slots| std::mem::replace(slots, scratch.0)))
}

/// Runs `action`, and frees the copies that it made.
///
/// # Safety
/// No borrow of a value that `action` reads outlives it.
pub(crate) unsafe fn run_scoped<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: the outer list is restored, and the caller guarantees the rest.
    unsafe {
        let outer = replace(Scratch::default());
        let result = action();
        drop(replace(outer));
        result
    }
}
