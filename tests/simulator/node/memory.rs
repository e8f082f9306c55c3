//! Memory: buffers stay within their limits, and keys are evicted only for other keys.

use super::Node;
use crate::environment::Environment;
use crate::violation::violate;

/// What a node may count against `maxmemory` beyond the reference engine's memory and the backlog:
/// the shared client buffers, the state of its clients and files, and keys yet to be expired.
const MAX_OVERHEAD_BYTES: usize = 512 << 10;

/// The backlog is trimmed in blocks, and by cron.
const MAX_BACKLOG_EXCESS_BYTES: usize = 1 << 20;

/// A snapshot's buffers may exceed their limit by what one command saves, which is at most a value
/// of `proto-max-bulk-len`.
const MAX_SNAPSHOT_EXCESS_BYTES: usize = 1 << 20;

/// The buffer that writes the spilled replication stream, and each one that reads it.
const STREAM_SPILL_BUFFER_BYTES: usize = 4 << 20;

/// Twice the part of a snapshot that a replica's output buffer may hold.
const MAX_REPLICA_OUTPUT_BYTES: usize = 1 << 20;

impl Node {
    /// Call it when the node has evicted keys that the reference engine still has.
    pub(super) fn check_eviction(&mut self, environment: &Environment<'_>) {
        let settings = &environment.settings;
        let data_bytes = self.reference.process.get_used_memory();
        let overhead_bytes = MAX_OVERHEAD_BYTES + self.server.process.unreported_aof_bytes;
        if data_bytes + settings.backlog_size + overhead_bytes < settings.maxmemory {
            violate!(
                Memory,
                "node {} evicted a key while its data needed {data_bytes} bytes of {}",
                self.index,
                settings.maxmemory
            );
        }
    }

    pub(super) fn check_buffer_limits(&mut self, environment: &Environment<'_>) {
        let settings = &environment.settings;
        let backlog_len = self.server.info.get_number("repl_backlog_histlen") as usize;
        let mut max_len =
            settings.backlog_size + settings.replica_output_limit + MAX_BACKLOG_EXCESS_BYTES;
        if settings.has_write_bursts {
            // Cron drops a replica after the iteration's writes, and trims in later iterations.
            let offset = self.server.info.get_offset();
            let [older_offset, last_offset] = self.server.recent_offsets;
            self.server.recent_offsets = [last_offset, offset];
            max_len += offset.saturating_sub(older_offset) as usize;
        }
        if backlog_len > max_len {
            violate!(Memory, "the backlog of node {} has {backlog_len} bytes", self.index);
        }
        self.check_snapshot_buffers(environment);
        if settings.output_limit == 0 || self.has_crashed() {
            return;
        }
        for user in &self.server.users {
            let output_len = self.server.process.get_output_len(user.token);
            if output_len > settings.output_limit {
                violate!(Memory, "connection {} has {output_len} bytes of output", user.id);
            }
        }
    }

    fn check_snapshot_buffers(&mut self, environment: &Environment<'_>) {
        let info = &self.server.info;
        let limit_bytes = match environment.settings.maxmemory {
            0 => 16 << 20,
            maxmemory => (maxmemory / 8).max(512 << 10),
        };
        // Each replica may be receiving a snapshot of its own, after its scan has ended.
        let snapshot_count = 1 + info.0.matches("state=send_bulk").count();
        let buffer_bytes = info.get_number("snapshot_buffer_bytes") as usize;
        let mut max_bytes = snapshot_count * limit_bytes + MAX_SNAPSHOT_EXCESS_BYTES;
        if environment.settings.has_write_bursts {
            max_bytes += environment.settings.node_count * STREAM_SPILL_BUFFER_BYTES;
        }
        if buffer_bytes > max_bytes {
            violate!(Memory, "the snapshots of node {} buffer {buffer_bytes} bytes", self.index);
        }
        if self.has_crashed() || !info.has_syncing_replica() {
            return;
        }
        for link in &self.server.links {
            let output_len = self.server.process.get_output_len(link.token);
            if output_len > MAX_REPLICA_OUTPUT_BYTES {
                violate!(Memory, "node {} has {output_len} bytes for a replica", self.index);
            }
        }
    }
}
