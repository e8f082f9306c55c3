//! Progress: once faults stop, every client is answered, every job ends and every replica catches up.

use crate::cluster::{Cluster, TICK_MS};
use crate::info::Info;
use crate::node::User;
use crate::plan::{Action, CrashKind, DiskState};
use crate::request::{ReplyCheck, Request};
use crate::violation::violate;

/// `repl-timeout`, then the longest delay between full syncs, and some time to spare.
const TIMEOUT_MS: i64 = 150_000;

/// Longer than the timeout of any WAIT, FAILOVER or SHUTDOWN of the workload.
const PENDING_OPERATION_MS: i64 = 1600;

pub fn check_progress(cluster: &mut Cluster<'_>) {
    stop_faults(cluster);
    // A client's requests are executed even if it does not read its replies.
    wait_until_idle(cluster);
    for client in 0..cluster.environment.settings.client_count {
        cluster.run_action(&Action::SetReading { client, is_reading: true });
    }
    wait_until_idle(cluster);
    check_clean_restart(cluster);
    for node in 0..cluster.nodes.len() {
        cluster.nodes[node].compare_data(&mut cluster.environment);
    }
    // Every run ends with a check of what each node's files hold.
    for node in 0..cluster.nodes.len() {
        cluster.run_action(&Action::Crash { node, kind: CrashKind::PowerLoss, delay_calls: None });
        cluster.run_action(&Action::Start { node });
    }
}

/// After a clean restart of any one node, every replica catches up with a partial resync.
fn check_clean_restart(cluster: &mut Cluster<'_>) {
    let settings = &cluster.environment.settings;
    if settings.node_count == 1 || settings.aof.is_none() && !settings.has_save_points {
        return;
    }
    let node = cluster.environment.rng.usize(..settings.node_count);
    let primary_index = cluster.primary_index;
    let count_full_syncs = |cluster: &mut Cluster<'_>| {
        let reply = cluster.nodes[primary_index].server.process.call(&["INFO", "stats"]);
        Info(reply.to_text()).get_number("sync_full")
    };
    let expected_count = if node == primary_index { 0 } else { count_full_syncs(cluster) };
    cluster.run_action(&Action::Operate { node: Some(node), request: Request::parse("SHUTDOWN") });
    if cluster.nodes[node].is_up {
        cluster.advance_time(PENDING_OPERATION_MS);
    }
    if cluster.nodes[node].is_up {
        violate!(Progress, "node {node} does not shut down");
    }
    cluster.run_action(&Action::Start { node });
    cluster.advance_time(TICK_MS);
    wait_until_idle(cluster);
    if count_full_syncs(cluster) != expected_count {
        violate!(Progress, "a clean restart of node {node} caused a full sync");
    }
}

fn stop_faults(cluster: &mut Cluster<'_>) {
    let node_count = cluster.nodes.len();
    for node in 0..node_count {
        cluster.nodes[node].cancel_scheduled_crash();
        cluster.nodes[node].corrupts_snapshot = false;
        cluster.run_action(&Action::SetPartitioned { node, is_partitioned: false });
        cluster.run_action(&Action::SetBandwidth { node, max_read_len: usize::MAX });
        cluster.run_action(&Action::SetDisk { node, state: DiskState::Healthy });
        for line in ["CONFIG SET min-replicas-to-write 0", "FAILOVER ABORT"] {
            cluster
                .run_action(&Action::Operate { node: Some(node), request: Request::parse(line) });
        }
    }
    cluster.advance_time(PENDING_OPERATION_MS);
    for node in 0..node_count {
        cluster.run_action(&Action::Start { node });
    }
    cluster.run_action(&Action::Promote { node: cluster.primary_index });
    for node in 0..node_count {
        cluster.run_action(&Action::Follow { node, target: None });
    }
}

fn wait_until_idle(cluster: &mut Cluster<'_>) {
    let deadline_ms = cluster.environment.now_ms + TIMEOUT_MS;
    loop {
        cluster.advance_time(TICK_MS);
        disconnect_blocked_clients(cluster);
        let Some(pending) = find_pending_work(cluster) else { return };
        if cluster.environment.now_ms > deadline_ms {
            violate!(Progress, "{pending}, {TIMEOUT_MS} ms after the last fault");
        }
    }
}

/// A client that waits for a key may wait forever. On a primary, the reference engine has already
/// confirmed that it should be blocked.
fn disconnect_blocked_clients(cluster: &mut Cluster<'_>) {
    for client in 0..cluster.environment.settings.client_count {
        let user = cluster.find_user(client).filter(|user| !user.is_waiting_for_flush());
        let request = user.and_then(|user| user.unanswered.front());
        if request.is_some_and(|request| request.check != ReplyCheck::Acknowledgements) {
            cluster.run_action(&Action::Disconnect { client });
        }
    }
}

fn find_pending_work(cluster: &Cluster<'_>) -> Option<String> {
    let primary_offset = cluster.nodes[cluster.primary_index].server.info.get_offset();
    for node in &cluster.nodes {
        let info = &node.server.info;
        let has_save_points = cluster.environment.settings.has_save_points;
        let pending = if node.server.users.iter().any(User::is_waiting) {
            "has a client without its replies"
        } else if !node.server.sliced.is_empty() {
            "has a sliced command that has not ended"
        } else if info.has_running_job() || info.is_set("aof_rewrite_scheduled") {
            "has a job that has not ended"
        } else if !info.is_set("aof_last_write_status") {
            "cannot write its AOF"
        } else if has_save_points && !info.is_set("rdb_last_bgsave_status") {
            "has not saved a snapshot"
        } else if node.index == cluster.primary_index {
            continue;
        } else if !info.is_set("master_link_status") || info.get_offset() != primary_offset {
            "has not caught up"
        } else {
            continue;
        };
        return Some(format!(
            "node {} {pending} {}",
            node.index,
            info.get_text("master_link_down_reason")
        ));
    }
    None
}
