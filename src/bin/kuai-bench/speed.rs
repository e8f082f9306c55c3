//! The headline workloads, each against its target.

use std::io::Result;

use crate::bench::Bench;
use crate::cases::CaseRole;
use crate::chart;
use crate::server::ServerKind;
use crate::table::{Cell, Row, Table, Target};
use crate::throughput::{self, CaseResult, Rates, RoundConfig};

/// The groups of cases that have a geometric mean: role, name and target.
const MEANS: [(CaseRole, &str, f64); 2] =
    [(CaseRole::DefaultPersistence, "default/*", 2.3), (CaseRole::Headline, "headline", 3.0)];
/// The maximum ratio of a command's time on ten times the keys to its base time.
const SCALE_TARGET: f64 = 1.5;

pub fn run(bench: &Bench) -> Result<Table> {
    let rounds = RoundConfig::from_options(bench, 7, 250);
    let results = throughput::measure_cases(bench, "speed", include_str!("speed.txt"), &rounds)?;
    let mut table = Table::new(
        "Speed",
        format!(
            "Thousands of requests per second of server CPU: the median of {} rounds of {:?}, \
             with the slowest and the fastest. With persistence it is the total of all rounds, \
             AOF rewrites included.",
            rounds.count, rounds.duration
        ),
    );
    add_case_rows(&mut table, &results);
    if let Some(path) = &bench.options.chart_path {
        let roles = [CaseRole::DefaultPersistence, CaseRole::OtherSetting, CaseRole::Headline];
        let rows = results.iter().zip(&table.rows);
        let charted = rows.filter(|(result, _)| roles.contains(&result.case.role));
        std::fs::write(
            path,
            chart::render_chart(&charted.map(|(_, row)| row).collect::<Vec<_>>())?,
        )?;
    }
    for (role, name, target) in MEANS {
        let pipelined = results
            .iter()
            .zip(&table.rows)
            .filter(|(result, _)| result.case.role == role && result.case.load_config.pipeline > 1);
        let mean_row = build_mean_row(name, target, pipelined.map(|(_, row)| row));
        table.rows.extend(mean_row);
    }
    for result in &results {
        if let CaseRole::ScaleOf(smaller) = &result.case.role {
            add_scaling_row(&mut table, &result.case.name, smaller);
        }
    }
    Ok(table)
}

pub fn add_case_rows(table: &mut Table, results: &[CaseResult]) {
    for CaseResult { case, servers } in results {
        let row = table.get_or_insert_row(
            &case.name,
            case.target.map_or(Target::None, Target::MinRatioToPeer),
        );
        for (kind, rates) in servers {
            row.set_cell(*kind, rates.as_ref().map_or_else(Cell::clone, Rates::to_cell));
        }
    }
}

fn build_mean_row<'a>(name: &str, target: f64, rows: impl Iterator<Item = &'a Row>) -> Option<Row> {
    let ratios: Vec<f64> = rows.filter_map(Row::compute_ratio).collect();
    (ratios.len() > 1).then(|| {
        let mean_log = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
        let label = format!("geometric mean of {} pipelined {name} ratios", ratios.len());
        let mut row = Row::new(&label, Target::AtLeast(target));
        row.set_cell(ServerKind::Kuai, Cell::from_value(mean_log.exp()));
        row
    })
}

fn add_scaling_row(table: &mut Table, larger: &str, smaller: &str) {
    let find_row = |label: &str| table.rows.iter().find(|row| row.label == label);
    let (Some(large), Some(small)) = (find_row(larger), find_row(smaller)) else { return };
    let label = format!("time per command, {larger} over {smaller}");
    let mut row = Row::new(&label, Target::AtMost(SCALE_TARGET));
    for (kind, rate) in large.values() {
        if let Some(small_rate) = small.get_value(kind) {
            row.set_cell(kind, Cell::from_value(small_rate / rate));
        }
    }
    table.rows.push(row);
}
