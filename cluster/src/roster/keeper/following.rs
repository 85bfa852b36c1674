//! What a replica accepts from a master, and what it offers in return.
//!
//! A sync may replace a copy's data, and the copy may be the last member. So while it is in a group,
//! it syncs only with that group's master, in a term that is no lower than its own. Such a master
//! has every confirmed write.
//!
//! A node in no group becomes a master at a word, so leaving one needs a reason that holds: the group
//! has ended, or the node now has the data of a master that is outside it.

use super::{Keeper, Mode, Stage};
use crate::roster::messages::Place;
use crate::roster::{Greeting, GroupId, Offer, Rule, Term};

impl Keeper {
    pub fn takes_part(&self) -> bool {
        self.site.mode != Mode::Off || self.identity.is_some()
    }

    /// `None` if the node takes no part in rosters.
    pub fn offer(&self) -> Option<Offer> {
        let place = self.identity.as_ref();
        let place = place.map(|it| Place { group: it.group, copy: it.copy, term: it.term });
        let is_willing = self.site.mode != Mode::Off
            && self.site.may_be_promoted
            && self.disk.is_whole()
            && matches!(self.stage, Stage::Watching)
            && self.is_saved();
        self.takes_part().then(|| Offer {
            place,
            name: self.electorate.name.clone(),
            is_willing,
            is_leaving: self.site.is_leaving,
            hears_voters: self.electorate.is_majority(self.electorate.present().count()),
            lease_ms: self.lease_ms(),
        })
    }

    pub(super) fn longest_lease_ms(&self) -> u64 {
        2 * self.site.timeout_ms
    }

    /// It outlasts the dropping of a dead member, unless that would delay a failover.
    fn lease_ms(&self) -> u64 {
        match self.electorate.patience_ms {
            0 => self.longest_lease_ms(),
            patience_ms => self.longest_lease_ms().min(patience_ms - patience_ms / 10),
        }
    }

    /// An acknowledgement is being sent under this offer.
    pub fn handle_acknowledging(&mut self, offer: &Offer) {
        if offer.is_willing && offer.place.is_some() {
            self.note_lease(offer.lease_ms);
        }
    }

    /// The extra tenth is for a master whose clock runs slow.
    pub(super) fn note_lease(&mut self, lease_ms: u64) {
        let until_ms = self.site.now_ms + lease_ms + lease_ms.div_ceil(10);
        self.granted_until_ms = self.granted_until_ms.max(until_ms);
    }

    /// What this server tells a replica that has made an offer.
    pub fn greeting(&self) -> Greeting {
        let ended = self.left.and_then(|(group, has_ended)| has_ended.then_some(group));
        let office = self.office().filter(|office| office.is_open);
        Greeting {
            group: self.group().filter(|_| !matches!(self.stage, Stage::Founding(_))),
            term: office.map(|office| office.stored.version.term),
            is_relay: self.site.is_replica,
            // Until the log is loaded, the identity is unknown.
            is_undecided: !self.disk.has_loaded || self.is_expecting && !self.has_master,
            ended,
        }
    }

    /// The node has been told to follow some master, so it gives up leading.
    pub fn handle_redirected(&mut self) {
        self.note_redirected();
        self.has_master = false;
        self.end_order(Err("ERR The server was told to follow a master instead".into()));
        self.resign();
    }

    /// At start-up a master is only remembered, and nobody has chosen it.
    pub fn note_redirected(&mut self) {
        self.is_redirected = self.disk.has_loaded;
    }

    /// The node has become a master with no claim, since it knew of no roster. It asks once more.
    pub fn handle_promoted(&mut self) {
        self.resign();
    }

