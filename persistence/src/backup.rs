//! The index of a cluster's backup, which is a folder with a snapshot of each master.
//!
//! ```text
//! pinion-backup 1
//! snapshot slots-0.rdb 52019 0-5460          its name, its length, and the master's slots
//! ```
//!
//! It is written last, and so a folder that has one is whole. A master that was importing a slot may
//! have keys of it that are not yet its own, so only the slots that are listed count.

use std::fmt;
use std::ops::RangeInclusive;

use pinion_engine::keyspace::SLOTS;

pub const INDEX_NAME: &str = "index.txt";
const TAG: &str = "pinion-backup";
const VERSION: &str = "1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    pub len: u64,
    pub slots: Vec<RangeInclusive<u16>>,
}

impl Index {
    /// Each slot must be in exactly one part.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        match lines.next().map_or(Vec::new(), |(line, _)| line.split_whitespace().collect())[..] {
            [TAG, VERSION] => {}
            [TAG, _] => return Err("the backup needs a later version of Pinion".into()),
            _ => return Err(format!("it does not start with `{TAG}`")),
        }
        let mut parts = Vec::new();
        let mut is_listed = vec![false; SLOTS];
        for (line, number) in lines {
            let part = Part::parse(line).ok_or_else(|| format!("line {number} is damaged"))?;
            for slot in part.slots.iter().cloned().flatten() {
                if std::mem::replace(&mut is_listed[usize::from(slot)], true) {
                    return Err(format!("line {number} lists slot {slot} again"));
                }
            }
            parts.push(part);
        }
        match is_listed.iter().position(|is_listed| !is_listed) {
            Some(slot) => Err(format!("no snapshot has slot {slot}")),
            None => Ok(Self(parts)),
        }
    }
}

impl Part {
    fn parse(line: &str) -> Option<Self> {
        let ["snapshot", name, len, ref ranges @ ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let slot = |text: &str| text.parse().ok().filter(|&slot| usize::from(slot) < SLOTS);
        let range = |text: &&str| {
            let (first, last) = text.split_once('-')?;
            Some(slot(first)?..=slot(last)?)
        };
        let slots = ranges.iter().map(range).collect::<Option<_>>()?;
        (!name.contains('/')).then_some(Self { name: name.into(), len: len.parse().ok()?, slots })
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{TAG} {VERSION}")?;
        for Part { name, len, slots } in &self.0 {
            write!(f, "snapshot {name} {len}")?;
            slots.iter().try_for_each(|range| write!(f, " {}-{}", range.start(), range.end()))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = "pinion-backup 1\nsnapshot a 1 0-9 20-16383\nsnapshot b 2 10-19\n";

    #[test]
    fn an_index_reads_the_same_with_other_line_ends() {
        let index = Index::parse(&WHOLE.replace('\n', " \r\n\r\n")).unwrap();
        assert_eq!(index.to_string(), WHOLE);
    }

    #[test]
    fn an_index_that_is_not_whole_is_refused() {
        for (old, new, expected) in [
            ("snapshot b 2 10-19\n", "", "no snapshot has slot 10"),
            ("10-19", "10-20", "line 3 lists slot 20 again"),
            ("16383", "16384", "line 2 is damaged"),
            (" b ", " ../b ", "line 3 is damaged"),
            ("backup 1", "backup 2", "the backup needs a later version of Pinion"),
        ] {
            assert_eq!(Index::parse(&WHOLE.replace(old, new)), Err(expected.into()));
        }
    }
}
