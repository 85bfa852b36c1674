//! Lua source, and the data that Lua's libraries read.

use std::sync::Arc;

use pinion_engine::{Caller, Context, Errand, Host, Moment, Shared};
use pinion_persistence::commands::DATA_COMMANDS;
use pinion_resp::{OwnedRequest, Protocol, Reply, frame_len};

use crate::engine::{self, NOW_MS};
use crate::parts;

/// Results are gathered inside `pcall`, since Lua's own debug checks fail if it returns twenty.
const READ_EVERY_WAY: &str = "
    local format, data = ARGV[1], ARGV[2]
    local function try(f, ...) return select(2, pcall(function(...) return {f(...)} end, ...)) end
    local function encode(values) try(cjson.encode, values) try(cmsgpack.pack, values) end
    encode(try(cjson.decode, data))
    encode(try(cmsgpack.unpack, data))
    encode(try(cmsgpack.unpack_limit, data, #format % 3, #format))
    try(function() return struct.pack(format, struct.unpack(format, data)) end)
    try(struct.size, format)
    return cmsgpack.unpack(data)";

/// A host whose clock gains a second at each reading, and that kills a script once it is busy.
struct Killer {
    shared: Arc<Shared>,
    nanos: u64,
}

impl Host for Killer {
    fn nanos(&mut self) -> u64 {
        self.nanos += 1_000_000_000;
        self.nanos
    }

    fn script_is_busy(&mut self, _: &Caller, is_function: bool) -> Vec<Errand> {
        self.shared.scripts.kill(is_function).expect("the script has not written");
        Vec::new()
    }
}

/// Each request must get one whole reply.
fn run(requests: &[&[&[u8]]]) {
    let mut engine = engine::start();
    let shared = engine.with_context(|cx| Arc::clone(cx.shared()));
    let host = &mut Killer { shared, nanos: 0 };
    for words in requests {
        let (request, mut out) = (words.iter().collect::<OwnedRequest>(), Vec::new());
        let command = DATA_COMMANDS.resolve(request.as_request()).ok().expect("the command exists");
        let moment = Moment { now_ms: NOW_MS, ..Moment::default() };
        let shards = std::slice::from_mut(&mut engine.shard);
        let reply = &mut Reply::new(&mut out, Protocol::Resp3);
        let mut cx = Context::new(shards, &mut engine.outputs, host, moment);
        cx.execute(command, request.as_request(), None, reply);
        assert_eq!(frame_len(&out), Ok(Some(out.len())));
    }
}

/// The parts are a format for `struct`, and data for it, for `cjson` and for `cmsgpack`.
pub fn libraries(input: &[u8]) {
    let [format, data] = parts(input);
    run(&[&[b"EVAL_RO", READ_EVERY_WAY.as_bytes(), b"0", format, data]]);
}

/// The input is a script or a library. It may not write, since it could then not be killed.
pub fn source(input: &[u8]) {
    run(&[
        &[b"EVAL_RO", input, b"1", b"key", b"1", b"text"],
        &[b"FUNCTION", b"LOAD", input],
        &[b"FCALL_RO", b"f", b"1", b"key", b"1"],
    ]);
}
