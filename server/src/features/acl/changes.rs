//! The subcommands of ACL that change users, or the file of them.
//!
//! A change is made on a copy, which takes the place of the rules' one only if all of it is valid.
//! Each request is checked anew, but a login and a subscription last. So the clients whose user is
//! gone, or may no longer hear their channels, are closed in the same operation.

use std::sync::Arc;

use pinion_engine::pubsub::Topic;
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_resp::Reply;

use super::rule::Scope;
use super::{Acl, FOR_OPERATORS, User};
use crate::in_epoch;
use crate::runtime::{Client, Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[SETUSER, DELUSER, LOAD, SAVE];

const NO_FILE: Error = Error::fixed(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);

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
    let rules = cx.rules();
    let name = super::user::checked_name(args.bytes()?).map_err(Error::new)?;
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
