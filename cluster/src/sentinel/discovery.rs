//! Finding replicas through INFO, and sentinels and newer configurations through hello messages.
//!
//! Sentinels are given only a master's address. Each publishes what it believes on every server that
//! it watches, so any two that can reach one server converge on the higher configuration epoch.

use pinion_resp::Value;

use super::context::Context;
use super::election::{is_id, parse_epoch};
use super::group::{Group, Instance, MASTER, Node, Peer, Who};
use super::info::ServerInfo;
use super::link::Expect;
use super::{Address, Sentinel};

pub const HELLO_CHANNEL: &str = "__sentinel__:hello";

/// The most servers, and the most other sentinels, that one master's group takes in.
const MAX_INSTANCES: usize = 1024;
/// The periods of INFO while a failover waits for its answer, right after the master has restarted,
/// and while anything else is in flux.
const AWAITED_INFO_MS: u64 = 20;
const URGENT_INFO_MS: u64 = 200;
const ALERT_INFO_MS: u64 = 1000;

/// `ip,port,id,current epoch,master name,master ip,master port,configuration epoch`
struct Hello<'a> {
    sender: Address,
    id: &'a str,
    current_epoch: u64,
    name: &'a str,
    master: Address,
    config_epoch: u64,
}

impl<'a> Hello<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let fields: [&str; 8] = text.splitn(9, ',').collect::<Vec<_>>().try_into().ok()?;
        let [host, port, id, current_epoch, name, master_host, master_port, config_epoch] = fields;
        Some(Self {
            sender: Address::parse(host, port)?,
            id: is_id(id).then_some(id)?,
            current_epoch: parse_epoch(current_epoch)?,
            name,
            master: Address::parse(master_host, master_port)?,
            config_epoch: parse_epoch(config_epoch)?,
        })
    }
}

impl Sentinel {
    /// Takes a message of the hello channel. One that makes no sense is ignored.
    pub fn receive_hello(&mut self, text: &str) {
        self.receive_leaving(text);
        let Some(hello) = Hello::parse(text).filter(|hello| hello.id != self.cx.id) else { return };
        let Ok((group, cx)) = self.group_mut(hello.name) else { return };
        let sender = group.meet(cx, &hello);
        cx.raise_epoch(hello.current_epoch.max(hello.config_epoch));
        if hello.config_epoch > group.config_epoch {
            if let Some(sender) = sender
                && group.find_node(cx, &hello.master) != Some(MASTER)
            {
                group.warn(cx, "+config-update-from", Who::Peer(sender));
            }
            group.switch_master(cx, &hello.master, hello.config_epoch, "observer");
        }
    }
}

impl Group {
    pub(super) fn say_hello(&mut self, cx: &mut Context, who: Who) {
        // A paused server would hold PUBLISH back, and every request behind it.
        if matches!(who, Who::Node(node) if !cx.reached(self.nodes[node].paused_until_ms)) {
            return;
        }
        let Instance { link, hello_sent_ms, .. } = self.instance_mut(who);
        let Some(local_ip) = link.local_ip.filter(|_| link.is_ready_for(Expect::Hello)) else {
            return;
        };
        if !cx.every(hello_sent_ms, cx.timing.hello_ms) {
            return;
        }
        let (settings, master) = (&cx.settings, cx.announced(&self.master().address));
        let host = Some(settings.announce_ip.clone()).filter(|host| !host.is_empty());
        let host = host.unwrap_or_else(|| local_ip.to_string());
        let port = Some(settings.announce_port).filter(|&port| port > 0).unwrap_or(cx.setup.port);
        let text = format!(
            "{host},{port},{},{},{},{},{},{}",
            cx.id, cx.current_epoch, self.name, master.host, master.port, self.config_epoch
        );
        self.send(cx, who, Expect::Hello, &["PUBLISH", HELLO_CHANNEL, &text]);
    }

    /// Has hellos and INFO sent to everyone now.
    pub(super) fn refresh(&mut self) {
        self.wake();
        self.everyone().for_each(|who| self.instance_mut(who).hello_sent_ms = None);
        self.nodes.iter_mut().for_each(|node| node.info_sent_ms = None);
    }

    pub(super) fn ask_for_info(&mut self, cx: &mut Context) {
        for index in 0..self.nodes.len() {
            let period_ms = self.info_period_ms(cx, index).min(cx.timing.info_ms);
            let node = &mut self.nodes[index];
            if node.instance.link.is_ready_for(Expect::Info)
                && cx.every(&mut node.info_sent_ms, period_ms)
            {
                self.send(cx, Who::Node(index), Expect::Info, &["INFO"]);
            }
        }
    }

