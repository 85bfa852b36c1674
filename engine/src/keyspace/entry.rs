//! A key and its value, in one allocation.
//!
//! ```text
//! short string   | header 8 | deadline 8, if any | name | text |
//! anything else  | header 8 | deadline 8, if any | Value | name |
//! ```

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use super::Recency;
use crate::table::{Named, prefetch};
use crate::types::{Kind, Object, Text, TextRef, Value};

const HAS_DEADLINE: u32 = 1;
const HAS_VALUE: u32 = 1 << 1;
const SNAPSHOT_MARK: u32 = 1 << 2;
const RECENCY_SHIFT: u32 = u32::BITS - Recency::BITS;
const ALIGN: usize = 8;
/// A longer string is a [`Text`], to which a reply can refer instead of copying it.
const MAX_INLINE_TEXT_LEN: usize = (16 << 10) - 1;
/// A string that is changed in place stays in its entry up to this length. Copying it out and back
/// costs less than the two cache misses and the 56 bytes of a [`Text`].
const MAX_EDITED_INLINE_LEN: usize = 512;
/// In the lengths, above the text's: the text has been changed in place.
const IS_EDITED: u32 = 1 << 31;
const _: () = assert!(1 << RECENCY_SHIFT > SNAPSHOT_MARK);
const _: () = assert!(align_of::<Value>() <= ALIGN && size_of::<Header>() == ALIGN);

#[repr(C, align(8))]
#[derive(Clone, Copy)]
struct Header {
    /// Three flags under the [`Recency`].
    bits: u32,
    /// With a `Value`, the name's length. Otherwise the text's length above the name's, 16 bits each.
    lengths: u32,
}

impl Header {
    #[inline]
    fn has(self, flag: u32) -> bool {
        self.bits & flag != 0
    }

    #[inline]
    fn value_offset(self) -> usize {
        size_of::<Self>() + if self.has(HAS_DEADLINE) { size_of::<i64>() } else { 0 }
    }

    /// The name's offset and length, and the length of the text after it.
    #[inline]
    fn extent(self) -> (usize, usize, usize) {
        let lengths = self.lengths as usize;
        if self.has(HAS_VALUE) {
            (self.value_offset() + size_of::<Value>(), lengths, 0)
        } else {
            (self.value_offset(), lengths & 0xffff, lengths >> 16 & MAX_INLINE_TEXT_LEN)
        }
    }

    #[inline]
    fn layout(self) -> Layout {
        let (offset, name_len, text_len) = self.extent();
        let size = (offset + name_len + text_len).next_multiple_of(ALIGN);
        Layout::from_size_align(size, ALIGN).expect("an entry is under 4 GiB")
    }
}

