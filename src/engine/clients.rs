//! Applies the client options: `timeout` and `maxmemory-clients`. Also formats CLIENT LIST's lines.

use super::{CommandContext, State};
use crate::client::{Client, ClientId, format_client_info};
use crate::config::ClientMemoryLimit;

impl CommandContext<'_> {
    /// One step of the scan that enforces `timeout`. Returns whether more clients remain.
    pub(crate) fn close_idle_clients(&mut self) -> bool {
        let State { config, clients, idle_scan, monotonic_ms, .. } = &mut *self.state;
        let timeout_ms = config.timeout.saturating_mul(1000) as i64;
        timeout_ms != 0 && idle_scan.close_idle_clients(clients, timeout_ms, *monotonic_ms)
    }

    /// A client's line of CLIENT LIST.
    pub(crate) fn format_client_info(&self, client: &Client) -> String {
        let running = (client.id == self.client).then_some((self.keys.selected(), &*self.reply));
        format_client_info(client, running, &self.state.config, self.state.monotonic_ms)
    }
}

impl State {
    /// Updates the memory accounted to client `id`, and enforces `maxmemory-clients`.
    #[inline]
    pub(crate) fn update_client_memory(&mut self, id: ClientId) {
        let limit = match self.config.maxmemory_clients {
            ClientMemoryLimit::None => return,
            ClientMemoryLimit::Bytes(bytes) => bytes,
            ClientMemoryLimit::Percent(percent) => self.config.maxmemory / 100 * percent,
        };
        self.stats.evicted_clients +=
            self.client_evictor.update_client(&mut self.clients, id, limit);
    }
}
