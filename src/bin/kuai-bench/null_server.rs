//! A server that only reads and writes: the upper bound on throughput and lower bound on latency.
//!
//! It makes the system calls of a real server, one read and one write for a batch, and no more.

use std::io::{ErrorKind, Result, Write};
use std::net::Ipv4Addr;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use crate::load;

const LISTENER: Token = Token(usize::MAX);
const VALUE_REPLY: &[u8] = b"$32\r\n0123456789abcdef0123456789abcdef\r\n";
const OK_REPLY: &[u8] = b"+OK\r\n";

pub fn serve(port: u16) -> Result<()> {
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port).into())?;
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut streams = Slab::new();
    let mut events = Events::with_capacity(1024);
    let mut input = vec![0; 64 << 10];
    let mut output = Vec::new();
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        }
        for token in events.iter().map(|event| event.token()) {
            if token == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true)?;
                    let token = Token(streams.vacant_key());
                    poll.registry().register(&mut stream, token, Interest::READABLE)?;
                    streams.insert(stream);
                }
            } else if reply_to_batch(&mut streams[token.0], &mut input, &mut output).is_err() {
                streams.remove(token.0);
            }
        }
    }
}

/// The benchmark sends this server only small batches with no `*` inside an argument, so one
/// read takes a batch, each `*` is a request, and the replies fit in the socket's send buffer.
fn reply_to_batch(stream: &mut TcpStream, input: &mut [u8], output: &mut Vec<u8>) -> Result<()> {
    let Some(requests) = load::read_available(stream, input)? else { return Ok(()) };
    let reply = if requests.starts_with(b"*2\r\n$3\r\nGET") { VALUE_REPLY } else { OK_REPLY };
    output.clear();
    for _ in 0..memchr::memchr_iter(b'*', requests).count() {
        output.extend_from_slice(reply);
    }
    stream.write_all(output)
}
