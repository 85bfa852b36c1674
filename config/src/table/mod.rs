//! The table of directives, from which [`Config`], the parser, CONFIG and the manual are made.
//!
//! ```text
//! /// One line for the manual: what it does or, if it does not work here, why.
//! Works replica_priority ["slave-priority"]: u32 = "100", Int(0, INT), HIDDEN | IMMUTABLE;
//! ─┬─── ─┬──────────────  ─┬──────────────   ─┬─   ─┬───  ─┬─────────  ─┬────────────────
//! support name and field   aliases, if any   type  default syntax       flags, if any
//! ```
//!
//! Each feature has a file of rows. A struct's fields cannot be declared in several places, so each
//! file is a macro that adds its rows to those it is given and passes them to the next in line. The
//! last in line, `directives`, makes the struct and the table.

#[macro_use]
mod acl;
#[macro_use]
mod cluster;
#[macro_use]
mod engine;
#[macro_use]
mod eviction;
#[macro_use]
mod filters;
#[macro_use]
mod metrics;
#[macro_use]
mod pubsub;
#[macro_use]
mod replication;
#[macro_use]
mod server;
#[macro_use]
mod storage;
#[macro_use]
mod tls;
mod sentinel;

use std::path::PathBuf;

pub(crate) use sentinel::with_sentinel_defaults;

use super::Words;
use super::directive::{Directive, Flags, Support};
use super::origins::Origins;
use super::syntax::*;
use super::types::*;

pub(crate) const MAX_THREADS: usize = 128;

macro_rules! directives {
    ([] $($topic:literal {$(
        #[doc = $description:literal]
        $support:ident $field:ident $([$($alias:literal),+])?: $type:ty = $default:literal,
        $syntax:expr $(, $($flag:ident)|+)?;
    )*})*) => {
        /// The server's settings: one field per directive, and the lines that may repeat.
        ///
        /// It holds passwords, and so does not implement `Debug`.
        #[derive(Clone, PartialEq)]
        pub struct Config {
            /// The configuration file, as an absolute path.
            pub file: Option<PathBuf>,
            /// Whether `--sentinel` was given.
            pub sentinel_mode: bool,
            /// Old and new names in lower case, in file order. An empty new name removes the command.
            pub rename_command: Vec<(String, String)>,
            /// The `user` lines, unchecked: each a name and its rules.
            pub user: Vec<Words>,
            /// The `user` lines of included files, even those that are overridden.
            pub included_user: Vec<Words>,
            /// The `sentinel` lines, unchecked, each after its file and line number.
            pub sentinel: Vec<(String, Words)>,
            /// What `requirepass-alternate-file` holds.
            pub(crate) alternate_password: Option<Vec<u8>>,
            /// Where the process started, which is where relative paths in `file` start.
            pub(crate) start_dir: PathBuf,
            pub(crate) origins: Origins,
            $($(#[doc = $description] pub $field: $type,)*)*
        }

        impl Config {
            /// Every field zero or empty.
            pub(crate) fn blank() -> Self {
                Self {
                    file: None,
                    sentinel_mode: false,
                    rename_command: Vec::new(),
                    user: Vec::new(),
                    included_user: Vec::new(),
                    sentinel: Vec::new(),
                    alternate_password: None,
                    start_dir: PathBuf::new(),
                    origins: Origins::default(),
                    $($($field: Default::default(),)*)*
                }
            }
        }

        pub(crate) fn rows() -> Vec<Directive> {
            vec![$($(Directive {
                names: names(stringify!($field), &[$($($alias),+)?]),
                support: Support::$support,
                flags: Flags::empty() $($(.union(Flags::$flag))+)?,
                default: $default,
                description: $description,
                is_list: Syntax::<$type>::is_list(&$syntax),
                set: |config, words| $syntax.set(&mut config.$field, words),
                words: |config| $syntax.words(&config.$field),
                topic: $topic,
                values: Syntax::<$type>::describe(&$syntax),
            },)*)*]
        }
    };
}

server_rows! { [
    tls_rows engine_rows filter_rows acl_rows pubsub_rows eviction_rows storage_rows
    replication_rows cluster_rows metrics_rows directives
] }

fn names(field: &str, aliases: &[&str]) -> Vec<String> {
    [field.replace('_', "-")].into_iter().chain(aliases.iter().map(|&alias| alias.into())).collect()
}
