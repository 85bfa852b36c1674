//! A HyperLogLog as a string, in Redis's format.
//!
//! ```text
//! | "HYLL" | 0 dense, 1 sparse | 3 unused | cached estimate, u64 LE, stale if its top bit is set | body |
//! ```
//!
//! A client can write any bytes there, so nothing in them is trusted.

use std::ops::Range;

use super::registers::{Histogram, Observation, REGISTER_COUNT, Registers};
use super::sparse::{Boundary, Plan, Run};
use super::{dense, sparse};
use crate::Error;
use crate::types::{CHUNK_LEN, Text, TextRef};

const MAGIC: &[u8] = b"HYLL";
const ENCODING_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE: Range<usize> = 8..16;
const STALE: u8 = 0x80;
const HEADER_LEN: usize = 16;

/// A string with a valid header. A sparse body is checked only as it is read.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    /// A body that goes on past the string's head has too many registers within the head already.
    pub fn new(text: TextRef<'a>) -> Result<Self, Error> {
        let bytes = text.head();
        let valid = bytes.starts_with(MAGIC)
            && match bytes.get(ENCODING_AT) {
                Some(&DENSE) => bytes.len() == HEADER_LEN + dense::LEN,
                Some(&SPARSE) => bytes.len() >= HEADER_LEN,
                _ => false,
            };
        let invalid = Error::fixed("WRONGTYPE Key is not a valid HyperLogLog string value.");
        valid.then_some(Self(bytes)).ok_or(invalid)
    }

    pub fn is_dense(self) -> bool {
        self.0[ENCODING_AT] == DENSE
    }

    pub fn body(self) -> &'a [u8] {
        &self.0[HEADER_LEN..]
    }

    pub fn cached_estimate(self) -> Option<i64> {
        let cached = i64::from_le_bytes(self.0[CACHE].try_into().expect("eight bytes"));
        (cached >= 0).then_some(cached)
    }

    pub fn estimate(self) -> Result<i64, Error> {
        if self.is_dense() {
            return Ok(Histogram::of(&self.registers()?).estimate());
        }
        let mut histogram = Histogram::EMPTY;
        sparse::visit_runs(self.body(), |indexes, rank| histogram.add(rank, indexes.len()))?;
        Ok(histogram.estimate())
    }

    pub fn registers(self) -> Result<Registers, Error> {
        let mut registers = [0; REGISTER_COUNT];
        self.merge_into(&mut registers).map(|()| registers)
    }

    /// Raises each of `registers` to its rank here.
    pub fn merge_into(self, registers: &mut Registers) -> Result<(), Error> {
        if self.is_dense() {
            dense::merge_into(self.body(), registers);
            return Ok(());
        }
        sparse::visit_runs(self.body(), |indexes, rank| {
            if rank > 0 {
                registers[indexes].iter_mut().for_each(|register| *register = rank.max(*register));
            }
        })
    }
}

/// A sketch that can be changed. A change that fails leaves it as it was.
pub struct SketchMut<'a>(&'a mut Text);

impl<'a> SketchMut<'a> {
    /// An empty string becomes a sketch of no elements.
    pub fn new(text: &'a mut Text) -> Result<Self, Error> {
        if text.is_empty() {
            let mut bytes = [MAGIC, &[SPARSE]].concat();
            bytes.resize(HEADER_LEN, 0);
            bytes.extend(Run::ALL_ZEROS.encode());
            *text = bytes[..].into();
        }
        if Sketch::new(text.view())?.0.len() < text.len() {
            return Err(sparse::CORRUPT);
        }
        Ok(Self(text))
    }

    fn bytes_mut(&mut self) -> &mut Vec<u8> {
        self.0.short_mut().expect("a sketch is shorter than a chunk")
    }

