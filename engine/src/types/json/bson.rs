//! BSON as input, which `FORMAT BSON` asks for. It is turned into JSON text, and then read as any other.
//!
//! As in the module, the value is that of the document's first member, or null if it has none. The `bson`
//! crate reads the bytes, and spells the types that JSON lacks in MongoDB's relaxed extended JSON. Only
//! the containers are followed here: the crate would recurse without a limit, and reorder members.

use bson::{Bson, RawBsonRef, RawDocument};
use serde_json::Value;

use super::{MAX_NESTING, TOO_DEEP};
use crate::Error;

pub fn to_json(bytes: &[u8]) -> Result<String, Error> {
    let document = RawDocument::from_bytes(bytes).map_err(invalid)?;
    let mut members = document.iter();
    let first = members.next().transpose().map_err(invalid)?;
    members.try_for_each(|member| member.map(drop)).map_err(invalid)?;
    let mut json = String::new();
    write(first.map_or(RawBsonRef::Null, |(_, value)| value), 0, &mut json)?;
    Ok(json)
}

fn invalid(error: bson::error::Error) -> Error {
    Error::new(format_args!("invalid BSON: {error}"))
}

/// `depth` is how many containers the value lies within.
fn write(value: RawBsonRef, depth: usize, json: &mut String) -> Result<(), Error> {
    if depth > MAX_NESTING {
        return Err(TOO_DEEP);
    }
    match value {
        RawBsonRef::Document(document) => {
            let members = document.iter().map(|it| it.map(|(name, it)| (Some(name.as_str()), it)));
            write_items(['{', '}'], members, depth, json)
        }
        RawBsonRef::Array(array) => {
            let elements = array.into_iter().map(|it| it.map(|element| (None, element)));
            write_items(['[', ']'], elements, depth, json)
        }
        RawBsonRef::JavaScriptCodeWithScope(function) => {
            let code = (Some("$code"), RawBsonRef::String(function.code));
            let scope = (Some("$scope"), RawBsonRef::Document(function.scope));
            write_items(['{', '}'], [Ok(code), Ok(scope)], depth, json)
        }
        scalar => {
            *json += &Bson::try_from(scalar).map_err(invalid)?.into_relaxed_extjson().to_string();
            Ok(())
        }
    }
}

fn write_items<'a>(
    brackets: [char; 2],
    items: impl IntoIterator<Item = bson::error::Result<(Option<&'a str>, RawBsonRef<'a>)>>,
    depth: usize,
    json: &mut String,
) -> Result<(), Error> {
    json.push(brackets[0]);
    for (position, item) in items.into_iter().enumerate() {
        let (name, value) = item.map_err(invalid)?;
        if position > 0 {
            json.push(',');
        }
        if let Some(name) = name {
            *json += &format!("{}:", Value::from(name));
        }
        write(value, depth + 1, json)?;
    }
    json.push(brackets[1]);
    Ok(())
}
