//! Connection commands: PING, ECHO, SELECT, HELLO, AUTH, RESET and QUIT.

use super::prelude::*;
use crate::acl::DEFAULT_USER;
use crate::client::ClientFlags;
use crate::resp::Protocol;

/// The Redis version that kuai reports. Clients use it for feature detection.
pub(crate) const REDIS_VERSION: &str = "8.8.0";

const BASE_FLAGS: Flags = LOADING.union(STALE).union(FAST);
const NO_AUTH_FLAGS: Flags = BASE_FLAGS.union(NOSCRIPT).union(NO_AUTH).union(ALLOW_BUSY);
const RESET_FLAGS: Flags = NO_AUTH_FLAGS.union(UNQUEUED).union(WHILE_SUBSCRIBED);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "connection",
    acl: Acl::CONNECTION,
    commands: &[
        Command::new("ping", -1, ping)
            .flags(FAST.union(WHILE_SUBSCRIBED))
            .flags(REPLAYABLE)
            .doc("[message]", "Answers PONG, or the message."),
        Command::new("echo", 2, echo).flags(BASE_FLAGS).doc("message", "Answers with the message."),
        Command::new("select", 2, select)
            .flags(BASE_FLAGS)
            .flags(REPLAYABLE)
            .flags(SELECTS_DB)
            .databases(DatabaseArgs::EveryArg)
            .doc("index", "Switches to another database."),
        Command::new("hello", -1, hello)
            .flags(NO_AUTH_FLAGS.union(SENSITIVE))
            .secrets(SecretArgs::AfterKeywords { first: 1, keywords: &[("auth", 2)] })
            .doc(
                "[protover [AUTH username password] [SETNAME clientname]]",
                "Chooses the protocol, and describes the server.",
            ),
        Command::new("auth", -2, auth)
            .flags(NO_AUTH_FLAGS.union(SENSITIVE))
            .doc("[username] password", "Authenticates the connection."),
        Command::new("reset", 1, reset)
            .flags(RESET_FLAGS)
            .doc("", "Restores the connection's initial state."),
        Command::new("quit", -1, quit).flags(RESET_FLAGS).doc("", "Closes the connection."),
    ],
};

fn ping(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let is_subscribed = cx.state.clients[cx.client].flags.contains(ClientFlags::SUBSCRIBED);
    match args {
        // A subscribed RESP2 client expects only messages, so the reply is an array too.
        [_] | [_, _] if is_subscribed && !cx.reply.is_resp3() && cx.origin != Origin::Script => {
            cx.reply.add_array_len(2);
            cx.reply.add_bulk_str("pong");
            Ok(cx.reply.add_bulk(args.get(1).map_or(b"", |message| message.bytes())))
        }
        [_] => Ok(cx.reply.add_raw(b"+PONG\r\n")),
        [_, message] => Ok(cx.reply.add_bulk(message)),
        _ => Err(Error::wrong_arity("ping")),
    }
}

fn echo(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_bulk(&args[1]))
}

/// Parses a database index and checks its range.
pub(crate) fn parse_db_index(cx: &CommandContext<'_>, arg: &Key) -> Result<usize, Error> {
    let number = arg.parse_integer_in_range(i32::MIN.into()..=i32::MAX.into())?;
    usize::try_from(number)
        .ok()
        .filter(|&db| db < cx.keys.databases().len())
        .ok_or(Error::DATABASE_RANGE)
}

/// Refuses a command that needs several databases on a cluster node, which has one.
pub(crate) fn check_standalone(cx: &CommandContext<'_>, command_name: &str) -> Result<(), Error> {
    if cx.state.config.cluster_enabled {
        return Err(format!("ERR {command_name} is not allowed in cluster mode").into());
    }
    Ok(())
}

fn select(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if args[1].parse_integer().is_ok_and(|db| db != 0) {
        check_standalone(cx, "SELECT")?;
    }
    cx.keys.select(parse_db_index(cx, &args[1])?);
    Ok(cx.reply.add_ok())
}

fn auth(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    match args {
        [_, _] if cx.state.acl.default_user().is_nopass() => Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        [_, password] => cx.authenticate(&args[0], DEFAULT_USER, password),
        [_, user, password] => cx.authenticate(&args[0], user, password),
        _ => Err(Error::SYNTAX),
    }?;
    Ok(cx.reply.add_ok())
}

/// Validates a client name or library version, which must not break CLIENT LIST's format.
/// `attribute_name` is used in the error message.
pub(crate) fn parse_client_attribute(
    text: &[u8],
    attribute_name: &[u8],
) -> Result<Box<[u8]>, Error> {
    let message_suffix = b" cannot contain spaces, newlines or special characters.";
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::from_parts(&[b"ERR ", attribute_name, message_suffix]));
    }
    Ok(text.into())
}

fn hello(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let protocol = match args.get(1).map(Arg::parse_integer) {
        None => cx.reply.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(Err(_)) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let mut credentials = None;
    let mut name = None;
    let mut cursor = ArgCursor::new(args.get(2..).unwrap_or_default());
    while let Some(option) = cursor.peek() {
        if let Some([user, password]) = cursor.take_option_values("auth") {
            credentials = Some((user, password));
        } else if let Some(new_name) = cursor.take_option("setname") {
            name = Some(parse_client_attribute(new_name, b"Client names")?);
        } else {
            return Err(Error::from_parts(&[b"ERR Syntax error in HELLO option '", option, b"'"]));
        }
    }
    if let Some((user, password)) = credentials {
        cx.authenticate(&args[0], user, password)?;
    }
    let client = &mut cx.state.clients[cx.client];
    if client.flags.contains(ClientFlags::UNAUTHENTICATED) {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        client.name = name;
    }
    cx.reply.protocol = protocol;
    client.reply.protocol = protocol;

    let reply = &mut *cx.reply;
    reply.add_map_len(7);
    for item in ["server", "redis", "version", REDIS_VERSION, "proto"] {
        reply.add_bulk_str(item);
    }
    reply.add_integer(if reply.is_resp3() { 3 } else { 2 });
    reply.add_bulk_str("id");
    reply.add_integer(cx.client.serial as i64);
    let role = if cx.state.config.replicaof.is_some() { "replica" } else { "master" };
    for item in ["mode", cx.state.config.get_mode_name(), "role", role, "modules"] {
        reply.add_bulk_str(item);
    }
    Ok(reply.add_array_len(0))
}

fn reset(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.reset_client();
    Ok(cx.reply.add_status("RESET"))
}

fn quit(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.state.clients[cx.client].mark_for_close(ClientFlags::CLOSING, "it sent QUIT before them");
    Ok(cx.reply.add_ok())
}
