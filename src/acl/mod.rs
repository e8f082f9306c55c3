//! Access control: authentication, and the commands, keys and channels that each user may use.
//!
//! ```text
//!   client ──> user ──> selector, selector, ...      one that allows the whole command is enough
//!                        ├─ one boolean for each entry of the command table
//!                        ├─ key patterns, each for reading, writing or both
//!                        ├─ channel patterns
//!                        └─ databases
//! ```
//!
//! Rules are compiled when they are set, so a check is an array lookup and a pattern match or two.
//! A client whose user has all permissions is not checked.

mod auth;
mod check;
mod databases;
mod file;
mod key_visibility;
mod log;
mod rules;
mod selector;
mod user;

pub use auth::AccessControl;
pub(crate) use check::Denial;
pub(crate) use file::{format_acl_file, format_config_lines, read_user_lines};
pub(crate) use key_visibility::KeyVisibility;
pub(crate) use log::{DenialContext, DenialEvent, DenialReason};
pub(crate) use rules::parse_category;
pub(crate) use selector::Selector;
pub(crate) use user::DEFAULT_USER;
pub use user::User;
