//! Connections: opening them, matching replies to requests, and replacing those that go silent.
//!
//! Each instance has a link for commands. A data server has a second, for the hello channel, and if it
//! knows rosters a third, for polls.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use pinion_resp::Value;

use super::HELLO_CHANNEL;
use super::context::{Action, Context};
use super::group::{Group, Who};

/// Names one connection attempt. No id is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId {
    pub(super) group: u64,
    serial: u64,
}

#[derive(Debug)]
pub enum LinkEvent {
    Connected { local_ip: IpAddr },
    Reply(Value),
    Closed,
}

/// What a request was for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expect {
    Nothing,
    Pong,
    Info,
    Hello,
    Subscription,
    /// About the master of this configuration epoch.
    Opinion(u64),
    /// For the failover of this epoch.
    Pause(u64),
    Demotion(u64),
    FinalOffset(u64),
    Restoration,
    RoleChange,
    Poll,
    VoterId,
}

#[derive(Default)]
pub(super) struct InstanceLink {
    id: Option<LinkId>,
    /// Known once the link is up.
    pub local_ip: Option<IpAddr>,
    pub attempt_ms: Option<u64>,
    /// When the last reply or message came, if one has.
    heard_ms: Option<u64>,
    /// Requests that await replies, with the times when they were sent.
    pub pending: VecDeque<(Expect, u64)>,
}

impl InstanceLink {
    pub fn is_up(&self) -> bool {
        self.local_ip.is_some()
    }

    pub fn is_subscribed(&self) -> bool {
        self.is_up() && self.pending.is_empty()
    }

    /// Whether a periodic request may be sent. One of a kind at a time bounds the queue.
    pub fn is_ready_for(&self, expect: Expect) -> bool {
        self.is_up() && self.pending.iter().all(|(pending, _)| *pending != expect)
    }

    fn close(&mut self, cx: &mut Context) {
        cx.actions.extend(self.id.map(Action::Close));
        *self = Self { attempt_ms: self.attempt_ms, ..Self::default() };
    }
}

#[derive(Clone, Copy)]
enum Line {
    Commands(Who),
    Subscription(usize),
    Polls(usize),
}

impl Line {
    fn all_of(who: Who) -> impl Iterator<Item = Self> {
        let node = if let Who::Node(node) = who { Some(node) } else { None };
        [Self::Commands(who)]
            .into_iter()
            .chain(node.map(Self::Subscription))
            .chain(node.map(Self::Polls))
    }

    fn who(self) -> Who {
        match self {
            Self::Commands(who) => who,
            Self::Subscription(node) | Self::Polls(node) => Who::Node(node),
        }
    }
}

impl Group {
    /// Does nothing if the instance is not connected.
    pub(super) fn send(&mut self, cx: &mut Context, to: Who, expect: Expect, words: &[&str]) {
        self.send_on(cx, Line::Commands(to), expect, words);
    }

    pub(super) fn send_poll(&mut self, cx: &mut Context, node: usize, words: &[&str]) {
        self.send_on(cx, Line::Polls(node), Expect::Poll, words);
    }

    pub(super) fn tend_links(&mut self, cx: &mut Context, who: Who) {
        for line in Line::all_of(who) {
            if self.is_stuck(cx, line) {
                self.close(cx, line);
            }
            if matches!(line, Line::Polls(node) if !self.should_poll(cx, node)) {
                continue;
            }
            let period_ms = self.ping_period_ms(cx);
            let link = self.link(line);
            if link.id.is_none() && cx.every(&mut link.attempt_ms, period_ms) {
                self.connect(cx, line);
            }
        }
    }

    /// Closes an instance's links. If it stays in the group, they are opened again at once.
    pub(super) fn disconnect(&mut self, cx: &mut Context, who: Who) {
        for line in Line::all_of(who) {
            self.close(cx, line);
            self.link(line).attempt_ms = None;
        }
    }

    /// Returns a hello message if one has come, since it may be about another group.
    pub(super) fn handle(
        &mut self,
        cx: &mut Context,
        id: LinkId,
        event: LinkEvent,
    ) -> Option<String> {
        let mut lines = self.everyone().flat_map(Line::all_of);
        let line = lines.find(|&line| self.link(line).id == Some(id))?;
        self.wake();
        match event {
            LinkEvent::Connected { local_ip } => self.greet(cx, line, local_ip),
            LinkEvent::Closed => self.close(cx, line),
            LinkEvent::Reply(reply) => {
                let link = self.link(line);
                link.heard_ms = Some(cx.now_ms);
                match (link.pending.pop_front(), reply.as_items()) {
                    (Some(request), _) => self.dispatch(cx, line, request, &reply),
                    (None, Some([_, _, message])) => return message.as_str().map(str::to_owned),
                    (None, _) => self.close(cx, line),
                }
            }
        }
        None
    }

