//! Intersections, unions and differences of sets. A missing key is an empty set.

use ahash::AHashSet;
use pinion_resp::Reply;
use smallvec::SmallVec;

use super::{SET, reply_members};
use crate::commands::support::{first_key, keys_from};
use crate::types::set::{Probe, SetLimits};
use crate::types::{Set, Stored};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Keys};

pub const COMMANDS: &[Command] =
    &[SINTER, SINTERCARD, SUNION, SDIFF, SINTERSTORE, SUNIONSTORE, SDIFFSTORE];

/// A union of more sets than this remembers the members that it has met.
const MAX_PROBED_SETS: usize = 2;

type Operation = for<'a> fn(Vec<Option<&'a Set>>, SetLimits) -> Outcome<'a>;

enum Outcome<'a> {
    /// Each member once. A long reply needs no set made of them.
    Members(Vec<Stored<'a>>),
    Set(Set),
}

impl Outcome<'_> {
    fn into_set(self, limits: SetLimits) -> Set {
        match self {
            Self::Members(members) => set_of(members, limits),
            Self::Set(set) => set,
        }
    }
}

const SINTER: Command = Command {
    name: "sinter",
    syntax: "key [key ...]",
    summary: "Returns the members that all the sets have.",
    arity: Arity::AtLeast(2),
    keys: &[keys_from(1, Access::Read)],
    flags: &[Flag::ReadOnly],
    run: sinter,
    ..SET
};

fn sinter(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let sets = read_sets(cx, args.len(), &mut args)?;
    let deferred = reply.defer();
    let count = common_members(sets, usize::MAX).map(|member| member.reply(reply)).count();
    reply.close_set(deferred, count);
    Ok(())
}

const SINTERCARD: Command = Command {
    name: "sintercard",
    syntax: "numkeys key [key ...] [LIMIT limit]",
    summary: "Counts the members that all the sets have.",
    arity: Arity::AtLeast(3),
    keys: &[Keys::Counted { count_at: 1, access: Access::Read }],
    run: sintercard,
    ..SINTER
};

fn sintercard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let count =
        args.integer_in(1.., Error::fixed("ERR numkeys should be greater than 0"))? as usize;
    let mut options = args.clone();
    if options.nth(count - 1).is_none() {
        return Err(Error::fixed("ERR Number of keys can't be greater than number of args"));
    }
    let limit = options.cardinality_limit()?;
    reply.count(common_members(read_sets(cx, count, &mut args)?, limit).take(limit).count());
    Ok(())
}

const SUNION: Command = Command {
    name: "sunion",
    summary: "Returns the members that any of the sets has.",
    run: |cx, args, reply| combine(cx, args, reply, union),
    ..SINTER
};

const SDIFF: Command = Command {
    name: "sdiff",
    summary: "Returns the members of the first set that no other has.",
    run: |cx, args, reply| combine(cx, args, reply, difference),
    ..SINTER
};

fn combine(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
) -> CommandResult {
    let limits = SetLimits::from(cx.settings());
    match operation(read_sets(cx, args.len(), &mut args)?, limits) {
        Outcome::Members(members) if limits.is_beyond(members.len()) => {
            reply.set(members.len());
            members.into_iter().for_each(|member| member.reply(reply));
        }
        // A small result has the order that it would have if it were stored.
        outcome => reply_members(reply, Some(&outcome.into_set(limits))),
    }
    Ok(())
}

const SINTERSTORE: Command = Command {
    name: "sinterstore",
    syntax: "destination key [key ...]",
    summary: "Stores the members that all the sets have.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Overwrite), keys_from(2, Access::Read)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: |cx, args, reply| store(cx, args, reply, intersection),
    ..SET
};

const SUNIONSTORE: Command = Command {
    name: "sunionstore",
    summary: "Stores the members that any of the sets has.",
    run: |cx, args, reply| store(cx, args, reply, union),
    ..SINTERSTORE
};

const SDIFFSTORE: Command = Command {
    name: "sdiffstore",
    summary: "Stores the members of the first set that no other has.",
    run: |cx, args, reply| store(cx, args, reply, difference),
    ..SINTERSTORE
};

fn store(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
) -> CommandResult {
    let (destination, event) = (args.key()?, Event::set(args.command().name));
    let limits = cx.settings().into();
    let result = operation(read_sets(cx, args.len(), &mut args)?, limits).into_set(limits);
    reply.count(result.len());
    cx.store(destination, result, event);
    Ok(())
}

