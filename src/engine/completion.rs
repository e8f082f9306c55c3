//! The last step of every reply, whether its command ran at once or was blocked first.

use super::{CommandContext, Origin};
use crate::client::{Client, ClientFlags};
use crate::resp::{Reply, ReplyPosition};

/// Completes the reply that starts at `mark`. It is discarded if `is_suppressed` (CLIENT REPLY), and
/// the messages that the command sent to its own `client` follow it.
#[inline(always)]
pub(super) fn complete_reply(
    reply: &mut Reply,
    client: &mut Client,
    mark: ReplyPosition,
    is_suppressed: bool,
) {
    if is_suppressed {
        reply.truncate_to(mark);
    }
    if !client.reply.is_empty() {
        reply.append(&mut client.reply);
    }
}

impl CommandContext<'_> {
    /// Moves the running client's pending messages ahead of the next reply, unless CLIENT REPLY
    /// suppresses that reply.
    pub(crate) fn deliver_own_messages(&mut self) {
        let client = &mut self.state.clients[self.client];
        if !client.flags.intersects(ClientFlags::REPLY_SUPPRESSED) {
            self.reply.append(&mut client.reply);
        }
    }

    /// Handles a reply that was too large to build. A client with a hard limit is closed, as the
    /// reply itself would have caused.
    pub(crate) fn handle_oversized_reply(&mut self) {
        if self.origin != Origin::Script {
            self.state.output_limiter.close_if_limited(&mut self.state.clients[self.client]);
        }
    }
}
