//! INFO's sections about the server as a whole.

use std::path::Path;

use super::InfoWriter;
use crate::acl::DenialReason;
use crate::client::{Client, SubscriptionKind};
use crate::cluster::Cluster;
use crate::commands::admin::memory::{MemoryStats, ratio};
use crate::commands::connection::REDIS_VERSION;
use crate::engine::CommandContext;
use crate::os::process;
use crate::scripting::Scripting;
use crate::text::format_memory_human;

pub(crate) fn write_server(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let config = &cx.state.config;
    let now_us = cx.state.clock.unix_time_us();
    let uptime_seconds = (cx.state.monotonic_ms - cx.state.started_ms) / 1000;
    report.add_field("redis_version", REDIS_VERSION);
    report.add_field("server_name", "kuai");
    report.add_field("kuai_version", env!("CARGO_PKG_VERSION"));
    report.add_field("redis_mode", config.get_mode_name());
    report.add_field("os", &*process::SYSTEM_NAME);
    report.add_field("arch_bits", usize::BITS);
    report
        .add_field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    report.add_field("process_id", std::process::id());
    report.add_field("process_supervised", config.supervised.name());
    report.add_field("run_id", &cx.state.run_id);
    report.add_field("tcp_port", if config.port == 0 { config.tls_port } else { config.port });
    report.add_field("server_time_usec", now_us);
    report.add_field("uptime_in_seconds", uptime_seconds);
    report.add_field("uptime_in_days", uptime_seconds / 86_400);
    report.add_field("hz", config.hz);
    report.add_field("configured_hz", config.hz);
    report.add_field("lru_clock", cx.keys.access_clock().with_idle_seconds(0));
    report.add_field("executable", process::EXECUTABLE.display());
    report.add_field("config_file", config.file.as_deref().unwrap_or(Path::new("")).display());
    report.add_flag("io_threads_active", false);
    if let Some(deadline_ms) = cx.state.replication.get_shutdown_deadline_ms() {
        report.add_field("shutdown_in_milliseconds", (deadline_ms - cx.state.monotonic_ms).max(0));
    }
}

pub(crate) fn write_clients(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let state = &*cx.state;
    let count = |is_counted: fn(&Client) -> bool| {
        state.clients.iter().filter(|client| is_counted(client)).count()
    };
    let max_over_clients =
        |measure: fn(&Client) -> usize| state.clients.iter().map(measure).max().unwrap_or(0);
    report.add_field("connected_clients", state.clients.count());
    report
        .add_field("cluster_connections", state.cluster.as_deref().map_or(0, Cluster::link_count));
    report.add_field("maxclients", state.config.maxclients);
    report.add_field(
        "client_recent_max_input_buffer",
        max_over_clients(|client| client.stats.input_len),
    );
    report.add_field(
        "client_recent_max_output_buffer",
        max_over_clients(|client| client.reply.len()),
    );
    report.add_field("blocked_clients", count(Client::is_blocked_or_postponed));
    report.add_field("tracking_clients", count(|client| client.tracker.is_some()));
    report.add_field("pubsub_clients", count(|client| client.subscriptions.is_some()));
    report
        .add_field("watching_clients", count(|client| !client.transaction.watched_keys.is_empty()));
    let has_timeout =
        |client: &Client| client.blocked.as_ref().is_some_and(|wait| wait.deadline_ms.is_some());
    report.add_field("clients_in_timeout_table", count(has_timeout));
    report.add_field("total_watched_keys", state.watches.key_count());
    report.add_field("total_blocking_keys", state.blocking.key_count());
    report.add_field("total_blocking_keys_on_nokey", state.blocking.nokey_key_count());
}

impl InfoWriter {
    fn add_size(&mut self, name: &str, bytes: usize) {
        self.add_field(name, bytes);
        self.add_field(format_args!("{name}_human"), format_memory_human(bytes as u64));
    }
}

