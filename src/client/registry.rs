//! The registry of clients, and the queues of those that are scheduled or postponed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::{Client, ClientFlags, ClientId, Peer};

pub struct Clients {
    slab: Slab<Client>,
    by_serial: BTreeMap<u64, usize>,
    next_serial: u64,
    scheduled: VecDeque<ClientId>,
    postponed: Vec<ClientId>,
}

impl Clients {
    pub(crate) fn new() -> Self {
        let mut clients = Self {
            slab: Slab::new(),
            by_serial: BTreeMap::new(),
            next_serial: 0,
            scheduled: VecDeque::new(),
            postponed: Vec::new(),
        };
        clients.add(Peer::default(), 0);
        clients.by_serial.clear();
        clients
    }

    pub(crate) fn add(&mut self, peer: Peer, now_ms: i64) -> ClientId {
        let id = ClientId { serial: self.next_serial, slab_index: self.slab.vacant_key() };
        self.next_serial += 1;
        self.by_serial.insert(id.serial, id.slab_index);
        self.slab.insert(Client::new(id, peer, now_ms));
        id
    }

    pub(crate) fn remove(&mut self, id: ClientId) {
        self.by_serial.remove(&id.serial);
        self.slab.remove(id.slab_index);
    }

    /// Connected clients.
    pub fn count(&self) -> usize {
        self.by_serial.len()
    }

    /// Connected clients, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.iter_from_serial(0)
    }

    pub(crate) fn iter_from_serial(&self, serial: u64) -> impl Iterator<Item = &Client> {
        self.by_serial.range(serial..).map(|(_, &slab_index)| &self.slab[slab_index])
    }

    pub(crate) fn find_by_serial(&self, serial: u64) -> Option<ClientId> {
        self.by_serial.get(&serial).map(|&slab_index| ClientId { serial, slab_index })
    }

    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.slab.get(id.slab_index).filter(|client| client.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.slab.get_mut(id.slab_index).filter(|client| client.id == id)
    }

    /// Schedules a client for the reactor to send its output, process its input or close it.
    #[inline]
    pub(crate) fn schedule_client(&mut self, id: ClientId) -> Option<&mut Client> {
        let client = self.slab.get_mut(id.slab_index).filter(|client| client.id == id)?;
        if !std::mem::replace(&mut client.is_scheduled, true) {
            self.scheduled.push_back(id);
        }
        Some(client)
    }

    /// Removes and returns the next scheduled client, for the reactor.
    #[inline]
    pub fn pop_scheduled(&mut self) -> Option<&mut Client> {
        let id = std::iter::from_fn(|| self.scheduled.pop_front())
            .find(|id| self.slab.get(id.slab_index).is_some_and(|client| client.id == *id))?;
        let client = &mut self.slab[id.slab_index];
        client.is_scheduled = false;
        Some(client)
    }

    /// Closes a client without sending its pending output.
    pub fn kill(&mut self, id: ClientId) {
        if let Some(client) = self.schedule_client(id)
            && id != ClientId::SERVER
        {
            client.flags |= ClientFlags::KILLED;
        }
    }

    /// Closes client `id` for a command of `caller`. If `id` is `caller`, it still gets the reply.
    pub(crate) fn close_by_command(&mut self, id: ClientId, caller: ClientId) {
        let flags = if id == caller { ClientFlags::CLOSING } else { ClientFlags::KILLED };
        if let Some(client) = self.schedule_client(id) {
            client.mark_for_close(flags, "CLIENT KILL, or a change to its ACL user");
        }
    }

    pub(crate) fn postpone(&mut self, id: ClientId) {
        self[id].flags |= ClientFlags::POSTPONED;
        self.postponed.push(id);
    }

    /// Undoes [`Self::postpone`] for the running client, which retries in its next time slice.
    pub(crate) fn cancel_postpone(&mut self, id: ClientId) {
        self.postponed.pop_if(|postponed| *postponed == id);
        self[id].flags -= ClientFlags::POSTPONED;
    }

    /// Schedules every postponed client to retry, in the order in which they were postponed.
    pub(crate) fn resume_postponed(&mut self) {
        for id in std::mem::take(&mut self.postponed) {
            if let Some(client) = self.schedule_client(id) {
                client.flags -= ClientFlags::POSTPONED;
            }
        }
    }
}

/// For a client that is known to exist, such as the one whose command is running.
impl Index<ClientId> for Clients {
    type Output = Client;

    #[inline(always)]
    fn index(&self, id: ClientId) -> &Client {
        debug_assert_eq!(self.slab[id.slab_index].id, id);
        &self.slab[id.slab_index]
    }
}

impl IndexMut<ClientId> for Clients {
    #[inline(always)]
    fn index_mut(&mut self, id: ClientId) -> &mut Client {
        debug_assert_eq!(self.slab[id.slab_index].id, id);
        &mut self.slab[id.slab_index]
    }
}
