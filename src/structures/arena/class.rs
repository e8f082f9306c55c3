//! The pages of one block size.

use std::ptr::{self, NonNull};

use super::pool::{MIN_PAGE_SIZE, PagePool};
use crate::os::{CACHE_LINE, pages};

/// In a class with more partial pages than this, defrag fills some of them from the others.
const MAX_COMPACTED_PAGES: usize = 4;

/// A size class and the pages that it uses.
#[derive(Clone, Copy)]
pub(crate) struct ClassLayout {
    pub index: usize,
    pub block_size: usize,
    page_size: usize,
}

impl ClassLayout {
    #[inline(always)]
    pub(crate) const fn for_size(size: usize) -> Self {
        // A free block holds a four-byte link.
        let last = if size < 4 { 3 } else { size - 1 };
        // Sizes go up by 2 as far as 64, by 4 as far as 128, by 8 as far as 256, and so on.
        let step_bits = (last | 32).ilog2() as usize - 4;
        let steps = last >> step_bits;
        // A page holds at least 31 blocks, so its unusable tail stays small.
        let page_size = 1024 << step_bits;
        Self {
            index: steps + (step_bits - 1) * 16,
            block_size: (steps + 1) << step_bits,
            page_size: if page_size < MIN_PAGE_SIZE { MIN_PAGE_SIZE } else { page_size },
        }
    }

    #[inline(always)]
    fn page_of(self, block: NonNull<u8>) -> *mut Page {
        block.as_ptr().map_addr(|address| address & !(self.page_size - 1)).cast()
    }
}

/// The first cache line of a page. Offsets count from its start.
struct Page {
    /// The first free block, each of which holds the offset of the next; 0 ends the list.
    free_list_head: u32,
    /// The offset of the first block that has never been allocated.
    bump_offset: u32,
    used: u32,
    capacity: u32,
    /// Whether defrag has selected the page for evacuation.
    is_evacuating: bool,
    size: usize,
    previous: *mut Page,
    next: *mut Page,
}

const _: () = assert!(size_of::<Page>() <= CACHE_LINE);

impl Page {
    /// The bytes of its free list, if they are worth moving its blocks for, and otherwise 0.
    fn get_reclaimable_bytes(&self, block_size: usize) -> usize {
        let used_bytes = self.used as usize * block_size;
        let free_bytes = self.bump_offset as usize - CACHE_LINE - used_bytes;
        if self.used > 0 && free_bytes >= (4 << 10).max(used_bytes / 4) { free_bytes } else { 0 }
    }
}

/// A doubly linked queue of pages.
struct PageQueue {
    first: *mut Page,
    last: *mut Page,
    len: usize,
    /// Blocks in its pages that are free, and that are used.
    free_blocks: usize,
    used_blocks: usize,
}

impl PageQueue {
    const EMPTY: Self = Self {
        first: ptr::null_mut(),
        last: ptr::null_mut(),
        len: 0,
        free_blocks: 0,
        used_blocks: 0,
    };

    /// # Safety
    /// `page` is live and in no queue.
    unsafe fn push(&mut self, page: *mut Page) {
        // SAFETY: guaranteed by the caller; and queued pages are live.
        let Page { used, capacity, .. } = unsafe {
            (*page).previous = self.last;
            (*page).next = ptr::null_mut();
            *self.last.as_mut().map_or(&mut self.first, |last| &mut last.next) = page;
            page.read()
        };
        self.last = page;
        self.len += 1;
        self.free_blocks += (capacity - used) as usize;
        self.used_blocks += used as usize;
    }

    /// # Safety
    /// `page` is in this queue.
    unsafe fn remove(&mut self, page: *mut Page) {
        // SAFETY: queued pages are live.
        unsafe {
            let Page { previous, next, used, capacity, .. } = *page;
            *previous.as_mut().map_or(&mut self.first, |previous| &mut previous.next) = next;
            *next.as_mut().map_or(&mut self.last, |next| &mut next.previous) = previous;
            self.free_blocks -= (capacity - used) as usize;
            self.used_blocks -= used as usize;
        }
        self.len -= 1;
    }

    fn pop(&mut self) -> Option<*mut Page> {
        let page = NonNull::new(self.first)?.as_ptr();
        // SAFETY: the first page is in the queue.
        unsafe { self.remove(page) };
        Some(page)
    }
}

