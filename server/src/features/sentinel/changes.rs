//! The commands that change a sentinel's state: those of operators, and those of other sentinels.

use std::sync::Arc;

use pinion_cluster::sentinel::{self as machine, Crashes, HELLO_CHANNEL, Opinion};
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group, glob};
use pinion_resp::Reply;

use super::queries::write_pairs;
use super::{SUBCOMMAND, Shared, exact_words, refusal, save_failure, words};
use crate::in_epoch;
use crate::os::logging;
use crate::runtime::{Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[
    PUBLISH,
    IS_DOWN,
    Command { name: "sentinel|is-primary-down-by-addr", ..IS_DOWN },
    MONITOR,
    REMOVE,
    SET,
    RESET,
    FAILOVER,
    FLUSHCONFIG,
    CONFIG,
    DEBUG,
    SIMULATE_FAILURE,
];

const LOGLEVEL: &str = "loglevel";

const PUBLISH: Command = Command {
    name: "publish",
    syntax: "channel message",
    summary: "Takes another sentinel's hello message.",
    group: Group::PubSub,
    arity: Arity::Exactly(3),
    flags: &[Flag::PubSub, Flag::Stale, Flag::Fast],
    run: publish,
    ..Command::BASE
};

fn publish(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let [HELLO_CHANNEL, message] = exact_words(args)? else {
        return Err(Error::new("Only HELLO messages are accepted by Sentinel instances."));
    };
    let shared = Shared::of(cx);
    shared.lock().receive_hello(message);
    shared.waker.wake();
    reply.count(1);
    Ok(())
}

const IS_DOWN: Command = Command {
    name: "sentinel|is-master-down-by-addr",
    syntax: "host port epoch candidate",
    summary: "Says whether a master is down and, unless the candidate is *, votes for a leader.",
    arity: Arity::Exactly(6),
    run: is_down,
    ..SUBCOMMAND
};

fn is_down(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let (shared, question) = (Shared::of(cx), exact_words::<4>(args)?);
    let Opinion { is_down, vote } = match question {
        [.., "*"] => shared.lock().give_opinion(question).map_err(refusal)?,
        _ => shared.change(|machine| machine.give_opinion(question))?,
    };
    reply.array(3);
    reply.integer(is_down.into());
    reply.bulk(vote.leader.as_deref().unwrap_or("*"));
    reply.integer(vote.epoch as i64);
    Ok(())
}

const MONITOR: Command = Command {
    name: "sentinel|monitor",
    syntax: "name host port quorum",
    summary: "Starts monitoring a master.",
    arity: Arity::Exactly(6),
    run: monitor,
    ..SUBCOMMAND
};

fn monitor(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let words = exact_words(args)?;
    Shared::of(cx).change(|machine| machine.monitor(words)).map(|()| reply.ok())
}

const REMOVE: Command = Command {
    name: "sentinel|remove",
    syntax: "name",
    summary: "Stops monitoring a master.",
    arity: Arity::Exactly(3),
    run: remove,
    ..SUBCOMMAND
};

fn remove(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let [name] = exact_words(args)?;
    Shared::of(cx).change(|machine| machine.remove(name)).map(|()| reply.ok())
}

const SET: Command = Command {
    name: "sentinel|set",
    syntax: "name option value [option value ...]",
    summary: "Changes the options of a master: all of them, or none if one is wrong.",
    arity: Arity::AtLeast(5),
    run: set,
    ..SUBCOMMAND
};

fn set(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let words = words(args)?;
    Shared::of(cx).change(|machine| machine.set_options(words[0], &words[1..])).map(|()| reply.ok())
}

const RESET: Command = Command {
    name: "sentinel|reset",
    syntax: "pattern",
    summary: "Forgets the replicas and sentinels of the matching masters, to find them anew.",
    run: reset,
    ..REMOVE
};

fn reset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let pattern = args.bytes()?;
    let matches = |name: &str| glob::matches(pattern, name.as_bytes());
    Shared::of(cx).change(|machine| Ok(machine.reset(matches))).map(|count| reply.count(count))
}

const FAILOVER: Command = Command {
    name: "sentinel|failover",
    summary: "Promotes a replica without an election, losing no write if the master is up.",
    run: failover,
    ..REMOVE
};

fn failover(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let [name] = exact_words(args)?;
    Shared::of(cx).change(|machine| machine.fail_over(name)).map(|()| reply.ok())
}

const FLUSHCONFIG: Command = Command {
    name: "sentinel|flushconfig",
    summary: "Saves the sentinel's state and users in its configuration file.",
    arity: Arity::Exactly(2),
    run: flushconfig,
    ..SUBCOMMAND
};

