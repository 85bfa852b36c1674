//! `cjson.decode`.

use super::{ESCAPES, ON, Options, Setting, check_one_argument};
use crate::scripting::lexer::take_while;
use crate::scripting::sandbox::push_array_metatable;
use crate::scripting::session::Session;
use crate::scripting::vm::{Failure, Outcome, Slot, Stack};

pub fn decode(stack: &mut Stack, session: &mut Session) -> Outcome {
    check_one_argument(stack)?;
    let (text, options) = (stack.text_argument(1)?, Options::of(stack, session));
    if matches!(*text, [0, _, ..] | [_, 0, ..]) {
        return Err(Failure::located("JSON parser does not support UTF-16 or UTF-32"));
    }
    let marks_arrays = options[Setting::MarksArrays] == ON;
    let array_metatable = marks_arrays.then(|| push_array_metatable(stack, session));
    let unescaped = &mut session.buffers.bytes;
    let mut decoder =
        Decoder { len: text.len(), rest: &text, token_at: 0, unescaped, options, array_metatable };
    let first = decoder.next_token();
    decoder.push_value(stack, first, 0)?;
    match decoder.next_token() {
        Token::End => Ok(1),
        other => Err(decoder.unexpected("the end", other)),
    }
}

#[derive(Clone, Copy)]
enum Token<'a> {
    /// One of `{}[]:,`.
    Mark(u8),
    /// Its bytes, unless it has escapes: then they are in the decoder's buffer.
    String(Option<&'a [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

struct Decoder<'a> {
    len: usize,
    rest: &'a [u8],
    /// The offset of the latest token, or of what is wrong in it.
    token_at: usize,
    unescaped: &'a mut Vec<u8>,
    options: Options,
    array_metatable: Option<Slot>,
}

impl<'a> Decoder<'a> {
    fn offset(&self) -> usize {
        self.len - self.rest.len()
    }

    #[cold]
    fn unexpected(&self, expected: &str, found: Token) -> Failure {
        let (found, at) = (found.name(), self.token_at + 1);
        Failure::located(format!("Expected {expected} but found {found} at character {at}"))
    }

    #[cold]
    fn too_deep(&self, depth: usize) -> Failure {
        let at = self.offset();
        Failure::located(format!(
            "Found too many nested data structures ({depth}) at character {at}"
        ))
    }

    fn push_value(&mut self, stack: &mut Stack, token: Token, depth: usize) -> Result<(), Failure> {
        stack.reserve(1)?;
        match token {
            Token::String(text) => stack.push_string(text.unwrap_or(self.unescaped)),
            Token::Number(number) => stack.push_number(number),
            Token::Boolean(value) => stack.push_boolean(value),
            Token::Null => stack.push_null(),
            Token::Mark(b'{' | b'[') if depth >= self.options[Setting::DecodeDepth] => {
                return Err(self.too_deep(depth + 1));
            }
            Token::Mark(b'{') => return self.push_object(stack, depth + 1),
            Token::Mark(b'[') => return self.push_array(stack, depth + 1),
            other => return Err(self.unexpected("value", other)),
        }
        Ok(())
    }

    fn push_array(&mut self, stack: &mut Stack, depth: usize) -> Result<(), Failure> {
        let array = stack.push_table(0, 0);
        if let Some(metatable) = self.array_metatable {
            stack.reserve(1)?;
            stack.push_copy(metatable);
            stack.set_metatable(array);
        }
        let (mut next, mut len) = (self.first_item(b']'), 0);
        while let Some(token) = next {
            self.push_value(stack, token, depth)?;
            len += 1;
            stack.set_element(array, len);
            next = self.next_item(b']', "comma or array end")?;
        }
        Ok(())
    }

    fn push_object(&mut self, stack: &mut Stack, depth: usize) -> Result<(), Failure> {
        let object = stack.push_table(0, 0);
        let mut next = self.first_item(b'}');
        while let Some(key) = next {
            let value = self.push_key(stack, key)?;
            self.push_value(stack, value, depth)?;
            stack.set(object)?;
            next = self.next_item(b'}', "comma or object end")?;
        }
        Ok(())
    }

