//! Random picks from a collection, and estimates of its size.

use std::hash::Hash;

use ahash::AHashSet;
use fastrand::Rng;
use smallvec::SmallVec;

use crate::commands::support::Picks;
use crate::table::{Named, SharedTable};
use crate::types::Blob;

/// The sum of `len` sizes, judged by the first `samples` of them or, with zero, by all.
pub fn estimate_sum(sizes: impl Iterator<Item = usize>, len: usize, samples: usize) -> usize {
    let taken = if samples == 0 { len } else { samples.min(len) };
    let sum: usize = sizes.take(taken).sum();
    (sum as u128 * len as u128 / taken.max(1) as u128) as usize
}

/// The bytes of a table and its items; see [`estimate_sum`].
pub fn table_bytes(table: &SharedTable<Blob>, samples: usize) -> usize {
    table.overhead_bytes() + estimate_sum(table.iter().map(Blob::heap_bytes), table.len(), samples)
}

/// Picks indexes below `len`, which is not zero.
pub fn pick_indexes(len: usize, picks: Picks, rng: &mut Rng, visit: impl FnMut(usize)) {
    pick(len, 0..len, |rng| rng.usize(..len), |&index| index, picks, rng, visit);
}

/// Picks from `len` items that can only be walked, and are few.
pub fn pick_walking<T: Copy>(
    len: usize,
    mut items: impl Iterator<Item = T>,
    picks: Picks,
    rng: &mut Rng,
    mut visit: impl FnMut(T),
) {
    if let Picks::Distinct(1) | Picks::Repeated(1) = picks {
        return items.nth(rng.usize(..len)).into_iter().for_each(visit);
    }
    let items: Vec<T> = items.collect();
    pick_indexes(len, picks, rng, |index| visit(items[index]));
}

/// Picks from a table that is not empty.
pub fn pick_blobs<'a, T: Named + Clone>(
    table: &'a SharedTable<T>,
    picks: Picks,
    rng: &mut Rng,
    visit: impl FnMut(&'a T),
) {
    let draw = |rng: &mut Rng| draw_item(table, rng);
    pick(table.len(), table.iter(), draw, |&blob| std::ptr::from_ref(blob), picks, rng, visit);
}

/// A random item of a table that is not empty. It starts to load.
#[inline]
pub(super) fn draw_item<'a, T: Named + Clone>(table: &'a SharedTable<T>, rng: &mut Rng) -> &'a T {
    let item = table.at(table.random(rng).expect("the table is not empty"));
    item.prefetch();
    item
}

/// Draws several items before it visits the first, so that their cache misses overlap.
fn visit_in_groups<T>(mut draws: impl Iterator<Item = T>, mut visit: impl FnMut(T)) {
    const GROUP: usize = 16;
    let mut group = SmallVec::<[T; GROUP]>::new();
    loop {
        group.extend(draws.by_ref().take(GROUP));
        if group.is_empty() {
            return;
        }
        group.drain(..).for_each(&mut visit);
    }
}

/// Every choice is equally likely, and the time is in proportion to the number of picks.
pub(super) fn pick<T, Identity: Eq + Hash>(
    len: usize,
    all: impl Iterator<Item = T>,
    draw: impl Fn(&mut Rng) -> T,
    identify: impl Fn(&T) -> Identity,
    picks: Picks,
    rng: &mut Rng,
    mut visit: impl FnMut(T),
) {
    match picks {
        Picks::Distinct(1) => visit(draw(rng)),
        Picks::Repeated(count) => visit_in_groups((0..count).map(|_| draw(rng)), visit),
        Picks::Distinct(count) if count < len / 8 => {
            let mut seen = AHashSet::with_capacity(count);
            let draws = std::iter::repeat_with(|| draw(rng));
            visit_in_groups(draws.filter(|item| seen.insert(identify(item))).take(count), visit);
        }
        Picks::Distinct(mut wanted) => {
            for (item, remaining) in all.zip((1..=len).rev()) {
                if rng.usize(..remaining) < wanted {
                    wanted -= 1;
                    visit(item);
                }
            }
        }
    }
}
