//! The result of KEYS while it is being collected, which the write barrier keeps current.
//!
//! ```text
//! hashes, bit-reversed   0 ------------ a ------------ b ------ cursor ............ max
//! segments               [ $1 x $1 q ]  [ $1 c $1 m ]  [ $1 k ]        not yet scanned
//! ```
//!
//! A scan visits keys in the order of their bit-reversed hashes, whatever the size of the table. So a
//! key's hash tells whether the scan has passed it, and in which segment it belongs. A write that
//! creates or removes such a key edits that segment. When the scan ends, the segments are exactly
//! the matching keys of that instant, already encoded as the reply. KEYS therefore takes no lock.
//! On a cluster node, the key's slot comes before the hash in that order.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::EntryRef;
use crate::resp::encode::write_bulk;
use crate::text::glob_match;

/// If writes grow a segment past this, the scan starts again, so that removals stay cheap.
const MAX_SEGMENT_KEY_COUNT: usize = 8192;

/// The last millisecond in which a key exists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lifetime(i64);

impl Lifetime {
    pub(super) const ABSENT: Self = Self(i64::MIN);

    #[inline(always)]
    pub(super) fn until(expire_ms: Option<i64>) -> Self {
        Self(expire_ms.map_or(i64::MAX, |expire_ms| expire_ms.max(i64::MIN + 1)))
    }

    #[inline(always)]
    pub(super) fn of(entry: EntryRef<'_>) -> Self {
        Self::until(entry.expire_ms())
    }
}

pub(super) struct Segment {
    /// The lowest bit-reversed hash that belongs to this segment.
    pub start: u64,
    pub key_count: usize,
    /// Each key as a bulk string.
    pub bytes: Vec<u8>,
}

impl Segment {
    #[inline]
    pub(super) fn add_key(&mut self, key: &[u8]) {
        write_bulk(&mut self.bytes, key);
        self.key_count += 1;
    }

    fn remove_key(&mut self, key: &[u8]) {
        let mut offset = 0;
        while offset < self.bytes.len() {
            let (mut header_end, mut len) = (offset + 1, 0);
            while self.bytes[header_end] != b'\r' {
                len = len * 10 + usize::from(self.bytes[header_end] - b'0');
                header_end += 1;
            }
            let key_start = header_end + 2;
            let end = key_start + len + 2;
            let candidate = &self.bytes[key_start..key_start + len];
            if candidate.last() == key.last() && candidate == key {
                self.bytes.drain(offset..end);
                self.key_count -= 1;
                return;
            }
            offset = end;
        }
        debug_assert!(false, "a key that the scan has passed is not in its segment");
    }
}

pub(super) struct Listing {
    /// The database that has the scanned keys, or `None` once the listing is out of date.
    pub db: Option<usize>,
    /// `None` matches every key.
    pub pattern: Option<Box<[u8]>>,
    /// Keys with a shorter lifetime had expired at the command's time.
    pub min_lifetime: Lifetime,
    /// The position of a key in the order of the scan.
    pub get_position: fn(&[u8]) -> u64,
    pub cursor: u64,
    pub segments: Vec<Segment>,
}

#[inline]
pub(super) fn matches_pattern(pattern: Option<&[u8]>, key: &[u8]) -> bool {
    pattern.is_none_or(|pattern| glob_match(pattern, key, false))
}

impl Listing {
    fn record_change(&mut self, key: &[u8], before: Lifetime, after: Lifetime) {
        let is_listed = after >= self.min_lifetime;
        if is_listed == (before >= self.min_lifetime) {
            return;
        }
        let position = (self.get_position)(key);
        if position >= self.cursor.reverse_bits() || !matches_pattern(self.pattern.as_deref(), key)
        {
            return;
        }
        let index = self.segments.partition_point(|segment| segment.start <= position) - 1;
        let segment = &mut self.segments[index];
        if !is_listed {
            segment.remove_key(key);
        } else if segment.key_count < MAX_SEGMENT_KEY_COUNT {
            segment.add_key(key);
        } else {
            self.db = None;
        }
    }
}

/// The write barrier's references to the listings of the running KEYS commands.
#[derive(Default)]
pub(super) struct KeyListings(Vec<Weak<RefCell<Listing>>>);

impl KeyListings {
    pub(super) fn register(&mut self, listing: &Rc<RefCell<Listing>>) {
        self.0.retain(|listing| listing.strong_count() > 0);
        self.0.push(Rc::downgrade(listing));
    }

    /// Must be called when `key` is created or removed, or its expire time changes.
    #[inline(always)]
    pub(super) fn record_change(
        &mut self,
        db: usize,
        key: &[u8],
        before: Lifetime,
        after: Lifetime,
    ) {
        if !self.0.is_empty() {
            self.update_listings(db, key, before, after);
        }
    }

    #[cold]
    #[inline(never)]
    fn update_listings(&mut self, db: usize, key: &[u8], before: Lifetime, after: Lifetime) {
        self.visit_listings(|listing| {
            if listing.db == Some(db) {
                listing.record_change(key, before, after);
            }
        });
    }

    /// Must be called when whole databases are replaced. `get_new_db` maps the number of a database
    /// to the one that now has its keys, if any does.
    pub(super) fn move_databases(&mut self, get_new_db: impl Fn(usize) -> Option<usize>) {
        self.visit_listings(|listing| listing.db = listing.db.and_then(&get_new_db));
    }

    /// Also forgets the listings of commands that have ended.
    fn visit_listings(&mut self, mut visit: impl FnMut(&mut Listing)) {
        self.0.retain(|listing| {
            listing.upgrade().inspect(|listing| visit(&mut listing.borrow_mut())).is_some()
        });
    }
}
