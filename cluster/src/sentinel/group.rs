//! One master with its replicas and the other sentinels that watch it.

use super::Address;
use super::context::{Action, Context, Event};
use super::down::Health;
use super::election::Vote;
use super::failover::Failover;
use super::info::ServerInfo;
use super::link::InstanceLink;
use super::reconfiguration::Repointing;
use super::settings::Options;
use super::voting::Polling;
use crate::roster::{GroupId, Version};

/// The master's place in [`Group::nodes`].
pub(super) const MASTER: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Who {
    Node(usize),
    Peer(usize),
}

/// What data servers and sentinels have in common.
pub(super) struct Instance {
    pub address: Address,
    pub link: InstanceLink,
    pub health: Health,
    pub hello_sent_ms: Option<u64>,
}

impl Instance {
    fn new(address: Address, now_ms: u64) -> Self {
        Self {
            address,
            link: InstanceLink::default(),
            health: Health::new(now_ms),
            hello_sent_ms: None,
        }
    }

    pub fn is_usable(&self) -> bool {
        self.link.is_up() && !self.health.is_down()
    }
}

/// A master or replica.
pub(super) struct Node {
    pub instance: Instance,
    /// Subscribed to the hello channel.
    pub subscription: InstanceLink,
    pub poll_link: InstanceLink,
    pub polling: Polling,
    /// When this sentinel last told the server to claim, and when it last saw that fail.
    pub ordered_ms: Option<u64>,
    pub failed_claim_ms: Option<u64>,
    pub info: ServerInfo,
    pub info_text: Option<String>,
    /// When the INFO that gave [`Self::info`] was sent.
    pub info_ms: Option<u64>,
    pub info_sent_ms: Option<u64>,
    /// Since when the server has named the same role and master.
    pub role_since_ms: u64,
    /// When a new run id was seen, and whether the server has served requests since.
    pub reboot: Option<(u64, bool)>,
    /// Until when this sentinel has paused the server's writes.
    pub paused_until_ms: u64,
    /// Whether this sentinel has made the server a replica of nothing, in place of a pause.
    pub is_demoted: bool,
    pub repointing: Repointing,
}

impl Node {
    pub fn new(address: Address, is_master: bool, now_ms: u64) -> Self {
        Self {
            instance: Instance::new(address, now_ms),
            subscription: InstanceLink::default(),
            poll_link: InstanceLink::default(),
            polling: Polling::default(),
            ordered_ms: None,
            failed_claim_ms: None,
            info: ServerInfo { is_master, ..ServerInfo::default() },
            info_text: None,
            info_ms: None,
            info_sent_ms: None,
            role_since_ms: now_ms,
            reboot: None,
            paused_until_ms: 0,
            is_demoted: false,
            repointing: Repointing::Done,
        }
    }

    pub fn has_info_since(&self, time_ms: u64) -> bool {
        self.info_ms.is_some_and(|info_ms| info_ms >= time_ms)
    }
}

/// Another sentinel.
pub(super) struct Peer {
    pub instance: Instance,
    pub id: String,
    pub hello_heard_ms: u64,
    pub asked_ms: Option<u64>,
    /// When it last said that the master is down, unless it has said otherwise since.
    pub agreed_ms: Option<u64>,
    pub vote: Vote,
    /// Whether it has said, on the present link, that it knows nothing of rosters.
    pub cannot_vote: bool,
}

impl Peer {
    pub fn new(address: Address, id: &str, now_ms: u64) -> Self {
        Self {
            instance: Instance::new(address, now_ms),
            id: id.into(),
            hello_heard_ms: now_ms,
            asked_ms: None,
            agreed_ms: None,
            vote: Vote::default(),
            cannot_vote: false,
        }
    }
}

pub(super) struct Group {
    pub key: u64,
    pub name: String,
    pub options: Options,
    /// The master, then the replicas.
    pub nodes: Vec<Node>,
    pub peers: Vec<Peer>,
    /// The epoch of the failover that chose the master. The highest wins.
    pub config_epoch: u64,
    /// When this sentinel came to know the master as such.
    pub master_since_ms: u64,
    /// Since when a quorum has held the master to be down.
    pub agreed_down_ms: Option<u64>,
    pub vote: Vote,
    /// The sentinel does not stand for election before this time.
    pub barred_until_ms: u64,
    pub failover: Option<Failover>,
    /// Whether this sentinel promoted the master, and has yet to point the others at it.
    pub is_repointing: bool,
    /// That of this sentinel's roster, when the group was last advanced.
    pub roster_version: Option<(GroupId, Version)>,
    /// Whether its failover is one that the master has asked for.
    pub is_relieving: bool,
    pub wake_ms: u64,
}

