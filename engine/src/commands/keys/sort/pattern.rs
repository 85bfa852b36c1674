//! The patterns of SORT's BY and GET, which lead from an element to a value under another key.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use pinion_resp::OwnedRequest;

use crate::keyspace::slot;
use crate::types::{Stored, TextRef};
use crate::{CallerFlags, Context, Error, Key, Registered};

/// A name that no ACL rule covers unless it covers nearly every name.
const ARBITRARY_NAME: &[u8] = b"\xff\0\xfe";

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`
    Element,
    /// Anything else without a `*`.
    Nothing,
    /// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
    Lookup { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Self::Lookup { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Lookup { prefix, suffix: rest, field: None },
        }
    }

    pub fn reads_keys(self) -> bool {
        matches!(self, Self::Lookup { .. })
    }
}

/// The slot of every name that a pattern leads to, if no element can change it.
fn only_slot(pattern: &[u8]) -> Option<u16> {
    let Some(star) = memchr(b'*', pattern) else { return Some(slot(pattern)) };
    let tag = &pattern[memchr(b'{', &pattern[..star])? + 1..star];
    memchr(b'}', tag).filter(|&len| len > 0).map(|_| slot(pattern))
}

/// Follows the patterns of one option, as far as the caller's ACL rules allow.
#[derive(Clone, Copy)]
pub struct Follower {
    pub command: &'static Registered,
    pub option: &'static str,
}

impl Follower {
    /// Patterns are for users who may read any key. In a cluster they must keep to the slot of the
    /// `sorted` key.
    pub fn admit(self, cx: &mut Context, pattern: &[u8], sorted: &[u8]) -> Result<(), Error> {
        if cx.settings().in_cluster && pattern != b"#" && only_slot(pattern) != Some(slot(sorted)) {
            return Err(Error::new(format_args!(
                "{} option of SORT denied in Cluster mode when keys formed by the pattern may be \
                 in different slots.",
                self.option
            )));
        }
        self.check_key(cx, ARBITRARY_NAME)
    }

    /// Whether the user could sort the key itself, which takes the right to read it.
    fn check_key(self, cx: &mut Context, name: &[u8]) -> Result<(), Error> {
        if cx.caller.is(CallerFlags::UNRESTRICTED) {
            return Ok(());
        }
        let probe: OwnedRequest = [self.command.name.as_bytes(), name].into_iter().collect();
        cx.host.permit(&cx.caller, self.command, probe.as_request(), false).map_err(|_| {
            let option = self.option;
            Error::new(format_args!(
                "{option} option of SORT denied due to insufficient ACL permissions."
            ))
        })
    }

    /// A key of the wrong type counts as missing.
    #[inline]
    pub fn follow<'a>(
        self,
        cx: &'a mut Context,
        pattern: Pattern<'a>,
        element: &'a [u8],
    ) -> Result<Option<Cow<'a, [u8]>>, Error> {
        let (name, field) = match pattern {
            Pattern::Element => return Ok(Some(element.into())),
            Pattern::Nothing => return Ok(None),
            Pattern::Lookup { prefix, suffix, field } => {
                ([prefix, element, suffix].concat(), field)
            }
        };
        self.check_key(cx, &name)?;
        let key = Key::new(&name);
        cx.count_read(key);
        Ok(match field {
            Some(field) => {
                let hash = cx.read_fields(key).unwrap_or(None);
                hash.and_then(|hash| hash.get(field)).map(Stored::into_cow)
            }
            None => cx.text(key).unwrap_or(None).map(TextRef::joined),
        })
    }
}
