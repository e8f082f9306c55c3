//! Ziplist mutations. Each opens or closes one gap and then updates the header.

use std::ops::Range;

use super::entry::{self, EncodedEntry};
use super::{Buffer, HEADER_BYTES, Position, UNKNOWN_COUNT, Ziplist, entry_size};
use crate::text::IntOrBytes;

impl<B: Buffer> Ziplist<B> {
    #[inline]
    pub fn push(&mut self, value: IntOrBytes<'_>) {
        self.insert(self.end(), value);
    }

    /// Inserts `value` before the entry at `at`.
    #[inline]
    pub fn insert(&mut self, at: Position, value: IntOrBytes<'_>) {
        self.splice(at, 0, [value]);
    }

    /// Overwrites the entry at `at`. Nothing moves if the sizes are equal.
    #[inline]
    pub fn replace(&mut self, at: Position, value: IntOrBytes<'_>) {
        self.splice(at, 1, [value]);
    }

    /// Removes `count` entries, starting with the one at `at`. There must be that many.
    #[inline]
    pub fn remove(&mut self, at: Position, count: usize) {
        self.splice(at, count, []);
    }

    /// Removes the entries in `positions`. `count` must be their number.
    #[inline]
    pub(crate) fn remove_range(&mut self, positions: Range<Position>, count: usize) {
        self.bytes.splice(positions, 0);
        self.update_header(0, count);
    }

    /// Replaces `removed` entries at `at` with `values`, moving the later entries once at most.
    #[inline]
    pub fn splice<const N: usize>(
        &mut self,
        at: Position,
        removed: usize,
        values: [IntOrBytes<'_>; N],
    ) {
        let encoded: [_; N] = std::array::from_fn(
            #[inline(always)]
            |index| EncodedEntry::new(values[index]),
        );
        let size = encoded.iter().map(EncodedEntry::size).sum();
        let old = at..self.skip(at, removed);
        let out =
            if old.len() == size { &mut self.bytes[old] } else { self.bytes.splice(old, size) };
        encoded.iter().fold(out, |out, encoded| encoded.write(out));
        self.update_header(N, removed);
    }

    /// Inserts `values` before the entry at `at`, moving the later entries once.
    pub fn insert_all<'a, I>(&mut self, at: Position, values: I)
    where
        I: IntoIterator<Item = IntOrBytes<'a>, IntoIter: Clone>,
    {
        let values = values.into_iter();
        let mut out = self.bytes.splice(at..at, values.clone().map(entry_size).sum());
        let mut count = 0;
        for value in values {
            out = EncodedEntry::new(value).write(out);
            count += 1;
        }
        self.update_header(count, 0);
    }

    /// Keeps the groups of `N` entries that `keep` accepts, and returns how many groups it removed.
    pub fn retain<const N: usize>(
        &mut self,
        mut keep: impl FnMut([IntOrBytes<'_>; N]) -> bool,
    ) -> usize {
        // Consecutive retained entries are moved together: `run` is the current range of them.
        let mut run = self.start()..self.start();
        let mut written = self.start();
        let mut removed = 0;
        loop {
            let mut groups = self.iter_from(run.end).groups();
            let Some(group) = groups.next() else { break };
            let next = groups.position();
            if !keep(group) {
                if written != run.start {
                    self.bytes.copy_within(run.clone(), written);
                }
                written += run.len();
                run.start = next;
                removed += 1;
            }
            run.end = next;
        }
        self.remove_range(written..run.start, removed * N);
        removed
    }

    /// Moves the entries from `at` onwards into a new list.
    pub fn split_off(&mut self, at: Position) -> Self {
        let count = self.iter_from(at).count();
        let mut tail = Self::with_capacity(self.end() - at);
        tail.append_encoded(&self.bytes[at..self.end()], count);
        self.remove_range(at..self.end(), count);
        tail
    }

    /// Adds a copy of every entry of `other`, without decoding any.
    pub fn append(&mut self, other: &Self) {
        self.append_encoded(&other.bytes[other.start()..other.end()], other.len());
    }

    fn append_encoded(&mut self, entries: &[u8], count: usize) {
        let end = self.end();
        self.bytes.splice(end..end, entries.len()).copy_from_slice(entries);
        self.update_header(count, 0);
    }

    #[inline(always)]
    fn update_header(&mut self, added: usize, removed: usize) {
        let count = match self.header_count() {
            UNKNOWN_COUNT if removed > added => self.count_entries(),
            header_count => header_count + added - removed,
        };
        let total = u32::try_from(self.bytes.len()).expect("callers keep a ziplist under 4 GB");
        let header = &mut self.bytes[..HEADER_BYTES];
        header[..4].copy_from_slice(&total.to_le_bytes());
        header[4..].copy_from_slice(&(count.min(UNKNOWN_COUNT) as u16).to_le_bytes());
    }

    /// Counts the entries, up to `UNKNOWN_COUNT`.
    #[cold]
    fn count_entries(&self) -> usize {
        let (mut at, mut count) = (self.start(), 0);
        while at != self.end() && count < UNKNOWN_COUNT {
            at = entry::next_position(&self.bytes, at);
            count += 1;
        }
        count
    }
}

impl<'a, B: Buffer> Extend<IntOrBytes<'a>> for Ziplist<B> {
    fn extend<I: IntoIterator<Item = IntOrBytes<'a>>>(&mut self, values: I) {
        for value in values {
            self.push(value);
        }
    }
}

impl<'a> FromIterator<IntOrBytes<'a>> for Ziplist {
    fn from_iter<I: IntoIterator<Item = IntOrBytes<'a>>>(values: I) -> Self {
        let mut list = Self::new();
        list.extend(values);
        list.shrink_to_fit();
        list
    }
}
