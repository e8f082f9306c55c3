//! The settings that a run draws from its seed.

use fastrand::Rng;

pub const DATABASE_COUNT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    Everysec,
    No,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// The seed of the engines that a run starts with, and so of the dict's hash key.
    pub engine_seed: u64,
    pub node_count: usize,
    pub client_count: usize,
    /// The fsync policy, or `None` for `appendonly no`.
    pub aof: Option<Fsync>,
    pub has_save_points: bool,
    /// Zero means no limit, here and in the next field.
    pub maxmemory: usize,
    pub output_limit: usize,
    pub replica_output_limit: usize,
    pub backlog_size: usize,
    /// Whether some full syncs get more writes than a primary keeps in memory. Such a run is slow.
    pub has_write_bursts: bool,
    /// The capacity of one direction of a connection, in bytes.
    pub socket_capacity: usize,
    /// The time between two readings of a stopwatch, which decides how much fits in a time slice.
    pub stopwatch_step_nanos: u64,
    /// The options that affect replies, which the reference engine has too.
    data_options: Vec<String>,
    other_options: Vec<String>,
}

pub fn choose<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

fn choose_options(rng: &mut Rng, choices: &[(&str, &[&str])]) -> Vec<String> {
    let mut options = Vec::new();
    for (name, values) in choices {
        options.extend([format!("--{name}"), choose(rng, values).to_owned()]);
    }
    options
}

#[rustfmt::skip]
const DATA_OPTIONS: &[(&str, &[&str])] = &[
    ("hash-max-listpack-entries", &["1", "4", "128"]),
    ("set-max-listpack-entries", &["1", "4", "128"]),
    ("set-max-intset-entries", &["1", "4", "512"]),
    ("zset-max-listpack-entries", &["1", "4", "128"]),
    ("list-max-listpack-size", &["2", "16", "-2"]),
    ("list-compress-depth", &["0", "0", "1"]),
    ("stream-node-max-entries", &["1", "4", "100"]),
    ("proto-max-bulk-len", &["1mb"]),
    ("latency-tracking", &["no"]),
    ("enable-debug-command", &["yes"]),
    ("dir", &["/"]),
];

#[rustfmt::skip]
const OTHER_OPTIONS: &[(&str, &[&str])] = &[
    ("maxmemory-policy", &[
        "noeviction", "allkeys-lru", "allkeys-lru", "allkeys-lfu", "allkeys-random",
        "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
    ]),
    ("aof-use-rdb-preamble", &["yes", "yes", "no"]),
    ("aof-timestamp-enabled", &["yes", "no", "no"]),
    ("auto-aof-rewrite-min-size", &["4kb", "256kb", "64mb"]),
    ("stop-writes-on-bgsave-error", &["yes", "no"]),
    ("rdbcompression", &["yes", "no"]),
    ("repl-diskless-load", &["disabled", "disabled", "on-empty-db", "swapdb", "flushdb"]),
    ("repl-diskless-sync-delay", &["0", "0", "1"]),
    ("repl-timeout", &["5", "60"]),
    ("repl-ping-replica-period", &["1", "2"]),
    ("replica-serve-stale-data", &["yes", "yes", "no"]),
    ("shutdown-timeout", &["0", "1"]),
    ("compression-idle-seconds", &["0", "1", "10"]),
    ("hz", &["10", "100"]),
    ("incremental-threshold", &["0", "0", "3", "40", "1000", "8192"]),
    // The simulator learns of evictions and expirations from these events.
    ("notify-keyspace-events", &["Exeh"]),
];

impl Settings {
    pub fn generate(rng: &mut Rng) -> Self {
        use Fsync::*;
        let mut data_options = choose_options(rng, DATA_OPTIONS);
        data_options.extend(["--databases".into(), DATABASE_COUNT.to_string()]);
        let mut settings = Self {
            engine_seed: rng.u64(..),
            node_count: choose(rng, &[1, 2, 2, 3, 3]),
            client_count: rng.usize(2..=6),
            aof: choose(
                rng,
                &[Some(Always), Some(Always), Some(Everysec), Some(Everysec), Some(No), None],
            ),
            has_save_points: rng.bool(),
            maxmemory: choose(rng, &[0, 0, 0, 1 << 20, 3 << 19, 2 << 20]),
            output_limit: choose(rng, &[0, 0, 0, 2 << 20]),
            replica_output_limit: choose(rng, &[256 << 10, 256 << 20, 256 << 20]),
            backlog_size: choose(rng, &[16 << 10, 64 << 10, 256 << 10]),
            has_write_bursts: false,
            socket_capacity: choose(rng, &[8 << 10, 64 << 10, 1 << 20]),
            stopwatch_step_nanos: choose(rng, &[500, 5_000, 20_000]),
            data_options,
            other_options: choose_options(rng, OTHER_OPTIONS),
        };
        if settings.node_count > 1 && rng.u8(..16) == 0 {
            settings.has_write_bursts = true;
            // A burst exceeds the lower limit unless it is spilled in time.
            settings.replica_output_limit = choose(rng, &[20 << 20, 256 << 20]);
        }
        settings
    }

    /// The command line of an engine that has no limits, slices no command and persists nothing.
    pub fn get_reference_options(&self) -> Vec<String> {
        let options =
            ["--save", "", "--compression", "no", "--incremental-threshold", &i64::MAX.to_string()];
        [&self.data_options[..], &options.map(String::from)].concat()
    }

    /// The command line that all nodes share.
    pub fn get_node_options(&self) -> Vec<String> {
        let fsync = format!("{:?}", self.aof.unwrap_or(Fsync::Everysec)).to_lowercase();
        let output_limits =
            format!("normal {} 0 0 replica {} 0 0", self.output_limit, self.replica_output_limit);
        let mut options = [&self.data_options[..], &self.other_options].concat();
        for (name, value) in [
            ("appendonly", if self.aof.is_some() { "yes" } else { "no" }.into()),
            ("appendfsync", fsync),
            ("save", if self.has_save_points { "2 20" } else { "" }.into()),
            ("maxmemory", self.maxmemory.to_string()),
            ("client-output-buffer-limit", output_limits),
            ("repl-backlog-size", self.backlog_size.to_string()),
        ] {
            options.extend([format!("--{name}"), value]);
        }
        options
    }
}
