//! The *ledger*: a master's slots and marks, kept as a key of its own data while slots move.
//!
//! Gossip and `nodes.conf` are not in step with the keys. A successor that went by them would serve a
//! slot whose keys have left, or drop one whose keys have arrived. The ledger reaches the log and the
//! replicas in order with those keys, so **whoever has the data knows which slots it stands for**.
//!
//! ```text
//! order ─▶ routes and ledger ─▶ confirmed ─▶ claimed in gossip ─▶ saved by all ─▶ ledger deleted
//!          in one batch                      and in nodes.conf    the shard's nodes
//! ```
//!
//! A slot that has been gained is *withheld* from gossip until then, because its source deletes its
//! keys when it hears the claim. Since the ledger is as safe as the keys, no step waits for a sync of
//! `nodes.conf`.
//!
//! A Redis replica would take the key for a client's. So a master that has one, and no roster, keeps
//! no ledger and syncs `nodes.conf` instead.

use std::collections::BTreeMap;
use std::fmt;

use super::nodes_file::read_run;
use super::wire::{Body, Header};
use super::{Marks, Member, Node, NodeId, Ranges};

const VERSION: &str = "v1";
/// How long a ledger outlives its last change. The next slot of a reshard comes sooner.
const LINGER_MS: u64 = 1000;
/// Leaves room to count on, whatever a file says.
const MAX_SERIAL: u64 = u64::MAX / 2;

/// `v1 shard writer serial owns 0-9 11 migrating partner 3-4 importing partner 12`
#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    shard: NodeId,
    writer: NodeId,
    /// Rises with each entry of one writer.
    serial: u64,
    slots: Ranges,
    marks: Marks,
}

const MARK_NAMES: [&str; 3] = ["migrating", "importing", "frozen"];

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { shard, writer, serial, slots, marks } = self;
        write!(out, "{VERSION} {shard} {writer} {serial} owns{slots}")?;
        for (name, marks) in MARK_NAMES.iter().zip(marks.all()) {
            let mut by_partner: BTreeMap<NodeId, Vec<u16>> = BTreeMap::new();
            marks.iter().for_each(|(slot, id)| by_partner.entry(*id).or_default().push(*slot));
            for (partner, slots) in by_partner {
                write!(out, " {name} {partner}{}", Ranges::from_iter(slots))?;
            }
        }
        Ok(())
    }
}

impl Entry {
    fn parse(text: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(text).ok()?.split(' ').collect();
        let [VERSION, shard, writer, serial, "owns", ref rest @ ..] = words[..] else {
            return None;
        };
        let id = |word: &str| NodeId::parse(word.as_bytes());
        let ranges = |runs: &[&str]| runs.iter().map(|run| read_run(run).ok()).collect();
        let mut parts = rest.split(|word| MARK_NAMES.contains(word));
        let slots: Option<Ranges> = ranges(parts.next()?);
        let kinds = rest.iter().filter_map(|word| MARK_NAMES.iter().position(|name| name == word));
        let mut marks = Marks::default();
        let mut marked = Ranges::default();
        for (kind, part) in kinds.zip(parts) {
            let (partner, runs) = part.split_first()?;
            let partner = id(partner)?;
            let slots = ranges(runs)?.without(&marked);
            marks.all_mut()[kind].extend(slots.iter().map(|slot| (slot, partner)));
            marked = marked.with(&slots);
        }
        let serial = serial.parse().ok().filter(|&serial| serial <= MAX_SERIAL)?;
        Some(Self { shard: id(shard)?, writer: id(writer)?, serial, slots: slots?, marks })
    }
}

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
            }
        }
    }

    /// Call it after [`Node::poll_duties`], unless the data may not be written now.
    pub fn poll_ledger(&mut self) -> Option<LedgerChange> {
        if !self.is_ledger_stale() {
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

    /// Takes a ledger that was found at start-up, unless `nodes.conf` is newer.
    pub fn restore_ledger(&mut self, text: &[u8]) {
        let Some(entry) = Entry::parse(text) else { return };
        // Another's entry is that of a predecessor, which this node had no time to replace.
        let is_news = entry.writer != self.id || entry.serial > self.ledger.serial;
        if is_news && self.me().is_master() && entry.shard == self.me().shard {
            self.adopt(entry);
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
        // Which of them the slots came from is not known, so each must be heard from.
        for member in self.members.iter_mut().filter(|it| it.is_voter() && it.id != self.id) {
            member.claims = member.claims.with(&slots);
        }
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
            self.has_new_duties = true;
        }
    }

    /// Whether every node that could succeed this one would take the right slots without it.
    fn is_ledger_needless(&self) -> bool {
        let Ledger { serial, confirmed, written_ms, .. } = self.ledger;
        let mut heirs = self.members.replicas_of(self.id).filter(|it| !it.has_failed());
        self.marks == Marks::default()
            && confirmed == serial
            && self.now_ms >= written_ms + LINGER_MS
            && !self.is_ledger_stale()
            && !self.has_unsaved_changes()
            && !self.is_disputed(&self.me().slots)
            && heirs.all(|heir| heir.is_foreign() || heir.saved_ledger == serial)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_and_a_damaged_one_does_not() {
        let [a, b] = ["a", "b"].map(|letter| letter.repeat(NodeId::LEN));
        let text = format!(
            "v1 {a} {b} 7 owns 0-9 11 migrating {a} 3-4 migrating {b} 5 importing {b} 12 frozen {a} 9"
        );
        assert_eq!(Entry::parse(text.as_bytes()).unwrap().to_string(), text);
        for (good, bad) in
            [("v1", "v2"), ("0-9", "9-0"), (" 11", " 16384"), ("frozen a", "frozen ")]
        {
            assert_eq!(Entry::parse(text.replace(good, bad).as_bytes()), None, "{bad}");
        }
    }
}
