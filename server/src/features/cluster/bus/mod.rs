//! The thread that carries the node's messages.
//!
//! Other nodes take a silence for a failure, so this thread waits for nothing but its sockets: not for
//! the log, for `nodes.conf`, for a dial or for a job. The one exception is deliberate: see
//! [`watchdog`]. Each turn reads what has arrived, runs the node under its lock, and then writes.

mod passwords;
mod watchdog;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pinion_cluster::node::wire::{self, Body, MAX_CONTROL_BYTES, Malformed, Message, Publication};
use pinion_cluster::node::{Action, LinkId, Node};
use pinion_engine::ClientId;
use pinion_net::{Address, Listener, Socket};

use self::passwords::PasswordWatch;
use self::watchdog::Watchdog;
use super::control::Control;
use crate::features::cluster::Cluster;
use crate::features::replication;
use crate::os::dial::{ConnectionEvent, Connections, Dialer};
use crate::runtime::{Job, clients};

/// How often the cores, the replicas and the links' buffers are looked at.
const INSPECTION_PERIOD_MS: u64 = 100;

type Arrival = ConnectionEvent<LinkId, Box<Message>>;

struct Bus {
    cluster: &'static Cluster,
    control: &'static Control,
    connections: Connections<LinkId>,
    passwords: PasswordWatch,
    watchdog: Watchdog,
    /// The replicas that the node has been told of, in order.
    replicas: Vec<ClientId>,
    inspected_ms: u64,
}

pub fn run(cluster: &'static Cluster, listeners: Vec<Listener>) -> io::Result<()> {
    let control = cluster.control();
    let mut connections = Connections::new(control.waker.clone())?;
    listeners.into_iter().try_for_each(|listener| connections.listen(listener))?;
    let mut bus = Bus {
        cluster,
        control,
        connections,
        passwords: PasswordWatch::new(),
        watchdog: Watchdog::default(),
        replicas: Vec::new(),
        inspected_ms: 0,
    };
    let mut wake_ms = 0;
    loop {
        let timeout = Duration::from_millis(wake_ms - control.now_ms().min(wake_ms));
        let arrivals = bus.connections.wait(timeout, |input| {
            parse(input).inspect_err(|problem| {
                log::warn!("Closing a link of the cluster bus over a message: {problem}");
            })
        })?;
        if control.now_ms() >= bus.inspected_ms + INSPECTION_PERIOD_MS {
            bus.watchdog.await_cores(cluster);
            bus.inspect_buffers();
            bus.report_new_replicas();
            bus.inspected_ms = control.now_ms();
        }
        wake_ms = bus.turn(arrivals);
    }
}

/// The message at the start of `input`, and its length.
fn parse(mut input: &[u8]) -> Result<Option<(Box<Message>, usize)>, Malformed> {
    let Some(frame) = wire::frame_len(input)?.and_then(|len| input.split_off(..len)) else {
        return Ok(None);
    };
    Ok(Some((Box::new(Message::decode(frame)?), frame.len())))
}

impl Bus {
    /// Runs the node and does what it wants. Returns when it is next due.
    fn turn(&mut self, arrivals: Vec<Arrival>) -> u64 {
        let control = self.control;
        let publications = std::mem::take(&mut *control.publications.lock());
        let new_passwords = self.passwords.poll(self.cluster);
        let mut state = control.lock();
        // This comes before the arrivals, so that none is judged by an earlier password.
        if let Some(passwords) = new_passwords {
            state.node.set_passwords(passwords);
        }
        state.exchange_with_cores(self.cluster);
        let deliveries = arrivals.into_iter().filter_map(|it| self.hand_in(&mut state.node, it));
        let deliveries = deliveries.collect();
        publications.into_iter().for_each(|publication| state.node.publish(publication));
        state.node.tick();
        state.exchange_with_cores(self.cluster);
        if state.node.wants_save() {
            control.file.save_soon();
        }
        let actions: Vec<_> = std::iter::from_fn(|| state.node.poll_action()).collect();
        let wake_ms = state.node.next_tick_ms();
        drop(state);
        deliver(self.cluster, deliveries);
        actions.into_iter().for_each(|action| self.act(action));
        wake_ms
    }

