//! Moving an element from one list to another.

use pinion_resp::Reply;

use super::pop::wait_for_list;
use super::{ENDS, LIST, pop_event, push_event};
use crate::commands::support::first_key;
use crate::types::List;
use crate::types::list::End;
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Flag, Key, Keys};

pub const COMMANDS: &[Command] = &[LMOVE, RPOPLPUSH, BLMOVE, BRPOPLPUSH];

const LMOVE: Command = Command {
    name: "lmove",
    syntax: "source destination LEFT | RIGHT LEFT | RIGHT",
    summary: "Moves an element from an end of one list to an end of another, and returns it.",
    arity: Arity::Exactly(5),
    keys: &[first_key(Access::Pop), Keys::One { position: 2, access: Access::Insert }],
    flags: &[Flag::Write, Flag::DenyOom],
    run: lmove,
    ..LIST
};

const RPOPLPUSH: Command = Command {
    name: "rpoplpush",
    syntax: "source destination",
    summary: "Moves the tail of one list to the head of another, and returns it.",
    arity: Arity::Exactly(3),
    ..LMOVE
};

fn lmove(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !Move::parse(&mut args)?.perform(cx, reply)? {
        reply.null();
    }
    Ok(())
}

const BLMOVE: Command = Command {
    name: "blmove",
    syntax: "source destination LEFT | RIGHT LEFT | RIGHT timeout",
    summary: "Moves an element between lists and returns it, waiting for one if need be.",
    arity: Arity::Exactly(6),
    flags: &[Flag::Write, Flag::DenyOom, Flag::Blocking],
    run: blmove,
    ..LMOVE
};

const BRPOPLPUSH: Command = Command {
    name: "brpoplpush",
    syntax: "source destination timeout",
    summary: "Moves the tail of one list to the head of another, waiting for it if need be.",
    arity: Arity::Exactly(4),
    ..BLMOVE
};

fn blmove(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let step = Move::parse(&mut args)?;
    let deadline_ms = args.timeout_seconds(cx.now_ms())?;
    if step.perform(cx, reply)? {
        let side = |end| if end == End::Front { &b"LEFT"[..] } else { b"RIGHT" };
        let Move { source, destination, from, to } = step;
        cx.effect(&[b"LMOVE", source.name, destination.name, side(from), side(to)]);
    } else if cx.caller.may_block() {
        wait_for_list(cx, &args, &[step.source], deadline_ms);
    } else {
        reply.null();
    }
    Ok(())
}

struct Move<'a> {
    source: Key<'a>,
    destination: Key<'a>,
    from: End,
    to: End,
}

impl<'a> Move<'a> {
    /// The older commands name no ends: at most a timeout follows their keys.
    fn parse(args: &mut Args<'a>) -> Result<Self, Error> {
        let (source, destination) = (args.key()?, args.key()?);
        let (from, to) = match args.len() {
            ..2 => (End::Back, End::Front),
            _ => args.choice(ENDS).zip(args.choice(ENDS)).ok_or(Error::SYNTAX)?,
        };
        Ok(Self { source, destination, from, to })
    }

    /// Replies with the element, if the source exists, and returns whether it does. The push comes
    /// first, since it may fail, and so that a list that is rotated is never empty.
    fn perform(&self, cx: &mut Context, reply: &mut Reply) -> Result<bool, Error> {
        let source = cx.read::<List>(self.source)?;
        let Some(element) = source.and_then(|list| list.peek(self.from)) else { return Ok(false) };
        let (element, limits) = (element.to_vec(), cx.settings().into());
        cx.upsert(self.destination, push_event(self.to), |list: &mut List| {
            list.push(self.to, &element, limits);
            Ok(Change::Made(()))
        })?;
        cx.update(self.source, pop_event(self.from), |list: &mut List| {
            list.remove(self.from, 1);
            Ok(Change::Made(()))
        })?;
        cx.recount_change(self.source, 0);
        reply.bulk(element);
        Ok(true)
    }
}
