//! A small tmpfs fills, in user and mount namespaces of the test's own.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use pinion_tests::{Process, Server, Setup, full_disk, wait_until};
use rustix::thread::move_into_link_name_space;

/// A tmpfs that lasts as long as the process that mounted it.
struct SmallDisk {
    holder: Process,
    filler: PathBuf,
}

impl SmallDisk {
    fn mount(directory: &Path) -> Self {
        let script = r#"mount -t tmpfs -o size=16m tmpfs "$0" && echo ready && exec sleep 600"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(directory);
        let mut holder = Process::spawn(command);
        wait_until("the tmpfs is mounted", || {
            assert_eq!(holder.status(), None, "this test needs user namespaces");
            holder.output().contains("ready")
        });
        let filler = format!("/proc/{}/root{}/filler", holder.id(), directory.display()).into();
        Self { holder, filler }
    }

    /// Makes a server see it.
    fn enter(&self, setup: Setup) -> Setup {
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", self.holder.id())).unwrap();
        let namespaces = Arc::new(["user", "mnt"].map(open));
        setup.adjust(move |command| {
            let namespaces = namespaces.clone();
            let enter = move || {
                namespaces
                    .iter()
                    .try_for_each(|ns| Ok(move_into_link_name_space(ns.as_fd(), None)?))
            };
            // SAFETY: the closure makes two system calls, and neither allocates nor locks.
            unsafe { command.pre_exec(enter) };
        })
    }

    fn set_full(&self, is_full: bool) {
        if is_full {
            let result = io::copy(&mut io::repeat(1), &mut File::create(&self.filler).unwrap());
            assert_eq!(result.unwrap_err().kind(), ErrorKind::StorageFull);
        } else {
            fs::remove_file(&self.filler).unwrap();
        }
    }
}

#[test]
fn history_gives_way_as_the_disk_runs_low() {
    let mut server = Server::stopped();
    let disk = SmallDisk::mount(server.dir());
    server.start(&disk.enter(Setup::pinion(1)));
    let client = &mut server.connect();
    let write = format!("SET k {}", "x".repeat(100_000));
    // Three times what the disk holds.
    for _ in 0..24 {
        (0..20).for_each(|_| client.check(&write, "+OK"));
        client.run("BGREWRITEAOF");
        client.wait_for_info("aof_rewrite_in_progress", 0);
    }
    wait_until("history fits", || client.info_number("aof_history_size") < 14 << 20);
    wait_until("the disk is left to others", || {
        disk.set_full(true);
        client.info_number("aof_history_size") == 0
    });
}

#[test]
fn a_full_file_system_refuses_writes_until_there_is_room() {
    for policy in ["everysec", "always"] {
        let server = Server::stopped();
        let disk = SmallDisk::mount(server.dir());
        let setup = disk.enter(Setup::pinion(4).set("appendfsync", policy));
        full_disk::survive(server, &setup, |_, is_full| disk.set_full(is_full));
    }
}
