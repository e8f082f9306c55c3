//! A client's subscriptions and tracking options, which the `pubsub` module maintains.

use std::collections::BTreeSet;

use super::ClientId;

/// What can be subscribed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SubscriptionKind {
    Channel,
    Pattern,
    /// A channel that belongs to a hash slot, in a separate namespace that patterns do not match.
    Shard,
}

impl SubscriptionKind {
    pub(crate) const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

/// One client's subscriptions, by [`SubscriptionKind`].
#[derive(Default)]
pub(crate) struct Subscriptions(pub(crate) [BTreeSet<Box<[u8]>>; 3]);

/// The keys for which a client receives invalidations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrackingMode {
    /// All that it reads.
    Default,
    /// Those that it reads right after CLIENT CACHING YES.
    OptIn,
    /// All that it reads, except right after CLIENT CACHING NO.
    OptOut,
    /// All under its prefixes, read or not.
    Broadcast,
}

/// One client's tracking options.
pub(crate) struct ClientTracking {
    pub mode: TrackingMode,
    pub(crate) prefixes: BTreeSet<Box<[u8]>>,
    /// The client that receives its messages, if not itself.
    pub(crate) redirect: Option<ClientId>,
    pub(crate) is_redirect_broken: bool,
    /// NOLOOP.
    pub(crate) no_loop: bool,
    /// Set by CLIENT CACHING, for the next command or transaction.
    pub(crate) has_caching_override: bool,
}
