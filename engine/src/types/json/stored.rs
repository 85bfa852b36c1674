//! A document as the fields of the module type `ReJSON-RL`.
//!
//! | Version | Fields |
//! |---|---|
//! | 0 | A tree: for each value a number for its type, and then its contents |
//! | 2 | JSON text, and the name and field of a search index, if it had one |
//! | 3 | JSON text |
//! | 4 | CBOR, in which an array of numbers of one type may be a typed array of RFC 8746 |
//!
//! Version 4 is written, since only it keeps the precision of an array.

use ciborium_ll::{Header, simple};
use half::{bf16, f16};

use super::number::{Number, Precision};
use super::tree::{Builder, Built, Node, Ref, Shape, Str, View};
use super::{MAX_NESTING, text};
use crate::types::extension::{Damaged, Decoder};

const DAMAGED: Damaged = Damaged("a JSON document is damaged");
const TOO_DEEP: Damaged = Damaged("a JSON document is nested too deeply");

/// The CBOR tag of each typed array of floats, and its bytes for each. The tag for BF16 is the module's.
const FLOAT_ARRAYS: [(u64, Precision, usize); 4] = [
    (84, Precision::F16, 2),
    (0x1_0000, Precision::BF16, 2),
    (85, Precision::F32, 4),
    (86, Precision::F64, 8),
];
/// The same for integers, with whether they are signed.
const INTEGER_ARRAYS: [(u64, bool, usize); 8] = [
    (64, false, 1),
    (69, false, 2),
    (70, false, 4),
    (71, false, 8),
    (72, true, 1),
    (77, true, 2),
    (78, true, 4),
    (79, true, 8),
];

pub fn to_cbor(root: Ref) -> Vec<u8> {
    let mut out = Vec::with_capacity(root.size() + root.size() / 8);
    write_cbor(root, &mut out);
    out
}

fn write_header(header: Header, out: &mut Vec<u8>) {
    const MAX_HEADER_LEN: usize = 9;
    let mut bytes = [0; MAX_HEADER_LEN];
    let mut unused = &mut bytes[..];
    ciborium_ll::Encoder::from(&mut unused).push(header).expect("any header fits");
    let len = MAX_HEADER_LEN - unused.len();
    out.extend_from_slice(&bytes[..len]);
}

fn write_text(text: Str, out: &mut Vec<u8>) {
    write_header(Header::Text(Some(text.bytes.len())), out);
    out.extend_from_slice(text.bytes);
}

fn write_cbor(value: Ref, out: &mut Vec<u8>) {
    let header = match value.view() {
        View::Null => Header::Simple(simple::NULL),
        View::Boolean(true) => Header::Simple(simple::TRUE),
        View::Boolean(false) => Header::Simple(simple::FALSE),
        View::Number(Number::Integer(value @ ..0)) => Header::Negative(!value as u64),
        View::Number(Number::Integer(value)) => Header::Positive(value as u64),
        View::Number(Number::Huge(value)) => Header::Positive(value),
        View::Number(Number::Float(value)) => Header::Float(value),
        View::String(text) => return write_text(text, out),
        View::Object => Header::Map(Some(value.len())),
        View::Array => match value.shape() {
            Some(Shape::Floats(precision)) => return write_floats(value, precision, out),
            // Left untyped, the module would choose a lower precision for them if it could.
            _ if value.len() > 0 && value.values().all(|it| it.float().is_some()) => {
                return write_floats(value, Precision::F64, out);
            }
            _ => Header::Array(Some(value.len())),
        },
    };
    write_header(header, out);
    for item in value.items() {
        if value.is_object() {
            write_text(item.name(), out);
        }
        write_cbor(item.value, out);
    }
}

fn write_floats(array: Ref, precision: Precision, out: &mut Vec<u8>) {
    let (tag, _, width) = FLOAT_ARRAYS.iter().find(|row| row.1 == precision).expect("it has a row");
    write_header(Header::Tag(*tag), out);
    write_header(Header::Bytes(Some(array.len() * width)), out);
    for value in array.values().filter_map(Ref::float) {
        match precision {
            Precision::F16 => out.extend(f16::from_f64(value).to_le_bytes()),
            Precision::BF16 => out.extend(bf16::from_f64(value).to_le_bytes()),
            Precision::F32 => out.extend((value as f32).to_le_bytes()),
            Precision::F64 => out.extend(value.to_le_bytes()),
        }
    }
}

pub fn load(input: &mut dyn Decoder, version: u16) -> Result<Node, Damaged> {
    match version {
        0 => {
            let mut builder = Builder::new(0);
            let root = read_tree(input, &mut builder, 0)?;
            Ok(builder.finish(root))
        }
        2 | 3 => {
            let text = input.string()?;
            if version == 2 && input.unsigned()? > 0 {
                input.string()?;
                input.string()?;
            }
            text::parse(utf8(&text)?, None).map_err(|_| DAMAGED)
        }
        4 => {
            let bytes = input.string()?;
            let mut reader = CborReader { rest: &bytes, builder: Builder::new(bytes.len()) };
            let root = reader.value(0)?;
            if reader.rest.is_empty() { Ok(reader.builder.finish(root)) } else { Err(DAMAGED) }
        }
        _ => Err(Damaged("a JSON document is of an unknown version")),
    }
}

/// Also refuses what is too long for a string in a tree.
fn utf8(bytes: &[u8]) -> Result<&str, Damaged> {
    str::from_utf8(bytes).ok().filter(|text| text.len() <= 3 << 30).ok_or(DAMAGED)
}

fn float(value: f64) -> Result<View<'static>, Damaged> {
    if value.is_finite() { Ok(View::Number(Number::Float(value))) } else { Err(DAMAGED) }
}

