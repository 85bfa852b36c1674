//! The suite that runs the table of workloads.
//!
//! For each row every server gets its data and its connections, and then they take short turns.
//! A machine's speed drifts over seconds, so turns that lie close together compare best.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::compare::canned::Canned;
use crate::compare::certificate::Certificate;
use crate::compare::lab::Lab;
use crate::compare::sheet::{Line, Sheet};
use crate::compare::stand::Stand;
use crate::load::{Caller, Effect, Generator, Limit, Load, Target};
use crate::table::{Row, WORKLOADS};

/// No key takes less, so a request for each this many bytes fills a row's headroom.
const MIN_KEY_BYTES: u64 = 64;

enum Client {
    Pooled(Box<Generator<'static>>),
    Reconnecting(Box<Caller>),
}

impl Client {
    /// Sends for about this long, and returns the number of requests.
    fn run(&mut self, duration: Duration) -> Result<u64> {
        match self {
            Self::Pooled(generator) => {
                Ok(generator.run(Limit::duration(duration))?.checked()?.requests)
            }
            Self::Reconnecting(caller) => {
                let start = Instant::now();
                let mut requests = 0;
                while start.elapsed() < duration {
                    caller.call()?;
                    requests += 1;
                }
                Ok(requests)
            }
        }
    }

    /// The processor time of each request in one turn, in µs.
    fn time(
        &mut self,
        duration: Duration,
        mut cpu_time: impl FnMut() -> Result<Duration>,
    ) -> Result<f64> {
        let before = cpu_time()?;
        let requests = self.run(duration)?;
        ensure!(requests > 0, "--duration is too short for a single request");
        Ok(cpu_time()?.saturating_sub(before).as_secs_f64() * 1e6 / requests as f64)
    }
}

pub fn measure(lab: &Lab) -> Result<()> {
    let mut sheet = Sheet::new(lab, "Server CPU per request, µs", 3, &[1, 4])?;
    let certificate = Certificate::generate()?;
    let mut stands: Vec<Option<Stand>> = sheet.columns.iter().map(|_| None).collect();
    for row in lab.rows(&WORKLOADS)? {
        let mut line = sheet.begin(&row);
        // All start before any is used, since a cluster node takes seconds to come up.
        for index in line.missing() {
            if !stands[index].as_ref().is_some_and(|stand| stand.suits(&row)) {
                stands[index] = None;
                match Stand::start(lab, sheet.columns[index], &row, &certificate) {
                    Ok(stand) => stands[index] = Some(stand),
                    Err(error) => sheet.fail(&mut line, index, &error),
                }
            }
        }
        measure_row(lab, &sheet, &row, &mut line, &mut stands)?;
        sheet.finish(line)?;
    }
    sheet.publish();
    Ok(())
}

fn measure_row(
    lab: &Lab,
    sheet: &Sheet,
    row: &Row,
    line: &mut Line,
    stands: &mut [Option<Stand>],
) -> Result<()> {
    let load = lab.scaled_load(row);
    let missing = line.missing();
    let mut turns = Vec::new();
    for (index, stand) in stands.iter_mut().enumerate().filter(|it| missing.contains(&it.0)) {
        let stand = stand.as_mut().expect("a column that failed to start is not missing");
        match warm_up(lab, stand, row, &load) {
            Ok(client) => turns.push((index, stand, client)),
            Err(error) => sheet.fail(line, index, &error),
        }
    }
    let mut limit = match turns.first() {
        Some((_, stand, _)) if row.has_limit => Some(start_limit(lab, stand.target(), &load)?),
        _ => None,
    };

    // Data that is used up lasts for one turn, so that is made longer.
    let is_consumed = load.workload.effect == Effect::Consumes;
    let rounds = if is_consumed { 1 } else { lab.rounds };
    let duration = lab.duration() * (lab.rounds / rounds);
    for _ in 0..rounds {
        turns.retain_mut(|(index, stand, client)| {
            let sample = client.time(duration, || stand.cpu_time());
            let sample = sample.inspect_err(|error| sheet.fail(line, *index, error));
            sample.map(|sample| line.record(*index, sample)).is_ok()
        });
        if let Some((canned, client)) = &mut limit {
            line.limit.push(client.time(duration, || canned.cpu_time())?);
        }
        // Nobody always follows the same server.
        turns.reverse();
    }
    Ok(())
}

fn warm_up(lab: &Lab, stand: &mut Stand, row: &Row, load: &Load<'static>) -> Result<Client> {
    stand.prepare(row, load)?;
    let mut client = if row.reconnects {
        Client::Reconnecting(Caller::new(stand.target(), load)?.into())
    } else {
        let mut generator = Generator::connect(stand.target(), load)?;
        if let Some(headroom_bytes) = row.headroom_bytes {
            let requests = headroom_bytes / MIN_KEY_BYTES.max(load.value_bytes as u64);
            generator.run(Limit::requests(requests))?.checked()?;
            ensure!(stand.has_evicted()?, "the headroom was not used up");
        }
        Client::Pooled(generator.into())
    };
    if load.workload.effect != Effect::Consumes {
        client.run(lab.duration() / 3)?;
    }
    Ok(client)
}

/// Starts the server that does no work, with the reply that the one at `model` gives.
fn start_limit(lab: &Lab, model: Target, load: &Load<'static>) -> Result<(Canned, Client)> {
    let workload = load.workload;
    let is_plain =
        workload.mix.len() == 1 && workload.question.is_none() && workload.company.is_none();
    ensure!(is_plain, "{}: `limit` takes one kind of request, and no company", workload.name);
    let sample = Caller::new(model, load)?.call()?;
    let canned = Canned::start(lab.cores.servers[0], load.connections, sample)?;
    let mut client =
        Client::Pooled(Generator::connect_silently(&canned.address.into(), load)?.into());
    client.run(lab.duration() / 3)?;
    Ok((canned, client))
}
