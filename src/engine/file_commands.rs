//! Runs the commands that use files, so that only the calling client waits for the disk.
//!
//! - Commands of one [`FileKind`] run one at a time, in the order of their arrival.
//! - A command runs to its end even if its client disconnects.
//! - EXEC and scripts cannot yield, so there the whole server waits, as in Redis.
//! - Before the server exits, it finishes every command that it has accepted.

use std::borrow::Cow;

use super::state::file_commands::FileCommand;
use super::{CommandContext, Engine, EventLoopHandle, FileKind, State, Step, StepResult};
use crate::client::{BlockReason, ClientId};
use crate::os::background_thread::BackgroundThread;
use crate::resp::{CommandResult, Error};
use crate::tls::TlsContext;

impl State {
    /// Returns the thread that makes the calls on files of `kind`.
    pub(crate) fn get_file_thread(&self, kind: FileKind) -> &BackgroundThread {
        match kind {
            FileKind::Data => self.persistence.get_disk_thread(),
            FileKind::Config => &self.file_commands.config_thread,
            FileKind::Cluster => &self.nodes_file.thread,
        }
    }

    /// Queues a step of the server's own, which has no reply.
    fn queue_config_step(&mut self, step: Step) {
        let command = FileCommand { client: ClientId::SERVER, step, status: "OK".into() };
        self.file_commands.queues[FileKind::Config as usize].push_back(command);
    }

    /// Applies `oom-score-adj` for the present role, in the background. A failure is logged.
    pub(crate) fn update_oom_score(&mut self) {
        let step = create_first_step(|cx| {
            let config = cx.state.config.clone();
            let thread = cx.state.get_file_thread(FileKind::Config);
            Step::after(thread.submit(move || config.apply_oom_score()), |_, _| Ok(None))
        });
        self.queue_config_step(step);
    }

    /// Reloads the certificates in the background, for `tls-auto-reload-interval`.
    pub(super) fn reload_tls(&mut self) {
        // Reloads must not accumulate while the volume is frozen.
        if !self.file_commands.queues[FileKind::Config as usize].is_empty() {
            return;
        }
        let step = create_first_step(|cx| {
            let config = cx.state.config.clone();
            let thread = cx.state.get_file_thread(FileKind::Config);
            Step::after(thread.submit(move || TlsContext::load(&config)), |cx, result| {
                match result {
                    Ok(context) => cx.event_loop.set_tls_context(context),
                    Err(cause) => log::warn!(
                        "Keeping the old certificates (tls-auto-reload-interval): {cause}"
                    ),
                }
                Ok(None)
            })
        });
        self.queue_config_step(step);
    }
}

fn create_first_step(start: impl FnOnce(&mut CommandContext<'_>) -> StepResult + 'static) -> Step {
    let mut start = Some(start);
    Step::new(move |cx, _| Some(start.take().expect("a step runs once")(cx)))
}

impl Engine<'_> {
    /// Waits for every command that uses files, for a caller that has no event loop.
    pub fn finish_file_commands(&mut self, event_loop: &mut dyn EventLoopHandle) {
        self.with_context(event_loop, |cx| cx.poll_all_file_commands(true));
    }
}

impl CommandContext<'_> {
    /// Calls `start` once the earlier commands of `kind` have ended, and replies OK or with an
    /// error after the last step.
    pub(crate) fn run_file_command(
        &mut self,
        kind: FileKind,
        start: impl FnOnce(&mut CommandContext<'_>) -> StepResult + 'static,
    ) -> CommandResult {
        self.run_file_steps(kind, create_first_step(start), "OK".into())
    }

    /// [`Self::run_file_command`], from its first step and with `status` in place of OK.
    pub(super) fn run_file_steps(
        &mut self,
        kind: FileKind,
        mut step: Step,
        status: Cow<'static, str>,
    ) -> CommandResult {
        let wait = !self.may_block();
        if wait {
            self.poll_file_commands(kind, true);
        }
        if self.state.file_commands.queues[kind as usize].is_empty()
            && let Some(result) = step.advance(self, wait)
        {
            return result.map(|()| self.reply.add_status(&*status));
        }
        let command = FileCommand { client: self.client, step, status };
        self.state.file_commands.queues[kind as usize].push_back(command);
        self.block_for(BlockReason::File, None)
    }

    #[inline]
    pub(super) fn poll_all_file_commands(&mut self, wait: bool) {
        for kind in [FileKind::Data, FileKind::Config, FileKind::Cluster] {
            if !self.state.file_commands.queues[kind as usize].is_empty() {
                self.poll_file_commands(kind, wait);
            }
        }
    }

    /// Runs the steps that are ready. With `wait`, runs all of them.
    #[cold]
    fn poll_file_commands(&mut self, kind: FileKind, wait: bool) {
        while let Some(mut command) = self.state.file_commands.queues[kind as usize].pop_front() {
            let is_connected = self.state.clients.get(command.client).is_some();
            let id = if is_connected { command.client } else { ClientId::SERVER };
            let result = if id == self.client {
                command.step.advance(self, wait)
            } else {
                self.run_as_client(id, |cx| command.step.advance(cx, wait))
            };
            match result {
                Some(result) => self.reply_to_file_command(id, result.map(|()| &*command.status)),
                None => return self.state.file_commands.queues[kind as usize].push_front(command),
            }
        }
    }

    fn reply_to_file_command(&mut self, id: ClientId, result: Result<&str, Error>) {
        let Some(blocked) = self.clear_blocked_state(id) else { return };
        self.reply_to_blocked_client(id, blocked.is_reply_suppressed, |cx| {
            match &result {
                Ok(status) => cx.reply.add_status(status),
                Err(error) => cx.reply.add_error(error),
            };
        });
        // The call itself was counted when it blocked.
        if let (Err(error), Some(entry)) = (&result, self.state.clients[id].last_command) {
            self.state.stats.count_failure(entry, error);
        }
    }
}
