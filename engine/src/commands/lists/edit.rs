//! Changing a list anywhere along its length.

use pinion_resp::Reply;

use super::{LIST, absolute_index, directed_count};
use crate::commands::support::{first_key, index_range};
use crate::types::List;
use crate::types::list::End;
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag};

pub const COMMANDS: &[Command] = &[LSET, LINSERT, LREM, LTRIM];

const LSET: Command = Command {
    name: "lset",
    syntax: "key index element",
    summary: "Replaces the element at an index of a list.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: lset,
    ..LIST
};

fn lset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, limits) = (args.key()?, cx.settings().into());
    let updated = cx.update(key, Event::list("lset"), |list: &mut List| {
        let index = absolute_index(args.integer()?, list.len());
        list.set(index.ok_or(Error::fixed("ERR index out of range"))?, args.bytes()?, limits);
        Ok(Change::Made(()))
    })?;
    updated.ok_or(Error::NO_SUCH_KEY)?;
    reply.ok();
    Ok(())
}

const LINSERT: Command = Command {
    name: "linsert",
    syntax: "key BEFORE | AFTER pivot element",
    summary: "Adds an element next to the first one that equals a pivot.",
    arity: Arity::Exactly(5),
    keys: &[first_key(Access::Insert)],
    run: linsert,
    ..LSET
};

fn linsert(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let shift = args.choice(&[("BEFORE", 0), ("AFTER", 1)]).ok_or(Error::SYNTAX)?;
    let (pivot, element, limits) = (args.bytes()?, args.bytes()?, cx.settings().into());
    let len = cx.update(key, Event::list("linsert"), |list: &mut List| {
        let Some(index) = list.indexes_of(pivot, End::Front, usize::MAX).next() else {
            return Ok(Change::None(-1));
        };
        list.insert(index + shift, element, limits);
        Ok(Change::Made(list.len() as i64))
    })?;
    reply.integer(len.unwrap_or(0));
    Ok(())
}

const LREM: Command = Command {
    name: "lrem",
    syntax: "key count element",
    summary: "Removes occurrences of an element from a list.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write],
    run: lrem,
    ..LIST
};

fn lrem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, (end, count), element) = (args.key()?, directed_count(&mut args)?, args.bytes()?);
    let removed = cx.update(key, Event::list("lrem"), |list: &mut List| {
        let removed = list.remove_equal(element, end, if count == 0 { usize::MAX } else { count });
        Ok(Change::of_elements(removed, removed))
    })?;
    reply.count(removed.unwrap_or(0));
    Ok(())
}

const LTRIM: Command = Command {
    name: "ltrim",
    syntax: "key start stop",
    summary: "Keeps only the elements of a list between two indexes.",
    run: ltrim,
    ..LREM
};

/// Counts as a change even if it removes nothing, as in Redis.
fn ltrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, start, stop) = (args.key()?, args.integer()?, args.integer()?);
    cx.update(key, Event::list("ltrim"), |list: &mut List| {
        let kept = index_range(start, stop, list.len());
        let removed = list.len() - kept.len();
        list.remove(End::Back, list.len() - kept.end);
        list.remove(End::Front, kept.start);
        Ok(Change::Counted(removed, ()))
    })?;
    reply.ok();
    Ok(())
}
