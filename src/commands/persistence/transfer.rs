//! DUMP and RESTORE: one value in RDB format.

use std::ops::Deref;

use super::migrate;
use crate::command_table::{BeginSearch, FindKeys};
use crate::commands::prelude::*;
use crate::config::Config;
use crate::os::budget::Budget;
use crate::persistence::rdb_file::{Payload, PayloadChunks};
use crate::values::LoadContext;

const RESTORE_SYNTAX: &str =
    "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";
const RESTORE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::OW_UPDATE)];

pub(crate) const DUMP_COMMANDS: CommandGroup = CommandGroup {
    name: "generic",
    acl: Acl::KEYSPACE,
    commands: &[
        Command::new("dump", 2, |cx, args| cx.run_task(args, dump)).flags(READONLY).keys(READ_KEY_SPECS)
            .doc("key", "Returns a key's value in the form that RESTORE takes."),
        Command::new("restore", -4, |cx, args| cx.run_task(args, restore)).flags(WRITE.union(DENYOOM)).acl(Acl::DANGEROUS)
            .keys(RESTORE_KEY_SPECS).doc(RESTORE_SYNTAX, "Makes a key from what DUMP returned."),
        Command::new("restore-asking", -4, |cx, args| cx.run_task(args, restore)).flags(WRITE.union(DENYOOM).union(ASKING)).acl(Acl::DANGEROUS)
            .keys(RESTORE_KEY_SPECS).doc(RESTORE_SYNTAX, "RESTORE, as the nodes of a Redis cluster send it."),
        Command::new("migrate", -6, |cx, args| cx.run_task(args, migrate::migrate)).flags(WRITE.union(WRITES_AT_END).union(AWAITS_PEER).union(MOVES_KEYS)).acl(Acl::DANGEROUS)
            .keys(&[
                KeySpec::at(3, Access::RW_ACCESS_DELETE),
                KeySpec {
                    begin_search: BeginSearch::Keyword("KEYS", -2),
                    find_keys: FindKeys::Range { last: -1, step: 1, limit: 0 },
                    access: Access::RW_ACCESS_DELETE.union(Access::INCOMPLETE),
                },
            ])
            .key_finder(migrate::find_keys)
            .flags(NO_REPLAY)
            .secrets(SecretArgs::AfterKeywords { first: 6, keywords: &[("auth", 1), ("auth2", 2)] })
            .doc(
                "host port key destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
                "Moves keys to another server, in one step as clients see it.",
            ),
    ],
};

async fn dump(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let Some(entry) = task.lookup_read(&args[1]) else { return Ok(task.reply().add_null()) };
    let compress = task.config().rdbcompression;
    let payload = PayloadChunks::serialize(entry, compress, task.budget()).await;
    let mut reply = task.reply();
    reply.add_bulk_len(payload.count_bytes());
    for chunk in payload.into_chunks() {
        reply.add_raw_block(chunk);
    }
    Ok(reply.add_raw(b"\r\n"))
}

impl LoadContext for Task<'_> {
    fn get_budget(&self) -> &Budget {
        self.budget()
    }

    fn get_config(&self) -> impl Deref<Target = Config> {
        self.config()
    }
}

#[derive(Default)]
struct Options {
    replace: bool,
    is_absolute_ttl: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: Args<'_>) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut args = ArgCursor::new(args);
        while let Some(option) = args.next_arg() {
            if option.matches_keyword("replace") {
                options.replace = true;
            } else if option.matches_keyword("absttl") {
                options.is_absolute_ttl = true;
            } else if option.matches_keyword("idletime") && options.frequency.is_none() {
                let seconds = args.next_value()?.parse_integer()?.try_into();
                options.idle_seconds =
                    Some(seconds.or(Err(Error::new("ERR Invalid IDLETIME value, must be >= 0")))?);
            } else if option.matches_keyword("freq") && options.idle_seconds.is_none() {
                let count = args.next_value()?.parse_integer()?.try_into();
                options.frequency = Some(
                    count.or(Err(Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255")))?,
                );
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }
}

async fn restore(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let cx = task.context();
    let (key, options) = (&args[1], Options::parse(&args[4..])?);
    if !options.replace && cx.keys.lookup_write(key).get().is_some() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let expire_ms = match args[2].parse_integer()? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        expire_ms if options.is_absolute_ttl => Some(expire_ms),
        ttl => Some(ttl.saturating_add(cx.keys.now_ms())),
    };
    let value_types = cx.keys.value_types().clone();
    let payload = Payload::parse_in_steps(&args[3], task.budget())
        .await
        .ok_or(Error::new("ERR DUMP payload version or checksum are wrong"))?;
    let entry = payload
        .into_entry(key, expire_ms, &value_types, task)
        .await
        .ok_or(Error::new("ERR Bad data format"))?;

    let cx = task.context();
    if expire_ms.is_some_and(|expire_ms| cx.keys.is_already_expired(expire_ms)) {
        cx.keys.free_entry(entry);
        if cx.keys.delete(key) {
            cx.propagate_as_deletion(key);
        }
        return Ok(cx.reply.add_ok());
    }
    let access = cx.keys.access_clock();
    let clock = if cx.state.config.maxmemory_policy.is_lfu() {
        options.frequency.map(|count| access.with_frequency(count))
    } else {
        options.idle_seconds.map(|seconds| access.with_idle_seconds(seconds))
    };
    let clock = clock.unwrap_or(access.initial_clock());
    let mut write = cx.keys.lookup_write(key);
    write.put(entry);
    write.set_clock(clock);
    write.commit(Event::generic("restore"));
    if let Some(expire_ms) = expire_ms
        && !options.is_absolute_ttl
    {
        let (mut command, mut digits): (Vec<&[u8]>, _) =
            (args.iter().map(Key::bytes).collect(), IntBuffer::new());
        command[2] = expire_ms.format_into(&mut digits).as_bytes();
        command.push(b"ABSTTL");
        cx.state.propagator.propagate_as(&command);
    }
    Ok(cx.reply.add_ok())
}
