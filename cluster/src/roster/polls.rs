//! The server's end of the carrier under Sentinel.
//!
//! A server knows no sentinel's address or password, so each sentinel comes to it, and keeps a
//! ROSTER POLL waiting. The reply is a request, and the next poll brings the answer.

use std::collections::BTreeMap;

use super::{Action, Answer, Electorate, Poll, Request, Support, VoterId};

const MAX_WAIT_MS: u64 = 10_000;

struct Poller {
    connection: u64,
    /// The latest, without its answer.
    poll: Poll,
    is_waiting: bool,
    /// When a poll last came, or was replied to.
    since_ms: u64,
    /// A keeper has one request at a time, so a later one takes its place.
    request: Option<Request>,
}

#[derive(Default)]
pub struct Polls {
    pollers: Vec<Poller>,
    has_changed: bool,
}

impl Polls {
    /// Returns the answer that the poll has brought.
    pub fn handle(&mut self, connection: u64, mut poll: Poll, now_ms: u64) -> Option<Answer> {
        let answer = poll.answer.take();
        let known = self.pollers.iter().position(|it| it.connection == connection);
        let earlier = known.map(|index| self.pollers.remove(index));
        self.has_changed |= earlier.as_ref().is_none_or(|earlier| earlier.poll != poll);
        let request = earlier.and_then(|earlier| earlier.request);
        self.pollers.push(Poller { connection, poll, is_waiting: true, since_ms: now_ms, request });
        answer
    }

    pub fn handle_closed(&mut self, connection: u64) {
        self.has_changed |= self.pollers.iter().any(|it| it.connection == connection);
        self.pollers.retain(|it| it.connection != connection);
    }

    /// A sentinel that has reconnected may have left a dead connection behind, so the one that has
    /// polled last is taken.
    pub fn ask(&mut self, voter: VoterId, request: Request) {
        if let Some(poller) = self.pollers.iter_mut().rfind(|it| it.poll.voter == voter) {
            poller.request = Some(request);
        }
    }

    /// Replies to the polls that are due, and forgets a sentinel that has not polled again within
    /// `patience_ms`. Returns when it must be called next.
    pub fn advance(&mut self, now_ms: u64, patience_ms: u64, mut act: impl FnMut(Action)) -> u64 {
        let due_ms = |poller: &Poller| match poller.is_waiting {
            true if poller.request.is_some() => 0,
            true => poller.since_ms + poller.poll.wait_ms.min(MAX_WAIT_MS),
            false => poller.since_ms + patience_ms,
        };
        self.pollers.retain_mut(|poller| {
            if now_ms < due_ms(poller) {
                return true;
            } else if !poller.is_waiting {
                self.has_changed = true;
                return false;
            }
            let reply = poller.request.take().map(|request| request.to_string());
            act(Action::AnswerPoll(poller.connection, reply.unwrap_or_default()));
            poller.is_waiting = false;
            poller.since_ms = now_ms;
            true
        });
        self.pollers.iter().map(due_ms).min().unwrap_or(u64::MAX)
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    /// The electorate, if it may have changed: every sentinel that any of the pollers knows.
    pub fn take_electorate(&mut self) -> Option<Electorate> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        let polls = || self.pollers.iter().map(|poller| &poller.poll);
        let mut seats = BTreeMap::new();
        for &(seat, is_unsupported) in polls().flat_map(|poll| &poll.peers) {
            let support = seats.entry(seat).or_insert(Support::Unknown);
            if is_unsupported {
                *support = Support::Unsupported;
            }
        }
        seats.extend(polls().map(|poll| (poll.voter.seat, Support::Voter(poll.voter))));
        let names = || polls().map(|poll| &poll.name);
        let usual_name =
            names().max_by_key(|&name| (names().filter(|&it| it == name).count(), name));
        Some(Electorate {
            name: usual_name.cloned().unwrap_or_default(),
            seats: seats.into_iter().collect(),
            reachable: polls().map(|poll| poll.voter).collect(),
            patience_ms: polls().map(|poll| poll.patience_ms).min().unwrap_or(0),
        })
    }
}
