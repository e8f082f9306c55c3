//! MIGRATE: RESTORE on another server, and then DEL here.

use std::time::{Duration, Instant};

use crate::commands::prelude::*;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::os::outgoing::IoWait;
use crate::persistence::rdb_file::PayloadChunks;
use crate::persistence::{MigrateConnection, MigrateTarget};
use crate::resp::encode::{write_bulk, write_header};
use crate::resp::encode_request;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// A longer timeout could overflow a deadline.
const MAX_TIMEOUT: Duration = Duration::from_hours(24 * 365);
/// RESTORE requests are sent once this many bytes of them are ready.
const MIN_SEND_LEN: usize = 64 << 10;
/// The AOF is polled, since inside EXEC or a script there is no event loop to wake.
const AOF_POLL_INTERVAL: Duration = Duration::from_millis(1);
const AOF_TIMEOUT: Error =
    Error::new("IOERR timeout waiting for the keys to be written to the AOF");
const CANNOT_CONNECT: Error = Error::new("IOERR error or timeout connecting to the client");
const CANNOT_WRITE: Error = Error::new("IOERR error or timeout writing to target instance");
const CANNOT_READ: Error = Error::new("IOERR error or timeout reading to target instance");

struct Options<'a> {
    copy: bool,
    replace: bool,
    credentials: Args<'a>,
    /// The index range of the keys in the arguments.
    keys: std::ops::Range<usize>,
}

impl<'a> Options<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let mut options = Self { copy: false, replace: false, credentials: &[], keys: 3..4 };
        let mut remaining = ArgCursor::new(&args[6..]);
        while let Some(option) = remaining.next_arg() {
            if option.matches_keyword("copy") {
                options.copy = true;
            } else if option.matches_keyword("replace") {
                options.replace = true;
            } else if option.matches_keyword("auth") || option.matches_keyword("auth2") {
                let count = if option.matches_keyword("auth") { 1 } else { 2 };
                options.credentials = remaining.next_args(count).ok_or(Error::SYNTAX)?;
            } else if !option.matches_keyword("keys") {
                return Err(Error::SYNTAX);
            } else if args[3].is_empty() {
                options.keys = args.len() - remaining.remaining().len()..args.len();
                break;
            } else {
                return Err(Error::new(
                    "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                ));
            }
        }
        Ok(options)
    }
}

pub fn find_keys(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    let keys = Options::parse(args).map_or(3..4, |options| options.keys);
    for index in keys {
        on_key(index, Access::RW_ACCESS_DELETE);
    }
}

pub(crate) async fn migrate(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let options = Options::parse(args)?;
    let timeout = match args[5].parse_integer()? {
        ..=0 => DEFAULT_TIMEOUT,
        milliseconds => Duration::from_millis(milliseconds as u64).min(MAX_TIMEOUT),
    };
    args[4].parse_integer()?;
    let keys: Vec<&Key> =
        args[options.keys.clone()].iter().filter(|key| task.lookup_read(key).is_some()).collect();
    if keys.is_empty() {
        return Ok(task.reply().add_status("NOKEY"));
    }
    // Nothing that has been sent could be restarted.
    task.budget().yield_now().await;
    wait_for_aof(task, &keys, timeout).await?;
    let mut connection = connect(task, args, timeout).await.ok_or(CANNOT_CONNECT)?;

    // Wait for these replies before sending keys, or a failed SELECT would put the keys in the
    // wrong database.
    let auth = [&[Key::new(b"AUTH")], options.credentials].concat();
    let select = [Key::new(b"SELECT"), args[4].clone()];
    for request in [&auth[..], &select].into_iter().filter(|request| request.len() > 1) {
        let mut bytes = Vec::new();
        encode_request(&mut bytes, request);
        connection.send(&bytes, task.budget()).await.or(Err(CANNOT_WRITE))?;
        read_reply(&mut connection, task.budget()).await??;
    }
    send_restore_requests(task, &mut connection, &keys, options.replace).await?;

    let (mut restored_keys, mut target_error, mut read_error) = (Vec::new(), None, None);
    for key in keys {
        match read_reply(&mut connection, task.budget()).await {
            Ok(Ok(())) => restored_keys.push(key),
            Ok(Err(error)) => _ = target_error.get_or_insert(error),
            Err(error) => {
                read_error = Some(error);
                break;
            }
        }
        task.checkpoint(1).await;
    }
    let cx = task.context();
    if !options.copy {
        delete_keys(cx, &restored_keys);
    }
    if let Some(error) = read_error {
        return Err(error);
    }
    cx.state.persistence.migrate_connections.store(connection, cx.state.monotonic_ms);
    target_error.map_or_else(|| Ok(cx.reply.add_ok()), Err)
}

