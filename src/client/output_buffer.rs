//! Out-of-band messages to clients, and the output buffer limits.
//!
//! A client may write a whole pipeline before it reads, so its replies accumulate as in Redis, up
//! to an allowance. Beyond that it is paused, and its input accumulates instead. Each byte of input
//! raises the allowance, so a pause never buffers much input to save a little output.
//!
//! A pause cannot limit the messages that other clients cause, so each of those goes through
//! [`OutputLimiter::send_message`], which closes a client over `client-output-buffer-limit`.
//!
//! A message is not written to the socket immediately, but at the end of the event loop iteration,
//! so that the messages of all publishers cost each subscriber one system call.

use super::{Client, ClientFlags, ClientId, ClientKind, Clients};
use crate::config::{OutputLimit, OutputLimits};
use crate::os::client_memory;
use crate::resp::{Replied, Reply};

/// The output of one time slice. It is sent while it is still in the CPU cache.
const BURST_BYTES: usize = 256 << 10;

/// The unread replies that a client is allowed before its input is taken into account. While the
/// buffers of all clients together exceed [`MAX_TOTAL_BUFFER_BYTES`], the clients that use it share
/// it equally, so those that hold the most are paused and the others still run.
const BASE_ALLOWANCE_BYTES: usize = 64 << 20;
const MAX_TOTAL_BUFFER_BYTES: usize = 256 << 20;

/// A pause is logged at most once in this time.
const PAUSE_LOG_INTERVAL_MS: i64 = 60_000;

/// What each byte of input adds to the allowance, until the client has read all of its replies.
const ALLOWANCE_PER_INPUT_BYTE: usize = 4;

/// A monitor or tracking client may have this many times the `pubsub` hard limit unread.
/// Redis gives it no limit, and one large command can produce tens of megabytes for it.
const NORMAL_MESSAGE_LIMIT_FACTOR: usize = 8;

/// This much output is within any limit, so that a very low setting cannot lock out all clients.
const MIN_LIMIT_BYTES: usize = 16 << 10;

impl Client {
    /// Resets the allowance for unread replies, once all of its output has been sent.
    #[inline]
    pub(crate) fn record_output_drained(&mut self) {
        let activity = &self.stats;
        self.output_state.answered_input_bytes = activity.bytes_in - activity.input_len as u64;
    }

    /// The part of its allowance that its input provides.
    fn get_input_allowance(&self) -> usize {
        let input_bytes = self.stats.bytes_in - self.output_state.answered_input_bytes;
        input_bytes as usize * ALLOWANCE_PER_INPUT_BYTE
    }

    /// Whether its unread replies exceed what its input allows by a burst or more.
    fn uses_base_allowance(&self) -> bool {
        self.kind() == ClientKind::Normal
            && self.reply.len() >= self.get_input_allowance() + BURST_BYTES
    }
}

#[derive(Default)]
pub(crate) struct OutputLimiter {
    limits: OutputLimits,
    /// The output at which a normal client is over its hard limit, or `usize::MAX`.
    hard_limit_bytes: usize,
    /// Clients with new messages that have not been scheduled yet.
    recipients: Vec<ClientId>,
    /// The only clients that a tick checks: with recent messages, backlogged, paused, or over a
    /// soft limit.
    tick_list: Vec<ClientId>,
    /// The number of clients that use the base allowance. Only a tick lowers it.
    backlogged_count: usize,
    next_pause_log_ms: i64,
    /// Whether the messages that are sent now must wait for the AOF.
    pub(crate) holds_messages: bool,
    /// The clients that were sent such a message, each with the first one's offset in its output.
    messages_to_hold: Vec<(ClientId, usize)>,
    /// Whether it is not yet known if the messages that are sent now must wait for the AOF.
    pub(crate) defers_messages: bool,
    /// Like `messages_to_hold`, for those messages.
    deferred_messages: Vec<(ClientId, usize)>,
}

impl OutputLimiter {
    pub(crate) fn configure(&mut self, limits: OutputLimits) {
        self.limits = limits;
        self.hard_limit_bytes = match limits.normal.hard_bytes {
            0 => usize::MAX,
            hard_bytes => hard_bytes.max(MIN_LIMIT_BYTES + 1),
        };
    }

    /// The output length at which a time slice that starts with `reply` ends.
    #[inline]
    pub(crate) fn get_time_slice_output_limit(&self, reply: &Reply) -> usize {
        self.hard_limit_bytes.min(reply.len() + BURST_BYTES)
    }

    /// Whether `reply` should be sent, if the socket is writable, before its client runs again.
    #[inline(always)]
    pub(crate) fn has_full_burst(&self, reply: &Reply) -> bool {
        reply.len() >= BURST_BYTES.min(self.hard_limit_bytes)
    }

