//! Which key locks a request needs, and its wait for them.
//!
//! Only a sliced command holds locks. While none does, `ServerFlags::KEY_LOCKS` is clear and nothing
//! here runs. Otherwise a request is checked before it starts, and on a conflict it stays in its
//! client's input with a ticket. Inside EXEC or a script nothing can wait, so the holder is completed
//! at once.
//!
//! MIGRATE holds its locks for as long as its target takes. A request that waits for it is *parked*:
//! its locks move to a table that only another MIGRATE checks, so its other keys stay available. It
//! keeps its ticket, and no later MIGRATE can take its keys, so it is parked for a bounded time.

use std::collections::BTreeSet;

use super::state::sliced::{LockWaiter, WaiterState};
use super::{CommandContext, Rejection, ServerFlags};
use crate::client::{ClientFlags, ClientId};
use crate::command_table::{Access, Acl, CommandEntry, Flags};
use crate::keyspace::{Lock, LockMode, LockTable, LockTarget, Ticket};
use crate::resp::{Arg, Args};

/// A write also waits for the keys of this many clients that it may unblock, per key.
const MAX_CHECKED_BLOCKED_CLIENTS: usize = 16;

type LockVisitor<'a> = dyn FnMut(Lock<'_>) + 'a;

/// A command that is flagged as a write may modify a key with read-only access, as XREADGROUP does,
/// unless it has a separate destination.
fn get_lock_mode(entry: &CommandEntry, access: Access) -> LockMode {
    let is_read_only = |access: Access| access.contains(Access::RO);
    let has_source_and_destination = entry.keys.iter().any(|spec| is_read_only(spec.access))
        && entry.keys.iter().any(|spec| !is_read_only(spec.access));
    if is_read_only(access) && (!entry.flags.contains(Flags::WRITE) || has_source_and_destination) {
        LockMode::Shared
    } else {
        LockMode::Exclusive
    }
}

/// Whether the waiter with `ticket` waits for one of `peer_holders`, directly or behind a parked one.
fn should_park_waiter(
    ticket: Ticket,
    waiter: &LockWaiter,
    peer_holders: &BTreeSet<Ticket>,
    table: &LockTable,
    parked_locks: &LockTable,
) -> bool {
    let has_peer_holder = |lock| {
        let holder = table.find_conflict(lock, Ticket::HOLDERS);
        holder.is_some_and(|holder| peer_holders.contains(&holder))
    };
    let has_parked_predecessor =
        |lock| parked_locks.find_conflict(lock, ticket.get_predecessors()).is_some();
    !peer_holders.is_empty() && waiter.locks.iter().any(has_peer_holder)
        || waiter.awaits_peer && waiter.locks.iter().any(has_parked_predecessor)
}

