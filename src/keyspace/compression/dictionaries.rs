//! Chooses a value's dictionary, and trains new ones as the data changes.
//!
//! ```text
//!   Sampling ── enough samples ──> Training ── a result ──> Monitoring
//!       ^                      (background thread)              │
//!       └──────────── the ratio is poor, or has worsened ───────┘
//! ```
//!
//! Values are grouped by their shape, and by the users who may read them. A compressed size tells
//! how much a value has in common with the dictionary, so no group holds two keys of which a user
//! may read only one.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::os::background_thread::{BackgroundThread, Task};
use crate::os::client_memory::TrackedBytes;
use crate::structures::compression::{
    Codec, CompressedBlock, Dictionary, Effort, Samples, TrainedDictionary,
};
use crate::values::ObjectType;

/// Only this much of a value is sampled.
const MAX_SAMPLE_LEN: usize = 8 << 10;
const FULL_SAMPLE_BYTES: usize = Samples::CAPACITY - MAX_SAMPLE_LEN;
/// The end of a pass starts training with this much. A dictionary for less would save little.
const MIN_SAMPLE_BYTES: usize = 512 << 10;
const EAGER_SAMPLE_BYTES: usize = 32 << 10;

/// These bound the memory of samples and of dictionaries.
const MAX_SAMPLING_GROUPS: usize = 8;
const MAX_GROUPS: usize = 256;

/// The plain bytes over which a ratio is measured. Training that gains nothing multiplies it.
const MIN_WINDOW_BYTES: usize = 1 << 20;
const MAX_WINDOW_BYTES: usize = 256 << 20;
const WINDOW_BACKOFF_FACTOR: usize = 4;

/// Sampling starts again if the ratio is above this, or above its previous value times the factor.
const POOR_RATIO: f64 = 0.6;
const WORSENED_RATIO_FACTOR: f64 = 1.2;
/// A new dictionary is used if its ratio is below the current one times this.
const IMPROVED_RATIO_FACTOR: f64 = 0.9;

/// A block is stored only if it saves its length divided by this, and this many bytes.
const MIN_GAIN_DIVISOR: usize = 6;
const MIN_GAIN_BYTES: usize = 40;

/// Identifies the users who may read a key, among those who may not read every key.
pub(crate) type ReaderSet = Vec<u32>;

/// Returns the readers of a key in a database, or `None` if it must not be compressed.
pub(crate) type KeyClassifier = Rc<dyn Fn(usize, &[u8]) -> Option<ReaderSet>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    ShortString,
    LongString,
    Hash,
    OtherZiplist,
}

impl Shape {
    pub(super) fn new(value_type: ObjectType, len: usize) -> Self {
        match value_type {
            ObjectType::String if len < 2048 => Self::ShortString,
            ObjectType::String => Self::LongString,
            ObjectType::Hash => Self::Hash,
            _ => Self::OtherZiplist,
        }
    }
}

pub(super) type GroupKey = (Shape, ReaderSet);

enum GroupState {
    Sampling(Samples),
    /// The samples come back to be freed, so that `used_memory` drops when `sample_memory` does.
    Training(Task<(Option<TrainedDictionary>, Samples)>),
    Monitoring,
}

struct Group {
    dictionary: Rc<Dictionary>,
    state: GroupState,
    /// Samples count as client memory, so that they cause no eviction.
    sample_memory: TrackedBytes,
    /// The bytes before and after compression, since the state last changed or the window ended.
    plain_bytes: usize,
    stored_bytes: usize,
    window_bytes: usize,
    /// The ratio after the last training.
    baseline_ratio: f64,
    was_used_in_pass: bool,
}

impl Group {
    /// Returns the ratio of the window, and starts the next.
    fn take_ratio(&mut self) -> f64 {
        std::mem::take(&mut self.stored_bytes) as f64
            / std::mem::take(&mut self.plain_bytes).max(1) as f64
    }

    fn is_sampling(&self) -> bool {
        matches!(self.state, GroupState::Sampling(_))
    }

