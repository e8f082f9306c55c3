//! Closing clients that have been idle too long.

use super::{ClientFlags, ClientKind, Clients};

/// Clients checked in one cron step.
const CLIENTS_PER_STEP: usize = 64;

/// The incremental scan that enforces `timeout`.
#[derive(Default)]
pub(crate) struct IdleScan {
    /// The client ID at which the scan resumes.
    next_serial: u64,
}

impl IdleScan {
    /// Runs one step of the scan. Returns whether more clients remain.
    pub(crate) fn close_idle_clients(
        &mut self,
        clients: &mut Clients,
        timeout_ms: i64,
        now_ms: i64,
    ) -> bool {
        let mut idle_clients = Vec::new();
        let first_serial = std::mem::take(&mut self.next_serial);
        for client in clients.iter_from_serial(first_serial).take(CLIENTS_PER_STEP) {
            self.next_serial = client.id.serial + 1;
            let is_exempt = client.kind() != ClientKind::Normal
                || client.is_blocked_or_postponed()
                || !client.output_state.holds.is_empty()
                || client.flags.intersects(ClientFlags::MONITOR | ClientFlags::SLICED);
            if !is_exempt && now_ms - client.stats.last_interaction_ms > timeout_ms {
                idle_clients.push(client.id);
            }
        }
        for id in idle_clients {
            if let Some(client) = clients.schedule_client(id) {
                client.mark_for_close(ClientFlags::TIMED_OUT, "idle timeout (timeout)");
            }
        }
        self.next_serial != 0
    }
}
