//! Which fence each piece of a batch's output must wait for.
//!
//! A batch's fence covers all that came before it. Most output depends on less, and some must not
//! wait at all: a master that holds its answers to PING looks dead, and one that holds its answer to
//! PSYNC waits for a replica that cannot attach.
//!
//! | Output | The disk | The replicas | The lease |
//! |---|---|---|---|
//! | PING, INFO and the like | no | no | no |
//! | An operator's command, or a refusal | yes | only for its own write | no |
//! | A command on one key | yes | if that key has an unconfirmed write | yes |
//! | Any other command, and the end of a blocked one | yes | yes | yes |
//! | A push | yes | unless it is a sentinel's hello | no |

use pinion_engine::{Error, Flag, Group, NoticeKind, Registered};
use pinion_order::{Fence, Mark, Watermarks};

use crate::runtime::batch::{Action, Batch, Fences, Join, Op};
use crate::runtime::hub::{RecentWrites, Runtime};
use crate::runtime::rules::Route;

const DISK: [Mark; 2] = [Mark::Logged, Mark::Saved];
const GROUP: [Mark; 2] = [Mark::Confirmed, Mark::Leased];
/// How a message on the channel by which sentinels find each other starts.
const HELLO: &[u8] = b">3\r\n$7\r\nmessage\r\n$18\r\n__sentinel__:hello\r\n";

/// Whether a fence that has been passed was waiting for a master that has since been deposed.
#[inline]
pub fn is_void(fence: Fence, watermarks: &Watermarks<Error>) -> bool {
    GROUP.into_iter().any(|mark| watermarks.failure(mark, fence.position(mark)).is_some())
}

/// What the output of the batch that is being delivered must wait for.
#[derive(Default)]
pub struct Wait {
    /// The part of the batch's fence that was not known to be passed.
    fence: Fence,
    pub own: Fence,
    /// The writes up to this position are confirmed. `None` if the master has been deposed.
    confirmed: Option<u64>,
    pub writing_units: Vec<u32>,
}

impl Wait {
    #[inline]
    pub fn new(fences: Fences, batch: Option<&Batch>, watermarks: &Watermarks<Error>) -> Self {
        let reached = watermarks.reached();
        // A position may have been passed by failing, which only holding the output acts on.
        let is_void = is_void(fences.all, watermarks);
        if fences.own == Fence::NONE && reached.covers(fences.all) && !is_void {
            return Self::default();
        }
        let is_needed = |&mark: &Mark| {
            is_void
                || fences.own.position(mark) > 0
                || fences.all.position(mark) > reached.position(mark)
        };
        let needed = Mark::ALL.into_iter().filter(is_needed);
        let writer = batch.filter(|_| fences.own.position(Mark::Logged) > 0);
        Self {
            fence: needed.fold(Fence::NONE, |fence, mark| fence.and(fences.all.only([mark]))),
            own: fences.own,
            confirmed: (!is_void).then(|| reached.position(Mark::Confirmed)),
            writing_units: writer.map(Batch::writing_units).unwrap_or_default(),
        }
    }

    pub fn of_notice(&self, kind: NoticeKind, bytes: &[u8]) -> Fences {
        let all = match kind {
            _ if self.fence == Fence::NONE => Fence::NONE,
            NoticeKind::Unblocked { .. } => self.fence,
            NoticeKind::Push if bytes.starts_with(HELLO) => self.fence.only(DISK),
            _ => self.fence.only([Mark::Logged, Mark::Saved, Mark::Confirmed]),
        };
        // Only the reply to a blocked command that wrote depends on the batch's own record.
        let wrote = kind == NoticeKind::Unblocked { wrote: true };
        Fences { all, own: if wrote { self.own.only([Mark::Logged]) } else { Fence::NONE } }
    }

    /// The fence of the replies to `ops`. They `end_batch` if they include its last operation.
    #[inline]
    pub fn of_replies(
        &self,
        runtime: &Runtime,
        batch: &Batch,
        ops: &[Op],
        end_batch: bool,
    ) -> Fence {
        if self.fence == Fence::NONE {
            return Fence::NONE;
        }
        let mut fence = self.fence.only(DISK);
        if fence != Fence::NONE && !ops.iter().any(depends_on_disk) {
            fence = Fence::NONE;
        }
        if end_batch {
            fence = fence.and(self.own.only([Mark::Confirmed]));
        }
        if self.fence.only(GROUP) != Fence::NONE {
            for op in ops.iter().filter(|op| shows_data(batch, op)) {
                if !self.is_quiet(&runtime.recent_writes, op) {
                    return fence.and(self.fence.only(GROUP));
                }
                fence = fence.and(self.fence.only([Mark::Leased]));
            }
        }
        fence
    }

    /// Whether an operation has seen only confirmed writes.
    #[inline]
    fn is_quiet(&self, writes: &RecentWrites, op: &Op) -> bool {
        // Where a slot is moving, the answer also depends on how far the move has got.
        let is_moving = matches!(op.action, Action::Guarded(_, Route::Moving(_)));
        let key = op.only_key().filter(|_| !is_moving);
        key.is_some_and(|(shard, hash)| Some(writes.last_change(shard, hash)) <= self.confirmed)
    }
}

/// Whether a server answers a command while it has no data.
#[inline]
fn needs_no_data(command: &Registered) -> bool {
    command.has(Flag::Loading) && command.has(Flag::Stale)
        || command.group == Group::Connection && !command.has(Flag::Blocking)
}

fn depends_on_disk(op: &Op) -> bool {
    let Action::Call(call) = &op.action else { return true };
    !needs_no_data(call.command)
        || call.command.has(Flag::Admin)
        || call.command.has(Flag::Epoch)
        || call.command.group == Group::Transactions
}

#[inline]
fn shows_data(batch: &Batch, op: &Op) -> bool {
    let reads_keys = |command: &Registered| match command.has(Flag::Admin) {
        true => !command.keys.is_empty() || command.parent_name() == "debug",
        false => !needs_no_data(command),
    };
    match &op.action {
        Action::Call(call) => reads_keys(call.command),
        Action::Guarded(..) | Action::Piece { .. } => true,
        // Any EXEC may tell that a watched key has changed. One that reconfigures the server, as a
        // sentinel's does, must get through all the same.
        Action::Transaction(calls, _) => {
            let calls = &batch.queued[calls.start as usize..calls.end as usize];
            calls.iter().any(|call| reads_keys(call.command))
                || !calls.iter().any(|call| call.command.has(Flag::Admin))
        }
        Action::Job(job) => job.shows_data && op.join != Join::Dropped,
        Action::Settle | Action::Canned(_) => false,
    }
}
