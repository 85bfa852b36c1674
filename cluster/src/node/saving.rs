//! When `nodes.conf` must be saved.
//!
//! A node that forgot a vote in a crash could vote twice, and one that forgot a claim could give way to
//! an older one. Yet a sync for every piece of news would stall resharding. So each change makes a
//! revision of one of three urgencies, and no message leaves before the revisions that it could reveal,
//! and that a crash must not undo, are on disk.

use super::Node;

/// `required` ≤ `wanted` ≤ `latest`.
#[derive(Default)]
pub(super) struct Revisions {
    latest: u64,
    /// To be saved without delay.
    wanted: u64,
    /// No later message leaves until this one is saved.
    required: u64,
    saved: u64,
}

impl Node {
    /// Notes news of epochs or of other nodes' slots. Every heartbeat repeats it, and resharding
    /// brings hundreds a second, so it is saved with the next housekeeping.
    pub(super) fn changed_lazily(&mut self) {
        self.revisions.latest += 1;
    }

    /// Notes a change that the node could learn again after a crash.
    pub(super) fn changed(&mut self) {
        self.changed_lazily();
        self.want_save_now();
        self.has_new_duties = true;
    }

    /// Notes a vote, or a change to the node's own role, slots, marks or epoch. Others must never
    /// hear of one that a crash could undo.
    pub(super) fn commit(&mut self) {
        self.changed();
        self.revisions.required = self.revisions.latest;
    }

    pub(super) fn want_save_now(&mut self) {
        self.revisions.wanted = self.revisions.latest;
    }

    /// Wants a save although nothing may have changed, and returns the revision that it must reach.
    pub fn request_save(&mut self) -> u64 {
        self.changed_lazily();
        self.want_save_now();
        self.revisions.wanted
    }

    /// The revision until whose save the node is silent.
    pub fn awaited_revision(&self) -> Option<u64> {
        Some(self.revisions.required).filter(|&revision| !self.has_saved(revision))
    }

    pub(super) fn awaits_save(&self) -> bool {
        self.awaited_revision().is_some()
    }

    pub fn wants_save(&self) -> bool {
        !self.has_saved(self.revisions.wanted)
    }

    pub fn has_unsaved_changes(&self) -> bool {
        !self.has_saved(self.revisions.latest)
    }

    pub fn has_saved(&self, revision: u64) -> bool {
        self.revisions.saved >= revision
    }

    /// The text of `nodes.conf`, and the revision to report once that is on disk.
    pub fn snapshot(&self) -> (String, u64) {
        (self.file_text(), self.revisions.latest)
    }

    pub fn saved(&mut self, revision: u64) {
        self.revisions.saved = self.revisions.saved.max(revision);
    }
}