pub(crate) fn write_memory(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let memory = MemoryStats::collect(cx.keys, cx.state);
    report.add_size("used_memory", memory.used);
    report.add_size("used_memory_rss", memory.resident);
    report.add_size("used_memory_peak", memory.peak);
    report.add_field("used_memory_peak_time", cx.state.observers.metrics.peak_memory_ms / 1000);
    report.add_field("used_memory_peak_perc", format_args!("{:.2}%", memory.peak_percent()));
    report.add_field("used_memory_overhead", memory.overhead());
    report.add_field("used_memory_startup", memory.startup);
    report.add_field("used_memory_dataset", memory.dataset());
    report.add_field("used_memory_dataset_perc", format_args!("{:.2}%", memory.dataset_percent()));
    report.add_field("allocator_allocated", memory.used);
    report.add_field("allocator_active", memory.active());
    report.add_field("allocator_resident", memory.active() + memory.fragmentation.empty_page_bytes);
    report.add_size("total_system_memory", *process::SYSTEM_MEMORY);
    write_script_memory(Scripting::from_state(cx.state), report);
    report.add_size("maxmemory", cx.state.config.maxmemory);
    report.add_field("maxmemory_policy", cx.state.config.maxmemory_policy.name());
    report.add_decimal("allocator_frag_ratio", ratio(memory.active(), memory.used));
    report.add_field("allocator_frag_bytes", memory.fragmentation.fragmented_bytes);
    report.add_decimal("mem_fragmentation_ratio", ratio(memory.resident, memory.used));
    report.add_field("mem_fragmentation_bytes", memory.fragmentation_bytes());
    report.add_field("mem_aof_buffer", cx.get_aof_memory());
    report.add_field("mem_not_counted_for_evict", cx.uncounted_memory());
    let backlog = cx.state.replication.backlog.memory_usage();
    report.add_field("mem_replication_backlog", backlog.min(cx.state.config.repl_backlog_size));
    report.add_field("mem_total_replication_buffers", backlog);
    report.add_field("mem_clients_slaves", cx.state.get_replica_memory());
    report.add_field("mem_clients_normal", memory.clients);
    if let Some(cluster) = &cx.state.cluster {
        report.add_field("mem_cluster_links", cluster.get_link_memory_usage());
    }
    report.add_field("mem_allocator", "arena+mimalloc");
    report.add_flag("active_defrag_running", cx.keys.is_defragging());
    report.add_field("lazyfree_pending_objects", cx.keys.lazy_free().pending_count());
    report.add_field("lazyfreed_objects", cx.keys.lazy_free().freed_count);
}

fn write_script_memory(Scripting { scripts, functions, .. }: &Scripting, report: &mut InfoWriter) {
    let eval_vm_bytes = scripts.interpreter.memory_usage();
    let function_vm_bytes = functions.interpreter.memory_usage();
    report.add_size("used_memory_lua", eval_vm_bytes);
    report.add_field("used_memory_vm_eval", eval_vm_bytes);
    report.add_field("used_memory_scripts_eval", scripts.memory_usage());
    report.add_field("number_of_cached_scripts", scripts.count());
    report.add_field("number_of_functions", functions.function_count());
    report.add_field("number_of_libraries", functions.libraries().len());
    report.add_field("used_memory_vm_functions", function_vm_bytes);
    report.add_size("used_memory_vm_total", eval_vm_bytes + function_vm_bytes);
    report.add_field("used_memory_functions", functions.memory_usage());
    report.add_size("used_memory_scripts", scripts.memory_usage() + functions.memory_usage());
}

pub(crate) fn write_threads(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let clients = cx.state.clients.count();
    let stats = &cx.state.stats;
    report.add_field(
        "io_thread_0",
        format_args!("clients={clients},reads={},writes={}", stats.reads, stats.writes),
    );
}

