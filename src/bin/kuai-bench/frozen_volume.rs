//! A reader's and a writer's latency while the data volume is frozen.
//!
//! fsfreeze needs privileges, so a preloaded library blocks the server's file calls instead.

use std::fs;
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::bench::{Bench, CoreSet, Measurement, MeasurementsResult};
use crate::latency::measure_command_latency_ms;
use crate::os::sleep_interruptibly;
use crate::server::{Server, ServerKind};
use crate::table::Target;

const FREEZE_DURATION: Duration = Duration::from_secs(3);
/// Redis postpones a write for up to 2 s while an fsync is running, so a writer may wait only 1 s.
const MIN_WRITER_WAIT_MS: f64 = 500.0;

pub fn measure_frozen_volume(
    bench: &Bench,
    kind: ServerKind,
    latency_target: Target,
) -> MeasurementsResult {
    let directory = tempfile::tempdir()?;
    let library_path = compile_library(directory.path())?;
    let flag_path = directory.path().join("frozen");
    let environment = [("LD_PRELOAD", &*library_path), ("FREEZE_FLAG", &*flag_path)];
    let cores = bench.get_cores(CoreSet::All);
    let mut server =
        Server::start(&bench.options, kind, &["--appendonly", "yes"], &environment, cores)?;
    server.client.call("SET read 1")?;

    let freeze = || {
        fs::write(&flag_path, "")?;
        let result = sleep_interruptibly(FREEZE_DURATION);
        fs::remove_file(&flag_path).and(result)
    };
    let mut writer_ms = 0.0;
    let reader_ms = measure_command_latency_ms(server.port, "GET read", || {
        writer_ms = measure_command_latency_ms(server.port, "INCR written", freeze)?;
        Ok(())
    })?;
    if writer_ms < MIN_WRITER_WAIT_MS {
        return Err(Error::other("the preloaded library did not block the server's AOF writes"));
    }
    Ok(vec![
        Measurement::new("for 3 s, a reader's longest wait, ms", reader_ms, latency_target),
        Measurement::new("a writer's longest wait, ms", writer_ms, Target::None),
    ])
}

fn compile_library(directory: &Path) -> Result<PathBuf> {
    let source_path = directory.join("frozen_volume.c");
    let library_path = source_path.with_extension("so");
    fs::write(&source_path, include_str!("frozen_volume.c"))?;
    let output = Command::new("cc")
        .args(["-shared", "-fPIC", "-O2", "-o"])
        .args([&library_path, &source_path])
        .arg("-ldl")
        .output()
        .map_err(|error| Error::other(format!("cannot run cc: {error}")))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
        return Err(Error::other(format!("cc failed: {message}")));
    }
    Ok(library_path)
}
