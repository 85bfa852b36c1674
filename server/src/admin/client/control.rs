//! The CLIENT subcommands that act on other connections.

use pinion_engine::{Args, Arity, ClientId, Command, CommandResult, Context, Error};
use pinion_resp::Reply;

use super::CLIENT;
use super::filter::Filter;
use super::list::Description;
use crate::admin::{OPERATOR_IN_EPOCH, OPERATOR_ON_ALL_SHARDS};
use crate::in_epoch;
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Pause, RuntimeContext};

pub const COMMANDS: &[Command] = &[KILL, PAUSE, UNPAUSE, UNBLOCK];

const KILL: Command = Command {
    name: "client|kill",
    syntax: Filter::SYNTAX,
    summary: "Closes the connections that pass every filter, or the one from a lone `ip:port`.",
    arity: Arity::AtLeast(3),
    flags: OPERATOR_IN_EPOCH,
    run: kill,
    ..CLIENT
};

fn kill(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 1 {
        let filter = Filter::parse(cx, args, true)?;
        reply.count(kill_matching(cx, &filter));
    } else if kill_matching(cx, &Filter::of_address(args.bytes()?)) > 0 {
        reply.ok();
    } else {
        return Err(Error::fixed("ERR No such client"));
    }
    Ok(())
}

fn kill_matching(cx: &mut Context, filter: &Filter) -> usize {
    let mut clients = cx.runtime().clients.present();
    clients.retain(|client| filter.passes(&Description::of(cx, client), cx.caller.client.id));
    clients.iter().for_each(|client| cx.kill(client));
    clients.len()
}

const PAUSE: Command = in_epoch!(
    pause,
    Command {
        name: "client|pause",
        syntax: "timeout [WRITE | ALL]",
        summary: "Holds back all commands, or those that may write, for some milliseconds.",
        ..KILL
    }
);

fn pause(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mut timeout = args.clone();
    args.next();
    let pause = match args.len() {
        0 => Pause::All,
        1 => args
            .choice(&[("WRITE", Pause::Writes), ("ALL", Pause::All)])
            .ok_or(Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(args.subcommand_syntax()),
    };
    let duration_ms = timeout.timeout_ms(cx.now_ms())?.map_or(0, |until_ms| until_ms - cx.now_ms());
    pause::start(cx, Purpose::ClientPause, pause, Some(duration_ms));
    reply.ok();
    Ok(())
}

const UNPAUSE: Command = in_epoch!(
    unpause,
    Command {
        name: "client|unpause",
        syntax: "",
        summary: "Ends a CLIENT PAUSE early.",
        arity: Arity::Exactly(2),
        ..KILL
    }
);

fn unpause(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    pause::end(cx, Purpose::ClientPause);
    reply.ok();
    Ok(())
}

const UNBLOCK: Command = Command {
    name: "client|unblock",
    syntax: "client-id [TIMEOUT | ERROR]",
    summary: "Ends another connection's blocking command, as a timeout or with an error.",
    flags: OPERATOR_ON_ALL_SHARDS,
    run: unblock,
    ..KILL
};

fn unblock(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const UNBLOCKED: Error = Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    let id = args.integer();
    let with_error = match args.len() {
        0 => false,
        1 => args
            .choice(&[("TIMEOUT", false), ("ERROR", true)])
            .ok_or(Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(args.subcommand_syntax()),
    };
    reply.flag(cx.end_wait(id? as ClientId, with_error.then_some(&UNBLOCKED)));
    Ok(())
}
