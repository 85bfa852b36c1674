//! The table of workloads.
//!
//! A request is written as one or more commands, separated by `;`. One that ends in CRLF is sent
//! as it stands. In the others a word may end in:
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `{key}` | A twelve-digit key number, drawn afresh for each use |
//! | `{same}` | The key number that was drawn last |
//! | `{serial}` | The request's twelve-digit serial number |
//! | `{value}` | A value of the chosen size |
//! | `{script}` | The SHA-1 of the workload's script |

/// What running a workload does to the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Keeps its size, so the next run can use it.
    Stable,
    Grows,
    /// Each request takes one preloaded element, so a run ends when they are gone.
    Consumes,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    pub name: &'a str,
    pub about: &'a str,
    /// Requests, each with its weight.
    pub mix: &'a [(u32, &'a str)],
    /// A request to send beforehand, once for each key.
    pub preload: Option<&'a str>,
    pub script: Option<&'a str>,
    /// Extra connections that subscribe to `CHANNEL`, and get a message for each request.
    pub subscribers: usize,
    pub effect: Effect,
}

impl<'a> Workload<'a> {
    /// A workload that needs no preparation.
    pub const fn of(mix: &'a [(u32, &'a str)]) -> Self {
        let effect = Effect::Grows;
        Self { name: "", about: "", mix, preload: None, script: None, subscribers: 0, effect }
    }

    /// The entry of [`WORKLOADS`] with this name, which must exist.
    pub fn named(name: &str) -> Workload<'static> {
        *WORKLOADS.iter().find(|workload| workload.name == name).expect("a workload in the table")
    }

    const fn new(name: &'a str, about: &'a str, mix: &'a [(u32, &'a str)]) -> Self {
        Self { name, about, ..Self::of(mix) }
    }

    const fn after(self, preload: &'a str, effect: Effect) -> Self {
        Self { preload: Some(preload), effect, ..self }
    }

    const fn on_strings(self) -> Self {
        self.after("SET key:{serial} {value}", Effect::Stable)
    }

    const fn with_script(self, script: &'a str) -> Self {
        Self { script: Some(script), ..self }
    }
}

pub const CHANNEL: &str = "news";

const GET: &str = "GET key:{key}";
const SET: &str = "SET key:{key} {value}";
const MGET: &str = "MGET key:{key} key:{key} key:{key} key:{key} key:{key} \
    key:{key} key:{key} key:{key} key:{key} key:{key}";
const MSET: &str = "MSET key:{key} {value} key:{key} {value} key:{key} {value} \
    key:{key} {value} key:{key} {value} key:{key} {value} key:{key} {value} \
    key:{key} {value} key:{key} {value} key:{key} {value}";
/// The source is this request's own and the target exists, so nothing fails or goes missing.
const RENAME: &str = "SET tmp:{serial} {value}; RENAME tmp:{serial} key:{key}";
const TRANSACTION: &str = "MULTI; GET key:{key}; SET key:{key} {value}; EXEC";
const LOCK: &str = "SET lck:{key} {serial} NX PX 30000; EVALSHA {script} 1 lck:{same} {serial}";
const ADD_JOB: &str = "EVALSHA {script} 1 bull:jobs:id bull:jobs: {value}";
const FILL_LIST: &str = "RPUSH mylist {value}";
const FILL_ARRAY: &str = "ARINSERT myarray {value}";

const UNLOCK_SCRIPT: &str = "\
if redis.call('GET', KEYS[1]) == ARGV[1] then
  return redis.call('DEL', KEYS[1])
end
return 0";

/// Adds a job under names that it builds from a prefix, and retires the oldest beyond 1,000.
const ADD_JOB_SCRIPT: &str = "\
local prefix = ARGV[1]
local id = redis.call('INCR', KEYS[1])
redis.call('HSET', prefix .. id, 'name', 'job', 'data', ARGV[2])
redis.call('XADD', prefix .. 'events', 'MAXLEN', '~', 1000, '*', 'event', 'waiting', 'job', id)
if redis.call('LPUSH', prefix .. 'wait', id) > 1000 then
  redis.call('DEL', prefix .. redis.call('RPOP', prefix .. 'wait'))
end
return id";

