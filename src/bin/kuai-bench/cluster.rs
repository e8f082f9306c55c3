//! A cluster node that owns every slot: its speed beside the peers in cluster mode, and its memory
//! beside the same server in standalone mode.

use std::io::Result;

use crate::bench::{Bench, CoreSet, Measurement, MeasurementsResult};
use crate::load::{LoadConfig, LoadGenerator};
use crate::memory::measure_idle_rss;
use crate::server::ServerKind;
use crate::speed::add_case_rows;
use crate::table::{Table, Target};
use crate::throughput::{self, RoundConfig};

const MAX_MEMORY_RATIO: f64 = 1.1;

/// Name, template, and the key counts at which memory is compared. The large ones span a doubling
/// of the tables.
const DATA_SETS: [(&str, &str, &[u64]); 4] = [
    ("cluster/memory-few-keys", "SET key:000{#4M} {x16} EX 3600", &[1, 20_000, 100_000]),
    ("cluster/memory-strings", "SET key:000{#4M} {x16}", LARGE_KEY_COUNTS),
    ("cluster/memory-strings-ttl", "SET key:000{#4M} {x16} EX 3600", LARGE_KEY_COUNTS),
    ("cluster/memory-counters", "INCR counter:0{#4M}", LARGE_KEY_COUNTS),
];
const LARGE_KEY_COUNTS: &[u64] = &[2_000_000, 2_500_000, 3_000_000, 3_500_000];

pub fn run(bench: &Bench) -> Result<Table> {
    let rounds = RoundConfig::from_options(bench, 7, 250);
    let results =
        throughput::measure_cases(bench, "cluster", include_str!("cluster.txt"), &rounds)?;
    let mut table = Table::new(
        "Cluster",
        "One node that owns every slot: thousands of requests per second of server CPU, and its \
         resident memory over that of the same server in standalone mode.",
    );
    add_case_rows(&mut table, &results);
    bench.begin_part("cluster", DATA_SETS.map(|(name, ..)| name));
    for (name, requests, key_counts) in DATA_SETS {
        bench.run_concurrently(&mut table, name, |kind| {
            measure_memory_ratio(bench, kind, requests, key_counts)
        })?;
    }
    Ok(table)
}

fn measure_memory_ratio(
    bench: &Bench,
    kind: ServerKind,
    requests: &str,
    key_counts: &[u64],
) -> MeasurementsResult {
    let mut rss_bytes = [Vec::new(), Vec::new()];
    for (is_cluster_node, samples) in [true, false].into_iter().zip(&mut rss_bytes) {
        let server = if is_cluster_node {
            bench.start_cluster_node(kind, &[], CoreSet::All)?
        } else {
            bench.start_server(kind, &[], CoreSet::All)?
        };
        let mut load = LoadGenerator::connect(server.port, requests, LoadConfig::FILL)?;
        let mut inserted_count = 0;
        for &key_count in key_counts {
            load.run_iterations(key_count - inserted_count)?;
            inserted_count = key_count;
            samples.push(measure_idle_rss(&server)?);
        }
    }
    let ratios =
        rss_bytes[0].iter().zip(&rss_bytes[1]).map(|(cluster, standalone)| cluster / standalone);
    let max_ratio = ratios.fold(0.0, f64::max);
    Ok(vec![Measurement::new(
        "highest ratio to standalone",
        max_ratio,
        Target::AtMost(MAX_MEMORY_RATIO),
    )])
}
