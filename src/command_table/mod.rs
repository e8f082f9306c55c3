//! Command metadata, and lookup by name. It holds no handlers: the engine keeps those by
//! [`CommandEntry::index`].

mod arg_specs;
mod command;
mod edit_target;
mod entry;
pub mod flags;
mod keys;
mod lookup;

pub(crate) use arg_specs::{ChannelArgs, DatabaseArgs, SecretArgs};
pub(crate) use command::{CommandDeclaration, CommandSpec, GroupDeclaration};
pub(crate) use edit_target::EditTarget;
pub use entry::CommandEntry;
pub use flags::{Acl, Flags};
pub use keys::{Access, KeySpec};
pub(crate) use keys::{BeginSearch, FindKeys};
pub use lookup::CommandTable;
