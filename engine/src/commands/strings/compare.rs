//! Comparing a string with a value or a digest: DIGEST, DELEX and DELIFEQ, and SET's conditions.

use pinion_resp::{Reply, Request};
use xxhash_rust::xxh3::Xxh3Default;

use crate::commands::support::first_key;
use crate::types::TextRef;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[DIGEST, DELEX, DELIFEQ];

const DIGEST_LEN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Test {
    by_digest: bool,
    wants_equal: bool,
}

pub const TESTS: &[(&str, Test)] = &[
    ("IFEQ", Test { by_digest: false, wants_equal: true }),
    ("IFNE", Test { by_digest: false, wants_equal: false }),
    ("IFDEQ", Test { by_digest: true, wants_equal: true }),
    ("IFDNE", Test { by_digest: true, wants_equal: false }),
];

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub test: Test,
    pub operand: &'a [u8],
}

impl Comparison<'_> {
    /// A missing key is equal to nothing.
    pub fn holds_for(self, text: Option<TextRef>) -> Result<bool, Error> {
        let equal = match text {
            None => false,
            Some(text) if !self.test.by_digest => text.equals(self.operand),
            Some(_) if self.operand.len() != DIGEST_LEN => {
                return Err(Error::fixed("ERR must be exactly 16 hexadecimal characters"));
            }
            Some(text) => digest_of(text).eq_ignore_ascii_case(self.operand),
        };
        Ok(equal == self.test.wants_equal)
    }
}

fn digest_of(text: TextRef) -> [u8; DIGEST_LEN] {
    let mut hasher = Xxh3Default::new();
    text.all_slices().for_each(|slice| hasher.update(slice));
    let mut digits = [0; DIGEST_LEN];
    hex::encode_to_slice(hasher.digest().to_be_bytes(), &mut digits).expect("two digits a byte");
    digits
}

const DIGEST: Command = Command {
    name: "digest",
    syntax: "key",
    summary: "Returns the 64-bit XXH3 hash of a string, in hexadecimal.",
    group: Group::String,
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: digest,
    ..Command::BASE
};

fn digest(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk_or_null(cx.text(args.key()?)?.map(digest_of));
    Ok(())
}

const DELEX: Command = Command {
    name: "delex",
    syntax: "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
    summary: "Deletes a key if its value or digest passes a comparison.",
    group: Group::String,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Depends(delex_access, &Access::Trim))],
    flags: &[Flag::Write, Flag::Fast],
    run: delex,
    ..Command::BASE
};

fn delex_access(request: Request) -> Access {
    if request.iter().skip(2).any(names_a_test) { Access::Trim } else { Access::Remove }
}

pub fn names_a_test(word: &[u8]) -> bool {
    TESTS.iter().any(|(keyword, _)| word.eq_ignore_ascii_case(keyword.as_bytes()))
}

fn delex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const NOT_A_STRING: Error =
        Error::fixed("ERR Key should be of string type if conditions are specified");
    const UNKNOWN_TEST: Error =
        Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    let key = args.key()?;
    let passes = match args.len() {
        0 => true,
        2 => {
            cx.count_read(key);
            match cx.text(key).map_err(|_| NOT_A_STRING)? {
                Some(text) => {
                    let test = args.choice(TESTS).ok_or(UNKNOWN_TEST)?;
                    Comparison { test, operand: args.bytes()? }.holds_for(Some(text))?
                }
                None => false,
            }
        }
        _ => return Err(args.wrong_arity()),
    };
    reply.flag(passes && cx.delete_plainly(key));
    Ok(())
}

const DELIFEQ: Command = Command {
    name: "delifeq",
    syntax: "key value",
    summary: "Deletes a string if it equals a value.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Remove)],
    run: delifeq,
    ..DELEX
};

fn delifeq(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, expected) = (args.key()?, args.bytes()?);
    reply.flag(cx.text(key)?.is_some_and(|text| text.equals(expected)) && cx.delete_plainly(key));
    Ok(())
}