    /// Returns a message that is for this node's subscribers.
    fn hand_in(&mut self, node: &mut Node, arrival: Arrival) -> Option<Publication> {
        match arrival {
            Arrival::Accepted(socket) => self.admit(node, socket),
            Arrival::Connected(..) => {}
            Arrival::Received(link, message) => {
                if node.receive(link, &message)
                    && let Body::Publish(publication) = message.body
                {
                    return Some(publication);
                }
            }
            Arrival::Closed(link) => node.link_closed(link),
        }
        None
    }

    /// With no password to prove, protected mode covers the bus as it does the clients' port.
    fn admit(&mut self, node: &mut Node, socket: Socket) {
        let (Ok(remote), Ok(Address::Tcp(local))) = (socket.peer_address(), socket.local_address())
        else {
            return;
        };
        let rules = self.cluster.runtime.rules();
        if rules.config.protected_mode
            && !rules.access.requires_password()
            && !clients::is_local(&remote)
        {
            return log::debug!("Protected mode refuses {remote} on the cluster bus");
        }
        let Address::Tcp(remote) = remote else { return };
        let keepalive = Duration::from_secs(rules.config.tcp_keepalive.into());
        let ip = |address: SocketAddr| address.ip().to_canonical().to_string();
        let link = node.accept(ip(remote), ip(local));
        let session = socket.set_keepalive(keepalive).and_then(|()| rules.tls.cluster.accept());
        if session.and_then(|tls| self.connections.adopt(link, socket.secured_by(tls))).is_err() {
            node.link_closed(link);
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Connect { link, ip, bus_port } => {
                let rules = self.cluster.runtime.rules();
                let dialer = Dialer::new(&rules.config, &rules.tls.cluster);
                self.connections.dial(link, dialer, ip, bus_port);
            }
            Action::Send(link, message) => {
                if let Some(output) = self.connections.output(link) {
                    message.encode(output);
                }
            }
            Action::Close(link) => self.connections.close(link, false),
        }
    }

    /// Closes the links that hold more memory than they may.
    fn inspect_buffers(&mut self) {
        let limit = self.cluster.runtime.rules().config.cluster_link_sendbuf_limit;
        let (overflowed, waiting): (BTreeMap<_, _>, _) = (self.connections.unsent())
            .filter(|(_, bytes)| *bytes > 0)
            .partition(|(_, bytes)| limit != 0 && *bytes as u64 > limit);
        let mut state = self.control.lock();
        state.unsent = waiting;
        state.overflowed_links += overflowed.len() as u64;
        for bytes in overflowed.values() {
            log::warn!("Closing a link with {bytes} unsent bytes (cluster-link-sendbuf-limit)");
        }
        // Only a published message is this long, and a stranger's would be thrown away.
        let flooded = (self.connections.unparsed())
            .filter(|&(link, bytes)| bytes > MAX_CONTROL_BYTES && !state.node.believes(link))
            .map(|(link, _)| link);
        for link in flooded.chain(overflowed.into_keys()).collect::<Vec<_>>() {
            state.node.link_closed(link);
            self.connections.close(link, false);
        }
    }

    /// Each counts once, so that a replica which stays attached after CLUSTER FORGET stays forgotten.
    fn report_new_replicas(&mut self) {
        let attached = replication::replica_endpoints(self.cluster.replication);
        for (_, replica) in attached.iter().filter(|(id, _)| !self.replicas.contains(id)) {
            self.control.lock().node.replica_attached(&replica.host, replica.port);
        }
        self.replicas = attached.into_iter().map(|(id, _)| id).collect();
    }
}

/// Hands other nodes' messages to this one's subscribers.
fn deliver(cluster: &Cluster, publications: Vec<Publication>) {
    if publications.is_empty() {
        return;
    }
    cluster.runtime.submit(Job::on(cluster.runtime.all_shards(), move |cx| {
        for Publication { is_sharded, channel, payload } in publications {
            if is_sharded {
                cx.publish_to_shard_channel(&channel, &payload);
            } else {
                cx.publish(&channel, &payload);
            }
        }
    }));
}
