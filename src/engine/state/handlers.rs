//! The handler of each entry of the command table.

use super::{CommandContext, State};
use crate::command_table::{
    CommandDeclaration, CommandEntry, CommandSpec, CommandTable, Flags, GroupDeclaration,
};
use crate::resp::{Args, CommandResult, Error, Replied, Reply};

pub(crate) type Handler = fn(&mut CommandContext<'_>, Args<'_>) -> CommandResult;

/// Returns the flags for `check_command`, for a command whose arguments determine them (EVAL).
pub(crate) type FlagAdjuster = fn(&mut State, Args<'_>, Flags) -> Flags;

pub type Command = CommandDeclaration<Handler, FlagAdjuster>;
pub type CommandGroup = GroupDeclaration<Handler, FlagAdjuster>;

impl Command {
    /// A container, which has only subcommands. The table adds a HELP subcommand.
    pub(crate) const fn container(name: &'static str, summary: &'static str) -> Self {
        Self::new(name, -2, |_, _| Err(Error::SYNTAX)).doc("", summary)
    }
}

/// The callbacks of every command, by [`CommandEntry::index`].
pub(in crate::engine) struct Handlers(Box<[(Handler, Option<FlagAdjuster>)]>);

impl Handlers {
    /// `table` must have been built from `groups`.
    pub(in crate::engine) fn new(groups: &[&CommandGroup], table: &CommandTable) -> Self {
        let commands = groups.iter().flat_map(|group| group.commands);
        let mut callbacks: Vec<_> =
            commands.map(|command| (command.handler, command.flag_adjuster)).collect();
        callbacks.resize(table.entry_count(), (reply_with_help, None));
        Self(callbacks.into())
    }

    #[inline(always)]
    pub(in crate::engine) fn get_handler(&self, entry: &CommandEntry) -> Handler {
        self.0[entry.index].0
    }

    #[inline]
    pub(in crate::engine) fn get_flag_adjuster(
        &self,
        entry: &CommandEntry,
    ) -> Option<FlagAdjuster> {
        self.0[entry.index].1
    }
}

/// The handler of a container's HELP.
pub(crate) fn reply_with_help(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let container = cx.state.table.find_by_name(&args[0]).ok_or(Error::SYNTAX)?;
    let subcommands = container.subcommands.iter().map(|entry| &**entry);
    Ok(write_help(cx.reply, container.name, subcommands))
}

/// The reply to a container's HELP.
pub(crate) fn write_help<'a>(
    reply: &mut Reply,
    container: &str,
    subcommands: impl ExactSizeIterator<Item = &'a CommandSpec>,
) -> Replied {
    reply.add_array_len(1 + 2 * subcommands.len());
    let name = container.to_uppercase();
    reply.add_status(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for command in subcommands {
        reply.add_status(
            format!("{} {}", command.short_name().to_uppercase(), command.syntax).trim_end(),
        );
        reply.add_status(format!("    {}", command.summary));
    }
    Replied
}
