//! Snapshots, the AOF and start-up, on a simulated disk.

mod checksums;
mod corruption;
pub mod dump_restore;
mod extension_types;
mod formats;
mod frozen_disk;
mod full_disk;
pub mod full_sync;
mod interactions;
mod jobs;
mod power_loss;
mod rewrite_policy;
mod snapshots;
mod start_up;

use std::time::{Duration, Instant};

use crate::disk::Disk;
use crate::session::Session;

const AOF_OPTIONS: &[&str] = &["--appendonly", "yes"];
const SNAPSHOT: &str = "/dump.rdb";
const INCR_FILE: &str = "/appendonlydir/appendonly.aof.1.incr.aof";

/// Returns the start-up error for `disk`, and asserts that the disk is unchanged.
#[track_caller]
fn get_start_error(disk: &Disk, options: &[&str]) -> String {
    let before = disk.read_all_files();
    let error = Session::start(disk.clone(), options).err().expect("it should not have started");
    let has_data = |(_, bytes): &(String, Vec<u8>)| !bytes.is_empty();
    assert!(
        disk.read_all_files().into_iter().filter(has_data).eq(before.into_iter().filter(has_data))
    );
    error.to_string()
}

/// Waits for an effect of the disk thread that no command reports.
#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20), "the condition is never true");
        std::thread::sleep(Duration::from_micros(50));
    }
}

impl Session {
    fn start_with_aof() -> Self {
        Self::new(AOF_OPTIONS)
    }

    /// Advances the clock by `milliseconds` and waits for the disk thread to finish its jobs.
    pub fn wait_for_disk(&mut self, milliseconds: i64) {
        self.advance_time(milliseconds);
        let started = Instant::now();
        loop {
            _ = self.state.persistence.aof.wait_until_written();
            if !self.state.persistence.is_busy() && !self.state.persistence.aof.is_syncing() {
                return;
            }
            assert!(started.elapsed() < Duration::from_secs(20), "the job never ends");
            std::thread::sleep(Duration::from_micros(50));
            self.advance_time(0);
        }
    }

    /// Starts a server with the AOF whose disk is frozen except during [`Self::thaw_disk`].
    pub fn start_frozen(disk: Disk, options: &[&str]) -> Self {
        let options = [AOF_OPTIONS, options].concat();
        Self::start_with_executor(disk, &options, &[], Some(Default::default())).unwrap()
    }

    /// Runs background jobs and cron until neither has work. The clock does not advance.
    pub fn thaw_disk(&mut self) {
        let executor = self.executor.clone().unwrap();
        loop {
            self.advance_time(0);
            self.as_engine().begin_flush(kuai::engine::FlushScope::All);
            if !executor.run_next_job() {
                return;
            }
        }
    }

    /// Runs a command with the disk thawed, and returns its reply.
    fn run_thawed(&mut self, line: &str) -> String {
        let reply = self.run(line);
        self.thaw_disk();
        reply + &self.receive(1)
    }

    /// Returns what client `number` has been sent, as a transcript shows it.
    pub fn receive(&mut self, number: usize) -> String {
        crate::session::format_replies(&self.exchange(number, b""))
    }

    /// The disk as a `kill -9` would leave it now.
    pub fn get_disk_after_kill(&self) -> Disk {
        self.disk.image().after_kill()
    }

    #[track_caller]
    fn restart(&self, options: &[&str]) -> Self {
        Self::start(self.get_disk_after_kill(), options).unwrap()
    }

    fn get_info_field(&mut self, field: &str) -> String {
        let info = self.run("INFO persistence");
        let mut fields = info.split("\\r\\n");
        fields.find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().to_owned()
    }

    /// Adds `count` members to a key with a command such as `SADD key`. In `member`, `#` is its number.
    pub fn fill(&mut self, command: &str, member: &str, count: usize) {
        let members = (0..count).map(|number| member.replace('#', &number.to_string()));
        let line = format!("{command} {}", members.collect::<Vec<_>>().join(" "));
        let reply = self.send(1, &line.split(' ').collect::<Vec<_>>());
        assert!(!reply.starts_with("(error)"), "{command}: {reply}");
    }

    /// A key of every type, whose names end in `suffix`.
    fn add_every_type(&mut self, suffix: &str, count: usize, padding: usize) {
        let padding = "x".repeat(padding);
        for (command, member) in [
            ("RPUSH list", "item:#P #"),
            ("SADD integers", "#"),
            ("SADD set", "member:#P"),
            ("ZADD zset", "#.5 member:#P"),
            ("HSET hash", "field:# #P"),
            ("HSET timed", "field:# #P"),
        ] {
            self.fill(&format!("{command}{suffix}"), &member.replace('P', &padding), count);
        }
        for number in 1..=count.min(4) {
            self.fill(
                &format!("XADD stream{suffix} 1-{number}"),
                &format!("field:# {padding}x"),
                count.div_ceil(4),
            );
        }
        self.run(&format!("XGROUP CREATE stream{suffix} readers 0"));
        self.run(&format!("XREADGROUP GROUP readers ann COUNT 2 STREAMS stream{suffix} >"));
        self.run(&format!("HPEXPIRE timed{suffix} 40 FIELDS 2 field:0 field:2"));
        self.run(&format!("SET text{suffix} a{} PX 90", padding.repeat(count)));
    }

    /// A checksum of all values, and each key's expire times.
    fn get_data_digest(&mut self) -> (String, Vec<String>) {
        let mut expire_times = Vec::new();
        for (db, database) in self.keys.databases().iter().enumerate() {
            for entry in database.key_store().iter() {
                let fields =
                    entry.value::<kuai::values::Hash>().into_iter().flat_map(|hash| hash.iter());
                let of_fields: i64 = fields.filter_map(|field| field.expire_ms).sum();
                expire_times.push(format!(
                    "{db} {} {:?} {of_fields}",
                    entry.key().escape_ascii(),
                    entry.expire_ms()
                ));
            }
        }
        expire_times.sort();
        (self.run("DEBUG DIGEST"), expire_times)
    }
}
