//! A command as COMMAND INFO describes it. Cluster clients route requests by this.

use pinion_engine::{Access, Arity, Flag, Keys, Registered};
use pinion_resp::Reply;

use super::write_flags;
use crate::features::acl;

/// The flags that Redis shows, in its order.
const FLAG_NAMES: &[(Flag, &str)] = &[
    (Flag::Write, "write"),
    (Flag::ReadOnly, "readonly"),
    (Flag::DenyOom, "denyoom"),
    (Flag::Admin, "admin"),
    (Flag::PubSub, "pubsub"),
    (Flag::NoScript, "noscript"),
    (Flag::Blocking, "blocking"),
    (Flag::Loading, "loading"),
    (Flag::Stale, "stale"),
    (Flag::SkipMonitor, "skip_monitor"),
    (Flag::SkipSlowlog, "skip_slowlog"),
    (Flag::Asking, "asking"),
    (Flag::Fast, "fast"),
    (Flag::NoAuth, "no_auth"),
    (Flag::NoMandatoryKeys, "no_mandatory_keys"),
    (Flag::NoMulti, "no_multi"),
];

pub fn write(command: &Registered, reply: &mut Reply) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(match command.arity {
        Arity::Exactly(words) => words as i64,
        Arity::AtLeast(words) => -(words as i64),
    });
    write_flags(&flag_names(command), reply);
    let Span { first, last, step } = fixed_span(command);
    [first, last, step].into_iter().for_each(|number| reply.integer(number));
    let categories = acl::categories(command).into_iter().map(|name| format!("@{name}"));
    write_flags(&categories.collect::<Vec<_>>(), reply);
    // Tips
    reply.set(0);
    reply.set(command.keys.len());
    command.keys.iter().for_each(|keys| write_key_spec(command, keys, reply));
    match command.subcommands.len() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    command.subcommands.iter().for_each(|subcommand| write(subcommand, reply));
}

fn flag_names(command: &Registered) -> Vec<&'static str> {
    let declared = FLAG_NAMES.iter().filter(|(flag, _)| command.has(*flag)).map(|(_, name)| *name);
    let reaches_other_keys = !command.keys.is_empty() && command.needs_all_shards.is_some();
    let is_movable = reaches_other_keys || command.keys.iter().any(|keys| Span::of(keys).is_none());
    declared
        .chain(is_movable.then_some("movablekeys"))
        .chain(command.has(Flag::AllowBusy).then_some("allow_busy"))
        .collect()
}

/// Key positions that do not depend on the arguments. A negative `last` counts from the end.
#[derive(Default)]
struct Span {
    first: i64,
    last: i64,
    step: i64,
}

impl Span {
    fn of(keys: &Keys) -> Option<Self> {
        let (first, last, step) = match *keys {
            Keys::One { position, .. } => (position, position as isize, 1),
            Keys::Range { first, last, step, .. } => (first, last, step),
            Keys::Counted { .. } | Keys::Custom(_) => return None,
        };
        Some(Self { first: first as i64, last: last as i64, step: step as i64 })
    }
}

/// The first run of keys at fixed positions, or zeros.
fn fixed_span(command: &Registered) -> Span {
    let join = |span: Span, next: Span| match next.first == span.last + 1 {
        true => Span { last: next.last, ..span },
        false => span,
    };
    command.keys.iter().filter_map(Span::of).reduce(join).unwrap_or_default()
}

pub fn declared_access(keys: &Keys) -> Option<Access> {
    match *keys {
        Keys::One { access, .. } | Keys::Range { access, .. } | Keys::Counted { access, .. } => {
            Some(access)
        }
        Keys::Custom(_) => None,
    }
}

/// What a function finds is `unknown`, which tells a client to ask COMMAND GETKEYS.
fn write_key_spec(command: &Registered, keys: &Keys, reply: &mut Reply) {
    let widest = if command.has(Flag::Write) { Access::ReadWrite } else { Access::Read };
    reply.map(3);
    reply.bulk("flags");
    write_flags(access_flags(declared_access(keys).unwrap_or(widest)), reply);
    let mut write_step = |title: &str, kind: &str, spec: &[(&str, i64)]| {
        reply.bulk(title);
        reply.map(2);
        ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
        reply.map(spec.len());
        for (name, value) in spec {
            reply.bulk(name);
            reply.integer(*value);
        }
    };
    if let Some(Span { first, last, step }) = Span::of(keys) {
        let last = if last < 0 { last } else { last - first };
        write_step("begin_search", "index", &[("index", first)]);
        write_step("find_keys", "range", &[("lastkey", last), ("keystep", step), ("limit", 0)]);
    } else if let Keys::Counted { count_at, .. } = *keys {
        write_step("begin_search", "index", &[("index", count_at as i64)]);
        write_step("find_keys", "keynum", &[("keynumidx", 0), ("firstkey", 1), ("keystep", 1)]);
    } else {
        write_step("begin_search", "unknown", &[]);
        write_step("find_keys", "unknown", &[]);
    }
}

pub fn access_flags(access: Access) -> &'static [&'static str] {
    match access {
        Access::Inspect => &["RO"],
        Access::Read => &["RO", "access"],
        Access::Insert => &["RW", "insert"],
        Access::Update => &["RW", "update"],
        Access::Trim => &["RW", "delete"],
        Access::ReadWrite => &["RW", "access", "update"],
        Access::UpdateTrim => &["RW", "update", "delete"],
        Access::ReadInsert => &["RW", "access", "insert"],
        Access::Pop => &["RW", "access", "delete"],
        Access::Overwrite => &["OW", "update"],
        Access::Create => &["OW", "insert"],
        Access::Remove => &["RM", "delete"],
        Access::Channel => &["not_key"],
        Access::Depends(_) => &["RW", "access", "update", "variable_flags"],
    }
}
