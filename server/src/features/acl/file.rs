//! Users at rest: the ACL file, and the `user` lines of the configuration.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use pinion_engine::Registry;

use super::rule::{Scope, words};
use super::{Acl, User, UserName};
use crate::config::{Config, Words, read_file, replace_file, split_comment, split_lines};
use crate::runtime::Rules;

/// Takes definitions of users, one for each.
struct Loader<'a> {
    acl: Acl,
    defined: BTreeSet<UserName>,
    scope: Scope<'a>,
}

impl Loader<'_> {
    fn define<'a>(&mut self, mut words: impl Iterator<Item = &'a [u8]>) -> anyhow::Result<()> {
        let name = words.next().context("The user's name is missing")?;
        let name = super::user::checked_name(name).map_err(|problem| anyhow!(problem))?;
        let is_new = self.defined.insert(name.clone());
        ensure!(is_new, "Duplicate user '{}' found", name.as_bytes().escape_ascii());
        let user = User::new(name, self.scope).with_rules(words, self.scope);
        self.acl.put(user.map_err(|bad| anyhow!(bad.describe()))?);
        Ok(())
    }

    fn line(&mut self, line: &[u8]) -> anyhow::Result<()> {
        let mut words = words(split_comment(line).0);
        match words.next() {
            None => Ok(()),
            Some(keyword) if keyword.eq_ignore_ascii_case(b"user") => self.define(words),
            Some(_) => bail!("A line should start with the user keyword"),
        }
    }

    fn file(&mut self, path: &Path) -> anyhow::Result<()> {
        let name = path.display();
        let text = read_file(path)
            .with_context(|| format!("Error loading ACLs, opening file '{name}'"))?;
        (1..).zip(split_lines(&text)).try_for_each(|(number, line)| {
            self.line(line).with_context(|| format!("{name}:{number}"))
        })
    }
}

impl Acl {
    /// The users that the configuration or its ACL file defines. Unless `default` is among them, it
    /// may do everything, with `requirepass` as its password.
    pub fn load(config: &Config, commands: &Registry) -> anyhow::Result<Self> {
        let acl = Self::new(User::built_in(&config.default_passwords()));
        let scope = Scope::new(config, commands);
        let mut loader = Loader { acl, defined: BTreeSet::new(), scope };
        if let Some(path) = &config.aclfile {
            ensure!(config.user.is_empty(), "Define users in aclfile or in user lines, not both");
            loader.file(path)?;
        }
        for (number, words) in (1..).zip(&config.user) {
            let defined = loader.define(words.iter().map(Vec::as_slice));
            defined.with_context(|| format!("In user line {number} of the configuration"))?;
        }
        // A line that is wrong gets this far only if another overrides it.
        for user in config.included_user.iter().filter_map(|words| parse_user(words, scope)) {
            loader.acl.included.insert(user.name.clone(), user.definition());
        }
        if let Some(password) = &config.requirepass {
            let default = loader.acl.user(&UserName::default());
            if default.takes_any_password || !default.accepts(password) {
                log::warn!("requirepass has no effect, since the ACL defines the default user");
            }
        }
        Ok(loader.acl)
    }

    /// Replaces the file atomically.
    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        let lines = self.users.values().flat_map(|user| [user.line(), b"\n".into()]);
        replace_file(path, &lines.collect::<Vec<_>>().concat())
    }
}

fn parse_user(words: &Words, scope: Scope) -> Option<User> {
    let (name, rules) = words.split_first()?;
    let user = User::new(super::user::checked_name(name).ok()?, scope);
    user.with_rules(rules.iter().map(Vec::as_slice), scope).ok()
}

/// The `user` lines for CONFIG REWRITE, or `None` if they are to be left alone.
///
/// A user gets none while an included file, or for the default user `requirepass`, says it all. A
/// line would override that, and so silently defeat a password that is later set there.
pub fn config_lines(rules: &Rules) -> Option<Vec<Words>> {
    if rules.config.aclfile.is_some() {
        return None;
    }
    let Acl { users, included, .. } = Acl::of(rules);
    let built_in = User::built_in(&rules.config.default_passwords()).definition();
    let line = |user: &User| {
        let definition = user.definition();
        (definition != *included.get(&user.name).unwrap_or(&built_in)).then_some(definition)
    };
    let mut lines: Vec<_> = users.values().filter_map(|user| line(user)).collect();
    // No line can delete the user of an included file, but one can take all its rights away.
    let deleted = included.keys().filter(|name| !users.contains_key(*name));
    lines.extend(deleted.map(|name| User::powerless(name.clone()).definition()));
    Some(lines)
}