/// Every page of a class is current, full, or in one of the two queues. A page that becomes empty
/// returns to the pool.
pub(crate) struct SizeClass {
    /// The most recently freed block, which its page still counts as used. An allocation often
    /// follows a free, and then takes this block without reading a page header or free list.
    cached_block: Option<NonNull<u8>>,
    current: *mut Page,
    /// Partially used pages, which are filled before a new page is taken.
    partial: PageQueue,
    /// Pages that defrag is evacuating. Their free blocks are not allocated.
    evacuating: PageQueue,
    page_count: usize,
    block_size: usize,
    /// Whether [`Self::discard_unused_tail`] has been requested.
    pub should_discard_tail: bool,
}

impl SizeClass {
    pub const fn new() -> Self {
        Self {
            cached_block: None,
            current: ptr::null_mut(),
            partial: PageQueue::EMPTY,
            evacuating: PageQueue::EMPTY,
            page_count: 0,
            block_size: 0,
            should_discard_tail: false,
        }
    }

    /// Bytes of free blocks in the queued pages.
    pub fn fragmented_bytes(&self) -> usize {
        (self.partial.free_blocks + self.evacuating.free_blocks) * self.block_size
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self, layout: ClassLayout, pool: &mut PagePool) -> NonNull<u8> {
        self.cached_block.take().unwrap_or_else(|| self.allocate_from_page(layout, pool))
    }

    /// # Safety
    /// `block` is a live block of this class.
    #[inline(always)]
    pub unsafe fn free(&mut self, block: NonNull<u8>, layout: ClassLayout, pool: &mut PagePool) {
        if let Some(older) = self.cached_block.replace(block) {
            // SAFETY: it was live when it was cached.
            unsafe { self.free_to_page(older, layout, pool) }
        }
    }

    pub(crate) fn flush_cached_block(&mut self, pool: &mut PagePool) {
        if let Some(block) = self.cached_block.take() {
            // SAFETY: it was live when it was cached.
            unsafe { self.free_to_page(block, ClassLayout::for_size(self.block_size), pool) }
        }
    }

    #[inline(always)]
    fn allocate_from_page(&mut self, layout: ClassLayout, pool: &mut PagePool) -> NonNull<u8> {
        // SAFETY: `current` is a live, non-full page after the check, so there is a block in its
        // free list or at its bump offset, and both lie inside the page.
        unsafe {
            if self.current.is_null() || (*self.current).used == (*self.current).capacity {
                self.replace_current_page(layout, pool);
            }
            let start = NonNull::new_unchecked(self.current.cast::<u8>());
            let page = &mut *self.current;
            page.used += 1;
            if page.free_list_head == 0 {
                let block = start.add(page.bump_offset as usize);
                page.bump_offset += layout.block_size as u32;
                return block;
            }
            let block = start.add(page.free_list_head as usize);
            page.free_list_head = block.cast::<u32>().read_unaligned();
            block
        }
    }

    /// Replaces the current page with the longest-queued partial page, which has had the most time
    /// to accumulate free blocks, or else with a new page.
    #[cold]
    fn replace_current_page(&mut self, layout: ClassLayout, pool: &mut PagePool) {
        if let Some(page) = self.partial.pop() {
            self.current = page;
            return;
        }
        self.block_size = layout.block_size;
        let (start, resident) = pool.allocate_page(layout.page_size);
        // A class that has filled a few pages will fill this one too.
        if !resident && self.page_count >= 4 && layout.page_size == MIN_PAGE_SIZE {
            pages::populate(start, layout.page_size);
        }
        self.page_count += 1;
        self.current = start.as_ptr().cast();
        let page = Page {
            free_list_head: 0,
            bump_offset: CACHE_LINE as u32,
            used: 0,
            capacity: ((layout.page_size - CACHE_LINE) / layout.block_size) as u32,
            is_evacuating: false,
            size: layout.page_size,
            previous: ptr::null_mut(),
            next: ptr::null_mut(),
        };
        // SAFETY: the pool returned a whole, aligned page.
        unsafe { self.current.write(page) };
    }

