//! Bus messages and `nodes.conf`, whole and damaged.

use pinion_cluster::node::wire::{
    self, Beat, Body, Gossip, Header, Heartbeat, Liveness, Malformed, Message, ProofStep,
    Publication,
};
use pinion_cluster::node::{Address, FileError, Node, NodeId, Ranges};
use pinion_simulator::bus::IP;
use pinion_simulator::for_each_seed;

use crate::cluster::{Cluster, TIMEOUT_MS, settings};

fn messages(sender: NodeId, other: NodeId) -> Vec<Message> {
    let address = Address { ip: "::1".into(), port: 1, other_port: 3, bus_port: 2 };
    let header = Header {
        sender,
        address: address.clone(),
        master: Some(other),
        current_epoch: 9,
        config_epoch: 8,
        offset: 7,
        slots: [0..=0, 9..=700, 16_383..=16_383].into_iter().collect(),
        no_failover: true,
        is_down: true,
        is_paused: true,
        is_pinion: true,
        is_stopping: true,
        is_unsettled: true,
        tenure: wire::Tenure { term: 6, is_in_office: true, members: 2, is_outsider: true },
    };
    let liveness = Liveness::Suspected;
    let gossip = Gossip {
        id: other,
        address,
        ping_sent_s: 5,
        pong_received_s: 4,
        is_replica: true,
        liveness,
    };
    let heartbeat = Heartbeat {
        gossip: vec![gossip],
        reads_extensions: true,
        hostname: "8-bytes.".into(),
        nodename: "a_name".into(),
        shard: Some(other),
        forgotten: vec![(other, 60)],
    };
    let publication =
        |is_sharded| Publication { is_sharded, channel: vec![0], payload: Vec::new() };
    let bodies = [
        Body::Heartbeat(Beat::Meet, heartbeat),
        Body::Heartbeat(Beat::Pong, Heartbeat { reads_extensions: true, ..Heartbeat::default() }),
        Body::Fail(other),
        Body::Publish(publication(false)),
        Body::Publish(publication(true)),
        Body::VoteRequest { is_forced: true },
        Body::Vote,
        Body::Update { owner: other, config_epoch: 11, slots: Ranges::one(3) },
        Body::PauseRequest,
        Body::Proof(ProofStep::Challenge([7; 32])),
        Body::Proof(ProofStep::Proof(Vec::new())),
        Body::Proof(ProofStep::Verdict { is_accepted: true }),
        Body::LedgerSaved(12),
        Body::TakeOver,
        Body::CannotTakeOver,
        Body::Other(9),
    ];
    bodies.map(|body| Message { header: header.clone(), body }).into()
}

fn examples() -> Vec<Message> {
    let rng = &mut fastrand::Rng::with_seed(0);
    messages(NodeId::random(rng), NodeId::random(rng))
}

fn encoded(message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes);
    bytes
}

fn with_true_length(mut bytes: Vec<u8>) -> Vec<u8> {
    let length = bytes.len() as u32;
    bytes[4..8].copy_from_slice(&length.to_be_bytes());
    bytes
}

#[test]
fn a_message_reads_back_only_at_its_own_length() {
    for message in examples() {
        let bytes = encoded(&message);
        assert_eq!(Message::decode(&bytes).as_ref(), Ok(&message));
        for length in (14..bytes.len()).rev().take(300) {
            let cut = with_true_length(bytes[..length].to_vec());
            assert_eq!(Message::decode(&cut), Err(Malformed::Length));
        }
        let padded = Message::decode(&with_true_length([bytes, vec![0; 8]].concat()));
        assert_eq!(padded.is_ok(), message.body == Body::Other(9));
    }
}

#[test]
fn a_roster_s_message_is_a_module_s() {
    let body = Body::Roster(wire::RosterKind::Answer, "text".into());
    let message = Message { body, ..examples().remove(0) };
    let mut bytes = encoded(&message);
    assert_eq!(&bytes[2256..], b"pinion01\0\0\0\x04\x03text");
    assert_eq!(Message::decode(&bytes), Ok(message));
    bytes[2256] = b'x';
    assert_eq!(Message::decode(&bytes).unwrap().body, Body::Other(9));
}

