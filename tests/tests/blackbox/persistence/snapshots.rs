//! A snapshot holds the data as it was when it began, whatever happens while it is written.

use std::fs;

use pinion_tests::{Connection, Seed, Server, Setup};

use super::{await_rewrite, fill};

const KEYS: usize = 1500;

fn filled_server() -> Server {
    let server = Setup::pinion(4).start();
    let client = &mut server.connect();
    let members: String = (0..600).map(|index| format!(" {index} member:{index}")).collect();
    for db in [1, 0] {
        client.run(&format!("SELECT {db}"));
        fill(client, KEYS, &db.to_string());
        for command in ["RPUSH list", "SADD set", "HSET hash", "ZADD zset", "XADD stream 1-1"] {
            client.run(&format!("{command}{members}"));
        }
    }
    server
}

fn random_write(rng: &mut fastrand::Rng) -> String {
    let [a, b] = [0; 2].map(|_| rng.usize(..KEYS * 2));
    match rng.u8(..12) {
        0 => format!("MSET key:{a} new key:{b} new"),
        1 => format!("DEL key:{a} key:{b}"),
        2 => format!("RENAME key:{a} key:{b}"),
        3 => format!("APPEND key:{a} more"),
        4 => format!("EXPIRE key:{a} 100000"),
        5 => format!("MOVE key:{a} {}", b % 3),
        6 => format!("SELECT {}", a % 2),
        7 => "LMOVE list list LEFT RIGHT".into(),
        8 => "SPOP set".into(),
        9 => format!("HSET hash {a} new"),
        10 => format!("ZINCRBY zset 1 member:{a}"),
        _ => "XADD stream MAXLEN 5 * f v".into(),
    }
}

/// Sends `start` and then many writes in one pipeline, so that they overtake the snapshot.
fn disturb(client: &mut Connection, start: &str, upheavals: &[&str], rng: &mut fastrand::Rng) {
    client.run("CONFIG SET rdb-key-save-delay 100000");
    let mut requests = vec![start.to_owned()];
    for &upheaval in upheavals {
        requests.extend((0..300).map(|_| random_write(rng)).chain([upheaval.into()]));
    }
    assert!(client.pipeline(requests)[0].to_string().ends_with("started"));
    client.run("CONFIG SET rdb-key-save-delay 0");
}

#[test]
fn a_save_is_a_point_in_time() {
    let (seed, server) = (Seed::from_env(), filled_server());
    let (client, before) = (&mut server.connect(), server.dump());
    let upheavals = ["SWAPDB 0 1", "FLUSHDB", "SWAPDB 1 2", "SWAPDB 0 1", "FLUSHDB ASYNC", "PING"];
    disturb(client, "BGSAVE", &upheavals, &mut seed.rng());
    client.wait_for_info("rdb_bgsave_in_progress", 0);
    let file = fs::read(server.dir().join("dump.rdb")).unwrap();
    Setup::pinion(3).set("save", "").file("dump.rdb", file).start().dump().assert_same(&before);
}

#[test]
fn a_base_and_the_records_after_it_meet_exactly() {
    let (seed, mut server) = (Seed::from_env(), filled_server());
    let client = &mut server.connect();
    disturb(
        client,
        "BGREWRITEAOF",
        &["SWAPDB 0 1", "SWAPDB 1 2", "FLUSHDB", "FLUSHALL ASYNC", "PING"],
        &mut seed.rng(),
    );
    await_rewrite(client);
    let before = server.dump();
    server.kill();
    server.start(&Setup::pinion(3));
    server.dump().assert_same(&before);
}
