//! A long, low-rate, mixed load on a real server. `SOAK_MINUTES` sets the duration and `SEED` the
//! seed.
//!
//! Keys expire and are evicted, snapshots alternate with AOF rewrites, and clients connect and
//! disconnect. Every reply is compared with a model. At the end memory must not have grown, and
//! servers started from the AOF and from a snapshot must match the model.

#[path = "../common/mod.rs"]
mod common;

mod cache;
mod client_churn;
mod collections;

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use tempfile::TempDir;

use cache::Cache;
use client_churn::ClientChurn;
use collections::Collections;
use common::{Client, Server, encode_request, get_kuai_program, wait_until};

const TICKS_PER_SECOND: u32 = 25;
const STEPS_PER_TICK: usize = 60;
const SECONDS_BETWEEN_JOBS: u32 = 10;
const CONNECTION_COUNT: usize = 16;
const MEGABYTE: f64 = (1 << 20) as f64;

/// Only keys with an expire time are evicted, so the model knows exactly what the others hold.
const FLAGS: &str = "--appendonly yes --maxmemory 32mb --maxmemory-policy volatile-lru";

#[derive(Default)]
struct Model {
    cache: Cache,
    collections: Collections,
}

impl Model {
    /// Sends one pipeline, and checks its replies.
    fn run_pipeline(&mut self, client: &mut Client, second: u32, rng: &mut Rng) {
        let changes: Vec<_> =
            (0..STEPS_PER_TICK).map(|_| self.collections.apply_random_change(rng)).collect();
        let requests: Vec<_> = changes.iter().map(|(command, _)| encode_request(command)).collect();
        client.write(&requests.concat()).unwrap();
        for (command, expected) in changes {
            assert_eq!(client.read().unwrap().to_text(), expected, "{command:?}");
        }
        self.collections.check_one(client, rng);
        self.cache.write(client, STEPS_PER_TICK / 2, second, rng);
        self.cache.check_sample(client, STEPS_PER_TICK / 2, rng);
    }

    fn check(&self, client: &mut Client) {
        self.collections.check_all(client);
        self.cache.check_all(client);
    }
}

fn get_info_float(client: &mut Client, field: &str) -> f64 {
    client.get_info_field(field).parse().unwrap()
}

fn wait_for_jobs(client: &mut Client) {
    wait_until("no snapshot or rewrite is under way", || {
        let flags = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        flags.iter().all(|flag| client.get_info_field(flag) == "0")
    });
}

/// Runs the load, and returns the resident megabytes at each second.
fn run_load(server: &Server, model: &mut Model, seconds: u32, rng: &mut Rng) -> Vec<f64> {
    let mut clients: Vec<_> = (0..CONNECTION_COUNT).map(|_| server.connect()).collect();
    let mut client_churn = ClientChurn::default();
    let mut resident = Vec::new();
    for second in 0..seconds {
        for _ in 0..TICKS_PER_SECOND {
            let next_tick = Instant::now() + Duration::from_secs(1) / TICKS_PER_SECOND;
            model.run_pipeline(&mut clients[rng.usize(..CONNECTION_COUNT)], second, rng);
            client_churn.replace_oldest_client(server, &mut clients[0], rng);
            thread::sleep(next_tick.saturating_duration_since(Instant::now()));
        }
        clients[rng.usize(..CONNECTION_COUNT)] = server.connect();
        let client = &mut clients[0];
        resident.push(get_info_float(client, "used_memory_rss") / MEGABYTE);
        if second % SECONDS_BETWEEN_JOBS == 0 {
            wait_for_jobs(client);
            for status in ["rdb_last_bgsave", "aof_last_bgrewrite", "aof_last_write"] {
                assert_eq!(
                    client.get_info_field(&format!("{status}_status")),
                    "ok",
                    "{}",
                    server.read_log()
                );
            }
            let job = ["BGSAVE", "BGREWRITEAOF"][(second / SECONDS_BETWEEN_JOBS % 2) as usize];
            assert!(!client.run(job).is_error(), "{job}");
        }
    }
    resident
}

/// Another server, started from a copy of the files in one of this server's directories.
fn start_from_copy(server: &Server, directory: &str, flags: &[&str]) -> Server {
    let copy = TempDir::new().unwrap();
    fs::create_dir_all(copy.path().join(directory)).unwrap();
    for file in fs::read_dir(server.directory().join(directory)).unwrap().map(Result::unwrap) {
        if file.path().is_file() {
            fs::copy(file.path(), copy.path().join(directory).join(file.file_name())).unwrap();
        }
    }
    Server::spawn(&get_kuai_program(), copy, flags).wait_until_ready()
}

fn check_data(server: &Server, model: &Model, client: &mut Client) {
    model.check(client);
    wait_for_jobs(client);
    model.check(&mut start_from_copy(server, "appendonlydir", &["--appendonly", "yes"]).connect());
    assert_eq!(client.run("SAVE").to_text(), "OK");
    model.check(&mut start_from_copy(server, "", &["--appendonly", "no"]).connect());
    println!("the server, its log and its snapshot agree with the model");
}

/// The first quarter of the run is for the collections and the arena's size classes to fill up.
fn assert_no_memory_growth(resident: &mut [f64]) {
    let quarters = resident.chunks_exact_mut(resident.len() / 4).zip(1..).map(|(samples, nth)| {
        samples.sort_by(f64::total_cmp);
        let median = samples[samples.len() / 2];
        let maximum = samples[samples.len() - 1];
        println!("resident in quarter {nth}: median {median:.1} MB, at most {maximum:.1} MB");
        median
    });
    let medians: Vec<_> = quarters.collect();
    assert!(medians[3] <= medians[1] * 1.05, "resident memory grows");
}

#[test]
fn memory_does_not_grow_and_data_matches_the_model() {
    let variable = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let seconds = variable("SOAK_MINUTES", 20) * 60;
    assert!(
        seconds >= 4 * 60,
        "memory takes a minute to settle, so SOAK_MINUTES must be at least 4"
    );
    let rng = &mut Rng::with_seed(variable("SEED", 0).into());
    let server = Server::start_kuai(&FLAGS.split(' ').collect::<Vec<_>>());
    let client = &mut server.connect();
    let mut model = Model::default();
    let used_at_start = get_info_float(client, "used_memory") / MEGABYTE;
    while get_info_float(client, "evicted_keys") == 0.0 {
        model.cache.write(client, 1000, 0, rng);
    }

    let started = Instant::now();
    let mut resident = run_load(&server, &mut model, seconds, rng);
    println!("seconds: {}", started.elapsed().as_secs());
    for field in [
        "total_commands_processed",
        "total_connections_received",
        "expired_keys",
        "evicted_keys",
        "rdb_saves",
        "aof_rewrites",
        "used_cpu_user",
        "used_cpu_sys",
    ] {
        println!("{field}: {}", client.get_info_field(field));
        assert!(get_info_float(client, field) > 0.0);
    }
    check_data(&server, &model, client);
    assert_no_memory_growth(&mut resident);

    // Eviction compensates for a leak, so the leak is visible only after the data is deleted.
    wait_until("the other clients are forgotten", || {
        client.get_info_field("connected_clients") == "1"
    });
    assert_eq!(client.run("FLUSHALL SYNC").to_text(), "OK");
    thread::sleep(Duration::from_secs(3));
    let used_at_end = get_info_float(client, "used_memory") / MEGABYTE;
    println!("in use with no keys: {used_at_start:.2} MB before, {used_at_end:.2} MB after");
    assert!(used_at_end < used_at_start + 2.0, "memory has leaked");
}
