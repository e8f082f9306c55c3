//! DEBUG's subcommands for the cluster bus.

use crate::cluster::NodeId;
use crate::commands::prelude::*;

const NOT_A_CLUSTER: Error =
    Error::new("ERR Debug option only available for cluster mode enabled setup!");

/// DEBUG CLUSTERLINK KILL direction node-id.
pub(super) fn kill_link(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = cx.state.refresh_cluster().ok_or(NOT_A_CLUSTER)?;
    let [is_to, is_from] =
        ["to", "from"].map(|name| args[3].matches_keyword(name) || args[3].matches_keyword("all"));
    if !args[2].matches_keyword("kill") || !is_to && !is_from {
        return Err(Error::SYNTAX);
    }
    let Some(index) = NodeId::parse(&args[4]).and_then(|id| cluster.topology.find_node(&id)) else {
        return Err(Error::from_parts(&[b"ERR Unknown node ", args[4].truncate_for_error(128)]));
    };
    if is_to {
        cluster.close_outbound_link(index);
    }
    if is_from {
        cluster.close_inbound_link(index);
    }
    Ok(cx.reply.add_ok())
}

pub(super) fn set_packet_filter(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = cx.state.refresh_cluster().ok_or(NOT_A_CLUSTER)?;
    cluster.dropped_message_type = args[2].parse_integer()?.try_into().ok();
    Ok(cx.reply.add_ok())
}
