//! A small hash: names and values in one pack.
//!
//! Once a field has had a deadline, a third item follows each value: the deadline, or nothing. Such
//! a pack is in order of deadline, as in Redis, with the fields that have none at the end.

use super::Field;
use crate::types::set::is_same;
use crate::types::{Pack, PackItems};

#[derive(Clone, Default)]
pub(super) struct PackedFields<const TIMED: bool>(Pack);

impl<const TIMED: bool> PackedFields<TIMED> {
    const ITEMS_PER_FIELD: usize = if TIMED { 3 } else { 2 };

    /// Of fields whose names differ, and which are in the pack's order.
    pub fn of(fields: &[Field]) -> Self {
        if !TIMED {
            return Self(fields.iter().flat_map(|field| [field.name, field.value]).collect());
        }
        let deadlines: Vec<_> =
            fields.iter().map(|field| field.deadline_ms.map(i64::to_ne_bytes)).collect();
        let items = fields.iter().zip(&deadlines).flat_map(|(field, deadline)| {
            [field.name, field.value, deadline.as_slice().as_flattened()]
        });
        Self(items.collect())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / Self::ITEMS_PER_FIELD
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    pub fn iter(&self) -> Fields<'_> {
        Fields { items: self.0.iter(), timed: TIMED }
    }

    /// A field and its offset.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<(usize, Field<'_>)> {
        self.find_where(|field| is_same(field.name, name))
    }

    #[inline]
    fn find_where(&self, condition: impl Fn(&Field) -> bool) -> Option<(usize, Field<'_>)> {
        let mut fields = self.iter();
        loop {
            let (offset, field) = (fields.items.offset(), fields.next()?);
            if condition(&field) {
                return Some((offset, field));
            }
        }
    }

    /// Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field) -> bool {
        let old = self.find(field.name).map(|(offset, old)| (offset, old.deadline_ms));
        match old {
            Some((offset, deadline_ms)) if deadline_ms == field.deadline_ms => {
                self.0.splice(offset, 2, &[field.name, field.value]);
            }
            Some((offset, _)) => {
                self.remove_at(offset, 1);
                self.add(field);
            }
            None => self.add(field),
        }
        old.is_none()
    }

    fn add(&mut self, Field { name, value, deadline_ms }: Field) {
        let Some(deadline_ms) = deadline_ms else {
            return self.0.push(&[name, value, &[]][..Self::ITEMS_PER_FIELD]);
        };
        debug_assert!(TIMED);
        let later = self.find_where(|other| other.deadline_ms.is_none_or(|ms| ms >= deadline_ms));
        let offset = later.map_or(self.0.end(), |(offset, _)| offset);
        self.0.splice(offset, 0, &[name, value, &deadline_ms.to_ne_bytes()]);
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let offset = self.find(name).map(|(offset, _)| offset);
        offset.map(|offset| self.remove_at(offset, 1)).is_some()
    }

    fn remove_at(&mut self, offset: usize, count: usize) {
        self.0.splice(offset, count * Self::ITEMS_PER_FIELD, &[]);
    }
}

impl PackedFields<true> {
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        self.iter().next()?.deadline_ms
    }

    pub fn overdue(&self, now_ms: i64) -> impl Iterator<Item = Field<'_>> {
        self.iter().take_while(move |field| field.deadline_ms.is_some_and(|ms| ms < now_ms))
    }

    pub fn expire(&mut self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        let names: Vec<_> =
            self.overdue(now_ms).take(limit).map(|field| field.name.to_vec()).collect();
        self.remove_at(Pack::START, names.len());
        names
    }
}

impl From<&PackedFields<false>> for PackedFields<true> {
    fn from(fields: &PackedFields<false>) -> Self {
        Self(fields.iter().flat_map(|field| [field.name, field.value, &[]]).collect())
    }
}

#[derive(Clone)]
pub(super) struct Fields<'a> {
    items: PackItems<'a>,
    timed: bool,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let (name, value) = (self.items.next()?, self.items.next()?);
        let deadline = if self.timed { self.items.next()?.try_into().ok() } else { None };
        Some(Field { name, value, deadline_ms: deadline.map(i64::from_ne_bytes) })
    }
}
