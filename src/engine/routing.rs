//! Routing on a cluster node: which slot a request needs, and whether it may run here.
//!
//! It is part of `check_command`, so a request that was postponed, waited for a key lock or was
//! blocked is routed again before it runs. `cluster/route.rs` has the rules.

use super::{CommandContext, Origin, Rejection, ServerFlags};
use crate::client::{BlockedState, ClientFlags, ClientId, SubscriptionKind};
use crate::cluster::{Cluster, KeyPresence, NodeIndex, Redirect, SlotRequest, SlotSet};
use crate::command_table::{CommandEntry, Flags};
use crate::keyspace::{Keyspace, Slot, compute_slot, get_key_slot};
use crate::resp::{Args, Error};
use crate::structures::dict::Key;

/// One command, or those of a transaction.
type Commands<'a, 'b> = &'a [(&'static CommandEntry, Args<'b>)];

/// Returns the slot of all the keys of `commands`, or `None` if they have no keys.
#[inline]
fn find_slot(commands: Commands<'_, '_>) -> Result<Option<Slot>, Redirect<'static>> {
    let (mut slot, mut is_cross_slot) = (None, false);
    for (entry, args) in commands {
        entry.visit_routing_keys(args, |key| {
            let key_slot = get_key_slot(key);
            is_cross_slot |= *slot.get_or_insert(key_slot) != key_slot;
        });
    }
    if is_cross_slot { Err(Redirect::CrossSlot) } else { Ok(slot) }
}

/// Holds a redirect until the AOF has the last change to the keys of `commands`. A client that
/// followed it earlier would write to the target, and a crash would restore the key here.
#[cold]
fn record_key_reads(keys: &mut Keyspace, commands: Commands<'_, '_>) {
    for (entry, args) in commands {
        entry.visit_routing_keys(args, |key| keys.record_key_read(key));
    }
}

