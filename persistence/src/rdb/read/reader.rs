//! The framing pass: a file as a sequence of items, with no value decoded.

use pinion_engine::{Entry, Settings};

use super::{Bytes, Input, skip};
use crate::rdb::format::{CRC, Encoding, opcode};
use crate::rdb::{Dialect, Error, Problem, Usage, Version, modules, payload};

#[derive(Debug)]
pub enum Item<'a> {
    Key(Record<'a>),
    Aux {
        name: Bytes<'a>,
        value: Bytes<'a>,
    },
    /// The source of a function library.
    Function(Bytes<'a>),
    /// Valkey's import of slots that was under way, as `name 0-9 20-29`.
    SlotImport(String),
    /// Names a module type that has global data; see [`Reader::pass_unsupported`].
    ModuleData(String),
}

/// A key whose value is yet to be decoded.
#[derive(Debug)]
pub struct Record<'a> {
    /// Where the key starts in the file.
    pub offset: usize,
    pub db: usize,
    pub deadline_ms: Option<i64>,
    pub usage: Usage,
    pub name: Bytes<'a>,
    /// The value as it is stored.
    pub value: &'a [u8],
    encoding: Encoding,
}

impl Record<'_> {
    /// Builds and checks the value. An empty collection, which Redis too leaves out, is `None`.
    ///
    /// Nothing expires here, and the entry has no record of use: see [`Usage::recency`].
    #[inline]
    pub fn decode(&self, settings: &Settings) -> Result<Option<Entry>, Error> {
        let input = &mut Input::new(self.value);
        super::entry(input, self.encoding, &self.name, self.deadline_ms, settings)
            .map_err(|problem| problem.at(self.offset).in_key(&self.name))
    }

    /// Its value as DUMP would give it on the server that wrote a file of this version.
    pub fn to_payload(&self, version: Version) -> Vec<u8> {
        payload::seal([&[self.encoding.code()], self.value].concat(), version)
    }

    /// The name of its type, if that is a module's.
    pub fn module_type(&self) -> Option<String> {
        let name = || modules::read_name(&mut Input::new(self.value)).ok();
        (self.encoding == Encoding::Module).then(name)?
    }
}

/// Walks a snapshot. It allocates only for a compressed name, and for items that are not keys.
///
/// ```
/// # use pinion_persistence::rdb::{Error, Item, Reader};
/// fn check(file: &[u8], settings: &pinion_engine::Settings) -> Result<(), Error> {
///     let mut reader = Reader::new(file)?;
///     while let Some(item) = reader.next_item()? {
///         if let Item::Key(record) = item {
///             record.decode(settings)?;
///         }
///     }
///     Ok(())
/// }
/// ```
pub struct Reader<'a> {
    file: &'a [u8],
    input: Input<'a>,
    version: Version,
    db: usize,
    verifies_checksum: bool,
    passes_unsupported: bool,
    ended: bool,
}

impl<'a> Reader<'a> {
    /// Reads the snapshot at the start of `file`. Other bytes may follow it.
    pub fn new(file: &'a [u8]) -> Result<Self, Error> {
        let mut input = Input::new(file);
        let signature = input.array().map_err(|_| Problem::NotRdb);
        let version =
            signature.and_then(Version::from_signature).map_err(|problem| problem.at(0))?;
        Ok(Self {
            file,
            input,
            version,
            db: 0,
            verifies_checksum: true,
            passes_unsupported: false,
            ended: false,
        })
    }

    /// Says whether to compare the checksum at the end, as is the default. A file whose checksum is
    /// zero has none.
    pub fn verify_checksum(self, verifies_checksum: bool) -> Self {
        Self { verifies_checksum, ..self }
    }

