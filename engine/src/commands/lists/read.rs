//! Reading lists.

use pinion_resp::Reply;

use super::{LIST, absolute_index, directed_count};
use crate::commands::support::{first_key, index_range};
use crate::types::List;
use crate::types::list::End;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] = &[LLEN, LINDEX, LRANGE, LPOS];

const ZERO_RANK: Error = Error::fixed(
    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
     or use negative to start from the end of the list",
);

const LLEN: Command = Command {
    name: "llen",
    syntax: "key",
    summary: "Returns the length of a list.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Inspect)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: llen,
    ..LIST
};

fn llen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.read(args.key()?)?.map_or(0, List::len));
    Ok(())
}

const LINDEX: Command = Command {
    name: "lindex",
    syntax: "key index",
    summary: "Returns the element at an index of a list.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: lindex,
    ..LIST
};

fn lindex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if let Some(list) = cx.read::<List>(args.key()?)?
        && let Some(index) = absolute_index(args.integer()?, list.len())
    {
        list.stored(index..index + 1).for_each(|element| element.reply(reply));
    } else {
        reply.null();
    }
    Ok(())
}

const LRANGE: Command = Command {
    name: "lrange",
    syntax: "key start stop",
    summary: "Returns the elements of a list between two indexes.",
    arity: Arity::Exactly(4),
    run: lrange,
    ..LINDEX
};

fn lrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, start, stop) = (args.key()?, args.integer()?, args.integer()?);
    let list = cx.read(key)?;
    let indexes = index_range(start, stop, list.map_or(0, List::len));
    reply.array(indexes.len());
    if let Some(list) = list {
        list.stored(indexes).for_each(|element| element.reply(reply));
    }
    Ok(())
}

const LPOS: Command = Command {
    name: "lpos",
    syntax: "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
    summary: "Returns the indexes at which a list holds an element.",
    arity: Arity::AtLeast(3),
    run: lpos,
    ..LINDEX
};

fn lpos(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, element, search) = (args.key()?, args.bytes()?, Search::parse(args)?);
    let indexes = cx.read(key)?.map_or_else(Vec::new, |list| search.indexes(list, element));
    match (search.count, indexes.first()) {
        (None, None) => reply.null(),
        (None, Some(&index)) => reply.count(index),
        (Some(_), _) => {
            reply.array(indexes.len());
            indexes.into_iter().for_each(|index| reply.count(index));
        }
    }
    Ok(())
}

/// The options of LPOS.
struct Search {
    from: End,
    rank: usize,
    count: Option<usize>,
    max_compared: usize,
}

impl Search {
    fn parse(mut args: Args) -> Result<Self, Error> {
        let limit = |args: &mut Args, error| {
            let limit = args.integer_in(0.., Error::fixed(error))?;
            Ok::<_, Error>(if limit == 0 { usize::MAX } else { limit as usize })
        };
        let mut search = Self { from: End::Front, rank: 1, count: None, max_compared: usize::MAX };
        while !args.is_done() {
            if args.keyword("RANK") {
                (search.from, search.rank) = directed_count(&mut args)?;
                if search.rank == 0 {
                    return Err(ZERO_RANK);
                }
            } else if args.keyword("COUNT") {
                search.count = Some(limit(&mut args, "ERR COUNT can't be negative")?);
            } else if args.keyword("MAXLEN") {
                search.max_compared = limit(&mut args, "ERR MAXLEN can't be negative")?;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(search)
    }

    fn indexes(&self, list: &List, element: &[u8]) -> Vec<usize> {
        let matches = list.indexes_of(element, self.from, self.max_compared);
        matches.skip(self.rank - 1).take(self.count.unwrap_or(1)).collect()
    }
}