impl CommandContext<'_> {
    /// Visits the locks that a command's entry declares, when database `db` is selected.
    fn visit_declared_locks(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        db: usize,
        visit: &mut LockVisitor<'_>,
    ) {
        if let Some(find_patterns) = entry.pattern_finder {
            find_patterns(args, &mut |prefix, suffix| {
                let target = LockTarget::Pattern { prefix: prefix.into(), suffix: suffix.into() };
                visit(Lock { db, target, mode: LockMode::Shared });
            });
        }
        let other_dbs = entry.databases.list_databases(args, self.keys.databases().len());
        if entry.keys.is_empty() {
            if entry.flags.contains(Flags::WRITE) && entry.acl.contains(Acl::KEYSPACE) {
                for db in if other_dbs.is_empty() { vec![db] } else { other_dbs } {
                    visit(Lock { db, target: LockTarget::EVERY_KEY, mode: LockMode::Exclusive });
                }
            }
            return;
        }
        entry.find_keys(args, |index, access| {
            let mode = get_lock_mode(entry, access);
            for &db in std::iter::once(&db).chain(&other_dbs) {
                visit(Lock::on_key(db, &args[index], mode));
            }
        });
    }

    /// Visits the locks that a command needs now. A read that would expire something is a write.
    fn visit_command_locks(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        db: usize,
        visit: &mut LockVisitor<'_>,
    ) {
        self.visit_declared_locks(entry, args, db, &mut |mut lock| {
            if lock.mode == LockMode::Shared
                && self.keys.may_expire_on_lookup(lock.db, &lock.target)
            {
                lock.mode = LockMode::Exclusive;
            }
            visit(lock);
        });
    }

    /// [`Self::visit_command_locks`] inside EXEC or a script. There a read of the whole keyspace,
    /// such as SCAN, must follow every sliced write that a later command could complete.
    fn visit_nested_locks(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        db: usize,
        visit: &mut LockVisitor<'_>,
    ) {
        if entry.reads_whole_keyspace() {
            visit(Lock { db, target: LockTarget::EVERY_KEY, mode: LockMode::Shared });
        }
        self.visit_command_locks(entry, args, db, visit);
    }

    /// Visits the locks of all that the running client's request executes: for EXEC the watched keys
    /// and the queued commands, and for a write the commands that it may unblock.
    fn visit_request_locks(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
        visit: &mut LockVisitor<'_>,
    ) {
        let mut visit_with_blocked = |lock: Lock<'_>| {
            if let (LockMode::Exclusive, LockTarget::Key(key)) = (lock.mode, &lock.target) {
                self.visit_blocked_command_locks(lock.db, key, visit);
            }
            visit(lock);
        };
        let client = &self.state.clients[self.client];
        let mut db = self.keys.selected();
        if !client.flags.contains(ClientFlags::MULTI) {
            self.visit_command_locks(entry, args, db, &mut visit_with_blocked);
        } else if entry.flags.contains(Flags::RUNS_TRANSACTION) {
            for (watched_db, key) in &client.transaction.watched_keys {
                visit_with_blocked(Lock::on_key(*watched_db, key, LockMode::Shared));
            }
            let queue = &client.transaction.queue;
            for (entry, args) in queue.requests(&queue.args()) {
                if !entry.flags.contains(Flags::SELECTS_DB) {
                    self.visit_nested_locks(entry, args, db, &mut visit_with_blocked);
                } else if let Ok(index) = args[1].parse_integer()
                    && (0..self.keys.databases().len() as i64).contains(&index)
                {
                    db = index as usize;
                }
            }
        }
    }

    fn visit_blocked_command_locks(&self, db: usize, key: &[u8], visit: &mut LockVisitor<'_>) {
        for id in self.state.blocking.iter_waiters(db, key).take(MAX_CHECKED_BLOCKED_CLIENTS) {
            let Some(blocked) = &self.state.clients[id].blocked else { continue };
            for (entry, args) in blocked.command.requests(&blocked.command.args()) {
                self.visit_command_locks(entry, args, db, visit);
            }
        }
    }

    /// Returns the locks that the running command must hold while it is suspended, and whether it
    /// is a write.
    pub(super) fn list_held_locks(
        &self,
        entry: &CommandEntry,
        args: Args<'_>,
    ) -> (Vec<Lock<'static>>, bool) {
        let db = self.keys.selected();
        let mut is_write = false;
        self.visit_declared_locks(entry, args, db, &mut |lock| {
            is_write |= lock.mode == LockMode::Exclusive
        });
        let mut locks = Vec::new();
        self.visit_command_locks(entry, args, db, &mut |lock| locks.push(lock.into_owned()));
        (locks, is_write)
    }

    /// The last check of `check_command`: no earlier ticket may conflict with the request.
    #[inline]
    pub(super) fn check_key_locks(
        &mut self,
        entry: &CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        if !self.state.server_flags.contains(ServerFlags::KEY_LOCKS) || self.state.sliced.is_nested
        {
            return Ok(());
        }
        self.check_lock_conflicts(entry, args)
    }

    #[inline(never)]
    fn check_lock_conflicts(
        &mut self,
        entry: &CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        let ticket = self.state.lock_waiters.tickets.get(&self.client).copied();
        let predecessors = ticket.map_or(Ticket::ALL, Ticket::get_predecessors);
        let awaits_peer = entry.flags.contains(Flags::AWAITS_PEER);
        let mut has_conflict = false;
        self.visit_request_locks(entry, args, &mut |lock| {
            let conflicts_in =
                |table: &LockTable| table.find_conflict(&lock, predecessors.clone()).is_some();
            has_conflict = has_conflict
                || conflicts_in(self.keys.locks())
                || awaits_peer && conflicts_in(&self.state.lock_waiters.parked_locks);
        });
        if has_conflict {
            return Err(Rejection::Locked);
        }
        if let Some(ticket) = ticket
            && let Some(waiter) = self.state.lock_waiters.by_ticket.get_mut(&ticket)
        {
            waiter.state = WaiterState::Served;
            let locks = std::mem::take(&mut waiter.locks);
            self.keys.locks_mut().remove(ticket, &locks);
            self.state.lock_waiters.parked_locks.remove(ticket, &locks);
        }
        Ok(())
    }

    /// Postpones the running client's request, after [`Rejection::Locked`].
    #[cold]
    pub(super) fn wait_for_key_locks(&mut self, entry: &CommandEntry, args: Args<'_>) {
        let mut locks = Vec::new();
        self.visit_request_locks(entry, args, &mut |lock| locks.push(lock.into_owned()));
        let ticket = match self.remove_lock_waiter(self.client) {
            Some((ticket, WaiterState::Resumed)) => ticket,
            _ => self.keys.locks_mut().create_waiter_ticket(),
        };
        let awaits_peer = entry.flags.contains(Flags::AWAITS_PEER);
        let (client, state) = (self.client, WaiterState::Waiting);
        let mut waiter = LockWaiter { client, locks, state, awaits_peer, is_parked: false };
        let peer_holders = self.list_peer_holders();
        let waiters = &mut self.state.lock_waiters;
        let (table, parked_locks) = (self.keys.locks_mut(), &mut waiters.parked_locks);
        waiter.is_parked = should_park_waiter(ticket, &waiter, &peer_holders, table, parked_locks);
        if waiter.is_parked {
            parked_locks.insert(ticket, &waiter.locks);
        } else {
            table.insert(ticket, &waiter.locks);
        }
        waiters.tickets.insert(client, ticket);
        waiters.by_ticket.insert(ticket, waiter);
        self.state.clients[self.client].flags |= ClientFlags::AWAITS_LOCK;
    }

    /// Returns the tickets of the running commands that have [`Flags::AWAITS_PEER`].
    fn list_peer_holders(&self) -> BTreeSet<Ticket> {
        let running = self.state.sliced.running.iter();
        let holders = running.filter(|command| command.entry.flags.contains(Flags::AWAITS_PEER));
        holders.map(|command| command.ticket).collect()
    }

    /// Removes the ticket of client `id`, if it has one, and returns it with its state.
    pub(super) fn remove_lock_waiter(&mut self, id: ClientId) -> Option<(Ticket, WaiterState)> {
        let ticket = self.state.lock_waiters.tickets.remove(&id)?;
        let waiter = self.state.lock_waiters.by_ticket.remove(&ticket)?;
        self.state.lock_waiters.parked_locks.remove(ticket, &waiter.locks);
        self.release_key_locks(ticket, &waiter.locks);
        Some((ticket, waiter.state))
    }

    pub(super) fn release_key_locks(&mut self, ticket: Ticket, locks: &[Lock<'static>]) {
        self.keys.locks_mut().remove(ticket, locks);
        self.state.lock_waiters.has_release = true;
    }

    /// Schedules, in order, each waiter that conflicts with no holder and with no earlier waiter that
    /// must still wait. Call it once per event loop iteration.
    pub(super) fn resume_lock_waiters(&mut self) {
        // A client that did not use its turn, because it does not read its replies, loses it.
        for ticket in std::mem::take(&mut self.state.lock_waiters.resumed) {
            if let Some(waiter) = self.state.lock_waiters.by_ticket.get(&ticket)
                && waiter.state != WaiterState::Waiting
            {
                self.remove_lock_waiter(waiter.client);
            }
        }
        if !std::mem::take(&mut self.state.lock_waiters.has_release) {
            return;
        }
        let peer_holders = self.list_peer_holders();
        let waiters = &mut self.state.lock_waiters;
        let (table, parked_locks) = (self.keys.locks_mut(), &mut waiters.parked_locks);
        for (&ticket, waiter) in &mut waiters.by_ticket {
            let is_parked = should_park_waiter(ticket, waiter, &peer_holders, table, parked_locks);
            if is_parked && !waiter.is_parked {
                table.remove(ticket, &waiter.locks);
                parked_locks.insert(ticket, &waiter.locks);
            } else if !is_parked && waiter.is_parked {
                parked_locks.remove(ticket, &waiter.locks);
                table.insert(ticket, &waiter.locks);
            }
            waiter.is_parked = is_parked;
            let is_free = |lock| table.find_conflict(lock, ticket.get_predecessors()).is_none();
            if !is_parked && waiter.locks.iter().all(is_free) {
                table.remove(ticket, &waiter.locks);
                waiter.state = WaiterState::Resumed;
                waiters.resumed.push(ticket);
                if let Some(client) = self.state.clients.schedule_client(waiter.client) {
                    client.flags -= ClientFlags::AWAITS_LOCK;
                }
            }
        }
        for ticket in &waiters.resumed {
            table.insert(*ticket, &waiters.by_ticket[ticket].locks);
        }
    }

    /// Returns a sliced command whose locks conflict with a command that cannot wait.
    pub(super) fn find_lock_holder(&self, entry: &CommandEntry, args: Args<'_>) -> Option<Ticket> {
        let mut holder = None;
        if entry.accepts_arg_count(args.len()) {
            self.visit_nested_locks(entry, args, self.keys.selected(), &mut |lock| {
                holder = holder.or_else(|| self.keys.locks().find_conflict(&lock, Ticket::HOLDERS));
            });
        }
        holder
    }
}
