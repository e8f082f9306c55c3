//! Propagation: writes, encoded as commands that have the same effect when replayed.
//!
//! The AOF and the replicas both read from here. A command that changed data is propagated as the
//! bytes that the client sent, unless its handler supplies a replacement: SPOP becomes SREM, and a
//! relative expire time an absolute one. A replacement is encoded once, in its final position.
//!
//! The writes of one request form an execution unit, and a unit of several commands is wrapped in
//! MULTI and EXEC, so it is replayed atomically.

use std::fmt::NumBuffer;

use crate::resp::encode::{append_request, encode_request};

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

/// The capacity that a buffer keeps after a large write.
const RETAINED_CAPACITY: usize = 1 << 20;

/// The execution unit at the end of a buffer.
#[derive(Default)]
struct OpenUnit {
    /// Its offset in the buffer, once it has a command.
    start: usize,
    command_count: usize,
    /// Whether MULTI is written before the first command, in the expectation of a second.
    begins_with_multi: bool,
}

/// The propagated commands for one consumer: the AOF or the replicas.
#[derive(Default)]
pub struct PropagationBuffer {
    /// Whether it has a consumer.
    enabled: bool,
    /// Set while a script has disabled propagation to this consumer (`redis.set_repl`).
    pub(crate) is_suppressed: bool,
    bytes: Vec<u8>,
    /// The database that the consumer has selected.
    db: Option<usize>,
    unit: OpenUnit,
    /// How many of the last bytes replace the running command.
    replacement_len: usize,
    /// That replacement, if it had to be moved behind the removal of an expired key.
    deferred_replacement: Vec<u8>,
}

impl PropagationBuffer {
    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// A change of `enabled` discards all unconsumed bytes, including an open unit.
    pub fn set_enabled(&mut self, enabled: bool) {
        if enabled != self.enabled {
            *self = Self { enabled, is_suppressed: self.is_suppressed, ..Self::default() };
        }
    }

    /// The complete units that have not been consumed.
    #[inline]
    pub fn ready_bytes(&self) -> &[u8] {
        &self.bytes[..if self.unit.command_count == 0 { self.bytes.len() } else { self.unit.start }]
    }

    /// The bytes that have not been consumed, with those of the open unit.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Removes the first `len` bytes of [`Self::ready_bytes`].
    pub fn consume(&mut self, len: usize) {
        self.bytes.drain(..len);
        self.unit.start = self.unit.start.saturating_sub(len);
        if len < self.bytes.capacity() / 16 {
            self.bytes.shrink_to(RETAINED_CAPACITY);
        }
    }

    /// Removes and returns [`Self::ready_bytes`] without copying them, and continues in the
    /// allocation of `spare`. Only an open unit, such as a busy script's, is copied.
    pub fn swap_ready_bytes(&mut self, mut spare: Vec<u8>) -> Vec<u8> {
        spare.clear();
        let ready_len = self.ready_bytes().len();
        if ready_len == 0 {
            return spare;
        }
        if ready_len < self.bytes.len() {
            spare.extend_from_slice(&self.bytes[ready_len..]);
            self.bytes.truncate(ready_len);
        }
        self.unit.start = 0;
        std::mem::replace(&mut self.bytes, spare)
    }

    /// Forces a SELECT before the next command, for a consumer that starts at this offset.
    pub(crate) fn reset_selected_db(&mut self) {
        self.db = None;
    }

    pub fn memory_usage(&self) -> usize {
        self.bytes.capacity()
    }

    /// Adds one command, which `write` appends as RESP, to the open unit.
    #[inline]
    pub fn add(&mut self, db: usize, write: impl FnOnce(&mut Vec<u8>)) {
        if self.accepts_commands() {
            self.append_command(db, write);
        }
    }

    #[inline(always)]
    fn accepts_commands(&self) -> bool {
        self.enabled && !self.is_suppressed
    }

    /// Appends a command after any MULTI and SELECT that it needs. Returns the command's bytes.
    #[inline(always)]
    fn append_command(&mut self, db: usize, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        if self.unit.command_count == 0 {
            self.unit.start = self.bytes.len();
            if self.unit.begins_with_multi {
                self.bytes.extend_from_slice(MULTI);
            }
        } else if !self.unit.begins_with_multi {
            self.insert_multi();
        }
        self.unit.command_count += 1;
        if self.db != Some(db) {
            self.append_select(db);
        }
        let start = self.bytes.len();
        write(&mut self.bytes);
        &self.bytes[start..]
    }

