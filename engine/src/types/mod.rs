//! The types that a key can hold.
//!
//! `value_types!` below is the one list of them. The keyspace knows a type through [`Contents`]. The
//! rest of the server spells out the core types, and knows the others through [`Extension`].

pub mod array;
mod blob;
pub mod bloom;
mod buffer;
mod chunks;
pub mod count_min;
pub mod cuckoo;
mod element;
pub mod extension;
pub mod hash;
pub mod json;
pub mod list;
mod pack;
pub mod redis_8;
pub mod set;
pub mod sketch;
pub mod sorted_set;
pub mod stream;
pub mod t_digest;
mod text;
pub mod top_k;
pub mod vector_set;

pub use array::Array;
pub use blob::Blob;
pub use chunks::{CHUNK_LEN, Chunks};
pub use element::{Element, Stored};
use extension::{About, Extension};
pub use hash::Hash;
pub use list::List;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use text::{Text, TextRef};

use crate::table::Pass;

/// What the keyspace needs to know about a value.
///
/// Cloning a large value must be cheap, and so must the next write to either copy: they share
/// chunks, and a write copies one. Snapshots and COPY rely on it.
pub trait Contents: Clone + Default + Send + Sync {
    /// Whether the key is to be deleted, as an empty list is and an empty stream is not.
    fn is_vacant(&self) -> bool;

    /// Whether it holds so many allocations that it is better freed off the data cores.
    fn is_slow_to_free(&self) -> bool;

    /// The bytes that it points to, estimated from `samples` elements or, with zero, from all.
    fn heap_bytes(&self, samples: usize) -> usize;

    /// The name of the Redis encoding that is most like the present form.
    fn encoding(&self) -> &'static str;

    /// Starts loading what a look-up of this member or field reads.
    fn prefetch(&self, _element: &[u8], _pass: Pass) {}
}

/// A variant of [`Value`].
pub trait Object: Contents + Into<Value> {
    const KIND: Kind;
    fn of(value: &Value) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

macro_rules! value_types {
    (core { $($core:ident = $name:literal,)* } extensions { $($folder:ident::$extension:ident,)* }) => {
        $(pub use $folder::$extension;)*

        impl Kind {
            pub const EXTENSIONS: &[Self] = &[$(Self::$extension,)*];

            /// What TYPE reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$core => $name,)*
                    $(Self::$extension => $extension::ABOUT.type_name,)*
                }
            }

            /// How an extension presents itself. Panics for a core type.
            pub fn about(self) -> About {
                match self {
                    $(Self::$extension => $extension::ABOUT,)*
                    _ => panic!("{self:?} is no extension"),
                }
            }
        }

        impl Value {
            /// [`Extension::digest`]. Panics for a core type.
            pub fn digest_extension(&self, part: &mut dyn FnMut(&[u8])) {
                match self {
                    $(Self::$extension(value) => value.digest(part),)*
                    _ => panic!("{:?} is no extension", self.kind()),
                }
            }
        }

        value_types!(all { $($core,)* $($extension,)* });
    };

    (all { $($type:ident,)* }) => {
        #[derive(Clone)]
        pub enum Value {
            $($type($type),)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($type,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$type,)*];
            pub const COUNT: usize = Self::ALL.len();
        }

        impl Value {
            #[inline]
            pub fn kind(&self) -> Kind {
                match self { $(Self::$type(_) => Kind::$type,)* }
            }

            pub fn is_vacant(&self) -> bool {
                match self { $(Self::$type(value) => value.is_vacant(),)* }
            }

            pub fn is_slow_to_free(&self) -> bool {
                match self { $(Self::$type(value) => value.is_slow_to_free(),)* }
            }

            pub fn heap_bytes(&self, samples: usize) -> usize {
                match self { $(Self::$type(value) => value.heap_bytes(samples),)* }
            }

            pub fn encoding(&self) -> &'static str {
                match self { $(Self::$type(value) => value.encoding(),)* }
            }

            #[inline]
            pub fn prefetch(&self, element: &[u8], pass: Pass) {
                match self { $(Self::$type(value) => value.prefetch(element, pass),)* }
            }
        }

        $(
            impl From<$type> for Value {
                fn from(object: $type) -> Self {
                    Self::$type(object)
                }
            }

            impl Object for $type {
                const KIND: Kind = Kind::$type;

                #[inline]
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$type(object) = value { Some(object) } else { None }
                }

                #[inline]
                fn of_mut(value: &mut Value) -> Option<&mut Self> {
                    if let Value::$type(object) = value { Some(object) } else { None }
                }
            }
        )*
    };
}

value_types! {
    core {
        Text = "string",
        List = "list",
        Hash = "hash",
        Set = "set",
        SortedSet = "zset",
        Stream = "stream",
        Array = "array",
    }
    extensions {
        bloom::Bloom,
        cuckoo::Cuckoo,
        count_min::CountMin,
        top_k::TopK,
        t_digest::TDigest,
        json::Json,
        vector_set::VectorSet,
    }
}

// Every collection's entry holds one, so a type is one pointer, or is made of the owners in `buffer`.
const _: () = assert!(size_of::<Value>() == 16);

impl Value {
    /// No field of a hash expires before this.
    #[inline]
    pub fn field_due_ms(&self) -> Option<i64> {
        Hash::of(self)?.earliest_deadline_ms()
    }
}
