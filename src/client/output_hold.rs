//! The parts of an output stream that wait until the AOF has been written.
//!
//! ```text
//!   [ sendable | waits for position 4096 | waits for position 9000 ...
//! ```
//!
//! Two holds are enough for a stream that never pauses: the first does not change, and so ends,
//! while the second absorbs all later ones.

use arrayvec::ArrayVec;

#[derive(Clone, Copy)]
struct Hold {
    /// The offset of the first byte that waits.
    start: u64,
    aof_position: u64,
}

#[derive(Default)]
pub(crate) struct OutputHolds(ArrayVec<Hold, 2>);

impl OutputHolds {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The offset of the first byte that waits.
    #[inline(always)]
    pub fn get_start(&self) -> Option<u64> {
        self.0.first().map(|hold| hold.start)
    }

    /// Makes the output from offset `start` wait for `aof_position`.
    pub fn add(&mut self, start: u64, aof_position: u64) {
        let is_full = self.0.is_full();
        for hold in &mut self.0 {
            hold.start = hold.start.min(start);
        }
        match self.0.last_mut() {
            Some(last) if is_full || last.aof_position >= aof_position => {
                last.aof_position = last.aof_position.max(aof_position);
            }
            _ => self.0.push(Hold { start, aof_position }),
        }
    }

    /// Ends the holds that `written_position` satisfies, and returns whether there was one.
    pub fn release(&mut self, written_position: u64) -> bool {
        let count_before = self.0.len();
        self.0.retain(|hold| hold.aof_position > written_position);
        self.0.len() != count_before
    }

    /// Makes the offsets relative to what follows the first `len` bytes.
    #[inline]
    pub fn consume(&mut self, len: u64) {
        for hold in &mut self.0 {
            hold.start = hold.start.saturating_sub(len);
        }
    }
}
