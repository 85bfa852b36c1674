//! What all of a sentinel's groups share: its identity, the time, and the actions for the driver.

use std::net::SocketAddr;

use fastrand::Rng;

use super::address::{Address, Names};
use super::{Crashes, LinkId, Settings, Timing};
use crate::roster::Voter;

/// What a sentinel needs to know about its process.
pub struct Setup {
    pub port: u16,
    /// `requirepass`, which also serves for other sentinels unless `sentinel-pass` is set.
    pub password: Option<String>,
    pub seed: u64,
    pub is_executable: fn(&str) -> bool,
}

/// Something for the driver to do.
#[derive(Debug)]
pub enum Action {
    /// To be answered, sooner or later, with `Connected` or `Closed`.
    Connect(LinkId, SocketAddr),
    Send(LinkId, Vec<String>),
    Close(LinkId),
    /// To be answered with [`super::Sentinel::resolved`].
    Resolve(String),
    Publish(Event),
    /// A program and its arguments.
    RunScript(Vec<String>),
    /// Save, then exit at once, as SENTINEL SIMULATE-FAILURE asked.
    Crash,
}

/// A line for the log, and a message on the channel `kind`.
#[derive(Debug)]
pub struct Event {
    pub kind: &'static str,
    pub text: String,
    pub is_warning: bool,
}

pub(super) struct Context {
    pub id: String,
    pub setup: Setup,
    /// The password for the servers of a group that has no `auth-pass`. It is never saved.
    pub server_password: String,
    pub settings: Settings,
    pub timing: Timing,
    pub crashes: Crashes,
    pub current_epoch: u64,
    pub is_unsaved: bool,
    pub voter: Voter,
    /// Whether the driver keeps a file for the voter.
    pub is_voting: bool,
    pub tilt_since_ms: Option<u64>,
    pub names: Names,
    pub rng: Rng,
    pub now_ms: u64,
    /// The earliest time that the group being advanced is waiting for.
    pub wake_ms: u64,
    pub actions: Vec<Action>,
    last_serial: u64,
}

impl Context {
    pub fn new(setup: Setup, now_ms: u64) -> Self {
        let mut rng = Rng::with_seed(setup.seed);
        Self {
            id: hex::encode(std::array::from_fn::<_, 20, _>(|_| rng.u8(..))),
            setup,
            server_password: String::new(),
            settings: Settings::default(),
            timing: Timing::default(),
            crashes: Crashes::default(),
            current_epoch: 0,
            is_unsaved: true,
            voter: Voter::new("", 0),
            is_voting: false,
            tilt_since_ms: None,
            names: Names::default(),
            rng,
            now_ms,
            wake_ms: 0,
            actions: Vec::new(),
            last_serial: 0,
        }
    }

    pub fn new_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// Whether `due_ms` has come. If not, the group is advanced again when it does.
    pub fn reached(&mut self, due_ms: u64) -> bool {
        if due_ms > self.now_ms {
            self.wake_ms = self.wake_ms.min(due_ms);
        }
        due_ms <= self.now_ms
    }

    /// Whether a periodic task is due, in which case it counts as done now.
    pub fn every(&mut self, last_ms: &mut Option<u64>, period_ms: u64) -> bool {
        let is_due = last_ms.is_none_or(|last_ms| self.reached(last_ms + period_ms));
        if is_due {
            *last_ms = Some(self.now_ms);
            self.reached(self.now_ms + period_ms);
        }
        is_due
    }

    /// Has the group advanced once more, since a step has changed what the earlier ones saw.
    pub fn again(&mut self) {
        self.wake_ms = 0;
    }

    pub fn warn(&mut self, kind: &'static str, text: String) {
        self.actions.push(Action::Publish(Event { kind, text, is_warning: true }));
    }

    pub fn raise_epoch(&mut self, epoch: u64) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.is_unsaved = true;
            self.warn("+new-epoch", epoch.to_string());
        }
    }

    pub fn look_up(&mut self, address: &Address) {
        if address.is_name() && self.names.begin(&address.host) {
            self.actions.push(Action::Resolve(address.host.clone()));
        }
    }

    /// Whether an address that came from the network can be told from those already known. A new
    /// name cannot until it has been looked up.
    pub fn can_place(&mut self, address: &Address) -> bool {
        let is_placed = self.names.ip(address).is_some();
        if !is_placed && self.settings.resolve_hostnames {
            self.look_up(address);
        }
        is_placed
    }

    /// The address as clients, replicas and other sentinels are told it.
    pub fn announced(&self, address: &Address) -> Address {
        match self.names.ip(address) {
            Some(ip) if !self.settings.announce_hostnames => {
                Address { host: ip.to_string(), port: address.port }
            }
            _ => address.clone(),
        }
    }

    /// The announced `host port`.
    pub fn spell(&self, address: &Address) -> String {
        let Address { host, port } = self.announced(address);
        format!("{host} {port}")
    }
}
