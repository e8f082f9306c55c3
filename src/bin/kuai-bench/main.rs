//! Benchmarks kuai against Redis and Valkey, as an ordinary client.
//!
//! Every target is evaluated within one run, because a machine's speed varies between runs by more
//! than the effect of most changes. `speed`, `sweep` and `big-keys` read their cases from text
//! tables; `memory`, `records` and `stalls` are lists of experiments.

mod bench;
mod big_keys;
mod cache;
mod cases;
mod chart;
mod client;
mod cluster;
mod frozen_volume;
mod latency;
mod load;
mod memory;
mod null_server;
mod options;
mod os;
mod process;
mod real_data;
mod record;
mod records;
mod resizing;
mod serialization;
mod server;
mod speed;
mod stalls;
mod sweep;
mod synthetic_data;
mod table;
mod template;
mod throughput;
mod totals;

use std::io::Result;
use std::process::ExitCode;

use bench::Bench;
use options::{Action, Options, Part};

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("kuai-bench: {error}");
            ExitCode::from(2)
        }
    }
}

/// Returns true if no measurement failed and no target was missed.
fn run() -> Result<bool> {
    match options::parse_command_line()? {
        Action::Help => print!("{}", options::HELP),
        Action::RunNullServer { port } => null_server::serve(port)?,
        Action::Measure(options) => return run_parts(*options),
    }
    Ok(true)
}

fn run_parts(options: Options) -> Result<bool> {
    let bench = Bench::new(options)?;
    let mut row_count = 0;
    let mut failure_count = 0;
    for part in &bench.options.parts {
        let table = match part {
            Part::Speed => speed::run(&bench),
            Part::Sweep => sweep::run(&bench),
            Part::Memory => memory::run(&bench),
            Part::Records => records::run(&bench),
            Part::Stalls => stalls::run(&bench),
            Part::BigKeys => big_keys::run(&bench),
            Part::Cluster => cluster::run(&bench),
        };
        bench.progress.finish_and_clear();
        let table = table?;
        if !table.rows.is_empty() {
            println!("{table}");
        }
        row_count += table.rows.len();
        failure_count += table.rows.iter().filter(|row| row.is_failure()).count();
    }
    if row_count == 0 {
        return Err(std::io::Error::other("nothing to run: no case matches --only"));
    }
    println!("{failure_count} of {row_count} rows failed or missed their target.");
    Ok(failure_count == 0)
}
