//! An array whose clones share pages, so that a write to one of them copies a page.
//!
//! A search indexes it thousands of times, which is why it is not a tree.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::Slot;

const PAGE_LEN: usize = 128;

/// No page is empty, and all but the last are full.
#[derive(Clone)]
pub struct Pages<T>(Vec<Arc<Vec<T>>>);

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Pages<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * PAGE_LEN + last.len())
    }

    pub fn push(&mut self, item: T) {
        match self.0.last_mut().filter(|last| last.len() < PAGE_LEN) {
            Some(last) => Arc::make_mut(last).push(item),
            None => self.0.push(Arc::new(vec![item])),
        }
    }

    /// The last item takes its place.
    pub fn swap_remove(&mut self, slot: Slot) -> T {
        let page = Arc::make_mut(self.0.last_mut().expect("the slot is in use"));
        let last = page.pop().expect("no page is empty");
        self.0.pop_if(|page| page.is_empty());
        if slot as usize == self.len() { last } else { std::mem::replace(&mut self[slot], last) }
    }
}

impl<T> Index<Slot> for Pages<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: Slot) -> &T {
        &self.0[slot as usize / PAGE_LEN][slot as usize % PAGE_LEN]
    }
}

impl<T: Clone> IndexMut<Slot> for Pages<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut Arc::make_mut(&mut self.0[slot as usize / PAGE_LEN])[slot as usize % PAGE_LEN]
    }
}
