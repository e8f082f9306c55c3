//! The page's API: run a command, run a measurement, crash the server or reset it.

use std::io::{Error, Result};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use kuai::text::split_args;
use serde_json::Value;

use crate::client::Client;
use crate::measure;
use crate::scratch::{DataPolicy, ScratchServer};

/// These commands connect to another server, or do not produce exactly one RESP2 reply.
const DENIED_COMMANDS: &str = "migrate replicaof slaveof failover sync psync monitor hello \
    subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe";

pub struct Api {
    socket_path: PathBuf,
    /// `None` once the tour is shutting down.
    server: Mutex<Option<ScratchServer>>,
    /// One connection for the diagrams and two for the console. Each is opened on first use.
    clients: [Mutex<Option<Client>>; 3],
}

impl Api {
    pub fn new(server: ScratchServer) -> Self {
        Self {
            socket_path: server.socket_path(),
            server: Mutex::new(Some(server)),
            clients: <_>::default(),
        }
    }

    pub fn handle_action(&self, action: &str, line: &[u8]) -> Result<Value> {
        let args = split_args(line).map_err(|_| Error::other("a quote is not closed"))?;
        match action {
            "reset" => self.restart_server(DataPolicy::Discard),
            "crash" => self.restart_server(DataPolicy::Keep),
            "measure" => measure::run_benchmark(&self.socket_path, &args),
            _ => {
                let index =
                    action.strip_prefix("client/").and_then(|digits| digits.parse::<usize>().ok());
                let connection = index.and_then(|index| self.clients.get(index));
                self.call_command(connection.ok_or_else(|| Error::other("no such action"))?, &args)
            }
        }
    }

    /// Stops the server and removes its directory.
    pub fn close(&self) {
        lock_ignoring_poison(&self.server).take();
    }

    fn call_command(&self, connection: &Mutex<Option<Client>>, args: &[Vec<u8>]) -> Result<Value> {
        check_command(args)?;
        let mut connection = lock_ignoring_poison(connection);
        // A failed connection is dropped, so the next command reconnects.
        let add_restart_hint =
            |error| Error::other(format!("{error}; if the server has stopped, start over"));
        let mut client = connection
            .take()
            .map_or_else(|| Client::connect(&self.socket_path), Ok)
            .map_err(add_restart_hint)?;
        let reply = client.call(args).map_err(add_restart_hint)?;
        *connection = Some(client);
        Ok(reply)
    }

    fn restart_server(&self, data_policy: DataPolicy) -> Result<Value> {
        let mut server = lock_ignoring_poison(&self.server);
        server.as_mut().ok_or_else(|| Error::other("the tour is closing"))?.restart(data_policy)?;
        // Killing the server has unblocked every blocked client, so these locks will be released.
        for connection in &self.clients {
            *lock_ignoring_poison(connection) = None;
        }
        Ok("OK".into())
    }
}

pub fn check_command(args: &[Vec<u8>]) -> Result<()> {
    let name = args.first().ok_or_else(|| Error::other("no command"))?;
    if name.eq_ignore_ascii_case(b"client")
        && args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(b"reply"))
    {
        return Err(Error::other("the tour does not run CLIENT REPLY"));
    }
    match DENIED_COMMANDS.split(' ').find(|denied| name.eq_ignore_ascii_case(denied.as_bytes())) {
        Some(name) => Err(Error::other(format!("the tour does not run {}", name.to_uppercase()))),
        None => Ok(()),
    }
}

/// Ignores poisoning, so that a panic in another thread does not prevent the server's cleanup.
fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
