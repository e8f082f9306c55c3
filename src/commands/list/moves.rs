//! Moving an element between lists atomically, so that a queue loses no job if a worker crashes.

use super::{parse_end, pop_event, push_event};
use crate::client::BlockSpec;
use crate::commands::prelude::*;
use crate::config::Config;
use crate::structures::Blob;
use crate::structures::quicklist::SharedElement;
use crate::values::{End, List, ObjectType};

/// The element that is being moved.
enum MovedElement {
    Copied(Blob),
    Shared(SharedElement),
}

impl MovedElement {
    #[inline]
    fn from_list(list: &List, end: End) -> Option<Self> {
        if let Some(element) = list.get_shared_element(end) {
            return Some(Self::Shared(element));
        }
        let element = list.iter_from(end, 0).next()?;
        Some(Self::Copied(Blob::from(element.to_bytes(&mut IntBuffer::new()))))
    }

    #[inline]
    fn push_to(&self, list: &mut List, end: End, config: &Config) {
        match self {
            Self::Copied(bytes) => {
                list.push(end, std::iter::once(IntOrBytes::Bytes(bytes)), config);
            }
            Self::Shared(element) => list.push_shared(end, element.clone(), config),
        }
    }
}

pub(crate) fn lmove(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let ends = [parse_end(&args[3])?, parse_end(&args[4])?];
    move_or_block(cx, args, ends, &[b"LMOVE", &args[1], &args[2], &args[3], &args[4]])
}

pub(crate) fn rpoplpush(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    move_or_block(cx, args, [End::Tail, End::Head], &[b"RPOPLPUSH", &args[1], &args[2]])
}

/// If `args` is longer than `nonblocking_command`, its extra argument is a timeout.
fn move_or_block(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    ends: [End; 2],
    nonblocking_command: &[&[u8]],
) -> CommandResult {
    let deadline_ms = args
        .get(nonblocking_command.len())
        .map(|timeout| cx.parse_timeout_seconds(timeout))
        .transpose()?;
    match (move_element(cx, &args[1], &args[2], ends)?, deadline_ms) {
        (Some(element), _) => {
            if deadline_ms.is_some() {
                cx.state.propagator.propagate_as(nonblocking_command);
            }
            Ok(match element {
                MovedElement::Copied(bytes) => cx.reply.add_bulk(&bytes),
                MovedElement::Shared(element) => cx.reply.add_shared_bulk(element.to_blob_ref()),
            })
        }
        (None, Some(deadline_ms)) if cx.may_block() => {
            cx.block(args, &args[1..2], BlockSpec::new(ObjectType::List, deadline_ms))
        }
        (None, _) => Ok(cx.reply.add_null()),
    }
}

fn move_element(
    cx: &mut CommandContext<'_>,
    source: &Key,
    destination: &Key,
    [from, to]: [End; 2],
) -> Result<Option<MovedElement>, Error> {
    let config = &cx.state.config;
    let Some(mut list) = cx.keys.edit::<List>(source)? else { return Ok(None) };
    let Some(element) = MovedElement::from_list(&list, from) else { return Ok(None) };
    if **source == **destination {
        list.remove_from_end(from, 1, config);
        element.push_to(&mut list, to, config);
        list.record_event(push_event(to));
        list.commit(pop_event(from), 1);
        return Ok(Some(element));
    }
    drop(list);
    // The push comes first: it can fail, and then nothing has been lost.
    let mut list = cx.keys.edit_or_create(destination, List::default)?;
    element.push_to(&mut list, to, config);
    list.record_event(push_event(to));
    drop(list);
    if let Some(mut list) = cx.keys.edit::<List>(source)? {
        list.remove_from_end(from, 1, config);
        list.commit(pop_event(from), 1);
    }
    Ok(Some(element))
}
