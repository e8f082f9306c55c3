//! A replica's input before the stream: handshake replies, the reply to PSYNC, and an RDB.

use super::link::{LinkConditions, LinkState};
use super::transfer::SnapshotDelimiter;
use crate::client::ClientId;
use crate::config::Config;
use crate::replication::replication_id::{ID_LEN, is_replication_id};
use crate::replication::{Environment, Position, Replication};
use crate::resp::Arg;
use crate::text::quote_bytes;

/// The length limit of a handshake reply.
const MAX_LINE_LEN: usize = 4096;

/// An error that closes the link.
type LinkError = Box<dyn std::error::Error>;

/// The result of passing input to the link.
pub(crate) enum LinkInput {
    /// If not `needs_input`, pass the rest once the client may run again.
    Consumed { len: usize, needs_input: bool },
    /// A snapshot follows a header of `len` bytes. Call `PrimaryLink::begin_transfer`.
    SnapshotHeader { len: usize, position: Position, end: SnapshotDelimiter },
    /// The input is the stream. Execute it in `db`, and call [`Replication::record_applied`].
    Stream { db: usize },
}

impl Replication {
    /// Sends the handshake on the new connection `id` to the primary.
    pub(crate) fn begin_handshake(&mut self, env: &mut Environment<'_>, id: ClientId) {
        let Some(link) = self.role.link_mut() else { return };
        let handshake = build_handshake(env.config);
        link.last_io_ms = env.now_ms;
        link.client = Some(id);
        link.state = LinkState::Handshake { replies_left: handshake.len() };
        for request in &handshake {
            link.send_command(env.clients, request);
        }
    }

    pub(crate) fn process_link_input(
        &mut self,
        env: &mut Environment<'_>,
        input: &[u8],
        conditions: LinkConditions,
    ) -> Result<LinkInput, LinkError> {
        let link = self.expect_link();
        link.last_io_ms = env.now_ms;
        let mut len = 0;
        match &mut link.state {
            LinkState::Streaming if !conditions.must_pause => {
                return Ok(LinkInput::Stream { db: link.db() });
            }
            LinkState::Streaming | LinkState::TransferComplete(_) | LinkState::Loading => {}
            LinkState::Receiving(transfer) => {
                if transfer.buffer.has_capacity()? {
                    let is_complete;
                    (len, is_complete) = transfer.receive(input);
                    if !is_complete {
                        return Ok(LinkInput::Consumed { len, needs_input: true });
                    }
                    link.finish_transfer();
                }
            }
            _ => return self.read_handshake_reply(env, input),
        }
        link.pause(env.clients);
        Ok(LinkInput::Consumed { len, needs_input: false })
    }

    /// Processes one line of the handshake.
    fn read_handshake_reply(
        &mut self,
        env: &mut Environment<'_>,
        input: &[u8],
    ) -> Result<LinkInput, LinkError> {
        let Some(line_len) = memchr::memchr(b'\n', input) else {
            if input.len() >= MAX_LINE_LEN {
                return Err("handshake reply is too long".into());
            }
            return Ok(LinkInput::Consumed { len: 0, needs_input: true });
        };
        let (line, len) = (input[..line_len].trim_ascii_end(), line_len + 1);
        let unexpected =
            || format!("unexpected reply {}", quote_bytes(line.truncate_for_error(200))).into();
        let is_auth_error = line.starts_with(b"-WRONGPASS") || line.starts_with(b"-NOAUTH");
        let text = String::from_utf8_lossy(line);
        let link = self.expect_link();
        match (&mut link.state, &text.split(' ').collect::<Vec<_>>()[..]) {
            // A keepalive newline from a busy primary.
            (_, [""]) => {}
            _ if is_auth_error => return Err(unexpected()),
            // Other errors only mean that the primary does not support an option.
            (LinkState::Handshake { replies_left: 1 }, _) => self.send_psync(env),
            (LinkState::Handshake { replies_left }, _) => *replies_left -= 1,
            (LinkState::AwaitingPsyncReply, ["+CONTINUE"]) => {
                self.accept_partial_resync(env, None)?
            }
            (LinkState::AwaitingPsyncReply, ["+CONTINUE", id]) if is_replication_id(id) => {
                self.accept_partial_resync(env, Some(id))?
            }
            (LinkState::AwaitingPsyncReply, ["+FULLRESYNC", id, offset])
                if is_replication_id(id) =>
            {
                let offset = parse_size(offset).ok_or_else(unexpected)?;
                link.state =
                    LinkState::AwaitingSnapshot(Position { id: id.to_string(), offset, db: 0 });
                self.failover = None;
            }
            (LinkState::AwaitingSnapshot(position), [header]) => {
                let end = parse_snapshot_delimiter(header).ok_or_else(unexpected)?;
                let position = std::mem::take(position);
                return Ok(LinkInput::SnapshotHeader { len, position, end });
            }
            _ => return Err(unexpected()),
        }
        Ok(LinkInput::Consumed { len, needs_input: false })
    }

