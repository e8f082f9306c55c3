//! The fuzz targets under libFuzzer, in one program that `scripts/fuzz` builds and runs.
//!
//! `FUZZ_TARGET` names the target; without it the names are listed. If `FUZZ_SEEDS` names a
//! directory, the target's seeds are written there first.

#![no_main]

mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use targets::{TARGETS, Target, disk};

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        for target in TARGETS.iter() {
            println!("{}", target.name);
        }
        process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_seeds(target: &Target) {
    let Some(directory) = env::var_os("FUZZ_SEEDS") else { return };
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(Path::new(&directory).join(format!("seed-{number}")), seed).unwrap();
    }
}

fuzz_target!(init: write_seeds(&TARGET), |input: &[u8]| {
    (TARGET.run)(input);
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let rng = &mut Rng::with_seed(seed.into());
    match TARGET.vary.filter(|_| rng.bool()).and_then(|vary| vary(&buffer[..size], rng)) {
        Some(varied) if varied.len() <= max_size => {
            buffer[..varied.len()].copy_from_slice(&varied);
            varied.len()
        }
        _ => fuzzer_mutate(buffer, size, max_size),
    }
});
