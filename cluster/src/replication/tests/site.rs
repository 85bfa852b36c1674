//! Some servers and the connections between them, in memory. Each is a real [`Replicator`] with its
//! [`MasterLink`]. Its data is a set of key names, to which `SET name v` adds, and each of its
//! batches is released at once.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use pinion_resp::Value;

use super::wire;
use crate::replication::*;

const STEP_MS: u64 = 10;
/// A long run takes longer steps.
const MAX_STEPS: u64 = 1000;

/// A replica's connection to a master. Its index is its [`ReplicaId`].
#[derive(Default)]
struct Connection {
    replica: usize,
    master: usize,
    to_master: Vec<u8>,
    to_replica: Vec<u8>,
    introduction: Introduction,
    is_attached: bool,
    is_closed: bool,
}

pub struct Server {
    pub replicator: Replicator,
    pub keys: BTreeSet<String>,
    pub duties: Duties,
    /// Whether it has ever refused clients while loading.
    pub has_been_loading: bool,
    pub is_paused: bool,
    /// It does nothing, and its connections stay open.
    pub is_frozen: bool,
    /// How old it makes itself out to be.
    pub generation: Generation,
    pub attempts: usize,
    run_id: u64,
    link: Option<Box<MasterLink>>,
    connection: Option<usize>,
    snapshot: Vec<u8>,
    loaded: Option<BTreeSet<String>>,
    applied_bytes: u64,
}

pub struct Site {
    pub servers: Vec<Server>,
    connections: Vec<Connection>,
    rng: Rng,
    now_ms: u64,
}

pub fn address(server: usize) -> Endpoint {
    Endpoint { host: "h".into(), port: server as u16 + 1 }
}

pub fn settings(server: usize) -> Settings {
    let announced_port = address(server).port;
    Settings { announced_port, diskless_delay_seconds: 0, ..Settings::default() }
}

fn take_request(input: &mut Vec<u8>) -> Option<Vec<String>> {
    let (request, len) = Value::parse(input).unwrap()?;
    input.drain(..len);
    Some(request.as_items()?.iter().map(|word| word.as_str().unwrap().into()).collect())
}

impl Site {
    /// Server 0 is the master of the others, which have synced.
    pub fn new(count: usize) -> Self {
        let rng = Rng::with_seed(1);
        let mut site = Self { servers: Vec::new(), connections: Vec::new(), rng, now_ms: 0 };
        for index in 0..count {
            site.restart(index, &[]);
            site.in_epoch(index, |it| it.follow((index > 0).then(|| address(0))));
        }
        site.run(1000);
        site
    }

    /// Replaces a server with a new process, a master that has loaded these keys.
    pub fn restart(&mut self, index: usize, keys: &[&str]) {
        let own = self.connections.iter_mut().filter(|it| [it.master, it.replica].contains(&index));
        own.for_each(|connection| connection.is_closed = true);
        let server = Server {
            replicator: Replicator::new(settings(index), self.rng.u64(..), |_, _| None),
            keys: keys.iter().map(|&key| key.into()).collect(),
            duties: Duties::default(),
            has_been_loading: false,
            is_paused: false,
            is_frozen: false,
            generation: Generation::Current,
            attempts: 0,
            run_id: self.rng.u64(..),
            link: None,
            connection: None,
            snapshot: Vec::new(),
            loaded: None,
            applied_bytes: 0,
        };
        self.servers.splice(index..(index + 1).min(self.servers.len()), [server]);
        self.in_epoch(index, |replicator| replicator.handle_loaded(None, !keys.is_empty()));
    }

    pub fn cut_links(&mut self) {
        self.connections.iter_mut().for_each(|connection| connection.is_closed = true);
    }

    pub fn write(&mut self, index: usize, effect: &str) {
        let (server, bytes) = (&mut self.servers[index], wire(&[effect]));
        server.keys.insert(effect.split(' ').nth(1).unwrap().into());
        if server.duties.has_backlog {
            server.replicator.handle_effects(Effects { bytes: &bytes, ..Effects::default() });
        }
    }

    pub fn in_epoch<R>(&mut self, index: usize, call: impl FnOnce(&mut Replicator) -> R) -> R {
        self.in_epoch_writing(index, &[], call)
    }

