//! The commands that sentinels and replicas send, and the orders of an operator.

use std::fmt::{Display, Write};

use pinion_cluster::node::FailoverMode;
use pinion_cluster::replication::{Endpoint, FailoverRequest, ReplicationId, SyncRequest};
use pinion_cluster::roster::{Mode, Outage};
use pinion_order::Fence;

use super::Role;
use super::clients::Kind;
use super::cores::Running;
use super::process::Process;
use super::replication::endpoint;
use crate::wire::{self, HOST, node_at};
use crate::world::{LinkId, NodeId};

pub const COMMANDS: [&str; 11] = [
    "MOVE",
    "PING",
    "INFO",
    "SUBSCRIBE",
    "PUBLISH",
    "SLAVEOF",
    "CONFIG",
    "CLIENT",
    "REPLCONF",
    "PSYNC",
    "ROSTER",
];

/// The starts of INFO's fields that only people read. Searching them would take much of a run's time.
const UNREAD_FIELDS: [&str; 9] = [
    "repl_backlog",
    "roster_member",
    "roster_voters",
    "roster_overrides",
    "safe_failover_",
    "confirmed",
    "master_link_last",
    "master_failover",
    "second_repl",
];

#[derive(Debug)]
pub enum Order {
    /// With a CONFIG REWRITE.
    ReplicaOf(Option<NodeId>),
    Failover(FailoverRequest),
    ClusterFailover(FailoverMode),
    /// CLIENT KILL TYPE master
    KillMasterLink,
    /// BGREWRITEAOF
    Rewrite,
    Shutdown,
    /// ROSTER CLAIM, RESET and LEAVE
    Claim,
    ResetRoster,
    LeaveRoster,
    SetMode(Mode),
    SetMinReplicas(usize),
    /// For this many milliseconds.
    BreakLog(u64),
}

pub fn ok() -> Vec<u8> {
    wire::reply(|reply| reply.ok())
}

pub fn error(text: impl Display) -> Vec<u8> {
    wire::reply(|reply| reply.error(text.to_string()))
}

impl Process {
    /// An order that the server refuses has no effect.
    pub fn obey(&mut self, order: Order) {
        self.submit(|process, job| match order {
            Order::ReplicaOf(master) => {
                match process.machine.role {
                    Role::Balloted(..) => process.drive(job, |it| it.follow(master.map(endpoint))),
                    _ => _ = process.drive(job, |it| it.replica_of(master.map(endpoint))),
                }
                process.rewrite_config();
            }
            Order::Failover(request) => _ = process.drive(job, |it| it.fail_over(request)),
            Order::ClusterFailover(mode) => {
                process.cluster.iter_mut().for_each(|cluster| _ = cluster.bus.node.fail_over(mode));
                process.take_up_duties(job);
            }
            Order::KillMasterLink => {
                process.link.iter_mut().for_each(|link| link.break_connection())
            }
            Order::Claim => process.replicator.claim(),
            Order::ResetRoster => process.replicator.reset_roster(),
            Order::LeaveRoster => process.replicator.leave_roster(),
            Order::SetMode(mode) => process.configure(job, |it| it.mode = mode),
            Order::SetMinReplicas(count) => process.configure(job, |it| it.min_replicas = count),
            Order::BreakLog(duration_ms) => process.break_log(duration_ms),
            Order::Rewrite => process.start_rewrite(job),
            Order::Shutdown => {
                process.rules.is_stopping = true;
                process.replicator.hush(true);
                job.on_release(Self::exit);
            }
        });
    }

    /// The log's last record says where the data stands, so that the next sync can be partial.
    fn exit(&mut self) {
        if let Some(position) = self.replicator.history().position() {
            self.journal.log.append(Default::default(), [&position.to_record(), &[]]);
        }
        self.journal.log.close();
        self.has_exited = true;
    }

    pub fn rewrite_config(&mut self) {
        let is_dead = self.machine.is_dead();
        if let Role::ReplicaOf(master) | Role::Balloted(master, _) = &mut self.machine.role
            && !is_dead
        {
            *master = self.replicator.status().master.and_then(|master| node_at(master.port));
        }
    }

