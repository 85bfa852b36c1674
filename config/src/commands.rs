//! CONFIG GET and CONFIG SET.
//!
//! CONFIG SET makes all of its changes or none, so it works on a copy.

use std::collections::HashSet;

use super::directive::{self, Directive, Flags};
use super::error::printable;
use super::origins::Origin;
use super::{Config, SetError};

impl Config {
    /// The names and values that CONFIG GET answers with, each name once.
    ///
    /// `glob(pattern, name)` is asked about arguments with wildcards, both in lower case. Any other
    /// argument is an exact name: it also finds a hidden directive, and is echoed as it was typed.
    pub fn get<'a>(
        &self,
        patterns: impl IntoIterator<Item = &'a [u8]>,
        glob: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Vec<(String, Vec<u8>)> {
        let patterns = Vec::from_iter(patterns);
        // One pattern meets no name twice.
        let mut seen = (patterns.len() > 1).then(HashSet::new);
        let mut is_new = |name| seen.as_mut().is_none_or(|seen| seen.insert(name));
        let mut pairs = Vec::new();
        for pattern in patterns {
            if pattern.iter().any(|byte| b"*?[".contains(byte)) {
                let pattern = pattern.to_ascii_lowercase();
                for (name, directive) in directive::names() {
                    let visible = !directive.flags.contains(Flags::HIDDEN);
                    if visible && glob(&pattern, name.as_bytes()) && is_new(name) {
                        pairs.push((name.into(), directive.value(self)));
                    }
                }
            } else if let Some((name, directive)) = directive::find(pattern)
                && is_new(name)
            {
                pairs.push((printable(pattern), directive.value(self)));
            }
        }
        pairs
    }

    /// The configuration after CONFIG SET of all these names and values.
    pub fn with_changes(
        &self,
        pairs: &[(&[u8], &[u8])],
        allow_protected: bool,
    ) -> Result<Config, SetError> {
        // As in Redis, a wrong name is reported before a wrong value.
        let mut changes = Vec::new();
        for &(typed, value) in pairs {
            let (name, directive) =
                directive::find(typed).ok_or_else(|| SetError::Unknown(printable(typed)))?;
            let refusal = if self.is_fixed(directive, value) {
                "can't set immutable config"
            } else if directive.flags.contains(Flags::PROTECTED) && !allow_protected {
                "can't set protected config"
            } else if self.is_from_file(directive) && directive.value(self) != value {
                "it is read from a file; change that instead"
            } else if changes.iter().any(|&(earlier, _, _)| earlier == name) {
                "duplicate parameter"
            } else {
                changes.push((name, directive, value));
                continue;
            };
            return Err(SetError::failed(&printable(typed), refusal));
        }
        let mut changed = self.clone();
        for (name, directive, value) in changes {
            let applied = directive.apply(&mut changed, &directive.split_value(value));
            applied.map_err(|reason| SetError::failed(name, reason))?;
            if !self.is_from_file(directive) {
                changed.origins.set(directive, Origin::Given(name));
            }
        }
        Ok(changed)
    }

    pub fn is_directive(name: &[u8]) -> bool {
        directive::find(name).is_some()
    }

    /// Whether the value of this directive must stay out of logs, SLOWLOG and MONITOR.
    pub fn is_sensitive(name: &[u8]) -> bool {
        directive::find(name)
            .is_some_and(|(_, directive)| directive.flags.contains(Flags::SENSITIVE))
    }

    fn is_from_file(&self, directive: &Directive) -> bool {
        self.origins.get(directive) == Origin::File
    }

    /// Tools that replay `CONFIG GET *` know which of Redis's directives to skip, but not which of
    /// Pinion's, so those may be set to the value that they have.
    fn is_fixed(&self, directive: &Directive, value: &[u8]) -> bool {
        directive.flags.contains(Flags::IMMUTABLE)
            && !(directive.flags.contains(Flags::OWN) && directive.value(self) == value)
    }
}
