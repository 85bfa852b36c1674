//! Deciding that an instance is down: alone (`sdown`), and for a master with a quorum (`odown`).
//!
//! One sentinel cannot tell a dead master from its own broken network, so `sdown` only makes it ask
//! the others. Their answers expire, so that a quorum is of opinions that were held together.

use pinion_resp::Value;

use super::context::Context;
use super::election::Opinion;
use super::group::{Group, MASTER, Who};
use super::link::Expect;

const MIN_PING_PERIOD_MS: u64 = 10;
/// Sentinels notice a failure at about the same time, so one that disagrees is soon asked again.
const MIN_ASK_PERIOD_MS: u64 = 25;
/// For how many ask periods an opinion counts.
const OPINION_LIFE: u64 = 5;

pub(super) struct Health {
    ping_sent_ms: Option<u64>,
    /// Since when a good reply has been due: from the first PING without one, or the loss of the link.
    pub owed_since_ms: Option<u64>,
    pub reply_ms: u64,
    pub good_reply_ms: u64,
    pub has_ever_replied: bool,
    /// When the instance was last declared down or up.
    pub changed_ms: u64,
    /// Since when it has answered PING with the news that it cannot be the master.
    pub deposed_ms: Option<u64>,
    is_down: bool,
    has_killed_script: bool,
}

impl Health {
    pub fn new(now_ms: u64) -> Self {
        Self {
            ping_sent_ms: None,
            owed_since_ms: Some(now_ms),
            reply_ms: now_ms,
            good_reply_ms: now_ms,
            has_ever_replied: false,
            changed_ms: now_ms,
            deposed_ms: None,
            is_down: false,
            has_killed_script: false,
        }
    }

    pub fn is_down(&self) -> bool {
        self.is_down
    }

    pub fn down_since_ms(&self) -> Option<u64> {
        self.is_down.then_some(self.changed_ms)
    }

    pub fn lose_link(&mut self, now_ms: u64) {
        self.ping_sent_ms = None;
        self.owed_since_ms.get_or_insert(now_ms);
    }
}

impl Group {
    /// Also the period of connection attempts. A second try fits within `down-after-milliseconds`.
    pub(super) fn ping_period_ms(&self, cx: &Context) -> u64 {
        cx.timing.ping_ms.min(self.options.down_after_ms / 2).max(MIN_PING_PERIOD_MS)
    }

    pub(super) fn ping(&mut self, cx: &mut Context, who: Who) {
        let period_ms = self.ping_period_ms(cx);
        let instance = self.instance_mut(who);
        if instance.link.is_ready_for(Expect::Pong)
            && cx.every(&mut instance.health.ping_sent_ms, period_ms)
        {
            instance.health.owed_since_ms.get_or_insert(cx.now_ms);
            self.send(cx, who, Expect::Pong, &["PING"]);
        }
    }

    pub(super) fn receive_pong(&mut self, cx: &mut Context, who: Who, reply: &Value) {
        let has_code = |code: &[u8]| reply.as_error().is_some_and(|text| text.starts_with(code));
        let is_serving = reply.as_str() == Some("PONG");
        let health = &mut self.instance_mut(who).health;
        health.reply_ms = cx.now_ms;
        health.deposed_ms = has_code(b"NOTMEMBER").then(|| health.deposed_ms.unwrap_or(cx.now_ms));
        if is_serving
            || has_code(b"LOADING")
            || has_code(b"MASTERDOWN")
            || health.deposed_ms.is_some()
        {
            health.good_reply_ms = cx.now_ms;
            health.owed_since_ms = None;
            health.has_ever_replied = true;
            health.has_killed_script = false;
        } else if has_code(b"BUSY") && health.is_down && !health.has_killed_script {
            health.has_killed_script = true;
            self.send(cx, who, Expect::Nothing, &["SCRIPT", "KILL"]);
        }
        if let Who::Node(node) = who
            && let Some((_, has_served)) = &mut self.nodes[node].reboot
        {
            *has_served |= is_serving;
        }
    }

