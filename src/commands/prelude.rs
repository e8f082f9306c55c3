//! The imports that every command module needs.

pub use crate::command_table::flags::*;
pub use crate::command_table::{Access, KeySpec};
pub(crate) use crate::command_table::{ChannelArgs, DatabaseArgs, EditTarget, SecretArgs};
pub use crate::engine::{Command, CommandContext, CommandGroup, Origin, Task};
pub use crate::keyspace::Event;
pub use crate::resp::{Arg, Args, CommandResult, Error, Reply};
pub(crate) use crate::resp::{ArgCursor, Replied};
pub use crate::structures::dict::Key;
pub use crate::text::{IntBuffer, IntOrBytes};

/// The key specs of a command that returns data from the key in its first argument.
pub const READ_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RO_ACCESS)];
