//! `cjson.encode`.

use pinion_resp::number::write_general_float;

use super::{ARRAY_MARK, AS_NULL, ESCAPES, OFF, ON, Options, Setting, check_one_argument};
use crate::scripting::session::Session;
use crate::scripting::vm::{Failure, Outcome, Reference, Slot, Stack, Value};

pub fn encode(stack: &mut Stack, session: &mut Session) -> Outcome {
    check_one_argument(stack)?;
    let options = Options::of(stack, session);
    let out = &mut session.buffers.bytes;
    out.clear();
    Encoder { out, options, views: session.views }.write_value(stack, 1, 0)?;
    stack.push_string(out);
    Ok(1)
}

#[cold]
fn refusal(value: Value, reason: &str) -> Failure {
    Failure::located(format!("Cannot serialise {}: {reason}", value.type_name()))
}

#[cold]
fn too_deep(depth: usize) -> Failure {
    Failure::located(format!("Cannot serialise, excessive nesting ({depth})"))
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    options: Options,
    views: Reference,
}

impl Encoder<'_> {
    fn write_value(&mut self, stack: &mut Stack, slot: Slot, depth: usize) -> Result<(), Failure> {
        match stack.value(slot) {
            Value::Table if depth >= self.options[Setting::EncodeDepth] => Err(too_deep(depth + 1)),
            Value::Table => self.write_table(stack, slot, depth + 1),
            scalar => self.write_scalar(stack, scalar),
        }
    }

    fn write_table(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> Result<(), Failure> {
        if self.is_marked_array(stack, table)? {
            return self.write_array(stack, table, stack.len(table), depth);
        }
        match self.array_len(stack, table)? {
            0 => self.write_object(stack, table, depth),
            len => self.write_array(stack, table, len, depth),
        }
    }

    fn write_scalar(&mut self, stack: &Stack, value: Value) -> Result<(), Failure> {
        match value {
            Value::String(text) => self.write_string(stack, text)?,
            Value::Number(number) => self.write_number(number)?,
            Value::Boolean(true) => self.out.extend(b"true"),
            Value::Boolean(false) => self.out.extend(b"false"),
            Value::Nil | Value::Null => self.out.extend(b"null"),
            other => return Err(refusal(other, "type not supported")),
        }
        Ok(())
    }

    fn is_marked_array(&self, stack: &mut Stack, table: Slot) -> Result<bool, Failure> {
        let top = stack.top();
        stack.reserve(4)?;
        let Some(metatable) = stack.push_metatable(table) else { return Ok(false) };
        // The metatable that `decode` gives is a view, whose fields are in the table that it shows.
        let views = stack.push_stored(self.views);
        stack.push_copy(metatable);
        let fields = if stack.get(views) == Value::Table { stack.top() } else { metatable };
        let is_marked = stack.push_field(fields, ARRAY_MARK).is_true();
        stack.truncate(top);
        Ok(is_marked)
    }

    /// The highest position of a table that is to be an array, or zero.
    fn array_len(&self, stack: &mut Stack, table: Slot) -> Result<usize, Failure> {
        let (mut count, mut highest) = (0, 0);
        stack.for_each_pair(table, |stack, key, _| {
            count += 1;
            highest = stack.value(key).to_position().map_or(0, |position| position.max(highest));
            Ok(highest > 0)
        })?;
        let ratio = self.options[Setting::SparseRatio];
        if ratio == 0 || highest <= count * ratio || highest <= self.options[Setting::SparseSafeLen]
        {
            Ok(highest)
        } else if self.options[Setting::ConvertsSparse] == ON {
            Ok(0)
        } else {
            Err(refusal(Value::Table, "excessively sparse array"))
        }
    }

    fn write_array(
        &mut self,
        stack: &mut Stack,
        table: Slot,
        len: usize,
        depth: usize,
    ) -> Result<(), Failure> {
        self.out.push(b'[');
        for position in 1..=len {
            self.out.extend((position > 1).then_some(b','));
            stack.check_memory(self.out.len())?;
            stack.push_element(table, position);
            self.write_value(stack, stack.top(), depth)?;
            stack.pop(1);
        }
        self.out.push(b']');
        Ok(())
    }

    fn write_object(
        &mut self,
        stack: &mut Stack,
        table: Slot,
        depth: usize,
    ) -> Result<(), Failure> {
        self.out.push(b'{');
        let start = self.out.len();
        stack.for_each_pair(table, |stack, key, value| {
            if self.out.len() > start {
                self.out.push(b',');
            }
            self.write_key(stack, stack.value(key))?;
            self.write_value(stack, value, depth).map(|()| true)
        })?;
        self.out.push(b'}');
        Ok(())
    }

    fn write_key(&mut self, stack: &Stack, key: Value) -> Result<(), Failure> {
        match key {
            Value::String(text) => self.write_string(stack, text)?,
            Value::Number(number) => {
                self.out.push(b'"');
                self.write_number(number)?;
                self.out.push(b'"');
            }
            other => return Err(refusal(other, "table key must be a number or string")),
        }
        self.out.push(b':');
        stack.check_memory(self.out.len())
    }

    fn write_number(&mut self, number: f64) -> Result<(), Failure> {
        match self.options[Setting::EncodesInvalidNumbers] {
            OFF if !number.is_finite() => {
                return Err(refusal(Value::Number(number), "must not be NaN or Inf"));
            }
            AS_NULL if !number.is_finite() => self.out.extend(b"null"),
            _ if number.is_nan() => self.out.extend(b"nan"),
            _ => write_general_float(self.out, number, self.options[Setting::Precision]),
        }
        Ok(())
    }

    fn write_string(&mut self, stack: &Stack, mut text: &[u8]) -> Result<(), Failure> {
        let needs_escape = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7f);
        self.out.push(b'"');
        loop {
            stack.check_memory(self.out.len() + text.len())?;
            let Some(at) = text.iter().position(needs_escape) else { break };
            self.out.extend_from_slice(&text[..at]);
            self.write_escape(text[at]);
            text = &text[at + 1..];
        }
        self.out.extend_from_slice(text);
        self.out.push(b'"');
        Ok(())
    }

    fn write_escape(&mut self, byte: u8) {
        match ESCAPES.iter().find(|(_, meaning)| *meaning == byte) {
            Some(&(letter, _)) => self.out.extend([b'\\', letter]),
            None => {
                let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                self.out.extend([b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte & 15)]);
            }
        }
    }
}
