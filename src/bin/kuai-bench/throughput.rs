//! Requests per second of server CPU, with the servers' rounds interleaved.
//!
//! CPU time, unlike wall-clock time, excludes the time that a server waits for the load generator.
//! Short interleaved rounds spread the machine's slow periods evenly over the servers.
//!
//! The result is the median round, except with persistence. There it is all requests over all CPU
//! time from the first round to the last, since a median would leave out the rewrites. kuai spaces
//! those by the clock, so its rounds then run without a pause, between two halves of the peers'.

use std::io::{Error, Result};
use std::time::{Duration, Instant};

use crate::bench::{Bench, CoreSet};
use crate::cases::{self, Case, CaseRole, DataSet, Persistence};
use crate::load::LoadGenerator;
use crate::os::{self, TIMEOUT};
use crate::server::{Server, ServerKind};
use crate::table::Cell;
use crate::totals::{Totals, compute_rate};

/// A round of a `DuringSnapshot` case takes seconds.
const MAX_SNAPSHOT_ROUNDS: usize = 3;
/// How long the load may continue for one of kuai's rewrites to occur.
const MAX_REWRITE_CYCLE: Duration = Duration::from_secs(20);

pub struct RoundConfig {
    pub count: usize,
    pub duration: Duration,
}

impl RoundConfig {
    /// Uses the command-line options, with `count` and `duration_ms` as defaults.
    pub fn from_options(bench: &Bench, count: usize, duration_ms: u64) -> Self {
        Self {
            count: bench.options.round_count.unwrap_or(count),
            duration: bench.options.round_duration.unwrap_or(Duration::from_millis(duration_ms)),
        }
    }
}

/// One server's rounds of one case.
#[derive(Default)]
pub struct Rates {
    /// Thousands of requests per CPU second, in ascending order.
    samples: Vec<f64>,
    user_ticks: u32,
    kernel_ticks: u32,
    /// Only with persistence.
    totals: Option<Totals>,
}

impl Rates {
    pub fn add_sample(&mut self, request_count: u64, cpu_time: Duration) {
        self.samples.push(compute_rate(request_count, cpu_time));
        self.samples.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        let count = self.samples.len();
        self.samples[(count - 1) / 2].midpoint(self.samples[count / 2])
    }

    fn is_between_rewrites(&self) -> bool {
        self.totals.as_ref().is_some_and(Totals::is_between_rewrites)
    }

    /// The median, with the slowest and fastest rounds. With persistence, the overall rate and the
    /// number of rewrites.
    pub fn to_cell(&self) -> Cell {
        if let Some(totals) = &self.totals {
            return totals.to_cell();
        }
        let percent_change = |rate: f64| (rate / self.median() - 1.0) * 100.0;
        let slowest = self.samples[0];
        let fastest = self.samples[self.samples.len() - 1];
        let note =
            format!("-{:.0}% +{:.0}%", percent_change(slowest).abs(), percent_change(fastest));
        Cell::Measured { value: self.median(), note }
    }

    /// Ticks are a small sample, so kernel ticks must exceed user ticks by the sampling error.
    pub fn is_mostly_kernel(&self) -> bool {
        let sampling_error = (self.user_ticks + self.kernel_ticks).isqrt();
        self.kernel_ticks > self.user_ticks + sampling_error
    }

    pub fn kernel_share(&self) -> f64 {
        f64::from(self.kernel_ticks) / f64::from((self.user_ticks + self.kernel_ticks).max(1))
    }
}

pub struct CaseResult {
    pub case: Case,
    /// A server's rates, or the cell that says why it has none.
    pub servers: Vec<(ServerKind, std::result::Result<Rates, Cell>)>,
}

