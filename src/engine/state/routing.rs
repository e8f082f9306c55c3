//! What routing keeps besides the cluster's topology.

use std::collections::BTreeSet;

use crate::cluster::SlotSet;
use crate::keyspace::Slot;

#[derive(Default)]
pub(crate) struct Routing {
    /// The slots whose keys cron is deleting.
    pub(crate) lost_slots: BTreeSet<Slot>,
    /// The lost slots whose TRIMSLOTS may not be in the AOF yet.
    pub(crate) unwritten_slots: BTreeSet<Slot>,
    /// An AOF position after those records. Cron sets it, once their execution unit has ended.
    pub(crate) trim_position: Option<u64>,
    /// The slots of this node or of its primary, as of the last `handle_routing_change`.
    pub(crate) shard_slots: SlotSet,
}
