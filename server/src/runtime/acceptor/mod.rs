//! The thread that listens, and hands each new connection to the core that has the fewest.

mod handshakes;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use pinion_net::{Event, ListeningReactor, Reactor, Socket, Waker};

use self::handshakes::Handshakes;
use crate::config::Config;
use crate::os::listeners::Listeners;
use crate::os::threads;
use crate::runtime::clients;
use crate::runtime::hub::{CoreHandle, Mail, Runtime};

const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";
const PROTECTED_MODE: &str = "-DENIED This server is in protected mode: the default user has no \
    password, so it takes connections only from its own host. To connect from elsewhere, set a password \
    (requirepass, or an ACL rule for the default user). On a network where every host is trusted you can \
    instead set 'protected-mode no', in the configuration or with CONFIG SET from the server's own host.\r\n";

/// Handshakes that are begun beyond `maxclients`, only so that their clients can be told why not.
const SPARE_HANDSHAKES: usize = 16;

type Order = (Arc<Config>, mpsc::Sender<anyhow::Result<()>>);

pub struct Acceptor {
    waker: Waker,
    orders: Mutex<Vec<Order>>,
    is_open: Once,
}

impl Acceptor {
    pub fn new() -> io::Result<Self> {
        Ok(Self { waker: Waker::new()?, orders: Mutex::default(), is_open: Once::new() })
    }

    pub fn start(&'static self, runtime: &'static Runtime) -> io::Result<()> {
        threads::spawn("acceptor", move || self.run(runtime).expect("the reactor works")).map(drop)
    }

    /// Listens where `config` says, in place of the present addresses, which stay if that fails.
    pub fn listen(&self, config: Arc<Config>) -> anyhow::Result<()> {
        let (sender, receiver) = mpsc::channel();
        self.orders.lock().push((config, sender));
        self.waker.wake();
        receiver.recv().expect("the thread lives as long as the process")
    }

    /// Lets connections in. Until then they wait in the kernel's queue.
    pub fn open(&self) {
        self.is_open.call_once(|| {});
    }

    fn run(&self, runtime: &Runtime) -> io::Result<()> {
        let mut reactor = ListeningReactor::new(self.waker.clone())?;
        let (mut listeners, mut handshakes) = (Listeners::default(), Handshakes::default());
        let mut present: Option<Arc<Config>> = None;
        loop {
            for (config, sender) in std::mem::take(&mut *self.orders.lock()) {
                let result =
                    listeners.open_tcp(&mut reactor, &config).and_then(|()| match present {
                        None => listeners.open_unix(&mut reactor, &config),
                        Some(_) => Ok(()),
                    });
                if result.is_ok() {
                    present = Some(config);
                } else if let Some(Err(error)) =
                    present.as_ref().map(|config| listeners.open_tcp(&mut reactor, config))
                {
                    log::warn!("{error:#}");
                }
                drop(sender.send(result));
            }
            if present.is_some() {
                self.is_open.wait();
            }
            let (timeout, mut encrypted) = (handshakes.expire(&mut reactor), Vec::new());
            reactor.turn(timeout, |event| match event {
                Event::Accepted { listener, socket } if listeners.is_tls(listener) => {
                    encrypted.push(socket);
                }
                Event::Accepted { socket, .. } => admit(runtime, socket),
                Event::Detached { conn, socket } => {
                    handshakes.finish(conn, socket).into_iter().for_each(|it| admit(runtime, it));
                }
                _ => {}
            })?;
            for socket in encrypted {
                if let Err(error) = greet(runtime, &mut handshakes, &mut reactor, socket) {
                    runtime.counters.connections_rejected.fetch_add(1, Relaxed);
                    log::debug!("A TLS connection is refused: {error}");
                }
            }
        }
    }
}

/// A closed connection counts for as long as it has output, since it keeps its descriptor.
fn connection_counts(runtime: &Runtime) -> impl Iterator<Item = usize> {
    let count = |core: &CoreHandle| {
        core.connections.load(Relaxed) + core.flushing_connections.load(Relaxed)
    };
    runtime.cores.iter().map(move |core| count(core))
}

fn greet(
    runtime: &Runtime,
    handshakes: &mut Handshakes,
    reactor: &mut Reactor,
    socket: Socket,
) -> anyhow::Result<()> {
    let (rules, count) = (runtime.rules(), connection_counts(runtime).sum::<usize>());
    let has_room = count + handshakes.count() < rules.config.maxclients + SPARE_HANDSHAKES;
    anyhow::ensure!(has_room, "there are too many clients");
    let socket = socket.secured_by(rules.tls.clients.accept()?);
    anyhow::ensure!(socket.session().is_some(), "tls-port is being turned off");
    Ok(handshakes.begin(reactor, socket)?)
}

fn admit(runtime: &Runtime, socket: Socket) {
    let rules = runtime.rules();
    let is_exposed = rules.config.protected_mode && !rules.access.requires_password();
    let refusal = if connection_counts(runtime).sum::<usize>() >= rules.config.maxclients {
        TOO_MANY_CLIENTS
    } else if is_exposed && !socket.peer_address().is_ok_and(|peer| clients::is_local(&peer)) {
        PROTECTED_MODE
    } else {
        if let Err(error) =
            socket.set_keepalive(Duration::from_secs(rules.config.tcp_keepalive.into()))
        {
            log::debug!("A connection has no keep-alive: {error}");
        }
        let (core, _) = connection_counts(runtime)
            .enumerate()
            .min_by_key(|(_, count)| *count)
            .expect("there is a core");
        runtime.cores[core].connections.fetch_add(1, Relaxed);
        runtime.counters.connections_received.fetch_add(1, Relaxed);
        return runtime.post(core, Mail::Connect(socket, runtime.new_client_id()));
    };
    runtime.counters.connections_rejected.fetch_add(1, Relaxed);
    socket.refuse(refusal.as_bytes());
}
