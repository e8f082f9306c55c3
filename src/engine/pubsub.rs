//! Publishing, and the running client's subscriptions, each change to which may turn keyspace notifications on or off.

use super::{CommandContext, State};
use crate::client::{Client, SubscriptionKind};
use crate::structures::dict::Key;

impl CommandContext<'_> {
    /// Sends a published message to this server's subscribers, and returns their number.
    #[inline]
    pub(crate) fn deliver_message(
        &mut self,
        kind: SubscriptionKind,
        channel: &Key,
        payload: &[u8],
    ) -> usize {
        self.with_published_messages(|State { pubsub, clients, output_limiter, .. }| {
            pubsub.publish(clients, output_limiter, kind, channel, payload)
        })
    }

    pub(crate) fn subscribe(&mut self, kind: SubscriptionKind, name: &Key) {
        self.state.pubsub.subscribe(&mut self.state.clients[self.client], kind, name);
        self.update_listeners();
    }

    pub(crate) fn unsubscribe(&mut self, kind: SubscriptionKind, name: &Key) {
        self.state.pubsub.unsubscribe(&mut self.state.clients[self.client], kind, name);
        self.update_listeners();
    }

    /// Removes the running client's subscriptions of `kind`, calling `on_unsubscribe` for each.
    pub(crate) fn unsubscribe_all(
        &mut self,
        kind: SubscriptionKind,
        mut on_unsubscribe: impl FnMut(&mut Self, &[u8]),
    ) {
        let first = |client: &Client| client.subscriptions(kind).next().map(<[u8]>::to_vec);
        while let Some(name) = first(&self.state.clients[self.client]) {
            self.unsubscribe(kind, &Key::new(&name));
            on_unsubscribe(self, &name);
        }
    }
}
