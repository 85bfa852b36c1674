//! A command as COMMAND INFO describes it. Cluster clients route requests by this.

use pinion_engine::{Access, Arity, Flag, Registered, Search};
use pinion_resp::Reply;

use super::{module_of, tips, write_flags};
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
    let searches = searches(command);
    write_flags(&flag_names(command, &searches), reply);
    let Span { first, last, step } = fixed_span(&searches);
    [first, last, step].into_iter().for_each(|number| reply.integer(number));
    let categories = acl::categories(command).into_iter().map(|name| format!("@{name}"));
    write_flags(&categories.collect::<Vec<_>>(), reply);
    let tips = tips::of(command.name);
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(searches.len());
    searches.iter().for_each(|&(search, access)| write_key_spec(search, access, reply));
    match command.subcommands.len() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    command.subcommands.iter().for_each(|subcommand| write(subcommand, reply));
}

pub fn searches(command: &Registered) -> Vec<(Search, Access)> {
    command.keys.iter().flat_map(|keys| keys.searches()).collect()
}

fn flag_names(command: &Registered, searches: &[(Search, Access)]) -> Vec<&'static str> {
    let declared = FLAG_NAMES.iter().filter(|(flag, _)| command.has(*flag)).map(|(_, name)| *name);
    let is_movable = searches.iter().any(|(search, _)| Span::of(search).is_none());
    declared
        .chain(module_of(command).map(|_| "module"))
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
    fn of(search: &Search) -> Option<Self> {
        let Search::Range { first, last, step } = *search else { return None };
        Some(Self { first: first as i64, last: last as i64, step: step as i64 })
    }
}

/// The first run of keys at fixed positions, or zeros.
fn fixed_span(searches: &[(Search, Access)]) -> Span {
    let join = |span: Span, next: Span| match next.first == span.last + 1 {
        true => Span { last: next.last, ..span },
        false => span,
    };
    searches.iter().filter_map(|(search, _)| Span::of(search)).reduce(join).unwrap_or_default()
}

fn write_key_spec(search: Search, access: Access, reply: &mut Reply) {
    let mut flags = access_flags(access).to_vec();
    flags.extend(matches!(access, Access::Depends(..)).then_some("variable_flags"));
    flags.extend(matches!(search, Search::AllAfterLast { .. }).then_some("incomplete"));
    reply.map(3);
    reply.bulk("flags");
    write_flags(&flags, reply);
    write_begin_search(search, reply);
    write_find_keys(search, reply);
}

fn write_begin_search(search: Search, reply: &mut Reply) {
    let (keyword, from) = match search {
        Search::Range { first: index, .. } | Search::Counted { count_at: index, .. } => {
            return write_step("begin_search", "index", &[("index", index as isize)], reply);
        }
        Search::Unknown => return write_step("begin_search", "unknown", &[], reply),
        Search::After { keyword, from } | Search::HalfAfter { keyword, from } => (keyword, from),
        Search::AllAfterLast { keyword } => (keyword, -2),
    };
    write_step_heading("begin_search", "keyword", reply);
    reply.map(2);
    ["keyword", keyword, "startfrom"].iter().for_each(|word| reply.bulk(word));
    reply.integer(from as i64);
}

fn write_find_keys(search: Search, reply: &mut Reply) {
    // A `lastkey` that is not negative counts from the first key, and `limit` divides what is left.
    let range =
        |last, step, limit| ("range", [("lastkey", last), ("keystep", step), ("limit", limit)]);
    let (kind, spec) = match search {
        Search::Range { last: last @ ..0, step, .. } => range(last, step as isize, 0),
        Search::Range { first, last, step } => range(last - first as isize, step as isize, 0),
        Search::After { .. } => range(0, 1, 0),
        Search::HalfAfter { .. } => range(-1, 1, 2),
        Search::AllAfterLast { .. } => range(-1, 1, 0),
        Search::Counted { step, .. } => {
            ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)])
        }
        Search::Unknown => return write_step("find_keys", "unknown", &[], reply),
    };
    write_step("find_keys", kind, &spec, reply);
}

fn write_step(title: &str, kind: &str, spec: &[(&str, isize)], reply: &mut Reply) {
    write_step_heading(title, kind, reply);
    reply.map(spec.len());
    for &(name, value) in spec {
        reply.bulk(name);
        reply.integer(value as i64);
    }
}

fn write_step_heading(title: &str, kind: &str, reply: &mut Reply) {
    reply.bulk(title);
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
}

pub fn access_flags(access: Access) -> &'static [&'static str] {
    match access {
        Access::Inspect => &["RO"],
        Access::Read => &["RO", "access"],
        Access::ReadAndCache => &["RW", "access"],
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
        Access::Depends(_, &shown) => access_flags(shown),
    }
}
