//! Closing a connection, and logging the requests that are dropped with it.

use super::Transport;
use crate::client::ClientFlags;
use crate::engine::state::connections::ReadState;
use crate::engine::{Engine, EventLoopHandle};
use crate::resp::count_requests;

/// Requests that a close drops are counted in this much input, so that counting is quick.
const MAX_COUNTED_INPUT: usize = 16 << 20;

/// Requests that were received and will never be executed.
#[derive(Default)]
struct DroppedRequests {
    count: usize,
    /// Whether there may be more than were counted.
    is_lower_bound: bool,
}

impl std::fmt::Display for DroppedRequests {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = if self.is_lower_bound { "at least " } else { "" };
        let plural = if self.count == 1 { "" } else { "s" };
        write!(formatter, "{prefix}{} request{plural}", self.count)
    }
}

impl Engine<'_> {
    /// Removes a connection and its client. `token` may then be reused.
    pub fn disconnect(
        &mut self,
        token: usize,
        transport: &mut impl Transport,
        event_loop: &mut dyn EventLoopHandle,
    ) {
        let id = self.get_client_id(token);
        let dropped = self.count_dropped_requests(token, transport);
        if dropped.count > 0 {
            let reason = self.state.clients[id].close_reason.unwrap_or("closed by the server");
            log::warn!("Dropped {dropped} of client {}: {reason}", id.serial);
        }
        self.state.connections.by_token[token] = None;
        self.with_context(event_loop, |cx| cx.disconnect(id));
    }

    /// Logs how many requests were received too late to be executed before the server exits.
    pub(crate) fn log_requests_dropped_at_exit<'t, T: Transport + 't>(
        &mut self,
        connections: impl Iterator<Item = (usize, &'t mut T)>,
    ) {
        let mut total = DroppedRequests::default();
        let mut client_count = 0;
        for (token, transport) in connections {
            let dropped = self.count_dropped_requests(token, transport);
            total.count += dropped.count;
            total.is_lower_bound |= dropped.is_lower_bound;
            client_count += usize::from(dropped.count > 0);
        }
        if client_count > 0 {
            log::warn!("Dropped {total} of {client_count} client(s): the server is shutting down");
        }
    }

    /// Counts what closing now would leave unexecuted, in the input and in the kernel's buffer.
    fn count_dropped_requests(
        &mut self,
        token: usize,
        transport: &mut impl Transport,
    ) -> DroppedRequests {
        let connection = &mut self.state.connections[token];
        let uncounted = ClientFlags::PRIMARY | ClientFlags::REPLICA | ClientFlags::UNAUTHENTICATED;
        if self.state.clients[connection.client].flags.intersects(uncounted) {
            return DroppedRequests::default();
        }
        connection.can_read = connection.read_state != ReadState::Closed;
        while let connection = &self.state.connections[token]
            && connection.can_read
            && connection.get_input_len() <= MAX_COUNTED_INPUT
        {
            self.read_once(token, transport);
        }
        let connection = &mut self.state.connections[token];
        let is_lower_bound = connection.get_input_len() > MAX_COUNTED_INPUT;
        connection.large_args = None;
        let input = &mut connection.input;
        let input_len = input.pending().len();
        let count = count_requests(&input.pending()[..input_len.min(MAX_COUNTED_INPUT)]);
        input.consume(input_len);
        input.shrink_into_pool(&mut self.state.buffer_pools.input);
        // The first request alone may be longer than what was counted.
        DroppedRequests { count: count.max(usize::from(is_lower_bound)), is_lower_bound }
    }
}
