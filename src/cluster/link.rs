//! One connection of the bus, and its buffers. Two nodes have two links: each sends its pings on
//! the one that it opened, and its pongs on the other.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::net::IpAddr;
use std::rc::Rc;

use super::node::{LinkId, NodeIndex};

/// What the event loop is to do with a link's socket.
#[derive(Debug, PartialEq, Eq)]
pub enum BusRequest {
    /// Connect, and report either the connection or the link's closure.
    Connect {
        link: LinkId,
        host: String,
        port: u16,
    },
    /// Write the link's output, until there is none or the socket is full.
    Write(LinkId),
    Close(LinkId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Inbound { remote_ip: IpAddr, local_ip: IpAddr },
    Outbound { is_connected: bool },
}

/// An encoded message. The links of a broadcast share its bytes.
#[derive(Clone)]
pub(super) struct Packet {
    pub bytes: Rc<Vec<u8>>,
    pub type_number: u16,
    /// It is not sent until this version of the configuration is on disk.
    pub required_version: u64,
}

pub struct Link {
    pub(super) direction: Direction,
    /// An inbound link has none until a known node sends on it.
    pub(super) node: Option<NodeIndex>,
    pub(super) created_ms: i64,
    pub(super) received_ms: i64,
    /// The start of an incomplete message. It grows as bytes arrive, never by a declared length.
    pub(super) input: Vec<u8>,
    output: VecDeque<Packet>,
    /// How much of the first packet has been sent.
    sent_len: usize,
    unsent_bytes: usize,
    /// Whether a [`BusRequest::Write`] for it is queued.
    pub(super) is_write_requested: bool,
}

impl Link {
    pub(super) fn new(direction: Direction, node: Option<NodeIndex>, now_ms: i64) -> Self {
        Self {
            direction,
            node,
            created_ms: now_ms,
            received_ms: now_ms,
            input: Vec::new(),
            output: VecDeque::new(),
            sent_len: 0,
            unsent_bytes: 0,
            is_write_requested: false,
        }
    }

    pub fn is_inbound(&self) -> bool {
        matches!(self.direction, Direction::Inbound { .. })
    }

    pub(super) fn is_connected(&self) -> bool {
        self.direction != Direction::Outbound { is_connected: false }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub fn get_output_capacity(&self) -> usize {
        self.output.iter().map(|packet| packet.bytes.capacity()).sum()
    }

    /// A shared packet's bytes are divided among its links.
    pub(super) fn get_memory_usage(&self) -> usize {
        let get_share = |packet: &Packet| packet.bytes.capacity() / Rc::strong_count(&packet.bytes);
        size_of::<Self>() + self.input.capacity() + self.output.iter().map(get_share).sum::<usize>()
    }

    pub(super) fn push_packet(&mut self, packet: Packet) {
        self.unsent_bytes += packet.bytes.len();
        self.output.push_back(packet);
    }

    /// Whether the next packet waits for the disk.
    pub(super) fn is_held(&self, saved_version: u64) -> bool {
        self.output.front().is_some_and(|packet| packet.required_version > saved_version)
    }

    /// Returns the bytes that may be sent now, in order.
    pub(super) fn get_output(&self, saved_version: u64) -> impl Iterator<Item = IoSlice<'_>> {
        let mut offset = self.sent_len;
        self.output
            .iter()
            .take_while(move |packet| packet.required_version <= saved_version)
            .map(move |packet| IoSlice::new(&packet.bytes[std::mem::take(&mut offset)..]))
    }

    pub(super) fn consume_output(&mut self, len: usize) {
        self.unsent_bytes -= len;
        self.sent_len += len;
        while let Some(packet) =
            self.output.pop_front_if(|packet| packet.bytes.len() <= self.sent_len)
        {
            self.sent_len -= packet.bytes.len();
        }
        if self.output.is_empty() {
            self.output.shrink_to(16);
        }
    }
}
