//! Snapshots under backpressure. Each test runs one engine, and decides when its disk thread runs
//! and when its replicas read.

mod stream_spill;

use std::io::BufRead;

use crate::disk::Disk;
use crate::info::Info;
use crate::process::{Process, START_MS, Token};
use crate::request::encode_words;

const MB: usize = 1 << 20;
/// The limit of a snapshot's buffers with `maxmemory` at `LIMITED`, and the most by which the last
/// write before the limit may exceed it.
const BUFFER_LIMIT_BYTES: usize = 2 * MB;
const OVERSHOOT_BYTES: usize = 160 << 10;
const LIMITED: &str = "--maxmemory 16mb --maxmemory-policy allkeys-random --compression no";
const MAX_ITERATIONS: usize = 100_000;
const EOF_MARK_LEN: usize = 40;

struct Server {
    process: Process,
    disk: Disk,
    is_disk_frozen: bool,
    tokens: Vec<Token>,
    peak_buffer_bytes: usize,
}

fn start_process(options: &str, disk: &Disk) -> Process {
    let defaults = "--dir / --appendonly no --enable-debug-command yes --rdbcompression no \
        --client-output-buffer-limit replica 1mb 0 0";
    let mut options: Vec<String> =
        defaults.split_whitespace().chain(options.split_whitespace()).map(str::to_owned).collect();
    options.extend(["--save".into(), String::new()]);
    Process::start(&options, disk, START_MS, 5_000, 1).unwrap()
}

fn encode_line(line: &str) -> Vec<u8> {
    encode_words(&line.split(' ').collect::<Vec<_>>())
}

fn compute_rdb_digest(rdb: &[u8]) -> u128 {
    let disk = Disk::default();
    disk.write_file("/dump.rdb", rdb);
    start_process("", &disk).compute_digest(START_MS)
}

impl Server {
    fn start(options: &str) -> Self {
        let disk = Disk::default();
        let process = start_process(options, &disk);
        Self { process, disk, is_disk_frozen: false, tokens: Vec::new(), peak_buffer_bytes: 0 }
    }

    /// Runs a command that must not be postponed.
    #[track_caller]
    fn run(&mut self, line: &str) -> String {
        let reply = self.process.call(&line.split(' ').collect::<Vec<_>>());
        assert!(!reply.is_error(), "{line:.40}: {}", reply.to_text());
        reply.to_text()
    }

    fn get_info(&mut self) -> Info {
        Info(self.run("INFO"))
    }

    fn get_number(&mut self, field: &str) -> usize {
        self.get_info().get_number(field) as usize
    }

    fn compute_digest(&mut self) -> u128 {
        self.process.compute_digest(START_MS)
    }

    fn push_list(&mut self, key: &str, bytes: usize) {
        let line = format!("RPUSH {key}{}", format!(" {}", "x".repeat(1000)).repeat(64));
        (0..bytes / 64_000).for_each(|_| _ = self.run(&line));
    }

    /// Sends `lines` as a pipeline on a new connection.
    fn send(&mut self, lines: &[String]) -> Token {
        let token = self.process.connect_socket();
        self.tokens.push(token);
        for line in lines {
            self.process.deliver_input(token, &encode_line(line));
        }
        token
    }

    fn send_line(&mut self, line: &str) -> Token {
        self.send(&[line.to_owned()])
    }

    /// Returns whether there was anything to do.
    fn run_iteration(&mut self) -> bool {
        let mut has_worked = !self.is_disk_frozen && self.process.run_background_job();
        for &token in &self.tokens {
            has_worked |= self.process.serve(token);
        }
        self.process.write_output();
        has_worked |= self.process.run_cron() == 0;
        self.process.write_output();
        let info = Info(self.run("INFO persistence"));
        let buffer_bytes = info.get_number("snapshot_buffer_bytes") as usize;
        self.peak_buffer_bytes = self.peak_buffer_bytes.max(buffer_bytes);
        has_worked |= !self.is_disk_frozen && self.process.run_background_job();
        has_worked || self.tokens.iter().any(|&token| self.process.is_ready(token))
    }

