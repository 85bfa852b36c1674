//! Adding to HyperLogLogs, counting them and merging them.

use pinion_resp::Reply;

use super::registers::{Histogram, Observation, REGISTER_COUNT, Registers};
use super::sketch::{Sketch, SketchMut};
use crate::commands::support::{first_key, keys_from};
use crate::types::Text;
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Group, Key,
};

pub const COMMANDS: &[Command] = &[PFADD, PFCOUNT, PFMERGE];

const PFADD_EVENT: Event = Event::string("pfadd");

const PFADD: Command = Command {
    name: "pfadd",
    syntax: "key [element ...]",
    summary: "Adds elements to a HyperLogLog, and returns whether that changed it.",
    group: Group::HyperLogLog,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: pfadd,
    ..Command::BASE
};

fn pfadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, sparse_max_len) = (args.key()?, cx.settings().hll_sparse_max_bytes);
    let is_new = cx.peek_text(key)?.map(Sketch::new).transpose()?.is_none();
    let changed = cx.upsert(key, PFADD_EVENT, |text: &mut Text| {
        let mut sketch = SketchMut::new(text)?;
        if is_new {
            sketch.mark_stale();
        }
        let raised = sketch.record_all(args.map(Observation::of), sparse_max_len)?;
        Ok(Change::of_elements(raised + usize::from(is_new), raised > 0 || is_new))
    })?;
    reply.flag(changed);
    Ok(())
}

const PFCOUNT: Command = Command {
    name: "pfcount",
    syntax: "key [key ...]",
    summary: "Estimates how many different elements were added to some HyperLogLogs.",
    keys: &[keys_from(1, Access::ReadAndCache)],
    flags: &[Flag::ReadOnly, Flag::MayReplicate],
    run: pfcount,
    ..PFADD
};

fn pfcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.integer(match args.len() {
        1 => estimate_one(cx, args.key()?)?,
        _ => {
            let mut registers = [0; REGISTER_COUNT];
            unite(cx, args, &mut registers)?;
            Histogram::of(&registers).estimate()
        }
    });
    Ok(())
}

/// Caches the estimate in the string, except where a read may not write.
fn estimate_one(cx: &mut Context, key: Key) -> Result<i64, Error> {
    let Some(sketch) = cx.text(key)?.map(Sketch::new).transpose()? else { return Ok(0) };
    if let Some(estimate) = sketch.cached_estimate() {
        return Ok(estimate);
    }
    let estimate = sketch.estimate()?;
    if cx.settings().deletes_expired || cx.caller.is(CallerFlags::REPLAY) {
        cx.update(key, Event::SILENT, |text: &mut Text| {
            SketchMut::new(text)?.cache_estimate(estimate);
            Ok(Change::Made(()))
        })?;
    }
    Ok(estimate)
}

const PFMERGE: Command = Command {
    name: "pfmerge",
    syntax: "destination [key ...]",
    summary: "Adds the elements of some HyperLogLogs to another.",
    keys: &[first_key(Access::ReadInsert), keys_from(2, Access::Read)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: pfmerge,
    ..PFADD
};

fn pfmerge(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let (destination, sparse_max_len) = (args.clone().key()?, cx.settings().hll_sparse_max_bytes);
    let mut registers = [0; REGISTER_COUNT];
    let has_dense = unite(cx, args, &mut registers)?;
    cx.upsert(destination, PFADD_EVENT, |text: &mut Text| {
        let mut sketch = SketchMut::new(text)?;
        if has_dense {
            sketch.fill_dense(&registers);
        } else {
            sketch.record_all(observations(&registers), sparse_max_len)?;
        }
        sketch.mark_stale();
        Ok(Change::Made(()))
    })?;
    reply.ok();
    Ok(())
}

/// The registers that have a rank. It skips the others eight at a time.
fn observations(registers: &Registers) -> impl Iterator<Item = Observation> {
    let words = registers.as_chunks::<8>().0.iter().enumerate();
    words.filter(|(_, ranks)| **ranks != [0; 8]).flat_map(|(word, ranks)| {
        let all = (8 * word..).zip(*ranks).map(|(index, rank)| Observation { index, rank });
        all.filter(|observation| observation.rank > 0)
    })
}

/// Merges the keys that the remaining arguments name into `registers`. Returns whether any is dense.
fn unite(cx: &mut Context, args: Args, registers: &mut Registers) -> Result<bool, Error> {
    let mut has_dense = false;
    for key in args.map(Key::new) {
        cx.count_read(key);
        if let Some(sketch) = cx.text(key)?.map(Sketch::new).transpose()? {
            sketch.merge_into(registers)?;
            has_dense |= sketch.is_dense();
        }
    }
    Ok(has_dense)
}
