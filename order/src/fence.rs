//! Fences: the one way in which output waits.
//!
//! A reply must not leave before what it shows is safe, but nothing else should wait with it. So
//! each slow thing, such as the log, has a *watermark* that only rises, and a batch is handed back
//! at once with a *fence*: the position that each watermark must reach. Its replies wait behind that
//! in their own connections, while later batches run.
//!
//! A slow thing that fails passes its positions all the same, with an error for those who ask.
//! Waiting for it to recover could hold clients for minutes.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Release};

use pinion_engine::ShardSet;

use super::sync::{AtomicU64, Mutex};

/// Older failures than this many are remembered as one, together with the successes between them.
const REMEMBERED_FAILURES: usize = 64;

/// Something that output can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The log has a record as safely as `appendfsync` asks.
    Logged,
    /// The cluster's configuration is on disk.
    Saved,
    /// Every copy that could succeed this master has logged a batch.
    Confirmed,
    /// No other master can have taken over before a time, in milliseconds.
    Leased,
}

impl Mark {
    pub const ALL: [Self; 4] = [Self::Logged, Self::Saved, Self::Confirmed, Self::Leased];
}

/// A position for each watermark. Positions start at 1, so the default waits for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fence([u64; Mark::ALL.len()]);

impl Fence {
    pub const NONE: Self = Self([0; _]);

    /// A fence that is never passed.
    pub const NEVER: Self = Self([u64::MAX; _]);

    #[inline]
    pub fn position(self, mark: Mark) -> u64 {
        self.0[mark as usize]
    }

    /// The fence that also waits for `mark` to reach `position`.
    #[inline]
    #[must_use]
    pub fn with(mut self, mark: Mark, position: u64) -> Self {
        self.0[mark as usize] = self.position(mark).max(position);
        self
    }

    /// The part of this fence that waits for `marks`.
    #[inline]
    #[must_use]
    pub fn only<const N: usize>(self, marks: [Mark; N]) -> Self {
        marks.into_iter().fold(Self::NONE, |part, mark| part.with(mark, self.position(mark)))
    }

    /// The fence that waits for both.
    #[inline]
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|mark| self.0[mark].max(other.0[mark])))
    }

    /// Whether passing this fence means having passed `other`.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.and(other) == self
    }
}

struct Watch<E> {
    /// The cores to tell when a watermark next rises.
    cores: ShardSet,
    failures: [Vec<(RangeInclusive<u64>, E)>; Mark::ALL.len()],
}

/// How far each [`Mark`] has got. `E` says why positions failed.
pub struct Watermarks<E> {
    reached: [AtomicU64; Mark::ALL.len()],
    /// The highest position of each that has failed, which spares most who ask the lock.
    failed: [AtomicU64; Mark::ALL.len()],
    watch: Mutex<Watch<E>>,
}

impl<E> Default for Watermarks<E> {
    fn default() -> Self {
        Self {
            reached: std::array::from_fn(|_| AtomicU64::new(0)),
            failed: std::array::from_fn(|_| AtomicU64::new(0)),
            watch: Mutex::new(Watch { cores: ShardSet::EMPTY, failures: Default::default() }),
        }
    }
}

impl<E: Clone> Watermarks<E> {
    /// The furthest fence that has been passed.
    #[inline]
    pub fn reached(&self) -> Fence {
        Fence(std::array::from_fn(|mark| self.reached[mark].load(Acquire)))
    }

    #[inline]
    pub fn position(&self, mark: Mark) -> u64 {
        self.reached[mark as usize].load(Acquire)
    }

    /// Has `core` named by the next [`Self::advance`]. Returns false, and does not, if there has
    /// been one since the core looked and saw `seen`.
    #[must_use]
    pub fn watch(&self, core: usize, seen: Fence) -> bool {
        // `advance` stores under this lock, so it comes wholly before the look or after the entry.
        let mut watch = self.watch.lock();
        let is_current = self.reached() == seen;
        if is_current {
            watch.cores.insert(core);
        }
        is_current
    }

    /// Raises a watermark, unless it is that high already. With a `failure`, the positions that it
    /// newly passes have failed. Returns the cores that must be told.
    #[must_use]
    pub fn advance(&self, mark: Mark, position: u64, failure: Option<E>) -> ShardSet {
        let mut watch = self.watch.lock();
        let earlier = self.reached[mark as usize].load(Acquire);
        if position <= earlier {
            return ShardSet::EMPTY;
        }
        if let Some(failure) = failure {
            self.failed[mark as usize].store(position, Release);
            let failures = &mut watch.failures[mark as usize];
            failures.push((earlier + 1..=position, failure));
            if failures.len() > REMEMBERED_FAILURES {
                let (oldest, _) = failures.remove(0);
                failures[0].0 = *oldest.start()..=*failures[0].0.end();
            }
        }
        self.reached[mark as usize].store(position, Release);
        std::mem::take(&mut watch.cores)
    }

    /// Why a position that has been passed failed, if it did.
    #[inline]
    pub fn failure(&self, mark: Mark, position: u64) -> Option<E> {
        if position == 0 || position > self.failed[mark as usize].load(Acquire) {
            return None;
        }
        let watch = self.watch.lock();
        let failures = watch.failures[mark as usize].iter().rev();
        let mut recent = failures.take_while(|(positions, _)| *positions.end() >= position);
        recent.find(|(positions, _)| positions.contains(&position)).map(|(_, why)| why.clone())
    }
}
