//! Runs the deliveries of XREADGROUP or XAUTOCLAIM in steps, if there are many.
//!
//! `Task::edit_in_steps` edits one key. This edits several, and records all changes after the last.

use super::delivery::{ConsumerNames, DeliveryContext, DeliveryState, FinishedDelivery};
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;
use crate::keyspace::replacement::Replacement;
use crate::values::Stream;
use crate::values::stream::{EntryList, Group, StreamInner};

/// Writing one entry to the reply, the PEL and the replacement.
const DELIVERY_COST: usize = 8;

pub(crate) struct DeliverySteps<'a> {
    group: &'a [u8],
    consumer: &'a [u8],
    is_incremental: bool,
    replacement: Replacement,
    uncommitted: Vec<(&'a Key<'a>, FinishedDelivery)>,
}

/// What one step may use.
pub(crate) struct DeliveryStep<'a, 'c> {
    pub entries: &'a EntryList,
    pub context: &'a mut DeliveryContext<'c>,
    pub reply: &'a mut Reply,
    /// The maximum number of entries to visit.
    pub max_count: usize,
}

/// The number of deliveries that `task` may make in one step.
#[inline]
pub(crate) fn get_max_step_count(task: &Task<'_>) -> usize {
    task.budget().get_remaining() / DELIVERY_COST
}

/// Looks up a group for an estimate, without updating statistics.
pub(crate) fn peek_group<'t>(
    task: &'t Task<'_>,
    key: &Key,
    name: &[u8],
) -> Option<(&'t EntryList, &'t Group)> {
    let stream = task.peek(key)?.value::<Stream>().ok()?;
    Some((&stream.entries, stream.groups.get(name)?))
}

impl<'a> DeliverySteps<'a> {
    /// Must precede the command's first change. It will visit up to `entry_count` entries.
    #[inline(always)]
    pub async fn begin(
        task: &Task<'_>,
        group: &'a [u8],
        consumer: &'a [u8],
        entry_count: usize,
    ) -> Self {
        let is_incremental = entry_count > get_max_step_count(task);
        if is_incremental {
            // A command is restarted only at its first yield.
            task.budget().yield_now().await;
        }
        let replacement = Replacement::new(is_incremental);
        Self { group, consumer, is_incremental, replacement, uncommitted: Vec::new() }
    }

    /// Calls `step` for the stream at `key` until it returns the number of changes.
    #[inline(always)]
    pub async fn deliver_from(
        &mut self,
        task: &mut Task<'_>,
        key: &'a Key<'a>,
        no_group_error: impl Fn() -> Error,
        mut step: impl FnMut(DeliveryStep<'_, '_>) -> Option<usize>,
    ) -> Result<(), Error> {
        let names = ConsumerNames { key, group: self.group, consumer: self.consumer };
        let mut state = DeliveryState::default();
        let mut is_first_step = true;
        loop {
            let max_count =
                if self.is_incremental { get_max_step_count(task).max(1) } else { usize::MAX };
            let is_complete = {
                let cx = task.context();
                let now_ms = cx.keys.now_ms();
                let lookup = if is_first_step {
                    Keyspace::edit_as_read
                } else {
                    Keyspace::resume_edit::<Stream>
                };
                let mut stream = lookup(cx.keys, key)?.ok_or_else(&no_group_error)?;
                let StreamInner { entries, groups, .. } = &mut **stream;
                let mut context = DeliveryContext::begin(
                    groups.get_mut(self.group).ok_or_else(&no_group_error)?,
                    names,
                    &mut state,
                    &mut self.replacement,
                    &mut cx.state.propagator,
                    now_ms,
                );
                let change_count = step(DeliveryStep {
                    entries,
                    context: &mut context,
                    reply: cx.reply,
                    max_count,
                });
                if let Some(change_count) = change_count {
                    let finished = context.finish(change_count);
                    if !self.is_incremental {
                        finished.commit(stream);
                        return Ok(());
                    }
                    self.uncommitted.push((key, finished));
                }
                change_count.is_some()
            };
            task.budget().yield_now().await;
            if is_complete {
                return Ok(());
            }
            is_first_step = false;
        }
    }

    /// Records and propagates the changes. No checkpoint may follow.
    #[inline]
    pub fn commit(mut self, cx: &mut CommandContext<'_>) {
        for (key, finished) in self.uncommitted {
            let stream = cx.keys.resume_edit(key).ok().flatten();
            finished.commit(stream.expect("the stream is locked"));
        }
        self.replacement.commit(&mut cx.state.propagator);
    }
}
