//! COMMAND: what the declarations say, in the forms that Redis's clients read.

mod docs;
mod info;
#[cfg(test)]
mod manual;
mod releases;
mod syntax;
mod tips;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bytes::Bytes;
use pinion_engine::types::extension::Module;
use pinion_engine::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group, Registered, Registry,
    glob,
};
use pinion_resp::{Protocol, Reply};

use super::Admin;
use crate::features::acl;

pub const COMMANDS: &[Command] = &[COMMAND, INFO, COUNT, LIST, DOCS, GETKEYS, GETKEYSANDFLAGS];

/// The commands that clients can call, by name and without their subcommands.
fn public(commands: &Registry) -> Vec<&'static Registered> {
    let mut public: Vec<_> = commands.public().collect();
    public.sort_by_key(|command| command.name);
    public
}

const COMMAND: Command = Command {
    name: "command",
    summary: "Describes every command.",
    also_in: &[Group::Connection],
    flags: &[Flag::Loading, Flag::Stale],
    run: describe,
    ..Command::BASE
};

const INFO: Command = Command {
    name: "command|info",
    syntax: "[command-name [command-name ...]]",
    summary: "Returns the arity, flags and key positions of the named commands, or of all.",
    arity: Arity::AtLeast(2),
    ..COMMAND
};

/// The replies about all commands. They never change, and cluster clients and `redis-cli` ask for
/// one on connecting.
#[derive(Default)]
pub(super) struct Catalogs {
    info: Catalog,
    docs: Catalog,
    /// What `info` has about each command, by its id.
    entries: OnceLock<Box<[Catalog]>>,
}

/// A reply in RESP2 and in RESP3.
#[derive(Default)]
struct Catalog([OnceLock<Bytes>; 2]);

impl Catalog {
    /// Has `write` answer a request with these arguments, but only once if there are none.
    fn answer(&self, args: Args, reply: &mut Reply, write: impl FnOnce(Args, &mut Reply)) {
        if args.is_done() {
            self.repeat(reply, |reply| write(args, reply))
        } else {
            write(args, reply)
        }
    }

    /// Gives the reply that `write` gave the first time.
    fn repeat(&self, reply: &mut Reply, write: impl FnOnce(&mut Reply)) {
        let protocol = reply.protocol();
        reply.shared_raw(self.0[usize::from(protocol == Protocol::Resp3)].get_or_init(|| {
            let mut bytes = Vec::new();
            write(&mut Reply::new(&mut bytes, protocol));
            bytes.into_boxed_slice().into()
        }));
    }
}

fn describe(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let catalogs = &Admin::of(cx).catalogs;
    catalogs.info.answer(args, reply, |args, reply| {
        let blank = || cx.commands().all().map(|_| Catalog::default()).collect();
        let entries = catalogs.entries.get_or_init(blank);
        let commands = chosen(cx.commands(), args);
        reply.array(commands.len());
        for command in commands {
            match command {
                Some(command) => {
                    entries[command.id].repeat(reply, |reply| info::write(command, reply))
                }
                None => reply.null(),
            }
        }
    });
    Ok(())
}

/// The commands that the arguments name or, without any, all.
fn chosen(commands: &Registry, names: Args) -> Vec<Option<&'static Registered>> {
    match names.len() {
        0 => public(commands).into_iter().map(Some).collect(),
        _ => names.map(|name| commands.named(name)).collect(),
    }
}

const DOCS: Command = Command {
    name: "command|docs",
    summary: "Returns the summaries and arguments of the named commands, or of all.",
    run: document,
    ..INFO
};

fn document(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    Admin::of(cx).catalogs.docs.answer(args, reply, |args, reply| {
        let found = chosen(cx.commands(), args).into_iter().flatten();
        let distinct: BTreeMap<_, _> = found.map(|command| (command.name, command)).collect();
        docs::write(distinct.into_values(), reply);
    });
    Ok(())
}

const COUNT: Command = Command {
    name: "command|count",
    summary: "Counts the commands, without subcommands.",
    arity: Arity::Exactly(2),
    run: count,
    ..COMMAND
};

fn count(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.commands().public().count());
    Ok(())
}

const LIST: Command = Command {
    name: "command|list",
    syntax: "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
    summary: "Returns the names of commands and subcommands.",
    run: list,
    ..INFO
};

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    type Filter = fn(&Registered, &[u8]) -> bool;
    const FILTERS: &[(&str, Filter)] = &[
        ("MODULE", |command, wanted| {
            module_of(command).is_some_and(|module| module.name.as_bytes() == wanted)
        }),
        ("ACLCAT", |command, wanted| {
            acl::categories(command).iter().any(|name| wanted.eq_ignore_ascii_case(name.as_bytes()))
        }),
        ("PATTERN", |command, pattern| {
            glob::matches_ignoring_case(pattern, command.name.as_bytes())
        }),
    ];
    let mut filter = None;
    while args.keyword("FILTERBY") {
        filter = Some((args.choice(FILTERS).ok_or(Error::SYNTAX)?, args.bytes()?));
    }
    args.finish()?;
    let names: Vec<_> = public(cx.commands())
        .into_iter()
        .flat_map(|command| std::iter::once(command).chain(command.subcommands.iter().copied()))
        .filter(|command| filter.is_none_or(|(passes, argument)| passes(command, argument)))
        .map(|command| command.name)
        .collect();
    reply.bulks(names);
    Ok(())
}

const GETKEYS: Command = Command {
    name: "command|getkeys",
    syntax: "command [arg [arg ...]]",
    summary: "Returns the keys in a request.",
    arity: Arity::AtLeast(3),
    run: getkeys,
    ..COMMAND
};

fn getkeys(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    reply.bulks(keys_in(cx, args)?.into_iter().map(|(name, _)| name));
    Ok(())
}

const GETKEYSANDFLAGS: Command = Command {
    name: "command|getkeysandflags",
    summary: "Returns the keys in a request, and what it would do to each.",
    run: getkeysandflags,
    ..GETKEYS
};

fn getkeysandflags(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let keys = keys_in(cx, args)?;
    reply.array(keys.len());
    for (name, access) in keys {
        reply.array(2);
        reply.bulk(name);
        write_flags(info::access_flags(access), reply);
    }
    Ok(())
}

/// The keys of the request that the arguments make up.
fn keys_in<'a>(cx: &Context, args: Args<'a>) -> Result<Vec<(&'a [u8], Access)>, Error> {
    let request = args.request().slice(args.next_position(), args.request().len());
    let resolved = cx.commands().resolve(request);
    let command = resolved.as_ref().map_or_else(|rejection| rejection.command, |c| Some(*c));
    let command = command.ok_or(Error::fixed("ERR Invalid command specified"))?;
    if info::searches(command).iter().all(|(_, access)| matches!(access, Access::Channel)) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if resolved.is_err() {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    if !command.visit_keys(request, |position, access| keys.push((request.word(position), access)))
    {
        keys.clear();
    }
    if keys.is_empty() && !command.has(Flag::NoMandatoryKeys) {
        return Err(Error::fixed("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn write_flags(flags: &[impl AsRef<[u8]>], reply: &mut Reply) {
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.simple(flag));
}

/// The module from which Redis has this command.
fn module_of(command: &Registered) -> Option<Module> {
    let Group::Extension(kind) = command.group else { return None };
    Some(kind.about().module)
}

/// Finds a command in a table whose rows each give one value to a list of names.
fn look_up<T: Copy>(table: &[(T, &str)], name: &str) -> Option<T> {
    let row = table.iter().find(|(_, names)| names.split(' ').any(|listed| listed == name));
    row.map(|&(value, _)| value)
}
