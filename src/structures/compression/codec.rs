//! The calls to LZ4, and to zstd's dictionary trainer. No other file depends on the codec.
//!
//! With a dictionary, LZ4's high-compression encoder comes within 0.05 of zstd's ratio on records,
//! and its output decodes about three times as fast.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use lzzzz::lz4;
use lzzzz::lz4_hc::Compressor;

use crate::os::client_memory::TrackedBytes;
use crate::os::heap;
use crate::structures::Blob;

/// LZ4's window.
const MAX_DICTIONARY_LEN: usize = 64 << 10;
/// A dictionary is no longer than its samples divided by this.
const SAMPLE_LEN_DIVISOR: usize = 8;
/// One sample in this many is left out of training, and measures the result.
const TEST_SAMPLE_DIVISOR: usize = 10;

/// A longer block is always compressed with [`Effort::Fast`], which bounds the time of one step.
const MAX_THOROUGH_LEN: usize = 24 << 10;

/// LZ4 decodes fastest into the bytes that follow the dictionary, with some slack after the output.
const MAX_ADJACENT_OUTPUT_LEN: usize = 8 << 10;
const OUTPUT_SLACK_LEN: usize = 64;

/// See `os::budget`.
pub(super) const DECOMPRESSED_BYTES_PER_COST_UNIT: usize = 64;

/// The size of an `LZ4_streamHC_t`, which comes from the C allocator.
const STREAM_BYTES: usize = 256 << 10;

/// The values are levels of LZ4HC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Fast = 2,
    Thorough = 4,
}

/// The totals that INFO reports.
#[derive(Clone, Copy, Default)]
pub struct CompressionCounters {
    pub block_count: usize,
    pub plain_bytes: usize,
    pub compressed_bytes: usize,
    pub dictionary_count: usize,
    pub dictionary_bytes: usize,
    pub compressions: u64,
    /// Compressions whose result was not small enough to store.
    pub rejections: u64,
    pub decompressions: u64,
    /// Blocks that became plain because they were read often.
    pub promotions: u64,
    pub trainings: u64,
}

impl CompressionCounters {
    pub(crate) fn get_saved_bytes(&self) -> usize {
        self.plain_bytes.saturating_sub(self.compressed_bytes)
    }
}

/// What all blocks of one server share.
#[derive(Default)]
pub struct Codec {
    encoder: RefCell<Option<Encoder>>,
    counters: RefCell<CompressionCounters>,
    /// The period in which reads are counted. It wraps around.
    pub(crate) epoch: Cell<u8>,
    /// The bytes that may be allocated for plain copies of hot nodes.
    pub(crate) promotion_budget: Cell<usize>,
}

impl Codec {
    pub fn counters(&self) -> RefMut<'_, CompressionCounters> {
        self.counters.borrow_mut()
    }

    /// Frees the encoder, which holds fragments of values. The next compression recreates it.
    pub(crate) fn release_encoder(&self) {
        self.encoder.take();
    }
}

/// LZ4's match tables. They count as client memory, so that starting to compress evicts nothing.
struct Stream {
    compressor: Compressor<'static>,
    _memory: TrackedBytes,
}

impl Stream {
    fn new(dictionary: &[u8]) -> Self {
        heap::adjust_used_bytes(STREAM_BYTES as isize);
        let memory = TrackedBytes::default();
        memory.set_bytes(STREAM_BYTES + dictionary.len());
        let compressor = Compressor::with_dict(dictionary.to_vec(), Effort::Thorough as i32)
            .expect("the system has memory for an LZ4 stream");
        Self { compressor, _memory: memory }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        heap::adjust_used_bytes(-(STREAM_BYTES as isize));
    }
}

struct Encoder {
    stream: Stream,
    frame: Vec<u8>,
}

impl Encoder {
    fn new() -> Self {
        Self { stream: Stream::new(&[]), frame: Vec::new() }
    }

    fn compress(&mut self, plain: &[u8], dictionary: Option<&Stream>, effort: Effort) -> &[u8] {
        let level = if plain.len() > MAX_THOROUGH_LEN { Effort::Fast } else { effort } as i32;
        let stream = &mut self.stream.compressor;
        // Attaching no dictionary resets the stream, so that no frame refers to an earlier one.
        stream.attach_dict(None, level);
        stream.attach_dict(dictionary.map(|dictionary| &dictionary.compressor), level);
        self.frame.clear();
        stream.next_to_vec(plain, &mut self.frame).expect("the frame has capacity for any input");
        &self.frame
    }
}

/// The values that a dictionary is trained on.
#[derive(Default)]
pub struct Samples {
    bytes: Vec<u8>,
    lens: Vec<usize>,
}

impl Samples {
    pub(crate) const CAPACITY: usize = 2 << 20;

    pub fn push(&mut self, sample: &[u8]) {
        // Doubling a larger buffer would copy too much for one step of cron.
        if self.bytes.len() > Self::CAPACITY / 16 {
            self.bytes.reserve_exact(Self::CAPACITY.saturating_sub(self.bytes.len()));
        }
        self.bytes.extend_from_slice(sample);
        self.lens.push(sample.len());
    }

    pub fn total_len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn memory_usage(&self) -> usize {
        self.bytes.capacity() + self.lens.capacity() * size_of::<usize>()
    }

