//! What the output buffer limits record for each client, and what its output waits for.

use super::OutputHolds;

/// The per-client state of `OutputLimiter`.
#[derive(Default)]
pub(crate) struct ClientOutputState {
    /// Whether it is in `OutputLimiter::recipients`, and in `OutputLimiter::tick_list`.
    pub(super) is_recipient: bool,
    pub(super) is_in_tick_list: bool,
    pub(super) has_message_since_tick: bool,
    pub(super) was_paused_since_tick: bool,
    /// Whether it is counted in `OutputLimiter::backlogged_count`.
    pub(super) is_backlogged: bool,
    /// Bytes of messages added since its output was last empty.
    pub(super) message_bytes: usize,
    pub(super) over_soft_limit_since_ms: Option<i64>,
    pub(crate) has_overflowed: bool,
    /// Bytes of input that had been executed when its output was last empty.
    pub(super) answered_input_bytes: u64,
    /// With offsets into the unsent output.
    pub(crate) holds: OutputHolds,
    /// Whether it is in `OutputLimiter::deferred_messages`. If so, it is sent no output.
    pub(crate) has_deferred_message: bool,
    /// Whether it is in `OutputLimiter::messages_to_hold`.
    pub(super) has_message_to_hold: bool,
    /// The AOF position after its last write.
    pub(crate) last_write_position: u64,
}

impl ClientOutputState {
    /// Whether more messages are likely, so that the client should keep its empty buffer.
    pub(crate) fn keeps_buffer(&self) -> bool {
        self.is_in_tick_list
    }
}
