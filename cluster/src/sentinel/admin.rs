//! What operators ask of a running sentinel.

use super::context::Context;
use super::group::{Group, MASTER, Node, Who};
use super::settings::{Options, count};
use super::{Address, Crashes, Error, Sentinel, Settings, Timing};
use crate::is_host;

/// Reads the `name host port quorum` of SENTINEL MONITOR.
pub(super) fn parse_monitor(words: [&str; 4]) -> Result<(Address, usize), Error> {
    let [name, host, port, quorum] = words;
    let quorum = count(quorum).ok_or(Error::BadQuorum)?;
    if name.is_empty() || name.contains(|c: char| c == ',' || c.is_control()) {
        return Err(Error::BadName);
    }
    let bad_address = if is_host(host) { Error::BadPort } else { Error::BadHost };
    Ok((Address::parse(host, port).ok_or(bad_address)?, quorum))
}

impl Sentinel {
    pub fn monitor(&mut self, words: [&str; 4]) -> Result<(), Error> {
        let ((address, quorum), name) = (parse_monitor(words)?, words[0]);
        if address.is_name() && !self.cx.settings.resolve_hostnames {
            return Err(Error::BadHost);
        } else if self.master(name).is_ok() {
            return Err(Error::DuplicateMaster);
        }
        self.add_group(name, address, quorum);
        let (group, cx) = self.group_mut(name)?;
        group.announce_monitoring(cx);
        Ok(())
    }

    pub(super) fn add_group(&mut self, name: &str, address: Address, quorum: usize) {
        let options = Options::new(quorum, &self.cx.timing);
        let group = Group::new(&mut self.cx, name, address, options);
        self.groups.insert(group.key, group);
        self.cx.is_unsaved = true;
    }

    pub fn remove(&mut self, name: &str) -> Result<(), Error> {
        let (group, cx) = self.group_mut(name)?;
        group.warn(cx, "-monitor", Who::Node(MASTER));
        group.let_go(cx);
        cx.voter.forget_label(name);
        let key = group.key;
        self.groups.remove(&key);
        Ok(())
    }

    /// Changes a master's options: all of them, or none if one is wrong.
    pub fn set_options(&mut self, name: &str, mut words: &[&str]) -> Result<(), Error> {
        let (group, cx) = self.group_mut(name)?;
        let (mut options, mut changes) = (group.options.clone(), Vec::new());
        while let [option, rest @ ..] = words {
            let known = option.to_ascii_lowercase();
            let is_script = ["notification-script", "client-reconfig-script"].contains(&&*known);
            if is_script && !cx.settings.allows_script_changes {
                return Err(Error::ScriptsDenied);
            }
            let (values, later) = rest.split_at(options.set(cx, option, rest)?);
            words = later;
            let is_secret = ["auth-pass", "rename-command"].contains(&&*known);
            let shown = if is_secret { "******" } else { values[0] };
            changes.push(format!("{} {known} {shown}", group.describe(cx, Who::Node(MASTER))));
        }
        let old = std::mem::replace(&mut group.options, options);
        if (old.user, old.password) != (group.options.user.clone(), group.options.password.clone())
        {
            (0..group.nodes.len()).for_each(|node| group.disconnect(cx, Who::Node(node)));
        }
        changes.into_iter().for_each(|change| group.warn_with(cx, "+set", change));
        cx.is_unsaved = true;
        Ok(())
    }

    /// Forgets the replicas, sentinels and failover of the masters whose names match, and counts them.
    pub fn reset(&mut self, matches: impl Fn(&str) -> bool) -> usize {
        let (cx, mut count) = (&mut self.cx, 0);
        for group in self.groups.values_mut().filter(|group| matches(&group.name)) {
            group.let_go(cx);
            let address = group.master().address.clone();
            let fresh = Group::new(cx, &group.name, address, group.options.clone());
            let Group { key, config_epoch, .. } = *group;
            *group = Group { key, config_epoch, vote: group.vote.clone(), ..fresh };
            // Connecting waits for one period, so that the operator can see the empty lists.
            let Node { instance, subscription, .. } = &mut group.nodes[MASTER];
            instance.link.attempt_ms = Some(cx.now_ms);
            subscription.attempt_ms = Some(cx.now_ms);
            group.warn(cx, "+reset-master", Who::Node(MASTER));
            count += 1;
        }
        count
    }

    /// Starts a failover without asking the other sentinels.
    pub fn fail_over(&mut self, name: &str) -> Result<(), Error> {
        let (group, cx) = self.group_mut(name)?;
        if group.failover.is_some() || group.is_repointing {
            return Err(Error::InProgress);
        }
        group.choose_replica(cx, 0).ok_or(Error::NoGoodReplica)?;
        group.stand(cx, true);
        Ok(())
    }

    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    pub fn set_settings(&mut self, settings: Settings) {
        let cx = &mut self.cx;
        let old = std::mem::replace(&mut cx.settings, settings);
        let has_new_login = old.user != cx.settings.user || old.password != cx.settings.password;
        for group in self.groups.values_mut() {
            group.refresh();
            if has_new_login {
                (0..group.peers.len()).for_each(|peer| group.disconnect(cx, Who::Peer(peer)));
            }
        }
        cx.is_unsaved = true;
    }

    /// The passwords that new connections give where no `sentinel` line names one.
    pub fn set_passwords(&mut self, for_sentinels: Option<String>, for_servers: Option<String>) {
        self.cx.setup.password = for_sentinels;
        self.cx.server_password = for_servers.unwrap_or_default();
    }

    pub fn timing(&self) -> Timing {
        self.cx.timing
    }

    pub fn set_timing(&mut self, timing: Timing) {
        self.cx.timing = timing;
        self.wake_all();
    }

    pub fn crashes(&mut self) -> &mut Crashes {
        &mut self.cx.crashes
    }
}

impl Group {
    pub(super) fn announce_monitoring(&self, cx: &mut Context) {
        let master = self.describe(cx, Who::Node(MASTER));
        self.warn_with(cx, "+monitor", format!("{master} quorum {}", self.options.quorum));
    }

    /// Leaves the servers as they were found, before the group is dropped.
    fn let_go(&mut self, cx: &mut Context) {
        self.unpause(cx, MASTER);
        self.everyone().for_each(|who| self.disconnect(cx, who));
        cx.is_unsaved = true;
    }
}