    /// Returns the first token of the key's value.
    fn push_key(&mut self, stack: &mut Stack, key: Token) -> Result<Token<'a>, Failure> {
        if !matches!(key, Token::String(_)) {
            return Err(self.unexpected("object key string", key));
        }
        self.push_value(stack, key, 0)?;
        match self.next_token() {
            Token::Mark(b':') => Ok(self.next_token()),
            other => Err(self.unexpected("colon", other)),
        }
    }

    fn first_item(&mut self, end: u8) -> Option<Token<'a>> {
        Some(self.next_token()).filter(|token| !matches!(token, Token::Mark(mark) if *mark == end))
    }

    fn next_item(&mut self, end: u8, expected: &str) -> Result<Option<Token<'a>>, Failure> {
        match self.next_token() {
            Token::Mark(b',') => Ok(Some(self.next_token())),
            Token::Mark(mark) if mark == end => Ok(None),
            other => Err(self.unexpected(expected, other)),
        }
    }

    fn next_token(&mut self) -> Token<'a> {
        take_while(&mut self.rest, |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.token_at = self.offset();
        let (token, len) = match *self.rest {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(mark), 1),
            [b'"', ..] => return self.take_string(),
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            [first, ..] => {
                let is_lenient = self.options[Setting::DecodesInvalidNumbers] == ON;
                let is_numeric = matches!(first, b'-' | b'0'..=b'9') || is_lenient && first == b'+';
                let problem = if is_numeric { "invalid number" } else { "invalid token" };
                let number = read_number(self.rest, is_lenient);
                number.map_or((Token::Invalid(problem), 0), |(n, len)| (Token::Number(n), len))
            }
        };
        self.rest = &self.rest[len..];
        token
    }

    fn take_string(&mut self) -> Token<'a> {
        self.rest = &self.rest[1..];
        self.unescaped.clear();
        loop {
            let len = memchr::memchr3(b'"', b'\\', 0, self.rest).unwrap_or(self.rest.len());
            let (plain, rest) = self.rest.split_at(len);
            self.rest = rest;
            if let [b'"', after @ ..] = rest {
                self.rest = after;
                if self.unescaped.is_empty() {
                    return Token::String(Some(plain));
                }
                self.unescaped.extend_from_slice(plain);
                return Token::String(None);
            }
            self.unescaped.extend_from_slice(plain);
            if let Err(problem) = self.take_escape() {
                self.token_at = self.offset();
                return Token::Invalid(problem);
            }
        }
    }

    fn take_escape(&mut self) -> Result<(), &'static str> {
        let len = match *self.rest {
            [b'\\', b'u', ..] => {
                let units = self.rest.chunks_exact(6).take(2).map_while(read_code_unit);
                let decoded = char::decode_utf16(units).next().and_then(Result::ok);
                let decoded = decoded.ok_or("invalid unicode escape code")?;
                self.unescaped.extend(decoded.encode_utf8(&mut [0; 4]).as_bytes());
                6 * decoded.len_utf16()
            }
            [b'\\', ..] => {
                let escape = ESCAPES.iter().find(|(letter, _)| Some(letter) == self.rest.get(1));
                self.unescaped.push(escape.ok_or("invalid escape code")?.1);
                2
            }
            _ => return Err("unexpected end of string"),
        };
        self.rest = &self.rest[len..];
        Ok(())
    }
}

/// Reads `\uXXXX`.
fn read_code_unit(escape: &[u8]) -> Option<u16> {
    let mut unit = [0; 2];
    hex::decode_to_slice(escape.strip_prefix(b"\\u")?, &mut unit).ok()?;
    Some(u16::from_be_bytes(unit))
}

/// The number at the start of `text`, and its length. Leniency adds a plus sign, leading zeros,
/// hexadecimal integers, infinity and NaN.
fn read_number(text: &[u8], is_lenient: bool) -> Option<(f64, usize)> {
    let (sign, mut rest) = match text {
        [b'-', rest @ ..] => (-1.0, rest),
        [b'+', rest @ ..] if is_lenient => (1.0, rest),
        [b'.', ..] => return None,
        _ => (1.0, text),
    };
    let magnitude = match *rest {
        [b'0', b'x' | b'X' | b'0'..=b'9', ..] if !is_lenient => return None,
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => {
            rest = &rest[2..];
            let digits = take_while(&mut rest, |byte| byte.is_ascii_hexdigit());
            let values = digits.iter().filter_map(|&digit| char::from(digit).to_digit(16));
            values.fold(0.0, |total, value| total * 16.0 + f64::from(value))
        }
        [b'0'..=b'9' | b'.', ..] => take_decimal(&mut rest)?,
        _ if is_lenient => {
            let words = [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)];
            let (word, value) = words.into_iter().find(|(word, _)| {
                rest.get(..word.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
            })?;
            rest = &rest[word.len()..];
            value
        }
        _ => return None,
    };
    Some((magnitude.copysign(sign), text.len() - rest.len()))
}

fn take_decimal(rest: &mut &[u8]) -> Option<f64> {
    let text = *rest;
    take_while(rest, |byte| byte.is_ascii_digit());
    if let [b'.', fraction @ ..] = rest {
        *rest = fraction;
        take_while(rest, |byte| byte.is_ascii_digit());
    }
    if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', digits @ ..]
    | [b'e' | b'E', b'0'..=b'9', digits @ ..] = rest
    {
        *rest = digits;
        take_while(rest, |byte| byte.is_ascii_digit());
    }
    str::from_utf8(&text[..text.len() - rest.len()]).ok()?.parse().ok()
}
