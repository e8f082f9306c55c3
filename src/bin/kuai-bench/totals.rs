//! The rate of a case with persistence, including the AOF rewrites that its writes cause.
//!
//! A rewrite comes every few seconds and costs as much as several rounds, so short rounds would
//! miss it and their median would hide it. Measurement therefore starts just after a rewrite. The
//! rewrites that follow are measured with the requests, and the bytes appended since the last one
//! are charged their share of the next.

use std::io::{Error, Result};
use std::time::Duration;

use crate::cases::Persistence;
use crate::server::Server;
use crate::table::Cell;

/// The default `auto-aof-rewrite-min-size`.
const MIN_REWRITE_BYTES: f64 = (64 << 20) as f64;

/// The sums over all rounds of a case, and over the time between them.
pub struct Totals {
    initial_cpu_time: Duration,
    request_count: u64,
    /// Thousands of requests per CPU second.
    rate: f64,
    /// `None` if the server keeps no AOF.
    rewrite_cost: Option<RewriteCost>,
    rewrite_count: u64,
    has_rewritten_in_last_round: bool,
}

impl Totals {
    pub fn start(server: &mut Server, persistence: Persistence) -> Result<Self> {
        server.wait_for_snapshots()?;
        if persistence == Persistence::ServerDefault {
            // A save point comes once a minute. In a case of a few seconds, it would charge one
            // server for a whole minute's snapshot, so its timer is restarted.
            server.client.call("SAVE")?;
        }
        Ok(Self {
            rewrite_cost: RewriteCost::measure(server)?,
            initial_cpu_time: server.process.read_cpu_time()?,
            request_count: 0,
            rate: 0.0,
            rewrite_count: 0,
            has_rewritten_in_last_round: false,
        })
    }

    pub fn add_round(&mut self, server: &mut Server, request_count: u64) -> Result<()> {
        let mut cpu_time = server.process.read_cpu_time()?.saturating_sub(self.initial_cpu_time);
        if let Some(cost) = &self.rewrite_cost {
            let rewrite_count = cost.count_rewrites(server)?;
            self.has_rewritten_in_last_round = rewrite_count > self.rewrite_count;
            self.rewrite_count = rewrite_count;
            cpu_time += cost.compute_outstanding_cpu_time(server)?;
        }
        self.request_count += request_count;
        self.rate = compute_rate(self.request_count, cpu_time);
        Ok(())
    }

    /// Whether the server keeps an AOF, and the last round did not rewrite it.
    pub fn is_between_rewrites(&self) -> bool {
        self.rewrite_cost.is_some() && !self.has_rewritten_in_last_round
    }

    pub fn to_cell(&self) -> Cell {
        let note = match self.rewrite_cost {
            Some(_) => format!("rewrites: {}", self.rewrite_count),
            None => "no AOF".into(),
        };
        Cell::Measured { value: self.rate, note }
    }
}

/// Returns thousands of requests per CPU second.
pub fn compute_rate(request_count: u64, cpu_time: Duration) -> f64 {
    request_count as f64 / 1e3 / cpu_time.as_secs_f64()
}

struct RewriteCost {
    /// The CPU time of one rewrite of the data set.
    cpu_time: Duration,
    initial_count: u64,
}

impl RewriteCost {
    /// Rewrites the AOF. Returns `None` if the server keeps none.
    fn measure(server: &mut Server) -> Result<Option<Self>> {
        if read_counter(server, "aof_enabled")? == 0 {
            return Ok(None);
        }
        let cpu_before = server.process.read_cpu_time()?;
        server.client.call("BGREWRITEAOF")?;
        server.wait_for_snapshots()?;
        let cpu_time = server.process.read_cpu_time()?.saturating_sub(cpu_before);
        Ok(Some(Self { cpu_time, initial_count: read_counter(server, "aof_rewrites")? }))
    }

    /// The number of rewrites since [`Self::measure`].
    fn count_rewrites(&self, server: &mut Server) -> Result<u64> {
        Ok(read_counter(server, "aof_rewrites")? - self.initial_count)
    }

    /// The share of the next rewrite that is due, if it comes when the AOF has doubled.
    fn compute_outstanding_cpu_time(&self, server: &mut Server) -> Result<Duration> {
        let base_size = read_counter(server, "aof_base_size")? as f64;
        let growth = read_counter(server, "aof_current_size")? as f64 - base_size;
        let growth_per_rewrite = base_size.max(MIN_REWRITE_BYTES - base_size);
        Ok(self.cpu_time.mul_f64((growth / growth_per_rewrite).clamp(0.0, 1.0)))
    }
}

fn read_counter(server: &mut Server, field: &str) -> Result<u64> {
    let number = server.client.get_info_number("persistence", field)?;
    Ok(number.ok_or_else(|| Error::other(format!("INFO persistence has no {field}")))? as u64)
}
