//! AUTH.

use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};
use pinion_resp::Reply;

use super::denial::{Denial, Reason};
use super::{UserName, log_denial};
use crate::features::acl::Acl;
use crate::runtime::{Modes, RuntimeContext};

pub const COMMANDS: &[Command] = &[AUTH];

/// The flags of a command that any connection may send at any time.
pub const BEFORE_LOGIN: &[Flag] = &[
    Flag::NoScript,
    Flag::Loading,
    Flag::Stale,
    Flag::Fast,
    Flag::NoAuth,
    Flag::AllowBusy,
    Flag::Session,
];

const NO_PASSWORD_SET: Error = Error::fixed(
    "ERR AUTH <password> called without any password configured for the default user. Are you sure \
     your configuration is correct?",
);

/// A Redis node logs in under this name, which no user can have, only to import slots. It shows the
/// reply to the operator who started that.
const INTERNAL_USER: &[u8] = b"internal connection";
const NO_INTERNAL_LOGIN: Error = Error::fixed(
    "WRONGPASS Pinion gives slots atomically only to Pinion nodes. Cancel the task, and move them \
     with redis-cli --cluster reshard",
);

const AUTH: Command = Command {
    name: "auth",
    syntax: "[username] password",
    summary: "Logs the connection in as a user, or as the default user.",
    group: Group::Connection,
    arity: Arity::AtLeast(2),
    flags: BEFORE_LOGIN,
    run: auth,
    ..Command::BASE
};

fn auth(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let user = if args.len() > 1 { args.next() } else { None };
    let password = args.bytes()?;
    args.finish()?;
    if user == Some(INTERNAL_USER) && cx.settings().in_cluster {
        return Err(NO_INTERNAL_LOGIN);
    }
    log_in(cx, user, password, (AUTH.name, args.request().word(0)))?;
    reply.ok();
    Ok(())
}

/// Logs the caller of HELLO in as `user`, or as the default user.
pub fn authenticate(cx: &mut Context, user: Option<&[u8]>, password: &[u8]) -> Result<(), Error> {
    log_in(cx, user, password, ("hello", b"HELLO"))
}

/// The command comes by its name and as it was typed, for the ACL log.
fn log_in(
    cx: &mut Context,
    name: Option<&[u8]>,
    password: &[u8],
    (command, typed): (&'static str, &[u8]),
) -> Result<(), Error> {
    let user = Acl::of(&cx.rules()).user(&name.map(UserName::unchecked).unwrap_or_default());
    if name.is_none() && user.takes_any_password {
        return Err(NO_PASSWORD_SET);
    }
    if !user.accepts(password) {
        let denial =
            Denial { reason: Reason::Auth, user: user.name.clone(), command, object: typed.into() };
        log_denial(cx, &denial);
        return Err(denial.error());
    }
    cx.edit_session(|session| {
        session.profile.user = user.name.clone();
        session.profile.modes |= Modes::AUTHENTICATED;
    });
    Ok(())
}