    fn run_until_idle(&mut self) {
        assert!((0..MAX_ITERATIONS).any(|_| !self.run_iteration()), "the event loop never sleeps");
    }

    /// The number of one-line replies that `token` has been sent.
    fn count_replies(&mut self, token: Token) -> usize {
        let output = self.process.peek_output(token);
        assert!(!output.contains(&b'-'), "{}", output.escape_ascii());
        output.lines().count()
    }

    /// Connects a replica, which reads nothing until [`Self::receive_snapshot`].
    fn connect_replica(&mut self) -> Token {
        let token = self.send(&["REPLCONF capa eof".into(), "PSYNC ? -1".into()]);
        self.run_until_idle();
        token
    }

    /// Reads a replica's whole snapshot, and returns the digest of its data.
    fn receive_snapshot(&mut self, replica: Token) -> u128 {
        let mut input = Vec::new();
        for _ in 0..MAX_ITERATIONS {
            self.run_iteration();
            assert!(!self.process.is_closed(replica), "the replica was disconnected");
            input.extend(self.process.take_output(replica, usize::MAX));
            if let Some(index) = memchr::memmem::find(&input, b"$EOF:")
                && let Some((eof_mark, rest)) = input[index + 5..].split_at_checked(EOF_MARK_LEN)
                && let Some(rdb) = rest.strip_suffix(eof_mark)
            {
                return compute_rdb_digest(&rdb[2..]);
            }
        }
        panic!("the full sync never ends");
    }

    /// Lets BGSAVE finish, and returns the digest of its data.
    fn finish_bgsave(&mut self) -> u128 {
        self.is_disk_frozen = false;
        self.run_until_idle();
        let info = self.get_info();
        assert!(!info.has_running_job() && info.is_set("rdb_last_bgsave_status"));
        compute_rdb_digest(&self.disk.read_all_files()["/dump.rdb"])
    }

    fn start_frozen_bgsave(&mut self) {
        self.is_disk_frozen = true;
        assert_eq!(self.run("BGSAVE"), "Background saving started");
        self.run_until_idle();
    }

    #[track_caller]
    fn assert_buffers_were_bounded(&self) {
        let peak_bytes = self.peak_buffer_bytes;
        assert!((1..=BUFFER_LIMIT_BYTES + OVERSHOOT_BYTES).contains(&peak_bytes), "{peak_bytes}");
    }
}

fn format_expires(key_count: usize) -> Vec<String> {
    (0..key_count).map(|index| format!("EXPIRE key:{index} 1000")).collect()
}

#[test]
fn bgsave_and_full_sync_make_no_file_call_on_the_event_loop() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 500 key 10000");
    let call_count = primary.disk.state().calls;
    primary.start_frozen_bgsave();
    assert_eq!(primary.disk.state().calls, call_count);
    primary.finish_bgsave();

    // A replica without `capa eof` needs the length first, so its snapshot goes through a file.
    let replica = primary.send_line("SYNC");
    let mut input = Vec::new();
    while input.len() < 5_000_000 {
        primary.is_disk_frozen = true;
        let call_count = primary.disk.state().calls;
        primary.run_until_idle();
        assert_eq!(primary.disk.state().calls, call_count);
        input.extend(primary.process.take_output(replica, usize::MAX));
        primary.process.run_background_job();
        assert!(!primary.process.is_closed(replica));
    }
    primary.assert_buffers_were_bounded();
}

#[test]
fn write_to_a_huge_list_does_not_wait_for_a_replica_that_does_not_read() {
    let mut primary = Server::start(LIMITED);
    primary.push_list("list", 10 * MB);
    let expected_digest = primary.compute_digest();
    let replica = primary.connect_replica();
    assert_eq!(primary.get_number("snapshot_spill_bytes"), 0);
    let writer = primary.send_line("RPUSH list last");
    primary.run_until_idle();
    assert_eq!(primary.count_replies(writer), 1);
    assert!(primary.get_number("snapshot_spill_bytes") > 7 * MB);
    assert!(primary.disk.read_all_files().is_empty(), "the spill files are unlinked");
    assert_eq!(primary.receive_snapshot(replica), expected_digest);
    primary.assert_buffers_were_bounded();
    assert_eq!(primary.get_number("snapshot_spill_bytes"), 0);
    assert_eq!(primary.get_number("current_cow_size"), 0);
}