    pub(super) fn judge(&mut self, cx: &mut Context, who: Who) {
        let owed_since_ms = self.instance(who).health.owed_since_ms;
        let is_down = owed_since_ms.is_some_and(|ms| cx.reached(ms + self.options.down_after_ms))
            || who == Who::Node(MASTER) && self.is_master_unfit(cx);
        let health = &mut self.instance_mut(who).health;
        if health.is_down != is_down {
            health.is_down = is_down;
            health.changed_ms = cx.now_ms;
            self.warn(cx, if is_down { "+sdown" } else { "-sdown" }, who);
            cx.again();
        }
    }

    /// Whether the master answers but cannot do its job: it has become a replica, it is slow to load
    /// after a restart, it has lost the data that a replica still holds, or the roster is against it.
    fn is_master_unfit(&self, cx: &mut Context) -> bool {
        let (master, options) = (&self.nodes[MASTER], &self.options);
        let role_since_ms = master.role_since_ms.max(self.master_since_ms);
        let is_replica = !master.info.is_master
            && cx.reached(role_since_ms + options.down_after_ms + 2 * cx.timing.info_ms);
        let is_slow = options.reboot_down_after_ms > 0
            && matches!(master.reboot, Some((ms, false)) if cx.reached(ms + options.reboot_down_after_ms));
        is_replica || is_slow || self.has_master_lost_data(cx) || self.is_master_deposed(cx)
    }

    /// Asks the other sentinels about a master that is down, and counts those that agree.
    pub(super) fn seek_agreement(&mut self, cx: &mut Context) {
        let mut agreeing = 0;
        if let Some(down_since_ms) = self.master().health.down_since_ms() {
            let period_ms = ((cx.now_ms - down_since_ms) / 8).max(MIN_ASK_PERIOD_MS);
            (0..self.peers.len()).for_each(|peer| self.ask(cx, peer, period_ms));
            let life_ms = OPINION_LIFE * cx.timing.ask_ms;
            let times = self.peers.iter().filter_map(|peer| peer.agreed_ms);
            agreeing = 1 + times.filter(|agreed_ms| !cx.reached(agreed_ms + life_ms)).count();
        } else {
            self.peers.iter_mut().for_each(|peer| peer.agreed_ms = None);
        }
        let quorum = self.options.quorum;
        if agreeing >= quorum && self.agreed_down_ms.is_none() {
            self.agreed_down_ms = Some(cx.now_ms);
            let master = self.describe(cx, Who::Node(MASTER));
            self.warn_with(cx, "+odown", format!("{master} #quorum {agreeing}/{quorum}"));
        } else if agreeing < quorum && self.agreed_down_ms.take().is_some() {
            self.warn(cx, "-odown", Who::Node(MASTER));
        }
    }

    /// The same question asks for a vote while this sentinel stands for election.
    fn ask(&mut self, cx: &mut Context, index: usize, period_ms: u64) {
        let (expect, peer) = (Expect::Opinion(self.config_epoch), &mut self.peers[index]);
        let link = &peer.instance.link;
        let is_ready = link.is_ready_for(expect) || link.is_up() && peer.asked_ms.is_none();
        if !is_ready || !cx.every(&mut peer.asked_ms, period_ms.min(cx.timing.ask_ms)) {
            return;
        }
        let (epoch, candidate) = match self.election_epoch() {
            Some(epoch) => (epoch, cx.id.clone()),
            None => (cx.current_epoch, "*".into()),
        };
        let master = cx.announced(&self.master().address);
        let (port, epoch) = (master.port.to_string(), epoch.to_string());
        let words = ["SENTINEL", "is-master-down-by-addr", &master.host, &port, &epoch, &candidate];
        self.send(cx, Who::Peer(index), expect, &words);
    }

    pub(super) fn receive_opinion(&mut self, cx: &Context, index: usize, reply: &Value) {
        let Some(Opinion { is_down, vote }) = Opinion::parse(reply) else { return };
        let peer = &mut self.peers[index];
        peer.agreed_ms = is_down.then_some(cx.now_ms);
        if vote.leader.is_some() {
            peer.vote = vote;
        }
    }
}
