//! The Hash type: a pack of fields, or a table of them. A field may have a deadline.

mod live;
mod names;
mod packed;
mod table;
#[cfg(test)]
mod tests;
mod timers;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use either::Either;
use fastrand::Rng;
pub use live::LiveFields;
use packed::PackedFields;
use table::FieldTable;

use super::buffer::Boxed;
use super::pack::{Draft, Fit};
use super::set::{ITEMS_SLOW_TO_FREE, sampling};
use super::{Contents, Stored};
use crate::commands::support::Picks;
use crate::table::Pass;
use crate::{PackLimits, Settings};

/// Its name and value need not be canonical: a table keeps them as the text that they came in.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub name: Stored<'a>,
    pub value: Stored<'a>,
    /// When the field expires, in Unix milliseconds.
    pub deadline_ms: Option<i64>,
}

impl<'a> Field<'a> {
    /// A field with no deadline.
    #[inline]
    pub fn new(name: &'a [u8], value: &'a [u8]) -> Self {
        Self { name: Stored::Bytes(name), value: Stored::Bytes(value), deadline_ms: None }
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.name.text_len() + self.value.text_len()
    }

    #[inline]
    fn longest_len(&self) -> usize {
        self.name.text_len().max(self.value.text_len())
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

#[derive(Clone)]
enum Form {
    Packed(PackedFields),
    Table(Boxed<FieldTable>),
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

    /// A hash of `fields`, unless a name repeats.
    pub fn from_fields(mut fields: Vec<Field>, limits: impl Into<HashLimits>) -> Option<Self> {
        let HashLimits(limits) = limits.into();
        fields.iter().for_each(note_deadline);
        let is_timed = fields.iter().any(|field| field.deadline_ms.is_some());
        if is_timed {
            fields.sort_by_key(|field| (field.deadline_ms.is_none(), field.deadline_ms));
        }
        let pack = PackedFields::of(fields.iter().copied(), is_timed, limits);
        let hash =
            Self(pack.map_or_else(|| table_of(fields.iter().copied(), fields.len()), Form::Packed));
        (hash.len() == fields.len()).then_some(hash)
    }

    /// Takes at once the form for `count` fields that are about to be inserted.
    pub fn reserve(&mut self, count: usize, limits: impl Into<HashLimits>) {
        if count > limits.into().0.max_entries && !self.is_table() {
            self.0 = table_of(self.iter(), count);
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(pack) => pack.len(),
            Form::Table(table) => table.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Form::Packed(pack) => pack.is_empty(),
            Form::Table(table) => table.len() == 0,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        match &self.0 {
            Form::Packed(pack) => Either::Left(pack.iter()),
            Form::Table(table) => Either::Right(table.iter()),
        }
    }

    #[inline]
    pub fn field<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        match &self.0 {
            Form::Packed(pack) => pack.find(Stored::Bytes(name)).map(|(_, field)| field),
            Form::Table(table) => table.get(name),
        }
    }

    #[inline]
    pub fn contains(&self, name: &[u8]) -> bool {
        self.field(name).is_some()
    }

    /// Sets a field's value and its deadline. Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field, limits: impl Into<HashLimits>) -> bool {
        let HashLimits(limits) = limits.into();
        // A field that is too large by itself is not copied into the pack first.
        if let Form::Packed(pack) = &self.0
            && pack.fit().grown(1, field.text_len(), field.longest_len(), limits) == Fit::Large
        {
            self.become_table();
        }
        let is_new = self.store(field);
        self.settle(field.longest_len(), limits);
        is_new
    }

    /// [`Self::insert`] of fields that have no deadline. Returns how many are new.
    #[inline]
    pub fn insert_all<'a>(
        &mut self,
        fields: impl Iterator<Item = Field<'a>> + Clone,
        limits: HashLimits,
    ) -> usize {
        if self.is_empty()
            && let Some(pack) = PackedFields::of(fields.clone(), false, limits.0)
        {
            self.0 = Form::Packed(pack);
            return self.len();
        }
        fields.filter(|&field| self.insert(field, limits)).count()
    }

    /// Sets a field to what `decide` makes of its value, if it has one. It keeps its deadline.
    #[inline]
    pub fn update_integer<E>(
        &mut self,
        name: &[u8],
        limits: HashLimits,
        decide: impl FnOnce(Option<Stored>) -> Result<i64, E>,
    ) -> Result<i64, E> {
        if let Form::Packed(pack) = &mut self.0
            && let Some((place, old)) = pack.find(Stored::Bytes(name))
        {
            let total = decide(Some(old.value))?;
            pack.set_value(place, Stored::Integer(total));
            self.settle(name.len().max(Stored::Integer(total).text_len()), limits.0);
            return Ok(total);
        }
        let old = if let Form::Table(table) = &self.0 { table.get(name) } else { None };
        let deadline_ms = old.and_then(|old| old.deadline_ms);
        let total = decide(old.map(|old| old.value))?;
        let name = Stored::Bytes(name);
        self.insert(Field { name, value: Stored::Integer(total), deadline_ms }, limits);
        Ok(total)
    }

