//! The commands for modules, answered as by a Redis that has none.

use super::check_protected_command;
use crate::command_table::Flags;
use crate::commands::prelude::*;

const MODULE_LOAD_FLAGS: Flags = ADMIN.union(NOSCRIPT).union(NO_ASYNC_LOADING);

pub(crate) const SERVER: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("module", "Answers as a server without modules."),
        Command::new("module|list", 2, |cx, _| Ok(cx.reply.add_array_len(0)))
            .flags(ADMIN.union(NOSCRIPT))
            .doc("", "Returns the loaded modules, of which there are none."),
        Command::new("module|load", -3, load)
            .flags(MODULE_LOAD_FLAGS)
            .doc("path", "Fails, since modules cannot be loaded."),
        Command::new("module|loadex", -3, load)
            .flags(MODULE_LOAD_FLAGS)
            .doc("path", "Fails, since modules cannot be loaded."),
        Command::new("module|unload", 3, unload)
            .flags(MODULE_LOAD_FLAGS)
            .doc("name", "Fails, since no module is loaded."),
    ],
};

fn load(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    check_protected_command(cx, cx.state.config.enable_module_command, "module")?;
    log::warn!("MODULE LOAD failed: kuai cannot load modules");
    Err(Error::new("ERR Error loading the extension. Please check the server logs."))
}

fn unload(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    check_protected_command(cx, cx.state.config.enable_module_command, "module")?;
    Err(Error::new("ERR Error unloading module: no such module with that name"))
}
