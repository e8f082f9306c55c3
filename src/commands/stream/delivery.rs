//! Delivery of entries to a consumer, shared by XREADGROUP, XCLAIM and XAUTOCLAIM.
//!
//! Those commands depend on the clock, so none is propagated verbatim. Each delivery is propagated
//! as an XCLAIM that forces its result, and each change of the group's position as XGROUP SETID.

use std::fmt::NumBuffer;

use super::METADATA_EVENT;
use super::groups::CREATE_CONSUMER_EVENT;
use crate::keyspace::EditGuard;
use crate::keyspace::propagation::Propagator;
use crate::keyspace::replacement::Replacement;
use crate::values::Stream;
use crate::values::stream::{ConsumerId, Delivery, Group, GroupProgress, StreamId, StreamIdBuffer};

/// The number of a command's deliveries to one stream that each get their own XCLAIM, as in Redis.
/// Later ones share an XCLAIM, which makes a large read's propagation several times smaller.
const MAX_SEPARATE_CLAIMS: usize = 128;
const MAX_IDS_PER_CLAIM: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct ConsumerNames<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

/// What the steps of a delivery from one stream share.
#[derive(Default)]
pub(crate) struct DeliveryState {
    is_new_consumer: bool,
    delivery_count: usize,
    /// Deliveries that have yet to be added to the replacement. Each has `batch_time_and_count`.
    batch_ids: Vec<StreamId>,
    batch_time_and_count: (i64, i64),
}

pub(crate) struct DeliveryContext<'a> {
    pub group: &'a mut Group,
    pub consumer: ConsumerId,
    pub now_ms: i64,
    names: ConsumerNames<'a>,
    state: &'a mut DeliveryState,
    replacement: &'a mut Replacement,
    propagator: &'a mut Propagator,
}

/// The changes to record once the stream is no longer borrowed.
#[must_use]
pub(crate) struct FinishedDelivery {
    is_new_consumer: bool,
    change_count: usize,
}

impl<'a> DeliveryContext<'a> {
    /// Begins a step. Creates the consumer if it does not exist.
    #[inline]
    pub fn begin(
        group: &'a mut Group,
        names: ConsumerNames<'a>,
        state: &'a mut DeliveryState,
        replacement: &'a mut Replacement,
        propagator: &'a mut Propagator,
        now_ms: i64,
    ) -> Self {
        let existing_id = group.find_consumer(names.consumer);
        let consumer = existing_id.unwrap_or_else(|| group.add_consumer(names.consumer, now_ms));
        group.consumer_mut(consumer).seen_ms = now_ms;
        state.is_new_consumer |= existing_id.is_none();
        Self { group, consumer, now_ms, names, state, replacement, propagator }
    }

    /// Adds an entry to this consumer's PEL.
    #[inline]
    pub(crate) fn deliver(&mut self, id: StreamId, time_ms: i64, count: i64) {
        self.group.consumer_mut(self.consumer).active_ms = Some(self.now_ms);
        self.redeliver(id, time_ms, count);
    }

    /// [`Self::deliver`], without updating the consumer's active time.
    #[inline]
    pub(crate) fn redeliver(&mut self, id: StreamId, time_ms: i64, count: i64) {
        self.group.set_pending(id, Delivery { owner: Some(self.consumer), time_ms, count });
        self.state.delivery_count += 1;
        if self.replacement.is_needed(self.propagator) {
            self.propagate_delivery(id, time_ms, count);
        }
    }

    fn propagate_delivery(&mut self, id: StreamId, time_ms: i64, count: i64) {
        if self.state.delivery_count <= MAX_SEPARATE_CLAIMS {
            let mut buffer = StreamIdBuffer::default();
            return self.propagate_claim(&[id.format_into(&mut buffer)], time_ms, count);
        }
        if self.state.batch_time_and_count != (time_ms, count)
            || self.state.batch_ids.len() == MAX_IDS_PER_CLAIM
        {
            self.flush_batch();
        }
        self.state.batch_time_and_count = (time_ms, count);
        self.state.batch_ids.push(id);
    }

