//! Loading what operations will read, before they run.
//!
//! A look-up misses the cache twice in a row, on its bucket and on its entry, and once more for a
//! member or a field. So each key is visited several times, at falling distances ahead of the
//! operation that is running.

use pinion_engine::table::{Pass, Place, Table};
use pinion_engine::{Context, Entry};

use crate::runtime::batch::steps::{Step, StepKind};
use crate::runtime::batch::{Action, Batch, Call};

/// Keys are prefetched in groups, so that their misses in the TLB overlap too. A larger group has
/// more misses than the processor can follow, and it stops with no work to do meanwhile.
const KEY_GROUP: usize = 8;
/// For look-ups that run right after they are prefetched, and so have no work to overlap with.
const WIDE_GROUP: usize = 16;
/// Further keys of one group would push the first out of the cache before they were used.
const MAX_NAMED_KEYS: usize = 1024;
/// The same for the members or fields of one call.
const MAX_ELEMENTS: usize = 128;

/// Prefetching for one run of steps. If `IS_LOAN`, they are on several shards.
pub(super) struct Lookahead<'a, const IS_LOAN: bool> {
    batch: &'a Batch,
    steps: &'a [Step],
    /// A power of two.
    group_len: usize,
    /// Where the keys of the next steps were seen, by the low bits of the steps' positions.
    places: [Place; 2 * WIDE_GROUP],
}

impl<'a, const IS_LOAN: bool> Lookahead<'a, IS_LOAN> {
    #[inline]
    pub fn new(batch: &'a Batch, steps: &'a [Step]) -> Self {
        let group_len = if batch.has_elements { WIDE_GROUP } else { KEY_GROUP };
        Self { batch, steps, group_len, places: [Place::NOWHERE; _] }
    }

    /// Precedes the step at `position`.
    #[inline(always)]
    pub fn advance(&mut self, cx: &mut Context, position: usize) {
        if position & (self.group_len - 1) == 0 {
            self.load(cx, position);
        }
        cx.likely_place = self.places[position % self.places.len()];
    }

    /// Before the group at `position` runs, asks for the buckets of the next but one, the entries of
    /// the next, and its own members and fields. At the start it makes up for the groups before those.
    #[inline(never)]
    fn load(&mut self, cx: &Context, position: usize) {
        let (steps, group_len) = (self.steps, self.group_len);
        let group = |distance: usize| {
            let start = if position == 0 { 0 } else { position + distance };
            let positions = start..steps.len().min(position + distance + group_len);
            positions.filter_map(|at| Some((at, &steps[at], Self::table(cx, &steps[at])?)))
        };
        for (_, step, table) in group(2 * group_len) {
            table.prefetch_bucket(step.hash);
        }
        for (at, step, table) in group(group_len) {
            self.places[at % self.places.len()] = table.prefetch_item(step.hash);
        }
        if self.batch.has_unhashed_keys {
            self.load_named_keys(cx, position);
        }
        if self.batch.has_elements {
            for pass in [Pass::Bucket, Pass::Item] {
                for (_, step, table) in group(0) {
                    if let Some((call, at)) = self.call_with_element(step)
                        && let Some(entry) = table.likely_item(step.hash)
                        && let Some(value) = entry.boxed_value()
                    {
                        let request = self.batch.request(&call.words);
                        request.get(at).into_iter().for_each(|it| value.prefetch(it, pass));
                        // A smaller collection is loaded whole, or nearly so.
                        if let Some(gap) = call.command.element_step
                            && at + gap < request.len()
                            && value.is_slow_to_free()
                        {
                            let others = (at + gap..request.len()).step_by(gap).take(MAX_ELEMENTS);
                            others.for_each(|at| value.prefetch(request.word(at), pass));
                        }
                    }
                }
            }
        }
    }

    /// Asks for the keys of this group's scripts and other commands that are not on one
    /// key, which planning has not hashed.
    #[inline(never)]
    fn load_named_keys(&self, cx: &Context, position: usize) {
        let mut upcoming = cx.upcoming();
        let mut left = MAX_NAMED_KEYS;
        let steps = self.steps[position..].iter().take(self.group_len);
        for step in steps.filter(|step| step.db == Step::NO_KEY && step.kind != StepKind::Loan) {
            let Action::Call(call) = &self.batch.ops[step.index as usize].action else { continue };
            let request = self.batch.request(&call.words);
            call.command.visit_keys(request, |position, _| {
                if left > 0 {
                    left -= 1;
                    upcoming.add(request.word(position));
                }
            });
        }
        upcoming.load_entries();
    }

    #[inline(always)]
    fn table<'c>(cx: &'c Context, step: &Step) -> Option<&'c Table<Entry>> {
        if step.db == Step::NO_KEY {
            return None;
        }
        let holder = if IS_LOAN { cx.rank(step.shard.into()) } else { 0 };
        Some(cx.shards().get(holder)?.databases().get(usize::from(step.db))?.entries())
    }

    /// An operation's call, and where that has the first member or field that it is likely to look up.
    #[inline]
    fn call_with_element(&self, step: &Step) -> Option<(&'a Call, usize)> {
        let action = &self.batch.ops[step.index as usize].action;
        let (Action::Call(call) | Action::Guarded(call, _)) = action else { return None };
        Some((call, call.command.element_at?))
    }
}

/// Runs a transaction's calls, each group after prefetching its keys.
pub(super) fn run_prefetched(
    cx: &mut Context,
    calls: &[Call],
    mut run: impl FnMut(&mut Context, &Call),
) {
    for group in calls.chunks(WIDE_GROUP) {
        if let [shard] = cx.shards() {
            let table = shard.databases()[cx.caller.db].entries();
            let hashes = group.iter().filter_map(|call| call.hash);
            hashes.clone().for_each(|hash| table.prefetch_bucket(hash));
            hashes.for_each(|hash| _ = table.prefetch_item(hash));
        }
        group.iter().for_each(|call| run(cx, call));
    }
}
