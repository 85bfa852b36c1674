//! A large set: a table of its integers, and one of its other members.
//!
//! An integer lies in its bucket, so it takes no allocation and a look-up follows no pointer. Two
//! tables, where one might change its kind, spare a set of millions a pause when it gets its first text.

use fastrand::Rng;

use super::sampling;
use crate::commands::support::Picks;
use crate::keyspace::hash;
use crate::table::{CURSOR_BITS, Named, Pass, SharedTable};
use crate::types::{Blob, Stored};

/// Set in the cursor of a scan that is done with the texts.
const IN_INTEGERS: u64 = 1 << CURSOR_BITS;

#[derive(Clone)]
struct Integer([u8; 8]);

impl Integer {
    #[inline]
    fn stored<'a>(&self) -> Stored<'a> {
        Stored::Integer(i64::from_ne_bytes(self.0))
    }
}

impl Named for Integer {
    #[inline]
    fn name(&self) -> &[u8] {
        &self.0
    }
}

#[inline]
fn text(blob: &Blob) -> Stored<'_> {
    Stored::Bytes(blob.name())
}

/// Members are canonical. A table is absent until it is needed, as most sets need only one.
#[derive(Clone, Default)]
pub(super) struct Large {
    texts: Option<SharedTable<Blob>>,
    integers: Option<SharedTable<Integer>>,
}

impl Large {
    /// Of members that may repeat.
    pub fn of<'a>(members: impl Iterator<Item = Stored<'a>> + Clone) -> Self {
        let is_integer = |member: &Stored| matches!(member, Stored::Integer(_));
        let integer_count = members.clone().filter(is_integer).count();
        let text_count = members.clone().count() - integer_count;
        let mut large = Self {
            texts: (text_count > 0).then(|| SharedTable::with_capacity(text_count)),
            integers: (integer_count > 0).then(|| SharedTable::with_capacity(integer_count)),
        };
        members.for_each(|member| _ = large.insert(member));
        large
    }

    #[inline]
    fn text_count(&self) -> usize {
        self.texts.as_ref().map_or(0, SharedTable::len)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.text_count() + self.integers.as_ref().map_or(0, SharedTable::len)
    }

    pub fn heap_bytes(&self, samples: usize) -> usize {
        size_of::<Self>()
            + self.texts.as_ref().map_or(0, |table| sampling::table_bytes(table, samples))
            + self.integers.as_ref().map_or(0, SharedTable::overhead_bytes)
    }

    pub fn iter(&self) -> impl Iterator<Item = Stored<'_>> + Clone {
        let texts = self.texts.iter().flat_map(SharedTable::iter).map(text);
        texts.chain(self.integers.iter().flat_map(SharedTable::iter).map(Integer::stored))
    }

    #[inline]
    pub fn contains(&self, member: Stored) -> bool {
        #[inline]
        fn has<T: Named + Clone>(table: &Option<SharedTable<T>>, name: &[u8]) -> bool {
            table.as_ref().is_some_and(|table| table.get(hash(name), name).is_some())
        }
        match member {
            Stored::Bytes(name) => has(&self.texts, name),
            Stored::Integer(value) => has(&self.integers, &value.to_ne_bytes()),
        }
    }

    #[inline]
    pub fn prefetch(&self, member: Stored, pass: Pass) {
        match (member, &self.texts, &self.integers) {
            (Stored::Bytes(name), Some(table), _) => table.prefetch(name, pass),
            (Stored::Integer(value), _, Some(table)) if pass == Pass::Bucket => {
                table.prefetch(&value.to_ne_bytes(), pass);
            }
            _ => {}
        }
    }

    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Stored) -> bool {
        #[inline]
        fn add<T: Named + Clone>(
            table: &mut SharedTable<T>,
            name: &[u8],
            item: impl FnOnce() -> T,
        ) -> bool {
            let hash = hash(name);
            let is_new = table.find(hash, name).is_none();
            if is_new {
                table.insert(hash, item());
            }
            is_new
        }
        match member {
            Stored::Bytes(name) => {
                add(self.texts.get_or_insert_default(), name, || Blob::new(name, &[]))
            }
            Stored::Integer(value) => {
                let name = value.to_ne_bytes();
                add(self.integers.get_or_insert_default(), &name, || Integer(name))
            }
        }
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: Stored) -> bool {
        #[inline]
        fn take<T: Named + Clone>(table: &mut Option<SharedTable<T>>, name: &[u8]) -> bool {
            table.as_mut().is_some_and(|table| table.remove(hash(name), name).is_some())
        }
        match member {
            Stored::Bytes(name) => take(&mut self.texts, name),
            Stored::Integer(value) => take(&mut self.integers, &value.to_ne_bytes()),
        }
    }

    /// Whether a random member is a text, with each member as likely as any other.
    #[inline]
    fn draws_text(&self, rng: &mut Rng) -> bool {
        rng.usize(..self.len()) < self.text_count()
    }

    /// Removes a random member of a set that is not empty, and shows it to `visit`.
    #[inline]
    pub fn pop(&mut self, rng: &mut Rng, visit: impl FnOnce(Stored)) {
        fn take<T: Named + Clone>(table: &mut Option<SharedTable<T>>, rng: &mut Rng) -> T {
            let table = table.as_mut().expect("the table was drawn");
            table.remove_at(table.random(rng).expect("the table was drawn"))
        }
        match self.draws_text(rng) {
            true => visit(text(&take(&mut self.texts, rng))),
            false => visit(take(&mut self.integers, rng).stored()),
        }
    }

    /// Visits random members of a set that is not empty.
    pub fn pick<'a>(&'a self, picks: Picks, rng: &mut Rng, mut visit: impl FnMut(Stored<'a>)) {
        match (&self.texts, &self.integers) {
            (Some(texts), None) => sampling::pick_blobs(texts, picks, rng, |it| visit(text(it))),
            _ => {
                let draw = |rng: &mut Rng| self.draw(rng);
                sampling::pick(self.len(), self.iter(), draw, |&member| member, picks, rng, visit);
            }
        }
    }

    fn draw(&self, rng: &mut Rng) -> Stored<'_> {
        fn from<'a, T: Named + Clone>(table: &'a Option<SharedTable<T>>, rng: &mut Rng) -> &'a T {
            sampling::draw_item(table.as_ref().expect("the table was drawn"), rng)
        }
        match self.draws_text(rng) {
            true => text(from(&self.texts, rng)),
            false => from(&self.integers, rng).stored(),
        }
    }

    /// One step of a scan, first of the texts and then of the integers; see [`SharedTable::scan`].
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Stored<'a>)) -> u64 {
        let mut visited = 0;
        let mut cursor = cursor;
        if cursor & IN_INTEGERS == 0
            && let Some(table) = &self.texts
        {
            cursor = table.scan(cursor, count, |blob| {
                visited += 1;
                visit(text(blob));
            });
            if cursor != 0 {
                return cursor;
            }
        }
        let Some(table) = self.integers.as_ref().filter(|table| !table.is_empty()) else {
            return 0;
        };
        if visited >= count {
            return IN_INTEGERS;
        }
        // A cursor from the texts of a set that has since been replaced says nothing of the integers.
        let cursor = if cursor & IN_INTEGERS == 0 { 0 } else { cursor & !IN_INTEGERS };
        match table.scan(cursor, count - visited, |integer| visit(integer.stored())) {
            0 => 0,
            next => next | IN_INTEGERS,
        }
    }
}