#[test]
fn copies_from_the_write_barrier_do_not_disconnect_a_replica() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 1000 key 10000");
    let expected_digest = primary.compute_digest();
    let replica = primary.connect_replica();
    let writer = primary.send(&format_expires(1000));
    primary.run_until_idle();
    assert_eq!(primary.count_replies(writer), 1000);
    assert_eq!(primary.receive_snapshot(replica), expected_digest);
    primary.assert_buffers_were_bounded();
}

#[test]
fn full_sync_without_a_usable_disk_keeps_copies_in_memory() {
    for free_bytes in [0, 5 * MB] {
        let mut primary = Server::start(LIMITED);
        primary.disk.state().free_bytes = Some(free_bytes);
        primary.run("DEBUG POPULATE 500 key 10000");
        primary.push_list("list", 7 * MB);
        let expected_digest = primary.compute_digest();
        let replica = primary.connect_replica();
        let writers = [primary.send(&format_expires(500)), primary.send_line("RPUSH list last")];
        primary.run_until_idle();
        assert_eq!(writers.map(|writer| primary.count_replies(writer)), [500, 1]);
        assert!(primary.disk.state().free_bytes >= Some(free_bytes / 2));
        assert_eq!(primary.get_number("evicted_keys"), 0);
        assert_eq!(primary.receive_snapshot(replica), expected_digest);
    }
}

#[test]
fn full_sync_does_not_wait_for_a_frozen_disk() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 500 key 10000");
    let expected_digest = primary.compute_digest();
    primary.is_disk_frozen = true;
    let replica = primary.connect_replica();
    primary.send(&format_expires(500));
    primary.run_until_idle();
    assert_eq!(primary.receive_snapshot(replica), expected_digest);
    primary.assert_buffers_were_bounded();
}

#[test]
fn write_to_a_huge_string_postpones_only_its_own_client() {
    let mut primary = Server::start(LIMITED);
    primary.run(&format!("SETRANGE huge {} x", 10 * MB));
    primary.run("DEBUG POPULATE 100 key 100");
    let expected_digest = primary.compute_digest();
    primary.start_frozen_bgsave();
    let writer = primary.send_line("APPEND huge y");
    primary.run_until_idle();
    assert_eq!(primary.count_replies(writer), 0);
    for line in ["SET key:1 new", "DEL key:2", "SET other 1", "STRLEN huge"] {
        primary.run(line);
    }
    assert_eq!(primary.finish_bgsave(), expected_digest);
    assert_eq!(primary.count_replies(writer), 1);
    primary.assert_buffers_were_bounded();
}

#[test]
fn writers_of_other_keys_do_not_wait_for_a_huge_value_that_is_being_saved() {
    let mut primary = Server::start(LIMITED);
    primary.push_list("huge", 6 * MB);
    primary.push_list("large", MB);
    primary.run("DEBUG POPULATE 400 key 10000");
    let expected_digest = primary.compute_digest();
    primary.run("BGSAVE");
    let huge_writer = primary.send_line("RPUSH huge last");
    primary.run_iteration();
    let writers = [primary.send(&format_expires(400)), primary.send_line("RPUSH large last")];
    while writers.map(|writer| primary.count_replies(writer)) != [400, 1] {
        assert!(primary.run_iteration());
    }
    assert_eq!(primary.count_replies(huge_writer), 0);
    assert_eq!(primary.finish_bgsave(), expected_digest);
    primary.assert_buffers_were_bounded();
}

#[test]
fn full_buffers_postpone_only_writes_that_would_add_to_them() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 500 key 10000");
    let expected_digest = primary.compute_digest();
    primary.start_frozen_bgsave();
    let writer = primary.send(&format_expires(500));
    let script = primary.send(&[]);
    primary.run_until_idle();
    primary.process.deliver_input(script, b"EVAL \"return redis.call('DEL', 'key:0')\" 0\r\n");
    primary.run_until_idle();
    assert!(primary.count_replies(writer) < 500);
    assert_eq!(primary.count_replies(script), 0);
    for line in ["GET key:499", "SET key:1 saved", "SET new 1", "PUBLISH channel 1"] {
        primary.run(line);
    }
    assert_eq!(primary.finish_bgsave(), expected_digest);
    assert_eq!([writer, script].map(|token| primary.count_replies(token)), [500, 1]);
    primary.assert_buffers_were_bounded();
}