    fn start_training(&mut self, thread: &BackgroundThread, effort: Effort) {
        if let GroupState::Sampling(samples) = &mut self.state {
            let samples = std::mem::take(samples);
            let task = thread.submit(move || (samples.train_dictionary(effort), samples));
            self.state = GroupState::Training(task);
        }
    }

    fn start_monitoring(&mut self) {
        self.state = GroupState::Monitoring;
        self.sample_memory.set_bytes(0);
    }

    /// Returns whether `trained` has replaced the dictionary.
    fn finish_training(&mut self, trained: Option<TrainedDictionary>) -> bool {
        let codec = Rc::clone(&self.dictionary.codec);
        codec.counters().trainings += 1;
        self.start_monitoring();
        self.baseline_ratio = self.take_ratio();
        let max_ratio = self.baseline_ratio * IMPROVED_RATIO_FACTOR;
        let Some(trained) = trained.filter(|trained| trained.ratio < max_ratio) else {
            self.window_bytes = MAX_WINDOW_BYTES.min(self.window_bytes * WINDOW_BACKOFF_FACTOR);
            return false;
        };
        self.baseline_ratio = trained.ratio;
        self.window_bytes = MIN_WINDOW_BYTES;
        self.dictionary.retire();
        self.dictionary = Dictionary::new(&codec, Some(trained));
        true
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.dictionary.retire();
    }
}

pub(super) struct Dictionaries {
    pub codec: Rc<Codec>,
    /// Without one, nothing is trained.
    pub thread: Option<Rc<BackgroundThread>>,
    /// Without one, every key has the same readers.
    pub classifier: Option<KeyClassifier>,
    /// Whether any result is stored, and training needs few samples.
    pub is_eager: bool,
    pub effort: Effort,
    groups: BTreeMap<GroupKey, Group>,
    /// For the values of groups beyond [`MAX_GROUPS`].
    empty_dictionary: Rc<Dictionary>,
    training_count: usize,
    /// Whether a group has had to wait for its turn to sample, in this pass.
    has_waiting_group: bool,
    /// The plain bytes that have been compressed, and the part that went into first samples.
    pub processed_bytes: usize,
    pub first_sample_bytes: usize,
}

impl Dictionaries {
    pub(super) fn new(codec: Rc<Codec>) -> Self {
        Self {
            empty_dictionary: Dictionary::new(&codec, None),
            codec,
            thread: None,
            classifier: None,
            is_eager: false,
            effort: Effort::Thorough,
            groups: BTreeMap::new(),
            training_count: 0,
            has_waiting_group: false,
            processed_bytes: 0,
            first_sample_bytes: 0,
        }
    }

    /// Returns the group of a value, or `None` if it is to stay plain for now.
    pub(super) fn select_group(&mut self, db: usize, key: &[u8], shape: Shape) -> Option<GroupKey> {
        let readers = match &self.classifier {
            Some(classify) => classify(db, key)?,
            None => ReaderSet::new(),
        };
        let group_key = (shape, readers);
        if !self.groups.contains_key(&group_key) && self.groups.len() < MAX_GROUPS {
            if !self.may_start_sampling() {
                self.has_waiting_group = true;
                return None;
            }
            self.groups.insert(group_key.clone(), self.create_group());
        }
        Some(group_key)
    }

    fn create_group(&self) -> Group {
        Group {
            dictionary: Dictionary::new(&self.codec, None),
            state: GroupState::Sampling(Samples::default()),
            sample_memory: TrackedBytes::default(),
            plain_bytes: 0,
            stored_bytes: 0,
            window_bytes: MIN_WINDOW_BYTES,
            baseline_ratio: 1.0,
            was_used_in_pass: true,
        }
    }

    fn may_start_sampling(&self) -> bool {
        let sampling_count = self.groups.values().filter(|group| group.is_sampling()).count();
        sampling_count + self.training_count < MAX_SAMPLING_GROUPS
    }