    /// Whether a client with a full burst, and whose socket is not writable, must be paused.
    #[inline(never)]
    pub(crate) fn is_over_allowance(&self, client: &Client) -> bool {
        // With a hard limit, a client that does not read is expected to reach it and be closed.
        if self.limits.normal.hard_bytes > 0 {
            return client.reply.len() >= self.hard_limit_bytes;
        }
        if client.flags.contains(ClientFlags::UNAUTHENTICATED) {
            return true;
        }
        let base_bytes = if client_memory::used_bytes() > MAX_TOTAL_BUFFER_BYTES {
            (BASE_ALLOWANCE_BYTES / self.backlogged_count.max(1)).max(BURST_BYTES)
        } else {
            BASE_ALLOWANCE_BYTES
        };
        let allowance = base_bytes + client.get_input_allowance();
        client.reply.len() >= allowance.max(self.limits.normal.soft_bytes)
    }

    /// Appends a message to the output of client `id`. Returns false if it is closed or closing.
    /// For the running client, the message follows the reply to its command.
    #[inline]
    pub(crate) fn send_message(
        &mut self,
        clients: &mut Clients,
        id: ClientId,
        write: impl FnOnce(&mut Reply) -> Replied,
    ) -> bool {
        let is_open =
            |client: &&mut Client| !client.flags.intersects(ClientFlags::CLOSING_OR_KILLED);
        let Some(client) = clients.get_mut(id).filter(is_open) else { return false };
        let len_before = client.reply.len();
        write(&mut client.reply);
        let len = client.reply.len();
        let output_state = &mut client.output_state;
        output_state.message_bytes = output_state.message_bytes.min(len_before) + len - len_before;
        output_state.has_message_since_tick = true;
        if self.holds_messages && !std::mem::replace(&mut output_state.has_message_to_hold, true) {
            self.messages_to_hold.push((id, len_before));
        }
        if self.defers_messages && !std::mem::replace(&mut output_state.has_deferred_message, true)
        {
            self.deferred_messages.push((id, len_before));
        }
        if !std::mem::replace(&mut output_state.is_recipient, true) {
            self.recipients.push(id);
        }
        self.add_to_tick_list(client);
        self.check_limits(client);
        // Further batching would save nothing, and would evict the bytes from the CPU cache.
        if len >= BURST_BYTES {
            clients.schedule_client(id);
        }
        true
    }

    /// Removes an entry of `messages_to_hold`. They must be held before any output is sent.
    #[inline]
    pub(crate) fn pop_message_to_hold(
        &mut self,
        clients: &mut Clients,
    ) -> Option<(ClientId, usize)> {
        let (id, start) = self.messages_to_hold.pop()?;
        if let Some(client) = clients.get_mut(id) {
            client.output_state.has_message_to_hold = false;
        }
        Some((id, start))
    }

    #[inline]
    pub(crate) fn get_deferred_count(&self) -> usize {
        self.deferred_messages.len()
    }

    /// Removes the last entry of `deferred_messages`, so that its client is sent output again.
    pub(crate) fn pop_deferred_message(&mut self, clients: &mut Clients) -> (ClientId, usize) {
        let (id, start) = self.deferred_messages.pop().expect("the caller has checked the count");
        if let Some(Client { output_state, .. }) = clients.get_mut(id) {
            output_state.has_deferred_message = false;
            // The event loop of a busy script may have scheduled it already, to no effect.
            if !std::mem::replace(&mut output_state.is_recipient, true) {
                self.recipients.push(id);
            }
        }
        (id, start)
    }

    /// Whether `client` must not run because its output waits for the AOF. More output could take
    /// it over a limit that is meant for a client which does not read.
    #[inline(always)]
    pub(crate) fn must_wait_for_aof(&self, client: &Client) -> bool {
        !client.output_state.holds.is_empty()
            && !client.reply.is_empty()
            && self.limits.normal.hard_bytes > 0
    }

    /// Has `client` keep its output buffer until the next tick, as one that gets messages does.
    /// Only a client that sends requests takes a buffer back from the pool.
    pub(crate) fn keep_buffer(&mut self, client: &mut Client) {
        client.output_state.has_message_since_tick = true;
        self.add_to_tick_list(client);
    }

    /// Schedules the clients that have new messages.
    pub(crate) fn schedule_recipients(&mut self, clients: &mut Clients) {
        for id in self.recipients.drain(..) {
            if let Some(client) = clients.schedule_client(id) {
                client.output_state.is_recipient = false;
            }
        }
    }

    /// Kills a client that is over its hard limit, and adds one that is over its soft limit to
    /// `tick_list`. The caller must also schedule the client.
    #[inline]
    pub(crate) fn check_limits(&mut self, client: &mut Client) {
        if client.reply.len() > MIN_LIMIT_BYTES {
            self.enforce_limits(client);
        } else {
            client.output_state.over_soft_limit_since_ms = None;
        }
    }

