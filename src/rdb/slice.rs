//! Incremental saving: a large value is written a slice at a time, between commands.

use std::any::Any;

use super::Encoder;

/// The progress of writing one value. The value does not change between slices.
#[derive(Default)]
pub struct SaveProgress {
    /// Whether the type byte and the key have been written.
    pub has_started: bool,
    /// Bytes or elements written, or a scan cursor. It starts at 0.
    pub cursor: u64,
    state: Option<Box<dyn Any>>,
}

impl SaveProgress {
    /// The position of a value for which `cursor` is not enough. It starts as `S::default()`.
    pub(crate) fn get_state<S: Any + Default>(&mut self) -> &mut S {
        let state = self.state.get_or_insert_with(|| Box::new(S::default()));
        state.downcast_mut().expect("a value uses one type of state")
    }
}

/// The destination of one slice of a value.
pub struct Slice<'a> {
    pub encoder: &'a mut Encoder,
    /// Written before the value, but after its type byte. A DUMP payload has none.
    pub key: Option<&'a [u8]>,
    /// The length of `encoder` at which the slice is to stop.
    pub limit: usize,
    pub progress: &'a mut SaveProgress,
}

impl Slice<'_> {
    /// Writes the type byte `kind` and the key.
    #[inline]
    pub(crate) fn begin_value(&mut self, kind: u8) -> &mut Encoder {
        self.progress.has_started = true;
        self.encoder.write_byte(kind);
        if let Some(key) = self.key {
            self.encoder.write_string(key);
        }
        self.encoder
    }

    /// Writes a whole value that is one string. Returns true, for "finished".
    #[inline]
    pub(crate) fn write_blob(&mut self, kind: u8, string: &[u8]) -> bool {
        self.begin_value(kind).write_string(string);
        true
    }

    pub fn is_full(&self) -> bool {
        self.encoder.bytes.len() >= self.limit
    }

    /// Calls `step` with each cursor of a scan, which visits each item of an unchanged table
    /// exactly once. Returns whether the scan is complete.
    pub(crate) fn write_scan(&mut self, mut step: impl FnMut(u64, &mut Encoder) -> u64) -> bool {
        loop {
            self.progress.cursor = step(self.progress.cursor, self.encoder);
            if self.progress.cursor == 0 || self.is_full() {
                return self.progress.cursor == 0;
            }
        }
    }
}
