//! An operator who passes one slot from shard to shard, and the clients of that slot.
//!
//! Clients append to its keys and are told the whole value. So **each answer must continue every answer
//! that came before its request**, whichever shard gave that one.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;

use crate::bus;
use crate::server::Server;
use crate::server::moves::{KEYS, Reply, Request, moving_slot};

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Atomic,
    KeyByKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Rest,
    Export,
    // As `redis-cli --cluster reshard` does it.
    Importing,
    Migrating,
    Migrate { replaces: bool },
    TellTarget,
    TellSource,
}

struct State {
    step: Step,
    /// Counts the steps, so that a late reply moves nothing on.
    serial: u64,
    source: usize,
    target: usize,
    /// Whether the move counts as over once the target serves, whatever the source knows.
    is_hasty: bool,
    /// Whether the target has served the slot as its own during this step.
    has_arrived: bool,
    /// The longest value that has been answered.
    values: [String; KEYS.len()],
    /// Requests that the present move's source has sent on to its target.
    asked: Vec<(usize, String, String)>,
    is_read: [bool; KEYS.len()],
    fault: Option<String>,
    moves: u64,
}

pub struct Mover {
    state: Rc<RefCell<State>>,
    group_count: usize,
    last_token: u64,
}

impl State {
    fn go(&mut self, step: Step) {
        log::info!("The move from shard {} to {} is at {step:?}", self.source, self.target);
        self.step = step;
        self.serial += 1;
        self.has_arrived = false;
    }

    fn start(&mut self, target: usize, way: Way, is_hasty: bool) {
        if self.step == Step::Rest && target != self.source {
            self.target = target;
            self.is_hasty = is_hasty;
            self.go(match way {
                Way::Atomic => Step::Export,
                Way::KeyByKey => Step::Importing,
            });
        }
    }

    fn finish(&mut self) {
        self.go(Step::Rest);
        self.source = self.target;
        self.moves += 1;
        self.asked.clear();
    }

    fn hear(&mut self, reply: &Reply) {
        match (self.step, reply) {
            (Step::Importing, Reply::Done) => self.go(Step::Migrating),
            (Step::Migrating, Reply::Done) => self.go(Step::Migrate { replaces: false }),
            (Step::Migrate { replaces: false }, Reply::BusyKey) => {
                self.go(Step::Migrate { replaces: true });
            }
            (Step::Migrate { .. }, Reply::NoKey) => self.go(Step::TellTarget),
            (Step::Migrate { replaces: true }, _) => self.go(Step::Migrate { replaces: false }),
            (Step::TellTarget, Reply::Done) => self.go(Step::TellSource),
            (Step::TellSource, Reply::Done) => self.finish(),
            _ => {}
        }
    }

    fn check(&mut self, key: usize, known: &str, value: String) {
        let longest = &mut self.values[key];
        if !value.starts_with(known)
            || !value.starts_with(&**longest) && !longest.starts_with(&value)
        {
            log::info!("Key {key} is {value:?} after {longest:?}");
            self.fault.get_or_insert(format!("key {key} is {value:?} after {longest:?}"));
        } else if value.len() > longest.len() {
            *longest = value;
        }
        self.is_read[key] = true;
    }
}

impl Mover {
    pub fn new(group_count: usize) -> Self {
        let owns = |&group: &usize| bus::share(group, group_count).contains(moving_slot());
        let source = (0..group_count).find(owns).expect("every slot has an owner");
        let state = State {
            step: Step::Rest,
            serial: 0,
            source,
            target: source,
            is_hasty: false,
            has_arrived: false,
            values: Default::default(),
            asked: Vec::new(),
            is_read: Default::default(),
            fault: None,
            moves: 0,
        };
        Self { state: Rc::new(RefCell::new(state)), group_count, last_token: 0 }
    }

    /// The shards that the slot moves from and to. Between moves both are its owner.
    pub fn sides(&self) -> [usize; 2] {
        let state = self.state.borrow();
        [state.source, state.target]
    }

    /// Begins a hasty move, unless one is under way.
    pub fn start(&mut self, target: usize, way: Way) {
        self.state.borrow_mut().start(target, way, true);
    }

    pub fn start_at_random(&mut self, rng: &mut Rng) {
        let state = &mut *self.state.borrow_mut();
        let target = (state.source + rng.usize(1..self.group_count)) % self.group_count;
        let way = if rng.bool() { Way::Atomic } else { Way::KeyByKey };
        // A source that is not told of a move key by key must hear of it before the next but one.
        state.start(target, way, matches!(way, Way::Atomic) && rng.bool());
    }

