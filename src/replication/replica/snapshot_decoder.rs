//! Decodes a received snapshot into a keyspace of its own, a step at a time.
//!
//! The loader pulls bytes from deep inside a value's codec, where it cannot return to the event
//! loop. So it runs as a coroutine, on a stack of its own, and is suspended at each read. Neither a
//! slow disk nor a huge value then stops the loop, and no value has to be buffered whole.

use std::io::{self, ErrorKind, Read};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use crate::config::Config;
use crate::keyspace::{Keyspace, PressureStep};
use crate::persistence::LoadLimit;
use crate::persistence::rdb_file::{LoadOptions, Loader};
use crate::rdb::{Decoder, Header, Input, LoadError};
use crate::stats::used_memory;
use crate::structures::arena;
use crate::text::parse_integer;

/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 1 << 20;
/// A verification frees its keys each time that it has decoded this much.
const FREE_INTERVAL_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DecodeMode {
    /// Frees the keys as it goes.
    Verify,
    Keep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DecodeProgress {
    /// The header and `key_count` keys are valid, and end at `offset`.
    Keys {
        offset: u64,
        key_count: u64,
    },
    /// It is about to read more, perhaps in the middle of a value.
    Reading,
    WaitingForDisk,
    /// [`SnapshotDecoder::get_loader`] has the result.
    Done,
}

/// The coroutine is resumed with whether it is to give up.
type Yielder = corosensei::Yielder<bool, DecodeProgress>;
type Decoded = (Keyspace, Result<Loader, LoadError>);

pub(crate) struct SnapshotDecoder {
    coroutine: Coroutine<bool, DecodeProgress, Box<Decoded>>,
    decoded: Option<Decoded>,
}

fn suspend(yielder: &Yielder, progress: DecodeProgress) -> io::Result<()> {
    let is_cancelled = yielder.suspend(progress);
    if is_cancelled { Err(io::Error::other("the load was cancelled")) } else { Ok(()) }
}

/// Makes a non-blocking reader look like a blocking one.
struct SuspendingReader<'a> {
    source: Box<dyn Read>,
    yielder: &'a Yielder,
}

impl Read for SuspendingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        suspend(self.yielder, DecodeProgress::Reading)?;
        loop {
            match self.source.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    suspend(self.yielder, DecodeProgress::WaitingForDisk)?
                }
                result => return result,
            }
        }
    }
}

/// Returns the database that the replication stream has selected at the snapshot's instant.
pub(crate) fn get_stream_db(header: &Header) -> usize {
    header.get_aux_field("repl-stream-db").and_then(parse_integer).unwrap_or(0).max(0) as usize
}

/// Compresses the decoded keys while the used memory exceeds `limit`.
fn compress_to_fit(keys: &mut Keyspace, limit: usize, yielder: &Yielder) -> io::Result<()> {
    while used_memory() > limit {
        match keys.compress_loaded_values(limit, false) {
            PressureStep::Progress => suspend(yielder, DecodeProgress::Reading)?,
            PressureStep::AwaitingDictionary => suspend(yielder, DecodeProgress::WaitingForDisk)?,
            PressureStep::Exhausted => break,
        }
    }
    Ok(())
}

fn decode(
    input: Input<'_>,
    keys: &mut Keyspace,
    config: &Config,
    mode: DecodeMode,
    yielder: &Yielder,
) -> Result<Loader, LoadError> {
    let mut decoder = Decoder::new(input);
    let options = LoadOptions { keep_expired: true, merge: false };
    let mut loader = Loader::begin(&mut decoder, options, config)?;
    let db = get_stream_db(&loader.header);
    if db >= config.databases {
        let cause = format!("it selects database {db}, so set databases higher");
        return Err(LoadError::Rejected(cause));
    }
    let load_limit = LoadLimit::from_header(&loader.header);
    let length = decoder.input.offset() + decoder.input.remaining();
    // With `repl-diskless-load swapdb`, the old data set remains. The heap is left out, since it
    // holds the received snapshot, which is freed as it is read.
    let initial_bytes = arena::used_bytes();
    let maxmemory = if config.maxmemory == 0 { usize::MAX } else { config.maxmemory };
    let mut freed_offset = 0;
    loop {
        let offset = decoder.input.offset();
        if mode == DecodeMode::Verify && offset - freed_offset >= FREE_INTERVAL_BYTES {
            keys.free_all();
            freed_offset = offset;
        }
        suspend(yielder, DecodeProgress::Keys { offset, key_count: loader.keys_loaded })?;
        if mode == DecodeMode::Keep {
            let file_limit = load_limit.get_bytes_at(offset, length).unwrap_or(usize::MAX);
            compress_to_fit(
                keys,
                maxmemory.min(file_limit.saturating_add(initial_bytes)),
                yielder,
            )?;
        }
        if !loader.step(&mut decoder, keys, config)? {
            return Ok(loader);
        }
    }
}

impl SnapshotDecoder {
    /// Decodes `length` bytes of `source`, which may fail with `WouldBlock`, into `keys`.
    pub(super) fn new(
        source: Box<dyn Read>,
        length: u64,
        keys: Keyspace,
        config: &Config,
        mode: DecodeMode,
    ) -> io::Result<Self> {
        // Only small values can be moved to a coroutine's stack.
        let (mut keys, config) = (Box::new(keys), Box::new(config.clone()));
        let stack = DefaultStack::new(STACK_BYTES)?;
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder, _| {
            let input = Input::new(SuspendingReader { source, yielder }, length);
            let result = decode(input, &mut keys, &config, mode, yielder);
            Box::new((*keys, result))
        });
        Ok(Self { coroutine, decoded: None })
    }

    fn resume(&mut self, is_cancelled: bool) -> DecodeProgress {
        if !self.coroutine.done() {
            match self.coroutine.resume(is_cancelled) {
                CoroutineResult::Yield(progress) => return progress,
                CoroutineResult::Return(decoded) => self.decoded = Some(*decoded),
            }
        }
        DecodeProgress::Done
    }

    pub(crate) fn step(&mut self) -> DecodeProgress {
        self.resume(false)
    }

    fn cancel(&mut self) {
        while self.resume(true) != DecodeProgress::Done {}
    }

    /// Returns the keys that have been decoded, and the loader if that is all of them.
    pub(crate) fn finish(mut self) -> Decoded {
        self.cancel();
        self.decoded.take().expect("the coroutine has returned")
    }

    /// Call it after [`DecodeProgress::Done`].
    pub(super) fn get_loader(&self) -> Result<&Loader, &LoadError> {
        self.decoded.as_ref().expect("the coroutine has returned").1.as_ref()
    }
}

impl Drop for SnapshotDecoder {
    /// Ends the coroutine without unwinding it, which a program built with `panic = "abort"` cannot.
    fn drop(&mut self) {
        self.cancel();
    }
}
