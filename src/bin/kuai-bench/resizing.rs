//! Latency and SCAN coverage while the keyspace grows to millions of keys and shrinks again.

use std::io::{Error, Result};
use std::time::Duration;

use crate::bench::{Bench, Measurement, MeasurementsResult};
use crate::client::Client;
use crate::latency::{measure_event_latency, read_step_metric, run_with_background_loop};
use crate::load::{LoadConfig, LoadGenerator};
use crate::os::sleep_interruptibly;
use crate::server::ServerKind;
use crate::table::Target;

const NEW_KEYS_TEMPLATE: &str = "SET key:000{#10M} {x16}";
const GROWTH_LOAD_CONFIG: LoadConfig = LoadConfig::new(4, 32);
const PERMANENT_KEY_COUNT: usize = 100_000;

pub fn measure_growth(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    let mut server = bench.start_with_defaults(kind)?;
    let mut load = LoadGenerator::connect(server.port, NEW_KEYS_TEMPLATE, GROWTH_LOAD_CONFIG)?;
    let mut measurements =
        measure_event_latency(kind, &mut server, Target::None, |_| load.run_iterations(9_000_000))?;
    let p999_ms = load.latencies_us.value_at_quantile(0.999) as f64 / 1e3;
    measurements.insert(
        0,
        Measurement::new("p99.9 of a batch to 9M keys, ms", p999_ms, Target::MaxRatioToPeer(0.5)),
    );
    Ok(measurements)
}

/// Inserts and deletes ten million keys while repeated SCAN passes check that every permanent key
/// is returned.
pub fn measure_scan(bench: &Bench, kind: ServerKind) -> MeasurementsResult {
    // This checks correctness, not relative speed, so one server is enough.
    if kind != bench.options.servers[0] {
        return Ok(Vec::new());
    }
    let mut server = bench.start_with_defaults(kind)?;
    server.fill(&format!("SET stay:{{#{PERMANENT_KEY_COUNT}}} 1"))?;
    server.client.call("CONFIG RESETSTAT")?;
    let mut scanner = Scanner::new(server.port)?;
    run_with_background_loop(
        || scanner.scan_next_batch(),
        || {
            server.fill(NEW_KEYS_TEMPLATE)?;
            server.fill("DEL key:000{#10M}")?;
            sleep_interruptibly(Duration::from_secs(1))
        },
    )?;
    while scanner.cursor != "0" {
        scanner.scan_next_batch()?;
    }
    let label = "keys missed through 10M in and out";
    let mut measurements =
        vec![Measurement::new(label, scanner.missed_count as f64, Target::AtMost(0.0))];
    measurements.extend(read_step_metric(
        kind,
        &mut server,
        "longest rehash step, ms",
        "longest_rehash_step_usec",
    )?);
    Ok(measurements)
}

struct Scanner {
    client: Client,
    cursor: String,
    seen: Vec<bool>,
    missed_count: usize,
}

impl Scanner {
    fn new(port: u16) -> Result<Self> {
        let client = Client::connect(port)?;
        Ok(Self {
            client,
            cursor: "0".into(),
            seen: vec![false; PERMANENT_KEY_COUNT],
            missed_count: 0,
        })
    }

    fn scan_next_batch(&mut self) -> Result<()> {
        let reply = self.client.call(&format!("SCAN {} MATCH stay:* COUNT 200", self.cursor))?;
        let malformed = || Error::other("SCAN gave a malformed reply");
        let [cursor, keys] = reply.as_array() else { return Err(malformed()) };
        for key in keys.as_array() {
            let number = key.to_text().strip_prefix("stay:").and_then(|digits| digits.parse().ok());
            *number.and_then(|number: usize| self.seen.get_mut(number)).ok_or_else(malformed)? =
                true;
        }
        self.cursor = cursor.to_text().into();
        if self.cursor == "0" {
            self.missed_count += self.seen.iter().filter(|&&seen| !seen).count();
            self.seen.fill(false);
        }
        Ok(())
    }
}
