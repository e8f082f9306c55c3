//! Every common command compared with the peers, sorted with the worst ratio first.

use std::io::Result;

use crate::bench::Bench;
use crate::table::{Cell, Table, Target};
use crate::throughput::{self, CaseResult, Rates, RoundConfig};

pub fn run(bench: &Bench) -> Result<Table> {
    let rounds = RoundConfig::from_options(bench, 3, 60);
    let results = throughput::measure_cases(bench, "sweep", include_str!("sweep.txt"), &rounds)?;
    let mut table = Table::new(
        "Sweep",
        format!(
            "Thousands of requests per second of server CPU: the median of {} rounds of {:?}, \
             with the share of that CPU spent in the kernel. A case marked (kernel) is one where \
             that is clearly over half of the better peer's time.",
            rounds.count, rounds.duration
        ),
    );
    for result in &results {
        let CaseResult { case, servers } = result;
        let kernel_bound = is_kernel_bound(result);
        let target = if kernel_bound || case.load_config.pipeline == 1 { 1.0 } else { 2.0 };
        let label = format!("{}{}", case.name, if kernel_bound { " (kernel)" } else { "" });
        let row = table.get_or_insert_row(&label, Target::MinRatioToPeer(target));
        for (kind, rates) in servers {
            row.set_cell(*kind, rates.as_ref().map_or_else(Cell::clone, cell_with_kernel_share));
        }
    }
    // Rows with no ratio, which are failures and missing commands, come first.
    table.rows.sort_by(|a, b| {
        a.compute_ratio().unwrap_or(0.0).total_cmp(&b.compute_ratio().unwrap_or(0.0))
    });
    Ok(table)
}

/// In a kernel-bound case, even a server with zero user time would not be twice as fast. The peer's
/// kernel share is used, because kuai's rises with every optimization.
fn is_kernel_bound(result: &CaseResult) -> bool {
    let peers = result.servers.iter().filter(|(kind, _)| kind.is_peer());
    let better_peer =
        peers.flat_map(|(_, rates)| rates).max_by(|a, b| a.median().total_cmp(&b.median()));
    better_peer.is_some_and(Rates::is_mostly_kernel)
}

fn cell_with_kernel_share(rates: &Rates) -> Cell {
    let note = format!("{:.0}%", rates.kernel_share() * 100.0);
    Cell::Measured { value: rates.median(), note }
}
