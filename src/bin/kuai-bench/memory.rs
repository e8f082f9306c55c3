//! Resident memory (RSS), as the kernel reports it: per item, when idle, and after deletion.

use std::io::Result;
use std::sync::Mutex;
use std::time::Duration;

use crate::bench::{Bench, CoreSet, Measurement, MeasurementsResult};
use crate::cache::{self, ZipfWorkload};
use crate::client::Client;
use crate::load::{LoadConfig, LoadGenerator};
use crate::os::sleep_interruptibly;
use crate::record::Record;
use crate::server::{Server, ServerKind};
use crate::table::{Table, Target};

pub const MEGABYTE: f64 = 1e6;
/// The time that a server is given to return memory to the operating system.
const MEMORY_RETURN_DELAY: Duration = Duration::from_secs(10);
const STRINGS_TEMPLATE: &str = "SET key:000{#4M} {x16}";

/// Name, template, number of items, and the target as a ratio to the lower of the peers' bytes.
const DATA_SETS: [(&str, &str, u64, f64); 8] = [
    ("strings", STRINGS_TEMPLATE, 3_000_000, 0.80),
    ("strings-ttl", "SET key:000{#4M} {x16} EX 3600", 3_000_000, 0.70),
    ("counters", "INCR counter:0{#4M}", 3_000_000, 0.80),
    ("small-hashes", "HSET user:{#300k} field:{#10} {x6}", 2_000_000, 0.95),
    ("lists", "RPUSH feed:{#40k} 1{1M}{#100}", 3_000_000, 1.0),
    ("big-hash", "HSET hash fld:{#2M} {x16}", 1_500_000, 0.85),
    ("big-set", "SADD set member:0{#2M}", 1_500_000, 0.85),
    ("big-zset", "ZADD zset 1{1M} member:000{#2M}", 1_500_000, 0.75),
];

type Experiment = fn(&Bench, ServerKind) -> MeasurementsResult;

const EXPERIMENTS: [(&str, Experiment); 5] = [
    ("idle", measure_idle_server),
    ("connections", measure_connections),
    ("flush", measure_flushall),
    ("thin-out", measure_sparse_deletion),
    ("shifting-sizes", cache::measure_shifting_sizes),
];

pub fn run(bench: &Bench) -> Result<Table> {
    let names = DATA_SETS.iter().map(|data| data.0).chain(EXPERIMENTS.map(|(name, _)| name));
    bench.begin_part("memory", names.chain(["zipf"]));
    let mut table = Table::new("Memory", "Resident memory of a fresh server, from /proc.");
    for (name, requests, item_count, target_ratio) in DATA_SETS {
        bench.run_concurrently(&mut table, name, |kind| {
            measure_bytes_per_item(bench, kind, requests, item_count, target_ratio)
        })?;
    }
    for (name, experiment) in EXPERIMENTS {
        bench.run_concurrently(&mut table, name, |kind| experiment(bench, kind))?;
    }
    let workload = ZipfWorkload {
        records: vec![Record::String(vec![b'v'; 100])],
        has_default_aof: false,
        key_count_target: Target::None,
    };
    bench.run_sequentially(&mut table, "zipf", |kind| {
        cache::measure_zipf_workload(bench, kind, &workload)
    })?;
    Ok(table)
}

/// Returns the RSS in bytes after the server's cron has run and the server is idle.
pub fn measure_idle_rss(server: &Server) -> Result<f64> {
    sleep_interruptibly(Duration::from_millis(150))?;
    server.process.wait_until_idle()?;
    server.process.read_rss_bytes()
}

