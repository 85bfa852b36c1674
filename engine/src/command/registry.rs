//! The table of all commands, and the look-up of a request in it.
//!
//! A command has a *declared* name, and a *public* one that `rename-command` may change or take
//! away. Clients know only the public name. Logs and replicas get only the declared one, so what
//! they hold means the same under any configuration.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pinion_resp::{Reply, Request};

use super::names::Names;
use super::{Args, Arity, Command, CommandResult, Flag, FlagSet, Group, Keys};
use crate::commands::support::until_nul;
use crate::{CallerFlags, Context, Error};

/// How much of a client's words an error quotes.
const MAX_QUOTED_LEN: usize = 128;
/// The commands that take passwords. A server may lack one, or have renamed it.
const CONFIDENTIAL: [&str; 6] = ["acl", "auth", "config", "hello", "migrate", "sentinel"];

/// A command with what the registry derives from its declaration.
pub struct Registered {
    declaration: Command,
    /// Small and dense.
    pub id: usize,
    pub flag_set: FlagSet,
    /// One for a command, two for a subcommand.
    pub name_words: usize,
    /// Whether word 1 is always the command's only key.
    pub has_single_key: bool,
    /// The word to prefetch in that key's value: its member, field or item, if it has no options.
    pub element_at: Option<usize>,
    /// If more members or fields of a core type may follow that one, how many words apart they are.
    pub element_step: Option<usize>,
    pub subcommands: Vec<&'static Registered>,
    /// Whether it, or its parent, has a public name other than the declared one.
    is_renamed: AtomicBool,
}

impl Deref for Registered {
    type Target = Command;

    #[inline]
    fn deref(&self) -> &Command {
        &self.declaration
    }
}

impl Registered {
    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.flag_set.has(flag)
    }

    /// `client` for `client|list`, and a command's own name.
    pub fn parent_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(parent, _)| parent)
    }

    /// What stands for word 0 of a request for this command, when the request becomes an effect.
    #[inline]
    pub fn logged_name<'a>(&self, request: Request<'a>) -> &'a [u8] {
        if self.is_renamed.load(Relaxed) { self.parent_name().as_bytes() } else { request.word(0) }
    }

    /// Whether a log or a master's stream may hold it as a client sent it.
    fn may_be_logged(&self) -> bool {
        self.has(Flag::Write) || self.has(Flag::MayReplicate)
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&'static Registered> {
        let own_name = |sub: &Registered| &sub.name.as_bytes()[self.name.len() + 1..];
        self.subcommands.iter().copied().find(|sub| own_name(sub).eq_ignore_ascii_case(word))
    }
}

/// Why a request will not run.
pub struct Rejection {
    /// The command, if the request names one.
    pub command: Option<&'static Registered>,
    pub error: Error,
}

/// Every command of a server. It is built once and lives as long as the process.
#[derive(Default)]
pub struct Registry {
    by_id: Vec<&'static Registered>,
    /// The names that clients use, after `rename-command`.
    public: Names,
    /// The declared names, which logs and replication streams use.
    declared: Names,
}

impl Registry {
    /// Registers commands, whose names must differ.
    pub fn new(commands: impl IntoIterator<Item = Command>) -> Self {
        let mut families: BTreeMap<&str, (Option<Command>, Vec<Command>)> = BTreeMap::new();
        for command in commands {
            match command.name.split_once('|') {
                Some((parent, _)) => families.entry(parent).or_default().1.push(command),
                None => {
                    let earlier = families.entry(command.name).or_default().0.replace(command);
                    assert!(earlier.is_none(), "{} is declared twice", command.name);
                }
            }
        }
        let mut registry = Self::default();
        for (name, (parent, mut subcommands)) in families {
            let parent = parent.unwrap_or_else(|| container(name, &subcommands[0]));
            subcommands.sort_by_key(|sub| sub.name);
            if !subcommands.is_empty() {
                subcommands.push(help_for(&parent));
            }
            let subcommands =
                subcommands.into_iter().map(|sub| registry.add(sub, vec![])).collect();
            let command = registry.add(parent, subcommands);
            registry.public.insert(name, command);
            registry.declared.insert(name, command);
        }
        registry
    }

