//! Running the requests in a client's input, a batch at a time.
//!
//! A single command spends most of its time on cache misses. So a pipeline is parsed ahead, all its
//! keys are prefetched together, and then the commands are executed in order.

use super::CommandContext;
use super::completion::complete_reply;
use super::prefetch::prefetch_commands;
use super::state::batch_buffers::{BatchBuffers, Request, recycle_args};
use super::state::large_args::LargeArgs;
use crate::client::ClientFlags;
use crate::command_table::CommandEntry;
use crate::keyspace::Keyspace;
use crate::os::Instant;
use crate::os::client_memory::TrackedBytes;
use crate::resp::{Args, Error, Limits, ParseResult, Parser};
use crate::structures::dict::Key;

const MAX_BATCH_REQUESTS: usize = 32;

/// How long one client may run before it yields to the others.
const TIME_SLICE_NANOS: u64 = 500_000;

pub struct InputResult {
    /// Bytes of input that were processed.
    pub consumed: usize,
    /// Whether it stopped for lack of input. If not, pass the rest once the client may run again.
    pub(crate) needs_input: bool,
    /// The minimum length of the incomplete request.
    pub(crate) needed_len: usize,
}

/// What ended a batch.
enum BatchEnd {
    Full,
    Incomplete,
    Quoted(usize, Vec<Vec<u8>>),
    Malformed(Error),
}

