//! Client tracking: the points in a command's execution and in cron at which it runs.

use super::{CommandContext, Origin, State};
use crate::client::ClientFlags;
use crate::command_table::{CommandEntry, Flags};
use crate::resp::Args;

impl State {
    #[inline]
    pub(crate) fn broadcast_invalidations(&mut self) {
        self.with_held_messages(|state| {
            state.tracking.broadcast_invalidations(&mut state.clients, &mut state.output_limiter);
        });
    }

    /// Returns whether the table is still over `tracking-table-max-keys`.
    fn evict_tracked_keys(&mut self, added_count: usize) -> bool {
        let Self { tracking, clients, output_limiter, rng, config, .. } = self;
        tracking.evict_keys(
            clients,
            output_limiter,
            rng,
            config.tracking_table_max_keys,
            added_count,
        )
    }
}

impl CommandContext<'_> {
    /// For a disconnect or RESET.
    pub(crate) fn end_tracking(&mut self) {
        self.state.tracking.remove_client(&mut self.state.clients[self.client]);
        self.update_listeners();
    }

    /// Called after every command while tracking is active. It must not run before the command,
    /// which may expire its key and so remove the key's readers.
    #[inline(never)]
    pub(crate) fn track_command_keys(&mut self, entry: &CommandEntry, args: Args<'_>) {
        let State { tracking, clients, output_limiter, .. } = self.state;
        tracking.send_flush_invalidation(clients, output_limiter);
        tracking.record_reads(&mut clients[self.client], entry, args);
        if !entry.flags.contains(Flags::KEEPS_CACHING) {
            self.reset_caching_override();
        }
        self.state.evict_tracked_keys(args.len());
    }

    /// CLIENT CACHING lasts for one request, and a whole transaction or script is one.
    pub(crate) fn reset_caching_override(&mut self) {
        let client = &mut self.state.clients[self.client];
        if let Some(tracker) = &mut client.tracker
            && self.origin == Origin::Client
            && !client.flags.contains(ClientFlags::MULTI)
        {
            tracker.has_caching_override = false;
        }
    }

    /// One cron step on the tracking table. Returns whether more work remains.
    pub(crate) fn run_tracking_cron(&mut self) -> bool {
        self.state.tracking.free_incrementally(&self.state.clients)
            || self.state.evict_tracked_keys(0)
    }
}
