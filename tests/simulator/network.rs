//! A TCP connection between two nodes.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;

/// The bytes in flight in one direction.
#[derive(Default)]
struct Pipe {
    bytes: Vec<u8>,
    is_closed: bool,
}

/// One end of a connection. Dropping it closes the connection.
pub struct Socket {
    pub peer_node: usize,
    incoming: Rc<RefCell<Pipe>>,
    outgoing: Rc<RefCell<Pipe>>,
}

/// Removes a prefix of `in_flight`: usually all of it, up to `max_len` bytes.
pub fn take_arrived_bytes(in_flight: &mut Vec<u8>, max_len: usize, rng: &mut Rng) -> Vec<u8> {
    let mut len = in_flight.len().min(max_len);
    if len > 1 && rng.u8(..4) == 0 {
        len = rng.usize(1..=len);
    }
    let bytes = in_flight[..len].to_vec();
    in_flight.drain(..len);
    bytes
}

impl Socket {
    /// Returns the ends that belong to the nodes `first` and `second`.
    pub fn create_pair(first: usize, second: usize) -> (Self, Self) {
        let forward = Rc::default();
        let backward = Rc::default();
        (
            Self {
                peer_node: second,
                incoming: Rc::clone(&backward),
                outgoing: Rc::clone(&forward),
            },
            Self { peer_node: first, incoming: forward, outgoing: backward },
        )
    }

    pub fn read(&self, max_len: usize, rng: &mut Rng) -> Vec<u8> {
        take_arrived_bytes(&mut self.incoming.borrow_mut().bytes, max_len, rng)
    }

    pub fn write(&self, bytes: &[u8]) {
        self.outgoing.borrow_mut().bytes.extend_from_slice(bytes);
    }

    /// The number of bytes written that the peer has not read.
    pub fn get_unread_len(&self) -> usize {
        self.outgoing.borrow().bytes.len()
    }

    pub fn is_at_eof(&self) -> bool {
        let incoming = self.incoming.borrow();
        incoming.is_closed && incoming.bytes.is_empty()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.outgoing.borrow_mut().is_closed = true;
    }
}