#[test]
fn a_bad_start_is_refused_before_the_rest_arrives() {
    assert_eq!(wire::frame_len(b"RCm"), Ok(None));
    assert_eq!(wire::frame_len(b"P"), Err(Malformed::Signature));
    assert_eq!(wire::frame_len(b"RCmb\0\0\x10\0\0\x02\0\0\0\0"), Err(Malformed::Version(2)));
    assert_eq!(wire::frame_len(b"RCmb\x01\0\0\0\0\x01\0\0\0\0"), Err(Malformed::Length));
    assert_eq!(wire::frame_len(b"RCmb\x01\0\0\0\0\x01\0\0\0\x04"), Ok(Some(1 << 24)));
}

#[test]
fn an_unknown_extension_is_skipped() {
    let message = &examples()[1];
    let mut bytes = [&encoded(message)[..], b"\0\0\0\x10\0\x04\0\0a secret"].concat();
    bytes[2215] = 1;
    assert_eq!(Message::decode(&with_true_length(bytes)).as_ref(), Ok(message));
}

/// What still decodes may say anything, also in a member's name.
#[test]
fn no_message_breaks_a_node_or_its_file() {
    let cluster = Cluster::running(0, 3, 6);
    for_each_seed(100, |seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let restore = |text: &str| Node::restore(text, settings(0, TIMEOUT_MS), seed, 1).unwrap();
        let mut node = restore(&cluster.hosts[rng.usize(..6)].node().snapshot().0);
        for step in 1..40 {
            let (sender, other) = (cluster.id(rng.usize(..6)), cluster.id(rng.usize(..6)));
            let mut message = rng.choice(messages(sender, other)).unwrap();
            message.header.master.take_if(|_| rng.bool());
            message.header.config_epoch = rng.choice([0, 2, step, u64::MAX]).unwrap();
            let mut bytes = encoded(&message);
            for _ in 0..rng.u8(..3) {
                let at = if rng.bool() { rng.usize(..90) } else { rng.usize(2120..bytes.len()) };
                bytes[at] = rng.u8(..);
            }
            if let Ok(message) = Message::decode(&bytes) {
                let known = rng.choice(node.links().map(|(link, _)| link).collect::<Vec<_>>());
                let link = known.filter(|_| rng.bool());
                let link = link.unwrap_or_else(|| node.accept(IP.into(), IP.into()));
                node.receive(link, &message);
            }
            node.set_time(step * 200);
            node.tick();
            node.saved(u64::MAX);
        }
        assert_eq!(restore(&node.snapshot().0).me().id, node.me().id);
    });
}

fn expand(text: &str) -> String {
    ["A", "B", "C", "D"].iter().fold(text.into(), |text: String, name| {
        text.replace(&format!("${name}"), &name.to_lowercase().repeat(NodeId::LEN))
    })
}

fn restore(text: &str) -> Result<Node, FileError> {
    Node::restore(&expand(text), settings(7000, TIMEOUT_MS), 0, 1)
}

#[test]
fn a_file_reads_back_as_it_was() {
    let text = "\
$A ::1:8000@7000,,tls-port=0,shard-id=$D myself,master - 0 0 5 connected 0-9 11 [3->-$C] [12-<-$C]
$B 10.0.0.2:7001@17001,b.example,nodename=bee,tls-port=0,shard-id=$D slave,nofailover $A 0 0 5 disconnected
$C :0@0,,tls-port=0,shard-id=$C master,fail,noaddr - 0 0 2 disconnected 12-16383
vars currentEpoch 6 lastVoteEpoch 4
";
    assert_eq!(restore(text).unwrap().snapshot().0, expand(text));
}

#[test]
fn a_damaged_file_is_refused() {
    const ME: &str = "$A :1@2 myself,master - 0 0 0 connected";
    for (text, problem) in [
        ("$A :1@2 master - 0 0 0 connected".into(), "no node has the flag `myself`"),
        (format!("{ME}\n$B :1@2 master -"), "line 2 has too few fields"),
        (format!("{ME} 16384"), "line 1 has an invalid slot"),
        (format!("{ME} 9-3"), "line 1 has an invalid slot"),
        (format!("{ME}\nvars currentEpoch -1"), "line 2 has an invalid epoch"),
        (
            format!("{ME}\n$A :1@2 master - 0 0 0 connected"),
            "line 2 has a node that is listed twice",
        ),
        (format!("{ME} 1-5\n$B :1@2 master - 0 0 0 connected 5"), "it gives slot 5 to two nodes"),
        (format!("{ME} [1-<-$B]"), "it refers to node $B, which it does not describe"),
    ] {
        assert_eq!(restore(&text).err().map(|error| error.to_string()), Some(expand(problem)));
    }
}
