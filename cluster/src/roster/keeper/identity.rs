//! The copy's id and term, and keeping them on disk.
//!
//! The invariant: **a restart finds a copy's id only together with all that was acknowledged under
//! it.** So the id changes whenever the log may lack something, and the new one reaches the disk
//! only once the log is whole again.

use super::{Action, Keeper, Mode, Stage};
use crate::roster::{CopyId, GroupId, Identity, Member, Roster, Rule, Term, Voters};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogState {
    Off,
    /// A restart would lack something that has been applied.
    Broken,
    Whole,
}

/// What start-up has found.
#[derive(Clone, Debug, Default)]
pub struct Restored {
    pub identity: Option<Identity>,
    /// Whether the log may have lost its end, as in a power cut, or has been repaired.
    pub may_have_lost_data: bool,
    /// Whether the configuration file says that the node is guarded.
    pub is_marked: bool,
}

#[derive(Default)]
pub(super) struct Disk {
    pub has_loaded: bool,
    pub log: Option<LogState>,
    /// Whether a master's snapshot is about to replace the data.
    pub is_replacing: bool,
    saved: Option<Identity>,
    saving: Option<Option<Identity>>,
    /// Whether the configuration file says that the node is guarded.
    is_marked: bool,
}

impl Disk {
    pub fn is_known(&self) -> bool {
        self.has_loaded && self.log.is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.log == Some(LogState::Whole) && !self.is_replacing
    }

    pub fn has_term(&self, group: GroupId, term: Term) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.group == group && saved.term >= term)
    }

    pub fn led(&self) -> Option<&Roster> {
        self.saved.as_ref()?.led.as_ref()
    }
}

impl Keeper {
    pub fn restore(&mut self, restored: Restored) {
        let Restored { identity, may_have_lost_data, is_marked } = restored;
        self.is_expecting = identity.is_none() && is_marked && self.site.mode != Mode::Off;
        self.disk.is_marked = is_marked;
        self.disk.saved.clone_from(&identity);
        self.identity = identity;
        if let Some(identity) = self.identity.as_mut().filter(|_| !Rule::SavedTerm.holds()) {
            identity.term = identity.term.min(1);
        }
        if may_have_lost_data || self.disk.log.is_some_and(|log| log != LogState::Whole) {
            self.renew_copy();
        }
        // The process before this one may have granted a lease.
        self.note_lease(self.longest_lease_ms());
    }

    pub fn handle_loaded(&mut self) {
        self.disk.has_loaded = true;
    }

    pub fn handle_log(&mut self, log: LogState) {
        let earlier = self.disk.log.replace(log);
        if log != LogState::Whole && earlier.is_none_or(|earlier| earlier == LogState::Whole) {
            self.renew_copy();
        }
    }

    pub fn handle_saved(&mut self) {
        if let Some(saved) = self.disk.saving.take() {
            self.disk.is_marked = saved.is_some();
            self.disk.saved = saved;
        }
    }

    /// Says that the data may lack something that was acknowledged under the present id.
    pub fn renew_copy(&mut self) {
        let Some(identity) = self.identity.as_mut().filter(|_| Rule::CopyId.holds()) else {
            return;
        };
        let former = std::mem::replace(&mut identity.copy, CopyId(self.rng.u64(..)));
        identity.former = Some(former);
        match &mut self.stage {
            Stage::Leading(office) => office.replace_own_copy(former, self.site.offset),
            Stage::Watching => self.watch.look_soon(),
            _ => self.resign(),
        }
    }

    pub(super) fn group(&self) -> Option<GroupId> {
        self.identity.as_ref().map(|identity| identity.group)
    }

    pub fn copy(&self) -> Option<CopyId> {
        self.identity.as_ref().map(|identity| identity.copy)
    }

    pub(super) fn own_member(&self) -> Member {
        let copy = self.copy().expect("only a node in a group makes rosters");
        Member { copy, name: self.electorate.name.clone() }
    }

    /// Enters a group as a copy that no roster names.
    pub(super) fn join(&mut self, group: GroupId) {
        let copy = CopyId(self.rng.u64(..));
        self.identity =
            Some(Identity { group, copy, former: None, term: 0, is_sealed: false, led: None });
        self.is_expecting = false;
        self.highest_term = 0;
    }

    pub(super) fn leave(&mut self, has_ended: bool) {
        if let Some(identity) = self.identity.take() {
            self.left = Some((identity.group, has_ended));
        }
        self.is_expecting = false;
        self.resign();
    }

    pub(super) fn raise_term(&mut self, term: Term) {
        if let Some(identity) = self.identity.as_mut().filter(|identity| identity.term < term) {
            identity.term = term;
            identity.is_sealed = false;
        }
    }

    pub(super) fn set_led(&mut self, roster: Option<Roster>) {
        if let Some(identity) = &mut self.identity {
            identity.led =
                roster.map(|it| Roster { voters: Voters::default(), next_voters: None, ..it });
        }
    }

    /// What the disk should have.
    fn identity_to_save(&self) -> Option<Identity> {
        let mut identity = self.identity.clone()?;
        if !self.disk.is_whole() && Rule::CopyId.holds() {
            // Any id that no roster will have.
            identity.copy = CopyId(!identity.copy.0);
        }
        Some(identity)
    }

    pub fn is_saved(&self) -> bool {
        self.disk.saving.is_none() && self.disk.saved == self.identity_to_save()
    }

    pub(super) fn save_if_changed(&mut self) {
        let is_mismarked = self.disk.is_marked != self.is_guarded();
        if self.disk.saving.is_none() && (is_mismarked || !self.is_saved()) {
            let identity = self.identity_to_save();
            self.disk.saving = Some(identity.clone());
            self.actions.push_back(Action::Save(identity));
        }
    }
}
