//! Deleting the keys of the slots that this node has lost.
//!
//! The deletion takes effect at once, as one TRIMSLOTS in the AOF and the replication stream. Cron
//! then removes the keys from memory, on the primary and on each replica, and propagates nothing.
//! Meanwhile snapshots omit those keys, and a request that could reach them, such as SCAN, waits.

use super::{CommandContext, Origin, Rejection};
use crate::cluster::SlotSet;
use crate::keyspace::{Lock, LockMode, LockTarget, Slot, Ticket, compute_slot};
use crate::resp::Error;
use crate::structures::dict::Key;

/// Listing keys may read a whole partition, so a step deletes enough to make up for that.
const KEYS_PER_STEP: usize = 128;

impl CommandContext<'_> {
    /// The number of keys in `slot`. Those of a lost slot do not count.
    pub(crate) fn count_keys_in_slot(&self, slot: Slot) -> usize {
        if self.state.routing.lost_slots.contains(&slot) {
            return 0;
        }
        self.keys.key_store().count_slot_keys(slot)
    }

    /// Deletes the keys of `slots`, which other primaries have taken over, and propagates that.
    pub(super) fn handle_slots_lost(&mut self, slots: &SlotSet) {
        let was_dirty = self.keys.set_command_dirty(false);
        let ranges = self.trim_slots(slots).to_ranges();
        self.keys.set_command_dirty(was_dirty);
        if ranges.is_empty() {
            return;
        }
        let mut words = vec!["TRIMSLOTS".into(), "RANGES".into(), ranges.len().to_string()];
        for range in ranges {
            words.extend([range.start().to_string(), range.end().to_string()]);
        }
        let args: Vec<_> = words.iter().map(String::as_bytes).collect();
        self.state.propagator.add_server_initiated(0, &args);
        if !self.state.sliced.is_nested {
            self.state.propagator.end_unit();
        }
    }

    /// Marks as lost those of `slots` that have keys, and returns them.
    pub(crate) fn trim_slots(&mut self, slots: &SlotSet) -> SlotSet {
        // A sliced command could add keys to a slot later.
        let is_in_slots = |lock: &Lock<'_>| matches!(&lock.target, LockTarget::Key(key) if slots.contains(compute_slot(key)));
        self.complete_lock_holders(|cx| {
            let mut commands = cx.state.sliced.running.iter();
            commands
                .find(|command| command.locks.iter().any(is_in_slots))
                .map(|command| command.ticket)
        });
        let trimmed_slots: SlotSet =
            slots.iter().filter(|&slot| self.count_keys_in_slot(slot) > 0).collect();
        for slot in trimmed_slots.iter() {
            self.keys.add_dirty(self.count_keys_in_slot(slot));
            let routing = &mut self.state.routing;
            routing.lost_slots.insert(slot);
            if self.state.propagator.aof.is_enabled() {
                routing.unwritten_slots.insert(slot);
                routing.trim_position = None;
            }
        }
        trimmed_slots
    }

    /// TRIMSLOTS from the AOF or the primary.
    pub(crate) fn replay_trim(&mut self, slots: &SlotSet) {
        if self.state.cluster.is_none() {
            // A standalone server does not index its keys by slot.
            let keys = self.keys.key_store().iter().map(|entry| entry.key());
            let keys: Vec<Box<[u8]>> =
                keys.filter(|key| slots.contains(compute_slot(key))).map(Box::from).collect();
            self.keys.add_dirty(keys.len());
            return self.delete_foreign_keys(&keys);
        }
        let trimmed_slots = self.trim_slots(slots);
        // Cron does not run during a load, nor between the commands of a transaction.
        if self.state.sliced.is_nested {
            trimmed_slots.iter().for_each(|slot| self.delete_slot_keys(slot));
        }
    }

    /// Call it when database 0 is emptied.
    pub(super) fn clear_lost_slots(&mut self) {
        if !std::mem::take(&mut self.state.routing.lost_slots).is_empty() {
            self.state.clients.resume_postponed();
        }
    }

    fn delete_foreign_keys(&mut self, keys: &[Box<[u8]>]) {
        for key in keys {
            let lock = Lock::on_key(0, key, LockMode::Exclusive);
            self.complete_lock_holders(|cx| cx.keys.locks().find_conflict(&lock, Ticket::HOLDERS));
            self.keys.delete_foreign_key(&Key::new(key));
            self.apply_changes(false);
        }
    }

    /// Deletes some keys of the lost `slot`. Returns whether more remain.
    fn delete_slot_keys_step(&mut self, slot: Slot) -> bool {
        let entries = self.keys.key_store().iter_slot(slot).take(KEYS_PER_STEP);
        let keys: Vec<Box<[u8]>> = entries.map(|entry| entry.key().into()).collect();
        self.delete_foreign_keys(&keys);
        if self.keys.key_store().count_slot_keys(slot) > 0 {
            return true;
        }
        self.state.routing.lost_slots.remove(&slot);
        self.state.clients.resume_postponed();
        false
    }

    fn delete_slot_keys(&mut self, slot: Slot) {
        while self.delete_slot_keys_step(slot) {}
    }

    /// One cron step. Returns whether more work remains.
    pub(super) fn delete_lost_keys_step(&mut self) -> bool {
        let Some(&slot) = self.state.routing.lost_slots.first() else { return false };
        if self.keys.is_snapshot_buffer_full() {
            return false;
        }
        self.delete_slot_keys_step(slot);
        self.finish_execution_unit();
        true
    }

    /// Keeps a request for `slot`, or one that `reads_keyspace`, from seeing the keys of a lost slot.
    #[cold]
    pub(super) fn wait_for_lost_slots(
        &mut self,
        slot: Option<Slot>,
        reads_keyspace: bool,
    ) -> Result<(), Rejection> {
        let lost_slots = self.state.routing.lost_slots.iter().copied();
        let awaited_slots: Vec<_> =
            lost_slots.filter(|&lost_slot| reads_keyspace || slot == Some(lost_slot)).collect();
        // A busy script or a load rejects the request anyway.
        if awaited_slots.is_empty() || self.state.in_nested_event_loop {
            return Ok(());
        }
        if matches!(self.origin, Origin::Client | Origin::Primary) && !self.state.sliced.is_nested {
            return Err(Rejection::Postpone);
        }
        awaited_slots.into_iter().for_each(|slot| self.delete_slot_keys(slot));
        Ok(())
    }

    /// A cron task: resumes the clients that wait for a TRIMSLOTS once it is in the AOF, or once the
    /// AOF has failed.
    pub(super) fn poll_unwritten_slots(&mut self) -> bool {
        let state = &mut *self.state;
        if state.routing.unwritten_slots.is_empty() {
            return false;
        }
        let end_position = state.get_aof_end_position();
        let position = *state.routing.trim_position.get_or_insert(end_position);
        if position <= state.get_release_position() {
            state.routing.unwritten_slots.clear();
        }
        if !self.must_postpone_slot_assignment() {
            self.state.clients.resume_postponed();
        }
        false
    }

    /// Whether SETSLOT and ADDSLOTS should wait, so as to pass [`Self::check_trim_is_written`].
    pub(super) fn must_postpone_slot_assignment(&self) -> bool {
        !self.state.routing.unwritten_slots.is_empty()
            && self.state.persistence.aof.error().is_none()
    }

    /// `nodes.conf` must not give a lost slot back to this node before the AOF has its TRIMSLOTS,
    /// or a crash would restore the old keys.
    pub(crate) fn check_trim_is_written(&self, slot: Slot) -> Result<(), Error> {
        if self.state.routing.unwritten_slots.contains(&slot) {
            let cause = "the deletion of its old keys is not yet in the AOF";
            return Err(format!("ERR Slot {slot} cannot return to this node: {cause}").into());
        }
        Ok(())
    }
}
