//! What a scrape asks of the server: the commands that `redis_exporter` would send.
//!
//! Their handlers are called directly, so a scrape needs no password, works on renamed commands, and
//! shows neither in MONITOR nor in the statistics. Only their replies are relied on, and those are
//! fixed by Redis.

use pinion_engine::{Args, Context};
use pinion_resp::{Info, OwnedRequest, Protocol, Reply, Value};

use crate::runtime::RuntimeContext;

/// A reply is `None` if this kind of server lacks the command.
#[derive(Default)]
pub struct Reports {
    pub info: Info,
    pub cluster_info: Info,
    pub slowlog_len: Option<Value>,
    pub slowlog_latest: Option<Value>,
    pub latency_latest: Option<Value>,
    pub latency_histogram: Option<Value>,
    /// The masters whose sentinels could agree on a failover.
    pub masters_with_quorum: Vec<String>,
}

impl Reports {
    /// Holds every shard.
    pub fn collect(cx: &mut Context) -> Self {
        let text = |reply: Option<Value>| {
            let bytes = reply.as_ref().and_then(Value::as_bytes).unwrap_or_default();
            Info::new(String::from_utf8_lossy(bytes))
        };
        let info = text(call(cx, "info", &["all"]));
        let in_cluster = cx.rules().config.cluster_enabled;
        let masters = info.numbered("master").filter_map(|master| master.text("name"));
        let masters_with_quorum = masters
            .filter(|&name| call(cx, "sentinel|ckquorum", &[name]).is_some())
            .map(String::from)
            .collect();
        Self {
            cluster_info: text(in_cluster.then(|| call(cx, "cluster|info", &[])).flatten()),
            slowlog_len: call(cx, "slowlog|len", &[]),
            slowlog_latest: call(cx, "slowlog|get", &["1"]),
            latency_latest: call(cx, "latency|latest", &[]),
            latency_histogram: call(cx, "latency|histogram", &[]),
            masters_with_quorum,
            info,
        }
    }
}

/// The reply in RESP2, unless it is an error.
fn call(cx: &mut Context, name: &str, arguments: &[&str]) -> Option<Value> {
    let command = cx.commands().named(name.as_bytes())?;
    let request: OwnedRequest = name.split('|').chain(arguments.iter().copied()).collect();
    let args = Args::new(command, request.as_request(), None);
    let mut bytes = Vec::new();
    (command.run)(cx, args, &mut Reply::new(&mut bytes, Protocol::Resp2)).ok()?;
    Some(Value::parse(&bytes).ok()??.0)
}
