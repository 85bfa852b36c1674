//! The Set type: sorted integers, a pack of members in order of arrival, or tables.
//!
//! Members go in and come out as canonical [`Stored`], so sets of integers never print or parse one
//! among themselves.

mod integers;
mod large;
mod probe;
pub(super) mod sampling;
#[cfg(test)]
mod tests;

use either::Either;
use fastrand::Rng;
use integers::Integers;
use large::Large;
pub use probe::Probe;
use smallvec::SmallVec;

use super::buffer::Boxed;
use super::pack::{Fit, Pack};
use super::{Contents, Element, Stored};
use crate::commands::support::Picks;
use crate::table::Pass;
use crate::{PackLimits, Settings};

/// A table with more items than this is freed off the data cores.
pub(super) const ITEMS_SLOW_TO_FREE: usize = 64;
/// No setting keeps more than 1 GiB of integers sorted.
const MAX_SORTED_INTEGERS: usize = 1 << 27;

/// How large a set may grow in each small form. Methods that take this also take `&Settings`.
#[derive(Clone, Copy, Debug)]
pub struct SetLimits {
    max_integers: usize,
    packed: PackLimits,
}

impl From<&Settings> for SetLimits {
    #[inline]
    fn from(settings: &Settings) -> Self {
        let max_integers = settings.set_max_intset_entries.min(MAX_SORTED_INTEGERS);
        Self { max_integers, packed: settings.set }
    }
}

impl SetLimits {
    /// Whether a set of `len` members is in tables, whatever they are, and so has no order.
    pub fn is_beyond(self, len: usize) -> bool {
        len > self.max_integers.max(self.packed.max_entries)
    }
}

#[derive(Clone)]
enum Form {
    Integers(Integers),
    Packed(Pack),
    /// See [`Fit::Outgrown`].
    Outgrown(Pack),
    Large(Boxed<Large>),
}

impl Form {
    fn large<'a>(members: impl Iterator<Item = Stored<'a>> + Clone) -> Self {
        Self::Large(Boxed::new(Large::of(members)))
    }
}

#[derive(Clone)]
pub struct Set(Form);

impl Default for Set {
    fn default() -> Self {
        Self(Form::Integers(Integers::default()))
    }
}