/// Waits until the AOF has the last change to each of `keys`, so that the target gets no value that
/// a crash could lose.
async fn wait_for_aof(
    task: &mut Task<'_>,
    keys: &[&Key<'_>],
    timeout: Duration,
) -> Result<(), Error> {
    let Some(position) = task.context().find_unwritten_position(keys) else { return Ok(()) };
    let started = Instant::now();
    while !task.context().poll_aof_position(position) {
        if started.elapsed() >= timeout {
            return Err(AOF_TIMEOUT);
        }
        let deadline = Instant::now() + AOF_POLL_INTERVAL;
        task.budget().wait_for_io(IoWait { socket: None, deadline }).await;
    }
    Ok(())
}

async fn connect(
    task: &mut Task<'_>,
    args: Args<'_>,
    timeout: Duration,
) -> Option<MigrateConnection> {
    let cx = task.context();
    let target = MigrateTarget {
        host: String::from_utf8_lossy(&args[1]).into_owned(),
        port: args[2].parse_integer().ok()?.try_into().ok()?,
        is_tls: cx.state.config.tls_cluster,
    };
    let cache = &mut cx.state.persistence.migrate_connections;
    if let Some(connection) = cache.take(&target, timeout) {
        return Some(connection);
    }
    let tls_session = if target.is_tls {
        Some(cx.event_loop.get_tls_context()?.create_outgoing(&target.host).ok()?)
    } else {
        None
    };
    let addresses = cache.start_lookup(&target);
    let source = cx.state.config.bind_source_addr.clone();
    MigrateConnection::connect(target, addresses, source, tls_session, timeout, task.budget())
        .await
        .ok()
}

/// The outer error is a connection failure; the inner one is the target's error reply.
async fn read_reply(
    connection: &mut MigrateConnection,
    budget: &Budget,
) -> Result<Result<(), Error>, Error> {
    let target_error = connection.read_error_reply(budget).await.or(Err(CANNOT_READ))?;
    Ok(target_error.map_or(Ok(()), |text| {
        Err(format!("ERR Target instance replied with error: {text}").into())
    }))
}

async fn send_restore_requests(
    task: &mut Task<'_>,
    connection: &mut MigrateConnection,
    keys: &[&Key<'_>],
    replace: bool,
) -> Result<(), Error> {
    let now_ms = task.context().keys.now_ms();
    // The target does not yet own the slot that it is importing.
    let command_name = if task.config().cluster_enabled { "RESTORE-ASKING" } else { "RESTORE" };
    let (mut requests, mut digits) = (Vec::new(), IntBuffer::new());
    for key in keys {
        let entry = task.peek(key).expect("the key is locked, and the command's time is frozen");
        let ttl = entry.expire_ms().map_or(0, |expire_ms| (expire_ms - now_ms).max(1));
        let compress = task.config().rdbcompression;
        let payload = PayloadChunks::serialize(entry, compress, task.budget()).await;
        write_header(&mut requests, b'*', 4 + i64::from(replace));
        for arg in [command_name.as_bytes(), key, ttl.format_into(&mut digits).as_bytes()] {
            write_bulk(&mut requests, arg);
        }
        write_header(&mut requests, b'$', payload.count_bytes() as i64);
        for chunk in payload.into_chunks() {
            requests.extend_from_slice(&chunk);
            task.checkpoint(8 + chunk.len() / BYTES_PER_COST_UNIT * 16).await;
            if requests.len() >= MIN_SEND_LEN {
                connection.send(&requests, task.budget()).await.or(Err(CANNOT_WRITE))?;
                requests.clear();
            }
        }
        requests.extend_from_slice(b"\r\n");
        if replace {
            write_bulk(&mut requests, b"REPLACE");
        }
    }
    connection.send(&requests, task.budget()).await.or(Err(CANNOT_WRITE))
}

fn delete_keys(cx: &mut CommandContext<'_>, keys: &[&Key<'_>]) {
    let mut command = vec![&b"DEL"[..]];
    command.extend(keys.iter().filter(|key| cx.keys.delete(key)).map(|key| key.bytes()));
    if command.len() > 1 {
        cx.state.propagator.propagate_as(&command);
    }
}
