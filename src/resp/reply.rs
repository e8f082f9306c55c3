//! A client's output buffer. It encodes RESP2 or RESP3, so handlers are protocol-independent.

use std::collections::VecDeque;
use std::io::IoSlice;

use super::{BlobRef, Error, encode};
use crate::os::client_memory::{self, Buffer, TrackedBytes};
use crate::os::heap;
use crate::structures::shared::{MIN_SHARED_LEN, Shared};
use crate::structures::{Blob, arena};
use crate::text::{DoubleBuffer, IntOrBytes, as_exact_integer, format_double};

/// A reply of up to this length is exempt from `check_size_limit`.
const UNCHECKED_REPLY_BYTES: usize = 256 << 20;

/// Unsent output of earlier batches moves to a block of its own from this length.
const MIN_SEALED_BYTES: usize = 128 << 10;

/// Returned by everything that writes a reply, and needed to return from a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replied;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A position in the output, for `truncate_to` and `set_deferred_len`.
#[derive(Clone, Copy, Default)]
pub struct ReplyPosition {
    bytes: usize,
    shared: usize,
}

impl ReplyPosition {
    /// The position in a buffer that begins at `start`.
    #[inline]
    pub(crate) fn relative_to(self, start: Self) -> Self {
        Self { bytes: self.bytes - start.bytes, shared: self.shared - start.shared }
    }

    /// The inverse of [`Self::relative_to`].
    #[inline]
    pub(crate) fn offset_by(self, start: Self) -> Self {
        Self { bytes: self.bytes + start.bytes, shared: self.shared + start.shared }
    }
}

pub struct Reply {
    bytes: Buffer,
    sent: usize,
    /// The length of `bytes` when the current batch began. Earlier bytes belong to other replies.
    batch_start: usize,
    /// Large values go to the socket from where they are stored: each before this offset of `bytes`.
    shared: VecDeque<(usize, BlobRef)>,
    /// The capacity of `shared`, counted as client memory.
    shared_queue_bytes: TrackedBytes,
    /// Bytes sent of the first shared value, and bytes unsent of all of them.
    shared_sent: usize,
    shared_unsent: usize,
    pub protocol: Protocol,
    /// Whether bulk strings were omitted because the reply failed `check_size_limit`.
    pub(crate) is_truncated: bool,
}

impl Default for Reply {
    #[inline]
    fn default() -> Self {
        Self::new(Protocol::default())
    }
}

impl Reply {
    #[inline]
    pub fn new(protocol: Protocol) -> Self {
        Self {
            bytes: client_memory::new_buffer(),
            sent: 0,
            batch_start: 0,
            shared: VecDeque::new(),
            shared_queue_bytes: TrackedBytes::default(),
            shared_sent: 0,
            shared_unsent: 0,
            protocol,
            is_truncated: false,
        }
    }

    /// For the few replies whose very shape differs between the protocols.
    #[inline]
    pub(crate) fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    fn select_by_protocol<T>(&self, resp2: T, resp3: T) -> T {
        if self.is_resp3() { resp3 } else { resp2 }
    }

    /// Bytes that are already RESP.
    #[inline]
    pub(crate) fn add_raw(&mut self, bytes: &[u8]) -> Replied {
        self.bytes.extend_from_slice(bytes);
        Replied
    }

    /// [`Self::add_raw`] that keeps a long `block` instead of copying it.
    pub(crate) fn add_raw_block(&mut self, mut block: Vec<u8>) -> Replied {
        if block.len() < MIN_SHARED_LEN {
            return self.add_raw(&block);
        }
        // The last byte is copied, since `is_empty` looks only at `bytes`.
        let last = block.pop();
        self.push_shared(Shared::new(block).to_blob_ref());
        self.add_raw(last.as_slice())
    }

    /// The header of a bulk string, whose `len` bytes and line end are then added raw.
    pub(crate) fn add_bulk_len(&mut self, len: usize) -> Replied {
        self.add_header(b'$', len as i64)
    }

    #[inline]
    fn add_header(&mut self, prefix: u8, number: i64) -> Replied {
        encode::write_header(&mut self.bytes, prefix, number);
        Replied
    }

