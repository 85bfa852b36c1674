//! Commands for whole databases, and the clock.

use pinion_resp::Reply;

use crate::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[DBSIZE, FLUSHDB, FLUSHALL, SWAPDB, SELECT, TIME];

/// Reads the number of a database that exists.
pub fn database_argument(cx: &Context, args: &mut Args) -> Result<usize, Error> {
    let number = args.integer()?;
    if i32::try_from(number).is_err() {
        return Err(Error::not_between(i32::MIN.into(), i32::MAX.into()));
    }
    cx.database_number(number)
}

pub fn refuse_in_cluster(cx: &Context, command: &str) -> CommandResult {
    match cx.settings().in_cluster {
        true => Err(Error::new(format_args!("{command} is not allowed in cluster mode"))),
        false => Ok(()),
    }
}

const DBSIZE: Command = Command {
    name: "dbsize",
    summary: "Returns the number of keys in the selected database.",
    also_in: &[Group::Generic],
    arity: Arity::Exactly(1),
    flags: &[Flag::ReadOnly, Flag::Fast, Flag::AllShards],
    run: dbsize,
    ..Command::BASE
};

fn dbsize(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.count(super::listing::key_count(cx));
    Ok(())
}

const FLUSHDB: Command = Command {
    name: "flushdb",
    syntax: "[ASYNC | SYNC]",
    summary: "Deletes every key of the selected database.",
    also_in: &[Group::Generic],
    flags: &[Flag::Write, Flag::Dangerous, Flag::AllShards],
    run: |cx, args, reply| flush(cx, args, reply, Some(cx.caller.db)),
    ..Command::BASE
};

const FLUSHALL: Command = Command {
    name: "flushall",
    summary: "Deletes every key of every database.",
    run: |cx, args, reply| flush(cx, args, reply, None),
    ..FLUSHDB
};

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply, db: Option<usize>) -> CommandResult {
    let free_now = args.choice(&[("SYNC", true), ("ASYNC", false)]).unwrap_or(false);
    args.finish()?;
    cx.flush(db, free_now);
    reply.ok();
    Ok(())
}

const SWAPDB: Command = Command {
    name: "swapdb",
    syntax: "index1 index2",
    summary: "Exchanges the keys of two databases.",
    arity: Arity::Exactly(3),
    flags: &[Flag::Write, Flag::Fast, Flag::Dangerous, Flag::AllShards],
    run: swapdb,
    ..FLUSHDB
};

fn swapdb(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    refuse_in_cluster(cx, "SWAPDB")?;
    let range = i64::from(i32::MIN)..=i64::from(i32::MAX);
    let first = args.integer_in(range.clone(), Error::fixed("ERR invalid first DB index"))?;
    let second = args.integer_in(range, Error::fixed("ERR invalid second DB index"))?;
    cx.swap_databases(cx.database_number(first)?, cx.database_number(second)?);
    reply.ok();
    Ok(())
}

const SELECT: Command = Command {
    name: "select",
    syntax: "index",
    summary: "Chooses the database that the connection's commands use.",
    group: Group::Connection,
    arity: Arity::Exactly(2),
    flags: &[Flag::Loading, Flag::Stale, Flag::Fast, Flag::Session],
    run: select,
    ..Command::BASE
};

fn select(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.clone().integer()? != 0 {
        refuse_in_cluster(cx, "SELECT")?;
    }
    cx.caller.db = database_argument(cx, &mut args)?;
    reply.ok();
    Ok(())
}

const TIME: Command = Command {
    name: "time",
    summary: "Returns the Unix time in seconds and microseconds.",
    arity: Arity::Exactly(1),
    // The time moves on only where every shard agrees on it.
    flags: &[Flag::Loading, Flag::Stale, Flag::Fast, Flag::AllShards],
    run: time,
    ..Command::BASE
};

fn time(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.array(2);
    reply.bulk_integer(cx.now_ms() / 1000);
    reply.bulk_integer(cx.now_ms() % 1000 * 1000 + i64::from(cx.moment.micros));
    Ok(())
}
