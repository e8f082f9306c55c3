//! A consumer group and its pending entries list (PEL): the entries that are delivered but not
//! acknowledged.
//!
//! ```text
//! pending     id -> owner, time, count      every unacknowledged entry
//! consumers   name -> ids                   the same entries, by owner
//! by_idle     time -> id                    the same entries, longest idle first
//! ```
//!
//! Entries are mostly delivered and acknowledged in order, which `ChunkedMap` handles in constant
//! time and with no allocation per entry. Only CLAIM and XNACK need the third index, so it is built
//! on their first use, and other groups do not maintain it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::rc::Rc;

use slab::Slab;

use super::{GroupProgress, StreamId};
use crate::os::budget::{Budget, Temporary};
use crate::os::large_vec::TemporaryVec;
use crate::structures::ChunkedMap;
use crate::structures::sort::sort_by;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConsumerId(u32);

#[derive(Clone)]
pub struct Consumer {
    name: Rc<[u8]>,
    /// The time of the last attempted read or claim.
    pub(crate) seen_ms: i64,
    /// The time of the last successful read or claim.
    pub(crate) active_ms: Option<i64>,
    pending: ChunkedMap<StreamId, ()>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> {
        self.pending.iter_from(start).map(|(id, ())| id)
    }
}

/// The latest delivery of a pending entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// `None` once the entry has been released for anyone to claim.
    pub owner: Option<ConsumerId>,
    pub time_ms: i64,
    /// How many times the entry has been delivered.
    pub count: i64,
}

impl Delivery {
    pub(crate) fn idle_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.time_ms)
    }

    /// The time from which the entry may be claimed with a minimum idle time of `min_idle_ms`.
    pub(crate) fn claimable_at_ms(&self, min_idle_ms: i64) -> i64 {
        if self.owner.is_none() || min_idle_ms <= 0 {
            i64::MIN
        } else {
            self.time_ms.saturating_add(min_idle_ms)
        }
    }
}

#[derive(Clone, Copy)]
struct PendingEntry {
    delivery: Delivery,
    /// Orders the deliveries of one millisecond.
    sequence: u64,
}

/// Released entries sort first.
type IdleKey = (bool, i64, u64);

type IdleIndex = ChunkedMap<IdleKey, StreamId>;

/// A position in the idle order, for a claim that runs in steps.
#[derive(Clone, Copy)]
pub(crate) struct IdleCursor {
    key: IdleKey,
    /// The group's `delivery_sequence` when the claim began.
    max_sequence: u64,
}

impl IdleCursor {
    /// Whether the claim itself has moved an entry to this position.
    pub fn is_redelivered(self) -> bool {
        self.key.2 > self.max_sequence
    }
}

impl PendingEntry {
    fn idle_key(&self) -> IdleKey {
        (self.delivery.owner.is_some(), self.delivery.time_ms, self.sequence)
    }
}

#[derive(Clone)]
pub struct Group {
    pub progress: GroupProgress,
    pending: ChunkedMap<StreamId, PendingEntry>,
    by_idle: OnceCell<IdleIndex>,
    delivery_sequence: u64,
    consumers: Slab<Consumer>,
    by_name: BTreeMap<Rc<[u8]>, ConsumerId>,
}

impl Group {
    pub fn new(progress: GroupProgress) -> Self {
        Self {
            progress,
            pending: ChunkedMap::default(),
            by_idle: OnceCell::new(),
            delivery_sequence: 0,
            consumers: Slab::new(),
            by_name: BTreeMap::new(),
        }
    }

