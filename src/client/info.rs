//! Client information for CLIENT LIST and CLIENT INFO.

use std::fmt::{Display, Write};

use super::{Client, ClientFlags, SubscriptionKind, TrackingMode};
use crate::config::Config;
use crate::resp::Reply;

fn format_flags(client: &Client) -> String {
    let tracker = client.tracker.as_deref();
    let letters = [
        ('O', client.flags.contains(ClientFlags::MONITOR)),
        ('S', client.flags.contains(ClientFlags::REPLICA)),
        ('M', client.flags.contains(ClientFlags::PRIMARY)),
        ('P', client.flags.contains(ClientFlags::SUBSCRIBED)),
        ('x', client.flags.contains(ClientFlags::MULTI)),
        ('b', client.is_blocked_or_postponed()),
        ('l', client.flags.contains(ClientFlags::AWAITS_LOCK)),
        ('s', client.flags.contains(ClientFlags::SLICED)),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(|tracker| tracker.is_redirect_broken)),
        ('B', tracker.is_some_and(|tracker| tracker.mode == TrackingMode::Broadcast)),
        ('d', client.transaction.dirty_cas),
        ('c', client.flags.contains(ClientFlags::CLOSING)),
        ('r', client.flags.contains(ClientFlags::READONLY)),
        ('U', client.peer.addresses.is_none()),
        ('e', client.flags.contains(ClientFlags::NO_EVICT)),
        ('T', client.flags.contains(ClientFlags::NO_TOUCH)),
    ];
    let flags: String =
        letters.iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

/// A client's line of CLIENT LIST. `running` is the selected database and the output of a client
/// whose command is running, which are not in `client` until its time slice ends.
pub(crate) fn format_client_info(
    client: &Client,
    running: Option<(usize, &Reply)>,
    config: &Config,
    now_ms: i64,
) -> String {
    let (db, reply) = running.unwrap_or((client.db, &client.reply));
    let idle_ms = if running.is_some() { 0 } else { now_ms - client.stats.last_interaction_ms };
    let stats = &client.stats;
    let queue = &client.transaction.queue;
    let mut line = String::new();
    let mut add = |name: &str, value: &dyn Display| _ = write!(line, "{name}={value} ");
    add("id", &client.id.serial);
    add("addr", &client.peer.remote_address(config));
    add("laddr", &client.peer.local_address(config));
    add("fd", &client.peer.descriptor);
    add("name", &String::from_utf8_lossy(&client.name));
    add("age", &client.age_seconds(now_ms));
    add("idle", &(idle_ms.max(0) / 1000));
    add("flags", &format_flags(client));
    add("db", &db);
    add("sub", &client.subscriptions(SubscriptionKind::Channel).len());
    add("psub", &client.subscriptions(SubscriptionKind::Pattern).len());
    add("ssub", &client.subscriptions(SubscriptionKind::Shard).len());
    add("multi", &if client.flags.contains(ClientFlags::MULTI) { queue.len() as i64 } else { -1 });
    add("watch", &client.transaction.watched_keys.len());
    add("qbuf", &stats.input_len);
    // Spare input capacity is shared, arguments are never copied out of the input, and output
    // is one buffer rather than a list.
    add("qbuf-free", &0);
    add("argv-mem", &0);
    add("multi-mem", &queue.memory_usage());
    add("rbs", &reply.memory_usage());
    add("rbp", &reply.len());
    add("obl", &reply.len());
    add("oll", &0);
    add("omem", &reply.len());
    add("tot-mem", &client.memory_usage());
    add("events", &if reply.is_empty() || running.is_some() { "r" } else { "rw" });
    add("cmd", &client.last_command.map_or("NULL", |entry| entry.name));
    add("user", &String::from_utf8_lossy(client.user_name()));
    add("redir", &client.redirect_id());
    add("resp", &if reply.is_resp3() { 3 } else { 2 });
    add("lib-name", &String::from_utf8_lossy(&client.library_name));
    add("lib-ver", &String::from_utf8_lossy(&client.library_version));
    add("io-thread", &0);
    add("tot-net-in", &stats.bytes_in);
    add("tot-net-out", &stats.bytes_out);
    add("tot-cmds", &stats.commands);
    line.pop();
    line
}
