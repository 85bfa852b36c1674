//! Argument forms and replies that several command families share.

use std::ops::Range;

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use crate::glob::Matcher;
use crate::types::Kind;
use crate::{Access, Args, Error, Key, Keys, glob};

/// Word 1 is the only key: `keys: &[first_key(Access::Read)]`.
pub const fn first_key(access: Access) -> Keys {
    Keys::One { position: 1, access }
}

/// Every word from `first` on is a key.
pub const fn keys_from(first: usize, access: Access) -> Keys {
    Keys::Range { first, last: -1, step: 1, access }
}

/// The indexes from `start` to `stop` inclusive in a sequence of `len`, where -1 is the last.
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let absolute = |index: i64| if index < 0 { index + len } else { index };
    let (start, end) = (absolute(start).max(0), absolute(stop).min(len - 1) + 1);
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// What Redis sees of a word where it reads it as a C string.
pub fn until_nul(word: &[u8]) -> &[u8] {
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

/// The most elements that a negative count may ask SRANDMEMBER and its kin for. Nothing but the
/// count bounds that reply, and it is built in memory.
pub const MAX_REPEATED_PICKS: usize = 1 << 24;

/// How many random elements to pick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Picks {
    /// At most this many, all different.
    Distinct(usize),
    /// Exactly this many, with repeats.
    Repeated(usize),
}

/// The options of SCAN and its kin.
pub struct ScanOptions<'a> {
    pattern: Matcher<'a>,
    pub count: usize,
    /// The argument of TYPE, which only SCAN takes.
    pub type_name: Option<&'a [u8]>,
    /// NOVALUES for a hash, NOSCORES for a sorted set.
    pub names_only: bool,
}

impl ScanOptions<'_> {
    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.matches(name)
    }
}

/// Writes the reply of a scan step.
pub fn reply_scan(reply: &mut Reply, cursor: u64, items: &[impl AsRef<[u8]>]) {
    reply.array(2);
    reply.bulk_integer(cursor);
    reply.bulks(items);
}

impl<'a> Args<'a> {
    pub fn cursor(&mut self) -> Result<u64, Error> {
        let cursor = str::from_utf8(self.bytes()?).ok().and_then(|text| text.parse().ok());
        cursor.ok_or(Error::fixed("ERR invalid cursor"))
    }

    /// A glob pattern.
    pub fn pattern(&mut self) -> Result<&'a [u8], Error> {
        let pattern = self.bytes()?;
        glob::check(pattern).map(|()| pattern)
    }

    /// The remaining arguments of a scan over a value of `kind` or, with `None`, over keys.
    pub fn scan_options(&mut self, kind: Option<Kind>) -> Result<ScanOptions<'a>, Error> {
        let mut options = ScanOptions {
            pattern: Matcher::ANYTHING,
            count: 10,
            type_name: None,
            names_only: false,
        };
        while !self.is_done() {
            if self.keyword("COUNT") {
                options.count = usize::try_from(self.integer()?).unwrap_or(0);
                if options.count == 0 {
                    return Err(Error::SYNTAX);
                }
            } else if self.keyword("MATCH") {
                options.pattern = Matcher::new(self.pattern()?);
            } else if kind.is_none() && self.keyword("TYPE") {
                options.type_name = Some(self.bytes()?);
            } else if let Some((only, error)) = self.choice(&[
                ("NOVALUES", (Kind::Hash, "ERR NOVALUES option can only be used in HSCAN")),
                ("NOSCORES", (Kind::SortedSet, "ERR NOSCORES option can only be used in ZSCAN")),
            ]) {
                if kind != Some(only) {
                    return Err(Error::fixed(error));
                }
                options.names_only = true;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    /// The count of SRANDMEMBER and its kin.
    pub fn picks(&mut self) -> Result<Picks, Error> {
        match self.integer()? {
            i64::MIN => Err(Error::not_between(-i64::MAX, i64::MAX)),
            count @ 0.. => Ok(Picks::Distinct(count as usize)),
            count if -count as usize > MAX_REPEATED_PICKS => Err(Error::OUT_OF_RANGE),
            count => Ok(Picks::Repeated(-count as usize)),
        }
    }

    /// The arguments of LMPOP and its kin from `numkeys` on: the keys, one of `ends`, and a count.
    pub fn multi_pop<T: Copy>(
        &mut self,
        ends: &[(&str, T)],
    ) -> Result<(Vec<Key<'a>>, T, usize), Error> {
        let key_count =
            self.integer_in(1.., Error::fixed("ERR numkeys should be greater than 0"))?;
        let keys = self.keys(key_count as usize)?;
        let end = self.choice(ends).ok_or(Error::SYNTAX)?;
        let mut count = 1;
        if self.keyword("COUNT") {
            count = self.integer_in(1.., Error::fixed("ERR count should be greater than 0"))?;
        }
        self.finish()?;
        Ok((keys, end, count as usize))
    }

    /// The `LIMIT n` of SINTERCARD and ZINTERCARD, as the remaining arguments. Zero means none.
    pub fn cardinality_limit(&mut self) -> Result<usize, Error> {
        let mut limit = 0;
        while self.keyword("LIMIT") {
            let given = parse_i64(self.bytes()?).and_then(|limit| usize::try_from(limit).ok());
            limit = given.ok_or(Error::fixed("ERR LIMIT can't be negative"))?;
        }
        self.finish()?;
        Ok(if limit == 0 { usize::MAX } else { limit })
    }
}
