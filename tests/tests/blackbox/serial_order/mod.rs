//! Whatever concurrent connections observe, one thread could have produced.

mod checker;
mod model;

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use pinion_tests::{Connection, Seed, Setup, env_or};

use checker::Operation;
use model::{Command, KEYS, Key, Reply, Text, VALUE_STEP};

const CONNECTIONS: usize = 6;
/// Each round is checked alone, which bounds the search.
const OPERATIONS_PER_ROUND: usize = 200;
/// Short pipelines race most often; long ones are handed to other cores.
const LONGEST_PIPELINES: [usize; 4] = [2, 4, 12, 100];

const SPREAD: &str = "CONFIG SET io-threads-always-active yes";
const GATHER: &str = "CONFIG SET io-threads-always-active no";

struct Generator {
    rng: Rng,
    values_made: u64,
}

impl Generator {
    fn key(&mut self) -> Key {
        self.rng.usize(..KEYS.len())
    }

    fn keys(&mut self, most: usize) -> Vec<Key> {
        (0..self.rng.usize(2..=most)).map(|_| self.key()).collect()
    }

    fn value(&mut self) -> Text {
        self.values_made += 1;
        (self.values_made * VALUE_STEP).to_string().into()
    }

    /// Loans make shards wait for each other, which hides races, so some rounds go without.
    fn plain_command(&mut self, loans: bool) -> Command {
        match self.rng.u8(..if loans { 20 } else { 18 }) {
            0..4 => Command::Get(self.key()),
            4..9 => Command::MGet(self.keys(KEYS.len())),
            9..12 => Command::Set(self.key(), self.value()),
            12..15 => Command::MSet(self.keys(3).into_iter().map(|k| (k, self.value())).collect()),
            15 => Command::Incr(self.key()),
            16 => Command::Append(self.key(), format!("_{}", self.value()).into()),
            17 => Command::Del(self.keys(2)),
            _ => Command::Rename(self.key(), self.key()),
        }
    }

    fn command(&mut self, loans: bool) -> Command {
        if self.rng.u8(..10) > 0 {
            return self.plain_command(loans);
        }
        Command::Transaction((0..self.rng.u8(2..5)).map(|_| self.plain_command(loans)).collect())
    }

    /// The pipelines of each connection.
    fn round(&mut self) -> Vec<Vec<Vec<Command>>> {
        let longest = self.rng.choice(LONGEST_PIPELINES).unwrap();
        let loans = self.rng.bool();
        let mut pipeline =
            || (0..self.rng.usize(1..=longest)).map(|_| self.command(loans)).collect();
        let count = 2 * OPERATIONS_PER_ROUND / (longest + 1);
        (0..CONNECTIONS).map(|_| (0..count).map(|_| pipeline()).collect()).collect()
    }
}

/// Times are counted from `epoch`. The requests are made ready first, to keep the server busy.
fn play(
    connection: &mut Connection,
    pipelines: Vec<Vec<Command>>,
    start: &Barrier,
    epoch: Instant,
) -> Vec<Operation> {
    let inline = |command: &Command| command.to_string().replace("; ", "\r\n") + "\r\n";
    let requests: Vec<String> = pipelines.iter().map(|p| p.iter().map(inline).collect()).collect();
    let mut operations = Vec::new();
    start.wait();
    for (pipeline, requests) in pipelines.into_iter().zip(requests) {
        let sent = epoch.elapsed();
        connection.send_bytes(requests);
        for command in pipeline {
            for _ in 1..command.request_count() {
                assert!(matches!(connection.receive().as_str(), Some("OK" | "QUEUED")));
            }
            let reply = Reply::new(&connection.receive());
            operations.push(Operation { command, reply, sent, received: epoch.elapsed() });
        }
    }
    operations
}

/// `each_round` gives a request to send as each round starts.
fn check_serial_order(threads: usize, each_round: impl Fn(usize) -> &'static str) {
    let seed = Seed::from_env();
    let mut generator = Generator { rng: seed.rng(), values_made: 0 };
    let server = Setup::pinion(threads).start();
    let mut connections: Vec<_> = (0..CONNECTIONS).map(|_| server.connect()).collect();
    for round in 0..env_or("PINION_ROUNDS", 40) {
        connections[0].run(&Command::Del((0..KEYS.len()).collect()).to_string());
        connections[0].run(each_round(round));
        let (start, epoch) = (&Barrier::new(CONNECTIONS), Instant::now());
        let history: Vec<_> = thread::scope(|scope| {
            let clients: Vec<_> = (connections.iter_mut().zip(generator.round()))
                .map(|(client, pipelines)| {
                    scope.spawn(move || play(client, pipelines, start, epoch))
                })
                .collect();
            clients.into_iter().map(|client| client.join().unwrap()).collect()
        });
        if let Err(explanation) = checker::check(&history) {
            panic!("round {round}: {explanation}");
        }
    }
}

#[test]
fn on_one_thread() {
    check_serial_order(1, |_| "PING");
}

#[test]
fn on_two_threads() {
    check_serial_order(2, |_| SPREAD);
}

#[test]
fn on_eight_threads() {
    check_serial_order(8, |_| SPREAD);
}

#[test]
fn while_connections_move_between_threads() {
    check_serial_order(4, |round| [SPREAD, GATHER][round % 2]);
}
