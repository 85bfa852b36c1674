//! From the handshake to the moment when the replica has the master's data.

use pinion_resp::Value;

use super::{LINK_TICK_MS, LinkAction, LinkFailure, LinkState, MasterLink, MasterLinkId, Stage};
use crate::replication::handshake::{Handshake, psync_request};
use crate::replication::{MasterFacts, Position, Replicator, SyncAnswer, Transfer};
use crate::roster::Keeper;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// What a loaded snapshot turned out to hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct SnapshotFacts {
    pub has_keys: bool,
    /// The one in its aux fields.
    pub position: Option<Position>,
    /// How many keys the latest [`LinkAction::SampleKeys`] took, and how many of those it has.
    pub sampled_keys: usize,
    pub kept_keys: usize,
}

/// A sync that is ready to take effect.
#[derive(Clone, Debug)]
pub struct Synced {
    pub link: MasterLinkId,
    /// Where the stream goes on.
    pub position: Position,
    /// Whether a snapshot replaces the data.
    pub is_full: bool,
    pub master: MasterFacts,
}

/// A full sync that a master has begun.
pub(super) struct FullSync {
    master: MasterFacts,
    position: Position,
}

type Next = Result<Stage, LinkFailure>;

impl MasterLink {
    pub(super) fn hear_handshake(
        &mut self,
        mut handshake: Handshake,
        replicator: &mut Replicator,
    ) -> Next {
        let malformed = |error| LinkFailure::Connection(format!("{error}"));
        while let Some((reply, len)) = Value::parse(&self.input).map_err(malformed)? {
            self.input.drain(..len);
            let Some(master) = handshake.handle_reply(&reply)? else { continue };
            if is_target_to_claim(&master, replicator) {
                return Ok(self.ask_to_sync(master, replicator));
            }
            let greeting = master.greeting.unwrap_or_default();
            let accepted = replicator.tell_keeper(|keeper| keeper.accept_master(greeting));
            // The master of a roster has every confirmed write, even if that is none.
            if accepted.map_err(LinkFailure::Roster)? {
                replicator.upstream_mut().guard.waive();
            }
            return Ok(Stage::Adopting(master));
        }
        self.receive_reply(replicator).map(|()| Stage::Handshaking(handshake))
    }

    pub(super) fn await_term(&mut self, master: MasterFacts, replicator: &mut Replicator) -> Stage {
        if !replicator.keeper.is_saved() {
            self.actions.push_back(LinkAction::Rest(LINK_TICK_MS));
            Stage::Adopting(master)
        } else if is_refused(&master, replicator) {
            // Refusing before PSYNC spares the master a snapshot.
            self.actions.push_back(LinkAction::SampleKeys);
            Stage::Guarding(master)
        } else {
            self.ask_to_sync(master, replicator)
        }
    }

    pub(super) fn ask_to_sync(&mut self, master: MasterFacts, replicator: &Replicator) -> Stage {
        let position = replicator.history.position();
        let has_won = master.greeting.is_some_and(|greeting| greeting.is_in_office());
        let request = psync_request(position, replicator.is_handing_over() && !has_won);
        self.actions.push_back(LinkAction::Send(request));
        Stage::Asking(master, position)
    }

    pub(super) fn hear_answer(
        &mut self,
        master: MasterFacts,
        asked: Option<Position>,
        replicator: &mut Replicator,
    ) -> Next {
        let Some(line) = self.take_line() else {
            return self.receive_reply(replicator).map(|()| Stage::Asking(master, asked));
        };
        let answer = SyncAnswer::parse(&line, asked)?;
        if replicator.handle_handover_answer(Ok(())) {
            self.actions.push_back(LinkAction::Update);
        }
        match answer {
            SyncAnswer::Continue(position) => {
                log::info!("Successful partial resynchronization with master");
                Ok(Stage::Ready(Box::new(Synced {
                    link: self.id,
                    position,
                    is_full: false,
                    master,
                })))
            }
            SyncAnswer::Full(position) => {
                log::info!("Full resync from master: {}:{}", position.id, position.offset);
                let upstream = replicator.upstream_mut();
                upstream.state = LinkState::Sync;
                upstream.snapshot_bytes = None;
                upstream.snapshot_read_bytes = 0;
                self.actions.push_back(LinkAction::CreateSnapshot);
                Ok(Stage::Announcing(FullSync { master, position }))
            }
        }
    }

    pub(super) fn hear_announcement(
        &mut self,
        sync: FullSync,
        replicator: &mut Replicator,
    ) -> Next {
        let Some(line) = self.take_line() else {
            return self.receive_reply(replicator).map(|()| Stage::Announcing(sync));
        };
        let transfer = Transfer::announced_by(&line)?;
        if let Transfer::Counted(len) = transfer {
            replicator.upstream_mut().snapshot_bytes = Some(len);
        }
        Ok(Stage::Receiving(sync, transfer))
    }

