//! When cold values are compressed: by cron, at `maxmemory` and during a load.

use std::rc::Rc;

use super::state::compression::ReclaimStage;
use super::{CommandContext, State};
use crate::acl::KeyVisibility;
use crate::command_table::CommandEntry;
use crate::config::EvictionPolicy;
use crate::keyspace::{Alternative, EntryRef, KeyClassifier, PressureStep};
use crate::persistence::LoadLimit;
use crate::resp::Args;
use crate::stats::used_memory;
use crate::structures::arena;
use crate::structures::dict::Key;

/// Cron compresses for the elapsed time divided by the first of these, less the time that clients
/// took, and for at least the elapsed time divided by the second.
const IDLE_SHARE_DIVISOR: i64 = 2;
const BUSY_SHARE_DIVISOR: i64 = 20;

/// After a pass, fragmentation above the used memory divided by this is removed.
const DEFRAG_THRESHOLD_DIVISOR: usize = 32;
/// The same for the sparse pages of small size classes.
const SPARSE_THRESHOLD_DIVISOR: usize = 128;

/// The steps of compression that may make room for one hot value.
const MAX_PROMOTION_STEPS: usize = 4;

/// Hot values leave this much of `maxmemory` free, for the encoder and the dictionaries that
/// compressing them again needs.
const PROMOTION_HEADROOM_BYTES: usize = 1 << 20;

