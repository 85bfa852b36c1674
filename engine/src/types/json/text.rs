//! JSON text, in and out. `serde_json` reads it, so its errors are the module's too.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::number::{Number, Precision};
use super::tree::{Builder, Built, Node, Ref, Shape, Str, View};
use crate::Error;
use crate::headroom::{Headroom, SMALL_BYTES};

pub const REPLY_TOO_LONG: Error = Error::fixed("ERR the reply would be too long");

/// With a `precision`, each array's numbers are rounded to it, up to its first other element.
pub fn parse(text: &str, precision: Option<Precision>) -> serde_json::Result<Node> {
    let mut builder = Builder::new(text.len());
    let mut input = serde_json::Deserializer::from_str(text);
    let reader = ValueReader { builder: &mut builder, precision, rounding: &mut None };
    let root = reader.deserialize(&mut input)?;
    input.end()?;
    Ok(builder.finish(root))
}

struct ValueReader<'a> {
    builder: &'a mut Builder,
    /// For arrays within the value.
    precision: Option<Precision>,
    /// For the value itself. Anything but a number clears it.
    rounding: &'a mut Option<Precision>,
}

impl ValueReader<'_> {
    #[inline(always)]
    fn other_scalar<E>(self, scalar: View) -> Result<Built, E> {
        *self.rounding = None;
        Ok(self.builder.scalar(scalar))
    }

    #[inline(always)]
    fn number<E: de::Error>(self, mut number: Number) -> Result<Built, E> {
        if let Some(precision) = *self.rounding {
            let out_of_range = || E::custom(format_args!("value out of range for {precision:?}"));
            number = Number::Float(precision.round(number.to_f64()).ok_or_else(out_of_range)?);
        }
        Ok(self.builder.scalar(View::Number(number)))
    }
}

