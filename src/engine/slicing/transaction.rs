//! A long transaction from the primary, applied as one sliced write.
//!
//! A large SPOP arrives as a transaction of SREMs, and a large XREADGROUP as one of XCLAIMs. Their
//! commands have an [`EditTarget`], which is checked before the first change, so none can fail half
//! way. They create no key, so a keyless read such as DBSIZE sees no part of the transaction. Any
//! other transaction runs in one step.

use std::mem::{replace, swap, take};

use crate::client::QueuedCommands;
use crate::command_table::{CommandEntry, EditTarget, Flags};
use crate::engine::state::sliced::TransactionPlan;
use crate::engine::{CommandContext, Origin, Task};
use crate::keyspace::{ChangeRecords, Lock, LockMode};
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::resp::{Arg, Args, CommandResult, Replied, Reply};
use crate::structures::dict::Key;
use crate::values::{Set, Stream};

/// Bounds the search for a queued command's target.
const MAX_TARGETS: usize = 64;

/// The cost of one argument, which is a random access and an insertion or removal.
const ARG_COST: usize = 8;

/// The effects of the commands that have run, which are published once all have.
#[derive(Default)]
struct DeferredEffects {
    change_count: u64,
    records: ChangeRecords,
    /// A blocked client's retry cannot wait for a lock, so it would complete the transaction at once.
    ready_keys: Vec<(usize, Box<[u8]>)>,
}

