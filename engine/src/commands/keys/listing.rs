//! Finding keys without knowing their names.
//!
//! SCAN walks the shards in order. Its cursor is the shard's index above that shard's table cursor.

use pinion_resp::Reply;

use crate::commands::support::reply_scan;
use crate::keyspace::{SLOTS, is_marker, shard_of_slot, slot};
use crate::table::{CURSOR_BITS, Named, SlotTags, Table};
use crate::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Entry, Flag, Group, Key, glob,
};

pub const COMMANDS: &[Command] = &[KEYS, SCAN, RANDOMKEY];

/// How many expired keys RANDOMKEY draws, where it may not delete them, before it settles for one.
const MAX_EXPIRED_DRAWS: usize = 100;
/// How many hidden keys it draws before it takes a key of any slot that is not hidden.
const MAX_HIDDEN_DRAWS: usize = 100;
/// SCAN makes room for this many entries at most before it has met them.
const MAX_RESERVED_ENTRIES: usize = 1024;

/// Each shard's part of the selected database.
fn tables<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Table<Entry>> {
    let db = cx.caller.db;
    cx.shards().iter().map(move |shard| shard.databases()[db].entries())
}

/// The keys of the selected database, with those that have expired and are not yet deleted.
pub fn key_count(cx: &Context) -> usize {
    let hidden = cx.settings().hidden_slots.iter().cloned().flatten();
    let hidden_count: usize = hidden.map(|slot| cx.slot_len(slot)).sum();
    stored_count(cx) - hidden_count - usize::from(cx.has_ledger())
}

fn stored_count(cx: &Context) -> usize {
    tables(cx).map(Table::len).sum()
}

#[inline]
fn is_hidden(cx: &Context, entry: &Entry) -> bool {
    let (settings, name) = (cx.settings(), entry.name());
    settings.in_cluster && (is_marker(name) || settings.hides_slot(slot(name)))
}

impl Context<'_> {
    /// The marker in which a cluster node keeps its slots while some are moving. It is counted nowhere.
    pub const LEDGER: &'static [u8] = b"\0pinion:slot-marker:\0\0";

    /// Its shard must be held.
    pub fn has_ledger(&self) -> bool {
        let key = Key::new(Self::LEDGER);
        self.settings().in_cluster
            && self.slot_keys(slot(key.name)).get(key.hash, key.name).is_some()
    }

    /// How many keys a slot has, hidden or not. Its shard must be held.
    pub fn slot_len(&self, number: u16) -> usize {
        let len = self.slot_keys(number).slot_len(number);
        len - usize::from(len > 0 && number == slot(Self::LEDGER) && self.has_ledger())
    }

    pub fn holds_slot(&self, slot: u16) -> bool {
        self.held.contains(shard_of_slot(slot, self.shared().shard_count))
    }

    /// The table that has a slot's keys, in cluster mode. Its shard must be held.
    pub fn slot_keys(&self, slot: u16) -> &Table<Entry> {
        let shard = self.held.rank(shard_of_slot(slot, self.shared().shard_count));
        self.shards[shard].databases[0].entries()
    }
}

/// Deletes an expired key that a walk has met, if reads may do that.
fn delete_expired(cx: &mut Context, name: &[u8]) {
    cx.peek(Key::new(name));
    if !cx.caller.is(CallerFlags::IN_TRANSACTION | CallerFlags::IN_SCRIPT) {
        cx.end_unit();
    }
}

const KEYS: Command = Command {
    name: "keys",
    syntax: "pattern",
    summary: "Returns every key whose name matches a pattern.",
    group: Group::Generic,
    arity: Arity::Exactly(2),
    flags: &[Flag::ReadOnly, Flag::Dangerous, Flag::AllShards],
    run: keys,
    ..Command::BASE
};

fn keys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let pattern = glob::Matcher::new(args.pattern()?);
    let (array, mut len) = (reply.defer(), 0);
    for table in tables(cx) {
        table.visit_all(|entry| {
            if pattern.matches(entry.name()) && !cx.is_expired(entry) && !is_hidden(cx, entry) {
                reply.bulk(entry.name());
                len += 1;
            }
        });
    }
    reply.close_array(array, len);
    Ok(())
}

