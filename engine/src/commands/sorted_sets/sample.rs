//! Reading members in no particular order: at random, or by a scan.

use either::Either;
use pinion_resp::Reply;
use pinion_resp::number::{format_f64, write_general_float};

use super::{Layout, READER};
use crate::commands::picks::PickedReply;
use crate::commands::support::{Picks, reply_scan};
use crate::types::sorted_set::Direction;
use crate::types::{Kind, SortedSet};
use crate::{Args, Arity, Command, CommandResult, Context, Error};

pub const COMMANDS: &[Command] = &[ZRANDMEMBER, ZSCAN];

const ZRANDMEMBER: Command = Command {
    name: "zrandmember",
    syntax: "key [count [WITHSCORES]]",
    summary: "Returns random members, which may repeat if the count is negative.",
    arity: Arity::AtLeast(2),
    run: zrandmember,
    ..READER
};

fn zrandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, rng) = (args.key()?, &mut cx.rng());
    if args.is_done() {
        match cx.read::<SortedSet>(key)? {
            Some(set) => set.pick(Picks::Distinct(1), rng, |element| reply.bulk(element.member)),
            None => reply.null(),
        }
        return Ok(());
    }
    let (picks, with_scores) = (args.picks()?, args.keyword("WITHSCORES"));
    args.finish()?;
    if with_scores && matches!(picks, Picks::Distinct(count) if count > i64::MAX as usize / 2) {
        return Err(Error::OUT_OF_RANGE);
    }
    let layout = Layout::of(with_scores, reply);
    match (cx.read::<SortedSet>(key)?, picks) {
        (None, _) => reply.array(0),
        (Some(set), Picks::Distinct(count)) if count >= set.len() => {
            layout.write(reply, set.range(0..set.len(), Direction::Falling));
        }
        (Some(set), _) => {
            PickedReply::write(reply, picks, set.len(), layout.width(), |picks, picked| {
                set.pick(picks, rng, |element| {
                    picked.add(|out| layout.write_element(out, element))
                });
            })?;
        }
    }
    Ok(())
}

const ZSCAN: Command = Command {
    name: "zscan",
    syntax: "key cursor [MATCH pattern] [COUNT count] [NOSCORES]",
    summary: "Walks the members and scores of a sorted set, a few in each call.",
    arity: Arity::AtLeast(3),
    run: zscan,
    ..READER
};

fn zscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, cursor) = (args.key()?, args.cursor()?);
    let (mut next_cursor, mut items) = (0, Vec::new());
    if let Some(set) = cx.read::<SortedSet>(key)? {
        let options = args.scan_options(Some(Kind::SortedSet))?;
        next_cursor = set.scan(cursor, options.count, |element| {
            if options.matches(&element.member) {
                items.push(Either::Left(element.member));
                items.extend(
                    (!options.names_only).then(|| Either::Right(score_text(set, element.score))),
                );
            }
        });
    }
    reply_scan(reply, next_cursor, &items);
    Ok(())
}

/// Redis's scan of a large set prints a score as C's `%.17g` does, unlike its other commands.
fn score_text(set: &SortedSet, score: f64) -> Vec<u8> {
    if set.is_packed() {
        return format_f64(score).as_ref().to_vec();
    }
    let mut text = Vec::new();
    write_general_float(&mut text, score, 17);
    text
}
