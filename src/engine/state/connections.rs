//! The state of each connection.

use std::ops::{Index, IndexMut};

use super::buffers::QueryBuffer;
use super::large_args::LargeArgs;
use crate::client::{Client, ClientFlags, ClientId, OutputLimiter};

/// A postponed client is not read from once it has this much pending input.
const MAX_POSTPONED_INPUT: usize = 16 << 20;

/// The state of a connection's read half.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadState {
    Open,
    /// The client has stopped sending, and the kernel may still hold the last of its bytes.
    Closing,
    Closed,
}

/// Whether a client's next request can run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunState {
    Runnable,
    /// It has a burst of output, which the socket may take, or output that waits for the AOF.
    Sending,
    /// It has more unread output than it is allowed.
    Paused,
    /// It is blocked, postponed or closing.
    Stopped,
}

pub struct Connection {
    pub client: ClientId,
    pub input: QueryBuffer,
    /// The arguments of the first request of `input` that are read into blocks instead.
    pub(crate) large_args: Option<Box<LargeArgs>>,
    /// Whether its last long read was of a large argument, so that the next probably is too.
    pub(crate) expects_large_arg: bool,
    /// A lower bound on the length of the incomplete request at the start of the input.
    pub(crate) min_request_len: usize,
    pub(crate) read_state: ReadState,
    /// Events are edge-triggered, so these record that the transport is still ready.
    pub(crate) can_read: bool,
    pub(crate) can_write: bool,
    pub(crate) has_short_reads: bool,
    /// Whether the input may hold whole requests.
    pub(crate) has_requests: bool,
    /// Whether one of its commands is running further up the stack.
    pub(crate) is_running: bool,
    /// Whether its output is discarded, because the peer has gone or has timed out. The requests
    /// that have arrived still run.
    pub(crate) discards_output: bool,
}

impl Connection {
    /// The bytes that have been received and not executed.
    #[inline]
    pub(crate) fn get_input_len(&self) -> usize {
        self.input.pending().len() + self.get_large_args_len()
    }

    #[inline]
    pub(crate) fn get_large_args_len(&self) -> usize {
        self.large_args.as_ref().map_or(0, |args| args.received_len())
    }

    /// Nothing more can be sent. The requests that have arrived still run, those in the kernel's
    /// buffer too, and their replies are discarded.
    #[cold]
    pub(crate) fn discard_output(&mut self, flags: &mut ClientFlags) {
        if flags.intersects(ClientFlags::PRIMARY | ClientFlags::REPLICA) {
            return flags.insert(ClientFlags::KILLED);
        }
        self.discards_output = true;
        if self.read_state != ReadState::Closed {
            self.read_state = ReadState::Closing;
            self.can_read = true;
        }
    }

    #[inline]
    pub(crate) fn get_run_state(&self, client: &Client, limiter: &OutputLimiter) -> RunState {
        if client.flags.intersects(ClientFlags::STOPPED) {
            RunState::Stopped
        } else if limiter.must_wait_for_aof(client) {
            RunState::Sending
        } else if !limiter.has_full_burst(&client.reply) {
            RunState::Runnable
        } else if self.can_write {
            RunState::Sending
        } else if limiter.is_over_allowance(client) {
            RunState::Paused
        } else {
            RunState::Runnable
        }
    }

    /// Whether there is something to read, and a reason to read it now.
    ///
    /// A client that cannot run is still read from: some write a whole pipeline before they read
    /// any reply, and would otherwise deadlock. The primary is not, since it has a backlog.
    /// Postponement ends whatever the client does, so a postponed client can wait.
    #[inline]
    pub(crate) fn should_read(&self, client: &Client, limiter: &OutputLimiter) -> bool {
        if !self.can_read || !self.has_requests {
            return self.can_read;
        }
        let can_wait = client.flags.contains(ClientFlags::PRIMARY)
            || (client.flags.intersects(ClientFlags::DEFERRED) || client.is_waiting_for_file())
                && self.get_input_len() > MAX_POSTPONED_INPUT;
        !can_wait
            && matches!(self.get_run_state(client, limiter), RunState::Paused | RunState::Stopped)
    }

    /// Closes a client that is blocked and has ended its input, so that nothing is popped for it.
    /// Call it before any other client runs.
    #[inline]
    pub(crate) fn close_if_blocked_at_eof(&self, client: &mut Client) {
        if self.read_state != ReadState::Open
            && client.flags.contains(ClientFlags::BLOCKED)
            && !client.is_waiting_for_file()
        {
            client.mark_for_close(ClientFlags::CLOSING, "it disconnected while blocked");
        }
    }
}

/// The connections, indexed by the event loop's token.
#[derive(Default)]
pub(crate) struct Connections {
    pub(crate) by_token: Vec<Option<Connection>>,
    /// Bytes of replies made since the last flush.
    pub(crate) unsent_bytes: usize,
}

impl Connections {
    pub fn insert(&mut self, token: usize, client: ClientId) {
        if token >= self.by_token.len() {
            self.by_token.resize_with(token + 1, || None);
        }
        let previous = self.by_token[token].replace(Connection {
            client,
            input: QueryBuffer::default(),
            large_args: None,
            expects_large_arg: false,
            min_request_len: 0,
            read_state: ReadState::Open,
            can_read: false,
            can_write: true,
            has_short_reads: false,
            has_requests: false,
            is_running: false,
            discards_output: false,
        });
        assert!(previous.is_none(), "token {token} is already connected");
    }
}

impl Index<usize> for Connections {
    type Output = Connection;

    #[inline(always)]
    fn index(&self, token: usize) -> &Connection {
        self.by_token[token].as_ref().expect("the token is connected")
    }
}

impl IndexMut<usize> for Connections {
    #[inline(always)]
    fn index_mut(&mut self, token: usize) -> &mut Connection {
        self.by_token[token].as_mut().expect("the token is connected")
    }
}