#[test]
fn transaction_waits_for_a_large_value_in_the_database_that_it_selects() {
    let mut primary = Server::start(LIMITED);
    primary.run("SELECT 1");
    primary.push_list("list", 4 * MB);
    let expected_digest = primary.compute_digest();
    primary.start_frozen_bgsave();
    primary.send(&["MULTI", "SELECT 1", "RPUSH list last", "EXEC"].map(str::to_owned));
    primary.run_until_idle();
    assert_eq!(primary.compute_digest(), expected_digest);
    assert_eq!(primary.finish_bgsave(), expected_digest);
    assert_eq!(primary.run("LINDEX list -1"), "last");
    primary.assert_buffers_were_bounded();
}

#[test]
fn snapshot_buffers_evict_no_keys() {
    let mut primary = Server::start(LIMITED);
    let value = "x".repeat(10_000);
    let mut key_count = 0;
    while primary.get_number("evicted_keys") == 0 {
        primary.run(&format!("SET key:{key_count} {value}"));
        key_count += 1;
    }
    let evicted_before = primary.get_number("evicted_keys");
    primary.start_frozen_bgsave();
    for index in 0..20 {
        primary.run(&format!("SET new:{index} {value}"));
    }
    primary.run_until_idle();
    let evicted_count = primary.get_number("evicted_keys") - evicted_before;
    assert!((15..=25).contains(&evicted_count), "{evicted_count}");

    // Each further eviction adds to the buffers, until its cause has to wait.
    let lines: Vec<_> = (0..400).map(|index| format!("SET more:{index} {value}")).collect();
    let writer = primary.send(&lines);
    primary.run_until_idle();
    assert!(primary.count_replies(writer) < 400);
    primary.finish_bgsave();
    assert_eq!(primary.count_replies(writer), 400);
    primary.assert_buffers_were_bounded();
}

#[test]
fn data_that_only_the_snapshot_holds_does_not_count_towards_maxmemory() {
    for (fill, removal) in [
        ("DEBUG POPULATE 1400 key 10000", "FLUSHALL"),
        ("DEBUG POPULATE 1400 key 10000", "FLUSHDB"),
        ("SETRANGE huge 14000000 x", "DEL huge"),
    ] {
        let mut primary =
            Server::start("--maxmemory 16mb --repl-backlog-size 16kb --compression no");
        primary.run(fill);
        let expected_digest = primary.compute_digest();
        // Without a spill file, the snapshot holds the data until the replica has read it.
        primary.disk.state().free_bytes = Some(0);
        let replica = primary.connect_replica();
        primary.run(removal);
        primary.run("SETRANGE first 6000000 x");
        primary.run("SET small 1");
        primary.run_until_idle();
        primary.run("SETRANGE second 6000000 x");
        primary.run("SET small 2");
        assert!(primary.get_number("current_cow_size") > 12 * MB, "{removal}");
        primary.run("SETRANGE third 6000000 x");
        assert!(primary.process.call(&["SET", "small", "3"]).to_text().starts_with("OOM"));
        assert_eq!(primary.receive_snapshot(replica), expected_digest, "{removal}");
    }
}

#[test]
fn slow_replica_does_not_delay_bgsave_or_another_replica() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 500 key 10000");
    let first_digest = primary.compute_digest();
    let first = primary.connect_replica();
    primary.run("SET later 1");
    let second_digest = primary.compute_digest();
    let second = primary.connect_replica();
    assert_eq!(primary.run("BGSAVE"), "Background saving scheduled");
    assert_eq!(primary.finish_bgsave(), second_digest);
    assert_eq!(primary.receive_snapshot(second), second_digest);
    assert_eq!(primary.receive_snapshot(first), first_digest);
}

