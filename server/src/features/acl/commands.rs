//! The subcommands of ACL, apart from its log.

use std::sync::Arc;

use pinion_engine::pubsub::Topic;
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_resp::Reply;

use super::rule::Scope;
use super::selector::Selector;
use super::{Acl, User, UserName, category};
use crate::in_epoch;
use crate::runtime::{Client, Epoch, RuntimeContext};

pub const COMMANDS: &[Command] =
    &[SETUSER, DELUSER, LOAD, SAVE, GETUSER, LIST, USERS, DRYRUN, WHOAMI, CAT, GENPASS];

const NO_FILE: Error = Error::fixed(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);
const DEFAULT_PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

const FOR_ANYONE: Command = Command {
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale],
    ..Command::BASE
};

pub(super) const FOR_OPERATORS: Command =
    Command { flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale], ..FOR_ANYONE };

const SETUSER: Command = in_epoch!(
    setuser,
    Command {
        name: "acl|setuser",
        syntax: "username [rule [rule ...]]",
        summary: "Creates a user or changes one: by all of the rules, or by none if one is wrong.",
        arity: Arity::AtLeast(3),
        flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Epoch],
        ..Command::BASE
    }
);

fn setuser(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (rules, name) = (cx.rules(), super::user::checked_name(args.bytes()?).map_err(Error::new)?);
    let scope = Scope::new(&rules.config, cx.commands());
    let user =
        Acl::of(&rules).get(name.as_bytes()).cloned().unwrap_or_else(|| User::new(name, scope));
    let mut acl = Acl::clone(Acl::of(&rules));
    let user = user.with_rules(args, scope).map_err(|bad| bad.error())?;
    let may_lose_channels =
        acl.get(user.name.as_bytes()).is_some_and(|old| !user.keeps_channels_of(old));
    acl.put(user);
    if may_lose_channels {
        close_barred_clients(cx, &acl);
    }
    install(cx, acl);
    reply.ok();
    Ok(())
}

const DELUSER: Command = in_epoch!(
    deluser,
    Command {
        name: "acl|deluser",
        syntax: "username [username ...]",
        summary: "Deletes users, and closes their connections.",
        ..SETUSER
    }
);

fn deluser(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    let mut acl = Acl::clone(Acl::of(&cx.rules()));
    let deleted: Vec<_> = args.filter_map(|name| acl.users.remove(name)).collect();
    if deleted.iter().any(|user| user.name.is_default()) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    if !deleted.is_empty() {
        close_barred_clients(cx, &acl);
    }
    install(cx, acl);
    reply.count(deleted.len());
    Ok(())
}

const LOAD: Command = in_epoch!(
    load,
    Command {
        name: "acl|load",
        syntax: "",
        summary: "Replaces all users by those of the ACL file, unless it has an error.",
        arity: Arity::Exactly(2),
        ..SETUSER
    }
);

fn load(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    let config = &cx.rules().config;
    config.aclfile.as_ref().ok_or(NO_FILE)?;
    let acl = Acl::load(config, cx.commands()).map_err(|error| {
        Error::new(format_args!(
            "{error:#}. WARNING: ACL errors detected, no change to the previously active ACL rules \
             was performed"
        ))
    })?;
    replace_users(cx, acl);
    reply.ok();
    Ok(())
}

/// Puts the users of a file into effect.
pub fn replace_users(cx: &mut Epoch, acl: Acl) {
    close_barred_clients(cx, &acl);
    install(cx, acl);
}

/// Closes the connections that `acl` leaves no right to stay. It looks at every one.
fn close_barred_clients(cx: &mut Context, acl: &Acl) {
    for client in cx.runtime().clients.present() {
        if may_stay(cx, acl, &client) {
            continue;
        }
        // No later message may reach it, although it closes only when its core hears of this.
        cx.stop_listening(&client);
        cx.kill(&client);
    }
}

fn install(cx: &mut Epoch, acl: Acl) {
    cx.change_rules(|rules| rules.access = Arc::new(acl));
    // The rest of the caller's transaction obeys the new rules.
    cx.caller.flags -= CallerFlags::UNRESTRICTED;
}

fn may_stay(cx: &Context, acl: &Acl, client: &Client) -> bool {
    let Some(user) = acl.get(client.session.lock().profile.user.as_bytes()) else { return false };
    let subscriptions = cx.shared().subscriptions.read();
    [Topic::Channel, Topic::Pattern, Topic::ShardChannel].into_iter().all(|topic| {
        let mut names = subscriptions.of(topic).names_of(client.id);
        names.all(|name| user.allows_channel(topic, name))
    })
}

