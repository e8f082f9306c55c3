//! The path of a write: the checks before it, and its hand-off to the AOF thread.

use std::io;

use crate::client::ClientFlags;
use crate::command_table::{CommandEntry, Flags};
use crate::engine::{CommandContext, Origin, Rejection, ServerFlags, State};
use crate::keyspace::Keyspace;
use crate::persistence::format_aof_error;
use crate::resp::Args;

/// Commands are submitted once they amount to this, even if the AOF thread is busy. So no buffer
/// has to be copied in order to grow far beyond it.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// An upper bound on what RESP adds to each argument.
const ARG_OVERHEAD_BYTES: usize = 16;

impl State {
    /// Submits the propagated commands to the AOF thread, so that they precede its later jobs.
    #[inline]
    pub fn flush_aof(&mut self, now_ms: i64) {
        if !self.propagator.aof.ready_bytes().is_empty() {
            self.persistence.flush_aof(&mut self.propagator.aof, &self.config, now_ms);
        }
    }

    /// Collects what the AOF thread has reported.
    #[inline]
    pub(in crate::engine) fn poll_aof(&mut self) {
        if self.persistence.aof.take_change() {
            self.persistence.schedule_rewrite_for_space(&self.config, self.monotonic_ms);
            self.update_persistence_flags();
        }
    }

    /// Submits the next batch if the AOF thread is idle, and releases the output that may now be
    /// sent. Call this before sending any client's output.
    #[inline]
    pub(in crate::engine) fn advance_aof(&mut self, keys: &mut Keyspace) {
        self.poll_aof();
        if !self.persistence.aof.is_writing() && !self.propagator.aof.ready_bytes().is_empty() {
            self.flush_aof(keys.now_ms());
            // On a shared core, the thread may have run already.
            self.poll_aof();
        }
        if self.propagator.aof.ready_bytes().is_empty() {
            keys.unwritten_keys_mut().seal_batch(self.get_aof_end_position());
        }
        self.update_held_output(keys);
    }

    /// Called before each time slice, with the length of its input. Only if those requests might
    /// not fit does each write go through [`CommandContext::check_aof_capacity`].
    #[inline]
    pub(in crate::engine) fn update_aof_backpressure(
        &mut self,
        keys: &mut Keyspace,
        input_len: usize,
    ) {
        if self.propagator.aof.ready_bytes().len() >= MAX_BATCH_BYTES {
            self.flush_aof(keys.now_ms());
            keys.unwritten_keys_mut().seal_batch(self.get_aof_end_position());
        }
        let end_position = self.get_aof_end_position();
        let has_backpressure = self.propagator.aof.is_enabled()
            && (self.persistence.is_aof_backlogged(end_position)
                || end_position + input_len as u64 > self.persistence.aof.get_full_position());
        self.server_flags.set(ServerFlags::AOF_BACKPRESSURE, has_backpressure);
    }

    pub(in crate::engine) fn is_aof_backlogged(&self) -> bool {
        self.propagator.aof.is_enabled()
            && self.persistence.is_aof_backlogged(self.get_aof_end_position())
    }

    /// Whether the server may make writes of its own: active expiry and eviction.
    pub(in crate::engine) fn has_aof_capacity(&self) -> bool {
        !self.is_aof_backlogged() && self.persistence.aof.error().is_none()
    }

    /// Returns true once for each time that the writes postponed for the AOF should be retried.
    /// After an error they are, so that they get it as their reply.
    pub(super) fn take_writes_postponed_for_aof(&mut self) -> bool {
        self.held_output.has_postponed_write
            && (!self.is_aof_backlogged() || self.persistence.aof.error().is_some())
            && std::mem::take(&mut self.held_output.has_postponed_write)
    }
}

/// Whether a command with `flags` can change data. PUBLISH and PFCOUNT are only propagated.
fn may_change_data(flags: Flags) -> bool {
    flags.contains(Flags::WRITE)
        || flags.contains(Flags::MAY_REPLICATE)
            && !flags.intersects(Flags::READONLY | Flags::PUBSUB)
}