    /// An epoch operation that also sets `keys`.
    pub fn in_epoch_writing<R>(
        &mut self,
        index: usize,
        keys: &[&str],
        call: impl FnOnce(&mut Replicator) -> R,
    ) -> R {
        let server = &mut self.servers[index];
        server.replicator.set_time(self.now_ms);
        let result = call(&mut server.replicator);
        let mut transitions = Vec::new();
        while let Some(action) = server.replicator.poll_epoch_action() {
            match action {
                EpochAction::SetDuties(duties) => server.duties = duties,
                EpochAction::PauseWrites => server.is_paused = true,
                EpochAction::ResumeWrites => server.is_paused = false,
                EpochAction::AfterRelease(transition) => transitions.push(transition),
                EpochAction::RememberMaster(_)
                | EpochAction::StepDown
                | EpochAction::CloseHeld { .. } => {}
            }
        }
        server.has_been_loading |= server.duties.is_loading;
        server.keys.extend(keys.iter().map(|&key| key.into()));
        let bytes: Vec<_> = keys.iter().flat_map(|key| wire(&[&format!("SET {key} v")])).collect();
        server.replicator.handle_epoch_effects(Effects { bytes: &bytes, ..Effects::default() });
        transitions.into_iter().for_each(|it| server.replicator.handle_released(it));
        self.carry_out(index);
        result
    }

    pub fn info(&self, index: usize) -> BTreeMap<String, String> {
        let server = &self.servers[index];
        let mut fields = BTreeMap::new();
        let mut add = |name: &str, value: &dyn std::fmt::Display| {
            fields.insert(name.into(), value.to_string());
        };
        server.replicator.describe(&mut add);
        add("run_id", &server.run_id);
        add("redis_version", &server.generation.version());
        if !server.keys.is_empty() {
            add("db0", &"keys=1");
        }
        if server.generation != Generation::Current {
            fields.remove("master_started_empty");
        }
        fields
    }

    pub fn run(&mut self, duration_ms: u64) {
        let steps = (duration_ms / STEP_MS).min(MAX_STEPS);
        for _ in 0..steps {
            self.now_ms += duration_ms / steps;
            for index in 0..self.servers.len() {
                let server = &mut self.servers[index];
                if server.is_frozen {
                    continue;
                }
                server.replicator.set_time(self.now_ms);
                server
                    .replicator
                    .tick(Conditions { is_paused: server.is_paused, ..Default::default() });
                self.carry_out(index);
                let served = 0..self.connections.len();
                served.for_each(|id| self.serve(index, id));
                self.drive_link(index);
            }
        }
    }

    fn carry_out(&mut self, index: usize) {
        while let Some(action) = self.servers[index].replicator.poll_action() {
            let server = &mut self.servers[index];
            match action {
                Action::Tick | Action::Flush | Action::WakeLink => {}
                Action::Update => self.in_epoch(index, Replicator::update),
                Action::Ping => server.replicator.handle_ping_released(),
                Action::Probe(id, port) => {
                    let generation = self.servers[usize::from(port) - 1].generation;
                    self.servers[index].replicator.handle_probed(id, generation);
                }
                Action::Resume(id, line) => {
                    self.connections[id as usize].to_replica.extend(line.bytes());
                }
                Action::StartSnapshot(form) => self.send_snapshot(index, form),
                Action::CloseReplica(id) => self.connections[id as usize].is_closed = true,
                Action::StartLink(link) => server.link = Some(link),
                Action::CancelLink => self.hang_up(index),
                Action::Roster(_) => unreachable!("the simulator runs the groups that are guarded"),
            }
        }
    }

    fn send_snapshot(&mut self, index: usize, form: SnapshotForm) {
        let Server { replicator, keys, .. } = &mut self.servers[index];
        let (keys, mark) = (Vec::from_iter(keys.clone()).join(" "), "m".repeat(MARK_LEN));
        for (id, answer) in replicator.handle_snapshot_started(form).unwrap().replicas {
            let bytes = match form.is_diskless {
                true => format!("{answer}\n$EOF:{mark}\r\n{keys}{mark}"),
                false => format!("{answer}\n${}\r\n{keys}", keys.len()),
            };
            self.connections[id as usize].to_replica.extend(bytes.bytes());
            replicator.handle_snapshot_sent(id);
        }
        replicator.handle_snapshot_ended();
    }

    /// The master's end of a connection.
    fn serve(&mut self, index: usize, id: usize) {
        let (connection, replicator) =
            (&mut self.connections[id], &mut self.servers[index].replicator);
        if connection.master != index {
            return;
        } else if connection.is_closed {
            return replicator.handle_replica_lost(id as u64, "it closed the connection");
        } else if connection.is_attached {
            let (input, mut run) = (std::mem::take(&mut connection.to_master), Vec::new());
            if !input.is_empty() {
                replicator.handle_replica_bytes(id as u64, &input);
            }
            replicator.read_stream(id as u64, &mut run);
            return connection.to_replica.extend(run);
        }
        while let Some(words) = take_request(&mut self.connections[id].to_master) {
            let reply = self.answer(index, id, &words);
            self.connections[id].to_replica.extend(reply.bytes());
        }
    }