impl Set {
    /// A set of `members`, which differ.
    pub fn from_distinct<'a>(
        members: impl ExactSizeIterator<Item = Stored<'a>> + Clone,
        limits: SetLimits,
    ) -> Self {
        if let Some(mut values) = integers_of(members.clone()) {
            return Self::from_integers(&mut values, limits);
        }
        Self(form_of_texts(members.clone(), members.len(), limits))
    }

    /// A set of `values`, which may repeat if they are few enough for the sorted form.
    pub fn from_integers(values: &mut [i64], limits: SetLimits) -> Self {
        Self(if values.len() <= limits.max_integers {
            Form::Integers(Integers::of(values))
        } else {
            Form::large(values.iter().copied().map(Stored::Integer))
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(pack) | Form::Outgrown(pack) => pack.len(),
            Form::Large(large) => large.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Form::Integers(integers) => integers.is_empty(),
            Form::Packed(pack) | Form::Outgrown(pack) => pack.is_empty(),
            Form::Large(large) => large.len() == 0,
        }
    }

    #[inline]
    pub fn members(&self) -> impl Iterator<Item = Stored<'_>> + Clone {
        match &self.0 {
            Form::Integers(set) => Either::Left(Either::Left(set.iter().map(Stored::Integer))),
            Form::Packed(pack) | Form::Outgrown(pack) => Either::Left(Either::Right(pack.iter())),
            Form::Large(large) => Either::Right(large.iter()),
        }
    }

    /// The texts of [`Self::members`].
    pub fn iter(&self) -> impl Iterator<Item = Element<'_>> + Clone {
        self.members().map(Stored::text)
    }

    #[inline]
    pub fn contains(&self, member: Stored) -> bool {
        match &self.0 {
            Form::Integers(integers) => index_of(integers, member).is_some(),
            Form::Packed(pack) | Form::Outgrown(pack) => offset_of(pack, member).is_some(),
            Form::Large(large) => large.contains(member),
        }
    }

    /// Takes at once the form for `count` members that are about to be inserted.
    #[inline]
    pub fn reserve(&mut self, count: usize, limits: SetLimits) {
        let packable = count <= limits.packed.max_entries;
        match &self.0 {
            Form::Integers(_) if count <= limits.max_integers => {}
            Form::Integers(_) if packable && self.is_empty() => {
                self.0 = Form::Packed(Pack::default());
            }
            Form::Packed(_) | Form::Outgrown(_) if packable => {}
            Form::Large(_) => {}
            _ => self.become_large(),
        }
    }

    /// [`Self::reserve`] and [`Self::insert`]. Returns how many members are new.
    #[inline]
    pub fn insert_all<'a>(
        &mut self,
        members: impl ExactSizeIterator<Item = Stored<'a>> + Clone,
        limits: SetLimits,
    ) -> usize {
        if (2..=limits.max_integers).contains(&members.len())
            && self.is_empty()
            && let Some(mut values) = integers_of(members.clone())
        {
            *self = Self::from_integers(&mut values, limits);
            return self.len();
        }
        self.reserve(members.len(), limits);
        members.filter(|&member| self.insert(member, limits)).count()
    }

    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Stored, limits: impl Into<SetLimits>) -> bool {
        if let Form::Large(large) = &mut self.0 {
            return large.insert(member);
        }
        self.insert_into_small(member, limits.into())
    }

    fn insert_into_small(&mut self, member: Stored, limits: SetLimits) -> bool {
        let old_fit = if let Form::Outgrown(_) = self.0 { Fit::Outgrown } else { Fit::Packed };
        match (&mut self.0, member) {
            (Form::Integers(integers), Stored::Integer(value)) => {
                let Err(index) = integers.search(value) else { return false };
                integers.insert(index, value);
                if integers.len() > limits.max_integers {
                    self.become_large();
                }
            }
            (Form::Integers(integers), _) => {
                let members = integers.iter().map(Stored::Integer).chain([member]);
                self.0 = form_of_texts(members, integers.len() + 1, limits);
            }
            (Form::Packed(pack) | Form::Outgrown(pack), _) => {
                if offset_of(pack, member).is_some() {
                    return false;
                }
                let bytes = pack.heap_bytes() + member.packed_len();
                let fit = old_fit.grown(pack.len() + 1, bytes, member.text_len(), limits.packed);
                if fit == Fit::Large {
                    self.0 = Form::large(pack.iter().chain([member]));
                    return true;
                }
                pack.push(&[member]);
                if fit != old_fit {
                    self.0 = Form::Outgrown(std::mem::take(pack));
                }
            }
            (Form::Large(_), _) => unreachable!("the set is small"),
        }
        true
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: Stored) -> bool {
        match &mut self.0 {
            Form::Integers(set) => index_of(set, member).map(|index| set.remove(index)).is_some(),
            Form::Packed(pack) | Form::Outgrown(pack) => {
                offset_of(pack, member).map(|offset| pack.splice(offset, 1, &[])).is_some()
            }
            Form::Large(large) => large.remove(member),
        }
    }

    /// Removes a random member of a set that is not empty, and shows it to `visit`.
    #[inline]
    pub fn pop(&mut self, rng: &mut Rng, visit: impl FnOnce(&[u8])) {
        match &mut self.0 {
            Form::Integers(integers) => {
                let index = rng.usize(..integers.len());
                visit(&Element::from(integers.get(index)));
                integers.remove(index);
            }
            Form::Packed(pack) | Form::Outgrown(pack) => {
                let mut members = pack.iter();
                members.pass(rng.usize(..pack.len()));
                let offset = members.offset();
                visit(&members.next().expect("the set is not empty").text());
                pack.splice(offset, 1, &[]);
            }
            Form::Large(large) => large.pop(rng, |member| visit(&member.text())),
        }
    }

    /// Visits random members of a set that is not empty.
    pub fn pick(&self, picks: Picks, rng: &mut Rng, mut visit: impl FnMut(&[u8])) {
        let mut visit = |member: Stored| visit(&member.text());
        match &self.0 {
            Form::Integers(integers) => sampling::pick_indexes(self.len(), picks, rng, |index| {
                visit(Stored::Integer(integers.get(index)));
            }),
            Form::Packed(pack) | Form::Outgrown(pack) => {
                sampling::pick_walking(pack.len(), pack.iter(), picks, rng, visit);
            }
            Form::Large(large) => large.pick(picks, rng, visit),
        }
    }

    /// One step of a scan; see [`crate::table::Table::scan`]. A small set is visited whole.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Element<'a>),
    ) -> u64 {
        if let Form::Large(large) = &self.0 {
            return large.scan(cursor, count, |member| visit(member.text()));
        }
        self.iter().for_each(visit);
        0
    }

    #[cold]
    fn become_large(&mut self) {
        self.0 = Form::large(self.members());
    }
}

/// The values, if all members are integers.
#[inline]
fn integers_of<'a>(members: impl Iterator<Item = Stored<'a>>) -> Option<SmallVec<[i64; 32]>> {
    members.map(Stored::integer).collect()
}

/// The form of `len` members that differ, and are not all integers.
fn form_of_texts<'a>(
    members: impl Iterator<Item = Stored<'a>> + Clone,
    len: usize,
    limits: SetLimits,
) -> Form {
    let bytes = members.clone().map(Stored::packed_len).sum();
    let longest = members.clone().map(Stored::text_len).max().unwrap_or(0);
    match Fit::Packed.grown(len, bytes, longest, limits.packed) {
        Fit::Packed => Form::Packed(members.collect()),
        Fit::Outgrown => Form::Outgrown(members.collect()),
        Fit::Large => Form::large(members),
    }
}

#[inline]
fn index_of(integers: &Integers, member: Stored) -> Option<usize> {
    let Stored::Integer(value) = member else { return None };
    integers.search(value).ok()
}

#[inline]
fn offset_of(pack: &Pack, member: Stored) -> Option<usize> {
    pack.iter().search::<1>(member).map(|(_, offset)| offset)
}

impl Contents for Set {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        matches!(&self.0, Form::Large(large) if large.len() > ITEMS_SLOW_TO_FREE)
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.heap_bytes(),
            Form::Packed(pack) | Form::Outgrown(pack) => pack.heap_bytes(),
            Form::Large(large) => large.heap_bytes(samples),
        }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(_) => "listpack",
            Form::Outgrown(_) | Form::Large(_) => "hashtable",
        }
    }

    #[inline]
    fn prefetch(&self, member: &[u8], pass: Pass) {
        match &self.0 {
            Form::Integers(integers) => integers.prefetch(),
            Form::Packed(pack) | Form::Outgrown(pack) => pack.prefetch(),
            Form::Large(large) => large.prefetch(member.into(), pass),
        }
    }
}
