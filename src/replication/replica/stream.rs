//! Accounts for the part of the primary's stream that has been executed.

use super::stream_error::StreamError;
use crate::client::{ClientFlags, ClientId};
use crate::keyspace::Keyspace;
use crate::replication::{Environment, Replication};
use crate::resp::{Arg, Limits, ParseResult, Parser, Reply};

impl Replication {
    /// Records that a command from the primary has failed, which must be the last of its batch.
    pub(crate) fn set_stream_error(&mut self, error: StreamError) {
        self.stream_error = Some(error);
    }

    /// Adds what has been applied of `consumed` to the backlog, and so to the offset. Client `id`
    /// has just executed it, with `replies`. Returns the error that stopped it, if any.
    pub(crate) fn record_applied(
        &mut self,
        env: &Environment<'_>,
        id: ClientId,
        consumed: &[u8],
        replies: &mut Reply,
    ) -> Option<StreamError> {
        self.local_writes.skip(env.keys);
        let error = self.stream_error.take();
        let link = self.role.link_mut().filter(|link| link.is_connected_by(id))?;
        link.select_db(env.keys.selected());
        let flags = env.clients[id].flags;
        let is_sliced = flags.contains(ClientFlags::SLICED);
        let is_last_unapplied = is_sliced || error.is_some();
        let applied_len = if flags.contains(ClientFlags::MULTI) || is_last_unapplied {
            find_applied_len(consumed, !link.open_transaction.is_empty(), is_last_unapplied)
        } else {
            consumed.len()
        };
        if applied_len > 0 {
            self.backlog.append(&std::mem::take(&mut link.open_transaction));
            self.backlog.append(&consumed[..applied_len]);
        }
        link.open_transaction.extend_from_slice(&consumed[applied_len..]);
        if is_sliced {
            // A sliced EXEC completes even if the link closes, so its transaction moves with it.
            self.sliced_request = std::mem::take(&mut link.open_transaction);
        }
        if error.is_none() && flags.contains(ClientFlags::CLOSING) {
            // A protocol error, whose bytes were not consumed.
            return Some(StreamError::new(&[], replies.flatten()));
        }
        error
    }

    /// The bytes of the stream that a sliced command is applying.
    pub(crate) fn get_sliced_request_len(&self) -> u64 {
        self.sliced_request.len() as u64
    }

    /// Adds the request of a sliced command to the backlog, unless it failed with the returned error.
    pub(crate) fn record_sliced_command(&mut self, keys: &Keyspace) -> Option<StreamError> {
        self.local_writes.skip(keys);
        let request = std::mem::take(&mut self.sliced_request);
        if self.stream_error.is_none() {
            self.backlog.append(&request);
        }
        self.stream_error.take()
    }

    /// Makes the next attempt a full sync, since a partial resync would repeat `error`.
    pub(crate) fn require_full_sync(&mut self, rng: &mut fastrand::Rng, error: StreamError) {
        self.reset_replid(rng);
        self.expect_link().failed_command = error.command;
    }
}

/// The length of the prefix of `requests` that has been applied: it ends outside a transaction and,
/// if `is_last_unapplied`, before the last request.
fn find_applied_len(requests: &[u8], mut in_transaction: bool, is_last_unapplied: bool) -> usize {
    let limits = Limits { max_bulk_len: requests.len(), authenticated: true };
    let (mut offset, mut applied_len, mut args) = (0, 0, Vec::new());
    while let Ok(ParseResult::Request(len) | ParseResult::Quoted(len, _)) =
        Parser::default().parse(&requests[offset..], limits, &mut args)
    {
        offset += len;
        if is_last_unapplied && offset == requests.len() {
            break;
        }
        match args.first() {
            Some(name) if name.matches_keyword("multi") => in_transaction = true,
            Some(name) if name.matches_keyword("exec") || name.matches_keyword("discard") => {
                in_transaction = false
            }
            _ => {}
        }
        if !in_transaction {
            applied_len = offset;
        }
        args.clear();
    }
    applied_len
}
