//! Events that can stall a server's event loop, each on a new server with default settings.

use std::io::{Error, Result};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::bench::{Bench, CoreSet, Measurement, MeasurementsResult};
use crate::frozen_volume::measure_frozen_volume;
use crate::latency::{measure_event_latency, measure_noise_target};
use crate::load::{LoadConfig, LoadGenerator};
use crate::os::{sleep_interruptibly, wait_until};
use crate::resizing;
use crate::server::{Server, ServerKind};
use crate::table::{Table, Target};

/// An event during which the PING latency of another client must stay within the noise.
type Event = fn(ServerKind, &mut Server, Target) -> MeasurementsResult;
type Experiment = fn(&Bench, ServerKind) -> MeasurementsResult;

const EVENTS: [(&str, Event); 4] = [
    ("mass-expiry", measure_mass_expiry),
    ("del", measure_del),
    ("flushall", measure_flushall),
    ("bgsave", measure_bgsave),
];

const FROZEN_VOLUME: &str = "frozen-volume";

const EXPERIMENTS: [(&str, Experiment); 5] = [
    ("growth", resizing::measure_growth),
    ("scan", resizing::measure_scan),
    ("sparse-expiry", measure_sparse_expiry),
    ("start-up", measure_startup),
    ("idle-cpu", measure_idle_cpu),
];

pub fn run(bench: &Bench) -> Result<Table> {
    let mut names = EVENTS.map(|(name, _)| name).to_vec();
    names.push(FROZEN_VOLUME);
    bench.begin_part("stalls", names.iter().copied().chain(EXPERIMENTS.map(|(name, _)| name)));
    let mut table = Table::new(
        "Stalls",
        "Default settings. A wait is a bystander's PING; a step is kuai's own record, which \
         includes any pause of the machine's. The noise is the longest wait on a server that \
         does nothing, over 5 s of load; it excuses 5 ms at most.",
    );
    if names.iter().any(|name| bench.options.is_selected(name)) {
        let latency_target = measure_noise_target(bench, &mut table)?;
        for (name, event) in EVENTS {
            bench.run_sequentially(&mut table, name, |kind| {
                event(kind, &mut bench.start_with_defaults(kind)?, latency_target)
            })?;
        }
        bench.run_sequentially(&mut table, FROZEN_VOLUME, |kind| {
            measure_frozen_volume(bench, kind, latency_target)
        })?;
    }
    for (name, experiment) in EXPERIMENTS {
        bench.run_sequentially(&mut table, name, |kind| experiment(bench, kind))?;
    }
    Ok(table)
}

/// Creates the keys that `pattern` enumerates, all with one expire time, which is shortly after
/// this function returns. Returns that expire time.
fn fill_with_same_expire_time(server: &Server, pattern: &str) -> Result<SystemTime> {
    let start = Instant::now();
    server.fill(&format!("SET {pattern} {{x16}} EX 3600"))?;
    // Setting the expire times takes about as long as creating the keys did.
    let expire_time = SystemTime::now() + start.elapsed() * 2 + Duration::from_millis(500);
    let expire_ms = expire_time.duration_since(UNIX_EPOCH).map_err(Error::other)?.as_millis();
    server.fill(&format!("PEXPIREAT {pattern} {expire_ms}"))?;
    server.process.wait_until_idle()?;
    let margin = Duration::from_millis(100);
    let remaining = (expire_time - margin).duration_since(SystemTime::now());
    sleep_interruptibly(
        remaining
            .map_err(|_| Error::other("the expire time passed before it was set on all keys"))?,
    )?;
    Ok(expire_time)
}

fn measure_mass_expiry(
    kind: ServerKind,
    server: &mut Server,
    latency_target: Target,
) -> MeasurementsResult {
    fill_with_same_expire_time(server, "key:0000{#1M}")?;
    measure_event_latency(kind, server, latency_target, |server| {
        wait_until("the keys to expire", || Ok(server.client.call_for_integer("DBSIZE")? == 0))
    })
}

