//! A master's answer to a replica's bid.
//!
//! It gives at most one vote in each current epoch, and the vote is saved before it is sent. Any two
//! majorities share a voter, so an epoch has at most one winner.

use super::wire::{Body, Header, RosterKind};
use super::{LinkId, Node, NodeId};

impl Node {
    pub(super) fn consider_vote(&mut self, link: LinkId, request: &Header, is_forced: bool) {
        if !self.me().is_voter() {
            return;
        }
        let candidate = request.sender;
        let epoch = request.current_epoch;
        if self.lacks_office(request) {
            log::warn!("No vote for {candidate} in epoch {epoch}: it is not its roster's master");
            let body = Body::Roster(RosterKind::ClaimFirst, String::new());
            return self.send_where(body, |member| member.id == candidate && !member.is_foreign());
        }
        match self.check_bid(link, request, is_forced) {
            Ok(master) => {
                log::warn!("Voting for {candidate} in epoch {epoch}");
                if self.backed_replica(master) != Some(candidate) {
                    self.members[master].backed = Some((candidate, self.now_ms));
                }
                self.last_vote_epoch = epoch;
                self.commit();
                let link = self.members[candidate].outbound.unwrap_or(link);
                self.send(link, self.message(Body::Vote));
            }
            Err(reason) => log::warn!("No vote for {candidate} in epoch {epoch}: {reason}"),
        }
    }

    /// Whether the candidate's shard is guarded, and it has not won a claim.
    fn lacks_office(&self, request: &Header) -> bool {
        let Some(master) = request.master.and_then(|id| self.members.get(id)) else { return false };
        let has_won = |term| request.tenure.is_in_office && request.tenure.term >= term;
        // A voter that had no seat when the roster was switched off has not been told.
        !master.serves_unguarded
            && self.stored_term(master.shard).is_some_and(|term| !has_won(term))
    }

    /// Whether this node has lately voted for a replica of `master`, which may yet win.
    pub(super) fn is_being_replaced(&self, master: NodeId) -> bool {
        self.backed_replica(master).is_some()
    }

    /// Returns the master that is to be replaced, or why not.
    fn check_bid(
        &mut self,
        link: LinkId,
        request: &Header,
        is_forced: bool,
    ) -> Result<NodeId, &'static str> {
        if request.current_epoch < self.current_epoch {
            return Err("that epoch is over");
        }
        if request.current_epoch <= self.last_vote_epoch {
            return Err("I have voted in it");
        }
        let master = request.master.and_then(|id| self.members.get(id));
        let master = master.ok_or("its master is unknown")?;
        let id = master.id;
        let is_retiring = master.id == self.id && self.handover.is_some();
        if !is_forced && !master.has_failed() && !is_retiring {
            return Err("its master works");
        }
        // A second winner would undo the first one's writes. An operator's order is another matter.
        if !is_forced && self.backed_replica(id).is_some_and(|backed| backed != request.sender) {
            return Err("I have just voted for another replica of its master");
        }
        // Its successor may be voting already, and two rivals could each count their shard.
        if id != self.id && self.pauses_writes() && self.is_being_replaced(self.id) {
            return Err("I am handing my vote over");
        }
        if self.correct_claim(link, request) {
            return Err("its slots have a newer owner");
        }
        Ok(id)
    }

    fn backed_replica(&self, master: NodeId) -> Option<NodeId> {
        let (replica, since_ms) = self.members[master].backed?;
        (self.now_ms - since_ms < 2 * self.settings.node_timeout_ms).then_some(replica)
    }
}
