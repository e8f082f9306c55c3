//! ACL.

use super::admin::subcommand_error;
use super::prelude::*;
use crate::acl::{DEFAULT_USER, Selector, User, format_acl_file, parse_category, read_user_lines};
use crate::config::replace_file;
use crate::engine::{FileKind, Step};
use crate::text::encode_hex;

const CONNECTION_FLAGS: Flags = NOSCRIPT.union(LOADING).union(STALE);
const ADMIN_FLAGS: Flags = CONNECTION_FLAGS.union(ADMIN);
const SENSITIVE_ADMIN_FLAGS: Flags = ADMIN_FLAGS.union(SENSITIVE);

const NO_ACL_FILE: Error = Error::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("acl", "Manages users and what they may do."),
        Command::new("acl|setuser", -3, set_user).flags(SENSITIVE_ADMIN_FLAGS).doc(
            "username [rule [rule ...]]",
            "Creates or changes a user, by all these rules or none.",
        ),
        Command::new("acl|getuser", 3, get_user)
            .flags(SENSITIVE_ADMIN_FLAGS)
            .doc("username", "Describes a user."),
        Command::new("acl|deluser", -3, delete_users)
            .flags(SENSITIVE_ADMIN_FLAGS)
            .doc("username [username ...]", "Removes users, and closes their connections."),
        Command::new("acl|users", 2, |cx, _| list_users(cx, |user| user.name.to_vec()))
            .flags(ADMIN_FLAGS)
            .doc("", "Lists the users' names."),
        Command::new("acl|list", 2, |cx, _| list_users(cx, User::format_line))
            .flags(ADMIN_FLAGS)
            .doc("", "Lists the users, as lines of an ACL file."),
        Command::new("acl|whoami", 2, who_am_i)
            .flags(CONNECTION_FLAGS)
            .doc("", "Returns this connection's user."),
        Command::new("acl|cat", -2, list_category)
            .flags(CONNECTION_FLAGS)
            .doc("[category]", "Lists the categories, or the commands in one."),
        Command::new("acl|genpass", -2, generate_password)
            .flags(CONNECTION_FLAGS)
            .doc("[bits]", "Returns a random password, of 256 bits by default."),
        Command::new("acl|dryrun", -4, dry_run).flags(SENSITIVE_ADMIN_FLAGS).doc(
            "username command [arg [arg ...]]",
            "Says whether a user could run a command, without running it.",
        ),
        Command::new("acl|log", -2, show_log)
            .flags(ADMIN_FLAGS)
            .doc("[count | RESET]", "Returns or clears the latest denials."),
        Command::new("acl|load", 2, load)
            .flags(ADMIN_FLAGS)
            .doc("", "Replaces all users by those of the ACL file, if all of it is valid."),
        Command::new("acl|save", 2, save)
            .flags(ADMIN_FLAGS)
            .doc("", "Writes the users to the ACL file."),
    ],
};

fn add_bulk_array(reply: &mut Reply, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Replied {
    let items: Vec<_> = items.into_iter().collect();
    reply.add_array_len(items.len());
    for item in &items {
        reply.add_bulk(item.as_ref());
    }
    Replied
}

/// The one argument that a subcommand may have.
fn get_optional_argument<'a>(args: Args<'a>) -> Result<Option<&'a Key<'a>>, Error> {
    if args.len() > 3 { Err(subcommand_error(args)) } else { Ok(args.get(2)) }
}

fn set_user(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let table = &cx.state.table;
    let config = &cx.state.config;
    let user = match cx.state.acl.users().get(args[2].bytes()) {
        Some(user) => User::clone(user),
        None => User::new(&args[2], table, config).map_err(|cause| format!("ERR {cause}"))?,
    };
    let user = user.with_rules(&args[3..], table, config).map_err(|error| error.to_error())?;
    cx.state.acl.upsert_user(user);
    cx.update_client_users();
    Ok(cx.reply.add_ok())
}

fn count_selector_fields(selector: &Selector) -> usize {
    3 + usize::from(selector.database_rule().is_some())
}

fn write_selector(reply: &mut Reply, selector: &Selector) {
    for (name, rules) in [
        ("commands", selector.command_rules()),
        ("keys", selector.key_rules()),
        ("channels", selector.channel_rules()),
    ] {
        reply.add_bulk_str(name);
        reply.add_bulk(&rules.join(&b' '));
    }
    if let Some(rule) = selector.database_rule() {
        reply.add_bulk_str("databases");
        reply.add_bulk(rule.trim_prefix(b"resetdbs"));
    }
}

fn get_user(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(user) = cx.state.acl.users().get(args[2].bytes()) else {
        return Ok(cx.reply.add_null());
    };
    let reply = &mut *cx.reply;
    let flags = user.flags();
    reply.add_map_len(3 + count_selector_fields(&user.selectors[0]));
    reply.add_bulk_str("flags");
    reply.add_set_len(flags.len());
    for flag in &flags {
        reply.add_bulk_str(flag);
    }
    reply.add_bulk_str("passwords");
    add_bulk_array(reply, &user.password_hashes);
    write_selector(reply, &user.selectors[0]);
    reply.add_bulk_str("selectors");
    reply.add_array_len(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.add_map_len(count_selector_fields(selector));
        write_selector(reply, selector);
    }
    Ok(Replied)
}

