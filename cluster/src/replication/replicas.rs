//! The replicas that are attached to this server: admitting them, hearing them and dropping them.
//!
//! ```text
//! Probing ─┬─▶ Waiting ─▶ Saving ─▶ Sending ─┬─▶ Online
//!          └────── if it can resume ─────────┘
//! ```

use pinion_resp::number::parse_i64;
use pinion_resp::{Limits, Parsed, Parser, Request};

use super::{
    Action, Endpoint, Generation, Introduction, LinkState, Refusal, Replicator, Settings,
    SyncAnswer, SyncRequest, Unresumable,
};

const MAX_ACK_BYTES: usize = 4096;

/// The driver's name for a replica's connection. None is used twice.
pub type ReplicaId = u64;

/// How many replicas have reached some offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Acknowledged {
    pub applied: usize,
    pub on_disk: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Its [`Generation`] is being found out.
    Probing,
    /// For a snapshot to start.
    Waiting,
    Saving,
    Sending,
    Online,
}

pub(super) struct Replica {
    pub id: ReplicaId,
    pub endpoint: Endpoint,
    pub introduction: Introduction,
    pub generation: Generation,
    pub phase: Phase,
    /// The offset of the next byte to send, which keeps that in the backlog.
    pub cursor: Option<u64>,
    /// Whether its snapshot ended with a mark, which it sees only if nothing follows.
    pub must_ack_snapshot: bool,
    /// What it has applied, and what it has on disk.
    pub acked_offset: Option<u64>,
    synced_offset: Option<u64>,
    /// While it is `Waiting`, when it attached.
    pub heard_ms: u64,
    over_soft_limit_ms: Option<u64>,
    input: Vec<u8>,
    parser: Parser,
}

impl Replica {
    pub fn is_online(&self) -> bool {
        self.phase == Phase::Online
    }

    pub fn has_reached(&self, offset: u64) -> bool {
        self.acked_offset.is_some_and(|acked| acked >= offset)
    }

    fn unsent_bytes(&self, offset: u64) -> u64 {
        self.cursor.map_or(0, |cursor| offset - cursor)
    }

    fn is_over_limit(&mut self, offset: u64, now_ms: u64, settings: &Settings) -> bool {
        let (unsent, limit) = (self.unsent_bytes(offset), settings.output_limit);
        let since_ms = &mut self.over_soft_limit_ms;
        *since_ms = (limit.soft_bytes > 0 && unsent >= limit.soft_bytes)
            .then(|| since_ms.unwrap_or(now_ms));
        // What the backlog holds anyway costs nothing, and a partial sync may begin with all of it.
        limit.hard_bytes > 0 && unsent >= limit.hard_bytes.max(settings.backlog_bytes)
            || since_ms.is_some_and(|since_ms| (now_ms - since_ms) / 1000 > limit.soft_seconds)
    }

    /// Takes in each `REPLCONF ACK offset [FACK offset]`. Anything else shows only that it lives.
    fn hear(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.input.extend_from_slice(bytes);
        loop {
            let (mut spans, mut scratch) = (Vec::new(), Vec::new());
            let parsed =
                self.parser.parse(&self.input, 0, Limits::TRUSTED, &mut spans, &mut scratch);
            let (words, end) = match parsed.map_err(|error| error.to_string())? {
                Parsed::Request { end } => (&self.input, end),
                Parsed::Inline { end } | Parsed::Empty { end } => (&scratch, end),
                Parsed::Incomplete if self.input.len() <= MAX_ACK_BYTES => return Ok(()),
                Parsed::Incomplete => {
                    return Err("it sent a request that is too long for an acknowledgement".into());
                }
            };
            let request = Request::new(words, &spans);
            // Until it has a cursor, its offsets are those of some other stream.
            if self.cursor.is_some() {
                self.acked_offset = self.acked_offset.max(offset_after(request, 1, b"ACK"));
                self.synced_offset = self.synced_offset.max(offset_after(request, 3, b"FACK"));
            }
            self.input.drain(..end);
        }
    }
}

