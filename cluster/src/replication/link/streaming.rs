//! Passing a master's stream to the feed, and telling the master how far that is.
//!
//! An acknowledgement names only what has been applied, never what has merely arrived: WAIT and
//! FAILOVER take it to mean that a promotion of this replica would keep the write. What is applied is
//! also logged, so under a roster each frame is acknowledged unasked, and the master's replies wait
//! for that.

use pinion_resp::write_request;

use super::{LinkAction, LinkFailure, MasterLink, Stage, Synced};
use crate::replication::{Frame, Framer, Replicator, StreamError};
use crate::roster::{Greeting, Offer};

const ACK_PERIOD_MS: u64 = 1000;
/// No more is read from the master while the feed has more than this to apply.
const MAX_PENDING_BYTES: u64 = 4 << 20;

/// How much of what a feed was given has been applied, and how much of that is in a synced log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeedProgress {
    pub applied_bytes: u64,
    /// `None` while there is no log that a restart would find.
    pub synced_bytes: Option<u64>,
}

#[derive(Default)]
pub(super) struct Streaming {
    /// The offset at which the feed began.
    start_offset: u64,
    framer: Framer,
    /// Cut, and not yet given to the feed.
    frame: Option<Frame>,
    given_bytes: u64,
    progress: FeedProgress,
    /// Whether the master wants to hear when all that the feed was given has been applied.
    owes_ack: bool,
    /// When the latest acknowledgement was sent, and what it said about the log.
    acked_ms: Option<u64>,
    acked_synced_bytes: Option<u64>,
    /// `None` if the master knows nothing of rosters.
    greeting: Option<Greeting>,
    /// The latest that has been sent.
    offer: Option<Offer>,
}

impl Streaming {
    pub fn cut_frame(&mut self, input: &mut Vec<u8>) -> Result<(), StreamError> {
        if self.frame.is_none() {
            self.frame = self.framer.cut(input)?;
        }
        Ok(())
    }

    fn pending_bytes(&self) -> u64 {
        self.given_bytes - self.progress.applied_bytes
    }

    /// An offer applies to the acknowledgements after it, so one follows at once.
    fn due_offer(&mut self, replicator: &mut Replicator) -> Option<Vec<u8>> {
        self.greeting?;
        let offer = replicator.keeper().offer().filter(|it| self.offer.as_ref() != Some(it))?;
        let mut request = Vec::new();
        write_request(&mut request, ["REPLCONF", "roster", &offer.to_string()]);
        replicator.has_told_leaving = replicator.is_leaving;
        self.offer = Some(offer);
        self.acked_ms = None;
        Some(request)
    }

    fn is_awaited_by_master(&self) -> bool {
        self.greeting.is_some_and(|greeting| greeting.is_in_office())
    }

    fn due_ack(&mut self, now_ms: u64) -> Option<Vec<u8>> {
        let FeedProgress { applied_bytes, synced_bytes } = self.progress;
        let is_awaited = self.owes_ack && self.pending_bytes() == 0;
        let is_late = self.acked_ms.is_none_or(|acked_ms| now_ms - acked_ms >= ACK_PERIOD_MS);
        if !is_awaited && !is_late && synced_bytes == self.acked_synced_bytes {
            return None;
        }
        self.owes_ack &= !is_awaited;
        self.acked_ms = Some(now_ms);
        self.acked_synced_bytes = synced_bytes;
        let offset = |bytes: u64| (self.start_offset + bytes).to_string();
        let mut words = vec!["REPLCONF".into(), "ACK".into(), offset(applied_bytes)];
        words.extend(synced_bytes.into_iter().flat_map(|bytes| ["FACK".into(), offset(bytes)]));
        let mut request = Vec::new();
        write_request(&mut request, words);
        Some(request)
    }
}

impl MasterLink {
    pub fn handle_progress(&mut self, progress: FeedProgress) {
        if let Stage::Streaming(streaming) = &mut self.stage {
            streaming.progress = progress;
        }
    }

    pub(super) fn start_streaming(&mut self, synced: &Synced) -> Result<Stage, LinkFailure> {
        let position = synced.position;
        log::info!("MASTER <-> REPLICA sync: Finished with success");
        let mut streaming = Streaming {
            start_offset: position.offset,
            framer: Framer::starting_at(position.offset),
            greeting: synced.master.greeting,
            ..Streaming::default()
        };
        streaming.cut_frame(&mut self.input)?;
        Ok(Stage::Streaming(Box::new(streaming)))
    }

    pub(super) fn stream(
        &mut self,
        mut streaming: Box<Streaming>,
        replicator: &mut Replicator,
    ) -> Result<Stage, LinkFailure> {
        // Only a handshake can tell the master that.
        if self.has_offered != replicator.keeper().takes_part() {
            return Err(LinkFailure::Connection("safe-failover has been changed".into()));
        }
        if let Some(offer) = streaming.due_offer(replicator) {
            self.actions.push_back(LinkAction::Send(offer));
        } else if let Some(ack) = streaming.due_ack(replicator.now_ms) {
            streaming.offer.iter().for_each(|it| replicator.keeper().handle_acknowledging(it));
            self.actions.push_back(LinkAction::Send(ack));
        } else if streaming.owes_ack {
            self.actions.push_back(LinkAction::AwaitFeed(0));
        } else if streaming.pending_bytes() > MAX_PENDING_BYTES {
            self.actions.push_back(LinkAction::AwaitFeed(MAX_PENDING_BYTES));
        } else if let Some(Frame { bytes, selects, wants_ack }) = streaming.frame.take() {
            streaming.given_bytes += bytes.len() as u64;
            streaming.owes_ack = wants_ack || streaming.is_awaited_by_master();
            replicator.upstream_mut().read_offset += bytes.len() as u64;
            replicator.history.expect_selects(selects);
            self.actions.push_back(LinkAction::Apply(bytes));
        } else {
            self.receive(replicator)?;
        }
        Ok(Stage::Streaming(streaming))
    }
}
