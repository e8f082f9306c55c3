//! Executes the primary's stream, and expires the keys that did not come from it.
//!
//! The stream goes through [`CommandContext::process_input`] like any pipeline, so it is batched
//! and prefetched.

use crate::command_table::{CommandEntry, Flags};
use crate::config::PropagationErrors;
use crate::engine::{CommandContext, InputResult, Origin};
use crate::keyspace::ExpireMode;
use crate::keyspace::Lock;
use crate::replication::StreamError;
use crate::resp::{Arg, Args, Error, Reply};

const LOCAL_KEYS_PER_STEP: usize = 16;

impl CommandContext<'_> {
    pub(super) fn apply_stream(&mut self, db: usize, input: &[u8]) -> InputResult {
        if self.postpone_stream_for_aof() {
            return InputResult { consumed: 0, needs_input: false, needed_len: 0 };
        }
        self.keys.select(db);
        // The primary sends DEL for an expired key. Until then its commands must find the key.
        self.keys.set_expire_mode(ExpireMode::Ignore);
        self.origin = Origin::Primary;
        self.state.replication.detect_local_writes(self.keys);
        let mut replies = Reply::default();
        let result = self.with_reply(&mut replies, |cx| cx.process_input(input));
        self.keys.set_expire_mode(ExpireMode::Hide);
        let (id, consumed) = (self.client, &input[..result.consumed]);
        let error = self.with_replication(|replication, env| {
            replication.record_applied(env, id, consumed, &mut replies)
        });
        if let Some(error) = error {
            self.handle_stream_error(error);
        }
        result
    }

    /// Adds a command of the stream to the offset, after its last slice.
    pub(in crate::engine) fn finish_sliced_stream_command(&mut self) {
        if let Some(error) = self.state.replication.record_sliced_command(self.keys) {
            self.handle_stream_error(error);
        }
    }

    /// Called after `args` was answered with an error. If it is the primary's, stops the stream.
    #[cold]
    #[inline(never)]
    pub(crate) fn stop_stream_on_error(&mut self, args: Args<'_>) {
        if self.origin == Origin::Primary {
            self.stop_stream(args, false);
        }
    }

    /// Called after `args` failed inside the primary's EXEC. `changes_before` is the keyspace's
    /// dirty count at the start of that EXEC.
    #[cold]
    pub(crate) fn abort_primary_transaction(&mut self, args: Args<'_>, changes_before: u64) {
        let is_partial = self.keys.dirty_count() != changes_before;
        self.stop_stream(args, is_partial);
        if is_partial {
            // The AOF stays at the start of the transaction, and is reloaded to roll it back.
            self.state.propagator.aof.discard_unit();
        }
    }

    fn stop_stream(&mut self, args: Args<'_>, is_partial: bool) {
        let entry = self.state.table.find_by_name(&args[0]);
        let has_subcommand =
            args.len() > 1 && entry.is_some_and(|entry| !entry.subcommands.is_empty());
        let name = if has_subcommand { &args[..2] } else { &args[..1] };
        let mut error = StreamError::new(name, self.reply.flatten());
        error.is_partial = is_partial;
        self.state.replication.set_stream_error(error);
        self.state.clients.kill(self.client);
    }

    /// Rejects, before anything of its transaction runs, a command that is certain to fail in EXEC.
    pub(crate) fn check_queued_command(
        &self,
        command_entry: &CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Error> {
        if command_entry.flags.contains(Flags::SELECTS_DB)
            && args[1].parse_integer()? >= self.keys.databases().len() as i64
        {
            return Err(Error::new("ERR DB index is out of range"));
        }
        Ok(())
    }

    #[cold]
    fn handle_stream_error(&mut self, error: StreamError) {
        let reason = error.format_reason(self.state.replication.backlog.end());
        self.state.stats.stream_errors += 1;
        if self.state.config.propagation_error_behavior != PropagationErrors::Ignore {
            self.state.flush_aof(self.keys.now_ms());
            _ = self.state.persistence.aof.wait_until_written();
            log::error!("Stopping (propagation-error-behavior): {reason}");
            panic!("stopping, as propagation-error-behavior asks");
        }
        let is_partial = error.is_partial;
        self.state.replication.require_full_sync(&mut self.state.rng, error);
        self.fail_sync(reason);
        if is_partial {
            let is_restored = self.restore_from_aof();
            self.state.replication.record_rollback(is_restored);
            self.update_replication_flags();
        }
    }

    /// Updates a writable replica's expiry index for a key that a local client has changed.
    pub(crate) fn index_local_key(&mut self, db: usize, key: &[u8]) {
        self.state.replication.local_expiry.index_key(self.keys, db, key);
    }

    /// Removes a few expired local keys, and returns whether there may be more.
    pub(crate) fn expire_local_keys(&mut self, needed_lock: &mut Option<Lock<'static>>) -> bool {
        if self.are_writes_paused() {
            return false;
        }
        for _ in 0..LOCAL_KEYS_PER_STEP {
            if !self.state.replication.local_expiry.expire_next_key(self.keys, needed_lock)
                || needed_lock.is_some()
            {
                return false;
            }
            self.apply_changes(true);
            self.finish_execution_unit();
        }
        true
    }
}
