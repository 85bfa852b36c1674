//! Requests of many megabytes. The connection's input buffer becomes the batch's, since a copy
//! would take as much memory again.

use pinion_resp::{Limits, Parsed};

use super::{Intake, Planner, Stop};
use crate::runtime::batch::{Batch, HUGE_BYTES};

impl Planner<'_> {
    /// Plans the next request if it is huge, and then ends the share.
    #[cold]
    pub(super) fn plan_huge(&mut self, limits: Limits) -> Option<Stop> {
        let (intake, batch) = (&mut *self.intake, &mut *self.batch);
        // The queue of a transaction, and a master's stream, need the bytes for themselves.
        if intake.cursor.multi.is_some() || intake.relays {
            return None;
        }
        let (start, first_span) = (intake.cursor.consumed, batch.spans.len());
        let (mut parser, scratch) = (intake.cursor.parser, &mut Vec::new());
        let end = match parser.parse(&intake.input, start, limits, &mut batch.spans, scratch) {
            Ok(Parsed::Request { end }) if end - start >= HUGE_BYTES => end,
            _ => {
                batch.spans.truncate(first_span);
                return None;
            }
        };
        if !batch.bytes.is_empty() || start != intake.committed.consumed {
            batch.spans.truncate(first_span);
            batch.is_closed = true;
            return Some(Stop::Huge);
        }
        std::mem::swap(&mut batch.bytes, &mut intake.input);
        intake.input.extend_from_slice(&batch.bytes[end..]);
        batch.bytes.truncate(end);
        intake.moved = Some(start..end);
        intake.committed.parser = parser;
        intake.committed.consumed = 0;
        intake.cursor.parser = parser;
        intake.cursor.consumed = 0;

        let (words, earlier_commands) =
            (first_span as u32..batch.spans.len() as u32, intake.cursor.commands);
        let stop = self.request(words, 0);
        if self.intake.cursor.commands == earlier_commands {
            self.intake.take_back_moved(self.batch);
        }
        Some(stop.unwrap_or(Stop::Full))
    }
}

impl Intake {
    /// Puts a huge request that is not to run in `batch` back into the input.
    pub(super) fn take_back_moved(&mut self, batch: &Batch) {
        if let Some(request) = self.moved.take() {
            self.input = [&batch.bytes[request], &self.input].concat();
        }
    }
}
