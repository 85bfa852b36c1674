//! What each shard has to do of a batch, and the loans at which several meet.
//!
//! Gathering shards costs far more than most commands. So an operation that would have to wait for
//! the latest loan joins it, and takes along the few operations that lie between:
//!
//! ```text
//! ops       0 EVAL   1 GET a   2 EVAL   3 GET b
//! shard 0   loan 0 ─────────────────┐
//! shard 1   loan 0 ─────────────────┘   3
//! loan 0    0        1         2
//! ```
//!
//! A loan's operations follow each other in the batch, so running them together keeps the order.

use std::ops::Range;

use pinion_engine::{Flag, Group, Registered, ShardSet};

use super::{Action, Batch, Call, Join, Op};

/// How many operations a loan takes along, for each shard of the one that joins it.
const GAP_OPS_PER_SHARD: usize = 4;
/// A call with more words, or a longer last word, is timed by itself.
const QUICK_WORDS: usize = 9;
pub(in crate::runtime) const QUICK_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::runtime) enum StepKind {
    /// A small call on one key, which is timed together with its neighbours.
    Quick,
    Other,
    /// The shard is lent here.
    Loan,
}

/// An operation as its shard meets it, with what that needs to prefetch its key.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Step {
    pub hash: u64,
    /// In [`Batch::ops`], or for a loan in `Batch::loans`.
    pub index: u32,
    /// [`Self::NO_KEY`] if there is nothing to prefetch.
    pub db: u16,
    pub shard: u8,
    pub kind: StepKind,
}

impl Step {
    pub const NO_KEY: u16 = u16::MAX;

    fn keyless(index: usize, kind: StepKind) -> Self {
        Self { hash: 0, index: index as u32, db: Self::NO_KEY, shard: 0, kind }
    }
}

/// Operations that run with several shards held.
pub(in crate::runtime) struct Lending {
    pub shards: ShardSet,
    /// The shard whose part gets what they produce.
    pub keeper: u8,
    /// In `Batch::lent_steps`.
    pub steps: Range<usize>,
    /// The operation after its last, unless no other may join it.
    next_op: Option<usize>,
}

/// What planning knows of a call on one key before it has read the key.
#[derive(Clone, Copy)]
pub struct Shape {
    pub command: &'static Registered,
    is_quick: bool,
    has_element: bool,
}

/// The one key of an operation that needs no loan.
#[derive(Clone, Copy)]
pub struct Target {
    hash: u64,
    db: u16,
    shard: u8,
}

impl Target {
    #[inline(always)]
    pub fn new(hash: u64, db: usize, shard: usize) -> Self {
        Self { hash, db: db.try_into().unwrap_or(Step::NO_KEY), shard: shard as u8 }
    }
}

impl Shape {
    #[inline]
    pub fn new(command: &'static Registered, word_count: usize) -> Self {
        let is_fast =
            command.has(Flag::Fast) || command.group == Group::String || command.split.is_some();
        let is_quick = is_fast && !command.has(Flag::Blocking) && word_count <= QUICK_WORDS;
        Self { command, is_quick, has_element: command.element_at.is_some() }
    }

    #[inline(always)]
    fn kind(self, last_word_len: u32) -> StepKind {
        let is_quick = self.is_quick && last_word_len as usize <= QUICK_BYTES;
        if is_quick { StepKind::Quick } else { StepKind::Other }
    }
}

impl Op {
    /// Whether it does the same with more shards held. A job acts on all that it is given, and the
    /// operations of a divided transaction must not see the time move.
    fn may_share_loan(&self, index: usize) -> bool {
        match self.action {
            Action::Call(_) | Action::Guarded(..) | Action::Transaction(..) => {
                self.settles && self.unit as usize == index
            }
            Action::Piece { .. } => self.settles,
            Action::Canned(_) => true,
            Action::Job(_) | Action::Settle => false,
        }
    }

    fn has_step(&self) -> bool {
        !matches!(self.action, Action::Canned(_))
    }
}

impl Batch {
    /// Adds an operation for the latest sender, to run with `shards` held. A canned reply has none.
    #[inline]
    pub fn push(&mut self, action: Action, shards: ShardSet, unit: u32, join: Join, settles: bool) {
        let shard = shards.first().unwrap_or(0) as u8;
        let mut step = Step { shard, ..Step::keyless(self.ops.len(), StepKind::Other) };
        if let Action::Call(call) | Action::Guarded(call, _) | Action::Piece { call, .. } = &action
            && let Some(hash) = call.hash.filter(|_| !shards.has_several())
        {
            let shape = Shape::new(call.command, call.words.len());
            let db = self.senders.last().map_or(0, |sender| sender.caller.db);
            self.has_elements |= shape.has_element;
            step.hash = hash;
            step.db = db.try_into().unwrap_or(Step::NO_KEY);
            if !matches!(action, Action::Guarded(..)) {
                step.kind = shape.kind(self.spans[call.words.end as usize - 1].len);
            }
        } else if let Action::Call(call) = &action {
            self.has_unhashed_keys |= !call.command.keys.is_empty();
        }
        let sender = self.senders.len() as u32 - 1;
        let op = Op { action, sender, unit, shard, is_lent: shards.has_several(), join, settles };
        self.has_joins |= join != Join::Whole || shards.is_empty();
        self.shards |= shards;
        if shards.has_several() {
            return self.push_lent(op, step, shards);
        } else if !shards.is_empty() {
            self.steps[usize::from(shard)].push(step);
        }
        self.ops.push(op);
    }

