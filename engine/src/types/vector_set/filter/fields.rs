//! Taking a filter's fields from an element's attributes.
//!
//! Attributes are stored unchecked. Reading stops at the last field that is needed, so what follows it
//! need not be JSON.

use std::fmt;

use ahash::AHashMap;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value as Json;
use smallvec::smallvec;

use super::{Few, Value};

type Numbers = AHashMap<Vec<u8>, usize>;

/// The value of each field by its number, if all are there and none holds an object or nested arrays.
pub fn extract(attributes: &[u8], numbers: &Numbers) -> Option<Few<Value>> {
    let mut found: Few<_> = smallvec![None; numbers.len()];
    let collector = Collector { numbers, found: &mut found };
    // An error before the last field leaves a gap in `found`, and one after it does not matter.
    _ = serde_json::Deserializer::from_slice(attributes).deserialize_map(collector);
    found.into_iter().map(|json| convert(json?)).collect()
}

fn convert(json: Json) -> Option<Value> {
    match json {
        Json::Array(items) => items.into_iter().map(scalar).collect::<Option<_>>().map(Value::List),
        _ => scalar(json),
    }
}

fn scalar(json: Json) -> Option<Value> {
    match json {
        Json::Null => Some(Value::Null),
        Json::Bool(truth) => Some(Value::Number(truth.into())),
        Json::Number(number) => number.as_f64().map(Value::Number),
        Json::String(text) => Some(Value::Text(text.into_bytes())),
        Json::Array(_) | Json::Object(_) => None,
    }
}

struct Collector<'a> {
    numbers: &'a Numbers,
    found: &'a mut [Option<Json>],
}

impl<'de> Visitor<'de> for Collector<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut missing = self.found.len();
        while missing > 0
            && let Some(number) = object.next_key_seed(FieldName(self.numbers))?
        {
            // Of two fields with one name, the first counts.
            match number.filter(|&number| self.found[number].is_none()) {
                Some(number) => {
                    self.found[number] = Some(object.next_value()?);
                    missing -= 1;
                }
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Reads a name as its field's number, without copying it.
struct FieldName<'a>(&'a Numbers);

impl<'de> DeserializeSeed<'de> for FieldName<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_bytes(self)
    }
}

impl Visitor<'_> for FieldName<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.get(name).copied())
    }
}