const SAVE: Command = Command {
    name: "acl|save",
    summary: "Replaces the ACL file by the present users.",
    // Every shard is held so that no two saves overlap.
    flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::AllShards],
    run: save,
    ..FOR_OPERATORS
};

fn save(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let rules = cx.rules();
    let path = rules.config.aclfile.as_ref().ok_or(NO_FILE)?;
    Acl::of(&rules).save(path).map_err(|error| {
        log::warn!("Cannot save the ACL file {}: {error}", path.display());
        Error::fixed(
            "ERR There was an error trying to save the ACLs. Please check the server logs for more \
             information",
        )
    })?;
    reply.ok();
    Ok(())
}

const GETUSER: Command = Command {
    name: "acl|getuser",
    syntax: "username",
    summary: "Describes a user.",
    arity: Arity::Exactly(3),
    run: getuser,
    ..FOR_OPERATORS
};

fn getuser(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let rules = cx.rules();
    let Some(user) = Acl::of(&rules).get(args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    let flags = user.flags();
    reply.map(6);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.password_hashes());
    write_selector_fields(&user.root, reply);
    reply.bulk("selectors");
    reply.array(user.selectors.len());
    for selector in &user.selectors {
        reply.map(3);
        write_selector_fields(selector, reply);
    }
    Ok(())
}

fn write_selector_fields(selector: &Selector, reply: &mut Reply) {
    for (name, rules) in [
        ("commands", selector.commands.rules()),
        ("keys", selector.key_rules()),
        ("channels", selector.channel_rules()),
    ] {
        reply.bulk(name);
        reply.bulk(rules.join(&b' '));
    }
}

const LIST: Command = Command {
    name: "acl|list",
    summary: "Returns every user, as a line of an ACL file.",
    run: list,
    ..FOR_OPERATORS
};

fn list(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.bulks(Acl::of(&cx.rules()).users.values().map(|user| user.line()));
    Ok(())
}

const USERS: Command = Command {
    name: "acl|users",
    summary: "Returns the names of all users.",
    run: users,
    ..FOR_OPERATORS
};

fn users(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.bulks(Acl::of(&cx.rules()).users.keys().map(UserName::as_bytes));
    Ok(())
}

const DRYRUN: Command = Command {
    name: "acl|dryrun",
    syntax: "username command [arg [arg ...]]",
    summary: "Says whether a user may run a request, without running it.",
    arity: Arity::AtLeast(4),
    run: dryrun,
    ..FOR_OPERATORS
};

fn dryrun(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (rules, name) = (cx.rules(), args.bytes()?);
    let user = Acl::of(&rules).get(name);
    let user = user.ok_or_else(|| Error::quoting("ERR User '", name, "' not found"))?;
    let whole = args.request();
    let request = whole.slice(whole.len() - args.len(), whole.len());
    let command = cx.commands().resolve(request).map_err(|rejection| match rejection.command {
        Some(_) => rejection.error,
        None => Error::quoting("ERR Command '", request.word(0), "' not found"),
    })?;
    match user.check(command, request) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.explanation()),
    }
    Ok(())
}

const WHOAMI: Command = Command {
    name: "acl|whoami",
    summary: "Returns the name of the connection's user.",
    run: whoami,
    ..FOR_ANYONE
};

fn whoami(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk(cx.client().session.lock().profile.user.as_bytes());
    Ok(())
}

const CAT: Command = Command {
    name: "acl|cat",
    syntax: "[category]",
    summary: "Lists the categories, or the commands in one.",
    arity: Arity::AtLeast(2),
    run: cat,
    ..FOR_ANYONE
};

fn cat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let name = args.next();
    args.finish().map_err(|_| args.subcommand_syntax())?;
    let Some(name) = name else {
        reply.bulks(category::names());
        return Ok(());
    };
    let category =
        category::named(name).ok_or_else(|| Error::quoting("ERR Unknown category '", name, "'"))?;
    let members = cx.commands().all().filter(|command| category.has(command));
    reply.bulks(members.map(|command| command.name).collect::<Vec<_>>());
    Ok(())
}

const GENPASS: Command = Command {
    name: "acl|genpass",
    syntax: "[bits]",
    summary: "Returns a password from the kernel's random source, of 256 bits unless told.",
    run: genpass,
    ..CAT
};

fn genpass(_: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let bits = match args.len() {
        0 => DEFAULT_PASSWORD_BITS,
        1 => args.integer()?,
        _ => return Err(args.subcommand_syntax()),
    };
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Error::new(format_args!(
            "ACL GENPASS argument must be the number of bits for the output password, a positive \
             number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let mut random = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut random).map_err(Error::new)?;
    reply.bulk(&hex::encode(random)[..(bits as usize).div_ceil(4)]);
    Ok(())
}
