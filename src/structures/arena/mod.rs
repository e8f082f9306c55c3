//! The allocator behind every key and value.
//!
//! ```text
//! class 36:  page -> [header| 36 | 36 | free | 36 | ...  untouched ]   64 KB, aligned to its size
//! class 38:  page -> [header| 38 | free | 38 | ...                 ]
//! ```
//!
//! A general allocator rounds a 36-byte entry up to 48 and can never move it. This one has sixteen
//! size classes for each doubling, so it wastes 3% on average, and it keeps no header per block:
//! the owner knows the size, and the page is found by masking the address. Owners also let their
//! blocks be moved ([`relocate`]), which is how pages that deletions left nearly empty are returned
//! to the OS (active defrag).
//!
//! The cost is that callers must remember sizes, and that blocks belong to one thread.

#![allow(unsafe_code)]

mod class;
mod pool;

use std::alloc::{self, GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::os::{CACHE_LINE, heap, pages};
use class::{ClassLayout, SizeClass};
use pool::PagePool;

/// Larger blocks come from the heap, where they already have pages nearly to themselves.
pub(crate) const MAX_BLOCK_SIZE: usize = if cfg!(feature = "memcheck") { 0 } else { 64 << 10 };

/// A block of this size always covers a page of 4 KB.
const MIN_DISCARD_SIZE: usize = 8 << 10;

const CLASS_COUNT: usize = ClassLayout::for_size(64 << 10).index + 1;

struct Arena {
    classes: [SizeClass; CLASS_COUNT],
    pool: PagePool,
    used_bytes: usize,
    allocation_count: u64,
    low_memory_mode: bool,
}

impl Arena {
    const fn new() -> Self {
        Self {
            classes: [const { SizeClass::new() }; CLASS_COUNT],
            pool: PagePool::new(),
            used_bytes: 0,
            allocation_count: 0,
            low_memory_mode: false,
        }
    }
}

thread_local! {
    // Without a destructor, reaching a thread-local costs as little as reaching a static.
    static ARENA: ManuallyDrop<UnsafeCell<Arena>> =
        const { ManuallyDrop::new(UnsafeCell::new(Arena::new())) };
}

#[inline(always)]
fn with_arena<R>(action: impl FnOnce(&mut Arena) -> R) -> R {
    // SAFETY: the arena is this thread's, and no `action` in this module calls `with_arena` again.
    ARENA.with(|arena| action(unsafe { &mut *arena.get() }))
}

fn heap_layout(size: usize) -> Layout {
    // A block is as aligned as its size, up to a cache line, wherever it comes from.
    let align = 1 << size.trailing_zeros().min(CACHE_LINE.ilog2());
    Layout::from_size_align(size, align).expect("a block is smaller than the address space")
}

/// The size of the block that a request for `size` bytes receives. `size` is not zero.
#[inline]
pub fn block_size(size: usize) -> usize {
    if size > MAX_BLOCK_SIZE { size } else { ClassLayout::for_size(size).block_size }
}

/// Uninitialised memory, aligned to the largest power of two that divides `size`, up to 64.
#[inline]
pub(crate) fn allocate(size: usize) -> NonNull<u8> {
    assert!(size > 0);
    if size > MAX_BLOCK_SIZE {
        let layout = heap_layout(size);
        // SAFETY: the size is not zero.
        let block = unsafe { heap::Allocator.alloc(layout) };
        return NonNull::new(block).unwrap_or_else(|| alloc::handle_alloc_error(layout));
    }
    let class_layout = ClassLayout::for_size(size);
    with_arena(|arena| {
        arena.used_bytes += class_layout.block_size;
        arena.allocation_count += 1;
        arena.classes[class_layout.index].allocate(class_layout, &mut arena.pool)
    })
}

/// # Safety
/// `block` came from [`allocate`] on this thread, for a size with the same [`block_size`], and is
/// not used again.
#[inline]
pub unsafe fn free(block: NonNull<u8>, size: usize) {
    if size >= MIN_DISCARD_SIZE && with_arena(|arena| arena.low_memory_mode) {
        // SAFETY: the caller no longer uses the block.
        unsafe { pages::discard(block, size) };
    }
    if size > MAX_BLOCK_SIZE {
        // SAFETY: guaranteed by the caller.
        return unsafe { heap::Allocator.dealloc(block.as_ptr(), heap_layout(size)) };
    }
    let class_layout = ClassLayout::for_size(size);
    with_arena(|arena| {
        arena.used_bytes -= class_layout.block_size;
        // SAFETY: guaranteed by the caller.
        unsafe { arena.classes[class_layout.index].free(block, class_layout, &mut arena.pool) }
    });
}

/// Resizes a block, preserving its first `copy_len` bytes.
///
/// # Safety
/// As for [`free`]; and `copy_len` is at most both sizes.
#[inline]
pub unsafe fn resize(
    block: NonNull<u8>,
    size: usize,
    new_size: usize,
    copy_len: usize,
) -> NonNull<u8> {
    if block_size(size) == block_size(new_size) {
        return block;
    }
    // SAFETY: guaranteed by the caller.
    unsafe { move_block(block, size, new_size, copy_len) }
}

/// Moves a block if its page is sparse, and returns its current address.
///
/// # Safety
/// As for [`free`].
#[inline]
pub(crate) unsafe fn relocate(block: NonNull<u8>, size: usize) -> NonNull<u8> {
    if size > MAX_BLOCK_SIZE {
        return block;
    }
    let class_layout = ClassLayout::for_size(size);
    // The cached block may be in a page under evacuation, and the old block always is.
    let flush_cached_block = || {
        with_arena(|arena| arena.classes[class_layout.index].flush_cached_block(&mut arena.pool))
    };
    flush_cached_block();
    // SAFETY: guaranteed by the caller.
    unsafe {
        if !with_arena(|arena| {
            arena.classes[class_layout.index].should_relocate(block, class_layout)
        }) {
            return block;
        }
        let moved = move_block(block, size, size, size);
        flush_cached_block();
        moved
    }
}

unsafe fn move_block(
    block: NonNull<u8>,
    size: usize,
    new_size: usize,
    copy_len: usize,
) -> NonNull<u8> {
    let moved = allocate(new_size);
    // SAFETY: the blocks are distinct, both hold `copy_len` bytes, and the caller no longer uses
    // the old one.
    unsafe {
        moved.copy_from_nonoverlapping(block, copy_len);
        free(block, size);
    }
    moved
}

/// In low-memory mode, the arena returns a large block's pages to the OS as soon as the block is
/// freed. Otherwise they stay resident for the next block of that size, which over many size
/// classes totals tens of megabytes. The cost is a page fault for each page on reuse.
pub(crate) fn set_low_memory_mode(low_memory_mode: bool) {
    with_arena(|arena| arena.low_memory_mode = low_memory_mode);
}

/// Has the next defrag pass move the blocks of classes that have only a few sparse pages into new
/// ones. Returns the bytes that it would reclaim. Over all classes they can be megabytes.
pub fn evacuate_sparse_pages() -> usize {
    with_arena(|Arena { classes, pool, .. }| {
        classes.iter_mut().map(|class| class.evacuate_sparse_pages(pool)).sum()
    })
}

/// Has [`purge_pages`] return the unused end of each class's current page too, once.
pub fn request_tail_purge() {
    with_arena(|arena| arena.classes.iter_mut().for_each(|class| class.should_discard_tail = true));
}

/// Ends a defrag pass, in which every block was passed to [`relocate`].
pub fn finish_defrag() {
    with_arena(|arena| arena.classes.iter_mut().for_each(SizeClass::cancel_evacuation));
}

/// Returns about `budget` bytes of empty pages to the OS, and returns whether more remain.
pub fn purge_pages(mut budget: usize) -> bool {
    with_arena(|arena| {
        for class in &mut arena.classes {
            class.return_empty_page(&mut arena.pool);
            if std::mem::take(&mut class.should_discard_tail) {
                budget = budget.saturating_sub(class.discard_unused_tail());
                if budget == 0 {
                    return true;
                }
            }
        }
        arena.pool.purge_pages(budget)
    })
}

/// Unmaps all of this thread's pages, unless a block is still in use.
pub(crate) fn release_if_unused() {
    with_arena(|arena| {
        if arena.used_bytes == 0 {
            // SAFETY: no block is in use, and the size classes are dropped with the pool.
            unsafe { std::mem::replace(arena, Arena::new()).pool.unmap_regions() };
        }
    });
}

/// Bytes in blocks that are in use.
#[inline]
pub fn used_bytes() -> usize {
    with_arena(|arena| arena.used_bytes)
}

/// Sets the count that [`used_bytes`] returns, and returns the previous one.
pub(crate) fn replace_used_bytes(bytes: usize) -> usize {
    with_arena(|arena| std::mem::replace(&mut arena.used_bytes, bytes))
}

/// The number of blocks that this thread has allocated.
pub fn allocation_count() -> u64 {
    with_arena(|arena| arena.allocation_count)
}

/// Memory that is resident without being used.
#[derive(Clone, Copy, Debug)]
pub struct Fragmentation {
    /// Free blocks in partially used pages, which [`relocate`] can reclaim.
    pub fragmented_bytes: usize,
    /// Empty pages, which [`purge_pages`] can return to the OS.
    pub empty_page_bytes: usize,
}

pub fn get_fragmentation() -> Fragmentation {
    with_arena(|arena| Fragmentation {
        fragmented_bytes: arena.classes.iter().map(SizeClass::fragmented_bytes).sum(),
        empty_page_bytes: arena.pool.resident_bytes(),
    })
}
