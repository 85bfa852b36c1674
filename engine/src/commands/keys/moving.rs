//! Giving a value another name or another database.

use pinion_resp::Reply;

use super::databases::{database_argument, refuse_in_cluster};
use crate::commands::support::first_key;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Group, Key, Keys,
};

pub const COMMANDS: &[Command] = &[RENAME, RENAMENX, COPY, MOVE];

const SAME_KEY: Error = Error::fixed("ERR source and destination objects are the same");

const RENAME: Command = Command {
    name: "rename",
    syntax: "key newkey",
    summary: "Renames a key, replacing any key of the new name.",
    group: Group::Generic,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Pop), Keys::One { position: 2, access: Access::Overwrite }],
    flags: &[Flag::Write],
    run: rename,
    ..Command::BASE
};

fn rename(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (source, target) = (args.key()?, args.key()?);
    cx.lookup(source).ok_or(Error::NO_SUCH_KEY)?;
    if source != target {
        rename_key(cx, source, target);
    }
    reply.ok();
    Ok(())
}

const RENAMENX: Command = Command {
    name: "renamenx",
    summary: "Renames a key unless the new name is taken.",
    keys: &[first_key(Access::Pop), Keys::One { position: 2, access: Access::Create }],
    flags: &[Flag::Write, Flag::Fast],
    run: renamenx,
    ..RENAME
};

fn renamenx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (source, target) = (args.key()?, args.key()?);
    cx.lookup(source).ok_or(Error::NO_SUCH_KEY)?;
    let free = cx.lookup(target).is_none();
    if free {
        rename_key(cx, source, target);
    }
    reply.flag(free);
    Ok(())
}

fn rename_key(cx: &mut Context, source: Key, target: Key) {
    let entry = cx.take(source, Event::SILENT).expect("the source was just found");
    cx.recount_change(source, 0);
    cx.put_and(target, entry.renamed(target.name), |cx| {
        cx.notify(Event::generic("rename_from"), source);
        cx.notify(Event::generic("rename_to"), target);
    });
}

const COPY: Command = Command {
    name: "copy",
    syntax: "source destination [DB index] [REPLACE]",
    summary: "Copies a key's value and deadline to another key.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Read), Keys::One { position: 2, access: Access::Overwrite }],
    flags: &[Flag::Write, Flag::DenyOom],
    run: copy,
    ..RENAME
};

fn copy(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (source, target) = (args.key()?, args.key()?);
    let (mut db, mut replace) = (cx.caller.db, false);
    while !args.is_done() {
        if args.keyword("REPLACE") {
            replace = true;
        } else if args.keyword("DB") {
            db = database_argument(cx, &mut args)?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    if source == target && db == cx.caller.db {
        return Err(SAME_KEY);
    }
    cx.count_read(source);
    let copies = cx.lookup(source).is_some()
        && (replace || cx.in_database(db, |cx| cx.lookup(target).is_none()));
    if copies {
        let mut entry = cx.peek(source).expect("the source was just found").copied(target.name);
        entry.set_recency(cx.new_recency());
        cx.in_database(db, |cx| cx.put(target, entry, Event::generic("copy_to")));
    }
    reply.flag(copies);
    Ok(())
}

const MOVE: Command = Command {
    name: "move",
    syntax: "key index",
    summary: "Moves a key to another database, unless its name is taken there.",
    keys: &[first_key(Access::ReadWrite)],
    run: move_key,
    ..RENAMENX
};

fn move_key(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    refuse_in_cluster(cx, "MOVE")?;
    let (key, db) = (args.key()?, database_argument(cx, &mut args)?);
    if db == cx.caller.db {
        return Err(SAME_KEY);
    }
    let moves = cx.lookup(key).is_some() && cx.in_database(db, |cx| cx.lookup(key).is_none());
    if moves {
        let entry = cx.take(key, Event::SILENT).expect("the key was just found");
        cx.recount_change(key, 0);
        cx.in_database(db, |cx| cx.put(key, entry, Event::SILENT));
        cx.notify(Event::generic("move_from"), key);
        cx.in_database(db, |cx| cx.notify(Event::generic("move_to"), key));
    }
    reply.flag(moves);
    Ok(())
}
