//! Commands of every command group from three clients, while time passes.
//!
//! An input reads like a behaviour test without its replies. Every reply must be whole RESP, the
//! data must stay valid, and a server that starts from the AOF must hold the same data.

use kuai::client::ClientFlags;
use kuai::resp::{ReplyValue, encode_request};
use kuai::text::{parse_integer, split_args};

use super::contents::Contents;
use super::engine::{self, Encodings};
use super::session::Session;
use super::{Target, transcripts};

pub const TARGET: Target = Target {
    name: "commands",
    run,
    seeds: transcripts::build_seeds,
    mutate: Some(transcripts::mutate_input),
};

const AOF_OPTIONS: &[&str] = &["--appendonly=yes", "--appendfsync=no"];

/// Options that would remove the memory and time limits, lock out the test's clients, or
/// legitimately change the result of an AOF replay.
const FIXED_OPTIONS: [&str; 5] = [
    "proto-max-bulk-len",
    "rdb-key-save-delay",
    "maxclients",
    "appendonly",
    "hll-sparse-max-bytes",
];

fn run(input: &[u8]) -> bool {
    let (encodings, transcript) = Encodings::split_off(input);
    let mut session = engine::start_populated(encodings, AOF_OPTIONS);
    for line in transcript.split(|&byte| byte == b'\n') {
        match line {
            [b'+', span @ .., b'm', b's'] => {
                session.advance_time(parse_integer(span).unwrap_or(0).clamp(0, 1 << 32));
            }
            [client @ b'2'..=b'3', b'>', command @ ..] => {
                send(&mut session, usize::from(client - b'0'), command);
            }
            [b'>', command @ ..] | command => send(&mut session, 1, command),
        }
    }
    session.as_engine().begin_flush(kuai::engine::FlushScope::Replies);
    let contents = Contents::from_session(&session);
    let disk = session.disk.clone();
    drop(session);
    contents.assert_preserved_by(&engine::start(&disk, encodings, AOF_OPTIONS).unwrap());
    true
}

fn send(session: &mut Session, client: usize, line: &[u8]) {
    let words = split_args(line).unwrap_or_default();
    let is_fixed = |word: &Vec<u8>| {
        FIXED_OPTIONS.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    if words.iter().any(is_fixed) {
        return;
    }
    // A client that cannot continue disconnects and reconnects.
    let id = session.get_client_id(client);
    if session.state.clients[id].flags.intersects(ClientFlags::STOPPED | ClientFlags::REPLICA) {
        session.disconnect(client);
    }
    let id = session.get_client_id(client);
    let mut request = Vec::new();
    encode_request(&mut request, &words);
    let output = session.exchange(client, &request);
    if !session.state.clients[id].flags.contains(ClientFlags::REPLICA) {
        assert!(
            is_complete_resp(&output),
            "{} gets {}",
            line.escape_ascii(),
            output.escape_ascii()
        );
    }
}

/// Whether these bytes are some number of complete replies.
pub fn is_complete_resp(mut output: &[u8]) -> bool {
    while ReplyValue::parse(&mut output).is_ok() {}
    output.is_empty()
}