    fn dispatch(&mut self, cx: &mut Context, line: Line, request: (Expect, u64), reply: &Value) {
        let (expect, sent_ms) = request;
        match (expect, line.who()) {
            (Expect::Pong, who) => self.receive_pong(cx, who, reply),
            (Expect::Subscription, _) if reply.as_error().is_some() => self.close(cx, line),
            (Expect::Info, Who::Node(node)) => self.receive_info(cx, node, sent_ms, reply),
            (Expect::Opinion(epoch), Who::Peer(peer)) if epoch == self.config_epoch => {
                self.receive_opinion(cx, peer, reply);
            }
            (Expect::Pause(epoch), _) => self.receive_pause(cx, epoch, reply),
            (Expect::Demotion(epoch), _) => self.receive_demotion(cx, epoch, reply),
            (Expect::Restoration, Who::Node(node)) => self.nodes[node].is_demoted = false,
            (Expect::FinalOffset(epoch), _) => self.receive_final_offset(cx, epoch, reply),
            (Expect::RoleChange, Who::Node(node)) => self.receive_role_change(cx, node, reply),
            (Expect::Poll, Who::Node(node)) => {
                let is_of_use = self.receive_poll(cx, node, reply);
                if !is_of_use {
                    self.close(cx, line);
                }
            }
            (Expect::VoterId, Who::Peer(peer)) => {
                self.peers[peer].cannot_vote =
                    reply.as_error().is_some_and(|it| it.starts_with(b"ERR"));
            }
            _ => {}
        }
    }

    fn link(&mut self, line: Line) -> &mut InstanceLink {
        match line {
            Line::Commands(who) => &mut self.instance_mut(who).link,
            Line::Subscription(node) => &mut self.nodes[node].subscription,
            Line::Polls(node) => &mut self.nodes[node].poll_link,
        }
    }

    fn send_on(&mut self, cx: &mut Context, line: Line, expect: Expect, words: &[&str]) {
        let link = self.link(line);
        let Some(id) = link.id.filter(|_| link.is_up()) else { return };
        link.pending.push_back((expect, cx.now_ms));
        let mut words: Vec<String> = words.iter().map(|&word| word.into()).collect();
        if let (Who::Node(_), Some(name)) = (line.who(), self.options.renames.get(&words[0])) {
            words[0].clone_from(name);
        }
        cx.actions.push(Action::Send(id, words));
    }

    /// Connects to the last address of a name while the name is looked up again, so that a
    /// resolver that fails or hangs delays nothing.
    fn connect(&mut self, cx: &mut Context, line: Line) {
        let address = &self.instance(line.who()).address;
        cx.look_up(address);
        let Some(ip) = cx.names.ip(address) else { return };
        let id = LinkId { group: self.key, serial: cx.new_serial() };
        cx.actions.push(Action::Connect(id, SocketAddr::new(ip, address.port)));
        self.link(line).id = Some(id);
    }

    fn greet(&mut self, cx: &mut Context, line: Line, local_ip: IpAddr) {
        self.link(line).local_ip = Some(local_ip);
        let (user, password) = match line.who() {
            Who::Node(_) if self.options.password.is_empty() => {
                (self.options.user.clone(), cx.server_password.clone())
            }
            Who::Node(_) => (self.options.user.clone(), self.options.password.clone()),
            Who::Peer(_) if cx.settings.password.is_empty() => {
                (String::new(), cx.setup.password.clone().unwrap_or_default())
            }
            Who::Peer(_) => (cx.settings.user.clone(), cx.settings.password.clone()),
        };
        if !password.is_empty() {
            let words = ["AUTH", &user, &password].into_iter().filter(|word| !word.is_empty());
            self.send_on(cx, line, Expect::Nothing, &words.collect::<Vec<_>>());
        }
        let purpose = match line {
            Line::Commands(_) => "cmd",
            Line::Subscription(_) => "pubsub",
            Line::Polls(_) => "roster",
        };
        let name = format!("sentinel-{:.8}-{purpose}", cx.id);
        self.send_on(cx, line, Expect::Nothing, &["CLIENT", "SETNAME", &name]);
        if let Line::Subscription(_) = line {
            self.send_on(cx, line, Expect::Subscription, &["SUBSCRIBE", HELLO_CHANNEL]);
        } else if matches!(line, Line::Commands(Who::Peer(_))) && cx.is_voting {
            self.send_on(cx, line, Expect::VoterId, &["SENTINEL", "VOTER-ID"]);
        }
    }

    fn close(&mut self, cx: &mut Context, line: Line) {
        self.link(line).close(cx);
        let Line::Commands(who) = line else { return };
        let instance = self.instance_mut(who);
        instance.health.lose_link(cx.now_ms);
        instance.hello_sent_ms = None;
        match who {
            Who::Node(node) => {
                self.nodes[node].info_sent_ms = None;
                self.nodes[node].repointing.lose_link();
                self.repeat_lost_step(node);
            }
            Who::Peer(peer) => {
                self.peers[peer].asked_ms = None;
                self.peers[peer].cannot_vote = false;
            }
        }
    }

    /// A connection to a host that vanished never closes. A subscription is never silent for long,
    /// since it hears this sentinel's own hellos.
    fn is_stuck(&mut self, cx: &mut Context, line: Line) -> bool {
        let patience_ms = self.options.down_after_ms.div_ceil(2);
        let poll_wait_ms = self.ping_period_ms(cx);
        let is_paused =
            matches!(line.who(), Who::Node(node) if self.nodes[node].paused_until_ms > cx.now_ms);
        let link = self.link(line);
        let Some(opened_ms) = link.attempt_ms.filter(|_| link.is_up() && !is_paused) else {
            return false;
        };
        let overdue_ms = match (line, link.pending.front()) {
            (Line::Commands(_) | Line::Polls(_), None) => return false,
            (Line::Polls(_), Some((_, sent_ms))) => sent_ms + poll_wait_ms + patience_ms,
            (Line::Commands(_), Some((_, sent_ms))) => sent_ms + patience_ms,
            (Line::Subscription(_), _) => link.heard_ms.unwrap_or(0) + 3 * cx.timing.hello_ms,
        };
        cx.reached(overdue_ms.max(opened_ms + cx.timing.min_link_age_ms))
    }
}