    /// Inserts MULTI before the unit's only command, which is all that moves.
    #[inline(never)]
    fn insert_multi(&mut self) {
        let (start, end) = (self.unit.start, self.bytes.len());
        self.bytes.extend_from_slice(MULTI);
        self.bytes.copy_within(start..end, start + MULTI.len());
        self.bytes[start..start + MULTI.len()].copy_from_slice(MULTI);
        self.unit.begins_with_multi = true;
    }

    #[inline(never)]
    fn append_select(&mut self, db: usize) {
        self.db = Some(db);
        encode_request(&mut self.bytes, &["SELECT", db.format_into(&mut NumBuffer::new())]);
    }

    /// Sets the running command's replacement aside, so that the next command precedes it.
    fn defer_replacement(&mut self) {
        let start = self.bytes.len() - std::mem::take(&mut self.replacement_len);
        self.deferred_replacement.extend(self.bytes.drain(start..));
    }

    /// Ends the replacement of a command that ran in database `db`.
    #[inline(always)]
    fn end_replacement(&mut self, db: usize) {
        if !self.deferred_replacement.is_empty() {
            self.restore_replacement(db);
        }
        self.replacement_len = 0;
    }

    #[cold]
    fn restore_replacement(&mut self, db: usize) {
        if self.db != Some(db) {
            self.append_select(db);
        }
        self.bytes.append(&mut std::mem::take(&mut self.deferred_replacement));
    }

    /// Discards the commands of the open unit.
    pub(crate) fn discard_unit(&mut self) {
        self.bytes.truncate(self.ready_bytes().len());
        self.unit = OpenUnit::default();
        self.replacement_len = 0;
        self.db = None;
    }

    #[inline]
    pub(crate) fn end_unit(&mut self) {
        let OpenUnit { start, command_count, begins_with_multi } = std::mem::take(&mut self.unit);
        if begins_with_multi {
            match command_count {
                0 => {}
                1 => _ = self.bytes.drain(start..start + MULTI.len()),
                _ => self.bytes.extend_from_slice(EXEC),
            }
        }
    }
}

/// See [`Propagator::replace_command_state`].
pub(crate) struct CommandState {
    pub db: usize,
    /// For the AOF and for the replicas.
    pub is_suppressed: [bool; 2],
}

#[derive(Default)]
pub struct Propagator {
    pub aof: PropagationBuffer,
    pub replicas: PropagationBuffer,
    /// The database in which the running command began.
    command_db: usize,
    /// Whether the running command has supplied a replacement.
    is_replaced: bool,
}

impl Propagator {
    /// Whether either buffer is enabled. If not, a handler need not build a costly replacement.
    #[inline(always)]
    pub(crate) fn is_enabled(&self) -> bool {
        self.aof.enabled | self.replicas.enabled
    }

    /// Must precede every call of a handler, which [`Self::propagate_command`] must follow.
    #[inline(always)]
    pub(crate) fn begin_command(&mut self, db: usize) {
        self.command_db = db;
    }

    /// Exchanges the state of the running command, while another completes inside it.
    pub(crate) fn replace_command_state(&mut self, state: CommandState) -> CommandState {
        let [aof, replicas] = state.is_suppressed;
        CommandState {
            db: std::mem::replace(&mut self.command_db, state.db),
            is_suppressed: [
                std::mem::replace(&mut self.aof.is_suppressed, aof),
                std::mem::replace(&mut self.replicas.is_suppressed, replicas),
            ],
        }
    }

    /// Announces that the open unit will probably have several commands, so that the first need not
    /// be moved to insert MULTI.
    #[inline]
    pub(crate) fn expect_several_commands(&mut self) {
        for buffer in [&mut self.aof, &mut self.replicas] {
            if buffer.enabled && buffer.unit.command_count == 0 {
                buffer.unit.begins_with_multi = true;
            }
        }
    }