impl<'de> DeserializeSeed<'de> for ValueReader<'_> {
    type Value = Built;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Built, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueReader<'_> {
    type Value = Built;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Built, E> {
        self.other_scalar(View::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Built, E> {
        self.other_scalar(View::Boolean(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Built, E> {
        self.number(Number::Integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Built, E> {
        self.number(Number::unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Built, E> {
        self.number(Number::Float(value))
    }

    /// Text can be borrowed only if it had no escapes, and then it needs none.
    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Built, E> {
        self.other_scalar(View::String(Str { bytes: text.as_bytes(), is_plain: true }))
    }

    fn visit_str<E>(self, text: &str) -> Result<Built, E> {
        self.other_scalar(View::String(Str::new(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Built, A::Error> {
        let Self { builder, precision, rounding } = self;
        *rounding = None;
        let mut open = builder.open(Shape::Array);
        let rounding = &mut precision.clone();
        let mut len = 0;
        while let Some(value) =
            elements.next_element_seed(ValueReader { builder, precision, rounding })?
        {
            builder.add(&mut open, value);
            len += 1;
        }
        Ok(builder.close(open, rounding.map_or(Shape::Array, |it| Shape::of_floats(it, len))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Built, A::Error> {
        let Self { builder, precision, rounding } = self;
        *rounding = None;
        let mut open = builder.open(Shape::Object);
        // To the builder a name is a string like any other.
        while members.next_key_seed(ValueReader { builder, precision, rounding })?.is_some() {
            let value = members.next_value_seed(ValueReader { builder, precision, rounding })?;
            builder.add(&mut open, value);
        }
        Ok(builder.close(open, Shape::Object))
    }
}

/// What JSON.GET puts between tokens.
#[derive(Clone, Copy, Default)]
pub struct Layout<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

/// Writes text of a limited length.
pub struct Printer<'a> {
    out: Vec<u8>,
    layout: Layout<'a>,
    has_lines: bool,
    depth: usize,
    headroom: Headroom,
}

impl<'a> Printer<'a> {
    pub fn new(layout: Layout<'a>, max_len: usize) -> Self {
        let has_lines = !layout.indent.is_empty() || !layout.newline.is_empty();
        Self { out: Vec::new(), layout, has_lines, depth: 0, headroom: Headroom::up_to(max_len) }
    }

    pub fn text(&self) -> &[u8] {
        &self.out
    }

    pub fn print(&mut self, value: Ref) -> Result<(), Error> {
        // A large value's text grows as it goes, so that the headroom is asked first.
        self.out.reserve((2 * value.size()).min(SMALL_BYTES));
        self.value(value)
    }

    /// Prints the values as an array.
    pub fn print_all<'v>(&mut self, values: impl Iterator<Item = Ref<'v>>) -> Result<(), Error> {
        self.out.reserve(64);
        self.enclose(*b"[]", values, Self::print)
    }

    /// Prints `items` between `brackets`, with commas and line breaks.
    #[inline(always)]
    pub fn enclose<T>(
        &mut self,
        brackets: [u8; 2],
        items: impl Iterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.out.push(brackets[0]);
        self.depth += 1;
        let mut is_empty = true;
        for item in items {
            if !is_empty {
                self.out.push(b',');
            }
            is_empty = false;
            self.start_line()?;
            print(self, item)?;
        }
        self.depth -= 1;
        if !is_empty {
            self.start_line()?;
        }
        self.out.push(brackets[1]);
        Ok(())
    }

    /// Every item passes here, so this is where the length is checked.
    #[inline(always)]
    fn start_line(&mut self) -> Result<(), Error> {
        let Layout { indent, newline, .. } = self.layout;
        if !self.headroom.allows(self.out.len() + self.depth * indent.len()) {
            return Err(REPLY_TOO_LONG);
        }
        if self.has_lines {
            self.out.extend_from_slice(newline);
            (0..self.depth).for_each(|_| self.out.extend_from_slice(indent));
        }
        Ok(())
    }

    /// Prints the start of a member.
    #[inline(always)]
    pub fn name(&mut self, name: Str) {
        self.string(name);
        self.out.push(b':');
        if !self.layout.space.is_empty() {
            self.out.extend_from_slice(self.layout.space);
        }
    }

    #[inline(always)]
    fn value(&mut self, value: Ref) -> Result<(), Error> {
        if value.shape().is_some() {
            return self.container(value);
        }
        self.scalar(value.view());
        Ok(())
    }

    #[inline(always)]
    pub fn scalar(&mut self, scalar: View) {
        match scalar {
            View::Null => self.out.extend_from_slice(b"null"),
            View::Boolean(true) => self.out.extend_from_slice(b"true"),
            View::Boolean(false) => self.out.extend_from_slice(b"false"),
            View::Number(number) => self.number(number),
            View::String(text) => self.string(text),
            View::Array | View::Object => panic!("a container is no scalar"),
        }
    }

    fn container(&mut self, container: Ref) -> Result<(), Error> {
        match container.shape() {
            Some(Shape::Object) => self.enclose(*b"{}", container.items(), |printer, member| {
                printer.name(member.name());
                printer.value(member.value)
            }),
            Some(Shape::Floats(precision)) => {
                self.enclose(*b"[]", container.values().filter_map(Ref::float), |printer, value| {
                    printer.rounded(value, precision);
                    Ok(())
                })
            }
            _ => self.enclose(*b"[]", container.values(), Self::value),
        }
    }

    #[inline(always)]
    fn string(&mut self, text: Str) {
        if text.is_plain {
            self.out.push(b'"');
            self.out.extend_from_slice(text.bytes);
            self.out.push(b'"');
        } else {
            serde_json::to_writer(&mut self.out, text.as_str()).expect("memory takes any write");
        }
    }

    fn number(&mut self, number: Number) {
        let mut put = |digits: &str| self.out.extend_from_slice(digits.as_bytes());
        match number {
            Number::Integer(value) => put(itoa::Buffer::new().format(value)),
            Number::Huge(value) => put(itoa::Buffer::new().format(value)),
            Number::Float(value) => self.float(zmij::Buffer::new().format_finite(value)),
        }
    }

    /// The module writes `1e+21` as `1e21`.
    #[inline]
    fn float(&mut self, digits: &str) {
        const MAX_EXPONENT_LEN: usize = "+308".len();
        let start = self.out.len();
        self.out.extend_from_slice(digits.as_bytes());
        let mut from_end = digits.bytes().rev().take(MAX_EXPONENT_LEN);
        if let Some(distance) = from_end.position(|byte| byte == b'+') {
            self.out.remove(start + digits.len() - 1 - distance);
        }
    }

    /// Prints the fewest digits that round to `value` at its precision.
    fn rounded(&mut self, value: f64, precision: Precision) {
        const MAX_HALF_DIGITS: i32 = 5;
        if precision == Precision::F32 {
            return self.float(zmij::Buffer::new().format_finite(value as f32));
        }
        let shortest = (value.fract() != 0.0).then(|| {
            let whole_digits = value.abs().log10().floor() as i32 + 1;
            let scales = (1..=MAX_HALF_DIGITS).map(|digits| 10f64.powi(digits - whole_digits));
            let mut candidates = scales.map(|scale| (value * scale).round() / scale);
            candidates.find(|&candidate| precision.round(candidate) == Some(value))
        });
        self.number(Number::Float(shortest.flatten().unwrap_or(value)));
    }
}
