//! The storage of a ziplist's bytes.

use std::ops::{DerefMut, Range};

use crate::structures::Blob;

/// A byte buffer in which a gap can be opened or closed.
pub trait Buffer: DerefMut<Target = [u8]> + From<Blob> {
    /// Replaces `range` with `new_len` bytes, which the caller fills.
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8];

    /// The block that holds the bytes, and any unused capacity around them.
    fn blob(&self) -> &Blob;

    /// Frees the unused capacity.
    fn shrink_to_fit(&mut self);

    /// Moves the bytes out of a sparse page of the arena.
    fn defrag_step(&mut self);
}

impl Buffer for Blob {
    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        self.splice(range, new_len)
    }

    fn blob(&self) -> &Blob {
        self
    }

    fn shrink_to_fit(&mut self) {
        self.shrink_to_fit();
    }

    fn defrag_step(&mut self) {
        self.defrag_step();
    }
}
