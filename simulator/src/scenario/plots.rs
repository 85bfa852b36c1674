//! Openings that lead a group to the brink of a loss, where one rule is all that prevents it.
//!
//! Some losses need five or six faults in the right order, which chance takes millions of runs to
//! find. A plot names those faults. The seed still chooses the times and the cast, and leaves a move
//! out now and then.

use Move::{
    Claim, Cut, Echo, Follow, Heal, LoseDisk, NeedReplica, Read, Reseat, Restart, SlowDisk, Wait,
    Wipe, Write,
};
use Part::{A, B, C, D, E, M, R, X};

use super::guarded::Run;
use crate::history::Ending;
use crate::server::{Order, TIMEOUT_MS};
use crate::world::NodeId;

/// Seeds that differ by this have the same shape and the same plot.
pub const PLOT_PERIOD: u64 = 256;
/// Runs of this many seeds, which have all shapes, share a plot.
const SEEDS_PER_PLOT: u64 = 8;

/// The master, its two replicas (which in a pair are one), the three voters and the two spare ones.
#[derive(Clone, Copy, Debug)]
enum Part {
    M,
    R,
    X,
    A,
    B,
    C,
    D,
    E,
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Cut(Part, &'static [Part]),
    Heal,
    /// For about this many tenths of the timeout.
    Wait(u64),
    Write(Part),
    Read(Part),
    Claim(Part),
    Follow(Part, Part),
    SlowDisk(Part),
    Restart(Part),
    LoseDisk(Part),
    /// A voter restarts without its file.
    Wipe(Part),
    /// A voter gets an old request once more.
    Echo(Part),
    /// D and E take the seats of A and B.
    Reseat,
    /// All servers get `min-replicas-to-write 1`.
    NeedReplica,
}

const ALL_BUT_M: &[Part] = &[R, X, A, B, C, D, E];

#[rustfmt::skip]
const PLOTS: [&[Move]; 13] = [
    // A master that is cut off goes on reading, and then meets its successor.
    &[Cut(M, ALL_BUT_M), Claim(R), Wait(2), Follow(X, R), Write(R), Wait(4), Read(M), Wait(18),
      Write(R), Wait(2), Read(M), Wait(1), Heal, Cut(M, &[X, A, B, C, D, E]), Restart(R), Follow(R, M), Wait(10)],
    // It drops a replica with too few voters, while the others promote that.
    &[Cut(M, &[R, B, C]), Cut(R, &[A]), Write(M), Wait(15), Claim(R), Wait(25)],
    // It drops a replica, and one of the voters that know it forgets, or is told otherwise.
    &[Cut(M, &[R, C]), Cut(X, &[C]), Write(M), Wait(15), Cut(M, ALL_BUT_M), Cut(R, &[A]), Wipe(B), Claim(R), Wait(25)],
    &[Cut(M, &[R, C]), Cut(X, &[C]), Write(M), Wait(15), Cut(M, ALL_BUT_M), Cut(R, &[A]), Echo(B), Claim(R), Wait(25)],
    // It drops a replica between that one's promises and its first roster.
    &[Cut(M, &[R]), Write(M), SlowDisk(R), Wait(6), Claim(R), Wait(1), Restart(A), Restart(B), Restart(C), Wait(40)],
    // The old voters are with the replica, and the new ones with the master.
    &[Cut(M, &[A, B]), Reseat, Wait(25), Cut(R, &[M, C, D, E]), Write(M), Wait(15), Claim(R), Wait(25)],
    // A claim reads a change of voters that the old ones have missed, and a second claim reads them.
    &[Cut(M, &[A, B]), Reseat, Wait(25), Cut(M, ALL_BUT_M), Cut(X, &[A, B]), SlowDisk(R), Claim(R), Wait(1),
      Cut(R, &[A, B]), Wait(45), Write(R), Wait(35), Heal, Cut(M, &[R, X, C, D, E]), Cut(R, &[A, B]),
      Cut(X, &[A, B]), Restart(M), Wait(10)],
    // A replica is half added, and claims after a write that it has missed.
    &[Cut(M, &[R]), Wait(15), Write(M), Wait(1), Heal, Cut(M, &[B, C]), Wait(65), Cut(M, &[R]), Write(M), Wait(2),
      Claim(R), Wait(25)],
    // Two claims differ on whether it was added.
    &[Cut(M, &[X]), Wait(15), Heal, Cut(M, &[B, C]), Wait(65), Cut(X, &[M, R]), Follow(M, R), Wait(1), Heal,
      Cut(X, &[M, R]), Cut(A, &[M, R]), Claim(R), Wait(4), Write(R), Wait(1), Claim(X), Wait(25)],
    // The voters lose their files while a master does not know of its successor.
    &[Cut(M, ALL_BUT_M), Claim(R), Wait(25), Write(R), Wait(5), Heal, Cut(R, &[M, A, B, C, D, E]),
      Cut(X, &[M]), Wipe(A), Wipe(B), Wipe(C), Restart(M), Wait(40)],
    // A replica that has stopped answering claims as soon as it is dropped.
    &[Cut(M, &[R]), Write(M), Wait(14), Claim(R), Wait(25)],
    // A replica gets its promises, and is lost for good.
    &[Cut(M, &[R]), SlowDisk(R), Claim(R), Wait(1), LoseDisk(R), Wait(20)],
    // A master that is cut off closes a writer's connection, and is asked for the key while its lease lasts.
    &[NeedReplica, Wait(2), Cut(M, ALL_BUT_M), Write(M), Wait(13), Read(M), Claim(R), Wait(25)],
];

impl Run {
    /// Plays the seed's plot, on a group whose replicas are all members. Returns false if it has none.
    pub(super) fn play_plot(&mut self, seed: u64) -> bool {
        let Some(plot) = PLOTS.get((seed % PLOT_PERIOD / SEEDS_PER_PLOT) as usize) else {
            return false;
        };
        let voters = self.scenario.site.voters();
        let mut cast = vec![0, 1, voters.start - 1];
        self.scenario.rng.shuffle(&mut cast[1..]);
        self.scenario.rng.shuffle(&mut self.seats);
        cast.extend(self.seats.iter().copied().chain(voters.skip(self.seats.len())));
        self.scenario.pause(TIMEOUT_MS / 4..TIMEOUT_MS / 2);
        for &next in *plot {
            if self.scenario.rng.u8(..40) > 0 {
                log::info!("{next:?}, with the cast {cast:?}");
                self.play(next, |part| cast[part as usize]);
            }
        }
        true
    }

