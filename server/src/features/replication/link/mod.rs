//! A replica's thread, which carries out the actions of its [`MasterLink`] one at a time.

mod feeding;
mod loading;

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feeding::Feeder;
use loading::FullSync;
use pinion_cluster::replication::StreamDialect;
use pinion_cluster::replication::{
    Endpoint, LINK_TICK_MS, LinkAction, LinkFailure, MasterLink, Position, Synced,
};
use pinion_engine::{CallerFlags, ClientId};
use pinion_net::Stream;
use pinion_persistence::log::StreamPosition;
use pinion_persistence::replay::Reading;

use super::driver::{drive_in_epoch, update};
use crate::features::replication::Replication;
use crate::features::storage::Dataset;
use crate::os::dial::Dialer;
use crate::os::threads;
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Feed, RuntimeContext};

const TICK: Duration = Duration::from_millis(LINK_TICK_MS);
/// A host that was down may be back before the kernel has given up on it.
const MAX_CONNECT_TIME: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 256 << 10;

/// How other threads reach the current link.
#[derive(Default)]
pub(super) struct LinkHandle {
    stream: Option<Arc<Stream>>,
    /// The client that applies the stream.
    feed: Option<ClientId>,
}

impl LinkHandle {
    /// The socket to the master, if `client` applies its stream.
    pub fn socket_of(&self, client: ClientId) -> Option<&TcpStream> {
        self.stream.as_ref().filter(|_| self.feed == Some(client)).map(|stream| stream.socket())
    }

    /// Ends whatever the link's thread is reading or writing.
    pub fn hang_up(&self) {
        self.stream.iter().for_each(|stream| drop(stream.socket().shutdown(Shutdown::Both)));
    }

    /// From an operation that raises the epoch, nothing more of this master's is applied.
    pub fn close(self, replication: &Replication) {
        self.hang_up();
        self.feed.into_iter().for_each(|feed| Feed::close(replication.runtime, feed));
    }
}

struct LinkDriver {
    replication: &'static Replication,
    link: MasterLink,
    chunk: Box<[u8]>,
    stream: Option<Arc<Stream>>,
    full_sync: FullSync,
    feeder: Option<Feeder>,
}

pub(super) fn start(replication: &'static Replication, link: MasterLink) {
    let chunk = vec![0; READ_BYTES].into();
    let full_sync = FullSync::default();
    let driver = LinkDriver { replication, link, chunk, stream: None, full_sync, feeder: None };
    threads::spawn("master-link", move || driver.run()).expect("the process can start a thread");
}

fn lost(error: io::Error) -> LinkFailure {
    LinkFailure::Connection(error.to_string())
}

impl LinkDriver {
    fn run(mut self) {
        let replication = self.replication;
        loop {
            let mut state = replication.lock();
            let action = self.link.next_action(&mut state.replicator);
            state.carry_out(self.replication);
            match action {
                LinkAction::Stop => return,
                // The lock is still held, so no wake-up can come between the decision and the wait.
                LinkAction::Rest(ms) => {
                    replication.link_woken.wait_for(&mut state, Duration::from_millis(ms));
                }
                action => {
                    drop(state);
                    if let Err(failure) = self.act(action) {
                        self.link.handle_failure(failure);
                    }
                }
            }
        }
    }

    fn act(&mut self, action: LinkAction) -> Result<(), LinkFailure> {
        let replication = self.replication;
        match action {
            LinkAction::Connect(address) => self.connect(&address).map_err(lost)?,
            LinkAction::Send(bytes) => self.stream().write_all(&bytes).map_err(lost)?,
            LinkAction::Receive => self.receive()?,
            LinkAction::SampleKeys => {
                self.link.handle_keys(self.full_sync.sample_keys(replication))
            }
            LinkAction::CreateSnapshot => self.full_sync.create(replication),
            LinkAction::AppendSnapshot(bytes) => self.full_sync.append(&bytes)?,
            LinkAction::LoadSnapshot => {
                let stream = self.stream.as_ref().expect("the link has connected");
                let facts = self.full_sync.load(replication, self.link.id(), stream)?;
                self.link.handle_snapshot(facts);
            }
            LinkAction::GoUp(synced) => {
                let dataset = self.full_sync.take_dataset();
                let fields = dataset.as_ref().map(|it| it.loaded.aux.clone()).unwrap_or_default();
                let feed =
                    replication.runtime.run_released(move |cx| go_up(cx, synced, dataset))?;
                // It may write, which the batch that installs a snapshot may not.
                if let Some(&watcher) = replication.link_watcher.get() {
                    replication.runtime.run_epoch(move |cx| watcher(cx, &fields));
                }
                self.feeder = Some(Feeder::new(replication, feed));
            }
            LinkAction::Apply(bytes) => self.feeder().apply(bytes)?,
            LinkAction::AwaitFeed(pending_bytes) => {
                let progress = self.feeder().catch_up(pending_bytes)?;
                self.link.handle_progress(progress);
            }
            LinkAction::Update => replication.runtime.run_released(update),
            LinkAction::HangUp => {
                self.edit_handle(|handle| *handle = LinkHandle { stream: None, ..*handle });
                self.stream = None;
                self.full_sync = FullSync::default();
                self.feeder.take().map_or(Ok(()), Feeder::finish)?;
            }
            LinkAction::Rest(_) | LinkAction::Stop => unreachable!("the loop sees to those"),
        }
        Ok(())
    }

