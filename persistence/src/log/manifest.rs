//! The text file that says which files make up a log. It is only ever replaced whole.
//!
//! Replacing it is the one atomic step by which a log gains a segment or a base. Whatever else lies in
//! the directory is history or is left from a crash, and is never loaded.
//! `docs/internals/formats.md` lists its lines.

use std::fmt::Write;

use super::Membership;
use super::record::checksum;

pub const NAME: &str = "manifest";
/// An empty file that is there once a manifest has been.
pub const COMMITTED_MARK: &str = "committed";
/// The format that is written. In format 1 nothing has a time, and a command may have the name that
/// `rename-command` gave it.
pub const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Base {
    pub id: u64,
    pub len: u64,
}

impl Base {
    pub fn name_of(id: u64) -> String {
        format!("{id}.rdb")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub id: u64,
    /// Known once a start has recovered and synced the segment.
    pub len: Option<usize>,
}

impl Segment {
    pub fn name(&self) -> String {
        format!("{}.log", self.id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub(super) version: u32,
    pub(super) salt: u32,
    /// Of the boot in which the segments without a length were written.
    pub(super) boot_id: String,
    /// `None` if the log starts from no data.
    pub base: Option<Base>,
    /// The number of the first record after the base.
    pub(super) first_record: u64,
    /// The Unix time from which the records have times: that of the base, or of the upgrade.
    pub(super) since_micros: Option<i64>,
    /// In the manifest of a past era, when that ended.
    pub(super) until_micros: Option<i64>,
    pub(super) segments: Vec<Segment>,
    /// See [`crate::foreign`].
    pub known_files: Vec<u64>,
    /// While the data is a copy in a guarded group.
    pub(super) membership: Option<Membership>,
}

impl Manifest {
    /// Whether the records mean the same under any `rename-command`.
    pub fn has_declared_names(&self) -> bool {
        self.version >= 2
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.base
            .map(|base| Base::name_of(base.id))
            .into_iter()
            .chain(self.segments.iter().map(Segment::name))
    }

    pub(super) fn to_text(&self) -> String {
        let mut text = String::new();
        let mut line =
            |line: std::fmt::Arguments| writeln!(text, "{line}").expect("a string takes any text");
        line(format_args!(
            "pinion-log {}\nsalt {}\nboot {}",
            self.version, self.salt, self.boot_id
        ));
        self.base.iter().for_each(|Base { id, len }| line(format_args!("base {id} {len}")));
        line(format_args!("first-record {}", self.first_record));
        self.since_micros.iter().for_each(|time| line(format_args!("since {time}")));
        self.until_micros.iter().for_each(|time| line(format_args!("until {time}")));
        for Segment { id, len } in &self.segments {
            line(format_args!(
                "segment {id}{}",
                len.map(|len| format!(" {len}")).unwrap_or_default()
            ));
        }
        self.known_files.iter().for_each(|fingerprint| line(format_args!("known {fingerprint}")));
        self.membership.iter().for_each(|membership| line(format_args!("copy {membership}")));
        format!("{text}crc {}\n", checksum(&[text.as_bytes()]))
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        const DAMAGED: &str = "the manifest is damaged";
        let text = str::from_utf8(bytes).map_err(|_| DAMAGED)?;
        let (body, crc) = text.rsplit_once("crc ").ok_or(DAMAGED)?;
        if crc.trim_end().parse() != Ok(checksum(&[body.as_bytes()])) {
            return Err(DAMAGED);
        }
        let mut lines = body.lines();
        let version = lines.next().and_then(|line| line.strip_prefix("pinion-log ")?.parse().ok());
        let Some(version @ 1..=VERSION) = version else {
            return Err("the log is in a later format, which needs a later version of Pinion");
        };
        let mut manifest = Self { version, ..Self::default() };
        lines.try_for_each(|line| manifest.read_line(line)).ok_or(DAMAGED)?;
        if manifest.first_record == 0 { Err(DAMAGED) } else { Ok(manifest) }
    }

    fn read_line(&mut self, line: &str) -> Option<()> {
        match *line.split(' ').collect::<Vec<_>>() {
            ["salt", salt] => self.salt = salt.parse().ok()?,
            ["boot", id] => self.boot_id = id.into(),
            ["base", id, len] => {
                self.base = Some(Base { id: id.parse().ok()?, len: len.parse().ok()? })
            }
            ["first-record", number] => self.first_record = number.parse().ok()?,
            ["since", time] => self.since_micros = Some(time.parse().ok()?),
            ["until", time] => self.until_micros = Some(time.parse().ok()?),
            ["segment", id] => self.segments.push(Segment { id: id.parse().ok()?, len: None }),
            ["segment", id, len] => {
                self.segments.push(Segment { id: id.parse().ok()?, len: Some(len.parse().ok()?) })
            }
            ["known", fingerprint] => self.known_files.push(fingerprint.parse().ok()?),
            ["copy", _, ..] => self.membership = Some(Membership::parse(&line["copy ".len()..])?),
            _ => return None,
        }
        Some(())
    }
}
