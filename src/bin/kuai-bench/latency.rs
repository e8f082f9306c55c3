//! Latency during an event, measured externally by another client's PINGs and internally by the
//! server's metric for its longest event loop step.

use std::io::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::bench::{Bench, Measurement, MeasurementsResult};
use crate::client::Client;
use crate::load::{LoadConfig, LoadGenerator};
use crate::os::sleep_interruptibly;
use crate::server::{Server, ServerKind};
use crate::table::{Cell, Table, Target};

/// Shorter than any significant stall, and long enough to add negligible load.
const PING_INTERVAL: Duration = Duration::from_micros(250);

/// Caps the measured noise, so that one long scheduling delay cannot mask a real stall.
const MAX_NOISE_MS: f64 = 5.0;

/// Runs `main` while another thread repeats `step`, from before `main` starts until it is over.
pub fn run_with_background_loop<T>(
    mut step: impl FnMut() -> Result<()> + Send,
    main: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let background_thread = scope.spawn(|| -> Result<()> {
            while !is_finished.load(Ordering::Relaxed) {
                step()?;
            }
            Ok(())
        });
        std::thread::sleep(Duration::from_millis(20));
        let result = main();
        is_finished.store(true, Ordering::Relaxed);
        background_thread.join().expect("background thread panicked").and(result)
    })
}

/// Returns the maximum PING latency during `event`, in milliseconds.
pub fn measure_max_latency_ms(port: u16, event: impl FnOnce() -> Result<()>) -> Result<f64> {
    measure_command_latency_ms(port, "PING", event)
}

/// Returns the maximum latency of `command`, which is repeated during `event`, in milliseconds.
pub fn measure_command_latency_ms(
    port: u16,
    command: &str,
    event: impl FnOnce() -> Result<()>,
) -> Result<f64> {
    let mut client = Client::connect(port)?;
    let mut max_latency = Duration::ZERO;
    let send_command = || {
        std::thread::sleep(PING_INTERVAL);
        let start = Instant::now();
        client.call(command)?;
        max_latency = max_latency.max(start.elapsed());
        Ok(())
    };
    run_with_background_loop(send_command, event)?;
    Ok(max_latency.as_secs_f64() * 1e3)
}

/// Measures the longest wait on the null server, adds it to `table`, and returns it as a target.
pub fn measure_noise_target(bench: &Bench, table: &mut Table) -> Result<Target> {
    let server = bench.start_with_defaults(ServerKind::Null)?;
    let mut load =
        LoadGenerator::connect(server.port, "SET key:000{#10M} {x16}", LoadConfig::new(4, 32))?;
    let noise_ms =
        measure_max_latency_ms(server.port, || load.run_for(Duration::from_secs(5)).map(drop))?;
    table
        .get_or_insert_row("noise: longest wait, ms", Target::None)
        .set_cell(ServerKind::Null, Cell::from_value(noise_ms));
    Ok(Target::AtMost(noise_ms.min(MAX_NOISE_MS)))
}

/// Measures both latencies during `event` and any background work that it causes.
pub fn measure_event_latency(
    kind: ServerKind,
    server: &mut Server,
    latency_target: Target,
    event: impl FnOnce(&mut Server) -> Result<()>,
) -> MeasurementsResult {
    server.process.wait_until_idle()?;
    server.client.call("CONFIG RESETSTAT")?;
    let latency_ms = measure_max_latency_ms(server.port, || {
        event(server)?;
        // Some background work starts only at the server's next cron tick.
        sleep_interruptibly(Duration::from_millis(150))?;
        server.process.wait_until_idle()
    })?;
    let mut measurements = vec![Measurement::new("longest wait, ms", latency_ms, latency_target)];
    measurements.extend(read_step_metric(kind, server, "longest step, ms", "longest_step_usec")?);
    Ok(measurements)
}

/// Reads `field`, one of kuai's longest-step metrics in INFO. The peers have none.
pub fn read_step_metric(
    kind: ServerKind,
    server: &mut Server,
    label: &str,
    field: &str,
) -> Result<Option<Measurement>> {
    if kind != ServerKind::Kuai {
        return Ok(None);
    }
    let step_us = server.client.get_info_number("stats", field)?;
    let step_us = step_us.ok_or_else(|| Error::other(format!("INFO stats has no {field}")))?;
    Ok(Some(Measurement::new(label, step_us / 1e3, Target::AtMost(1.0))))
}
