//! SAVE, BGSAVE, BGREWRITEAOF and LASTSAVE, and what FLUSHALL does on disk.

use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_persistence::commands::DATA_COMMANDS;
use pinion_resp::Reply;

use super::loading::map;
use super::tasks::TaskKind;
use super::{Dataset, health, layout, rewriting, saving};
use crate::features::storage::Storage;
use crate::in_epoch;
use crate::runtime::plan::LOADING;
use crate::runtime::{Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[SAVE, BGSAVE, BGREWRITEAOF, LASTSAVE];

const SAVE_RUNNING: Error = Error::fixed("ERR Background save already in progress");

const SAVE: Command = in_epoch!(
    save,
    Command {
        name: "save",
        summary: "Writes the snapshot file while all clients wait.",
        arity: Arity::Exactly(1),
        flags: &[Flag::Admin, Flag::NoScript, Flag::NoMulti, Flag::Epoch],
        ..Command::BASE
    }
);

fn save(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    if Storage::of(cx).state.lock().is_running(TaskKind::Save) {
        return Err(SAVE_RUNNING);
    }
    Storage::of(cx).state.lock().saves.count += 1;
    saving::save_now(cx, None).map_err(|error| Error::new(format_args!("Cannot save: {error}")))?;
    health::update(cx);
    reply.ok();
    Ok(())
}

const BGSAVE: Command = in_epoch!(
    bgsave,
    Command {
        name: "bgsave",
        syntax: "[SCHEDULE | CANCEL]",
        summary: "Writes the snapshot file in the background, or stops doing so.",
        arity: Arity::AtLeast(1),
        flags: &[Flag::Admin, Flag::NoScript, Flag::Epoch],
        ..Command::BASE
    }
);

fn bgsave(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() == 1 && args.keyword("CANCEL") {
        return cancel_save(cx, reply);
    }
    let may_wait = args.keyword("SCHEDULE");
    let must_wait = cx.caller.is(CallerFlags::IN_TRANSACTION);
    args.finish()?;
    let state = &Storage::of(cx).state;
    if state.lock().is_running(TaskKind::Save) {
        return Err(SAVE_RUNNING);
    }
    if !must_wait && state.lock().task.is_none() && saving::start(cx) {
        reply.simple("Background saving started");
    } else if may_wait || must_wait {
        state.lock().saves.is_scheduled = true;
        reply.simple("Background saving scheduled");
    } else {
        return Err(Error::fixed(
            "ERR Another snapshot is running (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE to save after it.",
        ));
    }
    Ok(())
}

fn cancel_save(cx: &mut Epoch, reply: &mut Reply) -> CommandResult {
    let state = &mut *Storage::of(cx).state.lock();
    if state.is_running(TaskKind::Save) {
        state.abandon(TaskKind::Save);
        reply.simple("Background saving cancelled");
    } else if std::mem::take(&mut state.saves.is_scheduled) {
        reply.simple("Scheduled background saving cancelled");
    } else {
        return Err(Error::fixed(
            "ERR Background saving is currently not in progress or scheduled",
        ));
    }
    Ok(())
}

const BGREWRITEAOF: Command = in_epoch!(
    bgrewriteaof,
    Command {
        name: "bgrewriteaof",
        summary: "Replaces the log's records with a snapshot, in the background.",
        syntax: "",
        arity: Arity::Exactly(1),
        ..BGSAVE
    }
);

fn bgrewriteaof(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    let state = &Storage::of(cx).state;
    if state.lock().is_running(TaskKind::Rewrite) {
        return Err(Error::fixed("ERR Background append only file rewriting already in progress"));
    }
    if !cx.caller.is(CallerFlags::IN_TRANSACTION)
        && state.lock().task.is_none()
        && rewriting::start(cx)
    {
        reply.simple("Background append only file rewriting started");
    } else {
        state.lock().rewrites.is_scheduled = true;
        reply.simple("Background append only file rewriting scheduled");
    }
    Ok(())
}

const LASTSAVE: Command = Command {
    name: "lastsave",
    summary: "Returns the Unix time of the last successful save.",
    arity: Arity::Exactly(1),
    flags: &[Flag::Loading, Flag::Stale, Flag::Fast, Flag::Dangerous],
    run: lastsave,
    ..Command::BASE
};

fn lastsave(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.integer(Storage::of(cx).state.lock().last_save_ms / 1000);
    Ok(())
}

/// Adds to one of the engine's commands what it must do on disk.
pub fn extend(command: Command) -> Command {
    if command.name == "flushall" { Command { run: flushall, ..command } } else { command }
}

/// As in Redis, the keys leave the snapshot file before the reply, or a crash would bring them back.
fn flushall(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let flush = DATA_COMMANDS.named(b"flushall").expect("the engine has it").run;
    flush(cx, args, reply)?;
    let rules = cx.rules();
    // A FLUSHALL that is replayed at start-up has later writes behind it, and changes no file.
    if rules.loading {
        return Ok(());
    }
    Storage::of(cx).state.lock().abandon(TaskKind::Save);
    if !rules.config.save.is_empty() {
        // The keys are gone whatever happens here, and the `save` rules will try again.
        _ = saving::save_now(cx, None);
    }
    Ok(())
}

/// DEBUG RELOAD, which holds every shard and raises the epoch.
pub fn debug_reload(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let saves_first = !args.keyword("NOSAVE");
    args.finish()?;
    // What has been loaded so far would take the place of the file that is being read.
    if cx.rules().loading {
        return Err(LOADING);
    }
    if !saves_first && cx.caller.is(CallerFlags::IN_TRANSACTION) {
        return Err(Error::fixed("ERR Command not allowed inside a transaction"));
    }
    if saves_first {
        saving::save_now(cx, None).map_err(Error::new)?;
    }
    let failure = |error: anyhow::Error| {
        Error::new(format_args!("Error trying to load the RDB dump: {error:#}"))
    };
    let file = map(&layout(&cx.rules().config).snapshot).map_err(failure)?;
    let dataset =
        Dataset::read(Storage::of(cx), &file, false).map_err(|error| failure(error.into()))?;
    // What was just saved is what the log holds already.
    if saves_first { dataset.adopt(cx) } else { dataset.install(cx) }?;
    reply.ok();
    Ok(())
}