pub(crate) fn write_stats(cx: &mut CommandContext<'_>, report: &mut InfoWriter) {
    report.add_field(
        "migrate_cached_sockets",
        cx.state.persistence.migrate_connections.connection_count(),
    );
    let stats = &cx.state.stats;
    let counters = cx.keys.counters();
    let [commands, bytes_in, bytes_out, cycles] = cx.state.observers.metrics.rates();
    report.add_field("total_connections_received", stats.connections_received);
    report.add_field("total_commands_processed", stats.commands_processed());
    report.add_field("total_sliced_commands", stats.sliced_commands);
    report.add_field("instantaneous_ops_per_sec", commands);
    report.add_field("total_net_input_bytes", stats.bytes_in);
    report.add_field("total_net_output_bytes", stats.bytes_out);
    report.add_field("total_net_repl_input_bytes", stats.replication_bytes_in);
    report.add_field("total_net_repl_output_bytes", stats.replication_bytes_out);
    report.add_decimal("instantaneous_input_kbps", bytes_in as f64 / 1024.0);
    report.add_decimal("instantaneous_output_kbps", bytes_out as f64 / 1024.0);
    report.add_field("rejected_connections", stats.connections_rejected);
    report.add_field("sync_full", stats.full_syncs);
    report.add_field("sync_partial_ok", stats.partial_syncs);
    report.add_field("sync_partial_err", stats.partial_syncs_refused);
    report.add_field("expired_subkeys", counters.expired_fields);
    report.add_field("expired_subkeys_active", counters.expired_fields_active);
    report.add_field("expired_keys", counters.expired_keys);
    report.add_field("expired_keys_active", counters.expired_keys_active);
    report.add_field("evicted_keys", counters.evicted_keys);
    report.add_field("evicted_clients", stats.evicted_clients);
    report.add_field("evicted_scripts", stats.evicted_scripts);
    report.add_field("keyspace_hits", counters.hits);
    report.add_field("keyspace_misses", counters.misses);
    let pubsub = &cx.state.pubsub;
    let tracking = &cx.state.tracking;
    report.add_field("pubsub_channels", pubsub.subscriber_index(SubscriptionKind::Channel).len());
    report.add_field("pubsub_patterns", pubsub.subscriber_index(SubscriptionKind::Pattern).len());
    report
        .add_field("pubsubshard_channels", pubsub.subscriber_index(SubscriptionKind::Shard).len());
    report.add_field("tracking_total_keys", tracking.readers().len());
    report.add_field("tracking_total_items", tracking.readers().subscription_count());
    report.add_field("tracking_total_prefixes", tracking.prefix_count());
    // Tools look for these, and the server never forks.
    report.add_field("latest_fork_usec", 0);
    report.add_field("total_forks", 0);
    report.add_field("unexpected_error_replies", stats.stream_errors);
    report.add_field("total_error_replies", stats.error_replies);
    report.add_field("total_reads_processed", stats.reads);
    report.add_field("total_writes_processed", stats.writes);
    report.add_field("client_query_buffer_limit_disconnections", stats.query_limit_disconnections);
    report
        .add_field("client_output_buffer_limit_disconnections", stats.output_limit_disconnections);
    for (name, reason) in [
        ("auth", DenialReason::Auth),
        ("cmd", DenialReason::Command),
        ("key", DenialReason::Key),
        ("channel", DenialReason::Channel),
        ("db", DenialReason::Database),
        ("tls_cert", DenialReason::TlsCertificate),
    ] {
        report.add_field(
            format_args!("acl_access_denied_{name}"),
            stats.access_denials[reason as usize],
        );
    }
    report.add_field("eventloop_cycles", stats.event_loop_cycles);
    report.add_field(
        "eventloop_duration_cmd_sum",
        stats.commands.iter().map(|command| command.nanos).sum::<u64>() / 1000,
    );
    report.add_field("instantaneous_eventloop_cycles_per_sec", cycles);
    report.add_field("longest_step_usec", stats.max_cron_step_nanos / 1000);
    report.add_field("longest_rehash_step_usec", stats.max_rehash_step_nanos / 1000);

    let slow = || cx.state.observers.slow_log.totals.values();
    report.add_field("slowlog_commands_count", slow().map(|totals| totals.count).sum::<u64>());
    let max_micros = slow().map(|totals| totals.max_micros).max().unwrap_or(0);
    report.add_decimal("slowlog_commands_time_ms_max", max_micros as f64 / 1000.0);
    let sum_micros: u64 = slow().map(|totals| totals.sum_micros).sum();
    report.add_decimal("slowlog_commands_time_ms_sum", sum_micros as f64 / 1000.0);
}

pub(crate) fn write_cpu(_: &mut CommandContext<'_>, report: &mut InfoWriter) {
    let time = process::get_cpu_time();
    report.add_field("used_cpu_sys", format_args!("{:.6}", time.system.as_secs_f64()));
    report.add_field("used_cpu_user", format_args!("{:.6}", time.user.as_secs_f64()));
    report.add_field("used_cpu_sys_children", "0.000000");
    report.add_field("used_cpu_user_children", "0.000000");
}