    fn add(
        &mut self,
        declaration: Command,
        subcommands: Vec<&'static Registered>,
    ) -> &'static Registered {
        let mut flag_set = FlagSet::of(declaration.flags);
        if flag_set.has(Flag::Epoch) {
            flag_set = flag_set.union(FlagSet::of(&[Flag::AllShards, Flag::Session]));
        }
        let has_single_key = matches!(declaration.keys, [Keys::One { position: 1, .. }])
            && declaration.needs_all_shards.is_none()
            && !flag_set.has(Flag::AllShards);
        let name_words = declaration.name.split('|').count();
        let id = self.by_id.len();
        // A small collection is loaded whole, whatever the element, so the key serves as well.
        let is_packable =
            matches!(declaration.group, Group::Hash | Group::List | Group::Set | Group::SortedSet);
        let element_at = element_position(declaration.syntax).or(is_packable.then_some(1));
        let element_at = element_at.filter(|_| has_single_key);
        let element_step = element_step(declaration.syntax)
            .filter(|_| is_packable || declaration.group == Group::Geo);
        let command = Registered {
            declaration,
            id,
            flag_set,
            name_words,
            has_single_key,
            element_at,
            element_step,
            subcommands,
            is_renamed: false.into(),
        };
        self.by_id.push(Box::leak(Box::new(command)));
        self.by_id[id]
    }

    /// Gives a command another name for clients or, with an empty one, takes it from them.
    pub fn rename(&mut self, name: &str, new_name: &str) -> Result<(), String> {
        let command =
            self.public.remove(name).ok_or_else(|| format!("no command is named '{name}'"))?;
        if self.public.get(new_name.as_bytes()).is_some() {
            return Err(format!("the new name of '{name}' is taken"));
        }
        if !new_name.is_empty() {
            self.public.insert(new_name, command);
            let family = command.subcommands.iter().chain([&command]);
            family.for_each(|member| member.is_renamed.store(true, Relaxed));
        }
        Ok(())
    }

    /// Whether a stream with [`CallerFlags::PUBLIC_NAMES`] may need these renames to be understood.
    pub fn renames_logged_commands(&self) -> bool {
        self.all().any(|command| command.is_renamed.load(Relaxed) && command.may_be_logged())
    }

    /// Every command and subcommand, in the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &'static Registered> {
        self.by_id.iter().copied()
    }

    /// The commands that clients can call, without subcommands.
    pub fn public(&self) -> impl Iterator<Item = &'static Registered> {
        self.public.commands()
    }

    /// A command by its declared name, such as `GET` or `client|list`.
    pub fn named(&self, name: &[u8]) -> Option<&'static Registered> {
        match memchr::memchr(b'|', name) {
            Some(bar) => self.declared.get(&name[..bar])?.subcommand(&name[bar + 1..]),
            None => self.declared.get(name),
        }
    }

    /// The command that a client's request, which is not empty, calls with a valid arity.
    #[inline]
    pub fn resolve(&self, request: Request) -> Result<&'static Registered, Rejection> {
        resolve_in(&self.public, request)
    }

    /// The command that [`Self::resolve_as`] would start from, if its name is a quick one to find.
    #[inline(always)]
    pub fn find_short(&self, flags: CallerFlags, name: &[u8]) -> Option<&'static Registered> {
        self.first_names(flags).get_short(name)
    }

    /// [`Self::resolve`] for a caller with these flags, who may be a log or a master.
    #[inline(always)]
    pub fn resolve_as(
        &self,
        flags: CallerFlags,
        request: Request,
    ) -> Result<&'static Registered, Rejection> {
        let resolved = resolve_in(self.first_names(flags), request);
        let is_plain = |command: &Registered| !command.is_renamed.load(Relaxed);
        if !flags.contains(CallerFlags::REPLAY) || resolved.as_ref().is_ok_and(|it| is_plain(it)) {
            return resolved;
        }
        self.resolve_renamed(flags, request)
    }

    #[inline(always)]
    fn first_names(&self, flags: CallerFlags) -> &Names {
        let is_declared =
            flags.contains(CallerFlags::REPLAY) && !flags.contains(CallerFlags::PUBLIC_NAMES);
        if is_declared { &self.declared } else { &self.public }
    }

    /// A replayed request may have either name. Even a writer that keeps its clients' words gives the
    /// declared name to a command that it makes itself, such as the DEL of an expired key.
    fn resolve_renamed(
        &self,
        flags: CallerFlags,
        request: Request,
    ) -> Result<&'static Registered, Rejection> {
        match (resolve_in(&self.declared, request), resolve_in(&self.public, request)) {
            (Err(_), Ok(public)) => Ok(public),
            // The two differ only where one command has been given the declared name of another.
            (_, Ok(public))
                if flags.contains(CallerFlags::PUBLIC_NAMES) && public.may_be_logged() =>
            {
                Ok(public)
            }
            (declared, _) => declared,
        }
    }
}

