//! Writing a connection's output, and deciding what becomes of the connection.

use std::io::{self, ErrorKind, IoSlice};

use arrayvec::ArrayVec;

use super::Transport;
use crate::client::{Client, ClientFlags, ClientId};
use crate::engine::state::connections::{ReadState, RunState};
use crate::engine::{Engine, ServerFlags};
use crate::os::Instant;
use crate::os::client_memory::new_buffer;
use crate::resp::Reply;

/// Replies are sent in bursts, since that wakes a client's process once instead of for each. But
/// they wait no longer than this, and only while they fit in the processor's cache.
const MAX_REPLY_DELAY_NANOS: u64 = 200_000;
const MAX_UNSENT_BYTES: usize = 128 << 10;

/// One call would copy as much as the socket takes, which is several megabytes and milliseconds.
/// So output beyond the first length is written in parts of the second.
const MAX_WHOLE_WRITE_BYTES: usize = 2 << 20;
const PARTIAL_WRITE_BYTES: usize = 512 << 10;

const MAX_SLICES_PER_WRITE: usize = 128;
type IoSlices<'a> = ArrayVec<IoSlice<'a>, MAX_SLICES_PER_WRITE>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushScope {
    /// Within an iteration: messages to subscribers go on accumulating.
    Replies,
    /// At the end of an iteration, and after cron.
    All,
}

/// What the event loop is to do with a connection after [`Engine::write_output`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextStep {
    /// Nothing, until it has an event or is scheduled.
    Wait,
    /// Serve it again, with or without an event.
    Serve,
    /// Call [`Engine::disconnect`].
    Close,
}

pub struct WriteResult {
    pub next_step: NextStep,
    /// Whether the transport is full, so that the engine needs an event once it is writable.
    pub is_blocked: bool,
}

