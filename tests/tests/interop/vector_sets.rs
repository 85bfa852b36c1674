//! Vector sets pass between Redis and Pinion, in snapshots and in the stream.

use pinion_tests::{Connection, Setup};

const DIMENSIONS: usize = 70;
/// Each key, with the words that come before and after a vector in its VADD.
const SETS: [(&str, &str, &str); 4] =
    [("q8", "", ""), ("f32", "", "NOQUANT"), ("bin", "", "BIN"), ("reduced", "REDUCE 20", "M 4")];

/// Adds a hundred elements to each set, and removes some of all that there have been.
fn write(client: &mut Connection, round: u32) {
    let rng = &mut fastrand::Rng::with_seed(round.into());
    for (key, before, after) in SETS {
        for name in round * 100..(round + 1) * 100 {
            let values: Vec<_> = (0..DIMENSIONS).map(|_| (rng.f32() - 0.5).to_string()).collect();
            let vector = format!("VALUES {DIMENSIONS} {}", values.join(" "));
            client.run(&format!("VADD {key} {before} {vector} {name} {after} EF 20"));
            client.run(&format!(r#"VSETATTR {key} {} '{{"n":{name}}}'"#, rng.u32(0..=name)));
            if name % 4 == 3 {
                client.run(&format!("VREM {key} {}", rng.u32(1..=name)));
            }
        }
    }
}

fn contents(client: &mut Connection, key: &str) -> Vec<String> {
    let names = client.run(&format!("VRANGE {key} - +"));
    let names = names.as_items().unwrap().iter().map(|name| name.as_str().unwrap());
    let requests = names.flat_map(|name| {
        ["VEMB # RAW", "VEMB #", "VGETATTR #"].map(|it| it.replace('#', &format!("{key} {name}")))
    });
    client.pipeline(requests).iter().map(ToString::to_string).collect()
}

#[test]
fn each_server_loads_the_others_graph_and_stores_the_same_vectors() {
    for (master, replica) in
        [(Setup::redis(), Setup::pinion(2)), (Setup::pinion(2), Setup::redis())]
    {
        let master = master.set("repl-diskless-sync-delay", 0).start();
        let replica = replica.start();
        let mut writer = master.connect();
        let mut reader = replica.connect();
        write(&mut writer, 0);
        reader.run(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
        reader.wait_for_info("master_link_status", "up");
        write(&mut writer, 1);
        writer.check("WAIT 1 0", "1");
        assert_eq!(writer.info_number("sync_full"), 1);

        for (key, ..) in SETS {
            assert_eq!(contents(&mut reader, key), contents(&mut writer, key), "{key}");
            reader.check(&format!("VSIM {key} ELE 0 COUNT 1 EF 50"), r#"["0"]"#);
            // The replica's graph now has links that each server made.
            let payload = reader.run(&format!("DUMP {key}"));
            let restore =
                [b"RESTORE", key.as_bytes(), b"0", payload.as_bytes().unwrap(), b"REPLACE"];
            assert_eq!(writer.call_words(&restore).to_string(), "+OK");
        }
    }
}
