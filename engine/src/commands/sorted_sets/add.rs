//! Adding members and changing scores.

use pinion_resp::Reply;

use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Element;
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group, Key,
};

pub const COMMANDS: &[Command] = &[ZADD, ZINCRBY];

bitflags::bitflags! {
    /// The options of ZADD.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Options: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const CH = 1 << 2;
        const GT = 1 << 3;
        const LT = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Options {
    /// Takes the leading arguments that are among `allowed`.
    pub fn parse(args: &mut Args, allowed: Self) -> Self {
        let mut options = Self::empty();
        while args.peek().and_then(<[u8]>::first).is_some_and(u8::is_ascii_alphabetic)
            && let Some((_, option)) = allowed.iter_names().find(|(name, _)| args.keyword(name))
        {
            options |= option;
        }
        options
    }

    fn check(self, element_count: usize) -> Result<(), Error> {
        let text = if self.contains(Self::NX | Self::XX) {
            "ERR XX and NX options at the same time are not compatible"
        } else if (self & (Self::NX | Self::GT | Self::LT)).bits().count_ones() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.contains(Self::INCR) && element_count > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        };
        Err(Error::fixed(text))
    }

    /// The score that a member is to have, which may be NaN, or `None` if an option forbids it.
    #[inline]
    fn score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.contains(Self::XX)).then_some(given) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let forbidden = self.contains(Self::NX)
            || self.contains(Self::GT) && new <= old
            || self.contains(Self::LT) && new >= old;
        (!forbidden).then_some(new)
    }
}

const ZADD: Command = Command {
    name: "zadd",
    syntax: "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
    summary: "Adds members to a sorted set, or changes their scores.",
    group: Group::SortedSet,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: |cx, args, reply| zadd(cx, args, reply, Options::empty()),
    ..Command::BASE
};

const ZINCRBY: Command = Command {
    name: "zincrby",
    syntax: "key increment member",
    summary: "Adds to a member's score. A missing member starts at zero.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::ReadWrite)],
    run: |cx, args, reply| zadd(cx, args, reply, Options::INCR),
    ..ZADD
};

fn zadd(cx: &mut Context, mut args: Args, reply: &mut Reply, implied: Options) -> CommandResult {
    let key = args.key()?;
    let options = implied | Options::parse(&mut args, Options::all());
    if args.is_done() || !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let count = args.len() / 2;
    options.check(count)?;
    let (request, first) = (args.request(), args.next_position());
    let mut element = || Ok(Element { score: args.float()?, member: args.bytes()?.into() });
    if count == 1 {
        add(cx, key, options, &[element()?], reply)?;
    } else {
        let elements: Result<Vec<_>, Error> = (0..count).map(|_| element()).collect();
        add(cx, key, options, &elements?, reply)?;
    }
    super::portable_effect(cx, &args, (first..request.len()).step_by(2));
    Ok(())
}

/// Does what ZADD does once its arguments are checked.
pub fn add(
    cx: &mut Context,
    key: Key,
    options: Options,
    elements: &[Element],
    reply: &mut Reply,
) -> CommandResult {
    let (limits, increments) = (cx.settings().sorted_set, options.contains(Options::INCR));
    let event = Event::sorted_set(if increments { "zincr" } else { "zadd" });
    let (mut added, mut updated, mut latest) = (0, 0, None);
    cx.upsert(key, event, |set: &mut SortedSet| {
        set.expect(elements.len(), limits);
        for element in elements {
            set.update(&element.member, limits, |old| {
                latest = options.score(old, element.score);
                let new = latest.filter(|&new| !new.is_nan() && old != Some(new))?;
                *if old.is_some() { &mut updated } else { &mut added } += 1;
                Some(new)
            });
        }
        Ok(Change::of_elements(added + updated, ()))
    })?;
    match latest {
        _ if !increments => {
            reply.count(if options.contains(Options::CH) { added + updated } else { added });
        }
        Some(score) if score.is_nan() => {
            return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
        }
        Some(score) => reply.double(score),
        None => reply.null(),
    }
    Ok(())
}
