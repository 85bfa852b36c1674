//! Owners of memory that are small enough for a [`super::Value`].
//!
//! Every collection's key holds a `Value`, so each byte of that is paid for millions of times. It has
//! 16: one for the type and 15 for the collection, which needs some of them to name its form. A
//! `Box<[u8]>` takes 16 alone, and any aligned pointer pads what stands beside it to eight. These two
//! owners have no alignment, so enums and structs of them are as long as their parts.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use crate::table::prefetch;

/// A `Box<[u8]>` of under 4 GiB, in 12 bytes. It has no spare room of its own: the allocator's size
/// classes give it that, and make most changes of length happen in place.
#[repr(C, packed)]
pub struct Buffer {
    len: u32,
    start: NonNull<u8>,
}

// SAFETY: a buffer owns its bytes as the box did.
unsafe impl Send for Buffer {}
// SAFETY: `&Buffer` gives only shared access to them.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Starts loading the first cache lines. The processor follows a walk from there by itself.
    #[inline]
    pub fn prefetch(&self) {
        self.chunks(64).take(4).for_each(|line| prefetch(line.as_ptr().addr()));
    }

    /// Replaces the bytes in `old` with `len` others, and returns those for the caller to fill.
    #[inline]
    pub fn splice(&mut self, old: Range<usize>, len: usize) -> &mut [u8] {
        let new = old.start..old.start + len;
        if new.end != old.end {
            self.move_tail(old.end, new.end);
        }
        &mut self[new]
    }

    /// Moves the bytes from offset `from` on to offset `to`, and ends with them.
    fn move_tail(&mut self, from: usize, to: usize) {
        let old_len = self.len();
        let new_len = old_len - from + to;
        let mut bytes = std::mem::take(self).into_box().into_vec();
        if new_len > old_len {
            bytes.reserve_exact(new_len - old_len);
            bytes.resize(new_len, 0);
        }
        bytes.copy_within(from..old_len, to);
        bytes.truncate(new_len);
        *self = bytes.into_boxed_slice().into();
    }

    #[inline]
    fn raw(&self) -> *mut [u8] {
        NonNull::slice_from_raw_parts(self.start, self.len as usize).as_ptr()
    }

    #[inline]
    fn into_box(self) -> Box<[u8]> {
        // SAFETY: this is the box that was leaked, and the buffer will not free it as well.
        unsafe { Box::from_raw(ManuallyDrop::new(self).raw()) }
    }
}

impl From<Box<[u8]>> for Buffer {
    #[inline]
    fn from(bytes: Box<[u8]>) -> Self {
        let len = u32::try_from(bytes.len()).expect("a buffer is under 4 GiB");
        Self { len, start: NonNull::from(Box::leak(bytes)).cast() }
    }
}

impl From<&[u8]> for Buffer {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Box::<[u8]>::from(bytes).into()
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Box::<[u8]>::default().into()
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the buffer owns these bytes, which are initialised.
        unsafe { &*self.raw() }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is exclusive.
        unsafe { &mut *self.raw() }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the box that was leaked, with the length that it had.
        drop(unsafe { Box::from_raw(self.raw()) });
    }
}

/// A `Box<T>` with no alignment.
#[repr(C, packed)]
pub struct Boxed<T>(NonNull<T>, PhantomData<T>);

// SAFETY: it owns its value as the box did.
unsafe impl<T: Send> Send for Boxed<T> {}
// SAFETY: `&Boxed` gives only shared access to it.
unsafe impl<T: Sync> Sync for Boxed<T> {}

impl<T> Boxed<T> {
    pub fn new(value: T) -> Self {
        Self(Box::leak(Box::new(value)).into(), PhantomData)
    }
}

impl<T: Clone> Clone for Boxed<T> {
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it owns the value.
        unsafe { &*self.0.as_ptr() }
    }
}

impl<T> DerefMut for Boxed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it owns the value, and `self` is exclusive.
        unsafe { &mut *self.0.as_ptr() }
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: this is the box that `new` leaked.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splices_match_a_vector_and_leave_clones_alone() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut buffer = Buffer::default();
            let mut model = Vec::new();
            for step in 0..50 {
                let before = (buffer.clone(), model.clone());
                let start = rng.usize(..=model.len());
                let old = start..rng.usize(start..=model.len());
                let len = rng.choice([0, 1, old.len(), 300]).unwrap();
                buffer.splice(old.clone(), len).fill(step);
                model.splice(old, vec![step; len]);
                assert!(*buffer == *model && *before.0 == *before.1, "seed {seed}");
            }
        }
    }

    #[test]
    fn both_free_what_they_own() {
        let used = allocation_counter::measure(|| {
            let mut boxed = Boxed::new(Buffer::from(&b"bytes"[..]));
            let clone = boxed.clone();
            boxed.splice(0..5, 0);
            assert_eq!((&boxed[..], &clone[..]), (&b""[..], &b"bytes"[..]));
        });
        assert_eq!((used.count_current, used.bytes_current), (0, 0));
    }
}
