//! Commands stored for later execution: queued by MULTI, or blocked on a key.

use crate::command_table::{CommandEntry, Flags};
use crate::os::client_memory::{Buffer, new_buffer};
use crate::resp::encode::{append_request, get_header_len};
use crate::resp::{Args, encode_request};
use crate::structures::dict::{DetachedKey, Key};

/// [`QueuedCommands::clear`] keeps the buffers of a queue of up to this size.
const MAX_RETAINED_BYTES: usize = 4 << 10;

struct QueuedRequest {
    entry: &'static CommandEntry,
    arg_count: usize,
    /// Its length in `QueuedCommands::bytes`.
    len: usize,
}

/// Requests as RESP in one contiguous buffer, from which they can be propagated without encoding.
pub(crate) struct QueuedCommands {
    bytes: Buffer,
    /// The length of each argument, and its hash if the prefetch has computed it.
    args: Buffer<DetachedKey>,
    requests: Buffer<QueuedRequest>,
    /// The total length of the arguments.
    arg_bytes: usize,
}

impl Default for QueuedCommands {
    #[inline]
    fn default() -> Self {
        Self { bytes: new_buffer(), args: new_buffer(), requests: new_buffer(), arg_bytes: 0 }
    }
}

impl QueuedCommands {
    /// `request` is `args` as RESP, or empty if they did not arrive in that form.
    #[inline]
    pub fn push(&mut self, entry: &'static CommandEntry, args: Args<'_>, request: &[u8]) {
        let start = self.bytes.len();
        if request.is_empty() {
            encode_request(&mut self.bytes, args);
        } else {
            append_request(&mut self.bytes, request);
        }
        self.args.extend(args.iter().map(Key::detach));
        self.arg_bytes += args.iter().map(|arg| arg.len()).sum::<usize>();
        let len = self.bytes.len() - start;
        self.requests.push(QueuedRequest { entry, arg_count: args.len(), len });
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn memory_usage(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.args) + size_of_val(&*self.requests)
    }

    /// What counts towards `client-query-buffer-limit`: as in Redis, each argument and a pointer.
    #[inline]
    pub(crate) fn get_query_len(&self) -> usize {
        self.arg_bytes + self.args.len() * size_of::<usize>()
    }

    /// The arguments of all the requests, for [`Self::requests`] to split.
    pub fn args(&self) -> Vec<Key<'_>> {
        let mut args = Vec::new();
        self.collect_args(&mut args);
        args
    }

    /// Appends [`Self::args`] to `args`.
    #[inline]
    pub(crate) fn collect_args<'a>(&'a self, args: &mut Vec<Key<'a>>) {
        args.reserve(self.args.len());
        let mut queued_args = self.args.iter();
        let mut offset = 0;
        for request in &self.requests {
            self.attach_args(request, &mut queued_args, &mut offset, args);
        }
    }

    /// [`Self::requests`] for a long queue: it collects the arguments of one request at a time.
    pub(crate) fn iter_requests(
        &self,
    ) -> impl Iterator<Item = (&'static CommandEntry, Vec<Key<'_>>)> {
        let mut queued_args = self.args.iter();
        let mut offset = 0;
        self.requests.iter().map(move |request| {
            let mut args = Vec::with_capacity(request.arg_count);
            self.attach_args(request, &mut queued_args, &mut offset, &mut args);
            (request.entry, args)
        })
    }

    /// Appends to `args` those of `request`, and advances `queued_args` and `offset` past it.
    #[inline(always)]
    fn attach_args<'a>(
        &'a self,
        request: &QueuedRequest,
        queued_args: &mut std::slice::Iter<'a, DetachedKey>,
        offset: &mut usize,
        args: &mut Vec<Key<'a>>,
    ) {
        *offset += get_header_len(request.arg_count);
        for arg in queued_args.take(request.arg_count) {
            *offset += get_header_len(arg.len);
            args.push(arg.attach(&self.bytes[*offset..]));
            *offset += arg.len + b"\r\n".len();
        }
    }

    pub(crate) fn starts_with_select(&self) -> bool {
        self.requests.first().is_some_and(|request| request.entry.flags.contains(Flags::SELECTS_DB))
    }

    pub fn requests<'a>(
        &'a self,
        mut args: &'a [Key<'a>],
    ) -> impl Iterator<Item = (&'static CommandEntry, &'a [Key<'a>])> + Clone {
        self.requests.iter().map(move |request| {
            let (request_args, rest) = args.split_at(request.arg_count);
            args = rest;
            (request.entry, request_args)
        })
    }

    /// The RESP of each request.
    pub(crate) fn encoded_requests(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut bytes = &self.bytes[..];
        self.requests.iter().map(move |request| {
            let (request_bytes, rest) = bytes.split_at(request.len);
            bytes = rest;
            request_bytes
        })
    }

    #[inline]
    pub fn clear(&mut self) {
        if self.memory_usage() > MAX_RETAINED_BYTES {
            *self = Self::default();
        }
        self.bytes.clear();
        self.args.clear();
        self.requests.clear();
        self.arg_bytes = 0;
    }
}
