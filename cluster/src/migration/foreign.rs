//! The atomic moves of a Redis or Valkey master, as its replica follows them.
//!
//! Such a master passes on the keys of an import long before it owns their slots, and deletes those of
//! a failed import or a finished export some time afterwards. A replica that is promoted in between must
//! delete them itself. It cannot simply drop every slot that it does not own: the keys of a move by
//! SETSLOT and MIGRATE, of which it is told nothing, are the only copy. So it keeps track of the slots
//! that its master's [`Notice`]s name, and **drops only those, and only if they are not its own**.
//!
//! ```text
//! Redis    CLUSTER SYNCSLOTS CONF ASM-TASK name:source:target:operation:state:0-9 20-29
//! Valkey   CLUSTER SYNCSLOTS ESTABLISH SOURCE source NAME name SLOTSRANGE 0 9 20 29
//!          CLUSTER SYNCSLOTS FINISH STATE <SUCCESS | FAILED> NAME name [MESSAGE text]
//! ```
//!
//! Valkey says nothing of its exports.

use std::ops::RangeInclusive;

use crate::node::{Ranges, SLOT_COUNT};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Keys of these slots may follow.
    ImportBegan {
        name: String,
        slots: Ranges,
    },
    ImportEnded {
        name: String,
        has_succeeded: bool,
    },
    /// These slots may go or have gone, and their keys are yet to be deleted. It replaces the last such
    /// notice, and names no slot if the export has failed.
    Leaving(Ranges),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the master's notice of a slot migration cannot be read")]
pub struct Unreadable;

impl Notice {
    /// Reads the words after CLUSTER SYNCSLOTS. Most say nothing that concerns a replica.
    pub fn from_command(words: &[&[u8]]) -> Result<Option<Self>, Unreadable> {
        let Some((verb, options)) = words.split_first() else { return Ok(None) };
        let notice = match &verb.to_ascii_uppercase()[..] {
            b"CONF" => match after(options, "ASM-TASK") {
                Some([task, ..]) => Self::of_task(task),
                _ => return Ok(None),
            },
            b"ESTABLISH" => Self::established(options),
            b"FINISH" => Self::finished(options),
            _ => return Ok(None),
        };
        notice.map(Some).ok_or(Unreadable)
    }

    /// Reads a field of a snapshot that was taken while a move was under way.
    pub fn from_snapshot(field: &[u8], value: &[u8]) -> Result<Option<Self>, Unreadable> {
        let notice = match field {
            b"cluster-asm-task" => Self::of_task(value),
            b"slot-import" => Self::of_import(value),
            _ => return Ok(None),
        };
        notice.map(Some).ok_or(Unreadable)
    }

    fn of_task(task: &[u8]) -> Option<Self> {
        let fields: Vec<_> = str::from_utf8(task).ok()?.split(':').collect();
        let [name, _source, _target, operation, state, runs, ..] = fields[..] else { return None };
        let name = name.into();
        let slots = read_runs(runs)?;
        Some(match (operation, state) {
            ("import", "completed") => Self::ImportEnded { name, has_succeeded: true },
            ("import", "failed" | "canceled") => Self::ImportEnded { name, has_succeeded: false },
            ("import", _) => Self::ImportBegan { name, slots },
            ("migrate", "failed" | "canceled") => Self::Leaving(Ranges::default()),
            ("migrate", _) => Self::Leaving(slots),
            _ => return None,
        })
    }

    /// `name 0-9 20-29`
    fn of_import(import: &[u8]) -> Option<Self> {
        let (name, runs) = str::from_utf8(import).ok()?.split_once(' ')?;
        Some(Self::ImportBegan { name: name.into(), slots: read_runs(runs)? })
    }

    fn established(options: &[&[u8]]) -> Option<Self> {
        let words = after(options, "SLOTSRANGE")?.iter();
        let bounds: Vec<_> = words.map_while(|it| str::from_utf8(it).ok()?.parse().ok()).collect();
        let runs = bounds.chunks(2).map(|pair| run(pair[0], *pair.get(1)?));
        let slots = runs.collect::<Option<_>>()?;
        Some(Self::ImportBegan { name: value(options, "NAME")?.into(), slots })
    }

