//! What commands produce besides their replies.

use std::ops::Range;

use pinion_resp::{Protocol, Reply};

use super::Recipient;
use crate::ShardSet;

/// A deterministic command that repeats a change, for the log and for replicas.
#[derive(Clone, Debug)]
pub struct Effect {
    pub op: u32,
    /// Zero for an effect of the operation itself. Otherwise it is shared by the effects of one
    /// thing that followed from it, such as serving a blocked client.
    pub sequel: u32,
    pub db: usize,
    /// In [`Outputs::effect_bytes`].
    pub bytes: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// A RESP3 push. With `*` for its first byte it is the RESP2 form.
    Push,
    /// An encoded [`crate::tracking::Alert`].
    Invalidation,
    /// Any key that a client has cached may have changed.
    Flush,
    /// A MONITOR line.
    Line,
    /// The client's command has no reply yet. It waits in `shards`.
    Blocked { deadline_ms: Option<i64>, shards: ShardSet },
    /// The reply to the command that blocked.
    /// If it `wrote`, it is true only once the write is in the log.
    Unblocked { wrote: bool },
}

/// Something for a client other than the reply to the running command.
#[derive(Clone, Debug)]
pub struct Notice {
    pub op: u32,
    pub recipient: Recipient,
    pub kind: NoticeKind,
    /// In [`Outputs::notice_bytes`].
    pub bytes: Range<usize>,
}

/// Effects and notices, each tagged with the operation of the batch that caused it.
#[derive(Default)]
pub struct Outputs {
    op: u32,
    sequel: u32,
    /// Set while a script runs a command under `REPL_NONE`.
    pub(crate) mutes_effects: bool,
    pub effects: Vec<Effect>,
    pub effect_bytes: Vec<u8>,
    pub notices: Vec<Notice>,
    pub notice_bytes: Vec<u8>,
}

impl Outputs {
    /// Tags what follows with `op`.
    #[inline]
    pub fn start(&mut self, op: u32) {
        (self.op, self.sequel) = (op, 0);
    }

    pub(super) fn start_sequel(&mut self) {
        self.sequel += 1;
    }

    pub fn clear(&mut self) {
        self.effects.clear();
        self.effect_bytes.clear();
        self.notices.clear();
        self.notice_bytes.clear();
    }

    #[inline]
    pub(super) fn add_effect(&mut self, db: usize, write: impl FnOnce(&mut Reply)) {
        if self.mutes_effects {
            return;
        }
        let start = self.effect_bytes.len();
        write(&mut Reply::new(&mut self.effect_bytes, Protocol::Resp2));
        let bytes = start..self.effect_bytes.len();
        self.effects.push(Effect { op: self.op, sequel: self.sequel, db, bytes });
    }

    /// Sends the same bytes, which `write` makes once in RESP3, to each of `recipients`. Returns
    /// how many those are.
    pub fn send(
        &mut self,
        recipients: impl IntoIterator<Item = Recipient>,
        kind: NoticeKind,
        write: impl FnOnce(&mut Reply),
    ) -> usize {
        let mut recipients = recipients.into_iter().peekable();
        let (start, earlier) = (self.notice_bytes.len(), self.notices.len());
        if recipients.peek().is_some() {
            write(&mut Reply::new(&mut self.notice_bytes, Protocol::Resp3));
        }
        let (op, end) = (self.op, self.notice_bytes.len());
        self.notices.extend(recipients.map(|recipient| Notice {
            op,
            recipient,
            kind,
            bytes: start..end,
        }));
        self.notices.len() - earlier
    }
}
