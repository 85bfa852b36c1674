//! Scripts on a running server: atomicity across shards, and busy scripts.

use std::thread;

use pinion_tests::{Connection, Setup, wait_until};

#[track_caller]
fn assert_starts(reply: impl ToString, start: &str) {
    let reply = reply.to_string();
    assert!(reply.starts_with(start), "{reply} does not start with {start}");
}

fn wait_until_busy(client: &mut Connection) {
    wait_until("a script is busy", || client.call("GET k").to_string().starts_with("-BUSY "));
}

fn eval(client: &mut Connection, script: &str, keys: &[&str], arguments: &[&str]) -> String {
    let count = keys.len().to_string();
    client.call_words(&[&["EVAL", script, &count], keys, arguments].concat()).to_string()
}

#[test]
fn confined_and_other_scripts_see_each_other_whole() {
    const ACCOUNTS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    const CONFINED: &str = "local from = tonumber(redis.call('get', KEYS[1]) or 0)
        redis.call('set', KEYS[1], from - 1)
        redis.call('incr', KEYS[2])";
    const UNDECLARED: &str = "redis.call('decr', ARGV[1]) redis.call('incr', ARGV[2])";
    const TOTAL: &str = "local total = 0
        for _, name in ipairs(ARGV) do total = total + (redis.call('get', name) or 0) end
        return total";
    let server = Setup::pinion(4).start();
    thread::scope(|scope| {
        for step in 1..=4 {
            let mut client = server.connect();
            scope.spawn(move || {
                for turn in 0..200 {
                    let pair = [ACCOUNTS[turn % 6], ACCOUNTS[(turn + step) % 6]];
                    let reply = match turn % 5 {
                        0 => eval(&mut client, UNDECLARED, &[], &pair),
                        _ => eval(&mut client, CONFINED, &pair, &[]),
                    };
                    assert_eq!(reply, "nil");
                    assert_eq!(eval(&mut client, TOTAL, &[], &ACCOUNTS), "0");
                }
            });
        }
    });
}

#[test]
fn a_runaway_script_is_killed() {
    for threads in [1, 4] {
        let server = Setup::pinion(threads).set("busy-reply-threshold", 10).start();
        let (mut runner, mut other) = (server.connect(), server.connect());
        runner.send(r#"EVAL "while true do pcall(function() while true do end end) end" 0"#);
        wait_until_busy(&mut other);
        assert_starts(other.call("FUNCTION KILL"), "-BUSY ");
        other.check("SCRIPT KILL", "+OK");
        assert_starts(runner.receive(), "-ERR Script killed by user");
        other.wait_for_reply("GET k", "nil");
        assert_starts(other.call("SCRIPT KILL"), "-NOTBUSY ");
    }
}

#[test]
fn a_runaway_function_is_described_and_killed() {
    for threads in [1, 4] {
        let server = Setup::pinion(threads).set("busy-reply-threshold", 10).start();
        let (mut runner, mut other) = (server.connect(), server.connect());
        let library =
            "#!lua name=a\nredis.register_function('spin', function() while 1 do end end)";
        runner.call_words(&["FUNCTION", "LOAD", library]);
        runner.send("FCALL spin 0");
        wait_until_busy(&mut other);
        assert_starts(other.call("FUNCTION STATS"), r#"["running_script", ["name", "spin", "#);
        other.check("FUNCTION KILL", "+OK");
        assert_starts(runner.receive(), "-ERR Script killed by user");
        other.wait_for_reply("GET k", "nil");
    }
}

#[test]
fn only_a_shutdown_stops_a_script_that_has_written() {
    for threads in [1, 4] {
        let mut server = Setup::pinion(threads).set("busy-reply-threshold", 10).start();
        let (mut runner, mut other) = (server.connect(), server.connect());
        runner.send(r#"EVAL "redis.call('set', 'k', 1) while true do end" 0"#);
        wait_until_busy(&mut other);
        assert_starts(other.call("SCRIPT KILL"), "-UNKILLABLE ");
        other.send("SHUTDOWN NOSAVE");
        assert!(server.wait_for_exit().success());
    }
}

#[test]
fn a_blocked_client_is_served_after_the_script() {
    const PUSH_TWICE: &str =
        "redis.call('rpush', KEYS[1], 1) return redis.call('rpush', KEYS[1], 2)";
    let server = Setup::pinion(4).start();
    let (mut runner, mut waiter) = (server.connect(), server.connect());
    for queue in ["q1", "q2", "q3", "q4"] {
        waiter.send(&format!("BLMOVE {queue} done LEFT LEFT 0"));
        runner.wait_for_info("blocked_clients", 1);
        assert_eq!(eval(&mut runner, PUSH_TWICE, &[queue], &[]), "2");
        waiter.check_next(r#""1""#);
        runner.check(&format!("LRANGE {queue} 0 -1"), r#"["2"]"#);
    }
}

/// The cores would go on planning by the old ones.
#[test]
fn a_script_cannot_change_the_routes() {
    let server = Setup::pinion(2).set("cluster-enabled", "yes").start();
    let client = &mut server.connect();
    for arguments in ["'addslots', 1", "'bumpepoch'", "'saveconfig'"] {
        let reply =
            client.call_words(&["EVAL", &format!("redis.call('cluster', {arguments})"), "0"]);
        assert_starts(reply, "-ERR This Redis command is not allowed from script");
    }
    client.check("CLUSTER SLOTS", "[]");
}
