//! About a hundred consecutive entries in one ziplist.
//!
//! ```text
//! | 2 | "room" | "temp" | 0 | entry | entry | ...        master entry: the first entry's fields
//!
//! an entry with those names   | flags | +ms | +sequence | "hall" | 21 | lp-count |
//! any other entry             | flags | +ms | +sequence | 1 | "door" | "open" | lp-count |
//! ```
//!
//! An id is stored as a delta from the node's `master_id`, and most entries repeat the names of the
//! first, so an entry costs its values and some eight bytes. `lp-count` is the number of elements
//! back to the entry's start. Deleting only sets a flag: the bytes are freed with the whole node.
//!
//! This is Redis's layout except for the counts of live and deleted entries, which it puts in
//! front. Here they are kept beside the ziplist, so that an entry never moves and positions can be
//! cached: `head` makes trimming one entry O(1), and `checkpoints` limit a search to a few entries.

use std::ops::Deref;

use super::StreamId;
use crate::os::prefetch;
use crate::structures::compression::CompressibleZiplist;
use crate::structures::ziplist::{self, Entries, Position, Ziplist};
use crate::text::IntOrBytes;

const DELETED: i64 = 1;
const SAME_FIELDS: i64 = 2;

const CHECKPOINT_COUNT: usize = 12;
const ENTRIES_PER_CHECKPOINT: usize = 8;

#[derive(Clone)]
pub struct Node {
    master_id: StreamId,
    pub(super) list: CompressibleZiplist,
    master_field_count: u32,
    live_count: u32,
    deleted_count: u32,
    /// The position of the first live entry.
    head: u32,
    /// The positions of entries 8, 16, 24 and so on, or 0 if the entry does not exist or its
    /// position exceeds 16 bits.
    checkpoints: [u16; CHECKPOINT_COUNT],
}

/// A view of an entry inside its node.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: StreamId,
    node: &'a Node,
    flags: i64,
    field_count: usize,
    /// The position of the first name, or of the first value if the names are shared.
    fields: Position,
}

impl<'a> Entry<'a> {
    pub(crate) fn field_count(&self) -> usize {
        self.field_count
    }

    /// Each name with its value.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = [IntOrBytes<'a>; 2]> + use<'a> {
        let mut shared = (self.flags & SAME_FIELDS != 0).then(|| self.node.master_fields());
        let mut own = self.node.list.iter_from(self.fields);
        (0..self.field_count).map_while(move |_| {
            let name = shared.as_mut().unwrap_or(&mut own).next()?;
            Some([name, own.next()?])
        })
    }

    fn is_live(&self) -> bool {
        self.flags & DELETED == 0
    }

    /// The position after this entry.
    #[inline]
    fn end(&self) -> Position {
        let stored =
            if self.flags & SAME_FIELDS != 0 { self.field_count } else { 2 * self.field_count };
        self.node.list.skip(self.fields, stored + 1)
    }
}

/// The action that `Node::delete_entries` takes for an entry.
pub(super) enum EntryAction {
    Delete,
    Keep,
    Stop,
}

