//! A small hash: a list of names, and the values in the same order.
//!
//! ```text
//! with its own names   | count | names | value | value | …      `names` is one item that holds items
//! with shared names    | value | value | …
//! ```
//!
//! Once a field has had a deadline, a second item follows each value: the deadline, or no bytes. Such
//! a pack is in order of deadline, as in Redis, with the fields that have none at the end.

use std::ops::Range;

use ahash::AHashSet;

use super::Field;
use super::names::SharedNames;
use crate::PackLimits;
use crate::types::Stored;
use crate::types::buffer::Buffer;
use crate::types::pack::{self, Draft, Fit, Items};

/// Up to this many names are compared pair by pair, which is quicker than hashing them.
const FEW_NAMES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct PackedFields {
    style: Style,
    shared: SharedNames,
    bytes: Buffer,
}

/// Two flags in one byte, whose other values are left for the enums around it.
#[derive(Clone, Copy, Default)]
enum Style {
    #[default]
    Plain,
    Timed,
    Outgrown,
    OutgrownTimed,
}

impl Style {
    #[inline]
    fn new(fit: Fit, is_timed: bool) -> Self {
        match (fit, is_timed) {
            (Fit::Packed, false) => Self::Plain,
            (Fit::Packed, true) => Self::Timed,
            (_, false) => Self::Outgrown,
            (_, true) => Self::OutgrownTimed,
        }
    }
}

/// The names, wherever they are kept.
#[derive(Clone, Copy)]
struct Names<'a> {
    packed: &'a [u8],
    len: usize,
    /// Where the values start in the hash's own bytes.
    values_offset: usize,
}

/// Where a field is. It holds until the next change.
#[derive(Clone)]
pub(super) struct Place {
    /// In [`Names::packed`].
    name: Range<usize>,
    /// In the hash's own bytes, with the deadline.
    value: Range<usize>,
    deadline_ms: Option<i64>,
}

