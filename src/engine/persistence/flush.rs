//! Updates the files after FLUSHALL, so that a restart does not bring the data back.

use crate::engine::{CommandContext, FileKind, Origin, ServerFlags, Step};
use crate::persistence::JobKind;
use crate::resp::CommandResult;

impl CommandContext<'_> {
    /// Replaces the snapshot if there are save points, and replies OK once a restart would find
    /// no data. A failure is logged, and does not undo the flush.
    pub(crate) fn save_after_flush(&mut self) -> CommandResult {
        if self.origin == Origin::Aof {
            return Ok(self.reply.add_ok());
        }
        if self.state.config.save.is_empty() {
            return match self.state.persistence.aof.record_flush() {
                Some(task) if self.may_block() => {
                    self.run_file_command(FileKind::Data, |_| Step::after(task, |_, ()| Ok(None)))
                }
                _ => Ok(self.reply.add_ok()),
            };
        }
        let persistence = &self.state.persistence;
        let is_aof_open = persistence.aof.is_open();
        // A snapshot taken now would capture only part of a transaction. Or how it is related to
        // the AOF would depend on how the first rewrite ends.
        if !self.may_block() || !is_aof_open && persistence.is_installing(JobKind::AofRewrite) {
            self.with_persistence(|persistence, cx| persistence.cancel_job(cx, JobKind::RdbSave));
            self.state.persistence.schedule_job(JobKind::RdbSave);
            if !self.may_block() {
                return Ok(self.reply.add_ok());
            }
            return self.run_file_command(FileKind::Data, |_| Ok(Some(wait_for_scheduled_save())));
        }
        // An open AOF has the flush. Waiting for an earlier snapshot bounds the number of those
        // that the disk thread has queued.
        let must_wait = !is_aof_open || persistence.has_pending_save();
        self.state.flush_aof(self.keys.now_ms());
        let writer = self.create_job_writer(JobKind::RdbSave);
        self.with_persistence(|persistence, cx| persistence.write_empty_snapshot(cx, writer));
        if !must_wait {
            return Ok(self.reply.add_ok());
        }
        // The disk thread runs its jobs in order.
        let installed = self.state.get_file_thread(FileKind::Data).submit(|| ());
        self.run_file_command(FileKind::Data, |_| {
            Step::after(installed, |cx, ()| {
                // A load collects the results of jobs itself.
                while !cx.state.server_flags.contains(ServerFlags::LOADING)
                    && cx.poll_job(JobKind::RdbSave, false).is_some()
                {}
                Ok(None)
            })
        })
    }
}

/// Returns a step that ends once the scheduled snapshot has.
fn wait_for_scheduled_save() -> Step {
    // With `wait` the scan cannot advance, so the snapshot stays scheduled.
    Step::new(|cx, wait| (wait || !cx.state.persistence.has_pending_save()).then_some(Ok(None)))
}
