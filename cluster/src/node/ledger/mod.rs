//! The *ledger*: a master's slots and marks, kept as a key of its own data while slots move.
//!
//! Gossip and `nodes.conf` are not in step with the keys. A successor that went by them would serve a
//! slot whose keys have left, or drop one whose keys have arrived. The ledger reaches the log and the
//! replicas in order with those keys, so **whoever has the data knows which slots it stands for**.
//!
//! ```text
//! order ─▶ routes and ledger ─▶ confirmed ─▶ claimed in gossip ─▶ needless ─▶ ledger deleted
//!          in one batch                      and in nodes.conf
//! ```
//!
//! A slot that has been gained is *withheld* from gossip until it is confirmed, because its source
//! deletes its keys when it hears the claim. Since the ledger is as safe as the keys, no step waits for a
//! sync of `nodes.conf`.
//!
//! The ledger is needless once every node of the shard has saved the same slots, and no other shard
//! can come up with a claim to them. Another shard may for as long as its master is *unsettled*.
//!
//! A Redis replica would take the key for a client's. So a master that has one, and no roster, keeps
//! no ledger and syncs `nodes.conf` instead.

mod entry;

use std::collections::BTreeMap;

use self::entry::{Entry, MAX_SERIAL};
use super::wire::{Body, Header};
use super::{Marks, Member, Node, NodeId, Ranges};

/// How long a ledger outlives its last change. The next slot of a reshard comes sooner.
const LINGER_MS: u64 = 1000;

#[derive(Default)]
pub(super) struct Ledger {
    /// Whether this master's data should have one.
    is_open: bool,
    /// Whether the data has the key, and what it says if that concerns this shard.
    has_key: bool,
    stored: Option<Entry>,
    /// That of this node's latest entry.
    serial: u64,
    /// `nodes.conf` names this serial, and has all that the entries up to it said.
    pub confirmed: u64,
    written_ms: u64,
    pub withheld: Ranges,
    /// For each source's shard, the name of the latest atomic move that this one has taken.
    pub taken_moves: BTreeMap<NodeId, NodeId>,
    /// Whether `nodes.conf` must be synced before the withheld slots are claimed.
    needs_sync: bool,
}

/// What the host must do to the ledger's key, in the batch that takes up the latest duties.
pub enum LedgerChange {
    /// Give the receipt to [`Node::ledger_settled`].
    Write(String, Receipt),
    Delete,
}

pub struct Receipt {
    serial: u64,
    slots: Ranges,
}

impl Node {
    /// Whether the masters of a shard keep a ledger, as far as this node can tell.
    pub(super) fn keeps_ledger(&self, master: NodeId) -> bool {
        let mut shard = self.members.replicas_of(master).chain([&self.members[master]]);
        self.members[master].tenure.is_guarded() || !shard.any(Member::is_foreign)
    }

    /// Notes a change to this master's slots or marks that belongs to a move, in which it has gained
    /// some slots or none.
    pub(super) fn note_move(&mut self, gained: &Ranges) {
        if !self.keeps_ledger(self.id) {
            return self.commit();
        }
        self.ledger.is_open = true;
        self.ledger.withheld = self.ledger.withheld.with(gained);
        self.changed_lazily();
        self.has_new_duties = true;
    }

    /// The source of an atomic move deletes all its keys at once, so not even a power cut may undo
    /// the claim.
    pub(super) fn sync_before_claiming(&mut self) {
        self.ledger.needs_sync = true;
    }

    /// The slots that a member is said to own, in gossip and in `nodes.conf`.
    pub(super) fn public_slots(&self, member: &Member) -> Ranges {
        match member.id == self.id {
            true => member.slots.without(&self.ledger.withheld),
            false => member.slots.clone(),
        }
    }

    /// Whether this master's claim may differ from what its shard's confirmed data has, now or once a
    /// target has answered.
    pub(super) fn is_unsettled(&self) -> bool {
        let Ledger { is_open, serial, confirmed, .. } = self.ledger;
        self.me().is_master()
            && (self.is_loading()
                || self.needs_recovery
                || self.me().is_out_of_office()
                || !self.marks.frozen.is_empty()
                || is_open && (confirmed != serial || self.is_ledger_stale()))
    }

    /// Takes the value of the ledger's key. Call it before [`Node::poll_duties`], and now and then:
    /// a replica learns its master's marks by it, and a master that a flush has taken the key.
    pub fn show_ledger(&mut self, text: Option<&[u8]>) {
        self.ledger.has_key = text.is_some();
        self.ledger.stored = text.and_then(Entry::parse).filter(|it| it.shard == self.me().shard);
        if !self.me().is_master() {
            let marks = self.ledger.stored.as_ref().map(|entry| self.present_marks(&entry.marks));
            let marks = marks.unwrap_or_default();
            self.has_new_duties |= marks != self.marks;
            self.marks = marks;
        }
        self.has_new_duties |= self.is_ledger_stale();
    }

