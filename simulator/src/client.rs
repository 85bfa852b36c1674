//! Clients, which know nothing but their replies and write all of those into the history.
//!
//! A *writer* sends pipelines of random operations, and tries another server of its group after a
//! refusal, a close or a long silence. So it goes on writing to a deposed master for as long as that
//! lets it. A *reader* stays with one server, of whatever role, and surveys all its data.

use std::collections::VecDeque;

use crate::history::{Answer, Call, History, Origin};
use crate::model::{Names, Operation, OperationId};
use crate::wire::{self, Packet};
use crate::world::{Event, LinkId, NodeId, World};

const PATIENCE_MS: u64 = 1500;
const MAX_PIPELINE: usize = 3;

pub struct Client {
    node: NodeId,
    pub is_writer: bool,
    pub group: usize,
    pub patience_ms: u64,
    names: Names,
    /// The first is the one that it uses.
    servers: VecDeque<NodeId>,
    connection: Option<Connection>,
    /// Its latest operation that has succeeded, and the latest such write.
    pub last_success: Option<OperationId>,
    pub last_write: Option<OperationId>,
}

struct Connection {
    link: LinkId,
    sent_count: usize,
    unanswered: VecDeque<OperationId>,
    was_refused: bool,
}

impl Client {
    pub fn new(
        node: NodeId,
        is_writer: bool,
        group: usize,
        names: Names,
        servers: &[NodeId],
    ) -> Self {
        let servers = servers.iter().copied().collect();
        Self {
            node,
            is_writer,
            group,
            patience_ms: PATIENCE_MS,
            names,
            servers,
            connection: None,
            last_success: None,
            last_write: None,
        }
    }

    pub fn server(&self) -> NodeId {
        self.servers[0]
    }

    /// Sends a pipeline, whether or not the last one has been answered.
    pub fn send(&mut self, world: &mut World<Packet>, history: &mut History) {
        let sent_ms = world.time_ms();
        let is_hopeless = |connection: &Connection| match connection.unanswered.front() {
            Some(&oldest) => sent_ms - history.calls[oldest].sent_ms > self.patience_ms,
            None => connection.was_refused,
        };
        if self.connection.as_ref().is_some_and(is_hopeless) {
            self.move_on(world);
        }
        let connection = self.connection.get_or_insert_with(|| Connection {
            link: world.connect(self.node, self.servers[0]),
            sent_count: 0,
            unanswered: VecDeque::new(),
            was_refused: false,
        });
        let mut bytes = Vec::new();
        for _ in 0..if self.is_writer { world.rng.usize(1..=MAX_PIPELINE) } else { 1 } {
            let id = history.calls.len();
            let operation = match self.is_writer {
                true => Operation::random(id, &mut world.rng),
                false => Operation::survey(),
            };
            operation.write_to(&mut bytes, &self.names);
            let origin = Origin { link: connection.link ^ 1, number: connection.sent_count };
            connection.sent_count += 1;
            connection.unanswered.push_back(id);
            history.ids.insert(origin, id);
            history.calls.push(Call { operation, origin, sent_ms, answer: None });
        }
        world.send(connection.link, Packet::Bytes(bytes));
    }

    pub fn handle(
        &mut self,
        event: Event<Packet>,
        world: &mut World<Packet>,
        history: &mut History,
    ) {
        match event {
            Event::Message(_, Packet::Bytes(bytes)) => {
                let connection = self.connection.as_mut().expect("only an open link delivers");
                for reply in wire::values(&bytes) {
                    let id = connection.unanswered.pop_front().expect("a reply has a request");
                    let call = &mut history.calls[id];
                    call.answer = Some(Answer { time_ms: world.time_ms(), reply });
                    if call.success().is_none() {
                        connection.was_refused = true;
                        continue;
                    }
                    self.last_success = Some(id);
                    if call.operation.writes() {
                        self.last_write = Some(id);
                    }
                }
            }
            Event::Closed(_) => self.move_on(world),
            _ => {}
        }
    }

    fn move_on(&mut self, world: &mut World<Packet>) {
        self.connection.take().into_iter().for_each(|connection| world.close(connection.link));
        self.servers.rotate_left(1);
    }
}
