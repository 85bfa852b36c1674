//! The Redis serialization protocol, versions 2 and 3.
//!
//! A server reads requests with [`Parser`] and writes replies with [`Reply`].
//! A client writes requests with [`write_request`] and reads [`Value`]s, or
//! lets [`Client`] do both over a stream.

mod client;
mod info;
mod inline;
pub mod number;
mod opening;
mod parser;
mod reply;
mod request;
mod value;

pub use client::Client;
pub use info::{Info, InfoRecord};
pub use inline::{UnbalancedQuotes, split_words};
pub use opening::Opening;
pub use parser::{Limits, Parsed, Parser, ProtocolError, parse_word};
pub use reply::{Attachment, Deferred, Protocol, Reply};
pub use request::{OwnedRequest, Request, Span, write_request};
pub use value::{MalformedReply, Value, frame_len};
