//! Attaching servers to each other, whatever their make.

use crate::{Server, Setup, wait_until};

impl Setup {
    /// Lets a full sync start at once.
    pub fn without_sync_delay(self) -> Self {
        self.set("repl-diskless-sync-delay", 0)
    }

    /// Starts as a replica.
    pub fn replica_of(self, master: &Server) -> Self {
        self.args(["--replicaof", "127.0.0.1", &master.port().to_string()])
    }
}

impl Server {
    /// Sends REPLICAOF, and does not wait.
    #[track_caller]
    pub fn follow(&self, master: &Server) {
        self.connect().check(&format!("REPLICAOF 127.0.0.1 {}", master.port()), "+OK");
    }

    /// Waits until this replica has all that `master` has written so far.
    #[track_caller]
    pub fn catch_up_with(&self, master: &Server) {
        let mut replica = self.connect();
        let mut master = master.connect();
        let offset = master.info_number("master_repl_offset");
        wait_until("the replica has caught up", || {
            replica.info("master_link_status").is_some_and(|status| status == "up")
                && replica.info("master_replid") == master.info("master_replid")
                && replica.info_number("master_repl_offset") >= offset
        });
    }

    /// Waits for this replica, and expects it to have the data of a master that nobody writes to.
    #[track_caller]
    pub fn assert_mirrors(&self, master: &Server) {
        self.catch_up_with(master);
        master.dump().assert_same(&self.dump());
    }

    /// How many full and how many partial syncs this master has served.
    #[track_caller]
    pub fn sync_counts(&self) -> (u64, u64) {
        let mut client = self.connect();
        (client.info_number("sync_full"), client.info_number("sync_partial_ok"))
    }
}
