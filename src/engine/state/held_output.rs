//! The output that waits for the AOF. `engine/persistence/held_output.rs` has the rules.

use crate::client::{ClientId, OutputHolds};

#[derive(Default)]
pub(crate) struct HeldOutput {
    /// The clients that have a hold.
    pub clients: Vec<ClientId>,
    /// The AOF position that their holds were last compared with.
    pub release_position: u64,
    /// The holds on the replication stream, and its end when they were last updated.
    pub stream_holds: OutputHolds,
    pub stream_end_offset: u64,
    /// Whether a write has been postponed until the AOF has capacity.
    pub has_postponed_write: bool,
}
