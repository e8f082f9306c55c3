//! Publishing and subscribing.

use super::admin::subcommand_error;
use super::prelude::*;
use crate::client::ClientFlags;
use crate::client::SubscriptionKind::{self, Channel, Pattern, Shard};
use crate::resp::encode_request;
use crate::text::glob_match;

const BASE_FLAGS: Flags = PUBSUB.union(LOADING).union(STALE);
const PUBLISH_FLAGS: Flags = BASE_FLAGS.union(FAST).union(MAY_REPLICATE);
const UNSUBSCRIBE_FLAGS: Flags = BASE_FLAGS.union(NOSCRIPT).union(WHILE_SUBSCRIBED);
const SUBSCRIBE_FLAGS: Flags = UNSUBSCRIBE_FLAGS.union(DENYOOM);

/// Cluster clients route by a shard channel as they do by a key.
const SHARD_CHANNEL_KEY_SPECS: &[KeySpec] = &[KeySpec::range(1, -1, 1, Access::NOT_KEY)];

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "pubsub",
    acl: Acl::empty(),
    commands: &[
        Command::new("publish", 3, |cx, args| publish(cx, args, Channel))
            .flags(PUBLISH_FLAGS)
            .flags(REPLAYABLE)
            .channels(ChannelArgs::First)
            .doc("channel message", "Sends a message to a channel's subscribers, and counts them."),
        Command::new("spublish", 3, |cx, args| publish(cx, args, Shard))
            .flags(PUBLISH_FLAGS)
            .keys(&[KeySpec::at(1, Access::NOT_KEY)])
            .flags(REPLAYABLE)
            .channels(ChannelArgs::First)
            .doc("shardchannel message", "PUBLISH, on a shard channel."),
        Command::new("subscribe", -2, |cx, args| subscribe(cx, args, Channel, "subscribe"))
            .flags(SUBSCRIBE_FLAGS)
            .channels(ChannelArgs::EveryArg)
            .doc("channel [channel ...]", "Subscribes to channels."),
        Command::new("psubscribe", -2, |cx, args| subscribe(cx, args, Pattern, "psubscribe"))
            .flags(SUBSCRIBE_FLAGS)
            .channels(ChannelArgs::Patterns)
            .doc("pattern [pattern ...]", "Subscribes to every channel that matches."),
        Command::new("ssubscribe", -2, |cx, args| subscribe(cx, args, Shard, "ssubscribe"))
            .flags(SUBSCRIBE_FLAGS)
            .keys(SHARD_CHANNEL_KEY_SPECS)
            .channels(ChannelArgs::EveryArg)
            .doc("shardchannel [shardchannel ...]", "Subscribes to shard channels."),
        Command::new("unsubscribe", -1, |cx, args| unsubscribe(cx, args, Channel, "unsubscribe"))
            .flags(UNSUBSCRIBE_FLAGS)
            .doc("[channel [channel ...]]", "Unsubscribes from these channels, or all."),
        Command::new("punsubscribe", -1, |cx, args| unsubscribe(cx, args, Pattern, "punsubscribe"))
            .flags(UNSUBSCRIBE_FLAGS)
            .doc("[pattern [pattern ...]]", "Unsubscribes from these patterns, or all."),
        Command::new("sunsubscribe", -1, |cx, args| unsubscribe(cx, args, Shard, "sunsubscribe"))
            .flags(UNSUBSCRIBE_FLAGS)
            .keys(SHARD_CHANNEL_KEY_SPECS)
            .doc(
                "[shardchannel [shardchannel ...]]",
                "Unsubscribes from these shard channels, or all.",
            ),
        Command::container("pubsub", "Shows who is listening."),
        Command::new("pubsub|channels", -2, |cx, args| list_channels(cx, args, Channel))
            .flags(BASE_FLAGS)
            .doc("[pattern]", "Lists the channels that have a subscriber."),
        Command::new("pubsub|shardchannels", -2, |cx, args| list_channels(cx, args, Shard))
            .flags(BASE_FLAGS)
            .doc("[pattern]", "Lists the shard channels that have a subscriber."),
        Command::new("pubsub|numsub", -2, |cx, args| count_subscribers(cx, args, Channel))
            .flags(BASE_FLAGS)
            .doc("[channel [channel ...]]", "Counts each channel's subscribers."),
        Command::new("pubsub|shardnumsub", -2, |cx, args| count_subscribers(cx, args, Shard))
            .flags(BASE_FLAGS)
            .doc("[shardchannel [shardchannel ...]]", "Counts each shard channel's subscribers."),
        Command::new("pubsub|numpat", 2, count_patterns)
            .flags(BASE_FLAGS)
            .doc("", "Counts the patterns that have a subscriber."),
    ],
};

