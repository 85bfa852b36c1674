//! Spring, Lettuce, Redisson and Jedis. Each workload also runs on Redis, which shows that a failure
//! is Pinion's and not the workload's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use pinion_tests::cluster::{self, Node, PATIENT_MS};
use pinion_tests::{Port, Process, Setup, Tool, http};
use tempfile::TempDir;

use crate::clients::{complete, on_pinion_and_redis};
use crate::sentinel::site::{DOWN_AFTER_MS, Site};

/// For short runs: no optimising compiler, and no threads for collecting.
const JVM_OPTIONS: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
const PATIENCE: Duration = Duration::from_secs(120);

static WORKLOADS: LazyLock<String> = LazyLock::new(|| compile("workloads", "tests/clients/java"));
static EXAMPLE: LazyLock<String> = LazyLock::new(|| compile("example", "examples/spring-boot"));

/// Compiles a Maven project against the libraries that `.ci/install` fetched. Returns its class path.
fn compile(name: &str, project: &str) -> String {
    let lists = env::var_os("JAVA_LIBRARY_DIR").expect("target/interop/env sets JAVA_LIBRARY_DIR");
    let libraries = fs::read_to_string(PathBuf::from(lists).join(name)).unwrap();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(project).join("src/main");
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let pattern = format!("{}/**/*.java", glob::Pattern::escape(sources.to_str().unwrap()));
    let mut javac = Command::new("javac");
    javac.args(JVM_OPTIONS.map(|option| format!("-J{option}")));
    javac.args(["-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8", "-cp", &libraries]);
    javac.arg("-d").arg(&classes).args(glob::glob(&pattern).unwrap().map(Result::unwrap));
    complete(javac);
    format!("{}:{}:{libraries}", classes.display(), sources.join("resources").display())
}

struct Java {
    process: Process,
    dir: TempDir,
}

impl Java {
    fn start(classpath: &str, arguments: impl IntoIterator<Item = String>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut command = Command::new("java");
        command.args(JVM_OPTIONS).args(["-cp", classpath]).args(arguments).current_dir(&dir);
        Self { process: Process::spawn(command), dir }
    }

    fn workload(deployment: &str, ports: impl IntoIterator<Item = u16>) -> Self {
        let words = ["pinion.Workloads".into(), deployment.into()];
        Self::start(&WORKLOADS, words.into_iter().chain(ports.into_iter().map(|it| it.to_string())))
    }

    #[track_caller]
    fn await_output(&mut self, text: &str) {
        let deadline = Instant::now() + PATIENCE;
        while !self.process.output().contains(text) {
            assert!(self.process.status().is_none() && Instant::now() < deadline, "no {text:?}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Makes a change to the servers while the workload writes.
    #[track_caller]
    fn during(&mut self, name: &str, change: impl FnOnce()) {
        self.await_output(&format!("awaiting {name}"));
        change();
        fs::write(self.dir.path().join(name), "").unwrap();
    }

    #[track_caller]
    fn finish(mut self) {
        assert!(self.process.wait(PATIENCE).success());
    }
}

fn one_server(setup: Setup) {
    let server = setup.start();
    Java::workload("single", [server.port()]).finish();
}

fn under_sentinel(setup: Setup) {
    let mut site = Site::start(setup.clone(), [(); 3].map(|()| setup.clone()));
    let mut java = Java::workload("sentinel", site.sentinels.iter().map(|it| it.port()));
    java.during("crash", || {
        let reads = |index: usize| site.servers[index].connect().info_number("keyspace_hits");
        assert!(reads(0) == 0 && reads(1) + reads(2) > 0, "the master was read");
        site.servers[0].kill();
        site.set_option("down-after-milliseconds", DOWN_AFTER_MS);
        site.await_new_master(0);
    });
    java.finish();
}

fn in_a_cluster(setup: Setup) {
    const NODE_TIMEOUT_MS: u64 = 2000;
    let mut nodes = cluster::create(&vec![setup; 6], 3, PATIENT_MS);
    let mut java = Java::workload("cluster", nodes.iter().map(|node| node.address.port()));
    java.during("resharding", || {
        // These move 81 slots.
        let weight = |(node, weight): (&Node, u32)| format!("--weight={}={weight}", node.id);
        let rebalance = Tool::new(["cluster", "rebalance", &nodes[0].address.to_string()]);
        rebalance.args(nodes.iter().zip([197, 200, 203]).map(weight)).run();
    });
    java.during("handover", || nodes[3].take_over_from(&nodes[0]));
    java.during("crash", || {
        nodes[1].server.kill();
        for survivor in [0, 2, 3, 4, 5].map(|index| &nodes[index]) {
            survivor.connect().run(&format!("CONFIG SET cluster-node-timeout {NODE_TIMEOUT_MS}"));
        }
        nodes[4].connect().wait_for_info("role", "master");
    });
    java.finish();
}

fn example(setup: Setup) {
    let server = setup.start();
    let port = Port::claim();
    let arguments = [
        "example.Visits".into(),
        format!("--server.port={}", port.number()),
        format!("--spring.data.redis.port={}", server.port()),
    ];
    let mut java = Java::start(&EXAMPLE, arguments);
    java.await_output("Started Visits");
    let visit =
        |cookie: &str| http::fetch(&port, &format!("GET / HTTP/1.0\r\nCookie: {cookie}\r\n\r\n"));
    let first = visit("");
    let cookie = first.split_once("Set-Cookie: ").and_then(|(_, rest)| rest.split(';').next());
    assert!(visit(cookie.expect("a session starts")).ends_with(r#"{"total":2,"yours":2}"#));
    assert!(visit("").ends_with(r#"{"total":3,"yours":1}"#));
    assert_eq!(server.connect().integer("DBSIZE"), 3, "there are two sessions and the count");
}

on_pinion_and_redis!(one_server, under_sentinel, in_a_cluster, example);