    fn enforce_limits(&mut self, client: &mut Client) {
        if !client.output_state.is_backlogged && client.uses_base_allowance() {
            client.output_state.is_backlogged = true;
            self.backlogged_count += 1;
            self.add_to_tick_list(client);
        }
        let limit = self.get_limit(client);
        let len = client.reply.len();
        // Monitors and tracking clients are of the normal class, which by default has no limit.
        let is_over_message_limit = limit.hard_bytes == 0
            && client.kind() == ClientKind::Normal
            && is_limit_reached(
                client.output_state.message_bytes.min(len),
                self.limits.pubsub.hard_bytes.saturating_mul(NORMAL_MESSAGE_LIMIT_FACTOR),
            );
        if is_limit_reached(len, limit.hard_bytes) || is_over_message_limit {
            close_for_output_limit(client);
        } else if is_limit_reached(len, limit.soft_bytes) {
            self.add_to_tick_list(client);
        } else {
            client.output_state.over_soft_limit_since_ms = None;
        }
    }

    /// Whether `client` would reach its hard limit with a further reply of `reply_len` bytes.
    pub(crate) fn is_over_hard_limit(&self, client: &Client, reply_len: usize) -> bool {
        let len = client.reply.len() + reply_len;
        len > MIN_LIMIT_BYTES && is_limit_reached(len, self.get_limit(client).hard_bytes)
    }

    /// Closes `client` if it has a hard limit, which a reply too large to build would have reached.
    pub(crate) fn close_if_limited(&self, client: &mut Client) {
        if self.get_limit(client).hard_bytes > 0 {
            close_for_output_limit(client);
        }
    }

    fn get_limit(&self, client: &Client) -> OutputLimit {
        match client.kind() {
            ClientKind::Normal | ClientKind::Primary => self.limits.normal,
            ClientKind::Subscriber => self.limits.pubsub,
            // Replication enforces the `replica` limit, and exempts a snapshot's bytes from it.
            ClientKind::Replica => OutputLimit::default(),
        }
    }

    /// Records that `client` has requests that wait for it to read. The next tick logs that, and
    /// schedules it, since its allowance grows when other clients free their buffers.
    pub fn record_pause(&mut self, client: &mut Client) {
        client.output_state.was_paused_since_tick = true;
        self.add_to_tick_list(client);
    }

    fn log_pause(&mut self, client: &Client, now_ms: i64) {
        if now_ms < self.next_pause_log_ms || client.flags.contains(ClientFlags::UNAUTHENTICATED) {
            return;
        }
        self.next_pause_log_ms = now_ms + PAUSE_LOG_INTERVAL_MS;
        log::warn!(
            "Paused client {} until it reads: {} bytes of unread replies, {} bytes in the buffers \
             of all clients",
            client.id.serial,
            client.reply.len(),
            client_memory::used_bytes()
        );
    }

    #[inline]
    fn add_to_tick_list(&mut self, client: &mut Client) {
        if !std::mem::replace(&mut client.output_state.is_in_tick_list, true) {
            self.tick_list.push(client.id);
        }
    }

    /// Enforces the soft limits' durations, and frees the buffers of clients with no new messages.
    pub(crate) fn tick(&mut self, clients: &mut Clients, now_ms: i64) {
        let mut tick_list = std::mem::take(&mut self.tick_list);
        self.backlogged_count = 0;
        tick_list.retain(|&id| {
            let Some(client) = clients.get_mut(id) else { return false };
            if std::mem::take(&mut client.output_state.was_paused_since_tick)
                && client.reply.len() >= BURST_BYTES
            {
                self.log_pause(client, now_ms);
            }
            let is_backlogged = client.uses_base_allowance();
            client.output_state.is_backlogged = is_backlogged;
            self.backlogged_count += usize::from(is_backlogged);
            let limit = self.get_limit(client);
            let len = client.reply.len();
            let output_state = &mut client.output_state;
            let is_over = len > MIN_LIMIT_BYTES && is_limit_reached(len, limit.soft_bytes);
            let since_ms = output_state.over_soft_limit_since_ms.unwrap_or(now_ms);
            output_state.over_soft_limit_since_ms = is_over.then_some(since_ms);
            output_state.is_in_tick_list = std::mem::take(&mut output_state.has_message_since_tick)
                || is_over
                || is_backlogged;
            let is_in_tick_list = output_state.is_in_tick_list;
            if is_over && (now_ms - since_ms).max(0) as u64 / 1000 >= limit.soft_seconds {
                close_for_output_limit(client);
                clients.schedule_client(id);
            } else if len >= BURST_BYTES {
                clients.schedule_client(id);
            } else if !is_in_tick_list && len == 0 {
                client.reply = Reply::new(client.reply.protocol);
            }
            is_in_tick_list
        });
        self.tick_list = tick_list;
    }
}

fn is_limit_reached(len: usize, limit: usize) -> bool {
    limit != 0 && len >= limit
}

#[cold]
fn close_for_output_limit(client: &mut Client) {
    let serial = client.id.serial;
    let output_len = client.reply.len();
    log::warn!(
        "Closing client {serial}: {output_len} bytes of output (client-output-buffer-limit)"
    );
    client.reply = Reply::new(client.reply.protocol);
    client.mark_for_close(ClientFlags::KILLED, "client-output-buffer-limit");
    client.output_state.has_overflowed = true;
}