/// Measures each selected case of a table.
pub fn measure_cases(
    bench: &Bench,
    part: &'static str,
    table: &str,
    rounds: &RoundConfig,
) -> Result<Vec<CaseResult>> {
    let mut data_sets = cases::parse_data_sets(table)?;
    if bench.options.port.is_some() {
        // Do not change the settings or the snapshot file of the user's server.
        data_sets.retain(|data_set| {
            data_set.flags.is_empty() && data_set.persistence == Persistence::Off
        });
        for data_set in &mut data_sets {
            data_set.cases.retain(|case| case.role != CaseRole::DuringSnapshot);
        }
    }
    bench.begin_part(part, cases::list_case_names(&data_sets));
    cases::retain_selected(&mut data_sets, &bench.options);
    let mut results = Vec::new();
    for data_set in data_sets {
        bench.progress.set_message(format!("loading the data for {}", data_set.cases[0].name));
        let mut servers_under_test = Vec::new();
        for &kind in &bench.options.servers {
            servers_under_test.push((kind, PreparedServer::prepare(bench, kind, &data_set)));
        }
        for case in data_set.cases {
            bench.progress.set_message(case.name.clone());
            if case.includes_null_server {
                let null_server =
                    PreparedServer::prepare(bench, ServerKind::Null, &DataSet::default());
                servers_under_test.push((ServerKind::Null, null_server));
            }
            let servers = run_interleaved_rounds(&mut servers_under_test, &case, rounds);
            servers_under_test.truncate(bench.options.servers.len());
            os::check_interrupt()?;
            results.push(CaseResult { case, servers });
            bench.progress.inc(1);
        }
    }
    Ok(results)
}

fn run_interleaved_rounds(
    servers_under_test: &mut [(ServerKind, Result<PreparedServer>)],
    case: &Case,
    rounds: &RoundConfig,
) -> Vec<(ServerKind, std::result::Result<Rates, Cell>)> {
    let mut entries = Vec::new();
    for (kind, server_under_test) in servers_under_test {
        let entry = server_under_test.as_mut().map_err(|error| Cell::from(&*error)).and_then(
            |server_under_test| {
                let (load, rates) =
                    server_under_test.warm_up(case, rounds).map_err(|error| Cell::from(&error))?;
                Ok((server_under_test, load, rates))
            },
        );
        entries.push((*kind, entry));
    }
    let mut round_count = rounds.count;
    if case.role == CaseRole::DuringSnapshot {
        round_count = round_count.min(MAX_SNAPSHOT_ROUNDS);
    }
    for round in 0..round_count {
        for (kind, entry) in &mut entries {
            let Ok((server_under_test, load, rates)) = entry else { continue };
            // Unpipelined writes take too long to cause a rewrite.
            let needs_sustained_load = *kind == ServerKind::Kuai
                && server_under_test.persistence != Persistence::Off
                && case.load_config.pipeline > 1;
            let result = if !needs_sustained_load {
                server_under_test.run_round(case, rounds.duration, load, rates)
            } else if round == round_count / 2 {
                server_under_test.run_rewrite_cycle(case, rounds, load, rates)
            } else {
                Ok(())
            };
            if let Err(error) = result {
                *entry = Err(Cell::from(&error));
            }
        }
    }
    entries.into_iter().map(|(kind, entry)| (kind, entry.map(|(_, _, rates)| rates))).collect()
}

/// A server that holds a data set.
struct PreparedServer {
    server: Server,
    replica: Option<Server>,
    persistence: Persistence,
}

impl PreparedServer {
    fn prepare(bench: &Bench, kind: ServerKind, data_set: &DataSet) -> Result<Self> {
        let mut flags: Vec<_> = data_set.flags.iter().map(String::as_str).collect();
        let persistence = data_set.persistence;
        if persistence == Persistence::Aof {
            flags.extend(["--appendonly", "yes"]);
        }
        let mut server = if persistence == Persistence::ServerDefault {
            Server::start(&bench.options, kind, &flags, &[], bench.get_cores(CoreSet::Server))?
        } else if data_set.is_cluster_node {
            bench.start_cluster_node(kind, &flags, CoreSet::Server)?
        } else {
            bench.start_server(kind, &flags, CoreSet::Server)?
        };
        server.fill_all(&data_set.fills)?;
        if persistence != Persistence::Off {
            server.wait_for_snapshots()?;
        }
        let mut replica = None;
        if data_set.has_replica {
            let client = &mut replica.insert(bench.start_server(kind, &[], CoreSet::Load)?).client;
            client.call(&format!("REPLICAOF 127.0.0.1 {}", server.port))?;
            os::wait_until("the replica to sync", || {
                Ok(client.get_info_field("replication", "master_link_status")?.as_deref()
                    == Some("up"))
            })?;
        }
        Ok(Self { server, replica, persistence })
    }

