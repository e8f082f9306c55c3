//! Commands on whole databases, and SHUTDOWN.

use super::connection::{check_standalone, parse_db_index};
use super::prelude::*;
use crate::config::ShutdownFlags;
use crate::engine::ServerFlags;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::new("dbsize", 1, dbsize)
            .flags(READONLY.union(FAST))
            .acl(Acl::KEYSPACE)
            .doc("", "Counts the keys of this database."),
        Command::new("flushdb", -1, |cx, args| flush(cx, args, false))
            .flags(WRITE)
            .acl(DESTRUCTIVE)
            .doc("[ASYNC|SYNC]", "Empties this database."),
        Command::new("flushall", -1, |cx, args| flush(cx, args, true))
            .flags(WRITE)
            .acl(DESTRUCTIVE)
            .databases(DatabaseArgs::AllDatabases)
            .doc("[ASYNC|SYNC]", "Empties every database."),
        Command::new("swapdb", 3, swapdb)
            .flags(WRITE.union(FAST))
            .acl(DESTRUCTIVE)
            .databases(DatabaseArgs::EveryArg)
            .doc("index1 index2", "Exchanges two databases."),
        Command::new("shutdown", -1, shutdown)
            .flags(
                ADMIN.union(NOSCRIPT).union(LOADING).union(STALE).union(NO_MULTI).union(ALLOW_BUSY),
            )
            .doc("[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]", "Saves the data and stops the server."),
    ],
};

const DESTRUCTIVE: Acl = Acl::KEYSPACE.union(Acl::DANGEROUS);

fn dbsize(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.key_store().len()))
}

/// The keys are removed immediately and freed incrementally, so ASYNC and SYNC are equivalent.
fn flush(cx: &mut CommandContext<'_>, args: Args<'_>, all_databases: bool) -> CommandResult {
    if !matches!(args, [_])
        && !matches!(args, [_, mode] if mode.matches_keyword("async") || mode.matches_keyword("sync"))
    {
        return Err(Error::SYNTAX);
    }
    let selected = cx.keys.selected();
    for db in if all_databases { 0..cx.keys.databases().len() } else { selected..selected + 1 } {
        cx.flush_database(db);
    }
    if all_databases {
        return cx.save_after_flush();
    }
    Ok(cx.reply.add_ok())
}

fn swapdb(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    check_standalone(cx, "SWAPDB")?;
    for (arg, error) in
        [(&args[1], "ERR invalid first DB index"), (&args[2], "ERR invalid second DB index")]
    {
        arg.parse_integer_in_range(i32::MIN.into()..=i32::MAX.into())
            .map_err(|_| Error::new(error))?;
    }
    cx.swap_databases(parse_db_index(cx, &args[1])?, parse_db_index(cx, &args[2])?);
    Ok(cx.reply.add_ok())
}

fn shutdown(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut flags = ShutdownFlags::empty();
    let mut abort = false;
    for arg in &args[1..] {
        match ShutdownFlags::all().iter_names().find(|(name, _)| arg.matches_keyword(name)) {
            Some((_, flag)) => flags |= flag,
            None if arg.matches_keyword("abort") => abort = true,
            None => return Err(Error::SYNTAX),
        }
    }
    if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) || abort && !flags.is_empty() {
        return Err(Error::SYNTAX);
    }
    if abort {
        let no_shutdown_error = Error::new("ERR No shutdown in progress.");
        return if cx.abort_shutdown() { Ok(cx.reply.add_ok()) } else { Err(no_shutdown_error) };
    }
    // The partial writes of a busy script must not be saved in a snapshot.
    let server_flags = cx.state.server_flags;
    if server_flags.intersects(ServerFlags::BUSY) && !flags.contains(ShutdownFlags::NOSAVE) {
        return Err(server_flags.busy_error());
    }
    // There is no reply: the connection closes.
    cx.shut_down(flags)
}
