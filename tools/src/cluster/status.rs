//! `pinion cluster status`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::ExitCode;
use std::time::Duration;

use pinion_cluster::node::{SLOT_COUNT, SlotSet};
use pinion_resp::Info;

use super::node::Node;
use super::topology::{Member, Topology, describe};
use crate::server::ServerUrl;

const TIMEOUT: Duration = Duration::from_secs(3);
const BAR_CELLS: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    /// Any node: HOST:PORT, or redis://USER:PASSWORD@HOST:PORT
    #[arg(default_value = crate::login::address_or(7000))]
    node: ServerUrl,
}

/// What a node says about itself.
struct Vitals {
    keys: u64,
    offset: u64,
    is_linked: bool,
    is_serving: bool,
    /// Why no replica could take over from it, if it is a guarded master.
    obstacle: Option<String>,
    view: Topology,
}

impl Vitals {
    fn read(member: &Member) -> anyhow::Result<Self> {
        let mut node = Node::connect(&member.url, TIMEOUT)?;
        let info = node.info()?;
        Ok(Self {
            keys: node.ask("DBSIZE")?,
            offset: info.get("master_repl_offset").unwrap_or(0),
            is_linked: info.is("master_link_status", "up"),
            is_serving: node.is_serving()?,
            obstacle: obstacle(&info),
            view: node.topology()?,
        })
    }
}

fn obstacle(info: &Info) -> Option<String> {
    let voters: usize = info.get("roster_voters")?;
    let voters_up: usize = info.get("roster_voters_up")?;
    match info.text("safe_failover")? {
        "alone" | "claiming" => info.text("safe_failover_reason").map(String::from),
        "on" if 2 * voters_up <= voters => {
            Some(format!("{voters_up} of its {voters} voters are up"))
        }
        _ => None,
    }
}

impl Options {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let is_sound = show(&Node::connect(&self.node, TIMEOUT)?.topology()?)?;
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Prints each master with its replicas, then what is wrong. Returns whether nothing is.
pub fn show(topology: &Topology) -> anyhow::Result<bool> {
    let width = topology.0.iter().map(|member| member.address().len()).max().unwrap_or(0);
    let mut text =
        format!("{:width$}  {:8}  {:7}  {:>10}  slots, or lag\n", "node", "id", "role", "keys");
    let mut problems = Vec::new();
    let mut row = |member: &Member, vitals: &anyhow::Result<Vitals>, detail: String| {
        problems.extend(
            problem(member, vitals, topology).map(|it| format!("{} {it}", member.address())),
        );
        let role = if member.master.is_some() { "replica" } else { "master" };
        let keys = vitals.as_ref().map_or("?".into(), |vitals| vitals.keys.to_string());
        writeln!(
            text,
            "{:width$}  {:8}  {role:7}  {keys:>10}  {detail}",
            member.address(),
            member.short_id()
        )
    };
    for master @ Member { slots, .. } in topology.masters() {
        let vitals = Vitals::read(master);
        row(master, &vitals, format!("{} {:>5}  {}", bar(slots), slots.len(), describe(slots)))?;
        for replica in topology.replicas_of(master) {
            let own = Vitals::read(replica);
            row(replica, &own, lag(vitals.as_ref().ok(), own.as_ref().ok()))?;
        }
    }
    if topology.unserved_slots() > 0 {
        problems.push(format!("{} slots have no master", topology.unserved_slots()));
    }
    match problems.is_empty() {
        true => writeln!(text, "\nAll {SLOT_COUNT} slots are served.")?,
        false => writeln!(text, "\nProblems:\n  {}", problems.join("\n  "))?,
    }
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(problems.is_empty())
}

fn problem(
    member: &Member,
    vitals: &anyhow::Result<Vitals>,
    topology: &Topology,
) -> Option<String> {
    let vitals = match vitals {
        Ok(vitals) => vitals,
        Err(error) => return Some(format!("does not answer: {}", error.root_cause())),
    };
    let open = vitals.view.member(&member.id).map_or(0, |itself| itself.open_slots.len());
    let has_replicas = topology.replicas_of(member).next().is_some();
    let obstacle = vitals.obstacle.as_ref().filter(|_| has_replicas);
    Some(match () {
        () if member.is_failing => "is taken for failed".into(),
        () if !vitals.is_serving => "says that the cluster is down".into(),
        () if !topology.agrees_with(&vitals.view) => "disagrees about who has which slots".into(),
        () if open > 0 => format!("has {open} slots in the middle of a move"),
        () if member.master.is_some() && !vitals.is_linked => "is not linked to its master".into(),
        () => format!("cannot fail over: {}", obstacle?),
    })
}

fn lag(master: Option<&Vitals>, replica: Option<&Vitals>) -> String {
    match master.zip(replica).filter(|(_, replica)| replica.is_linked) {
        Some((master, replica)) => {
            format!("└ {} bytes behind", master.offset.saturating_sub(replica.offset))
        }
        None => "└ lag unknown".into(),
    }
}

/// The slots from first to last, in cells that are full, partly filled or empty.
fn bar(slots: &SlotSet) -> String {
    const CELL_SLOTS: usize = SLOT_COUNT / BAR_CELLS;
    let mut cells = [0; BAR_CELLS];
    slots.iter().for_each(|slot| cells[usize::from(slot) / CELL_SLOTS] += 1);
    let shade = |&count: &usize| match count {
        0 => '·',
        CELL_SLOTS => '█',
        _ => '▒',
    };
    cells.iter().map(shade).collect()
}