    pub fn run_admin(&mut self, link: LinkId, words: Vec<String>) {
        let connection = self.connections.get_mut(&link).expect("it has sent the request");
        let reply = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["PING"] if self.rules.duties.outage == Some(Outage::Deposed) => error("NOTMEMBER"),
            ["ROSTER", "POLL", text] => {
                connection.kind = Kind::Poller;
                return self
                    .replicator
                    .handle_poll(link, text)
                    .expect("a sentinel's poll is right");
            }
            ["ROSTER", "CLAIM"] => {
                self.replicator.claim();
                ok()
            }
            ["PING"] => wire::reply(|reply| reply.simple("PONG")),
            ["CLIENT", "SETNAME", _] => ok(),
            ["REPLCONF", ref options @ ..] => {
                for pair in options.chunks(2) {
                    let taken =
                        connection.introduction.take_option(pair[0].as_bytes(), pair[1].as_bytes());
                    taken.expect("the master knows its replicas' options");
                }
                let status = self.replicator.greet(&mut connection.introduction);
                wire::reply(|reply| reply.simple(&status))
            }
            ["SUBSCRIBE", _] => {
                connection.kind = Kind::Subscriber;
                ok()
            }
            ["PUBLISH", channel, text] => {
                for subscriber in self.links_of(Kind::Subscriber) {
                    self.machine.send(subscriber, wire::request(&["message", channel, text]));
                }
                ok()
            }
            ["CONFIG", "REWRITE"] => {
                self.rewrite_config();
                ok()
            }
            ["CLIENT", "KILL", "TYPE", kind] => {
                let links =
                    self.links_of(if kind == "pubsub" { Kind::Subscriber } else { Kind::Normal });
                links
                    .into_iter()
                    .filter(|&other| other != link)
                    .for_each(|other| self.close(other));
                ok()
            }
            _ => return self.submit(move |process, job| process.run_in_order(job, link, &words)),
        };
        self.answer(link, Fence::NONE, reply);
    }

    fn run_in_order(&mut self, job: &mut Running, link: LinkId, words: &[String]) {
        let reply = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["MOVE", ref words @ ..] => return self.receive_move(job, link, words),
            ["INFO"] => self.info(job.has_keys()),
            ["SLAVEOF", host, port] => {
                let master = port.parse().ok().map(|port| Endpoint { host: host.into(), port });
                let outcome = self.drive(job, |it| it.replica_of(master));
                if outcome.is_ok() && self.replicator.is_claiming() {
                    return self.guard.claimants.push(link);
                }
                outcome.map_or_else(error, |_| ok())
            }
            ["CLIENT", "PAUSE", duration_ms, "WRITE"] => {
                let duration_ms: u64 = duration_ms.parse().expect("a duration is a number");
                self.rules.paused_until_ms = self.clock.now_ms + duration_ms;
                ok()
            }
            ["CLIENT", "UNPAUSE"] => {
                self.rules.paused_until_ms = 0;
                ok()
            }
            ["PSYNC", ..] if self.rules.routes.as_ref().is_some_and(|it| it.withholds_data) => {
                error("LOADING")
            }
            ["PSYNC", id, next_byte, ref rest @ ..] => {
                let request = Some(SyncRequest {
                    id: ReplicationId::parse(id),
                    next_byte: next_byte.parse().expect("an offset is a number"),
                    hands_over: !rest.is_empty(),
                });
                let Some(connection) = self.connections.get_mut(&link) else { return };
                connection.introduction.request = request;
                let introduction = connection.introduction.clone();
                match self.drive(job, |it| it.admit(&introduction)) {
                    Ok(()) => return job.on_release(move |process| process.adopt(link, request)),
                    Err(refusal) => error(refusal),
                }
            }
            _ => panic!("a server was sent {words:?}"),
        };
        job.on_release(move |process| process.answer(link, Fence::NONE, reply));
    }

    /// Makes a connection a replica's.
    fn adopt(&mut self, link: LinkId, request: Option<SyncRequest>) {
        let Some(connection) = self.connections.get_mut(&link) else { return };
        connection.kind = Kind::Replica;
        let mut introduction = connection.introduction.clone();
        introduction.request = request;
        self.replicator.handle_replica(link, introduction, HOST.into());
    }

    fn info(&self, has_keys: bool) -> Vec<u8> {
        let mut text = String::new();
        let mut add = |name: &str, value: &dyn Display| {
            if !UNREAD_FIELDS.iter().any(|prefix| name.starts_with(prefix)) {
                _ = write!(text, "{name}:{value}\r\n");
            }
        };
        add("redis_version", &pinion_engine::REDIS_VERSION);
        add("run_id", &self.replication.run_id);
        add("uptime_in_seconds", &((self.clock.now_ms - self.clock.started_ms) / 1000));
        self.replicator.describe(&mut add);
        if has_keys {
            add("db0", &"keys=1");
        }
        wire::reply(|reply| reply.bulk(text))
    }
}
