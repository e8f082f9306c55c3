//! The stream that is written while a replica syncs, loads and catches up.

use super::{MAX_ITERATIONS, MB, Server, encode_line};
use crate::process::{START_MS, Token};
use crate::request::encode_words;

const LIMIT_MB: usize = 24;

/// A primary with one replica, whose stream is compared with the writes.
struct Link {
    primary: Server,
    replica: Token,
    write_count: usize,
    /// The part of the stream that the replica has yet to read.
    expected_stream: Vec<u8>,
}

impl Link {
    fn begin_sync(options: &str) -> Self {
        let limit = format!("--client-output-buffer-limit replica {LIMIT_MB}mb 0 0");
        let mut primary =
            Server::start(&format!("{limit} --repl-ping-replica-period 999 {options}"));
        primary.run("DEBUG POPULATE 200 key 10000");
        let replica = primary.connect_replica();
        Self { primary, replica, write_count: 0, expected_stream: encode_line("SELECT 0") }
    }

    /// Adds just over `count` MB to the stream. The values differ, and end at no segment's boundary.
    fn write_megabytes(&mut self, count: usize) {
        for _ in 0..count {
            self.write_count += 1;
            let value = format!("{:06}x", self.write_count).repeat(MB / 7);
            assert_eq!(self.primary.process.call(&["SET", "value", &value]).to_text(), "OK");
            self.expected_stream.extend(encode_words(&["SET", "value", &value]));
            self.run_until_idle();
        }
    }

    /// Also asserts that only the disk thread makes file calls.
    fn run_until_idle(&mut self) {
        let was_frozen = std::mem::replace(&mut self.primary.is_disk_frozen, true);
        loop {
            let call_count = self.primary.disk.state().calls;
            self.primary.run_until_idle();
            assert_eq!(self.primary.disk.state().calls, call_count);
            if was_frozen || !self.primary.process.run_background_job() {
                break;
            }
            while self.primary.process.run_background_job() {}
        }
        self.primary.is_disk_frozen = was_frozen;
    }

    fn send_ack(&mut self) {
        self.primary.process.deliver_input(self.replica, &encode_line("REPLCONF ACK 0"));
        self.run_until_idle();
    }

    fn finish_snapshot(&mut self) {
        self.primary.receive_snapshot(self.replica);
        self.send_ack();
    }

    /// Reads and checks at least `min_len` bytes of the stream, or all of it.
    fn read_stream(&mut self, min_len: usize) {
        let mut read_len = 0;
        for _ in 0..MAX_ITERATIONS {
            if read_len >= min_len.min(self.expected_stream.len()) {
                self.expected_stream.drain(..read_len);
                return self.run_until_idle();
            }
            let input = self.primary.process.take_output(self.replica, usize::MAX);
            assert!(self.expected_stream[read_len..].starts_with(&input), "at byte {read_len}");
            read_len += input.len();
            self.primary.process.serve(self.replica);
            self.primary.process.run_background_job();
            self.primary.process.run_cron();
            self.primary.process.write_output();
        }
        panic!("the stream stops after {read_len} bytes");
    }

    fn is_connected(&mut self) -> bool {
        !self.primary.process.is_closed(self.replica)
    }

    fn get_spill_bytes(&mut self) -> usize {
        self.primary.get_number("snapshot_spill_bytes")
    }

    /// Returns the megabytes written before the replica was dropped.
    fn write_until_dropped(&mut self) -> usize {
        let initial_count = self.write_count;
        while self.is_connected() {
            assert!(self.write_count - initial_count < 100, "the replica is never dropped");
            self.write_megabytes(1);
        }
        self.primary.tokens.clear();
        self.primary.process.disconnect(self.replica);
        self.run_until_idle();
        assert_eq!(self.get_spill_bytes(), 0);
        self.write_count - initial_count
    }
}