    pub fn view(&self) -> Sketch<'_> {
        Sketch(self.0.view().head())
    }

    pub fn cache_estimate(&mut self, estimate: i64) {
        self.bytes_mut()[CACHE].copy_from_slice(&estimate.to_le_bytes());
    }

    pub fn mark_stale(&mut self) {
        self.bytes_mut()[CACHE.end - 1] |= STALE;
    }

    /// Returns whether it was sparse.
    pub fn make_dense(&mut self) -> Result<bool, Error> {
        let was_sparse = !self.view().is_dense();
        if was_sparse {
            self.fill_dense(&self.view().registers()?);
        }
        Ok(was_sparse)
    }

    /// Replaces the body, and keeps the cached estimate.
    pub fn fill_dense(&mut self, registers: &Registers) {
        let bytes = self.bytes_mut();
        bytes.reserve_exact((HEADER_LEN + dense::LEN).saturating_sub(bytes.len()));
        bytes.resize(HEADER_LEN + dense::LEN, 0);
        bytes[ENCODING_AT] = DENSE;
        dense::encode(registers, &mut bytes[HEADER_LEN..]);
    }

    /// Returns how often a register rose. A sparse sketch turns dense rather than grow beyond
    /// `sparse_max_len`.
    pub fn record_all(
        &mut self,
        observations: impl IntoIterator<Item = Observation>,
        sparse_max_len: usize,
    ) -> Result<usize, Error> {
        // Only a sparse body can prove corrupt midway. The clone shares its bytes until a change.
        let mut observations = observations.into_iter();
        let has_several = observations.size_hint().1.is_none_or(|most| most > 1);
        let original = (has_several && !self.view().is_dense()).then(|| self.0.clone());
        // Those of PFMERGE come in order, so each search starts where the last one ended.
        let mut hint = Boundary::default();
        let outcome = observations.try_fold(0, |raised, observation| {
            Ok(raised + usize::from(self.record(observation, sparse_max_len, &mut hint)?))
        });
        match (&outcome, original) {
            (Ok(1..), _) => self.mark_stale(),
            (Err(_), Some(original)) => *self.0 = original,
            _ => {}
        }
        outcome
    }

    #[inline]
    fn record(
        &mut self,
        observation: Observation,
        sparse_max_len: usize,
        hint: &mut Boundary,
    ) -> Result<bool, Error> {
        if !self.view().is_dense() {
            match sparse::plan(self.view().body(), observation, *hint)? {
                Plan::Nothing => return Ok(false),
                Plan::Split(split)
                    if split.growth()
                        <= sparse_max_len.min(CHUNK_LEN).saturating_sub(self.0.len()) =>
                {
                    split.apply(self.bytes_mut(), HEADER_LEN);
                    *hint = split.previous;
                    return Ok(true);
                }
                Plan::Split(_) | Plan::MakeDense => _ = self.make_dense()?,
            }
        }
        let rises = dense::get(self.view().body(), observation.index) < observation.rank;
        if rises {
            dense::set(&mut self.bytes_mut()[HEADER_LEN..], observation);
        }
        Ok(rises)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Observations so close together that runs are split and joined all the time.
    fn crowded(rng: &mut fastrand::Rng) -> Vec<Observation> {
        let first = rng.choice([0, 5000, REGISTER_COUNT - 80]).unwrap();
        let max_rank = rng.choice([2, 4, 33]).unwrap();
        let observation =
            |_| Observation { index: first + rng.usize(..80), rank: rng.u8(1..=max_rank) };
        (0..150).map(observation).collect()
    }

    #[test]
    fn each_register_keeps_its_highest_rank() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut text, mut model) = (Text::default(), [0; REGISTER_COUNT]);
            let (mut sketch, sparse_max_len) =
                (SketchMut::new(&mut text).unwrap(), rng.usize(..200));
            for observation @ Observation { index, rank } in crowded(&mut rng) {
                let raised = sketch.record_all([observation], sparse_max_len);
                assert_eq!(raised, Ok((rank > model[index]).into()), "seed {seed}");
                model[index] = rank.max(model[index]);
            }
            assert!(sketch.view().registers() == Ok(model), "seed {seed}");
            assert_eq!(
                sketch.view().estimate(),
                Ok(Histogram::of(&model).estimate()),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn recording_together_gives_the_bytes_of_recording_one_by_one() {
        for seed in 0..50 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut observations = [crowded(rng), crowded(rng)].concat();
            observations[150..].sort_by_key(|observation| observation.index);
            let [mut together, mut apart] = [Text::default(), Text::default()];
            SketchMut::new(&mut together).unwrap().record_all(observations.clone(), 3000).unwrap();
            for observation in observations {
                SketchMut::new(&mut apart).unwrap().record_all([observation], 3000).unwrap();
            }
            assert_eq!(together.view().head(), apart.view().head(), "seed {seed}");
        }
    }

    #[test]
    fn a_damaged_sketch_is_refused_and_left_alone() {
        let mut refusals = 0;
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut bytes = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0".to_vec();
            bytes.extend((0..rng.usize(..8)).map(|_| rng.u8(..)));
            let mut text = Text::from(&bytes[..]);
            if SketchMut::new(&mut text).unwrap().record_all(crowded(&mut rng), 60).is_err() {
                assert_eq!(text.view().head(), bytes, "seed {seed}");
                assert!(Sketch(text.view().head()).estimate().is_err(), "seed {seed}");
                refusals += 1;
            }
        }
        assert!(refusals > 100);
    }
}
