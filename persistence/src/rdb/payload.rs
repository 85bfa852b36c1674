//! The payloads of DUMP and FUNCTION DUMP: a body, a version and a checksum.

use pinion_engine::{Entry, Settings};

use super::error::require;
use super::format::{CRC, Encoding, opcode};
use super::read::{self, Input};
use super::write::{self, Output};
use super::{Format, Needs, Problem, TooNew, Version};

/// [`dump_for`] a receiver that loads everything, so `format` must have no `max_version`.
pub fn dump(entry: &Entry, format: Format) -> Vec<u8> {
    dump_for(entry, format).expect("the newest version holds every value")
}

/// Serializes an entry's value. A payload always has a checksum.
pub fn dump_for(entry: &Entry, format: Format) -> Result<Vec<u8>, TooNew> {
    let encoding = write::encoding_of(entry, format);
    format.admit(entry, encoding)?;
    let mut bytes = vec![encoding.code()];
    Output::in_memory(&mut bytes, format, |output| output.value(entry, encoding));
    Ok(seal(bytes, format.version(Needs::of(encoding))))
}

/// Whether version 11 holds all of an entry.
pub fn is_common(entry: &Entry) -> bool {
    Needs::of(write::encoding_of(entry, Format::default())) == Needs::default()
}

/// Serializes the sources of function libraries.
pub fn dump_functions(sources: &[impl AsRef<[u8]>], format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    Output::in_memory(&mut bytes, format, |output| output.functions(sources));
    seal(bytes, Version::COMMON)
}

pub(super) fn seal(mut body: Vec<u8>, version: Version) -> Vec<u8> {
    body.extend(version.number().to_le_bytes());
    body.extend(crc_fast::checksum(CRC, &body).to_le_bytes());
    body
}

/// A payload whose version and checksum are good.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    body: &'a [u8],
    pub version: Version,
}

impl<'a> Payload<'a> {
    /// As in Redis 8, a checksum of zero stands for none.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Problem> {
        let (covered, checksum) = bytes.split_last_chunk().ok_or(Problem::Truncated)?;
        let (body, version) = covered.split_last_chunk().ok_or(Problem::Truncated)?;
        let version = Version::new(u16::from_le_bytes(*version))?;
        let stored = u64::from_le_bytes(*checksum);
        if stored != 0 && stored != crc_fast::checksum(CRC, covered) {
            return Err(Problem::Checksum);
        }
        Ok(Self { body, version })
    }

    /// Decodes the output of DUMP. The entry has no record of use.
    pub fn entry(
        self,
        name: &[u8],
        deadline_ms: Option<i64>,
        settings: &Settings,
    ) -> Result<Entry, Problem> {
        let (input, dialect) = (&mut Input::new(self.body), self.version.dialect());
        let code = input.byte()?;
        let encoding = Encoding::from_code(code, dialect)
            .ok_or_else(|| read::unsupported_type(input, code))?;
        let entry = read::entry(input, encoding, name, deadline_ms, settings)?;
        require(input.is_empty(), "bytes follow the value")?;
        entry.ok_or(Problem::Malformed("the collection is empty"))
    }

    /// Decodes the output of FUNCTION DUMP into sources. Errors are worded as Redis's replies.
    pub fn functions(self) -> Result<Vec<Vec<u8>>, Problem> {
        let (mut input, mut sources) = (Input::new(self.body), Vec::new());
        while let Ok(code) = input.byte() {
            require(code != opcode::PRERELEASE_FUNCTION, "Pre-GA function format not supported")?;
            require(code == opcode::FUNCTION, "given type is not a function")?;
            let unreadable = |_| Problem::Malformed("Failed loading library payload");
            sources.push(input.string().map_err(unreadable)?.to_vec());
        }
        Ok(sources)
    }
}
