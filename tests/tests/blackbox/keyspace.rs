//! SCAN and expiry over keys on every shard.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use pinion_tests::{Connection, Setup, wait_until};

/// Enough for a shard's tables to split several times.
const CHURN_KEYS: usize = 60_000;
const CHURN_STEP: usize = 1000;
const LASTING_KEYS: usize = 2000;

fn names(prefix: &str, numbers: Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(move |number| format!("{prefix}:{number}"))
}

fn insert(client: &mut Connection, names: impl Iterator<Item = String>) {
    client.run(&names.fold("MSET".to_owned(), |request, name| request + " " + &name + " 1"));
}

/// Runs a whole SCAN, calling `change` with the number of each page, and returns how many it took.
fn scan_while(client: &mut Connection, mut change: impl FnMut(&mut Connection, usize)) -> usize {
    let mut missing: HashSet<_> = names("lasting", 0..LASTING_KEYS).collect();
    let (mut cursor, mut pages) = ("0".to_owned(), 0);
    while pages == 0 || cursor != "0" {
        let reply = client.run(&format!("SCAN {cursor} COUNT 20"));
        let [next, page] = reply.as_items().unwrap() else { panic!("{reply}") };
        for key in page.as_items().unwrap() {
            missing.remove(key.as_str().unwrap());
        }
        cursor = next.as_str().unwrap().to_owned();
        change(client, pages);
        pages += 1;
    }
    assert!(missing.is_empty(), "SCAN missed {missing:?}");
    pages
}

#[test]
fn scan_returns_every_lasting_key_while_tables_grow_and_shrink() {
    let steps = CHURN_KEYS / CHURN_STEP;
    let churn = |step: usize| names("churn", step * CHURN_STEP..(step + 1) * CHURN_STEP);
    for threads in [1, 4] {
        let server = Setup::pinion(threads).start();
        let mut client = server.connect();
        insert(&mut client, names("lasting", 0..LASTING_KEYS));
        let pages = scan_while(&mut client, |client, page| {
            if page < steps {
                insert(client, churn(page));
            }
        });
        assert!(pages >= steps, "the scan ended before the tables had grown");
        scan_while(&mut client, |client, page| {
            if page < steps {
                client.run(&format!("DEL {}", churn(page).collect::<Vec<_>>().join(" ")));
            }
        });
        client.check("DBSIZE", &LASTING_KEYS.to_string());
    }
}

#[test]
fn keys_expire_without_being_read() {
    const EXPIRING: usize = 2000;
    for threads in [1, 4] {
        let server = Setup::pinion(threads).start();
        let mut client = server.connect();
        for database in [0, 9] {
            client.run(&format!("SELECT {database}"));
            client.pipeline(["SET plain 1", "SET distant 1 EX 10000"]);
            client.pipeline(names("brief", 0..EXPIRING).map(|key| format!("SET {key} 1 PX 50")));
        }
        client.wait_for_info("expired_keys", 2 * EXPIRING);
        client.check("DBSIZE", "2");
    }
}

#[test]
fn an_idle_server_expires_keys_and_says_so() {
    let server = Setup::pinion(4).set("notify-keyspace-events", "Ex").start();
    let mut subscriber = server.connect();
    subscriber.run("SUBSCRIBE __keyevent@0__:expired");
    server.connect().run("SET a 1 PX 50");
    subscriber.check_next(r#"["message", "__keyevent@0__:expired", "a"]"#);
}

#[test]
fn keys_with_one_deadline_vanish_together_on_every_shard() {
    let server = Setup::pinion(4).start();
    let mut client = server.connect();
    for _ in 0..20 {
        let deadline = client.pipeline(["SET a 1 PX 20", "PEXPIRETIME a"]).remove(1);
        let deadline = deadline.as_integer().unwrap().max(1);
        client.pipeline(["b", "c", "d"].map(|key| format!("SET {key} 1 PXAT {deadline}")));
        wait_until("the keys expire", || {
            let counts = client.pipeline(["EXISTS a b c d"; 200]);
            assert!(counts.iter().all(|count| matches!(count.as_integer(), Some(0 | 4))));
            counts[0].as_integer() == Some(0)
        });
    }
}

/// Compiles the locale `mixed` into `directory`. It has the order `a A b B`.
fn compile_locale(directory: &Path) {
    let bytes: String = (0..128).map(|code| format!("<U{code:04X}> \\x{code:02x}\n")).collect();
    let charmap = format!("<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{bytes}END CHARMAP\n");
    let order = "<U0061>\n<U0041>\n<U0062>\n<U0042>\nUNDEFINED";
    let source = format!("LC_COLLATE\norder_start forward\n{order}\norder_end\nEND LC_COLLATE\n");
    fs::write(directory.join("charmap"), charmap).unwrap();
    fs::write(directory.join("source"), source).unwrap();
    // It complains of the categories that are left out, so its status says nothing.
    let arguments = ["-c", "-f", "./charmap", "-i", "./source", "./mixed"];
    let output = Command::new("localedef").args(arguments).current_dir(directory).output().unwrap();
    assert!(directory.join("mixed/LC_COLLATE").exists(), "{output:?}");
}

#[test]
fn sort_alpha_follows_the_locale_unless_it_stores() {
    const MIXED: &str = r#"["a", "A", "b", "B"]"#;
    const BYTES: &str = r#"["A", "B", "a", "b"]"#;
    let locales = tempfile::tempdir().unwrap();
    compile_locale(locales.path());
    let path = locales.path().to_owned();
    let setup = Setup::pinion(2).adjust(move |command| {
        command.env("LOCPATH", &path).env("LC_COLLATE", "mixed").env_remove("LC_ALL");
    });
    let server = setup.start();
    let client = &mut server.connect();
    client.check("RPUSH list B a b A", "4");
    client.check("SORT list ALPHA", MIXED);
    client.check("SORT list ALPHA STORE stored", "4");
    client.check("LRANGE stored 0 -1", BYTES);
    for (locale, order) in [("C", BYTES), ("mixed", MIXED), ("missing", BYTES)] {
        client.check(&format!("CONFIG SET locale-collate {locale}"), "+OK");
        client.check("SORT list ALPHA", order);
    }
}
