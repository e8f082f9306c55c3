//! Clients that disconnect abruptly, each with some state still open.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::common::{Client, Server};

const MAX_CLIENTS: usize = 30;

/// What a short-lived client sends. `#` becomes a number that rarely recurs, so that any leaked
/// state accumulates. None of the commands changes the model's keys.
const CLIENT_COMMANDS: &[&str] = &[
    "BLPOP nothing:# 0\r\n",
    "XREAD BLOCK 200 STREAMS nothing:# $\r\n",
    "SUBSCRIBE news channel:#\r\nPSUBSCRIBE n* pattern:#:*\r\n",
    "WATCH List:1 nothing:#\r\nMULTI\r\nDEL List:1\r\n",
    "HELLO 3 SETNAME visitor:#\r\nCLIENT TRACKING ON BCAST PREFIX Set: PREFIX nothing:#\r\n",
    "*3\r\n$3\r\nSET\r\n$6\r\nList:1\r\n$100000\r\nthe rest never comes",
    "LRANGE List:2 0 -1\r\nHGETALL Hash:2\r\nXRANGE Stream:2 - +\r\n",
    "HSETEX session:# PX 500 FIELDS 2 user # cart empty\r\n",
    "EVAL \"return redis.call('SET', KEYS[1], cjson.encode(ARGV), 'PX', 500)\" 1 lock:# #\r\n",
    "*1\r\n$not a length\r\n",
];

#[derive(Default)]
pub struct ClientChurn(VecDeque<Client>);

impl ClientChurn {
    /// Connects one client and disconnects the oldest. Subscribers get a message from `publisher`.
    pub fn replace_oldest_client(
        &mut self,
        server: &Server,
        publisher: &mut Client,
        rng: &mut Rng,
    ) {
        let mut new_client = server.connect();
        let commands_text =
            rng.choice(CLIENT_COMMANDS).unwrap().replace('#', &rng.u32(..).to_string());
        new_client.write(commands_text.as_bytes()).unwrap();
        self.0.truncate(MAX_CLIENTS - 1);
        self.0.push_front(new_client);
        assert!(!publisher.run("PUBLISH news hello").is_error());
    }
}
