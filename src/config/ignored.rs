//! The options that have no effect, grouped by reason. They are validated and stored so that a real
//! redis.conf loads, and so that CONFIG GET returns what CONFIG SET was given.

use super::table::{Contains, OptionFlags, TableEntry, options};
use super::value::{Constraint, INT_MAX, LONG_MAX, OptionValue};

/// Options that Redis or Valkey has removed, and still skips in a file.
pub(super) const DEPRECATED_OPTIONS: &[&str] = &[
    "events-per-io-thread",
    "gopher-enabled",
    "io-threads-do-reads",
    "list-max-ziplist-entries",
    "list-max-ziplist-value",
    "lua-replicate-commands",
];

options! {
    pub struct Ignored {}

    "kuai has one thread, which paces its own work, and never forks." {
        io_threads: i64 = "1", Range(1, 256) [STARTUP];
        server_cpulist: String = "" [STARTUP] alias "server_cpulist";
        bio_cpulist: String = "" [STARTUP] alias "bio_cpulist";
        aof_rewrite_cpulist: String = "" [STARTUP] alias "aof_rewrite_cpulist";
        bgsave_cpulist: String = "" [STARTUP] alias "bgsave_cpulist";
        dynamic_hz: bool = "yes";
        active_expire_effort: i64 = "1", Range(1, 10);
        maxmemory_eviction_tenacity: i64 = "10", Range(0, 100);
        lookahead: i64 = "16", Range(1, INT_MAX);
        prefetch_batch_max_size: i64 = "16", Range(0, 128) [HIDDEN];
        max_new_connections_per_cycle: i64 = "10", Range(1, 1000);
        max_new_tls_connections_per_cycle: i64 = "1", Range(1, 1000);
        loading_process_events_interval_bytes: i64 = "524288", Range(1024, INT_MAX) [HIDDEN];
        lazyexpire_nested_arbitrary_keys: bool = "yes" [HIDDEN];
    }

    "Large values are always freed incrementally." {
        lazyfree_lazy_eviction: bool = "no";
        lazyfree_lazy_expire: bool = "no";
        lazyfree_lazy_server_del: bool = "no";
        lazyfree_lazy_user_del: bool = "no";
        lazyfree_lazy_user_flush: bool = "no";
        replica_lazy_flush: bool = "no" alias "slave-lazy-flush";
    }

    "kuai has its own allocator, always defragments it, and requests no huge pages." {
        activedefrag: bool = "no";
        active_defrag_cycle_min: i64 = "1", Range(1, 99);
        active_defrag_cycle_max: i64 = "25", Range(1, 99);
        active_defrag_ignore_bytes: u64 = "100mb", Bytes(1, LONG_MAX);
        active_defrag_max_scan_fields: i64 = "1000", Range(1, LONG_MAX);
        active_defrag_threshold_lower: i64 = "10", Range(0, 1000);
        active_defrag_threshold_upper: i64 = "100", Range(0, 1000);
        jemalloc_bg_thread: bool = "yes";
        disable_thp: bool = "yes" [STARTUP];
        key_memory_histograms: bool = "no";
    }

    "Files are always checked in full, synced as they grow and removed when obsolete." {
        sanitize_dump_payload: String = "no", OneOf(&["no", "yes", "clients"]);
        rdb_save_incremental_fsync: bool = "yes";
        aof_rewrite_incremental_fsync: bool = "yes";
        rdb_del_sync_files: bool = "no";
        aof_disable_auto_gc: bool = "no" [HIDDEN];
    }

    "`compression` covers the nodes of lists." {
        list_compress_depth: i64 = "0", Range(0, INT_MAX);
    }

    "A full sync always starts at once and streams over the one link." {
        repl_diskless_sync: bool = "yes";
        repl_diskless_sync_delay: i64 = "5", Range(0, INT_MAX);
        repl_diskless_sync_max_replicas: i64 = "0", Range(0, INT_MAX);
        repl_disable_tcp_nodelay: bool = "no";
        repl_rdb_channel: bool = "yes" [HIDDEN];
        replica_full_sync_buffer_limit: u64 = "0", Bytes(0, LONG_MAX);
    }

    "Crash reports and the process title are left to the service manager." {
        crash_log_enabled: bool = "yes";
        crash_memcheck_enabled: bool = "yes";
        use_exit_on_panic: bool = "no" [HIDDEN];
        watchdog_period: i64 = "0", Range(0, INT_MAX) [HIDDEN];
        set_proc_title: bool = "yes" [STARTUP];
        proc_title_template: String = "{title} {listen-addr} {server-mode}";
    }

    "The log has no logo and no checks of the kernel's settings." {
        always_show_logo: bool = "no" [STARTUP];
        ignore_warnings: String = "";
    }

    "There are no arrays and no vector sets." {
        array_slice_size: i64 = "4096", Range(256, 65536);
        array_sparse_kmax: i64 = "10", Range(0, 256);
        array_sparse_kmin: i64 = "5", Range(0, 256);
        vset_force_single_threaded_execution: bool = "no";
    }

    "There is no atomic slot migration, and no sampling of commands for cluster compatibility." {
        cluster_compatibility_sample_ratio: i64 = "0", Range(0, 100);
        cluster_slot_migration_handoff_max_lag_bytes: u64 = "1mb", Bytes(0, LONG_MAX);
        cluster_slot_migration_max_archived_tasks: i64 = "32", Range(1, INT_MAX) [HIDDEN];
        cluster_slot_migration_sync_buffer_drain_timeout: i64 = "60000" [HIDDEN];
        cluster_slot_migration_write_pause_timeout: i64 = "10000";
    }

    "These tune features that only Valkey has." {
        active_defrag_cycle_us: i64 = "500" [HIDDEN];
        availability_zone: String = "" [HIDDEN];
        cluster_announce_client_ipv4: String = "" [HIDDEN];
        cluster_announce_client_ipv6: String = "" [HIDDEN];
        cluster_announce_client_port: i64 = "0", Range(0, 65535) [HIDDEN];
        cluster_announce_client_tls_port: i64 = "0", Range(0, 65535) [HIDDEN];
        cluster_blacklist_ttl: u64 = "60" [HIDDEN];
        cluster_config_save_behavior: String = "sync" [HIDDEN];
        cluster_databases: i64 = "1", Range(1, INT_MAX) [STARTUP, HIDDEN];
        cluster_manual_failover_timeout: i64 = "5000" [HIDDEN];
        cluster_message_gossip_perc: i64 = "10", Range(1, 100) [HIDDEN];
        cluster_slot_migration_log_max_len: i64 = "1000" [HIDDEN];
        commandlog_large_reply_max_len: i64 = "128" [HIDDEN];
        commandlog_large_request_max_len: i64 = "128" [HIDDEN];
        commandlog_reply_larger_than: i64 = "1048576", Range(-1, LONG_MAX) [HIDDEN];
        commandlog_request_larger_than: i64 = "1048576", Range(-1, LONG_MAX) [HIDDEN];
        debug_context: String = "" [HIDDEN];
        dual_channel_replication_enabled: bool = "no" [HIDDEN];
        enable_debug_assert: bool = "no" [STARTUP, HIDDEN];
        extended_redis_compatibility: bool = "no" [HIDDEN];
        io_threads_always_active: bool = "no" [HIDDEN];
        log_format: String = "legacy" [HIDDEN];
        log_timestamp_format: String = "legacy" [HIDDEN];
        min_io_threads_avoid_copy_reply: i64 = "7" [HIDDEN];
        min_string_size_avoid_copy_reply: u64 = "16384", Bytes(0, INT_MAX) [HIDDEN];
        min_string_size_avoid_copy_reply_threaded: u64 = "65536", Bytes(0, INT_MAX) [HIDDEN];
        mptcp: bool = "no" [STARTUP, HIDDEN];
        rdma_bind: String = "", Words [HIDDEN];
        rdma_completion_vector: i64 = "-1", Range(-1, 1024) [STARTUP, HIDDEN];
        rdma_port: i64 = "0", Range(0, 65535) [HIDDEN];
        rdma_rx_size: u64 = "1048576", Bytes(0, INT_MAX) [STARTUP, HIDDEN];
        repl_mptcp: bool = "no" [STARTUP, HIDDEN];
        slot_migration_max_failover_repl_bytes: String = "0" [HIDDEN];
        rdb_version_check: String = "strict", OneOf(&["strict", "relaxed"]) [HIDDEN];
    }

    "These would change safety or results, so any value that asks for the feature is refused." {
        socket_mark_id: u32 = "0", Only(&["0"], "kuai does not mark its sockets") [STARTUP];
        import_mode: bool = "no",
            Only(&["no"], "kuai cannot suspend expiry and eviction for an import") [HIDDEN];
        lua_enable_deprecated_api: bool = "no",
            Only(&["no"], "kuai has no deprecated Lua API") [STARTUP, HIDDEN];
    }
}
