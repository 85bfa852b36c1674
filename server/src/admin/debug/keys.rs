//! The DEBUG subcommands that make keys and look at them.

use pinion_engine::keyspace::shard_of;

use pinion_engine::{Args, CommandResult, Context, Deadline, Entry, Error, Event, Key};
use pinion_persistence::rdb::{Format, payload};
use pinion_resp::Reply;

use crate::runtime::{DebugCommand, Epoch, RuntimeContext};

/// What a DUMP payload has around the value: a type, a version and a checksum.
const PAYLOAD_FRAME_BYTES: usize = 1 + 2 + 8;
/// Redis's LRU clock counts seconds in 24 bits.
const LRU_CLOCK_PERIOD: i64 = 1 << 24;

/// A key as it is stored, even if it has expired. Needs every shard.
pub fn stored<'a>(cx: &'a Context, key: Key) -> Option<&'a Entry> {
    let shard = &cx.shards()[shard_of(key.name, cx.shards().len())];
    shard.databases()[cx.caller.db].entries().get(key.hash, key.name)
}

pub const OBJECT: DebugCommand = DebugCommand {
    name: "OBJECT",
    syntax: "key",
    summary: "Describes how a key is stored, even one that has expired and is not yet deleted.",
    arguments: 1..=1,
    run: object,
};

fn object(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let entry = stored(cx, args.key()?).ok_or(Error::NO_SUCH_KEY)?;
    let serialized_len = payload::dump(entry, Format::default()).len() - PAYLOAD_FRAME_BYTES;
    let idle_seconds = entry.recency().idle_seconds(cx.now_ms()) as i64;
    reply.simple(format!(
        "Value at:{:p} refcount:1 encoding:{} serializedlength:{serialized_len} lru:{} \
         lru_seconds_idle:{idle_seconds}",
        entry.name().as_ptr(),
        entry.encoding(),
        (cx.now_ms() / 1000 - idle_seconds) % LRU_CLOCK_PERIOD,
    ));
    Ok(())
}

pub const POPULATE: DebugCommand = DebugCommand {
    name: "POPULATE",
    syntax: "count [prefix [size]]",
    summary: "Creates the strings `key:0`, `key:1` and so on, where they do not exist.",
    arguments: 1..=3,
    run: populate,
};

/// Unlike Redis it records its writes, so that the log and replicas still agree with the data.
fn populate(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (count, prefix) = (args.amount()?, args.next().unwrap_or(b"key"));
    let size = if args.is_done() { 0 } else { args.amount()? };
    if size > cx.settings().max_string_len {
        return Err(Error::OUT_OF_RANGE);
    }
    if cx.rules().loading {
        return Err(Error::fixed("LOADING Redis is loading the dataset in memory"));
    }
    for number in 0..count {
        let name = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        if size > 0 {
            value.resize(size, 0);
        }
        let key = Key::new(&name);
        if cx.peek(key).is_none() {
            cx.set_text(key, &value, Deadline::Never, Event::SILENT);
            cx.effect(&[b"SET", &name, &value]);
        }
    }
    reply.ok();
    Ok(())
}
