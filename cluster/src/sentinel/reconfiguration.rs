//! Adopting a new master, and making every other server follow it.
//!
//! The configuration with the highest epoch wins everywhere. Its leader repoints the replicas at
//! once. Any sentinel corrects a server that is astray later, but only after waiting long enough to
//! have heard of a newer configuration, or it would undo one.

use pinion_resp::Value;

use super::Address;
use super::context::{Action, Context};
use super::group::{Group, MASTER, Node, Who};
use super::link::Expect;
use super::voting::Prospect;

/// For how many hello periods a server must be astray before it is corrected. It may be this
/// sentinel that is behind, and a hello will then say so.
const HELLOS_TO_WAIT: u64 = 4;

/// How far the leader has come with pointing one server at the new master.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repointing {
    Waiting,
    Sent(u64),
    Syncing,
    Done,
}

impl Repointing {
    pub fn lose_link(&mut self) {
        if let Self::Sent(_) = self {
            *self = Self::Waiting;
        }
    }
}

impl Group {
    /// Takes on a newer configuration. Clients are told at once, before the replicas follow.
    pub(super) fn switch_master(&mut self, cx: &mut Context, to: &Address, epoch: u64, role: &str) {
        self.config_epoch = epoch;
        cx.is_unsaved = true;
        self.failover = None;
        self.is_repointing = false;
        self.barred_until_ms = 0;
        self.nodes.iter_mut().for_each(|node| node.repointing = Repointing::Done);
        self.refresh();
        cx.again();
        let index = self.find_node(cx, to).unwrap_or_else(|| {
            self.nodes.push(Node::new(to.clone(), true, cx.now_ms));
            self.nodes.len() - 1
        });
        if index == MASTER {
            return self.unpause(cx, MASTER);
        }
        let (old, new) = (cx.spell(&self.master().address), cx.spell(to));
        self.nodes.swap(MASTER, index);
        self.master_since_ms = cx.now_ms;
        self.agreed_down_ms = None;
        for peer in &mut self.peers {
            peer.agreed_ms = None;
            peer.asked_ms = None;
        }
        self.warn_with(cx, "+switch-master", format!("{} {old} {new}", self.name));
        self.replicas().for_each(|replica| self.note(cx, "+slave", Who::Node(replica)));
        if !self.options.reconfig_script.is_empty() {
            let first = [&self.options.reconfig_script, &self.name, role, "start"];
            let words = first.into_iter().chain(old.split(' ')).chain(new.split(' '));
            cx.actions.push(Action::RunScript(words.map(str::to_owned).collect()));
        }
        // Another leader overtook a manual failover. The pause must not end with this one a master.
        let was_demoted = std::mem::take(&mut self.nodes[index].is_demoted);
        if role != "leader" && (was_demoted || self.nodes[index].paused_until_ms > cx.now_ms) {
            self.point_at_master(cx, index);
        }
    }

    /// The old master goes first, whatever `parallel-syncs` says: it may still be taking writes.
    pub(super) fn start_repointing(&mut self, cx: &mut Context, old_master: usize) {
        self.is_repointing = true;
        self.replicas().for_each(|replica| self.nodes[replica].repointing = Repointing::Waiting);
        if self.nodes[old_master].instance.link.is_up() {
            self.repoint(cx, old_master);
        }
    }

    pub(super) fn reconfigure(&mut self, cx: &mut Context) {
        if self.is_repointing {
            self.advance_repointing(cx);
        } else if self.failover.is_none() && self.is_master_sound(cx) {
            self.replicas().for_each(|replica| self.correct(cx, replica));
        }
    }

    /// Gives a server a role, makes that last, and sends its clients back to the sentinels. These are
    /// no transaction, so that a server without CONFIG or CLIENT still changes its role.
    pub(super) fn change_role(&mut self, cx: &mut Context, node: usize, [host, port]: [&str; 2]) {
        let who = Who::Node(node);
        self.send(cx, who, Expect::RoleChange, &["SLAVEOF", host, port]);
        self.send(cx, who, Expect::Nothing, &["CLIENT", "KILL", "TYPE", "normal"]);
        self.send(cx, who, Expect::Nothing, &["CLIENT", "KILL", "TYPE", "pubsub"]);
        self.send(cx, who, Expect::Nothing, &["CONFIG", "REWRITE"]);
        self.send(cx, who, Expect::Info, &["INFO"]);
    }

    pub(super) fn receive_role_change(&mut self, cx: &mut Context, node: usize, reply: &Value) {
        if let Some(error) = reply.as_error() {
            let address = &self.nodes[node].instance.address;
            log::warn!("{address} refused to change its role: {}", error.escape_ascii());
        } else if node != MASTER {
            self.unpause(cx, node);
        }
    }