impl PackedFields {
    /// Of fields in the pack's order, unless they are too large or a name repeats.
    #[inline]
    pub fn of<'a>(
        fields: impl Iterator<Item = Field<'a>>,
        is_timed: bool,
        limits: PackLimits,
    ) -> Option<Self> {
        let mut names = Draft::new();
        let mut values = Draft::new();
        let mut len = 0;
        let mut fit = Fit::Packed;
        for field in fields {
            len += 1;
            let bytes = names.len() + values.len() + field.text_len();
            fit = fit.grown(len, bytes, field.longest_len(), limits);
            if fit == Fit::Large {
                return None;
            }
            field.name.canonical().append_to(&mut names);
            field.value.canonical().append_to(&mut values);
            if is_timed {
                deadline_item(field.deadline_ms).append_to(&mut values);
            }
        }
        let shared = SharedNames::of(&names, len, || are_distinct(&names, len))?;
        let mut pack = Self { style: Style::new(fit, is_timed), shared, bytes: values[..].into() };
        pack.write_names(0, &names, len);
        Some(pack)
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        matches!(self.style, Style::Timed | Style::OutgrownTimed)
    }

    #[inline]
    pub fn fit(&self) -> Fit {
        if let Style::Plain | Style::Timed = self.style { Fit::Packed } else { Fit::Outgrown }
    }

    /// Takes note of a string `longest` long, and returns whether the fields may stay packed.
    #[inline]
    pub fn still_fits(&mut self, longest: usize, limits: PackLimits) -> bool {
        let names = self.names();
        // Shared names count too, so that the form does not depend on whether they are.
        let bytes = names.packed.len() + self.bytes.len() - names.values_offset;
        let fit = self.fit().grown(names.len, bytes, longest, limits);
        self.style = Style::new(fit, self.is_timed());
        fit != Fit::Large
    }

    #[inline(always)]
    fn names(&self) -> Names<'_> {
        if let Some(list) = self.shared.list() {
            return Names { packed: &list.packed, len: list.len, values_offset: 0 };
        }
        let mut header = Items::new(&self.bytes, 0);
        match (header.next(), header.next()) {
            (Some(Stored::Integer(len)), Some(Stored::Bytes(packed))) => {
                Names { packed, len: len as usize, values_offset: header.offset() }
            }
            _ => Names { packed: &[], len: 0, values_offset: 0 },
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.names().len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.len() + self.shared.heap_bytes()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch();
    }

    #[inline]
    pub fn iter(&self) -> Fields<'_> {
        let names = self.names();
        Fields {
            names: Items::new(names.packed, 0),
            values: Items::new(&self.bytes, names.values_offset),
            is_timed: self.is_timed(),
        }
    }

    #[inline]
    pub fn find<'a>(&'a self, name: Stored<'a>) -> Option<(Place, Field<'a>)> {
        let mut fields = self.iter();
        let (index, name_offset) = fields.names.search::<1>(name.canonical())?;
        fields.values.pass(if fields.is_timed { 2 * index } else { index });
        let value_offset = fields.values.offset();
        let field = fields.next_named(name)?;
        let place = Place {
            name: name_offset..fields.names.offset(),
            value: value_offset..fields.values.offset(),
            deadline_ms: field.deadline_ms,
        };
        Some((place, field))
    }

    /// Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field) -> bool {
        if field.deadline_ms.is_some() && !self.is_timed() {
            self.make_timed();
        }
        let old = self.find(field.name).map(|(place, _)| place);
        let is_new = old.is_none();
        match old {
            Some(old) if old.deadline_ms == field.deadline_ms => self.set_value(old, field.value),
            _ => self.rearrange(old, Some(field)),
        }
        is_new
    }

    /// Keeps the field's deadline.
    #[inline]
    pub fn set_value(&mut self, place: Place, value: Stored) {
        self.write_value(place.value, value, place.deadline_ms);
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let Some((place, _)) = self.find(Stored::Bytes(name)) else { return false };
        self.rearrange(Some(place), None);
        true
    }

    #[inline]
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        self.is_timed().then(|| self.iter().next()?.deadline_ms)?
    }

    pub fn overdue(&self, now_ms: i64) -> impl Iterator<Item = Field<'_>> {
        self.iter().take_while(move |field| field.deadline_ms.is_some_and(|ms| ms < now_ms))
    }

    pub fn expire(&mut self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        let overdue = self.overdue(now_ms).take(limit);
        let expired: Vec<_> = overdue.map(|field| field.name.text().to_vec()).collect();
        let mut rest = self.iter();
        rest.by_ref().take(expired.len()).for_each(drop);
        let names = self.names();
        let kept = Draft::from_slice(&names.packed[rest.names.offset()..]);
        self.replace_names(rest.values.offset(), &kept, names.len - expired.len());
        expired
    }

    /// Takes one field out and puts one in, with a single look-up of the names that result.
    fn rearrange(&mut self, removed: Option<Place>, added: Option<Field>) {
        let Names { packed, mut len, values_offset } = self.names();
        let mut names = Draft::from_slice(packed);
        if let Some(place) = removed {
            names.drain(place.name);
            self.bytes.splice(place.value, 0);
            len -= 1;
        }
        if let Some(field) = added {
            let (name_offset, value_offset) = match field.deadline_ms {
                Some(deadline_ms) => self.place_for(deadline_ms, &names, values_offset),
                None => (names.len(), self.bytes.len()),
            };
            let old_end = names.len();
            field.name.canonical().append_to(&mut names);
            let name_len = names.len() - old_end;
            names[name_offset..].rotate_right(name_len);
            self.write_value(value_offset..value_offset, field.value, field.deadline_ms);
            len += 1;
        }
        self.replace_names(values_offset, &names, len);
    }

    /// The offsets of the first name and value that do not expire before `deadline_ms`.
    fn place_for(&self, deadline_ms: i64, names: &[u8], values_offset: usize) -> (usize, usize) {
        let values = Items::new(&self.bytes, values_offset);
        let mut fields = Fields { names: Items::new(names, 0), values, is_timed: true };
        loop {
            let offsets = (fields.names.offset(), fields.values.offset());
            if fields.next().and_then(|field| field.deadline_ms).is_none_or(|ms| ms >= deadline_ms)
            {
                return offsets;
            }
        }
    }

    #[inline]
    fn write_value(&mut self, old: Range<usize>, value: Stored, deadline_ms: Option<i64>) {
        let items = [value.canonical(), deadline_item(deadline_ms)];
        let count = 1 + usize::from(self.is_timed());
        pack::splice(&mut self.bytes, old, &items[..count]);
    }

    /// Gives the values from `values_offset` on these names, and drops what lies before them.
    fn replace_names(&mut self, values_offset: usize, names: &[u8], len: usize) {
        self.shared = SharedNames::of(names, len, || true).expect("they are distinct");
        self.write_names(values_offset, names, len);
    }

    #[inline]
    fn write_names(&mut self, values_offset: usize, names: &[u8], len: usize) {
        let header = [Stored::Integer(len as i64), Stored::Bytes(names)];
        let needs_header = len > 0 && self.shared.list().is_none();
        pack::splice(&mut self.bytes, 0..values_offset, if needs_header { &header } else { &[] });
    }

    #[cold]
    fn make_timed(&mut self) {
        let mut bytes = Draft::from_slice(&self.bytes[..self.names().values_offset]);
        for field in self.iter() {
            field.value.append_to(&mut bytes);
            deadline_item(None).append_to(&mut bytes);
        }
        self.bytes = bytes[..].into();
        self.style = Style::new(self.fit(), true);
    }
}

#[inline]
fn deadline_item(deadline_ms: Option<i64>) -> Stored<'static> {
    deadline_ms.map_or(Stored::Bytes(&[]), Stored::Integer)
}

fn are_distinct(packed: &[u8], len: usize) -> bool {
    let mut names = Items::new(packed, 0);
    if len > FEW_NAMES {
        let mut seen = AHashSet::with_capacity(len);
        return names.all(|name| seen.insert(name));
    }
    while let Some(name) = names.next() {
        if names.clone().search::<1>(name).is_some() {
            return false;
        }
    }
    true
}

#[derive(Clone)]
pub(super) struct Fields<'a> {
    names: Items<'a>,
    values: Items<'a>,
    is_timed: bool,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let name = self.names.next()?;
        self.next_named(name)
    }
}

impl<'a> Fields<'a> {
    /// The rest of the field whose name has been read.
    #[inline(always)]
    fn next_named(&mut self, name: Stored<'a>) -> Option<Field<'a>> {
        let value = self.values.next()?;
        let deadline_ms = match self.is_timed.then(|| self.values.next()).flatten() {
            Some(Stored::Integer(deadline_ms)) => Some(deadline_ms),
            _ => None,
        };
        Some(Field { name, value, deadline_ms })
    }
}
