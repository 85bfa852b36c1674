//! Hands each message to the job that it concerns.
//!
//! A message counts only if its link is believed (see `trust`) and its sender is a member. The one
//! exception is a heartbeat on a believed link, which may make its sender a member.

use super::trust::Treatment;
use super::wire::{Beat, Body, Header, Heartbeat, Message};
use super::{LinkId, Node, Ranges};

impl Node {
    /// Returns whether the message came from a member. Only then may a publication be delivered.
    pub fn receive(&mut self, link: LinkId, message: &Message) -> bool {
        if !self.admit(link, message.body.kind()) {
            return false;
        }
        self.learn_abilities(link, message);
        let header = &message.header;
        if let Body::Proof(step) = &message.body {
            self.hear_proof_step(link, header, step);
            return false;
        }
        self.link_mut(link).has_answered = true;
        // An answer that comes with no challenge means that no proof is wanted.
        self.send_held(link);
        let is_believed = match self.screen(link, message) {
            Treatment::Believe => true,
            Treatment::AnswerOnly => false,
            Treatment::Ignore => return false,
        };
        if is_believed && let Body::Heartbeat(beat, heartbeat) = &message.body {
            self.get_acquainted(link, header, *beat, heartbeat);
        }
        let is_from_member = is_believed && self.peer(header.sender).is_some();
        if is_from_member {
            self.hear_member(link, message);
        }
        // The answer comes last, so that a node with an outdated claim is corrected first.
        if let Body::Heartbeat(Beat::Ping | Beat::Meet, _) = message.body {
            let pong = self.heartbeat(Beat::Pong);
            self.send(link, self.message(pong));
        }
        is_from_member
    }

    fn admit(&mut self, link: LinkId, kind: u16) -> bool {
        let Some(state) = self.bus.links.get_mut(&link) else { return false };
        state.has_spoken = true;
        if let Some(count) = self.bus.traffic.received.get_mut(usize::from(kind)) {
            *count += 1;
        }
        let is_dropped = self.bus.filter.kinds.as_ref().is_some_and(|kinds| kinds.contains(&kind));
        if is_dropped && self.bus.filter.closes_link {
            self.close_link(link);
        }
        !is_dropped
    }

    fn hear_member(&mut self, link: LinkId, Message { header, body }: &Message) {
        self.identify_link(link, header.sender);
        self.raise_epoch(header.current_epoch);
        let sender = &mut self.members[header.sender];
        sender.heard_ms = self.now_ms;
        sender.offset = header.offset;
        sender.is_pinion = Some(header.is_pinion);
        sender.tenure = header.tenure;
        sender.serves_unguarded =
            sender.is_master() && !header.tenure.is_guarded() && !header.is_down;
        sender.is_stopping = header.is_stopping;
        sender.is_unsettled = header.is_unsettled;
        match body {
            Body::Heartbeat(beat, heartbeat) => self.hear_heartbeat(link, header, *beat, heartbeat),
            Body::Fail(id) => self.hear_failure(*id, header.sender),
            Body::VoteRequest { is_forced } => self.consider_vote(link, header, *is_forced),
            Body::Vote => self.count_vote(header),
            Body::Update { owner, config_epoch, slots } => {
                self.hear_update(*owner, *config_epoch, slots);
            }
            Body::PauseRequest => self.hear_pause_request(header),
            Body::LedgerSaved(serial) => self.hear_ledger_saved(header, *serial),
            Body::Roster(kind, text) => self.hear_roster_message(link, header.sender, *kind, text),
            Body::TakeOver => self.hear_take_over(header),
            Body::CannotTakeOver => self.hear_cannot_take_over(header.sender),
            Body::Publish(_) | Body::Proof(_) | Body::Other(_) => {}
        }
    }

    fn hear_heartbeat(&mut self, link: LinkId, header: &Header, beat: Beat, news: &Heartbeat) {
        let mut imports_at_ping = Ranges::default();
        if self.members[header.sender].outbound != Some(link) {
            self.learn_address(link, header);
        } else if beat == Beat::Pong {
            imports_at_ping = std::mem::take(&mut self.members[header.sender].imports_at_ping);
            self.hear_answer(header.sender);
            if !self.bus.links[&link].is_by_name {
                self.locate(header.sender);
            }
        }
        if self.shows_ring(header) {
            self.break_ring(header);
        } else if !self.is_overtaken(header) {
            self.learn_role(header, news.shard, &imports_at_ping);
        }
        self.follow_later_term(header);
        self.correct_claim(link, header);
        self.resolve_epoch_collision(header);
        self.learn_names(header, news);
        self.hear_gossip(header.sender, &news.gossip);
        self.hear_final_offset(header);
        self.hear_forgotten(&news.forgotten);
    }
}
