//! What suites work with: servers on the right cores, interleaved rounds, and common measurements.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};

use super::Options;
use super::machine::Cores;
use super::report::{Metric, Report};
use super::server::{Contender, REDIS, Server, is_free};
use super::suites::Suite;
use crate::load::{Effect, Generator, Limit, Load, MAX_KEYS, Outcome};
use crate::run::PERCENTILES;
use crate::table::{Row, Table};

/// How many ports from the base may be used.
const PORT_COUNT: u16 = 100;
/// `--scale` goes no lower, so that every workload has something to work on.
const MIN_KEYS: u64 = 100;

pub struct Lab<'a> {
    pub options: &'a Options,
    pub contenders: &'a [Contender],
    pub cores: &'a Cores,
    pub rounds: u32,
    duration: Duration,
    has_run: Cell<bool>,
    ports_used: Cell<u16>,
    report: RefCell<Report>,
}

impl<'a> Lab<'a> {
    pub fn new(
        options: &'a Options,
        contenders: &'a [Contender],
        cores: &'a Cores,
        suite: &Suite,
    ) -> Self {
        let report = Report::new(contenders.iter().map(|each| each.name.clone()).collect());
        Self {
            options,
            contenders,
            cores,
            rounds: options.rounds.unwrap_or(suite.rounds),
            duration: options.duration.unwrap_or(suite.duration()),
            has_run: Cell::new(false),
            ports_used: Cell::new(0),
            report: report.into(),
        }
    }

    pub fn heading(&self, suite: &Suite) -> String {
        let scale = self.options.scale;
        format!(
            "## {}\n\n{}. Medians; a lead above 1× means that Pinion beats the best peer.\n\n\
             `pinion-bench compare {0} --rounds {} --duration {} --scale {scale}`\n",
            suite.name,
            suite.about,
            self.rounds,
            self.duration.as_secs_f64(),
        )
    }

    pub fn into_report(self) -> Report {
        self.report.into_inner()
    }

    pub fn note(&self, text: impl Into<String>) {
        self.report.borrow_mut().note(text.into());
    }

    pub fn fail(&self, what: &str, error: &Error) {
        eprintln!("{what} failed: {error:#}");
        self.report.borrow_mut().fail(format!("{what}: {error:#}"));
    }

    pub fn duration(&self) -> Duration {
        self.duration
    }

    pub fn scaled(&self, count: u64) -> u64 {
        ((count as f64 * self.options.scale) as u64).clamp(MIN_KEYS, MAX_KEYS)
    }

    /// A row's load at `--scale`, which leaves small key counts as they are.
    pub fn scaled_load(&self, row: &Row) -> Load<'static> {
        let keys = row.load.keys;
        Load { keys: if keys > MIN_KEYS { self.scaled(keys) } else { keys }, ..row.load }
    }

    /// Whether `--case` lets this one run.
    fn admits(&self, name: &str) -> bool {
        let filters = &self.options.cases;
        let name = format!("{name}$");
        let is_admitted = filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
        self.has_run.set(self.has_run.get() || is_admitted);
        is_admitted
    }

    pub fn has_run(&self) -> bool {
        self.has_run.get()
    }

    /// The rows to run: those of `table`, or of the file that `--rows` names.
    pub fn rows(&self, table: &Table) -> Result<Vec<Row>> {
        let mut rows = match &self.options.rows {
            Some(path) => {
                let read = || table.with_rows(&fs::read_to_string(path)?);
                read().with_context(|| format!("cannot read {}", path.display()))?.to_vec()
            }
            None => table.to_vec(),
        };
        rows.retain(|row| self.admits(&row.label()));
        Ok(rows)
    }

    /// The one beside Redis's server.
    pub fn redis_cli(&self) -> PathBuf {
        self.options.redis.with_file_name("redis-cli")
    }

    pub fn free_port(&self) -> Result<u16> {
        let base = self.options.base_port;
        let next = || {
            let offset = self.ports_used.replace((self.ports_used.get() + 1) % PORT_COUNT);
            base.saturating_add(offset)
        };
        let port = std::iter::repeat_with(next).take(PORT_COUNT.into()).find(|&port| is_free(port));
        port.with_context(|| format!("no free port from {base}; choose another --base-port"))
    }

    /// Starts a server on the first core.
    pub fn start(&self, contender: &Contender, flags: &str) -> Result<Server> {
        self.start_on(contender, &self.cores.servers[..1], flags)
    }

    /// Starts a server on `cores`. Pinion gets a thread for each.
    pub fn start_on(&self, contender: &Contender, cores: &[usize], flags: &str) -> Result<Server> {
        self.start_threads(contender, cores, cores.len(), flags)
    }

    /// The same with any number of threads.
    pub fn start_threads(
        &self,
        contender: &Contender,
        cores: &[usize],
        threads: usize,
        flags: &str,
    ) -> Result<Server> {
        let mut flags: Vec<OsString> = flags.split_whitespace().map(OsString::from).collect();
        if contender.is_pinion() {
            let extra = self.options.pinion_flags.as_deref().unwrap_or_default();
            let own = format!("--threads {threads} {extra}");
            flags.extend(own.split_whitespace().map(OsString::from));
        } else if contender.name == REDIS {
            for module in &self.options.redis_modules {
                flags.extend(["--loadmodule".into(), std::path::absolute(module)?.into()]);
            }
        }
        Server::start(contender, self.free_port()?, cores, &flags)
            .with_context(|| format!("cannot start {}", contender.name))
    }

    /// Starts a server for each contender, in their order.
    pub fn start_all(&self, flags: &str) -> Result<Vec<Server>> {
        self.contenders.iter().map(|contender| self.start(contender, flags)).collect()
    }

    /// Runs `measure` for each contender in each round. A contender that fails it sits out the
    /// remaining rounds.
    pub fn case(&self, name: &str, mut measure: impl FnMut(&Trial) -> Result<()>) {
        if !self.admits(name) {
            return;
        }
        eprintln!("measuring {name}");
        let mut order: Vec<usize> = (0..self.contenders.len()).collect();
        for _ in 0..self.rounds {
            order.retain(|&index| {
                let contender = &self.contenders[index];
                measure(&Trial { lab: self, case: name, index, contender })
                    .inspect_err(|error| self.fail(&format!("{name} on {}", contender.name), error))
                    .is_ok()
            });
            // Nobody always follows the same server.
            order.reverse();
        }
    }

    /// A case that times `load` on servers that are already running.
    pub fn time(&self, name: &str, servers: &mut [Server], load: &Load) {
        self.case(name, |trial| {
            let timing = trial.prepare_and_time(&mut servers[trial.index], load)?;
            trial.record_timing(&timing);
            Ok(())
        });
    }

    /// A case that times two set-ups one right after the other, and records the second's figures as
    /// multiples of the first's.
    pub fn contrast(&self, name: &str, mut sides: [Side; 2]) {
        self.case(name, |trial| {
            let mut figures = Vec::new();
            for (label, servers, load) in &mut sides {
                let timing = trial.prepare_and_time(&mut servers[trial.index], load)?;
                let (cost_us, rate) =
                    (timing.cpu_us_per_request(), timing.outcome.requests_per_second());
                trial.record_part(Metric::CPU, label, cost_us);
                trial.record_part(Metric::THROUGHPUT, label, rate);
                figures.push((cost_us, rate));
            }
            trial.record(Metric::CPU_MULTIPLE, figures[1].0 / figures[0].0);
            trial.record(Metric::THROUGHPUT_MULTIPLE, figures[1].1 / figures[0].1);
            Ok(())
        });
    }
}

