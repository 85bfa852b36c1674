//! ARGREP's regular expressions, which are POSIX's extended ones over bytes, with the escapes of Perl.
//!
//! The `regex` crate matches them, in time linear in the text. Its syntax differs: in brackets a
//! backslash escapes and `[` nests, and it refuses a repetition of nothing. So each expression is
//! first spelt anew, with every literal in hexadecimal.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::rc::Rc;

use regex::bytes::{Regex, RegexBuilder};

use crate::Error;

const MAX_REPETITIONS: u32 = 255;
/// Repetitions multiply, so a short expression can stand for a huge automaton.
const MAX_COMPILED_BYTES: usize = 256 << 10;
/// Compiling costs as much as searching some thousands of elements.
const CACHED_EXPRESSIONS: usize = 8;
const CLASSES: &str = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit";

/// Why an expression is invalid, in Redis's words.
type Flaw = &'static str;

thread_local! {
    /// By their new spellings, from the oldest.
    static CACHE: RefCell<VecDeque<Rc<Regex>>> = const { RefCell::new(VecDeque::new()) };
}

pub fn compile(expression: &[u8], ignores_case: bool) -> Result<Rc<Regex>, Error> {
    if expression.is_empty() {
        return Err(Error::new("regular expression is empty"));
    }
    let invalid = |flaw: Flaw| Error::new(format_args!("invalid regular expression: {flaw}"));
    let mut speller = Speller { rest: expression, ..Speller::default() };
    speller.out.push_str(if ignores_case { "(?si)" } else { "(?s)" });
    speller.spell().map_err(invalid)?;
    match speller.highest_reference {
        None => {}
        Some(group) if group > speller.groups => return Err(invalid("Invalid back reference")),
        Some(_) => return Err(Error::new("regular expression backreferences are not supported")),
    }
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.iter().find(|known| known.as_str() == speller.out) {
            return Ok(known.clone());
        }
        let mut builder = RegexBuilder::new(&speller.out);
        builder.unicode(false).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES);
        let compiled = Rc::new(builder.build().map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => invalid("Out of memory"),
            _ => invalid("Invalid regexp"),
        })?);
        if cache.len() == CACHED_EXPRESSIONS {
            cache.pop_front();
        }
        cache.push_back(compiled.clone());
        Ok(compiled)
    })
}

#[derive(Default)]
struct Speller<'a> {
    rest: &'a [u8],
    out: String,
    open_groups: usize,
    /// How many groups capture.
    groups: usize,
    highest_reference: Option<usize>,
    /// Whether there is something for a repetition to repeat.
    has_operand: bool,
}

