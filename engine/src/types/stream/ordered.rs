//! A sorted map for keys that mostly arrive in rising order, as the ids of a stream do.
//!
//! ```text
//! | from 1 | from 65 | from 129 |      one array to bisect
//!      |        |          |
//!   1 … 64   65 … 128   129 … 140      leaves, which clones share
//! ```
//!
//! A B-tree splits a full leaf in half, so rising keys leave every leaf half empty. Here a key beyond
//! all others starts a new leaf. No leaf is empty, and its bound is above every key before it and above
//! none of its own.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Tests use few, so that small maps have many leaves.
const LEAF_LEN: usize = if cfg!(test) { 8 } else { 64 };

#[derive(Clone)]
struct Leaf<K, V> {
    bound: K,
    pairs: Arc<Vec<(K, V)>>,
}

impl<K: Copy + Ord, V> Leaf<K, V> {
    fn of(pairs: Vec<(K, V)>) -> Self {
        Self { bound: pairs[0].0, pairs: Arc::new(pairs) }
    }

    /// The index of `key`, or else where it belongs. Most keys are at an end.
    #[inline]
    fn search(&self, key: K) -> Result<usize, usize> {
        match &self.pairs[..] {
            [(first, _), ..] if *first == key => Ok(0),
            [.., (last, _)] if *last < key => Err(self.pairs.len()),
            pairs => pairs.binary_search_by(|pair| pair.0.cmp(&key)),
        }
    }
}

#[derive(Clone)]
pub(super) struct OrderedMap<K, V> {
    leaves: VecDeque<Leaf<K, V>>,
    len: usize,
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { leaves: VecDeque::new(), len: 0 }
    }
}