    #[inline]
    fn flush_batch(&mut self) {
        if !self.state.batch_ids.is_empty() {
            self.propagate_batch();
        }
    }

    #[cold]
    fn propagate_batch(&mut self) {
        let (time_ms, count) = self.state.batch_time_and_count;
        let ids = self.state.batch_ids.drain(..);
        let mut buffers: Vec<_> = ids.map(|id| (id, StreamIdBuffer::default())).collect();
        let ids: Vec<_> = buffers.iter_mut().map(|(id, buffer)| id.format_into(buffer)).collect();
        self.propagate_claim(&ids, time_ms, count);
    }

    #[rustfmt::skip]
    fn propagate_claim(&mut self, ids: &[&[u8]], time_ms: i64, count: i64) {
        let ConsumerNames { key, group, consumer } = self.names;
        let (mut time_buffer, mut count_buffer) = (NumBuffer::new(), NumBuffer::new());
        let mut id_buffer = StreamIdBuffer::default();
        // Any further IDs follow the first.
        const ID_END: usize = 6;
        let command = [
            b"XCLAIM", key, group, consumer, b"0", ids[0],
            b"TIME", time_ms.format_into(&mut time_buffer).as_bytes(),
            b"RETRYCOUNT", count.format_into(&mut count_buffer).as_bytes(),
            b"FORCE", b"JUSTID",
            b"LASTID", self.group.progress.last_id.format_into(&mut id_buffer),
        ];
        if ids.len() == 1 {
            self.replacement.add_command(self.propagator, &command);
        } else {
            let command = [&command[..ID_END], &ids[1..], &command[ID_END..]].concat();
            self.replacement.add_command(self.propagator, &command);
        }
    }

    /// Removes a deleted entry from the PEL, and returns whether it was pending.
    pub(crate) fn remove_deleted_entry(&mut self, id: StreamId) -> bool {
        let was_pending = self.group.acknowledge(id);
        if was_pending {
            // The batch cannot have this ID, so the order of the two commands has no effect.
            let ConsumerNames { key, group, .. } = self.names;
            self.replacement.add_command(
                self.propagator,
                &[b"XACK", key, group, id.format_into(&mut StreamIdBuffer::default())],
            );
        }
        was_pending
    }

    #[inline]
    pub(crate) fn set_group_position(&mut self, progress: GroupProgress) {
        self.flush_batch();
        self.group.progress = progress;
        if self.replacement.is_needed(self.propagator) {
            self.propagate_group_position(progress);
        }
    }

    #[rustfmt::skip]
    fn propagate_group_position(&mut self, GroupProgress { last_id, entries_read }: GroupProgress) {
        self.replacement.add_command(self.propagator, &[
            b"XGROUP", b"SETID", self.names.key, self.names.group, last_id.format_into(&mut StreamIdBuffer::default()),
            b"ENTRIESREAD", entries_read.unwrap_or(-1).format_into(&mut NumBuffer::new()).as_bytes(),
        ]);
    }

    /// Ends the last step.
    #[inline]
    pub fn finish(mut self, change_count: usize) -> FinishedDelivery {
        self.flush_batch();
        let is_new_consumer = self.state.is_new_consumer;
        // A propagated XCLAIM creates its consumer.
        if is_new_consumer && self.state.delivery_count == 0 {
            let ConsumerNames { key, group, consumer } = self.names;
            let command = [b"XGROUP".as_slice(), b"CREATECONSUMER", key, group, consumer];
            self.replacement.add_command(self.propagator, &command);
        }
        FinishedDelivery { is_new_consumer, change_count }
    }
}

impl FinishedDelivery {
    #[inline]
    pub fn commit(self, mut stream: EditGuard<'_, Stream>) {
        stream.record_change(CREATE_CONSUMER_EVENT, self.is_new_consumer.into());
        stream.commit(METADATA_EVENT, self.change_count);
    }
}
