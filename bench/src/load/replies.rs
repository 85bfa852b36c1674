//! Counts replies as they stream past, without keeping or copying their payloads.

use std::mem;

use pinion_resp::MalformedReply;
use pinion_resp::number::parse_i64;

/// The longest line that a reply may have.
const MAX_LINE_BYTES: usize = 64 << 10;

/// What replies held, at any depth.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub bytes: u64,
    pub nulls: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

/// The position in one connection's stream of replies.
#[derive(Default)]
pub(super) struct ReplyCounter {
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    /// Bytes of a bulk string, and of its line end, that are still to come.
    payload_left: usize,
    /// Values still to come in the current reply, not counting the one being read.
    values_left: usize,
    /// The current reply is a push, which answers no request.
    is_push: bool,
    pub counts_pushes: bool,
}

impl ReplyCounter {
    /// Returns the number of replies that end within `bytes`.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], tally: &mut Tally) -> Result<usize, MalformedReply> {
        let mut count = 0;
        tally.bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.payload_left > 0 {
                let skipped = self.payload_left.min(bytes.len());
                self.payload_left -= skipped;
                bytes = &bytes[skipped..];
            } else if let Some(end) = bytes.iter().position(|&byte| byte == b'\n') {
                if self.partial_line.is_empty() {
                    self.read_line(&bytes[..end], tally)?;
                } else {
                    let line = [&mem::take(&mut self.partial_line), &bytes[..end]].concat();
                    self.read_line(&line, tally)?;
                }
                bytes = &bytes[end + 1..];
            } else {
                self.partial_line.extend_from_slice(bytes);
                let is_sane = self.partial_line.len() <= MAX_LINE_BYTES;
                return is_sane.then_some(count).ok_or(MalformedReply);
            }
            if self.payload_left == 0 && self.values_left == 0 {
                count += usize::from(!mem::take(&mut self.is_push) || self.counts_pushes);
            }
        }
        Ok(count)
    }

    #[inline]
    fn read_line(&mut self, line: &[u8], tally: &mut Tally) -> Result<(), MalformedReply> {
        let [marker, text @ .., b'\r'] = line else { return Err(MalformedReply) };
        let len = || parse_i64(text).and_then(|len| u32::try_from(len).ok()).ok_or(MalformedReply);
        self.values_left = self.values_left.saturating_sub(1);
        match marker {
            b'+' | b':' | b',' | b'#' | b'(' => {}
            b'_' => tally.nulls += 1,
            b'$' | b'*' if text == b"-1" => tally.nulls += 1,
            b'$' | b'=' => self.payload_left = len()? as usize + 2,
            b'*' | b'~' => self.values_left += len()? as usize,
            b'%' => self.values_left += 2 * len()? as usize,
            b'>' => {
                self.is_push = true;
                self.values_left += len()? as usize;
            }
            b'-' => {
                tally.errors += 1;
                tally.first_error.get_or_insert_with(|| String::from_utf8_lossy(text).into());
            }
            _ => return Err(MalformedReply),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: [&str; 7] = [
        "%2\r\n,1.5\r\n#t\r\n=5\r\ntxt:a\r\n~1\r\n(7\r\n",
        "+OK\r\n",
        "$4\r\n-\r\n$\r\n",
        "$-1\r\n",
        "*3\r\n:1\r\n*2\r\n-ERR inner\r\n$0\r\n\r\n*0\r\n",
        "*0\r\n",
        "-ERR outer\r\n",
    ];

    #[test]
    fn replies_are_counted_however_they_are_cut() {
        let stream = REPLIES.concat();
        for size in 1..=stream.len() {
            let (mut counter, mut tally) = (ReplyCounter::default(), Tally::default());
            let pieces = stream.as_bytes().chunks(size);
            let count: usize = pieces.map(|piece| counter.feed(piece, &mut tally).unwrap()).sum();
            assert_eq!(count, REPLIES.len());
            let first_error = Some("ERR inner".into());
            assert_eq!(
                tally,
                Tally { bytes: stream.len() as u64, nulls: 1, errors: 2, first_error }
            );
        }
    }

    #[test]
    fn a_reply_counts_only_with_its_last_byte() {
        for reply in REPLIES {
            let (most, last) = reply.as_bytes().split_at(reply.len() - 1);
            let (mut counter, mut tally) = (ReplyCounter::default(), Tally::default());
            assert_eq!(counter.feed(most, &mut tally), Ok(0));
            assert_eq!(counter.feed(last, &mut tally), Ok(1));
        }
    }

    #[test]
    fn a_push_counts_only_on_request() {
        for (counts_pushes, count) in [(false, 1), (true, 2)] {
            let mut counter = ReplyCounter { counts_pushes, ..ReplyCounter::default() };
            assert_eq!(counter.feed(b">2\r\n+a\r\n_\r\n:1\r\n", &mut Tally::default()), Ok(count));
        }
    }

    #[test]
    fn other_protocols_are_refused() {
        for text in ["HTTP/1.1 400\r\n", "$-2\r\n", "\n", &"+".repeat(MAX_LINE_BYTES + 1)] {
            let result = ReplyCounter::default().feed(text.as_bytes(), &mut Tally::default());
            assert_eq!(result, Err(MalformedReply));
        }
    }
}
