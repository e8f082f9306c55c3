//! The commands that are waiting for a file, such as CONFIG REWRITE. Each is a chain of steps that
//! run on the event loop, with a background job between one step and the next.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::CommandContext;
use crate::client::ClientId;
use crate::os::background_thread::{BackgroundThread, Task};
use crate::resp::Error;

/// Each kind has its own queue and thread, so a frozen data volume delays only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    /// Snapshots, the AOF and their locks.
    Data,
    /// The configuration file, the ACL file, certificates, locales, host names and /proc.
    Config,
    /// A cluster node's `nodes.conf`.
    Cluster,
}

/// The command's next step, or `None` if the command has succeeded.
pub(crate) type StepResult = Result<Option<Step>, Error>;

type PollFn = dyn FnMut(&mut CommandContext<'_>, bool) -> Option<StepResult>;

pub(crate) struct Step(Box<PollFn>);

impl Step {
    /// `poll` returns `None` until the step can run. If its second argument is true, it must wait
    /// instead.
    pub(crate) fn new(
        poll: impl FnMut(&mut CommandContext<'_>, bool) -> Option<StepResult> + 'static,
    ) -> Self {
        Self(Box::new(poll))
    }

    /// Returns the step that calls `next` with the result of `task`.
    pub(crate) fn after<T: 'static>(
        task: Task<T>,
        next: impl FnOnce(&mut CommandContext<'_>, T) -> StepResult + 'static,
    ) -> StepResult {
        let mut next = Some(next);
        Ok(Some(Self::new(move |cx, wait| {
            let result = task.take_result(wait)?;
            Some(next.take().expect("a step runs once")(cx, result))
        })))
    }

    /// Runs this step and its successors until one has to wait. Returns the command's result once
    /// there is one.
    pub(in crate::engine) fn advance(
        &mut self,
        cx: &mut CommandContext<'_>,
        wait: bool,
    ) -> Option<Result<(), Error>> {
        loop {
            match self.0(cx, wait)? {
                Ok(Some(next)) => *self = next,
                result => return Some(result.map(drop)),
            }
        }
    }
}

pub(in crate::engine) struct FileCommand {
    /// The client that gets the reply, if it is still connected by then.
    pub client: ClientId,
    pub step: Step,
    /// The reply if it succeeds.
    pub status: Cow<'static, str>,
}

pub(crate) struct FileCommands {
    /// Runs the jobs of [`FileKind::Config`].
    pub(in crate::engine) config_thread: BackgroundThread,
    /// Indexed by [`FileKind`]. Only the first command of each has started.
    pub(in crate::engine) queues: [VecDeque<FileCommand>; 3],
}

impl FileCommands {
    pub(super) fn new(config_thread: BackgroundThread) -> Self {
        Self { config_thread, queues: Default::default() }
    }
}