pub const WORKLOADS: &[Workload<'static>] = &[
    Workload::new("get", "GET", &[(1, GET)]).on_strings(),
    Workload::new("set", "SET of existing keys", &[(1, SET)]).on_strings(),
    Workload::new("mixed", "Half GET, half SET", &[(1, GET), (1, SET)]).on_strings(),
    Workload::new("insert", "SET of new keys", &[(1, "SET new:{serial} {value}")]),
    Workload::new(
        "cache",
        "Read a key, and fill it on a miss",
        &[(1, "SET key:{key} {value} NX GET")],
    ),
    Workload::new("mget", "MGET of 10 keys", &[(1, MGET)]).on_strings(),
    Workload::new("mset", "MSET of 10 keys", &[(1, MSET)]).on_strings(),
    Workload::new(
        "mixed-rename",
        "`mixed`, and 1% that SET a key and RENAME it over another",
        &[(99, GET), (99, SET), (2, RENAME)],
    )
    .on_strings(),
    Workload::new("multi", "MULTI, GET, SET, EXEC", &[(1, TRANSACTION)]).on_strings(),
    Workload::new("lock", "SET NX PX, then a compare-and-delete script", &[(1, LOCK)])
        .with_script(UNLOCK_SCRIPT),
    Workload::new("queue", "A BullMQ-style script on undeclared keys", &[(1, ADD_JOB)])
        .with_script(ADD_JOB_SCRIPT),
    Workload::new("mixed-queue", "`mixed`, and 1% `queue`", &[(99, GET), (99, SET), (2, ADD_JOB)])
        .on_strings()
        .with_script(ADD_JOB_SCRIPT),
    Workload::new("ping", "PING", &[(1, "PING")]),
    Workload::new("ping-inline", "PING as a line of text", &[(1, "PING\r\n")]),
    Workload::new("incr", "INCR", &[(1, "INCR cnt:{key}")])
        .after("SET cnt:{serial} 0", Effect::Stable),
    Workload::new("lpush", "LPUSH to one list", &[(1, "LPUSH mylist {value}")]),
    Workload::new("rpush", "RPUSH to one list", &[(1, FILL_LIST)]),
    Workload::new("lpop", "LPOP until a list is empty", &[(1, "LPOP mylist")])
        .after(FILL_LIST, Effect::Consumes),
    Workload::new("rpop", "RPOP until a list is empty", &[(1, "RPOP mylist")])
        .after(FILL_LIST, Effect::Consumes),
    Workload::new("lrange-100", "LRANGE of 100 elements", &[(1, "LRANGE mylist 0 99")])
        .after(FILL_LIST, Effect::Stable),
    Workload::new("lrange-300", "LRANGE of 300 elements", &[(1, "LRANGE mylist 0 299")])
        .after(FILL_LIST, Effect::Stable),
    Workload::new("lrange-500", "LRANGE of 500 elements", &[(1, "LRANGE mylist 0 499")])
        .after(FILL_LIST, Effect::Stable),
    Workload::new("lrange-600", "LRANGE of 600 elements", &[(1, "LRANGE mylist 0 599")])
        .after(FILL_LIST, Effect::Stable),
    Workload::new("sadd", "SADD to one set", &[(1, "SADD myset ele:{key}")]),
    Workload::new("spop", "SPOP until a set is empty", &[(1, "SPOP myset")])
        .after("SADD myset ele:{serial}", Effect::Consumes),
    Workload::new("hset", "HSET in one hash", &[(1, "HSET myhash ele:{key} {value}")]),
    Workload::new("zadd", "ZADD to one sorted set", &[(1, "ZADD myzset {key} ele:{same}")]),
    Workload::new("zpopmin", "ZPOPMIN until a sorted set is empty", &[(1, "ZPOPMIN myzset")])
        .after("ZADD myzset {serial} ele:{serial}", Effect::Consumes),
    Workload::new("xadd", "XADD to one stream", &[(1, "XADD mystream * field {value}")]),
    Workload::new("arget", "ARGET from one array", &[(1, "ARGET myarray {key}")])
        .after(FILL_ARRAY, Effect::Stable),
    Workload::new("arset", "ARSET in one array", &[(1, "ARSET myarray {key} {value}")])
        .after(FILL_ARRAY, Effect::Stable),
    Workload::new("arinsert", "ARINSERT to one array", &[(1, FILL_ARRAY)]),
    Workload::new("arring", "ARRING to rings of 8", &[(1, "ARRING ring:{key} 8 {value}")]),
    Workload::new("argetrange", "ARGETRANGE of 100 elements", &[(1, "ARGETRANGE myarray 0 99")])
        .after(FILL_ARRAY, Effect::Stable),
    Workload::new("arop", "The sum of 1,000 integers", &[(1, "AROP myarray 0 999 SUM")])
        .after("ARINSERT myarray 12345", Effect::Stable),
    Workload::new(
        "argrep",
        "A search of 1,000 elements",
        &[(1, "ARGREP myarray 0 999 RE a[0-9]+z")],
    )
    .after(FILL_ARRAY, Effect::Stable),
    Workload::new(
        "xadd-idmp",
        "XADD with IDMP",
        &[(1, "XADD mystream IDMP p {serial} * f {value}")],
    ),
    Workload::new(
        "xdelex",
        "XDELEX of each entry",
        &[(1, "XDELEX mystream ACKED IDS 1 1-{serial}")],
    )
    .after("XADD mystream 1-* field {value}", Effect::Consumes),
    Workload {
        subscribers: 20,
        ..Workload::new("pubsub", "PUBLISH to 20 subscribers", &[(1, "PUBLISH news {value}")])
    },
];
