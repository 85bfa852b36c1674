//! Connections: their requests on the way into batches, and their replies behind fences.

use std::collections::VecDeque;
use std::rc::Rc;

use pinion_cluster::node::{Health, Owner};
use pinion_cluster::replication::Introduction;
use pinion_engine::keyspace::slot;
use pinion_order::Fence;

use super::admin;
use super::batch::{Entry, Unit};
use super::guard::Hold;
use super::process::Process;
use crate::history::Origin;
use crate::wire;
use crate::world::LinkId;

/// The most that a batch takes from one connection. A pipeline thus often spans batches.
const MAX_UNITS: usize = 3;

enum Request {
    Data(Rc<Unit>),
    Admin(Vec<String>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Normal,
    Subscriber,
    Replica,
    /// A sentinel's, for ROSTER POLL.
    Poller,
}

#[derive(Default)]
pub struct Connection {
    pub kind: Kind,
    pub introduction: Introduction,
    core: usize,
    requests: VecDeque<Request>,
    /// How many requests have been taken, and how many of those have no reply yet.
    taken_count: usize,
    unanswered_count: usize,
    replies: VecDeque<(Fence, Option<Hold>, Vec<u8>)>,
}

impl Process {
    pub fn receive(&mut self, link: LinkId, bytes: &[u8]) {
        let core_count = self.cores.count();
        let new = || Connection { core: self.rng.usize(..core_count), ..Connection::default() };
        let connection = self.connections.entry(link).or_insert_with(new);
        if connection.kind == Kind::Replica {
            return self.replicator.handle_replica_bytes(link, bytes);
        }
        let requests = &mut wire::requests(bytes).peekable();
        while let Some(words) = requests.peek() {
            let request = match admin::COMMANDS.contains(&&*words[0]) {
                true => requests.next().map(Request::Admin),
                false => Unit::parse(requests, &mut 0, core_count).map(Rc::new).map(Request::Data),
            };
            connection.requests.extend(request);
        }
        let core = connection.core;
        self.delay_core(core);
        self.note_busy(link);
    }

    fn note_busy(&mut self, link: LinkId) {
        if let Err(index) = self.busy_links.binary_search(&link) {
            self.busy_links.insert(index, link);
        }
    }

    pub fn close(&mut self, link: LinkId) {
        self.machine.close(link);
        self.busy_links.retain(|&busy| busy != link);
        match self.connections.remove(&link).map(|connection| connection.kind) {
            Some(Kind::Replica) => {
                self.replicator.handle_replica_lost(link, "the connection was closed");
            }
            Some(Kind::Poller) => self.replicator.handle_poll_closed(link),
            _ => {}
        }
    }

    pub fn links_with_held_replies(&self) -> Vec<LinkId> {
        let is_held = |it: &Connection| it.replies.iter().any(|(_, hold, _)| hold.is_some());
        self.connections.iter().filter(|(_, it)| is_held(it)).map(|(link, _)| *link).collect()
    }

    pub fn links_of(&self, kind: Kind) -> Vec<LinkId> {
        let of_kind = self.connections.iter().filter(|(_, connection)| connection.kind == kind);
        of_kind.map(|(link, _)| *link).collect()
    }

    /// The entries of a core's next batch.
    pub fn plan_requests(&mut self, core: usize) -> Vec<Entry> {
        let is_paused = self.is_paused();
        let mut entries = Vec::new();
        for &link in &self.busy_links {
            let connection = &self.connections[&link];
            if connection.core != core || connection.requests.is_empty() {
                continue;
            }
            let requests = connection.requests.iter().take(self.rng.usize(1..=MAX_UNITS));
            for (number, request) in (connection.taken_count..).zip(requests) {
                let Request::Data(unit) = request else { break };
                if is_paused && unit.writes() {
                    break;
                }
                let origin = Some(Origin { link, number });
                entries.push(Entry { unit: unit.clone(), origin, refusal: self.refusal(unit) });
            }
        }
        entries
    }

    /// A cluster here asks only that a unit's first key be served, so that units span shards.
    fn refusal(&self, unit: &Unit) -> Option<&'static str> {
        let rules = &self.rules;
        if !rules.is_loaded || rules.duties.is_loading || rules.duties.outage.is_some() {
            return Some("LOADING");
        }
        if let Some(routes) = &rules.routes {
            match routes.owner(slot(unit.calls[0].first_key())) {
                _ if routes.health == Health::Down => return Some("CLUSTERDOWN"),
                Owner::Me => {}
                Owner::MyMaster(_) if !unit.writes() => {}
                _ => return Some("MOVED"),
            }
        }
        rules.duties.write_refusal.filter(|_| unit.writes()).map(|_| "READONLY")
    }

    pub fn take_request(&mut self, link: LinkId) {
        let connection = self.connections.get_mut(&link).expect("it has a request");
        connection.requests.pop_front();
        connection.taken_count += 1;
        connection.unanswered_count += 1;
    }

    /// Answers the oldest request that has been taken, once `fence` is passed.
    pub fn answer(&mut self, link: LinkId, fence: Fence, reply: Vec<u8>) {
        self.answer_after(link, fence, None, reply);
    }

    pub fn answer_after(&mut self, link: LinkId, fence: Fence, hold: Option<Hold>, reply: Vec<u8>) {
        if let Some(connection) = self.connections.get_mut(&link) {
            connection.unanswered_count -= 1;
            connection.replies.push_back((fence, hold, reply));
            self.note_busy(link);
        }
    }

    /// Sends the replies that may leave, and starts an admin command whose turn has come.
    pub fn tend_connections(&mut self) -> bool {
        let reached = self.journal.watermarks.reached();
        let confirmed = self.replicator.confirmed();
        let uptime_ms = self.clock.now_ms - self.clock.started_ms;
        let may_leave = |(fence, hold, _): &mut (Fence, Option<Hold>, Vec<u8>)| {
            reached.covers(*fence)
                && hold.as_ref().is_none_or(|it| it.is_over(confirmed, uptime_ms))
        };
        let mut next = None;
        self.busy_links.retain(|&link| {
            let connection = self.connections.get_mut(&link).expect("a busy link is open");
            let mut bytes = Vec::new();
            while let Some((.., reply)) = connection.replies.pop_front_if(may_leave) {
                bytes.extend(reply);
            }
            if !bytes.is_empty() {
                self.machine.send(link, bytes);
            }
            if let Some(Request::Admin(words)) = connection.requests.front()
                && connection.unanswered_count == 0
            {
                next.get_or_insert_with(|| (link, words.clone()));
            }
            !connection.requests.is_empty() || !connection.replies.is_empty()
        });
        let Some((link, words)) = next else { return false };
        self.take_request(link);
        self.run_admin(link, words);
        true
    }
}