/// The depth within a container that lies at `depth`.
fn descend(depth: usize) -> Result<usize, Damaged> {
    if depth < MAX_NESTING { Ok(depth + 1) } else { Err(TOO_DEEP) }
}

fn read_tree(
    input: &mut dyn Decoder,
    builder: &mut Builder,
    depth: usize,
) -> Result<Built, Damaged> {
    const NULL: u64 = 1;
    const STRING: u64 = 2;
    const FLOAT: u64 = 4;
    const INTEGER: u64 = 8;
    const BOOLEAN: u64 = 16;
    const OBJECT: u64 = 32;
    const ARRAY: u64 = 64;
    const MEMBER: u64 = 128;

    let shape = match input.unsigned()? {
        NULL => return Ok(builder.scalar(View::Null)),
        STRING => return Ok(builder.scalar(View::String(Str::new(utf8(&input.string()?)?)))),
        FLOAT => return Ok(builder.scalar(float(input.double()?)?)),
        INTEGER => return Ok(builder.scalar(View::Number(Number::Integer(input.signed()?)))),
        BOOLEAN => return Ok(builder.scalar(View::Boolean(input.string()?.starts_with(b"1")))),
        OBJECT => Shape::Object,
        ARRAY => Shape::Array,
        _ => return Err(DAMAGED),
    };
    let depth = descend(depth)?;
    let mut open = builder.open(shape);
    for _ in 0..input.unsigned()? {
        if shape == Shape::Object {
            if input.unsigned()? != MEMBER {
                return Err(DAMAGED);
            }
            builder.name(Str::new(utf8(&input.string()?)?));
        }
        let value = read_tree(input, builder, depth)?;
        builder.add(&mut open, value);
    }
    Ok(builder.close(open, shape))
}

/// Reads the CBOR that the module writes, in which every length is given.
struct CborReader<'a> {
    rest: &'a [u8],
    builder: Builder,
}

impl<'a> CborReader<'a> {
    fn header(&mut self) -> Result<Header, Damaged> {
        ciborium_ll::Decoder::from(&mut self.rest).pull().map_err(|_| DAMAGED)
    }

    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Damaged> {
        self.rest.split_off(..len).ok_or(DAMAGED)
    }

    fn value(&mut self, depth: usize) -> Result<Built, Damaged> {
        let scalar = match self.header()? {
            Header::Simple(simple::NULL) => View::Null,
            Header::Simple(simple::TRUE) => View::Boolean(true),
            Header::Simple(simple::FALSE) => View::Boolean(false),
            Header::Positive(value) => View::Number(Number::unsigned(value)),
            Header::Negative(value) => {
                View::Number(Number::Integer(!i64::try_from(value).map_err(|_| DAMAGED)?))
            }
            Header::Float(value) => float(value)?,
            Header::Text(Some(len)) => View::String(Str::new(utf8(self.bytes(len)?)?)),
            Header::Array(Some(len)) => return self.container(Shape::Array, len, descend(depth)?),
            Header::Map(Some(len)) => return self.container(Shape::Object, len, descend(depth)?),
            Header::Tag(tag) => return descend(depth).and_then(|_| self.typed_array(tag)),
            _ => return Err(DAMAGED),
        };
        Ok(self.builder.scalar(scalar))
    }

    fn container(&mut self, shape: Shape, len: usize, depth: usize) -> Result<Built, Damaged> {
        let mut open = self.builder.open(shape);
        for _ in 0..len {
            if shape == Shape::Object {
                let Header::Text(Some(len)) = self.header()? else { return Err(DAMAGED) };
                let name = utf8(self.bytes(len)?)?;
                self.builder.name(Str::new(name));
            }
            let value = self.value(depth)?;
            self.builder.add(&mut open, value);
        }
        Ok(self.builder.close(open, shape))
    }

    fn typed_array(&mut self, tag: u64) -> Result<Built, Damaged> {
        if let Some(&(_, precision, width)) = FLOAT_ARRAYS.iter().find(|row| row.0 == tag) {
            return self.numbers(width, Some(precision), |bits| {
                float(match precision {
                    Precision::F16 => f16::from_bits(bits as u16).into(),
                    Precision::BF16 => bf16::from_bits(bits as u16).into(),
                    Precision::F32 => f32::from_bits(bits as u32).into(),
                    Precision::F64 => f64::from_bits(bits),
                })
            });
        }
        let &(_, is_signed, width) =
            INTEGER_ARRAYS.iter().find(|row| row.0 == tag).ok_or(DAMAGED)?;
        let spare_bits = 64 - 8 * width;
        self.numbers(width, None, |bits| {
            let signed = (bits << spare_bits).cast_signed() >> spare_bits;
            Ok(View::Number(if is_signed {
                Number::Integer(signed)
            } else {
                Number::unsigned(bits)
            }))
        })
    }

    /// Reads a string of little-endian numbers of `width` bytes.
    fn numbers(
        &mut self,
        width: usize,
        precision: Option<Precision>,
        decode: impl Fn(u64) -> Result<View<'static>, Damaged>,
    ) -> Result<Built, Damaged> {
        let Header::Bytes(Some(len)) = self.header()? else { return Err(DAMAGED) };
        if len % width != 0 {
            return Err(DAMAGED);
        }
        let mut open = self.builder.open(Shape::Array);
        for number in self.bytes(len)?.chunks(width) {
            let bits = number.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let value = self.builder.scalar(decode(bits)?);
            self.builder.add(&mut open, value);
        }
        let shape = precision.map_or(Shape::Array, |it| Shape::of_floats(it, len / width));
        Ok(self.builder.close(open, shape))
    }
}
