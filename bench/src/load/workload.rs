//! What a load sends. Requests are written in the notation that `tables/workloads.txt` describes.

/// What running a workload does to the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Keeps its size, so the next run can use it.
    Stable,
    Grows,
    /// Each request takes one preloaded element, so a run ends when they are gone.
    Consumes,
}

/// A request that writes some of the data which a workload expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preload<'a> {
    pub request: &'a str,
    /// How often it is sent, or `None` for once for each key.
    pub count: Option<u64>,
}

/// What a connection that is not a sender does after its first request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Reads whatever comes.
    Bystander,
    /// Waits in that request for the whole run.
    Blocked,
    /// Gets one message for each request of the senders.
    Subscriber,
    /// Repeats its request. One of the workers is served for each request of the senders.
    Worker,
}

/// Connections beside the senders.
#[derive(Clone, Copy, Debug)]
pub struct Company<'a> {
    pub role: Role,
    pub count: usize,
    pub request: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    pub name: &'a str,
    /// Requests, each with its weight.
    pub mix: &'a [(u32, &'a str)],
    pub preloads: &'a [Preload<'a>],
    /// A command that is sent once, and whose reply takes the place of `{answer}`.
    pub question: Option<&'a str>,
    /// What each sender begins with.
    pub greeting: &'a str,
    pub company: Option<Company<'a>>,
    pub effect: Effect,
}

impl<'a> Workload<'a> {
    /// A workload that needs no preparation.
    pub const fn of(mix: &'a [(u32, &'a str)]) -> Self {
        Self {
            name: "",
            mix,
            preloads: &[],
            question: None,
            greeting: "PING",
            company: None,
            effect: Effect::Grows,
        }
    }

    /// The messages that the company gets for each request.
    pub(super) fn messages_per_request(&self) -> u64 {
        match self.company {
            Some(Company { role: Role::Subscriber, count, .. }) => count as u64,
            Some(Company { role: Role::Worker, .. }) => 1,
            _ => 0,
        }
    }
}
