//! The subcommands that describe the cluster.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::*;
use crate::cluster::message::MESSAGE_TYPE_NAMES;
use crate::cluster::{Node, NodeFlags};
use crate::commands::admin::{MapWriter, reply_with_text};
use crate::config::EndpointType;

#[rustfmt::skip]
pub(crate) const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "cluster",
    acl: Acl::empty(),
    commands: &[
        Command::new("cluster|info", 2, info).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns the cluster's state and the bus's statistics."),
        Command::new("cluster|myid", 2, my_id).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns this node's ID."),
        Command::new("cluster|myshardid", 2, my_shard_id).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns the ID of this node's shard."),
        Command::new("cluster|nodes", 2, nodes).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns a line for each known node."),
        Command::new("cluster|replicas", 3, replicas).flags(CLUSTER_QUERY_FLAGS)
            .doc("node-id", "Returns a line for each replica of a primary."),
        Command::new("cluster|slaves", 3, replicas).flags(CLUSTER_QUERY_FLAGS)
            .doc("node-id", "The older name of CLUSTER REPLICAS."),
        Command::new("cluster|slots", 2, slots).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns each range of slots with the nodes that serve it."),
        Command::new("cluster|shards", 2, shards).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns each shard's slots and nodes."),
        Command::new("cluster|links", 2, links).flags(LOADING_STALE_FLAGS)
            .doc("", "Returns this node's bus links."),
        Command::new("cluster|count-failure-reports", 3, count_failure_reports)
            .flags(CLUSTER_QUERY_FLAGS)
            .doc("node-id", "Returns how many other primaries report a node as failing."),
    ],
};

fn is_client_tls(cx: &CommandContext<'_>) -> bool {
    cx.state.clients[cx.client].peer.is_tls(&cx.state.config)
}

fn info(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let topology = &cluster.topology;
    let count_slots = |flags: NodeFlags| -> usize {
        let nodes = topology.iter().filter(|node| node.flags & NodeFlags::FAILING == flags);
        nodes.map(|node| node.slot_count).sum()
    };
    let [ok_count, pfail_count, fail_count] =
        [NodeFlags::empty(), NodeFlags::PFAIL, NodeFlags::FAIL].map(count_slots);
    let mut text = format!("cluster_state:{}\r\n", if cluster.is_up() { "ok" } else { "fail" });
    for (name, value) in [
        ("slots_assigned", (ok_count + pfail_count + fail_count) as u64),
        ("slots_ok", ok_count as u64),
        ("slots_pfail", pfail_count as u64),
        ("slots_fail", fail_count as u64),
        ("known_nodes", topology.node_count() as u64),
        ("size", cluster.count_voters() as u64),
        ("current_epoch", cluster.current_epoch()),
        ("my_epoch", topology.get_shard_primary(NodeIndex::MYSELF).config_epoch),
    ] {
        _ = write!(text, "cluster_{name}:{value}\r\n");
    }
    let stats = &cluster.stats;
    for (direction, counts) in [("sent", stats.sent_counts), ("received", stats.received_counts)] {
        for (name, count) in MESSAGE_TYPE_NAMES.iter().zip(counts).filter(|(_, count)| *count > 0) {
            _ = write!(text, "cluster_stats_messages_{name}_{direction}:{count}\r\n");
        }
        _ = write!(text, "cluster_stats_messages_{direction}:{}\r\n", counts.iter().sum::<u64>());
    }
    _ = write!(text, "total_cluster_links_buffer_limit_exceeded:{}\r\n", stats.overflow_count);
    reply_with_text(cx, &text)
}

fn my_id(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let id = refresh_cluster(cx)?.topology.myself().id;
    Ok(cx.reply.add_bulk_str(id.as_str()))
}

fn my_shard_id(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let id = cluster.get_shard_id(cluster.topology.myself());
    Ok(cx.reply.add_bulk_str(id.as_str()))
}

fn nodes(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let is_tls = is_client_tls(cx);
    let cluster = refresh_cluster(cx)?;
    let text: String =
        cluster.topology.iter().map(|node| cluster.describe_node(node, is_tls) + "\n").collect();
    reply_with_text(cx, &text)
}