    fn is_ledger_stale(&self) -> bool {
        match &self.ledger {
            _ if !self.me().is_master() => false,
            Ledger { is_open: false, has_key, .. } => *has_key,
            Ledger { stored: None, .. } => true,
            Ledger { stored: Some(entry), serial, .. } => {
                (entry.writer, entry.serial) != (self.id, *serial)
                    || entry.slots != self.me().slots
                    || entry.marks != self.marks
                    || entry.taken_moves != self.ledger.taken_moves
            }
        }
    }

    /// Call it after [`Node::poll_duties`] and before [`Node::poll_chores`], if the host is a master.
    ///
    /// While writes are paused, a failover or a shutdown relies on the offset standing still. But chores
    /// delete keys all the same, and no cut of the stream may have a slot without its keys.
    pub fn poll_ledger(&mut self, is_paused: bool) -> Option<LedgerChange> {
        let has_chores = self.needs_recovery || !self.lost_slots.is_empty();
        if !self.is_ledger_stale() || is_paused && !has_chores {
            return None;
        }
        self.ledger.has_key = self.ledger.is_open;
        if !self.ledger.is_open {
            self.ledger.stored = None;
            return Some(LedgerChange::Delete);
        }
        self.ledger.serial += 1;
        self.ledger.written_ms = self.now_ms;
        let entry = Entry {
            shard: self.me().shard,
            writer: self.id,
            serial: self.ledger.serial,
            slots: self.me().slots.clone(),
            marks: self.marks.clone(),
            taken_moves: self.ledger.taken_moves.clone(),
        };
        let receipt = Receipt { serial: entry.serial, slots: entry.slots.clone() };
        let text = self.ledger.stored.insert(entry).to_string();
        Some(LedgerChange::Write(text, receipt))
    }

    /// Says that no failover can take an entry back, or else that this master lost its office first.
    /// Returns whether there are messages to send at once.
    pub fn ledger_settled(
        &mut self,
        Receipt { serial, slots }: Receipt,
        is_confirmed: bool,
    ) -> bool {
        if serial <= self.ledger.confirmed {
            return false;
        }
        if !is_confirmed {
            // Should it win the office back, it writes the entry again.
            self.ledger.serial += 1;
            return false;
        }
        self.ledger.confirmed = serial;
        self.changed_lazily();
        let left = self.ledger.withheld.without(&slots);
        if std::mem::replace(&mut self.ledger.withheld, left) == self.ledger.withheld {
            return false;
        }
        if !self.ledger.needs_sync {
            self.owes_announcement = true;
            return false;
        }
        self.ledger.needs_sync = !self.ledger.withheld.is_empty();
        self.commit();
        self.announce();
        true
    }

    /// Has the ledger written again. A reply that waits for that write cannot be a deposed master's.
    pub fn renew_ledger(&mut self) {
        if self.me().tenure.is_guarded() {
            self.ledger.serial += 1;
            self.note_move(&Ranges::default());
        }
    }

