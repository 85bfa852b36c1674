//! The text of a ledger. It comes from files and from masters, so it may be anything.
//!
//! ```text
//! v1 shard writer serial owns 0-9 11 migrating partner 3-4 importing partner 12 took shard name
//! ```

use std::collections::BTreeMap;
use std::fmt;

use crate::node::nodes_file::read_run;
use crate::node::{Marks, NodeId, Ranges};

const VERSION: &str = "v1";
/// Leaves room to count on, whatever a file says.
pub const MAX_SERIAL: u64 = u64::MAX / 2;
/// In the order of [`Marks::all`].
const MARK_NAMES: [&str; 3] = ["migrating", "importing", "frozen"];
const TOOK: &str = "took";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub shard: NodeId,
    pub writer: NodeId,
    /// Rises with each entry of one writer.
    pub serial: u64,
    pub slots: Ranges,
    pub marks: Marks,
    pub taken_moves: BTreeMap<NodeId, NodeId>,
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { shard, writer, serial, slots, marks, taken_moves } = self;
        write!(out, "{VERSION} {shard} {writer} {serial} owns{slots}")?;
        for (name, marks) in MARK_NAMES.iter().zip(marks.all()) {
            let mut by_partner: BTreeMap<NodeId, Vec<u16>> = BTreeMap::new();
            marks.iter().for_each(|(slot, id)| by_partner.entry(*id).or_default().push(*slot));
            for (partner, slots) in by_partner {
                write!(out, " {name} {partner}{}", Ranges::from_iter(slots))?;
            }
        }
        taken_moves.iter().try_for_each(|(source, name)| write!(out, " {TOOK} {source} {name}"))
    }
}

impl Entry {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(text).ok()?.split(' ').collect();
        let mut parts = words.chunk_by(|_, next| *next != TOOK && !MARK_NAMES.contains(next));
        let [VERSION, shard, writer, serial, "owns", ref runs @ ..] = *parts.next()? else {
            return None;
        };
        let id = |word: &str| NodeId::parse(word.as_bytes());
        let ranges = |runs: &[&str]| runs.iter().map(|run| read_run(run).ok()).collect();
        let mut entry = Self {
            shard: id(shard)?,
            writer: id(writer)?,
            serial: serial.parse().ok().filter(|&serial| serial <= MAX_SERIAL)?,
            slots: ranges(runs)?,
            marks: Marks::default(),
            taken_moves: BTreeMap::new(),
        };
        // A slot has one mark, which also bounds the work that a short text can cause.
        let mut marked = Ranges::default();
        for part in parts {
            match *part {
                [TOOK, source, name] => _ = entry.taken_moves.insert(id(source)?, id(name)?),
                [kind, partner, ref runs @ ..] => {
                    let kind = MARK_NAMES.iter().position(|name| *name == kind)?;
                    let partner = id(partner)?;
                    let slots: Option<Ranges> = ranges(runs);
                    let slots = slots?.without(&marked);
                    entry.marks.all_mut()[kind].extend(slots.iter().map(|slot| (slot, partner)));
                    marked = marked.with(&slots);
                }
                _ => return None,
            }
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_and_a_damaged_one_does_not() {
        let [a, b] = ["a", "b"].map(|letter| letter.repeat(NodeId::LEN));
        let text = format!(
            "v1 {a} {b} 7 owns 0-9 11 migrating {a} 3-4 migrating {b} 5 importing {b} 12 \
             frozen {a} 9 took {a} {b}"
        );
        assert_eq!(Entry::parse(text.as_bytes()).unwrap().to_string(), text);
        for (good, bad) in [
            ("v1", "v2"),
            ("0-9", "9-0"),
            (" 11", " 16384"),
            ("frozen a", "frozen "),
            ("took", "took 1"),
        ] {
            assert_eq!(Entry::parse(text.replace(good, bad).as_bytes()), None, "{bad}");
        }
    }
}