fn estimate_encoded_len(args: Args<'_>) -> usize {
    args.iter().map(|arg| arg.len() + ARG_OVERHEAD_BYTES).sum()
}

impl CommandContext<'_> {
    /// The memory that holds writes on their way to the AOF.
    pub(crate) fn get_aof_memory(&self) -> usize {
        self.state.propagator.aof.memory_usage()
            + self.state.persistence.aof.memory_usage()
            + self.keys.unwritten_keys().memory_usage()
    }

    /// Postpones the primary's stream while the AOF is behind, and returns whether it did.
    pub(in crate::engine) fn postpone_stream_for_aof(&mut self) -> bool {
        let must_wait = self.state.is_aof_backlogged();
        if must_wait {
            self.state.held_output.has_postponed_write = true;
            self.state.clients.postpone(self.client);
        }
        must_wait
    }

    /// Postpones a client's write while the AOF is behind, and rejects one that would not fit on
    /// the disk.
    fn check_aof_capacity(
        &mut self,
        entry: &CommandEntry,
        flags: Flags,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        let client = &self.state.clients[self.client];
        // A blocked command that is being resumed cannot be postponed, and is short.
        if client.blocked.is_some() {
            return Ok(());
        }
        let mut write_len = 0;
        if !client.flags.contains(ClientFlags::MULTI) {
            write_len = if may_change_data(flags) { estimate_encoded_len(args) } else { 0 };
        } else if entry.flags.contains(Flags::RUNS_TRANSACTION) {
            let (queue, queued_args) = (&client.transaction.queue, client.transaction.queue.args());
            let requests = queue.requests(&queued_args);
            let writes = requests.filter(|(entry, _)| may_change_data(entry.flags));
            write_len = writes.map(|(_, args)| estimate_encoded_len(args)).sum();
        }
        // After an error, each write that a script makes is rejected, so the script need not wait.
        if write_len == 0 || self.state.persistence.aof.error().is_some() {
            return Ok(());
        }
        if self.state.is_aof_backlogged() {
            self.state.held_output.has_postponed_write = true;
            return Err(Rejection::Postpone);
        }
        let end_position = self.state.get_aof_end_position() + write_len as u64;
        if end_position > self.state.persistence.aof.get_full_position() {
            return Err(format_aof_error(io::Error::from_raw_os_error(libc::ENOSPC)).into());
        }
        Ok(())
    }

    /// The persistence checks of `check_command`. `flags` are the command's effective flags.
    pub(crate) fn check_persistence_state(
        &mut self,
        entry: &CommandEntry,
        flags: Flags,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        let State { persistence, config, server_flags, .. } = &mut *self.state;
        if server_flags.contains(ServerFlags::DISK_ERROR)
            && flags.contains(Flags::WRITE)
            && let Some(error) = persistence.get_write_error(config)
        {
            return Err(error.into());
        }
        if server_flags.contains(ServerFlags::AOF_BACKPRESSURE) && self.origin == Origin::Client {
            self.check_aof_capacity(entry, flags, args)?;
        }
        let may_write = flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if !may_write || self.origin != Origin::Client {
            return Ok(());
        }
        self.check_snapshot(entry, args)
    }

    /// Postpones a request of a client or of the primary that must wait for the running snapshot.
    pub(crate) fn check_snapshot(
        &mut self,
        entry: &CommandEntry,
        args: Args<'_>,
    ) -> Result<(), Rejection> {
        let State { persistence, clients, .. } = &mut *self.state;
        if persistence.snapshot_job.is_idle() {
            return Ok(());
        }
        let client = &clients[self.client];
        let must_wait = if !client.flags.contains(ClientFlags::MULTI) {
            persistence.postpone_write(self.keys, [(entry, args)])
        } else if entry.flags.contains(Flags::RUNS_TRANSACTION) {
            let (queue, queued_args) = (&client.transaction.queue, client.transaction.queue.args());
            let commands = queue.requests(&queued_args).map(|(entry, args)| (entry as _, args));
            persistence.postpone_write(self.keys, commands)
        } else {
            false
        };
        if must_wait { Err(Rejection::Postpone) } else { Ok(()) }
    }
}
