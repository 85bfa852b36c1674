//! One master, two replicas and three sentinels, of any programs.

use pinion_tests::{Connection, Server, Setup, Value, wait_for, wait_until};

pub const DOWN_AFTER_MS: u64 = 1500;
/// `down-after-milliseconds` until a test lowers it, so that a loaded machine causes no failover.
const PATIENT_MS: u64 = 600_000;
pub const KEYS: usize = 100;

/// The file of a sentinel that watches the master `m`.
pub fn sentinel(program: &Setup, master_port: u16, extra_lines: &str) -> Setup {
    let lines = format!(
        "sentinel monitor m 127.0.0.1 {master_port} 2\n\
         sentinel down-after-milliseconds m {PATIENT_MS}\n\
         sentinel failover-timeout m 5000\n\
         {extra_lines}"
    );
    program.clone().config(lines).args(["--sentinel"])
}

/// A field of the reply to SENTINEL MASTER, or of an element of SENTINEL REPLICAS.
pub fn field(instance: &Value, name: &str) -> String {
    let mut pairs = instance.as_items().expect("an instance is a list").chunks(2);
    let pair = pairs.find(|pair| pair[0].as_str() == Some(name)).expect("the field exists");
    pair[1].as_str().expect("a field is text").into()
}

pub fn master_port(sentinel: &mut Connection) -> u16 {
    let address = sentinel.run("SENTINEL GET-MASTER-ADDR-BY-NAME m");
    address.as_items().and_then(|items| items[1].as_integer()).expect("a host and a port") as u16
}

pub struct Site {
    /// The first starts as the master.
    pub servers: Vec<Server>,
    pub sentinels: Vec<Server>,
    /// How the first server was started.
    pub data: Setup,
}

impl Site {
    /// Returns when the replicas hold [`KEYS`] keys and every sentinel has found everyone.
    pub fn start(data: Setup, sentinels: [Setup; 3]) -> Self {
        let data = data.config("").set("save", "").without_sync_delay();
        let master = data.start();
        let port = master.port();
        let replica = data.clone().replica_of(&master);
        let mut site = Self {
            servers: vec![master, replica.start(), replica.start()],
            sentinels: Vec::new(),
            data,
        };
        site.servers[0].connect().pipeline((0..KEYS).map(|key| format!("SET key:{key} {key}")));
        site.await_replicas(0, [1, 2]);
        site.sentinels = sentinels.iter().map(|setup| sentinel(setup, port, "").start()).collect();
        let mut connections: Vec<_> = site.sentinels.iter().map(Server::connect).collect();
        for sentinel in &mut connections {
            // A loaded machine may stall a sentinel. The other periods only shorten the tests.
            sentinel.run("SENTINEL DEBUG tilt-period 1000 publish-period 250 info-period 500");
        }
        for sentinel in &mut connections {
            wait_until("a sentinel has found everyone", || {
                ["SENTINEL REPLICAS m", "SENTINEL SENTINELS m"].iter().all(|request| {
                    let reply = sentinel.run(request);
                    let found = reply.as_items().expect("a list").iter();
                    let is_known = |it: &&Value| !field(it, "runid").is_empty();
                    found.filter(is_known).filter(|it| !field(it, "flags").contains(',')).count()
                        == 2
                })
            });
        }
        site
    }

    /// As [`Self::start`], with Pinion's sentinels. Returns when both replicas are members of a roster.
    pub fn start_guarded(data: Setup) -> Self {
        let site = Self::start(data.set("appendonly", "yes"), [(); 3].map(|()| Setup::pinion(1)));
        site.servers[0].connect().wait_for_info("roster_members", 3);
        site
    }

    /// Leaves the sentinels only the rights that Redis's manual gives them, which lack a pause.
    pub fn restrict_sentinels(&self) {
        for server in &self.servers {
            server.connect().run(
                "ACL SETUSER watcher on >secret allchannels +multi +slaveof +ping +exec +subscribe \
                 +config|rewrite +role +publish +info +client|setname +client|kill +script|kill",
            );
        }
        for sentinel in &self.sentinels {
            sentinel.connect().run("SENTINEL SET m auth-user watcher auth-pass secret");
        }
        for server in &self.servers {
            wait_until("the sentinels have logged in", || {
                server.connect().text("CLIENT LIST").matches("user=watcher").count() == 6
            });
        }
        // A sentinel chooses only among the replicas that have answered on the new connections.
        wait_until("the first sentinel is connected", || {
            !self.sentinels[0].connect().run("SENTINEL REPLICAS m").to_string().contains("disconn")
        });
    }

    pub fn set_option(&self, option: &str, value: u64) {
        for sentinel in &self.sentinels {
            sentinel.connect().run(&format!("SENTINEL SET m {option} {value}"));
        }
    }

    /// The server other than `old` that all the sentinels come to name.
    pub fn await_new_master(&self, old: usize) -> usize {
        let mut sentinels: Vec<_> = self.sentinels.iter().map(Server::connect).collect();
        wait_for("the sentinels name a new master", || {
            let ports: Vec<_> = sentinels.iter_mut().map(master_port).collect();
            let named = self.servers.iter().position(|it| ports == [it.port(); 3]);
            named.filter(|&index| index != old)
        })
    }

    /// Waits until these servers follow `master` and have as many keys. Sentinels may close any
    /// connection meanwhile, so each attempt opens its own.
    pub fn await_replicas(&self, master: usize, replicas: impl IntoIterator<Item = usize>) {
        let ask = |index: usize, request| self.servers[index].connect().try_call(request).ok();
        let lines =
            [format!("master_port:{}\r", self.servers[master].port()), "link_status:up".into()];
        for replica in replicas {
            wait_until("a replica follows the master", || {
                let info = ask(replica, "INFO replication");
                let info = info.as_ref().and_then(Value::as_str).unwrap_or_default();
                lines.iter().all(|line| info.contains(line))
                    && ask(replica, "DBSIZE")
                        .is_some_and(|size| Some(size) == ask(master, "DBSIZE"))
            });
        }
    }

    /// Kills the master, and expects a replica to take over and the others to follow it: the old
    /// master too, once it is back.
    pub fn survive_a_crash(&mut self) {
        self.servers[0].kill();
        self.set_option("down-after-milliseconds", DOWN_AFTER_MS);
        let master = self.await_new_master(0);
        self.set_option("down-after-milliseconds", PATIENT_MS);
        self.await_replicas(master, [3 - master]);
        self.servers[0].start(&self.data);
        self.await_replicas(master, [0]);
        assert_eq!(self.servers[master].connect().integer("DBSIZE"), KEYS as i64);
    }

    /// Asks the first sentinel for a failover while a client counts up on the master, and expects the
    /// new master to have the last count that the client was told.
    pub fn survive_a_manual_failover(&self) {
        self.set_option("failover-timeout", 60_000);
        let (mut writer, mut observer) = (self.servers[0].connect(), self.servers[0].connect());
        let counting = std::thread::spawn(move || {
            std::iter::from_fn(|| writer.try_call("INCR counter").ok()?.as_integer()).last()
        });
        wait_until("the client is writing", || observer.integer("INCRBY counter 0") > 100);
        self.sentinels[0].connect().check("SENTINEL FAILOVER m", "+OK");
        wait_until("the old master turns the client away", || counting.is_finished());
        let counted = counting.join().unwrap().expect("the client has written");
        let master = self.await_new_master(0);
        self.await_replicas(master, [0, 3 - master]);
        let kept = self.servers[master].connect().integer("GET counter");
        assert!(kept >= counted, "{counted} writes were acknowledged, and {kept} are left");
    }
}
