//! The load generator. Each connection sends a batch, waits for all its replies and sends the next.
//!
//! It runs on one core, like the server, and must be faster than it: a batch costs one write, one
//! read and a few patched digits, and nothing is allocated.

use std::io::{Error, ErrorKind, Read, Result, Write};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use kuai::resp::ReplyScanner;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::client::Client;
use crate::os::{self, TIMEOUT};
use crate::template::Template;

#[derive(Clone, Copy)]
pub struct LoadConfig {
    pub connections: usize,
    /// Commands in a batch, rounded up to whole templates.
    pub pipeline: usize,
    /// Additional connections that only subscribe to the channel `news`.
    pub subscribers: usize,
}

impl LoadConfig {
    /// One connection, so that data is inserted in order.
    pub const FILL: Self = Self::new(1, 200);

    pub const fn new(connections: usize, pipeline: usize) -> Self {
        Self { connections, pipeline, subscribers: 0 }
    }
}

pub struct LoadGenerator {
    poll: Poll,
    template: Template,
    /// A token is an index into `connections` followed by `subscribers`.
    connections: Vec<Connection>,
    subscribers: Vec<TcpStream>,
    input: Vec<u8>,
    /// From the sending of each batch to its last reply.
    pub latencies_us: Histogram<u64>,
}

struct Connection {
    stream: TcpStream,
    batch: Vec<u8>,
    unsent: std::ops::Range<usize>,
    replies: ReplyScanner,
    sent_at: Instant,
}

impl LoadGenerator {
    pub fn connect(port: u16, requests: &str, config: LoadConfig) -> Result<Self> {
        let poll = Poll::new()?;
        let template = Template::parse(requests)?;
        let batch = template.bytes.repeat(config.pipeline.div_ceil(template.command_count));
        let mut connections = Vec::new();
        let mut subscribers = Vec::new();
        for index in 0..config.connections + config.subscribers {
            let is_sender = index < config.connections;
            let mut client = Client::connect(port)?;
            // The round trip excludes `accept` from the measurement and keeps the backlog short.
            client.call(if is_sender { "PING" } else { "SUBSCRIBE news" })?;
            let stream = client.into_stream();
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(index), interest)?;
            if is_sender {
                connections.push(Connection {
                    stream,
                    batch: batch.clone(),
                    unsent: 0..0,
                    replies: ReplyScanner::default(),
                    sent_at: Instant::now(),
                });
            } else {
                subscribers.push(stream);
            }
        }
        let latencies_us = Histogram::new(3).map_err(Error::other)?;
        Ok(Self {
            poll,
            template,
            connections,
            subscribers,
            input: vec![0; 256 << 10],
            latencies_us,
        })
    }

    /// Sends requests for `duration`. Returns the number of replies.
    pub fn run_for(&mut self, duration: Duration) -> Result<u64> {
        self.run(u64::MAX, duration)
    }

    /// Sends the template `iterations` times. Its counters continue from their current values.
    pub fn run_iterations(&mut self, iterations: u64) -> Result<()> {
        let reply_count = self.run(iterations, 5 * TIMEOUT)?;
        if reply_count < iterations * self.template.command_count as u64 {
            return Err(Error::other("timed out inserting the data"));
        }
        Ok(())
    }

    /// Sends the template once for each value of its counters.
    pub fn run_full_period(&mut self) -> Result<()> {
        self.run_iterations(self.template.period)
    }

    /// Starts no batch after `iterations` or `duration` is reached, and waits for pending replies.
    fn run(&mut self, iterations: u64, duration: Duration) -> Result<u64> {
        let deadline = Instant::now() + duration;
        let mut remaining = iterations;
        let mut in_flight_count = 0;
        for connection in &mut self.connections {
            if remaining > 0 {
                remaining -=
                    connection.start_batch(&mut self.template, remaining, Instant::now())?;
                in_flight_count += 1;
            }
        }
        let mut events = Events::with_capacity(1024);
        while in_flight_count > 0 {
            os::check_interrupt()?;
            match self.poll.poll(&mut events, Some(TIMEOUT)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Ok(()) if events.is_empty() => {
                    return Err(Error::other("timed out waiting for a reply"));
                }
                other => other?,
            }
            for Token(index) in events.iter().map(|event| event.token()) {
                let Some(connection) = self.connections.get_mut(index) else {
                    let subscriber = &mut self.subscribers[index - self.connections.len()];
                    while read_available(subscriber, &mut self.input)?.is_some() {}
                    continue;
                };
                if connection.replies.is_complete() || !connection.process_io(&mut self.input)? {
                    continue;
                }
                let now = Instant::now();
                let latency_us = (now - connection.sent_at).as_micros() as u64;
                self.latencies_us.record(latency_us).map_err(Error::other)?;
                if remaining > 0 && now < deadline {
                    remaining -= connection.start_batch(&mut self.template, remaining, now)?;
                } else {
                    in_flight_count -= 1;
                }
            }
        }
        Ok((iterations - remaining) * self.template.command_count as u64)
    }
}

impl Connection {
    /// Sends up to `limit` renderings of the template and returns how many.
    fn start_batch(&mut self, template: &mut Template, limit: u64, now: Instant) -> Result<u64> {
        let size = template.bytes.len();
        let iterations = limit.min((self.batch.len() / size) as u64) as usize;
        for rendering in self.batch.chunks_exact_mut(size).take(iterations) {
            template.patch(rendering);
        }
        self.unsent = 0..iterations * size;
        self.replies = ReplyScanner::new(iterations * template.command_count);
        self.sent_at = now;
        self.write_unsent()?;
        Ok(iterations as u64)
    }

    fn write_unsent(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.batch[self.unsent.clone()]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => self.unsent.start += written?,
            }
        }
        Ok(())
    }

    /// Writes and reads as much as the socket allows. Returns whether the batch is done.
    fn process_io(&mut self, input: &mut [u8]) -> Result<bool> {
        self.write_unsent()?;
        while !self.replies.is_complete() {
            let Some(bytes) = read_available(&mut self.stream, input)? else { return Ok(false) };
            if self.replies.scan(bytes)? < bytes.len() {
                return Err(Error::other("received more replies than requests"));
            }
            // A server that rejects a command would otherwise appear fast.
            if let Some(error) = self.replies.first_error() {
                return Err(Error::other(error));
            }
        }
        Ok(true)
    }
}

/// Returns the bytes read, or `None` if the read would block.
pub fn read_available<'a>(stream: &mut TcpStream, input: &'a mut [u8]) -> Result<Option<&'a [u8]>> {
    match stream.read(input) {
        Ok(0) => Err(Error::other("the connection was closed")),
        Ok(len) => Ok(Some(&input[..len])),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}
