//! A lock as it is stored: the string `pinion-lock:1:TOKEN:UNTIL-MS:OWNER`, where 1 is the version.
//!
//! The key outlives the lock, so that the next token exceeds this one even on a server whose clock is
//! behind.

use pinion_resp::number::parse_i64;

use crate::commands::strings::{set_plainly, text_of};
use crate::{Context, Deadline, Entry, Error, Key};

const PREFIX: &str = "pinion-lock:1:";
/// How long the key outlives the lock, and so how far clocks may differ in a planned hand-over.
const MEMORY_MS: i64 = 10_000;
pub const TOKENS_PER_MS: i64 = 1_000;

const NOT_A_LOCK: Error = Error::fixed("WRONGTYPE The key holds something other than a lock");

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub token: i64,
    /// The last millisecond in which it is held.
    pub until_ms: i64,
    pub owner: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn released(token: i64) -> Self {
        Self { token, until_ms: 0, owner: b"" }
    }

    pub fn read(cx: &'a mut Context, key: Key) -> Result<Option<Self>, Error> {
        let text = cx.peek_text(key).map_err(|_| NOT_A_LOCK)?;
        text.map(|text| Self::parse(text.head()).ok_or(NOT_A_LOCK)).transpose()
    }

    fn parse(text: &'a [u8]) -> Option<Self> {
        let mut fields = text.strip_prefix(PREFIX.as_bytes())?.splitn(3, |&byte| byte == b':');
        let (token, until_ms) = (parse_i64(fields.next()?)?, parse_i64(fields.next()?)?);
        Some(Self { token, until_ms, owner: fields.next()? })
    }

    pub fn is_held(self, now_ms: i64) -> bool {
        now_ms <= self.until_ms && !self.owner.is_empty()
    }

    pub fn write(self, cx: &mut Context, key: Key) {
        let mut text = format!("{PREFIX}{}:{}:", self.token, self.until_ms).into_bytes();
        text.extend(self.owner);
        let last_ms = self.until_ms.max(cx.now_ms()).max(self.token / TOKENS_PER_MS);
        set_plainly(cx, key, &text, Deadline::AtMs(last_ms.saturating_add(MEMORY_MS)));
    }
}

impl Entry {
    /// Whether this is the key of a `LOCK.ACQUIRE`. Evicting it would let a second holder in.
    #[inline]
    pub fn is_lock(&self) -> bool {
        self.deadline_ms().is_some()
            && matches!(text_of(Some(self)), Ok(Some(text)) if text.head().starts_with(PREFIX.as_bytes()))
    }
}
