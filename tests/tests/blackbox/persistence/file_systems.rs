//! File systems that lack a call, or fail beneath the log.

#![allow(unsafe_code)]

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::{env, io};

use pinion_tests::{Server, Setup};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::{assert_mentions, assert_refused, await_rewrite, entries, log_dir};

/// Makes a system call fail with `errno`.
fn lacking(call: i64, errno: i32) -> Setup {
    let filter = SeccompFilter::new(
        [(call, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(errno.cast_unsigned()),
        env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    Setup::pinion(2).adjust(move |command| {
        let program = program.clone();
        let apply =
            move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error());
        // SAFETY: applying a compiled filter makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(apply) };
    })
}

/// Files are synced with `fdatasync`, so refusing `fsync` refuses it to directories alone.
#[test]
fn a_server_keeps_its_data_without_the_calls_that_some_file_systems_lack() {
    for (call, errno) in [
        (libc::SYS_fsync, libc::EINVAL),
        (libc::SYS_flock, libc::ENOLCK),
        (libc::SYS_flock, libc::ENOSYS),
        (libc::SYS_fallocate, libc::ENOSYS),
        (libc::SYS_sync_file_range, libc::ENOSYS),
    ] {
        let setup = lacking(call, errno).set("rdbcompression", "no");
        let mut server = setup.start();
        let client = &mut server.connect();
        for request in ["SETRANGE large 3000000 x", "SAVE", "BGREWRITEAOF", "SET k 1"] {
            client.run(request);
        }
        await_rewrite(client);
        server.kill();
        server.start(&setup);
        server.connect().check("DBSIZE", "2");
        server.stop();
    }
}

/// A directory and a setup under which not even root can write to it.
fn read_only() -> (Server, Setup) {
    let server = Server::stopped();
    fs::set_permissions(server.dir(), Permissions::from_mode(0o555)).unwrap();
    let setup = Setup::pinion(2).adjust(|command| {
        let drop_privilege = || {
            // Other users neither have it nor can drop it.
            _ = remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE);
            Ok(())
        };
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(drop_privilege) };
    });
    (server, setup)
}

#[test]
fn a_read_only_directory_stops_only_a_server_that_was_asked_for_a_log() {
    let (mut server, setup) = read_only();
    let refusal = server.start_failure(&setup.clone().set("appendonly", "yes"));
    assert_mentions(&refusal, "Permission denied");
    server.start(&setup);
    let client = &mut server.connect();
    client.check("SET k 1", "+OK");
    client.check("CONFIG GET appendonly", r#"["appendonly", "no"]"#);
    assert_mentions(&server.log(), "Writes are not logged");
}

#[test]
fn a_replica_syncs_with_a_read_only_directory() {
    let master = Setup::pinion(2).without_sync_delay().start();
    master.connect().run("MSET a 1 b 2");
    let (mut replica, setup) = read_only();
    replica.start(&setup.set("save", "").set("repl-diskless-load", "swapdb").replica_of(&master));
    replica.assert_mirrors(&master);
    assert!(entries(replica.dir()).is_empty());
}

#[test]
fn a_mapped_log_that_fails_refuses_writes_and_is_replaced() {
    // Short and long records are copied in different stages.
    [10, 200_000].into_iter().for_each(fail_beneath_a_value_of);
}

fn fail_beneath_a_value_of(len: usize) {
    let setup = Setup::pinion(2);
    let mut server = setup.start();
    let client = &mut server.connect();
    client.run("SET early 1");
    // A store past the end of a file gets SIGBUS, as one into a failed file system does.
    for path in entries(&log_dir(&server)) {
        if path.extension().is_some_and(|extension| extension == "log") {
            File::options().write(true).open(path).unwrap().set_len(0).unwrap();
        }
    }
    assert_refused(client, &format!("SET refused {}", "v".repeat(len)), "MISCONF");
    client.wait_for_reply("SET late 1", "+OK");
    server.kill();
    server.start(&setup);
    server.connect().check("MGET early late", r#"["1", "1"]"#);
}