impl Group {
    pub fn new(cx: &mut Context, name: &str, master: Address, options: Options) -> Self {
        Self {
            key: cx.new_serial(),
            name: name.into(),
            options,
            nodes: vec![Node::new(master, true, cx.now_ms)],
            peers: Vec::new(),
            config_epoch: 0,
            master_since_ms: cx.now_ms,
            agreed_down_ms: None,
            vote: Vote::default(),
            barred_until_ms: 0,
            failover: None,
            is_repointing: false,
            roster_version: None,
            is_relieving: false,
            wake_ms: 0,
        }
    }

    pub fn advance(&mut self, cx: &mut Context) {
        for who in self.everyone() {
            self.tend_links(cx, who);
            self.ping(cx, who);
            self.say_hello(cx, who);
            self.poll(cx, who);
        }
        self.follow_roster(cx);
        self.ask_for_info(cx);
        if cx.tilt_since_ms.is_none() {
            self.everyone().for_each(|who| self.judge(cx, who));
            self.seek_agreement(cx);
            self.consider_standing(cx);
            self.advance_failover(cx);
            self.reconfigure(cx);
        }
        self.restore_master(cx);
        self.end_relief(cx);
    }

    pub fn wake(&mut self) {
        self.wake_ms = 0;
    }

    pub fn master(&self) -> &Instance {
        &self.nodes[MASTER].instance
    }

    pub fn replicas(&self) -> std::ops::Range<usize> {
        MASTER + 1..self.nodes.len()
    }

    pub fn everyone(&self) -> impl Iterator<Item = Who> + use<> {
        (0..self.nodes.len()).map(Who::Node).chain((0..self.peers.len()).map(Who::Peer))
    }

    pub fn instance(&self, who: Who) -> &Instance {
        match who {
            Who::Node(index) => &self.nodes[index].instance,
            Who::Peer(index) => &self.peers[index].instance,
        }
    }

    pub fn instance_mut(&mut self, who: Who) -> &mut Instance {
        match who {
            Who::Node(index) => &mut self.nodes[index].instance,
            Who::Peer(index) => &mut self.peers[index].instance,
        }
    }

    pub fn find_node(&self, cx: &Context, address: &Address) -> Option<usize> {
        self.nodes.iter().position(|node| cx.names.same(&node.instance.address, address))
    }

    /// Whether a node says that it is a replica of the master.
    pub fn follows_master(&self, cx: &Context, node: usize) -> bool {
        let named = self.nodes[node].info.master.as_ref();
        named.is_some_and(|address| cx.names.same(address, &self.master().address))
    }

    /// How events name an instance.
    pub fn describe(&self, cx: &Context, who: Who) -> String {
        let master = format!("{} {}", self.name, cx.spell(&self.master().address));
        let address = &self.instance(who).address;
        let place = cx.spell(address);
        match who {
            Who::Node(MASTER) => format!("master {master}"),
            Who::Node(_) => format!("slave {} {place} @ {master}", cx.announced(address)),
            Who::Peer(index) => format!("sentinel {} {place} @ {master}", self.peers[index].id),
        }
    }

    pub fn note(&self, cx: &mut Context, kind: &'static str, who: Who) {
        let text = self.describe(cx, who);
        cx.actions.push(Action::Publish(Event { kind, text, is_warning: false }));
    }

    pub fn warn(&self, cx: &mut Context, kind: &'static str, who: Who) {
        let text = self.describe(cx, who);
        self.warn_with(cx, kind, text);
    }

    /// Publishes an event, and hands it to the notification script.
    pub fn warn_with(&self, cx: &mut Context, kind: &'static str, text: String) {
        let script = &self.options.notification_script;
        if !script.is_empty() {
            cx.actions.push(Action::RunScript(vec![script.clone(), kind.into(), text.clone()]));
        }
        cx.warn(kind, text);
    }
}
