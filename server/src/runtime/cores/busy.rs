//! Answering clients while a script holds every shard for too long.
//!
//! No batch after the script's can have started, so each core takes its later shares back. It then
//! plans without tickets and runs on an empty shard of its own, where admission lets through only
//! what needs no data, such as SCRIPT KILL, and answers the rest with `-BUSY`.

use std::rc::Rc;
use std::time::Duration;

use pinion_engine::Shard;

use super::front::Front;
use crate::runtime::batch::Fences;
use crate::runtime::hub::{BusyScript, CoreHost};

pub struct BusyMode {
    pub script: BusyScript,
    shard: Box<Shard>,
    host: CoreHost,
}

impl Front {
    /// One turn of the core whose thread runs the script.
    pub fn serve_while_busy(&mut self) {
        // A part for the home shard can wait: the script has that shard, and runs it on afterwards.
        self.read_mail();
        self.answer_while_busy();
        self.turn(Duration::ZERO).expect("the reactor works");
    }

    pub(super) fn follow_busy_script(&mut self) {
        // The lock keeps the script from ending, and so any later share from starting.
        let guard = self.runtime.busy.lock();
        self.busy = guard.map(|script| BusyMode {
            script,
            shard: Shard::new(self.index, self.runtime.shared.clone(), self.rules.settings(), 0)
                .into(),
            host: CoreHost::new(self.runtime, Rc::new(|| {})),
        });
        self.busy.iter_mut().for_each(|busy| busy.host.stands_in = true);
        let Some(script) = *guard else { return self.resume_paused() };
        let mut withdrawn = Vec::new();
        for batch in self.in_flight.iter().filter(|batch| batch.ticket() >= script.ticket) {
            let is_script = |share: &crate::runtime::batch::Share| {
                batch.senders[share.senders.start].caller.client.id == script.client
            };
            let position =
                batch.shares.iter().position(is_script).filter(|_| batch.ticket() == script.ticket);
            for share in &batch.shares[position.map_or(0, |position| position + 1)..] {
                if !batch.is_withdrawn(share) {
                    batch.withdraw(share);
                    withdrawn.push((share.connection, batch.clone()));
                }
            }
        }
        drop(guard);
        withdrawn.into_iter().for_each(|(key, batch)| self.take_back_share(key, &batch));
    }

    pub(super) fn answer_while_busy(&mut self) {
        while self.busy.is_some()
            && let Some((batch, _)) = self.plan_batch()
        {
            let BusyMode { shard, host, .. } =
                self.busy.as_mut().expect("planning leaves it as it is");
            shard.settings.monitored = false;
            host.within(&batch, |host| batch.run_part(shard, host));
            self.deliver(batch, None, Fences::default());
        }
    }
}
