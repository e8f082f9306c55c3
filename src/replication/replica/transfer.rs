//! The replica's side of a full sync, from the snapshot's first byte until the link is up.
//!
//! 1. Receive it into a [`SnapshotBuffer`].
//! 2. Decode all of it into a staging keyspace, in time slices, and free the keys again. This
//!    finds what cannot be loaded while clients still read the old data set, and without holding two.
//! 3. Replace the data set.
//! 4. Install the same bytes as the AOF's base, or as the RDB file.
//!
//! With `repl-diskless-load swapdb`, step 2 keeps the keys and step 3 swaps them in.

use std::io;

use super::snapshot_buffer::SnapshotBuffer;
use super::snapshot_decoder::{DecodeMode, DecodeProgress, SnapshotDecoder};
use crate::config::DisklessLoad;
use crate::keyspace::Keyspace;
use crate::os::Stopwatch;
use crate::persistence::rdb_file::Loader;
use crate::replication::replication_id::ID_LEN;
use crate::replication::{Environment, Position};
use crate::stats::used_memory;

const STAGING_SLICE_NANOS: u64 = 500_000;

/// The two ways in which a primary delimits a snapshot.
pub(crate) enum SnapshotDelimiter {
    Length(u64),
    EofMark(Vec<u8>),
}

pub(crate) struct Transfer {
    pub(super) position: Position,
    end: SnapshotDelimiter,
    staging: Option<Staging>,
    pub buffer: SnapshotBuffer,
}

struct Staging {
    decoder: SnapshotDecoder,
    is_swap: bool,
    is_waiting_for_disk: bool,
    /// The growth of used memory during this step, which `maxmemory` leaves out.
    allocated_bytes: isize,
}

pub(crate) enum StagingProgress<'a> {
    More,
    /// The data set is empty, so a failed load has nothing to lose.
    Skipped,
    /// The keys are valid. The loader has the function libraries, which are yet to be checked.
    Done(&'a Loader),
}

impl Transfer {
    pub fn new(position: Position, end: SnapshotDelimiter, buffer: SnapshotBuffer) -> Self {
        Self { position, end, staging: None, buffer }
    }

    /// Stores the snapshot's bytes at the start of `input`. Returns how many bytes it consumed, and
    /// whether the snapshot is complete.
    pub(super) fn receive(&mut self, input: &[u8]) -> (usize, bool) {
        let (data_len, consumed, is_complete) = match &self.end {
            SnapshotDelimiter::Length(length) => {
                let remaining = *length - self.buffer.length();
                let data_len = remaining.min(input.len() as u64) as usize;
                (data_len, data_len, data_len as u64 == remaining)
            }
            SnapshotDelimiter::EofMark(mark) if input.ends_with(mark) => {
                (input.len() - ID_LEN, input.len(), true)
            }
            // The last bytes may be a prefix of the EOF mark.
            SnapshotDelimiter::EofMark(_) => {
                let data_len = input.len().saturating_sub(ID_LEN);
                (data_len, data_len, false)
            }
        };
        self.buffer.append(&input[..data_len]);
        (consumed, is_complete)
    }

    pub(crate) fn get_memory_usage(&self) -> usize {
        let buffered = if self.buffer.is_in_memory() { self.buffer.length() as usize } else { 0 };
        let staged = self.staging.as_ref().map_or(0, |staging| staging.allocated_bytes);
        buffered.saturating_add_signed(staged)
    }

    pub(crate) fn is_loading_async(&self) -> bool {
        self.staging.as_ref().is_some_and(|staging| staging.is_swap)
    }

    /// Whether the staging can continue only once the disk thread has read more.
    pub(super) fn is_waiting_for_disk(&self) -> bool {
        self.staging.as_ref().is_some_and(|staging| staging.is_waiting_for_disk)
    }

    /// Hands the staged keys to `keys`, which frees them incrementally.
    pub(crate) fn discard_staging(&mut self, keys: &mut Keyspace) {
        if let Some(staging) = self.staging.take() {
            keys.discard_staged(staging.decoder.finish().0);
        }
    }

    fn open_decoder(
        &mut self,
        env: &mut Environment<'_>,
        mode: DecodeMode,
    ) -> io::Result<SnapshotDecoder> {
        let (source, length) = (self.buffer.open_reader()?, self.buffer.length());
        let mut keys = env.keys.create_staged(env.config, env.rng.u64(..));
        keys.set_time(env.keys.now_ms());
        SnapshotDecoder::new(source, length, keys, env.config, mode)
    }

    fn begin_staging(&mut self, env: &mut Environment<'_>) -> io::Result<Staging> {
        let is_swap = env.config.repl_diskless_load == DisklessLoad::SwapDb;
        let mode = if is_swap { DecodeMode::Keep } else { DecodeMode::Verify };
        let decoder = self.open_decoder(env, mode)?;
        if is_swap {
            self.buffer.free_memory();
        }
        Ok(Staging { decoder, is_swap, is_waiting_for_disk: false, allocated_bytes: 0 })
    }

    /// Decodes the snapshot for one time slice.
    pub(crate) fn stage(
        &mut self,
        env: &mut Environment<'_>,
        stopwatch: &Stopwatch,
        is_data_set_empty: bool,
    ) -> io::Result<StagingProgress<'_>> {
        if self.staging.is_none() {
            self.staging = Some(self.begin_staging(env)?);
        }
        let staging = self.staging.as_mut().expect("staging has begun");
        let needs_only_header = !staging.is_swap && is_data_set_empty;
        let used_before = used_memory();
        let mut progress = DecodeProgress::Reading;
        stopwatch.run_slice(STAGING_SLICE_NANOS, || {
            progress = staging.decoder.step();
            match progress {
                DecodeProgress::Keys { .. } => !needs_only_header,
                DecodeProgress::Reading => true,
                DecodeProgress::WaitingForDisk | DecodeProgress::Done => false,
            }
        });
        staging.allocated_bytes += used_memory() as isize - used_before as isize;
        staging.is_waiting_for_disk = progress == DecodeProgress::WaitingForDisk;
        match progress {
            DecodeProgress::Keys { .. } if needs_only_header => Ok(StagingProgress::Skipped),
            DecodeProgress::Done => match staging.decoder.get_loader() {
                Ok(loader) => Ok(StagingProgress::Done(loader)),
                Err(error) => Err(io::Error::other(error.to_string())),
            },
            _ => Ok(StagingProgress::More),
        }
    }

    /// Ends the staging, and returns the decoder whose keys are to be the data set.
    pub(crate) fn take_decoder(
        &mut self,
        env: &mut Environment<'_>,
    ) -> io::Result<SnapshotDecoder> {
        if let Some(staging) = self.staging.take_if(|staging| staging.is_swap) {
            return Ok(staging.decoder);
        }
        self.discard_staging(env.keys);
        self.open_decoder(env, DecodeMode::Keep)
    }
}
