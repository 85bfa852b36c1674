//! Users, passwords and permissions.
//!
//! The [`Acl`] is part of the rules, so it changes only with the epoch and is never locked.
//! Planning checks each request against its connection's [`User`]; what runs later or is not known
//! then, such as a script's commands, goes through [`permit`].

mod auth;
mod category;
mod changes;
mod command_rules;
mod denial;
mod file;
mod lacking;
mod log;
mod queries;
mod rule;
mod selector;
#[cfg(test)]
mod tests;
mod user;

use std::any::Any;
use std::sync::Arc;

pub use auth::{BEFORE_LOGIN, authenticate};
pub use category::categories;
pub use changes::replace_users;
pub use denial::Denial;
pub use file::config_lines;
use imbl::OrdMap;
pub use log::{Denials, info_stats, log_denial, reset_stats};
use pinion_engine::{Arity, Caller, CallerFlags, Command, Error, Flag, Registered};
use pinion_resp::Request;
pub use user::User;

pub use crate::runtime::UserName;

use crate::config::{Config, Words};
use crate::runtime::{Access, Epoch, Permissions, Rules, Runtime, RuntimeContext};

pub const COMMANDS: &[&[Command]] =
    &[auth::COMMANDS, changes::COMMANDS, queries::COMMANDS, log::COMMANDS];

const FOR_ANYONE: Command = Command {
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale],
    ..Command::BASE
};

const FOR_OPERATORS: Command =
    Command { flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale], ..FOR_ANYONE };

/// Every user. `default` is always one of them.
#[derive(Clone)]
pub struct Acl {
    /// Each change makes a new `Acl`, which shares all but one path of this tree with the old.
    users: OrdMap<UserName, Arc<User>>,
    requires_password: bool,
    /// The users that included files defined at the start, as [`User::definition`] puts it.
    included: OrdMap<UserName, Words>,
}

impl Access for Acl {
    fn requires_password(&self) -> bool {
        self.requires_password
    }

    fn permissions(&self, user: &UserName) -> Arc<dyn Permissions> {
        self.user(user)
    }

    fn enabled_user(&self, name: &[u8]) -> Option<&UserName> {
        self.get(name).filter(|user| user.enabled).map(|user| &user.name)
    }
}

impl Acl {
    /// The users as of some rules.
    pub fn of(rules: &Rules) -> &Self {
        (&*rules.access as &dyn Any).downcast_ref().expect("the server has an ACL")
    }

    fn new(default: User) -> Self {
        let mut acl =
            Self { users: OrdMap::new(), requires_password: true, included: OrdMap::new() };
        acl.put(default);
        acl
    }

    fn put(&mut self, user: User) {
        if user.name.is_default() {
            self.requires_password = !user.is_open();
        }
        self.users.insert(user.name.clone(), Arc::new(user));
    }

    fn get(&self, name: &[u8]) -> Option<&User> {
        self.users.get(name).map(Arc::as_ref)
    }

    pub fn has_user(&self, name: &[u8]) -> bool {
        self.users.contains_key(name)
    }

    /// A user as whom anyone can log in, if there is one.
    pub fn open_user(&self) -> Option<&UserName> {
        self.users.values().find(|user| user.is_open()).map(|user| &user.name)
    }

    /// The SHA-256 of each password with which one could log in and make a request. The default
    /// user's come first.
    pub fn password_hashes_for<'a>(
        &'a self,
        command: &'a Registered,
        request: Request<'a>,
    ) -> impl Iterator<Item = [u8; 32]> {
        let others = self.users.values().filter(|user| !user.name.is_default()).map(Arc::as_ref);
        let users = self.get(UserName::default().as_bytes()).into_iter().chain(others);
        let allowed =
            users.filter(move |user| user.enabled && user.check(command, request).is_ok());
        allowed.flat_map(|user| user.passwords.iter().copied())
    }

    /// A user that no longer exists may do nothing.
    pub fn user(&self, name: &UserName) -> Arc<User> {
        self.users.get(name).cloned().unwrap_or_else(|| Arc::new(User::powerless(name.clone())))
    }
}

/// See [`pinion_engine::Host::permit`]. It is also asked for each command of a transaction, and
/// when a blocked client is served.
pub fn permit(
    runtime: &Runtime,
    rules: &Rules,
    caller: &Caller,
    command: &Registered,
    request: Request,
    attempted: bool,
) -> Result<(), Error> {
    // `UNRESTRICTED` is not enough here: a blocked client's flags are as old as its wait.
    if caller.is(CallerFlags::REPLAY) || caller.client == Caller::SERVER.client {
        return Ok(());
    }
    let client =
        runtime.clients.get(caller.client.id).ok_or(Error::fixed("NOPERM The client has gone"))?;
    let user = Acl::of(rules).user(&client.session.lock().profile.user);
    let Err(denial) = user.check(command, request) else { return Ok(()) };
    let in_script = caller.is(CallerFlags::IN_SCRIPT);
    let in_exec = caller.is(CallerFlags::IN_TRANSACTION);
    if attempted {
        let outermost = match (in_exec, in_script) {
            (true, _) => "exec",
            (false, true) => "eval",
            (false, false) => command.name,
        };
        log::record(runtime, &rules.config, caller, &denial, outermost);
    }
    Err(if in_exec && !in_script { denial.error_in_exec() } else { denial.error() })
}

/// Follows CONFIG SET, whose new rules are in place.
pub fn reconfigure(cx: &mut Epoch, old: &Config) {
    let rules = cx.rules();
    if rules.config.default_passwords() != old.default_passwords() {
        let mut default = User::clone(&Acl::of(&rules).user(&UserName::default()));
        default.require_passwords(&rules.config.default_passwords());
        let mut acl = Acl::of(&rules).clone();
        acl.put(default);
        cx.change_rules(|rules| rules.access = Arc::new(acl));
    }
}
