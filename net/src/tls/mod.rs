//! TLS, by OpenSSL.
//!
//! Which certificates are trusted is decided by many small rules, and operators have chosen their
//! files by what Redis does with them. So the files and the lists of ciphers go to the library that
//! Redis uses, unchanged, and nothing here judges a peer.
//!
//! A [`Socket`](crate::Socket) carries its [`Session`], so that it can move between reactors and to a
//! blocking [`Stream`](crate::Stream) at any point of the conversation.

mod context;
mod error;
mod files;
mod session;
mod settings;

pub use context::Context;
pub use error::{Error, describe_failure};
pub use files::{Identity, trust_authorities};
pub use session::Session;
pub use settings::{ClientAuth, Resumption, Settings, Version};
