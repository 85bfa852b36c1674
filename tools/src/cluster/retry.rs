//! For the commands that run unattended, while servers come and go.

use std::thread::sleep;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(250);

/// Repeats `attempt` until it succeeds or the time is up, and prints each new reason for waiting.
pub fn keep_trying<T>(
    timeout: Duration,
    mut attempt: impl FnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    let mut reported = String::new();
    loop {
        let reason = match attempt() {
            Err(error) if started.elapsed() < timeout => format!("{error:#}"),
            result => return result.map_err(|error| error.context("gave up waiting")),
        };
        if reason != reported {
            println!("Waiting: {reason}");
            reported = reason;
        }
        sleep(PAUSE);
    }
}
