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
use crate::roster::Offer;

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

/// What a replica has said that the roster's keeper must hear, in the order in which it was said.
enum Word {
    Offer(Offer),
    Ack(u64),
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

    /// Takes in each `REPLCONF ACK offset [FACK offset]` and `REPLCONF roster offer`. Anything else
    /// shows only that it lives.
    fn hear(&mut self, bytes: &[u8]) -> Result<Vec<Word>, String> {
        self.input.extend_from_slice(bytes);
        let mut said = Vec::new();
        loop {
            let (mut spans, mut scratch) = (Vec::new(), Vec::new());
            let parsed =
                self.parser.parse(&self.input, 0, Limits::TRUSTED, &mut spans, &mut scratch);
            let (words, end) = match parsed.map_err(|error| error.to_string())? {
                Parsed::Request { end } => (&self.input, end),
                Parsed::Inline { end } | Parsed::Empty { end } => (&scratch, end),
                Parsed::Incomplete if self.input.len() <= MAX_ACK_BYTES => return Ok(said),
                Parsed::Incomplete => {
                    return Err("it sent a request that is too long for an acknowledgement".into());
                }
            };
            let request = Request::new(words, &spans);
            // Until it has a cursor, its offsets are those of some other stream.
            if self.cursor.is_some() {
                let acked = offset_after(request, 1, b"ACK");
                if self.introduction.offer.is_some() {
                    said.extend(offer_in(request)?.map(Word::Offer).or(acked.map(Word::Ack)));
                }
                self.acked_offset = self.acked_offset.max(acked);
                self.synced_offset = self.synced_offset.max(offset_after(request, 3, b"FACK"));
            }
            self.input.drain(..end);
        }
    }
}

/// The value of a REPLCONF option, if that is at `index`.
fn word_after<'a>(request: Request<'a>, index: usize, name: &[u8]) -> Option<&'a [u8]> {
    let is =
        |index, name: &[u8]| request.get(index).is_some_and(|it| it.eq_ignore_ascii_case(name));
    request.get(index + 1).filter(|_| is(0, b"REPLCONF") && is(index, name))
}

fn offset_after(request: Request, index: usize, name: &[u8]) -> Option<u64> {
    u64::try_from(parse_i64(word_after(request, index, name)?)?).ok()
}

fn offer_in(request: Request) -> Result<Option<Offer>, String> {
    let offer = word_after(request, 1, b"roster").map(|it| String::from_utf8_lossy(it).parse());
    offer.transpose().map_err(|error| format!("its offer cannot be read: {error}"))
}

impl Replicator {
    /// PSYNC, or with no request SYNC. If it is allowed, [`Self::handle_replica`] follows once the
    /// operation is released. Needs an epoch.
    pub fn admit(&mut self, introduction: &Introduction) -> Result<(), Refusal> {
        if let Some(SyncRequest { id, hands_over: true, .. }) = introduction.request {
            self.take_over(id)?;
        }
        if self.failover.is_some() {
            return Err(Refusal("NOMASTERLINK Can't SYNC while failing over"));
        } else if self.upstream.as_ref().is_some_and(|it| it.state != LinkState::Connected) {
            return Err(Refusal("NOMASTERLINK Can't SYNC while not connected with my master"));
        }
        if self.is_standing_by || !self.is_greeting_current(introduction) {
            return Err(Refusal("NOMASTERLINK Can't SYNC while the roster's master is changing"));
        }
        self.needed_ms = self.now_ms;
        self.keep_history(true);
        Ok(())
    }

    /// Whether the server is still what the replica took it for. A handover changes that by design.
    fn is_greeting_current(&mut self, introduction: &Introduction) -> bool {
        introduction.request.is_some_and(|request| request.hands_over)
            || introduction.greeting.is_none_or(|greeting| greeting == self.keeper().greeting())
    }

    /// Takes on an admitted connection, which comes from `peer_host`.
    pub fn handle_replica(&mut self, id: ReplicaId, introduction: Introduction, peer_host: String) {
        let Introduction { port, is_valkey, .. } = introduction;
        let endpoint = Endpoint { host: introduction.host.clone().unwrap_or(peer_host), port };
        log::info!("Replica {endpoint} asks for synchronization");
        let is_misled = !self.is_greeting_current(&introduction);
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
        if is_misled {
            self.handle_replica_lost(id, "the roster's master has changed");
        } else if is_valkey {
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
        if let Some(offer) = replica.introduction.offer.clone() {
            self.tell_keeper(|keeper| keeper.handle_full_sync(&offer));
        }
    }

    pub fn handle_replica_bytes(&mut self, id: ReplicaId, bytes: &[u8]) {
        let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) else { return };
        let said = match replica.hear(bytes) {
            Ok(said) => said,
            Err(reason) => return self.handle_replica_lost(id, &reason),
        };
        if replica.phase != Phase::Waiting {
            replica.heard_ms = self.now_ms;
        }
        if replica.acked_offset.is_some() && std::mem::take(&mut replica.must_ack_snapshot) {
            self.actions.push_back(Action::Flush);
        }
        if self.failover.is_some() {
            self.actions.push_back(Action::Tick);
        }
        for word in said {
            match word {
                Word::Offer(offer) => self.tell_keeper(|it| it.handle_offer(id, Some(offer))),
                Word::Ack(offset) if self.keeper().handle_ack(id, offset) => self.advance_keeper(),
                Word::Ack(_) => {}
            }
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
        let dropped: Vec<_> = self.replicas.extract_if(.., is_dropped).collect();
        for replica in dropped {
            self.keeper().handle_offer(replica.id, None);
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

    /// How many replicas are in touch, or under a roster are members, if `min-replicas-to-write` is in force.
    pub(super) fn good_replicas(&self) -> Option<usize> {
        let max_lag = self.settings.min_replicas_max_lag_seconds;
        let is_good = |it: &&Replica| it.is_online() && self.seconds_since(it.heard_ms) <= max_lag;
        let in_touch = || self.replicas.iter().filter(is_good).count();
        let count = || self.keeper.member_replicas().unwrap_or_else(in_touch);
        self.settings.counts_replicas().then(count)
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
