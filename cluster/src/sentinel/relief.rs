//! A master that is about to stop asks one sentinel for a manual failover.
//!
//! A server has no password for its sentinels, so the request comes on the hello channel, where Redis's
//! sentinels ignore it. The answer is the name of the sentinel's connection, which any sentinel's user
//! may set: **while a connection has that name, a failover is under way**, and the master waits.

use super::Sentinel;
use super::context::Context;
use super::group::{Group, MASTER, Who};
use super::link::Expect;

const REQUEST: &str = "pinion-leaving-v1 ";
const BUSY_SUFFIX: &str = "-failover";

/// What the master with this run id sends.
pub fn leaving_message(run_id: &str) -> String {
    format!("{REQUEST}{run_id}")
}

/// Whether a client's name says that a sentinel has taken the request up.
pub fn is_relieving_name(name: &[u8]) -> bool {
    name.starts_with(b"sentinel-") && name.ends_with(BUSY_SUFFIX.as_bytes())
}

impl Sentinel {
    /// Takes any message of the hello channel.
    pub(super) fn receive_leaving(&mut self, text: &str) {
        let Some(run_id) = text.strip_prefix(REQUEST).filter(|_| self.tilt_ms().is_none()) else {
            return;
        };
        let mut groups = self.groups.values();
        let Some(group) = groups.find(|group| group.nodes[MASTER].info.run_id == run_id) else {
            return;
        };
        let name = group.name.clone();
        if self.fail_over(&name).is_ok()
            && let Ok((group, cx)) = self.group_mut(&name)
        {
            group.warn(cx, "+master-leaving", Who::Node(MASTER));
            group.is_relieving = true;
            group.name_connection(cx, BUSY_SUFFIX);
        }
    }
}

impl Group {
    /// After a failover that succeeded, the old master learns of the end by its change of role.
    pub(super) fn end_relief(&mut self, cx: &mut Context) {
        if self.is_relieving && self.failover.is_none() {
            self.is_relieving = false;
            self.name_connection(cx, "-cmd");
        }
    }

    fn name_connection(&mut self, cx: &mut Context, suffix: &str) {
        let name = format!("sentinel-{:.8}{suffix}", cx.id);
        self.send(cx, Who::Node(MASTER), Expect::Nothing, &["CLIENT", "SETNAME", &name]);
    }
}