fn offset_after(request: Request, index: usize, name: &[u8]) -> Option<u64> {
    let is =
        |index, name: &[u8]| request.get(index).is_some_and(|it| it.eq_ignore_ascii_case(name));
    let word = request.get(index + 1).filter(|_| is(0, b"REPLCONF") && is(index, name))?;
    u64::try_from(parse_i64(word)?).ok()
}

impl Replicator {
    /// PSYNC, or with `None` SYNC. If it is allowed, [`Self::handle_replica`] follows once the
    /// operation is released. Needs an epoch.
    pub fn admit(&mut self, request: Option<SyncRequest>) -> Result<(), Refusal> {
        if let Some(SyncRequest { id, hands_over: true, .. }) = request {
            self.take_over(id)?;
        }
        if self.failover.is_some() {
            return Err(Refusal("NOMASTERLINK Can't SYNC while failing over"));
        } else if self.upstream.as_ref().is_some_and(|it| it.state != LinkState::Connected) {
            return Err(Refusal("NOMASTERLINK Can't SYNC while not connected with my master"));
        }
        self.needed_ms = self.now_ms;
        self.keep_history(true);
        Ok(())
    }

    /// Takes on an admitted connection, which comes from `peer_host`.
    pub fn handle_replica(&mut self, id: ReplicaId, introduction: Introduction, peer_host: String) {
        let Introduction { port, is_valkey, .. } = introduction;
        let endpoint = Endpoint { host: introduction.host.clone().unwrap_or(peer_host), port };
        log::info!("Replica {endpoint} asks for synchronization");
        self.replicas.push(Replica {
            id,
            endpoint,
            introduction,
            generation: Generation::Current,
            phase: Phase::Probing,
            cursor: None,
            must_ack_snapshot: false,
            acked_offset: None,
            synced_offset: None,
            heard_ms: self.now_ms,
            over_soft_limit_ms: None,
            input: Vec::new(),
            parser: Parser::default(),
        });
        if is_valkey {
            self.handle_probed(id, Generation::Redis7_2);
        } else if port == 0 {
            self.handle_probed(id, Generation::Current);
        } else {
            self.actions.push_back(Action::Probe(id, port));
        }
    }

