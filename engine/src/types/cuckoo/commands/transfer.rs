//! Copying a filter in chunks. The iterator after the header is 1, and after a chunk of slots it is
//! one more than the offset of the chunk's end. No chunk lies in two layers.

use pinion_resp::Reply;

use super::read::EXISTS;
use super::{EXISTS_ALREADY, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::cuckoo::{Cuckoo, Filter};
use crate::types::sketch::{MAX_TRANSFER_LEN, check_headroom};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Key,
};

pub const COMMANDS: &[Command] = &[SCANDUMP, LOADCHUNK];

const BAD_POSITION: Error = Error::fixed("Invalid position");

/// How many slots there are from one to the end of its layer.
fn room_from(filter: &Filter, slot: usize) -> Option<usize> {
    filter.layers().map(|layer| layer.slots().end).find(|&end| end > slot).map(|end| end - slot)
}

const SCANDUMP: Command = Command {
    name: "cf.scandump",
    syntax: "key iterator",
    summary: "Returns the next chunk of a cuckoo filter, for CF.LOADCHUNK.",
    run: scandump,
    ..EXISTS
};

fn scandump(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let iterator = args.integer_in(0.., BAD_POSITION)? as usize;
    let Cuckoo(filter) = cx.read(key)?.ok_or(NOT_FOUND)?;
    let chunk = match iterator.checked_sub(1) {
        _ if filter.item_count == 0 => None,
        None => Some((1, filter.header())),
        Some(start) => room_from(filter, start).map(|room| {
            let end = start + room.min(MAX_TRANSFER_LEN);
            (end + 1, filter.slots.read(start..end).collect::<Vec<_>>().concat())
        }),
    };
    let (next, chunk) = chunk.unzip();
    reply.array(2);
    reply.count(next.unwrap_or(0));
    reply.bulk_or_null(chunk);
    Ok(())
}

const LOADCHUNK: Command = Command {
    name: "cf.loadchunk",
    syntax: "key iterator data",
    summary: "Restores a chunk of a cuckoo filter from CF.SCANDUMP.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: loadchunk,
    ..EXISTS
};

fn loadchunk(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let iterator = args.integer_in(.., BAD_POSITION)?;
    let data = args.bytes()?;
    match iterator {
        0 => return Err(BAD_POSITION),
        1 => load_header(cx, key, data)?,
        _ => load_slots(cx, key, iterator, data)?,
    }
    reply.ok();
    Ok(())
}

fn load_header(cx: &mut Context, key: Key, data: &[u8]) -> CommandResult {
    if cx.read::<Cuckoo>(key)?.is_some() {
        return Err(EXISTS_ALREADY);
    }
    let header = data.try_into().or(Err(Error::fixed("Invalid header")))?;
    let filter = Filter::from_header(header).ok_or(Error::fixed("Couldn't create filter!"))?;
    check_headroom(cx, filter.slots.len())?;
    cx.store(key, Cuckoo(Box::new(filter)), Event::SILENT);
    Ok(())
}

fn load_slots(cx: &mut Context, key: Key, iterator: i64, data: &[u8]) -> CommandResult {
    let start = usize::try_from(iterator).ok().and_then(|end| end.checked_sub(data.len() + 1));
    let loaded = cx.update(key, Event::SILENT, |Cuckoo(filter)| {
        let fits =
            |&start: &usize| !data.is_empty() && room_from(filter, start) >= Some(data.len());
        let start = start.filter(fits).ok_or(Error::fixed("Couldn't load chunk!"))?;
        filter.slots.write(start, data);
        Ok(Change::Made(()))
    });
    loaded?.ok_or(NOT_FOUND)
}