    /// Sets or removes the deadline of a field, if it exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline_ms: Option<i64>) {
        if let Some(value) = self.field(name).map(|field| Draft::from_slice(&field.value.text())) {
            self.store(Field { deadline_ms, ..Field::new(name, &value) });
        }
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(pack) => pack.remove(name),
            Form::Table(table) => table.remove(name),
        }
    }

    /// Visits random fields of a hash that is not empty.
    pub fn pick<'a>(&'a self, picks: Picks, rng: &mut Rng, visit: impl FnMut(Field<'a>)) {
        match &self.0 {
            Form::Packed(pack) => {
                sampling::pick_walking(pack.len(), pack.iter(), picks, rng, visit)
            }
            Form::Table(table) => table.pick(picks, rng, visit),
        }
    }

    /// One step of a scan; see [`crate::table::Table::scan`]. A small hash is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Field<'a>)) -> u64 {
        if let Form::Table(table) = &self.0 {
            return table.scan(cursor, count, visit);
        }
        self.iter().for_each(visit);
        0
    }

    /// No field expires before this. Read on every access to the key, so it takes constant time.
    #[inline]
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        match &self.0 {
            Form::Packed(pack) => pack.earliest_deadline_ms(),
            Form::Table(table) => table.earliest_deadline_ms(),
        }
    }

    /// The deadline of the field that expires last, if every field has one.
    fn latest_deadline_ms(&self) -> Option<i64> {
        match &self.0 {
            Form::Packed(pack) if pack.is_timed() => pack.iter().last()?.deadline_ms,
            Form::Packed(_) => None,
            Form::Table(table) => table.latest_deadline_ms(),
        }
    }

    /// How many fields have a deadline before `now_ms`.
    #[inline]
    fn overdue_count(&self, now_ms: i64) -> usize {
        match &self.0 {
            Form::Packed(pack) if pack.is_timed() => pack.overdue(now_ms).count(),
            Form::Packed(_) => 0,
            Form::Table(table) => table.overdue_count(now_ms),
        }
    }

    /// Removes up to `limit` fields whose deadline is before `now_ms`, and returns their names.
    /// If it returns fewer, [`Self::earliest_deadline_ms`] is no longer before `now_ms`.
    pub fn expire_fields(&mut self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        match &mut self.0 {
            Form::Packed(pack) => pack.expire(now_ms, limit),
            Form::Table(table) => table.expire(now_ms, limit),
        }
    }

    #[inline]
    fn is_table(&self) -> bool {
        matches!(self.0, Form::Table(_))
    }

    #[inline]
    fn store(&mut self, field: Field) -> bool {
        note_deadline(&field);
        match &mut self.0 {
            Form::Packed(pack) => pack.insert(field),
            Form::Table(table) => table.insert(field),
        }
    }

    /// Takes the form that it needs after a string `longest` long has been stored.
    #[inline]
    fn settle(&mut self, longest: usize, limits: PackLimits) {
        if let Form::Packed(pack) = &mut self.0
            && !pack.still_fits(longest, limits)
        {
            self.become_table();
        }
    }

    #[cold]
    fn become_table(&mut self) {
        self.0 = table_of(self.iter(), self.len());
    }
}

#[inline]
fn note_deadline(field: &Field) {
    if field.deadline_ms.is_some() && !Hash::deadlines_are_in_use() {
        HAS_HAD_DEADLINE.store(true, Relaxed);
    }
}

fn table_of<'a>(fields: impl Iterator<Item = Field<'a>>, capacity: usize) -> Form {
    let mut table = FieldTable::with_capacity(capacity);
    for field in fields {
        table.insert(field);
    }
    Form::Table(Boxed::new(table))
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
        match &self.0 {
            Form::Packed(pack) => pack.heap_bytes(),
            Form::Table(table) => size_of::<FieldTable>() + table.heap_bytes(samples),
        }
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Packed(pack) if pack.fit() == Fit::Outgrown => "hashtable",
            Form::Packed(pack) if pack.is_timed() => "listpackex",
            Form::Packed(_) => "listpack",
            Form::Table(_) => "hashtable",
        }
    }

    #[inline]
    fn prefetch(&self, name: &[u8], pass: Pass) {
        match &self.0 {
            Form::Packed(pack) => pack.prefetch(),
            Form::Table(table) => table.prefetch(name, pass),
        }
    }
}
