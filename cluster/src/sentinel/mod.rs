//! Sentinel: watches masters with other sentinels, Pinion's or Redis's, and replaces one that fails.
//!
//! A driver feeds [`Sentinel`] what happens on its links, calls [`Sentinel::advance`], and carries
//! out the [`Action`]s. Whenever [`Sentinel::needs_saving`], it stores [`Sentinel::config_lines`].
//!
//! ```text
//! discovery ─▶ down ─▶ election ─▶ choice ─▶ failover ─▶ reconfiguration
//! INFO, hello  PING,   one leader  the best  pause,      the other replicas,
//!              quorum  per epoch   replica   promote     the old master
//! ```
//!
//! `voting` adds its part in [`crate::roster`].

mod address;
mod admin;
mod choice;
mod config;
mod context;
mod demotion;
mod discovery;
mod down;
mod election;
mod error;
mod failover;
mod group;
mod info;
mod link;
mod reconfiguration;
mod relief;
mod report;
mod settings;
mod voting;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use address::Address;
use context::Context;
pub use context::{Action, Event, Setup};
pub use discovery::HELLO_CHANNEL;
pub use election::{Opinion, Vote};
pub use error::{ConfigError, Error};
pub use failover::Crashes;
use group::Group;
pub use link::{LinkEvent, LinkId};
pub use relief::{is_relieving_name, leaving_message};
pub use report::{Fields, MasterView};
pub use settings::{Settings, Timing};

/// All that one sentinel knows. Times are milliseconds on a clock that never goes back.
pub struct Sentinel {
    cx: Context,
    /// By [`Group::key`].
    groups: BTreeMap<u64, Group>,
    /// What each line of the loaded file was about, so that a rewrite keeps their order.
    line_order: Vec<Vec<String>>,
    advanced_ms: u64,
}

impl Sentinel {
    /// Tells the time. Call it before the other methods whenever time has passed.
    pub fn set_time(&mut self, now_ms: u64) {
        self.cx.now_ms = self.cx.now_ms.max(now_ms);
    }

    /// Events of a link that the sentinel has closed are ignored.
    pub fn handle(&mut self, link: LinkId, event: LinkEvent) {
        let Some(group) = self.groups.get_mut(&link.group) else { return };
        if let Some(hello) = group.handle(&mut self.cx, link, event) {
            self.receive_hello(&hello);
        }
    }

    /// Answers [`Action::Resolve`]. A name that stops resolving keeps its last address.
    pub fn resolved(&mut self, name: &str, ip: Option<IpAddr>) {
        if self.cx.names.record(name, ip) {
            for group in self.groups.values_mut() {
                // Another server may have the old address now, and answer in this one's name.
                for who in group.everyone() {
                    if group.instance(who).address.host == name {
                        group.disconnect(&mut self.cx, who);
                    }
                }
                group.refresh();
            }
        }
    }

    /// Does all that is due, and returns the time by which it must be called again.
    pub fn advance(&mut self) -> u64 {
        self.watch_for_stalls();
        let cx = &mut self.cx;
        let mut wake_ms = cx.now_ms + cx.timing.tilt_trigger_ms.div_ceil(4);
        for group in self.groups.values_mut() {
            while group.wake_ms <= cx.now_ms {
                cx.wake_ms = u64::MAX;
                group.advance(cx);
                group.wake_ms = cx.wake_ms;
            }
            wake_ms = wake_ms.min(group.wake_ms);
        }
        wake_ms
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.cx.actions)
    }

    /// While this holds the sentinel takes no lead, and the driver must not answer with a vote.
    pub fn needs_saving(&self) -> bool {
        self.cx.is_unsaved || self.cx.is_voting && self.cx.voter.is_unsaved()
    }

    /// Says that the present [`Self::config_lines`], and any voter's file, are on disk.
    pub fn saved(&mut self) {
        self.cx.is_unsaved = false;
        self.cx.voter.saved();
        self.wake_all();
    }

    pub fn id(&self) -> &str {
        &self.cx.id
    }

    /// How long the sentinel has been passive, if it is.
    pub fn tilt_ms(&self) -> Option<u64> {
        self.cx.tilt_since_ms.map(|since_ms| self.cx.now_ms - since_ms)
    }

    /// After a stall, silence says nothing about the others. So the sentinel only listens for a
    /// while, which Redis calls TILT mode.
    fn watch_for_stalls(&mut self) {
        let gap_ms = self.cx.now_ms - std::mem::replace(&mut self.advanced_ms, self.cx.now_ms);
        if gap_ms > self.cx.timing.tilt_trigger_ms {
            self.cx.tilt_since_ms = Some(self.cx.now_ms);
            self.cx.warn("+tilt", "#tilt mode entered".into());
        } else if self.tilt_ms().is_some_and(|tilt_ms| tilt_ms >= self.cx.timing.tilt_period_ms) {
            self.cx.tilt_since_ms = None;
            self.cx.warn("-tilt", "#tilt mode exited".into());
            self.wake_all();
        }
    }

    fn wake_all(&mut self) {
        self.groups.values_mut().for_each(Group::wake);
    }

    /// The group of a master, which the next [`Self::advance`] will look at.
    fn group_mut(&mut self, name: &str) -> Result<(&mut Group, &mut Context), Error> {
        let group = self.groups.values_mut().find(|group| group.name == name);
        let group = group.ok_or(Error::NoSuchMaster)?;
        group.wake();
        Ok((group, &mut self.cx))
    }
}
