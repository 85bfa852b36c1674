//! The engine on one shard and one thread, for offline tools and for tests.

use std::sync::LazyLock;

use pinion_resp::{Reply, Request, Value, split_words};

use crate::{Caller, Context, Host, Moment, Outputs, Registry, Settings, Shard, Shared, commands};

static COMMANDS: LazyLock<Registry> = LazyLock::new(|| Registry::new(commands::all()));

struct NoClients;

impl Host for NoClients {}

/// Runs the engine's commands one at a time, at a time that its owner sets.
pub struct Standalone {
    pub shard: Box<Shard>,
    /// What the latest command produced.
    pub outputs: Outputs,
    pub caller: Caller,
    pub now_ms: i64,
}

impl Standalone {
    pub fn new(database_count: usize, settings: Settings, now_ms: i64) -> Self {
        Self::on(Shard::new(0, Shared::new(&COMMANDS, 1, database_count), settings, 0), now_ms)
    }

    /// `shard` must be the only one.
    pub fn on(shard: Shard, now_ms: i64) -> Self {
        Self { shard: Box::new(shard), outputs: Outputs::default(), caller: Caller::SERVER, now_ms }
    }

    pub fn with_context<R>(&mut self, action: impl FnOnce(&mut Context) -> R) -> R {
        self.outputs.clear();
        let (shards, host) = (std::slice::from_mut(&mut self.shard), &mut NoClients);
        let moment = Moment { now_ms: self.now_ms, ..Moment::default() };
        let mut cx = Context::new(shards, &mut self.outputs, host, moment);
        cx.caller = self.caller;
        let result = action(&mut cx);
        self.caller = cx.caller;
        result
    }

    /// Appends the reply to `out`, and returns whether the request succeeded.
    pub fn execute(&mut self, request: Request, out: &mut Vec<u8>) -> bool {
        self.with_context(|cx| {
            let reply = &mut Reply::new(out, cx.caller.protocol);
            let succeeded = match cx.commands().resolve_as(cx.caller.flags, request) {
                Ok(command) => cx.execute(command, request, None, reply),
                Err(rejection) => {
                    cx.reject(rejection.command, &rejection.error, reply);
                    false
                }
            };
            cx.serve_waiters();
            succeeded
        })
    }

    /// Runs an inline command that does not block, and returns its reply on one line.
    pub fn run(&mut self, line: &str) -> String {
        let (request, mut out) =
            (split_words(line.as_bytes()).expect("balanced quotes"), Vec::new());
        self.execute(request.as_request(), &mut out);
        let (reply, len) = Value::parse(&out).expect("a valid reply").expect("a whole reply");
        assert_eq!(len, out.len(), "one reply");
        reply.to_string()
    }
}
