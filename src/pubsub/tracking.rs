//! CLIENT TRACKING: invalidation messages for client-side caching.
//!
//! The server records the readers of each key, sends them an invalidation on its first change, and
//! removes them. So a key costs nothing more until it is read again. As in Redis, keys of the same
//! name in different databases count as one.

use std::collections::BTreeSet;

use super::broadcast::PrefixTable;
use super::invalidation::{send_invalidation, write_keys};
use super::subscriber_index::SubscriberIndex;
use crate::client::{Client, ClientId, ClientTracking, Clients, OutputLimiter, TrackingMode};
use crate::command_table::{Acl, CommandEntry};
use crate::keyspace::Change;
use crate::resp::{Args, Reply};
use crate::structures::dict::Key;

/// The number of keys that one step evicts from a table over `tracking-table-max-keys`.
const EVICTIONS_PER_STEP: usize = 32;

/// The table is scanned for closed clients once their entries may exceed its size divided by this,
/// so the scan has a constant amortized cost per read.
const STALE_SCAN_DIVISOR: usize = 8;

#[derive(Default)]
pub struct Tracking {
    clients: BTreeSet<ClientId>,
    readers: SubscriberIndex,
    /// At most this many entries of `readers` are of clients that closed since the last scan began.
    stale_count: usize,
    scan_cursor: Option<u64>,
    prefixes: PrefixTable,
    /// Cached, since every command tests it.
    is_active: bool,
    /// A database has been flushed, and the invalidation has not been sent yet.
    has_pending_flush: bool,
    discarded: Vec<SubscriberIndex>,
}

impl Tracking {
    /// Whether any client has tracking on, or the table has keys that one has read.
    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(crate) fn readers(&self) -> &SubscriberIndex {
        &self.readers
    }

    pub(crate) fn prefix_count(&self) -> usize {
        self.prefixes.count()
    }

    /// Records that a client has closed, which had added itself to `key_count` keys.
    pub(crate) fn record_disconnect(&mut self, key_count: usize) {
        self.stale_count += key_count;
    }

    /// One step of removing closed clients from `readers`. Returns whether more may remain.
    fn remove_closed_readers(&mut self, clients: &Clients) -> bool {
        if self.scan_cursor.is_none()
            && self.stale_count > self.readers.subscription_count() / STALE_SCAN_DIVISOR
        {
            self.stale_count = 0;
            self.scan_cursor = Some(0);
        }
        let Some(cursor) = self.scan_cursor else { return false };
        let next_cursor = self.readers.remove_closed(cursor, |id| clients.get(id).is_none());
        self.scan_cursor = (next_cursor != 0).then_some(next_cursor);
        true
    }

    fn clear_readers(&mut self) {
        self.is_active = !self.clients.is_empty();
        let readers = std::mem::take(&mut self.readers);
        if !readers.is_empty() {
            self.discarded.push(readers);
        }
    }

    /// Turns tracking on for `client`, which keeps any prefixes that it already has.
    pub(crate) fn enable(&mut self, client: &mut Client, mut tracker: ClientTracking) {
        for prefix in &tracker.prefixes {
            self.prefixes.add_subscriber(prefix, client.id);
        }
        if let Some(mut old) = client.tracker.take() {
            tracker.prefixes.append(&mut old.prefixes);
        }
        client.tracker = Some(Box::new(tracker));
        self.clients.insert(client.id);
        self.is_active = true;
    }

    /// For CLIENT TRACKING OFF. The table is kept, since a client changes its mode by OFF and ON,
    /// and must still get invalidations for its cached keys.
    pub(crate) fn disable(&mut self, client: &mut Client) {
        let Some(tracker) = client.tracker.take() else { return };
        for prefix in &tracker.prefixes {
            self.prefixes.remove_subscriber(prefix, client.id);
        }
        self.clients.remove(&client.id);
        self.is_active = !self.clients.is_empty() || !self.readers.is_empty();
    }

    /// For a disconnect or RESET. Discards the table if no tracking client remains.
    pub(crate) fn remove_client(&mut self, client: &mut Client) {
        self.disable(client);
        if client.tracked_key_count > 0 && self.clients.is_empty() {
            self.clear_readers();
        }
    }

