//! The CLIENT subcommands with which a connection reads and sets its own state.

use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_resp::Reply;

use super::CLIENT;
use crate::runtime::{Modes, OneShot, RuntimeContext};

pub const COMMANDS: &[Command] =
    &[ID, GETNAME, SETNAME, SETINFO, CAPA, REPLY, NO_EVICT, NO_TOUCH, IMPORT_SOURCE];

const CHANGES_PROFILE: &[Flag] = &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Session];

/// Checks a name for a connection.
pub fn client_name(name: &[u8]) -> Result<&[u8], Error> {
    let error = "ERR Client names cannot contain spaces, newlines or special characters.";
    if is_one_word(name) { Ok(name) } else { Err(Error::fixed(error)) }
}

/// Whether `text` can be a value in CLIENT LIST.
fn is_one_word(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_graphic)
}

const ID: Command = Command {
    name: "client|id",
    summary: "Returns the connection's id, which is never reused.",
    arity: Arity::Exactly(2),
    run: id,
    ..CLIENT
};

fn id(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.integer(cx.caller.client.id as i64);
    Ok(())
}

const GETNAME: Command = Command {
    name: "client|getname",
    summary: "Returns the connection's name.",
    run: getname,
    ..ID
};

fn getname(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let client = cx.client();
    reply.bulk_or_null(Some(&client.session.lock().name).filter(|name| !name.is_empty()));
    Ok(())
}

const SETNAME: Command = Command {
    name: "client|setname",
    syntax: "connection-name",
    summary: "Names the connection, or with an empty name removes its name.",
    arity: Arity::Exactly(3),
    flags: CHANGES_PROFILE,
    run: setname,
    ..CLIENT
};

fn setname(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let name = client_name(args.bytes()?)?;
    cx.edit_session(|session| session.name = name.into());
    reply.ok();
    Ok(())
}

const SETINFO: Command = Command {
    name: "client|setinfo",
    syntax: "<LIB-NAME libname | LIB-VER libver>",
    summary: "Records the client library's name or version, for CLIENT LIST.",
    arity: Arity::Exactly(4),
    run: setinfo,
    ..CLIENT
};

fn setinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (attribute, value) = (args.bytes()?, args.bytes()?);
    cx.edit_session(|session| {
        let field = match &attribute.to_ascii_lowercase()[..] {
            b"lib-name" => &mut session.library_name,
            b"lib-ver" => &mut session.library_version,
            _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
        };
        if !is_one_word(value) {
            let problem = " cannot contain spaces, newlines or special characters.";
            return Err(Error::quoting("ERR ", attribute, problem));
        }
        *field = value.into();
        Ok(())
    })?;
    reply.ok();
    Ok(())
}

const CAPA: Command = Command {
    name: "client|capa",
    syntax: "capability [capability ...]",
    summary: "With `redirect`, lets a replica send the connection to its master.",
    arity: Arity::AtLeast(3),
    run: capa,
    ..SETNAME
};

/// Other words are ignored, so that a newer client can offer more.
fn capa(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.any(|word| word.eq_ignore_ascii_case(b"redirect")) {
        cx.edit_session(|session| session.profile.modes |= Modes::FOLLOWS_REDIRECTS);
    }
    reply.ok();
    Ok(())
}

const REPLY: Command = Command {
    name: "client|reply",
    syntax: "<ON | OFF | SKIP>",
    summary: "Turns replies on or off, or drops the next one.",
    run: set_reply_mode,
    ..SETNAME
};

fn set_reply_mode(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.keyword("SKIP") {
        cx.edit_session(|session| session.one_shot |= OneShot::SKIP_REPLY);
        return Ok(());
    }
    let on = switch(&mut args)?;
    cx.edit_session(|session| session.profile.modes.set(Modes::REPLY_OFF, !on));
    if on {
        reply.ok();
    }
    Ok(())
}

const NO_EVICT: Command = Command {
    name: "client|no-evict",
    syntax: "<ON | OFF>",
    summary: "Exempts the connection from being closed to free memory.",
    flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Session],
    run: no_evict,
    ..SETNAME
};

fn no_evict(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let on = switch(&mut args)?;
    cx.edit_session(|session| session.profile.modes.set(Modes::NO_EVICT, on));
    reply.ok();
    Ok(())
}

const NO_TOUCH: Command = Command {
    name: "client|no-touch",
    syntax: "<ON | OFF>",
    summary: "Keeps the connection's commands from counting as uses of their keys.",
    run: no_touch,
    ..SETNAME
};

fn no_touch(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let on = switch(&mut args)?;
    cx.edit_session(|session| session.profile.flags.set(CallerFlags::NO_TOUCH, on));
    reply.ok();
    Ok(())
}

const IMPORT_SOURCE: Command = Command {
    name: "client|import-source",
    syntax: "<ON | OFF>",
    summary: "Under `import-mode`, lets the connection read and write expired keys.",
    run: import_source,
    ..SETNAME
};

fn import_source(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let on = switch(&mut args);
    if on != Ok(false) && !cx.settings().is_importing {
        return Err(Error::fixed("ERR Server is not in import mode"));
    }
    let on = on?;
    cx.edit_session(|session| session.profile.flags.set(CallerFlags::IMPORT_SOURCE, on));
    reply.ok();
    Ok(())
}

fn switch(args: &mut Args) -> Result<bool, Error> {
    args.choice(&[("ON", true), ("OFF", false)]).ok_or(Error::SYNTAX)
}