    fn finished(options: &[&[u8]]) -> Option<Self> {
        let has_succeeded = value(options, "STATE")?.eq_ignore_ascii_case("SUCCESS");
        Some(Self::ImportEnded { name: value(options, "NAME")?.into(), has_succeeded })
    }
}

/// One slot of an import that has ended, as the replica sees it.
#[derive(Clone, Copy, Debug)]
pub struct EndedImport {
    pub has_succeeded: bool,
    pub has_keys: bool,
    pub is_masters: bool,
}

impl EndedImport {
    /// Whether the slot must still be dropped on promotion, until TRIMSLOTS empties it.
    ///
    /// Its keys cannot go at once: a master's successor reports every import that it inherits as
    /// failed, also one whose slots it has. And no TRIMSLOTS need come for an empty slot, which may
    /// later be filled key by key.
    pub fn leaves_partial_copy(self) -> bool {
        !self.has_succeeded && self.has_keys && !self.is_masters
    }
}

/// The words that follow a keyword.
fn after<'a>(words: &'a [&'a [u8]], keyword: &str) -> Option<&'a [&'a [u8]]> {
    let index = words.iter().position(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))?;
    Some(&words[index + 1..])
}

fn value<'a>(words: &'a [&'a [u8]], keyword: &str) -> Option<&'a str> {
    str::from_utf8(after(words, keyword)?.first()?).ok()
}

fn read_runs(text: &str) -> Option<Ranges> {
    let read = |word: &str| {
        let (first, last) = word.split_once('-')?;
        run(first.parse().ok()?, last.parse().ok()?)
    };
    text.split_ascii_whitespace().map(read).collect()
}

fn run(first: u16, last: u16) -> Option<RangeInclusive<u16>> {
    (first <= last && usize::from(last) < SLOT_COUNT).then_some(first..=last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `_` stands for a space inside a word.
    fn read(command: &str) -> Result<Option<Notice>, Unreadable> {
        let words: Vec<_> = command.split(' ').map(|word| word.replace('_', " ")).collect();
        Notice::from_command(&words.iter().map(String::as_bytes).collect::<Vec<_>>())
    }

    #[test]
    fn each_make_s_notices_are_read() {
        let slots = Ranges::from_iter([0..=9, 20..=20]);
        let began = Notice::ImportBegan { name: "n".into(), slots: slots.clone() };
        let ended = |has_succeeded| Notice::ImportEnded { name: "n".into(), has_succeeded };
        for (command, notice) in [
            ("CONF ASM-TASK n:a:b:import:connecting:0-9_20-20", began.clone()),
            ("conf asm-task n:a:b:import:completed:0-9_20-20:more", ended(true)),
            ("CONF ASM-TASK n:a:b:import:failed:0-9_20-20", ended(false)),
            ("CONF ASM-TASK n:a:b:migrate:completed:0-9_20-20", Notice::Leaving(slots)),
            ("CONF ASM-TASK n:a:b:migrate:failed:0-9", Notice::Leaving(Ranges::default())),
            ("ESTABLISH SOURCE a NAME n SLOTSRANGE 0 9 20 20", began.clone()),
            ("FINISH STATE SUCCESS NAME n MESSAGE ", ended(true)),
            ("FINISH STATE FAILED NAME n MESSAGE name", ended(false)),
        ] {
            assert_eq!(read(command), Ok(Some(notice)), "{command}");
        }
        assert_eq!(Notice::from_snapshot(b"slot-import", b"n 0-9 20-20"), Ok(Some(began)));
        assert_eq!(Notice::from_snapshot(b"repl-id", b"n"), Ok(None));
        for command in ["CONF SLOT-INFO 0:2:0", "ACK", "SNAPSHOT-EOF", "FAILOVER-GRANTED"] {
            assert_eq!(read(command), Ok(None), "{command}");
        }
    }

    #[test]
    fn a_damaged_notice_is_refused() {
        for command in [
            "CONF ASM-TASK n:a:b:import:connecting",
            "CONF ASM-TASK n:a:b:import:connecting:9-0",
            "CONF ASM-TASK n:a:b:import:connecting:0-16384",
            "CONF ASM-TASK n:a:b:copy:connecting:0-9",
            "ESTABLISH SOURCE a NAME n SLOTSRANGE 0 9 20",
            "FINISH NAME n",
        ] {
            assert_eq!(read(command), Err(Unreadable), "{command}");
        }
    }
}
