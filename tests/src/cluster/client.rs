//! A cluster client.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::SocketAddr;

use super::{Node, open};
use crate::{Connection, Value, wait_for};

/// Follows redirections, and turns to another node when one cannot be reached.
pub struct Client {
    seeds: Vec<SocketAddr>,
    current: SocketAddr,
    login: Option<String>,
    connections: HashMap<SocketAddr, Connection>,
    /// What an application would have seen, had the client not tried again.
    pub errors: Vec<String>,
    /// How often it was sent ASK.
    pub asks: u64,
}

fn is_closed(connection: &mut Connection) -> bool {
    let stream = connection.stream();
    let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
    stream.set_nonblocking(false).is_err()
        || !peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

impl Client {
    pub fn new(nodes: &[Node]) -> Self {
        let seeds: Vec<_> = nodes.iter().map(|node| node.address).collect();
        Self {
            current: seeds[0],
            seeds,
            login: nodes[0].login.clone(),
            connections: HashMap::new(),
            errors: Vec::new(),
            asks: 0,
        }
    }

    /// Repeats the request until it succeeds.
    #[track_caller]
    pub fn call(&mut self, request: &str) -> Value {
        wait_for("the cluster serves a request", || match self.try_call(request) {
            Ok(reply) => Some(reply),
            Err(error) => {
                self.errors.push(format!("{}: {error}", self.current));
                self.connections.remove(&self.current);
                self.seeds.rotate_left(1);
                self.current = self.seeds[0];
                None
            }
        })
    }

    fn try_call(&mut self, request: &str) -> io::Result<Value> {
        const MAX_REDIRECTIONS: usize = 1000;
        let mut is_asking = false;
        for _ in 0..MAX_REDIRECTIONS {
            // As any pool does, it drops a connection that was closed while idle.
            if self.connections.get_mut(&self.current).is_some_and(is_closed) {
                self.connections.remove(&self.current);
            }
            let node = match self.connections.entry(self.current) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(none) => none.insert(open(self.current, self.login.as_deref())?),
            };
            if is_asking {
                node.try_call("ASKING")?;
            }
            let reply = node.try_call(request)?;
            let Some(error) = reply.as_error().map(String::from_utf8_lossy) else {
                return Ok(reply);
            };
            let [code @ ("MOVED" | "ASK"), _, to] = error.split(' ').collect::<Vec<_>>()[..] else {
                return Err(io::Error::other(error));
            };
            self.current = to.parse().map_err(io::Error::other)?;
            if !self.seeds.contains(&self.current) {
                self.seeds.push(self.current);
            }
            is_asking = code == "ASK";
            self.asks += u64::from(is_asking);
        }
        Err(io::Error::other("too many redirections"))
    }

    /// Expects the keys that a [`super::Writer`] with this prefix wrote.
    #[track_caller]
    pub fn check_keys(&mut self, prefix: &str, count: usize) {
        for number in 0..count {
            let value = self.call(&format!("GET {prefix}:{number}"));
            assert_eq!(value.as_str(), Some(&*number.to_string()), "{prefix}:{number}");
        }
    }
}
