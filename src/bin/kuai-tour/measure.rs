//! Runs a lesson's `redis-benchmark` line, so that redis-benchmark need not be installed.

use std::io::{Error, Result};
use std::path::Path;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use kuai::resp::encode_request;
use serde_json::{Value, json};

use crate::client::Client;

/// A run stops after this time and reports its partial results.
const MAX_DURATION: Duration = Duration::from_secs(2);

/// `args` are the options `-c`, `-n` and `-P` with their values, followed by a command. Returns the
/// request rate, and the minimum, quartiles, 99th percentile and maximum of the latency.
pub fn run_benchmark(socket_path: &Path, mut args: &[Vec<u8>]) -> Result<Value> {
    let mut connection_count = 1;
    let mut request_count = 1;
    let mut pipeline = 1;
    while let [option, number, rest @ ..] = args {
        let (setting, max) = match &option[..] {
            b"-c" => (&mut connection_count, 50),
            b"-n" => (&mut request_count, 1_000_000),
            b"-P" => (&mut pipeline, 1000),
            _ => break,
        };
        let number = String::from_utf8_lossy(number).parse().ok();
        *setting = (number.filter(|number| (1..=max).contains(number)))
            .ok_or_else(|| Error::other(format!("{} takes 1 to {max}", option.escape_ascii())))?;
        args = rest;
    }
    crate::api::check_command(args)?;
    let mut batch = Vec::new();
    for _ in 0..pipeline {
        encode_request(&mut batch, args);
    }
    let mut clients: Vec<_> =
        (0..connection_count).map(|_| Client::connect(socket_path)).collect::<Result<_>>()?;
    let mut latencies = Histogram::<u64>::new(2).map_err(Error::other)?;
    let started_at = Instant::now();
    let mut reply_count = 0;
    while reply_count < request_count && started_at.elapsed() < MAX_DURATION {
        let sent_at = Instant::now();
        for client in &mut clients {
            client.send(&batch)?;
        }
        for client in &mut clients {
            if let Some(error) = client.skip_replies(pipeline)? {
                return Err(Error::other(error));
            }
            latencies.record(sent_at.elapsed().as_nanos() as u64).map_err(Error::other)?;
            reply_count += pipeline;
        }
    }
    let per_second = reply_count as f64 / started_at.elapsed().as_secs_f64();
    let latencies_ns: Vec<_> = [0.0, 25.0, 50.0, 75.0, 99.0, 100.0]
        .map(|percentile| latencies.value_at_percentile(percentile))
        .into();
    Ok(json!({ "per_second": per_second, "waits_ns": latencies_ns }))
}
