//! Large arguments, which are read into the block that their key keeps.

use std::io::{self, IoSlice, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use fastrand::Rng;
use kuai::engine::{FlushScope, NextStep, Readiness, Transport};
use kuai::resp::encode_request;
use kuai::structures::Blob;

use crate::session::{Session, TrainingEventLoop, format_replies};

const TOKEN: usize = 9;
const KB: usize = 1 << 10;

/// A connection whose input comes through a real socket.
struct SocketTransport {
    client_end: UnixStream,
    server_end: UnixStream,
    /// If not, it behaves as TLS does.
    reads_into_blobs: bool,
    output: Vec<u8>,
    /// The end address of each read into a blob, and of each slice written.
    read_ends: Vec<usize>,
    written_ends: Vec<usize>,
    is_closed: bool,
}

impl Transport for SocketTransport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.server_end.read(buffer)
    }

    fn read_into_blob(
        &mut self,
        blob: &mut Blob,
        max_len: usize,
        rest: &mut [u8],
    ) -> Option<io::Result<usize>> {
        if !self.reads_into_blobs {
            return None;
        }
        let result = blob.read_from(self.server_end.as_fd(), max_len, rest);
        self.read_ends.push(blob.as_ptr_range().end.addr());
        Some(result)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.written_ends.extend(slices.iter().map(|slice| slice.as_ptr_range().end.addr()));
        self.output.write_vectored(slices)
    }
}

impl SocketTransport {
    fn connect(session: &mut Session, reads_into_blobs: bool) -> Self {
        session.get_client_id(TOKEN);
        let (client_end, server_end) = UnixStream::pair().unwrap();
        server_end.set_nonblocking(true).unwrap();
        let (output, read_ends, written_ends) = Default::default();
        Self {
            client_end,
            server_end,
            reads_into_blobs,
            output,
            read_ends,
            written_ends,
            is_closed: false,
        }
    }

    /// Sends `bytes`, in parts that the socket can hold, and returns the replies.
    fn exchange(&mut self, session: &mut Session, bytes: &[u8]) -> Vec<u8> {
        for chunk in bytes.chunks(80 * KB) {
            if !self.is_closed {
                self.client_end.write_all(chunk).unwrap();
                self.serve(session);
            }
        }
        std::mem::take(&mut self.output)
    }

    fn serve(&mut self, session: &mut Session) {
        let mut engine = session.as_engine();
        engine.record_readiness(TOKEN, Readiness { is_readable: true, ..Readiness::default() });
        loop {
            engine.read_input(TOKEN, self);
            engine.process_input(TOKEN, &mut TrainingEventLoop::default());
            engine.begin_flush(FlushScope::Replies);
            let next_step = engine.write_output(TOKEN, self).next_step;
            self.is_closed = next_step == NextStep::Close;
            if next_step != NextStep::Serve {
                return;
            }
        }
    }
}

/// Encodes `command`, in which each `$` stands for the next value from `make_value`.
fn encode_command(command: &str, mut make_value: impl FnMut() -> Vec<u8>) -> Vec<u8> {
    let args: Vec<Vec<u8>> = command
        .split(' ')
        .map(|word| if word == "$" { make_value() } else { word.into() })
        .collect();
    let mut request = Vec::new();
    encode_request(&mut request, &args);
    request
}