    /// Returns `None` if `plain` does not shrink enough.
    pub(super) fn compress(&mut self, key: &GroupKey, plain: &[u8]) -> Option<CompressedBlock> {
        let min_gain = MIN_GAIN_BYTES.max(plain.len() / MIN_GAIN_DIVISOR);
        let max_len = if self.is_eager { usize::MAX } else { plain.len().saturating_sub(min_gain) };
        self.processed_bytes += plain.len();
        let Some(group) = self.groups.get_mut(key) else {
            return CompressedBlock::compress(plain, &self.empty_dictionary, self.effort, max_len);
        };
        let block = CompressedBlock::compress(plain, &group.dictionary, self.effort, max_len);
        group.was_used_in_pass = true;
        group.plain_bytes += plain.len();
        group.stored_bytes += block.as_ref().map_or(plain.len(), CompressedBlock::frame_len);
        match (&mut group.state, &self.thread) {
            (GroupState::Sampling(samples), Some(thread)) => {
                samples.push(&plain[..plain.len().min(MAX_SAMPLE_LEN)]);
                group.sample_memory.set_bytes(samples.memory_usage());
                if !group.dictionary.is_trained() && group.window_bytes == MIN_WINDOW_BYTES {
                    self.first_sample_bytes += plain.len();
                }
                let full_len = if self.is_eager { EAGER_SAMPLE_BYTES } else { FULL_SAMPLE_BYTES };
                if samples.total_len() >= full_len {
                    group.start_training(thread, self.effort);
                    self.training_count += 1;
                }
            }
            (GroupState::Monitoring, _) if group.plain_bytes >= group.window_bytes => {
                let max_ratio = POOR_RATIO.min(group.baseline_ratio * WORSENED_RATIO_FACTOR);
                if group.take_ratio() > max_ratio
                    && self.may_start_sampling()
                    && let Some(group) = self.groups.get_mut(key)
                {
                    group.state = GroupState::Sampling(Samples::default());
                }
            }
            _ => {}
        }
        block
    }

    pub(super) fn is_training(&self) -> bool {
        self.training_count > 0
    }

    /// Whether a group is training for the first time.
    pub(super) fn is_awaiting_first_dictionary(&self) -> bool {
        self.is_training()
            && self.groups.values().any(|group| {
                matches!(group.state, GroupState::Training(_))
                    && !group.dictionary.is_trained()
                    && group.window_bytes == MIN_WINDOW_BYTES
            })
    }

    /// Takes the results of training, and returns whether there is a new dictionary.
    pub(super) fn poll_training(&mut self) -> bool {
        let mut has_new_dictionary = false;
        if self.is_training() {
            for group in self.groups.values_mut() {
                if let GroupState::Training(task) = &group.state
                    && let Some((trained, _samples)) = task.take_result(false)
                {
                    self.training_count -= 1;
                    has_new_dictionary |= group.finish_training(trained);
                }
            }
        }
        has_new_dictionary
    }

    /// Trains on the samples that a pass has found, and drops the groups that have no values.
    /// Returns whether another pass has work.
    pub(super) fn finish_pass(&mut self) -> bool {
        let has_waiting_group = std::mem::take(&mut self.has_waiting_group);
        self.groups.retain(|_, group| {
            if let (GroupState::Sampling(samples), Some(thread)) = (&group.state, &self.thread) {
                if samples.total_len() >= MIN_SAMPLE_BYTES {
                    group.start_training(thread, self.effort);
                    self.training_count += 1;
                } else if has_waiting_group {
                    group.start_monitoring();
                }
            }
            // A group with neither a dictionary nor samples holds only its backoff.
            let is_backing_off = !group.is_sampling() && !group.dictionary.is_trained();
            std::mem::take(&mut group.was_used_in_pass)
                || is_backing_off
                || Rc::strong_count(&group.dictionary) > 1
                || matches!(group.state, GroupState::Training(_))
        });
        has_waiting_group || self.is_training()
    }

    /// Frees the memory that only compression needs.
    pub(super) fn release_encoders(&self) {
        self.codec.release_encoder();
        self.groups.values().for_each(|group| group.dictionary.release_index());
    }

    /// Drops the samples and the dictionaries. A dictionary is freed with its last block.
    pub(super) fn clear(&mut self) {
        self.groups.clear();
        self.training_count = 0;
        self.codec.release_encoder();
    }
}