    pub(super) fn store_snapshot(
        &mut self,
        sync: FullSync,
        mut transfer: Transfer,
        replicator: &mut Replicator,
    ) -> Next {
        let (len, trailer_len) = transfer.take(&self.input);
        if len > 0 {
            let rest = self.input.split_off(len);
            let bytes = std::mem::replace(&mut self.input, rest);
            replicator.upstream_mut().snapshot_read_bytes += len as u64;
            self.actions.push_back(LinkAction::AppendSnapshot(bytes));
        }
        let Some(trailer_len) = trailer_len else {
            if len == 0 {
                self.receive(replicator)?;
            }
            return Ok(Stage::Receiving(sync, transfer));
        };
        self.input.drain(..trailer_len);
        self.actions.push_back(LinkAction::SampleKeys);
        Ok(Stage::Received(sync))
    }

    pub(super) fn load_snapshot(&mut self, sync: FullSync, replicator: &mut Replicator) -> Stage {
        log::info!("MASTER <-> REPLICA sync: Loading DB in memory");
        if !self.has_keys {
            replicator.upstream_mut().is_loading_first_keys = true;
            self.actions.push_back(LinkAction::Update);
        }
        self.actions.push_back(LinkAction::LoadSnapshot);
        Stage::Loading(sync)
    }

    pub(super) fn judge_snapshot(&mut self, sync: FullSync, replicator: &mut Replicator) -> Next {
        let FullSync { mut master, position } = sync;
        let snapshot = self.snapshot.expect("the driver has loaded the snapshot");
        master.ids.push(position.id);
        master.is_empty = !snapshot.has_keys;
        let lacks_most = snapshot.kept_keys * 2 < snapshot.sampled_keys;
        if self.has_keys
            && (is_refused(&master, replicator) || lacks_most && is_doubted(&master, replicator))
        {
            replicator.upstream_mut().guard.note_refused_snapshot(&master);
            return Err(LinkFailure::EmptyMaster);
        }
        let db = snapshot.position.map_or(0, |stored| stored.db);
        if db >= replicator.settings.database_count {
            return Err(LinkFailure::Snapshot(format!("there is no database {db}")));
        }
        self.snapshot = None;
        let position = Position { db, ..position };
        check_term(&master, replicator)?;
        replicator.tell_keeper(Keeper::handle_replacing);
        Ok(Stage::Ready(Box::new(Synced { link: self.id, position, is_full: true, master })))
    }

    pub(super) fn go_up(&mut self, synced: Box<Synced>, replicator: &mut Replicator) -> Next {
        check_term(&synced.master, replicator)?;
        if !replicator.keeper.is_saved() {
            self.actions.push_back(LinkAction::Rest(LINK_TICK_MS));
            return Ok(Stage::Ready(synced));
        }
        self.actions.push_back(LinkAction::GoUp(synced.clone()));
        Ok(Stage::GoingUp(synced))
    }

    /// The next line that is not blank. A master sends blank ones while it makes a snapshot.
    fn take_line(&mut self) -> Option<String> {
        let blanks = self.input.len() - self.input.trim_ascii_start().len();
        self.input.drain(..blanks);
        let end = self.input.iter().position(|&byte| byte == b'\n')?;
        let line = String::from_utf8_lossy(self.input[..end].trim_ascii()).into_owned();
        self.input.drain(..=end);
        Some(line)
    }

    fn receive_reply(&mut self, replicator: &Replicator) -> Result<(), LinkFailure> {
        if self.input.len() > MAX_REPLY_BYTES {
            return Err(LinkFailure::Connection("the master's reply is too long".into()));
        }
        self.receive(replicator)
    }
}

/// Whether this server is handing over to one that has yet to be told so, or to win.
fn is_target_to_claim(master: &MasterFacts, replicator: &Replicator) -> bool {
    replicator.is_handing_over()
        && replicator.keeper.is_guarded()
        && !master.greeting.is_some_and(|greeting| greeting.is_in_office())
}

/// The copy may have claimed, or joined a group, since it accepted the master.
fn check_term(master: &MasterFacts, replicator: &Replicator) -> Result<(), LinkFailure> {
    let is_allowed = replicator.keeper.may_sync_with(master.greeting.unwrap_or_default());
    is_allowed.then_some(()).ok_or(LinkFailure::Unwanted)
}

/// In a cluster, a master that may have lost its data serves no sync by itself.
fn is_refused(master: &MasterFacts, replicator: &mut Replicator) -> bool {
    let own_id = replicator.history.id();
    !replicator.settings.in_cluster && replicator.upstream_mut().guard.refuses(master, own_id)
}

fn is_doubted(master: &MasterFacts, replicator: &Replicator) -> bool {
    // Data that came from no stream is not a master's lost data.
    let (Some(upstream), Some(own)) = (&replicator.upstream, replicator.history.position()) else {
        return false;
    };
    let down_seconds = upstream.has_synced.then(|| replicator.seconds_since(upstream.changed_ms));
    !replicator.settings.in_cluster && upstream.guard.doubts(master, own.id, down_seconds)
}
