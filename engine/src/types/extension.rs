//! What a type beyond Redis's core ones declares, so that nothing outside its folder need know it.
//!
//! The core types are spelt out wherever values are handled, since Redis fixes a form for each in
//! every format. An extension is what Redis has as a module's type: TYPE, ACLs, COMMAND, digests and
//! snapshots treat all of them alike, through [`Extension`]. It is still a variant of
//! [`super::Value`], so it is reached with no indirection, and costs the core types nothing.

use std::borrow::Cow;

use super::Contents;
use crate::{Command, Settings};

/// How an extension presents itself.
#[derive(Clone, Copy)]
pub struct About {
    /// What TYPE reports.
    pub type_name: &'static str,
    /// The name of its [`crate::Group::Extension`] in COMMAND DOCS and the manual.
    pub group_name: &'static str,
    /// The ACL category of that group, without the `@`.
    pub category: &'static str,
    pub module: Module,
    pub commands: &'static [&'static [Command]],
}

/// The module that gives Redis 8 a type. Clients look for it in MODULE LIST before they use the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Module {
    pub name: &'static str,
    pub version: i64,
}

impl Module {
    pub const VECTOR_SET: Self = Self { name: "vectorset", version: 1 };
    pub const JSON: Self = Self { name: "ReJSON", version: 80800 };
    pub const BLOOM: Self = Self { name: "bf", version: 80800 };

    /// Those that the extensions name, each once, with the last extension's first.
    pub fn all() -> Vec<Self> {
        let mut modules = Vec::new();
        for kind in super::Kind::EXTENSIONS.iter().rev() {
            let module = kind.about().module;
            if !modules.contains(&module) {
                modules.push(module);
            }
        }
        modules
    }
}

pub trait Extension: Contents {
    const ABOUT: About;

    /// Passes on its contents for DEBUG DIGEST, in parts. Equal values must give equal parts, however
    /// they came to be.
    fn digest(&self, part: &mut dyn FnMut(&[u8]));

    /// Writes the newest version of its stored form. Snapshots, the log's base, full syncs, DUMP,
    /// migration and `pinion export` all use it.
    fn save(&self, out: &mut dyn Encoder);

    /// Reads a stored form, which may come from any client. It must check all that the commands rely
    /// on, and allocate no more than the fields that it has read call for.
    fn load(input: &mut dyn Decoder, version: u16, settings: &Settings) -> Result<Self, Damaged>;
}

/// Takes the fields of a stored form, which are of the kinds that a Redis module can save. If the
/// output fails, the encoder remembers that for its owner.
pub trait Encoder {
    fn unsigned(&mut self, value: u64);
    fn signed(&mut self, value: i64);
    fn float(&mut self, value: f32);
    fn double(&mut self, value: f64);
    fn string(&mut self, bytes: &[u8]);
    /// One string of `len` bytes, which need not lie together.
    fn string_of_parts(&mut self, len: usize, parts: &mut dyn Iterator<Item = &[u8]>);
}

/// Gives the fields of a stored form. Each method fails if the next field is of another kind.
pub trait Decoder<'a> {
    fn unsigned(&mut self) -> Result<u64, Damaged>;
    fn signed(&mut self) -> Result<i64, Damaged>;
    fn float(&mut self) -> Result<f32, Damaged>;
    fn double(&mut self) -> Result<f64, Damaged>;
    fn string(&mut self) -> Result<Cow<'a, [u8]>, Damaged>;
}

/// Why a stored form cannot be loaded, as a clause such as "a Bloom filter is damaged".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged(pub &'static str);
