//! A data server, as far as sentinels and replicas can tell. Its ids, offsets and decisions about
//! syncs are those of the real [`History`] and [`Guard`]. Its data is a list of numbered writes.

use std::collections::BTreeMap;

use fastrand::Rng;
use pinion_cluster::replication::{Guard, History, MasterFacts, ReplicationId};
use pinion_simulator::wire::{self, HOST, node_at, port_of};
use pinion_simulator::world::{Event, LinkId, NodeId, World};

use crate::deployment::Message;

const TICK_MS: u64 = 100;
/// The master of a server that was told to follow port 0.
const NOWHERE: NodeId = 999;
const WRITE_BYTES: usize = size_of::<u32>();

enum Client {
    /// With the requests that a pause holds back.
    Normal(Vec<Vec<String>>),
    Subscriber,
    Replica(NodeId),
}

/// What a crash erases.
#[derive(Default)]
struct Process {
    run_id: String,
    started_empty: bool,
    master: Option<NodeId>,
    master_link: Option<LinkId>,
    is_synced: bool,
    lost_master_ms: Option<u64>,
    guard: Guard,
    refuses: bool,
    paused_until_ms: u64,
    clients: BTreeMap<LinkId, Client>,
}

pub struct Server {
    pub node: NodeId,
    pub is_durable: bool,
    pub allows_pause: bool,
    /// The `replicaof` line of its file.
    saved_master: Option<NodeId>,
    data: Vec<u8>,
    history: History,
    process: Process,
}

impl Server {
    pub fn new(node: NodeId, rng: &mut Rng) -> Self {
        Self {
            node,
            is_durable: rng.u8(..4) > 0,
            allows_pause: true,
            saved_master: (node > 0).then_some(0),
            data: Vec::new(),
            history: History::new(rng.fork()),
            process: Process::default(),
        }
    }

    pub fn is_master(&self) -> bool {
        self.process.master.is_none()
    }

    pub fn follows(&self, master: &Self) -> bool {
        self.process.master == Some(master.node) && self.process.is_synced
    }

    pub fn mirrors(&self, master: &Self) -> bool {
        self.history.position() == master.history.position() && self.data == master.data
    }

    pub fn has(&self, write: u32) -> bool {
        self.data.chunks(WRITE_BYTES).any(|bytes| bytes == write.to_be_bytes())
    }

    /// A server that is a master takes a write at each tick, whatever the sentinels think of it.
    pub fn handle(
        &mut self,
        world: &mut World<Message>,
        event: Event<Message>,
        last_write: Option<&mut u32>,
    ) {
        match event {
            Event::Started => self.start(world),
            Event::Timer => self.tick(world, last_write),
            Event::Accepted(link) => {
                drop(self.process.clients.insert(link, Client::Normal(vec![])))
            }
            Event::Connected(link) => {
                let (id, next_byte) = (self.history.id(), self.history.offset() as i64 + 1);
                world.send(link, Message::Psync { from: self.node, id, next_byte });
            }
            Event::Closed(link) if self.process.master_link == Some(link) => self.hang_up(world),
            Event::Closed(link) => drop(self.process.clients.remove(&link)),
            Event::Message(link, Message::Resp(bytes)) => {
                wire::requests(&bytes).for_each(|words| self.request(world, link, words));
            }
            Event::Message(link, Message::Psync { from, id, next_byte }) => {
                self.serve_sync(world, link, from, id, next_byte);
            }
            Event::Message(_, message) => self.hear_master(world, message),
        }
    }

    fn start(&mut self, world: &mut World<Message>) {
        let position = self.history.position().filter(|_| self.is_durable);
        self.history = History::new(world.rng.fork());
        match position {
            Some(position) => self.history.restart_at(position),
            None => {
                self.data.clear();
                self.history.start_recording();
            }
        }
        match self.saved_master {
            Some(_) => self.history.follow(),
            None => self.history.lead(),
        }
        self.process = Process {
            run_id: ReplicationId::random(&mut world.rng).to_string(),
            started_empty: self.data.is_empty(),
            master: self.saved_master,
            ..Process::default()
        };
        self.tick(world, None);
    }

