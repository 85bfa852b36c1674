//! Copying a filter in chunks. The iterator after the header is 1, and after a chunk of bits it is
//! one more than the offset of the chunk's end.

use pinion_resp::Reply;

use super::NOT_FOUND;
use super::read::EXISTS;
use crate::commands::support::first_key;
use crate::types::bloom::{BadChunk, Bloom};
use crate::types::sketch::{MAX_TRANSFER_LEN, check_headroom};
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag};

pub const COMMANDS: &[Command] = &[SCANDUMP, LOADCHUNK];

const BAD_DATA: Error = Error::fixed("ERR received bad data");

const SCANDUMP: Command = Command {
    name: "bf.scandump",
    syntax: "key iterator",
    summary: "Returns the next chunk of a Bloom filter, for BF.LOADCHUNK.",
    run: scandump,
    ..EXISTS
};

fn scandump(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let filter: &Bloom = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    let iterator = args.integer_in(.., Error::fixed("Second argument must be numeric"))?;
    let (next, chunk) = match iterator {
        ..0 => (0, Vec::new()),
        0 => (1, filter.header()),
        _ => {
            let chunk = filter.chunk(iterator as usize - 1, MAX_TRANSFER_LEN);
            (if chunk.is_empty() { 0 } else { iterator + chunk.len() as i64 }, chunk)
        }
    };
    reply.array(2);
    reply.integer(next);
    reply.bulk(chunk);
    Ok(())
}

const LOADCHUNK: Command = Command {
    name: "bf.loadchunk",
    syntax: "key iterator data",
    summary: "Restores a chunk of a Bloom filter from BF.SCANDUMP.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: loadchunk,
    ..EXISTS
};

fn loadchunk(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let iterator = args.integer_in(.., Error::fixed("ERR Second argument must be numeric"))?;
    let data = args.bytes()?;
    if iterator == 1 && cx.peek(key).is_none() {
        let filter = Bloom::from_header(data).ok_or(BAD_DATA)?;
        check_headroom(cx, filter.byte_len())?;
        cx.store(key, filter, Event::SILENT);
    } else {
        let offset = usize::try_from(iterator).ok().and_then(|end| end.checked_sub(data.len() + 1));
        let load = |filter: &mut Bloom| {
            filter.load_chunk(offset.ok_or(BAD_DATA)?, data).map(Change::Made).map_err(chunk_error)
        };
        cx.update(key, Event::SILENT, load)?.ok_or(NOT_FOUND)?;
    }
    reply.ok();
    Ok(())
}

fn chunk_error(problem: BadChunk) -> Error {
    Error::fixed(match problem {
        BadChunk::StartsOutside => "ERR invalid offset - no link found",
        BadChunk::CrossesLayers => "ERR invalid chunk - Too big for current filter",
    })
}
