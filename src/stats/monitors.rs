//! Clients that are sent every command that the server runs.

use std::collections::BTreeSet;

use super::executed_command::ExecutedCommand;
use crate::client::{Client, ClientFlags, ClientId, Clients, OutputLimiter, Peer};
use crate::command_table::Flags;
use crate::config::Config;
use crate::text::quote_bytes;

/// The maximum size of the lines of a script's commands that are buffered until the script ends.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Monitors {
    /// A client that has disconnected or sent RESET is removed when the next line is sent.
    clients: BTreeSet<ClientId>,
    /// A command is reported when it ends, but a script must precede the commands that it calls.
    script_lines: String,
}

impl Monitors {
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub(crate) fn add_client(&mut self, client: &mut Client) {
        client.flags |= ClientFlags::MONITOR;
        self.clients.insert(client.id);
    }

    /// Sends `command` to every monitor.
    pub(crate) fn feed(
        &mut self,
        command: &ExecutedCommand<'_>,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        config: &Config,
    ) {
        if self.is_empty() || command.entry.flags.contains(Flags::ADMIN) {
            return;
        }
        let line = format_line(command, clients[command.client].peer, config);
        let lines = if !command.is_from_script {
            line + &std::mem::take(&mut self.script_lines)
        } else if self.script_lines.len() < MAX_BUFFERED_BYTES {
            self.script_lines.push_str(&line);
            return;
        } else {
            std::mem::take(&mut self.script_lines) + &line
        };
        self.clients.retain(|&id| {
            clients.get(id).is_some_and(|client| client.flags.contains(ClientFlags::MONITOR))
                && output_limiter.send_message(clients, id, |reply| reply.add_raw(lines.as_bytes()))
        });
    }
}

fn format_line(command: &ExecutedCommand<'_>, peer: Peer, config: &Config) -> String {
    let sender = match (peer.addresses, &config.unixsocket) {
        _ if command.is_from_script => "lua".into(),
        (None, Some(path)) => format!("unix:{}", path.display()),
        _ => peer.remote_address(config),
    };
    let mut time_us = command.end_time_us;
    // A script is shown with its start time, since it precedes the commands that it calls.
    if command.entry.flags.contains(Flags::SKIP_MONITOR) {
        time_us -= command.duration_nanos as i64 / 1000;
    }
    let seconds = time_us / 1_000_000;
    let micros = time_us % 1_000_000;
    let head = format!("+{seconds}.{micros:06} [{} {sender}]", command.db);
    command.redact_args().fold(head, |line, arg| line + " " + &quote_bytes(arg)) + "\r\n"
}
