//! REPLCONF, SYNC and PSYNC, and the DEBUG subcommands for replication.

use crate::client::ClientFlags;
use crate::commands::prelude::*;
use crate::replication::{ReplicaCapabilities, SnapshotFilter};
use crate::resp::encode_request;

/// The maximum length of a host name.
const MAX_HOST_LEN: usize = 255;

pub fn sync(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if cx.state.clients[cx.client].flags.intersects(ClientFlags::REPLICA | ClientFlags::PRIMARY) {
        return Ok(Replied);
    }
    if args.get(3).is_some_and(|option| option.matches_keyword("failover")) {
        accept_failover(cx, &args[1])?;
    }
    if cx.state.replication.is_failing_over() {
        return Err(Error::new("NOMASTERLINK Can't SYNC while failing over"));
    }
    if cx.state.replication.is_link_down() {
        return Err(Error::new("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    if cx.state.must_delay_sync() {
        return Err(Error::new(
            "NOMASTERLINK Can't SYNC yet after a restart that may have lost data",
        ));
    }
    let position = match args {
        // PSYNC's offset is that of the first missing byte, counted from 1.
        [_, id, next, ..] => {
            Some((id.bytes(), next.parse_integer()?.saturating_sub(1).try_into().ok()))
        }
        _ => None,
    };
    let id = cx.client;
    cx.with_replication(|replication, env| replication.add_replica(env, id, position));
    Ok(Replied)
}

/// Handles PSYNC FAILOVER: the former primary asks to become a replica of this server.
fn accept_failover(cx: &mut CommandContext<'_>, id: &Key) -> Result<(), Error> {
    if cx.state.cluster.is_some() {
        return Err(Error::new("ERR PSYNC FAILOVER not allowed in cluster mode."));
    }
    if !cx.state.replication.is_replica() {
        return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
    }
    if !id.matches_keyword(&cx.state.replication.replid().id) {
        return Err(Error::new("ERR PSYNC FAILOVER replid must match my replid."));
    }
    cx.set_primary(None);
    Ok(())
}

pub(crate) fn replconf(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    let replication = &mut cx.state.replication;
    let offset =
        |text: &Key| text.parse_integer().ok().and_then(|offset| u64::try_from(offset).ok());
    // ACK and GETACK get no reply.
    match pairs {
        [[name, applied], rest @ ..] if name.matches_keyword("ack") => {
            let synced = rest.first().filter(|[name, _]| name.matches_keyword("fack"));
            if let Some(applied) = offset(applied)
                && let Some(replica) = replication.replicas.get_mut(cx.client)
            {
                let synced = synced.and_then(|[_, synced]| offset(synced));
                replica.record_ack(applied, synced, cx.state.monotonic_ms);
            }
            return Ok(Replied);
        }
        [[name, _], ..] if name.matches_keyword("getack") => {
            if let Some(link) = replication.link_mut() {
                link.request_ack();
            }
            return Ok(Replied);
        }
        _ => {}
    }
    let capabilities = replication.replicas.capabilities_mut(cx.client);
    pairs.iter().try_for_each(|[name, value]| apply_replconf_option(capabilities, name, value))?;
    Ok(cx.reply.add_ok())
}

fn apply_replconf_option(
    capabilities: &mut ReplicaCapabilities,
    name: &Key,
    value: &Key,
) -> Result<(), Error> {
    match &name.truncate_for_error(32).to_ascii_lowercase()[..] {
        b"listening-port" => capabilities.port = value.parse_integer()?.try_into().unwrap_or(0),
        b"ip-address" if value.len() > MAX_HOST_LEN => {
            let message = "REPLCONF ip-address provided by replica instance is too long";
            return Err(format!("ERR {message}: {} bytes", value.len()).into());
        }
        // The host appears in INFO, so replace the characters that separate its fields.
        b"ip-address" => {
            capabilities.host = String::from_utf8_lossy(value).replace([',', '='], "?")
        }
        b"capa" => {
            capabilities.supports_eof |= value.matches_keyword("eof");
            capabilities.supports_psync2 |= value.matches_keyword("psync2");
        }
        b"rdb-only" => capabilities.is_rdb_only = value.parse_integer_in_range(0..=1)? == 1,
        b"rdb-filter-only" => {
            capabilities.filter = SnapshotFilter::Empty;
            for filter in value.split(|&byte| byte == b' ').filter(|filter| !filter.is_empty()) {
                if !filter.matches_keyword("functions") {
                    return Err(Error::from_parts(&[
                        b"ERR Unsupported rdb-filter-only option: ",
                        filter,
                    ]));
                }
                capabilities.filter = SnapshotFilter::Functions;
            }
        }
        // Optional hints, which are validated and ignored.
        b"rdb-no-compress" | b"rdb-no-checksum" => _ = value.parse_integer_in_range(0..=1)?,
        b"version" => {}
        _ => {
            return Err(Error::from_parts(&[
                b"ERR Unrecognized REPLCONF option: ",
                name.truncate_for_error(128),
            ]));
        }
    }
    Ok(())
}

/// DEBUG CHANGE-REPL-ID.
pub(crate) fn debug_change_repl_id(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    cx.state.replication.reset_replid(&mut cx.state.rng);
    Ok(cx.reply.add_ok())
}

/// DEBUG REPLICATE.
pub(crate) fn debug_replicate(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    cx.state.propagator.replicas.add(cx.keys.selected(), |bytes| encode_request(bytes, &args[2..]));
    Ok(cx.reply.add_ok())
}
