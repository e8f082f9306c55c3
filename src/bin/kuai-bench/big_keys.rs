//! One O(n) command at a time on a large value: how long it takes, and how long others wait.

use std::io::{Error, Result};
use std::time::{Duration, Instant};

use crate::bench::{Bench, Measurement, MeasurementsResult};
use crate::cases::{self, Case, DataSet};
use crate::latency::{measure_max_latency_ms, measure_noise_target};
use crate::os::sleep_interruptibly;
use crate::server::{Server, ServerKind};
use crate::table::{Table, Target};
use crate::template::Template;

/// A case whose first trial is shorter than this has three trials, and their median is reported.
const SHORT_TRIAL: Duration = Duration::from_millis(200);
/// The bystander continues this long after the reply, while the server frees what it used.
const CLEANUP_DURATION: Duration = Duration::from_millis(30);

pub fn run(bench: &Bench) -> Result<Table> {
    let element_count = bench.options.element_count;
    let text = include_str!("big_keys.txt")
        .replace("$elements", &element_count.to_string())
        .replace("$half", &element_count.div_ceil(2).to_string());
    let mut data_sets = cases::parse_data_sets(&text)?;
    bench.begin_part("big-keys", cases::list_case_names(&data_sets));
    let mut table = Table::new(
        "Big keys",
        format!(
            "Default settings, values of {element_count} elements and a list of five times that. \
             A wait is a bystander's PING. A command's time runs to the last byte of its reply."
        ),
    );
    cases::retain_selected(&mut data_sets, &bench.options);
    if data_sets.is_empty() {
        return Ok(table);
    }
    let latency_target = measure_noise_target(bench, &mut table)?;
    for data_set in &data_sets {
        bench.progress.set_message(format!("loading the data for {}", data_set.cases[0].name));
        let mut servers = Vec::new();
        for &kind in &bench.options.servers {
            servers.push((kind, start_with_data(bench, kind, data_set)));
        }
        for case in &data_set.cases {
            bench.run_sequentially(&mut table, &case.name, |kind| {
                let entry = servers.iter_mut().find(|(server_kind, _)| *server_kind == kind);
                match &mut entry.expect("every kind was started").1 {
                    Ok(server) => measure_case(server, case, latency_target),
                    Err(error) => Err(Error::other(error.to_string())),
                }
            })?;
        }
    }
    Ok(table)
}

fn start_with_data(bench: &Bench, kind: ServerKind, data_set: &DataSet) -> Result<Server> {
    let mut server = bench.start_with_defaults(kind)?;
    server.fill_all(&data_set.fills)?;
    server.wait_for_snapshots()?;
    Ok(server)
}

fn measure_case(server: &mut Server, case: &Case, latency_target: Target) -> MeasurementsResult {
    let request = encode_request(server, case)?;
    let mut elapsed_ms = Vec::new();
    let mut waits_ms = Vec::new();
    let start = Instant::now();
    for trial in 0..3 {
        if !case.fills.is_empty() {
            server.fill_all(&case.fills)?;
            server.wait_for_snapshots()?;
        }
        waits_ms.push(measure_max_latency_ms(server.port, || {
            let sent_at = Instant::now();
            server.client.call_and_discard(&request)?;
            elapsed_ms.push(sent_at.elapsed().as_secs_f64() * 1e3);
            sleep_interruptibly(CLEANUP_DURATION)
        })?);
        server.client.call("UNLINK out")?;
        server.wait_for_snapshots()?;
        if trial == 0 && start.elapsed() > SHORT_TRIAL {
            break;
        }
    }
    Ok(vec![
        Measurement::new("longest wait, ms", compute_median(waits_ms), latency_target),
        Measurement::new("time, ms", compute_median(elapsed_ms), Target::MaxRatioToPeer(1.0)),
    ])
}

fn encode_request(server: &mut Server, case: &Case) -> Result<Vec<u8>> {
    let Some(key) = &case.payload_key else { return Ok(Template::parse(&case.requests)?.bytes) };
    // A bulk reply has the form of an argument, so it replaces a placeholder as it is.
    let mut request = Template::parse(&format!("{} -", case.requests))?.bytes;
    request.truncate(request.len() - "$1\r\n-\r\n".len());
    server.client.queue_command(&format!("DUMP {key}"))?;
    request.extend(server.client.read_raw_reply()?);
    Ok(request)
}

/// `samples` has an odd length.
fn compute_median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
