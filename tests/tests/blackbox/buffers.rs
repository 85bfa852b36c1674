//! What clients' requests and replies take in memory, and who pays for it.

#![allow(unsafe_code)]

use std::net::Shutdown;
use std::os::unix::process::CommandExt;

use pinion_tests::{Connection, Server, Setup, wait_until};
use rustix::process::{Resource, Rlimit, setrlimit};

const MIB: usize = 1 << 20;

/// A cache that is two thirds full, with a string and a list of 1 MiB and a string of 10 kB.
fn cache(threads: usize) -> Server {
    let setup = Setup::pinion(threads).set("appendonly", "no").set("save", "");
    let server = setup.set("maxmemory", "128mb").set("maxmemory-policy", "allkeys-lru").start();
    let client = &mut server.connect();
    for number in 0..80 {
        client.call_words(&["SET", &format!("key{number}"), &"v".repeat(MIB)]);
    }
    client.call_words(&["SET", "medium", &"m".repeat(10_000)]);
    client.call_words(&[&["RPUSH", "list"][..], &[&*"e".repeat(1024); 1024]].concat());
    server
}

fn peak_bytes(server: &mut Server) -> usize {
    server.process().inspect().status().unwrap().vmhwm.unwrap() as usize * 1024
}

/// Writes give eviction its turn.
#[track_caller]
fn assert_nothing_evicted(server: &Server) {
    let client = &mut server.connect();
    (0..20).for_each(|_| client.check("SET probe 1", "+OK"));
    assert_eq!(client.info_number("evicted_keys"), 0);
}

fn send_repeated(client: &mut Connection, request: &str, count: usize) {
    client.send_bytes(format!("{request}\r\n").repeat(count));
}

#[test]
fn pipelined_reads_of_a_large_value_take_no_memory_of_its_size() {
    for threads in [1, 4] {
        let mut server = cache(threads);
        let (client, earlier_bytes) = (&mut server.connect(), peak_bytes(&mut server));
        send_repeated(client, "GET key0", 500);
        client.send(&format!("MGET{}", " key1".repeat(100)));
        (0..500).for_each(|_| assert_eq!(client.receive().as_bytes().unwrap().len(), MIB));
        assert_eq!(client.receive().as_items().unwrap().len(), 100);
        assert!(peak_bytes(&mut server) < earlier_bytes + 20 * MIB);
        assert_nothing_evicted(&server);
    }
}

#[test]
fn many_fast_writers_wait_in_the_kernel_and_the_data_stays() {
    for threads in [1, 4] {
        let server = cache(threads);
        let value = "v".repeat(100_000);
        let requests = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\n{value}\r\n").repeat(40);
        std::thread::scope(|scope| {
            for mut client in (0..100).map(|_| server.connect()) {
                let requests = &requests;
                scope.spawn(move || {
                    client.send_bytes(requests);
                    (0..40).for_each(|_| assert_eq!(client.receive().to_string(), "+OK"));
                });
            }
        });
        assert_nothing_evicted(&server);
    }
}

#[test]
fn a_reply_keeps_the_value_that_it_was_given() {
    let server = Setup::pinion(4).start();
    let client = &mut server.connect();
    let (old, element) = ("o".repeat(MIB), "e".repeat(100_000));
    client.call_words(&["SET", "k", &old]);
    client.call_words(&["RPUSH", "list", &element]);
    let requests = ["MULTI", "GET k", "LINDEX list 0", "GET k", "INCR k", "EXEC", "SETRANGE k 0 n"];
    let replies = client.pipeline(requests.into_iter().chain(["MGET k none k", "DEL k"]));
    let lengths = |index: usize| -> Vec<_> {
        let items = replies[index].as_items().unwrap().iter();
        items
            .map(|item| {
                item.as_bytes().filter(|_| item.as_error().is_none()).map(|it| (it[0], it.len()))
            })
            .collect()
    };
    assert_eq!(lengths(5), [Some((b'o', MIB)), Some((b'e', 100_000)), Some((b'o', MIB)), None]);
    assert_eq!(lengths(7), [Some((b'n', MIB)), None, Some((b'n', MIB))]);
}

#[test]
fn clients_that_do_not_read_wait_and_the_data_stays() {
    let mut server = cache(4);
    let earlier_bytes = peak_bytes(&mut server);
    let mut clients: Vec<_> = (0..20).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| send_repeated(client, "GET medium", 3000));
    for client in &mut clients {
        assert_nothing_evicted(&server);
        (0..3000).for_each(|_| assert_eq!(client.receive().as_bytes().unwrap().len(), 10_000));
    }
    assert!(peak_bytes(&mut server) < earlier_bytes + 64 * MIB);
}

