//! Invalidation messages: their format in each protocol, and their redirection to another client.

use crate::client::{ClientFlags, ClientId, Clients, OutputLimiter};
use crate::resp::{Replied, Reply};

/// Sends tracking client `id` an invalidation for the keys that `write_keys` writes.
pub(crate) fn send_invalidation(
    clients: &mut Clients,
    output_limiter: &mut OutputLimiter,
    id: ClientId,
    write_keys: impl FnOnce(&mut Reply) -> Replied,
) {
    let redirect = clients[id].tracker.as_ref().and_then(|tracker| tracker.redirect);
    let target = clients.get(redirect.unwrap_or(id));
    let open_target =
        target.filter(|target| !target.flags.intersects(ClientFlags::CLOSING_OR_KILLED));
    let head: &[u8] = match open_target {
        Some(target) if target.reply.is_resp3() => b">2\r\n$10\r\ninvalidate\r\n",
        // RESP2 has no push messages, except to a subscriber.
        Some(target) if redirect.is_some() && target.flags.contains(ClientFlags::SUBSCRIBED) => {
            b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n"
        }
        Some(_) => return,
        None => return report_broken_redirect(clients, output_limiter, id),
    };
    output_limiter.send_message(clients, redirect.unwrap_or(id), |reply| {
        reply.add_raw(head);
        write_keys(reply)
    });
}

fn report_broken_redirect(clients: &mut Clients, output_limiter: &mut OutputLimiter, id: ClientId) {
    let Some(tracker) = &mut clients[id].tracker else { return };
    let Some(redirect) = tracker.redirect else { return };
    tracker.is_redirect_broken = true;
    let serial = redirect.serial;
    if clients[id].reply.is_resp3() {
        output_limiter.send_message(clients, id, |reply| {
            reply.add_push_len(2);
            reply.add_bulk_str("tracking-redir-broken");
            reply.add_integer(serial as i64)
        });
    }
}

pub(crate) fn write_keys(reply: &mut Reply, keys: &[&[u8]]) -> Replied {
    reply.add_array_len(keys.len());
    for key in keys {
        reply.add_bulk(key);
    }
    Replied
}