    fn stream(&self) -> &Stream {
        self.stream.as_ref().expect("the link has connected")
    }

    fn feeder(&mut self) -> &mut Feeder {
        self.feeder.as_mut().expect("the link is up")
    }

    /// Once the link is cancelled, the handle is another link's.
    fn edit_handle(&self, change: impl FnOnce(&mut LinkHandle)) {
        let state = &mut *self.replication.state.lock();
        if state.replicator.is_current(self.link.id()) {
            change(&mut state.link);
        }
    }

    fn connect(&mut self, address: &Endpoint) -> io::Result<()> {
        let rules = self.replication.runtime.rules();
        let timeout = Duration::from_secs(rules.config.repl_timeout);
        let stream = Dialer::new(&rules.config, &rules.tls.replication)
            .open_stream((&address.host, address.port), timeout.min(MAX_CONNECT_TIME))?;
        stream.socket().set_read_timeout(Some(TICK))?;
        stream.socket().set_write_timeout(Some(timeout))?;
        self.stream = Some(Arc::new(stream));
        self.edit_handle(|handle| *handle = LinkHandle { stream: self.stream.clone(), feed: None });
        Ok(())
    }

    fn receive(&mut self) -> Result<(), LinkFailure> {
        let mut stream = &**self.stream.as_ref().expect("the link has connected");
        match stream.read(&mut self.chunk) {
            Ok(0) => return Err(LinkFailure::Connection("the connection was closed".into())),
            Ok(len) => {
                self.replication.received_bytes.fetch_add(len as u64, Relaxed);
                self.link.handle_bytes(&self.chunk[..len]);
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(lost(error)),
        }
        if let Some(feeder) = &mut self.feeder {
            self.link.handle_progress(feeder.progress()?);
        }
        Ok(())
    }
}

/// It is given the auxiliary fields of the master's snapshot, and none after a partial sync.
pub type Watcher = fn(&mut Epoch, &[(Vec<u8>, Vec<u8>)]);

/// Has `watcher` run each time that a link comes up, before any of the master's stream.
pub fn watch_links(replication: &Replication, watcher: Watcher) {
    replication.link_watcher.get_or_init(|| watcher);
}

/// Takes over the master's data, if it sent any, and opens the feed for what follows.
fn go_up(
    cx: &mut Epoch,
    synced: Box<Synced>,
    dataset: Option<Dataset>,
) -> Result<Feed, LinkFailure> {
    let replication = Replication::of(cx);
    let is_current = replication.state.lock().replicator.is_current(synced.link);
    if !is_current || pause::is_on(replication.runtime, Purpose::Shutdown) {
        replication.runtime.reclaimer.discard(Box::new(dataset));
        return Err(LinkFailure::Unwanted);
    }
    if let Some(dataset) = dataset {
        dataset.install(cx).map_err(|error| LinkFailure::Snapshot(error.to_string()))?;
    }
    let flags = match synced.master.dialect {
        StreamDialect::Pinion => CallerFlags::empty(),
        StreamDialect::Redis => CallerFlags::FROM_REDIS | CallerFlags::PUBLIC_NAMES,
        StreamDialect::Other => CallerFlags::FROM_OTHER | CallerFlags::PUBLIC_NAMES,
    };
    let config = &cx.rules().config;
    // A member that skipped a write would acknowledge it all the same, and could be promoted.
    let may_be_member =
        config.replica_read_only && synced.master.greeting.is_some_and(|it| it.is_in_office());
    let skips_failures = config.propagation_error_behavior == "ignore" && !may_be_member;
    let reading = Reading { flags, skips_failures };
    let Position { id, offset, db } = synced.position;
    let feed =
        Feed::relay(replication.runtime, db, reading, || super::force_full_syncs(replication));
    let position = StreamPosition { id: id.into(), offset, db: db as u32 };
    cx.with_log(move |writer| writer.relay_from(position));
    replication.state.lock().link.feed = Some(feed.client);
    drive_in_epoch(cx, |replicator| replicator.handle_link_up(synced));
    Ok(feed)
}
