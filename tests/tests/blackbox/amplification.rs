//! Small requests that ask for a lot of memory are refused, and the server lives on.

use pinion_tests::{Connection, Setup};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

const NO_MEMORY: &str = "-OOM the system cannot provide the memory for this command";
const SCRIPT_LIMIT: &str = "-ERR Script exceeded the memory limit for scripts";
const PICKS: [&str; 3] = ["SRANDMEMBER s", "HRANDFIELD h", "ZRANDMEMBER z"];

fn store_large_members(client: &mut Connection) {
    let member = "m".repeat(1 << 20);
    client.call_words(&["SADD", "s", &member]);
    client.call_words(&["HSET", "h", &member, "1"]);
    client.call_words(&["ZADD", "z", "1", &member]);
}

#[test]
fn past_the_stated_limits() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    store_large_members(&mut client);
    for command in PICKS {
        client.check(&format!("{command} -16777217"), "-ERR value is out of range");
    }
    client.check("ZRANDMEMBER z -16777216", "-ERR value is out of range");
    client.check(
        "SETRANGE k 536870912 x",
        "-ERR string exceeds maximum allowed size (proto-max-bulk-len)",
    );
    client.check("SETBIT k 4294967296 1", "-ERR bit offset is not an integer or out of range");
    client.check(
        "BF.RESERVE k 1e-9 1000000000",
        "-ERR could not create filter: the filter would exceed 2 GiB",
    );
    client.run("SETRANGE k 20000 x");
    client.check(
        "LCS k k",
        "-ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
    );
    client.check(r#"EVAL "return string.rep('x', 2^31)" 0"#, SCRIPT_LIMIT);
    client.check(r#"EVAL "return string.rep('', 2^62)" 0"#, r#""""#);
}

#[test]
fn past_what_the_system_gives() {
    const ROOM_BYTES: u64 = 96 << 20;
    for resource in [Resource::As, Resource::Data] {
        let mut server = Setup::pinion(2).set("save", "").start();
        let mut client = server.connect();
        store_large_members(&mut client);

        let id = server.process().id();
        let status = server.process().inspect().status().unwrap();
        let used_kib = if resource == Resource::As { status.vmsize } else { status.vmdata };
        let limit = (used_kib.unwrap() << 10) + ROOM_BYTES;
        let limit = Rlimit { current: Some(limit), ..getrlimit(resource) };
        prlimit(Pid::from_raw(id as i32), resource, limit).unwrap();

        for request in [
            "SETRANGE k 500000000 x",
            "SETBIT k 4000000000 1",
            "BITFIELD k SET u8 4000000000 1",
            "BF.RESERVE k 0.001 1000000000",
        ] {
            client.check(request, NO_MEMORY);
        }
        PICKS.iter().for_each(|command| client.check(&format!("{command} -200"), NO_MEMORY));
        let wide = "local s, t = string.rep('x', 2^20), {} for i = 1, 900 do t[i] = s end";
        for script in [
            "return string.rep('x', 2^29)".into(),
            "local s = 'x' while true do s = s .. s end".into(),
            format!("{wide} for i = 1, 900 do t[i] = i .. s end"),
            format!("{wide} return t"),
            format!("{wide} return #cmsgpack.pack(t)"),
            format!("{wide} return #struct.pack(string.rep('s', #t), unpack(t))"),
        ] {
            let reply = client.call_words(&["EVAL", &script, "0"]).to_string();
            assert!(reply.starts_with(SCRIPT_LIMIT), "{script}: {reply}");
        }
        client.check("EXISTS k", "0");
        client.check(r#"EVAL "return redis.call('SETRANGE', 'k', 9, 'x')" 0"#, "10");
    }
}
