//! Counting, listing and deleting the keys of slots.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pinion_cluster::node::{Owner, Routes};
use pinion_engine::keyspace::{SLOTS, is_marker, shard_of_slot, slot};
use pinion_engine::table::{CURSOR_BITS, SlotTags};
use pinion_engine::{
    Access, Args, Arity, Command, CommandResult, Context, Entry, Error, Event, Flag, Group, Key,
    Keys, glob,
};
use pinion_resp::{OwnedRequest, Reply};

use super::ClusterRules;
use super::commands::{as_slot, read_slot};
use crate::features::cluster::Cluster;
use crate::runtime::RuntimeContext;

pub const COMMANDS: &[Command] = &[COUNTKEYSINSLOT, GETKEYSINSLOT, FLUSHSLOT, CLUSTERSCAN];

/// Tags that have gone unused for this long are freed.
const TAG_LIFETIME: Duration = Duration::from_secs(10);

/// For each slot, a hash tag that leads to it.
static HASH_TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut tags = vec![0; SLOTS];
    let mut missing = SLOTS;
    for number in 1.. {
        let tag = &mut tags[usize::from(slot(itoa::Buffer::new().format(number).as_bytes()))];
        if *tag == 0 {
            *tag = number;
            missing -= 1;
        }
        if missing == 0 {
            break;
        }
    }
    tags
});

/// Tells this process's cursors from those of others, whose tables are laid out differently.
static PROCESS: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));

/// What makes listing a slot quick, for each shard, and when it was last used.
#[derive(Default)]
pub struct Listings(Mutex<Option<(Vec<SlotTags>, Instant)>>);

impl Listings {
    pub fn free_if_idle(&self) {
        self.0.lock().take_if(|(_, used)| used.elapsed() > TAG_LIFETIME);
    }
}

/// How many keys clients can find in a slot, whose shard is held.
pub fn key_count(cx: &Context, slot: u16) -> usize {
    if cx.settings().hides_slot(slot) { 0 } else { cx.slot_len(slot) }
}

/// Holds every shard.
fn names<'a>(cx: &'a Context, listings: &Listings, slot: u16, count: usize) -> Vec<&'a [u8]> {
    let count = count.min(key_count(cx, slot));
    if count == 0 {
        return Vec::new();
    }
    let shard_count = cx.shared().shard_count;
    let listings = &mut *listings.0.lock();
    let mut tags = listings.take().map_or_else(Vec::new, |(tags, _)| tags);
    tags.resize_with(shard_count, SlotTags::default);
    let table = cx.slot_keys(slot);
    let with_ledger = count + table.slot_len(slot) - cx.slot_len(slot);
    let entries = table.in_slot(slot, with_ledger, &mut tags[shard_of_slot(slot, shard_count)]);
    *listings = Some((tags, Instant::now()));
    entries.into_iter().map(Entry::name).filter(|name| !is_marker(name)).take(count).collect()
}

const COUNTKEYSINSLOT: Command = Command {
    name: "cluster|countkeysinslot",
    syntax: "slot",
    summary: "Returns how many keys of a slot this node has.",
    group: Group::Cluster,
    arity: Arity::Exactly(3),
    flags: &[Flag::Stale, Flag::AllShards],
    run: countkeysinslot,
    ..Command::BASE
};

fn countkeysinslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let slot = as_slot(args.integer()?).ok_or(Error::fixed("ERR Invalid slot"))?;
    reply.count(key_count(cx, slot));
    Ok(())
}

const GETKEYSINSLOT: Command = Command {
    name: "cluster|getkeysinslot",
    syntax: "slot count",
    summary: "Returns the names of some keys of a slot.",
    arity: Arity::Exactly(4),
    run: getkeysinslot,
    ..COUNTKEYSINSLOT
};

fn getkeysinslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let slot = as_slot(args.integer()?);
    let count = usize::try_from(args.integer()?).ok();
    let (slot, count) =
        slot.zip(count).ok_or(Error::fixed("ERR Invalid slot or number of keys"))?;
    let listings = &Cluster::of(cx).listings;
    reply.bulks(names(cx, listings, slot, count));
    Ok(())
}

const FLUSHSLOT: Command = Command {
    name: "cluster|flushslot",
    syntax: "slot [ASYNC | SYNC]",
    summary: "Deletes every key of a slot.",
    also_in: &[Group::Generic],
    arity: Arity::AtLeast(3),
    flags: &[Flag::Write, Flag::Admin, Flag::AllShards],
    run: flushslot,
    ..COUNTKEYSINSLOT
};

fn flushslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 2 {
        return Err(args.subcommand_syntax());
    }
    let slot = read_slot(&mut args)?;
    _ = args.keyword("ASYNC") || args.keyword("SYNC");
    args.finish()?;
    // The target of the move has had its last changes.
    if cx.rules().transit().handover.as_ref().is_some_and(|it| it.slots.contains(slot)) {
        return Err(super::Redirect::ChangingHands.error(&cx.rules(), cx.caller.flags));
    }
    let listings = &Cluster::of(cx).listings;
    let doomed: OwnedRequest = names(cx, listings, slot, usize::MAX).into_iter().collect();
    for name in doomed.as_request().iter() {
        // A Redis replica has no such command.
        if cx.remove(Key::new(name), Event::DEL) {
            cx.effect(&[b"DEL", name]);
        }
    }
    reply.ok();
    Ok(())
}

