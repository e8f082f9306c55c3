//! The part of a snapshot that one replica has yet to receive.
//!
//! Replicas that share a scan share its chunks, and each reads them at its own rate. The chunks of
//! one that falls behind are spilled to a file.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use crate::persistence::{Chunk, ChunkBytes, ChunkQueue, ChunkStore};
use crate::resp::Reply;

/// The most of a snapshot that is in a replica's output buffer.
pub(super) const MAX_UNSENT_SNAPSHOT_BYTES: usize = 512 << 10;

/// How the replica finds the end of the snapshot.
pub(super) enum Framing {
    EofMark(String),
    /// The length is sent first, so nothing is sent until the snapshot is complete.
    Length(usize),
}

pub(super) struct SnapshotTransfer {
    store: Rc<ChunkStore>,
    pub framing: Framing,
    chunks: ChunkQueue,
    /// The chunk that is partly in the output buffer, and the length of that part.
    current: Option<(Arc<ChunkBytes>, usize)>,
    /// Whether the scan has ended.
    pub is_complete: bool,
}

impl SnapshotTransfer {
    pub fn new(store: Rc<ChunkStore>, framing: Framing) -> Self {
        Self { store, framing, chunks: ChunkQueue::default(), current: None, is_complete: false }
    }

    /// Whether nothing may be sent yet but keepalive newlines.
    pub fn is_waiting_for_length(&self) -> bool {
        matches!(self.framing, Framing::Length(_)) && !self.is_complete
    }

    /// Whether the scan should continue for this replica.
    pub fn has_capacity(&self) -> bool {
        self.is_starved() || self.is_waiting_for_length()
    }

    /// Whether the replica has all that the scan has produced.
    pub fn is_starved(&self) -> bool {
        self.current.is_none() && self.chunks.is_empty()
    }

    pub fn is_sent(&self) -> bool {
        self.is_complete && self.is_starved()
    }

    pub fn push(&mut self, chunk: Chunk) {
        if let Framing::Length(len) = &mut self.framing {
            *len += chunk.get_bytes().as_slice().len();
        }
        self.chunks.push(chunk);
    }

    /// Called after the last chunk has been pushed.
    pub fn mark_complete(&mut self, reply: &mut Reply) {
        self.is_complete = true;
        if let Framing::Length(len) = self.framing {
            reply.add_raw(format!("${len}\r\n").as_bytes());
        }
    }

    /// Moves as much to `reply` as it has capacity for, and returns the length.
    pub fn fill_reply(&mut self, reply: &mut Reply) -> io::Result<usize> {
        if self.is_waiting_for_length() {
            if self.store.is_exhausted() {
                return Err(io::Error::other(
                    "a replica without `capa eof` needs a writable `dir` for its snapshot",
                ));
            }
            return Ok(0);
        }
        let initial_len = reply.len();
        while reply.len() < MAX_UNSENT_SNAPSHOT_BYTES {
            let (bytes, offset) = match self.current.take() {
                Some(current) => current,
                None => match self.chunks.pop()? {
                    Some(chunk) => (chunk.get_bytes(), 0),
                    None => break,
                },
            };
            let rest = &bytes.as_slice()[offset..];
            let len = rest.len().min(MAX_UNSENT_SNAPSHOT_BYTES - reply.len());
            reply.add_raw(&rest[..len]);
            if len < rest.len() {
                self.current = Some((bytes, offset + len));
            }
        }
        Ok(reply.len() - initial_len)
    }

    pub fn poll_spill(&self) {
        self.store.poll_spill();
    }
}
