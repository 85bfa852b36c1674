//! SUBSCRIBE and its kin.

use pinion_engine::commands::support::keys_from;
use pinion_engine::glob;
use pinion_engine::pubsub::Topic;
use pinion_engine::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::Reply;

use crate::runtime::{RuntimeContext, kept_bytes};

pub const COMMANDS: &[Command] =
    &[SUBSCRIBE, PSUBSCRIBE, SSUBSCRIBE, UNSUBSCRIBE, PUNSUBSCRIBE, SUNSUBSCRIBE];

const SUBSCRIBE: Command = Command {
    name: "subscribe",
    syntax: "channel [channel ...]",
    summary: "Listens for the messages of channels.",
    group: Group::PubSub,
    arity: Arity::AtLeast(2),
    flags: &[
        Flag::PubSub,
        Flag::NoScript,
        Flag::Loading,
        Flag::Stale,
        Flag::Session,
        Flag::AllShards,
    ],
    run: |cx, args, reply| subscribe(cx, Topic::Channel, args, reply),
    ..Command::BASE
};

const PSUBSCRIBE: Command = Command {
    name: "psubscribe",
    syntax: "pattern [pattern ...]",
    summary: "Listens for the messages of all channels that match patterns.",
    run: |cx, args, reply| subscribe(cx, Topic::Pattern, args, reply),
    ..SUBSCRIBE
};

const SSUBSCRIBE: Command = Command {
    name: "ssubscribe",
    syntax: "shardchannel [shardchannel ...]",
    summary: "Listens for the messages of shard channels.",
    keys: &[keys_from(1, Access::Channel)],
    run: |cx, args, reply| subscribe(cx, Topic::ShardChannel, args, reply),
    ..SUBSCRIBE
};

fn subscribe(cx: &mut Context, topic: Topic, args: Args, reply: &mut Reply) -> CommandResult {
    if topic == Topic::ShardChannel && cx.caller.is(CallerFlags::IN_TRANSACTION) {
        return Err(Error::fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    if topic == Topic::Pattern {
        args.clone().try_for_each(glob::check)?;
    }
    let (client, verb) = (cx.caller.client, args.command().name);
    let mut subscriptions = cx.shared().subscriptions.write();
    let mut added_bytes = 0;
    for name in args {
        if subscriptions.of_mut(topic).add(client, name) {
            added_bytes += kept_bytes(name);
        }
        confirm(reply, verb, Some(name), subscriptions.count_with(topic, client.id));
    }
    drop(subscriptions);
    update_session(cx, |bytes| bytes + added_bytes);
    Ok(())
}

const UNSUBSCRIBE: Command = Command {
    name: "unsubscribe",
    syntax: "[channel [channel ...]]",
    summary: "Stops listening to some channels, or to all.",
    arity: Arity::AtLeast(1),
    run: |cx, args, reply| unsubscribe(cx, Topic::Channel, args, reply),
    ..SUBSCRIBE
};

const PUNSUBSCRIBE: Command = Command {
    name: "punsubscribe",
    syntax: "[pattern [pattern ...]]",
    summary: "Stops listening to some patterns, or to all.",
    run: |cx, args, reply| unsubscribe(cx, Topic::Pattern, args, reply),
    ..UNSUBSCRIBE
};

const SUNSUBSCRIBE: Command = Command {
    name: "sunsubscribe",
    syntax: "[shardchannel [shardchannel ...]]",
    summary: "Stops listening to some shard channels, or to all.",
    keys: SSUBSCRIBE.keys,
    run: |cx, args, reply| unsubscribe(cx, Topic::ShardChannel, args, reply),
    ..UNSUBSCRIBE
};

fn unsubscribe(cx: &mut Context, topic: Topic, args: Args, reply: &mut Reply) -> CommandResult {
    let (client, verb) = (cx.caller.client, args.command().name);
    let mut subscriptions = cx.shared().subscriptions.write();
    let names: Vec<Vec<u8>> = match args.is_done() {
        true => subscriptions.of(topic).names_of(client.id).map(Vec::from).collect(),
        false => args.map(Vec::from).collect(),
    };
    let mut removed_bytes = 0;
    for name in &names {
        if subscriptions.of_mut(topic).remove(client, name) {
            removed_bytes += kept_bytes(name);
        }
        confirm(reply, verb, Some(name), subscriptions.count_with(topic, client.id));
    }
    if names.is_empty() {
        confirm(reply, verb, None, subscriptions.count_with(topic, client.id));
    }
    drop(subscriptions);
    update_session(cx, |bytes| bytes.saturating_sub(removed_bytes));
    Ok(())
}

fn confirm(reply: &mut Reply, verb: &str, name: Option<&[u8]>, count: usize) {
    reply.push(3);
    reply.bulk(verb);
    reply.bulk_or_null(name);
    reply.count(count);
}

fn update_session(cx: &mut Context, change_bytes: impl FnOnce(usize) -> usize) {
    let subscribed = cx.shared().subscriptions.read().has_client(cx.caller.client.id);
    cx.edit_session(|session| {
        session.profile.flags.set(CallerFlags::SUBSCRIBED, subscribed);
        let bytes = change_bytes(session.subscription_bytes);
        session.subscription_bytes = if subscribed { bytes } else { 0 };
    });
}
