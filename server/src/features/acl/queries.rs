//! The subcommands of ACL that only read: about users and categories, and GENPASS.

use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error};
use pinion_resp::Reply;

use super::selector::Selector;
use super::{Acl, FOR_ANYONE, FOR_OPERATORS, UserName, category};
use crate::runtime::RuntimeContext;

pub const COMMANDS: &[Command] = &[GETUSER, LIST, USERS, DRYRUN, WHOAMI, CAT, GENPASS];

const DEFAULT_PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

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
    let rules = cx.rules();
    let name = args.bytes()?;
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
