//! The incremental scan of KEYS, which fills a [`Listing`].

use std::cell::RefCell;
use std::rc::Rc;

use super::key_listing::{Lifetime, Listing, Segment, matches_pattern};
use super::{ExpireMode, Keyspace, find_pattern_slot};
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::resp::{Replied, Reply};

/// The scan begins a new segment after this many bytes. Removing a key searches one segment.
const SEGMENT_LEN: usize = 16 << 10;

/// The state of one KEYS command.
///
/// A listing follows its keys through SWAPDB, and the command begins another for the keys that it
/// finds instead. It resumes the first if those come back, so repeated swaps cannot starve it.
#[derive(Default)]
pub(crate) struct KeyScan {
    listings: Vec<Rc<RefCell<Listing>>>,
}

impl KeyScan {
    /// Scans the selected database at a cost of about `max_cost`, and returns the cost. If the scan
    /// ends, it writes the keys that match `pattern` to `reply` and returns `None`.
    pub(crate) fn scan_step(
        &mut self,
        keys: &mut Keyspace,
        pattern: &[u8],
        max_cost: usize,
        reply: &mut Reply,
    ) -> Option<usize> {
        let mut listing = self.get_or_create_listing(keys, pattern).borrow_mut();
        let Listing { pattern, min_lifetime, cursor, segments, .. } = &mut *listing;
        let store = keys.key_store();
        let only_slot = pattern.as_deref().and_then(find_pattern_slot);
        let mut cost = 0;
        while cost <= max_cost {
            let start = cursor.reverse_bits();
            if segments.last().is_none_or(|segment| segment.bytes.len() >= SEGMENT_LEN) {
                let capacity =
                    if segments.is_empty() { 256 } else { SEGMENT_LEN + SEGMENT_LEN / 8 };
                segments.push(Segment { start, key_count: 0, bytes: Vec::with_capacity(capacity) });
            }
            let segment = segments.last_mut().expect("a segment was just added");
            store.prefetch_long_scan(*cursor);
            *cursor = store.scan_in_order(*cursor, only_slot, |entry| {
                let key = entry.key();
                cost += 1 + key.len() / BYTES_PER_COST_UNIT;
                if matches_pattern(pattern.as_deref(), key) && Lifetime::of(entry) >= *min_lifetime
                {
                    segment.add_key(key);
                }
            });
            cost += 1;
            if *cursor == 0 {
                write_segments(std::mem::take(segments), reply);
                return None;
            }
        }
        Some(cost)
    }

    fn get_or_create_listing(&mut self, keys: &mut Keyspace, pattern: &[u8]) -> &RefCell<Listing> {
        let stale = self.listings.extract_if(.., |listing| listing.borrow().db.is_none()).collect();
        let mut stale = Self { listings: stale };
        if !stale.listings.is_empty() {
            keys.free_temporaries(vec![Box::new(move |block_count| {
                stale.free_incrementally(block_count)
            })]);
        }
        let db = Some(keys.selected());
        if let Some(index) = self.listings.iter().position(|listing| listing.borrow().db == db) {
            return &self.listings[index];
        }
        let time_ms =
            if keys.expire_mode() == ExpireMode::Ignore { i64::MIN } else { keys.now_ms() };
        let listing = Rc::new(RefCell::new(Listing {
            db,
            pattern: (pattern != b"*").then(|| pattern.into()),
            min_lifetime: Lifetime::until(Some(time_ms)),
            get_position: keys.key_store().get_position_function(),
            cursor: 0,
            segments: Vec::new(),
        }));
        keys.barrier.key_listings.register(&listing);
        self.listings.push_mut(listing)
    }

    /// Frees about `block_count` pages, and returns whether all are freed. It ends the scan.
    pub(crate) fn free_incrementally(&mut self, block_count: &mut usize) -> bool {
        for listing in &self.listings {
            let mut listing = listing.borrow_mut();
            listing.db = None;
            while *block_count > 0 && listing.segments.pop().is_some() {
                *block_count = block_count.saturating_sub(SEGMENT_LEN / 4096);
            }
        }
        *block_count > 0
    }
}

fn write_segments(segments: Vec<Segment>, reply: &mut Reply) -> Replied {
    reply.add_array_len(segments.iter().map(|segment| segment.key_count).sum());
    for segment in segments {
        reply.add_raw_block(segment.bytes);
    }
    Replied
}