    fn warm_up(&mut self, case: &Case, rounds: &RoundConfig) -> Result<(LoadGenerator, Rates)> {
        self.server.fill_all(&case.fills)?;
        let mut load = LoadGenerator::connect(self.server.port, &case.requests, case.load_config)?;
        load.run_for(rounds.duration.min(Duration::from_secs(1)) / 2)?;
        self.wait_for_pending_work()?;
        Ok((load, Rates::default()))
    }

    /// Runs all rounds without a pause, and then more until one ends with a rewrite.
    fn run_rewrite_cycle(
        &mut self,
        case: &Case,
        rounds: &RoundConfig,
        load: &mut LoadGenerator,
        rates: &mut Rates,
    ) -> Result<()> {
        let start = Instant::now();
        while rates.samples.len() < rounds.count
            || rates.is_between_rewrites() && start.elapsed() < MAX_REWRITE_CYCLE
        {
            self.run_round(case, rounds.duration, load, rates)?;
        }
        Ok(())
    }

    fn run_round(
        &mut self,
        case: &Case,
        duration: Duration,
        load: &mut LoadGenerator,
        rates: &mut Rates,
    ) -> Result<()> {
        if self.persistence != Persistence::Off && rates.totals.is_none() {
            rates.totals = Some(Totals::start(&mut self.server, self.persistence)?);
        }
        let process = self.server.process;
        let cpu_before = process.read_cpu_time()?;
        let ticks_before = process.read_cpu_ticks()?;
        let requests = match case.role {
            CaseRole::DuringSnapshot => self.server.run_snapshot_under_load(load, || Ok(()))?,
            _ => load.run_for(duration)? + self.run_load_during_rewrite(load)?,
        };
        self.wait_for_pending_work()?;
        let cpu = process.read_cpu_time()?.saturating_sub(cpu_before);
        let ticks = process.read_cpu_ticks()?;
        if let Some(totals) = &mut rates.totals {
            totals.add_round(&mut self.server, requests)?;
        }
        rates.add_sample(requests, cpu);
        rates.user_ticks += ticks.user - ticks_before.user;
        rates.kernel_ticks += ticks.kernel - ticks_before.kernel;
        Ok(())
    }

    /// Continues the load until a running rewrite ends, since writes add to its cost. Returns the
    /// number of replies.
    fn run_load_during_rewrite(&mut self, load: &mut LoadGenerator) -> Result<u64> {
        let start = Instant::now();
        let mut request_count = 0;
        while self.persistence != Persistence::Off && self.server.has_pending_snapshot()? {
            if start.elapsed() > TIMEOUT {
                return Err(Error::other("timed out waiting for an AOF rewrite"));
            }
            request_count += load.run_for(Duration::from_millis(20))?;
        }
        Ok(request_count)
    }

    /// Waits until the replica has acknowledged every write and the server is idle.
    fn wait_for_pending_work(&mut self) -> Result<()> {
        if self.replica.is_some() {
            // WAIT covers only its own connection's writes, so send the last write on it.
            self.server.client.call("INCR rounds")?;
            if self.server.client.call_for_integer("WAIT 1 10000")? != 1 {
                return Err(Error::other("the replica did not acknowledge within 10 s"));
            }
        }
        if self.persistence != Persistence::Off {
            return self.server.wait_for_snapshots();
        }
        self.server.process.wait_until_idle()
    }
}
