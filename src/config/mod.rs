//! The server's options.
//!
//! Each option is one entry of the table in `options.rs` (or `ignored.rs`). An entry becomes both a
//! typed field of [`Config`], which the server reads directly, and a [`Setting`], through which the
//! file reader, the command line, CONFIG and the help texts access that field by name.

mod arguments;
mod bind;
mod choices;
mod compound;
mod flags;
mod help;
mod ignored;
pub(crate) mod node_names;
mod options;
mod process;
mod reader;
mod rewrite;
mod setting;
mod table;
mod value;

pub use arguments::StartupAction;
pub(crate) use bind::BUS_PORT_OFFSET;
pub use bind::ResolvedAddress;
pub(crate) use choices::{
    AppendFsync, DisklessLoad, LogLevel, OomScoreMode, PropagationErrors, ProtectedAction,
    PubsubDefault, Supervisor, SyslogFacility, TlsAuthClients, TlsClientUser,
};
pub use choices::{EndpointType, EvictionPolicy};
pub(crate) use compound::{
    BindAddress, ClientMemoryLimit, OomScores, OutputLimit, OutputLimits, PrimaryAddress, SavePoint,
};
pub(crate) use flags::{KeyspaceEvents, ShutdownFlags, SlotMetrics};
pub(crate) use help::format_help;
pub use help::{format_example_file, format_reference_tables};
pub use options::Config;
pub(crate) use reader::{ConfigLocation, RenamedCommand, UserLine, read_all};
pub use reader::{Error, split_lines};
pub(crate) use rewrite::replace_file;
pub use setting::Setting;
pub use table::OptionFlags;