const CLUSTERSCAN: Command = Command {
    name: "clusterscan",
    syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]",
    summary: "Returns some keys of the cluster, and a cursor that is routed as a key is.",
    group: Group::Cluster,
    also_in: &[Group::Generic],
    arity: Arity::AtLeast(2),
    keys: &[Keys::One { position: 1, access: Access::Channel }],
    flags: &[Flag::ReadOnly, Flag::AllShards],
    run: clusterscan,
    ..Command::BASE
};

struct Filter<'a> {
    pattern: Option<&'a [u8]>,
    count: usize,
    type_name: Option<&'a [u8]>,
    slot: Option<u16>,
}

impl<'a> Filter<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, Error> {
        let mut filter = Self { pattern: None, count: 10, type_name: None, slot: None };
        while !args.is_done() {
            if args.keyword("MATCH") {
                filter.pattern = Some(args.pattern()?);
            } else if args.keyword("COUNT") {
                filter.count = args.integer_in(1.., Error::SYNTAX)? as usize;
            } else if args.keyword("TYPE") {
                filter.type_name = Some(args.bytes()?);
            } else if filter.slot.is_none() && args.keyword("SLOT") {
                filter.slot = Some(read_slot(&mut args)?);
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(filter)
    }

    /// The slot of every name that matches, if the pattern has a hash tag before any wildcard.
    fn pattern_slot(&self) -> Option<u16> {
        let literal = self.pattern?.split(|byte| b"*?[\\".contains(byte)).next()?;
        let tagged = &literal[literal.iter().position(|&byte| byte == b'{')? + 1..];
        tagged.iter().position(|&byte| byte == b'}').filter(|&len| len > 0).map(|_| slot(literal))
    }

    fn passes(&self, entry: &Entry) -> bool {
        let kind = entry.kind().name().as_bytes();
        self.pattern.is_none_or(|pattern| glob::matches(pattern, entry.name()))
            && self.type_name.is_none_or(|wanted| wanted.eq_ignore_ascii_case(kind))
    }
}

/// The last slot of the run, from `first` on, that has one owner.
fn end_of_run(routes: &Routes, first: u16) -> u16 {
    match routes.owner(first) {
        Owner::Me => routes.mine.ranges().find(|run| run.contains(&first)).map(|run| *run.end()),
        Owner::MyMaster(_) => routes.others.iter().map(|run| run.1).find(|&last| last >= first),
        Owner::Other(_) | Owner::Nobody => None,
    }
    .unwrap_or(first)
}

/// A cursor is `stamp-{tag}-place`. The tag leads to the first slot of a run, and so to its owner. The
/// stamp names the process and the run's end. If either has changed, the run is walked from its start.
fn clusterscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const INVALID: Error = Error::fixed("ERR Invalid cursor");
    let cursor = args.bytes()?;
    let filter = Filter::parse(args)?;
    let only_slot = filter.slot.or(filter.pattern_slot());
    let at = |stamp: &str, slot: u16, place: u64| {
        format!("{stamp}-{{{}}}-{place}", HASH_TAGS[usize::from(slot)])
    };
    let mut answer = |cursor: String, names: &[&[u8]]| {
        reply.array(2);
        reply.bulk(cursor);
        reply.bulks(names);
        Ok(())
    };
    if cursor == b"0" {
        return answer(at("0", only_slot.unwrap_or(0), 0), &[]);
    }
    let (stamp, rest) =
        str::from_utf8(cursor).ok().and_then(|it| it.split_once("-{")).ok_or(INVALID)?;
    let place = rest.split_once("}-").and_then(|(_, place)| place.parse().ok()).ok_or(INVALID)?;
    let first = slot(cursor);
    match only_slot.filter(|&only| only != first) {
        Some(_) if filter.slot.is_some() => {
            return Err(Error::fixed("ERR Cursor slot mismatch with SLOT argument"));
        }
        Some(only) => return answer(at("0", only, 0), &[]),
        None => {}
    }
    let last = only_slot.unwrap_or_else(|| end_of_run(cx.rules().routes(), first));
    // A slot that has left and come back meanwhile has come with a new config epoch.
    let epoch = Cluster::of(cx).control().lock().node.me().config_epoch;
    let own_stamp = format!("{:x}.{epoch:x}.{last:x}", *PROCESS);
    let place = if stamp == own_stamp { place } else { 0 };
    let mut names = Vec::new();
    let place = walk(cx, first..=last, place, filter.count, |entry| {
        if filter.passes(entry) && !cx.is_expired(entry) {
            names.push(entry.name());
        }
    });
    let next = match place {
        Some(place) => at(&own_stamp, first, place),
        None if only_slot.is_some() || usize::from(last) + 1 == SLOTS => "0".into(),
        None => at("0", last + 1, 0),
    };
    answer(next, &names)
}

/// Visits about `count` keys of `slots`. A place is a shard's index above that shard's table cursor.
fn walk<'a>(
    cx: &'a Context,
    slots: RangeInclusive<u16>,
    place: u64,
    mut count: usize,
    mut visit: impl FnMut(&'a Entry),
) -> Option<u64> {
    let mut within = place & ((1 << CURSOR_BITS) - 1);
    for (index, shard) in (0..).zip(cx.shards()).skip((place >> CURSOR_BITS) as usize) {
        let table = shard.databases()[0].entries();
        loop {
            if count == 0 {
                return Some(index << CURSOR_BITS | within);
            }
            within = table.scan_slots(&slots, within, count, |entry| {
                if !is_marker(entry.name()) && !cx.settings().hides_slot(slot(entry.name())) {
                    count = count.saturating_sub(1);
                    visit(entry);
                }
            });
            if within == 0 {
                break;
            }
        }
    }
    None
}
