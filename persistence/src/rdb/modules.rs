//! The engine's extensions, stored as the types of Redis's modules.
//!
//! ```text
//! value  | type id | field … | end |
//! id     | nine letters of six bits | version of ten bits |
//! field  | tag for its kind | number or string |
//! ```
//!
//! The tags let a value be framed without knowing its type. Which fields it has is the extension's
//! business, so all that this crate knows of one is its row in [`MODULE_TYPES`].

use std::borrow::Cow;
use std::io;
use std::ops::RangeInclusive;

use pinion_engine::Settings;
use pinion_engine::types::extension::{Damaged, Decoder, Encoder, Extension};
use pinion_engine::types::{self, Kind, Object, Value};

use super::Problem;
use super::error::require;
use super::format::module_tag as tag;
use super::read::Input;
use super::write::Output;

/// Each row has the name that the module gives its type, and the versions that can be read. The last
/// of them is written.
const MODULE_TYPES: &[ModuleType] = &[
    ModuleType::of::<types::Bloom>(b"MBbloom--", 2..=4),
    ModuleType::of::<types::Cuckoo>(b"MBbloomCF", 4..=4),
    ModuleType::of::<types::CountMin>(b"CMSk-TYPE", 0..=0),
    ModuleType::of::<types::TopK>(b"TopK-TYPE", 0..=0),
    ModuleType::of::<types::TDigest>(b"TDIS-TYPE", 0..=0),
    ModuleType::of::<types::Json>(b"ReJSON-RL", 0..=4),
    ModuleType::of::<types::VectorSet>(b"vectorset", 0..=0),
];

const _: () = assert!(MODULE_TYPES.len() == Kind::EXTENSIONS.len(), "each extension needs a row");

const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const VERSION_BITS: u32 = 10;
const DAMAGED: &str = "a module's data is damaged";

type Name = [u8; 9];

struct ModuleType {
    name: &'static Name,
    versions: RangeInclusive<u16>,
    kind: Kind,
    load: fn(&mut dyn Decoder, u16, &Settings) -> Result<Value, Damaged>,
    save: fn(&Value, &mut dyn Encoder),
}

impl ModuleType {
    const fn of<T: Extension + Object>(name: &'static Name, versions: RangeInclusive<u16>) -> Self {
        Self {
            name,
            versions,
            kind: T::KIND,
            load: |input, version, settings| T::load(input, version, settings).map(T::into),
            save: |value, out| T::of(value).expect("the row was found by its kind").save(out),
        }
    }

    /// Reads an id, and finds its row and version.
    fn read_id(input: &mut Input) -> Result<(&'static Self, u16), Problem> {
        let id = input.length()?;
        let (name, version) = (name_of(id), (id % (1 << VERSION_BITS)) as u16);
        match MODULE_TYPES.iter().find(|row| row.name == name.as_bytes()) {
            Some(row) if row.versions.contains(&version) => Ok((row, version)),
            Some(_) => Err(Problem::Unsupported(format!("version {version} of {}", describe(id)))),
            None => Err(Problem::Unsupported(describe(id))),
        }
    }

    fn newest_id(&self) -> u64 {
        let code =
            |letter: &u8| LETTERS.iter().position(|known| known == letter).expect("a valid name");
        let name = self.name.iter().fold(0, |id, letter| id << 6 | code(letter) as u64);
        name << VERSION_BITS | u64::from(*self.versions.end())
    }
}

fn name_of(id: u64) -> String {
    let letter = |index: u32| char::from(LETTERS[(id >> (VERSION_BITS + 6 * index)) as usize % 64]);
    (0..9).rev().map(letter).collect()
}

pub fn describe(id: u64) -> String {
    format!("the module type {}", name_of(id))
}

/// Finds the end of a value, which must be of a type that can be read.
pub fn skip(input: &mut Input) -> Result<(), Problem> {
    ModuleType::read_id(input)?;
    skip_fields(input)
}

/// Finds the end of a value or of a module's global data, of any type, and returns the type's name.
pub fn skip_any(input: &mut Input) -> Result<String, Problem> {
    let name = read_name(input)?;
    skip_fields(input).map(|()| name)
}

pub fn read_name(input: &mut Input) -> Result<String, Problem> {
    input.length().map(name_of)
}

