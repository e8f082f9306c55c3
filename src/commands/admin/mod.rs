//! Administrative and introspection commands.

mod apply;
mod big_keys;
pub mod client;
pub mod command;
pub mod config;
pub(crate) mod debug;
pub(crate) mod hot_keys;
pub mod info;
pub mod latency;
pub mod memory;
pub mod server;
pub(crate) mod slow_log;
pub(crate) mod standalone;

use super::prelude::*;
use crate::command_table::Flags;
use crate::config::ProtectedAction;

/// The flags of a command that does not access the dataset, and so may run while it is unavailable.
const LOADING_STALE_FLAGS: Flags = LOADING.union(STALE);
const ADMIN_FLAGS: Flags = LOADING_STALE_FLAGS.union(ADMIN).union(NOSCRIPT);

/// For a subcommand whose arity allows more arguments than it can use.
pub(crate) fn subcommand_error(args: Args<'_>) -> Error {
    let name = args[1].truncate_for_error(128);
    let container = args[0].to_ascii_uppercase();
    let prefix = b"ERR unknown subcommand or wrong number of arguments for '";
    Error::from_parts(&[prefix, name, b"'. Try ", &container, b" HELP."])
}

fn is_action_allowed(cx: &CommandContext<'_>, policy: ProtectedAction) -> bool {
    policy.allows(cx.state.clients[cx.client].peer.is_local())
}

/// Refuses DEBUG or MODULE unless its `enable-*-command` option lets this client use it.
fn check_protected_command(
    cx: &CommandContext<'_>,
    policy: ProtectedAction,
    command: &str,
) -> Result<(), Error> {
    if is_action_allowed(cx, policy) {
        return Ok(());
    }
    Err(Error::from(format!(
        "ERR {} command not allowed. If the enable-{command}-command option is set to \"local\", \
         you can run it from a local connection, otherwise you need to set this option in the \
         configuration file, and then restart the server.",
        command.to_uppercase()
    )))
}

/// Replies with `text` as a verbatim string.
pub(super) fn reply_with_text(cx: &mut CommandContext<'_>, text: &str) -> CommandResult {
    Ok(cx.reply.add_verbatim(b"txt", text.as_bytes()))
}

/// Writes a map with a deferred length.
pub(super) struct MapWriter<'a> {
    reply: &'a mut Reply,
    count: usize,
}

impl MapWriter<'_> {
    pub(super) fn write(reply: &mut Reply, fill: impl FnOnce(&mut MapWriter<'_>)) -> Replied {
        let position = reply.position();
        let mut fields = MapWriter { reply, count: 0 };
        fill(&mut fields);
        let count = fields.count;
        reply.set_deferred_len(position, |reply| reply.add_map_len(count))
    }

    /// Writes the key `name`, and returns the reply to add its value to.
    pub(super) fn add_key(&mut self, name: &str) -> &mut Reply {
        self.count += 1;
        self.reply.add_bulk_str(name);
        self.reply
    }
}
