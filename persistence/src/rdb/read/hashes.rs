//! Decoding hashes, with and without field deadlines.

use pinion_engine::Settings;
use pinion_engine::types::Hash;
use pinion_engine::types::hash::Field;

use super::Input;
use crate::rdb::error::require;
use crate::rdb::format::{Encoding, MAX_FIELD_DEADLINE_MS};
use crate::rdb::packed::{Elements, Layout};
use crate::rdb::{Bytes, Problem};

const REPEATED: &str = "a hash has a field twice";

pub fn plain(input: &mut Input, encoding: Encoding, settings: &Settings) -> Result<Hash, Problem> {
    let layout = match encoding {
        Encoding::HashZipmap => Layout::Zipmap,
        Encoding::HashZiplist => Layout::Ziplist,
        Encoding::HashListpack => Layout::Listpack,
        _ => return listed(input, settings, |input| Ok((input.string()?, input.string()?, None))),
    };
    packed(input, layout, settings, |_| Ok(None))
}

/// Valkey puts a deadline after each value. Redis puts it before each field, as zero for none or as
/// one more than its distance from the earliest.
pub fn timed(input: &mut Input, encoding: Encoding, settings: &Settings) -> Result<Hash, Problem> {
    let earliest_ms = if encoding == Encoding::TimedHash { input.time_ms()? } else { 1 };
    listed(input, settings, |input| {
        if encoding == Encoding::TimedHashValkey {
            let (name, value) = (input.string()?, input.string()?);
            Ok((name, value, input.optional_time_ms()?.map(|ms| ms.min(MAX_FIELD_DEADLINE_MS))))
        } else {
            let distance_ms = input.length()?.checked_sub(1);
            let deadline_ms = distance_ms.map(|ms| earliest_ms.saturating_add_unsigned(ms));
            Ok((input.string()?, input.string()?, deadline_ms))
        }
    })
}

/// Each value is followed by its deadline, or by zero.
pub fn timed_listpack(
    input: &mut Input,
    encoding: Encoding,
    settings: &Settings,
) -> Result<Hash, Problem> {
    if encoding == Encoding::TimedHashListpack {
        let _earliest_ms = input.time_ms()?;
    }
    packed(
        input,
        Layout::Listpack,
        settings,
        |rest| Ok(Some(rest.integer()?).filter(|&ms| ms != 0)),
    )
}

/// A name, a value and a deadline.
type Stored<'a> = (Bytes<'a>, Bytes<'a>, Option<i64>);

/// Reads a count, and then each field with `read`.
fn listed<'a>(
    input: &mut Input<'a>,
    settings: &Settings,
    mut read: impl FnMut(&mut Input<'a>) -> Result<Stored<'a>, Problem>,
) -> Result<Hash, Problem> {
    let mut hash = Hash::default();
    hash.reserve(input.peek_count()?, settings);
    input.repeat(|input| require(hash.insert(field(&read(input)?)?, settings), REPEATED))?;
    Ok(hash)
}

/// Builds the hash at once, since each insertion into a packed one would search it.
fn packed(
    input: &mut Input,
    layout: Layout,
    settings: &Settings,
    deadline_ms: impl Fn(&mut Elements) -> Result<Option<i64>, Problem>,
) -> Result<Hash, Problem> {
    let bytes = input.string()?;
    let stored = Elements::collect(layout, &bytes, |name, rest| {
        Ok((name, rest.required()?.bytes(), deadline_ms(rest)?))
    })?;
    let mut fields = Vec::with_capacity(stored.len());
    stored.iter().try_for_each(|stored| field(stored).map(|field| fields.push(field)))?;
    Hash::from_fields(fields, settings).ok_or(Problem::Malformed(REPEATED))
}

#[inline]
fn field<'a>((name, value, deadline_ms): &'a Stored) -> Result<Field<'a>, Problem> {
    let in_range = deadline_ms.is_none_or(|ms| (0..=MAX_FIELD_DEADLINE_MS).contains(&ms));
    require(in_range, "a hash field's deadline is out of range")?;
    Ok(Field { deadline_ms: *deadline_ms, ..Field::new(name, value) })
}