impl CommandContext<'_> {
    #[inline(always)]
    fn get_cluster(&self) -> &Cluster {
        self.state.cluster.as_deref().expect("only a cluster node routes requests")
    }

    /// Whether this node serves any request for `slot`, whatever its keys and its client.
    #[inline(always)]
    fn is_slot_stable(&self, slot: Slot) -> bool {
        let cluster = self.get_cluster();
        cluster.is_up()
            && cluster.topology.owns_slot(slot)
            && cluster.topology.get_migration_target(slot).is_none()
            && self.state.routing.lost_slots.is_empty()
    }

    /// Whether a command outside MULTI needs no further routing, which is the usual case.
    #[inline(always)]
    pub(super) fn is_served_locally(&self, entry: &'static CommandEntry, args: Args<'_>) -> bool {
        if entry.has_one_leading_key
            && let Some(key) = args.get(1)
        {
            return self.is_slot_stable(get_key_slot(key));
        }
        match find_slot(&[(entry, args)]) {
            Ok(Some(slot)) => self.is_slot_stable(slot),
            Ok(None) => {
                let routing = &self.state.routing;
                routing.lost_slots.is_empty() && routing.unwritten_slots.is_empty()
            }
            Err(_) => false,
        }
    }

    /// Checks that this node serves a command whose effective flags are `flags`.
    pub(super) fn route_request(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        flags: Flags,
    ) -> Result<(), Rejection> {
        let (slot, reads_keyspace) = if flags.contains(Flags::RUNS_TRANSACTION) {
            let queue = &self.state.clients[self.client].transaction.queue;
            let queued_args = queue.args();
            let commands: Vec<_> = queue.requests(&queued_args).collect();
            let reads_keyspace = commands.iter().any(|(entry, _)| entry.reads_whole_keyspace());
            let result = self.route_commands(&commands, flags);
            if result.as_ref().is_err_and(Redirect::reveals_missing_key) {
                record_key_reads(self.keys, &commands);
            }
            (result?, reads_keyspace)
        } else if self.is_served_locally(entry, args) {
            return Ok(());
        } else if self.origin == Origin::Client {
            let result = self.route_commands(&[(entry, args)], flags);
            if result.as_ref().is_err_and(Redirect::reveals_missing_key) {
                record_key_reads(self.keys, &[(entry, args)]);
            }
            (result?, entry.reads_whole_keyspace())
        } else {
            // It was routed with its EXEC, or by `route_script_command`.
            (find_slot(&[(entry, args)]).unwrap_or(None), entry.reads_whole_keyspace())
        };
        if self.state.routing.lost_slots.is_empty() {
            return Ok(());
        }
        self.wait_for_lost_slots(slot, reads_keyspace)
    }

    /// Keeps a command from the primary or the AOF from reaching the keys of a lost slot.
    #[cold]
    pub(super) fn route_replayed_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        match find_slot(&[(entry, args)]) {
            Ok(slot) => self.wait_for_lost_slots(slot, false),
            Err(_) => self.wait_for_lost_slots(None, true),
        }
    }

    /// Returns the slot of `commands`, if they have one, or the error that redirects them.
    fn route_commands(
        &self,
        commands: Commands<'_, '_>,
        flags: Flags,
    ) -> Result<Option<Slot>, Error> {
        let format_redirect = |redirect| self.format_redirect(self.client, redirect);
        let slot = find_slot(commands).map_err(format_redirect)?;
        if let Some(slot) = slot
            && !self.is_slot_stable(slot)
        {
            let request = self.describe_request(self.client, slot, commands, flags);
            self.route_slot_request(request, commands).map_err(format_redirect)?;
        }
        Ok(slot)
    }

    fn describe_request(
        &self,
        id: ClientId,
        slot: Slot,
        commands: Commands<'_, '_>,
        flags: Flags,
    ) -> SlotRequest {
        let client = &self.state.clients[id];
        let all_have_flag = |flag| {
            commands.iter().all(|(entry, _)| entry.keys.is_empty() || entry.flags.contains(flag))
        };
        SlotRequest {
            slot,
            is_write: flags.contains(Flags::WRITE),
            is_pubsub: all_have_flag(Flags::PUBSUB),
            moves_keys: all_have_flag(Flags::MOVES_KEYS),
            // A blocked command has been admitted to its slot already.
            is_asking: client.is_asking()
                || client.blocked.is_some()
                || flags.contains(Flags::ASKING),
            accepts_replica: client.flags.contains(ClientFlags::READONLY),
        }
    }

    fn route_slot_request(
        &self,
        request: SlotRequest,
        commands: Commands<'_, '_>,
    ) -> Result<(), Redirect<'_>> {
        let cluster = self.get_cluster();
        request.route(&cluster.topology, cluster.is_up(), &self.state.config, || {
            self.find_key_presence(commands)
        })
    }

    fn find_key_presence(&self, commands: Commands<'_, '_>) -> KeyPresence {
        let mut presence = KeyPresence::default();
        let mut first_key = None;
        for (entry, args) in
            commands.iter().filter(|(entry, _)| !entry.flags.contains(Flags::PUBSUB))
        {
            entry.visit_routing_keys(args, |key| {
                presence.has_distinct_keys |= *first_key.get_or_insert(key.bytes()) != key.bytes();
                // A sliced command may be creating the key, or migrating one that has expired since.
                // The request then waits for the lock, and is routed again.
                if self.keys.peek(key).is_some() || self.keys.locks().has_key_holder(0, key) {
                    presence.has_existing_key = true;
                } else {
                    presence.has_missing_key = true;
                }
            });
        }
        presence
    }

    #[cold]
    fn format_redirect(&self, id: ClientId, redirect: Redirect<'_>) -> Error {
        redirect
            .to_error(&self.state.config, self.state.clients[id].peer.is_tls(&self.state.config))
    }

    /// Checks that this node serves a command of a script that declared `declared_keys`. Returns the
    /// command's slot, if it has keys.
    pub(crate) fn route_script_command(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        declared_keys: Args<'_>,
    ) -> Result<Option<Slot>, Error> {
        let commands = &[(entry, args)];
        let slot = find_slot(commands).map_err(|redirect| redirect.to_script_error(entry.name))?;
        let Some(slot) =
            slot.filter(|&slot| !self.origin.is_replay() && !self.is_slot_stable(slot))
        else {
            return Ok(slot);
        };
        let mut request = self.describe_request(self.client, slot, commands, entry.flags);
        request.is_asking |= declared_keys.first().is_some_and(|key| get_key_slot(key) == slot);
        // A read-only replica has an error of its own for a write.
        request.is_write &= !self.state.server_flags.contains(ServerFlags::READ_ONLY);
        let mut has_undeclared_key = false;
        entry.visit_routing_keys(args, |key| {
            has_undeclared_key |= !declared_keys.iter().any(|declared| declared.matches(key));
        });
        match self.route_slot_request(request, commands) {
            // The declared keys were here at the start, so the script itself has deleted them.
            Err(Redirect::Ask(..) | Redirect::TryAgain) if !has_undeclared_key => Ok(Some(slot)),
            Err(redirect) => {
                let reveals_missing_key =
                    matches!(redirect, Redirect::Ask(..) | Redirect::TryAgain);
                let error = redirect.to_script_error(entry.name);
                if reveals_missing_key {
                    record_key_reads(self.keys, commands);
                }
                Err(error)
            }
            Ok(()) => Ok(Some(slot)),
        }
    }

    /// Call it after a change of a slot's owner, of the cluster's state or of this node's role.
    pub(crate) fn handle_routing_change(&mut self) {
        let topology = &self.get_cluster().topology;
        let shard_slots = topology.get_shard_primary(NodeIndex::MYSELF).slots.clone();
        if shard_slots != self.state.routing.shard_slots {
            let mut removed_slots =
                std::mem::replace(&mut self.state.routing.shard_slots, shard_slots);
            self.state.routing.shard_slots.iter().for_each(|slot| removed_slots.remove(slot));
            if removed_slots.iter().next().is_some() {
                removed_slots
                    .iter()
                    .for_each(|slot| self.state.observers.slot_stats.reset_slot(slot));
                self.unsubscribe_shard_channels(&removed_slots);
            }
        }
        if self.state.blocking.key_count() > 0 {
            self.redirect_blocked_clients();
        }
    }

    fn unsubscribe_shard_channels(&mut self, slots: &SlotSet) {
        const KIND: SubscriptionKind = SubscriptionKind::Shard;
        let mut subscriptions = Vec::new();
        for (channel, subscribers) in self.state.pubsub.subscriber_index(KIND).iter() {
            if slots.contains(compute_slot(channel)) {
                subscriptions.push((channel.to_vec(), subscribers.ids().collect::<Vec<_>>()));
            }
        }
        let state = &mut *self.state;
        for (channel, ids) in subscriptions {
            for id in ids {
                let Some(client) = state.clients.get_mut(id) else { continue };
                state.pubsub.unsubscribe(client, KIND, &Key::new(&channel));
                let remaining_count = client.subscriptions(KIND).len();
                state.output_limiter.send_message(&mut state.clients, id, |reply| {
                    reply.add_push_len(3);
                    reply.add_bulk_str("sunsubscribe");
                    reply.add_bulk(&channel);
                    reply.add_count(remaining_count)
                });
            }
        }
    }

    /// Ends the wait of the clients whose keys will not be written here.
    fn redirect_blocked_clients(&mut self) {
        let find_error = |id, blocked: &BlockedState| {
            let args = blocked.command.args();
            let commands: Vec<_> = blocked.command.requests(&args).collect();
            let slot = find_slot(&commands).ok()??;
            let request = self.describe_request(id, slot, &commands, commands[0].0.flags);
            match self.route_slot_request(request, &commands) {
                // It waits until the end of the migration, since the key may still be written here.
                Ok(()) | Err(Redirect::Ask(..) | Redirect::TryAgain) => None,
                Err(redirect) => Some((id, self.format_redirect(id, redirect))),
            }
        };
        let clients = self.state.clients.iter();
        let errors: Vec<_> = clients
            .filter_map(|client| find_error(client.id, client.blocked.as_deref()?))
            .collect();
        for (id, error) in errors {
            self.unblock(id, Some(error));
        }
    }
}
