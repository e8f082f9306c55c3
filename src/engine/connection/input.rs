//! Reading from a connection and running its requests.

use std::io::ErrorKind;

use arrayvec::ArrayVec;

use super::large_input::{HEADER_READ_LEN, ReadOutcome, read_into_block};
use super::{Readiness, Transport};
use crate::client::{ClientFlags, ClientId};
use crate::engine::state::connections::{ReadState, RunState};
use crate::engine::state::large_args::MIN_LARGE_ARG_LEN;
use crate::engine::{CommandContext, Engine, EventLoopHandle};

/// The query buffer limit of an unauthenticated client.
const MAX_UNAUTHENTICATED_INPUT: usize = 1 << 20;

/// The minimum limit on complete requests that wait only because the server has deferred them.
/// Redis would have executed them, so a low `client-query-buffer-limit` does not apply.
const MIN_DEFERRED_INPUT_LIMIT: usize = 1 << 30;

/// Input of up to this length has too few requests for a prefetch batch, so the requests of up to
/// `MAX_READ_AHEAD_CONNECTIONS` connections are prefetched together.
const MAX_SHORT_INPUT_LEN: usize = 256;
pub(crate) const MAX_READ_AHEAD_CONNECTIONS: usize = 16;

impl Engine<'_> {
    pub fn get_client_id(&self, token: usize) -> ClientId {
        self.state.connections[token].client
    }

    /// Records an event. The connection is then to be served.
    #[inline]
    pub fn record_readiness(&mut self, token: usize, event: Readiness) {
        let connection = &mut self.state.connections[token];
        if event.is_read_closed && connection.read_state == ReadState::Open {
            connection.read_state = ReadState::Closing;
            connection.close_if_blocked_at_eof(&mut self.state.clients[connection.client]);
        }
        connection.has_short_reads |= event.has_short_reads;
        connection.can_read |= (event.is_readable || event.is_read_closed)
            && connection.read_state != ReadState::Closed;
        connection.can_write |= event.is_writable;
    }

    /// Reads once, if there is input and the client should be read from now.
    #[inline]
    pub fn read_input(&mut self, token: usize, transport: &mut impl Transport) {
        let connection = &self.state.connections[token];
        let client = &self.state.clients[connection.client];
        if !connection.is_running && connection.should_read(client, &self.state.output_limiter) {
            self.read_once(token, transport);
        }
    }

    pub(super) fn read_once(&mut self, token: usize, transport: &mut impl Transport) {
        let state = &mut *self.state;
        let connection = &mut state.connections[token];
        let client = &mut state.clients[connection.client];
        let pool = &mut state.buffer_pools.input;
        let mut buffer = connection.input.reserve_for_read(pool, connection.min_request_len);
        state.stats.reads += 1;
        let outcome = match &mut connection.large_args {
            Some(large_args) if large_args.get_missing_len() > 0 => {
                read_into_block(large_args, transport, buffer)
            }
            _ => {
                if connection.expects_large_arg && !connection.has_requests {
                    buffer = &mut buffer[..HEADER_READ_LEN];
                }
                transport.read(buffer).map(|len| ReadOutcome {
                    total_len: len,
                    buffered_len: len,
                    is_full: len == buffer.len(),
                })
            }
        };
        match outcome {
            Ok(ReadOutcome { total_len: 0, .. }) => {
                connection.read_state = ReadState::Closed;
                connection.can_read = false;
            }
            Ok(ReadOutcome { total_len: len, buffered_len, is_full }) => {
                connection.input.advance(buffered_len);
                connection.has_requests |= buffered_len > 0;
                if transport.is_input_ended() {
                    connection.read_state = ReadState::Closing;
                }
                // A short read has emptied the socket, and any new byte is a new event. That
                // saves the read that would only say so, but it would miss the end of input.
                connection.can_read = is_full
                    || connection.read_state == ReadState::Closing
                    || connection.has_short_reads;
                client.stats.bytes_in += len as u64;
                state.stats.bytes_in += len as u64;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock && !connection.discards_output => {
                connection.can_read = false
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => {
                connection.read_state = ReadState::Closed;
                connection.can_read = false;
                connection.discard_output(&mut client.flags);
            }
        }
    }

    /// [`Self::read_input`], before the connection is served. Returns whether its input is short,
    /// and so belongs in a call of [`Self::prefetch_inputs`].
    #[inline]
    pub(crate) fn read_ahead(&mut self, token: usize, transport: &mut impl Transport) -> bool {
        self.read_input(token, transport);
        let connection = &mut self.state.connections[token];
        let is_short = connection.get_input_len() <= MAX_SHORT_INPUT_LEN;
        if is_short {
            connection.input.shrink_into_pool(&mut self.state.buffer_pools.input);
        }
        is_short
    }

    /// Prefetches the keys of the requests of those connections that use the first one's database.
    pub(crate) fn prefetch_inputs(&mut self, tokens: &ArrayVec<usize, MAX_READ_AHEAD_CONNECTIONS>) {
        let state = &mut *self.state;
        let [first_token, _, ..] = tokens[..] else { return };
        let db = state.clients[state.connections[first_token].client].db;
        let inputs = tokens
            .iter()
            .map(|&token| &state.connections[token])
            .filter(|connection| state.clients[connection.client].db == db)
            .map(|connection| connection.input.pending());
        self.keys
            .with_database(db, |keys| state.batch_buffers.prefetch(keys, &state.table, inputs));
    }

    /// Runs the requests that have been read, for one time slice, if the client may run. In any
    /// case it schedules the connection for [`Self::write_output`].
    #[inline]
    pub fn process_input(&mut self, token: usize, event_loop: &mut dyn EventLoopHandle) {
        if self.state.connections[token].is_running {
            return;
        }
        self.enforce_input_limit(token);
        let connection = &self.state.connections[token];
        let id = connection.client;
        let client = &mut self.state.clients[id];
        if connection.has_requests
            && connection.get_run_state(client, &self.state.output_limiter) == RunState::Runnable
        {
            self.run_requests(token, event_loop);
        } else if connection.get_input_len() > client.stats.input_len {
            client.stats.last_interaction_ms = self.state.monotonic_ms;
        }
        let connection = &mut self.state.connections[token];
        let client = &mut self.state.clients[id];
        connection.close_if_blocked_at_eof(client);
        connection.input.shrink_into_pool(&mut self.state.buffer_pools.input);
        client.stats.input_len = connection.get_input_len();
        self.state.clients.schedule_client(id);
    }

    #[inline]
    fn run_requests(&mut self, token: usize, event_loop: &mut dyn EventLoopHandle) {
        let state = &mut *self.state;
        let connection = &mut state.connections[token];
        let id = connection.client;
        let client = &mut state.clients[id];
        let is_primary = client.flags.contains(ClientFlags::PRIMARY);
        if client.reply.memory_usage() == 0 {
            client.reply.swap_buffer(state.buffer_pools.output.take());
        }
        let input_len = connection.get_input_len();
        let mut input = std::mem::take(&mut connection.input);
        let mut large_args = connection.large_args.take();
        connection.is_running = true;
        state.update_aof_backpressure(self.keys, input_len);
        let scope = state.begin_output_scope(self.keys, id);
        if let Some(large_args) = &large_args {
            state.large_args.insert_all(large_args);
        }
        let result = CommandContext::with_client(self.keys, state, event_loop, id, |cx| {
            if is_primary {
                cx.process_primary_input(input.pending())
            } else {
                cx.process_input_with(input.pending(), large_args.as_deref())
            }
        });
        state.end_output_scope(self.keys, scope);
        input.consume(result.consumed);
        if let Some(args) = &large_args {
            state.large_args.remove_all(args);
            if result.consumed > 0 {
                large_args = None;
            }
        }
        state.connections.unsent_bytes += state.clients[id].reply.len();
        state.output_limiter.check_limits(&mut state.clients[id]);
        let connection = &mut state.connections[token];
        connection.input = input;
        connection.large_args = large_args;
        connection.is_running = false;
        connection.has_requests = !result.needs_input;
        connection.min_request_len = result.needed_len;
        if result.needs_input
            && (result.needed_len >= MIN_LARGE_ARG_LEN || connection.expects_large_arg)
        {
            self.update_large_arg(token);
        }
    }

    /// Closes a client whose pending input exceeds its query buffer limit.
    #[inline]
    fn enforce_input_limit(&mut self, token: usize) {
        let state = &mut *self.state;
        let connection = &state.connections[token];
        let client = &mut state.clients[connection.client];
        let pending = connection.input.pending().len();
        let queued = client.transaction.queue.get_query_len() + connection.get_large_args_len();
        let configured_limit = state.config.client_query_buffer_limit;
        let limit = if client.flags.contains(ClientFlags::UNAUTHENTICATED) {
            MAX_UNAUTHENTICATED_INPUT
        } else if client.flags.contains(ClientFlags::BLOCKED) && !client.is_waiting_for_file()
            || pending.min(connection.min_request_len) + queued > configured_limit
        {
            configured_limit
        } else {
            configured_limit.max(MIN_DEFERRED_INPUT_LIMIT)
        };
        if pending + queued > limit
            && !client.flags.intersects(ClientFlags::KILLED | ClientFlags::PRIMARY)
        {
            log::warn!(
                "Closing client {}: over {limit} bytes of its input are waiting (client-query-buffer-limit)",
                client.id.serial
            );
            state.stats.query_limit_disconnections += 1;
            client.mark_for_close(ClientFlags::KILLED, "client-query-buffer-limit");
        }
    }

    /// Authenticates a client as the user that its verified TLS certificate names.
    pub(crate) fn authenticate_by_certificate(
        &mut self,
        token: usize,
        common_name: &str,
        event_loop: &mut dyn EventLoopHandle,
    ) {
        let id = self.get_client_id(token);
        CommandContext::with_client(self.keys, self.state, event_loop, id, |cx| {
            cx.authenticate_by_certificate(common_name.as_bytes())
        });
    }
}
