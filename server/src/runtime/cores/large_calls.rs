//! Finding large requests and replies, for COMMANDLOG.
//!
//! The size of a split command's reply is known only once all its pieces have run, and measuring each
//! command as it runs would slow every GET. So a batch is looked into as it is delivered, and only if
//! it is large enough as a whole.

use crate::runtime::batch::{Action, Batch, Call, Join, Replies};
use crate::runtime::hub::Runtime;

impl Batch {
    /// `replies` has the batch's buffers, with nothing taken yet.
    #[inline]
    pub(super) fn report_large_calls(&self, replies: &Replies, runtime: &Runtime) {
        let config = &*self.rules.config;
        let reaches = |bytes: usize, threshold| (0..=bytes as i64).contains(&threshold);
        // Planning writes parts of replies among the requests.
        if reaches(self.bytes.len(), config.commandlog_request_larger_than)
            || reaches(
                self.bytes.len() + replies.total_len(self),
                config.commandlog_reply_larger_than,
            )
        {
            self.report_calls(&replies.lens(self), runtime);
        }
    }

    #[cold]
    fn report_calls(&self, reply_lens: &[usize], runtime: &Runtime) {
        let shares = self.shares.iter().filter(|share| !self.is_withdrawn(share));
        for index in shares.flat_map(|share| share.ops.clone()) {
            let op = &self.ops[index];
            let caller = &self.senders[op.sender as usize].caller;
            let report = |call: &Call, words, reply_len| {
                let request = self.request(words);
                runtime.hooks().observer.large(
                    &self.rules,
                    caller,
                    call.command,
                    request,
                    reply_len,
                );
            };
            match &op.action {
                Action::Call(call) | Action::Guarded(call, _) => {
                    report(call, &call.words, reply_lens[index]);
                }
                Action::Piece { call, whole } if !whole.is_empty() => {
                    let later = self.ops[index + 1..].iter().take_while(
                        |op| matches!(&op.action, Action::Piece { whole, .. } if whole.is_empty()),
                    );
                    // The header of an array of elements is the operation before them.
                    let first = index - usize::from(op.join == Join::Element);
                    report(call, whole, reply_lens[first..=index + later.count()].iter().sum());
                }
                Action::Transaction(calls, _) => {
                    let calls = &self.queued[calls.start as usize..calls.end as usize];
                    let (exec, commands) =
                        calls.split_last().expect("a transaction ends with EXEC");
                    commands.iter().for_each(|call| report(call, &call.words, 0));
                    report(exec, &exec.words, reply_lens[index]);
                }
                _ => {}
            }
        }
    }
}
