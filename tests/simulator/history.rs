//! The serial order of everything that primaries have executed.
//!
//! It is a tree, because a crash or a promotion continues from an earlier instant. The data set of
//! an instant is what a reference engine holds after the operations on the path to it.

use std::collections::BTreeMap;

/// The index of an entry: the instant just after its operation.
pub type Instant = usize;

/// Identifies a client's connection, among all those of a run.
pub type ConnectionId = usize;

pub enum Operation {
    /// A client's encoded request.
    Execute(ConnectionId, Vec<u8>),
    /// Ends a blocking command that the server refused to resume.
    Unblock(ConnectionId),
    Disconnect(ConnectionId),
    DisconnectAll,
    /// Times out blocked clients.
    RunCron,
    /// Encoded commands that stand for what the server did by itself, such as an eviction.
    Internal(Vec<Vec<u8>>),
}

pub struct Entry {
    parent: Option<Instant>,
    pub now_ms: i64,
    pub operation: Operation,
    /// Whether the operation may have changed the data set.
    pub is_write: bool,
    /// Whether it was several execution units, between which the reference engine cannot stop.
    pub is_compound: bool,
}

pub struct History {
    pub entries: Vec<Entry>,
    /// For each replication ID, the instant at each offset that a primary was seen at.
    offsets: BTreeMap<String, BTreeMap<u64, Instant>>,
}

impl History {
    /// The empty data set.
    pub const ROOT: Instant = 0;

    pub fn new() -> Self {
        let mut history = Self { entries: Vec::new(), offsets: BTreeMap::new() };
        history.append(None, 0, Operation::DisconnectAll);
        history
    }

    pub fn append(
        &mut self,
        parent: Option<Instant>,
        now_ms: i64,
        operation: Operation,
    ) -> Instant {
        self.entries.push(Entry { parent, now_ms, operation, is_write: true, is_compound: false });
        self.entries.len() - 1
    }

    /// The instants after `ancestor`, up to `instant`. `None` if it is not an ancestor.
    pub fn get_path(&self, ancestor: Instant, mut instant: Instant) -> Option<Vec<Instant>> {
        let mut path = Vec::new();
        while instant > ancestor {
            path.push(instant);
            instant = self.entries[instant].parent?;
        }
        path.reverse();
        (instant == ancestor).then_some(path)
    }

    /// `first`, and the writes after it up to `last`.
    pub fn get_writes(&self, first: Instant, last: Instant) -> Option<Vec<Instant>> {
        let mut path = self.get_path(first, last)?;
        path.retain(|&instant| self.entries[instant].is_write);
        path.insert(0, first);
        Some(path)
    }

    /// The last write on the path to `instant`, which may be `instant` itself.
    pub fn find_last_write(&self, mut instant: Instant) -> Instant {
        while let Entry { is_write: false, parent: Some(parent), .. } = self.entries[instant] {
            instant = parent;
        }
        instant
    }

    pub fn record_offset(&mut self, replid: &str, offset: u64, instant: Instant) {
        self.offsets.entry(replid.to_owned()).or_default().insert(offset, instant);
    }

    /// Starts the stream `replid`, if it is new, with the offsets of `previous_id` below `end`.
    pub fn inherit_offsets(&mut self, replid: &str, previous_id: &str, end: u64) {
        if !self.offsets.contains_key(replid)
            && let Some(previous) = self.offsets.get(previous_id)
        {
            let inherited = previous.range(..end).map(|(&offset, &instant)| (offset, instant));
            self.offsets.insert(replid.to_owned(), inherited.collect());
        }
    }

    pub fn has_stream(&self, replid: &str) -> bool {
        self.offsets.contains_key(replid)
    }

    /// The earliest and the latest instant that `offset` may stand for.
    pub fn find_offset(&self, replid: &str, offset: u64) -> Option<(Instant, Instant)> {
        let offsets = self.offsets.get(replid)?;
        let (_, &last) = offsets.range(offset..).next()?;
        let first = offsets.range(..=offset).next_back().map_or(Self::ROOT, |(_, &first)| first);
        // A promoted replica branches from a write, not from the reads that followed it.
        Some((self.find_last_write(first), last))
    }
}
