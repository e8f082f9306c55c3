//! Prepares a long string for APPEND, SETRANGE, SETBIT or BITFIELD, in slices.
//!
//! A write of one byte may first have to copy the string, because it is shared or its block is full,
//! and to fill a gap with zeros. The handler then calls [`StringWrite::prepare_and_run`], which does
//! that work and runs the handler again.

use super::prelude::*;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget, Temporary};
use crate::structures::Blob;
use crate::values::{DynValue, RawString, StringRef};

/// Up to this many bytes are copied or zeroed by the handler itself.
const MAX_UNPREPARED_BYTES: usize = 256 << 10;

/// Writing to new pages is four times as slow as a copy.
const NEW_BYTES_PER_COST_UNIT: usize = BYTES_PER_COST_UNIT / 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preparation {
    Pending,
    Done,
}

type Handler = fn(&mut CommandContext<'_>, Args<'_>, Preparation) -> CommandResult;

/// A write to the string at a command's first argument.
#[derive(Clone, Copy)]
pub(crate) struct StringWrite {
    /// A shorter string is padded to this length. It is less than `end`, so that the handler still
    /// sees the string grow, and propagates that.
    pub padded_len: usize,
    /// The offset after the last byte that is written.
    pub end: usize,
}

impl StringWrite {
    #[inline(always)]
    pub fn needs_preparation(self, value: Option<StringRef<'_>>, state: Preparation) -> bool {
        let byte_count = match value {
            Some(StringRef::RawString(raw)) if !raw.needs_copy(self.end) => {
                self.padded_len.saturating_sub(raw.len())
            }
            Some(StringRef::RawString(raw)) => self.padded_len.max(raw.len()),
            _ => self.padded_len,
        };
        byte_count > MAX_UNPREPARED_BYTES && state == Preparation::Pending
    }

    /// `handler` has validated `args`, and must return the result unchanged.
    #[cold]
    #[inline(never)]
    pub fn prepare_and_run(
        self,
        cx: &mut CommandContext<'_>,
        args: Args<'_>,
        handler: Handler,
    ) -> CommandResult {
        let initial_limit = cx.state.config.proto_max_bulk_len;
        cx.run_task(args, async move |task, args| {
            self.prepare(task, &args[1]).await?;
            let cx = task.context();
            // The string has changed, so a limit that was lowered meanwhile must not fail the handler.
            let limit = std::mem::replace(&mut cx.state.config.proto_max_bulk_len, initial_limit);
            let result = handler(cx, args, Preparation::Done);
            cx.state.config.proto_max_bulk_len = limit;
            result
        })
    }

    /// Leaves an unshared string of at least `padded_len` bytes, with a capacity of at least `end`.
    async fn prepare(self, task: &mut Task<'_>, key: &Key<'_>) -> Result<(), Error> {
        let value = task.peek(key).map(|entry| entry.as_string()).transpose()?;
        let capacity = match value {
            Some(StringRef::RawString(raw)) if !raw.needs_copy(self.end) => {
                return self.pad_in_place(task, key).await;
            }
            Some(StringRef::RawString(raw)) if self.end > raw.blob().capacity() => {
                raw.blob().get_grown_capacity(self.end)
            }
            Some(StringRef::RawString(raw)) => raw.blob().capacity(),
            _ => self.end,
        };
        let mut digits = IntBuffer::new();
        let bytes = value.map_or(&[][..], |value| value.to_bytes(&mut digits));
        let copy = self.copy_padded(bytes, capacity, task.budget()).await.into_inner();
        let mut string = task.context().keys.lookup_write(key).edit_bytes()?;
        let old_string = std::mem::replace(&mut *string, copy.into());
        if string.is_new() {
            // This sends the `new` event, since the handler will find the key.
            string.record_event(Event::SILENT);
        }
        drop(string);
        drop(task.wrap_temporary(old_string, RawString::free_incrementally));
        Ok(())
    }

    async fn copy_padded<'b>(
        self,
        bytes: &[u8],
        capacity: usize,
        budget: &'b Budget,
    ) -> Temporary<'b, Blob> {
        let len = self.padded_len.max(bytes.len());
        budget.expect_cost(len / NEW_BYTES_PER_COST_UNIT).await;
        let mut copy =
            budget.wrap_temporary(Blob::with_capacity(capacity), Blob::free_incrementally);
        let mut chunks = bytes.chunks(Blob::POPULATE_LEN);
        while copy.len() < len {
            let chunk_end = len.min(copy.len() + Blob::POPULATE_LEN);
            copy.populate_spare_capacity();
            copy.extend_from_slice(chunks.next().unwrap_or_default());
            copy.resize(chunk_end, 0);
            budget.checkpoint(Blob::POPULATE_LEN / NEW_BYTES_PER_COST_UNIT).await;
        }
        copy
    }

    async fn pad_in_place(self, task: &mut Task<'_>, key: &Key<'_>) -> Result<(), Error> {
        let estimate_cost = |string: &RawString| {
            self.padded_len.saturating_sub(string.len()) / NEW_BYTES_PER_COST_UNIT
        };
        let edit = task.edit_in_steps(key, estimate_cost, |string, step| {
            let blob = string.blob_mut();
            let max_len = step.max_cost.saturating_mul(NEW_BYTES_PER_COST_UNIT);
            let step_len = max_len.max(Blob::POPULATE_LEN);
            blob.populate_spare_capacity();
            blob.resize(blob.len() + step_len.min(self.padded_len.saturating_sub(blob.len())), 0);
            (blob.len() >= self.padded_len).then_some(())
        });
        edit.await.map(drop)
    }
}
