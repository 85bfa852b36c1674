//! `pinion warm`.

use std::collections::BTreeSet;
use std::fs;

use pinion_tests::{Server, Setup, Tool};

use super::url;

fn warm(server: &Server, contents: impl AsRef<[u8]>, options: &[&str]) -> Tool {
    let path = server.dir().join("rows");
    fs::write(&path, contents).unwrap();
    Tool::new(["warm", "--ttl", "1h", "-s", &url(server)]).arg(path).args(options)
}

#[test]
fn files_are_read_however_they_were_saved() {
    let server = Setup::pinion(2).start();
    let text = "\u{feff}key\tvalue\r\n1\tZoë\r\n2\ta, b\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&[u8], &[&str]); 11] = [
        ("[Export]\nkey;value\n1;Zoë\n2;a, b\n".as_bytes(), &[]),
        ("\u{feff}key;value\r\n1;Zoë\r\n\u{feff}key;value\r\n2;a, b\r\n".as_bytes(), &[]),
        (
            "# Users\n{\"key\":1,\"value\":\"Zoë\"}\n\u{feff}{\"key\":2,\"value\":\"a, b\"}"
                .as_bytes(),
            &[],
        ),
        ("key; value\n1; Zoë\n2; a, b\n".as_bytes(), &[]),
        ("key,value\n1,Zoë\n2,\"a, b\"".as_bytes(), &[]),
        (
            "\u{feff}sep=;\r\nUsers;;\r\n\r\n Value ;KEY;\r\nZoë;1;\r\n;;\r\na, b; 2 ;\r\n"
                .as_bytes(),
            &[],
        ),
        ("id|name\r1|Zoë\rid|name\r2|a, b\r".as_bytes(), &["--key", "id", "--value", "name"]),
        (&utf16, &[]),
        (b"key;value\n1;Zo\xeb\n2;a, b\n", &["--encoding", "windows-1252"]),
        (b"{\"key\":1,\"value\":\"Zo\\u00eb\"}\r\n\r\n{\"value\":\"a, b\",\"key\":\"2\"}", &[]),
        ("\u{feff}{\"key\":1,\"value\":\"Zoë\"}\n{\"key\":2,\"value\":\"a, b\"}\n".as_bytes(), &[]),
    ];
    let mut client = server.connect();
    for (contents, options) in files {
        assert_eq!(warm(&server, contents, options).run(), "2 keys written, 0 already there\n");
        assert_eq!([client.text("GETDEL 1"), client.text("GETDEL 2")], ["Zoë", "a, b"]);
    }
    warm(&server, r#"{"key":"n","value":[12345678901234567890.10]}"#, &[]).run();
    assert_eq!(client.text("GET n"), "[12345678901234567890.10]");
    warm(&server, "key,city\n1,Bern\n", &["--whole-row", "--prefix", "user:"]).run();
    assert_eq!(client.text("GET user:1"), r#"{"city":"Bern","key":"1"}"#);
    warm(&server, "key\nalone\n", &["--whole-row"]).run();
    assert_eq!(client.text("GET alone"), r#"{"key":"alone"}"#);
}

#[test]
fn bad_rows_are_reported_with_their_lines_and_the_rest_is_loaded() {
    let server = Setup::pinion(1).start();
    let files: [(&[u8], &[u64]); 4] = [
        (b"key,value\nk1,\"5 inch\nk2,b\nk3,\"c\"\nk4,d\n", &[2]),
        (b"key\tvalue\nk1\t\"5 inch\nk2\tb\nk3\t6\"\nk5\td\n", &[2]),
        (
            b"key,value\r\n\r\nshort\r\na,\"two\r\nlines\"\r\nb,\"1\n\",2\r\n,empty\r\nc,\xff\r\nd,\"open\r\ne,5",
            &[3, 6, 8, 9, 10],
        ),
        (b"{\"key\":\"a\"}\n\n{broken\n{\"key\":\"b\",\"value\":1}\n{\"key\":[],\"value\":1}", &[1, 3, 5]),
    ];
    for (contents, expected) in files {
        let output = warm(&server, contents, &[]).failure();
        let line = |text: &str| text.split_once("rows:")?.1.split(':').next()?.parse().ok();
        assert_eq!(output.lines().filter_map(line).collect::<Vec<u64>>(), expected, "{output}");
        assert!(output.contains("1 keys written"), "{output}");
    }
    assert!(warm(&server, "id,name\n1,Ada\n", &[]).failure().contains("--key"));
    assert!(warm(&server, "[\n{\"key\": 1}\n]", &[]).failure().contains("JSON array"));
    assert!(warm(&server, "k\0e\0y\0\n\0", &[]).failure().contains("UTF-16"));
}

#[test]
fn lifetimes_are_spread_and_newer_values_are_kept() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    let rows: String = (0..1_200).map(|key| format!("{key},old\n")).collect();
    client.check("SET 0 new", "+OK");
    let output = warm(&server, format!("key,value\n{rows}"), &["--jitter", "50"]).run();
    assert_eq!(output, "1199 keys written, 1 already there\n");
    client.check("GET 0", r#""new""#);
    let ttls = client.pipeline((1..1_200).map(|key| format!("TTL {key}")));
    let ttls: BTreeSet<_> = ttls.iter().map(|ttl| ttl.as_integer().unwrap()).collect();
    assert!(ttls.len() > 500 && ttls.iter().all(|ttl| (1_700..=3_600).contains(ttl)));
    warm(&server, "key,value\n0,old", &["--replace"]).run();
    client.check("GET 0", r#""old""#);
}

#[test]
fn the_hottest_keys_are_copied_into_a_cluster() {
    let source =
        Setup::pinion(2).set("maxmemory-policy", "allkeys-lfu").set("lfu-log-factor", 0).start();
    let mut client = source.connect();
    client.pipeline((0..97).map(|key| format!("SET cold:{key} v")));
    client.pipeline(["HSET a field v", "SET b v EX 1000", "BF.ADD c item"]);
    client.pipeline(["TOUCH a b c"; 20]);

    let nodes = [1; 2].map(|threads| Setup::pinion(threads).set("cluster-enabled", "yes").start());
    let [mut low, mut high] = nodes.each_ref().map(Server::connect);
    low.check("CLUSTER ADDSLOTSRANGE 0 8191", "+OK");
    high.check("CLUSTER ADDSLOTSRANGE 8192 16383", "+OK");
    low.check(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[1].port()), "+OK");
    low.wait_for_reply("EXISTS b", "0");
    high.wait_for_reply("EXISTS a", "0");

    let copy =
        || Tool::new(["warm", "--hottest", "3", "--from", &url(&source), "-s", &url(&nodes[0])]);
    assert_eq!(copy().run(), "3 keys written, 0 already there\n");
    assert_eq!(copy().run(), "0 keys written, 3 already there\n");
    high.check("HGET a field", r#""v""#);
    high.check("TTL a", "-1");
    assert!((800..=1_000).contains(&low.integer("TTL b")));
    low.check("BF.EXISTS c item", "1");
}

#[test]
fn a_refused_key_is_named_and_the_others_are_copied() {
    let (source, target) = (Setup::pinion(1).start(), Setup::pinion(1).start());
    source.connect().check("MSET a1 v b v a2 v", "+OK");
    target.connect().check("ACL SETUSER default resetkeys ~a*", "+OK");
    let copy =
        Tool::new(["warm", "--hottest", "100", "--from", &url(&source), "-s", &url(&target)]);
    let output = copy.failure();
    assert!(
        output.contains("refused \"b\": NOPERM") && output.contains("2 keys written"),
        "{output}"
    );
}

#[test]
fn keys_follow_a_slot_that_is_moving() {
    let source = Setup::pinion(1).start();
    source.connect().check("MSET a 1 {b}old 2 {b}new 3", "+OK");
    let nodes = [1; 2].map(|threads| Setup::pinion(threads).set("cluster-enabled", "yes").start());
    let [mut owner, mut importer] = nodes.each_ref().map(Server::connect);
    owner.run("CLUSTER ADDSLOTSRANGE 0 16383");
    owner.run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[1].port()));
    importer.wait_for_reply("GET b", &format!("-MOVED 3300 127.0.0.1:{}", nodes[0].port()));
    owner.wait_for_reply("SET {b}old 0", "+OK");
    importer.run(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", owner.text("CLUSTER MYID")));
    let id = importer.text("CLUSTER MYID");
    owner.wait_for_reply(&format!("CLUSTER SETSLOT 3300 MIGRATING {id}"), "+OK");

    let copy = ["warm", "--hottest", "100", "--from", &url(&source), "-s", &url(&nodes[1])];
    assert_eq!(Tool::new(copy).run(), "2 keys written, 1 already there\n");
    owner.check("GET a", r#""1""#);
    importer.check("ASKING", "+OK");
    importer.check("GET {b}new", r#""3""#);
}
