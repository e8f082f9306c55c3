//! Closing clients that together hold more memory than `maxmemory-clients`.

use super::{Client, ClientFlags, ClientId, ClientKind, Clients};

/// A lower `maxmemory-clients` would also evict the client that tries to raise it.
const MIN_CLIENT_MEMORY_LIMIT: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct ClientEvictor {
    /// The sum of `accounted_bytes` over all evictable clients.
    evictable_bytes: usize,
}

impl ClientEvictor {
    /// Updates the memory accounted to client `id`, and closes the largest clients until the total
    /// is within `limit`, where 0 means no limit. Returns the number of clients closed.
    pub(crate) fn update_client(
        &mut self,
        clients: &mut Clients,
        id: ClientId,
        limit: usize,
    ) -> u64 {
        let client = &mut clients[id];
        let is_evictable = matches!(client.kind(), ClientKind::Normal | ClientKind::Subscriber)
            && !client.flags.intersects(ClientFlags::NO_EVICT | ClientFlags::KILLED);
        self.release_client(client);
        if is_evictable {
            client.stats.accounted_bytes = client.memory_usage();
            self.evictable_bytes += client.stats.accounted_bytes;
        }
        let mut evicted_count = 0;
        while limit > 0
            && self.evictable_bytes > limit.max(MIN_CLIENT_MEMORY_LIMIT)
            && let Some(largest) = clients.iter().max_by_key(|client| client.stats.accounted_bytes)
        {
            let id = largest.id;
            log::warn!(
                "Evicting client {}: client memory exceeds {limit} bytes (maxmemory-clients)",
                id.serial
            );
            evicted_count += 1;
            self.release_client(&mut clients[id]);
            clients[id].close_reason.get_or_insert("maxmemory-clients");
            clients.kill(id);
        }
        evicted_count
    }

    /// Removes the memory accounted to `client` from the total.
    pub(crate) fn release_client(&mut self, client: &mut Client) {
        self.evictable_bytes -= std::mem::take(&mut client.stats.accounted_bytes);
    }
}
