//! What this node knows of the cluster.

use std::collections::BTreeMap;

use pinion_cluster::node::wire::{KIND_NAMES, Liveness};
use pinion_cluster::node::{Health, Member, Node, NodeId, Ranges};
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_resp::Reply;

use super::REPORT;
use crate::config::{Config, EndpointType};
use crate::features::cluster::control::ledger;
use crate::features::cluster::slots::ClusterRules;
use crate::features::cluster::view::{endpoint, port_for};
use crate::features::cluster::{Cluster, migration};
use crate::runtime::{Fields, RuntimeContext};

pub const COMMANDS: &[Command] =
    &[INFO, NODES, REPLICAS, SLAVES, SLOTS, SHARDS, MYID, MYSHARDID, LINKS, COUNT_FAILURE_REPORTS];

fn with_node<R>(cx: &mut Context, read: impl FnOnce(&Node) -> R) -> R {
    let cluster = Cluster::of(cx);
    let mut state = cluster.control().lock();
    state.exchange_with_cores(cluster);
    if state.node.has_work() {
        cluster.control().waker.wake();
    }
    read(&state.node)
}

const INFO: Command = Command {
    name: "cluster|info",
    summary: "Returns the state of the cluster and the counts of bus messages.",
    run: info,
    ..REPORT
};

fn info(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let health = cx.rules().routes().health;
    let active_migrations = migration::active_count(Cluster::of(cx));
    let state = Cluster::of(cx).control().lock();
    let node = &state.node;
    let mut fields = Fields::default();
    let voters = node.members().voters();
    let slots_of = |liveness| -> usize {
        voters.clone().filter(|owner| owner.liveness == liveness).map(|m| m.slots.len()).sum()
    };
    let [ok, suspected, failed] =
        [Liveness::Alive, Liveness::Suspected, Liveness::Failed].map(slots_of);
    fields
        .add("cluster_state", if health == Health::Up { "ok" } else { "fail" })
        .add("cluster_slots_assigned", ok + suspected + failed)
        .add("cluster_slots_ok", ok)
        .add("cluster_slots_pfail", suspected)
        .add("cluster_slots_fail", failed)
        .add("cluster_known_nodes", node.members().all().len())
        .add("cluster_size", voters.count())
        .add("cluster_current_epoch", node.current_epoch())
        .add("cluster_my_epoch", node.leader_of(node.me()).config_epoch);
    for (way, counts) in [("sent", &node.traffic().sent), ("received", &node.traffic().received)] {
        for (kind, count) in KIND_NAMES.iter().zip(counts).filter(|(_, count)| **count > 0) {
            fields.add(format_args!("cluster_stats_messages_{kind}_{way}"), count);
        }
        fields.add(format_args!("cluster_stats_messages_{way}"), counts.iter().sum::<u64>());
    }
    fields.add("total_cluster_links_buffer_limit_exceeded", state.overflowed_links);
    fields.add("cluster_slot_migration_active_tasks", active_migrations);
    if let Some(count) = node.unproven_members() {
        fields.add("cluster_unproven_nodes", count);
    }
    reply.verbatim(b"txt", fields.text());
    Ok(())
}

const NODES: Command = Command {
    name: "cluster|nodes",
    summary: "Returns a line for each node, with its address, role and slots.",
    flags: &[Flag::Loading, Flag::Stale, Flag::AllShards],
    run: nodes,
    ..REPORT
};

fn nodes(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let is_tls = cx.caller.is(CallerFlags::TLS);
    // redis-cli refuses to go on while a replica still shows a mark that its master has removed.
    ledger::show(cx);
    let lines =
        |node: &Node| node.members().iter().map(|m| node.describe_to(m, is_tls) + "\n").collect();
    reply.verbatim(b"txt", with_node::<String>(cx, lines));
    Ok(())
}

const REPLICAS: Command = Command {
    name: "cluster|replicas",
    syntax: "node-id",
    summary: "Returns the lines of CLUSTER NODES for a master's replicas.",
    arity: Arity::Exactly(3),
    flags: &[Flag::Admin, Flag::Loading, Flag::Stale],
    run: replicas,
    ..REPORT
};

const SLAVES: Command =
    Command { name: "cluster|slaves", summary: "The older name of CLUSTER REPLICAS.", ..REPLICAS };

fn replicas(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let is_tls = cx.caller.is(CallerFlags::TLS);
    with_node(cx, |node| {
        let master = node.find(args.bytes()?).map_err(Error::new)?;
        if !master.is_master() {
            return Err(Error::fixed("ERR The specified node is not a master"));
        }
        let replicas = node.members().replicas_of(master.id);
        reply.bulks(replicas.map(|replica| node.describe_to(replica, is_tls)).collect::<Vec<_>>());
        Ok(())
    })
}

const COUNT_FAILURE_REPORTS: Command = Command {
    name: "cluster|count-failure-reports",
    summary: "Returns how many other masters say that they cannot reach a node.",
    run: |cx, mut args, reply| {
        with_node(cx, |node| {
            reply.count(node.failure_reports(node.find(args.bytes()?).map_err(Error::new)?));
            Ok(())
        })
    },
    ..REPLICAS
};

const SLOTS: Command = Command {
    name: "cluster|slots",
    summary: "Returns each run of slots with its master and working replicas.",
    run: slots,
    ..REPORT
};

