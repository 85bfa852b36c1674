//! The two threads of a replica's connection: one sends to it, and one hears its acknowledgements.
//!
//! Until the stream starts, the sender is handed [`Parcel`]s. After that it reads the backlog by
//! itself. When either thread ends, the replica is dropped, which ends the other.
//!
//! Under a guard, clients wait for the round trip to each replica. So the core that has released a
//! batch sends it on by itself, if the sender is idle and the socket takes it at once: see [`flush`].

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use parking_lot::MutexGuard;
use pinion_cluster::replication::{Generation, Pace};
use pinion_engine::ClientId;
use pinion_net::{Address, Socket, Stream};
use rustix::net::{SendFlags, send};

use super::State;
use super::driver::drive;
use crate::features::replication::{Replication, waits};
use crate::os::dial::{Dialer, Peer, PeerError};
use crate::os::{clock, threads};
use crate::runtime::Client;

/// A sender that has caught up rests this long, so that a busy master sends long runs.
const LINGER: Duration = Duration::from_micros(250);
/// How often a replica that waits for its snapshot is shown that the master lives.
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PARCELS_IN_FLIGHT: usize = 16;
/// A core leaves a longer run to the sender.
const MAX_FLUSH_BYTES: u64 = 256 << 10;

/// What a replica's sender is to do next.
pub(super) enum Parcel {
    /// Find out the generation of the server at this port.
    Probe(u16),
    /// The answer to PSYNC, which the stream follows.
    Resume(String),
    /// The answer to PSYNC, which a snapshot follows.
    Answer(String),
    Run(Arc<[u8]>),
    /// The end of the runs.
    Mark(String),
    /// The whole snapshot, in place of runs.
    File(File),
}

/// How other threads reach a replica's connection.
pub(super) struct ReplicaHandle {
    client: Arc<Client>,
    stream: Arc<Stream>,
    /// A snapshot takes it, so that the sender learns if that fails.
    pub parcels: Option<SyncSender<Parcel>>,
    /// What has been read from the backlog and not yet sent. Whoever takes this, and nobody else,
    /// writes to the socket until it is put back. The sender has it until the stream starts.
    run: Option<Vec<u8>>,
    is_encrypted: bool,
}

impl ReplicaHandle {
    pub fn close(self, replication: &Replication) {
        unlist(replication, &self.client);
        drop(self.stream.socket().shutdown(Shutdown::Both));
    }
}

impl State {
    fn put_back(&mut self, id: ClientId, run: Vec<u8>) {
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.run = Some(run);
        }
    }

    /// For the few parcels that precede a snapshot, which never fill the channel.
    pub(super) fn post(&self, id: ClientId, parcel: Parcel) {
        if let Some(parcels) = self.replicas.get(&id).and_then(|replica| replica.parcels.as_ref()) {
            drop(parcels.try_send(parcel));
        }
    }
}

/// Takes a client that no core has off the list. Must precede the closing of its socket.
pub(super) fn unlist(replication: &Replication, client: &Client) {
    client.gone.store(true, Relaxed);
    *client.descriptor.lock() = None;
    replication.runtime.clients.remove(client.id);
}

/// Takes over the connection of a client that has sent PSYNC or SYNC.
pub fn adopt(replication: &'static Replication, client: Arc<Client>, socket: Socket) {
    let is_encrypted = socket.session().is_some();
    let (id, stream) = (client.id, Arc::new(Stream::from(socket)));
    if replication.runtime.rules().config.repl_disable_tcp_nodelay {
        // A Unix socket has no such option.
        drop(stream.socket().set_nodelay(false));
    }
    let peer_host = match &client.addresses {
        Some((Address::Tcp(peer), _)) => peer.ip().to_canonical().to_string(),
        _ => "?".into(),
    };
    let mut state = replication.lock();
    let introduction = state.introductions.remove(&id).unwrap_or_default();
    if client.gone.load(Relaxed) {
        return unlist(replication, &client);
    }
    let (sender, parcels) = mpsc::sync_channel(PARCELS_IN_FLIGHT);
    let connection =
        ReplicaConnection { replication, client: client.clone(), stream: stream.clone() };
    state.replicas.insert(
        id,
        ReplicaHandle { client, stream, parcels: Some(sender), run: None, is_encrypted },
    );
    state.replicator.handle_replica(id, introduction, peer_host);
    state.carry_out(replication);
    drop(state);
    connection.spawn("replica-acks", ReplicaConnection::hear);
    connection.spawn("replica-sender", move |connection| {
        connection.send_opening(&parcels)?;
        connection.send_stream()
    });
}

/// Sends each replica what it lacks, as far as that needs no waiting, and leaves the rest to its sender.
pub fn flush(replication: &Replication) {
    let mut state = replication.state.lock();
    let mut is_left = false;
    let mut next_id = 0;
    // The lock is let go for each send, so replicas may come and go meanwhile.
    while let Some((&id, replica)) = state.replicas.range_mut(next_id..).next() {
        next_id = id + 1;
        // Whoever has the run looks at the backlog again afterwards.
        let Some(mut run) = replica.run.take() else { continue };
        let stream = replica.stream.clone();
        if run.is_empty()
            && !replica.is_encrypted
            && state
                .replicator
                .unsent_bytes(id)
                .is_some_and(|len| (1..MAX_FLUSH_BYTES).contains(&len))
            && state.replicator.read_stream(id, &mut run) != Pace::WhenGrown
        {
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            // The sender meets any error again.
            let sent = MutexGuard::unlocked(&mut state, || send(stream.socket(), &run, flags));
            let len = run.drain(..sent.unwrap_or(0)).len();
            replication.sent_bytes.fetch_add(len as u64, Relaxed);
        }
        is_left |= !run.is_empty() || state.replicator.unsent_bytes(id) > Some(0);
        state.put_back(id, run);
    }
    drop(state);
    if is_left {
        replication.wake_senders();
    }
}