impl CommandContext<'_> {
    /// A compressed size depends on other keys, so only a user who may read every key sees one.
    pub(crate) fn may_see_compression(&self) -> bool {
        let user = &self.state.clients[self.client].user;
        user.as_ref().is_none_or(|user| user.has_access_to_all_keys())
    }

    /// The bytes of `entry` that the running client is told. See [`Self::may_see_compression`].
    pub(crate) fn get_visible_memory_usage(&self, entry: EntryRef<'_>, samples: usize) -> usize {
        if self.may_see_compression() {
            entry.stored_memory_usage(samples)
        } else {
            entry.memory_usage(samples)
        }
    }

    /// Passes changed access rules to the keyspace. Call it before anything is compressed.
    pub(super) fn update_key_visibility(&mut self) {
        let State { compression, acl, .. } = &mut *self.state;
        if compression.acl_version.replace(acl.version()) == Some(acl.version()) {
            return;
        }
        let visibility = KeyVisibility::new(acl.users());
        if !visibility.has_same_rules(&compression.visibility) {
            let rules = visibility.clone();
            let classifier: KeyClassifier = Rc::new(move |db, key| rules.find_readers(db, key));
            self.keys.set_key_classifier((!visibility.is_empty()).then_some(classifier));
        }
        compression.visibility = visibility;
    }

    /// `period_ms` is the time until the next tick.
    pub(super) fn tick_compression(&mut self, period_ms: i64) {
        self.update_key_visibility();
        self.keys.release_scratch();
        self.keys.tick_compression(self.state.monotonic_ms, used_memory());
        let compression = &mut self.state.compression;
        let total_nanos = self.state.stats.serving_nanos;
        let serving_nanos = total_nanos.saturating_sub(compression.last_serving_nanos) as i64;
        compression.last_serving_nanos = total_nanos;
        let period_nanos = period_ms * 1_000_000;
        let share_nanos = period_nanos / IDLE_SHARE_DIVISOR - serving_nanos;
        compression.credit_nanos =
            compression.credit_nanos.min(0) + share_nanos.max(period_nanos / BUSY_SHARE_DIVISOR);
        if !self.keys.is_compressing() && !self.keys.is_defragging() {
            self.reclaim_after_compression();
        }
        self.annotate_load_limit();
    }

    /// The limit that a file written now states.
    pub(super) fn get_load_limit(&self) -> LoadLimit {
        LoadLimit::new(
            self.counted_memory(),
            self.keys.get_compression_counters().get_saved_bytes(),
        )
    }

    /// Keeps the limit in the AOF current, since most of the data may be newer than its base.
    fn annotate_load_limit(&mut self) {
        let limit = self.get_load_limit();
        if limit.differs_from(self.state.compression.annotated_limit)
            && self.state.has_aof_capacity()
        {
            self.state.compression.annotated_limit = limit;
            self.state.flush_aof(self.keys.now_ms());
            self.state.persistence.annotate_aof(limit.to_annotation(), &self.state.config);
        }
    }

    /// Compression leaves holes in the pages of plain values.
    fn reclaim_after_compression(&mut self) {
        let compression = &mut self.state.compression;
        let saved_bytes = self.keys.get_compression_counters().get_saved_bytes();
        let threshold_bytes = arena::used_bytes() / DEFRAG_THRESHOLD_DIVISOR;
        let last_saved_bytes = std::mem::replace(&mut compression.last_saved_bytes, saved_bytes);
        if saved_bytes > last_saved_bytes + threshold_bytes {
            compression.reclaim_stage = ReclaimStage::Defrag;
            self.keys.reset_residual_fragmentation();
        }
        match compression.reclaim_stage {
            ReclaimStage::Done => {}
            ReclaimStage::Defrag => {
                self.keys.start_defrag_if_fragmented(threshold_bytes);
                if !self.keys.is_defragging() {
                    self.keys.start_defrag_of_sparse_pages(
                        arena::used_bytes() / SPARSE_THRESHOLD_DIVISOR,
                    );
                    compression.reclaim_stage = ReclaimStage::Purge;
                }
            }
            ReclaimStage::Purge => {
                arena::request_tail_purge();
                compression.reclaim_stage = ReclaimStage::Done;
            }
        }
    }

    /// Cron's task. Returns whether more work remains for this tick.
    pub(super) fn compress_step(&mut self) -> bool {
        if !self.keys.is_compressing() || self.state.compression.credit_nanos <= 0 {
            return false;
        }
        self.update_key_visibility();
        let started = self.state.stopwatch.now();
        let has_more = self.keys.compress_step();
        let spent_nanos = self.state.stopwatch.nanos_since(started);
        self.state.compression.credit_nanos -= spent_nanos as i64;
        self.state.stats.compression_nanos += spent_nanos;
        has_more
    }

    /// Compresses a few values because memory is over `maxmemory`.
    pub(super) fn compress_for_maxmemory(&mut self) -> PressureStep {
        let config = &self.state.config;
        let policy = config.maxmemory_policy;
        let alternative = if self.state.replication.is_replica() && config.replica_ignore_maxmemory
        {
            Alternative::Overshoot
        } else if policy == EvictionPolicy::NoEviction
            || policy.is_volatile() && self.keys.next_expire_ms().is_none()
        {
            Alternative::Rejection
        } else {
            Alternative::Eviction
        };
        self.update_key_visibility();
        let step = self.keys.compress_under_pressure(self.state.config.maxmemory, alternative);
        self.state.compression.pending_alternative =
            (step != PressureStep::Exhausted).then_some(alternative);
        step
    }

    /// Compresses a few loaded values if they exceed `maxmemory` or `file_limit`.
    /// Until the load `is_complete`, it stops when few plain values are left.
    pub(super) fn compress_loaded_values(
        &mut self,
        file_limit: Option<usize>,
        is_complete: bool,
    ) -> PressureStep {
        let limit = match file_limit {
            _ if self.is_over_limit() => self.state.config.maxmemory,
            Some(limit) if self.counted_memory() > limit => limit,
            _ => return PressureStep::Exhausted,
        };
        self.update_key_visibility();
        let step = self.keys.compress_loaded_values(limit, is_complete);
        self.keys.lazy_free_step(usize::MAX);
        step
    }

    /// Ends a command for which `Keyspace::has_compression_work` is true.
    #[inline(never)]
    pub(super) fn finish_compressed_access(&mut self, entry: &CommandEntry, args: Args<'_>) {
        self.keys.release_scratch();
        while let Some((db, key, plain_bytes)) = self.keys.take_hot_key() {
            if self.make_room_for_promotion(plain_bytes) {
                self.keys.promote_key(db, &Key::new(&key));
            }
        }
        self.keys.set_promotion_budget(self.get_free_memory());
        if self.keys.is_compression_eager() {
            self.update_key_visibility();
            for index in entry.keys.iter().filter_map(|spec| spec.positions(args)).flatten() {
                self.keys.compress_key(self.keys.selected(), &args[index]);
            }
        }
    }

    /// The bytes that plain copies of hot nodes may take.
    #[inline]
    fn get_free_memory(&self) -> usize {
        match self.state.config.maxmemory {
            0 => usize::MAX,
            limit => limit.saturating_sub(used_memory() + PROMOTION_HEADROOM_BYTES),
        }
    }

    /// A read evicts nothing, so at `maxmemory` a hot value can only take the place of cold ones.
    fn make_room_for_promotion(&mut self, required_bytes: usize) -> bool {
        let limit = self.state.config.maxmemory;
        for _ in 0..MAX_PROMOTION_STEPS {
            if limit == 0
                || self.counted_memory() + required_bytes + PROMOTION_HEADROOM_BYTES <= limit
            {
                return true;
            }
            self.update_key_visibility();
            if self.keys.compress_under_pressure(limit, Alternative::Eviction)
                != PressureStep::Progress
            {
                break;
            }
        }
        false
    }
}
