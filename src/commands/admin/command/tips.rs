//! COMMAND's tips, which tell a cluster client where to send a command without keys, and how to
//! combine the replies.

use std::collections::HashMap;
use std::sync::LazyLock;

const ANY_OUTPUT: &str = "nondeterministic_output";
const ANY_ORDER: &str = "nondeterministic_output_order";
const ALL_NODES: &str = "request_policy:all_nodes";
const ALL_SHARDS: &str = "request_policy:all_shards";
const MULTI_SHARD: &str = "request_policy:multi_shard";
const SPECIAL_REQUEST: &str = "request_policy:special";
const ALL_SUCCEEDED: &str = "response_policy:all_succeeded";
const SUM: &str = "response_policy:agg_sum";
const SPECIAL_RESPONSE: &str = "response_policy:special";

/// Each list of tips, and the commands that have it.
const TIPS: &[(&[&str], &str)] = &[
    (
        &[ANY_OUTPUT],
        "client|info client|list cluster|bumpepoch cluster|count-failure-reports \
         cluster|getkeysinslot cluster|info cluster|links cluster|myshardid cluster|nodes \
         cluster|replicas cluster|shards cluster|slaves cluster|slots cluster|syncslots dump hpttl \
         hrandfield hscan httl lastsave migrate object|encoding object|freq object|idletime \
         object|refcount pttl spop srandmember sscan time ttl xadd xautoclaim xclaim \
         xinfo|consumers xpending xtrim zrandmember zscan",
    ),
    (
        &[ANY_ORDER],
        "command command|docs command|info command|list function|list hgetall hkeys hvals \
         module|list sdiff sinter smembers sunion",
    ),
    (&[MULTI_SHARD], "mget"),
    (&[MULTI_SHARD, SUM], "del exists touch unlink"),
    (&[MULTI_SHARD, ALL_SUCCEEDED], "mset msetex"),
    (&[SPECIAL_REQUEST], "hotkeys|reset hotkeys|start hotkeys|stop"),
    (&[ANY_OUTPUT, SPECIAL_REQUEST, SPECIAL_RESPONSE], "hotkeys|get scan"),
    (&[ALL_SHARDS, SUM], "dbsize"),
    (&[ALL_SHARDS, ANY_ORDER], "keys"),
    (&[ALL_SHARDS, SPECIAL_RESPONSE, ANY_OUTPUT], "randomkey"),
    (&[ALL_SHARDS, "response_policy:one_succeeded"], "function|kill script|kill"),
    (&[ALL_SHARDS, "response_policy:agg_logical_and"], "script|exists"),
    (&[ALL_SHARDS, "response_policy:agg_min"], "wait waitaof"),
    (
        &[ALL_SHARDS, ALL_SUCCEEDED],
        "flushall flushdb function|delete function|flush function|load function|restore \
         memory|purge ping",
    ),
    (&[ANY_OUTPUT, ALL_SHARDS], "cluster|slot-stats"),
    (
        &[ANY_OUTPUT, ALL_SHARDS, SPECIAL_RESPONSE],
        "function|stats info memory|doctor memory|malloc-stats memory|stats",
    ),
    (
        &[ALL_NODES, ALL_SUCCEEDED],
        "acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat \
         config|rewrite config|set script|flush script|load slowlog|reset",
    ),
    (&[ALL_NODES, SUM], "latency|reset"),
    (&[ALL_NODES, SUM, ANY_OUTPUT], "slowlog|len"),
    (&[ALL_NODES, ANY_OUTPUT], "slowlog|get"),
    (
        &[ANY_OUTPUT, ALL_NODES, SPECIAL_RESPONSE],
        "latency|doctor latency|graph latency|histogram latency|history latency|latest",
    ),
];

static TIPS_BY_COMMAND: LazyLock<HashMap<&str, &[&str]>> = LazyLock::new(|| {
    TIPS.iter().flat_map(|&(tips, names)| names.split(' ').map(move |name| (name, tips))).collect()
});

pub(super) fn get_tips(command_name: &str) -> &'static [&'static str] {
    TIPS_BY_COMMAND.get(command_name).copied().unwrap_or_default()
}