    /// A line of text. A line end inside it would let a client's bytes pass for another reply.
    fn add_line(&mut self, prefix: u8, text: &[u8]) -> Replied {
        self.bytes.push(prefix);
        self.bytes.extend(
            text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }),
        );
        self.add_raw(b"\r\n")
    }

    #[inline]
    pub(crate) fn add_ok(&mut self) -> Replied {
        self.add_raw(b"+OK\r\n")
    }

    pub(crate) fn add_status(&mut self, text: impl AsRef<[u8]>) -> Replied {
        self.add_line(b'+', text.as_ref())
    }

    /// Handlers return their errors instead, so that they are counted.
    pub(crate) fn add_error(&mut self, error: &Error) -> Replied {
        self.add_line(b'-', error.message())
    }

    #[inline]
    pub fn add_integer(&mut self, number: i64) -> Replied {
        self.add_header(b':', number)
    }

    #[inline]
    pub fn add_count(&mut self, count: usize) -> Replied {
        self.add_integer(count as i64)
    }

    /// 1 or 0, in both protocols.
    #[inline]
    pub(crate) fn add_flag(&mut self, flag: bool) -> Replied {
        self.add_raw(&[b':', b'0' + u8::from(flag), b'\r', b'\n'])
    }

    pub(crate) fn add_bool(&mut self, value: bool) -> Replied {
        if self.is_resp3() {
            self.add_line(b'#', if value { b"t" } else { b"f" })
        } else {
            self.add_flag(value)
        }
    }

    #[inline]
    pub fn add_bulk(&mut self, bytes: &[u8]) -> Replied {
        if self.accepts_bulk() {
            encode::write_bulk(&mut self.bytes, bytes);
        }
        Replied
    }

    /// Whether the reply is within its size limit. If not, it is marked as truncated.
    #[inline(always)]
    pub(crate) fn accepts_bulk(&mut self) -> bool {
        self.bytes.len() < UNCHECKED_REPLY_BYTES || self.check_size_limit()
    }

    /// A short request can name one large value a million times. A reply that only shows what is
    /// stored is never more than a few times the size of all the data.
    #[cold]
    fn check_size_limit(&mut self) -> bool {
        let len = self.bytes.len().saturating_sub(self.batch_start);
        self.is_truncated |= Self::is_over_size_limit(len, self.bytes.capacity());
        !self.is_truncated
    }

    /// Whether a reply of `len` copied bytes, which take `capacity` of the heap, is too long.
    pub(crate) fn is_over_size_limit(len: usize, capacity: usize) -> bool {
        let data = arena::used_bytes() + heap::used_bytes().saturating_sub(capacity);
        len.saturating_sub(UNCHECKED_REPLY_BYTES) > 8 * data
    }

    pub(crate) fn add_bulk_str(&mut self, text: &str) -> Replied {
        self.add_bulk(text.as_bytes())
    }

    #[inline(always)]
    pub(crate) fn add_bulk_value(&mut self, value: IntOrBytes<'_>) -> Replied {
        match value {
            IntOrBytes::Int(number) => encode::write_bulk_integer(&mut self.bytes, number),
            IntOrBytes::Bytes(bytes) => _ = self.add_bulk(bytes),
        }
        Replied
    }

    #[inline]
    pub(crate) fn add_bulk_value_or_null(&mut self, value: Option<IntOrBytes<'_>>) -> Replied {
        match value {
            Some(value) => self.add_bulk_value(value),
            None => self.add_null(),
        }
    }

    /// A bulk string that is not copied.
    pub fn add_shared_bulk(&mut self, blob: BlobRef) -> Replied {
        self.add_header(b'$', blob.len() as i64);
        self.push_shared(blob);
        self.add_raw(b"\r\n")
    }

    fn push_shared(&mut self, blob: BlobRef) {
        self.shared_unsent += blob.len();
        self.shared.push_back((self.bytes.len(), blob));
        self.shared_queue_bytes.set_bytes(self.shared.capacity() * size_of::<(usize, BlobRef)>());
    }

    /// Prepares for a batch of replies, after any output that is still unsent.
    #[inline]
    pub(crate) fn begin_batch(&mut self) {
        if self.bytes.len() > MIN_SEALED_BYTES {
            self.seal_block(MIN_SEALED_BYTES);
        }
        self.batch_start = self.bytes.len();
    }

    /// Moves the latest output to a block of its own, if it has at least `min_len` bytes. A long
    /// backlog is then a list of blocks, which grows and drains without being copied as a whole.
    /// No [`ReplyPosition`] stays valid.
    pub fn seal_block(&mut self, min_len: usize) {
        self.seal_block_from(0, min_len);
    }

    /// [`Self::seal_block`] for the output after `position`, which stays valid, as do earlier ones.
    /// Returns the length of the block.
    pub(crate) fn seal_block_after(&mut self, position: ReplyPosition) -> usize {
        let len_before = self.bytes.len();
        self.seal_block_from(position.bytes, MIN_SEALED_BYTES);
        len_before - self.bytes.len()
    }

    fn seal_block_from(&mut self, min_start: usize, min_len: usize) {
        let start = self.shared.back().map_or(self.sent, |&(offset, _)| offset).max(min_start);
        // The last byte stays, since `is_empty` looks only at `bytes`.
        if let [block @ .., last] = &self.bytes[start..]
            && (min_len..=Blob::MAX_LEN).contains(&block.len())
        {
            let block = BlobRef::from(block);
            let last = *last;
            self.bytes.truncate(start);
            self.push_shared(block);
            self.bytes.push(last);
        }
    }

    #[inline(always)]
    pub(crate) fn add_double(&mut self, value: f64) -> Replied {
        match as_exact_integer(value) {
            Some(integer) => self.add_double_value(IntOrBytes::Int(integer)),
            None => self.add_formatted_double(format_double(value, &mut DoubleBuffer::new())),
        }
    }

    /// A double that is whole, or already printed.
    #[inline(always)]
    pub(crate) fn add_double_value(&mut self, value: IntOrBytes<'_>) -> Replied {
        match value {
            _ if !self.is_resp3() => self.add_bulk_value(value),
            IntOrBytes::Int(integer) => self.add_header(b',', integer),
            IntOrBytes::Bytes(text) => self.add_formatted_double(text),
        }
    }

    /// A double that is already printed.
    #[inline]
    pub(crate) fn add_formatted_double(&mut self, text: &[u8]) -> Replied {
        if !self.is_resp3() {
            return self.add_bulk(text);
        }
        self.bytes.push(b',');
        self.add_raw(text);
        self.add_raw(b"\r\n")
    }

    pub(crate) fn add_big_number(&mut self, digits: &[u8]) -> Replied {
        if self.is_resp3() { self.add_line(b'(', digits) } else { self.add_bulk(digits) }
    }

    /// Text for people to read, in a three-letter format such as `txt`.
    pub(crate) fn add_verbatim(&mut self, format: &[u8; 3], text: &[u8]) -> Replied {
        if !self.is_resp3() {
            return self.add_bulk(text);
        }
        self.add_header(b'=', text.len() as i64 + 4);
        for part in [&format[..], b":", text] {
            self.add_raw(part);
        }
        self.add_raw(b"\r\n")
    }

    #[inline]
    pub fn add_null(&mut self) -> Replied {
        if self.is_resp3() { self.add_raw(b"_\r\n") } else { self.add_raw(b"$-1\r\n") }
    }

    #[inline]
    pub(crate) fn add_null_array(&mut self) -> Replied {
        if self.is_resp3() { self.add_raw(b"_\r\n") } else { self.add_raw(b"*-1\r\n") }
    }

    #[inline]
    pub fn add_array_len(&mut self, len: usize) -> Replied {
        self.add_header(b'*', len as i64)
    }

    #[inline]
    pub(crate) fn add_set_len(&mut self, len: usize) -> Replied {
        self.add_header(self.select_by_protocol(b'*', b'~'), len as i64)
    }

    #[inline]
    pub(crate) fn add_map_len(&mut self, len: usize) -> Replied {
        self.add_header(
            self.select_by_protocol(b'*', b'%'),
            self.select_by_protocol(2 * len, len) as i64,
        )
    }

    /// Adds the header of an out-of-band push message.
    #[inline]
    pub(crate) fn add_push_len(&mut self, len: usize) -> Replied {
        self.add_header(self.select_by_protocol(b'*', b'>'), len as i64)
    }

    /// A list of pairs, each begun with [`Self::add_pair_header`]: flat in RESP2 and nested in RESP3.
    #[inline]
    pub(crate) fn add_pairs_len(&mut self, len: usize) -> Replied {
        self.add_array_len(self.select_by_protocol(2 * len, len))
    }

    #[inline]
    pub(crate) fn add_pair_header(&mut self) {
        if self.is_resp3() {
            self.add_raw(b"*2\r\n");
        }
    }

    #[inline]
    pub fn position(&self) -> ReplyPosition {
        ReplyPosition { bytes: self.bytes.len(), shared: self.shared.len() }
    }

    /// Returns the number of bytes written since `position`.
    pub(crate) fn len_since(&self, position: ReplyPosition) -> usize {
        let shared: usize =
            self.shared.iter().skip(position.shared).map(|(_, blob)| blob.len()).sum();
        self.bytes.len().saturating_sub(position.bytes) + shared
    }

    /// Discards what was written since `position`.
    pub fn truncate_to(&mut self, position: ReplyPosition) {
        self.bytes.truncate(position.bytes);
        self.shared_unsent -=
            self.shared.drain(position.shared..).map(|(_, blob)| blob.len()).sum::<usize>();
    }

    /// Inserts a header at `position`, before elements whose count was not known in advance:
    /// `reply.set_deferred_len(position, |reply| reply.add_array_len(count))`.
    pub fn set_deferred_len(
        &mut self,
        position: ReplyPosition,
        header: impl FnOnce(&mut Self) -> Replied,
    ) -> Replied {
        let end = self.bytes.len();
        header(self);
        let added = self.bytes.len() - end;
        self.bytes[position.bytes..].rotate_right(added);
        for (offset, _) in self.shared.range_mut(position.shared..) {
            *offset += added;
        }
        Replied
    }

    /// Bytes waiting to be sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.sent + self.shared_unsent
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == self.sent
    }

    pub fn memory_usage(&self) -> usize {
        self.bytes.capacity() + self.shared_unsent
    }

    /// Returns the unsent output, in order.
    #[inline]
    pub fn io_slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        self.slices().map(IoSlice::new)
    }

    #[inline]
    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.sent;
        let mut skip = self.shared_sent;
        let tail = self.shared.back().map_or(self.sent, |&(offset, _)| offset);
        let slices = self.shared.iter().flat_map(move |(offset, blob)| {
            let before = &self.bytes[std::mem::replace(&mut from, *offset)..*offset];
            [before, &blob[std::mem::take(&mut skip)..]]
        });
        slices.chain([&self.bytes[tail..]])
    }

    /// Returns the unsent output, if it is contiguous.
    #[inline]
    pub(crate) fn as_contiguous(&self) -> Option<&[u8]> {
        self.shared.is_empty().then(|| &self.bytes[self.sent..])
    }

    /// Returns the unsent output, after copying it into one buffer if necessary.
    #[inline]
    pub fn flatten(&mut self) -> &[u8] {
        if !self.shared.is_empty() {
            let mut flat = Self::new(self.protocol);
            flat.append(self);
            *self = flat;
        }
        &self.bytes[self.sent..]
    }

    /// Moves the unsent output of `other` to the end of `self`.
    pub fn append(&mut self, other: &mut Self) {
        for slice in other.io_slices() {
            self.bytes.extend_from_slice(&slice);
        }
        other.clear();
    }

    /// [`Self::append`] that moves the blocks of `other` instead of copying them. None of its output
    /// may have been sent.
    pub(crate) fn append_blocks(&mut self, other: &mut Self) {
        self.move_from(other, ReplyPosition::default());
    }

    /// Removes and returns what was written since `position`.
    pub(crate) fn split_off(&mut self, position: ReplyPosition) -> Self {
        let mut tail = Self::new(self.protocol);
        tail.move_from(self, position);
        tail.is_truncated = std::mem::take(&mut self.is_truncated);
        tail
    }

    fn move_from(&mut self, source: &mut Self, position: ReplyPosition) {
        let mut start = position.bytes;
        for (offset, blob) in source.shared.drain(position.shared..) {
            self.bytes
                .extend_from_slice(&source.bytes[std::mem::replace(&mut start, offset)..offset]);
            source.shared_unsent -= blob.len();
            self.push_shared(blob);
        }
        self.bytes.extend_from_slice(&source.bytes[start..]);
        source.bytes.truncate(position.bytes);
    }

    /// The length of the contiguous buffer, which grows with each byte that is copied.
    #[inline(always)]
    pub(crate) fn buffer_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.shared.clear();
        self.sent = 0;
        self.shared_sent = 0;
        self.shared_unsent = 0;
    }

    /// Discards the first `count` unsent bytes, after a write.
    #[inline]
    pub fn consume(&mut self, mut count: usize) {
        if count == self.len() {
            return self.clear();
        }
        while let Some((offset, blob)) = self.shared.front()
            && count > offset - self.sent
        {
            count -= offset - self.sent;
            let part = count.min(blob.len() - self.shared_sent);
            self.sent = *offset;
            count -= part;
            self.shared_sent += part;
            self.shared_unsent -= part;
            if self.shared_sent == blob.len() {
                self.shared.pop_front();
                self.shared_sent = 0;
            }
        }
        self.sent += count;
        // Drops the sent prefix, which would grow forever if the buffer never fully drained.
        let unsent_len = self.bytes.len() - self.sent;
        if self.sent > unsent_len && unsent_len < 1 << 20 || self.sent > 4 * unsent_len {
            self.bytes.copy_within(self.sent.., 0);
            self.bytes.truncate(unsent_len);
            for (offset, _) in &mut self.shared {
                *offset -= self.sent;
            }
            self.sent = 0;
        }
    }

    /// Swaps the buffer of an empty reply for `buffer`, so that idle clients need hold none.
    #[inline]
    pub fn swap_buffer(&mut self, buffer: Buffer) -> Buffer {
        assert!(self.bytes.is_empty() && buffer.is_empty());
        std::mem::replace(&mut self.bytes, buffer)
    }
}
