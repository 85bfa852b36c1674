//! The Hash type: a pack of fields, or a table of them. A field may have a deadline.

mod live;
mod packed;
mod table;
#[cfg(test)]
mod tests;
mod timers;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
pub use live::LiveFields;
use packed::PackedFields;
use table::FieldTable;

use super::Contents;
use super::set::{ITEMS_SLOW_TO_FREE, sampling};
use crate::commands::support::Picks;
use crate::table::Pass;
use crate::{PackLimits, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// When the field expires, in Unix milliseconds.
    pub deadline_ms: Option<i64>,
}

impl<'a> Field<'a> {
    /// A field with no deadline.
    #[inline]
    pub fn new(name: &'a [u8], value: &'a [u8]) -> Self {
        Self { name, value, deadline_ms: None }
    }
}

/// How large a hash may grow and stay packed. Methods that take this also take `&Settings`.
#[derive(Clone, Copy, Debug)]
pub struct HashLimits(PackLimits);

impl From<&Settings> for HashLimits {
    #[inline]
    fn from(settings: &Settings) -> Self {
        Self(settings.hash)
    }
}

/// Two levels keep it to the size of a pack.
#[derive(Clone)]
enum Form {
    Packed(PackedFields<false>),
    Boxed(Box<Boxed>),
}

#[derive(Clone)]
enum Boxed {
    Timed(PackedFields<true>),
    Table(FieldTable),
}

/// Runs the first arm for either kind of pack, and the second for a table.
macro_rules! by_form {
    ($hash:ident $($mutable:ident)?, $pack:ident => $small:expr, $table:ident => $large:expr) => {
        match &$($mutable)? $hash.0 {
            Form::Packed($pack) => $small,
            Form::Boxed(boxed) => match &$($mutable)? **boxed {
                Boxed::Timed($pack) => $small,
                Boxed::Table($table) => $large,
            },
        }
    };
}

#[derive(Clone)]
pub struct Hash(Form);

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(PackedFields::default()))
    }
}

static HAS_HAD_DEADLINE: AtomicBool = AtomicBool::new(false);

impl Hash {
    /// Whether any hash of this process has ever had a field with a deadline. A streamed snapshot
    /// must name its version before it has seen the keys.
    pub fn deadlines_are_in_use() -> bool {
        HAS_HAD_DEADLINE.load(Relaxed)
    }

    /// A hash of `fields`, whose names differ.
    pub fn from_distinct(mut fields: Vec<Field>, limits: impl Into<HashLimits>) -> Self {
        let HashLimits(limits) = limits.into();
        fields.iter().for_each(note_deadline);
        let fits = |field: &Field| field.name.len().max(field.value.len()) <= limits.max_value_len;
        Self(if fields.len() > limits.max_entries || !fields.iter().all(fits) {
            table_of(fields)
        } else if fields.iter().all(|field| field.deadline_ms.is_none()) {
            Form::Packed(PackedFields::of(&fields))
        } else {
            fields.sort_by_key(|field| (field.deadline_ms.is_none(), field.deadline_ms));
            Form::Boxed(Box::new(Boxed::Timed(PackedFields::of(&fields))))
        })
    }

    /// Takes at once the form for `count` fields that are about to be inserted.
    pub fn reserve(&mut self, count: usize, limits: impl Into<HashLimits>) {
        if count > limits.into().0.max_entries {
            self.become_table();
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        by_form!(self, pack => pack.len(), table => table.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        let (small, large) =
            by_form!(self, pack => (Some(pack.iter()), None), table => (None, Some(table.iter())));
        small.into_iter().flatten().chain(large.into_iter().flatten())
    }

    #[inline]
    pub fn field(&self, name: &[u8]) -> Option<Field<'_>> {
        by_form!(self, pack => pack.find(name).map(|found| found.1), table => table.get(name))
    }

    /// The value of a field.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.field(name).map(|field| field.value)
    }