impl CommandContext<'_> {
    /// Executes requests until `input` is exhausted, the client is stopped or its time slice ends.
    #[inline]
    pub fn process_input(&mut self, input: &[u8]) -> InputResult {
        self.process_input_with(input, None)
    }

    /// [`Self::process_input`], where `large_args` belong to the first request of `input`.
    #[inline(never)]
    pub(super) fn process_input_with(
        &mut self,
        input: &[u8],
        mut large_args: Option<&LargeArgs>,
    ) -> InputResult {
        let BatchBuffers { args, mut requests } = std::mem::take(&mut self.state.batch_buffers);
        let mut args = recycle_args(args);
        let deadline = self.state.stopwatch.add_nanos(self.state.stopwatch.now(), TIME_SLICE_NANOS);
        self.refresh_time();
        self.reply.begin_batch();
        let output_limit = self.state.output_limiter.get_time_slice_output_limit(self.reply);
        let args_charge = TrackedBytes::default();
        let mut consumed = 0;
        let mut needs_input = false;
        'time_slice: while self.may_run(self.state.clients[self.client].flags, output_limit) {
            args.clear();
            requests.clear();
            let batch_end = self.parse_batch(input, consumed, &mut args, &mut requests);
            if let Some(large_args) = large_args.take()
                && let Some(request) = requests.first_mut()
            {
                large_args.substitute_args(&mut args[request.args.clone()]);
                request.resp_start = request.end;
            }
            args_charge.set_bytes(args.capacity() * size_of::<Key>());
            prefetch_commands(
                self.keys,
                requests
                    .iter()
                    .filter_map(|request| Some((request.entry?, &args[request.args.clone()]))),
            );
            let mut now = self.state.stopwatch.now();
            for request in &requests {
                let resp = &input[request.resp_start..request.end];
                let Some((ended, flags)) =
                    self.run_request(request.entry, &args[request.args.clone()], resp, now)
                else {
                    break 'time_slice;
                };
                now = ended;
                consumed = request.end;
                if !self.may_run(flags, output_limit) || now > deadline {
                    needs_input = consumed == input.len();
                    break 'time_slice;
                }
            }
            match batch_end {
                BatchEnd::Full => {}
                BatchEnd::Incomplete => {
                    needs_input = true;
                    break;
                }
                BatchEnd::Quoted(len, words) => {
                    let args: Vec<Key> = words.iter().map(|word| Key::new(word)).collect();
                    let entry = args.first().and_then(|_| self.state.table.find(&args));
                    consumed += self.run_request(entry, &args, &[], now).map_or(0, |_| len);
                }
                BatchEnd::Malformed(error) => self.reject_input(&error, input.len() - consumed),
            }
        }
        if std::mem::take(&mut self.state.evictor.has_postponed_write) {
            self.state.clients.cancel_postpone(self.client);
        }
        self.state.broadcast_invalidations();
        self.state.batch_buffers = BatchBuffers { args: recycle_args(args), requests };
        let client = &mut self.state.clients[self.client];
        client.stats.last_interaction_ms = self.state.monotonic_ms;
        InputResult { consumed, needs_input, needed_len: client.parser.min_request_len() }
    }

    /// Replies with a protocol error and closes the client, whose last `input_len` bytes are lost.
    #[cold]
    fn reject_input(&mut self, error: &Error, input_len: usize) {
        self.state.stats.count_error(error);
        self.reply.add_error(error);
        let client = &mut self.state.clients[self.client];
        client.mark_for_close(ClientFlags::CLOSING, "a protocol error");
        if !client.flags.contains(ClientFlags::UNAUTHENTICATED) {
            let serial = client.id.serial;
            let error = error.message().escape_ascii();
            log::warn!("Closing client {serial} with {input_len} bytes not executed: {error}");
        }
    }

    #[inline(always)]
    fn may_run(&self, flags: ClientFlags, output_limit: usize) -> bool {
        !flags.intersects(ClientFlags::STOPPED)
            && self.reply.len() < output_limit
            && !self.state.is_stopping
    }

    #[inline(never)]
    fn parse_batch<'a>(
        &mut self,
        input: &'a [u8],
        mut offset: usize,
        args: &mut Vec<Key<'a>>,
        requests: &mut Vec<Request>,
    ) -> BatchEnd {
        let max_bulk_len = self.max_bulk_len();
        let client = &mut self.state.clients[self.client];
        let authenticated = !client.flags.contains(ClientFlags::UNAUTHENTICATED);
        let limits = Limits { max_bulk_len, authenticated };
        let mut parser = std::mem::take(&mut client.parser);
        let mut key_count = 0;
        while requests.len() < MAX_BATCH_REQUESTS
            && key_count < Keyspace::PREFETCH_BATCH_LEN * 2 / 3
        {
            let first = args.len();
            let batch_end = match parser.parse(&input[offset..], limits, args) {
                Ok(ParseResult::Request(len)) => {
                    // The parser accepts only the canonical spelling of a length, so a request
                    // that is not inline can be propagated as it is.
                    let resp_start = if input[offset] == b'*' { offset } else { offset + len };
                    offset += len;
                    let request_args = &args[first..];
                    let entry =
                        request_args.first().and_then(|_| self.state.table.find(request_args));
                    key_count += if entry.is_some_and(|entry| entry.has_one_leading_key) {
                        1
                    } else {
                        request_args.len()
                    };
                    requests.push(Request {
                        entry,
                        args: first..args.len(),
                        resp_start,
                        end: offset,
                    });
                    continue;
                }
                Ok(ParseResult::Incomplete) if offset == input.len() => {
                    return BatchEnd::Incomplete;
                }
                // Earlier commands may change the limits, as AUTH does, so this request starts a
                // new batch.
                _ if !requests.is_empty() => return BatchEnd::Full,
                Ok(ParseResult::Incomplete) => BatchEnd::Incomplete,
                Ok(ParseResult::Quoted(len, words)) => BatchEnd::Quoted(len, words),
                Err(error) => BatchEnd::Malformed(error),
            };
            client.parser =
                if matches!(batch_end, BatchEnd::Incomplete) { parser } else { Parser::default() };
            return batch_end;
        }
        if offset == input.len() { BatchEnd::Incomplete } else { BatchEnd::Full }
    }

    /// Executes one request, and applies CLIENT REPLY. Returns its end time and the client's flags
    /// afterwards, or `None` if it was postponed.
    #[inline(always)]
    fn run_request(
        &mut self,
        entry: Option<&'static CommandEntry>,
        args: Args<'_>,
        request: &[u8],
        started: Instant,
    ) -> Option<(Instant, ClientFlags)> {
        if args.is_empty() {
            return Some((started, self.state.clients[self.client].flags));
        }
        let mark = self.reply.position();
        let ended = self.process_command(entry, args, request, started)?;
        let client = &mut self.state.clients[self.client];
        client.stats.commands += 1;
        let is_suppressed = client.flags.intersects(ClientFlags::REPLY_SUPPRESSED);
        if is_suppressed {
            client.record_suppressed_reply();
        }
        complete_reply(self.reply, client, mark, is_suppressed);
        Some((ended, client.flags))
    }
}
