//! Single decisions of a keeper, which the simulator meets only by chance.

use super::{Keeper, LogState, Mode, Restored, Site};
use crate::roster::{Greeting, GroupId};

const GROUP: GroupId = GroupId(1);

fn keeper(restored: Restored) -> Keeper {
    let mut keeper = Keeper::new(1);
    keeper.set_site(Site { mode: Mode::Auto, timeout_ms: 1000, ..Site::default() });
    keeper.handle_log(LogState::Whole);
    keeper.restore(restored);
    keeper.handle_loaded();
    keeper
}

/// Those that are guarded and have no write to lose: an emptied node, and one that no roster names.
fn free_to_follow() -> [Keeper; 2] {
    let emptied = keeper(Restored { is_marked: true, ..Restored::default() });
    let mut unnamed = keeper(Restored::default());
    unnamed.join(GROUP);
    [emptied, unnamed]
}

#[test]
fn nobody_follows_a_server_that_has_yet_to_read_its_identity() {
    let greeting = Keeper::new(2).greeting();
    for mut keeper in free_to_follow() {
        assert!(keeper.accept_master(greeting).is_err());
    }
}

#[test]
fn a_node_stays_guarded_until_it_has_the_data_of_a_master_in_no_group() {
    let greeting = Greeting::default();
    for mut keeper in free_to_follow() {
        assert_eq!(keeper.accept_master(greeting), Ok(false));
        assert!(keeper.is_guarded() && keeper.may_sync_with(greeting));
        keeper.handle_synced(greeting);
        assert!(!keeper.is_guarded());
    }
}

#[test]
fn a_node_that_follows_a_replica_stays_guarded() {
    for group in [None, Some(GROUP), Some(GroupId(2))] {
        let greeting = Greeting { group, is_relay: true, ..Greeting::default() };
        for mut keeper in free_to_follow() {
            assert_eq!(keeper.accept_master(greeting), Ok(false));
            keeper.handle_synced(greeting);
            assert!(keeper.is_guarded() && !keeper.greeting().is_undecided);
        }
    }
}
