//! Where a request is served: the rules behind MOVED, ASK, CROSSSLOT, TRYAGAIN and CLUSTERDOWN.

use super::node::Node;
use super::topology::Topology;
use crate::config::Config;
use crate::keyspace::Slot;
use crate::resp::Error;

/// What the rules need to know of a request whose keys are all in one slot.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotRequest {
    pub slot: Slot,
    pub is_write: bool,
    /// Its keys are shard channels.
    pub is_pubsub: bool,
    /// It is MIGRATE, which runs on either end of a migration.
    pub moves_keys: bool,
    pub is_asking: bool,
    /// Its client has sent READONLY.
    pub accepts_replica: bool,
}

/// Which of a request's keys this node has. It matters only while their slot is being moved.
#[derive(Default)]
pub(crate) struct KeyPresence {
    pub has_existing_key: bool,
    pub has_missing_key: bool,
    pub has_distinct_keys: bool,
}

/// Why this node does not serve a request.
#[derive(Clone, Copy)]
pub(crate) enum Redirect<'a> {
    Moved(Slot, &'a Node),
    Ask(Slot, &'a Node),
    CrossSlot,
    /// Some of the keys have been moved, and others have not.
    TryAgain,
    UnassignedSlot,
    ClusterDown,
    /// The cluster is down, and serves only reads.
    ClusterReadOnly,
}

impl Redirect<'_> {
    /// The error for a client, which gets TLS ports if `is_tls`.
    pub(crate) fn to_error(self, config: &Config, is_tls: bool) -> Error {
        let format_redirect = |code: &str, slot: Slot, node: &Node| {
            let endpoint = node.get_endpoint(config.cluster_preferred_endpoint_type);
            format!("{code} {slot} {endpoint}:{}", node.ports.get_client_port(is_tls)).into()
        };
        match self {
            Self::Moved(slot, node) => format_redirect("MOVED", slot, node),
            Self::Ask(slot, node) => format_redirect("ASK", slot, node),
            Self::CrossSlot => Error::new("CROSSSLOT Keys in request don't hash to the same slot"),
            Self::TryAgain => Error::new("TRYAGAIN Multiple keys request during rehashing of slot"),
            Self::UnassignedSlot => Error::new("CLUSTERDOWN Hash slot not served"),
            Self::ClusterDown => Error::new("CLUSTERDOWN The cluster is down"),
            Self::ClusterReadOnly => {
                Error::new("CLUSTERDOWN The cluster is down and only accepts read commands")
            }
        }
    }

    /// Whether `error` is a result of [`Self::to_error`].
    pub(crate) fn is_redirect_error(error: &Error) -> bool {
        let codes = ["MOVED ", "ASK ", "CROSSSLOT ", "TRYAGAIN ", "CLUSTERDOWN "];
        codes.iter().any(|code| error.message().starts_with(code.as_bytes()))
    }

    /// Whether `error` is ASK or TRYAGAIN, which tell that a key is not on this node.
    pub(crate) fn reveals_missing_key(error: &Error) -> bool {
        ["ASK ", "TRYAGAIN "].iter().any(|code| error.message().starts_with(code.as_bytes()))
    }

    /// The error for a script's command, which cannot follow a redirect.
    pub(crate) fn to_script_error(self, command_name: &str) -> Error {
        let attempt = match self {
            Self::Moved(..) | Self::Ask(..) => "access a non local key in a cluster node",
            Self::UnassignedSlot => "access a slot not served",
            Self::ClusterDown => "access a key while the cluster is down",
            Self::ClusterReadOnly => {
                "execute a write command while the cluster is down and readonly"
            }
            Self::CrossSlot => {
                let attempt = "access keys that don't hash to the same slot";
                return format!("ERR Command '{command_name}' in script attempted to {attempt}")
                    .into();
            }
            Self::TryAgain => {
                let cause = "undeclared keys were accessed during rehashing of the slot";
                let failure = format!("Unable to execute command '{command_name}' in script");
                return format!("ERR {failure} because {cause}").into();
            }
        };
        format!("ERR Script attempted to {attempt}").into()
    }
}

impl SlotRequest {
    /// Returns `Ok` if this node serves the request. `is_up` is the cluster's state.
    pub(crate) fn route<'a>(
        self,
        topology: &'a Topology,
        is_up: bool,
        config: &Config,
        find_keys: impl FnOnce() -> KeyPresence,
    ) -> Result<(), Redirect<'a>> {
        let slot = self.slot;
        let owner = topology.get_slot_owner(slot).ok_or(Redirect::UnassignedSlot)?;
        if !is_up {
            self.check_allowed_when_down(config)?;
        }
        if owner.is_myself() {
            return match topology.get_migration_target(slot) {
                // Channels stay with the owner until the end of the migration.
                Some(target) if !self.moves_keys && !self.is_pubsub => match find_keys() {
                    KeyPresence { has_missing_key: false, .. } => Ok(()),
                    KeyPresence { has_existing_key: true, .. } => Err(Redirect::TryAgain),
                    _ => Err(Redirect::Ask(slot, target)),
                },
                _ => Ok(()),
            };
        }
        if topology.get_import_source(slot).is_some() && (self.is_asking || self.moves_keys) {
            let presence = if self.moves_keys || self.is_pubsub {
                KeyPresence::default()
            } else {
                find_keys()
            };
            if presence.has_distinct_keys && presence.has_missing_key {
                return Err(Redirect::TryAgain);
            }
            return Ok(());
        }
        let is_replica_of_owner = topology.myself().primary == Some(owner.index);
        if is_replica_of_owner && (self.accepts_replica || self.is_pubsub) && !self.is_write {
            return Ok(());
        }
        Err(Redirect::Moved(slot, owner))
    }

    fn check_allowed_when_down(self, config: &Config) -> Result<(), Redirect<'static>> {
        let is_allowed = if self.is_pubsub {
            config.cluster_allow_pubsubshard_when_down
        } else {
            config.cluster_allow_reads_when_down
        };
        if !is_allowed {
            return Err(Redirect::ClusterDown);
        }
        if self.is_write && !self.is_pubsub {
            return Err(Redirect::ClusterReadOnly);
        }
        Ok(())
    }
}
