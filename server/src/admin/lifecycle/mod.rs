//! The main thread's part: it sees the server through loading, and ends the process.
//!
//! Loading and a shutdown both run elsewhere, and either may end first. They report here, so that one
//! thread decides when clients are let in, and closes the log exactly once on every way out.

mod command;
mod handover;
mod shutdown;

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub use self::command::COMMANDS;
use self::shutdown::Shutdown;
use crate::admin::Admin;
use crate::features::cluster;
use crate::os::{daemon, threads};
use crate::runtime::Journal;

/// Connections wait this long for the data before they are let in to get `-LOADING`. Progress is
/// reported as often.
const PATIENCE: Duration = Duration::from_millis(500);
const REPORTS_PER_LINE: u32 = 4;

enum Event {
    Loaded(anyhow::Result<()>),
    /// No client can write any more, and the snapshot is saved if one is wanted.
    Stopped,
}

pub struct Lifecycle {
    sender: mpsc::Sender<Event>,
    events: Mutex<mpsc::Receiver<Event>>,
    shutdown: Mutex<Option<Shutdown>>,
}

impl Default for Lifecycle {
    fn default() -> Self {
        let (sender, events) = mpsc::channel();
        Self { sender, events: events.into(), shutdown: Mutex::new(None) }
    }
}

impl Lifecycle {
    fn report(&self, event: Event) {
        self.sender.send(event).expect("the receiver lives as long as the process");
    }
}

/// Runs `load` on a thread of its own, and returns when the server is to exit.
pub fn supervise(
    admin: &'static Admin,
    load: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let signals = Signals::new([SIGINT, SIGTERM])?;
    threads::spawn("signals", move || follow_signals(admin, signals))?;
    threads::spawn("loader", move || admin.lifecycle.report(Event::Loaded(load())))?;
    let result = await_stop(admin);
    cluster::stop(admin.cluster);
    // A busy script may yet end, and its writes must not be acknowledged without a log.
    admin.runtime.with_journal(Journal::seal).into_iter().for_each(|log| log.close());
    // The acceptor's thread never ends, and so never drops its listener.
    if let Some(path) = &admin.runtime.rules().config.unixsocket {
        drop(fs::remove_file(path));
    }
    result.inspect(|()| log::warn!("Pinion is now ready to exit, bye bye..."))
}

fn follow_signals(admin: &'static Admin, mut signals: Signals) {
    for signal in signals.forever() {
        let config = admin.runtime.rules().config.clone();
        let (name, flags) = match signal {
            SIGINT => ("SIGINT", config.shutdown_on_sigint),
            _ => ("SIGTERM", config.shutdown_on_sigterm),
        };
        log::warn!("Received {name}, scheduling shutdown");
        shutdown::request(admin, flags, None);
    }
}

fn await_stop(admin: &Admin) -> anyhow::Result<()> {
    let events = admin.lifecycle.events.lock();
    for waits in 1.. {
        match events.recv_timeout(PATIENCE) {
            Ok(Event::Stopped) => return Ok(()),
            Ok(Event::Loaded(result)) => {
                result?;
                break;
            }
            Err(_) if waits % REPORTS_PER_LINE == 0 => {
                log::info!("Loading: {:.0}%", admin.storage.loaded_percentage())
            }
            Err(_) => admin.acceptor.open(),
        }
    }
    admin.acceptor.open();
    log::info!("Ready to accept connections");
    daemon::report_ready(&admin.runtime.rules().config)?;
    Ok(events.recv().map(drop)?)
}
