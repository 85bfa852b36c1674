//! What the runtime calls. It lies below these commands, and knows them only by its traits.

use std::time::Duration;

use pinion_engine::{Caller, Context, Flag, Outputs, Registered};
use pinion_resp::Request;

use super::slowlog::{self, Measure};
use super::{Admin, latency, monitor};
use crate::runtime::{Client, ClientHook, Observer, Rules};

impl Observer for Admin {
    fn monitor(&self, caller: &Caller, command: &Registered, request: Request, out: &mut Outputs) {
        monitor::monitor(self, caller, command, request, out);
    }

    fn slow(
        &self,
        rules: &Rules,
        caller: &Caller,
        command: &Registered,
        request: Request,
        nanos: u64,
    ) {
        let micros = (Measure::Duration, (nanos / 1000) as i64);
        slowlog::consider(self, &rules.config, caller, command, request, micros);
        let event = if command.has(Flag::Fast) { "fast-command" } else { "command" };
        latency::record(self, event, Duration::from_nanos(nanos));
    }

    fn large(
        &self,
        rules: &Rules,
        caller: &Caller,
        command: &Registered,
        request: Request,
        reply_bytes: usize,
    ) {
        let sizes = [(Measure::Request, request.encoded_len()), (Measure::Reply, reply_bytes)];
        for (measure, bytes) in sizes {
            slowlog::consider(
                self,
                &rules.config,
                caller,
                command,
                request,
                (measure, bytes as i64),
            );
        }
    }

    fn latency(&self, event: &'static str, duration: Duration) {
        latency::record(self, event, duration);
    }
}

impl ClientHook for Admin {
    fn stop_listening(&'static self, _: &mut Context, client: &Client) {
        monitor::stop(self, client);
    }
}
