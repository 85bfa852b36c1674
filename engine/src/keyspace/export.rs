//! Copying the keys of some slots out of a shard, in small steps while they are written to.
//!
//! A walk puts each key of the slots in a backlog, and so does every change to one. Each step hands
//! out some of the backlog's keys as they are then. Whenever the walk is over and the backlog empty,
//! what was handed out last for each name is exactly what the slots hold.

use std::ops::ControlFlow;

use super::{Entry, Key, Shard, slot};
use crate::table::{Named, Place, SlotCursor, Table};

struct Name(Box<[u8]>);

impl Named for Name {
    fn name(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Default)]
struct Backlog(Table<Name>);

impl Backlog {
    fn add(&mut self, name: &[u8]) {
        let key = Key::new(name);
        if self.0.find(key.hash, name).is_none() {
            self.0.insert(key.hash, Name(name.into()));
        }
    }
}

pub(super) struct Export {
    has_slot: Box<dyn Fn(u16) -> bool + Send>,
    cursor: Option<SlotCursor>,
    backlog: Backlog,
}

/// What an export has yet to hand out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExportProgress {
    pub is_walking: bool,
    pub backlog: usize,
}

impl Shard {
    /// Starts an export in cluster mode, in place of any other. It does not follow a flush: see
    /// [`Self::flush_count`].
    pub fn start_export(&mut self, has_slot: Box<dyn Fn(u16) -> bool + Send>) {
        let cursor = Some(SlotCursor::default());
        self.export = Some(Box::new(Export { has_slot, cursor, backlog: Backlog::default() }));
    }

    pub fn stop_export(&mut self) {
        self.export = None;
    }

    /// Hands keys to `send`, with no entry if they are gone, until it breaks off or none is left.
    pub fn advance_export(
        &mut self,
        mut send: impl FnMut(&[u8], Option<&Entry>) -> ControlFlow<()>,
    ) -> ExportProgress {
        let Export { has_slot, cursor, backlog } =
            &mut **self.export.as_mut().expect("an export was started");
        let entries = self.databases[0].entries();
        // The walk goes on even while changes come faster than they are sent, so that it ends.
        if let Some(from) = *cursor {
            *cursor = entries.walk_slots(from, &*has_slot, |entry| {
                backlog.add(entry.name());
                ControlFlow::Continue(())
            });
        }
        while let Some(place) = backlog.0.random(&mut self.rng) {
            let Name(name) = backlog.0.remove_at(place);
            if send(&name, entries.get(Key::new(&name).hash, &name)).is_break() {
                break;
            }
        }
        ExportProgress { is_walking: cursor.is_some(), backlog: backlog.0.len() }
    }

    #[inline(always)]
    pub(super) fn note_for_export(&mut self, db: usize, place: Place) {
        if self.export.is_some() {
            self.add_to_backlog(db, place);
        }
    }

    #[cold]
    fn add_to_backlog(&mut self, db: usize, place: Place) {
        if let Some(export) = &mut self.export {
            let name = self.databases[db].entries.at(place).name();
            if (export.has_slot)(slot(name)) {
                export.backlog.add(name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::keyspace::ValueRef;
    use crate::{Settings, Standalone};

    fn text(entry: &Entry) -> Vec<u8> {
        let ValueRef::Text(text) = entry.value() else { panic!("only strings were stored") };
        text.joined().into_owned()
    }

    #[test]
    fn a_copy_catches_up_with_writes() {
        let mut engine =
            Standalone::new(1, Settings { in_cluster: true, ..Settings::default() }, 0);
        let (mut rng, mut copy) = (fastrand::Rng::with_seed(7), HashMap::new());
        (0..6000).for_each(|key| _ = engine.run(&format!("SET {key} old")));
        engine.shard.start_export(Box::new(|slot| slot % 3 == 0));
        for step in 0.. {
            for key in (0..100).map(|_| rng.u32(..7000)).filter(|_| step < 20) {
                let verbs = [format!("DEL {key}"), format!("APPEND {key} {step}")];
                engine.run(&verbs[key as usize % 2]);
            }
            let mut room = 0..100;
            let progress = engine.shard.advance_export(|name, entry| {
                copy.insert(name.to_vec(), entry.map(text));
                room.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
            });
            if step >= 20 && progress == (ExportProgress { is_walking: false, backlog: 0 }) {
                break;
            }
        }
        copy.retain(|_, text| text.is_some());
        let entries = engine.shard.databases()[0].entries().iter();
        let exported = entries.filter(|entry| slot(entry.name()).is_multiple_of(3));
        assert_eq!(copy, exported.map(|e| (e.name().to_vec(), Some(text(e)))).collect());
    }
}
