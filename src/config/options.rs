//! The table of the options that have an effect.

use std::path::PathBuf;

use super::ignored::Ignored;
use super::table::{Contains, OptionFlags, TableEntry, options};
use super::value::{Constraint, INT_MAX, INT_MIN, LONG_MAX, OptionValue, UNLIMITED};
use super::*;

options! {
    /// Every option's current value, under Redis's name for it.
    pub struct Config {
        /// The absolute path of the file that the server was started with.
        pub file: Option<PathBuf>,
        /// The working directory at start-up, against which relative paths are resolved.
        pub startup_directory: PathBuf,
        /// The `user` lines.
        pub users: Vec<UserLine>,
        /// The `rename-command` lines.
        pub renamed_commands: Vec<RenamedCommand>,
        /// Whether the file or the command line set `appendonly`.
        pub is_appendonly_explicit: bool,
        pub ignored: Ignored,
    }

    "Network" {
        /// Addresses to listen on. `*` and `::*` mean all; a leading `-` marks one as optional.
        bind: Vec<BindAddress> = "127.0.0.1 -::1";
        /// The TCP port, or 0 for none.
        port: u16 = "6379", Range(0, 65535);
        /// While there is no password, serve only clients on this machine.
        protected_mode: bool = "yes";
        /// The path of a Unix socket to listen on.
        unixsocket: Option<PathBuf> = "" [STARTUP];
        /// That socket's permissions in octal, or 0 to follow the umask.
        unixsocketperm: u32 = "0", FileMode [STARTUP];
        /// The name of the group that owns that socket.
        unixsocketgroup: Option<String> = "" [STARTUP, VALKEY_ONLY];
        /// How many connections may wait in the kernel to be accepted.
        tcp_backlog: i32 = "511", Range(0, INT_MAX) [STARTUP];
        /// Idle seconds before the kernel sends TCP keepalive probes, or 0 for never.
        tcp_keepalive: u64 = "300", Range(0, INT_MAX);
        /// The local address of outgoing connections.
        bind_source_addr: Option<String> = "";
    }

    "Clients" {
        /// How many clients may be connected at once.
        maxclients: usize = "10000", Range(1, u32::MAX as i128);
        /// Seconds after which an idle client is disconnected, or 0 for never.
        timeout: u64 = "0", Range(0, INT_MAX);
        /// The maximum length of a string that a client may send or build.
        proto_max_bulk_len: usize = "512mb", Bytes(1 << 20, LONG_MAX);
        /// The maximum size of one client's query buffer.
        client_query_buffer_limit: usize = "1gb", Bytes(1 << 20, LONG_MAX);
        /// Limits on unsent output: a class, a hard limit, a soft limit and its seconds.
        client_output_buffer_limit: OutputLimits =
            "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60";
        /// Memory for all clients' buffers, as a size or a percentage of maxmemory, or 0 for no limit.
        maxmemory_clients: ClientMemoryLimit = "0";
        /// The maximum number of keys tracked for client-side caching, or 0 for no limit.
        tracking_table_max_keys: usize = "1000000";
        /// The letters of the key events to publish, such as `Ex` for expiries.
        notify_keyspace_events: KeyspaceEvents = "";
    }

    "Process" {
        /// The number of databases.
        databases: usize = "16", Range(1, 1 << 16) [STARTUP];
        /// Run in the background.
        daemonize: bool = "no" [STARTUP];
        /// A file to hold the process id. If empty, a daemon uses /var/run/redis.pid.
        pidfile: Option<PathBuf> = "" [STARTUP];
        /// The service manager to notify when the server is ready.
        supervised: Supervisor = "no" [STARTUP];
        /// The file to log to, or empty for standard output.
        logfile: Option<PathBuf> = "" [STARTUP];
        /// How much to log.
        loglevel: LogLevel = "notice";
        /// Keep keys, values and error replies out of the log.
        hide_user_data_from_log: bool = "no";
        /// Send the log to syslog too.
        syslog_enabled: bool = "no" [STARTUP];
        /// The syslog identity.
        syslog_ident: String = "redis" [STARTUP];
        /// The syslog facility.
        syslog_facility: SyslogFacility = "local0" [STARTUP];
        /// Adjust the score by which Linux kills a process when out of memory. `yes` is `relative`.
        oom_score_adj: OomScoreMode = "no";
        /// The adjustments for a primary, a replica and a child process (kuai has none).
        oom_score_adj_values: OomScores = "0 200 800";
        /// The locale that orders SORT ALPHA and Lua's strings, or empty for the environment's.
        locale_collate: String = "";
        /// A secret that gives servers the same SCAN order, or empty for a random one.
        hash_seed: Option<Vec<u8>> = "" [STARTUP, SENSITIVE, VALKEY_ONLY];
        /// How many times per second cron runs.
        hz: u64 = "10", Clamped(1, 500);
        /// A command that handles more elements than this runs in slices, between other clients' commands.
        incremental_threshold: usize = "8192", Range(0, LONG_MAX);
        /// Advance a rehash in idle time too.
        activerehashing: bool = "yes";
        /// Seconds that a shutdown waits for replicas to catch up.
        shutdown_timeout: u64 = "10", Range(0, INT_MAX);
        /// SHUTDOWN's modifiers for SIGINT.
        shutdown_on_sigint: ShutdownFlags = "default";
        /// SHUTDOWN's modifiers for SIGTERM.
        shutdown_on_sigterm: ShutdownFlags = "default";
    }

    "Access" {
        /// The default user's password.
        requirepass: Option<Vec<u8>> = "" [SENSITIVE];
        /// A file of users, for ACL LOAD and ACL SAVE.
        aclfile: Option<PathBuf> = "" [STARTUP];
        /// The maximum number of entries in ACL LOG.
        acllog_max_len: usize = "128";
        /// Whether a new user may use every channel or none.
        acl_pubsub_default: PubsubDefault = "resetchannels";
        /// Who may run DEBUG.
        enable_debug_command: ProtectedAction = "no" [STARTUP];
        /// Who may run MODULE LOAD, which always fails.
        enable_module_command: ProtectedAction = "no" [STARTUP];
        /// Who may change `dir` and `dbfilename` on a running server.
        enable_protected_configs: ProtectedAction = "no" [STARTUP];
    }

    "Snapshots" {
        /// The directory for snapshots and the AOF.
        dir: PathBuf = ".", Directory [PROTECTED];
        /// Pairs of seconds and changes after which to take a snapshot, or empty for never.
        save: Vec<SavePoint> = "3600 1 300 100 60 10000";
        /// The snapshot's file name.
        dbfilename: String = "dump.rdb", FileName [PROTECTED];
        /// Refuse writes while snapshots fail.
        stop_writes_on_bgsave_error: bool = "yes";
        /// Compress strings in snapshots.
        rdbcompression: bool = "yes";
        /// Write and verify a snapshot's checksum.
        rdbchecksum: bool = "yes" [STARTUP];
        /// For tests: microseconds of delay for each key saved.
        rdb_key_save_delay: i64 = "0", Range(INT_MIN, INT_MAX) [HIDDEN];
        /// For tests: microseconds of delay for each key loaded.
        key_load_delay: i64 = "0", Range(INT_MIN, INT_MAX) [HIDDEN];
    }

    "Append-only file" {
        /// Append every write to the AOF. When not given, it is off if `save` is empty.
        appendonly: bool = "yes";
        /// The AOF's fsync policy.
        appendfsync: AppendFsync = "everysec";
        /// The directory of the AOF's files, inside `dir`.
        appenddirname: String = "appendonlydir", FileName [STARTUP];
        /// The prefix of the AOF's file names.
        appendfilename: String = "appendonly.aof", FileName [STARTUP];
        /// Skip the AOF's fsync while a snapshot is being written.
        no_appendfsync_on_rewrite: bool = "no";
        /// The growth in percent at which the AOF is rewritten, or 0 for never.
        auto_aof_rewrite_percentage: u64 = "100", Range(0, INT_MAX);
        /// The minimum size of the AOF for an automatic rewrite.
        auto_aof_rewrite_min_size: usize = "64mb", Bytes(0, LONG_MAX);
        /// Load an AOF whose last command is truncated.
        aof_load_truncated: bool = "yes";
        /// The maximum size of a corrupt AOF tail that is skipped at start-up.
        aof_load_corrupt_tail_max_size: usize = "0";
        /// Write a timestamp annotation to the AOF, once a second.
        aof_timestamp_enabled: bool = "no";
        /// Write the AOF's base as a snapshot. With `no` it is commands, which Valkey loads too.
        aof_use_rdb_preamble: bool = "yes";
    }

    "Memory limit" {
        /// The memory limit, or 0 for none.
        maxmemory: usize = "0", Bytes(0, UNLIMITED);
        /// Which keys are evicted at the limit.
        maxmemory_policy: EvictionPolicy = "noeviction";
        /// How many keys are compared for each eviction.
        maxmemory_samples: usize = "5", Range(1, 64);
        /// The higher this is, the more accesses it takes to raise a key's frequency counter.
        lfu_log_factor: u64 = "10", Range(0, INT_MAX);
        /// Minutes in which an unused key's frequency counter drops by one, or 0 for never.
        lfu_decay_time: u64 = "1", Range(0, INT_MAX);
        /// Compress cold values in memory, and compress before evicting.
        compression: bool = "yes";
        /// A value is cold after this long without access. For tests, 0 compresses every value at once.
        compression_idle_seconds: i64 = "10", Range(0, INT_MAX);
    }

    "Encodings" {
        /// The maximum number of fields in a ziplist-encoded hash.
        hash_max_listpack_entries: usize = "512" alias "hash-max-ziplist-entries";
        /// The maximum length of a field or value in a ziplist-encoded hash.
        hash_max_listpack_value: usize = "64", Bytes(0, LONG_MAX) alias "hash-max-ziplist-value";
        /// The size of a list's ziplists: a count of elements, or -1 to -5 for 4 KB to 64 KB.
        list_max_listpack_size: i64 = "-2", Range(INT_MIN, INT_MAX) alias "list-max-ziplist-size";
        /// The maximum number of members in an intset-encoded set.
        set_max_intset_entries: usize = "512";
        /// The maximum number of members in a ziplist-encoded set.
        set_max_listpack_entries: usize = "128";
        /// The maximum length of a member in a ziplist-encoded set.
        set_max_listpack_value: usize = "64";
        /// The maximum number of members in a ziplist-encoded sorted set.
        zset_max_listpack_entries: usize = "128" alias "zset-max-ziplist-entries";
        /// The maximum length of a member in a ziplist-encoded sorted set.
        zset_max_listpack_value: usize = "64", Bytes(0, LONG_MAX) alias "zset-max-ziplist-value";
        /// The size at which a HyperLogLog is converted to the dense encoding.
        hll_sparse_max_bytes: usize = "3000", Bytes(0, LONG_MAX);
        /// The size of a stream's nodes, or 0 for no limit.
        stream_node_max_bytes: usize = "4096", Bytes(0, LONG_MAX);
        /// The maximum number of entries in one stream node, or 0 for no limit.
        stream_node_max_entries: usize = "100";
        /// Seconds for which a stream retains a producer's idempotency ids.
        stream_idmp_duration: u64 = "100", Range(1, 86400);
        /// How many idempotency ids a stream retains for each producer.
        stream_idmp_maxsize: usize = "100", Range(1, 10000);
    }

    "Scripts" {
        /// Milliseconds after which a running script can be killed and others are answered -BUSY.
        busy_reply_threshold: u64 = "5000" alias "lua-time-limit";
    }

    "Monitoring" {
        /// Microseconds from which a command enters the slow log, or -1 for never.
        slowlog_log_slower_than: i64 = "10000", Range(-1, LONG_MAX);
        /// How many commands the slow log keeps.
        slowlog_max_len: usize = "128";
        /// How many of a command's arguments the slow log keeps.
        slowlog_entry_max_argc: usize = "32", Range(2, INT_MAX);
        /// How many bytes of an argument the slow log keeps.
        slowlog_entry_max_string_len: usize = "128", Bytes(1, LONG_MAX);
        /// Milliseconds from which LATENCY records an event, or 0 for never.
        latency_monitor_threshold: u64 = "0";
        /// Keep a histogram of each command's duration.
        latency_tracking: bool = "yes";
        /// The percentiles that INFO latencystats shows.
        latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9";
    }

    "Replication" {
        /// The host and port of the primary to replicate.
        replicaof: Option<PrimaryAddress> = "" [STARTUP] alias "slaveof";
        /// The user name for authenticating to the primary.
        masteruser: Option<Vec<u8>> = "" [SENSITIVE];
        /// The password for authenticating to the primary.
        masterauth: Option<Vec<u8>> = "" [SENSITIVE];
        /// Refuse clients' writes on a replica.
        replica_read_only: bool = "yes" alias "slave-read-only";
        /// Keep answering while the link to the primary is down.
        replica_serve_stale_data: bool = "yes" alias "slave-serve-stale-data";
        /// Sentinel promotes the replica with the lowest number, and never one with 0.
        replica_priority: u64 = "100", Range(0, INT_MAX) alias "slave-priority";
        /// Let Sentinel tell clients about this replica.
        replica_announced: bool = "yes";
        /// The address that this replica reports to its primary.
        replica_announce_ip: Option<String> = "" alias "slave-announce-ip";
        /// The port that this replica reports to its primary, or 0 for its own.
        replica_announce_port: u16 = "0", Range(0, 65535) alias "slave-announce-port";
        /// Leave eviction to the primary.
        replica_ignore_maxmemory: bool = "yes" alias "slave-ignore-maxmemory";
        /// Apply the primary's writes even when they cannot be persisted.
        replica_ignore_disk_write_errors: bool = "no";
        /// Receive a primary's snapshot into memory, not a file, unless the AOF is on.
        repl_diskless_load: DisklessLoad = "disabled";
        /// The size of the replication backlog, used for partial resynchronization.
        repl_backlog_size: usize = "1mb", Bytes(1, LONG_MAX);
        /// Seconds without a replica after which the backlog is freed, or 0 for never.
        repl_backlog_ttl: u64 = "3600";
        /// Seconds without data after which a replication link is closed.
        repl_timeout: u64 = "60", Range(1, INT_MAX);
        /// Seconds between a primary's pings.
        repl_ping_replica_period: u64 = "10", Range(1, INT_MAX) alias "repl-ping-slave-period";
        /// Reject writes unless this many replicas are within `min-replicas-max-lag`.
        min_replicas_to_write: usize = "0", Range(0, INT_MAX) alias "min-slaves-to-write";
        /// The maximum lag, in seconds, of a replica that counts for `min-replicas-to-write`.
        min_replicas_max_lag: u64 = "10", Range(0, INT_MAX) alias "min-slaves-max-lag";
        /// Whether a replica resynchronizes (`ignore`) or stops when its primary's command fails.
        propagation_error_behavior: PropagationErrors = "ignore";
    }

    "Cluster" {
        /// Run as a node of a Redis Cluster.
        cluster_enabled: bool = "no" [STARTUP];
        /// The file in which the node keeps its view of the cluster, relative to `dir`.
        cluster_config_file: String = "nodes.conf" [STARTUP];
        /// The port of the cluster bus, or 0 for the client port plus 10000.
        cluster_port: u16 = "0", Range(0, 65535) [STARTUP];
        /// Milliseconds without an answer after which a node is considered failing.
        cluster_node_timeout: i64 = "15000";
        /// For tests: milliseconds between pings to each node, or 0 for half the node timeout.
        cluster_ping_interval: i64 = "0" [HIDDEN];
        /// Refuse all keys while any slot has no working owner.
        cluster_require_full_coverage: bool = "yes";
        /// Serve reads of this node's slots while the cluster is down.
        cluster_allow_reads_when_down: bool = "no";
        /// Serve this node's shard channels while the cluster is down.
        cluster_allow_pubsubshard_when_down: bool = "yes";
        /// Never promote this replica automatically.
        cluster_replica_no_failover: bool = "no" alias "cluster-slave-no-failover";
        /// Node timeouts without its primary after which a replica is too stale to promote, or 0 for never.
        cluster_replica_validity_factor: i64 = "10",
            Range(0, INT_MAX) alias "cluster-slave-validity-factor";
        /// Let a spare replica, or a primary that has lost its last slot, replicate another primary.
        cluster_allow_replica_migration: bool = "yes";
        /// How many working replicas a primary keeps when one migrates to a primary with none.
        cluster_migration_barrier: usize = "1", Range(0, INT_MAX);
        /// The unsent bytes at which a bus link is closed, or 0 for no limit.
        cluster_link_sendbuf_limit: usize = "0", Bytes(0, UNLIMITED);
        /// The address that this node announces, or empty for the one that its peers see.
        cluster_announce_ip: String = "", NodeAddress;
        /// The client port that this node announces, or 0 for `port`.
        cluster_announce_port: u16 = "0", Range(0, 65535);
        /// The TLS port that this node announces, or 0 for `tls-port`.
        cluster_announce_tls_port: u16 = "0", Range(0, 65535);
        /// The bus port that this node announces, or 0 for the one that it listens on.
        cluster_announce_bus_port: u16 = "0", Range(0, 65535);
        /// The host name that this node announces.
        cluster_announce_hostname: String = "", Hostname;
        /// This node's name in the other nodes' logs.
        cluster_announce_human_nodename: String = "", NodeName;
        /// How redirects and CLUSTER SLOTS name a node.
        cluster_preferred_endpoint_type: EndpointType = "ip";
        /// The statistics that CLUSTER SLOT-STATS keeps besides key counts.
        cluster_slot_stats_enabled: SlotMetrics = "no";
    }

    "TLS" {
        /// The TLS port, or 0 for none.
        tls_port: u16 = "0", Range(0, 65535);
        /// The server's certificate chain, in PEM.
        tls_cert_file: Option<PathBuf> = "" [VOLATILE];
        /// That certificate's private key, in PEM.
        tls_key_file: Option<PathBuf> = "" [VOLATILE];
        /// The passphrase of `tls-key-file`, if it is encrypted.
        tls_key_file_pass: Option<Vec<u8>> = "" [SENSITIVE];
        /// The certificate for outgoing connections, if it is not the server's.
        tls_client_cert_file: Option<PathBuf> = "" [VOLATILE];
        /// That certificate's private key.
        tls_client_key_file: Option<PathBuf> = "" [VOLATILE];
        /// The passphrase of `tls-client-key-file`, if it is encrypted.
        tls_client_key_file_pass: Option<Vec<u8>> = "" [SENSITIVE];
        /// Parameters for the DHE ciphers, in PEM. The default is a built-in group.
        tls_dh_params_file: Option<PathBuf> = "" [VOLATILE];
        /// A file of trusted CA certificates, in PEM.
        tls_ca_cert_file: Option<PathBuf> = "" [VOLATILE];
        /// A directory of trusted CA certificates, with the names that `openssl rehash` gives them.
        tls_ca_cert_dir: Option<PathBuf> = "" [VOLATILE];
        /// Whether clients must present a certificate.
        tls_auth_clients: TlsAuthClients = "yes";
        /// The field of a client's certificate that names its ACL user.
        tls_auth_clients_user: TlsClientUser = "off";
        /// Connect to the primary with TLS.
        tls_replication: bool = "no";
        /// Use TLS on the cluster bus, and to connect to the target of MIGRATE.
        tls_cluster: bool = "no";
        /// The versions allowed. The default is "TLSv1.2 TLSv1.3".
        tls_protocols: Option<String> = "";
        /// The ciphers allowed up to TLS 1.2, as an OpenSSL cipher list.
        tls_ciphers: Option<String> = "";
        /// The cipher suites allowed in TLS 1.3, separated by colons.
        tls_ciphersuites: Option<String> = "";
        /// Choose the cipher by the server's order rather than the client's.
        tls_prefer_server_ciphers: bool = "no";
        /// Seconds between reloads of the certificates and keys, or 0 for never.
        tls_auto_reload_interval: i64 = "0", Range(0, INT_MAX) [VALKEY_ONLY];
        /// Let clients resume sessions.
        tls_session_caching: bool = "yes";
        /// How many sessions are cached, or 0 for no limit.
        tls_session_cache_size: i32 = "20480", Range(0, INT_MAX);
        /// Seconds for which a session can be resumed.
        tls_session_cache_timeout: i32 = "300", Range(0, INT_MAX);
    }
}
