//! The proof of a password, message by message.

use std::iter;
use std::sync::Arc;

use pinion_cluster::node::wire::{Body, Message, ProofStep};
use pinion_cluster::node::{Action, Address, LinkId, Node, Passwords};
use pinion_simulator::bus::IP;
use pinion_simulator::for_each_seed;

use crate::cluster::{Cluster, TIMEOUT_MS, settings};

fn passwords(hashes: &[u8], seed: u8) -> Passwords {
    let hashes = hashes.iter().map(|&byte| [byte; 32]).collect();
    Passwords { are_required: true, hashes, nonce_seed: [seed; 32] }
}

fn node(index: u8, hashes: &[u8]) -> Node {
    let mut node = Node::new(settings(index.into(), TIMEOUT_MS), index.into(), 1);
    node.set_passwords(passwords(hashes, index));
    node
}

fn sent_by(node: &mut Node) -> Vec<(LinkId, Arc<Message>)> {
    node.saved(u64::MAX);
    let sends = iter::from_fn(|| node.poll_action()).filter_map(|action| match action {
        Action::Send(link, message) => Some((link, message)),
        _ => None,
    });
    sends.collect()
}

/// Has one node invite another, on that one link. Returns what it sent.
fn invite(dialler: &mut Node, acceptor: &mut Node) -> Vec<Arc<Message>> {
    dialler.saved(u64::MAX);
    dialler.meet(Address { ip: IP.into(), port: 9, other_port: 0, bus_port: 9 });
    let inbound = acceptor.accept(IP.into(), IP.into());
    let mut recording = Vec::new();
    while let sent @ [(outbound, _), ..] = &sent_by(dialler)[..] {
        for (_, message) in sent {
            acceptor.receive(inbound, message);
            recording.push(message.clone());
        }
        for (_, answer) in sent_by(acceptor).iter().filter(|(link, _)| *link == inbound) {
            dialler.receive(*outbound, answer);
        }
    }
    recording
}

fn has_company(node: &Node) -> bool {
    node.members().all().len() > 1
}

#[test]
fn one_password_in_common_is_needed_and_enough() {
    for (hashes, is_admitted) in [(&[3, 2][..], true), (&[3], false), (&[], false)] {
        let mut acceptor = node(0, &[1, 2]);
        invite(&mut node(1, hashes), &mut acceptor);
        assert_eq!(has_company(&acceptor), is_admitted, "{hashes:?}");
    }
}

#[test]
fn a_recorded_proof_works_on_no_other_link() {
    let mut acceptor = node(0, &[1]);
    let recording = invite(&mut node(1, &[1]), &mut acceptor);
    acceptor.reset(false, false).unwrap();
    // The second has the same id and link numbers, as after a restart.
    let mut restarted = node(0, &[1]);
    restarted.set_passwords(passwords(&[1], 77));
    for mut node in [acceptor, restarted] {
        let link = node.accept(IP.into(), IP.into());
        recording.iter().for_each(|message| _ = node.receive(link, message));
        assert!(!has_company(&node) && !node.believes(link));
    }
}

#[test]
fn whoever_connects_is_given_no_proof_and_cannot_give_the_verdict() {
    let meet = invite(&mut node(1, &[1]), &mut node(2, &[1])).swap_remove(0);
    let mut acceptor = node(0, &[1]);
    let link = acceptor.accept(IP.into(), IP.into());
    acceptor.receive(link, &meet);
    let challenge = sent_by(&mut acceptor).swap_remove(0).1.body.clone();
    assert!(matches!(challenge, Body::Proof(ProofStep::Challenge(_))));
    for body in [challenge, Body::Proof(ProofStep::Verdict { is_accepted: true })] {
        acceptor.receive(link, &Message { header: meet.header.clone(), body });
        acceptor.receive(link, &meet);
    }
    assert!(sent_by(&mut acceptor).is_empty() && !has_company(&acceptor));
}

#[test]
fn a_failover_works_at_every_stage_of_a_change_of_password() {
    for_each_seed(12, |seed| {
        let mut cluster = Cluster::running(seed, 3, 6);
        let give = |cluster: &mut Cluster, index: usize, hash| {
            cluster.order(index, |node| node.set_passwords(passwords(&[hash], index as u8)));
        };
        (0..6).for_each(|index| give(&mut cluster, index, 1));
        cluster.run(seed * 100);
        let changed = 1 + seed as usize % 6;
        (0..changed).for_each(|index| give(&mut cluster, index, 2));
        for index in 0..6 {
            cluster.order(index, |node| {
                let links: Vec<_> = node.links().map(|(link, _)| link).collect();
                links.into_iter().step_by(3).for_each(|link| node.close_link(link));
            });
        }
        cluster.world.crash(0);
        cluster.run_until(2 * TIMEOUT_MS, |cluster| cluster.hosts[3].takes_writes());
        (changed..6).for_each(|index| give(&mut cluster, index, 2));
        cluster.run_until(TIMEOUT_MS, |cluster| {
            cluster.live().all(|host| host.node().unproven_members() == Some(0))
        });
    });
}
