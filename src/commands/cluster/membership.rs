//! The subcommands that change the cluster's members and their roles.

use std::net::IpAddr;

use super::*;
use crate::cluster::FailoverMode;
use crate::commands::admin::subcommand_error;
use crate::config::BUS_PORT_OFFSET;

#[rustfmt::skip]
pub(crate) const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "cluster",
    acl: Acl::empty(),
    commands: &[
        Command::container("cluster", "Inspects and changes a Redis Cluster."),
        Command::new("cluster|help", 2, help).flags(LOADING_STALE_FLAGS)
            .doc("", "Lists the subcommands."),
        Command::new("cluster|meet", -4, meet).flags(CLUSTER_ADMIN_FLAGS)
            .doc("ip port [cluster-bus-port]", "Joins this node's cluster with another node's."),
        Command::new("cluster|forget", 3, forget).flags(CLUSTER_ADMIN_FLAGS)
            .doc("node-id", "Removes a node from the cluster, and bans it for a minute."),
        Command::new("cluster|replicate", 3, replicate).flags(SLOT_CHANGE_FLAGS)
            .doc("node-id", "Makes this node a replica of a primary."),
        Command::new("cluster|failover", -2, failover).flags(CLUSTER_ADMIN_FLAGS)
            .doc("[FORCE|TAKEOVER]", "Makes this replica replace its primary."),
        Command::new("cluster|reset", -2, reset).flags(ADMIN.union(NOSCRIPT).union(STALE).union(AWAITS_WRITES))
            .doc("[HARD|SOFT]", "Forgets every node and slot. HARD also changes this node's ID."),
        Command::new("cluster|bumpepoch", 2, bump_epoch).flags(CLUSTER_ADMIN_FLAGS)
            .doc("", "Gives this node the highest config epoch, without an election."),
        Command::new("cluster|set-config-epoch", 3, set_config_epoch).flags(CLUSTER_ADMIN_FLAGS)
            .doc("config-epoch", "Sets the config epoch of a new node."),
        Command::new("cluster|saveconfig", 2, save_config).flags(CLUSTER_ADMIN_FLAGS)
            .doc("", "Writes `cluster-config-file`."),
    ],
};

fn help(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    refresh_cluster(cx)?;
    crate::engine::reply_with_help(cx, args)
}

fn meet(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let parse_port = |arg: &Key, kind: &str| {
        let prefix = format!("ERR Invalid {kind} port specified: ");
        parse_integer(arg).ok_or_else(|| quote_in_error(&prefix, arg))
    };
    let (port, bus_port) = match &args[3..] {
        [port] => {
            let port = parse_port(port, "base")?;
            (port, port.saturating_add(BUS_PORT_OFFSET.into()))
        }
        [port, bus_port] => (parse_port(port, "base")?, parse_port(bus_port, "bus")?),
        _ => return Err(subcommand_error(args)),
    };
    let ip = str::from_utf8(&args[2]).ok().and_then(|text| text.parse::<IpAddr>().ok());
    let (Some(ip), Ok(port @ 1..), Ok(bus_port @ 1..)) =
        (ip, u16::try_from(port), u16::try_from(bus_port))
    else {
        let address = [args[2].bytes(), args[3].bytes()].join(&b':');
        return Err(quote_in_error("ERR Invalid node address specified: ", &Key::new(&address)));
    };
    cluster.meet(ip, port, bus_port);
    Ok(cx.reply.add_ok())
}

fn forget(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    // Another node's FORGET may have arrived by gossip already.
    if !NodeId::parse(&args[2]).is_some_and(|id| cluster.is_blacklisted(&id))
        || find_node(cluster, &args[2]).is_ok()
    {
        cluster.forget_node(find_node(cluster, &args[2])?).map_err(Error::new)?;
    }
    reply_after_save(cx)
}

fn replicate(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let has_keys = !cx.keys.key_store().is_empty();
    let cluster = refresh_cluster(cx)?;
    cluster.replicate(find_node(cluster, &args[2])?, has_keys).map_err(Error::new)?;
    reply_after_save(cx)
}

fn failover(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let mode = match &args[2..] {
        [] => FailoverMode::Coordinated,
        [option] if option.matches_keyword("force") => FailoverMode::Force,
        [option] if option.matches_keyword("takeover") => FailoverMode::Takeover,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(subcommand_error(args)),
    };
    cluster.begin_manual_failover(mode).map_err(Error::new)?;
    reply_after_save(cx)
}

fn reset(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let has_keys = !cx.keys.key_store().is_empty();
    let cluster = refresh_cluster(cx)?;
    let is_hard = match &args[2..] {
        [] => false,
        [option] if option.matches_keyword("soft") => false,
        [option] if option.matches_keyword("hard") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(subcommand_error(args)),
    };
    let was_replica = cluster.topology.myself().is_replica();
    if has_keys && !was_replica {
        return Err(Error::new(
            "ERR CLUSTER RESET can't be called with master nodes containing keys",
        ));
    }
    cluster.reset(is_hard);
    if was_replica {
        cx.apply_cluster_changes();
        cx.complete_all_lock_holders();
        cx.flush_database(0);
        cx.state.propagator.propagate_as(&[b"FLUSHALL"]);
    }
    reply_after_save(cx)
}

fn bump_epoch(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let outcome = if cluster.bump_epoch() { "BUMPED" } else { "STILL" };
    let status = format!("{outcome} {}", cluster.topology.myself().config_epoch);
    cx.reply_after_cluster_save(status)
}

fn set_config_epoch(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let cluster = refresh_cluster(cx)?;
    let epoch = u64::try_from(args[2].parse_integer()?)
        .map_err(|_| quote_in_error("ERR Invalid config epoch specified: ", &args[2]))?;
    cluster.set_config_epoch(epoch).map_err(Error::new)?;
    reply_after_save(cx)
}

fn save_config(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    refresh_cluster(cx)?.mark_changed();
    reply_after_save(cx)
}