    fn play(&mut self, next: Move, node: impl Fn(Part) -> NodeId) {
        let site = &mut self.scenario.site;
        match next {
            Cut(one, others) => {
                site.world.borrow_mut().separate(node(one), others.iter().map(|&it| node(it)));
            }
            Heal => site.world.borrow_mut().heal(),
            Wait(tenths) => {
                let usual_ms = tenths * TIMEOUT_MS / 10;
                self.scenario.pause(usual_ms * 9 / 10..usual_ms * 12 / 10);
            }
            Write(server) => site.send_to(node(server), true),
            Read(server) => site.send_to(node(server), false),
            Claim(server) => site.servers[node(server)].order(Order::Claim),
            Follow(server, master) if node(server) == node(master) => {}
            Follow(server, master) => {
                site.servers[node(server)].order(Order::ReplicaOf(Some(node(master))));
            }
            SlowDisk(server) => site.servers[node(server)].set_slow_disk(true),
            Restart(part) => {
                match site.servers.get_mut(node(part)) {
                    Some(server) => server.crash_after(0, Ending::Kill),
                    None => site.crash_voter(node(part)),
                }
                self.restart(node(part));
            }
            LoseDisk(server) => {
                site.servers[node(server)].crash_after(0, Ending::LostDisk);
                self.has_lost_data = true;
            }
            Wipe(voter) => {
                self.wipe_voters([node(voter)]);
                self.restart(node(voter));
            }
            Echo(voter) => site.echo(node(voter)),
            NeedReplica => {
                site.servers.iter_mut().for_each(|it| it.order(Order::SetMinReplicas(1)))
            }
            Reseat => {
                self.seats = [C, D, E].map(node).into();
                self.announce_voters(1);
            }
        }
    }

    fn restart(&mut self, node: NodeId) {
        self.scenario.site.world.borrow_mut().restart(node);
        self.scenario.site.run_for(0);
        self.announce_voters(1);
    }
}
