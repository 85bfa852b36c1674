//! The CLIENT subcommands that act on other connections.

use pinion_engine::{Args, Arity, ClientId, Command, CommandResult, Context, Error};
use pinion_resp::Reply;

use super::{CLIENT, Kind, listed_addresses};
use crate::admin::{Admin, OPERATOR_IN_EPOCH, OPERATOR_ON_ALL_SHARDS};
use crate::features::acl::Acl;
use crate::in_epoch;
use crate::os::clock;
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Client, Epoch, Modes, Pause, RuntimeContext};

pub const COMMANDS: &[Command] = &[KILL, PAUSE, UNPAUSE, UNBLOCK];

const KILL: Command = Command {
    name: "client|kill",
    syntax: "[ip:port] [ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] \
             [ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE seconds]",
    summary: "Closes the connection from one address, or those that pass every filter.",
    arity: Arity::AtLeast(3),
    flags: OPERATOR_IN_EPOCH,
    run: kill,
    ..CLIENT
};

fn kill(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 1 {
        let filter = Filter::parse(cx, args)?;
        reply.count(kill_matching(cx, &filter));
    } else if kill_matching(cx, &Filter { peer: args.next(), ..Filter::default() }) > 0 {
        reply.ok();
    } else {
        return Err(Error::fixed("ERR No such client"));
    }
    Ok(())
}

fn kill_matching(cx: &mut Context, filter: &Filter) -> usize {
    let mut clients = cx.runtime().clients.present();
    clients.retain(|client| filter.passes(cx, client));
    for client in &clients {
        if client.recipient == cx.caller.client {
            cx.edit_session(|session| session.profile.modes |= Modes::QUITTING);
        } else {
            cx.runtime().kill(client);
        }
    }
    clients.len()
}

#[derive(Default)]
struct Filter<'a> {
    id: Option<ClientId>,
    kind: Option<Kind>,
    user: Option<&'a [u8]>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    min_age_seconds: Option<i64>,
    spares_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(cx: &mut Context, mut args: Args<'a>) -> Result<Self, Error> {
        let mut filter = Self { spares_caller: true, ..Self::default() };
        while args.len() >= 2 {
            match &args.bytes()?.to_ascii_lowercase()[..] {
                b"id" => {
                    let error = Error::fixed("ERR client-id should be greater than 0");
                    filter.id = Some(args.integer_in(1.., error)? as ClientId);
                }
                b"maxage" => {
                    let error = Error::fixed("ERR maxage is not an integer or out of range");
                    match args.integer_in(.., error)? {
                        ..=0 => return Err(Error::fixed("ERR maxage should be greater than 0")),
                        seconds => filter.min_age_seconds = Some(seconds),
                    }
                }
                b"type" => filter.kind = Some(Kind::named(args.bytes()?)?),
                b"addr" => filter.peer = args.next(),
                b"laddr" => filter.local = args.next(),
                b"user" => match args.bytes()? {
                    user if Acl::of(&cx.rules()).has_user(user) => filter.user = Some(user),
                    user => return Err(Error::quoting("ERR No such user '", user, "'")),
                },
                b"skipme" => {
                    let answer = args.choice(&[("YES", true), ("NO", false)]);
                    filter.spares_caller = answer.ok_or(Error::SYNTAX)?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        args.finish().map(|()| filter)
    }

    fn passes(&self, cx: &mut Context, client: &Client) -> bool {
        let (peer, local) = listed_addresses(Admin::of(cx), client);
        let age_seconds = (clock::steady_ms() - client.created_ms) / 1000;
        self.id.is_none_or(|id| id == client.recipient.id)
            && self.kind.is_none_or(|kind| kind == Kind::of(Admin::of(cx), client))
            && self.user.is_none_or(|user| user == client.session.lock().profile.user.as_bytes())
            && self.peer.is_none_or(|address| address == peer.as_bytes())
            && self.local.is_none_or(|address| address == local.as_bytes())
            && self.min_age_seconds.is_none_or(|seconds| age_seconds >= seconds)
            && !(self.spares_caller && client.recipient == cx.caller.client)
    }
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