    /// Chooses between a partial and a full sync. A replica that could not be asked is `Current`.
    pub fn handle_probed(&mut self, id: ReplicaId, generation: Generation) {
        if !self.cater_for(generation) {
            let reason = "it is older than this server's master, whose stream it cannot read";
            return self.handle_replica_lost(id, reason);
        }
        let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) else { return };
        let name = &replica.endpoint;
        if self.downgrade.words_for(generation) != Generation::Current {
            log::info!("Replica {name} is sent only what {generation} can read");
        }
        replica.generation = generation;
        self.actions.push_back(Action::Tick);
        if let Some(SyncRequest { id: Some(stream), next_byte, .. }) = replica.introduction.request
        {
            let resumed = self.history.resume(Some(stream), next_byte).and_then(|offset| {
                let is_readable = self.downgrade.is_readable(generation, offset);
                if is_readable { Ok(offset) } else { Err(Unresumable::TooNew) }
            });
            match resumed {
                Ok(offset) => {
                    log::info!("Partial resynchronization request from {name} accepted");
                    self.counters.partial_syncs += 1;
                    replica.cursor = Some(offset);
                    replica.phase = Phase::Online;
                    let position = self.history.position().expect("a stream was resumed");
                    let line = match replica.introduction.takes_new_id {
                        true => SyncAnswer::Continue(position).to_line(),
                        false => "+CONTINUE\r\n".into(),
                    };
                    return self.actions.push_back(Action::Resume(id, line));
                }
                Err(reason) => {
                    log::info!("Replica {name} needs a full sync: {reason}");
                    self.counters.refused_partial_syncs += 1;
                }
            }
        }
        self.counters.full_syncs += 1;
        replica.phase = Phase::Waiting;
    }

    pub fn handle_replica_bytes(&mut self, id: ReplicaId, bytes: &[u8]) {
        let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) else { return };
        if let Err(reason) = replica.hear(bytes) {
            return self.handle_replica_lost(id, &reason);
        }
        if replica.phase != Phase::Waiting {
            replica.heard_ms = self.now_ms;
        }
        if replica.acked_offset.is_some() && std::mem::take(&mut replica.must_ack_snapshot) {
            self.actions.push_back(Action::Flush);
        }
        if self.failover.is_some() {
            self.actions.push_back(Action::Tick);
        }
    }

    /// Drops a replica whose connection has failed, or that is to be closed.
    pub fn handle_replica_lost(&mut self, id: ReplicaId, reason: &str) {
        self.drop_replicas(reason, |replica| replica.id == id);
    }

    /// Returns how many it has dropped.
    pub(super) fn drop_replicas(
        &mut self,
        reason: &str,
        is_dropped: impl FnMut(&mut Replica) -> bool,
    ) -> u64 {
        let mut count = 0;
        for replica in self.replicas.extract_if(.., is_dropped) {
            log::info!("Connection with replica {} lost: {reason}", replica.endpoint);
            self.actions.extend([Action::CloseReplica(replica.id), Action::Tick]);
            self.needed_ms = self.now_ms;
            count += 1;
        }
        count
    }

    pub(super) fn drop_slow_replicas(&mut self) {
        let (offset, now_ms) = (self.history.offset(), self.now_ms);
        let is_slow = |it: &mut Replica| it.is_over_limit(offset, now_ms, &self.settings);
        let slow: Vec<_> =
            self.replicas.iter_mut().filter_map(|it| is_slow(it).then_some(it.id)).collect();
        self.counters.output_limit_disconnections +=
            self.drop_replicas("it passed its output buffer limit", |it| slow.contains(&it.id));
    }

    pub(super) fn drop_silent_replicas(&mut self) {
        let oldest_ms = self.now_ms.saturating_sub(self.settings.timeout_ms());
        self.drop_replicas("it was silent for repl-timeout", |replica| {
            replica.is_online()
                && replica.introduction.will_acknowledge()
                && replica.heard_ms < oldest_ms
        });
    }

    pub(super) fn replica(&self, id: ReplicaId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.id == id)
    }

    /// How many replicas are in touch, if `min-replicas-to-write` is in force.
    pub(super) fn good_replicas(&self) -> Option<usize> {
        let max_lag = self.settings.min_replicas_max_lag_seconds;
        let is_good = |it: &&Replica| it.is_online() && self.seconds_since(it.heard_ms) <= max_lag;
        (self.settings.min_replicas > 0 && max_lag > 0)
            .then(|| self.replicas.iter().filter(is_good).count())
    }

    pub fn replicas(&self) -> impl Iterator<Item = (ReplicaId, &Endpoint)> {
        self.replicas.iter().map(|replica| (replica.id, &replica.endpoint))
    }

    pub fn replica_count(&self) -> usize {
        self.replicas.len()
    }

    /// How much of the stream a replica has yet to be sent. `None` if there is no such replica.
    pub fn unsent_bytes(&self, id: ReplicaId) -> Option<u64> {
        self.replica(id).map(|replica| replica.unsent_bytes(self.history.offset()))
    }

    /// The replicas that have not acknowledged the whole stream, and can be expected to.
    pub fn lagging_replicas(&self) -> impl Iterator<Item = &Endpoint> {
        let acking = self.replicas.iter().filter(|it| it.introduction.will_acknowledge());
        acking.filter(|it| !it.has_reached(self.history.offset())).map(|it| &it.endpoint)
    }

    pub fn acknowledged(&self, offset: u64) -> Acknowledged {
        let replicas = || self.replicas.iter();
        Acknowledged {
            applied: replicas().filter(|replica| replica.has_reached(offset)).count(),
            on_disk: replicas().filter(|replica| replica.synced_offset >= Some(offset)).count(),
        }
    }
}