#[test]
fn full_sync_ends_although_its_stream_exceeds_the_output_limit() {
    let mut link = Link::begin_sync("");
    link.write_megabytes(30);
    link.primary.receive_snapshot(link.replica);
    // The replica is loading.
    link.write_megabytes(20);
    assert!(link.get_spill_bytes() > 33 * MB);
    assert!(link.primary.disk.read_all_files().is_empty(), "the spill files are unlinked");
    link.send_ack();
    while !link.expected_stream.is_empty() {
        assert!(link.primary.get_number("mem_total_replication_buffers") < 18 * MB);
        link.write_megabytes(1);
        link.read_stream(5 * MB);
    }
    assert!(link.primary.peak_buffer_bytes <= 8 * MB);
    assert_eq!(link.get_spill_bytes(), 0);
    assert_eq!(link.primary.get_number("snapshot_buffer_bytes"), 0);
    // It has caught up, so the limit counts all of its stream that the socket has not taken.
    assert_eq!(link.write_until_dropped(), LIMIT_MB + 1);
}

#[test]
fn replicas_read_one_spill_from_their_own_offsets() {
    let mut link = Link::begin_sync("");
    link.write_megabytes(5);
    // A write to a large value would wait for the second snapshot.
    link.primary.run("DEL value");
    link.expected_stream.extend(encode_line("DEL value"));
    let first_replica = link.replica;
    let second_offset = link.expected_stream.len();
    link.replica = link.primary.connect_replica();
    link.expected_stream.extend(encode_line("SELECT 0"));
    link.write_megabytes(30);
    link.primary.receive_snapshot(link.replica);
    let first_stream = link.expected_stream.clone();
    link.expected_stream.drain(..second_offset);
    link.send_ack();
    link.read_stream(usize::MAX);
    (link.replica, link.expected_stream) = (first_replica, first_stream);
    link.finish_snapshot();
    link.read_stream(usize::MAX);
    assert_eq!(link.get_spill_bytes(), 0);
}

#[test]
fn replica_is_dropped_at_the_limit_without_a_usable_disk() {
    let mut link = Link::begin_sync("");
    link.primary.disk.state().free_bytes = Some(0);
    assert_eq!(link.write_until_dropped(), LIMIT_MB);

    let mut link = Link::begin_sync("");
    link.primary.is_disk_frozen = true;
    link.write_megabytes(LIMIT_MB + 1);
    assert!(!link.is_connected());
}

#[test]
fn spilling_resumes_after_a_failed_write() {
    let mut link = Link::begin_sync("");
    link.write_megabytes(20);
    link.primary.disk.state().free_bytes = Some(100_000);
    link.write_megabytes(5);
    link.primary.disk.state().free_bytes = None;
    link.primary.process.set_time(START_MS + 1000);
    link.write_megabytes(10);
    link.finish_snapshot();
    link.read_stream(usize::MAX);
}

#[test]
fn replica_that_does_not_read_is_dropped_when_the_spill_has_its_share_of_the_disk() {
    let mut link = Link::begin_sync("");
    link.primary.disk.state().free_bytes = Some(40 * MB);
    // One file of 16 MB fits in half of the free space.
    assert_eq!(link.write_until_dropped(), 16 + LIMIT_MB);
}

#[test]
fn replica_that_does_not_read_is_dropped_at_the_timeout() {
    let mut link = Link::begin_sync("--repl-timeout 5");
    link.write_megabytes(30);
    assert!(link.is_connected());
    for second in 1..=8 {
        link.primary.process.set_time(START_MS + second * 1000);
        link.run_until_idle();
    }
    assert_eq!(link.write_until_dropped(), 0);
}

#[test]
fn low_limit_drops_a_syncing_replica() {
    let mut link = Link::begin_sync("--client-output-buffer-limit replica 4mb 0 0");
    assert_eq!(link.write_until_dropped(), 4);

    let mut link = Link::begin_sync("");
    link.write_megabytes(30);
    link.primary.process.call(&["CONFIG", "SET", "client-output-buffer-limit", "replica 128k 0 0"]);
    link.run_until_idle();
    assert_eq!(link.write_until_dropped(), 0);
}

#[test]
fn stream_stays_in_memory_without_a_limit() {
    let mut link = Link::begin_sync("--client-output-buffer-limit replica 0 0 0");
    link.write_megabytes(20);
    assert_eq!(link.get_spill_bytes(), 0);
    assert!(link.primary.get_number("repl_backlog_histlen") > 19 * MB);
}