    /// Takes the newest of the ledgers that were found at start-up.
    pub fn restore_ledger<'a>(&mut self, texts: impl IntoIterator<Item = &'a [u8]>) {
        let entries = texts.into_iter().filter_map(Entry::parse);
        let entries = entries.filter(|it| self.me().is_master() && it.shard == self.me().shard);
        // Another's entry is that of a predecessor, which this node had no time to replace.
        let is_news = |it: &Entry| it.writer != self.id || it.serial > self.ledger.serial;
        match entries.max_by_key(|it| (is_news(it), it.writer == self.id, it.serial)) {
            Some(entry) if is_news(&entry) => self.adopt(entry),
            Some(entry) => self.reopen(entry),
            None => {}
        }
    }

    /// `nodes.conf` has this entry's slots and the marks that Redis knows, or later ones. Whatever kept
    /// the ledger from being deleted may still hold.
    fn reopen(&mut self, entry: Entry) {
        self.ledger.is_open = true;
        self.ledger.taken_moves = entry.taken_moves;
        let marks = self.present_marks(&entry.marks);
        self.marks.frozen = marks.frozen;
        if entry.serial == self.ledger.serial {
            self.resume_imports(marks.importing);
        }
        self.drop_void_marks();
    }

    /// `nodes.conf` can reach the disk before the entry that ends an import reaches the log. It then has
    /// neither the mark nor the slot, which is withheld, and the imported keys would pass for strays.
    fn resume_imports(&mut self, importing: BTreeMap<u16, NodeId>) {
        for (slot, source) in importing {
            let is_owned = self.members.voters().any(|owner| owner.slots.contains(slot));
            if !is_owned && self.members[source].is_master() {
                self.reassign(&Ranges::one(slot), Some(source));
            }
            self.marks.importing.entry(slot).or_insert(source);
        }
    }

    pub(super) fn restore_ledger_serial(&mut self, serial: u64) {
        self.ledger.serial = serial.min(MAX_SERIAL);
        self.ledger.confirmed = self.ledger.serial;
        self.ledger.is_open = self.me().is_master() && self.marks != Marks::default();
    }

    /// Carries on the moves of the master whose slots this node has just taken.
    pub(super) fn inherit_ledger(&mut self) {
        // Data that has not followed its master since the start can be from any time.
        let is_current = self.replication.in_step_ms.is_some() || self.me().tenure.is_guarded();
        match self.ledger.stored.take().filter(|_| is_current) {
            Some(entry) => self.adopt(entry),
            None => self.marks = Marks::default(),
        }
    }

    fn adopt(&mut self, entry: Entry) {
        let marks = self.present_marks(&entry.marks);
        // A target claims a slot only once it has it for good, and the writer may not have heard.
        let is_taken =
            |(slot, target): &(&u16, &NodeId)| self.members[**target].slots.contains(**slot);
        let offered = marks.migrating.iter().chain(&marks.frozen);
        let taken: Ranges = offered.filter(is_taken).map(|(slot, _)| *slot).collect();
        let slots = entry.slots.without(&taken);
        let gained = slots.without(&self.me().slots);
        self.lost_slots = self.lost_slots.with(&taken);
        self.marks = marks;
        self.reassign(&self.me().slots.without(&slots), None);
        self.reassign(&gained, Some(self.id));
        self.drop_void_marks();
        self.ledger.taken_moves = entry.taken_moves;
        if entry.writer == self.id {
            self.ledger.serial = entry.serial;
        }
        self.ledger.serial += 1;
        // They may have come by an atomic move.
        self.ledger.needs_sync = !gained.is_empty();
        self.note_move(&gained);
    }

    /// This node's data no longer stands for its own slots.
    pub(super) fn abandon_ledger(&mut self) {
        let serial = self.ledger.serial;
        self.ledger = Ledger { serial, confirmed: serial, ..Ledger::default() };
        self.marks = Marks::default();
    }

    pub(super) fn tend_ledger(&mut self) {
        if !self.ledger.is_open {
            return;
        }
        // A power cut can take the end of the log, so the file stays close behind.
        self.want_save_now();
        if !self.keeps_ledger(self.id) {
            self.ledger.is_open = false;
            self.ledger.withheld = Ranges::default();
            self.ledger.confirmed = self.ledger.serial;
            self.commit();
            self.announce();
        } else if self.is_ledger_needless() {
            self.ledger.is_open = false;
            self.ledger.taken_moves.clear();
            self.has_new_duties = true;
        }
    }

    fn is_ledger_needless(&self) -> bool {
        self.marks == Marks::default()
            && self.now_ms >= self.ledger.written_ms + LINGER_MS
            && !self.is_unsettled()
            && !self.has_unsaved_changes()
            && self.have_heirs_saved_ledger()
            && self.have_rivals_let_go()
    }

    /// Whether every node that could succeed this one would take the right slots without the ledger.
    /// Under a roster, one that is down may come back, become a member, and never hear of the move.
    fn have_heirs_saved_ledger(&self) -> bool {
        let me = self.me();
        let is_heir = |it: &&Member| match me.tenure.is_guarded() {
            true => it.shard == me.shard && it.id != me.id,
            false => it.master() == Some(me.id) && !it.has_failed(),
        };
        let mut heirs = self.members.iter().filter(is_heir);
        heirs.all(|heir| heir.is_foreign() || heir.saved_ledger == self.ledger.serial)
    }

    /// Whether each other shard has said, since it heard of this master's config epoch, that its
    /// confirmed data has none of this one's slots. A source that has yet to ask its target is unsettled.
    fn have_rivals_let_go(&self) -> bool {
        let me = self.me();
        // A source that has given all its slots away in this node's map may not know that.
        let may_have_slots = |it: &Member| {
            it.is_voter()
                || (!it.claims.is_empty() || self.ledger.taken_moves.contains_key(&it.shard))
                    && self.heir_of(it.id).is_some_and(|heir| heir.id == it.id)
        };
        let mut rivals =
            self.members.iter().filter(|it| it.shard != me.shard && may_have_slots(it));
        rivals.all(|rival| {
            rival.settled_epoch >= Some(me.config_epoch)
                && rival.claims.shared_with(&me.slots).is_empty()
        })
    }

    /// Tells the master if this replica's `nodes.conf` gives it the slots that its ledger does.
    pub(super) fn acknowledge_ledger(&mut self) {
        let Some(entry) = &self.ledger.stored else { return };
        let master = entry.writer;
        if self.me().master() == Some(master)
            && self.members[master].slots == entry.slots
            && !self.has_unsaved_changes()
        {
            self.send_where(Body::LedgerSaved(entry.serial), |member| member.id == master);
        }
    }

    pub(super) fn hear_ledger_saved(&mut self, header: &Header, serial: u64) {
        if header.master == Some(self.id) {
            self.members[header.sender].saved_ledger = serial;
        }
    }
}
