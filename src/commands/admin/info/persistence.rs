//! INFO persistence: snapshots, the AOF and loading.

use super::InfoWriter;
use crate::engine::{CommandContext, ServerFlags};
use crate::persistence::JobKind;

pub(crate) fn write_persistence(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let now_ms = cx.state.monotonic_ms;
    let seconds =
        |milliseconds: Option<i64>| milliseconds.map_or(-1, |milliseconds| milliseconds / 1000);
    let status = |is_ok| if is_ok { "ok" } else { "err" };
    let persistence = &cx.state.persistence;
    let (saved, total) = persistence.snapshot_job.get_key_counts(cx.keys);
    let get_elapsed_ms = |kind| Some(now_ms - persistence.get_running_job(kind)?.started_ms);
    let snapshots = persistence.get_job_status(JobKind::RdbSave);
    let snapshot_elapsed_ms = get_elapsed_ms(JobKind::RdbSave);
    let rewrites = persistence.get_job_status(JobKind::AofRewrite);
    let rewrite_elapsed_ms = get_elapsed_ms(JobKind::AofRewrite);
    let aof = &persistence.aof;
    let loading = &persistence.load_stats;
    let is_loading = cx.state.server_flags.contains(ServerFlags::LOADING);

    report.add_flag("loading", is_loading);
    let link = cx.state.replication.link();
    report.add_flag("async_loading", link.is_some_and(|link| link.is_loading_async()));
    let chunks = &persistence.chunk_totals;
    let retained_bytes = cx.keys.get_snapshot_retained_bytes();
    report.add_field("current_cow_size", chunks.get_resident_bytes() + retained_bytes);
    report.add_field("snapshot_buffer_bytes", chunks.get_resident_bytes());
    report.add_field("snapshot_spill_bytes", chunks.get_spilled_bytes());
    report.add_decimal("current_fork_perc", 100.0 * saved as f64 / total.max(1) as f64);
    report.add_field("current_save_keys_processed", saved);
    report.add_field("current_save_keys_total", total);
    report.add_field("rdb_changes_since_last_save", persistence.count_changes_since_save(cx.keys));
    // A client that polls this field must also wait for a scheduled snapshot.
    report.add_flag(
        "rdb_bgsave_in_progress",
        snapshot_elapsed_ms.is_some() || snapshots.is_scheduled,
    );
    report.add_field("rdb_last_save_time", persistence.get_last_save_ms() / 1000);
    report.add_field("rdb_last_bgsave_status", status(snapshots.consecutive_failures == 0));
    report.add_field("rdb_last_bgsave_time_sec", seconds(snapshots.last_duration_ms));
    report.add_field("rdb_current_bgsave_time_sec", seconds(snapshot_elapsed_ms));
    report.add_field("rdb_saves", snapshots.start_count);
    report.add_field("rdb_saves_consecutive_failures", snapshots.consecutive_failures);
    report.add_field("rdb_last_load_keys_expired", loading.keys_expired);
    report.add_field("rdb_last_load_keys_loaded", loading.keys_loaded);
    report.add_flag("aof_enabled", cx.state.config.appendonly);
    report.add_flag("aof_rewrite_in_progress", rewrite_elapsed_ms.is_some());
    report.add_flag("aof_rewrite_scheduled", rewrites.is_scheduled);
    report.add_field("aof_last_rewrite_time_sec", seconds(rewrites.last_duration_ms));
    report.add_field("aof_current_rewrite_time_sec", seconds(rewrite_elapsed_ms));
    report.add_field("aof_last_bgrewrite_status", status(rewrites.consecutive_failures == 0));
    report.add_field("aof_rewrites", rewrites.start_count);
    report.add_field("aof_rewrites_consecutive_failures", rewrites.consecutive_failures);
    report.add_field("aof_last_write_status", status(aof.get_write_error().is_none()));
    if cx.state.config.appendonly {
        report.add_field("aof_current_size", aof.size());
        report.add_field("aof_base_size", aof.base_size);
        report.add_flag("aof_pending_rewrite", rewrites.is_scheduled);
        report.add_field(
            "aof_buffer_length",
            cx.state.get_aof_end_position() - aof.get_written_position(),
        );
        report.add_flag("aof_pending_bio_fsync", aof.is_syncing());
        report.add_field("aof_delayed_fsync", aof.delayed_fsync_count);
    }
    if is_loading {
        let loaded = loading.loaded_bytes;
        let total = loading.total_bytes;
        let remaining_ratio = total.saturating_sub(loaded) as f64 / loaded.max(1) as f64;
        report.add_field("loading_start_time", loading.started_unix_ms / 1000);
        report.add_field("loading_total_bytes", total);
        report.add_field("loading_loaded_bytes", loaded);
        report.add_decimal("loading_loaded_perc", 100.0 * loaded as f64 / total.max(1) as f64);
        report.add_field(
            "loading_eta_seconds",
            ((now_ms - loading.started_ms) as f64 / 1000.0 * remaining_ratio) as u64,
        );
    }
}