#[test]
fn replicas_that_share_a_scan_read_at_their_own_rates() {
    let mut primary = Server::start(LIMITED);
    primary.run("DEBUG POPULATE 500 key 10000");
    let expected_digest = primary.compute_digest();
    primary.start_frozen_bgsave();
    let [slow, fast] = [(); 2].map(|()| primary.connect_replica());
    primary.finish_bgsave();
    assert_eq!(primary.receive_snapshot(fast), expected_digest);
    assert_eq!(primary.receive_snapshot(slow), expected_digest);
    primary.assert_buffers_were_bounded();
}

#[test]
fn slow_replica_does_not_delay_defragmentation() {
    let mut primary = Server::start("--client-output-buffer-limit replica 64mb 0 0");
    let prefix = "x".repeat(200);
    primary.run(&format!("DEBUG POPULATE 20000 {prefix}"));
    primary.push_list("list", 2 * MB);
    let expected_digest = primary.compute_digest();
    let replica = primary.connect_replica();
    let keys: Vec<_> = (0..20_000)
        .filter(|index| index % 8 != 0)
        .map(|index| format!("{prefix}:{index}"))
        .collect();
    for keys in keys.chunks(100) {
        primary.run(&format!("DEL {}", keys.join(" ")));
    }
    let fragmented_bytes = primary.get_number("allocator_frag_bytes");
    primary.process.set_time(START_MS + 1000);
    primary.run_until_idle();
    assert!(primary.get_info().0.contains("state=wait_bgsave"));
    let remaining_bytes = primary.get_number("allocator_frag_bytes");
    assert!(remaining_bytes < fragmented_bytes / 2, "{remaining_bytes} of {fragmented_bytes}");
    assert_eq!(primary.receive_snapshot(replica), expected_digest);
}

#[test]
fn stream_of_a_replica_waits_for_a_huge_value_that_is_being_saved() {
    let mut primary = Server::start("");
    primary.push_list("list", 5 * MB);
    primary.run("SAVE");
    let rdb = &primary.disk.read_all_files()["/dump.rdb"];
    for stream in [&["RPUSH list last"][..], &["MULTI", "SET a 1", "RPUSH list last", "EXEC"]] {
        let mut replica = Server::start(&format!("{LIMITED} --replicaof 127.0.0.1 1"));
        replica.run_until_idle();
        let link = replica.process.attach_primary();
        replica.tokens.push(link);
        let handshake = format!("+PONG\r\n+OK\r\n+OK\r\n+FULLRESYNC {:040} 0\r\n", 7);
        let header = format!("{handshake}${}\r\n", rdb.len());
        replica.process.deliver_input(link, &[header.as_bytes(), rdb].concat());
        assert!((0..MAX_ITERATIONS).any(|_| {
            replica.run_iteration();
            replica.get_info().is_set("master_link_status")
        }));
        replica.start_frozen_bgsave();
        for line in stream {
            replica.process.deliver_input(link, &encode_line(line));
        }
        replica.run_until_idle();
        assert_eq!(replica.compute_digest(), primary.compute_digest());
        assert_eq!(replica.get_number("master_repl_offset"), 0);
        assert_eq!(replica.finish_bgsave(), primary.compute_digest());
        assert_eq!(replica.run("LINDEX list -1"), "last");
        let stream_len: usize = stream.iter().map(|line| encode_line(line).len()).sum();
        assert_eq!(replica.get_number("master_repl_offset"), stream_len);
        replica.assert_buffers_were_bounded();
    }
}

#[test]
fn full_sync_reuses_the_output_buffer_of_its_replica() {
    let mut primary = Server::start("");
    primary.run("DEBUG POPULATE 1000 key 10000");
    let used_bytes = primary.get_number("used_memory");
    let replica = primary.process.connect();
    primary.tokens.push(replica);
    primary.process.deliver_input(replica, b"REPLCONF capa eof\r\nPSYNC ? -1\r\n");
    primary.receive_snapshot(replica);
    let growth_bytes = primary.get_number("used_memory") - used_bytes;
    assert!(growth_bytes < 2 * MB, "{growth_bytes}");
}