/// A view of a value in which every string looks alike.
#[derive(Clone, Copy)]
pub enum ValueRef<'a> {
    Text(TextRef<'a>),
    /// Never [`Value::Text`].
    Other(&'a Value),
}

/// A name, a value, a deadline if there is one, and a record of use.
///
/// The pointer owns an allocation of `header.layout()`, in which every field that the header
/// declares is initialised.
pub struct Entry(NonNull<Header>);

// SAFETY: an entry owns its allocation alone, and a `Value` is `Send`.
unsafe impl Send for Entry where Value: Send {}
// SAFETY: `&Entry` gives only shared access, and a `Value` is `Sync`.
unsafe impl Sync for Entry where Value: Sync {}

impl Entry {
    /// An entry that holds a string.
    #[inline]
    pub fn text(name: &[u8], text: &[u8], deadline_ms: Option<i64>) -> Self {
        match Self::inline_lengths(name.len(), text.len()) {
            Some(lengths) => Self::allocate(lengths, deadline_ms, None, name, text),
            None => Self::new(name, Text::from(text).into(), deadline_ms),
        }
    }

    pub fn new(name: &[u8], value: Value, deadline_ms: Option<i64>) -> Self {
        let lengths = u32::try_from(name.len()).expect("a name is under 4 GiB");
        Self::allocate(lengths, deadline_ms, Some(value), name, &[])
    }

    #[inline]
    fn inline_lengths(name_len: usize, text_len: usize) -> Option<u32> {
        (name_len <= 0xffff && text_len <= MAX_INLINE_TEXT_LEN)
            .then_some((text_len << 16 | name_len) as u32)
    }

    #[inline]
    fn allocate(
        lengths: u32,
        deadline_ms: Option<i64>,
        value: Option<Value>,
        name: &[u8],
        text: &[u8],
    ) -> Self {
        let flag = |present: bool, flag: u32| if present { flag } else { 0 };
        let bits = flag(deadline_ms.is_some(), HAS_DEADLINE) | flag(value.is_some(), HAS_VALUE);
        let header = Header { bits, lengths };
        let (layout, (offset, name_len, text_len)) = (header.layout(), header.extent());
        assert!(name_len == name.len() && text_len == text.len());
        // SAFETY: the layout is at least a header long. Each field is written at the offset that the
        // header gives it, which is aligned and, by the assertion, inside the layout.
        unsafe {
            let Some(base) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            base.cast().write(header);
            if let Some(deadline_ms) = deadline_ms {
                base.add(size_of::<Header>()).cast().write(deadline_ms);
            }
            if let Some(value) = value {
                base.add(header.value_offset()).cast().write(value);
            }
            base.add(offset).as_ptr().copy_from_nonoverlapping(name.as_ptr(), name_len);
            base.add(offset + name_len).as_ptr().copy_from_nonoverlapping(text.as_ptr(), text_len);
            Self(base.cast())
        }
    }

    /// The start of the allocation.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    #[inline]
    fn header(&self) -> Header {
        // SAFETY: the allocation starts with an initialised header.
        unsafe { self.0.read() }
    }

    /// Changes bits that do not affect the layout.
    #[inline]
    fn set_bits(&mut self, mask: u32, bits: u32) {
        debug_assert_eq!(mask & (HAS_DEADLINE | HAS_VALUE), 0);
        // SAFETY: the allocation starts with an initialised header, and `self` is exclusive.
        let header = unsafe { self.0.as_mut() };
        header.bits = header.bits & !mask | bits & mask;
    }

    #[inline]
    fn field<T>(&self, offset: usize) -> *mut T {
        self.0.as_ptr().wrapping_byte_add(offset).cast()
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        let (offset, name_len, _) = self.header().extent();
        // SAFETY: the header gives the extent of the initialised name.
        unsafe { std::slice::from_raw_parts(self.field(offset), name_len) }
    }

    /// When the key expires, in Unix milliseconds.
    #[inline]
    pub fn deadline_ms(&self) -> Option<i64> {
        // SAFETY: the flag says that a deadline follows the header.
        self.header().has(HAS_DEADLINE).then(|| unsafe { *self.field(size_of::<Header>()) })
    }

    /// The value, unless it is a string that lies in the entry itself.
    #[inline]
    pub fn boxed_value(&self) -> Option<&Value> {
        let header = self.header();
        // SAFETY: the flag says that an initialised `Value` is at this offset.
        header.has(HAS_VALUE).then(|| unsafe { &*self.field(header.value_offset()) })
    }

    #[inline]
    pub(crate) fn boxed_value_mut(&mut self) -> Option<&mut Value> {
        let header = self.header();
        // SAFETY: as in `boxed_value`, and `self` is exclusive.
        header.has(HAS_VALUE).then(|| unsafe { &mut *self.field(header.value_offset()) })
    }

    #[inline]
    pub fn value(&self) -> ValueRef<'_> {
        match self.boxed_value() {
            Some(Value::Text(text)) => ValueRef::Text(text.view()),
            Some(value) => ValueRef::Other(value),
            None => {
                let (offset, name_len, text_len) = self.header().extent();
                // SAFETY: without a `Value`, the initialised text follows the name.
                ValueRef::Text(TextRef::Inline(unsafe {
                    std::slice::from_raw_parts(self.field(offset + name_len), text_len)
                }))
            }
        }
    }

    /// Replaces a short string and its deadline where they lie, if the new ones fill the same
    /// allocation. Returns whether they did.
    #[inline]
    pub(crate) fn overwrite_text(&mut self, text: &[u8], deadline_ms: Option<i64>) -> bool {
        let old = self.header();
        let (offset, name_len, _) = old.extent();
        let Some(lengths) = Self::inline_lengths(name_len, text.len()) else { return false };
        let new = Header { lengths, ..old };
        if old.has(HAS_VALUE)
            || old.has(HAS_DEADLINE) != deadline_ms.is_some()
            || new.layout() != old.layout()
        {
            return false;
        }
        // SAFETY: the layout is unchanged and has room for this text and this deadline. `text`
        // cannot overlap the allocation, since `self` is exclusive.
        unsafe {
            self.0.write(new);
            self.field::<u8>(offset + name_len).copy_from_nonoverlapping(text.as_ptr(), text.len());
            if let Some(deadline_ms) = deadline_ms {
                *self.field(size_of::<Header>()) = deadline_ms;
            }
        }
        true
    }

    pub fn set_deadline(&mut self, deadline_ms: Option<i64>) {
        match (self.deadline_ms(), deadline_ms) {
            // SAFETY: a deadline follows the header, and `self` is exclusive.
            (Some(_), Some(deadline_ms)) => unsafe {
                *self.field(size_of::<Header>()) = deadline_ms
            },
            (None, None) => {}
            _ => {
                let value = self.take_value();
                *self = self.rebuilt(self.name(), value, deadline_ms);
            }
        }
    }

    /// Lets `change` alter the value. A string that lies in the entry is lent as a [`Text`].
    #[inline]
    pub(crate) fn edit_value<R>(&mut self, change: impl FnOnce(&mut Value) -> R) -> R {
        let mut lent = self.boxed_value().is_none().then(|| self.lend_text());
        let result =
            change(lent.as_mut().or(self.boxed_value_mut()).expect("it is one or the other"));
        if let Some(value) = lent {
            self.take_back(value);
        }
        result
    }

    fn lend_text(&self) -> Value {
        let ValueRef::Text(text) = self.value() else { unreachable!("it lies in the entry") };
        Text::from(text.head()).into()
    }

    fn take_back(&mut self, value: Value) {
        let deadline_ms = self.deadline_ms();
        if Self::short_text(&value).is_some_and(|text| self.overwrite_text(text, deadline_ms)) {
            return self.mark_edited();
        }
        let mut entry = Self::edited(self.name(), value, deadline_ms);
        entry.set_bits(!(HAS_DEADLINE | HAS_VALUE), self.header().bits);
        *self = entry;
    }

    /// [`Self::new`] for a value that a command has changed in place.
    #[inline]
    pub(crate) fn edited(name: &[u8], value: Value, deadline_ms: Option<i64>) -> Self {
        let Some(text) = Self::short_text(&value) else {
            return Self::new(name, value, deadline_ms);
        };
        let mut entry = Self::text(name, text, deadline_ms);
        entry.mark_edited();
        entry
    }

    #[inline]
    fn short_text(value: &Value) -> Option<&[u8]> {
        match value {
            Value::Text(text) if text.len() <= MAX_EDITED_INLINE_LEN => Some(text.view().head()),
            _ => None,
        }
    }

    fn mark_edited(&mut self) {
        if !self.header().has(HAS_VALUE) {
            // SAFETY: the header is initialised, `self` is exclusive, and the layout ignores this bit.
            unsafe { self.0.as_mut() }.lengths |= IS_EDITED;
        }
    }

    /// Whether this is a string in the entry that has been changed in place since it was set.
    pub fn is_edited_text(&self) -> bool {
        !self.header().has(HAS_VALUE) && self.header().lengths & IS_EDITED != 0
    }

    pub fn renamed(mut self, name: &[u8]) -> Self {
        let value = self.take_value();
        self.rebuilt(name, value, self.deadline_ms())
    }

    /// A copy under another name. A large value shares its chunks with the original.
    pub fn copied(&self, name: &[u8]) -> Self {
        self.rebuilt(name, self.boxed_value().cloned(), self.deadline_ms())
    }

    fn take_value(&mut self) -> Option<Value> {
        self.boxed_value_mut().map(|value| std::mem::replace(value, Text::default().into()))
    }

    /// A new entry with this one's marks, and with its text unless `value` is given.
    fn rebuilt(&self, name: &[u8], value: Option<Value>, deadline_ms: Option<i64>) -> Self {
        let mut entry = match (value, self.value()) {
            (Some(value), _) => Self::new(name, value, deadline_ms),
            (None, ValueRef::Text(TextRef::Inline(text))) => Self::text(name, text, deadline_ms),
            (None, _) => unreachable!("a boxed value is passed in"),
        };
        entry.set_bits(!(HAS_DEADLINE | HAS_VALUE), self.header().bits);
        if self.is_edited_text() {
            entry.mark_edited();
        }
        entry
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.boxed_value().map_or(Kind::Text, Value::kind)
    }

    /// The value, if it is a collection of type `T`.
    #[inline]
    pub fn object<T: Object>(&self) -> Option<&T> {
        self.boxed_value().and_then(T::of)
    }

    #[inline]
    pub fn recency(&self) -> Recency {
        Recency(self.header().bits >> RECENCY_SHIFT)
    }

    #[inline]
    pub fn set_recency(&mut self, recency: Recency) {
        self.set_bits(u32::MAX << RECENCY_SHIFT, recency.0 << RECENCY_SHIFT);
    }

    #[inline]
    pub(super) fn snapshot_mark(&self) -> bool {
        self.header().has(SNAPSHOT_MARK)
    }

    #[inline]
    pub(super) fn set_snapshot_mark(&mut self, mark: bool) {
        self.set_bits(SNAPSHOT_MARK, if mark { SNAPSHOT_MARK } else { 0 });
    }

    /// The bytes of the entry and of its value. A large value is estimated from `samples` elements.
    pub fn memory_usage(&self, samples: usize) -> usize {
        self.header().layout().size() + self.boxed_value().map_or(0, |v| v.heap_bytes(samples))
    }
}