impl Node {
    /// A node for entries from `master_id` on, with `capacity` bytes preallocated.
    pub(super) fn new<'a>(
        master_id: StreamId,
        names: impl ExactSizeIterator<Item = &'a [u8]>,
        capacity: usize,
    ) -> Self {
        let mut list = Ziplist::with_capacity(capacity);
        let count = names.len();
        list.push(IntOrBytes::Int(count as i64));
        list.extend(names.map(IntOrBytes::Bytes));
        list.push(IntOrBytes::Int(0));
        let head = list.end();
        Self::from_master_entry(master_id, list, count, head)
    }

    fn from_master_entry(master_id: StreamId, list: Ziplist, names: usize, head: Position) -> Self {
        Self {
            master_id,
            list: CompressibleZiplist::Plain(list),
            master_field_count: names as u32,
            live_count: 0,
            deleted_count: 0,
            head: head as u32,
            checkpoints: [0; CHECKPOINT_COUNT],
        }
    }

    /// Validates and takes ownership of a node from a snapshot. It may have no live entry.
    pub(crate) fn from_listpack(master_id: StreamId, mut list: Ziplist) -> Option<Self> {
        let counts = {
            let mut elements = list.iter();
            [next_count(&mut elements)?, next_count(&mut elements)?]
        };
        list.remove(list.start(), 2);
        let mut elements = list.iter();
        let names = next_count(&mut elements)?;
        if !elements.skip_entries(names) || next_count(&mut elements)? != 0 {
            return None;
        }
        let mut at = elements.position();
        let mut node = Self::from_master_entry(master_id, list, names, at);
        let mut last_live = None;
        while at != node.list.end() {
            let end = validate_entry(node.list.iter_from(at), names)?;
            let entry = node.read_entry(at);
            let id = entry.id;
            let is_live = entry.is_live();
            // Searches rely on this order. Deleted entries may break it among themselves, because
            // XSETID allows their ids to be reused.
            if id < master_id || Some(id) <= last_live {
                return None;
            }
            node.record_checkpoint(at);
            if is_live {
                last_live = Some(id);
                node.live_count += 1;
            } else {
                node.deleted_count += 1;
            }
            at = end;
        }
        node.advance_head();
        (counts == [node.live_count(), node.deleted_count()]).then_some(node)
    }

    /// The node in its snapshot format.
    pub(crate) fn to_listpack(&self) -> Ziplist {
        let mut list = Ziplist::with_capacity(self.listpack_bytes());
        list.extend(self.counts());
        list.append(&*self.list);
        list
    }

    #[inline]
    fn counts(&self) -> [IntOrBytes<'static>; 2] {
        [IntOrBytes::Int(self.live_count.into()), IntOrBytes::Int(self.deleted_count.into())]
    }

    /// The size of `to_listpack`, which is what Redis measures against its limit.
    #[inline]
    pub(crate) fn listpack_bytes(&self) -> usize {
        let [live_count, deleted_count] = self.counts();
        self.list.as_bytes().len()
            + ziplist::entry_size(live_count)
            + ziplist::entry_size(deleted_count)
    }

    pub(crate) fn master_id(&self) -> StreamId {
        self.master_id
    }

    pub(crate) fn live_count(&self) -> usize {
        self.live_count as usize
    }

    pub(crate) fn deleted_count(&self) -> usize {
        self.deleted_count as usize
    }

    pub fn memory_usage(&self) -> usize {
        self.list.memory_usage()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.list.shrink_to_fit();
    }

    pub(super) fn defrag_step(&mut self) {
        self.list.defrag_step();
    }

    /// Prefetches what an append reads: the names and the end.
    #[inline]
    pub(super) fn prefetch_ends(&self) {
        let Some(bytes) = self.list.as_plain().map(Ziplist::as_bytes) else { return };
        prefetch(bytes.as_ptr());
        prefetch(bytes.as_ptr_range().end);
    }

    #[inline]
    fn master_fields(&self) -> Entries<'_> {
        self.list.iter_from(self.list.skip(self.list.start(), 1))
    }

    /// Adds an entry whose id is above that of every live one. `fields` alternates names and
    /// values.
    #[inline]
    pub(super) fn push(&mut self, id: StreamId, fields: &[impl Deref<Target = [u8]>]) {
        let field_count = fields.len() / 2;
        let shared = field_count == self.master_field_count as usize
            && fields
                .iter()
                .step_by(2)
                .zip(self.master_fields())
                .all(|(new, old)| IntOrBytes::Bytes(new) == old);
        let at = self.list.end();
        self.record_checkpoint(at);
        self.live_count += 1;
        let flags = if shared { SAME_FIELDS } else { 0 };
        let ms = id.ms.wrapping_sub(self.master_id.ms) as i64;
        let sequence = id.sequence.wrapping_sub(self.master_id.sequence) as i64;
        self.list.splice(
            at,
            0,
            [IntOrBytes::Int(flags), IntOrBytes::Int(ms), IntOrBytes::Int(sequence)],
        );
        if shared {
            self.list
                .extend(fields.as_chunks::<2>().0.iter().map(|pair| IntOrBytes::Bytes(&pair[1])));
        } else {
            self.list.push(IntOrBytes::Int(field_count as i64));
            self.list.extend(fields.iter().map(|field| IntOrBytes::Bytes(field)));
        }
        self.list.push(IntOrBytes::Int(compute_lp_count(field_count, shared) as i64));
    }

    /// Records `at` as the position of the next entry, if that entry is a checkpoint.
    #[inline]
    fn record_checkpoint(&mut self, at: Position) {
        let index = self.live_count() + self.deleted_count();
        if index.is_multiple_of(ENTRIES_PER_CHECKPOINT)
            && let Some(checkpoint) =
                self.checkpoints.get_mut((index / ENTRIES_PER_CHECKPOINT).wrapping_sub(1))
        {
            *checkpoint = u16::try_from(at).unwrap_or(0);
        }
    }

    #[inline(always)]
    fn read_integer(&self, at: Position) -> (i64, Position) {
        match self.list.read_entry(at) {
            (IntOrBytes::Int(number), next) => (number, next),
            (IntOrBytes::Bytes(_), _) => unreachable!("a node is checked when it is loaded"),
        }
    }

    #[inline(always)]
    fn read_entry(&self, at: Position) -> Entry<'_> {
        let (flags, at) = self.read_integer(at);
        let (ms, at) = self.read_integer(at);
        let (sequence, at) = self.read_integer(at);
        let (field_count, fields) = if flags & SAME_FIELDS != 0 {
            (self.master_field_count.into(), at)
        } else {
            self.read_integer(at)
        };
        let id = StreamId::new(
            self.master_id.ms.wrapping_add_signed(ms),
            self.master_id.sequence.wrapping_add_signed(sequence),
        );
        Entry { id, node: self, flags, field_count: field_count as usize, fields }
    }

    /// The start of the entry that ends at `end`.
    #[inline]
    fn entry_before(&self, end: Position) -> Position {
        let lp_count_position = self.list.skip_back(end, 1);
        self.list.skip_back(lp_count_position, self.read_integer(lp_count_position).0 as usize)
    }

    /// The id of the last entry, even if it is deleted.
    pub(super) fn last_stored_id(&self) -> StreamId {
        self.read_entry(self.entry_before(self.list.end())).id
    }

    pub(super) fn head(&self) -> Position {
        self.head as usize
    }

    pub(super) fn end(&self) -> Position {
        self.list.end()
    }

    /// The position of the first live entry whose id is `target` or more, else the end.
    #[inline]
    pub(super) fn seek(&self, target: StreamId) -> Position {
        let mut at = self.head();
        if target <= self.master_id {
            return at;
        }
        let mut checkpoints = &self.checkpoints[..];
        while let Some((&checkpoint, following)) =
            checkpoints[checkpoints.len() / 2..].split_first()
        {
            if checkpoint != 0
                && (usize::from(checkpoint) <= at
                    || self.read_entry(checkpoint.into()).id <= target)
            {
                at = at.max(checkpoint.into());
                checkpoints = following;
            } else {
                checkpoints = &checkpoints[..checkpoints.len() / 2];
            }
        }
        while at != self.end() {
            let entry = self.read_entry(at);
            if entry.id >= target && entry.is_live() {
                break;
            }
            at = entry.end();
        }
        at
    }

    /// The first live entry from `at` on. Moves `at` past it.
    #[inline(always)]
    pub(super) fn next_entry(&self, at: &mut Position) -> Option<Entry<'_>> {
        while *at != self.end() {
            let entry = self.read_entry(*at);
            *at = entry.end();
            if entry.is_live() {
                return Some(entry);
            }
        }
        None
    }

    /// The last live entry before `at`. Moves `at` to its start.
    #[inline]
    pub(super) fn previous_entry(&self, at: &mut Position) -> Option<Entry<'_>> {
        while *at > self.head() {
            *at = self.entry_before(*at);
            let entry = self.read_entry(*at);
            if entry.is_live() {
                return Some(entry);
            }
        }
        None
    }

    /// Applies `get_action` to each live entry from `at` on, and returns the number deleted.
    #[inline]
    pub(super) fn delete_entries(
        &mut self,
        mut at: Position,
        mut get_action: impl FnMut(StreamId) -> EntryAction,
    ) -> usize {
        let before = self.live_count();
        while at != self.end() {
            let entry = self.read_entry(at);
            let (flags, end) = (entry.flags, entry.end());
            match if entry.is_live() { get_action(entry.id) } else { EntryAction::Keep } {
                EntryAction::Delete => {
                    self.list.replace(at, IntOrBytes::Int(flags | DELETED));
                    self.live_count -= 1;
                    self.deleted_count += 1;
                }
                EntryAction::Keep => {}
                EntryAction::Stop => break,
            }
            at = end;
        }
        self.advance_head();
        before - self.live_count()
    }

    #[inline]
    fn advance_head(&mut self) {
        while self.head() != self.end() {
            let entry = self.read_entry(self.head());
            if entry.is_live() {
                break;
            }
            self.head = entry.end() as u32;
        }
    }
}

