//! Serving one connection in one event loop iteration: a read, its commands, one write.

use arrayvec::ArrayVec;
use mio::{Interest, Token};

use super::stream::Stream;
use super::{READ_INTEREST, Reactor};
use crate::engine::{Engine, MAX_READ_AHEAD_CONNECTIONS, NextStep};

/// How long a connection with long requests is read from in one iteration, after the first read.
const LONG_INPUT_NANOS: u64 = 200_000;

pub struct Connection {
    pub stream: Stream,
    /// Whether it is in the ready queue.
    pub(crate) is_queued: bool,
    has_write_interest: bool,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self { stream, is_queued: false, has_write_interest: false }
    }
}

impl Reactor {
    /// Reads from the connections at the front of the queue, up to the first with a pipeline, and
    /// prefetches the keys of all their requests. Returns the number of connections visited.
    pub(super) fn read_ahead(&mut self, engine: &mut Engine<'_>) -> usize {
        let mut short_tokens = ArrayVec::new();
        let mut visited_count = 0;
        for &token in self.ready.iter().take(MAX_READ_AHEAD_CONNECTIONS) {
            visited_count += 1;
            let Some(connection) = self.connections.get_mut(token) else { continue };
            if !engine.read_ahead(token, &mut connection.stream) {
                break;
            }
            short_tokens.push(token);
        }
        engine.prefetch_inputs(&short_tokens);
        visited_count
    }

    /// Reads what a connection has sent, and runs it.
    pub(super) fn serve_connection(&mut self, token: usize, engine: &mut Engine<'_>) {
        let Some(connection) = self.connections.get_mut(token) else { return };
        connection.is_queued = false;
        engine.read_input(token, &mut connection.stream);
        if let Some(name) = connection.stream.take_common_name() {
            engine.authenticate_by_certificate(token, &name, self);
        }
        engine.process_input(token, self);
        if engine.has_more_long_input(token) {
            self.serve_long_input(token, engine);
        }
    }

    /// Goes on reading a pipeline of long requests, so that one write carries their replies.
    #[inline(never)]
    fn serve_long_input(&mut self, token: usize, engine: &mut Engine<'_>) {
        let started = engine.stopwatch().now();
        while engine.has_more_long_input(token)
            && engine.stopwatch().nanos_since(started) < LONG_INPUT_NANOS
        {
            engine.read_input(token, &mut self.connections[token].stream);
            engine.process_input(token, self);
        }
    }

    /// Writes a connection's output, and then closes it, requeues it or leaves it idle.
    pub(super) fn flush_connection(&mut self, token: usize, engine: &mut Engine<'_>) {
        let connection = &mut self.connections[token];
        let result = engine.write_output(token, &mut connection.stream);
        // Registering only now avoids a writable event after every write.
        if result.is_blocked && !connection.has_write_interest {
            connection.has_write_interest = true;
            let source = connection.stream.source();
            let interest = READ_INTEREST | Interest::WRITABLE;
            if self.poll.registry().reregister(source, Token(token), interest).is_err() {
                return self.close_connection(token, engine);
            }
        }
        match result.next_step {
            NextStep::Wait => {}
            NextStep::Serve => self.enqueue(token),
            NextStep::Close => self.close_connection(token, engine),
        }
    }

    fn close_connection(&mut self, token: usize, engine: &mut Engine<'_>) {
        let mut stream = self.connections.remove(token).stream;
        _ = self.poll.registry().deregister(stream.source());
        engine.disconnect(token, &mut stream, self);
    }
}