    fn send_psync(&mut self, env: &mut Environment<'_>) {
        let mut request = vec!["PSYNC".to_string()];
        if self.backlog.is_active() {
            request.extend([self.replid.id.clone(), (self.backlog.end() + 1).to_string()]);
        } else {
            request.extend(["?".into(), "-1".into()]);
        }
        if self.failover.is_some() {
            request.push("FAILOVER".into());
        }
        let link = self.expect_link();
        link.state = LinkState::AwaitingPsyncReply;
        link.send_command(env.clients, &request);
    }

    fn accept_partial_resync(
        &mut self,
        env: &mut Environment<'_>,
        id: Option<&str>,
    ) -> Result<(), LinkError> {
        if !self.backlog.is_active() {
            return Err("unexpected +CONTINUE: no partial resync was requested".into());
        }
        log::info!("Partial resynchronization accepted at offset {}", self.backlog.end());
        self.expect_link().mark_connected(env.now_ms);
        self.failover = None;
        if let Some(id) = id.filter(|&id| id != self.replid.id) {
            self.replid.shift(id.into(), self.backlog.end());
            // Sub-replicas reconnect immediately, and get the new replication ID.
            self.replicas.disconnect_all(env.clients);
        }
        Ok(())
    }
}

/// The requests that precede PSYNC.
fn build_handshake(config: &Config) -> Vec<Vec<Vec<u8>>> {
    let split_words = |line: &str| line.split(' ').map(Vec::from).collect::<Vec<_>>();
    let port = match config.replica_announce_port {
        0 if config.tls_replication => config.tls_port,
        0 => config.port,
        port => port,
    };
    let mut first_request = split_words("PING");
    if let Some(password) = &config.masterauth {
        first_request = split_words("AUTH");
        first_request.extend(config.masteruser.clone());
        first_request.push(password.clone());
    }
    let mut handshake = vec![
        first_request,
        split_words(&format!("REPLCONF listening-port {port} capa eof capa psync2")),
        // Without this, Valkey does not send a hash whose fields have expire times.
        split_words("REPLCONF version 9.0.0"),
    ];
    if let Some(host) = &config.replica_announce_ip {
        handshake.push(vec!["REPLCONF".into(), "ip-address".into(), host.clone().into()]);
    }
    handshake
}

/// Parses a length or an offset. The limit is `i64::MAX`, so adding to it cannot overflow.
fn parse_size(text: &str) -> Option<u64> {
    text.parse::<i64>().ok()?.try_into().ok()
}

fn parse_snapshot_delimiter(header: &str) -> Option<SnapshotDelimiter> {
    match header.strip_prefix("$EOF:") {
        Some(mark) => (mark.len() == ID_LEN).then(|| SnapshotDelimiter::EofMark(mark.into())),
        None => parse_size(header.strip_prefix('$')?).map(SnapshotDelimiter::Length),
    }
}