impl CommandContext<'_> {
    /// Updates the [`TransactionPlan`] with a command from the primary that is about to be queued.
    pub(in crate::engine) fn plan_queued_command(&mut self, entry: &CommandEntry, args: Args<'_>) {
        let plan_slot = &mut self.state.sliced.transaction_plan;
        if self.state.clients[self.client].transaction.queue.is_empty() {
            *plan_slot = Some(TransactionPlan::new(self.keys.selected()));
            if entry.flags.contains(Flags::SELECTS_DB) {
                let db = args[1].parse_integer().ok().and_then(|db| usize::try_from(db).ok());
                *plan_slot = db.map(TransactionPlan::new);
                return;
            }
        }
        let Some(plan) = plan_slot else { return };
        let Some(target) = entry.edit_target_finder.and_then(|find_target| find_target(args))
        else {
            *plan_slot = None;
            return;
        };
        plan.cost += compute_cost(args, 1);
        if !plan.targets.iter().any(|known| known.map_names(|name| &**name) == target) {
            plan.targets.push(target.map_names(|&name| name.into()));
        }
        if plan.targets.len() > MAX_TARGETS {
            *plan_slot = None;
        }
    }

    /// Returns the plan of the primary's transaction, if EXEC is to run it in slices.
    pub(crate) fn take_transaction_plan(&mut self) -> Option<TransactionPlan> {
        let plan = self.state.sliced.transaction_plan.take()?;
        if plan.cost <= self.state.config.incremental_threshold || !self.may_suspend() {
            return None;
        }
        let are_targets_valid = self.keys.with_database(plan.db, |keys| {
            plan.targets.iter().all(|target| {
                let value = keys.peek(&Key::new(target.key()));
                match target {
                    EditTarget::Set { .. } => value.is_none_or(|set| set.value::<Set>().is_ok()),
                    EditTarget::Group { group, .. } => value
                        .and_then(|stream| stream.value::<Stream>().ok())
                        .is_some_and(|stream| stream.groups.get(group).is_some()),
                }
            })
        });
        are_targets_valid.then_some(plan)
    }

    /// Runs `queue` as the rest of EXEC, whose arguments are `args`. The caller must return the
    /// result unchanged.
    #[cold]
    pub(crate) fn run_sliced_transaction(
        &mut self,
        args: Args<'_>,
        queue: QueuedCommands,
        plan: &TransactionPlan,
    ) -> CommandResult {
        // The link records the selected database when EXEC is suspended.
        self.keys.select(plan.db);
        let keys: Vec<_> = plan.targets.iter().map(|target| target.key().clone()).collect();
        let locks = keys.iter().map(|key| Lock::on_key(plan.db, key, LockMode::Exclusive));
        let locks = locks.map(Lock::into_owned).collect();
        let task = self.box_task(args, self.reply.position(), async move |task, _| {
            apply_transaction(task, &queue, &keys).await
        });
        self.run_first_slice(task, args, locks)
    }

    /// Runs one command, and moves its effects to `effects`. It is not propagated.
    fn call_deferring_effects(
        &mut self,
        entry: &'static CommandEntry,
        args: Args<'_>,
        effects: &mut DeferredEffects,
    ) {
        let handler = self.state.handlers.get_handler(entry);
        let outer_is_nested = replace(&mut self.state.sliced.is_nested, true);
        let started = self.state.stopwatch.now();
        let (_, succeeded) = self.call_handler(entry, args, &[], started, |cx, args| {
            let (propagator, dirty_count) = (take(&mut cx.state.propagator), cx.keys.dirty_count());
            swap(cx.keys.change_records_mut(), &mut effects.records);
            let result = handler(cx, args);
            swap(cx.keys.change_records_mut(), &mut effects.records);
            effects.change_count += cx.keys.dirty_count() - dirty_count;
            cx.keys.restore_dirty_count(dirty_count);
            cx.keys.set_command_dirty(false);
            cx.state.propagator = propagator;
            result
        });
        assert!(succeeded, "{} failed although its edit target is valid", entry.name);
        self.state.sliced.is_nested = outer_is_nested;
        while let Some(ready_key) = self.state.blocking.pop_ready_key() {
            if !effects.ready_keys.contains(&ready_key) {
                effects.ready_keys.push(ready_key);
            }
        }
    }

    /// Makes `effects` those of EXEC, and propagates `queue` in its place.
    fn publish_effects(
        &mut self,
        effects: DeferredEffects,
        queue: &QueuedCommands,
        keys: &[Box<[u8]>],
    ) {
        for (db, key) in &effects.ready_keys {
            self.state.blocking.signal_key_as_ready(*db, key);
        }
        // A command that this slice interrupts may have records of its own.
        self.apply_changes(false);
        *self.keys.change_records_mut() = effects.records;
        if effects.change_count == 0 {
            return;
        }
        self.keys.add_dirty(effects.change_count as usize);
        for key in keys {
            self.keys.record_key_write(&Key::new(key));
        }
        // The propagator writes its own SELECT.
        let select_count = usize::from(queue.starts_with_select());
        self.state.propagator.begin_command(self.keys.selected());
        self.state.propagator.propagate_requests_as(queue.encoded_requests().skip(select_count));
    }
}

fn compute_cost(args: Args<'_>, arg_cost: usize) -> usize {
    args.iter().map(|arg| arg_cost + arg.len() / BYTES_PER_COST_UNIT).sum()
}

async fn apply_transaction(
    task: &mut Task<'_>,
    queue: &QueuedCommands,
    keys: &[Box<[u8]>],
) -> CommandResult {
    let mut effects = DeferredEffects::default();
    let mut replies = Reply::default();
    let mut has_removed_key = false;
    for (entry, args) in queue.iter_requests() {
        let cx = task.context();
        debug_assert_eq!(cx.origin, Origin::Primary);
        let key_count = cx.keys.key_store().len();
        cx.with_reply(&mut replies, |cx| cx.call_deferring_effects(entry, &args, &mut effects));
        replies.clear();
        // DBSIZE takes no lock, and would show that a set has become empty.
        has_removed_key |= cx.keys.key_store().len() != key_count;
        if !has_removed_key {
            task.checkpoint(compute_cost(&args, ARG_COST)).await;
        }
    }
    task.context().publish_effects(effects, queue, keys);
    Ok(Replied)
}