    fn answer(&mut self, index: usize, id: usize, words: &[String]) -> String {
        let is_old = self.servers[self.connections[id].replica].generation != Generation::Current;
        match &*words[0] {
            "INFO" => {
                let lines = self.info(index).into_iter().map(|(k, v)| format!("{k}:{v}\r\n"));
                let text: String = lines.collect();
                return format!("${}\r\n{text}\r\n", text.len());
            }
            "REPLCONF" if words[1] == "version" && is_old => {}
            "REPLCONF" => {
                for pair in words[1..].chunks(2) {
                    let introduction = &mut self.connections[id].introduction;
                    introduction.take_option(pair[0].as_bytes(), pair[1].as_bytes()).unwrap();
                }
            }
            "PSYNC" => {
                let request = Some(SyncRequest {
                    id: ReplicationId::parse(&words[1]),
                    next_byte: words[2].parse().unwrap(),
                    hands_over: words.len() > 3,
                });
                let introduction =
                    Introduction { request, ..self.connections[id].introduction.clone() };
                if let Err(refusal) = self.in_epoch(index, |it| it.admit(&introduction)) {
                    return format!("-{refusal}\r\n");
                }
                self.connections[id].is_attached = true;
                self.servers[index].replicator.handle_replica(id as u64, introduction, "h".into());
                return String::new();
            }
            _ => {}
        }
        "+OK\r\n".into()
    }

    fn hang_up(&mut self, index: usize) {
        let server = &mut self.servers[index];
        server.loaded = None;
        if let Some(id) = server.connection.take() {
            self.connections[id].is_closed = true;
        }
    }

    /// Runs a server's link until it waits for something.
    fn drive_link(&mut self, index: usize) {
        let Some(mut link) = self.servers[index].link.take() else { return };
        loop {
            match link.next_action(&mut self.servers[index].replicator) {
                LinkAction::Stop => return,
                LinkAction::Rest(_) => break,
                LinkAction::Receive => {
                    let connection = &mut self.connections[self.servers[index].connection.unwrap()];
                    // Bytes arrive in pieces of any size.
                    let len = self.rng.usize(1..100).min(connection.to_replica.len());
                    link.handle_bytes(connection.to_replica.drain(..len).as_slice());
                    if connection.is_closed {
                        link.handle_failure(LinkFailure::Connection("closed".into()));
                    } else if len == 0 {
                        break;
                    }
                }
                action => self.act(index, &mut link, action),
            }
        }
        self.servers[index].link.get_or_insert(link);
    }

    fn act(&mut self, index: usize, link: &mut MasterLink, action: LinkAction) {
        let server = &mut self.servers[index];
        match action {
            LinkAction::Connect(address) => {
                let master = usize::from(address.port) - 1;
                server.connection = Some(self.connections.len());
                server.attempts += 1;
                self.connections.push(Connection { replica: index, master, ..Default::default() });
            }
            LinkAction::Send(bytes) => {
                self.connections[server.connection.unwrap()].to_master.extend(bytes);
            }
            LinkAction::SampleKeys => link.handle_keys(!server.keys.is_empty()),
            LinkAction::CreateSnapshot => server.snapshot.clear(),
            LinkAction::AppendSnapshot(bytes) => server.snapshot.extend(bytes),
            LinkAction::LoadSnapshot => {
                let names = str::from_utf8(&server.snapshot).unwrap().split_whitespace();
                let loaded = server.loaded.insert(names.map(String::from).collect());
                link.handle_snapshot(SnapshotFacts {
                    has_keys: !loaded.is_empty(),
                    position: None,
                    sampled_keys: server.keys.len(),
                    kept_keys: server.keys.intersection(loaded).count(),
                });
            }
            LinkAction::GoUp(synced) => {
                server.keys = server.loaded.take().unwrap_or(std::mem::take(&mut server.keys));
                server.applied_bytes = 0;
                self.in_epoch(index, |replicator| replicator.handle_link_up(synced));
            }
            LinkAction::Apply(bytes) => {
                let mut rest = bytes.clone();
                let sets =
                    std::iter::from_fn(|| take_request(&mut rest)).filter(|it| it[0] == "SET");
                server.keys.extend(sets.map(|words| words[1].clone()));
                server.replicator.handle_relayed(&bytes);
                server.applied_bytes += bytes.len() as u64;
                let applied_bytes = server.applied_bytes;
                link.handle_progress(FeedProgress { applied_bytes, synced_bytes: None });
            }
            LinkAction::Update => self.in_epoch(index, Replicator::update),
            LinkAction::HangUp => self.hang_up(index),
            other => panic!("{other:?} where nothing is pending"),
        }
    }
}
