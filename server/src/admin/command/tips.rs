//! The tips in COMMAND INFO: where a cluster's client or proxy must send a command, and how it is to
//! join the replies. Without them it sends FLUSHALL to one master, and reports that all is gone.
//!
//! The server itself acts on none. An interop test compares them with a running Redis.

use super::look_up;

pub fn of(name: &str) -> &'static [&'static str] {
    look_up(TIPS, name).unwrap_or_default()
}

const VARIES: &str = "nondeterministic_output";
const ORDER_VARIES: &str = "nondeterministic_output_order";
const TO_ALL_NODES: &str = "request_policy:all_nodes";
const TO_ALL_MASTERS: &str = "request_policy:all_shards";
const SPLIT_BY_SLOT: &str = "request_policy:multi_shard";
const ROUTED_SPECIALLY: &str = "request_policy:special";
const ALL_SUCCEED: &str = "response_policy:all_succeeded";
const ONE_SUCCEEDS: &str = "response_policy:one_succeeded";
const SUM: &str = "response_policy:agg_sum";
const MINIMUM: &str = "response_policy:agg_min";
const LOGICAL_AND: &str = "response_policy:agg_logical_and";
const JOINED_SPECIALLY: &str = "response_policy:special";

const TIPS: &[(&[&str], &str)] = &[
    (
        &[VARIES],
        "client|info client|list cluster|bumpepoch cluster|count-failure-reports \
         cluster|getkeysinslot cluster|info cluster|links cluster|myshardid cluster|nodes \
         cluster|replicas cluster|shards cluster|slaves cluster|slots cluster|syncslots dump \
         hpttl hrandfield hscan httl lastsave migrate object|encoding object|freq \
         object|idletime object|refcount pttl spop srandmember sscan time ttl xadd xautoclaim \
         xclaim xinfo|consumers xpending xtrim zrandmember zscan",
    ),
    (
        &[ORDER_VARIES],
        "command command|docs command|info command|list function|list hgetall hkeys hvals \
         module|list sdiff sinter smembers sunion",
    ),
    (&[TO_ALL_NODES, VARIES], "commandlog|get slowlog|get"),
    (&[TO_ALL_NODES, SUM], "latency|reset"),
    (&[TO_ALL_NODES, SUM, VARIES], "commandlog|len slowlog|len"),
    (
        &[TO_ALL_NODES, ALL_SUCCEED],
        "acl|deluser acl|save acl|setuser client|setinfo client|setname commandlog|reset \
         config|resetstat config|rewrite config|set script|flush script|load slowlog|reset",
    ),
    (
        &[TO_ALL_NODES, JOINED_SPECIALLY, VARIES],
        "latency|doctor latency|graph latency|histogram latency|history latency|latest",
    ),
    (&[TO_ALL_MASTERS, VARIES], "cluster|slot-stats"),
    (&[TO_ALL_MASTERS, ORDER_VARIES], "keys"),
    (&[TO_ALL_MASTERS, LOGICAL_AND], "script|exists"),
    (&[TO_ALL_MASTERS, MINIMUM], "wait waitaof"),
    (&[TO_ALL_MASTERS, SUM], "dbsize"),
    (
        &[TO_ALL_MASTERS, ALL_SUCCEED],
        "flushall flushdb function|delete function|flush function|load function|restore \
         memory|purge ping",
    ),
    (&[TO_ALL_MASTERS, ONE_SUCCEEDS], "function|kill script|kill"),
    (
        &[TO_ALL_MASTERS, JOINED_SPECIALLY, VARIES],
        "function|stats info memory|doctor memory|malloc-stats memory|stats randomkey",
    ),
    (&[SPLIT_BY_SLOT], "mget"),
    (&[SPLIT_BY_SLOT, SUM], "del exists touch unlink"),
    (&[SPLIT_BY_SLOT, ALL_SUCCEED], "mset msetex"),
    (&[ROUTED_SPECIALLY], "hotkeys|reset hotkeys|start hotkeys|stop"),
    (&[ROUTED_SPECIALLY, JOINED_SPECIALLY, VARIES], "clusterscan hotkeys|get scan"),
];
