//! Loading what a part's operations will read, before they run.

use pinion_engine::table::Pass;
use pinion_engine::{Context, Shard};

use crate::runtime::batch::{Action, Batch, Call, Step};

/// Keys are prefetched in groups, so that their misses in the TLB overlap too. A larger group has
/// more misses than the processor can follow, and it stops with no work to do meanwhile.
const KEY_GROUP: usize = 4;
/// For look-ups that run right after they are prefetched, and so have no work to overlap with.
const WIDE_GROUP: usize = 16;

impl Batch {
    /// How many steps [`Self::prefetch`] serves at a time: a power of two.
    #[inline]
    pub(super) fn prefetch_group(&self) -> usize {
        if self.has_elements { WIDE_GROUP } else { KEY_GROUP }
    }

    /// Before the first group of `steps` runs, asks for the buckets of the third, the entries of the
    /// second, and the members and fields of the first. At the start of a part it makes up for the
    /// groups before those.
    pub(super) fn prefetch(&self, shard: &Shard, steps: &[Step], is_start: bool) {
        let width = self.prefetch_group();
        let lookups = |group: usize| {
            let first = if is_start { 0 } else { group * width };
            let steps = steps.get(first..steps.len().min((group + 1) * width));
            steps
                .unwrap_or_default()
                .iter()
                .filter_map(|step| Some((shard.databases().get(step.db as usize)?.entries(), step)))
        };
        for (table, step) in lookups(2) {
            table.prefetch_bucket(step.hash);
        }
        for (table, step) in lookups(1) {
            table.prefetch_item(step.hash);
        }
        if self.has_elements && steps.len() > 1 {
            for pass in [Pass::Bucket, Pass::Item] {
                for (table, step) in lookups(0) {
                    if let Some(element) = self.element(step)
                        && let Some(entry) = table.likely_item(step.hash)
                        && let Some(value) = entry.boxed_value()
                    {
                        value.prefetch(element, pass);
                    }
                }
            }
        }
    }

    /// The member or field that an operation is likely to look up.
    #[inline]
    fn element(&self, step: &Step) -> Option<&[u8]> {
        let (Action::Call(call) | Action::Guarded(call, _)) = &self.ops[step.op as usize].action
        else {
            return None;
        };
        self.request(&call.words).get(call.command.element_at?)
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
            hashes.for_each(|hash| table.prefetch_item(hash));
        }
        group.iter().for_each(|call| run(cx, call));
    }
}