    fn tick(&mut self, world: &mut World<Message>, last_write: Option<&mut u32>) {
        world.wake_at(self.node, world.clock_ms(self.node) + TICK_MS);
        if let (Some(master), None) = (self.process.master, self.process.master_link)
            && master != NOWHERE
        {
            self.process.master_link = Some(world.connect(self.node, master));
        }
        if self.is_paused(world) {
            return;
        }
        for link in self.links(|client| matches!(client, Client::Normal(held) if !held.is_empty()))
        {
            if let Some(Client::Normal(held)) = self.process.clients.get_mut(&link) {
                std::mem::take(held).into_iter().for_each(|words| self.request(world, link, words));
            }
        }
        if let Some(write) = last_write.filter(|_| self.is_master()) {
            *write += 1;
            self.apply(world, &write.to_be_bytes());
        }
    }

    fn is_paused(&self, world: &World<Message>) -> bool {
        world.clock_ms(self.node) < self.process.paused_until_ms
    }

    fn links(&self, is_wanted: impl Fn(&Client) -> bool) -> Vec<LinkId> {
        self.process.clients.iter().filter(|(_, it)| is_wanted(it)).map(|(link, _)| *link).collect()
    }

    fn kill(&mut self, world: &mut World<Message>, links: Vec<LinkId>) {
        for link in links {
            world.close(link);
            self.process.clients.remove(&link);
        }
    }

    fn drop_replicas(&mut self, world: &mut World<Message>) {
        self.kill(world, self.links(|client| matches!(client, Client::Replica(_))));
    }

    fn apply(&mut self, world: &mut World<Message>, writes: &[u8]) {
        self.data.extend(writes);
        self.history.relay(writes);
        for link in self.links(|client| matches!(client, Client::Replica(_))) {
            world.send(link, Message::Stream(writes.into()));
        }
    }

    fn hang_up(&mut self, world: &mut World<Message>) {
        self.process.master_link.take().into_iter().for_each(|link| world.close(link));
        if std::mem::take(&mut self.process.is_synced) {
            self.process.lost_master_ms = Some(world.clock_ms(self.node));
        }
    }

    fn serve_sync(
        &mut self,
        world: &mut World<Message>,
        link: LinkId,
        from: NodeId,
        id: ReplicationId,
        next_byte: i64,
    ) {
        if !self.is_master() && !self.process.is_synced {
            return self.kill(world, vec![link]);
        }
        self.process.clients.insert(link, Client::Replica(from));
        let facts = MasterFacts::from_info(&self.info(world));
        match self.history.resume(Some(id), next_byte) {
            Ok(offset) => {
                let mut missed = Vec::new();
                self.history.read(offset, &mut missed);
                world.send(link, Message::Continue(facts, self.history.id()));
                world.send(link, Message::Stream(missed));
            }
            Err(_) => {
                let position = self.history.branch().expect("the history is recorded");
                world.send(link, Message::FullSync(facts, position, self.data.clone()));
            }
        }
    }

    fn hear_master(&mut self, world: &mut World<Message>, message: Message) {
        let (facts, is_new_history) = match message {
            Message::Stream(writes) => return self.apply(world, &writes),
            Message::Continue(facts, id) => (facts, self.history.continue_as(id)),
            Message::FullSync(facts, position, data) => {
                if !self.data.is_empty() && self.process.guard.refuses(&facts, self.history.id()) {
                    self.process.refuses = true;
                    return self.hang_up(world);
                }
                self.history.restart_at(position);
                self.data = data;
                (facts, true)
            }
            _ => panic!("a master sends only syncs and its stream"),
        };
        self.process.guard.note_sync(&facts);
        (self.process.is_synced, self.process.refuses) = (true, false);
        if is_new_history {
            self.drop_replicas(world);
        }
    }

