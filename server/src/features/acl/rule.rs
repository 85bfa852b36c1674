//! The words that define a user: what they are read against, and how they can be wrong.

use pinion_engine::{Error, Registry};

use crate::config::{Config, PubsubDefault};

/// What rules are read against.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub commands: &'a Registry,
    /// Whether a new user or selector may use every channel.
    pub starts_with_all_channels: bool,
}

impl<'a> Scope<'a> {
    pub fn new(config: &Config, commands: &'a Registry) -> Self {
        let starts_with_all_channels = config.acl_pubsub_default == PubsubDefault::AllChannels;
        Self { commands, starts_with_all_channels }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    FirstArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    KeyAfterAll,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does \
         not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    ChannelAfterAll,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
    #[error("Unmatched parenthesis in acl selector")]
    UnmatchedParenthesis,
}

/// A rule that cannot be applied. It has no `Debug` or `Display`, since it may hold a password.
pub struct BadRule {
    /// Which of the words it starts at, from 0.
    pub index: usize,
    pub rule: Vec<u8>,
    pub problem: Problem,
}

impl BadRule {
    /// The reply to ACL SETUSER.
    pub fn error(&self) -> Error {
        let is_secret = |word: &[u8]| matches!(word, [b'>' | b'<' | b'#' | b'!', ..]);
        let has_secret = self.rule.split(|byte| b"( ".contains(byte)).any(is_secret);
        let rule = if has_secret { b"(redacted)" } else { &self.rule[..] };
        let problem = self.problem;
        match problem {
            Problem::UnmatchedParenthesis => {
                Error::quoting(&format!("ERR {problem} starting at '"), rule, "'.")
            }
            _ => Error::quoting(
                "ERR Error in ACL SETUSER modifier '",
                rule,
                &format!("': {problem}"),
            ),
        }
    }

    /// For the log. A word that makes no sense may be a password that lost its `>`, so only a rule
    /// about commands, keys or channels is quoted.
    pub fn describe(&self) -> String {
        let number = self.index + 1;
        let problem = self.problem;
        match self.rule.first() {
            Some(b'+' | b'-' | b'~' | b'%' | b'&') => {
                format!("Error in rule {number}, '{}': {problem}", self.rule.escape_ascii())
            }
            _ => format!("Error in rule {number}: {problem}"),
        }
    }
}

/// Whether text stays one word in an ACL file, which has no quoting.
pub fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| byte.is_ascii_whitespace() || b"\0\x0b".contains(byte))
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
