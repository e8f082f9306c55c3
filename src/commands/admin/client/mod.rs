//! CLIENT.

mod filter;
mod list;

use super::{ADMIN_FLAGS, LOADING_STALE_FLAGS, subcommand_error};
use crate::client::BlockReason;
use crate::client::ClientFlags;
use crate::command_table::Flags;
use crate::commands::connection::parse_client_attribute;
use crate::commands::prelude::*;

const CONNECTION_FLAGS: Flags = LOADING_STALE_FLAGS.union(NOSCRIPT);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "connection",
    acl: Acl::CONNECTION,
    commands: &[
        Command::container("client", "Inspects and controls connections.").flags(KEEPS_CACHING),
        Command::new("client|id", 2, id)
            .flags(CONNECTION_FLAGS)
            .doc("", "Returns this connection's client id."),
        Command::new("client|info", 2, list::info)
            .flags(CONNECTION_FLAGS)
            .doc("", "Describes this connection."),
        Command::new("client|list", -2, list::list).flags(ADMIN_FLAGS).doc(
            "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID client-id [client-id ...]]",
            "Describes the connections, one to a line.",
        ),
        Command::new("client|kill", -3, filter::kill).flags(ADMIN_FLAGS).doc(
            "<ip:port | [ID client-id] [TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [USER username] \
             [ADDR ip:port] [LADDR ip:port] [SKIPME <YES|NO>] [MAXAGE seconds]>",
            "Closes the connections that pass every filter.",
        ),
        Command::new("client|getname", 2, get_name)
            .flags(CONNECTION_FLAGS)
            .doc("", "Returns this connection's name."),
        Command::new("client|setname", 3, set_name)
            .flags(CONNECTION_FLAGS)
            .doc("name", "Names this connection."),
        Command::new("client|setinfo", 4, set_info).flags(CONNECTION_FLAGS).doc(
            "<LIB-NAME name | LIB-VER version>",
            "Says which client library this connection uses.",
        ),
        Command::new("client|reply", 3, reply)
            .flags(CONNECTION_FLAGS)
            .doc("<ON|OFF|SKIP>", "Turns replies on or off, or skips the next."),
        Command::new("client|no-evict", 3, no_evict)
            .flags(ADMIN_FLAGS)
            .doc("<ON|OFF>", "Exempts this connection from maxmemory-clients."),
        Command::new("client|no-touch", 3, no_touch).flags(CONNECTION_FLAGS).doc(
            "<ON|OFF>",
            "Stops this connection's commands from updating their keys' LRU and LFU data.",
        ),
        Command::new("client|pause", -3, pause).flags(ADMIN_FLAGS.union(AWAITS_WRITES)).doc(
            "milliseconds [WRITE|ALL]",
            "Postpones every command, or every write, until a timeout.",
        ),
        Command::new("client|unpause", 2, unpause).flags(ADMIN_FLAGS).doc("", "Ends a pause."),
        Command::new("client|unblock", -3, unblock)
            .flags(ADMIN_FLAGS)
            .doc("client-id [TIMEOUT|ERROR]", "Ends another connection's blocking command."),
    ],
};

fn id(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_integer(cx.client.serial as i64))
}

fn get_name(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let name = &cx.state.clients[cx.client].name;
    Ok(if name.is_empty() { cx.reply.add_null() } else { cx.reply.add_bulk(name) })
}

fn set_name(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.state.clients[cx.client].name = parse_client_attribute(&args[2], b"Client names")?;
    Ok(cx.reply.add_ok())
}

fn set_info(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let client = &mut cx.state.clients[cx.client];
    let field = match &args[2] {
        name if name.matches_keyword("lib-name") => &mut client.library_name,
        name if name.matches_keyword("lib-ver") => &mut client.library_version,
        name => {
            return Err(Error::from_parts(&[
                b"ERR Unrecognized option '",
                name.truncate_for_error(usize::MAX),
                b"'",
            ]));
        }
    };
    *field = parse_client_attribute(&args[3], &args[2])?;
    Ok(cx.reply.add_ok())
}

fn reply(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    // EXEC's array length counts one reply for each of its commands.
    if cx.origin == Origin::Exec && !args[2].matches_keyword("on") {
        return Err(Error::new("ERR Command not allowed inside a transaction"));
    }
    let mode = &mut cx.state.clients[cx.client].flags;
    match &args[2] {
        word if word.matches_keyword("on") => {
            *mode -= ClientFlags::REPLY_OFF | ClientFlags::REPLY_SKIP
        }
        word if word.matches_keyword("off") => *mode |= ClientFlags::REPLY_OFF,
        word if word.matches_keyword("skip") => *mode |= ClientFlags::REPLY_SKIP_NEXT,
        _ => return Err(Error::SYNTAX),
    }
    Ok(cx.reply.add_ok())
}

/// Returns true for `true_keyword`, false for `false_keyword`, and otherwise `error`.
fn parse_keyword_bool(
    word: &Key,
    true_keyword: &str,
    false_keyword: &str,
    error: Error,
) -> Result<bool, Error> {
    if word.matches_keyword(true_keyword) || word.matches_keyword(false_keyword) {
        Ok(word.matches_keyword(true_keyword))
    } else {
        Err(error)
    }
}

fn no_evict(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.state.clients[cx.client]
        .flags
        .set(ClientFlags::NO_EVICT, parse_keyword_bool(&args[2], "on", "off", Error::SYNTAX)?);
    Ok(cx.reply.add_ok())
}

fn no_touch(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let is_on = parse_keyword_bool(&args[2], "on", "off", Error::SYNTAX)?;
    cx.state.clients[cx.client].flags.set(ClientFlags::NO_TOUCH, is_on);
    cx.keys.set_no_touch(is_on);
    Ok(cx.reply.add_ok())
}

fn pause(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let pauses_all = match &args[3..] {
        [] => true,
        [mode] => parse_keyword_bool(
            mode,
            "all",
            "write",
            Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"),
        )?,
        _ => return Err(subcommand_error(args)),
    };
    if let Some(until_ms) = cx.parse_timeout_ms(&args[2])? {
        cx.pause_clients(until_ms, pauses_all);
    }
    Ok(cx.reply.add_ok())
}

fn unpause(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.unpause_clients();
    Ok(cx.reply.add_ok())
}

fn unblock(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let with_error = match &args[3..] {
        [] => false,
        [reason] => parse_keyword_bool(
            reason,
            "error",
            "timeout",
            Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"),
        )?,
        _ => return Err(subcommand_error(args)),
    };
    let error = with_error.then_some(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"));
    let client = cx.state.clients.find_by_serial(args[2].parse_integer()? as u64);
    let Some(id) = client else { return Ok(cx.reply.add_flag(false)) };
    // Only SHUTDOWN ABORT ends the wait of a SHUTDOWN, and a file call cannot be cancelled.
    let reason = cx.state.clients[id].get_block_reason();
    let must_wait = matches!(reason, Some(BlockReason::Shutdown | BlockReason::File));
    let was_blocked = !must_wait && cx.unblock(id, error);
    Ok(cx.reply.add_flag(was_blocked))
}