    fn info_period_ms(&self, cx: &Context, index: usize) -> u64 {
        let is_recent = |time_ms: u64| cx.now_ms < time_ms + cx.timing.info_ms;
        let is_astray = match index {
            MASTER => !self.nodes[MASTER].info.is_master,
            _ => !self.nodes[index].info.is_link_up || !self.follows_master(cx, index),
        };
        if self.failover.as_ref().is_some_and(|failover| failover.replica() == Some(index)) {
            AWAITED_INFO_MS
        } else if self.is_repointing
            || self.nodes[MASTER].reboot.is_some_and(|(reboot_ms, _)| is_recent(reboot_ms))
        {
            URGENT_INFO_MS
        } else if is_astray || !self.master().is_usable() || is_recent(self.master_since_ms) {
            ALERT_INFO_MS
        } else {
            cx.timing.info_ms
        }
    }

    pub(super) fn receive_info(
        &mut self,
        cx: &mut Context,
        index: usize,
        sent_ms: u64,
        reply: &Value,
    ) {
        let Some((text, mut info)) = reply.as_str().and_then(|t| Some((t, ServerInfo::parse(t)?)))
        else {
            return;
        };
        let node = &mut self.nodes[index];
        // A master does not show its priority.
        info.priority = info.priority.or(node.info.priority);
        let has_rebooted = node.info_ms.is_some() && info.run_id != node.info.run_id;
        let has_new_role = info.is_master != node.info.is_master;
        if has_rebooted || has_new_role || info.master != node.info.master {
            node.role_since_ms = cx.now_ms;
        }
        if has_rebooted {
            node.reboot = Some((cx.now_ms, false));
        }
        if let Some(master) = &info.master {
            cx.can_place(master);
        }
        let replicas = std::mem::take(&mut info.replicas);
        node.info = info;
        node.info_ms = Some(sent_ms);
        node.info_text = Some(text.into());
        if has_rebooted {
            self.note(cx, "+reboot", Who::Node(index));
        }
        if has_new_role {
            let is_expected = self.nodes[index].info.is_master == (index == MASTER);
            self.note(
                cx,
                if is_expected { "+role-change" } else { "-role-change" },
                Who::Node(index),
            );
        }
        for address in replicas.into_iter().filter(|_| index == MASTER) {
            if cx.can_place(&address) && self.add_replica(cx, address) {
                self.note(cx, "+slave", Who::Node(self.nodes.len() - 1));
            }
        }
    }

    /// Returns whether the replica is new.
    pub(super) fn add_replica(&mut self, cx: &mut Context, address: Address) -> bool {
        let is_new = self.nodes.len() < MAX_INSTANCES && self.find_node(cx, &address).is_none();
        if is_new {
            self.nodes.push(Node::new(address, false, cx.now_ms));
            cx.is_unsaved = true;
        }
        is_new
    }

    /// Adds a sentinel in place of any with its id or its address, so that none is counted twice.
    pub(super) fn add_peer(&mut self, cx: &mut Context, address: Address, id: &str) {
        for index in (0..self.peers.len()).rev() {
            let peer = &self.peers[index];
            if peer.id == id || cx.names.same(&peer.instance.address, &address) {
                self.disconnect(cx, Who::Peer(index));
                self.peers.remove(index);
            }
        }
        self.peers.push(Peer::new(address, id, cx.now_ms));
        cx.is_unsaved = true;
    }

    /// The sender's place among the peers.
    fn meet(&mut self, cx: &mut Context, hello: &Hello) -> Option<usize> {
        let known = self.peers.iter().position(|peer| peer.id == hello.id);
        if let Some(index) = known
            && cx.names.same(&self.peers[index].instance.address, &hello.sender)
        {
            self.peers[index].hello_heard_ms = cx.now_ms;
            return known;
        }
        if self.peers.len() == MAX_INSTANCES || !cx.can_place(&hello.sender) {
            return known;
        }
        self.add_peer(cx, hello.sender.clone(), hello.id);
        let index = self.peers.len() - 1;
        let kind = if known.is_some() { "+sentinel-address-switch" } else { "+sentinel" };
        self.note(cx, kind, Who::Peer(index));
        Some(index)
    }
}
