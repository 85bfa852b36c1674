//! Commands about the connection itself.

use pinion_engine::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::{Protocol, Reply};

use crate::admin;
use crate::features::acl;
use crate::runtime::{Modes, Profile, RuntimeContext};

pub const COMMANDS: &[Command] = &[PING, ECHO, HELLO, QUIT, RESET];

const HELLO_NEEDS_AUTH: Error = Error::fixed(
    "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
     <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP \
     protocol version at the same time",
);

const PING: Command = Command {
    name: "ping",
    syntax: "[message]",
    summary: "Answers PONG, or the message.",
    group: Group::Connection,
    flags: &[Flag::Fast],
    run: ping,
    ..Command::BASE
};

fn ping(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match (args.next(), args.next()) {
        (_, Some(_)) => return Err(args.wrong_arity()),
        (message, _) if cx.caller.is(CallerFlags::SUBSCRIBED) && !reply.is_resp3() => {
            reply.bulks([b"pong", message.unwrap_or_default()]);
        }
        (Some(message), _) => reply.bulk(message),
        (None, _) => reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

const ECHO: Command = Command {
    name: "echo",
    syntax: "message",
    summary: "Answers with the message.",
    arity: Arity::Exactly(2),
    flags: &[Flag::Loading, Flag::Stale, Flag::Fast],
    run: echo,
    ..PING
};

fn echo(_: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk(args.bytes()?);
    Ok(())
}

const HELLO: Command = Command {
    name: "hello",
    syntax: "[protover [AUTH username password] [SETNAME clientname]]",
    summary: "Chooses the protocol, and describes the server.",
    flags: acl::BEFORE_LOGIN,
    run: hello,
    ..PING
};

fn hello(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let protocol = if args.is_done() { cx.caller.protocol } else { protocol(&mut args)? };
    let mut login = None;
    let mut name = None;
    while let Some(option) = args.next() {
        if option.eq_ignore_ascii_case(b"auth") && args.len() >= 2 {
            login = Some((args.bytes()?, args.bytes()?));
        } else if option.eq_ignore_ascii_case(b"setname") && !args.is_done() {
            name = Some(admin::client_name(args.bytes()?)?);
        } else {
            // It may be the rest of a password that has a space.
            let option = if login.is_some() { b"(redacted)" } else { option };
            return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'"));
        }
    }
    if let Some((user, password)) = login {
        acl::authenticate(cx, Some(user), password)?;
    }
    let requires_password = cx.rules().access.requires_password();
    cx.edit_session(|session| {
        if requires_password && !session.profile.modes.contains(Modes::AUTHENTICATED) {
            return Err(HELLO_NEEDS_AUTH);
        }
        if let Some(name) = name {
            session.name = name.into();
        }
        session.profile.protocol = protocol;
        Ok(())
    })?;
    reply.set_protocol(protocol);
    describe_server(cx, reply);
    Ok(())
}

fn protocol(args: &mut Args) -> Result<Protocol, Error> {
    let not_integer = Error::fixed("ERR Protocol version is not an integer or out of range");
    match args.integer_in(.., not_integer)? {
        2 => Ok(Protocol::Resp2),
        3 => Ok(Protocol::Resp3),
        _ => Err(Error::fixed("NOPROTO unsupported protocol version")),
    }
}

fn describe_server(cx: &mut Context, reply: &mut Reply) {
    let config = &cx.rules().config;
    reply.map(7);
    for word in ["server", "redis", "version", admin::REDIS_VERSION, "proto"] {
        reply.bulk(word);
    }
    reply.integer(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(cx.caller.client.id as i64);
    let role = if config.replicaof.is_some() { "replica" } else { "master" };
    for word in ["mode", admin::mode(config), "role", role, "modules"] {
        reply.bulk(word);
    }
    // A sentinel has none of their commands.
    if config.sentinel_mode { reply.array(0) } else { admin::about::write_modules(reply) }
}

const QUIT: Command = Command {
    name: "quit",
    syntax: "",
    summary: "Closes the connection once its replies are sent.",
    run: quit,
    ..HELLO
};

fn quit(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    cx.edit_session(|session| session.profile.modes |= Modes::QUITTING);
    reply.ok();
    Ok(())
}

const RESET: Command = Command {
    name: "reset",
    summary: "Returns the connection to the state in which it was opened.",
    arity: Arity::Exactly(1),
    flags: &[
        Flag::NoScript,
        Flag::Loading,
        Flag::Stale,
        Flag::Fast,
        Flag::NoAuth,
        Flag::AllowBusy,
        Flag::Session,
        Flag::AllShards,
    ],
    run: reset,
    ..QUIT
};

/// Planning ends the transaction and the watches. What describes the client's library stays.
fn reset(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let client = cx.client();
    cx.on_real_shards(move |cx| cx.stop_listening(&client));
    let mut profile = Profile { flags: cx.caller.flags & CallerFlags::TLS, ..Profile::default() };
    profile.modes.set(Modes::AUTHENTICATED, !cx.rules().access.requires_password());
    cx.edit_session(|session| {
        profile.modes |= session.profile.modes & Modes::FOLLOWS_REDIRECTS;
        session.profile = profile;
        session.selected_db = Some(0);
        session.name.clear();
    });
    reply.simple("RESET");
    Ok(())
}
