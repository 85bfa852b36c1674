//! A reply that waits for the disk holds up nothing but its own connection.

use std::io::ErrorKind;

use pinion_tests::odd_host::{fail_syncs, on_odd_host, stall_syncs};
use pinion_tests::{Connection, Setup, cluster, wait_until};

fn syncing_always(threads: usize) -> Setup {
    on_odd_host(Setup::pinion(threads)).set("appendfsync", "always")
}

#[track_caller]
fn assert_silent(client: &mut Connection) {
    client.stream().set_nonblocking(true).unwrap();
    assert_eq!(client.stream().peek(&mut [0]).map_err(|it| it.kind()), Err(ErrorKind::WouldBlock));
    client.stream().set_nonblocking(false).unwrap();
}

fn wait_for_calls(observer: &mut Connection, command: &str, count: usize) {
    let field = format!("cmdstat_{command}:calls={count},");
    wait_until(&field, || observer.text("INFO commandstats").contains(&field));
}

#[test]
fn nothing_shows_a_write_before_it_is_synced_and_the_rest_goes_on() {
    for threads in [1, 4] {
        let server = syncing_always(threads).start();
        let [observer, reader, subscriber, worker] = &mut [(); 4].map(|()| server.connect());
        observer.run("CONFIG SET notify-keyspace-events E$");
        subscriber.run("SUBSCRIBE __keyevent@0__:incrby");
        worker.send("BLPOP jobs 0");
        observer.wait_for_info("blocked_clients", 1);

        let stall = stall_syncs(&server);
        let mut writers: Vec<_> = (0..30).map(|_| server.connect()).collect();
        for (writer, count) in writers.iter_mut().zip(1..) {
            writer.send("INCR count");
            wait_for_calls(observer, "incr", count);
        }
        writers[0].send("RPUSH jobs one");
        wait_for_calls(observer, "rpush", 1);
        writers[0].send("QUIT");
        reader.send("GET count");
        wait_for_calls(observer, "get", 1);
        observer.check("PING", "+PONG");
        writers.iter_mut().chain([&mut *reader, subscriber, worker]).for_each(assert_silent);

        drop(stall);
        writers
            .iter_mut()
            .zip(1..)
            .for_each(|(writer, count)| writer.check_next(&count.to_string()));
        ["1", "+OK"].into_iter().for_each(|reply| writers[0].check_next(reply));
        writers[0].check_closed();
        reader.check_next("\"30\"");
        worker.check_next(r#"["jobs", "one"]"#);
        subscriber.check_next(r#"["message", "__keyevent@0__:incrby", "count"]"#);
    }
}

#[test]
fn a_master_whose_disk_stalls_is_not_failed_over() {
    const NODE_TIMEOUT_MS: u64 = 2000;
    let nodes = cluster::create(&vec![syncing_always(1); 4], 3, NODE_TIMEOUT_MS);
    let stall = stall_syncs(&nodes[0].server);
    let mut writers: Vec<_> = (0..10).map(|_| nodes[0].connect()).collect();
    for (writer, count) in writers.iter_mut().zip(1..) {
        writer.send("INCR {b}count");
        wait_for_calls(&mut nodes[0].connect(), "incr", count);
    }
    let pong_ms = || nodes[1].view_of(&nodes[0]).unwrap()[5].parse::<u64>().unwrap();
    let first_ms = pong_ms();
    wait_until("it has answered for 5 s", || pong_ms() > first_ms + 5000);
    assert!(nodes[0].is_master() && !nodes[3].is_master());
    drop(stall);
    writers.iter_mut().zip(1..).for_each(|(writer, count)| writer.check_next(&count.to_string()));
}

#[test]
fn a_blocked_write_that_cannot_be_logged_is_not_acknowledged() {
    for threads in [1, 4] {
        let server = syncing_always(threads).start();
        let [writer, reader, worker] = &mut [(); 3].map(|()| server.connect());
        worker.send("BLMOVE jobs taken LEFT LEFT 0");
        reader.send("XREAD BLOCK 0 STREAMS news $");
        writer.wait_for_info("blocked_clients", 2);
        fail_syncs(&server);
        writer.send_bytes("MULTI\r\nRPUSH jobs one\r\nXADD news 1-1 a 1\r\nEXEC\r\n");
        let reply = worker.receive().to_string();
        assert!(reply.starts_with("-MISCONF This write took effect"), "{reply}");
        reader.check_next(r#"[["news", [["1-1", ["a", "1"]]]]]"#);
    }
}
