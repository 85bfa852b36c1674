//! An element of a large collection: a name and a payload behind one thin pointer.
//!
//! ```text
//! | name length u8 | payload length u8 | name | payload |
//! | 255 | 255 | name length u32 | payload length u32 | name | payload |
//! ```
//!
//! The first write to a table that a snapshot or a copy shares clones some thousands of blobs. A long
//! blob is therefore counted, and its clone takes no copy. A short one is not, to save the counters.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::table::{Named, prefetch};

const LONG: u8 = u8::MAX;
const SHORT_HEADER_LEN: usize = 2;
const LONG_HEADER_LEN: usize = 10;

/// The pointer is a leaked `Box<[u8]>` or, with a long header, `Arc<[u8]>`. Its length follows from
/// the header. Like the owners in `buffer`, it has no alignment.
#[repr(C, packed)]
pub struct Blob(NonNull<u8>);

// SAFETY: a blob owns its bytes as the box or the `Arc` did.
unsafe impl Send for Blob {}
// SAFETY: `&Blob` gives only shared access to them.
unsafe impl Sync for Blob {}

impl Blob {
    /// The payload is the concatenation of `payload`.
    pub fn new(name: &[u8], payload: &[&[u8]]) -> Self {
        let lengths = [name.len(), payload.iter().map(|part| part.len()).sum()];
        if lengths.iter().any(|&len| len >= LONG.into()) {
            return Self::long(name, payload, lengths);
        }
        let mut bytes = Vec::with_capacity(SHORT_HEADER_LEN + lengths[0] + lengths[1]);
        bytes.extend(lengths.map(|len| len as u8));
        bytes.extend_from_slice(name);
        payload.iter().for_each(|part| bytes.extend_from_slice(part));
        Self(NonNull::from(Box::leak(bytes.into_boxed_slice())).cast())
    }

    fn long(name: &[u8], payload: &[&[u8]], lengths: [usize; 2]) -> Self {
        let mut bytes = Arc::new_uninit_slice(LONG_HEADER_LEN + lengths[0] + lengths[1]);
        let mut unfilled = Arc::get_mut(&mut bytes).expect("it is new");
        let lengths = lengths.map(|len| u32::try_from(len).expect("an element is under 4 GiB"));
        let lengths = lengths.map(u32::to_ne_bytes);
        for part in [&[LONG; 2], lengths.as_flattened(), name].iter().chain(payload) {
            let place = unfilled.split_off_mut(..part.len()).expect("the lengths are the parts'");
            place.write_copy_of_slice(part);
        }
        assert!(unfilled.is_empty());
        // SAFETY: the parts have filled every byte.
        let bytes: Arc<[u8]> = unsafe { bytes.assume_init() };
        Self(NonNull::new(Arc::into_raw(bytes).cast_mut()).expect("an `Arc` is not null").cast())
    }

    #[inline]
    fn raw(&self) -> *mut [u8] {
        let (header, name, payload) = self.lengths();
        std::ptr::slice_from_raw_parts_mut(self.0.as_ptr(), header + name + payload)
    }

    /// The counted pointer that a long blob is. Dropping it would give up the blob's share.
    #[inline]
    fn counted(&self) -> Option<ManuallyDrop<Arc<[u8]>>> {
        let is_long = self.lengths().0 == LONG_HEADER_LEN;
        // SAFETY: a blob with a long header came from `Arc::into_raw`, with this length.
        is_long.then(|| ManuallyDrop::new(unsafe { Arc::from_raw(self.raw()) }))
    }

    /// The lengths of the header, the name and the payload.
    #[inline]
    fn lengths(&self) -> (usize, usize, usize) {
        // SAFETY: every blob starts with two bytes, and a long header follows if the first is `LONG`.
        unsafe {
            match self.0.cast::<[u8; 2]>().read() {
                [LONG, _] => {
                    let [name, payload] = self.0.add(2).cast::<[u32; 2]>().read_unaligned();
                    (LONG_HEADER_LEN, name as usize, payload as usize)
                }
                [name, payload] => (SHORT_HEADER_LEN, name.into(), payload.into()),
            }
        }
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        let (header, name, _) = self.lengths();
        // SAFETY: the name follows the header inside the allocation.
        unsafe { std::slice::from_raw_parts(self.0.add(header).as_ptr(), name) }
    }

    #[inline]
    pub fn payload(&self) -> &[u8] {
        let (header, name, payload) = self.lengths();
        // SAFETY: the payload follows the name inside the allocation.
        unsafe { std::slice::from_raw_parts(self.0.add(header + name).as_ptr(), payload) }
    }

    /// The payload, unless a clone shares it.
    #[inline]
    pub fn payload_mut(&mut self) -> Option<&mut [u8]> {
        if let Some(mut counted) = self.counted() {
            Arc::get_mut(&mut counted)?;
        }
        let (header, name, payload) = self.lengths();
        // SAFETY: as in `payload`. `self` is exclusive, and the only owner.
        Some(unsafe { std::slice::from_raw_parts_mut(self.0.add(header + name).as_ptr(), payload) })
    }

    pub fn heap_bytes(&self) -> usize {
        self.raw().len() + self.counted().map_or(0, |_| 2 * size_of::<usize>())
    }
}

impl Named for Blob {
    #[inline]
    fn name(&self) -> &[u8] {
        self.name()
    }

    #[inline]
    fn prefetch(&self) {
        prefetch(self.0.addr().get());
    }
}

impl Clone for Blob {
    fn clone(&self) -> Self {
        let Some(counted) = self.counted() else {
            return Self::new(self.name(), &[self.payload()]);
        };
        // This share now belongs to the new blob.
        std::mem::forget(Arc::clone(&counted));
        Self(self.0)
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        match self.counted() {
            Some(counted) => drop(ManuallyDrop::into_inner(counted)),
            // SAFETY: this is the box that `new` leaked, with the length that it had.
            None => drop(unsafe { Box::from_raw(self.raw()) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_payload_cannot_be_changed() {
        let mut blob = Blob::new(b"name", &[&[1; 300]]);
        let clone = blob.clone();
        assert!(blob.payload_mut().is_none());
        drop(clone);
        assert_eq!(blob.payload_mut().as_deref(), Some(&[1; 300][..]));
    }

    #[test]
    fn both_parts_come_back_at_any_length() {
        for (name_len, payload_len) in [(0, 0), (254, 254), (255, 1), (1, 255), (70_000, 70_000)] {
            let (name, payload) = (vec![1; name_len], vec![2; payload_len]);
            let blob =
                Blob::new(&name, &[&payload[..payload_len / 2], &payload[payload_len / 2..]])
                    .clone();
            assert_eq!((blob.name(), blob.payload()), (&name[..], &payload[..]));
        }
    }
}
