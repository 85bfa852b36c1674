//! Addresses, and what travels between nodes.
//!
//! All nodes have one host, so a port says which is meant. A node's bus port is its number.

use std::sync::Arc;

use pinion_cluster::node::wire::Message;
use pinion_cluster::roster::{Answer, Request};
use pinion_resp::{Value, write_request};

use crate::world::NodeId;

pub const HOST: &str = "127.0.0.1";
const FIRST_PORT: usize = 1000;

pub fn port_of(node: NodeId) -> u16 {
    (FIRST_PORT + node) as u16
}

/// `None` for a port such as 0, on which nothing listens.
pub fn node_at(port: u16) -> Option<NodeId> {
    usize::from(port).checked_sub(FIRST_PORT)
}

#[derive(Clone)]
pub(crate) enum Packet {
    /// Only a replication stream is cut in the middle of a request or a reply.
    Bytes(Vec<u8>),
    Bus(Arc<Message>),
    /// With its sender.
    Request(NodeId, Box<Request>),
    Answer(Box<Answer>),
}

impl From<Vec<u8>> for Packet {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Arc<Message>> for Packet {
    fn from(message: Arc<Message>) -> Self {
        Self::Bus(message)
    }
}

pub fn request(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_request(&mut bytes, words);
    bytes
}

/// The whole requests or replies that `bytes` consist of.
pub fn values(mut bytes: &[u8]) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        let parsed = Value::parse(bytes).expect("it is RESP");
        assert!(parsed.is_some() || bytes.is_empty(), "a value was cut short");
        let (value, len) = parsed?;
        bytes = &bytes[len..];
        Some(value)
    })
}

/// The words of each request in `bytes`.
pub fn requests(bytes: &[u8]) -> impl Iterator<Item = Vec<String>> {
    let word = |word: &Value| word.as_str().expect("a word is text").to_owned();
    values(bytes).map(move |it| it.as_items().expect("it is a request").iter().map(word).collect())
}

/// The bytes that `write` gives a client of RESP2.
pub fn reply(write: impl FnOnce(&mut pinion_resp::Reply)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut pinion_resp::Reply::new(&mut bytes, pinion_resp::Protocol::Resp2));
    bytes
}
