//! Batches do not show: each command sees the time and the memory that one thread would have seen.

use std::collections::BTreeSet;
use std::time::Duration;

use pinion_tests::odd_host::{on_odd_host, set_clock_ahead};
use pinion_tests::{Connection, Server, Setup, Value, wait_until};

const OUT_OF_MEMORY: &str = "-OOM command not allowed when used memory > 'maxmemory'.";
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn at_each_thread_count(test: impl Fn(Setup)) {
    [1, 4].map(Setup::pinion).into_iter().for_each(test);
}

fn texts(replies: Vec<Value>) -> Vec<String> {
    replies.iter().map(Value::to_string).collect()
}

#[test]
fn a_limiter_that_names_its_members_by_time_admits_its_limit() {
    const LIMITER: &str = r#"EVAL "if redis.call('zcard', KEYS[1]) >= 10 then return 0 end local t = redis.call('time') redis.call('zadd', KEYS[1], t[1], t[1] .. '.' .. t[2]) return 1" 1 calls"#;
    at_each_thread_count(|setup| {
        let server = setup.start();
        let replies = server.connect().pipeline([LIMITER; 1000]);
        assert_eq!(replies.iter().filter_map(Value::as_integer).sum::<i64>(), 10);
    });
}

#[test]
fn time_rises_in_a_pipeline_and_stands_still_in_a_transaction() {
    at_each_thread_count(|setup| {
        let server = setup.start();
        let client = &mut server.connect();
        assert_eq!(BTreeSet::from_iter(texts(client.pipeline(["TIME"; 500]))).len(), 500);
        let replies = client.pipeline(["MULTI", "TIME", "SET a 1", "SET b 1", "TIME", "EXEC"]);
        let inner = replies[5].as_items().unwrap();
        assert_eq!(inner[0], inner[3]);
    });
}

#[test]
fn the_time_of_a_slow_command_passes_for_those_behind_it() {
    at_each_thread_count(|setup| {
        let server = setup.set("enable-debug-command", "yes").start();
        let requests = ["SET old 1 PX 20", "DEBUG SLEEP 0.05", "GET old", "SET new 1 PX 100000"];
        let client = &mut server.connect();
        let replies = client.pipeline(["TIME"].into_iter().chain(requests));
        assert_eq!(replies[3].to_string(), "nil");
        let number = |it: &Value| it.to_string().trim_matches('"').parse::<i64>().unwrap();
        let time = replies[0].as_items().unwrap();
        let started_ms = number(&time[0]) * 1000 + number(&time[1]) / 1000;
        assert!(client.integer("PEXPIRETIME new") >= started_ms + 50 + 100_000);
    });
}

