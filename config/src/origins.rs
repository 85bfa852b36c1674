//! Where each directive's value came from.
//!
//! A value alone cannot tell whether somebody asked for it. Some defaults depend on that, and
//! CONFIG REWRITE must write a directive under the name that its user chose, since an older Redis
//! may know no other.

use std::collections::BTreeMap;

use crate::Config;
use crate::directive::{self, Directive};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Default,
    /// A file, an option or CONFIG SET gave it, under this name or alias.
    Given(&'static str),
    /// The server lowered it to what this host allows.
    Host,
    /// It is a password that has a file of its own.
    File,
}

#[derive(Clone, Default)]
pub(crate) struct Origins {
    by_name: BTreeMap<&'static str, Origin>,
    /// The percentage as which `maxmemory` was given, if it was.
    pub maxmemory_percent: Option<u8>,
}

impl Origins {
    pub fn get(&self, directive: &Directive) -> Origin {
        self.by_name.get(directive.name()).copied().unwrap_or(Origin::Default)
    }

    pub fn set(&mut self, directive: &'static Directive, origin: Origin) {
        self.by_name.insert(directive.name(), origin);
    }
}

/// Two configurations with the same values are equal, however they came by them.
impl PartialEq for Origins {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Config {
    /// Whether a file, an option or CONFIG SET has named this directive of the table.
    pub fn is_given(&self, name: &str) -> bool {
        matches!(self.origins.get(directive::named(name)), Origin::Given(_))
    }

    /// Lowers `maxclients` to what the host allows. CONFIG REWRITE leaves that out of the file.
    pub fn lower_maxclients(&mut self, allowed: usize) {
        self.maxclients = allowed;
        self.origins.set(directive::named("maxclients"), Origin::Host);
    }
}
