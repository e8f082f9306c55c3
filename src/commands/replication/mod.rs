//! Replication commands: role changes, the sync protocol, WAIT and WAITAOF.

mod role;
mod sync;

pub(crate) use sync::{debug_change_repl_id, debug_replicate};

use super::prelude::*;
use crate::replication::WaitTarget;

const ADMIN_FLAGS: Flags = ADMIN.union(NOSCRIPT).union(STALE);
const ROLE_CHANGE_FLAGS: Flags = ADMIN_FLAGS.union(NO_ASYNC_LOADING).union(AWAITS_WRITES);
const SYNC_FLAGS: Flags = ADMIN.union(NOSCRIPT).union(NO_ASYNC_LOADING).union(NO_MULTI);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::new("replicaof", 3, role::replicaof).flags(ROLE_CHANGE_FLAGS).doc(
            "<host port | NO ONE>",
            "Replicates another server, or stops and becomes a primary.",
        ),
        Command::new("slaveof", 3, role::replicaof)
            .flags(ROLE_CHANGE_FLAGS)
            .doc("<host port | NO ONE>", "The older name of REPLICAOF."),
        Command::new("role", 1, role::role)
            .flags(NOSCRIPT.union(LOADING).union(STALE).union(FAST))
            .acl(Acl::ADMIN.union(Acl::DANGEROUS))
            .doc("", "Returns the replication role and offset."),
        Command::new("failover", -1, role::failover).flags(ADMIN_FLAGS.union(AWAITS_WRITES)).doc(
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Swaps roles with a replica, once that has every write.",
        ),
        Command::new("sync", 1, sync::sync)
            .flags(SYNC_FLAGS)
            .doc("", "Sends a snapshot, and then every write."),
        Command::new("psync", -3, sync::sync).flags(SYNC_FLAGS).doc(
            "replicationid offset",
            "Streams writes from a replication offset, with a full sync if the backlog lacks it.",
        ),
        Command::new("replconf", -1, sync::replconf)
            .flags(ADMIN_FLAGS.union(LOADING).union(ALLOW_BUSY))
            .flags(REPLAYABLE)
            .doc(
                "",
                "Exchanges replication settings and offsets between a replica and its primary.",
            ),
    ],
};

pub(crate) const WAIT_COMMANDS: CommandGroup = CommandGroup {
    name: "generic",
    acl: Acl::CONNECTION,
    commands: &[
        Command::new("wait", 3, wait)
            .flags(BLOCKING)
            .doc("numreplicas timeout", "Waits until replicas have applied the writes so far."),
        Command::new("waitaof", 4, waitaof).flags(BLOCKING).doc(
            "numlocal numreplicas timeout",
            "Waits until the writes so far are on the disk, here and at replicas.",
        ),
    ],
};

fn wait(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    if cx.state.replication.is_replica() {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 \
             if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let replicas = args[1].parse_integer()?;
    let deadline_ms = cx.parse_timeout_ms(&args[2])?;
    cx.wait_for_acks(WaitTarget::Applied { replicas }, deadline_ms)
}

fn waitaof(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let local = args[1].parse_integer_in_range(0..=1)?;
    let replicas = args[2].parse_count(0, Error::NOT_POSITIVE)? as i64;
    let deadline_ms = cx.parse_timeout_ms(&args[3])?;
    if cx.state.replication.is_replica() {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    }
    if local > 0 && !cx.state.config.appendonly {
        return Err(Error::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    cx.wait_for_acks(WaitTarget::Synced { local, replicas }, deadline_ms)
}