/// The sets that the next `count` arguments name.
fn read_sets<'a>(
    cx: &'a mut Context,
    count: usize,
    args: &mut Args,
) -> Result<Vec<Option<&'a Set>>, Error> {
    let keys = args.keys(count)?;
    keys.iter().for_each(|&key| cx.count_read(key));
    let entries = cx.lookup_all(&keys).into_iter();
    entries.map(|entry| entry.map(|e| e.object().ok_or(Error::WRONG_TYPE)).transpose()).collect()
}

/// In rising order of size, and each once, however often it was named.
fn distinct<'a>(sets: impl Iterator<Item = &'a Set>) -> Vec<&'a Set> {
    let mut sets: Vec<_> = sets.collect();
    sets.sort_unstable_by_key(|&set| (set.len(), std::ptr::from_ref(set)));
    sets.dedup_by_key(|set| std::ptr::from_ref(*set));
    sets
}

/// For asking each of `sets` about `count` members.
fn probes<'a>(sets: &[&'a Set], count: usize) -> SmallVec<[Probe<'a>; 2]> {
    sets.iter().map(|set| set.probe(count)).collect()
}

/// The caller may stop after `limit`.
fn common_members(sets: Vec<Option<&Set>>, limit: usize) -> impl Iterator<Item = Stored<'_>> {
    let sets: Option<Vec<&Set>> = sets.into_iter().collect();
    let sets = distinct(sets.into_iter().flatten());
    let candidates = sets.first().copied().into_iter().flat_map(Set::members);
    let mut others = match &sets[..] {
        [smallest, others @ ..] => probes(others, smallest.len().min(limit)),
        [] => SmallVec::new(),
    };
    candidates.filter(move |&member| others.iter_mut().all(|other| other.contains(member)))
}

fn intersection(sets: Vec<Option<&Set>>, _: SetLimits) -> Outcome<'_> {
    let mut members = Vec::new();
    common_members(sets, usize::MAX).for_each(|member| members.push(member));
    Outcome::Members(members)
}

/// Looks each member up in the sets before its own if those are few, and otherwise remembers all.
fn union(sets: Vec<Option<&Set>>, _: SetLimits) -> Outcome<'_> {
    let sets = distinct(sets.into_iter().flatten());
    let largest_len = sets.last().map_or(0, |set| set.len());
    let mut seen = (sets.len() > MAX_PROBED_SETS).then(|| AHashSet::with_capacity(largest_len));
    let mut members = Vec::with_capacity(largest_len);
    for (earlier, set) in sets.iter().enumerate() {
        let mut probed = probes(if seen.is_none() { &sets[..earlier] } else { &[] }, set.len());
        let new = set.members().filter(|&member| match &mut seen {
            Some(seen) => seen.insert(member),
            None => !probed.iter_mut().any(|other| other.contains(member)),
        });
        new.for_each(|member| members.push(member));
    }
    Outcome::Members(members)
}

/// Looks each member of the first set up in the others, or else removes the others' members from a
/// copy of it, whichever is less work.
fn difference(sets: Vec<Option<&Set>>, limits: SetLimits) -> Outcome<'_> {
    let Some(first) = sets[0] else { return Outcome::Set(Set::default()) };
    let others = distinct(sets.into_iter().skip(1).flatten());
    let total: usize = others.iter().map(|set| set.len()).sum();
    if first.len().saturating_mul(others.len()) / 2 <= first.len() + total {
        let mut others = probes(&others, first.len());
        let is_kept = |member: &Stored| !others.iter_mut().rev().any(|set| set.contains(*member));
        let mut members = Vec::new();
        first.members().filter(is_kept).for_each(|member| members.push(member));
        return Outcome::Members(members);
    }
    let mut rest = set_of(first.members().collect(), limits);
    others.into_iter().flat_map(Set::members).for_each(|member| _ = rest.remove(member));
    Outcome::Set(rest)
}

/// The set that adding `members`, which differ, one by one would give: the integers that come before
/// the first other member are sorted.
fn set_of(mut members: Vec<Stored>, limits: SetLimits) -> Set {
    let leading = members.iter().take_while(|member| matches!(member, Stored::Integer(_))).count();
    if leading < members.len() {
        members[..leading].sort_unstable_by_key(|member| member.integer());
    }
    Set::from_distinct(members.into_iter(), limits)
}
