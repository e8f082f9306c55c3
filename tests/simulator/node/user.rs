//! The connection of an ordinary client, from both ends.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::history::{ConnectionId, Instant};
use crate::network::take_arrived_bytes;
use crate::process::{Process, Token};
use crate::replies::{format_reply, parse_replies};
use crate::request::{Request, encode_words};
use crate::value::Value;
use crate::violation::violate;

/// A reply that the server has produced, and that the client has yet to receive.
struct UnreadReply {
    reply: Value,
    /// The index in [`crate::durability::Durability`] of the write that it acknowledges or reveals.
    write_index: Option<usize>,
}

pub struct User {
    pub id: ConnectionId,
    pub token: Token,
    pub is_reading: bool,
    /// Bytes on their way to the server.
    in_flight: Vec<u8>,
    /// The number of bytes that have arrived and have not been executed.
    delivered_len: usize,
    /// The requests that have not been executed, each with its encoded length.
    unexecuted: VecDeque<(Request, usize)>,
    /// The requests that have been executed and have no reply yet.
    pub unanswered: VecDeque<Request>,
    /// The reference engine's reply to a FLUSHALL that has taken effect and waits for its
    /// snapshot, with the index of that write.
    pub deferred_reply: Option<(Value, Option<usize>)>,
    unread: VecDeque<UnreadReply>,
    /// The part of a reply that the client has received.
    received: Vec<u8>,
    /// Its last write: the instant, and that instant's index in the node's durability record.
    pub last_write: Option<(Instant, usize)>,
    /// The database that its last answered request ran in.
    pub db: usize,
}

impl User {
    pub fn new(id: ConnectionId, token: Token) -> Self {
        Self {
            id,
            token,
            is_reading: true,
            in_flight: Vec::new(),
            delivered_len: 0,
            unexecuted: VecDeque::new(),
            unanswered: VecDeque::new(),
            deferred_reply: None,
            unread: VecDeque::new(),
            received: Vec::new(),
            last_write: None,
            db: 0,
        }
    }

    pub fn send_request(&mut self, request: Request) {
        let bytes = encode_words(&request.words);
        self.in_flight.extend_from_slice(&bytes);
        self.unexecuted.push_back((request, bytes.len()));
    }

    /// Whether the server has a request to answer, or a reply that the client would read.
    pub fn is_waiting(&self) -> bool {
        if self.is_reading {
            return self.count_outstanding() > 0;
        }
        self.count_outstanding() > self.unread.len() && !self.is_closing()
    }

    /// Whether its FLUSHALL has been executed and has no reply yet.
    pub fn is_waiting_for_flush(&self) -> bool {
        self.unanswered.front().is_some_and(|request| request.has_name("flushall"))
    }

    /// Whether a demotion has unblocked the client. The server then executes no more of its
    /// requests, and closes the connection once the replies have been written.
    fn is_closing(&self) -> bool {
        self.unread
            .back()
            .is_some_and(|last| last.reply.head.starts_with(b"-UNBLOCKED force unblock"))
    }

    /// The number of requests whose replies the client has not received.
    pub fn count_outstanding(&self) -> usize {
        self.unexecuted.len() + self.unanswered.len() + self.unread.len()
    }

    /// Delivers some of the bytes in flight; unless `is_batch`, none beyond the next request.
    /// Returns whether there were any.
    pub fn deliver_input(&mut self, process: &mut Process, is_batch: bool, rng: &mut Rng) -> bool {
        let max_len = match self.unexecuted.front() {
            Some(&(_, request_len)) if !is_batch => request_len - self.delivered_len,
            _ => usize::MAX,
        };
        let bytes = take_arrived_bytes(&mut self.in_flight, max_len, rng);
        self.delivered_len += bytes.len();
        process.deliver_input(self.token, &bytes);
        !bytes.is_empty()
    }

    /// Returns the requests that the engine has executed since the last call.
    pub fn take_executed(&mut self, process: &mut Process) -> Vec<Request> {
        let pending_len = process.get_input_len(self.token);
        let mut consumed = std::mem::replace(&mut self.delivered_len, pending_len) - pending_len;
        let mut executed = Vec::new();
        while consumed > 0 {
            let (request, request_len) = self.unexecuted.pop_front().unwrap();
            consumed -= request_len;
            executed.push(request);
        }
        self.unanswered.extend(executed.iter().cloned());
        executed
    }

    /// Looks at the engine's output buffer, and returns each new reply with its request. Pass each
    /// to [`Self::expect_reply`].
    pub fn peek_replies(&mut self, process: &mut Process) -> Vec<(Request, Value)> {
        if self.unanswered.is_empty() {
            return Vec::new();
        }
        let output = [&self.received[..], &process.peek_output(self.token)].concat();
        let mut replies = Vec::new();
        for reply in parse_replies(&output).0.into_iter().skip(self.unread.len()) {
            let Some(request) = self.unanswered.pop_front() else {
                violate!(Replies, "no request has the reply {}", format_reply(&reply))
            };
            replies.push((request, reply));
        }
        replies
    }

    pub fn expect_reply(&mut self, reply: Value, write_index: Option<usize>) {
        self.unread.push_back(UnreadReply { reply, write_index });
    }

    /// Returns the index of the latest write that `bytes` acknowledge.
    pub fn receive_output(&mut self, bytes: &[u8]) -> Option<usize> {
        self.received.extend_from_slice(bytes);
        let (replies, parsed_len) = parse_replies(&self.received);
        self.received.drain(..parsed_len);
        let mut acknowledged_index = None;
        for reply in replies {
            let Some(expected) = self.unread.pop_front() else {
                violate!(Replies, "no request has the reply {}", format_reply(&reply))
            };
            if reply == expected.reply {
                acknowledged_index = acknowledged_index.max(expected.write_index);
            } else {
                let expected = format_reply(&expected.reply);
                violate!(Replies, "{expected} was sent as {}", format_reply(&reply));
            }
        }
        acknowledged_index
    }
}
