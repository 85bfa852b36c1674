//! What clients see of a sentinel's state, under Redis's field names.

use super::context::Context;
use super::failover::Step;
use super::group::{Group, MASTER, Who};
use super::reconfiguration::Repointing;
use super::{Address, Error, Sentinel};

#[derive(Default)]
pub struct Fields(pub Vec<(&'static str, String)>);

impl Fields {
    fn add(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.0.push((name, value.to_string()));
        self
    }

    fn add_some(&mut self, name: &'static str, value: Option<impl ToString>) -> &mut Self {
        self.0.extend(value.map(|value| (name, value.to_string())));
        self
    }
}

/// One monitored master.
#[derive(Clone, Copy)]
pub struct MasterView<'a> {
    group: &'a Group,
    cx: &'a Context,
}

impl Sentinel {
    pub fn masters(&self) -> impl ExactSizeIterator<Item = MasterView<'_>> {
        self.groups.values().map(|group| MasterView { group, cx: &self.cx })
    }

    pub fn master(&self, name: &str) -> Result<MasterView<'_>, Error> {
        self.masters().find(|master| master.name() == name).ok_or(Error::NoSuchMaster)
    }
}

impl<'a> MasterView<'a> {
    pub fn name(self) -> &'a str {
        &self.group.name
    }

    pub fn address(self) -> Address {
        self.cx.announced(&self.group.master().address)
    }

    pub fn fields(self) -> Fields {
        let (group, options) = (self.group, &self.group.options);
        let mut fields = self.node_fields(MASTER, self.name());
        let script = |path: &'a String| Some(path).filter(|path| !path.is_empty());
        fields
            .add("config-epoch", group.config_epoch)
            .add("num-slaves", group.replicas().len())
            .add("num-other-sentinels", group.peers.len())
            .add("quorum", options.quorum)
            .add("failover-timeout", options.failover_timeout_ms)
            .add("parallel-syncs", options.parallel_syncs)
            .add_some("notification-script", script(&options.notification_script))
            .add_some("client-reconfig-script", script(&options.reconfig_script));
        fields
    }

    /// Leaves out those with `replica-announced no`.
    pub fn replicas(self) -> Vec<Fields> {
        let shown = self.group.replicas().filter(|&index| !self.group.nodes[index].info.is_hidden);
        shown.map(|index| self.replica_fields(index)).collect()
    }

    pub fn sentinels(self) -> Vec<Fields> {
        let describe = |index: usize| {
            let peer = &self.group.peers[index];
            let mut fields = self.instance_fields(Who::Peer(index), &peer.id, &peer.id);
            fields
                .add("last-hello-message", self.age_ms(peer.hello_heard_ms))
                .add("voted-leader", peer.vote.leader.as_deref().unwrap_or("?"))
                .add("voted-leader-epoch", peer.vote.epoch);
            fields
        };
        (0..self.group.peers.len()).map(describe).collect()
    }

    /// The age and text of the last INFO from the master, then from each replica.
    pub fn cached_info(self) -> impl ExactSizeIterator<Item = (u64, Option<&'a str>)> {
        let nodes = self.group.nodes.iter();
        nodes.map(move |n| (n.info_ms.map_or(0, |ms| self.age_ms(ms)), n.info_text.as_deref()))
    }

    /// The master's line in INFO.
    pub fn summary(self) -> String {
        let (group, Address { host, port }) = (self.group, self.address());
        let down = if group.master().health.is_down() { "sdown" } else { "ok" };
        let status = if group.agreed_down_ms.is_some() { "odown" } else { down };
        let (name, replicas, sentinels) =
            (&group.name, group.replicas().len(), group.peers.len() + 1);
        format!(
            "name={name},status={status},address={host}:{port},slaves={replicas},sentinels={sentinels}"
        )
    }

    /// The number of sentinels that are up, if they suffice for a failover.
    pub fn check_quorum(self) -> Result<usize, Error> {
        let group = self.group;
        let usable = 1 + group.peers.iter().filter(|peer| !peer.instance.health.is_down()).count();
        let needs = [
            (group.options.quorum, "the specified quorum for this master"),
            (group.majority(), "the majority and authorize a failover"),
        ];
        let unmet = needs.into_iter().filter(|(needed, _)| usable < *needed);
        let reasons: Vec<_> = unmet
            .map(|(_, aim)| format!("Not enough available Sentinels to reach {aim}"))
            .chain(group.roster_obstacle(self.cx).map(String::from))
            .collect();
        match reasons.is_empty() {
            true => Ok(usable),
            false => Err(Error::NoQuorum { usable, reasons: reasons.join(". ") }),
        }
    }

    fn age_ms(self, time_ms: u64) -> u64 {
        self.cx.now_ms - time_ms
    }

    fn replica_fields(self, index: usize) -> Fields {
        let node = &self.group.nodes[index];
        let info = &node.info;
        let mut fields =
            self.node_fields(index, &self.cx.announced(&node.instance.address).to_string());
        fields
            .add("master-link-down-time", info.link_down_ms.unwrap_or(0))
            .add("master-link-status", if info.is_link_up { "ok" } else { "err" })
            .add("master-host", info.master.as_ref().map_or("?", |master| &master.host))
            .add("master-port", info.master.as_ref().map_or(0, |master| master.port))
            .add("slave-priority", info.priority())
            .add("slave-repl-offset", info.offset)
            .add("replica-announced", 1);
        fields
    }

    fn node_fields(self, index: usize, name: &str) -> Fields {
        let node = &self.group.nodes[index];
        let mut fields = self.instance_fields(Who::Node(index), name, &node.info.run_id);
        fields
            .add("info-refresh", node.info_ms.map_or(0, |ms| self.age_ms(ms)))
            .add("role-reported", if node.info.is_master { "master" } else { "slave" })
            .add("role-reported-time", self.age_ms(node.role_since_ms));
        fields
    }

    fn instance_fields(self, who: Who, name: &str, run_id: &str) -> Fields {
        let (instance, is_master) = (self.group.instance(who), who == Who::Node(MASTER));
        let (address, health) = (self.cx.announced(&instance.address), &instance.health);
        let age_ms = |time_ms| self.age_ms(time_ms);
        let mut fields = Fields::default();
        fields
            .add("name", name)
            .add("ip", address.host)
            .add("port", address.port)
            .add("runid", run_id)
            .add("flags", self.flags(who))
            .add("link-pending-commands", instance.link.pending.len())
            .add("link-refcount", 1)
            .add_some("failover-state", self.failover_state().filter(|_| is_master))
            .add("last-ping-sent", health.owed_since_ms.map_or(0, age_ms))
            .add("last-ok-ping-reply", age_ms(health.good_reply_ms))
            .add("last-ping-reply", age_ms(health.reply_ms))
            .add_some("s-down-time", health.down_since_ms().map(age_ms))
            .add_some("o-down-time", self.group.agreed_down_ms.filter(|_| is_master).map(age_ms))
            .add("down-after-milliseconds", self.group.options.down_after_ms);
        fields
    }

    fn failover_state(self) -> Option<&'static str> {
        let Some(failover) = self.group.failover else {
            return self.group.is_repointing.then_some("reconf_slaves");
        };
        Some(match failover.step {
            Step::Election => "wait_start",
            Step::Selection => "select_slave",
            Step::Pause { .. } | Step::Demotion { .. } | Step::CatchUp { .. } => "wait_catch_up",
            Step::Promotion { is_sent: false, .. } => "send_slaveof_noone",
            Step::Promotion { is_sent: true, .. } => "wait_promotion",
        })
    }

    fn flags(self, who: Who) -> String {
        let (group, is_master) = (self.group, who == Who::Node(MASTER));
        let instance = group.instance(who);
        let (node, peer) = match who {
            Who::Node(index) => (Some(&group.nodes[index]), None),
            Who::Peer(index) => (None, Some(&group.peers[index])),
        };
        let is_deaf = node.is_some_and(|node| !node.subscription.is_subscribed());
        let progress = node.map(|node| node.repointing).filter(|_| group.is_repointing);
        let promoted = group.failover.and_then(|failover| failover.replica());
        let flags = [
            ("s_down", instance.health.is_down()),
            ("o_down", is_master && group.agreed_down_ms.is_some()),
            ("master", is_master),
            ("slave", node.is_some() && !is_master),
            ("sentinel", peer.is_some()),
            ("disconnected", !instance.link.is_up() || is_deaf),
            ("master_down", peer.is_some_and(|peer| peer.agreed_ms.is_some())),
            ("failover_in_progress", is_master && self.failover_state().is_some()),
            ("promoted", promoted.map(Who::Node) == Some(who)),
            ("reconf_sent", matches!(progress, Some(Repointing::Sent(_)))),
            ("reconf_inprog", progress == Some(Repointing::Syncing)),
            ("force_failover", is_master && group.failover.is_some_and(|own| own.is_manual)),
        ];
        let set = flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag));
        set.collect::<Vec<_>>().join(",")
    }
}