fn publish(cx: &mut CommandContext<'_>, args: Args<'_>, kind: SubscriptionKind) -> CommandResult {
    if let Some(cluster) = &mut cx.state.cluster {
        cluster.publish(kind == SubscriptionKind::Shard, &args[1], &args[2]);
    } else {
        // Propagated to replicas, which have their own subscribers, but not to the AOF.
        cx.state.propagator.replicas.add(cx.keys.selected(), |bytes| encode_request(bytes, args));
    }
    let count = cx.deliver_message(kind, &args[1], &args[2]);
    Ok(cx.reply.add_count(count))
}

/// Writes a subscribe or unsubscribe confirmation, with the client's subscription count.
fn add_subscription_reply(
    cx: &mut CommandContext<'_>,
    kind: SubscriptionKind,
    command_name: &str,
    name: Option<&[u8]>,
) {
    let client = &mut cx.state.clients[cx.client];
    let count = |kind| client.subscriptions(kind).len();
    let count = if kind == Shard { count(Shard) } else { count(Channel) + count(Pattern) };
    // These are messages rather than replies, so CLIENT REPLY does not suppress them.
    let is_silenced = client.flags.intersects(ClientFlags::REPLY_OFF | ClientFlags::REPLY_SKIP);
    let reply = if is_silenced { &mut client.reply } else { &mut *cx.reply };
    reply.add_push_len(3);
    reply.add_bulk_str(command_name);
    match name {
        Some(name) => reply.add_bulk(name),
        None => reply.add_null(),
    };
    reply.add_count(count);
}

fn subscribe(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    kind: SubscriptionKind,
    command_name: &str,
) -> CommandResult {
    // SUBSCRIBE and PSUBSCRIBE are allowed in a transaction only for backward compatibility.
    if cx.origin == Origin::Script || cx.origin == Origin::Exec && kind == Shard {
        let command = command_name.to_uppercase();
        return Err(format!("ERR {command} isn't allowed for a DENY BLOCKING client").into());
    }
    for name in &args[1..] {
        cx.subscribe(kind, name);
        add_subscription_reply(cx, kind, command_name, Some(name));
    }
    Ok(Replied)
}

fn unsubscribe(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    kind: SubscriptionKind,
    command_name: &str,
) -> CommandResult {
    if args.len() > 1 {
        for name in &args[1..] {
            cx.unsubscribe(kind, name);
            add_subscription_reply(cx, kind, command_name, Some(name));
        }
    } else if cx.state.clients[cx.client].subscriptions(kind).len() == 0 {
        add_subscription_reply(cx, kind, command_name, None);
    } else {
        cx.unsubscribe_all(kind, |cx, name| {
            add_subscription_reply(cx, kind, command_name, Some(name))
        });
    }
    Ok(Replied)
}

fn list_channels(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    kind: SubscriptionKind,
) -> CommandResult {
    if args.len() > 3 {
        return Err(subcommand_error(args));
    }
    let matches_pattern =
        |name: &&[u8]| args.get(2).is_none_or(|glob| glob_match(glob, name, false));
    let names =
        cx.state.pubsub.subscriber_index(kind).iter().map(|(name, _)| name).filter(matches_pattern);
    let mark = cx.reply.position();
    let mut count = 0;
    for name in names {
        cx.reply.add_bulk(name);
        count += 1;
    }
    Ok(cx.reply.set_deferred_len(mark, |reply| reply.add_array_len(count)))
}

fn count_subscribers(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    kind: SubscriptionKind,
) -> CommandResult {
    cx.reply.add_array_len(2 * args[2..].len());
    for name in &args[2..] {
        cx.reply.add_bulk(name);
        cx.reply.add_count(cx.state.pubsub.subscriber_index(kind).get_subscribers(name).count());
    }
    Ok(Replied)
}

fn count_patterns(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.state.pubsub.subscriber_index(Pattern).len()))
}
