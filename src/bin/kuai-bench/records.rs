//! Application records that have not been accessed for a while: their resident memory, the cost of
//! reading them, and a cache of them under `maxmemory`.
//!
//! Every data set has its own servers. All are loaded first, so that their idle periods overlap.

use std::io::{Error, Result};
use std::time::Instant;

use fastrand::Rng;

use crate::bench::{Bench, Measurement, MeasurementsResult};
use crate::cache::{self, ZipfWorkload};
use crate::load::{LoadConfig, LoadGenerator};
use crate::memory::measure_idle_rss;
use crate::os::sleep_interruptibly;
use crate::record::{Record, format_key};
use crate::server::{Server, ServerKind};
use crate::table::{Table, Target};
use crate::throughput::{Rates, RoundConfig};
use crate::{real_data, synthetic_data};

type RecordBuilder = fn(&mut Rng) -> Result<Vec<Record>>;

/// Name, builder, and the target as a ratio to the lower of the peers' bytes.
const DATA_SETS: [(&str, RecordBuilder, f64); 9] = [
    ("records/packages-json", real_data::build_package_json, 0.50),
    ("records/packages-hash", real_data::build_package_hashes, 0.50),
    ("records/sessions", synthetic_data::build_sessions, 0.50),
    ("records/pickles", synthetic_data::build_pickles, 0.60),
    ("records/page-fragments", synthetic_data::build_page_fragments, 0.60),
    ("records/log-streams", synthetic_data::build_log_streams, 0.60),
    ("records/msgpack-lists", synthetic_data::build_message_pack_lists, 0.60),
    ("records/source-text", real_data::build_source_text, 0.60),
    ("records/incompressible", synthetic_data::build_random_bytes, 0.91),
];
const CACHE_DATA_SETS: [(&str, RecordBuilder); 3] = [
    ("cache/packages-json", real_data::build_package_json),
    ("cache/packages-hash", real_data::build_package_hashes),
    ("cache/sessions", synthetic_data::build_sessions),
];
const READ_LOAD: LoadConfig = LoadConfig::new(50, 32);
const BATCH_SIZE: usize = 200;

pub fn run(bench: &Bench) -> Result<Table> {
    let names = DATA_SETS.iter().map(|data_set| data_set.0);
    bench.begin_part("records", names.chain(CACHE_DATA_SETS.map(|(name, _)| name)));
    let mut table = Table::new(
        "Records",
        format!(
            "Growth of resident memory after {:?} without access; then thousands of pipelined \
             reads per second of server CPU. Every value is read back and compared.",
            bench.options.idle_duration
        ),
    );
    measure_idle_records(bench, &mut table)?;
    for (name, build_records) in CACHE_DATA_SETS {
        if let Some(records) = build_if_selected(bench, &mut table, name, build_records)? {
            let workload = ZipfWorkload {
                records,
                has_default_aof: true,
                key_count_target: Target::MinRatioToPeer(2.0),
            };
            bench.run_sequentially(&mut table, name, |kind| {
                cache::measure_zipf_workload(bench, kind, &workload)
            })?;
        }
    }
    Ok(table)
}

/// Returns the records of a selected case. If their source is missing, adds a failed row instead.
fn build_if_selected(
    bench: &Bench,
    table: &mut Table,
    name: &str,
    build_records: RecordBuilder,
) -> Result<Option<Vec<Record>>> {
    if !bench.options.is_selected(name) {
        return Ok(None);
    }
    bench.progress.set_message(format!("loading the data for {name}"));
    match build_records(&mut Rng::with_seed(0)) {
        Ok(records) => Ok(Some(records)),
        Err(error) => {
            bench.run_sequentially(table, name, |_| Err(Error::other(error.to_string())))?;
            Ok(None)
        }
    }
}

fn measure_idle_records(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut data_sets = Vec::new();
    for (name, build_records, target_ratio) in DATA_SETS {
        if let Some(records) = build_if_selected(bench, table, name, build_records)? {
            let load_server = |&kind| LoadedServer::load_records(bench, kind, &records);
            let servers: Vec<_> = bench.options.servers.iter().map(load_server).collect();
            data_sets.push((name, target_ratio, records, servers));
        }
    }
    bench.progress.set_message("waiting without access");
    for (_, target_ratio, records, servers) in &mut data_sets {
        run_on_each(servers, |server| server.measure_memory(bench, records.len(), *target_ratio));
    }
    let rounds = RoundConfig::from_options(bench, 5, 100);
    for (name, _, records, mut servers) in data_sets {
        bench.run_experiment(table, name, || {
            measure_reads(&mut servers, &records, &rounds, ReadPattern::EachKeyOnce);
            run_on_each(&mut servers, |server| server.verify_records(&records));
            measure_reads(&mut servers, &records, &rounds, ReadPattern::Uniform);
            let take_measurements =
                |server: Result<LoadedServer>| -> MeasurementsResult { Ok(server?.measurements) };
            servers.into_iter().map(take_measurements).collect()
        })?;
    }
    Ok(())
}