    /// Takes tens of milliseconds. Returns `None` if there is too little to train on. The ratio
    /// is measured with `effort`, so that it can be compared with that of the current dictionary.
    pub fn train_dictionary(&self, effort: Effort) -> Option<TrainedDictionary> {
        let test_count = self.lens.len().div_ceil(TEST_SAMPLE_DIVISOR);
        let (test_lens, training_lens) = self.lens.split_at(test_count);
        let test_len = test_lens.iter().sum();
        let (mut test_bytes, training_bytes) = self.bytes.split_at(test_len);
        let max_len = MAX_DICTIONARY_LEN.min(self.bytes.len() / SAMPLE_LEN_DIVISOR);
        let content = run_trainer(training_bytes, training_lens, max_len)?;
        let (mut encoder, stream) = (Encoder::new(), Stream::new(&content));
        let mut compressed_len = 0;
        for &len in test_lens {
            let sample = test_bytes.split_off(..len)?;
            compressed_len += encoder.compress(sample, Some(&stream), effort).len();
        }
        Some(TrainedDictionary { content, ratio: compressed_len as f64 / test_len as f64 })
    }
}

/// zstd's FastCover with fixed parameters. Searching for them takes five times as long for no gain.
#[expect(unsafe_code)]
fn run_trainer(bytes: &[u8], lens: &[usize], max_len: usize) -> Option<Vec<u8>> {
    assert_eq!(lens.iter().sum::<usize>(), bytes.len());
    let mut content = vec![0_u8; max_len];
    // SAFETY: the struct has only numbers, and zero selects a parameter's default.
    let defaults = unsafe { std::mem::zeroed() };
    let parameters = zstd_sys::ZDICT_fastCover_params_t { k: 500, d: 8, f: 18, ..defaults };
    // SAFETY: each pointer is passed with the length of its buffer, and `lens` divide `bytes`.
    let result = unsafe {
        zstd_sys::ZDICT_trainFromBuffer_fastCover(
            content.as_mut_ptr().cast(),
            content.len(),
            bytes.as_ptr().cast(),
            lens.as_ptr(),
            lens.len().try_into().ok()?,
            parameters,
        )
    };
    // An error code is a small negative number.
    content.truncate(result);
    (result <= max_len).then_some(content)
}

/// The result of training, which may be sent between threads.
pub struct TrainedDictionary {
    content: Vec<u8>,
    /// Compressed bytes over plain bytes, for samples that it was not trained on.
    pub ratio: f64,
}

/// An untrained dictionary is empty: it compresses each value by itself.
pub struct Dictionary {
    pub(crate) codec: Rc<Codec>,
    /// The content, and then space for output.
    buffer: RefCell<Box<[u8]>>,
    content_len: usize,
    /// An index of the content, which only compression needs.
    stream: RefCell<Option<Stream>>,
    is_retired: Cell<bool>,
}

impl Dictionary {
    pub fn new(codec: &Rc<Codec>, trained: Option<TrainedDictionary>) -> Rc<Self> {
        let mut buffer = trained.map(|trained| trained.content).unwrap_or_default();
        let content_len = buffer.len();
        if content_len > 0 {
            buffer.resize(content_len + MAX_ADJACENT_OUTPUT_LEN + OUTPUT_SLACK_LEN, 0);
            let mut counters = codec.counters();
            counters.dictionary_count += 1;
            counters.dictionary_bytes += buffer.len();
        }
        Rc::new(Self {
            codec: Rc::clone(codec),
            buffer: RefCell::new(buffer.into()),
            content_len,
            stream: RefCell::default(),
            is_retired: Cell::new(false),
        })
    }

    pub(crate) fn is_trained(&self) -> bool {
        self.content_len > 0
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    /// Frees the index. The next compression recreates it.
    pub(crate) fn release_index(&self) {
        self.stream.take();
    }

    /// Marks it as replaced. Its blocks stay readable.
    pub fn retire(&self) {
        self.is_retired.set(true);
        self.release_index();
    }

    /// Returns the frame, unless it is longer than `max_len`.
    pub(super) fn compress(&self, plain: &[u8], effort: Effort, max_len: usize) -> Option<Blob> {
        let mut stream = self.stream.borrow_mut();
        if self.is_trained() && stream.is_none() {
            *stream = Some(Stream::new(&self.buffer.borrow()[..self.content_len]));
        }
        let mut encoder = self.codec.encoder.borrow_mut();
        let encoder = encoder.get_or_insert_with(Encoder::new);
        let frame = encoder.compress(plain, stream.as_ref(), effort);
        let mut counters = self.codec.counters();
        counters.compressions += 1;
        if frame.len() > max_len {
            counters.rejections += 1;
            return None;
        }
        Some(Blob::from(frame))
    }

    pub(super) fn decompress(&self, frame: &[u8], plain_len: usize) -> Blob {
        self.codec.counters().decompressions += 1;
        let mut buffer = self.buffer.borrow_mut();
        let (content, adjacent_output) = buffer.split_at_mut(self.content_len);
        let decode = |output: &mut [u8]| {
            let result = lz4::decompress_with_dict(frame, output, content);
            assert_eq!(result.ok(), Some(plain_len), "a frame decodes to its original length");
        };
        if plain_len + OUTPUT_SLACK_LEN <= adjacent_output.len() {
            decode(adjacent_output);
            return Blob::from(&adjacent_output[..plain_len]);
        }
        let mut plain = Blob::with_capacity(plain_len);
        plain.resize(plain_len, 0);
        decode(&mut plain);
        plain
    }
}

impl Drop for Dictionary {
    fn drop(&mut self) {
        let mut counters = self.codec.counters();
        counters.dictionary_count -= usize::from(self.is_trained());
        counters.dictionary_bytes -= self.buffer.borrow().len();
    }
}