impl<K: Copy + Ord, V: Clone> OrderedMap<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Judges the leaves by the middle one.
    pub fn heap_bytes(&self) -> usize {
        let leaf_bytes = self.leaves.get(self.leaves.len() / 2).map_or(0, |leaf| {
            let counts = 2 * size_of::<usize>();
            counts + size_of::<Vec<(K, V)>>() + leaf.pairs.capacity() * size_of::<(K, V)>()
        });
        self.leaves.len() * leaf_bytes + self.leaves.capacity() * size_of::<Leaf<K, V>>()
    }

    /// The number of the leaf in which `key` is or belongs, and its place there.
    #[inline]
    fn locate(&self, key: K) -> Option<(usize, Result<usize, usize>)> {
        let number = match self.leaves.back()?.bound <= key {
            true => self.leaves.len() - 1,
            false => self.leaves.partition_point(|leaf| leaf.bound <= key).saturating_sub(1),
        };
        Some((number, self.leaves[number].search(key)))
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        let (number, index) = self.locate(key)?;
        Some(&self.leaves[number].pairs[index.ok()?].1)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.leaves.iter().flat_map(|leaf| leaf.pairs.iter()).map(|(key, value)| (*key, value))
    }

    /// The pairs within `keys`, which may be an empty range.
    pub fn range(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = (K, &V)> {
        let (number, Ok(index) | Err(index)) = self.locate(*keys.start()).unwrap_or((0, Ok(0)));
        let mut leaves = self.leaves.range(number..).map(|leaf| &leaf.pairs[..]);
        let first = leaves.next().map_or(&[][..], |pairs| &pairs[index..]);
        let pairs = first.iter().chain(leaves.flatten()).map(|(key, value)| (*key, value));
        pairs.take_while(move |(key, _)| key <= keys.end())
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let Some((number, place)) = self.locate(key) else {
            self.leaves.reserve_exact(1);
            self.leaves.push_back(Leaf::of(vec![(key, value)]));
            self.len = 1;
            return None;
        };
        let is_last = number == self.leaves.len() - 1;
        let leaf = &mut self.leaves[number];
        match place {
            Ok(index) => {
                return Some(std::mem::replace(
                    &mut Arc::make_mut(&mut leaf.pairs)[index].1,
                    value,
                ));
            }
            Err(LEAF_LEN) if is_last => self.leaves.push_back(Leaf::of(vec![(key, value)])),
            Err(_) if leaf.pairs.len() == LEAF_LEN => {
                let upper = Arc::make_mut(&mut leaf.pairs).split_off(LEAF_LEN / 2);
                self.leaves.insert(number + 1, Leaf::of(upper));
                return self.insert(key, value);
            }
            Err(index) => {
                leaf.bound = leaf.bound.min(key);
                let pairs = Arc::make_mut(&mut leaf.pairs);
                // Doubling from the length of a clone would pass the size of a leaf.
                pairs.reserve_exact((pairs.len() + 1).next_power_of_two() - pairs.len());
                pairs.insert(index, (key, value));
            }
        }
        self.len += 1;
        None
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let (number, index) = self.locate(key)?;
        let index = index.ok()?;
        let pairs = Arc::make_mut(&mut self.leaves[number].pairs);
        let (_, value) = pairs.remove(index);
        self.len -= 1;
        if pairs.len() < LEAF_LEN / 4 {
            self.absorb(number);
        }
        Some(value)
    }

    /// Drops a narrow leaf if it is empty, or merges it with a neighbour that has room. Otherwise a few
    /// entries that are never acknowledged would each keep a whole leaf.
    fn absorb(&mut self, number: usize) {
        let len = self.leaves[number].pairs.len();
        let has_room = |other: usize| {
            self.leaves.get(other).is_some_and(|leaf| leaf.pairs.len() + len <= LEAF_LEN / 4 * 3)
        };
        if len == 0 {
            self.leaves.remove(number);
        } else if number > 0 && has_room(number - 1) {
            self.merge_with_next(number - 1);
        } else if has_room(number + 1) {
            self.merge_with_next(number);
        }
        if self.leaves.capacity() > 4 * self.leaves.len() + 4 {
            self.leaves.shrink_to(2 * self.leaves.len());
        }
    }

    fn merge_with_next(&mut self, number: usize) {
        let next = self.leaves.remove(number + 1).expect("a leaf follows");
        let pairs = Arc::make_mut(&mut self.leaves[number].pairs);
        pairs.reserve_exact(next.pairs.len());
        pairs.extend(Arc::unwrap_or_clone(next.pairs));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn pairs(model: &BTreeMap<u32, u32>) -> impl DoubleEndedIterator<Item = (u32, &u32)> {
        model.iter().map(|(key, value)| (*key, value))
    }

    #[test]
    fn changes_match_a_map_and_leave_clones_alone() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut map = OrderedMap::default();
            let mut model = BTreeMap::new();
            let mut clone = (map.clone(), model.clone());
            for step in 0..1500 {
                let key = if rng.u8(..4) == 0 { step / 4 } else { rng.u32(..=step / 4) };
                let is_shrinking = step % 500 > 250;
                if rng.u8(..10) < if is_shrinking { 9 } else { 2 } {
                    assert_eq!(map.remove(key), model.remove(&key), "seed {seed}");
                } else {
                    assert_eq!(map.insert(key, step), model.insert(key, step), "seed {seed}");
                }
                let keys = rng.u32(..400)..=rng.u32(..400);
                let expected = pairs(&model).filter(|(key, _)| keys.contains(key));
                assert!(map.range(keys.clone()).eq(expected), "seed {seed}");
                assert_eq!(map.get(*keys.end()), model.get(keys.end()), "seed {seed}");
                assert_eq!(map.len(), model.len(), "seed {seed}");
                if step % 40 == 0 {
                    assert!(clone.0.iter().rev().eq(pairs(&clone.1).rev()), "seed {seed}");
                    clone = (map.clone(), model.clone());
                }
            }
        }
    }

    #[test]
    fn rising_keys_fill_their_leaves_and_stragglers_share_one() {
        let mut map = OrderedMap::default();
        (0..100 * LEAF_LEN).for_each(|key| _ = map.insert(key, ()));
        assert_eq!(map.leaves.len(), 100);
        (0..100 * LEAF_LEN).filter(|key| key % LEAF_LEN > 0).for_each(|key| _ = map.remove(key));
        assert!(map.leaves.len() <= 100 / (LEAF_LEN / 2), "{}", map.leaves.len());
    }
}
