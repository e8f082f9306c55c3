//! Intersection, union and difference: listed, stored or counted.

use std::ops::ControlFlow;

use crate::commands::prelude::*;
use crate::values::Set;
use crate::values::set::{SetBuilder, SetOperation};

/// Returns the sets at the keys `names`, all borrowed at once.
fn lookup_operands<'t>(task: &'t Task<'_>, names: Args<'_>) -> Result<Vec<Option<&'t Set>>, Error> {
    names.iter().map(|name| task.get::<Set>(name)).collect()
}

pub(crate) fn combine_sets(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    operation: SetOperation,
) -> CommandResult {
    cx.run_task(args, async move |task, args| {
        let sets = lookup_operands(task, &args[1..])?;
        let start = task.get_reply_position();
        let mut len = 0;
        let add_member = |member| {
            task.reply().add_bulk_value(member);
            len += 1;
            ControlFlow::Continue(())
        };
        operation.apply(&sets, task.budget(), add_member).await;
        Ok(task.set_deferred_len(start, |reply| reply.add_set_len(len)))
    })
}

pub(crate) fn combine_and_store(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    operation: SetOperation,
) -> CommandResult {
    cx.run_task(args, async move |task, args| {
        let sets = lookup_operands(task, &args[2..])?;
        let mut builder = SetBuilder::new(&task.config());
        let add_member = |member| {
            builder.push(member);
            ControlFlow::Continue(())
        };
        operation.apply(&sets, task.budget(), add_member).await;
        let compact_result = builder.build_compact(&task.config());
        let result = match compact_result {
            Some(result) => result,
            None => builder.build_table(task.budget()).await,
        };
        let len = result.len();
        let event = match operation {
            SetOperation::Intersection => "sinterstore",
            SetOperation::Union => "sunionstore",
            SetOperation::Difference => "sdiffstore",
        };
        let cx = task.context();
        cx.keys.store(&args[1], result, Event::set(event));
        Ok(cx.reply.add_count(len))
    })
}

pub(crate) async fn sintercard(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let key_count = args[1].parse_count(1, Error::new("ERR numkeys should be greater than 0"))?;
    let (names, options) = args[2..]
        .split_at_checked(key_count)
        .ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    // 0 means no limit: `count` is at least 1 when it is compared.
    let mut limit = 0;
    let mut cursor = ArgCursor::new(options);
    while !cursor.is_empty() {
        let value = cursor.take_option("LIMIT").ok_or(Error::SYNTAX)?;
        limit = value.parse_count(0, Error::new("ERR LIMIT can't be negative"))?;
    }
    let sets = lookup_operands(task, names)?;
    let mut count = 0;
    let count_member = |_| {
        count += 1;
        if count == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    SetOperation::Intersection.apply(&sets, task.budget(), count_member).await;
    Ok(task.reply().add_count(count))
}