/// Runs `step` on each server that has not failed. An error replaces the server and stops it.
fn run_on_each(
    servers: &mut [Result<LoadedServer>],
    mut step: impl FnMut(&mut LoadedServer) -> Result<()>,
) {
    for entry in servers {
        if let Ok(server) = entry
            && let Err(error) = step(server)
        {
            *entry = Err(error);
        }
    }
}

#[derive(Clone, Copy)]
enum ReadPattern {
    /// Every read finds a cold value, whatever the server does with values that it has read.
    EachKeyOnce,
    Uniform,
}

/// Measures GET or HGETALL in interleaved rounds. Lists and streams have no such row.
fn measure_reads(
    servers: &mut [Result<LoadedServer>],
    records: &[Record],
    rounds: &RoundConfig,
    pattern: ReadPattern,
) {
    if !matches!(records[0], Record::String(_) | Record::Hash(_)) {
        return;
    }
    let record_count = records.len();
    let (label, placeholder) = match pattern {
        ReadPattern::EachKeyOnce => ("k first reads", format!("{{#{record_count}}}")),
        ReadPattern::Uniform => ("k repeated reads", format!("{{{record_count}}}")),
    };
    let zero_key = format_key(0);
    let key_prefix = &zero_key[..zero_key.len() - (record_count - 1).to_string().len()];
    let template = records[0].format_read_command(&format!("{key_prefix}{placeholder}"));
    let round_count = rounds.count.min(record_count);
    run_on_each(servers, |loaded| {
        loaded.server.wait_for_snapshots()?;
        let load = LoadGenerator::connect(loaded.server.port, &template, READ_LOAD)?;
        loaded.reads = Some((load, Rates::default()));
        Ok(())
    });
    for _ in 0..round_count {
        run_on_each(servers, |loaded| {
            let (load, rates) = loaded.reads.as_mut().expect("the load generator is connected");
            let (read_count, cpu_time) =
                loaded.server.process.measure_cpu_time(|| match pattern {
                    ReadPattern::EachKeyOnce => {
                        let read_count = (record_count / round_count) as u64;
                        load.run_iterations(read_count).map(|()| read_count)
                    }
                    ReadPattern::Uniform => load.run_for(rounds.duration),
                })?;
            rates.add_sample(read_count, cpu_time);
            Ok(())
        });
    }
    run_on_each(servers, |loaded| {
        let (_, rates) = loaded.reads.take().expect("the load generator is connected");
        let target = Target::MinRatioToPeer(1.0);
        loaded.measurements.push(Measurement::from_cell(label, rates.to_cell(), target));
        // A server that misses would otherwise appear fast.
        match loaded.server.client.get_info_number("stats", "keyspace_misses")? {
            Some(0.0) => Ok(()),
            miss_count => Err(Error::other(format!("keyspace_misses is {miss_count:?}, not 0"))),
        }
    });
}

/// A server that holds a data set, and its results so far.
struct LoadedServer {
    server: Server,
    empty_rss: f64,
    loaded_at: Instant,
    /// Only during `measure_reads`.
    reads: Option<(LoadGenerator, Rates)>,
    measurements: Vec<Measurement>,
}

/// Returns each record's key. The numbers are shuffled, so that reading the keys in numeric order
/// accesses the server's memory in random order.
fn generate_keys(record_count: usize) -> Vec<String> {
    let mut keys: Vec<_> = (0..record_count).map(format_key).collect();
    Rng::with_seed(1).shuffle(&mut keys);
    keys
}

impl LoadedServer {
    fn load_records(bench: &Bench, kind: ServerKind, records: &[Record]) -> Result<Self> {
        let mut server = bench.start_with_default_aof(kind, &[])?;
        let empty_rss = measure_idle_rss(&server)?;
        let mut pending_count = 0;
        for (record, key) in records.iter().zip(generate_keys(records.len())) {
            pending_count += record.queue_write(&mut server.client, &key);
            if pending_count >= BATCH_SIZE {
                server.client.discard_replies(std::mem::take(&mut pending_count))?;
            }
        }
        server.client.discard_replies(pending_count)?;
        let loaded_at = Instant::now();
        Ok(Self { server, empty_rss, loaded_at, reads: None, measurements: Vec::new() })
    }

    fn measure_memory(
        &mut self,
        bench: &Bench,
        record_count: usize,
        target_ratio: f64,
    ) -> Result<()> {
        sleep_interruptibly(bench.options.idle_duration.saturating_sub(self.loaded_at.elapsed()))?;
        let growth = self.server.process.read_rss_bytes()? - self.empty_rss;
        self.measurements.push(Measurement::new(
            format!("bytes for each of {record_count}"),
            growth / record_count as f64,
            Target::MaxRatioToPeer(target_ratio),
        ));
        Ok(())
    }

    fn verify_records(&mut self, records: &[Record]) -> Result<()> {
        let client = &mut self.server.client;
        let keys = generate_keys(records.len());
        for (records, keys) in records.chunks(BATCH_SIZE).zip(keys.chunks(BATCH_SIZE)) {
            for (record, key) in records.iter().zip(keys) {
                client.queue_command(&record.format_read_command(key))?;
            }
            for (record, key) in records.iter().zip(keys) {
                if !record.read_and_compare(client, key)? {
                    return Err(Error::other(format!("{key} was written but does not exist")));
                }
            }
        }
        Ok(())
    }
}