    /// Prepares for commands of `len` bytes in all, so that the buffers are reallocated only once.
    fn reserve(&mut self, len: usize) {
        /// For MULTI, SELECT and EXEC.
        const MAX_FRAMING_LEN: usize = 64;
        for buffer in [&mut self.aof, &mut self.replicas] {
            if buffer.accepts_commands() {
                buffer.bytes.reserve(len + MAX_FRAMING_LEN);
            }
        }
    }

    /// Propagates `args` instead of the running command. It can be called several times.
    #[inline]
    pub(crate) fn propagate_as(&mut self, args: &[&[u8]]) {
        self.propagate_args_as(args);
    }

    /// [`Self::propagate_as`], for arguments of any type.
    #[inline]
    pub(crate) fn propagate_args_as<A: AsRef<[u8]>>(&mut self, args: &[A]) {
        if self.is_enabled() {
            self.add_replacement(|bytes| encode_request(bytes, args));
        }
    }

    /// [`Self::propagate_as`], for commands that are already RESP.
    pub(crate) fn propagate_requests_as<'a>(
        &mut self,
        requests: impl Iterator<Item = &'a [u8]> + Clone,
    ) {
        if self.is_enabled() {
            self.reserve(requests.clone().map(<[u8]>::len).sum());
            for request in requests {
                self.add_replacement(|bytes| append_request(bytes, request));
            }
        }
    }

    #[inline(never)]
    fn add_replacement(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.is_replaced = true;
        let len = self.add_encoded(self.command_db, write);
        for buffer in [&mut self.aof, &mut self.replicas] {
            if buffer.accepts_commands() {
                buffer.replacement_len += len;
            }
        }
    }

    /// Adds a command to the open unit of both buffers.
    #[inline(never)]
    pub fn add<A: AsRef<[u8]>>(&mut self, db: usize, args: &[A]) {
        self.add_encoded(db, |bytes| encode_request(bytes, args));
    }

    /// Adds the command that `write` appends to one buffer, and copies it to the other. Returns its
    /// length, or 0 if neither buffer accepts it.
    #[inline(always)]
    fn add_encoded(&mut self, db: usize, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let (first, second) = if self.aof.accepts_commands() {
            (&mut self.aof, &mut self.replicas)
        } else if self.replicas.accepts_commands() {
            (&mut self.replicas, &mut self.aof)
        } else {
            return 0;
        };
        let command = first.append_command(db, write);
        second.add(db, |bytes| append_request(bytes, command));
        command.len()
    }

    /// [`Self::add`] for expiry and eviction, which `redis.set_repl` must not suppress. The command
    /// precedes the running command's replacement, which assumes that the key is gone.
    pub(crate) fn add_server_initiated(&mut self, db: usize, args: &[&[u8]]) {
        let were_suppressed = [&mut self.aof, &mut self.replicas].map(|buffer| {
            buffer.defer_replacement();
            std::mem::take(&mut buffer.is_suppressed)
        });
        self.add(db, args);
        [self.aof.is_suppressed, self.replicas.is_suppressed] = were_suppressed;
    }

    /// Propagates the command that has just run, if it `is_dirty` and supplied no replacement.
    /// `request` is `args` as RESP, or empty if they did not arrive in that form.
    #[inline]
    pub(crate) fn propagate_command<A: AsRef<[u8]>>(
        &mut self,
        db: usize,
        args: &[A],
        request: &[u8],
        is_dirty: bool,
    ) {
        if self.is_replaced {
            self.is_replaced = false;
            self.aof.end_replacement(db);
            self.replicas.end_replacement(db);
        } else if is_dirty && request.is_empty() {
            self.add(db, args);
        } else if is_dirty {
            self.add_encoded(db, |bytes| append_request(bytes, request));
        }
    }

    /// Frees the capacity left by a large write, in case no later write does so.
    pub(crate) fn shrink_buffers(&mut self) {
        for buffer in [&mut self.aof, &mut self.replicas] {
            if buffer.bytes.is_empty() {
                buffer.bytes.shrink_to(RETAINED_CAPACITY);
            }
        }
    }

    /// Discards the open unit and suppresses further commands, for a script aborted by a shutdown.
    pub fn abort(&mut self) {
        for buffer in [&mut self.aof, &mut self.replicas] {
            buffer.discard_unit();
            buffer.is_suppressed = true;
        }
    }

    #[inline]
    pub(crate) fn end_unit(&mut self) {
        self.aof.end_unit();
        self.replicas.end_unit();
    }
}