fn slots(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let config = cx.rules().config.clone();
    let is_tls = cx.caller.is(CallerFlags::TLS);
    with_node(cx, |node| {
        let mut runs = Vec::new();
        for owner in node.members().voters() {
            let replicas = node.members().replicas_of(owner.id).filter(|m| health(m) == "online");
            let servers: Vec<_> = std::iter::once(owner).chain(replicas).collect();
            runs.extend(owner.slots.runs().map(|run| (run.into_inner(), servers.clone())));
        }
        runs.sort_unstable_by_key(|(run, _)| *run);
        reply.array(runs.len());
        for ((first, last), servers) in runs {
            reply.array(2 + servers.len());
            reply.integer(first.into());
            reply.integer(last.into());
            servers.into_iter().for_each(|member| write_server(&config, member, is_tls, reply));
        }
    });
    Ok(())
}

fn health(member: &Member) -> &'static str {
    if member.has_failed() {
        "fail"
    } else if !member.is_master() && member.offset == 0 {
        "loading"
    } else {
        "online"
    }
}

fn write_server(config: &Config, member: &Member, is_tls: bool, reply: &mut Reply) {
    let peer = member.peer();
    let preferred = config.cluster_preferred_endpoint_type;
    reply.array(4);
    reply.bulk_or_null((preferred != EndpointType::Unknown).then(|| endpoint(config, &peer)));
    reply.integer(port_for(config, &peer, is_tls).into());
    reply.bulk(peer.id.as_bytes());
    let ip = (preferred != EndpointType::Ip).then_some(["ip", &peer.ip]);
    let hostname = (preferred != EndpointType::Hostname && !peer.hostname.is_empty())
        .then_some(["hostname", &peer.hostname]);
    reply.map(ip.iter().chain(&hostname).count());
    ip.iter().chain(&hostname).flatten().for_each(|word| reply.bulk(word));
}

const SHARDS: Command = Command {
    name: "cluster|shards",
    summary: "Returns each shard's slots and nodes.",
    run: shards,
    ..REPORT
};

fn shards(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let config = cx.rules().config.clone();
    with_node(cx, |node| {
        let mut shards: BTreeMap<NodeId, Vec<&Member>> = BTreeMap::new();
        for member in node.members().iter().filter(|member| !member.is_in_handshake()) {
            shards.entry(member.shard).or_default().push(member);
        }
        reply.array(shards.len());
        for mut members in shards.into_values() {
            members.sort_by_key(|member| (!member.is_voter(), !member.is_master()));
            let slots: Ranges = members.iter().flat_map(|member| member.slots.runs()).collect();
            reply.map(2);
            reply.bulk("slots");
            reply.array(2 * slots.runs().len());
            let bounds = slots.runs().flat_map(|run| [*run.start(), *run.end()]);
            bounds.for_each(|slot| reply.integer(slot.into()));
            reply.bulk("nodes");
            reply.array(members.len());
            members.into_iter().for_each(|member| write_shard_member(&config, member, reply));
        }
    });
    Ok(())
}

fn text_field(name: &str, text: &str, reply: &mut Reply) {
    reply.bulk(name);
    reply.bulk(text);
}

fn number_field(name: &str, number: u64, reply: &mut Reply) {
    reply.bulk(name);
    reply.integer(number as i64);
}

fn write_shard_member(config: &Config, member: &Member, reply: &mut Reply) {
    let peer = member.peer();
    let ports = [("port", false), ("tls-port", true)]
        .map(|(name, is_tls)| (name, port_for(config, &peer, is_tls)));
    let ports = ports.into_iter().filter(|(_, port)| *port != 0);
    reply.map(6 + ports.clone().count() + usize::from(!peer.hostname.is_empty()));
    text_field("id", peer.id.as_str(), reply);
    ports.for_each(|(name, port)| number_field(name, port.into(), reply));
    text_field("ip", &peer.ip, reply);
    text_field("endpoint", endpoint(config, &peer), reply);
    if !peer.hostname.is_empty() {
        text_field("hostname", &peer.hostname, reply);
    }
    text_field("role", if member.is_master() { "master" } else { "replica" }, reply);
    number_field("replication-offset", member.offset, reply);
    text_field("health", health(member), reply);
}

const MYID: Command = Command {
    name: "cluster|myid",
    summary: "Returns this node's id.",
    run: |cx, _, reply| {
        reply.bulk(with_node(cx, |node| node.me().id).as_bytes());
        Ok(())
    },
    ..REPORT
};

const MYSHARDID: Command = Command {
    name: "cluster|myshardid",
    summary: "Returns the id that this node shares with its master or replicas.",
    run: |cx, _, reply| {
        reply.bulk(with_node(cx, |node| node.me().shard).as_bytes());
        Ok(())
    },
    ..REPORT
};

const LINKS: Command = Command {
    name: "cluster|links",
    summary: "Returns the bus's connections to and from other nodes.",
    run: links,
    ..REPORT
};

fn links(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let state = Cluster::of(cx).control().lock();
    let known = state.node.links().filter_map(|(id, link)| Some((id, link, link.peer?)));
    let mut known: Vec<_> = known.collect();
    known.sort_by_key(|(_, link, peer)| (*peer, link.is_inbound()));
    reply.array(known.len());
    for (id, link, peer) in known {
        let unsent = state.unsent.get(&id).map_or(0, |&bytes| bytes as u64);
        reply.map(6);
        text_field("direction", if link.is_inbound() { "from" } else { "to" }, reply);
        text_field("node", peer.as_str(), reply);
        number_field("create-time", link.created_ms, reply);
        text_field("events", if unsent > 0 { "rw" } else { "r" }, reply);
        number_field("send-buffer-allocated", unsent, reply);
        number_field("send-buffer-used", unsent, reply);
    }
    Ok(())
}
