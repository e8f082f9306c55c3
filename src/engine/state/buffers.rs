//! Buffers for reading and writing, shared by all connections.
//!
//! A connection takes one while it is served and then returns it, so the same few stay in the CPU
//! cache, and an idle connection holds none.

use crate::os::client_memory::{Buffer, new_buffer, new_zeroed_buffer};

/// The size of one read, unless a longer request is incomplete.
const READ_SIZE: usize = 64 << 10;

/// The maximum capacity of each pool. Pools do not count towards `maxmemory`, so under that limit
/// each is also capped at `maxmemory / MAXMEMORY_DIVISOR`.
const MAX_POOL_BYTES: usize = 64 << 20;
const MAXMEMORY_DIVISOR: usize = 128;

/// Input that has been received and not executed: `bytes[start..end]`.
pub(crate) struct QueryBuffer {
    bytes: Buffer,
    start: usize,
    end: usize,
}

impl Default for QueryBuffer {
    fn default() -> Self {
        Self { bytes: new_buffer(), start: 0, end: 0 }
    }
}

impl QueryBuffer {
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    pub fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// Returns the buffer for the next read. Its size is proportional to the input already
    /// received, so a request that only declares a huge length allocates nothing.
    pub(crate) fn reserve_for_read(
        &mut self,
        pool: &mut BufferPool,
        min_request_len: usize,
    ) -> &mut [u8] {
        let len = self.pending().len();
        let requested =
            min_request_len.saturating_sub(len).clamp(READ_SIZE, READ_SIZE.max(3 * len));
        if self.bytes.len() - self.end < requested.min(READ_SIZE / 2) {
            let size = if len > 1 << 20 { len + requested.max(len / 2) } else { len + requested };
            self.move_to(pool.take_with_len(size), pool);
        }
        let limit =
            self.bytes.len().min(self.end + min_request_len.saturating_sub(len).max(READ_SIZE));
        &mut self.bytes[self.end..limit]
    }

    pub fn advance(&mut self, len: usize) {
        self.end += len;
    }

    /// Replaces the pending input from `offset` on with `bytes`, which are no longer than it.
    pub(crate) fn replace_from(&mut self, offset: usize, bytes: &[u8]) {
        let start = self.start + offset;
        self.bytes[start..self.end][..bytes.len()].copy_from_slice(bytes);
        self.end = start + bytes.len();
    }

    /// Returns the buffer to `pool`, unless the pending input fills at least 1/16 of it.
    pub(crate) fn shrink_into_pool(&mut self, pool: &mut BufferPool) {
        if self.pending().len() < self.bytes.len() / 16 {
            self.move_to(new_zeroed_buffer(self.pending().len()), pool);
        }
    }

    fn move_to(&mut self, mut bytes: Buffer, pool: &mut BufferPool) {
        let end = self.pending().len();
        // `memcpy` is slow to copy nothing to or from an empty vector, which has no real address.
        if end > 0 {
            bytes[..end].copy_from_slice(self.pending());
        }
        let old = std::mem::replace(self, Self { bytes, start: 0, end }).bytes;
        if old.len() >= READ_SIZE {
            pool.recycle(old);
        }
    }
}

#[derive(Default)]
pub(crate) struct BufferPool {
    free_buffers: Vec<Buffer>,
    bytes: usize,
    max_bytes: usize,
    /// The minimum length of `free_buffers` since the last trim. That many were not needed.
    low_water_mark: usize,
}

impl BufferPool {
    /// The buffer most recently used.
    pub fn take(&mut self) -> Buffer {
        let buffer = self.free_buffers.pop().unwrap_or_else(new_buffer);
        self.bytes -= buffer.capacity();
        self.low_water_mark = self.low_water_mark.min(self.free_buffers.len());
        buffer
    }

    /// A buffer whose length is at least `size`.
    fn take_with_len(&mut self, size: usize) -> Buffer {
        let Some(index) = self.free_buffers.iter().rposition(|buffer| buffer.len() >= size) else {
            return new_zeroed_buffer(size);
        };
        self.free_buffers[index..].rotate_left(1);
        self.take()
    }

    pub(crate) fn recycle(&mut self, buffer: Buffer) {
        if buffer.capacity() > 0 && self.bytes + buffer.capacity() <= self.max_bytes {
            self.bytes += buffer.capacity();
            self.free_buffers.push(buffer);
        }
    }

    pub(crate) fn update_limit(&mut self, maxmemory: usize) {
        self.max_bytes = match maxmemory {
            0 => MAX_POOL_BYTES,
            limit => (limit / MAXMEMORY_DIVISOR).clamp(2 * READ_SIZE, MAX_POOL_BYTES),
        };
        while self.bytes > self.max_bytes {
            self.take();
        }
    }

    /// Frees the buffers that were unused since the last call, and the last one if it is large.
    pub fn trim(&mut self) {
        self.free_buffers.drain(..self.low_water_mark);
        self.free_buffers.pop_if(|buffer| buffer.capacity() > 4 * READ_SIZE);
        self.bytes = self.free_buffers.iter().map(Buffer::capacity).sum();
        self.low_water_mark = self.free_buffers.len();
    }
}

/// The buffers that all connections share.
#[derive(Default)]
pub(crate) struct BufferPools {
    pub input: BufferPool,
    pub output: BufferPool,
}

impl BufferPools {
    pub(crate) fn update_limits(&mut self, maxmemory: usize) {
        self.input.update_limit(maxmemory);
        self.output.update_limit(maxmemory);
    }

    pub fn trim(&mut self) {
        self.input.trim();
        self.output.trim();
    }
}
