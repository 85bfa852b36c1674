//! Building each feature with what it needs, and joining them to the runtime.

use std::io;

use pinion_cluster::replication::Position;

use crate::admin::{self, Admin, lifecycle};
use crate::features::acl::{self, Denials};
use crate::features::cluster::{self, Cluster};
use crate::features::eviction::{self, Eviction};
use crate::features::metrics;
use crate::features::pubsub::PubSub;
use crate::features::replication::{self, Replication};
use crate::features::sentinel::{self, Sentinel};
use crate::features::storage::{self, Storage};
use crate::runtime::acceptor::Acceptor;
use crate::runtime::{Epoch, Hooks, Runtime};

/// Those that have something to start. All live as long as the process.
pub struct Features {
    runtime: &'static Runtime,
    storage: &'static Storage,
    replication: &'static Replication,
    cluster: &'static Cluster,
    eviction: &'static Eviction,
    admin: &'static Admin,
}

impl Features {
    /// It must come before any core runs.
    pub fn install(runtime: &'static Runtime, acceptor: &'static Acceptor) -> io::Result<Self> {
        let storage = keep(Storage::new(runtime)?);
        let replication = keep(Replication::new(runtime, storage));
        let cluster = keep(Cluster::new(runtime, replication));
        let eviction = keep(Eviction::new(runtime, replication));
        let admin = keep(Admin::new(runtime, acceptor, storage, replication, cluster, eviction));
        let (denials, sentinel) = (keep(Denials::default()), keep(Sentinel::default()));
        storage.set_follower(replication);
        runtime.install(Hooks {
            memory: eviction,
            stream: replication,
            observer: admin,
            clients: vec![replication, &PubSub, admin],
            permit: acl::permit,
            features: vec![cluster, replication, admin, eviction, storage, denials, sentinel],
        });
        Ok(Self { runtime, storage, replication, cluster, eviction, admin })
    }

    /// Once the cores run, and before the data is loaded.
    pub fn start(&self) -> anyhow::Result<()> {
        admin::start(self.admin);
        eviction::start(self.eviction)?;
        replication::start(self.replication)?;
        cluster::start(self.cluster)?;
        admin::reload::start(self.runtime)?;
        metrics::start(self.runtime)
    }

    /// Loads the data, or a sentinel's state, and returns when the server is to exit.
    pub fn supervise(&self) -> anyhow::Result<()> {
        let Self { runtime, storage, .. } = *self;
        lifecycle::supervise(self.admin, move || match runtime.rules().config.sentinel_mode {
            true => sentinel::start(runtime),
            false => storage::load(storage, take_loaded_data),
        })
    }
}

fn take_loaded_data(cx: &mut Epoch, position: Option<Position>) {
    replication::resume(cx, position);
    cluster::take_loaded_data(cx);
}

fn keep<T>(feature: T) -> &'static T {
    Box::leak(Box::new(feature))
}