#[inline(always)]
fn resolve_in(names: &Names, request: Request) -> Result<&'static Registered, Rejection> {
    let Some(mut command) = names.get(request.word(0)) else {
        return Err(unknown_command(request));
    };
    if !command.subcommands.is_empty()
        && let Some(word) = request.get(1)
    {
        command = command.subcommand(word).ok_or_else(|| unknown_subcommand(command, word))?;
    }
    if command.arity.allows(request.len()) {
        Ok(command)
    } else {
        Err(Rejection { command: Some(command), error: Error::wrong_arity(command.name) })
    }
}

/// The start of a word, up to its first zero byte.
fn clipped(word: &[u8], max_len: usize) -> &[u8] {
    until_nul(&word[..word.len().min(max_len)])
}

#[cold]
fn unknown_command(request: Request) -> Rejection {
    let mut text =
        [b"ERR unknown command '", clipped(request.word(0), MAX_QUOTED_LEN), b"'"].concat();
    if request.len() > 1 {
        text.extend(b", with args beginning with: ");
    }
    if CONFIDENTIAL.iter().any(|name| request.word(0).eq_ignore_ascii_case(name.as_bytes())) {
        text.extend(request.get(1).map_or(&b""[..], |_| b"(redacted)"));
        return Rejection { command: None, error: Error::coded(text) };
    }
    let limit = text.len() + MAX_QUOTED_LEN;
    for word in request.iter().skip(1) {
        let Some(room @ 1..) = limit.checked_sub(text.len()) else { break };
        text.extend([b"'", clipped(word, room), b"' "].concat());
    }
    Rejection { command: None, error: Error::coded(text) }
}

#[cold]
fn unknown_subcommand(parent: &Registered, word: &[u8]) -> Rejection {
    let advice = format!("'. Try {} HELP.", parent.name.to_ascii_uppercase());
    let error = Error::quoting("ERR unknown subcommand '", clipped(word, MAX_QUOTED_LEN), &advice);
    Rejection { command: None, error }
}

fn container(name: &'static str, subcommand: &Command) -> Command {
    let (summary, group) = ("Groups subcommands.", subcommand.group);
    Command {
        name,
        syntax: "subcommand",
        summary,
        group,
        arity: Arity::AtLeast(2),
        ..Command::BASE
    }
}

fn help_for(parent: &Command) -> Command {
    Command {
        name: format!("{}|help", parent.name).leak(),
        summary: "Lists the subcommands.",
        group: parent.group,
        also_in: parent.also_in,
        arity: Arity::Exactly(2),
        flags: &[Flag::Loading, Flag::Stale],
        run: help,
        ..Command::BASE
    }
}

fn help(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let name = args.command().parent_name();
    let parent = cx.commands().named(name.as_bytes()).expect("a subcommand has a parent");
    reply.array(1 + 2 * parent.subcommands.len());
    let heading = "<subcommand> [<arg> [value] [opt] ...]. Subcommands are:";
    reply.simple(format!("{} {heading}", name.to_ascii_uppercase()));
    for sub in &parent.subcommands {
        let own_name = sub.name[name.len() + 1..].to_ascii_uppercase();
        reply.simple(format!("{own_name} {}", sub.syntax).trim_end());
        reply.simple(format!("    {}", sub.summary));
    }
    Ok(())
}

/// Where `member`, `field` or `item` stands among the words of a syntax that are not in brackets.
fn element_position(syntax: &str) -> Option<usize> {
    let mut depth = 0;
    let mut required = syntax.split(' ').filter(|word| {
        depth += word.matches('[').count();
        let is_required = depth == 0;
        depth -= word.matches(']').count();
        is_required
    });
    let is_element = |word| matches!(word, "member" | "member1" | "field" | "item");
    let first_optional = syntax.starts_with("key [member ").then_some(2);
    required.position(is_element).map(|index| index + 1).or(first_optional)
}

/// The words in the group that a syntax ends by repeating, if a member or a field is among them.
fn element_step(syntax: &str) -> Option<usize> {
    let (_, group) = syntax.trim_end_matches(']').strip_suffix(" ...")?.rsplit_once('[')?;
    let words = group.split(' ');
    words.clone().any(|word| matches!(word, "member" | "field")).then(|| words.count())
}

#[cfg(test)]
mod tests {
    use super::{element_position, element_step};

    #[test]
    fn an_element_is_found_past_the_options() {
        assert_eq!(element_position("key field value [field value ...]"), Some(2));
        assert_eq!(element_position("key [NX | XX] [CH] score member"), Some(3));
        assert_eq!(element_position("key [member [member ...]]"), Some(2));
        assert_eq!(element_position("key [count]"), None);
    }

    #[test]
    fn further_elements_are_a_group_apart() {
        assert_eq!(element_step("key field value [field value ...]"), Some(2));
        assert_eq!(element_step("key [member [member ...]]"), Some(1));
        assert_eq!(element_step("key element [element ...]"), None);
    }
}
