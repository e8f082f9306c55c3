//! Malformed and unusual requests get the same bytes back from kuai as from Redis, except that a
//! wrong line end is rejected as Valkey rejects it.

use std::net::Shutdown;

use crate::common::{REDIS, Server, VALKEY, encode_request};

const REQUESTS: &[&[u8]] = &[
    b"\r\n\n  \r\n",
    b"PING\n",
    b"  ECHO \t spaced  \r\n",
    b"ECHO \"a b\\x41\\n\\t\\\"\\q\\xZZ\"\r\n",
    b"ECHO 'a \\' \\n b'\r\n",
    b"ECHO \"\"\r\n",
    b"ECHO mid\"dle quote\"\r\n",
    b"ECHO \"open\r\n",
    b"ECHO 'open\r\n",
    b"ECHO \"closed\"early\r\n",
    b"ECHO \xff\xfe\r\n",
    b"$4\r\nPING\r\n",
    b"+OK\r\n",
    b"*0\r\n",
    b"*-1\r\n",
    b"*-10\r\n",
    b"*\r\n",
    b"*x\r\n",
    b"*+1\r\n$4\r\nPING\r\n",
    b"*01\r\n$4\r\nPING\r\n",
    b"*1 \r\n$4\r\nPING\r\n",
    b"*2147483648\r\n",
    b"*99999999999999999999\r\n",
    b"*1\r\nPING\r\n",
    b"*1\r\n:1\r\n",
    b"*1\r\n\r\n",
    b"*1\r\n*1\r\n$4\r\nPING\r\n",
    b"*1\r\n$\r\n",
    b"*1\r\n$x\r\n",
    b"*1\r\n$-1\r\n",
    b"*1\r\n$04\r\nPING\r\n",
    b"*1\r\n$536870913\r\n",
    b"*1\r\n$99999999999999999999\r\n",
    b"*1\r\n$0\r\n\r\n",
    b"*2\r\n$4\r\nA\r\nB\r\n$3\r\nx\ny\r\n",
    b"*2\r\n$4\r\nECHO\r\n$100\r\ncut short",
    b"*3\r\n$4\r\nECHO\r\n",
    b"MULTI\r\nPING\r\n*x\r\nEXEC\r\n",
    b"QUIT\r\n",
];

/// Sends the bytes, ends the input, and returns all that comes back.
fn get_raw_reply(server: &Server, request: &[u8]) -> String {
    let mut client = server.connect();
    // The server may close the connection before the whole request is sent.
    let _ = client.write(request).and_then(|()| client.socket().shutdown(Shutdown::Write));
    client.read_to_end().unwrap().escape_ascii().to_string()
}

fn compare(requests: impl IntoIterator<Item = Vec<u8>>) {
    let redis = Server::start_peer(REDIS, &[]);
    let kuai = Server::start_kuai(&[]);
    let valkey = Server::start_peer(VALKEY, &[]);
    let mut differences = Vec::new();
    for request in requests {
        let mut expected = get_raw_reply(&valkey, &request);
        let actual = get_raw_reply(&kuai, &request);
        if !expected.contains("invalid CRLF") {
            expected = get_raw_reply(&redis, &request);
        }
        if expected != actual && differences.len() < 20 {
            let request = request[..request.len().min(100)].escape_ascii();
            differences.push(format!("{request}\n  expected {expected}\n  but got  {actual}"));
        }
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

/// The PINGs show that earlier requests are served, and whether later ones are.
#[test]
fn unusual_requests() {
    compare(REQUESTS.iter().map(|request| [b"PING\r\n", *request, b"PING\r\n"].concat()));
}

/// An argument's length is left out: Redis waits for the end of that line for ever.
#[test]
fn unterminated_lines() {
    let openings: [&[u8]; 2] = [b"", b"*"];
    compare(openings.map(|opening| [opening, &[b'1'; 64 * 1024 + 1]].concat()));
}

#[test]
fn one_corrupt_byte() {
    let whole = [
        encode_request(&["ECHO", "words"]),
        b"ECHO \"a b\"\r\n".to_vec(),
        encode_request(&["PING"]),
    ]
    .concat();
    let corruption =
        |index: usize, byte: u8| [&whole[..index], &[byte], &whole[index + 1..]].concat();
    compare((0..whole.len()).flat_map(|index| b"*$-09x \"".map(|byte| corruption(index, byte))));
}