    fn follow(&mut self, world: &mut World<Message>, master: Option<NodeId>) {
        if self.process.master == master {
            return;
        }
        self.hang_up(world);
        self.drop_replicas(world);
        (self.process.master, self.process.refuses) = (master, false);
        self.process.lost_master_ms = None;
        self.process.guard.waive();
        match master {
            Some(_) => self.history.follow(),
            None => self.history.lead(),
        }
    }

    fn request(&mut self, world: &mut World<Message>, link: LinkId, words: Vec<String>) {
        let must_wait = self.is_paused(world) && words[0] == "PUBLISH";
        match self.process.clients.get_mut(&link) {
            Some(Client::Normal(held)) if must_wait || !held.is_empty() => held.push(words),
            Some(_) => {
                let reply = self.run(world, link, &words);
                world.send(link, reply.into());
            }
            None => {}
        }
    }

    fn run(&mut self, world: &mut World<Message>, link: LinkId, words: &[String]) -> Vec<u8> {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["PING"] => return wire::reply(|reply| reply.simple("PONG")),
            ["INFO"] => return wire::reply(|reply| reply.bulk(self.info(world))),
            ["SUBSCRIBE", _] => drop(self.process.clients.insert(link, Client::Subscriber)),
            ["PUBLISH", channel, text] => {
                for link in self.links(|client| matches!(client, Client::Subscriber)) {
                    world.send(link, wire::request(&["message", channel, text]).into());
                }
            }
            ["SLAVEOF", _, "0"] => self.follow(world, Some(NOWHERE)),
            ["SLAVEOF", _, port] => self.follow(world, port.parse().ok().and_then(node_at)),
            ["CONFIG", "REWRITE"] => self.saved_master = self.process.master,
            ["CLIENT", "KILL", "TYPE", kind] => {
                let mut links = self.links(|client| {
                    matches!(
                        (client, kind),
                        (Client::Normal(_), "normal") | (Client::Subscriber, "pubsub")
                    )
                });
                links.retain(|&other| other != link);
                self.kill(world, links);
            }
            ["CLIENT", "PAUSE", ..] if !self.allows_pause => {
                return wire::reply(|reply| reply.error("NOPERM"));
            }
            ["CLIENT", "PAUSE", ms, "WRITE"] => {
                self.process.paused_until_ms =
                    world.clock_ms(self.node) + ms.parse::<u64>().unwrap();
            }
            ["CLIENT", "UNPAUSE"] => self.process.paused_until_ms = 0,
            ["CLIENT", "SETNAME", _] => {}
            _ => panic!("a server was sent {words:?}"),
        }
        wire::reply(|reply| reply.ok())
    }

    pub fn info(&self, world: &World<Message>) -> String {
        let (process, history) = (&self.process, &self.history);
        let mut lines = vec![
            format!("run_id:{}", process.run_id),
            format!("role:{}", if self.is_master() { "master" } else { "slave" }),
            format!("master_replid:{}", history.id()),
            format!("master_replid2:{}", history.former().unwrap_or_default().0),
            format!("master_repl_offset:{}", history.offset()),
            format!("master_started_empty:{}", u8::from(process.started_empty)),
        ];
        lines.extend((!self.data.is_empty()).then(|| "db0:keys=1".into()));
        for client in process.clients.values() {
            if let Client::Replica(node) = client {
                lines.push(format!("slave{node}:ip={HOST},port={}", port_of(*node)));
            }
        }
        if let Some(master) = process.master {
            lines.push(format!("master_host:{HOST}\r\nmaster_port:{}", port_of(master)));
            lines.push(format!("master_sync_refused:{}", u8::from(process.refuses)));
            let seconds = |lost_ms| ((world.clock_ms(self.node) - lost_ms) / 1000) as i64;
            lines.push(match process.is_synced {
                true => "master_link_status:up".into(),
                false => format!(
                    "master_link_down_since_seconds:{}",
                    process.lost_master_ms.map_or(-1, seconds)
                ),
            });
        }
        lines.join("\r\n")
    }
}