impl Named for Entry {
    #[inline]
    fn name(&self) -> &[u8] {
        self.name()
    }

    #[inline(always)]
    fn due_ms(&self) -> Option<i64> {
        let field_due_ms = self.boxed_value().and_then(Value::field_due_ms);
        self.deadline_ms().into_iter().chain(field_due_ms).min()
    }

    #[inline]
    fn prefetch(&self) {
        prefetch(self.0.addr().get());
        prefetch(self.0.addr().get() + 63);
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        let layout = self.header().layout();
        // SAFETY: the value is initialised and never used again, and the allocation has this layout.
        unsafe {
            if let Some(value) = self.boxed_value_mut() {
                std::ptr::drop_in_place(value);
            }
            alloc::dealloc(self.0.as_ptr().cast(), layout);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(entry: &Entry) -> (&[u8], &[u8], Option<i64>, Recency) {
        let ValueRef::Text(text) = entry.value() else { panic!("not a string") };
        (entry.name(), text.head(), entry.deadline_ms(), entry.recency())
    }

    #[test]
    fn every_change_keeps_the_other_parts() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bytes = |rng: &mut fastrand::Rng| {
                vec![
                    rng.u8(..);
                    rng.choice([0, 1, 7, 8, 9, 16_383, 16_384, 65_535, 65_536]).unwrap()
                ]
            };
            let (mut name, mut text, mut deadline_ms) = (bytes(&mut rng), bytes(&mut rng), None);
            let mut entry = Entry::text(&name, &text, deadline_ms);
            entry.set_recency(Recency(0x1fab_cdef));
            for _ in 0..20 {
                let (new_bytes, new_deadline_ms) =
                    (bytes(&mut rng), rng.bool().then(|| rng.i64(..)));
                match rng.u8(..8) {
                    0 if text.len() < 1000 => {
                        let tail = &new_bytes[..new_bytes.len().min(300)];
                        entry.edit_value(|value| Text::of_mut(value).unwrap().append(tail));
                        text.extend(tail);
                        assert_eq!(entry.encoding(), "raw", "seed {seed}");
                    }
                    1 => (entry, name) = (entry.renamed(&new_bytes), new_bytes),
                    2 => (entry, name) = (entry.copied(&new_bytes), new_bytes),
                    3.. if entry.overwrite_text(&new_bytes, new_deadline_ms) => {
                        (text, deadline_ms) = (new_bytes, new_deadline_ms);
                    }
                    _ => {
                        entry.set_deadline(new_deadline_ms);
                        deadline_ms = new_deadline_ms;
                    }
                }
                let expected = (&name[..], &text[..], deadline_ms, Recency(0x1fab_cdef));
                assert!(parts(&entry) == expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_short_string_costs_eight_bytes() {
        assert_eq!(Entry::text(&[0; 16], &[0; 32], None).memory_usage(0), 56);
        assert_eq!(Entry::text(&[0; 16], &[0; 32], Some(1)).memory_usage(0), 64);
    }
}
