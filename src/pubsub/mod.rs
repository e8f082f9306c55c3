//! Pub/sub, keyspace notifications and client-side caching (tracking).

mod broadcast;
mod channels;
mod invalidation;
mod notify;
mod subscriber_index;
mod tracking;

pub(crate) use channels::PubSub;
pub(crate) use tracking::Tracking;
