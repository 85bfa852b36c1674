//! A selector: some commands, with the keys and channels that they may be used on.

use pinion_engine::pubsub::Topic;
use pinion_engine::{Access, Flag, Registered, glob};
use pinion_resp::Request;

use super::command_rules::CommandRules;
use super::denial::Reason;
use super::rule::{Problem, Scope, is_one_word};
use crate::config::Words;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Rights: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

impl Rights {
    /// Looking at metadata needs none, so that any pattern which matches allows it.
    fn needed_for(access: Access) -> Self {
        use Access::*;
        match access {
            Inspect | Channel => Self::empty(),
            Read | ReadAndCache => Self::READ,
            Insert | Update | Trim | UpdateTrim | Overwrite | Create | Remove => Self::WRITE,
            ReadWrite | ReadInsert | Pop | Depends(..) => Self::all(),
        }
    }
}

/// The default allows nothing.
#[derive(Clone, Default)]
pub struct Selector {
    pub commands: CommandRules,
    all_keys: bool,
    keys: Vec<(Box<[u8]>, Rights)>,
    all_channels: bool,
    channels: Vec<Box<[u8]>>,
}

/// Why a selector refuses a request, and the position of the word at fault.
pub type Mismatch = (Reason, usize);

impl Selector {
    pub fn new(scope: Scope) -> Self {
        Self { all_channels: scope.starts_with_all_channels, ..Self::default() }
    }

    pub fn unrestricted() -> Self {
        let commands = CommandRules::all();
        Self { commands, all_keys: true, all_channels: true, ..Self::default() }
    }

    pub fn is_unrestricted(&self) -> bool {
        self.all_keys && self.all_channels && self.commands.allows_all()
    }

    #[inline]
    pub fn check(&self, command: &Registered, request: Request) -> Result<(), Mismatch> {
        if !self.commands.allows(command, request) && !command.has(Flag::NoAuth) {
            return Err((Reason::Command, 0));
        }
        if !self.all_keys
            && let Some(position) = self.first_refused_key(command, request)
        {
            return Err((Reason::Key, position));
        }
        if !self.all_channels
            && command.has(Flag::PubSub)
            && let Some(position) = self.first_refused_channel(command, request)
        {
            return Err((Reason::Channel, position));
        }
        Ok(())
    }

    /// A request too malformed to tell its keys passes, since its command will refuse it.
    fn first_refused_key(&self, command: &Registered, request: Request) -> Option<usize> {
        let mut refused = None;
        command.visit_keys(request, |position, access| {
            let key = request.word(position);
            let needed = Rights::needed_for(access);
            let grants = |(pattern, rights): &(Box<[u8]>, Rights)| {
                rights.contains(needed) && glob::matches(pattern, key)
            };
            let is_key = !matches!(access, Access::Channel);
            if refused.is_none() && is_key && !self.keys.iter().any(grants) {
                refused = Some(position);
            }
        });
        refused
    }

    fn first_refused_channel(&self, command: &Registered, request: Request) -> Option<usize> {
        let (topic, end) = match command.name {
            "publish" | "spublish" => (Topic::Channel, 2),
            "subscribe" | "ssubscribe" => (Topic::Channel, request.len()),
            "psubscribe" => (Topic::Pattern, request.len()),
            _ => return None,
        };
        (1..end).find(|&position| !self.allows_channel(topic, request.word(position)))
    }

    /// A pattern must be one of the selector's own, letter for letter.
    pub fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        self.all_channels
            || self.channels.iter().any(|pattern| match topic {
                Topic::Pattern => **pattern == *name,
                Topic::Channel | Topic::ShardChannel => glob::matches(pattern, name),
            })
    }

    /// Rules only ever append patterns, so a selector that was added to starts with the old ones.
    pub fn keeps_channels_of(&self, old: &Self) -> bool {
        self.all_channels || !old.all_channels && self.channels.starts_with(&old.channels)
    }

    pub fn apply(&mut self, rule: &[u8], scope: Scope) -> Result<(), Problem> {
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => self.reset_keys(true),
            b"resetkeys" => self.reset_keys(false),
            b"allchannels" | b"&*" => self.reset_channels(true),
            b"resetchannels" => self.reset_channels(false),
            b"allcommands" => self.commands = CommandRules::all(),
            b"nocommands" => self.commands = CommandRules::default(),
            [b'+', name @ ..] => self.commands.apply(true, name, scope.commands)?,
            [b'-', name @ ..] => self.commands.apply(false, name, scope.commands)?,
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            _ => return Err(Problem::Syntax),
        }
        Ok(())
    }

    fn reset_keys(&mut self, allows_all: bool) {
        self.all_keys = allows_all;
        self.keys.clear();
    }

    fn reset_channels(&mut self, allows_all: bool) {
        self.all_channels = allows_all;
        self.channels.clear();
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), Problem> {
        if self.all_keys {
            return Err(Problem::KeyAfterAll);
        }
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let letters = parts.next().unwrap_or(b"");
        let pattern = parts.next().unwrap_or(b"");
        let right = |letter: &u8| match letter.to_ascii_uppercase() {
            b'R' => Ok(Rights::READ),
            b'W' => Ok(Rights::WRITE),
            _ => Err(Problem::Syntax),
        };
        let rights = match letters.strip_prefix(b"%") {
            Some(letters) => letters.iter().map(right).collect::<Result<_, _>>()?,
            None => Rights::all(),
        };
        if rights.is_empty() || !is_one_word(pattern) {
            return Err(Problem::Syntax);
        }
        match self.keys.iter_mut().find(|(known, _)| **known == *pattern) {
            Some((_, earlier)) => *earlier |= rights,
            None => self.keys.push((pattern.into(), rights)),
        }
        Ok(())
    }

    fn add_channels(&mut self, pattern: &[u8]) -> Result<(), Problem> {
        if self.all_channels {
            return Err(Problem::ChannelAfterAll);
        }
        if !is_one_word(pattern) {
            return Err(Problem::Syntax);
        }
        if !self.allows_channel(Topic::Pattern, pattern) {
            self.channels.push(pattern.into());
        }
        Ok(())
    }

    pub fn key_rules(&self) -> Words {
        // `%RW~*` is shown as `~*`, after which no other pattern could be read back.
        let is_all =
            |(pattern, rights): &(Box<[u8]>, Rights)| **pattern == *b"*" && rights.is_all();
        if self.all_keys || self.keys.iter().any(is_all) {
            return vec![b"~*".into()];
        }
        let sign = |rights| match rights {
            Rights::READ => "%R~",
            Rights::WRITE => "%W~",
            _ => "~",
        };
        self.keys.iter().map(|(keys, rights)| [sign(*rights).as_bytes(), keys].concat()).collect()
    }

    pub fn channel_rules(&self) -> Words {
        match self.all_channels {
            true => vec![b"&*".into()],
            false => self.channels.iter().map(|pattern| [b"&", &**pattern].concat()).collect(),
        }
    }

    /// Rules that make a new selector into this one, whatever `acl-pubsub-default` is.
    pub fn rules(&self) -> Words {
        let reset = Vec::from_iter((!self.all_channels).then(|| b"resetchannels".into()));
        [self.key_rules(), reset, self.channel_rules(), self.commands.rules()].concat()
    }
}
