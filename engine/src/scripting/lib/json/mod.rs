//! `cjson`, with the interface and the error texts of Lua CJSON 2.1.

mod decode;
mod encode;

use std::ops::{Index, RangeInclusive};

use crate::scripting::session::Session;
use crate::scripting::vm::{Failure, Native, Outcome, Slot, Stack, Value};

/// The letter after a backslash, and the byte that the two stand for.
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (b'b', 0x08),
    (b't', b'\t'),
    (b'n', b'\n'),
    (b'f', 0x0c),
    (b'r', b'\r'),
];

/// A table whose metatable has this field is encoded as an array, even if it is empty.
pub const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
enum Setting {
    ConvertsSparse,
    SparseRatio,
    SparseSafeLen,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepsBuffer,
    EncodesInvalidNumbers,
    DecodesInvalidNumbers,
    MarksArrays,
}

/// The values of a switch, by number. Only `encode_invalid_numbers` takes the last.
const SWITCH_NAMES: [&str; 3] = ["off", "on", "null"];
const OFF: usize = 0;
const ON: usize = 1;
const AS_NULL: usize = 2;
const MAX_INTEGER: usize = i32::MAX as usize;

enum Domain {
    /// Up to this one of [`SWITCH_NAMES`].
    Switch(usize),
    Integer(RangeInclusive<usize>),
}

impl Setting {
    fn domain(self) -> Domain {
        match self {
            Self::SparseRatio | Self::SparseSafeLen => Domain::Integer(0..=MAX_INTEGER),
            Self::EncodeDepth | Self::DecodeDepth => Domain::Integer(1..=MAX_INTEGER),
            Self::Precision => Domain::Integer(1..=14),
            Self::EncodesInvalidNumbers => Domain::Switch(AS_NULL),
            _ => Domain::Switch(ON),
        }
    }
}

/// The value of each [`Setting`].
#[derive(Clone, Copy)]
pub struct Options([usize; 10]);

impl Index<Setting> for Options {
    type Output = usize;

    fn index(&self, setting: Setting) -> &usize {
        &self.0[setting as usize]
    }
}

impl Options {
    pub const DEFAULT: Self = Self([OFF, 2, 10, 1000, 1000, 14, ON, OFF, ON, OFF]);

    /// Those of the running function's module. The global module keeps them in the session, and one
    /// from `cjson.new` in the table that its functions are bound to.
    fn of(stack: &mut Stack, session: &Session) -> Self {
        let bound = stack.push_bound();
        let mut options = session.json;
        if stack.last() == Value::Table {
            for (index, default) in Self::DEFAULT.0.into_iter().enumerate() {
                options.0[index] = match stack.push_element(bound, index + 1) {
                    Value::Number(value) => value as usize,
                    _ => default,
                };
                stack.pop(1);
            }
        }
        stack.pop(1);
        options
    }

    fn change(stack: &mut Stack, session: &mut Session, setting: Setting, value: usize) {
        let bound = stack.push_bound();
        if stack.last() == Value::Table {
            stack.push_number(value as f64);
            stack.set_element(bound, setting as usize + 1);
        } else {
            session.json.0[setting as usize] = value;
        }
        stack.pop(1);
    }
}

const FUNCTIONS: [(&str, Native); 11] = [
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("new", new),
    ("encode_sparse_array", |stack, session| {
        let settings = [Setting::ConvertsSparse, Setting::SparseRatio, Setting::SparseSafeLen];
        configure(stack, session, &settings)
    }),
    ("encode_max_depth", |stack, session| configure(stack, session, &[Setting::EncodeDepth])),
    ("decode_max_depth", |stack, session| configure(stack, session, &[Setting::DecodeDepth])),
    ("encode_number_precision", |stack, session| configure(stack, session, &[Setting::Precision])),
    ("encode_keep_buffer", |stack, session| configure(stack, session, &[Setting::KeepsBuffer])),
    ("encode_invalid_numbers", |stack, session| {
        configure(stack, session, &[Setting::EncodesInvalidNumbers])
    }),
    ("decode_invalid_numbers", |stack, session| {
        configure(stack, session, &[Setting::DecodesInvalidNumbers])
    }),
    ("decode_array_with_array_mt", |stack, session| {
        configure(stack, session, &[Setting::MarksArrays])
    }),
];

pub fn open(stack: &mut Stack, table: Slot) {
    stack.push_nil();
    fill(stack, table);
}

fn new(stack: &mut Stack, _: &mut Session) -> Outcome {
    let module = stack.push_table(0, 16);
    stack.push_table(0, 0);
    fill(stack, module);
    Ok(1)
}

/// Pops the value to which the module's functions are bound.
fn fill(stack: &mut Stack, module: Slot) {
    for (name, function) in FUNCTIONS {
        stack.push_copy(stack.top());
        stack.bind_native(function);
        stack.set_field(module, name);
    }
    stack.pop(1);
    stack.push_null();
    stack.set_field(module, "null");
    for (name, text) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        stack.push_string(text);
        stack.set_field(module, name);
    }
}

/// Changes each setting whose argument is not nil, and returns them all.
fn configure(stack: &mut Stack, session: &mut Session, settings: &[Setting]) -> Outcome {
    let count = settings.len() as Slot;
    if stack.argument_count() > count {
        return Err(stack.bad_argument(count + 1, "found too many arguments"));
    }
    for (position, &setting) in (1..).zip(settings) {
        if stack.argument(position) != Value::Nil {
            let value = read_setting(stack, position, setting.domain())?;
            Options::change(stack, session, setting, value);
        }
        match (setting.domain(), Options::of(stack, session)[setting]) {
            (Domain::Integer(_), value) => stack.push_number(value as f64),
            (Domain::Switch(_), AS_NULL) => stack.push_string(SWITCH_NAMES[AS_NULL]),
            (Domain::Switch(_), value) => stack.push_boolean(value == ON),
        }
    }
    Ok(count)
}

fn read_setting(stack: &Stack, position: Slot, domain: Domain) -> Result<usize, Failure> {
    match (domain, stack.argument(position)) {
        (Domain::Switch(_), Value::Boolean(is_on)) => Ok(is_on.into()),
        (Domain::Switch(last), _) => {
            let given = stack.text_argument(position)?;
            let value = SWITCH_NAMES[..=last].iter().position(|name| name.as_bytes() == &*given);
            let problem = || format!("invalid option '{}'", String::from_utf8_lossy(&given));
            value.ok_or_else(|| stack.bad_argument(position, &problem()))
        }
        (Domain::Integer(range), _) => {
            let value = stack.number_argument(position)? as i64 as usize;
            let problem = format!("expected integer between {} and {}", range.start(), range.end());
            range.contains(&value).then_some(value).ok_or_else(|| stack.bad_argument(1, &problem))
        }
    }
}

fn check_one_argument(stack: &Stack) -> Result<(), Failure> {
    if stack.argument_count() == 1 {
        Ok(())
    } else {
        Err(stack.bad_argument(1, "expected 1 argument"))
    }
}
