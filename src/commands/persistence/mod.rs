//! Commands that write the data set to files, or transfer keys to another server.

mod migrate;
mod saving;
mod transfer;

pub(crate) use saving::{SAVE_COMMANDS, debug_loadaof, debug_reload};
pub(crate) use transfer::DUMP_COMMANDS;
