//! PUBSUB, which reports on subscriptions.

use pinion_engine::pubsub::Topic;
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Flag, Group, glob};
use pinion_resp::Reply;

pub const COMMANDS: &[Command] = &[CHANNELS, SHARDCHANNELS, NUMSUB, SHARDNUMSUB, NUMPAT];

const CHANNELS: Command = Command {
    name: "pubsub|channels",
    syntax: "[pattern]",
    summary: "Lists the channels that have subscribers.",
    group: Group::PubSub,
    arity: Arity::AtLeast(2),
    flags: &[Flag::PubSub, Flag::Loading, Flag::Stale],
    run: |cx, args, reply| channels(cx, Topic::Channel, args, reply),
    ..Command::BASE
};

const SHARDCHANNELS: Command = Command {
    name: "pubsub|shardchannels",
    summary: "Lists the shard channels that have subscribers.",
    run: |cx, args, reply| channels(cx, Topic::ShardChannel, args, reply),
    ..CHANNELS
};

fn channels(cx: &mut Context, topic: Topic, mut args: Args, reply: &mut Reply) -> CommandResult {
    let pattern = args.next();
    args.finish().map_err(|_| args.subcommand_syntax())?;
    pattern.map_or(Ok(()), glob::check)?;
    let subscriptions = cx.shared().subscriptions.read();
    let pattern = pattern.map_or(glob::Matcher::ANYTHING, glob::Matcher::new);
    let matches = |name: &&[u8]| pattern.matches(name);
    reply.bulks(subscriptions.of(topic).names().filter(matches).collect::<Vec<_>>());
    Ok(())
}

const NUMSUB: Command = Command {
    name: "pubsub|numsub",
    syntax: "[channel [channel ...]]",
    summary: "Counts the subscribers of channels, leaving out those of patterns.",
    run: |cx, args, reply| numsub(cx, Topic::Channel, args, reply),
    ..CHANNELS
};

const SHARDNUMSUB: Command = Command {
    name: "pubsub|shardnumsub",
    syntax: "[shardchannel [shardchannel ...]]",
    summary: "Counts the subscribers of shard channels.",
    run: |cx, args, reply| numsub(cx, Topic::ShardChannel, args, reply),
    ..CHANNELS
};

fn numsub(cx: &mut Context, topic: Topic, args: Args, reply: &mut Reply) -> CommandResult {
    let subscriptions = cx.shared().subscriptions.read();
    reply.array(args.len() * 2);
    for name in args {
        reply.bulk(name);
        reply.count(subscriptions.of(topic).subscriber_count(name));
    }
    Ok(())
}

const NUMPAT: Command = Command {
    name: "pubsub|numpat",
    syntax: "",
    summary: "Counts the patterns that have subscribers.",
    arity: Arity::Exactly(2),
    run: numpat,
    ..CHANNELS
};

fn numpat(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.shared().subscriptions.read().of(Topic::Pattern).names().len());
    Ok(())
}
