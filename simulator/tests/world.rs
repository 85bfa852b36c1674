//! The simulated network's and clocks' own promises.

use pinion_simulator::for_each_seed;
use pinion_simulator::world::{Event, World};

fn drain(world: &mut World<u32>) -> Vec<(usize, Event<u32>)> {
    let until_ms = world.time_ms() + 10_000;
    std::iter::from_fn(|| world.next(until_ms)).collect()
}

#[test]
fn a_link_keeps_its_order_across_a_partition() {
    for_each_seed(20, |seed| {
        let mut world = World::new(seed, 2);
        world.max_delay_ms = 100;
        let link = world.connect(0, 1);
        drain(&mut world);
        world.isolate(1);
        (0..50).for_each(|number| world.send(link, number));
        assert!(drain(&mut world).is_empty());
        world.heal();
        world.crash(0);
        let events = drain(&mut world);
        assert!(
            (0..50).all(|n| matches!(events[n as usize], (1, Event::Message(_, got)) if got == n))
        );
        assert!(matches!(events[50..], [(1, Event::Closed(_))]));
    });
}

#[test]
fn a_timer_follows_the_clock_of_its_node() {
    for_each_seed(20, |seed| {
        let mut world = World::new(seed, 1);
        drain(&mut world);
        let due_ms = world.clock_ms(0) + 5000;
        world.wake_at(0, due_ms - 1000);
        world.wake_at(0, due_ms);
        assert!(matches!(world.next(u64::MAX), Some((0, Event::Timer))));
        assert!((due_ms..=due_ms + 1).contains(&world.clock_ms(0)));
    });
}