    /// Sets a field's value and its deadline. Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field, limits: impl Into<HashLimits>) -> bool {
        let HashLimits(limits) = limits.into();
        if field.name.len().max(field.value.len()) > limits.max_value_len {
            self.become_table();
        }
        let is_new = self.store(field);
        if self.len() > limits.max_entries {
            self.become_table();
        }
        is_new
    }

    /// Sets or removes the deadline of a field, if it exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline_ms: Option<i64>) {
        if let Some(value) = self.get(name).map(<[u8]>::to_vec) {
            self.store(Field { name, value: &value, deadline_ms });
        }
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        by_form!(self mut, pack => pack.remove(name), table => table.remove(name))
    }

    /// Visits random fields of a hash that is not empty.
    pub fn pick<'a>(&'a self, picks: Picks, rng: &mut Rng, visit: impl FnMut(Field<'a>)) {
        by_form!(self,
            pack => sampling::pick_walking(pack.len(), pack.iter(), picks, rng, visit),
            table => table.pick(picks, rng, visit));
    }

    /// One step of a scan; see [`crate::table::Table::scan`]. A small hash is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Field<'a>)) -> u64 {
        if let Some(Boxed::Table(table)) = self.boxed() {
            return table.scan(cursor, count, visit);
        }
        self.iter().for_each(visit);
        0
    }

    /// No field expires before this. Read on every access to the key, so it takes constant time.
    #[inline]
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        match self.boxed()? {
            Boxed::Timed(pack) => pack.earliest_deadline_ms(),
            Boxed::Table(table) => table.earliest_deadline_ms(),
        }
    }

    /// The deadline of the field that expires last, if every field has one.
    fn latest_deadline_ms(&self) -> Option<i64> {
        match self.boxed()? {
            Boxed::Timed(pack) => pack.iter().last()?.deadline_ms,
            Boxed::Table(table) => table.latest_deadline_ms(),
        }
    }

    /// How many fields have a deadline before `now_ms`.
    #[inline]
    fn overdue_count(&self, now_ms: i64) -> usize {
        match self.boxed() {
            None => 0,
            Some(Boxed::Timed(pack)) => pack.overdue(now_ms).count(),
            Some(Boxed::Table(table)) => table.overdue_count(now_ms),
        }
    }

    /// Removes up to `limit` fields whose deadline is before `now_ms`, and returns their names.
    /// If it returns fewer, [`Self::earliest_deadline_ms`] is no longer before `now_ms`.
    pub fn expire_fields(&mut self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        let Form::Boxed(boxed) = &mut self.0 else { return Vec::new() };
        match &mut **boxed {
            Boxed::Timed(pack) => pack.expire(now_ms, limit),
            Boxed::Table(table) => table.expire(now_ms, limit),
        }
    }

    #[inline]
    fn boxed(&self) -> Option<&Boxed> {
        if let Form::Boxed(boxed) = &self.0 { Some(boxed) } else { None }
    }

    #[inline]
    fn is_table(&self) -> bool {
        matches!(self.boxed(), Some(Boxed::Table(_)))
    }

    #[inline]
    fn store(&mut self, field: Field) -> bool {
        note_deadline(&field);
        if let (Form::Packed(pack), Some(_)) = (&self.0, field.deadline_ms) {
            self.0 = Form::Boxed(Box::new(Boxed::Timed(pack.into())));
        }
        by_form!(self mut, pack => pack.insert(field), table => table.insert(field))
    }

    #[inline]
    fn become_table(&mut self) {
        if !self.is_table() {
            self.0 = table_of(self.iter());
        }
    }
}

#[inline]
fn note_deadline(field: &Field) {
    if field.deadline_ms.is_some() && !Hash::deadlines_are_in_use() {
        HAS_HAD_DEADLINE.store(true, Relaxed);
    }
}

fn table_of<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Form {
    let mut table = FieldTable::default();
    for field in fields {
        table.insert(field);
    }
    Form::Boxed(Box::new(Boxed::Table(table)))
}

impl Contents for Hash {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        self.is_table() && self.len() > ITEMS_SLOW_TO_FREE
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        self.boxed().map_or(0, size_of_val)
            + by_form!(self, pack => pack.heap_bytes(), table => table.heap_bytes(samples))
    }

    fn encoding(&self) -> &'static str {
        match self.boxed() {
            None => "listpack",
            Some(Boxed::Timed(_)) => "listpackex",
            Some(Boxed::Table(_)) => "hashtable",
        }
    }

    #[inline]
    fn prefetch(&self, name: &[u8], pass: Pass) {
        by_form!(self, pack => pack.prefetch(), table => table.prefetch(name, pass))
    }
}