/// Returns a value that looks like RESP, and whose length is near one of the thresholds.
fn generate_value(rng: &mut Rng) -> Vec<u8> {
    let len = rng.choice([2, 4 * KB, 8 * KB, 32 * KB, 32 * KB, 64 * KB, 140 * KB]).unwrap();
    let len = len + rng.usize(..3) - 1;
    let pattern = rng.choice([&b"\r\n$0\r\n*"[..], b"0123456789a"]).unwrap();
    pattern.repeat(len / pattern.len() + 1)[..len].to_vec()
}

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "SET a $", "SET a $ EX 100 GET", "SET b $ NX", "SET $ 1", "SET a $ IFNE $", "SET a $ BAD",
    "SETEX b 100 $", "SETNX b $", "GETSET a $", "MSET a $ b $", "MSETEX 2 a $ a $ PX 5000",
    "APPEND b $", "SETRANGE a 3 x", "GETDEL b", "MGET a b", "SET l $ NX GET", "LPUSH a $",
    "LPUSH l $", "RPUSH l $ 1 $", "RPUSHX m $", "LSET l 1 $", "LSET l -1 $", "LSET l 99 $",
    "LINSERT l BEFORE $ $", "LINSERT l AFTER 1 $", "LREM l 0 $", "LPOS l $", "LINDEX l -2",
    "LRANGE l 1 3", "LPOP l", "RPOP l 2", "LMOVE l m LEFT RIGHT", "RPOPLPUSH l l", "LTRIM l 0 5",
    "COPY l m REPLACE", "OBJECT ENCODING l", "HSET h f $", "MULTI", "EXEC", "EXEC", "EXEC",
];

/// Returns offsets at which to split `input`, many of them in or next to a header.
fn choose_split_points(input: &[u8], request_ends: &[usize], rng: &mut Rng) -> Vec<usize> {
    let mut points = vec![0, input.len()];
    for &end in request_ends {
        for _ in 0..rng.usize(..4) {
            let near_end = (end + rng.usize(..60)).saturating_sub(20);
            points.push(if rng.bool() { near_end } else { end + rng.usize(..70 * KB) });
        }
    }
    points.retain(|&point| point <= input.len());
    points.sort_unstable();
    points
}