#[test]
fn killed_clients_free_their_replies_at_once() {
    let server = cache(4);
    let admin = &mut server.connect();
    admin.run("CONFIG SET maxmemory 0");
    let earlier_bytes = admin.info_number("used_memory") as usize;
    let mut clients: Vec<_> = (0..5).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| send_repeated(client, "LRANGE list 0 -1", 30));
    wait_until("all have run", || admin.text("INFO commandstats").contains("lrange:calls=150,"));
    admin.check("CLIENT KILL TYPE normal", "5");
    // One reads what is left for it, and the others never do.
    let count = std::iter::from_fn(|| clients[0].try_receive().ok()).count();
    assert!(count < 30, "a killed client was sent its whole backlog");
    wait_until("it is freed", || {
        (admin.info_number("used_memory") as usize) < earlier_bytes + 16 * MIB
    });
    admin.run("CONFIG SET maxmemory 128mb");
    assert_nothing_evicted(&server);
}

#[test]
fn clients_that_quit_and_do_not_close_keep_no_descriptors() {
    let setup = Setup::pinion(2).adjust(|command| {
        let limit = Rlimit { current: Some(256), maximum: Some(256) };
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    });
    let mut server = setup.start();
    let writer = &mut server.connect();
    let quit = |_| {
        let mut client = server.connect();
        client.check("QUIT", "+OK");
        client.check_closed();
        client
    };
    let _open: Vec<_> = (0..240).map(quit).collect();
    assert!(server.process().inspect().fd_count().unwrap() < 64);
    // Each of these needs a new segment of the log.
    for _ in 0..4 {
        assert_eq!(writer.call_words(&["SET", "k", &"v".repeat(8 * MIB)]).to_string(), "+OK");
    }
}

#[test]
fn every_request_before_a_half_close_runs() {
    for reads in [true, false] {
        let server = Setup::pinion(4).start();
        let (client, observer) = (&mut server.connect(), &mut server.connect());
        client.call_words(&["SET", "value", &"v".repeat(100_000)]);
        send_repeated(client, "GET value\r\nINCR count", 2000);
        client.stream().shutdown(Shutdown::Write).unwrap();
        while reads && client.try_receive().is_ok() {}
        observer.wait_for_reply("GET count", "\"2000\"");
    }
}

#[test]
fn a_huge_write_is_in_memory_three_times_at_most() {
    const LEN: usize = 128 * MIB;
    let mut server = Setup::pinion(2).start();
    let (client, earlier_bytes) = (&mut server.connect(), peak_bytes(&mut server));
    client.client().send(&["PING"]);
    client.client().send(&["SET", "k", &"v".repeat(LEN), "EX", "1000"]);
    client.client().send(&["STRLEN", "k"]);
    ["+PONG", "+OK", &LEN.to_string()].into_iter().for_each(|reply| client.check_next(reply));
    let taken_bytes = peak_bytes(&mut server) - earlier_bytes;
    assert!(taken_bytes < LEN * 13 / 4, "{} MiB", taken_bytes / MIB);
    server.kill();
    server.start(&Setup::pinion(2));
    server.connect().check("STRLEN k", &LEN.to_string());
}

#[test]
fn a_huge_request_that_must_wait_runs_once() {
    let server = Setup::pinion(2).start();
    let (client, admin) = (&mut server.connect(), &mut server.connect());
    admin.run("CLIENT PAUSE 100000 WRITE");
    client.client().send(&["APPEND", "k", &"v".repeat(5 * MIB)]);
    client.send("APPEND k end");
    admin.wait_for_info("blocked_clients", 1);
    admin.run("CLIENT UNPAUSE");
    client.check_next(&(5 * MIB).to_string());
    client.check_next(&(5 * MIB + 3).to_string());
}

#[test]
fn a_client_that_has_closed_is_not_counted() {
    let server = Setup::pinion(4).start();
    let observer = &mut server.connect();
    for _ in 0..300 {
        let (mut subscriber, mut worker) = (server.connect(), server.connect());
        subscriber.run("SUBSCRIBE news");
        worker.send("BLPOP jobs 0");
        worker.send("SET finished 1");
        observer.wait_for_info("blocked_clients", 1);
        // Unlike a close, this does not depend on a process that another test is starting.
        subscriber.stream().shutdown(Shutdown::Both).unwrap();
        observer.check("PUBLISH news hello", "0");
        worker.stream().shutdown(Shutdown::Both).unwrap();
        assert_eq!(observer.info_number("blocked_clients"), 0);
    }
    observer.check("EXISTS finished", "0");
}

#[test]
fn a_request_of_many_words_leaves_no_buffer_behind() {
    let server = Setup::pinion(1).set("appendonly", "no").start();
    let client = &mut server.connect();
    let earlier_bytes = client.info_number("used_memory");
    client.call_words(&[&["SMISMEMBER", "none"][..], &["m"; 500_000]].concat());
    pinion_tests::wait_until("its memory is free", || {
        client.info_number("used_memory") < earlier_bytes + MIB as u64
    });
}
