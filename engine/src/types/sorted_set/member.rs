//! A member and its score in one allocation, which the table and the tree both point to.
//!
//! ```text
//! | score f64 | owners u16 | length u16 | name |
//! | score f64 | owners u16 | 65535 | length u32 | name |
//! ```
//!
//! An `Arc<[u8]>` would take 12 bytes more here and 8 more in each owner.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering, fence};

use super::Element;
use crate::table::{Named, prefetch};

const LONG: u16 = u16::MAX;
/// With this many owners, a clone gets an allocation of its own. The rest of the count's range is
/// room for threads that clone at the same time.
const MAX_OWNERS: u16 = u16::MAX / 2;

#[repr(C)]
struct Header {
    score: [u8; 8],
    owners: AtomicU16,
    len: u16,
}

/// A counted pointer. What it points to changes only while it has one owner.
pub(super) struct Member(NonNull<Header>);

// SAFETY: as for `Arc`: the count is atomic, and all else is immutable while it is shared.
unsafe impl Send for Member {}
// SAFETY: see `Send`.
unsafe impl Sync for Member {}

fn name_offset(name_len: usize) -> usize {
    size_of::<Header>() + if name_len < LONG.into() { 0 } else { size_of::<u32>() }
}

fn layout(name_len: usize) -> Layout {
    Layout::from_size_align(name_offset(name_len) + name_len, align_of::<Header>())
        .expect("a member is under 4 GiB")
}

impl Member {
    pub fn new(name: &[u8], score: f64) -> Self {
        let long_len = u32::try_from(name.len()).expect("a member is under 4 GiB");
        let len = u16::try_from(long_len).unwrap_or(LONG);
        let layout = layout(name.len());
        // SAFETY: the layout is not empty, and has room for the header, for a long length if there
        // is one, and for the name at its offset.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            let header = start.cast::<Header>();
            header.write(Header { score: score.to_ne_bytes(), owners: AtomicU16::new(1), len });
            if len == LONG {
                header.add(1).cast::<u32>().write_unaligned(long_len);
            }
            let target = start.add(name_offset(name.len())).as_ptr();
            target.copy_from_nonoverlapping(name.as_ptr(), name.len());
            Self(header)
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: `new` wrote the header, which lives as long as any owner.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn score(&self) -> f64 {
        f64::from_ne_bytes(self.header().score)
    }

    #[inline]
    pub fn element(&self) -> Element<'_> {
        Element::new(self.name(), self.score())
    }

    /// Changes the score for this owner alone.
    pub fn set_score(&mut self, score: f64) {
        if self.header().owners.load(Ordering::Acquire) == 1 {
            // SAFETY: there is no other owner, and `self` is exclusive.
            unsafe { self.0.as_mut().score = score.to_ne_bytes() };
        } else {
            *self = Self::new(self.name(), score);
        }
    }

    /// Whether both point to one allocation. Reads neither.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    pub fn heap_bytes(&self) -> usize {
        layout(self.name().len()).size()
    }
}

impl Named for Member {
    #[inline]
    fn name(&self) -> &[u8] {
        // SAFETY: `new` wrote a long length after the header if the short one is `LONG`, and then
        // that many bytes.
        unsafe {
            let rest = self.0.add(1).cast::<u8>();
            let (start, len) = match self.header().len {
                LONG => (rest.add(size_of::<u32>()), rest.cast::<u32>().read_unaligned() as usize),
                len => (rest, len.into()),
            };
            std::slice::from_raw_parts(start.as_ptr(), len)
        }
    }

    #[inline]
    fn prefetch(&self) {
        prefetch(self.0.addr().get());
    }
}

impl Clone for Member {
    #[inline]
    fn clone(&self) -> Self {
        let owners = &self.header().owners;
        if owners.load(Ordering::Relaxed) >= MAX_OWNERS {
            return Self::new(self.name(), self.score());
        }
        owners.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for Member {
    #[inline]
    fn drop(&mut self) {
        if self.header().owners.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: this was the last owner, and `new` allocated with this layout.
            unsafe { alloc::dealloc(self.0.as_ptr().cast(), layout(self.name().len())) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_back_at_any_length() {
        for len in [0, 1, 65_534, 65_535, 70_000] {
            let name = vec![7; len];
            assert_eq!(Member::new(&name, 1.5).element(), Element::new(&name, 1.5));
        }
    }

    #[test]
    fn a_new_score_leaves_other_owners_alone() {
        let mut member = Member::new(b"m", 1.0);
        member.set_score(2.0);
        let clone = member.clone();
        member.set_score(3.0);
        assert_eq!((member.score(), clone.score()), (3.0, 2.0));
    }

    #[test]
    fn the_count_of_owners_does_not_overflow() {
        let member = Member::new(b"m", 1.0);
        let clones = vec![member.clone(); 70_000];
        assert!(clones[0].is(&member) && !clones[60_000].is(&member));
        assert!(clones.iter().all(|clone| clone.element() == member.element()));
    }
}