#[test]
fn result_does_not_depend_on_how_requests_are_split() {
    for seed in 0..48 {
        let mut rng = Rng::with_seed(seed);
        let options = ["--list-max-listpack-size", ["-2", "-5", "3"][seed as usize % 3]];
        let mut sessions = [(); 2].map(|()| Session::new(&options));
        for session in &mut sessions {
            session.state.propagator.replicas.set_enabled(true);
        }
        // The reference is given each request whole, so it copies every argument.
        let [reference, session] = &mut sessions;
        let id = reference.get_client_id(TOKEN);
        let (mut input, mut request_ends, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..80 {
            let request =
                encode_command(rng.choice(COMMANDS).unwrap(), || generate_value(&mut rng));
            reference.with_context(|cx| cx.run_as_client(id, |cx| cx.process_input(&request)));
            expected.extend(reference.exchange(TOKEN, b""));
            input.extend(request);
            request_ends.push(input.len());
        }
        let mut transport = SocketTransport::connect(session, seed % 4 != 0);
        let mut replies = Vec::new();
        for range in choose_split_points(&input, &request_ends, &mut rng).windows(2) {
            replies.extend(transport.exchange(session, &input[range[0]..range[1]]));
        }
        assert!(replies == expected, "the replies differ with seed {seed}");
        assert_eq!(transport.read_ends.is_empty(), !transport.reads_into_blobs);
        let [expected, actual] = sessions.each_mut().map(|session| {
            let propagated = session.state.propagator.replicas.ready_bytes().to_vec();
            (propagated, session.send(1, &["DEBUG", "DIGEST"]), session.send(1, &["DUMP", "a"]))
        });
        assert!(actual == expected, "the data or its propagation differs with seed {seed}");
    }
}

#[test]
fn request_can_be_split_at_every_byte_around_a_block() {
    let mut session = Session::new(&[]);
    let mut transport = SocketTransport::connect(&mut session, true);
    let value = b"\r\n".repeat(16 * KB);
    let request = encode_command("MSET a $ b $", || value.clone());
    for boundary in [0, request.len() / 2 - 20, request.len() - 40] {
        for split in boundary..boundary + 40 {
            let mut replies = transport.exchange(&mut session, &request[..split]);
            replies.extend(transport.exchange(&mut session, &request[split..]));
            assert_eq!(replies, b"+OK\r\n");
            for key in ["a", "b"] {
                let reply = session.exchange(1, format!("GETDEL {key}\r\n").as_bytes());
                assert!(reply == [b"$32768\r\n", &value[..], b"\r\n"].concat(), "split at {split}");
            }
        }
    }
}

#[test]
fn value_is_sent_from_the_block_that_it_was_read_into() {
    for (write, read) in [
        ("SET k $ EX 100", "GET k"),
        ("GETSET k $", "GETSET k 1"),
        ("MSET j 1 k $", "GETDEL k"),
        ("APPEND k $", "MGET k"),
        ("LPUSH l $", "LPOP l"),
        ("RPUSH l $ 1", "LRANGE l 0 -1"),
        ("LSET l 1 $", "LINDEX l 1"),
        ("RPUSH l $", "LMOVE l m RIGHT LEFT"),
    ] {
        let mut session = Session::new(&[]);
        session.run("RPUSH l a b c");
        let mut transport = SocketTransport::connect(&mut session, true);
        transport.exchange(&mut session, &encode_command(write, || vec![b'v'; 1100 * KB]));
        let reply = transport.exchange(&mut session, &encode_command(read, Vec::new));
        assert!(reply.len() > 1100 * KB, "{read}");
        assert!(transport.written_ends.contains(transport.read_ends.last().unwrap()), "{write}");
    }
}

#[test]
fn block_without_crlf_is_a_protocol_error() {
    let mut session = Session::new(&[]);
    let mut transport = SocketTransport::connect(&mut session, true);
    let mut request = encode_command("SET k $", || vec![b'v'; 100 * KB]);
    *request.last_mut().unwrap() = b'v';
    let reply = format_replies(&transport.exchange(&mut session, &request));
    assert_eq!(reply, "(error) ERR Protocol error: invalid CRLF in request");
    assert_eq!(session.run("EXISTS k"), "0");
}

#[test]
fn postponed_request_keeps_its_block() {
    let mut session = Session::new(&[]);
    let mut transport = SocketTransport::connect(&mut session, true);
    session.run("CLIENT PAUSE 1000 WRITE");
    let input = encode_command("RPUSH l $", || vec![b'v'; 100 * KB]).repeat(2);
    assert_eq!(transport.exchange(&mut session, &input), b"");
    session.run("CLIENT UNPAUSE");
    assert_eq!(transport.exchange(&mut session, b"PING\r\n"), b":1\r\n:2\r\n+PONG\r\n");
    assert!(session.run("LINDEX l 0") == format!("\"{}\"", "v".repeat(100 * KB)));
}

#[test]
fn partial_argument_is_client_memory_in_proportion_to_its_input() {
    let mut session = Session::new(&[]);
    let mut transport = SocketTransport::connect(&mut session, true);
    session.run("SET bystander 1");
    let baseline = kuai::stats::used_memory();
    session.run("CONFIG SET maxmemory-policy allkeys-lru");
    session.run(&format!("CONFIG SET maxmemory {}", baseline + 2048 * KB));
    let header = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$16777216\r\n";
    transport.exchange(&mut session, header);
    assert!(kuai::stats::used_memory() < baseline + 256 * KB);

    transport.exchange(&mut session, &vec![b'v'; 4096 * KB]);
    assert!(!transport.read_ends.is_empty());
    assert_eq!(session.run("SET other 1"), "OK");
    assert_eq!(session.run("DBSIZE"), "2");
    let input_len = session.as_engine().get_input_len(TOKEN);
    assert_eq!(input_len, header.len() + 4096 * KB);

    session.disconnect(TOKEN);
    drop(transport);
    assert!(kuai::stats::used_memory() < baseline + 1024 * KB);
}

#[test]
fn blocks_count_towards_client_limits() {
    for (option, counter) in [
        ("--client-query-buffer-limit", "client_query_buffer_limit_disconnections:1"),
        ("--maxmemory-clients", "evicted_clients:1"),
    ] {
        let mut session = Session::new(&[option, "1mb"]);
        let mut transport = SocketTransport::connect(&mut session, true);
        let request = encode_command("MSET a $ b $ c $", || vec![b'v'; 500 * KB]);
        assert_eq!(transport.exchange(&mut session, &request), b"");
        assert!(transport.is_closed && !transport.read_ends.is_empty(), "{option}");
        assert!(session.run("INFO stats").contains(counter), "{option}");
    }
}
