//! A row of the table, and finding one by name.

use std::sync::LazyLock;

use super::syntax::{Invalid, parse_percent};
use super::{Config, Words};

/// What a directive does in Pinion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Support {
    Works,
    /// Checked and reported, but without meaning here. Its description says why.
    Ignored,
    /// Only the default is accepted. Its description says what is lacking.
    Unsupported,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct Flags: u8 {
        /// Set only at start-up.
        const IMMUTABLE = 1;
        /// CONFIG SET needs `enable-protected-configs`.
        const PROTECTED = 1 << 1;
        /// The value stays out of errors and logs.
        const SENSITIVE = 1 << 2;
        /// CONFIG GET reports it only when asked by its exact name.
        const HIDDEN = 1 << 3;
        /// Redis has no such directive.
        const OWN = 1 << 4;
    }
}

pub(crate) type Setter = fn(&mut Config, &[&[u8]]) -> Result<(), Invalid>;

pub(crate) struct Directive {
    /// Its name, then its aliases.
    pub names: Vec<String>,
    pub support: Support,
    pub flags: Flags,
    /// As CONFIG SET would take it.
    pub default: &'static str,
    pub description: &'static str,
    pub is_list: bool,
    pub set: Setter,
    pub words: fn(&Config) -> Words,
    pub topic: &'static str,
    /// The accepted values, in Markdown.
    pub values: String,
}

pub(crate) fn all() -> &'static [Directive] {
    static ALL: LazyLock<Vec<Directive>> = LazyLock::new(super::table::rows);
    &ALL
}

/// Every name and alias, with its directive.
pub(crate) fn names() -> impl Iterator<Item = (&'static str, &'static Directive)> {
    all().iter().flat_map(|row| row.names.iter().map(move |name| (name.as_str(), row)))
}

/// Looks up a name or alias in any case, and returns it in lower case.
pub(crate) fn find(wanted: &[u8]) -> Option<(&'static str, &'static Directive)> {
    names().find(|(name, _)| wanted.eq_ignore_ascii_case(name.as_bytes()))
}

/// A directive that the code names.
pub(crate) fn named(name: &str) -> &'static Directive {
    find(name.as_bytes()).expect("the directive is in the table").1
}

impl Directive {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// The value as CONFIG GET prints it.
    pub fn value(&self, config: &Config) -> Vec<u8> {
        (self.words)(config).join(&b' ')
    }

    /// The words of a value that CONFIG SET was given.
    pub fn split_value<'a>(&self, value: &'a [u8]) -> Vec<&'a [u8]> {
        match value {
            _ if !self.is_list => vec![value],
            [] => Vec::new(),
            _ => value.split(|&byte| byte == b' ').collect(),
        }
    }

    /// Sets the value, if Pinion supports it. After an error `config` must be dropped.
    pub fn apply(&self, config: &mut Config, words: &[&[u8]]) -> Result<(), Invalid> {
        (self.set)(config, words)?;
        if self.name() == "maxmemory" {
            config.origins.maxmemory_percent = parse_percent(words[0])?;
        }
        if self.support == Support::Unsupported && self.value(config) != self.default.as_bytes() {
            let reason = self.description.trim();
            return Err(format!("{reason} Only \"{}\" is accepted.", self.default).into());
        }
        Ok(())
    }
}
