//! Empty pages, shared by all size classes.

use std::ptr::NonNull;

use crate::os::pages;

pub(crate) const MIN_PAGE_SIZE: usize = pages::MAP_GRANULARITY;
const PAGE_SIZE_COUNT: usize = 6;
const MAX_PAGE_SIZE: usize = MIN_PAGE_SIZE << (PAGE_SIZE_COUNT - 1);

/// Address space is reserved in regions of this size and unmapped only whole: holes would split
/// the mapping, and the kernel limits the number of mappings per process.
const REGION_SIZE: usize = 32 << 20;

/// The empty pages of one size.
struct FreePageList {
    resident: Vec<NonNull<u8>>,
    discarded: Vec<NonNull<u8>>,
}

pub(crate) struct PagePool {
    free_lists: [FreePageList; PAGE_SIZE_COUNT],
    regions: Vec<NonNull<u8>>,
}

impl PagePool {
    pub const fn new() -> Self {
        let free_lists = [const { FreePageList { resident: Vec::new(), discarded: Vec::new() } };
            PAGE_SIZE_COUNT];
        Self { free_lists, regions: Vec::new() }
    }

    fn free_list_mut(&mut self, page_size: usize) -> &mut FreePageList {
        &mut self.free_lists[(page_size / MIN_PAGE_SIZE).ilog2() as usize]
    }

    /// A page aligned to its size, and whether it is already resident.
    pub(crate) fn allocate_page(&mut self, page_size: usize) -> (NonNull<u8>, bool) {
        loop {
            let free_list = self.free_list_mut(page_size);
            if let Some(page) = free_list.resident.pop() {
                return (page, true);
            }
            if let Some(page) = free_list.discarded.pop() {
                return (page, false);
            }
            let region = pages::map_uncounted(REGION_SIZE + MAX_PAGE_SIZE);
            let padding = region.align_offset(MAX_PAGE_SIZE);
            let offsets =
                (0..REGION_SIZE / page_size).rev().map(|index| padding + index * page_size);
            // SAFETY: the padding is less than the extra page that was mapped.
            free_list.discarded.extend(offsets.map(|offset| unsafe { region.add(offset) }));
            self.regions.push(region);
        }
    }

    /// # Safety
    /// `page` came from [`Self::allocate_page`] with this size, and is not used again.
    pub(crate) unsafe fn free_page(&mut self, page: NonNull<u8>, page_size: usize) {
        self.free_list_mut(page_size).resident.push(page);
    }

    /// # Safety
    /// No page of this pool is used again.
    pub(crate) unsafe fn unmap_regions(self) {
        for region in self.regions {
            // SAFETY: the region was mapped with this size, and the caller guarantees the rest.
            unsafe { pages::unmap_uncounted(region, REGION_SIZE + MAX_PAGE_SIZE) };
        }
    }

    pub(crate) fn resident_bytes(&self) -> usize {
        let bytes = |(index, free_list): (usize, &FreePageList)| {
            free_list.resident.len() * (MIN_PAGE_SIZE << index)
        };
        self.free_lists.iter().enumerate().map(bytes).sum()
    }

    /// Returns about `budget` bytes to the OS, and returns whether more remain.
    pub fn purge_pages(&mut self, mut budget: usize) -> bool {
        for (index, free_list) in self.free_lists.iter_mut().enumerate() {
            let page_size = MIN_PAGE_SIZE << index;
            while budget > 0
                && let Some(page) = free_list.resident.pop()
            {
                // SAFETY: the page is aligned, and nothing in it is in use.
                unsafe { pages::discard(page, page_size) };
                free_list.discarded.push(page);
                budget = budget.saturating_sub(page_size);
            }
        }
        self.resident_bytes() > 0
    }
}
