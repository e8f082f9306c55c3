//! A cluster client that keeps writing, and knows what every key must hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kuai::keyspace::compute_slot;

use crate::common::{Client, Value, wait_until};

/// Bounds the writer, should a test hang.
const MAX_WRITE_COUNT: usize = 200_000;

/// Sends each command to one node first, and follows the redirects.
pub struct ClusterClient {
    first_port: u16,
    connections: BTreeMap<u16, Client>,
}

impl ClusterClient {
    pub fn new(first_port: u16) -> Self {
        Self { first_port, connections: BTreeMap::new() }
    }

    pub fn run(&mut self, line: &str) -> Value {
        let mut port = self.first_port;
        let mut is_asking = false;
        let mut reply = Value::default();
        wait_until("a node serves the key", || {
            let client =
                self.connections.entry(port).or_insert_with(|| Client::connect(port).unwrap());
            if is_asking {
                client.run("ASKING");
            }
            reply = client.run(line);
            let text = reply.to_text();
            is_asking = text.starts_with("ASK ");
            if is_asking || text.starts_with("MOVED ") {
                port = text.rsplit_once(':').unwrap().1.parse().unwrap();
                return false;
            }
            // A Redis node is down from when a slot's old owner resigns until it hears of the new.
            port = self.first_port;
            !text.starts_with("CLUSTERDOWN")
        });
        reply
    }
}

/// Returns keys in the lowest slots of each third, which are those that `redis-cli` moves.
pub fn generate_keys() -> Vec<String> {
    let keys = (0..).map(|number| format!("key:{number}"));
    keys.filter(|key| compute_slot(key.as_bytes()) % 5461 < 40).take(300).collect()
}

pub struct Writer {
    is_stopping: Arc<AtomicBool>,
    write_count: Arc<AtomicUsize>,
    thread: JoinHandle<BTreeMap<String, i64>>,
}

impl Writer {
    /// Increments the keys in turn. A lost or repeated write shows in the key's next reply.
    pub fn start(port: u16) -> Self {
        let is_stopping = Arc::new(AtomicBool::new(false));
        let write_count = Arc::new(AtomicUsize::new(0));
        let shared = (Arc::clone(&is_stopping), Arc::clone(&write_count));
        let thread = thread::spawn(move || {
            let (is_stopping, write_count) = shared;
            let mut client = ClusterClient::new(port);
            let mut counts = BTreeMap::<String, i64>::new();
            for key in generate_keys().iter().cycle().take(MAX_WRITE_COUNT) {
                if is_stopping.load(Relaxed) {
                    break;
                }
                let count = counts.entry(key.clone()).or_default();
                *count += 1;
                assert_eq!(
                    client.run(&format!("INCR {key}")).to_text(),
                    count.to_string(),
                    "{key}"
                );
                write_count.fetch_add(1, Relaxed);
                // This paces the load, and is no wait for a condition.
                thread::sleep(Duration::from_micros(200));
            }
            counts
        });
        Self { is_stopping, write_count, thread }
    }

    pub fn wait_for_writes(&self, count: usize) {
        let target = self.write_count.load(Relaxed) + count;
        wait_until("the writer has written", || {
            self.thread.is_finished() || self.write_count.load(Relaxed) >= target
        });
    }

    /// Returns the value that each key must have.
    pub fn stop(self) -> BTreeMap<String, i64> {
        self.is_stopping.store(true, Relaxed);
        self.thread.join().unwrap()
    }
}