fn flushconfig(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let shared = Shared::of(cx);
    shared.save(&mut shared.lock()).map_err(save_failure).map(|()| reply.ok())
}

const CONFIG: Command = in_epoch!(
    config,
    Command {
        name: "sentinel|config",
        syntax: "GET pattern [pattern ...] | SET name value [name value ...]",
        summary: "Reads or changes the sentinel's own settings.",
        arity: Arity::AtLeast(4),
        flags: &[Flag::Admin, Flag::Epoch],
        ..SUBCOMMAND
    }
);

fn config(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.keyword("get") {
        config_get(cx, args, reply);
        Ok(())
    } else if args.keyword("set") {
        config_set(cx, &words(args)?).map(|()| reply.ok())
    } else {
        Err(Error::new(
            "Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> \
             [<param> <value> ...] are supported.",
        ))
    }
}

fn config_get(cx: &mut Context, patterns: Args, reply: &mut Reply) {
    let own = Shared::of(cx).lock().settings().values();
    let mut rest: Vec<_> = own.into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    let level = cx.rules().config.get([LOGLEVEL.as_bytes()], glob::matches);
    rest.extend(level.into_iter().map(|(_, level)| (LOGLEVEL, level)));
    let mut found = Vec::new();
    for pattern in patterns {
        let matches =
            |(name, _): &mut (&str, _)| glob::matches_ignoring_case(pattern, name.as_bytes());
        found.extend(rest.extract_if(.., matches));
    }
    write_pairs(reply, &found);
}

/// Changes all the settings, or none if one is wrong.
fn config_set(cx: &mut Epoch, words: &[&str]) -> CommandResult {
    let shared = Shared::of(cx);
    let (mut settings, mut config) = (shared.lock().settings().clone(), cx.rules().config.clone());
    for (index, pair) in words.chunks(2).enumerate() {
        let &[name, value] = pair else {
            return Err(Error::new(format_args!("Missing argument '{}' value", pair[0])));
        };
        if words.iter().step_by(2).take(index).any(|earlier| earlier.eq_ignore_ascii_case(name)) {
            let problem = format_args!("Duplicate argument '{name}' to SENTINEL CONFIG SET");
            return Err(Error::new(problem));
        } else if name.eq_ignore_ascii_case(LOGLEVEL) {
            let bad = machine::Error::BadSetting { name: name.into(), value: value.into() };
            let changed = config.with_changes(&[(name.as_bytes(), value.as_bytes())], false);
            config = Arc::new(changed.map_err(|_| refusal(bad))?);
        } else {
            settings.set(name, value).map_err(refusal)?;
        }
    }
    logging::apply(&config).map_err(Error::new)?;
    cx.change_rules(|rules| rules.config = config);
    shared.change(|machine| {
        machine.set_settings(settings);
        Ok(())
    })
}

const DEBUG: Command = Command {
    name: "sentinel|debug",
    syntax: "[period milliseconds [period milliseconds ...]]",
    summary: "Lists the protocol's periods, or changes them until the next restart.",
    arity: Arity::AtLeast(2),
    run: debug,
    ..SUBCOMMAND
};

fn debug(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let (shared, words) = (Shared::of(cx), words(args)?);
    let mut machine = shared.lock();
    let mut timing = machine.timing();
    if words.is_empty() {
        write_pairs(reply, &timing.values().map(|(name, ms)| (name, ms.to_string())));
        return Ok(());
    }
    for pair in words.chunks(2) {
        timing.set(pair[0], pair.get(1).copied()).map_err(refusal)?;
    }
    machine.set_timing(timing);
    shared.waker.wake();
    reply.ok();
    Ok(())
}

const SIMULATE_FAILURE: Command = Command {
    name: "sentinel|simulate-failure",
    syntax: "[CRASH-AFTER-ELECTION] [CRASH-AFTER-PROMOTION] [HELP]",
    summary: "Makes the sentinel exit in the middle of its next failover, for a drill.",
    run: simulate_failure,
    ..DEBUG
};

fn simulate_failure(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let [election, promotion] = ["crash-after-election", "crash-after-promotion"];
    let mut crashes = Crashes::default();
    while !args.is_done() {
        if args.keyword(election) {
            crashes.after_election = true;
        } else if args.keyword(promotion) {
            crashes.after_promotion = true;
        } else if args.keyword("help") {
            reply.bulks([election, promotion]);
            return Ok(());
        } else {
            return Err(Error::new("Unknown failure simulation specified"));
        }
    }
    *Shared::of(cx).lock().crashes() = crashes;
    reply.ok();
    Ok(())
}