fn skip_fields(input: &mut Input) -> Result<(), Problem> {
    loop {
        match input.length()? {
            tag::END => return Ok(()),
            tag::SIGNED | tag::UNSIGNED => input.skip_lengths(1)?,
            tag::FLOAT => input.skip(size_of::<f32>() as u64)?,
            tag::DOUBLE => input.skip(size_of::<f64>() as u64)?,
            tag::STRING => input.skip_string()?,
            _ => return Err(Problem::Malformed(DAMAGED)),
        }
    }
}

/// Passes over a module's global data if there is none, and refuses it otherwise: the next save
/// would erase it.
///
/// Some modules that come with Redis Stack write a record whether or not they are used, in which they
/// count zero indexes or libraries. What zeros mean to any other module is not known.
pub fn skip_empty_aux(input: &mut Input) -> Result<(), Problem> {
    const ALWAYS_WRITTEN: [&str; 4] = ["ft_index0", "scdtype00", "graphdata", "GearsType"];
    let name = read_name(input)?;
    // A tagged number says whether the record precedes or follows the keys.
    input.skip_lengths(2)?;
    while ALWAYS_WRITTEN.contains(&name.as_str()) {
        match input.length()? {
            tag::END => return Ok(()),
            tag::UNSIGNED if input.length()? == 0 => {}
            _ => break,
        }
    }
    Err(Problem::ModuleData(name))
}

pub fn read(input: &mut Input, settings: &Settings) -> Result<Value, Problem> {
    let (row, version) = ModuleType::read_id(input)?;
    let loaded = (row.load)(&mut FieldReader(input), version, settings);
    let value = loaded.map_err(|Damaged(why)| Problem::Malformed(why))?;
    require(input.length()? == tag::END, DAMAGED)?;
    Ok(value)
}

pub fn write(output: &mut Output, extension: &Value) -> io::Result<()> {
    let row = MODULE_TYPES.iter().find(|row| row.kind == extension.kind());
    let row = row.expect("each extension has a row");
    output.length(row.newest_id());
    let mut writer = FieldWriter { output, outcome: Ok(()) };
    (row.save)(extension, &mut writer);
    writer.field(tag::END, |_| Ok(()));
    writer.outcome
}

struct FieldReader<'r, 'a>(&'r mut Input<'a>);

impl<'a> FieldReader<'_, 'a> {
    fn field<T>(
        &mut self,
        tag: u64,
        read: impl FnOnce(&mut Input<'a>) -> Result<T, Problem>,
    ) -> Result<T, Damaged> {
        let field = (self.0.length() == Ok(tag)).then(|| read(self.0));
        field.and_then(Result::ok).ok_or(Damaged(DAMAGED))
    }
}

impl<'a> Decoder<'a> for FieldReader<'_, 'a> {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        self.field(tag::UNSIGNED, Input::length)
    }

    /// Redis tags a signed number as unsigned, although the format has a tag for it.
    fn signed(&mut self) -> Result<i64, Damaged> {
        self.unsigned().map(u64::cast_signed)
    }

    fn float(&mut self) -> Result<f32, Damaged> {
        self.field(tag::FLOAT, Input::array).map(f32::from_le_bytes)
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        self.field(tag::DOUBLE, Input::array).map(f64::from_le_bytes)
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, Damaged> {
        self.field(tag::STRING, Input::string).map(Cow::from)
    }
}

struct FieldWriter<'w, 'a> {
    output: &'w mut Output<'a>,
    /// After an error nothing more is written.
    outcome: io::Result<()>,
}

impl FieldWriter<'_, '_> {
    fn field(&mut self, tag: u64, write: impl FnOnce(&mut Output) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.output.length(tag);
            self.outcome = write(self.output);
        }
    }
}

impl Encoder for FieldWriter<'_, '_> {
    fn unsigned(&mut self, value: u64) {
        self.field(tag::UNSIGNED, |output| {
            output.length(value);
            output.spill_if_full()
        });
    }

    fn signed(&mut self, value: i64) {
        self.unsigned(value.cast_unsigned());
    }

    fn float(&mut self, value: f32) {
        self.field(tag::FLOAT, |output| output.raw(&value.to_le_bytes()));
    }

    fn double(&mut self, value: f64) {
        self.field(tag::DOUBLE, |output| output.raw(&value.to_le_bytes()));
    }

    fn string(&mut self, bytes: &[u8]) {
        self.field(tag::STRING, |output| output.string(bytes));
    }

    fn string_of_parts(&mut self, len: usize, parts: &mut dyn Iterator<Item = &[u8]>) {
        self.field(tag::STRING, |output| {
            output.count(len);
            for part in parts {
                output.raw(part)?;
            }
            Ok(())
        });
    }
}
