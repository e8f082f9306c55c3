//! The server as a cache under `maxmemory`.

use std::io::{Error, Result};

use fastrand::Rng;

use crate::bench::{Bench, CoreSet, Measurement, MeasurementsResult};
use crate::load::{LoadConfig, LoadGenerator};
use crate::memory::{MEGABYTE, measure_idle_rss};
use crate::record::{Record, format_key};
use crate::server::{Server, ServerKind};
use crate::table::Target;

const KEY_COUNT: f64 = 5e6;
const ZIPF_EXPONENT: f64 = 0.99;
const RSS_BUDGET_BYTES: f64 = 48.0 * MEGABYTE;
const BATCH_SIZE: usize = 250;
const WARM_UP_STEP_REQUESTS: usize = 50_000;
const MAX_WARM_UP_REQUESTS: usize = 10_000_000;
const MEASURED_REQUESTS: usize = 1_000_000;

pub struct ZipfWorkload {
    /// The keys' values cycle through these strings or hashes.
    pub records: Vec<Record>,
    /// If false, no server persists anything.
    pub has_default_aof: bool,
    pub key_count_target: Target,
}

fn format_cache_flags(maxmemory: &str) -> [&str; 4] {
    ["--maxmemory", maxmemory, "--maxmemory-policy", "allkeys-lru"]
}

/// Servers account for `maxmemory` differently, so equal limits would not give equal RSS. A first
/// run measures each server's overhead, which the second subtracts from the limit.
pub fn measure_zipf_workload(
    bench: &Bench,
    kind: ServerKind,
    workload: &ZipfWorkload,
) -> MeasurementsResult {
    let records = &workload.records;
    let start_warmed_server = |maxmemory: f64| -> Result<(Server, Rng)> {
        let maxmemory = format!("{maxmemory:.0}");
        let flags = format_cache_flags(&maxmemory);
        let mut server = if workload.has_default_aof {
            bench.start_with_default_aof(kind, &flags)?
        } else {
            bench.start_server(kind, &flags, CoreSet::Server)?
        };
        let mut rng = Rng::with_seed(0);
        warm_up_cache(&mut server, records, &mut rng)?;
        server.wait_for_snapshots()?;
        Ok((server, rng))
    };
    let trial_maxmemory = RSS_BUDGET_BYTES * 0.75;
    let overhead = measure_idle_rss(&start_warmed_server(trial_maxmemory)?.0)? - trial_maxmemory;
    let (mut server, mut rng) = start_warmed_server(RSS_BUDGET_BYTES - overhead)?;
    let (misses, cpu_time) = server
        .process
        .measure_cpu_time(|| run_read_through(&mut server, records, &mut rng, MEASURED_REQUESTS))?;
    server.wait_for_snapshots()?;
    let key_count = server.client.call_for_integer("DBSIZE")?;
    let requests = MEASURED_REQUESTS as f64;
    Ok(vec![
        Measurement::new(
            "resident MB",
            measure_idle_rss(&server)? / MEGABYTE,
            Target::MaxRatioToPeer(1.05),
        ),
        Measurement::new("k keys held", key_count as f64 / 1e3, workload.key_count_target),
        Measurement::new(
            "% hits",
            100.0 - misses as f64 / requests * 100.0,
            Target::MinRatioToPeer(1.0),
        ),
        Measurement::new(
            "k reads per CPU second",
            requests / 1e3 / cpu_time.as_secs_f64(),
            Target::MinRatioToPeer(1.0),
        ),
    ])
}

/// Runs the workload until the server has evicted as many keys as it holds.
fn warm_up_cache(server: &mut Server, records: &[Record], rng: &mut Rng) -> Result<()> {
    for _ in 0..MAX_WARM_UP_REQUESTS / WARM_UP_STEP_REQUESTS {
        run_read_through(server, records, rng, WARM_UP_STEP_REQUESTS)?;
        let key_count = server.client.call_for_integer("DBSIZE")? as f64;
        if server.client.get_info_number("stats", "evicted_keys")? >= Some(key_count) {
            return Ok(());
        }
    }
    Err(Error::other(format!("evicted_keys is below DBSIZE after {MAX_WARM_UP_REQUESTS} reads")))
}

/// Sends `requests` reads, and a write for each miss. Returns the number of misses.
fn run_read_through(
    server: &mut Server,
    records: &[Record],
    rng: &mut Rng,
    requests: usize,
) -> Result<usize> {
    let client = &mut server.client;
    let mut misses = 0;
    for _ in 0..requests / BATCH_SIZE {
        let batch: [_; BATCH_SIZE] = std::array::from_fn(|_| {
            let rank = sample_zipf_rank(rng) as usize;
            (format_key(rank), &records[rank % records.len()])
        });
        for (key, record) in &batch {
            client.queue_command(&record.format_read_command(key))?;
        }
        let mut missing = Vec::new();
        for (key, record) in &batch {
            if !record.read_and_compare(client, key)? {
                missing.push((key, record));
            }
        }
        let mut write_count = 0;
        for (key, record) in &missing {
            write_count += record.queue_write(client, key);
        }
        client.discard_replies(write_count)?;
        misses += missing.len();
    }
    Ok(misses)
}

/// Inverts the continuous form of Zipf's distribution, which needs no table.
fn sample_zipf_rank(rng: &mut Rng) -> u64 {
    let power = 1.0 - ZIPF_EXPONENT;
    ((KEY_COUNT.powf(power) - 1.0) * rng.f64() + 1.0).powf(1.0 / power) as u64
}

/// Value sizes grow while a sparse subset of the small values stays in use, pinning their pages.
pub fn measure_shifting_sizes(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    const MAXMEMORY_BYTES: f64 = 100.0 * MEGABYTE;
    let maxmemory = format!("{MAXMEMORY_BYTES:.0}");
    let server = bench.start_server(kind, &format_cache_flags(&maxmemory), CoreSet::All)?;
    let idle_rss = measure_idle_rss(&server)?;
    let mut peak_rss: f64 = 0.0;
    for (requests, iterations) in [
        ("SET small:{#1M} {x100}", 1_000_000),
        ("SET medium:{#200k} {x1k} ; MGET small:{100k}0*5", 200_000),
        ("SET large:{#20k} {x10k} ; MGET small:{100k}0*40 medium:{20k}0*10", 20_000),
    ] {
        let mut load = LoadGenerator::connect(server.port, requests, LoadConfig::new(4, 32))?;
        for _ in 0..50 {
            load.run_iterations(iterations / 50)?;
            peak_rss = peak_rss.max(server.process.read_rss_bytes()?);
        }
    }
    let label = "peak above idle, over maxmemory";
    Ok(vec![Measurement::new(label, (peak_rss - idle_rss) / MAXMEMORY_BYTES, Target::AtMost(1.25))])
}