    /// Adds `client` to the readers of the keys that its command has read, if its mode says so.
    pub(crate) fn record_reads(
        &mut self,
        client: &mut Client,
        entry: &CommandEntry,
        args: Args<'_>,
    ) {
        let Some(tracker) = &client.tracker else { return };
        let should_track = match tracker.mode {
            TrackingMode::Default | TrackingMode::OptOut => !tracker.has_caching_override,
            TrackingMode::OptIn => tracker.has_caching_override,
            TrackingMode::Broadcast => false,
        };
        // Scripts are not in this category: what counts is the commands that they call.
        if should_track && entry.acl.contains(Acl::READ) {
            entry.find_keys(args, |index, _| {
                let is_new = self.readers.add_subscriber(&args[index], client.id);
                client.tracked_key_count += usize::from(is_new);
            });
        }
    }

    /// Queues the invalidation of all keys, for FLUSHDB and FLUSHALL.
    pub(crate) fn record_flush(&mut self) {
        self.has_pending_flush = self.is_active;
    }

    /// Sends or queues the invalidations for `change`, made during a command of `client`.
    pub(crate) fn invalidate_key(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        change: &Change<'_>,
        client: ClientId,
    ) {
        let writer = (!change.event.is_server_initiated).then_some(client);
        self.prefixes.record_change(change.key, writer);
        if !self.readers.is_empty() {
            self.invalidate_readers(clients, output_limiter, change.key, writer);
        }
    }

    fn invalidate_readers(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        key: &[u8],
        writer: Option<ClientId>,
    ) {
        self.readers.remove_name(&Key::new(key), |id| {
            if let Some(tracker) = clients.get(id).and_then(|client| client.tracker.as_deref())
                && tracker.mode != TrackingMode::Broadcast
                && !(tracker.no_loop && writer == Some(id))
            {
                send_invalidation(clients, output_limiter, id, |reply| write_keys(reply, &[key]));
            }
        });
    }

    /// Sends the pending flush and prefix invalidations.
    #[inline]
    pub(crate) fn broadcast_invalidations(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
    ) {
        if self.has_pending_flush || self.prefixes.has_pending() {
            self.send_flush_invalidation(clients, output_limiter);
            self.send_prefix_invalidations(clients, output_limiter);
        }
    }

    fn send_prefix_invalidations(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
    ) {
        for (prefix, changed) in self.prefixes.take_pending() {
            for id in self.prefixes.subscribers(&prefix) {
                let skips_own = clients[id].tracker.as_ref().is_some_and(|tracker| tracker.no_loop);
                let relevant =
                    changed.iter().filter(|(_, writer)| !skips_own || **writer != Some(id));
                let keys: Vec<&[u8]> = relevant.map(|(key, _)| &**key).collect();
                if !keys.is_empty() {
                    send_invalidation(clients, output_limiter, id, |reply| {
                        write_keys(reply, &keys)
                    });
                }
            }
        }
    }

    /// After a flush, sends a null instead of a key list, which invalidates all keys.
    pub(crate) fn send_flush_invalidation(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
    ) {
        if std::mem::take(&mut self.has_pending_flush) {
            self.clear_readers();
            for &id in &self.clients {
                send_invalidation(clients, output_limiter, id, Reply::add_null);
            }
        }
    }

    /// One step of evicting keys beyond `max_keys` (0 for no limit), after at most `added_count`
    /// were added. Returns whether the table is still over the limit. The readers of an evicted key
    /// get an invalidation, since a later change will not be reported.
    pub(crate) fn evict_keys(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        rng: &mut fastrand::Rng,
        max_keys: usize,
        added_count: usize,
    ) -> bool {
        let max_evictions = EVICTIONS_PER_STEP + added_count;
        let excess = if max_keys == 0 { 0 } else { self.readers.len().saturating_sub(max_keys) };
        for _ in 0..excess.min(max_evictions) {
            if let Some(key) = self.readers.random_name(rng).map(<[u8]>::to_vec) {
                self.invalidate_readers(clients, output_limiter, &key, None);
            }
        }
        excess > max_evictions
    }

    /// One step of freeing discarded tables and closed clients' entries. Returns whether more work
    /// remains.
    pub fn free_incrementally(&mut self, clients: &Clients) -> bool {
        self.discarded.pop_if(SubscriberIndex::free_incrementally);
        !self.discarded.is_empty() || self.remove_closed_readers(clients)
    }
}
