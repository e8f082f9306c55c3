//! INFO replication. Sentinel reads these lines, so their names and order are Redis's.

use super::InfoWriter;
use crate::commands::prelude::*;
use crate::config::Config;
use crate::replication::PrimaryLink;

pub(crate) fn write_replication(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let offset = cx.state.flush_to_backlog();
    let now_ms = cx.state.monotonic_ms;
    let replication = &cx.state.replication;
    let config = &cx.state.config;
    report.add_field("role", if replication.is_replica() { "slave" } else { "master" });
    if let Some(link) = replication.link() {
        let read_offset = offset + replication.get_sliced_request_len() + link.unapplied_bytes();
        write_primary_link(link, offset, read_offset, config, now_ms, report);
        // Sentinel never promotes a replica with priority 0.
        let priority = if replication.is_inconsistent() { 0 } else { config.replica_priority };
        report.add_field("slave_priority", priority);
        report.add_flag("slave_read_only", config.replica_read_only);
        report.add_flag("replica_announced", config.replica_announced);
    }
    report.add_field("connected_slaves", replication.replicas.len());
    if let Some(good) = replication.replicas.count_good(config, now_ms) {
        report.add_field("min_slaves_good_slaves", good);
    }
    for (index, replica) in replication.replicas.iter().enumerate() {
        let host = &replica.capabilities.host;
        let port = replica.capabilities.port;
        let state = replica.get_state_name();
        let applied = replica.ack_offset;
        let lag = if replica.is_online() { replica.lag_seconds(now_ms) } else { 0 };
        report.add_field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={applied},lag={lag}"),
        );
    }
    let failover = if !replication.is_failing_over() {
        "no-failover"
    } else if replication.is_replica() {
        "failover-in-progress"
    } else {
        "waiting-for-sync"
    };
    report.add_field("master_failover_state", failover);
    let previous_id = replication.replid().previous.as_ref();
    let backlog = &replication.backlog;
    report.add_field("master_replid", &replication.replid().id);
    report
        .add_field("master_replid2", format_args!("{:0>40}", previous_id.map_or("", |(id, _)| id)));
    report.add_field("master_repl_offset", offset);
    report.add_field("second_repl_offset", previous_id.map_or(-1, |(_, end)| *end as i64 + 1));
    report.add_flag("repl_backlog_active", backlog.is_active());
    report.add_field("repl_backlog_size", config.repl_backlog_size);
    let first = if backlog.is_active() { backlog.start() + 1 } else { 0 };
    report.add_field("repl_backlog_first_byte_offset", first);
    report.add_field("repl_backlog_histlen", backlog.end() - backlog.start());
}

fn write_primary_link(
    link: &PrimaryLink,
    offset: u64,
    read_offset: u64,
    config: &Config,
    now_ms: i64,
    report: &mut InfoWriter,
) {
    let seconds_since = |then_ms: i64| (now_ms - then_ms).max(0) / 1000;
    if let Some(primary) = &config.replicaof {
        report.add_field("master_host", &primary.host);
        report.add_field("master_port", primary.port);
    }
    report.add_field("master_link_status", if link.is_up() { "up" } else { "down" });
    let idle_seconds = seconds_since(link.last_io_ms);
    report.add_field("master_last_io_seconds_ago", if link.is_up() { idle_seconds } else { -1 });
    report.add_flag("master_sync_in_progress", link.is_syncing());
    report.add_field("slave_read_repl_offset", read_offset);
    report.add_field("slave_repl_offset", offset);
    if let Some(bytes) = link.received_bytes() {
        report.add_field("master_sync_read_bytes", bytes);
        report.add_field("master_sync_last_io_seconds_ago", idle_seconds);
    }
    if !link.is_up() {
        report.add_field(
            "master_link_down_since_seconds",
            link.down_since_ms.map_or(-1, seconds_since),
        );
        if let Some(reason) = &link.down_reason {
            report.add_field("master_link_down_reason", reason);
        }
        if let Some(retry_time_ms) = link.get_retry_time_ms() {
            report.add_field("master_link_retry_in_ms", (retry_time_ms - now_ms).max(0));
        }
    }
    if let Some(command) = &link.failed_command {
        report.add_field("master_last_failed_command", command);
    }
}
