//! JSON documents, as RedisJSON has them.
//!
//! A document is a `tree` whose small parts are packed into byte strings. Most documents are one
//! such string, so they take one allocation, and less memory than their text. `text` and `stored`
//! convert a tree from and to JSON and the module's forms in RDB. A `path` finds locations in it, and
//! `edit` changes it there.
//!
//! No document nests deeper than `MAX_NESTING`, which is what lets all of them recurse.

mod bson;
mod commands;
mod edit;
mod number;
mod path;
mod stored;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use tree::{Node, Ref};

use super::Contents;
use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use crate::{Error, Settings};

/// How many arrays and objects may lie within one another. It is also where `serde_json` stops.
const MAX_NESTING: usize = 127;
const TOO_DEEP: Error = Error::fixed("ERR recursion limit exceeded");

/// It is empty only while its key is being made.
#[derive(Clone, Default)]
pub struct Json(Option<Node>);

impl Json {
    fn root(&self) -> Ref<'_> {
        self.0.as_ref().expect("a key holds a document").as_ref()
    }
}

impl Contents for Json {
    fn is_vacant(&self) -> bool {
        self.0.is_none()
    }

    fn is_slow_to_free(&self) -> bool {
        self.0.as_ref().is_some_and(Node::is_slow_to_free)
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        self.0.as_ref().map_or(0, |root| root.heap_bytes(samples))
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }
}

impl Extension for Json {
    const ABOUT: About = About {
        type_name: "ReJSON-RL",
        group_name: "json",
        category: "json",
        module: Module::JSON,
        commands: commands::COMMANDS,
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&stored::to_cbor(self.root()));
    }

    fn save(&self, out: &mut dyn Encoder) {
        out.string(&stored::to_cbor(self.root()));
    }

    fn load(input: &mut dyn Decoder, version: u16, _: &Settings) -> Result<Self, Damaged> {
        stored::load(input, version).map(|root| Self(Some(root)))
    }
}