    /// # Safety
    /// `block` is a live block of this class.
    #[inline(always)]
    unsafe fn free_to_page(
        &mut self,
        block: NonNull<u8>,
        layout: ClassLayout,
        pool: &mut PagePool,
    ) {
        let page = layout.page_of(block);
        // SAFETY: a live block lies in a live page, and is large enough for a link.
        unsafe {
            block.cast::<u32>().write_unaligned((*page).free_list_head);
            (*page).free_list_head = (block.addr().get() - page.addr()) as u32;
            (*page).used -= 1;
            if page == self.current {
                return;
            }
            if (*page).used + 1 == (*page).capacity {
                return self.partial.push(page);
            }
            let queue =
                if (*page).is_evacuating { &mut self.evacuating } else { &mut self.partial };
            queue.free_blocks += 1;
            queue.used_blocks -= 1;
            if (*page).used == 0 {
                queue.remove(page);
                self.return_to_pool(page, pool);
            }
        }
    }

    /// Whether the page of `block` is to be evacuated. That is decided when defrag first reaches
    /// the page: it is if it has at least half the average number of free blocks, and the other
    /// pages have capacity for its blocks.
    ///
    /// # Safety
    /// `block` is a live block of this class.
    #[inline]
    pub(crate) unsafe fn should_relocate(
        &mut self,
        block: NonNull<u8>,
        layout: ClassLayout,
    ) -> bool {
        let page = layout.page_of(block);
        // SAFETY: a live block lies in a live page, which is queued unless it is current or full.
        unsafe {
            let Page { used, capacity, is_evacuating, .. } = *page;
            let free = (capacity - used) as usize;
            if is_evacuating || page == self.current || free == 0 {
                return is_evacuating;
            }
            if 2 * free * self.partial.len >= self.partial.free_blocks
                && self.partial.free_blocks >= self.evacuating.used_blocks + capacity as usize
            {
                self.partial.remove(page);
                self.evacuating.push(page);
                (*page).is_evacuating = true;
            }
            (*page).is_evacuating
        }
    }

    /// Selects the sparse pages of a small class for evacuation, the current one included, though
    /// no other page has capacity for their blocks. Returns the bytes that this would reclaim.
    pub(crate) fn evacuate_sparse_pages(&mut self, pool: &mut PagePool) -> usize {
        self.flush_cached_block(pool);
        if self.partial.len > MAX_COMPACTED_PAGES {
            return 0;
        }
        let mut reclaimable_bytes = 0;
        // SAFETY: `current` and queued pages are live, and each is pushed while it is in no queue.
        unsafe {
            if self
                .current
                .as_ref()
                .is_some_and(|page| page.get_reclaimable_bytes(self.block_size) > 0)
            {
                self.partial.push(std::mem::replace(&mut self.current, ptr::null_mut()));
            }
            for _ in 0..self.partial.len {
                let page =
                    self.partial.pop().expect("each iteration leaves the other pages queued");
                let page_bytes = (*page).get_reclaimable_bytes(self.block_size);
                reclaimable_bytes += page_bytes;
                (*page).is_evacuating = page_bytes > 0;
                if page_bytes > 0 {
                    self.evacuating.push(page);
                } else {
                    self.partial.push(page);
                }
            }
        }
        reclaimable_bytes
    }

    /// Returns the never allocated end of the current page to the OS, and returns its length. It is
    /// resident if the page has served another class before.
    pub(crate) fn discard_unused_tail(&mut self) -> usize {
        let Some(start) = NonNull::new(self.current) else { return 0 };
        // SAFETY: `current` is a live page, and has no block from its bump offset to its end.
        unsafe {
            let Page { bump_offset, size, .. } = start.read();
            let tail_len = size - bump_offset as usize;
            pages::discard(start.cast::<u8>().add(bump_offset as usize), tail_len);
            tail_len
        }
    }

    /// Returns the pages that defrag did not finish evacuating to the partial queue.
    pub(crate) fn cancel_evacuation(&mut self) {
        while let Some(page) = self.evacuating.pop() {
            // SAFETY: the page is live, and has just left its queue.
            unsafe {
                (*page).is_evacuating = false;
                self.partial.push(page);
            }
        }
    }

    pub(crate) fn return_empty_page(&mut self, pool: &mut PagePool) {
        self.flush_cached_block(pool);
        // SAFETY: `current` is a live page, and is set to null before it returns to the pool.
        unsafe {
            if !self.current.is_null() && (*self.current).used == 0 {
                let page = std::mem::replace(&mut self.current, ptr::null_mut());
                self.return_to_pool(page, pool);
            }
        }
    }

    unsafe fn return_to_pool(&mut self, page: *mut Page, pool: &mut PagePool) {
        self.page_count -= 1;
        // SAFETY: the caller passes a live, empty page that nothing points to.
        unsafe { pool.free_page(NonNull::new_unchecked(page.cast()), (*page).size) };
    }
}