    /// Wraps a group that belongs to no stream yet, so that dropping it does not stall.
    pub(super) fn into_temporary(self, budget: &Budget) -> Temporary<'_, Self> {
        budget.wrap_temporary(self, |group, block_count| {
            group.free_incrementally(block_count);
            *block_count > 0
        })
    }

    pub(super) async fn duplicate(&self, budget: &Budget) -> Self {
        let copy_consumer = |(index, consumer): (usize, &Consumer)| {
            let name = Rc::clone(&consumer.name);
            (index, Consumer { name, pending: ChunkedMap::default(), ..*consumer })
        };
        let mut copy = Self {
            delivery_sequence: self.delivery_sequence,
            consumers: self.consumers.iter().map(copy_consumer).collect(),
            by_name: self.by_name.clone(),
            ..Self::new(self.progress)
        }
        .into_temporary(budget);
        self.pending.copy_into(&mut copy.pending, |_| 1, budget).await;
        if let Some(by_idle) = self.by_idle.get() {
            copy.by_idle = IdleIndex::default().into();
            let target = copy.by_idle.get_mut().expect("the index was just set");
            by_idle.copy_into(target, |_| 1, budget).await;
        }
        for (index, consumer) in &self.consumers {
            consumer.pending.copy_into(&mut copy.consumers[index].pending, |()| 1, budget).await;
            budget.checkpoint(1).await;
        }
        copy.into_inner()
    }

    #[inline]
    pub fn find_consumer(&self, name: &[u8]) -> Option<ConsumerId> {
        self.by_name.get(name).copied()
    }

    /// Adds a consumer whose name is not yet taken.
    pub fn add_consumer(&mut self, name: &[u8], seen_ms: i64) -> ConsumerId {
        let name = Rc::<[u8]>::from(name);
        let consumer = Consumer {
            name: name.clone(),
            seen_ms,
            active_ms: None,
            pending: ChunkedMap::default(),
        };
        let id = ConsumerId(self.consumers.insert(consumer) as u32);
        self.by_name.insert(name, id);
        id
    }

    /// Removes up to `max_count` of a consumer's pending entries, and the consumer itself once it
    /// has none. Returns whether it removed the consumer.
    pub(crate) fn remove_consumer(&mut self, id: ConsumerId, max_count: usize) -> bool {
        for _ in 0..max_count {
            let Some(entry_id) = self.consumer(id).pending_from(StreamId::MIN).next() else {
                let consumer = self.consumers.remove(id.0 as usize);
                self.by_name.remove(consumer.name());
                return true;
            };
            self.acknowledge(entry_id);
        }
        false
    }

    pub fn consumer(&self, id: ConsumerId) -> &Consumer {
        &self.consumers[id.0 as usize]
    }

    pub(crate) fn consumer_mut(&mut self, id: ConsumerId) -> &mut Consumer {
        &mut self.consumers[id.0 as usize]
    }

    /// Empty for an entry that has been released.
    pub fn owner_name(&self, delivery: Delivery) -> &[u8] {
        delivery.owner.map_or(&[], |owner| self.consumer(owner).name())
    }

    pub(crate) fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub(crate) fn consumers(&self) -> impl Iterator<Item = &Consumer> + Clone {
        self.by_name.values().map(|&id| self.consumer(id))
    }

    /// [`Self::consumers`], from the first whose name is not less than `name`.
    pub(super) fn iter_consumers_from(&self, name: &[u8]) -> impl Iterator<Item = &Consumer> {
        let ids = self.by_name.range::<[u8], _>((Included(name), Unbounded));
        ids.map(|(_, &id)| self.consumer(id))
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// The number of entries that are pending for the consumer `name`, which need not exist.
    pub(crate) fn count_consumer_pending(&self, name: &[u8]) -> usize {
        self.find_consumer(name).map_or(0, |id| self.consumer(id).pending_count())
    }

    pub(crate) fn last_pending(&self) -> Option<StreamId> {
        self.pending.last().map(|(id, _)| id)
    }

    #[inline]
    pub fn get_delivery(&self, id: StreamId) -> Option<Delivery> {
        self.pending.get(id).map(|pending| pending.delivery)
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = (StreamId, Delivery)> {
        self.pending.iter_from(start).map(|(id, pending)| (id, pending.delivery))
    }

    /// The entries that are pending for one consumer.
    pub(crate) fn pending_for_consumer<'a>(
        &'a self,
        consumer: &'a Consumer,
        start: StreamId,
    ) -> impl Iterator<Item = (StreamId, Delivery)> {
        consumer.pending_from(start).filter_map(|id| Some((id, self.get_delivery(id)?)))
    }

    /// The entries with no owner, in the order of their release.
    pub(crate) fn iter_released(&self) -> impl Iterator<Item = StreamId> {
        let by_idle = self.by_idle.get().into_iter().flat_map(ChunkedMap::iter);
        by_idle.map_while(|((owned, ..), &id)| (!owned).then_some(id))
    }

    /// The released entries, and then the others from the longest idle.
    pub fn iter_by_idle(&self) -> impl Iterator<Item = (StreamId, Delivery)> {
        self.iter_by_idle_from(self.create_idle_cursor()).map(|(_, id, delivery)| (id, delivery))
    }

    pub(crate) fn create_idle_cursor(&self) -> IdleCursor {
        IdleCursor { key: (false, i64::MIN, 0), max_sequence: self.delivery_sequence }
    }

    /// [`Self::iter_by_idle`] from `start`, with the cursor of each entry.
    pub(crate) fn iter_by_idle_from(
        &self,
        start: IdleCursor,
    ) -> impl Iterator<Item = (IdleCursor, StreamId, Delivery)> {
        self.get_or_build_idle_index().iter_from(start.key).filter_map(move |(key, &id)| {
            Some((IdleCursor { key, ..start }, id, self.get_delivery(id)?))
        })
    }

    fn get_or_build_idle_index(&self) -> &IdleIndex {
        self.by_idle.get_or_init(|| self.build_idle_index_now())
    }

    #[cold]
    fn build_idle_index_now(&self) -> IdleIndex {
        Budget::run_to_end(async |budget| build_idle_index(&self.pending, budget).await)
    }

    /// Builds the index that a claim or a release would otherwise build in one step. No command can
    /// observe this, so it may precede a checkpoint.
    pub(crate) async fn prepare_idle_index(&self, budget: &Budget) {
        if self.by_idle.get().is_none() {
            let index = Box::pin(build_idle_index(&self.pending, budget)).await;
            self.by_idle.get_or_init(|| index);
        }
    }

    /// Makes `id` pending with this delivery, replacing any earlier one.
    #[inline]
    pub fn set_pending(&mut self, id: StreamId, delivery: Delivery) {
        if delivery.owner.is_none() {
            self.get_or_build_idle_index();
        }
        self.delivery_sequence += 1;
        let pending = PendingEntry { delivery, sequence: self.delivery_sequence };
        if let Some(previous) = self.pending.insert(id, pending) {
            self.remove_from_indexes(id, &previous);
        }
        if let Some(owner) = delivery.owner {
            self.consumer_mut(owner).pending.insert(id, ());
        }
        if let Some(by_idle) = self.by_idle.get_mut() {
            by_idle.insert(pending.idle_key(), id);
        }
    }

    /// Returns whether `id` was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(id) else { return false };
        self.remove_from_indexes(id, &pending);
        true
    }

    #[inline]
    fn remove_from_indexes(&mut self, id: StreamId, pending: &PendingEntry) {
        let owner =
            pending.delivery.owner.and_then(|owner| self.consumers.get_mut(owner.0 as usize));
        if let Some(owner) = owner {
            owner.pending.remove(id);
        }
        if let Some(by_idle) = self.by_idle.get_mut() {
            by_idle.remove(pending.idle_key());
        }
    }

    pub(super) fn memory_usage(&self) -> usize {
        let name_bytes =
            |consumer: &Consumer| size_of::<(Rc<[u8]>, ConsumerId)>() + consumer.name.len();
        self.pending.memory_usage()
            + self.by_idle.get().map_or(0, ChunkedMap::memory_usage)
            + self.consumers.capacity() * size_of::<Consumer>()
            + self
                .consumers()
                .map(|consumer| name_bytes(consumer) + consumer.pending.memory_usage())
                .sum::<usize>()
    }

    /// Frees as much as `budget` allows, and returns whether that was all. The group can only be
    /// dropped afterwards.
    pub(crate) fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        self.pending.free_incrementally(budget);
        if let Some(by_idle) = self.by_idle.get_mut() {
            by_idle.free_incrementally(budget);
        }
        while *budget > 0
            && let Some(last) = self.by_name.last_entry()
        {
            let index = last.get().0 as usize;
            self.consumers[index].pending.free_incrementally(budget);
            if self.consumers[index].pending.is_empty() {
                self.consumers.remove(index);
                last.remove();
                *budget = budget.saturating_sub(1);
            }
        }
        *budget > 0
    }

    pub fn check_invariants(&self) {
        self.pending.check_invariants();
        let mut counted = self.iter_released().count();
        for (name, &owner) in &self.by_name {
            let consumer = self.consumer(owner);
            assert_eq!(consumer.name, *name);
            consumer.pending.check_invariants();
            let owned = self
                .pending_for_consumer(consumer, StreamId::MIN)
                .filter(|(_, delivery)| delivery.owner == Some(owner));
            assert_eq!(owned.count(), consumer.pending_count());
            counted += consumer.pending_count();
        }
        assert_eq!(counted, self.pending.len());
        if let Some(by_idle) = self.by_idle.get() {
            assert!(by_idle.iter().eq(self.build_idle_index_now().iter()));
        }
    }
}

async fn build_idle_index(
    pending: &ChunkedMap<StreamId, PendingEntry>,
    budget: &Budget,
) -> IdleIndex {
    /// Copying an entry's key to new pages, once before the sort and once after.
    const COPY_COST: usize = 2;
    budget.expect_cost(2 * COPY_COST * pending.len()).await;
    let mut keys = TemporaryVec::with_capacity(pending.len(), budget);
    for (id, pending) in pending.iter() {
        keys.push((pending.idle_key(), id));
        budget.checkpoint(COPY_COST).await;
    }
    sort_by(&mut keys, |left, right| left.0.cmp(&right.0), 1, budget).await;
    let mut index = budget.wrap_temporary(IdleIndex::default(), |index, block_count| {
        index.free_incrementally(block_count);
        index.is_empty()
    });
    for &(key, id) in keys.iter() {
        index.insert(key, id);
        budget.checkpoint(COPY_COST).await;
    }
    index.into_inner()
}