#[derive(Clone)]
struct ReplicaConnection {
    replication: &'static Replication,
    client: Arc<Client>,
    stream: Arc<Stream>,
}

impl ReplicaConnection {
    fn id(&self) -> ClientId {
        self.client.id
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&Self) -> io::Result<()> + Send + 'static) {
        let this = self.clone();
        if let Err(error) = threads::spawn(name, move || this.end(work(&this))) {
            self.end(Err(error));
        }
    }

    fn end(&self, result: io::Result<()>) {
        let reason = result.map_or_else(|error| error.to_string(), |()| "it is done".into());
        drive(self.replication, |replicator| replicator.handle_replica_lost(self.id(), &reason));
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.replication.sent_bytes.fetch_add(bytes.len() as u64, Relaxed);
        (&*self.stream).write_all(bytes)
    }

    /// Sends all that precedes the stream.
    fn send_opening(&self, parcels: &Receiver<Parcel>) -> io::Result<()> {
        let (replication, id) = (self.replication, self.id());
        let mut has_begun = false;
        loop {
            let parcel = parcels.recv_timeout(KEEPALIVE_PERIOD);
            let timeout = Duration::from_secs(replication.runtime.rules().config.repl_timeout);
            self.stream.socket().set_write_timeout(Some(timeout))?;
            if !has_begun && matches!(parcel, Ok(Parcel::Run(_) | Parcel::File(_))) {
                drive(replication, |replicator| replicator.handle_snapshot_sending(id));
                has_begun = true;
            }
            match parcel {
                Ok(Parcel::Probe(port)) => {
                    let generation = self.probe(port).unwrap_or_else(|error| {
                        log::info!("Cannot ask a replica its version at port {port}: {error:?}");
                        Generation::Current
                    });
                    drive(replication, |replicator| replicator.handle_probed(id, generation));
                }
                Ok(Parcel::Resume(line)) => return self.write(line.as_bytes()),
                Ok(Parcel::Answer(line)) => self.write(line.as_bytes())?,
                Ok(Parcel::Run(bytes)) => self.write(&bytes)?,
                Ok(Parcel::Mark(mark)) => break self.write(mark.as_bytes())?,
                Ok(Parcel::File(mut file)) => {
                    self.write(format!("${}\r\n", file.metadata()?.len()).as_bytes())?;
                    let len = self.stream.send_file(&mut file)?;
                    replication.sent_bytes.fetch_add(len, Relaxed);
                    break;
                }
                Err(RecvTimeoutError::Timeout) if has_begun => {}
                Err(RecvTimeoutError::Timeout) => self.write(b"\n")?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("its snapshot failed"));
                }
            }
        }
        drive(replication, |replicator| replicator.handle_snapshot_sent(id));
        Ok(())
    }

    /// It dials the address that the replica came from and never one that it announced, so a
    /// client cannot aim the master at a third host.
    fn probe(&self, port: u16) -> Result<Generation, PeerError> {
        let host = self.stream.socket().peer_addr().map_err(PeerError::Write)?.ip().to_canonical();
        let rules = self.replication.runtime.rules();
        let dialer = Dialer::new(&rules.config, &rules.tls.replication);
        let mut peer = Peer::open(&dialer, (&host.to_string(), port), PROBE_TIMEOUT)?;
        Generation::PROBES.iter().for_each(|(name, _)| peer.queue(&[name]));
        let errors = Generation::PROBES.iter().map(|_| match peer.receive() {
            Err(PeerError::Refused(error)) => Ok(error),
            other => other.map(|_| String::new()),
        });
        Ok(Generation::from_probes(&errors.collect::<Result<Vec<_>, _>>()?))
    }

    fn send_stream(&self) -> io::Result<()> {
        self.stream.socket().set_write_timeout(None)?;
        let (replication, id) = (self.replication, self.id());
        let mut state = replication.state.lock();
        state.put_back(id, Vec::new());
        while let Some(replica) = state.replicas.get_mut(&id) {
            let Some(mut run) = replica.run.take() else {
                replication.grown.wait(&mut state);
                continue;
            };
            let pace = match run.is_empty() {
                true => state.replicator.read_stream(id, &mut run),
                false => Pace::AtOnce,
            };
            if !run.is_empty() {
                MutexGuard::unlocked(&mut state, || self.write(&run))?;
                run.clear();
            }
            state.put_back(id, run);
            match pace {
                Pace::Never => break,
                Pace::WhenGrown => replication.grown.wait(&mut state),
                Pace::AtLeisure
                    if !state.replicator.is_prompt(id) && !state.replicator.is_urgent(id) =>
                {
                    replication.urgent.wait_for(&mut state, LINGER);
                }
                Pace::AtLeisure | Pace::AtOnce => {}
            }
        }
        Ok(())
    }

    fn hear(&self) -> io::Result<()> {
        let mut chunk = [0; 1024];
        loop {
            let len = match (&*self.stream).read(&mut chunk) {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            self.client.activity.lock().last_active_ms = clock::steady_ms();
            drive(self.replication, |it| it.handle_replica_bytes(self.id(), &chunk[..len]));
            waits::review(self.replication);
        }
    }
}
