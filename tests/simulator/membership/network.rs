//! TCP between the nodes. A partition delays bytes and loses none, so old messages arrive late.

use std::collections::BTreeSet;

use fastrand::Rng;
use kuai::engine::LinkId;
use slab::Slab;

use crate::transport::SocketBuffers;

/// One end of a connection: twice the connection's index, plus 1 for the accepting end. It is also
/// the token of a client connection.
pub type SocketId = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SocketUse {
    /// The connection has not been established at this end.
    Pending,
    Bus(LinkId),
    Client,
    Closed,
}

pub struct Socket {
    pub node: usize,
    pub usage: SocketUse,
    pub buffers: SocketBuffers,
    /// How much of the output the invariants have seen.
    pub checked_len: usize,
}

pub struct Network {
    connections: Slab<[Socket; 2]>,
    /// The sockets whose output or closure has yet to reach the other end.
    in_flight: BTreeSet<SocketId>,
    /// Nodes reach each other only if their partitions are equal.
    pub partitions: Vec<u8>,
    /// Pairs of a sender and a receiver between which nothing arrives, in that direction only.
    pub broken_routes: BTreeSet<(usize, usize)>,
    /// The chance that bytes wait for another step.
    pub delay_probability: f32,
}

impl Network {
    pub fn new(node_count: usize) -> Self {
        Self {
            connections: Slab::new(),
            in_flight: BTreeSet::new(),
            partitions: vec![0; node_count],
            broken_routes: BTreeSet::new(),
            delay_probability: 0.0,
        }
    }

    pub fn heal(&mut self) {
        self.partitions.fill(0);
        self.broken_routes.clear();
    }

    pub fn can_reach(&self, sender: usize, receiver: usize) -> bool {
        self.partitions[sender] == self.partitions[receiver]
            && !self.broken_routes.contains(&(sender, receiver))
    }

    /// Returns the connecting end and the accepting end.
    pub fn connect(&mut self, source: usize, target: usize) -> (SocketId, SocketId) {
        let index = self.connections.insert([source, target].map(|node| Socket {
            node,
            usage: SocketUse::Pending,
            buffers: SocketBuffers { output_capacity: usize::MAX, ..SocketBuffers::default() },
            checked_len: 0,
        }));
        (2 * index, 2 * index + 1)
    }

    pub fn get_socket(&mut self, id: SocketId) -> &mut Socket {
        &mut self.connections[id / 2][id % 2]
    }

    pub fn schedule_delivery(&mut self, id: SocketId) {
        if !self.get_socket(id).buffers.output.is_empty() {
            self.in_flight.insert(id);
        }
    }

    pub fn close(&mut self, id: SocketId) {
        self.get_socket(id).usage = SocketUse::Closed;
        self.in_flight.insert(id);
        if self.get_socket(id ^ 1).usage == SocketUse::Closed {
            self.in_flight.remove(&id);
            self.in_flight.remove(&(id ^ 1));
            self.connections.remove(id / 2);
        }
    }

    /// Closes a crashed node's sockets, and discards what they had yet to send.
    pub fn close_all(&mut self, node: usize) {
        let ids = self.connections.iter().flat_map(|(index, _)| [2 * index, 2 * index + 1]);
        for id in ids.collect::<Vec<_>>() {
            if let Some(sockets) = self.connections.get_mut(id / 2)
                && sockets[id % 2].node == node
            {
                sockets[id % 2].buffers.output.clear();
                self.close(id);
            }
        }
    }

    /// Moves bytes to their receivers. Returns the sockets that have become readable.
    pub fn deliver(&mut self, rng: &mut Rng) -> Vec<SocketId> {
        let mut readable = Vec::new();
        for id in std::mem::take(&mut self.in_flight) {
            let (sender, receiver) = (self.get_socket(id).node, self.get_socket(id ^ 1).node);
            if !self.can_reach(sender, receiver) || rng.f32() < self.delay_probability {
                self.in_flight.insert(id);
                continue;
            }
            let source = self.get_socket(id);
            let bytes = std::mem::take(&mut source.buffers.output);
            source.checked_len = 0;
            let is_closed = source.usage == SocketUse::Closed;
            let target = self.get_socket(id ^ 1);
            if target.usage != SocketUse::Closed {
                target.buffers.input.extend_from_slice(&bytes);
                target.buffers.is_at_eof = is_closed;
                readable.push(id ^ 1);
            }
        }
        readable
    }
}
