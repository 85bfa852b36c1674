//! Reading and writing one bit.

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use crate::commands::support::first_key;
use crate::types::{Text, TextRef};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group,
};

pub const COMMANDS: &[Command] = &[GETBIT, SETBIT];

pub const SETBIT_EVENT: Event = Event::string("setbit");

/// Reads a count of `unit_bits` as the offset of a bit that a string could hold.
pub fn bit_offset(cx: &Context, word: &[u8], unit_bits: usize) -> Result<usize, Error> {
    parse_i64(word)
        .and_then(|count| usize::try_from(count).ok()?.checked_mul(unit_bits))
        .filter(|offset| offset / 8 < cx.max_string_len())
        .ok_or(Error::fixed("ERR bit offset is not an integer or out of range"))
}

fn mask(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

fn is_set(text: TextRef, offset: usize) -> bool {
    text.byte(offset / 8) & mask(offset) != 0
}

const GETBIT: Command = Command {
    name: "getbit",
    syntax: "key offset",
    summary: "Returns one bit of a string. Bits past its end are 0.",
    group: Group::Bitmap,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: getbit,
    ..Command::BASE
};

fn getbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, offset) = (args.key()?, bit_offset(cx, args.bytes()?, 1)?);
    reply.flag(is_set(cx.text(key)?.unwrap_or_default(), offset));
    Ok(())
}

const SETBIT: Command = Command {
    name: "setbit",
    syntax: "key offset 0|1",
    summary: "Sets one bit of a string, which grows to hold it, and returns the old bit.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::ReadWrite)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: setbit,
    ..GETBIT
};

fn setbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, offset) = (args.key()?, bit_offset(cx, args.bytes()?, 1)?);
    let new = args.choice(&[("0", false), ("1", true)]);
    let new = new.ok_or(Error::fixed("ERR bit is not an integer or out of range"))?;
    cx.check_padding(key, offset / 8 + 1)?;
    let old = cx.upsert(key, SETBIT_EVENT, |text: &mut Text| {
        let (index, old) = (offset / 8, is_set(text.view(), offset));
        let changes = old != new || index >= text.len();
        if changes {
            let flipped = mask(offset) * u8::from(old != new);
            text.write(index, &[text.view().byte(index) ^ flipped]);
        }
        Ok(Change::when(changes, old))
    })?;
    reply.flag(old);
    Ok(())
}
