//! REPLICAOF, FAILOVER and ROLE.

use crate::client::ClientFlags;
use crate::commands::prelude::*;
use crate::config::{OomScoreMode, PrimaryAddress};
use crate::engine::FileKind;
use crate::replication::Failover;

pub(crate) fn replicaof(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if cx.state.cluster.is_some() {
        return Err(Error::new("ERR REPLICAOF not allowed in cluster mode."));
    }
    if cx.state.replication.is_failing_over() {
        return Err(Error::new("ERR REPLICAOF not allowed while failing over."));
    }
    if args[1].matches_keyword("no") && args[2].matches_keyword("one") {
        if cx.state.replication.is_inconsistent() {
            return Err(Error::new(
                "ERR The data set is incomplete until a full sync. Restart the server to load the \
                 last saved one, or promote it as it is with FAILOVER FORCE.",
            ));
        }
        if cx.state.replication.is_replica() {
            cx.set_primary(None);
        }
        return reply_after_role_change(cx);
    }
    if cx.state.clients[cx.client].flags.contains(ClientFlags::REPLICA) {
        return Err(Error::new("ERR Command is not valid when client is a replica."));
    }
    let port = args[2].parse_integer().ok().and_then(|port| u16::try_from(port).ok());
    let port = port.ok_or(Error::new("ERR Invalid master port"))?;
    let host = String::from_utf8_lossy(&args[1]).into_owned();
    let is_same = |old: &PrimaryAddress| old.host.eq_ignore_ascii_case(&host) && old.port == port;
    if cx.state.config.replicaof.as_ref().is_some_and(is_same) {
        return Ok(cx.reply.add_status("OK Already connected to specified master"));
    }
    cx.set_primary(Some(PrimaryAddress { host, port }));
    reply_after_role_change(cx)
}

/// Replies OK once the OOM score of the new role has been set.
fn reply_after_role_change(cx: &mut CommandContext<'_>) -> CommandResult {
    if cx.state.config.oom_score_adj == OomScoreMode::No || !cx.may_block() {
        return Ok(cx.reply.add_ok());
    }
    cx.run_file_command(FileKind::Config, |_| Ok(None))
}

pub(crate) fn failover(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if cx.state.cluster.is_some() {
        return Err(Error::new(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    if args.len() == 2 && args[1].matches_keyword("abort") {
        if !cx.state.replication.is_failing_over() {
            return Err(Error::new("ERR No failover in progress."));
        }
        cx.abort_failover("a client aborted it");
        return Ok(cx.reply.add_ok());
    }
    if args.len() == 2 && args[1].matches_keyword("force") && cx.state.replication.is_inconsistent()
    {
        log::warn!("FAILOVER FORCE: promoting a replica whose data set is incomplete");
        cx.set_primary(None);
        return Ok(cx.reply.add_ok());
    }
    let failover = parse_failover(&args[1..], cx.state.monotonic_ms)?;
    let replication = &cx.state.replication;
    let target = (failover.target.as_ref())
        .map(|target| replication.replicas.iter().find(|replica| replica.address() == *target));
    Err(Error::new(match target {
        _ if replication.is_failing_over() => "ERR FAILOVER already in progress.",
        _ if replication.is_replica() => "ERR FAILOVER is not valid when server is a replica.",
        _ if replication.replicas.is_empty() => "ERR FAILOVER requires connected replicas.",
        _ if failover.is_forced && (failover.deadline_ms.is_none() || target.is_none()) => {
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
        }
        Some(None) => "ERR FAILOVER target HOST and PORT is not a replica.",
        Some(Some(replica)) if !replica.is_online() => "ERR FAILOVER target replica is not online.",
        _ => {
            cx.begin_failover(failover);
            return Ok(cx.reply.add_ok());
        }
    }))
}

fn parse_failover(mut options: Args<'_>, now_ms: i64) -> Result<Failover, Error> {
    let mut failover = Failover { target: None, deadline_ms: None, is_forced: false };
    loop {
        options = match options {
            [] => return Ok(failover),
            [name, timeout, rest @ ..]
                if name.matches_keyword("timeout") && failover.deadline_ms.is_none() =>
            {
                let timeout_ms @ 1.. = timeout.parse_integer()? else {
                    return Err(Error::new("ERR FAILOVER timeout must be greater than 0"));
                };
                failover.deadline_ms = Some(now_ms.saturating_add(timeout_ms));
                rest
            }
            [name, host, port, rest @ ..]
                if name.matches_keyword("to") && failover.target.is_none() =>
            {
                // An out-of-range port becomes 0, on which no replica listens.
                let port = port.parse_integer()?.try_into().unwrap_or(0);
                let host = String::from_utf8_lossy(host).into();
                failover.target = Some(PrimaryAddress { host, port });
                rest
            }
            [name, rest @ ..] if name.matches_keyword("force") && !failover.is_forced => {
                failover.is_forced = true;
                rest
            }
            _ => return Err(Error::SYNTAX),
        }
    }
}

pub fn role(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let offset = cx.state.flush_to_backlog() as i64;
    let (replication, reply) = (&cx.state.replication, &mut *cx.reply);
    if let (Some(link), Some(primary)) = (replication.link(), &cx.state.config.replicaof) {
        reply.add_array_len(5);
        reply.add_bulk_str("slave");
        reply.add_bulk_str(&primary.host);
        reply.add_integer(primary.port.into());
        reply.add_bulk_str(link.get_state_name());
        return Ok(reply.add_integer(if link.is_up() { offset } else { -1 }));
    }
    let online = || replication.replicas.iter().filter(|replica| replica.is_online());
    reply.add_array_len(3);
    reply.add_bulk_str("master");
    reply.add_integer(offset);
    reply.add_array_len(online().count());
    for replica in online() {
        reply.add_array_len(3);
        reply.add_bulk_str(&replica.capabilities.host);
        reply.add_bulk_value(IntOrBytes::Int(replica.capabilities.port.into()));
        reply.add_bulk_value(IntOrBytes::Int(replica.ack_offset as i64));
    }
    Ok(Replied)
}
