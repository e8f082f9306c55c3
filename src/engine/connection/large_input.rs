//! When and how a large argument is read into a block of its own: see [`LargeArgs`].

use std::io;

use super::Transport;
use crate::client::ClientFlags;
use crate::engine::Engine;
use crate::engine::state::large_args::{
    BlockLayout, LargeArgs, MIN_LARGE_ARG_LEN, PLACEHOLDER_HEADER,
};

/// The size of a read that will probably reach the start of a large argument. Whatever it reads of
/// that argument has to be copied.
pub(super) const HEADER_READ_LEN: usize = 4 << 10;

/// The maximum that one read puts in a block, so that other clients do not wait for it.
const MAX_BLOCK_READ_LEN: usize = 1 << 20;

/// A block is at most this many times the bytes that have arrived for it, so a request that only
/// declares a huge length allocates nothing.
const MAX_BLOCK_TO_INPUT_RATIO: usize = 32;

/// A client whose last argument was large is credited with the bytes that a full read would have
/// brought beyond [`HEADER_READ_LEN`].
const SHORT_READ_CREDIT: usize = 60 << 10;

/// The bytes of one read.
pub(super) struct ReadOutcome {
    pub total_len: usize,
    /// How many of them are in the query buffer.
    pub buffered_len: usize,
    /// Whether it filled all the space that it was given.
    pub is_full: bool,
}

/// Reads into the block of a partial argument. What follows the argument is left in `buffer`.
#[inline(never)]
pub(super) fn read_into_block(
    large_args: &mut LargeArgs,
    transport: &mut impl Transport,
    buffer: &mut [u8],
) -> io::Result<ReadOutcome> {
    let missing_len = large_args.get_missing_len();
    large_args.fill_arg(|blob| {
        let (block_len, rest_len) = if missing_len > MAX_BLOCK_READ_LEN {
            (MAX_BLOCK_READ_LEN, 0)
        } else {
            (missing_len, HEADER_READ_LEN)
        };
        if let Some(result) = transport.read_into_blob(blob, block_len, &mut buffer[..rest_len]) {
            let total_len = result?;
            let buffered_len = total_len.saturating_sub(block_len);
            return Ok(ReadOutcome {
                total_len,
                buffered_len,
                is_full: total_len == block_len + rest_len,
            });
        }
        let total_len = transport.read(buffer)?;
        let moved_len = total_len.min(missing_len);
        blob.extend_from_slice(&buffer[..moved_len]);
        buffer.copy_within(moved_len..total_len, 0);
        Ok(ReadOutcome {
            total_len,
            buffered_len: total_len - moved_len,
            is_full: total_len == buffer.len(),
        })
    })
}

impl Engine<'_> {
    /// Whether the connection is in the middle of a long request, of which more may have arrived.
    #[inline]
    pub(crate) fn has_more_long_input(&self, token: usize) -> bool {
        let connection = &self.state.connections[token];
        connection.can_read
            && !connection.has_requests
            && (connection.large_args.is_some() || connection.min_request_len >= HEADER_READ_LEN)
    }

    /// Prepares for the next read, once all the connection's complete requests have run.
    #[cold]
    pub(super) fn update_large_arg(&mut self, token: usize) {
        let has_begun = self.try_begin_large_arg(token);
        let connection = &mut self.state.connections[token];
        if has_begun {
            connection.expects_large_arg = true;
        } else if connection.can_read {
            // A short read did not suffice, and found no large argument.
            connection.expects_large_arg = false;
        }
    }

    /// Moves the incomplete argument that ends the connection's input to a block, if it is large and
    /// its command would store it. Returns whether it did.
    fn try_begin_large_arg(&mut self, token: usize) -> bool {
        let state = &mut *self.state;
        let connection = &mut state.connections[token];
        let client = &mut state.clients[connection.client];
        // A primary's stream goes to the backlog as it arrived, and MULTI queues a copy.
        if client.flags.intersects(ClientFlags::PRIMARY | ClientFlags::MULTI) {
            return false;
        }
        let Some(arg) = client.parser.get_partial_arg(connection.input.pending()) else {
            return false;
        };
        let credit = if connection.expects_large_arg { SHORT_READ_CREDIT } else { 0 };
        let max_len = MAX_BLOCK_TO_INPUT_RATIO * (arg.received.len() + credit);
        if arg.len < MIN_LARGE_ARG_LEN
            || arg.len > max_len.min(state.config.client_query_buffer_limit)
        {
            return false;
        }
        let entry = state.table.find_by_name(arg.command_name);
        let Some(layout) = entry.and_then(BlockLayout::for_command) else { return false };
        let large_args = connection.large_args.get_or_insert_default();
        large_args.begin_arg(arg.index, arg.len, layout);
        large_args.fill_arg(|blob| blob.extend_from_slice(arg.received));
        connection.input.replace_from(arg.offset, PLACEHOLDER_HEADER);
        client.parser.restart_partial_arg();
        connection.min_request_len = client.parser.min_request_len();
        true
    }
}