fn replicas(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let is_tls = is_client_tls(cx);
    let cluster = get_cluster(&mut cx.state.cluster)?;
    let primary = &cluster.topology[find_node(cluster, &args[2])?];
    if primary.is_replica() {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    cx.reply.add_array_len(primary.replicas.len());
    for replica in &primary.replicas {
        cx.reply.add_bulk_str(&cluster.describe_node(&cluster.topology[*replica], is_tls));
    }
    Ok(Replied)
}

fn slots(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    refresh_cluster(cx)?;
    let (is_tls, endpoint_type) =
        (is_client_tls(cx), cx.state.config.cluster_preferred_endpoint_type);
    let topology = &get_cluster(&mut cx.state.cluster)?.topology;
    let mut ranges = Vec::new();
    for node in topology.iter() {
        ranges.extend(node.get_slot_ranges().into_iter().map(|range| (range, node)));
    }
    ranges.sort_unstable_by_key(|(range, _)| *range.start());
    cx.reply.add_array_len(ranges.len());
    for (range, primary) in ranges {
        // A replica at offset 0 has not synchronized, so it must not be given reads.
        let mut replicas: Vec<_> = primary.replicas.iter().map(|index| &topology[*index]).collect();
        replicas.retain(|replica| !replica.is_failed() && replica.replication_offset != 0);
        // Tools compare this reply between nodes.
        replicas.sort_unstable_by_key(|replica| replica.id);
        cx.reply.add_array_len(3 + replicas.len());
        cx.reply.add_integer((*range.start()).into());
        cx.reply.add_integer((*range.end()).into());
        for node in [primary].into_iter().chain(replicas) {
            add_slot_node(cx.reply, node, endpoint_type, is_tls);
        }
    }
    Ok(Replied)
}

fn add_slot_node(reply: &mut Reply, node: &Node, endpoint_type: EndpointType, is_tls: bool) {
    reply.add_array_len(4);
    match endpoint_type {
        EndpointType::Unknown => reply.add_null(),
        _ => reply.add_bulk_str(node.get_endpoint(endpoint_type)),
    };
    reply.add_integer(node.ports.get_client_port(is_tls).into());
    reply.add_bulk_str(node.id.as_str());
    MapWriter::write(reply, |fields| {
        if endpoint_type != EndpointType::Ip {
            fields.add_key("ip").add_bulk_str(&node.ip);
        }
        if endpoint_type != EndpointType::Hostname && !node.hostname.is_empty() {
            fields.add_key("hostname").add_bulk_str(&node.hostname);
        }
    });
}

fn shards(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    refresh_cluster(cx)?;
    let endpoint_type = cx.state.config.cluster_preferred_endpoint_type;
    let cluster = &*get_cluster(&mut cx.state.cluster)?;
    let mut shards: BTreeMap<NodeId, Vec<&Node>> = BTreeMap::new();
    for node in cluster.topology.iter().filter(|node| !node.flags.contains(NodeFlags::HANDSHAKE)) {
        shards.entry(cluster.get_shard_id(node)).or_default().push(node);
    }
    cx.reply.add_array_len(shards.len());
    for members in shards.values_mut() {
        members.sort_by_key(|node| (node.slot_count == 0, node.is_replica(), node.id));
        let ranges: Vec<_> = members.iter().flat_map(|node| node.get_slot_ranges()).collect();
        cx.reply.add_map_len(2);
        cx.reply.add_bulk_str("slots");
        cx.reply.add_array_len(2 * ranges.len());
        for range in ranges {
            cx.reply.add_integer((*range.start()).into());
            cx.reply.add_integer((*range.end()).into());
        }
        cx.reply.add_bulk_str("nodes");
        cx.reply.add_array_len(members.len());
        for node in members {
            MapWriter::write(cx.reply, |fields| add_shard_node(fields, node, endpoint_type));
        }
    }
    Ok(Replied)
}

fn add_shard_node(fields: &mut MapWriter<'_>, node: &Node, endpoint_type: EndpointType) {
    fields.add_key("id").add_bulk_str(node.id.as_str());
    for (name, port) in [("port", node.ports.tcp), ("tls-port", node.ports.tls)] {
        if port != 0 {
            fields.add_key(name).add_integer(port.into());
        }
    }
    fields.add_key("ip").add_bulk_str(&node.ip);
    fields.add_key("endpoint").add_bulk_str(node.get_endpoint(endpoint_type));
    if !node.hostname.is_empty() {
        fields.add_key("hostname").add_bulk_str(&node.hostname);
    }
    fields.add_key("role").add_bulk_str(if node.is_replica() { "replica" } else { "master" });
    fields.add_key("replication-offset").add_integer(node.replication_offset as i64);
    let health = if node.is_failed() {
        "fail"
    } else if node.is_replica() && node.replication_offset == 0 {
        "loading"
    } else {
        "online"
    };
    fields.add_key("health").add_bulk_str(health);
}

fn links(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let cluster = &*get_cluster(&mut cx.state.cluster)?;
    cx.reply.add_array_len(cluster.iter_node_links().count());
    for (index, link, created_unix_ms) in cluster.iter_node_links() {
        MapWriter::write(cx.reply, |fields| {
            fields.add_key("direction").add_bulk_str(if link.is_inbound() { "from" } else { "to" });
            fields.add_key("node").add_bulk_str(cluster.topology[index].id.as_str());
            fields.add_key("create-time").add_integer(created_unix_ms);
            fields.add_key("events").add_bulk_str(if link.unsent_bytes() > 0 { "rw" } else { "r" });
            fields.add_key("send-buffer-allocated").add_count(link.get_output_capacity());
            fields.add_key("send-buffer-used").add_count(link.unsent_bytes());
        });
    }
    Ok(Replied)
}

fn count_failure_reports(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let count = cluster.count_failure_reports(find_node(cluster, &args[2])?);
    Ok(cx.reply.add_count(count))
}
