//! Machines in network namespaces, whose cables a test can pull.
//!
//! A test runs itself again in a namespace of its own, which holds the bridges and reaches nothing
//! else. So it needs no privilege, and changes nothing on the host.

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use pinion_tests::{Process, wait_until};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const INSIDE: &str = "PINION_IN_NAMESPACE";
pub const LONGEST_RUN: Duration = Duration::from_secs(600);

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run(program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments.split(' '));
    let mut process = Process::spawn(command);
    assert!(process.wait(LONGEST_RUN).success(), "failed: {arguments}");
    process.output()
}

/// Must be all that a test does.
pub fn in_own_network(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        run("ip", "link set dev lo up");
        return body();
    }
    let temporary = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(INSIDE, "1").env("TMPDIR", temporary.path());
    let mut test = Process::spawn(command);
    let status = test.wait(LONGEST_RUN);
    println!("{}", test.output());
    assert!(status.success() && test.output().contains("1 passed"));
}

/// The subnet 10.9.N.0/24, on which the test itself is host 254.
#[derive(Clone, Copy)]
pub struct Bridge(u8);

impl Bridge {
    pub fn new(subnet: u8) -> Self {
        run("ip", &format!("link add name hub{subnet} up type bridge"));
        run("ip", &format!("address add 10.9.{subnet}.254/24 dev hub{subnet}"));
        Self(subnet)
    }

    pub fn address(self, host: u8) -> IpAddr {
        [10, 9, self.0, host].into()
    }
}

/// A namespace on a bridge.
pub struct Machine {
    holder: Process,
    bridge: Bridge,
    cable: String,
    pub ip: IpAddr,
}

impl Machine {
    pub fn new(bridge: Bridge, host: u8) -> Self {
        let mut command = Command::new("unshare");
        command.args(["--net", "sh", "-c", "echo ready && exec sleep 600"]);
        let holder = Process::spawn(command);
        wait_until("the namespace exists", || holder.output().contains("ready"));
        let (cable, pid) = (format!("cable{}-{host}", bridge.0), holder.id());
        run("ip", &format!("link add name {cable} up type veth peer name eth0 netns {pid}"));
        let machine = Self { holder, bridge, cable, ip: bridge.address(host) };
        machine.plug_in();
        machine.run(&format!("ip address add {}/24 dev eth0", machine.ip));
        machine.run("ip link set dev eth0 up");
        machine.run("ip link set dev lo up");
        machine
    }

    pub fn run(&self, command: &str) -> String {
        run("nsenter", &format!("--net --target {} {command}", self.holder.id()))
    }

    /// From now on it reaches only itself.
    pub fn unplug(&self) {
        run("ip", &format!("link set dev {} nomaster", self.cable));
    }

    pub fn plug_in(&self) {
        run("ip", &format!("link set dev {} master hub{}", self.cable, self.bridge.0));
    }

    /// Isolated machines reach all but each other.
    pub fn set_isolated(&self, is_isolated: bool) {
        let state = if is_isolated { "on" } else { "off" };
        run("ip", &format!("link set dev {} type bridge_slave isolated {state}", self.cable));
    }

    /// The words that make a command run here.
    pub fn entrance(&self) -> Vec<String> {
        ["nsenter", "--net", "--target", &self.holder.id().to_string()].map(String::from).into()
    }

    /// Runs a client here, on a thread of its own.
    pub fn spawn(&self, client: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
        let namespace = File::open(format!("/proc/{}/ns/net", self.holder.id())).unwrap();
        thread::spawn(move || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            client();
        })
    }
}