/// A label, a server for each contender, and their load.
pub type Side<'a> = (&'a str, &'a mut [Server], &'a Load<'a>);

/// A timed run, and the server's processor time during it.
pub struct Timing {
    pub outcome: Outcome,
    cpu_time: Duration,
}

impl Timing {
    pub fn cpu_us_per_request(&self) -> f64 {
        self.cpu_time.as_secs_f64() * 1e6 / self.outcome.requests as f64
    }
}

/// One contender's turn at one case.
pub struct Trial<'a> {
    lab: &'a Lab<'a>,
    case: &'a str,
    pub index: usize,
    pub contender: &'a Contender,
}

impl Trial<'_> {
    pub fn start(&self, flags: &str) -> Result<Server> {
        self.lab.start(self.contender, flags)
    }

    pub fn prepare_and_time(&self, server: &mut Server, load: &Load) -> Result<Timing> {
        server.prepare(load)?;
        self.time(server, load)
    }

    /// Runs `load` for the lab's duration, after a warm-up a fifth as long.
    pub fn time(&self, server: &Server, load: &Load) -> Result<Timing> {
        let mut generator = Generator::connect(server.address, load)?;
        if load.workload.effect != Effect::Consumes {
            generator.run(Limit::duration(self.lab.duration() / 5))?.checked()?;
        }
        let before = server.cpu_time()?;
        let outcome = generator.run(Limit::duration(self.lab.duration()))?.checked()?;
        ensure!(outcome.requests > 0, "--duration is too short for a single request");
        Ok(Timing { outcome, cpu_time: server.cpu_time()?.saturating_sub(before) })
    }

    pub fn record(&self, metric: Metric, value: f64) {
        self.lab.report.borrow_mut().record(metric, self.case, self.index, value);
    }

    /// Records one of several figures that the case has for a metric.
    pub fn record_part(&self, metric: Metric, part: &str, value: f64) {
        let label = format!("{}: {part}", self.case);
        self.lab.report.borrow_mut().record(metric, &label, self.index, value);
    }

    pub fn record_timing(&self, timing: &Timing) {
        self.record(Metric::CPU, timing.cpu_us_per_request());
        self.record(Metric::THROUGHPUT, timing.outcome.requests_per_second());
        self.record_part(Metric::LATENCY, "p50", timing.outcome.latency_us(50.0));
        self.record_part(Metric::LATENCY, "p99", timing.outcome.latency_us(99.0));
    }

    /// Records the latency curve of a run at a fixed rate.
    pub fn record_curve(&self, outcome: &Outcome) {
        for (name, percentile) in PERCENTILES {
            self.record_part(Metric::LATENCY, name, outcome.latency_us(percentile));
        }
        if outcome.fell_behind {
            let (name, case) = (&self.contender.name, self.case);
            self.lab
                .note(format!("{name} fell behind in \"{case}\", so its latency is understated."));
        }
    }
}
