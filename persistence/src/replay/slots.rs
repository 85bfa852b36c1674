//! The commands with which the append-only files of a cluster node delete whole slots, for a replay
//! with no server. Its keys are not ordered by slot, so each of these walks all of them.

use pinion_engine::keyspace::{SLOTS, slot};
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Key};
use pinion_resp::{OwnedRequest, Reply};

pub const COMMANDS: [Command; 2] = [TRIMSLOTS, FLUSHSLOT];

const TRIMSLOTS: Command = Command {
    name: "trimslots",
    arity: Arity::AtLeast(5),
    flags: &[Flag::Write, Flag::AllShards],
    run: trimslots,
    ..Command::BASE
};

fn trimslots(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !args.keyword("RANGES") {
        return Err(Error::SYNTAX);
    }
    let mut is_chosen = vec![false; SLOTS];
    for _ in 0..args.integer()? {
        let first = read_slot(&mut args)?;
        let last = read_slot(&mut args)?;
        is_chosen.get_mut(first..=last).ok_or(Error::SYNTAX)?.fill(true);
    }
    delete_slots(cx, |slot| is_chosen[slot]);
    reply.ok();
    Ok(())
}

const FLUSHSLOT: Command =
    Command { name: "cluster|flushslot", arity: Arity::AtLeast(3), run: flushslot, ..TRIMSLOTS };

fn flushslot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let chosen = read_slot(&mut args)?;
    delete_slots(cx, |slot| slot == chosen);
    reply.ok();
    Ok(())
}

fn read_slot(args: &mut Args) -> Result<usize, Error> {
    Ok(args.integer_in(0..SLOTS as i64, Error::SYNTAX)? as usize)
}

fn delete_slots(cx: &mut Context, is_chosen: impl Fn(usize) -> bool) {
    let entries = cx.shards()[0].databases()[cx.caller.db].entries().iter();
    let names = entries.map(|entry| entry.name()).filter(|name| is_chosen(slot(name).into()));
    let names: OwnedRequest = names.collect();
    for name in names.as_request().iter() {
        cx.remove(Key::new(name), Event::SILENT);
    }
}