    /// Sends clients' requests to every server that takes itself for a master, and the next order.
    pub fn act(&mut self, servers: &mut [Server], rng: &mut Rng) {
        let masters: Vec<_> =
            (0..servers.len()).filter(|&node| servers[node].is_master()).collect();
        for &node in &masters {
            self.last_token += 1;
            let token = if rng.bool() { format!("{} ", self.last_token) } else { String::new() };
            let key = rng.usize(..KEYS.len());
            let known = self.state.borrow().values[key].clone();
            self.append(servers, node, (key, token, known), false);
        }
        let one_of = |group: usize, rng: &mut Rng| {
            rng.choice(Vec::from_iter(
                masters.iter().copied().filter(|node| node % self.group_count == group),
            ))
        };
        let [source, target] = self.sides().map(|group| one_of(group, rng));
        let (Some(source), Some(target)) = (source, target) else { return };
        let asked = std::mem::take(&mut self.state.borrow_mut().asked);
        asked.into_iter().for_each(|request| self.append(servers, target, request, true));
        // A request may have been the last thing that a server did.
        if servers[source].is_master() && servers[target].is_master() {
            self.give_order(servers, source, target);
        }
    }

    fn append(
        &self,
        servers: &mut [Server],
        node: usize,
        (key, token, known): (usize, String, String),
        is_asking: bool,
    ) {
        let state = self.state.clone();
        let State { moves, serial, source, target, .. } = *state.borrow();
        let shows_arrival = node % self.group_count == target && !is_asking;
        // The source of an earlier move may not have heard that it is over, and names another target.
        let is_source = node % self.group_count == source;
        let request = Request::Append { key, token: token.clone(), is_asking };
        servers[node].request_move(
            request,
            Box::new(move |reply| {
                let state = &mut *state.borrow_mut();
                match reply {
                    Reply::Value(value) => {
                        state.check(key, &known, value);
                        let is_moving = state.serial == serial && state.step != Step::Rest;
                        state.has_arrived |= is_moving && shows_arrival;
                        if state.has_arrived && state.is_hasty {
                            state.finish();
                        }
                    }
                    Reply::Ask if is_source && state.moves == moves => {
                        state.asked.push((key, token, known))
                    }
                    _ => {}
                }
            }),
        );
    }

    fn give_order(&self, servers: &mut [Server], source: usize, target: usize) {
        let [source_id, target_id] = [source, target].map(|node| servers[node].cluster_id());
        let State { step, serial, target: group, has_arrived, .. } = *self.state.borrow();
        let (node, request) = match step {
            Step::Rest => return,
            Step::Export => {
                // As `pinion cluster rebalance` does, it waits until the nodes agree. That alone is not
                // enough: after a hasty move and a restart, all maps may be from before that move.
                let mut views = servers.iter().filter_map(Server::owner_of_moving_slot);
                let is_target = |node: usize| node % self.group_count == group;
                if has_arrived && views.all(|owner| owner.is_some_and(is_target)) {
                    return self.state.borrow_mut().finish();
                }
                (source, Request::Export(target_id))
            }
            Step::Importing => (target, Request::Importing(source_id)),
            Step::Migrating => (source, Request::Migrating(target_id)),
            Step::Migrate { replaces } => (source, Request::Migrate { replaces }),
            Step::TellTarget => (target, Request::Assign(target_id)),
            Step::TellSource => (source, Request::Assign(target_id)),
        };
        let state = self.state.clone();
        servers[node].request_move(
            request,
            Box::new(move |reply| {
                let state = &mut *state.borrow_mut();
                if state.serial == serial {
                    state.hear(&reply);
                }
            }),
        );
    }

    pub fn forget_reads(&self) {
        self.state.borrow_mut().is_read.fill(false);
    }

    /// Whether no move is under way, and each key has been read since [`Self::forget_reads`].
    pub fn is_done(&self) -> bool {
        let state = self.state.borrow();
        state.step == Step::Rest && state.is_read.iter().all(|&is_read| is_read)
    }

    /// How many moves it has finished, and the first answer that was wrong.
    pub fn outcome(&self) -> (u64, Option<String>) {
        let state = self.state.borrow();
        (state.moves, state.fault.clone())
    }
}