fn compute_lp_count(field_count: usize, shared: bool) -> usize {
    if shared { 3 + field_count } else { 4 + 2 * field_count }
}

fn next_integer(elements: &mut Entries<'_>) -> Option<i64> {
    match elements.next()? {
        IntOrBytes::Int(number) => Some(number),
        IntOrBytes::Bytes(_) => None,
    }
}

fn next_count(elements: &mut Entries<'_>) -> Option<usize> {
    u32::try_from(next_integer(elements)?).ok().map(|count| count as usize)
}

/// Returns the end position of the first entry of `elements`, if it is well formed.
fn validate_entry(mut elements: Entries<'_>, names: usize) -> Option<Position> {
    let start = elements.position();
    let flags = next_integer(&mut elements)?;
    // The flags are overwritten in place, so they must have their one-byte form.
    let are_flags_valid = (0..=DELETED | SAME_FIELDS).contains(&flags)
        && elements.position() - start == ziplist::entry_size(IntOrBytes::Int(flags));
    next_integer(&mut elements).and(next_integer(&mut elements))?;
    let shared = flags & SAME_FIELDS != 0;
    let field_count = if shared { names } else { next_count(&mut elements)? };
    let is_complete = elements.skip_entries(if shared { field_count } else { 2 * field_count });
    (are_flags_valid
        && is_complete
        && next_count(&mut elements)? == compute_lp_count(field_count, shared))
    .then(|| elements.position())
}
