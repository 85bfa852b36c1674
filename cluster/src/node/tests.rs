//! Orders of events that are too rare for random faults to be sure to meet them.

use super::wire::{Beat, Body, Message, Tenure};
use super::{Address, LedgerChange, Node, NodeId, Ranges, SLOT_COUNT, Settings, SlotOrder};
use crate::roster::Standing;

const TIMEOUT_MS: u64 = 1000;
/// The shard's first master, its replica, and a node of another shard.
const NODES: [usize; 3] = [0, 1, 2];

fn id(index: usize) -> NodeId {
    NodeId::parse((index + 1).to_string().repeat(40).as_bytes()).unwrap()
}

fn all_slots() -> Ranges {
    Ranges::of(0..=SLOT_COUNT as u16 - 1)
}

/// Node `me`, from a file in which node `master` has all slots and the other of the first two follows it.
fn start(me: usize, master: usize, epoch: u64) -> Node {
    let line = |n: usize| {
        let shard = id(if n == 2 { 2 } else { 0 });
        let myself = if n == me { "myself," } else { "" };
        let role = match n {
            2 => "master - 0 0 0 connected".into(),
            _ if n == master => format!("master - 0 0 {epoch} connected{}", all_slots()),
            _ => format!("slave {} 0 0 0 connected", id(master)),
        };
        format!("{} 10.0.0.1:700{n}@1700{n},,shard-id={shard} {myself}{role}\n", id(n))
    };
    let text = NODES.map(line).concat() + &format!("vars currentEpoch {epoch} lastVoteEpoch 0\n");
    let settings = Settings {
        announced: Address::default(),
        uses_tls: false,
        hostname: String::new(),
        nodename: String::new(),
        node_timeout_ms: TIMEOUT_MS,
        ping_interval_ms: TIMEOUT_MS / 2,
        manual_failover_timeout_ms: TIMEOUT_MS,
        blacklist_ms: TIMEOUT_MS,
        max_data_age_ms: None,
        require_full_coverage: true,
        no_failover: false,
        allow_replica_migration: true,
        migration_barrier: 1,
    };
    let mut node = Node::restore(&text, settings, 0, TIMEOUT_MS).unwrap();
    node.data_loaded(&node.me().slots.clone());
    node
}

fn stand(node: &mut Node, standing: Standing, term: u64) {
    let is_in_office = standing == Standing::On;
    node.take_standing(standing, Tenure { term, is_in_office, ..Tenure::default() });
    node.office.has_lease = is_in_office;
}

fn heartbeat(node: &mut Node) -> Message {
    let body = node.heartbeat(Beat::Pong);
    Message::clone(&node.message(body))
}

fn deliver(node: &mut Node, message: &Message) {
    let link = node.accept("10.0.0.1".into(), "10.0.0.1".into());
    assert!(node.receive(link, message));
}

#[test]
fn of_two_masters_that_give_way_to_each_other_either_can_take_the_slots() {
    let mut pair = [start(0, 0, 7), start(1, 1, 9)];
    stand(&mut pair[0], Standing::On, 2);
    let by_term = heartbeat(&mut pair[0]);
    // Both have lost their data, and their terms with it.
    pair.iter_mut().for_each(|node| stand(node, Standing::Claiming, 1));
    let by_epoch = heartbeat(&mut pair[1]);
    deliver(&mut pair[0], &by_epoch);
    deliver(&mut pair[1], &by_term);
    assert_eq!(pair.each_ref().map(|node| node.me().master()), [Some(id(1)), Some(id(0))]);

    let heartbeats = pair.each_mut().map(heartbeat);
    for (node, message) in pair.iter_mut().zip(heartbeats.iter().rev()) {
        deliver(node, message);
        assert!(node.election.is_some(), "it stands");
        node.promote(10);
        assert_eq!(node.me().slots, all_slots());
    }
}

#[test]
fn a_late_heartbeat_of_a_successor_starts_no_election() {
    let mut old = start(0, 0, 1);
    let mut successor = start(1, 0, 1);
    stand(&mut old, Standing::Deposed, 1);
    stand(&mut successor, Standing::Following, 1);
    let before_claim = heartbeat(&mut successor);
    stand(&mut successor, Standing::On, 2);
    let epoch = successor.next_epoch();
    let during_bid = heartbeat(&mut successor);
    successor.promote(epoch);
    for message in [heartbeat(&mut successor), before_claim, during_bid] {
        deliver(&mut old, &message);
        assert_eq!(old.me().master(), Some(id(1)));
        assert!(old.election.is_none() && old.my_leader().slots == all_slots());
    }
}

#[test]
fn a_master_outbids_the_epoch_of_a_predecessor_that_a_third_node_goes_by() {
    let mut old = start(0, 0, 7);
    let mut successor = start(1, 1, 4);
    let mut third = start(2, 1, 4);
    stand(&mut old, Standing::On, 1);
    // It has restarted, so it cannot outbid the claim when it hears it.
    stand(&mut successor, Standing::Claiming, 2);
    let claim = heartbeat(&mut old);
    deliver(&mut successor, &claim);
    deliver(&mut third, &claim);
    stand(&mut successor, Standing::On, 3);
    stand(&mut old, Standing::Deposed, 1);
    deliver(&mut old, &heartbeat(&mut successor));
    let following = heartbeat(&mut old);
    deliver(&mut successor, &following);
    deliver(&mut third, &following);
    deliver(&mut third, &heartbeat(&mut successor));
    assert_eq!(third.members[id(0)].slots, all_slots());

    let update = Body::Update { owner: id(0), config_epoch: 7, slots: all_slots() };
    deliver(&mut successor, &third.message(update));
    deliver(&mut third, &heartbeat(&mut successor));
    assert_eq!(third.members[id(1)].slots, all_slots());
}

#[test]
fn a_deposed_master_follows_a_successor_whose_term_and_epoch_it_shares() {
    let mut old = start(0, 0, 5);
    let mut successor = start(1, 1, 5);
    stand(&mut old, Standing::Deposed, 3);
    stand(&mut successor, Standing::On, 2);
    deliver(&mut old, &heartbeat(&mut successor));
    assert!(old.me().is_master());
    stand(&mut successor, Standing::On, 3);
    deliver(&mut old, &heartbeat(&mut successor));
    assert_eq!(old.me().master(), Some(id(1)));
}

#[test]
fn a_target_that_dies_between_saving_and_logging_the_end_of_an_import_keeps_the_keys() {
    let mut source = start(0, 0, 1);
    let mut target = start(2, 0, 1);
    target.set_slot(0, SlotOrder::Importing(id(0).as_bytes())).unwrap();
    let Some(LedgerChange::Write(logged, receipt)) = target.poll_ledger(false) else {
        panic!("a mark goes into the ledger");
    };
    target.ledger_settled(receipt, true);
    target.set_slot(0, SlotOrder::Node { owner: id(2).as_bytes(), has_keys: true }).unwrap();
    let (saved, _) = target.snapshot();

    for hears_source_while_loading in [false, true] {
        let mut target = Node::restore(&saved, target.settings.clone(), 0, TIMEOUT_MS).unwrap();
        if hears_source_while_loading {
            deliver(&mut target, &heartbeat(&mut source));
        }
        target.restore_ledger([logged.as_bytes()]);
        target.data_loaded(&Ranges::one(0));
        assert!(target.poll_chores().lost_slots.is_empty());
        assert_eq!(target.marks.imports_from(id(0)), Ranges::one(0));
        assert_eq!(target.members[id(0)].slots, all_slots());
    }
}
