//! The options that the state machine reads, copied from the configuration when that changes.

use super::node::Ports;
use crate::config::Config;

/// Durations are capped at about two years, so that sums and multiples of them cannot overflow.
const MAX_DURATION_MS: i64 = 1 << 36;

#[derive(Default)]
pub(super) struct Options {
    pub node_timeout_ms: i64,
    pub ping_interval_ms: i64,
    pub requires_full_coverage: bool,
    pub forbids_failover: bool,
    /// The time without its primary beyond which a replica is not promoted automatically.
    pub max_data_age_ms: Option<i64>,
    pub allows_replica_migration: bool,
    pub migration_barrier: usize,
    /// 0 means no limit.
    pub max_unsent_bytes: usize,
    /// The limit on a published channel name and payload together.
    pub max_published_len: usize,
    pub is_bus_tls: bool,
    pub is_replication_tls: bool,
    pub announced_ip: String,
    pub announced_ports: Ports,
}

impl Options {
    /// `bus_port` is the port that the bus listens on.
    pub fn new(config: &Config, bus_port: u16) -> Self {
        let node_timeout_ms = config.cluster_node_timeout.min(MAX_DURATION_MS);
        let ping_interval_ms = match config.cluster_ping_interval {
            0 => node_timeout_ms / 2,
            interval_ms => interval_ms,
        };
        // An idle primary is silent between its pings, and its failure takes a timeout to detect.
        let max_data_age_ms = match config.cluster_replica_validity_factor {
            0 => None,
            factor => Some(
                node_timeout_ms.saturating_mul(factor + 1).min(MAX_DURATION_MS)
                    + (config.repl_ping_replica_period as i64 * 1000).min(MAX_DURATION_MS),
            ),
        };
        let choose_port = |announced, actual| if announced == 0 { actual } else { announced };
        Self {
            node_timeout_ms,
            ping_interval_ms,
            requires_full_coverage: config.cluster_require_full_coverage,
            forbids_failover: config.cluster_replica_no_failover,
            max_data_age_ms,
            allows_replica_migration: config.cluster_allow_replica_migration,
            migration_barrier: config.cluster_migration_barrier,
            max_unsent_bytes: config.cluster_link_sendbuf_limit,
            // A peer may have the default limit where this node has a lower one.
            max_published_len: config.proto_max_bulk_len.clamp(512 << 20, 1 << 30) * 2,
            is_bus_tls: config.tls_cluster,
            is_replication_tls: config.tls_replication,
            announced_ip: config.cluster_announce_ip.clone(),
            announced_ports: Ports {
                tcp: choose_port(config.cluster_announce_port, config.port),
                tls: choose_port(config.cluster_announce_tls_port, config.tls_port),
                bus: choose_port(config.cluster_announce_bus_port, bus_port),
            },
        }
    }
}
