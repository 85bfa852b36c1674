//! Parsing a filter, by precedence climbing.

use ahash::AHashMap;

use super::{Filter, Operator, Step, Value};
use crate::Error;

const MAX_BYTES: usize = 1 << 20;
/// The parser recurses for each bracket, `not` and `**`.
const MAX_DEPTH: usize = 256;

/// Each with how tightly it binds. A symbol comes before any that it starts with.
const OPERATORS: [(&str, Operator, u8); 17] = [
    ("or", Operator::Or, 0),
    ("||", Operator::Or, 0),
    ("and", Operator::And, 1),
    ("&&", Operator::And, 1),
    ("==", Operator::Equal, 2),
    ("!=", Operator::Unequal, 2),
    ("<=", Operator::AtMost, 2),
    ("<", Operator::Less, 2),
    (">=", Operator::AtLeast, 2),
    (">", Operator::Greater, 2),
    ("in", Operator::In, 2),
    ("+", Operator::Add, 3),
    ("-", Operator::Subtract, 3),
    ("**", Operator::Power, 5),
    ("*", Operator::Multiply, 4),
    ("/", Operator::Divide, 4),
    ("%", Operator::Remainder, 4),
];
/// How tightly `not` binds.
const TIGHTEST: u8 = 6;

impl Filter {
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::fixed("ERR FILTER expression is longer than 1 MiB"));
        }
        let filter = Self { steps: Vec::new(), fields: AHashMap::new() };
        let mut parser = Parser { text, rest: text, filter };
        parser.expression(0, 0)?;
        if parser.peek().is_some() { Err(parser.error()) } else { Ok(parser.filter) }
    }
}

struct Parser<'a> {
    text: &'a [u8],
    rest: &'a [u8],
    filter: Filter,
}

impl<'a> Parser<'a> {
    /// Reads an operand, and what follows it while the operators bind at least as tightly as `loosest`.
    fn expression(&mut self, loosest: u8, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(Error::fixed("ERR FILTER expression is nested too deeply"));
        }
        self.operand(depth)?;
        while self.peek().is_some()
            && let Some(&(symbol, operator, binding)) =
                OPERATORS.iter().find(|(symbol, ..)| self.rest.starts_with(symbol.as_bytes()))
            && binding >= loosest
        {
            self.take(symbol.len());
            // Only powers group from the right.
            self.expression(binding + u8::from(operator != Operator::Power), depth + 1)?;
            self.filter.steps.push(Step::Apply(operator));
        }
        Ok(())
    }

    fn operand(&mut self, depth: usize) -> Result<(), Error> {
        if self.accept("(") {
            self.expression(0, depth + 1)?;
            return self.expect(")");
        }
        let step = if self.accept("!") || self.accept("not") {
            self.expression(TIGHTEST, depth + 1)?;
            Step::Not
        } else if self.peek() == Some(b'.') {
            Step::Field(self.field()?)
        } else if self.accept("[") {
            Step::Constant(self.list()?)
        } else {
            Step::Constant(self.scalar()?)
        };
        self.filter.steps.push(step);
        Ok(())
    }

    fn field(&mut self) -> Result<usize, Error> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let len = self.rest[1..].iter().take_while(is_part).count();
        if len == 0 {
            return Err(self.error());
        }
        let name = self.take(1 + len)[1..].to_vec();
        let next_number = self.filter.fields.len();
        Ok(*self.filter.fields.entry(name).or_insert(next_number))
    }

    fn list(&mut self) -> Result<Value, Error> {
        let mut items = Vec::new();
        while !self.accept("]") {
            items.push(self.scalar()?);
            if self.peek() != Some(b']') {
                self.expect(",")?;
            }
        }
        Ok(Value::List(items))
    }

    fn scalar(&mut self) -> Result<Value, Error> {
        match self.peek() {
            Some(quote @ (b'"' | b'\'')) => self.string(quote),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.accept("null") => Ok(Value::Null),
            _ if self.accept("true") => Ok(Value::Number(1.0)),
            _ if self.accept("false") => Ok(Value::Number(0.0)),
            _ => Err(self.error()),
        }
    }

    /// As in Redis, a backslash keeps a quote from ending the string, and stays in it.
    fn string(&mut self, quote: u8) -> Result<Value, Error> {
        let mut end = 1;
        while let Some(&byte) = self.rest.get(end) {
            if byte == quote {
                return Ok(Value::Text(self.take(end + 1)[1..end].to_vec()));
            }
            end += if byte == b'\\' { 2 } else { 1 };
        }
        Err(self.error())
    }

    fn number(&mut self) -> Result<Value, Error> {
        let continues = |pair: &&[u8]| {
            matches!(pair, [_, b'0'..=b'9' | b'.' | b'e' | b'E'] | [b'e' | b'E', b'+' | b'-'])
        };
        let len = 1 + self.rest.windows(2).take_while(continues).count();
        let number = str::from_utf8(&self.rest[..len]).ok().and_then(|text| text.parse().ok());
        let number = number.ok_or_else(|| self.error())?;
        self.take(len);
        Ok(Value::Number(number))
    }

    /// The next byte, after any spaces.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied()
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        self.rest.split_off(..len).expect("it has been looked at")
    }

    fn accept(&mut self, symbol: &str) -> bool {
        let after = self.rest.trim_ascii_start().strip_prefix(symbol.as_bytes());
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), Error> {
        if self.accept(symbol) { Ok(()) } else { Err(self.error()) }
    }

    /// Quotes what could not be read or, if the text ended too soon, all of it.
    fn error(&self) -> Error {
        let rest = self.rest.trim_ascii_start();
        let near = if rest.is_empty() { self.text } else { rest };
        Error::quoting("ERR syntax error in FILTER expression near: ", near, "")
    }
}