fn jump_and_return(server: &Server, while_ahead: impl FnOnce()) {
    let seconds = || server.connect().text(r#"EVAL "return redis.call('time')[1]" 0"#);
    let before: u64 = seconds().parse().unwrap();
    set_clock_ahead(server, YEAR);
    assert!(seconds().parse::<u64>().unwrap() >= before + YEAR.as_secs());
    while_ahead();
    set_clock_ahead(server, Duration::ZERO);
}

#[test]
fn time_follows_a_clock_that_jumps_ahead_and_is_corrected() {
    at_each_thread_count(|setup| {
        let server = on_odd_host(setup).start();
        let (client, mut token) = (&mut server.connect(), 0);
        jump_and_return(&server, || {
            token = client.integer("LOCK.ACQUIRE fenced one 1000");
            client.check("LOCK.RELEASE fenced one", "1");
        });
        client.check("SET lock x PX 200", "+OK");
        client.wait_for_reply("GET lock", "nil");
        client.check("BLPOP nothing 0.05", "nil[]");
        assert!(client.integer("LOCK.ACQUIRE fenced two 1000") > token);
    });
}

#[test]
fn timeouts_ignore_the_wall_clock() {
    let server = on_odd_host(Setup::pinion(1)).set("timeout", 1000).start();
    let (idle, client) = (&mut server.connect(), &mut server.connect());
    idle.check("PING", "+PONG");
    jump_and_return(&server, || {
        // This outlasts the second after which idle clients are looked for.
        client.check("BLPOP nothing 1.1", "nil[]");
        client.check("CLIENT PAUSE 1100 WRITE", "+OK");
    });
    idle.check("SET after pause", "+OK");
}

fn fill_past_limit(client: &mut Connection) {
    client.run("CONFIG SET maxmemory 0");
    let limit_bytes = client.info_number("used_memory") + (8 << 20);
    client.call_words(&["SET", "big", &"x".repeat(40 << 20)]);
    client.run(&format!("CONFIG SET maxmemory {limit_bytes}"));
    client.check("SET small 1", OUT_OF_MEMORY);
}

#[test]
fn a_write_gets_the_memory_that_the_request_before_it_freed() {
    let script = r#"EVAL "return redis.call('set', 'small', 1)" 0"#;
    let transaction = ["MULTI", "SET small 1", "EXEC"];
    at_each_thread_count(|setup| {
        let server = setup.set("appendonly", "no").start();
        let client = &mut server.connect();
        for write in [&["SET small 1"][..], &[script], &transaction] {
            fill_past_limit(client);
            let replies = texts(client.pipeline([&["DEL big"], write].concat()));
            assert!(replies.last().unwrap().contains("+OK"), "{replies:?}");
        }
    });
}

#[test]
fn a_write_is_refused_once_the_requests_before_it_have_taken_the_memory() {
    at_each_thread_count(|setup| {
        let server = setup.set("maxmemory", "64mb").start();
        let requests = (0..40).map(|number| format!("SETRANGE {{k}}{number} 20000000 x"));
        let replies = texts(server.connect().pipeline(requests));
        let taken = replies.iter().take_while(|reply| *reply != OUT_OF_MEMORY).count();
        assert!((1..=4).contains(&taken), "{taken} were taken");
        assert!(replies[taken..].iter().all(|reply| reply == OUT_OF_MEMORY));
    });
}

#[test]
fn watch_and_reset_work_while_a_script_is_busy() {
    at_each_thread_count(|setup| {
        let server = setup.set("busy-reply-threshold", 10).start();
        let [runner, touched, untouched, reset, other] = &mut [(); 5].map(|()| server.connect());
        reset.run("WATCH a");
        reset.run("SUBSCRIBE news");
        runner.send(r#"EVAL "while true do end" 0"#);
        wait_until("a script is busy", || other.call("GET k").as_error().is_some());
        touched.check("WATCH a", "+OK");
        for request in ["WATCH a", "UNWATCH", "WATCH b"] {
            untouched.check(request, "+OK");
        }
        reset.check("RESET", "+RESET");
        other.check("SCRIPT KILL", "+OK");
        runner.receive();
        other.wait_for_reply("SET a 1", "+OK");
        other.check("PUBLISH news hello", "0");
        for (client, reply) in [(touched, "nil[]"), (untouched, "[+PONG]"), (reset, "[+PONG]")] {
            assert_eq!(client.pipeline(["MULTI", "PING", "EXEC"])[2].to_string(), reply);
        }
    });
}

/// While a value is being freed, it is not known until a write runs whether there is room for it.
#[test]
fn a_write_of_several_keys_is_refused_although_something_is_being_freed() {
    at_each_thread_count(|setup| {
        let server = setup.set("appendonly", "no").start();
        let client = &mut server.connect();
        let fill = "EVAL \"for n = 1, 20000 do redis.call('sadd', ARGV[1], 'm' .. n) end\" 0";
        client.pipeline(["first", "second"].map(|key| format!("{fill} {key}")));
        let replies = client.pipeline([
            "MULTI",
            "UNLINK first",
            "CONFIG SET maxmemory 1",
            "EXEC",
            "MSET a 1 b 2 c 3",
            "CONFIG SET maxmemory 0",
            "MULTI",
            "UNLINK second",
            "CONFIG SET maxmemory 1",
            "EXEC",
            "MULTI",
            "SET a 1",
            "SET b 2",
            "SET c 3",
            "EXEC",
        ]);
        assert_eq!(replies[4].to_string(), OUT_OF_MEMORY);
        assert!(replies[14].to_string().starts_with("-EXECABORT"), "{replies:?}");
        client.check("DBSIZE", "0");
    });
}
