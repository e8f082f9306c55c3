//! Channels, patterns and their subscribers.
//!
//! A message is encoded once however many receive it. The two protocols differ only in the header
//! before it, so a subscriber costs one copy, and not even that if the message is large.

use std::collections::BTreeSet;

use super::subscriber_index::{SubscriberIndex, Subscribers};
use crate::client::{Client, ClientFlags, Clients, OutputLimiter, SubscriptionKind, Subscriptions};
use crate::resp::{BlobRef, Replied, Reply};
use crate::structures::dict::Key;
use crate::text::glob_match;

/// A message of at least this length is stored once, and shared by its recipients' output buffers.
const MIN_SHARED_LEN: usize = 4 << 10;

/// Whether a subscription to `name` could match a key event, whose channel starts with `__`.
fn may_match_key_events(kind: SubscriptionKind, name: &[u8]) -> bool {
    match kind {
        SubscriptionKind::Channel => name.starts_with(b"__key") || name.starts_with(b"__subkey"),
        SubscriptionKind::Pattern => name.first().is_some_and(|first| b"_*?[\\".contains(first)),
        SubscriptionKind::Shard => false,
    }
}

#[derive(Default)]
pub struct PubSub {
    indexes: [SubscriberIndex; 3],
    /// The number of subscriptions that could match a key event.
    key_event_subscription_count: usize,
    /// The message being sent, after its header.
    encoded: Reply,
    /// A reusable buffer for the channel name of a key event.
    pub(super) channel_name: Vec<u8>,
}

impl PubSub {
    pub(crate) fn subscriber_index(&self, kind: SubscriptionKind) -> &SubscriberIndex {
        &self.indexes[kind as usize]
    }

    pub(super) fn has_key_event_subscriber(&self) -> bool {
        self.key_event_subscription_count > 0
    }

    pub(crate) fn subscribe(&mut self, client: &mut Client, kind: SubscriptionKind, name: &Key) {
        client.flags |= ClientFlags::SUBSCRIBED;
        if client.subscriptions.get_or_insert_default().0[kind as usize].insert((**name).into()) {
            self.indexes[kind as usize].add_subscriber(name, client.id);
            self.key_event_subscription_count += usize::from(may_match_key_events(kind, name));
        }
    }

    pub(crate) fn unsubscribe(&mut self, client: &mut Client, kind: SubscriptionKind, name: &Key) {
        let Some(Subscriptions(names)) = client.subscriptions.as_deref_mut() else { return };
        if !names[kind as usize].remove(name.bytes()) {
            return;
        }
        if names.iter().all(BTreeSet::is_empty) {
            client.subscriptions = None;
            client.flags -= ClientFlags::SUBSCRIBED;
        }
        self.indexes[kind as usize].remove_subscriber(name, client.id);
        self.key_event_subscription_count -= usize::from(may_match_key_events(kind, name));
    }

    /// Sends a message to a channel or a shard channel, and returns how many received it.
    pub(crate) fn publish(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        kind: SubscriptionKind,
        channel: &Key,
        message: &[u8],
    ) -> usize {
        let Self { indexes, encoded, .. } = self;
        let mut delivery =
            Delivery { clients, output_limiter, encoded, message, shared: None, count: 0 };
        let label: &[u8] = if kind == SubscriptionKind::Shard { b"smessage" } else { b"message" };
        delivery.send(indexes[kind as usize].get_subscribers(channel), &[label, channel]);
        let patterns = &indexes[SubscriptionKind::Pattern as usize];
        if kind == SubscriptionKind::Channel && !patterns.is_empty() {
            for (pattern, subscribers) in patterns.iter() {
                if glob_match(pattern, channel, false) {
                    delivery.send(subscribers, &[b"pmessage", pattern, channel]);
                }
            }
        }
        let count = delivery.count;
        if encoded.memory_usage() > 4 * MIN_SHARED_LEN {
            *encoded = Reply::default();
        }
        count
    }
}

/// The state of sending one message to all its subscribers.
struct Delivery<'a> {
    clients: &'a mut Clients,
    output_limiter: &'a mut OutputLimiter,
    encoded: &'a mut Reply,
    message: &'a [u8],
    shared: Option<BlobRef>,
    count: usize,
}

impl Delivery<'_> {
    /// Sends the message with `labels` before it.
    #[inline]
    fn send(&mut self, subscribers: Subscribers<'_>, labels: &[&[u8]]) {
        if subscribers.count() == 0 {
            return;
        }
        self.encoded.clear();
        for label in labels {
            self.encoded.add_bulk(label);
        }
        if self.message.len() < MIN_SHARED_LEN {
            self.encoded.add_bulk(self.message);
        } else if self.shared.is_none() {
            self.shared = Some(BlobRef::from(self.message));
        }
        let encoded = self.encoded.flatten();
        subscribers.ids().for_each(|id| {
            self.count +=
                usize::from(self.output_limiter.send_message(self.clients, id, |reply| {
                    reply.add_push_len(labels.len() + 1);
                    reply.add_raw(encoded);
                    self.shared.as_ref().map_or(Replied, |blob| reply.add_shared_bulk(blob.clone()))
                }));
        });
    }
}