fn measure_sparse_expiry(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    let mut server = bench.start_with_defaults(kind)?;
    server.fill("SET key:0000{#1M} {x16} EX 3600")?;
    let check_at = fill_with_same_expire_time(&server, "due:{#1k}")? + Duration::from_millis(100);
    std::thread::sleep(check_at.duration_since(SystemTime::now()).unwrap_or_default());
    let unreclaimed_count = server.client.call_for_integer("DBSIZE")?.abs_diff(1_000_000);
    let label = "of 1,000 due among 1M, held 100 ms later";
    Ok(vec![Measurement::new(label, unreclaimed_count as f64, Target::AtMost(0.0))])
}

fn measure_del(
    kind: ServerKind,
    server: &mut Server,
    latency_target: Target,
) -> MeasurementsResult {
    server.fill("SADD set member:0{#2M}")?;
    measure_event_latency(kind, server, latency_target, |server| {
        server.client.call("DEL set").map(drop)
    })
}

fn measure_flushall(
    kind: ServerKind,
    server: &mut Server,
    latency_target: Target,
) -> MeasurementsResult {
    server.fill("SET key:000{#2M} {x16}")?;
    measure_event_latency(kind, server, latency_target, |server| {
        server.client.call("FLUSHALL").map(drop)
    })
}

/// Four million values of this size take the peers about 1.1 GB.
fn measure_bgsave(
    kind: ServerKind,
    server: &mut Server,
    latency_target: Target,
) -> MeasurementsResult {
    server.fill("SET key:000{#4M} {x220}")?;
    server.wait_for_snapshots()?;
    let mut load =
        LoadGenerator::connect(server.port, "SET key:000{4M} {x220}", LoadConfig::new(4, 32))?;
    let process = server.process;
    let before = process.read_rss_bytes()?;
    let mut peak_rss = before;
    let mut measurements = measure_event_latency(kind, server, latency_target, |server| {
        let sample_rss = || process.read_rss_bytes().map(|size| peak_rss = peak_rss.max(size));
        server.run_snapshot_under_load(&mut load, sample_rss).map(drop)
    })?;
    // Copy-on-write pages are not in the parent's RSS. Reading them from /proc would itself stall
    // the server, so use the size that the child reports.
    let cow_bytes =
        server.client.get_info_number("persistence", "rdb_last_cow_size")?.unwrap_or(0.0);
    let increase_percent = (peak_rss - before + cow_bytes) / before * 100.0;
    measurements.push(Measurement::new("% more memory", increase_percent, Target::AtMost(10.0)));
    Ok(measurements)
}

/// The AOF is disabled, so that every server starts from its snapshot.
fn measure_startup(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    let mut server = bench.start_server(kind, &[], CoreSet::All)?;
    server.fill("SET key:000{#5M} {x32}")?;
    server.client.call("SAVE")?;
    let seconds = server.restart()?.as_secs_f64();
    if server.client.call_for_integer("DBSIZE")? != 5_000_000 {
        return Err(Error::other("keys were lost"));
    }
    Ok(vec![Measurement::new(
        "from a snapshot of 5M keys, s",
        seconds,
        Target::MaxRatioToPeer(0.5),
    )])
}

fn measure_idle_cpu(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    const DURATION: Duration = Duration::from_secs(2);
    let server = bench.start_with_defaults(kind)?;
    server.fill("SET key:{#100k} {x16} EX 3600")?;
    sleep_interruptibly(DURATION / 2)?;
    let before = server.process.read_cpu_time()?;
    sleep_interruptibly(DURATION)?;
    let cpu_fraction =
        server.process.read_cpu_time()?.saturating_sub(before).div_duration_f64(DURATION);
    Ok(vec![Measurement::new(
        "% of a core, holding 100k keys",
        cpu_fraction * 100.0,
        Target::AtMost(0.5),
    )])
}
