//! A window that slides over a file and returns its bytes without copying them.
//!
//! ```text
//!        checksum_start  start             end
//! buffer  [ . . . | . . . | unread bytes    | free        ]
//!         ^ `buffer_offset` bytes of the source lie before this
//! ```
//!
//! The window grows only as bytes really arrive, so a corrupt length allocates nothing.

use std::io::{ErrorKind, Read};

use super::LoadError;
use super::crc64::{CRC, Checksum};

/// Large enough to make system calls rare, small enough to stay in the processor's cache.
const WINDOW_BYTES: u64 = 256 * 1024;

pub struct Input<'a> {
    source: Box<dyn Read + 'a>,
    length: u64,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    buffer_offset: u64,
    checksum: Option<Checksum>,
    checksum_start: usize,
}

impl<'a> Input<'a> {
    /// Reads no more than `length` bytes of `source`. Every count and size found in those bytes is
    /// checked against what is left of them.
    pub fn new(source: impl Read + 'a, length: u64) -> Self {
        Self {
            source: Box::new(source.take(length)),
            length,
            buffer: vec![0; length.clamp(1, WINDOW_BYTES) as usize],
            start: 0,
            end: 0,
            buffer_offset: 0,
            checksum: None,
            checksum_start: 0,
        }
    }

    /// The number of bytes consumed.
    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.start as u64
    }

    pub fn remaining(&self) -> u64 {
        self.length - self.offset()
    }

    /// The bytes that are buffered and not yet consumed.
    #[inline]
    pub(crate) fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Returns the next `count` bytes without consuming them.
    #[inline]
    pub(crate) fn peek(&mut self, count: usize) -> Result<&[u8], LoadError> {
        if self.end - self.start < count {
            self.read_at_least(count)?;
        }
        Ok(&self.buffer[self.start..self.start + count])
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[u8], LoadError> {
        self.peek(count)?;
        self.start += count;
        Ok(&self.buffer[self.start - count..self.start])
    }

    #[inline]
    pub(crate) fn read_array<const N: usize>(&mut self) -> Result<[u8; N], LoadError> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    #[inline]
    pub(crate) fn read_byte(&mut self) -> Result<u8, LoadError> {
        Ok(self.read_array::<1>()?[0])
    }

    #[cold]
    fn read_at_least(&mut self, count: usize) -> Result<(), LoadError> {
        while self.end - self.start < count {
            if count as u64 > self.remaining() || !self.read_more()? {
                return Err(LoadError::Truncated);
            }
        }
        Ok(())
    }

    /// Reads more into the window. False at the end of the source.
    pub(crate) fn read_more(&mut self) -> Result<bool, LoadError> {
        if self.window().len() as u64 == self.remaining() {
            return Ok(false);
        }
        if self.start > 0 {
            self.update_checksum();
            self.buffer.copy_within(self.start..self.end, 0);
            self.buffer_offset += self.start as u64;
            self.end -= self.start;
            self.start = 0;
            self.checksum_start = 0;
        }
        if self.end == self.buffer.len() {
            let grown = (2 * self.end as u64).min(self.remaining()) as usize;
            self.buffer.reserve_exact(grown - self.end);
            self.buffer.resize(grown, 0);
        }
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Starts a checksum of the consumed bytes. It is updated per window, not per field.
    pub(crate) fn begin_checksum(&mut self) {
        self.checksum = Some(CRC.digest());
        self.checksum_start = self.start;
    }

    /// The checksum of the bytes consumed since `begin_checksum`, if that was called.
    pub(crate) fn end_checksum(&mut self) -> Option<u64> {
        self.update_checksum();
        self.checksum.take().map(Checksum::finalize)
    }

    fn update_checksum(&mut self) {
        if let Some(checksum) = &mut self.checksum {
            checksum.update(&self.buffer[self.checksum_start..self.start]);
        }
    }
}
