//! Large requests. One is read from its socket into a buffer of its own size, and that buffer
//! becomes a batch's, so nothing copies it before it runs.

use pinion_resp::{Limits, Parsed};

use super::{Intake, Planner, Stop};
use crate::runtime::batch::{Batch, HUGE_BYTES, LARGE_BYTES};

/// Room for the options after a large word, and for the opening of the next request.
const SLACK_BYTES: usize = 256;
/// Beyond [`HUGE_BYTES`], a declared length is believed once this share of it has arrived.
const CREDIBLE_SHARE: usize = 64;

impl Intake {
    /// How many more bytes of input the next share can use, where about `usual_bytes` make a share.
    /// If a large word is arriving, it makes room for just that.
    pub fn appetite(&mut self, limits: Limits, usual_bytes: usize) -> usize {
        let (mut parser, unplanned) = (self.cursor.parser, self.unplanned());
        let parsed = parser.parse(unplanned, 0, limits, &mut Vec::new(), &mut Vec::new());
        if parsed != Ok(Parsed::Incomplete) {
            return if unplanned.len() < usual_bytes / 2 {
                usual_bytes - unplanned.len()
            } else {
                0
            };
        }
        let credible_bytes = HUGE_BYTES.max(CREDIBLE_SHARE * unplanned.len());
        let word = parser.awaited_word(unplanned);
        let Some(word) = word.filter(|word| (LARGE_BYTES..=credible_bytes).contains(&word.len()))
        else {
            return usual_bytes;
        };
        let wanted_bytes = word.end + SLACK_BYTES - unplanned.len();
        // A request with many large words still grows by doubling.
        if self.input.capacity() - self.input.len() < wanted_bytes && word.start < word.len() {
            let mut input = Vec::with_capacity(word.end + SLACK_BYTES);
            input.extend_from_slice(unplanned);
            self.input = input;
            self.cursor.consumed = 0;
        }
        wanted_bytes
    }

    /// Whether the request of `len` bytes at the cursor is to leave in the input's buffer. The queue
    /// of a transaction, and a master's stream, need the bytes for themselves.
    #[inline]
    pub(super) fn is_large(&self, len: usize) -> bool {
        len >= LARGE_BYTES
            && self.cursor.multi.is_none()
            && !self.relays
            && (len >= HUGE_BYTES || self.backlog() - len <= len / 4)
    }

    /// Puts a large request that is not to run in `batch` back into the input.
    pub(super) fn take_back_moved(&mut self, batch: &Batch) {
        if let Some(request) = self.moved.take() {
            self.input = [&batch.bytes[request], &self.input].concat();
        }
    }
}

impl Planner<'_> {
    /// Plans the request of `len` bytes that has just been parsed, if it can be the batch's only one.
    #[cold]
    pub(super) fn plan_large(&mut self, first_span: usize, len: usize) -> Stop {
        let (intake, batch) = (&mut *self.intake, &mut *self.batch);
        let (start, end) = (intake.cursor.consumed, intake.cursor.consumed + len);
        batch.is_closed = true;
        if !batch.bytes.is_empty() || start != intake.checkpoint.consumed {
            batch.spans.truncate(first_span);
            return Stop::Large;
        }
        batch.spans[first_span..].iter_mut().for_each(|span| span.start += start as u32);
        batch.is_large = true;
        std::mem::swap(&mut batch.bytes, &mut intake.input);
        intake.input.extend_from_slice(&batch.bytes[end..]);
        batch.bytes.truncate(end);
        intake.moved = Some(start..end);
        intake.checkpoint.parser = intake.cursor.parser;
        intake.checkpoint.consumed = 0;
        intake.cursor.consumed = 0;

        let (words, earlier_commands) =
            (first_span as u32..batch.spans.len() as u32, intake.cursor.commands);
        let stop = self.request(words, 0);
        if self.intake.cursor.commands == earlier_commands {
            self.intake.take_back_moved(self.batch);
        }
        stop.unwrap_or(Stop::Full)
    }
}