    /// [`Self::push`] of a call that is a unit by itself, and whose words are the latest spans.
    #[inline(always)]
    pub fn push_call(&mut self, shape: Shape, first_span: usize, target: Target) {
        let (unit, sender) = (self.ops.len() as u32, self.senders.len() as u32 - 1);
        let action = Action::Call(self.add_step(shape, first_span, target));
        let shard = target.shard;
        self.ops.push(Op {
            action,
            sender,
            unit,
            shard,
            is_lent: false,
            join: Join::Whole,
            settles: true,
        });
    }

    /// Likewise, of a piece of the split command whose words are `whole`, if this is its first.
    #[inline(always)]
    pub fn push_piece(
        &mut self,
        (shape, first_span, whole): (Shape, usize, Range<u32>),
        target: Target,
        unit: u32,
        join: Join,
        settles: bool,
    ) {
        let (sender, shard) = (self.senders.len() as u32 - 1, target.shard);
        let action = Action::Piece { call: self.add_step(shape, first_span, target), whole };
        self.has_joins = true;
        self.ops.push(Op { action, sender, unit, shard, is_lent: false, join, settles });
    }

    /// Adds the step of the next operation, and returns its call.
    #[inline(always)]
    fn add_step(&mut self, shape: Shape, first_span: usize, target: Target) -> Call {
        let Target { hash, db, shard } = target;
        let kind = shape.kind(self.spans.last().map_or(0, |span| span.len));
        let steps = &mut self.steps[usize::from(shard)];
        if steps.is_empty() {
            self.shards.insert(shard.into());
        }
        self.has_elements |= shape.has_element;
        steps.push(Step { hash, index: self.ops.len() as u32, db, shard, kind });
        let words = first_span as u32..self.spans.len() as u32;
        Call { command: shape.command, words, hash: Some(hash) }
    }

    #[inline(never)]
    fn push_lent(&mut self, mut op: Op, step: Step, shards: ShardSet) {
        let (index, first_step) = (self.ops.len(), self.lent_steps.len());
        let may_share = op.may_share_loan(index);
        match self.gap_before(shards).filter(|_| may_share) {
            Some(gap) => self.take_along(gap),
            None => self.loans.push(Lending {
                shards: ShardSet::EMPTY,
                keeper: op.shard,
                steps: first_step..first_step,
                next_op: None,
            }),
        }
        let lend = Step::keyless(self.loans.len() - 1, StepKind::Loan);
        let loan = self.loans.last_mut().expect("there is one by now");
        if !loan.shards.includes(shards) {
            let added = shards.iter().filter(|&shard| !loan.shards.contains(shard));
            added.for_each(|shard| self.steps[shard].push(lend));
            loan.shards |= shards;
        }
        self.lent_steps.push(step);
        loan.steps.end = self.lent_steps.len();
        loan.next_op = may_share.then_some(index + 1);
        op.shard = loan.keeper;
        self.ops.push(op);
    }

    /// The operations since the latest loan, if one that needs `shards` may join that along with them.
    fn gap_before(&self, shards: ShardSet) -> Option<Range<usize>> {
        let loan = self.loans.last().filter(|loan| loan.shards.intersects(shards))?;
        let (gap, held) = (loan.next_op?..self.ops.len(), loan.shards | shards);
        let may_come = |index: usize| {
            let op = &self.ops[index];
            op.may_share_loan(index) && (!op.has_step() || held.contains(op.shard.into()))
        };
        let is_short = gap.is_empty() || gap.len() <= GAP_OPS_PER_SHARD * shards.len();
        (is_short && gap.clone().all(may_come)).then_some(gap)
    }

    /// Moves the latest operations from their shards to the latest loan.
    fn take_along(&mut self, gap: Range<usize>) {
        let (keeper, first_step) = (self.loans[self.loans.len() - 1].keeper, self.lent_steps.len());
        for op in self.ops[gap].iter_mut().rev().filter(|op| op.has_step()) {
            let shard = std::mem::replace(&mut op.shard, keeper);
            op.is_lent = true;
            self.lent_steps.extend(self.steps[usize::from(shard)].pop());
        }
        self.lent_steps[first_step..].reverse();
    }
}
