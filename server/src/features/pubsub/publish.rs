//! PUBLISH and SPUBLISH.

use pinion_engine::commands::support::first_key;
use pinion_engine::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Flag, Group,
};
use pinion_resp::Reply;

use crate::features::cluster;
use crate::runtime::RuntimeContext;

pub const COMMANDS: &[Command] = &[PUBLISH, SPUBLISH];

const PUBLISH: Command = Command {
    name: "publish",
    syntax: "channel message",
    summary: "Sends a message to a channel, and returns how many subscriptions received it.",
    group: Group::PubSub,
    arity: Arity::Exactly(3),
    flags: &[Flag::PubSub, Flag::Loading, Flag::Stale, Flag::Fast, Flag::MayReplicate],
    run: |cx, args, reply| publish(cx, args, reply, Context::publish),
    ..Command::BASE
};

const SPUBLISH: Command = Command {
    name: "spublish",
    syntax: "shardchannel message",
    summary: "Sends a message to a shard channel, and returns how many clients received it.",
    keys: &[first_key(Access::Channel)],
    run: |cx, args, reply| publish(cx, args, reply, Context::publish_to_shard_channel),
    ..PUBLISH
};

fn publish<'a>(
    cx: &mut Context<'a>,
    mut args: Args,
    reply: &mut Reply,
    send: fn(&mut Context<'a>, &[u8], &[u8]) -> usize,
) -> CommandResult {
    let (channel, message) = (args.bytes()?, args.bytes()?);
    // A message in the log was delivered when it was new.
    let is_old = cx.caller.is(CallerFlags::REPLAY) && cx.rules().loading;
    reply.count(if is_old { 0 } else { send(cx, channel, message) });
    let is_sharded = args.command().name == SPUBLISH.name;
    if !cluster::publish(cx, is_sharded, channel, message) && cx.settings().replicates {
        cx.effect_with(|effect| effect.bulks([args.command().name.as_bytes(), channel, message]));
    }
    Ok(())
}