const SCAN: Command = Command {
    name: "scan",
    syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]",
    summary: "Returns some keys, and the cursor from which to go on.",
    arity: Arity::AtLeast(2),
    flags: &[Flag::ReadOnly, Flag::AllShards],
    run: scan,
    ..KEYS
};

fn scan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (cursor, options) = (args.cursor()?, args.scan_options(None)?);
    let has_wanted_type = |entry: &Entry| {
        let is_its_type = |name: &[u8]| name.eq_ignore_ascii_case(entry.kind().name().as_bytes());
        options.type_name.is_none_or(is_its_type)
    };
    // No entry is read until all have been asked for, so that their cache misses overlap.
    let mut entries = Vec::with_capacity(options.count.min(MAX_RESERVED_ENTRIES));
    let cursor = walk(cx, cursor, options.count, |entry| {
        entry.prefetch();
        entries.push(entry);
    });
    let (mut names, mut expired) = (Vec::with_capacity(entries.len()), Vec::new());
    for entry in entries {
        if !options.matches(entry.name()) || !has_wanted_type(entry) || is_hidden(cx, entry) {
            continue;
        }
        if cx.is_expired(entry) {
            expired.push(entry.name().to_vec());
        } else {
            names.push(entry.name());
        }
    }
    reply_scan(reply, cursor, &names);
    expired.iter().for_each(|name| delete_expired(cx, name));
    Ok(())
}

/// Visits about `count` entries from `cursor` on, and returns the next cursor.
fn walk<'a>(
    cx: &'a Context,
    cursor: u64,
    mut count: usize,
    mut visit: impl FnMut(&'a Entry),
) -> u64 {
    let mut within = cursor & ((1 << CURSOR_BITS) - 1);
    for (shard, table) in (0..).zip(tables(cx)).skip((cursor >> CURSOR_BITS) as usize) {
        if count == 0 && !table.is_empty() {
            return shard << CURSOR_BITS;
        }
        within = table.scan(within, count, |entry| {
            count = count.saturating_sub(1);
            visit(entry);
        });
        if within != 0 {
            return shard << CURSOR_BITS | within;
        }
    }
    0
}

const RANDOMKEY: Command = Command {
    name: "randomkey",
    syntax: "",
    summary: "Returns the name of a key, each as likely as any other.",
    arity: Arity::Exactly(1),
    run: randomkey,
    ..SCAN
};

fn randomkey(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let (mut rng, mut draws) = (cx.rng(), 0);
    while let Some(entry) = random_entry(cx, &mut rng) {
        draws += 1;
        let gives_up = !cx.settings().deletes_expired && draws == MAX_EXPIRED_DRAWS;
        if gives_up || !cx.is_expired(entry) {
            reply.bulk(entry.name());
            return Ok(());
        }
        let name = entry.name().to_vec();
        delete_expired(cx, &name);
    }
    reply.null();
    Ok(())
}

fn random_entry<'a>(cx: &'a Context, rng: &mut fastrand::Rng) -> Option<&'a Entry> {
    let drawn = (0..MAX_HIDDEN_DRAWS).map_while(|_| draw(cx, rng)).find(|e| !is_hidden(cx, e));
    if drawn.is_some() || cx.settings().hidden_slots.is_empty() {
        return drawn;
    }
    let first = rng.usize(..SLOTS);
    let slots = (first..first + SLOTS).map(|slot| (slot % SLOTS) as u16);
    let shown = slots.filter(|&slot| !cx.settings().hides_slot(slot));
    let some_keys = |slot| cx.slot_keys(slot).in_slot(slot, 3, &mut SlotTags::default());
    shown.flat_map(some_keys).find(|entry| !is_hidden(cx, entry))
}

fn draw<'a>(cx: &'a Context, rng: &mut fastrand::Rng) -> Option<&'a Entry> {
    let (index, mut passed) = (rng.usize(..=stored_count(cx).checked_sub(1)?), 0);
    let table = tables(cx).find(|table| {
        passed += table.len();
        index < passed
    })?;
    Some(table.at(table.random(rng)?))
}
