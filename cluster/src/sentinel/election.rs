//! Choosing the one sentinel that may fail a master over in an epoch.
//!
//! Each sentinel has one vote per master and epoch, gives it to the first that asks, and saves it
//! before anyone can rely on it. A leader needs a majority of all known sentinels, and the quorum.
//! Those are Redis's rules. Two habits, which need nothing of the others, make it faster: sentinels
//! stand in the order of their ids, and a vote that nobody can win any more is repeated at once.

use pinion_resp::Value;

use super::context::Context;
use super::failover::{Failover, Step};
use super::group::{Group, MASTER, Peer, Who};
use super::{Address, Error, Sentinel};

const ID_BYTES: usize = 40;
/// Epochs travel as signed integers.
const MAX_EPOCH: u64 = i64::MAX as u64;
/// The head start of each sentinel over the next.
const TURN_MS: u64 = 100;
/// The longest random wait before a failed attempt that promoted nobody is repeated.
const RETRY_SPREAD_MS: u64 = 300;

/// A sentinel's latest vote. After a restart it remembers only the epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vote {
    pub epoch: u64,
    pub leader: Option<String>,
}

/// The answer to SENTINEL IS-MASTER-DOWN-BY-ADDR.
#[derive(Debug, Default)]
pub struct Opinion {
    pub is_down: bool,
    pub vote: Vote,
}

impl Opinion {
    pub(super) fn parse(reply: &Value) -> Option<Self> {
        let [is_down, leader, epoch] = reply.as_items()? else { return None };
        let leader = leader.as_str().filter(|leader| is_id(leader)).map(str::to_owned);
        let vote = Vote { epoch: epoch.as_integer()?.try_into().ok()?, leader };
        Some(Self { is_down: is_down.as_integer()? == 1, vote })
    }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == ID_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub(super) fn parse_epoch(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&epoch| epoch <= MAX_EPOCH)
}

impl Sentinel {
    /// Tells another sentinel whether a master is down and, unless `candidate` is `*`, votes.
    pub fn give_opinion(
        &mut self,
        [host, port, epoch, candidate]: [&str; 4],
    ) -> Result<Opinion, Error> {
        let epoch = parse_epoch(epoch).filter(|_| candidate == "*" || is_id(candidate));
        let (epoch, cx) = (epoch.ok_or(Error::BadVote)?, &mut self.cx);
        let Some(address) = Address::parse(host, port) else { return Ok(Opinion::default()) };
        let is_about = |group: &&mut Group| cx.names.same(&group.master().address, &address);
        let Some(group) = self.groups.values_mut().find(is_about) else {
            cx.can_place(&address);
            return Ok(Opinion::default());
        };
        let is_down = group.master().health.is_down() && cx.tilt_since_ms.is_none();
        if candidate == "*" {
            return Ok(Opinion { is_down, vote: Vote::default() });
        }
        group.wake();
        group.cast_vote(cx, epoch, candidate);
        Ok(Opinion { is_down, vote: group.vote.clone() })
    }
}

impl Group {
    fn cast_vote(&mut self, cx: &mut Context, epoch: u64, candidate: &str) {
        cx.raise_epoch(epoch);
        if self.vote.epoch >= epoch || cx.current_epoch > epoch {
            return;
        }
        self.vote = Vote { epoch, leader: Some(candidate.into()) };
        cx.is_unsaved = true;
        self.warn_with(cx, "+vote-for-leader", format!("{candidate} {epoch}"));
        // Whoever wins gets the time to finish. Under a roster a second attempt does no harm.
        let limit_ms = match self.is_guarded(cx) {
            true => self.step_limit_ms(cx),
            false => self.options.failover_timeout_ms,
        };
        self.barred_until_ms = cx.now_ms + 2 * limit_ms;
        if self.failover.as_ref().is_some_and(|own| own.epoch < epoch && own.replica().is_none()) {
            self.abort_failover(cx, "-failover-abort-not-elected");
        }
    }

    /// The epoch in which this sentinel is asking for votes.
    pub(super) fn election_epoch(&self) -> Option<u64> {
        let failover = self.failover.as_ref()?;
        matches!(failover.step, Step::Election).then_some(failover.epoch)
    }

    pub(super) fn consider_standing(&mut self, cx: &mut Context) {
        let Some(agreed_ms) = self.agreed_down_ms.filter(|_| self.failover.is_none()) else {
            return;
        };
        let ahead = self.peers.iter().filter(|peer| peer.instance.is_usable() && peer.id < cx.id);
        let turn_ms = agreed_ms.max(self.barred_until_ms) + ahead.count() as u64 * TURN_MS;
        if cx.reached(turn_ms) && cx.current_epoch < MAX_EPOCH {
            self.stand(cx, false);
        }
    }

    /// Opens a new epoch, and votes for this sentinel in it.
    pub(super) fn stand(&mut self, cx: &mut Context, is_manual: bool) {
        let (epoch, id) = ((cx.current_epoch + 1).min(MAX_EPOCH), cx.id.clone());
        cx.raise_epoch(epoch);
        self.warn(cx, "+try-failover", Who::Node(MASTER));
        self.cast_vote(cx, epoch, &id);
        self.failover = Some(Failover::new(epoch, is_manual, cx.now_ms));
        self.is_repointing = false;
        self.peers.iter_mut().for_each(|peer| peer.asked_ms = None);
        self.refresh();
        cx.again();
    }

    pub(super) fn majority(&self) -> usize {
        let voters = self.peers.len() + 1;
        voters / 2 + 1
    }

    /// Whether this sentinel has the votes of `epoch`. Ends the attempt if it can no longer get them.
    pub(super) fn count_votes(&mut self, cx: &mut Context, epoch: u64) -> bool {
        let votes = self.peers.iter().map(|peer| &peer.vote).filter(|vote| vote.epoch == epoch);
        let known: Vec<_> = votes.filter_map(|vote| vote.leader.as_ref()).chain([&cx.id]).collect();
        let tally = |id: &String| known.iter().filter(|&&leader| leader == id).count();
        let own = tally(&cx.id);
        let rival = known.iter().filter(|&&id| *id != cx.id).map(|id| tally(id)).max().unwrap_or(0);
        let unknown = self.peers.len() + 1 - known.len();
        let needed = self.majority().max(self.options.quorum);
        // Votes that cannot be heard are not waited for. A rival may have them all the same.
        let is_awaited = |peer: &&Peer| peer.vote.epoch < epoch && !peer.instance.health.is_down();
        let is_lost = own + self.peers.iter().filter(is_awaited).count() < needed;
        if is_lost && rival + unknown < needed {
            self.abort_failover(cx, "-failover-abort-not-elected");
            self.allow_retry(cx);
        } else if rival >= needed {
            self.abort_failover(cx, "-failover-abort-not-elected");
        }
        own >= needed
    }

    /// Lifts the bar, when it is certain that the last epoch promotes nobody.
    pub(super) fn allow_retry(&mut self, cx: &mut Context) {
        self.barred_until_ms = cx.now_ms + cx.rng.u64(TURN_MS..=RETRY_SPREAD_MS);
    }
}