/// A hash table is nearly full before a resize and half empty after it, so a single item count is
/// biased. Eight equal steps from two thirds of `item_count` span one doubling.
fn measure_bytes_per_item(
    bench: &Bench,
    kind: ServerKind,
    requests: &str,
    item_count: u64,
    target_ratio: f64,
) -> MeasurementsResult {
    let server = bench.start_server(kind, &[], CoreSet::All)?;
    let empty_rss = measure_idle_rss(&server)?;
    let mut load = LoadGenerator::connect(server.port, requests, LoadConfig::FILL)?;
    let mut inserted_count = 0;
    let mut sizes = Vec::new();
    for twelfths in 8..16 {
        let target_count = item_count * twelfths / 12;
        load.run_iterations(target_count - inserted_count)?;
        inserted_count = target_count;
        sizes.push((measure_idle_rss(&server)? - empty_rss) / inserted_count as f64);
    }
    let target = Target::MaxRatioToPeer(target_ratio);
    let mean = sizes.iter().sum::<f64>() / sizes.len() as f64;
    Ok(vec![
        Measurement::new(
            format!("bytes per item at {}M", item_count as f64 / 1e6),
            sizes[12 - 8],
            target,
        ),
        Measurement::new("mean over a doubling", mean, target),
    ])
}

fn measure_idle_server(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    let size = measure_idle_rss(&bench.start_with_defaults(kind)?)?;
    Ok(vec![Measurement::new("MB", size / MEGABYTE, Target::AtMost(12.0))])
}

fn measure_connections(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    const COUNT: usize = 10_000;
    // A typical descriptor limit allows the sockets of only one server at a time.
    static SOCKETS: Mutex<()> = Mutex::new(());
    let _guard = SOCKETS.lock();
    let server = bench.start_server(kind, &["--maxclients", "10100"], CoreSet::All)?;
    let rss_before = measure_idle_rss(&server)?;
    let mut streams = Vec::new();
    for _ in 0..COUNT {
        let mut client = Client::connect(server.port)?;
        client.call("PING")?;
        streams.push(client.into_stream());
    }
    // The peers shrink the buffers of a client that has been idle for two seconds.
    sleep_interruptibly(Duration::from_secs(3))?;
    let bytes_per_connection = (measure_idle_rss(&server)? - rss_before) / COUNT as f64;
    Ok(vec![Measurement::new(
        "bytes for each of 10,000 idle",
        bytes_per_connection,
        Target::AtMost(2500.0),
    )])
}

fn start_with_strings(bench: &Bench, kind: ServerKind, count: u64) -> Result<Server> {
    let server = bench.start_server(kind, &[], CoreSet::All)?;
    LoadGenerator::connect(server.port, STRINGS_TEMPLATE, LoadConfig::FILL)?
        .run_iterations(count)?;
    Ok(server)
}

fn measure_flushall(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    let empty_rss = measure_idle_rss(&start_with_strings(bench, kind, 0)?)?;
    let mut server = start_with_strings(bench, kind, 2_000_000)?;
    let full_rss = measure_idle_rss(&server)?;
    server.client.call("FLUSHALL")?;
    sleep_interruptibly(MEMORY_RETURN_DELAY)?;
    let returned_percent =
        (full_rss - server.process.read_rss_bytes()?) / (full_rss - empty_rss) * 100.0;
    Ok(vec![Measurement::new(
        "% returned 10 s after FLUSHALL",
        returned_percent,
        Target::AtLeast(90.0),
    )])
}

/// The worst case for an allocator: nearly every page keeps a few live blocks.
fn measure_sparse_deletion(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    const COUNT: usize = 3_000_000;
    let mut server = start_with_strings(bench, kind, COUNT as u64)?;
    let mut numbers: Vec<_> = (0..COUNT).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut numbers);
    for batch in numbers[COUNT / 10..].chunks(500) {
        let keys: Vec<_> = batch.iter().map(|number| format!("key:{number:010}")).collect();
        server.client.call(&format!("DEL {}", keys.join(" ")))?;
    }
    sleep_interruptibly(MEMORY_RETURN_DELAY)?;
    let sparse_rss = server.process.read_rss_bytes()?;
    let fresh_rss = measure_idle_rss(&start_with_strings(
        bench,
        kind,
        server.client.call_for_integer("DBSIZE")?,
    )?)?;
    let label = "10 s after deleting 90%, over a fresh server";
    Ok(vec![Measurement::new(label, sparse_rss / fresh_rss, Target::AtMost(1.5))])
}