fn delete_users(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if args[2..].iter().any(|name| name.bytes() == DEFAULT_USER) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let count = args[2..].iter().filter(|name| cx.state.acl.remove_user(name)).count();
    cx.update_client_users();
    Ok(cx.reply.add_count(count))
}

fn list_users(cx: &mut CommandContext<'_>, format_user: fn(&User) -> Vec<u8>) -> CommandResult {
    Ok(add_bulk_array(cx.reply, cx.state.acl.users().values().map(|user| format_user(user))))
}

fn who_am_i(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_bulk(cx.state.clients[cx.client].user_name()))
}

fn list_category(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(name) = get_optional_argument(args)? else {
        return Ok(add_bulk_array(
            cx.reply,
            Acl::all().iter_names().map(|(name, _)| name.to_lowercase()),
        ));
    };
    let category = parse_category(name).ok_or_else(|| {
        Error::from_parts(&[b"ERR Unknown category '", name.truncate_for_error(128), b"'"])
    })?;
    let entries = cx.state.table.entries().filter(|entry| entry.acl.contains(category));
    Ok(add_bulk_array(cx.reply, entries.map(|entry| entry.name)))
}

fn generate_password(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let bits @ 1..=4096 = get_optional_argument(args)?.map_or(Ok(256), Arg::parse_integer)? else {
        return Err(Error::new(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to 4096",
        ));
    };
    let mut bytes = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut bytes).map_err(|cause| format!("ERR no source of randomness: {cause}"))?;
    Ok(cx.reply.add_bulk_str(&encode_hex(&bytes)[..(bits as usize).div_ceil(4)]))
}

fn dry_run(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let not_found_error = |kind: &[u8], name: &Key| {
        Error::from_parts(&[
            b"ERR ",
            kind,
            b" '",
            name.truncate_for_error(usize::MAX),
            b"' not found",
        ])
    };
    let user = cx
        .state
        .acl
        .users()
        .get(args[2].bytes())
        .ok_or_else(|| not_found_error(b"User", &args[2]))?;
    let command = &args[3..];
    let entry =
        cx.state.table.find(command).ok_or_else(|| not_found_error(b"Command", &command[0]))?;
    if !entry.accepts_arg_count(command.len()) {
        return Err(Error::wrong_arity(entry.name));
    }
    Ok(match user.check(entry, command, cx.keys.selected()) {
        Ok(()) => cx.reply.add_ok(),
        Err(denial) => cx.reply.add_bulk(&denial.format_verbose(&user.name, entry, command)),
    })
}

fn show_log(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let entries = &mut cx.state.acl.log.entries;
    let reply = &mut *cx.reply;
    let count = match get_optional_argument(args)? {
        Some(word) if word.matches_keyword("reset") => {
            entries.clear();
            return Ok(reply.add_ok());
        }
        count => count.map_or(Ok(10), Arg::parse_integer)?.clamp(0, entries.len() as i64) as usize,
    };
    reply.add_array_len(count);
    for entry in entries.iter().take(count) {
        let event = &entry.event;
        reply.add_map_len(10);
        reply.add_bulk_str("count");
        reply.add_integer(entry.count as i64);
        for (name, text) in [
            ("reason", event.reason.name().as_bytes()),
            ("context", event.context.as_bytes()),
            ("object", &event.object),
            ("username", &event.user_name),
        ] {
            reply.add_bulk_str(name);
            reply.add_bulk(text);
        }
        reply.add_bulk_str("age-seconds");
        reply.add_double((cx.state.clock.unix_time_ms() - entry.updated_ms) as f64 / 1000.0);
        reply.add_bulk_str("client-info");
        reply.add_bulk_str(&entry.client);
        for (name, number) in [
            ("entry-id", entry.id as i64),
            ("timestamp-created", entry.created_ms),
            ("timestamp-last-updated", entry.updated_ms),
        ] {
            reply.add_bulk_str(name);
            reply.add_integer(number);
        }
    }
    Ok(Replied)
}

fn load(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.state.config.acl_path().ok_or(NO_ACL_FILE)?;
    cx.run_file_command(FileKind::Config, |cx| {
        let config = cx.state.config.clone();
        let thread = cx.state.get_file_thread(FileKind::Config);
        Step::after(thread.submit(move || read_user_lines(&config)), |cx, lines| {
            let state = &mut *cx.state;
            let result = lines
                .and_then(|lines| state.acl.replace_users(&lines, &state.table, &state.config));
            result.map_err(|error| {
                format!(
                    "ERR {error}. WARNING: ACL errors detected, no change to the previously \
                     active ACL rules was performed"
                )
            })?;
            cx.update_client_users();
            Ok(None)
        })
    })
}

fn save(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    const SAVE_FAILED: Error = Error::new(
        "ERR There was an error trying to save the ACLs. Please check the server logs for more \
         information",
    );
    let path = cx.state.config.acl_path().ok_or(NO_ACL_FILE)?;
    cx.run_file_command(FileKind::Config, |cx| {
        let text = format_acl_file(cx.state.acl.users());
        let task = cx.state.get_file_thread(FileKind::Config).submit(move || {
            replace_file(&path, &text, None).inspect_err(|cause| {
                log::warn!("Could not save the users to {}: {cause}", path.display());
            })
        });
        Step::after(task, |_, result| result.map(|()| None).or(Err(SAVE_FAILED)))
    })
}
