//! The one encoding of messages and files: printable words with spaces between them.
//!
//! A text begins with a tag that gives its kind and version. Fields follow in a fixed order. A list
//! begins with its length, and what is optional is a list of at most one. A list of voters that the
//! text has already given is `=` and the number of that list.

use std::fmt::{Display, Write};
use std::str::SplitAsciiWhitespace;

use super::{CopyId, GroupId, Seat, VoterId, Voters};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is damaged, or of an unknown version")]
pub struct Malformed;

pub(super) struct Writer {
    text: String,
    voter_lists: Vec<Voters>,
}

impl Writer {
    pub fn word(&mut self, word: impl Display) {
        write!(self.text, " {word}").expect("a string takes any text");
    }
}

pub(super) struct Reader<'a> {
    words: SplitAsciiWhitespace<'a>,
    voter_lists: Vec<Voters>,
}

impl<'a> Reader<'a> {
    pub fn word(&mut self) -> Result<&'a str, Malformed> {
        self.words.next().ok_or(Malformed)
    }

    pub fn read<T: Words>(&mut self) -> Result<T, Malformed> {
        T::read(self)
    }

    /// Memory grows with the items that are there, not with the length that the text claims.
    fn items<T: Words>(&mut self, length: &str) -> Result<Vec<T>, Malformed> {
        (0..length.parse::<usize>().or(Err(Malformed))?).map(|_| self.read()).collect()
    }
}

pub(super) trait Words: Sized {
    fn write(&self, out: &mut Writer);
    fn read(input: &mut Reader) -> Result<Self, Malformed>;
}

pub(super) fn encode(tag: &str, value: &impl Words) -> String {
    let mut out = Writer { text: tag.into(), voter_lists: Vec::new() };
    value.write(&mut out);
    out.text
}

pub(super) fn decode<T: Words>(tag: &str, text: &str) -> Result<T, Malformed> {
    let mut input = Reader { words: text.split_ascii_whitespace(), voter_lists: Vec::new() };
    if input.word()? != tag {
        return Err(Malformed);
    }
    let value = input.read()?;
    input.words.next().is_none().then_some(value).ok_or(Malformed)
}

/// Encodes a struct as these fields. It is malformed unless it passes the check after `if`.
macro_rules! fields {
    ($name:ty: $($field:ident),* $(; if $check:expr)?) => {
        impl $crate::roster::text::Words for $name {
            fn write(&self, out: &mut $crate::roster::text::Writer) {
                $($crate::roster::text::Words::write(&self.$field, out);)*
            }

            fn read(
                input: &mut $crate::roster::text::Reader,
            ) -> Result<Self, $crate::roster::Malformed> {
                let value = Self { $($field: input.read()?),* };
                $(let value = Some(value).filter($check).ok_or($crate::roster::Malformed)?;)?
                Ok(value)
            }
        }
    };
}
pub(super) use fields;

macro_rules! single_words {
    ($($name:ty),*) => {$(
        impl Words for $name {
            fn write(&self, out: &mut Writer) {
                out.word(self);
            }

            fn read(input: &mut Reader) -> Result<Self, Malformed> {
                input.word()?.parse().or(Err(Malformed))
            }
        }
    )*};
}
single_words!(bool, u64, GroupId, CopyId, Seat, VoterId);

/// `:` and the text if that is printable, or else `%` and its bytes in hexadecimal.
impl Words for String {
    fn write(&self, out: &mut Writer) {
        match self.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => out.word(format_args!(":{self}")),
            false => out.word(format_args!("%{}", hex::encode(self))),
        }
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        match input.word()?.split_at_checked(1) {
            Some((":", text)) => Ok(text.into()),
            Some(("%", digits)) => {
                Self::from_utf8(hex::decode(digits).or(Err(Malformed))?).or(Err(Malformed))
            }
            _ => Err(Malformed),
        }
    }
}

fn write_list<T: Words>(items: &[T], out: &mut Writer) {
    out.word(items.len());
    items.iter().for_each(|item| item.write(out));
}

impl<T: Words> Words for Vec<T> {
    fn write(&self, out: &mut Writer) {
        write_list(self, out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        let length = input.word()?;
        input.items(length)
    }
}

impl<T: Words> Words for Option<T> {
    fn write(&self, out: &mut Writer) {
        write_list(self.as_slice(), out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        match input.word()? {
            "0" => Ok(None),
            "1" => input.read().map(Some),
            _ => Err(Malformed),
        }
    }
}

impl<A: Words, B: Words> Words for (A, B) {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Ok((input.read()?, input.read()?))
    }
}

impl Words for Voters {
    fn write(&self, out: &mut Writer) {
        if let Some(number) = out.voter_lists.iter().position(|list| list == self) {
            return out.word(format_args!("={number}"));
        }
        out.voter_lists.push(self.clone());
        write_list(self, out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        let first = input.word()?;
        if let Some(number) = first.strip_prefix('=') {
            let number: usize = number.parse().or(Err(Malformed))?;
            return input.voter_lists.get(number).cloned().ok_or(Malformed);
        }
        let voters: Self = input.items(first)?.into();
        // A voter that came twice would count twice.
        if !voters.is_sorted_by(|a, b| a < b) {
            return Err(Malformed);
        }
        input.voter_lists.push(voters.clone());
        Ok(voters)
    }
}
