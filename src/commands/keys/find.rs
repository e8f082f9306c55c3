//! KEYS, SCAN and RANDOMKEY.

use crate::commands::prelude::*;
use crate::commands::scan::{self, ScanOptions, ScanProgress};
use crate::engine::Origin;
use crate::keyspace::{ExpireMode, KeyScan, find_pattern_slot};

/// A SCAN with a COUNT up to this runs whole, and waits for no lock.
const MAX_UNSLICED_SCAN_COUNT: usize = 8192;

pub async fn keys(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let key_count = task.context().keys.key_store().len();
    task.expect_cost(key_count + key_count / 2).await;
    let mut scan = task.wrap_temporary(KeyScan::default(), KeyScan::free_incrementally);
    loop {
        let max_cost = task.budget().get_remaining();
        let cx = task.context();
        let Some(cost) = scan.scan_step(cx.keys, &args[1], max_cost, cx.reply) else {
            return Ok(Replied);
        };
        task.checkpoint(cost).await;
    }
}

fn parse_scan(args: Args<'_>) -> Result<ScanOptions<'_>, Error> {
    ScanOptions::parse(scan::parse_cursor(&args[1])?, &args[2..], None)
}

/// A SCAN that may run in slices locks every key, so that its reply is that of one instant.
pub(crate) fn find_scan_pattern(args: Args<'_>, on_pattern: &mut dyn FnMut(&[u8], &[u8])) {
    if parse_scan(args).is_ok_and(|scan| scan.count > MAX_UNSLICED_SCAN_COUNT) {
        on_pattern(b"", b"");
    }
}

pub async fn scan(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let scan = parse_scan(args)?;
    let only_slot = scan.pattern.and_then(find_pattern_slot);
    let may_yield = scan.count > MAX_UNSLICED_SCAN_COUNT;
    let position = task.get_reply_position();
    let mut progress = ScanProgress::new(scan.cursor);
    let mut expired = Vec::new();
    loop {
        let max_cost = if may_yield { task.budget().get_remaining() } else { usize::MAX };
        let cx = task.context();
        let cost = scan.advance(&mut progress, cx.reply, max_cost, |cursor, reply, counts| {
            cx.keys.key_store().scan_with_hint(cursor, only_slot, |entry| {
                counts.visited_count += 1;
                if !scan.matches(IntOrBytes::Bytes(entry.key())) {
                    return;
                }
                if cx.keys.has_expired(entry) {
                    // Active expiry removes any others.
                    if expired.len() < MAX_UNSLICED_SCAN_COUNT {
                        expired.push(entry.key().to_vec());
                    }
                } else if scan.type_name.is_none_or(|name| name.matches_keyword(entry.type_name()))
                {
                    reply.add_bulk(entry.key());
                    counts.element_count += 1;
                }
            })
        });
        let Some(cost) = cost else { break };
        task.checkpoint(cost).await;
    }
    task.set_deferred_len(position, |reply| progress.add_header(reply));
    for key in &expired {
        remove_expired(task.context(), key);
    }
    Ok(Replied)
}

pub(crate) fn randomkey(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    // If expired keys cannot be removed, all keys may be expired, so the retries are limited.
    let may_remove = cx.keys.expire_mode() == ExpireMode::Remove && cx.keys.locks().is_empty();
    let mut tries_left = if may_remove { usize::MAX } else { 100 };
    while let Some(entry) = cx.keys.key_store().random(&mut cx.state.rng) {
        if !cx.keys.has_expired(entry) || tries_left == 0 {
            return Ok(cx.reply.add_bulk(entry.key()));
        }
        tries_left -= 1;
        let key = entry.key().to_vec();
        remove_expired(cx, &key);
    }
    Ok(cx.reply.add_null())
}

/// Expired keys found during iteration are unrelated, so their deletions are not propagated as one
/// transaction.
fn remove_expired(cx: &mut CommandContext<'_>, key: &[u8]) {
    cx.keys.remove_if_expired(&Key::new(key));
    // A later slice may run inside another client's script.
    let may_be_nested = cx.state.in_nested_event_loop || cx.keys.locks().running_ticket.is_some();
    cx.apply_changes(cx.origin == Origin::Client && !may_be_nested);
}
