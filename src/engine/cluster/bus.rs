//! The part of the engine's API through which an event loop serves the cluster bus.
//!
//! ```text
//!   for each accepted connection:   accept_bus_link
//!   for each readable link:         read_bus_input
//!   after clients and after cron:   pop_bus_request, until there is none:
//!       Connect ──> handle_bus_link_connected, or close_bus_link
//!       Write ────> write_bus_output, and again once the socket is writable
//!       Close ────> close the socket
//! ```

use std::io::{self, ErrorKind, IoSlice};
use std::net::IpAddr;

use arrayvec::ArrayVec;

use crate::client::SubscriptionKind;
use crate::cluster::{BusRequest, LinkId};
use crate::engine::{CommandContext, Engine, EventLoopHandle, State, Transport};
use crate::structures::dict::Key;

const READ_BUFFER_LEN: usize = 16 << 10;
const MAX_WRITE_SLICES: usize = 64;
/// The bytes after which a link yields to the clients, in each direction.
const MAX_TRANSFER_LEN: usize = 256 << 10;

impl State {
    pub(super) fn poll_nodes_file(&mut self) {
        if let Some(cluster) = &mut self.cluster {
            self.nodes_file.poll(cluster);
        }
    }
}

impl Engine<'_> {
    /// Returns `None` in standalone mode.
    pub fn accept_bus_link(&mut self, remote_ip: IpAddr, local_ip: IpAddr) -> Option<LinkId> {
        Some(self.state.refresh_cluster()?.accept_link(remote_ip, local_ip))
    }

    pub fn pop_bus_request(&mut self) -> Option<BusRequest> {
        // Cron does not run during a load or a busy script, yet a held pong must be released.
        if self.is_nested() {
            self.state.poll_nodes_file();
        }
        self.state.cluster.as_mut()?.pop_bus_request()
    }

    pub fn handle_bus_link_connected(&mut self, link: LinkId) {
        if let Some(cluster) = self.state.refresh_cluster() {
            cluster.handle_link_connected(link);
        }
    }

    /// Reports that a link's connection has failed or ended. A [`BusRequest::Close`] follows.
    pub fn close_bus_link(&mut self, link: LinkId) {
        if let Some(cluster) = &mut self.state.cluster {
            cluster.close_link(link);
        }
    }

    /// Reads and handles a link's messages. Returns whether there may be more input already.
    pub fn read_bus_input(
        &mut self,
        link: LinkId,
        transport: &mut impl Transport,
        event_loop: &mut dyn EventLoopHandle,
    ) -> bool {
        let mut buffer = [0; READ_BUFFER_LEN];
        for _ in 0..MAX_TRANSFER_LEN / READ_BUFFER_LEN {
            match transport.read(&mut buffer) {
                Ok(len @ 1..) => {
                    self.with_context(event_loop, |cx| cx.receive_bus_bytes(link, &buffer[..len]));
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Ok(0) | Err(_) => {
                    self.close_bus_link(link);
                    return false;
                }
            }
        }
        true
    }

    /// Writes a link's output. Returns whether more could be written without waiting.
    pub fn write_bus_output(&mut self, link: LinkId, transport: &mut impl Transport) -> bool {
        self.try_write_bus_output(link, transport).unwrap_or_else(|error| {
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
                self.close_bus_link(link);
            }
            error.kind() == ErrorKind::Interrupted
        })
    }

    fn try_write_bus_output(
        &mut self,
        link: LinkId,
        transport: &mut impl Transport,
    ) -> io::Result<bool> {
        let Some(cluster) = &mut self.state.cluster else { return Ok(false) };
        let mut written_len = 0;
        while written_len < MAX_TRANSFER_LEN {
            let slices: ArrayVec<IoSlice<'_>, MAX_WRITE_SLICES> =
                cluster.get_link_output(link).take(MAX_WRITE_SLICES).collect();
            if slices.is_empty() && !transport.has_unsent() {
                return Ok(false);
            }
            let len = transport.write_vectored(&slices)?;
            drop(slices);
            cluster.consume_link_output(link, len);
            written_len += len.max(1);
        }
        Ok(true)
    }
}

impl CommandContext<'_> {
    fn receive_bus_bytes(&mut self, link: LinkId, bytes: &[u8]) {
        let Some(cluster) = self.state.refresh_cluster() else { return };
        cluster.receive_bytes(link, bytes);
        for publication in cluster.take_publications() {
            let kind = if publication.is_shard {
                SubscriptionKind::Shard
            } else {
                SubscriptionKind::Channel
            };
            self.deliver_message(kind, &Key::new(&publication.channel), &publication.payload);
        }
    }
}