impl<'a> Speller<'a> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn take(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes what precedes `end`, and `end`.
    fn until(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at(memchr::memmem::find(self.rest, end)?);
        self.rest = &rest[end.len()..];
        Some(taken)
    }

    fn literal(&mut self, byte: u8) {
        write!(self.out, r"\x{byte:02x}").expect("a string takes any write");
    }

    fn spell(&mut self) -> Result<(), Flaw> {
        while let Some(byte) = self.next() {
            let had_operand = std::mem::replace(&mut self.has_operand, byte != b'|');
            match byte {
                b'(' => self.group()?,
                b')' if self.open_groups > 0 => {
                    self.open_groups -= 1;
                    self.out.push(')');
                }
                b'*' | b'+' | b'?' | b'{' => self.repetition(byte, had_operand)?,
                b'[' => self.brackets()?,
                b'\\' => self.escape()?,
                b'.' | b'^' | b'$' | b'|' => self.out.push(byte.into()),
                _ => self.literal(byte),
            }
        }
        if self.open_groups > 0 { Err("Missing ')'") } else { Ok(()) }
    }

    fn group(&mut self) -> Result<(), Flaw> {
        self.has_operand = false;
        if self.take(b"?#") {
            return self.until(b")").map(drop).ok_or("Invalid regexp");
        }
        if !self.take(b"?") {
            self.groups += 1;
            self.open_groups += 1;
            self.out.push_str("(?:");
            return Ok(());
        }
        // Flags, for a group of their own or for the rest of the present one.
        self.out.push_str("(?");
        loop {
            match self.next() {
                Some(flag @ (b'i' | b'U' | b'-')) => self.out.push(flag.into()),
                Some(end @ (b':' | b')')) => {
                    self.open_groups += usize::from(end == b':');
                    self.out.push(end.into());
                    return Ok(());
                }
                _ => return Err("Invalid regexp"),
            }
        }
    }

    fn repetition(&mut self, operator: u8, has_operand: bool) -> Result<(), Flaw> {
        if !has_operand {
            self.out.push_str("(?:)");
        }
        if operator == b'{' {
            self.bounds()?;
        } else {
            self.out.push(operator.into());
        }
        // Whether it is lazy makes no difference to whether there is a match.
        if !self.take(b"?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err("Invalid use of repetition operators");
        }
        Ok(())
    }

    fn bounds(&mut self) -> Result<(), Flaw> {
        const INVALID: Flaw = "Invalid contents of {}";
        let text = str::from_utf8(self.until(b"}").ok_or("Missing '}'")?).or(Err(INVALID))?;
        if text.is_empty() || !text.bytes().all(|byte| byte == b',' || byte.is_ascii_digit()) {
            return Err(INVALID);
        }
        let (min, max) = text.split_once(',').unwrap_or((text, text));
        let number = |digits: &str| (!digits.is_empty()).then(|| digits.parse::<u32>()).transpose();
        let min = number(min).or(Err(INVALID))?.unwrap_or(0);
        let max = number(max).or(Err(INVALID))?;
        if max.is_some_and(|max| max < min) {
            return Err(INVALID);
        }
        if max.unwrap_or(min) > MAX_REPETITIONS {
            return Err("Maximum repetition in {} larger than 255");
        }
        let max = max.map_or(String::new(), |max| max.to_string());
        write!(self.out, "{{{min},{max}}}").expect("a string takes any write");
        Ok(())
    }

    fn brackets(&mut self) -> Result<(), Flaw> {
        const UNCLOSED: Flaw = "Missing ']'";
        const BAD_RANGE: Flaw = "Invalid character range";
        let opening = if self.take(b"^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut is_first = true;
        while is_first || !self.take(b"]") {
            match *self.rest {
                [low, b'-', high, ref rest @ ..] if high != b']' => {
                    if low > high {
                        return Err(BAD_RANGE);
                    }
                    self.rest = rest;
                    self.literal(low);
                    self.out.push('-');
                    self.literal(high);
                }
                [b'[', b'.' | b'=', ..] => return Err("Unknown collating element"),
                [b'[', b':', ref rest @ ..] => {
                    self.rest = rest;
                    let name = self.until(b":]");
                    let known = CLASSES.split(' ').find(|known| Some(known.as_bytes()) == name);
                    let name = known.ok_or("Unknown character class name")?;
                    write!(self.out, "[:{name}:]").expect("a string takes any write");
                }
                [b'-', next, ..] if next != b']' && !is_first => return Err(BAD_RANGE),
                _ => {
                    let byte = self.next().ok_or(UNCLOSED)?;
                    self.literal(byte);
                }
            }
            is_first = false;
        }
        self.out.push(']');
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Flaw> {
        match self.next().ok_or("Trailing backslash")? {
            byte if b"tnrfawWsSdDbB<>".contains(&byte) => self.out.extend(['\\', byte.into()]),
            b'e' => self.literal(0x1b),
            b'x' => self.hexadecimal()?,
            b'Q' => {
                let quoted = self.until(br"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                quoted.iter().for_each(|&byte| self.literal(byte));
            }
            digit @ b'0'..=b'9' => {
                self.highest_reference = self.highest_reference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    /// Up to two digits, or any number in braces.
    fn hexadecimal(&mut self) -> Result<(), Flaw> {
        let digits = if self.take(b"{") {
            self.until(b"}").ok_or("Missing '}'")?
        } else {
            let len = self.rest.iter().take(2).take_while(|byte| byte.is_ascii_hexdigit()).count();
            self.rest.split_off(..len).expect("they were counted")
        };
        let byte = digits.iter().try_fold(0u8, |byte, &digit| {
            Some(byte.checked_mul(16)? + char::from(digit).to_digit(16)? as u8)
        });
        self.literal(byte.ok_or("Invalid regexp")?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_automaton_is_refused() {
        let error = compile(b"((a{255}){255}){255}", false).unwrap_err();
        assert_eq!(error.to_string(), "ERR invalid regular expression: Out of memory");
    }

    #[test]
    fn any_bytes_compile_or_give_an_error() {
        let mut rng = fastrand::Rng::with_seed(1);
        let compiled = (0..3000).filter(|_| {
            let bytes =
                (0..rng.usize(1..8)).map(|_| *rng.choice(b"a1()[]{}*?|^-:,\\xQi\xff").unwrap());
            compile(&bytes.collect::<Vec<_>>(), false).is_ok()
        });
        assert!((500..2900).contains(&compiled.count()));
    }
}
