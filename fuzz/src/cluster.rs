//! The cluster bus, `nodes.conf`, and a foreign master's notices of its moves.

use std::iter;

use pinion_cluster::migration::foreign::Notice;
use pinion_cluster::node::wire::{self, Body, Message, ProofStep, Publication, RosterKind};
use pinion_cluster::node::{Action, Address, Node, NodeId, Passwords, Ranges, Settings, SlotSet};
use pinion_cluster::roster::Voter;

const START_MS: u64 = 1_700_000_000_000;
const NODE_TIMEOUT_MS: u64 = 1000;

fn restore(text: &str) -> Option<Node> {
    let settings = Settings {
        announced: Address { ip: String::new(), port: 1, other_port: 0, bus_port: 2 },
        uses_tls: false,
        hostname: "host".into(),
        nodename: "name".into(),
        node_timeout_ms: NODE_TIMEOUT_MS,
        ping_interval_ms: NODE_TIMEOUT_MS / 2,
        manual_failover_timeout_ms: 5000,
        blacklist_ms: 60_000,
        max_data_age_ms: None,
        require_full_coverage: true,
        no_failover: false,
        allow_replica_migration: true,
        migration_barrier: 1,
    };
    let mut node = Node::restore(text, settings, 1, START_MS).ok()?;
    node.set_voter(Voter::new(node.me().id.as_str(), 1));
    node.data_loaded(&Ranges::default());
    Some(node)
}

/// One of three masters or, as number 3, the first one's replica.
fn member(myself: usize) -> Node {
    let id = |index: usize| index.to_string().repeat(40);
    let line = |index: usize| {
        let flag = if index == myself { "myself," } else { "" };
        let rest = match ["0-99", "100-199", "200-16383"].get(index) {
            Some(slots) => format!("master - 0 0 {} connected {slots}", index + 1),
            None => format!("slave {} 0 0 1 connected", id(0)),
        };
        format!("{} 127.0.0.{}:1@2 {flag}{rest}\n", id(index), index + 1)
    };
    restore(&(0..4).map(line).collect::<String>()).expect("the file is valid")
}

/// Lets time pass. What the node saves must load, and what it sends must be readable.
fn advance(node: &mut Node, step: u64) -> Vec<Message> {
    node.set_time(START_MS + step * NODE_TIMEOUT_MS / 2);
    node.tick();
    node.poll_duties();
    node.poll_ledger(false);
    let (text, revision) = node.snapshot();
    assert!(restore(&text).is_some(), "this does not load:\n{text}");
    node.saved(revision);
    let sent = iter::from_fn(|| node.poll_action()).filter_map(|action| match action {
        Action::Send(_, message) => Some(encode(&message)),
        _ => None,
    });
    sent.map(|frame| Message::decode(&frame).expect("a node's message is valid")).collect()
}

fn encode(message: &Message) -> Vec<u8> {
    let mut frame = Vec::new();
    message.encode(&mut frame);
    frame
}

/// The input is a run of messages, which a master, a replica and a master with a password all get.
pub fn bus(mut input: &[u8]) {
    let messages = iter::from_fn(|| {
        let len = wire::frame_len(input).ok()??;
        Message::decode(input.split_off(..len)?).ok()
    });
    let messages: Vec<_> = messages.collect();
    if messages.is_empty() {
        return;
    }
    let mut guarded = member(0);
    guarded.set_passwords(Passwords {
        are_required: true,
        hashes: vec![[1; 32]],
        nonce_seed: [2; 32],
    });
    for mut node in [member(0), member(3), guarded] {
        for (message, step) in messages.iter().zip(1..) {
            let link = node.accept("127.0.0.2".into(), "127.0.0.1".into());
            node.receive(link, message);
            advance(&mut node, step);
        }
        advance(&mut node, 12);
    }
}

/// Each kind of message, from each member, after a heartbeat.
pub fn messages() -> Vec<Vec<u8>> {
    let other = NodeId::parse(&[b'0'; 40]).expect("it is hexadecimal");
    let bodies = [
        Body::Fail(other),
        Body::Publish(Publication { is_sharded: true, channel: "c".into(), payload: "p".into() }),
        Body::VoteRequest { is_forced: true },
        Body::Vote,
        Body::Update { owner: other, config_epoch: 9, slots: Ranges::one(150) },
        Body::PauseRequest,
        Body::Proof(ProofStep::Challenge([3; 32])),
        Body::Proof(ProofStep::Proof(vec![[4; 32]; 2])),
        Body::Proof(ProofStep::Verdict { is_accepted: true }),
        Body::LedgerSaved(1),
        Body::TakeOver,
        Body::CannotTakeOver,
        Body::Roster(RosterKind::Hello, String::new()),
        Body::Roster(RosterKind::Request, format!("{other} ")),
    ];
    let from = |index| {
        let node = &mut member(index);
        let heartbeat = (1..5).flat_map(|step| advance(node, step)).next().expect("a node pings");
        bodies.clone().map(|body| {
            let message = Message { header: heartbeat.header.clone(), body };
            [encode(&heartbeat), encode(&message)].concat()
        })
    };
    (0..4).flat_map(from).collect()
}

pub fn nodes_file(input: &[u8]) {
    // Any input is also tried as a ledger, by a master and by its replica.
    for mut node in [member(0), member(3)] {
        node.restore_ledger([input]);
        node.show_ledger(Some(input));
        advance(&mut node, 1);
    }
    let Some(mut node) = restore(&String::from_utf8_lossy(input)) else { return };
    (1..5).for_each(|step| _ = advance(&mut node, step));
}

/// The input is what follows CLUSTER SYNCSLOTS, a word to a line. Each word is also a snapshot's field.
pub fn notice(input: &[u8]) {
    let words: Vec<_> = input.split(|&byte| byte == b'\n').collect();
    let in_snapshot = |field| words.iter().map(move |word| Notice::from_snapshot(field, word));
    let notices = in_snapshot(b"cluster-asm-task").chain(in_snapshot(b"slot-import"));
    for notice in notices.chain([Notice::from_command(&words)]) {
        if let Ok(Some(Notice::ImportBegan { slots, .. } | Notice::Leaving(slots))) = notice {
            assert_eq!(SlotSet::from(&slots).iter().count(), slots.len());
        }
    }
}

pub fn notices() -> Vec<Vec<u8>> {
    let notices = [
        "CONF\nASM-TASK\nn:a:b:import:connecting:0-9 20-20",
        "CONF\nASM-TASK\nn:a:b:migrate:completed:16383-16383",
        "ESTABLISH\nSOURCE\na\nNAME\nn\nSLOTSRANGE\n0\n9",
        "FINISH\nSTATE\nFAILED\nNAME\nn 0-9",
    ];
    notices.map(Vec::from).into()
}