    /// Whether a node is the master under a second address, such as a name that resolved late.
    fn is_alias(&self, node: usize) -> bool {
        let run_id = &self.nodes[node].info.run_id;
        !run_id.is_empty() && *run_id == self.nodes[MASTER].info.run_id
    }

    fn point_at_master(&mut self, cx: &mut Context, node: usize) {
        let Address { host, port } = cx.announced(&self.master().address);
        self.change_role(cx, node, [&host, &port.to_string()]);
    }

    fn repoint(&mut self, cx: &mut Context, node: usize) {
        if self.is_alias(node) {
            self.nodes[node].repointing = Repointing::Done;
            return;
        }
        self.point_at_master(cx, node);
        self.nodes[node].repointing = Repointing::Sent(cx.now_ms);
        self.note(cx, "+slave-reconf-sent", Who::Node(node));
        cx.again();
    }

    fn advance_repointing(&mut self, cx: &mut Context) {
        self.replicas().for_each(|replica| self.track_repointing(cx, replica));
        let is_late = cx.reached(self.master_since_ms + self.options.failover_timeout_ms);
        let is_open =
            |node: &Node| !node.instance.health.is_down() && node.repointing != Repointing::Done;
        let is_busy = |node: &&Node| is_open(node) && node.repointing != Repointing::Waiting;
        for replica in self.replicas() {
            let node = &self.nodes[replica];
            let has_turn = is_late
                || node.info.is_master
                // The master's writes wait for each member.
                || node.info.copy.is_some() && self.prospect(cx, replica) != Prospect::Outsider
                || self.nodes.iter().filter(is_busy).count() < self.options.parallel_syncs;
            if has_turn
                && node.repointing == Repointing::Waiting
                && node.instance.is_usable()
                && node.info_ms.is_some()
                && self.is_master_sound(cx)
            {
                self.repoint(cx, replica);
            }
        }
        if is_late {
            self.warn(cx, "+failover-end-for-timeout", Who::Node(MASTER));
        }
        if is_late || !self.nodes.iter().any(is_open) {
            self.is_repointing = false;
            self.warn(cx, "+failover-end", Who::Node(MASTER));
        }
    }

    fn track_repointing(&mut self, cx: &mut Context, replica: usize) {
        let (node, follows) = (&self.nodes[replica], self.follows_master(cx, replica));
        let (repointing, kind) = match node.repointing {
            Repointing::Sent(sent_ms) if follows && node.has_info_since(sent_ms) => {
                (Repointing::Syncing, "+slave-reconf-inprog")
            }
            Repointing::Sent(sent_ms) if cx.reached(sent_ms + cx.timing.repoint_timeout_ms) => {
                (Repointing::Done, "-slave-reconf-sent-timeout")
            }
            Repointing::Syncing if node.info.is_link_up => (Repointing::Done, "+slave-reconf-done"),
            _ => return,
        };
        self.nodes[replica].repointing = repointing;
        self.note(cx, kind, Who::Node(replica));
        cx.again();
    }

    fn is_master_sound(&self, cx: &Context) -> bool {
        let master = &self.nodes[MASTER];
        master.instance.is_usable()
            && master.info.is_serving()
            && master.has_info_since(cx.now_ms.saturating_sub(2 * cx.timing.info_ms))
    }

    /// Corrects a server that is a master, or follows the wrong one: it was away during a failover.
    fn correct(&mut self, cx: &mut Context, replica: usize) {
        let node = &self.nodes[replica];
        if !node.instance.is_usable()
            || self.follows_master(cx, replica)
            || self.is_alias(replica)
            || self.has_replaced_master(cx, replica)
        {
            return;
        }
        let times = [node.role_since_ms, node.instance.health.changed_ms, self.master_since_ms];
        let settled_ms = times.into_iter().fold(self.master().health.changed_ms, u64::max);
        let mut due_ms = settled_ms + HELLOS_TO_WAIT * cx.timing.hello_ms;
        // A replica that follows the wrong master of its group gets nothing from it.
        if !node.info.is_master && (node.info.is_link_up || node.info.copy.is_none()) {
            // The leader may still be repointing the replicas, a few at a time.
            due_ms = due_ms.max(self.master_since_ms + self.options.failover_timeout_ms);
        }
        if node.has_info_since(due_ms) {
            let kind = if node.info.is_master { "+convert-to-slave" } else { "+fix-slave-config" };
            self.point_at_master(cx, replica);
            self.nodes[replica].role_since_ms = cx.now_ms;
            self.note(cx, kind, Who::Node(replica));
        }
    }
}
