//! Connected clients and the state that the server keeps for each. It executes no commands.

mod blocked_state;
mod blocking;
mod eviction;
mod flags;
mod id;
mod info;
mod key_map;
mod multi;
mod output_buffer;
mod output_state;
mod pause;
mod peer;
mod queued_commands;
mod record;
mod registry;
mod timeout;
mod watch;

pub use blocked_state::{BlockReason, BlockSpec, BlockedState};
pub use blocking::{Blocking, KeyWaiter};
pub use eviction::ClientEvictor;
pub use flags::ClientFlags;
pub use id::ClientId;
pub use info::format_client_info;
use key_map::KeyMap;
pub use multi::Transaction;
pub use output_buffer::OutputLimiter;
pub use output_state::ClientOutputState;
pub use pause::Pause;
pub use peer::Peer;
pub use queued_commands::QueuedCommands;
pub use record::{Client, ClientKind, ClientStats};
pub use registry::Clients;
pub use timeout::IdleScan;
pub use watch::WatchedKeys;