    /// Says whether to read on past the keys and the global data of modules that Pinion lacks, which
    /// are errors by default. Such a key then fails to decode.
    pub fn pass_unsupported(self, passes_unsupported: bool) -> Self {
        Self { passes_unsupported, ..self }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// How much has been read. After the last item, the length of the snapshot.
    #[inline]
    pub fn offset(&self) -> usize {
        self.file.len() - self.input.rest().len()
    }

    /// The next item, or `None` once the snapshot has ended well. An error is final.
    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item<'a>>, Error> {
        let (mut offset, mut deadline_ms, mut usage) = (self.offset(), None, Usage::Unknown);
        while !self.ended {
            let here = move |problem: Problem| problem.at(offset);
            match self.input.byte().map_err(here)? {
                opcode::DEADLINE_MS => deadline_ms = self.input.optional_time_ms().map_err(here)?,
                opcode::DEADLINE_SECONDS => {
                    let seconds = u32::from_le_bytes(self.input.array().map_err(here)?);
                    deadline_ms = Some(i64::from(seconds) * 1000);
                }
                opcode::IDLE => usage = Usage::IdleSeconds(self.input.length().map_err(here)?),
                opcode::FREQUENCY => usage = Usage::Frequency(self.input.byte().map_err(here)?),
                code @ ..opcode::SLOT_IMPORT_OR_KEY_METADATA => {
                    let name = self.input.string().map_err(here)?;
                    let (encoding, value) =
                        self.value(code).map_err(|problem| here(problem).in_key(&name))?;
                    let db = self.db;
                    let record = Record { offset, db, deadline_ms, usage, name, value, encoding };
                    return Ok(Some(Item::Key(record)));
                }
                code => match self.other_item(code).map_err(here)? {
                    None => offset = self.offset(),
                    item => return Ok(item),
                },
            }
        }
        Ok(None)
    }

    #[inline]
    fn value(&mut self, code: u8) -> Result<(Encoding, &'a [u8]), Problem> {
        let (start, dialect) = (self.input.rest(), self.version.dialect());
        let Some(encoding) = Encoding::from_code(code, dialect) else {
            return Err(skip::unsupported_type(&mut self.input, code));
        };
        if encoding == Encoding::Module && self.passes_unsupported {
            modules::skip_any(&mut self.input)?;
        } else {
            skip::value(&mut self.input, encoding)?;
        }
        Ok((encoding, &start[..start.len() - self.input.rest().len()]))
    }

    #[cold]
    fn other_item(&mut self, code: u8) -> Result<Option<Item<'a>>, Problem> {
        let input = &mut self.input;
        match code {
            opcode::SELECT_DB => self.db = input.length()? as usize,
            opcode::RESIZE_DB => input.skip_lengths(2)?,
            opcode::SLOT_INFO => input.skip_lengths(3)?,
            opcode::EOF => self.end()?,
            opcode::AUX => {
                return Ok(Some(Item::Aux { name: input.string()?, value: input.string()? }));
            }
            opcode::FUNCTION => return Ok(Some(Item::Function(input.string()?))),
            opcode::MODULE_AUX => {
                let start = input.rest();
                match modules::skip_empty_aux(input) {
                    Err(Problem::ModuleData(_)) if self.passes_unsupported => {
                        *input = Input::new(start);
                        return Ok(Some(Item::ModuleData(modules::skip_any(input)?)));
                    }
                    outcome => outcome?,
                }
            }
            opcode::PRERELEASE_FUNCTION => {
                return Err(Problem::Unsupported("functions of a Redis 7.0 pre-release".into()));
            }
            _ if self.version.dialect() == Dialect::Redis => {
                return Err(Problem::Unsupported("a module's metadata on a key".into()));
            }
            _ => {
                let mut import = String::from_utf8_lossy(&input.string()?).into_owned();
                input.repeat(|range| {
                    import += &format!(" {}-{}", range.length()?, range.length()?);
                    Ok(())
                })?;
                return Ok(Some(Item::SlotImport(import)));
            }
        }
        Ok(None)
    }

    fn end(&mut self) -> Result<(), Problem> {
        if self.version.has_checksum() {
            let covered = &self.file[..self.offset()];
            let stored = u64::from_le_bytes(self.input.array()?);
            if self.verifies_checksum && stored != 0 && stored != crc_fast::checksum(CRC, covered) {
                return Err(Problem::Checksum);
            }
        }
        self.ended = true;
        Ok(())
    }
}
