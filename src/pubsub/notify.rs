//! Keyspace notifications: key events, published on pub/sub channels.
//!
//! | Letter | Channel                                  | Message                |
//! | ------ | ---------------------------------------- | ---------------------- |
//! | `K`    | `__keyspace@0__:key`                     | `event`                |
//! | `E`    | `__keyevent@0__:event`                   | `key`                  |
//! | `S`    | `__subkeyspace@0__:key`                  | `event\|1:a,2:bc`      |
//! | `T`    | `__subkeyevent@0__:event`                | `3:key\|1:a,2:bc`      |
//! | `I`    | `__subkeyspaceitem@0__:key`, LF, a field | `event`                |
//! | `V`    | `__subkeyspaceevent@0__:event\|key`      | `1:a,2:bc`             |

use std::fmt::NumBuffer;

use super::channels::PubSub;
use crate::client::SubscriptionKind;
use crate::client::{Clients, OutputLimiter};
use crate::config::KeyspaceEvents as Class;
use crate::keyspace::Change;
use crate::structures::dict::Key;

const BY_KEY: Class = Class::KEYSPACE.union(Class::KEYEVENT);

/// Returns `bytes` prefixed with their length, so that they may contain the separators.
fn length_prefixed(bytes: &[u8]) -> Vec<u8> {
    [bytes.len().format_into(&mut NumBuffer::new()).as_bytes(), b":", bytes].concat()
}

impl PubSub {
    /// Returns the enabled `classes`, or none if there is no keyspace subscriber.
    pub(crate) fn get_notified_classes(&self, classes: Class) -> Class {
        let has_subscriber =
            self.has_key_event_subscriber() && classes.intersects(BY_KEY | Class::SUBKEY_CHANNELS);
        if has_subscriber { classes } else { Class::empty() }
    }

    /// Publishes `change` on each kind of channel enabled in `classes`.
    pub(crate) fn notify_keyspace_event(
        &mut self,
        clients: &mut Clients,
        output_limiter: &mut OutputLimiter,
        change: &Change<'_>,
        classes: Class,
    ) {
        let key = change.key;
        let event = change.event.name.as_bytes();
        let mut digits = NumBuffer::new();
        let db = change.db.format_into(&mut digits).as_bytes();
        let mut publish = |class, kind: &str, subject: &[&[u8]], message: &[u8]| {
            if classes.contains(class) {
                let mut channel = std::mem::take(&mut self.channel_name);
                let prefix = [b"__", kind.as_bytes(), b"@", db, b"__:"];
                for part in prefix.iter().chain(subject) {
                    channel.extend_from_slice(part);
                }
                let name = Key::new(&channel);
                self.publish(clients, output_limiter, SubscriptionKind::Channel, &name, message);
                channel.clear();
                channel.shrink_to(1 << 10);
                self.channel_name = channel;
            }
        };
        publish(Class::KEYSPACE, "keyspace", &[key], event);
        publish(Class::KEYEVENT, "keyevent", &[event], key);
        if change.fields.is_empty() || !classes.intersects(Class::SUBKEY_CHANNELS) {
            return;
        }
        let fields: Vec<_> = change.fields.iter().map(|field| length_prefixed(field)).collect();
        let fields = fields.join(&b',');
        publish(Class::SUBKEYSPACE, "subkeyspace", &[key], &[event, &fields].join(&b'|'));
        let key_and_fields = [&length_prefixed(key)[..], &fields].join(&b'|');
        publish(Class::SUBKEYEVENT, "subkeyevent", &[event], &key_and_fields);
        // A line feed in the key would make the start of the field ambiguous.
        if !key.contains(&b'\n') {
            for field in change.fields {
                publish(Class::SUBKEYSPACE_ITEM, "subkeyspaceitem", &[key, b"\n", field], event);
            }
        }
        publish(Class::SUBKEYSPACE_EVENT, "subkeyspaceevent", &[event, b"|", key], &fields);
    }
}