impl Engine<'_> {
    /// Whether the replies made since `last_flush` should be sent before the iteration ends.
    #[inline]
    pub(crate) fn should_flush(&self, last_flush: Instant) -> bool {
        let is_overdue = self.state.stopwatch.nanos_since(last_flush) > MAX_REPLY_DELAY_NANOS;
        // While AOF data is pending, replies are delayed so that one AOF write covers them all.
        (is_overdue || self.state.connections.unsent_bytes > MAX_UNSENT_BYTES)
            && self.state.propagator.aof.ready_bytes().is_empty()
    }

    /// Submits writes to the AOF, and decides which output waits for it. Follow it with
    /// [`Self::write_output`] for each token from [`Self::pop_scheduled`], and run no request in
    /// between.
    #[inline]
    pub fn begin_flush(&mut self, scope: FlushScope) {
        if scope == FlushScope::All {
            self.state.output_limiter.schedule_recipients(&mut self.state.clients);
        }
        self.state.advance_aof(self.keys);
        self.state.connections.unsent_bytes = 0;
    }

    /// Returns the token of the next connection that has output, may run again or is to be closed.
    #[inline]
    pub fn pop_scheduled(&mut self) -> Option<usize> {
        loop {
            if let Some(token) = self.state.clients.pop_scheduled()?.peer.token {
                return Some(token);
            }
        }
    }

    /// Writes once, if the connection has output and is writable.
    #[inline]
    pub fn write_output(&mut self, token: usize, transport: &mut impl Transport) -> WriteResult {
        let connection = &mut self.state.connections[token];
        if connection.is_running {
            return WriteResult { next_step: NextStep::Wait, is_blocked: false };
        }
        let id = connection.client;
        let flags = &mut self.state.clients[id].flags;
        if flags.contains(ClientFlags::TIMED_OUT) {
            connection.discard_output(flags);
        }
        let is_discarded = flags.contains(ClientFlags::KILLED) || connection.discards_output;
        if connection.can_write && !is_discarded && self.has_sendable_output(id, transport) {
            self.state.stats.writes += 1;
            let written = self.write_once(id, transport);
            let connection = &mut self.state.connections[token];
            let client = &mut self.state.clients[id];
            match written {
                Ok(len) => {
                    client.stats.last_interaction_ms = self.state.monotonic_ms;
                    client.stats.bytes_out += len as u64;
                    self.state.stats.bytes_out += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => connection.can_write = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => connection.discard_output(&mut client.flags),
            }
        }
        let has_sendable_output = self.has_sendable_output(id, transport);
        let next_step = self.finish_write(token, has_sendable_output);
        WriteResult { next_step, is_blocked: !self.state.connections[token].can_write }
    }

    #[inline]
    fn has_sendable_output(&self, id: ClientId, transport: &impl Transport) -> bool {
        let client = &self.state.clients[id];
        if client.output_state.has_deferred_message {
            return false;
        }
        if let Some(start) = client.output_state.holds.get_start() {
            return start > 0 && !client.reply.is_empty() || transport.has_unsent();
        }
        !client.reply.is_empty()
            || transport.has_unsent()
            || client.flags.contains(ClientFlags::REPLICA)
                && self.state.replication.get_unsent_slices(id).next().is_some()
    }

    /// Writes a client's replies or, once a replica has none waiting, its part of the backlog.
    #[inline]
    fn write_once(&mut self, id: ClientId, transport: &mut impl Transport) -> io::Result<usize> {
        let client = &mut self.state.clients[id];
        if let Some(start) = client.output_state.holds.get_start() {
            return write_before_hold(client, start as usize, transport);
        }
        let reply = &mut client.reply;
        if reply.is_empty() {
            let slices = self.state.replication.get_unsent_slices(id).take(MAX_SLICES_PER_WRITE);
            let len = transport.write_vectored(&slices.collect::<IoSlices>())?;
            self.state.record_stream_sent(id, len);
            return Ok(len);
        }
        let len = match reply.as_contiguous() {
            _ if reply.len() > MAX_WHOLE_WRITE_BYTES => {
                write_prefix(reply, PARTIAL_WRITE_BYTES, transport)?
            }
            Some(bytes) => transport.write(bytes)?,
            None => {
                let slices = reply.io_slices().take(MAX_SLICES_PER_WRITE);
                transport.write_vectored(&slices.collect::<IoSlices>())?
            }
        };
        reply.consume(len);
        Ok(len)
    }

    /// Recycles the output buffer if it is empty, and chooses the connection's next step.
    #[inline]
    fn finish_write(&mut self, token: usize, has_sendable_output: bool) -> NextStep {
        let state = &mut *self.state;
        let connection = &state.connections[token];
        let id = connection.client;
        let client = &mut state.clients[id];
        let is_sent = !has_sendable_output && client.reply.is_empty() || connection.discards_output;
        if connection.discards_output {
            client.reply.clear();
        }
        if is_sent {
            client.record_output_drained();
        }
        if is_sent && !client.output_state.keeps_buffer() {
            client.reply.clear();
            state.buffer_pools.output.recycle(client.reply.swap_buffer(new_buffer()));
        }
        let is_input_closed = connection.read_state == ReadState::Closed;
        // A client that leaves during CLIENT PAUSE goes at once, as in Redis. Writes that wait only
        // for a snapshot still count.
        if is_input_closed
            && client.flags.contains(ClientFlags::POSTPONED)
            && state.server_flags.intersects(ServerFlags::WRITES_PAUSED)
        {
            client
                .mark_for_close(ClientFlags::CLOSING, "it disconnected while clients were paused");
        }
        let is_finished = is_input_closed
            && !connection.has_requests
            && !client.flags.contains(ClientFlags::SLICED);
        if client.flags.contains(ClientFlags::KILLED)
            || is_sent && (is_finished || client.flags.contains(ClientFlags::CLOSING))
        {
            return NextStep::Close;
        }
        let run_state = connection.get_run_state(client, &state.output_limiter);
        if run_state == RunState::Paused && connection.has_requests {
            state.output_limiter.record_pause(client);
        }
        let has_work = connection.should_read(client, &state.output_limiter)
            || connection.has_requests && run_state == RunState::Runnable
            || connection.can_write && has_sendable_output && !is_sent;
        state.update_client_memory(id);
        if has_work { NextStep::Serve } else { NextStep::Wait }
    }
}

/// Writes up to `max_len` bytes of a client's replies, since the rest waits for the AOF.
fn write_before_hold(
    client: &mut Client,
    max_len: usize,
    transport: &mut impl Transport,
) -> io::Result<usize> {
    let len = write_prefix(&client.reply, max_len, transport)?;
    client.reply.consume(len);
    client.output_state.holds.consume(len as u64);
    Ok(len)
}

/// Writes up to `max_len` bytes of `reply`, without consuming them.
#[inline(never)]
fn write_prefix(
    reply: &Reply,
    mut max_len: usize,
    transport: &mut impl Transport,
) -> io::Result<usize> {
    let mut slices = IoSlices::new();
    for slice in reply.slices().take(MAX_SLICES_PER_WRITE) {
        let slice = &slice[..slice.len().min(max_len)];
        max_len -= slice.len();
        if !slice.is_empty() {
            slices.push(IoSlice::new(slice));
        }
    }
    transport.write_vectored(&slices)
}