    /// Decides whether to sync with a master, and returns whether that is its group's. The sync must
    /// wait until [`Self::is_saved`].
    pub fn accept_master(&mut self, greeting: Greeting) -> Result<bool, String> {
        let is_standing_by = greeting.group.is_some() && !greeting.is_relay;
        if !matches!(self.stage, Stage::Watching) {
            return Err("this server is claiming to be the master itself".into());
        } else if greeting.is_undecided {
            return Err("the master has yet to find out whether it is in a group".into());
        } else if is_standing_by && !greeting.is_in_office() {
            return Err("the master has yet to win its claim".into());
        }
        if let Some(group) = self.group()
            && (greeting.group != Some(group) || greeting.is_relay)
        {
            self.give_up_copy(group, greeting)?;
        }
        let office = greeting.group.zip(greeting.term).filter(|_| self.takes_part());
        match (office, greeting.group) {
            (Some((group, term)), _) => self.adopt_term(group, term)?,
            (None, Some(group)) if self.is_expecting => self.join(group),
            (None, _) => {}
        }
        self.has_master = true;
        Ok(office.is_some())
    }

    /// Lets a server that is not its group's master replace the data, if that can lose nothing.
    ///
    /// A copy that an operator has moved is soon dropped by its master, and is then free to go.
    fn give_up_copy(&mut self, group: GroupId, greeting: Greeting) -> Result<(), String> {
        let has_ended = greeting.ended == Some(group);
        let is_unused = self.is_unused();
        let is_released = self.is_redirected && self.is_known_outsider();
        if !has_ended && !is_unused && !is_released {
            return Err("this copy may be a member of a roster, and that server is not the \
                        roster's master. ROSTER LEAVE lets it follow, and may lose writes"
                .into());
        }
        if greeting.group != Some(group) && (has_ended || greeting.is_in_office()) {
            self.leave_for_master(has_ended);
        } else if !is_unused {
            // It stays in the group, or an order could make it a second master.
            self.join(group);
        }
        Ok(())
    }

    /// Whether no roster can name this node's copy.
    fn is_unused(&self) -> bool {
        self.identity.as_ref().is_none_or(|own| own.term == 0)
    }

    fn leave_for_master(&mut self, has_ended: bool) {
        log::info!("Safe failover: leaving the group, since its master is in another or none");
        self.leave(has_ended);
        // It may be moved back.
        self.left.take_if(|_| !has_ended);
    }

    fn adopt_term(&mut self, group: GroupId, term: Term) -> Result<(), String> {
        match &self.identity {
            Some(own) if own.term > term && Rule::ReplicaTerm.holds() => {
                return Err(format!("the master's term {term} is below this copy's, {}", own.term));
            }
            Some(_) => {}
            None => self.join(group),
        }
        self.raise_term(term);
        self.set_led(None);
        self.is_redirected = false;
        self.watch.roster = None;
        Ok(())
    }

    /// Whether a sync that was accepted may still take effect.
    pub fn may_sync_with(&self, greeting: Greeting) -> bool {
        let is_current = self.identity.as_ref().is_none_or(|own| match greeting.term {
            Some(term) => {
                greeting.group == Some(own.group)
                    && (term == own.term || !Rule::ReplicaTerm.holds())
            }
            None => own.term == 0,
        });
        is_current && matches!(self.stage, Stage::Watching)
    }

    /// A snapshot is about to replace the data, once [`Self::is_saved`].
    pub fn handle_replacing(&mut self) {
        self.disk.is_replacing = true;
        self.renew_copy();
    }

    /// The data is now that of the master which gave this greeting.
    pub fn handle_synced(&mut self, greeting: Greeting) {
        self.disk.is_replacing = false;
        // A relay that knows of no group may still be passing on this group's stream.
        let is_outside = greeting.group.is_none() && !greeting.is_relay;
        if is_outside && self.is_guarded() && self.is_unused() {
            self.leave_for_master(false);
        }
    }

    pub fn handle_master_lost(&mut self) {
        self.disk.is_replacing = false;
        if std::mem::take(&mut self.has_master) {
            self.watch.look_soon();
        }
    }
}
