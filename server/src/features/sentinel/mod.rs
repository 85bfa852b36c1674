//! Sentinel mode: the I/O around the state machine in [`pinion_cluster::sentinel`].
//!
//! The machine lies behind one lock. Commands use it from the cores. The thread in `driver` feeds it
//! what its connections bring, and carries out all its actions, whoever caused them.

mod changes;
mod driver;
mod queries;
mod scripts;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context as _, anyhow};
use parking_lot::{Mutex, MutexGuard};
use pinion_cluster::sentinel::{self as machine, Sentinel as Machine, Setup};
use pinion_engine::{Args, Command, Context, Error, Flag, Group};
use pinion_net::Waker;

use crate::config::{Config, RewriteError, Words};
use crate::features::acl;
use crate::features::replication::voter_file;
use crate::os::{logging, threads};
use crate::runtime::{Fields, Runtime, RuntimeContext};
use scripts::Scripts;

/// The commands of a data server that a sentinel has too, with their subcommands.
const KEPT: &[&str] = &[
    "acl",
    "auth",
    "client",
    "command",
    "hello",
    "info",
    "ping",
    "psubscribe",
    "punsubscribe",
    "quit",
    "shutdown",
    "subscribe",
    "unsubscribe",
];

/// What the subcommands of SENTINEL share.
const SUBCOMMAND: Command =
    Command { group: Group::Server, flags: &[Flag::Admin], ..Command::BASE };

/// What the server's threads share. It stays empty on a data server.
#[derive(Default)]
pub struct Sentinel(OnceLock<Shared>);

struct Shared {
    runtime: &'static Runtime,
    machine: Mutex<Machine>,
    /// `None` if it is no voter.
    voter_file: Option<PathBuf>,
    /// Its own lines of the configuration file, as they were last written.
    saved_lines: Mutex<Vec<(&'static str, Vec<Words>)>>,
    scripts: Mutex<Scripts>,
    /// Wakes the thread in `driver`.
    waker: Waker,
    /// The start of the machine's clock.
    started: Instant,
}

impl Shared {
    fn of(cx: &mut Context) -> &'static Self {
        cx.feature::<Sentinel>().0.get().expect("a sentinel's commands are refused while it loads")
    }

    fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn lock(&self) -> MutexGuard<'_, Machine> {
        let mut machine = self.machine.lock();
        machine.set_time(self.now_ms());
        machine
    }

    /// Runs a command's change, and saves the state before the command is answered.
    fn change<R>(
        &self,
        change: impl FnOnce(&mut Machine) -> Result<R, machine::Error>,
    ) -> Result<R, Error> {
        let mut machine = self.lock();
        let result = change(&mut machine).map_err(refusal)?;
        self.waker.wake();
        if machine.needs_saving() {
            self.save(&mut machine).map_err(save_failure)?;
        }
        Ok(result)
    }

    fn save(&self, machine: &mut Machine) -> Result<(), RewriteError> {
        let rules = self.runtime.rules();
        let bytes = |line: Vec<String>| line.into_iter().map(String::into_bytes).collect();
        let mut lines = vec![("sentinel", machine.config_lines().into_iter().map(bytes).collect())];
        lines.extend(acl::config_lines(&rules).map(|users| ("user", users)));
        let voter_file = self.voter_file.as_ref().filter(|_| machine.voter().is_unsaved());
        let saved_lines = &mut *self.saved_lines.lock();
        // Clients wait for a claim, and that for the voter's syncs, so it is spared needless ones.
        if voter_file.is_none() || *saved_lines != lines {
            rules.config.rewrite(&lines)?;
            *saved_lines = lines;
        }
        if let Some(path) = voter_file {
            voter_file::save(path, &machine.voter().to_file())?;
        }
        machine.saved();
        Ok(())
    }
}

/// Makes the sentinel a voter, and returns its file. One that may rewrite its configuration but can
/// make no file beside it, as in some containers, works on without a vote.
fn enrol(machine: &mut Machine, config: &Config) -> anyhow::Result<Option<PathBuf>> {
    let Some(path) = config.file.as_deref().map(voter_file::path_beside) else { return Ok(None) };
    let voter = voter_file::load(&path, machine.id())?;
    if !path.exists()
        && let Err(error) = voter_file::save(&path, &voter.to_file())
    {
        log::warn!("No safe failover with this sentinel: cannot make {}: {error}", path.display());
        return Ok(None);
    }
    machine.set_voter(voter);
    Ok(Some(path))
}

fn refusal(error: machine::Error) -> Error {
    Error::coded(error.to_string())
}

fn save_failure(error: RewriteError) -> Error {
    log::warn!("The sentinel cannot save its state, and neither votes nor leads: {error}");
    Error::new("Failed to save config file. Check server logs.")
}

/// A request's arguments as text.
fn words<'a>(args: Args<'a>) -> Result<Vec<&'a str>, Error> {
    let words = args.map(str::from_utf8).collect::<Result<_, _>>();
    words.map_err(|_| Error::new("A sentinel takes only UTF-8 arguments"))
}

/// [`words`], for a command whose arity says how many there are.
fn exact_words<'a, const N: usize>(args: Args<'a>) -> Result<[&'a str; N], Error> {
    words(args)?.try_into().map_err(|_| Error::SYNTAX)
}

/// The commands of a sentinel, given those of a data server.
pub fn commands(mut ordinary: Vec<Command>) -> Vec<Command> {
    ordinary.retain(|Command { name, .. }| {
        KEPT.contains(&name.split_once('|').map_or(name, |(parent, _)| parent))
            && *name != "client|no-touch"
    });
    [&ordinary, queries::COMMANDS, changes::COMMANDS].concat()
}

/// Reads the `sentinel` lines, and touches neither the disk nor the network.
pub fn load(config: &Config) -> anyhow::Result<Machine> {
    let text = |word: &Vec<u8>| String::from_utf8(word.clone());
    let line = |(place, words): &(String, Words)| {
        let line: Result<Vec<_>, _> = words.iter().map(text).collect();
        line.with_context(|| format!("{place}: A sentinel line is not UTF-8"))
    };
    let lines = config.sentinel.iter().map(line).collect::<anyhow::Result<Vec<_>>>()?;
    let setup = Setup {
        port: config.replication_port(),
        password: None,
        seed: fastrand::u64(..),
        is_executable: scripts::is_executable,
    };
    let mut machine = Machine::load(setup, &lines, 0)
        .map_err(|(index, error)| anyhow!("{}: {error}", config.sentinel[index].0))?;
    give_passwords(&mut machine, config)?;
    Ok(machine)
}

/// Follows a change of the password files. On a data server it does nothing.
pub fn set_passwords(cx: &mut Context, config: &Config) -> anyhow::Result<()> {
    let Some(shared) = cx.feature::<Sentinel>().0.get() else { return Ok(()) };
    give_passwords(&mut shared.lock(), config)
}

fn give_passwords(machine: &mut Machine, config: &Config) -> anyhow::Result<()> {
    let text = |password: Option<Vec<u8>>| {
        let text = password.map(String::from_utf8).transpose();
        text.context("A sentinel's passwords must be UTF-8")
    };
    // As in Redis, a plain `masterauth` means nothing to a sentinel.
    let for_servers = config.masterauth.clone().filter(|_| config.masterauth_file.is_some());
    machine.set_passwords(text(config.requirepass.clone())?, text(for_servers)?);
    Ok(())
}

/// In sentinel mode this takes the place of loading the data.
pub fn start(runtime: &'static Runtime) -> anyhow::Result<()> {
    logging::set_role('X');
    let mut machine = load(&runtime.rules().config)?;
    let shared = Shared {
        runtime,
        voter_file: enrol(&mut machine, &runtime.rules().config)?,
        machine: Mutex::new(machine),
        saved_lines: Mutex::default(),
        scripts: Mutex::default(),
        waker: Waker::new()?,
        started: Instant::now(),
    };
    shared.save(&mut shared.lock()).context("A sentinel must be able to write its file")?;
    log::info!("Sentinel ID is {}", shared.lock().id());
    let shared = runtime.feature::<Sentinel>().0.get_or_init(|| shared);
    runtime.run_epoch(|cx| cx.change_rules(|rules| rules.loading = false));
    threads::spawn("sentinel", || driver::run(shared).expect("the reactor works"))?;
    Ok(())
}

/// INFO's sentinel section.
pub fn info(cx: &mut Context, fields: &mut Fields) {
    let Some(shared) = cx.feature::<Sentinel>().0.get() else { return };
    let (running, queued) = shared.scripts.lock().counts();
    let mut machine = shared.lock();
    let (tilt_ms, crashes) = (machine.tilt_ms(), *machine.crashes());
    let crash_bits = u8::from(crashes.after_election) + 2 * u8::from(crashes.after_promotion);
    fields
        .add("sentinel_masters", machine.masters().len())
        .flag("sentinel_tilt", tilt_ms.is_some())
        .add("sentinel_tilt_since_seconds", tilt_ms.map_or(-1, |ms| ms as i64 / 1000))
        .add("sentinel_running_scripts", running)
        .add("sentinel_scripts_queue_length", queued)
        .add("sentinel_simulate_failure_flags", crash_bits);
    for (index, master) in machine.masters().enumerate() {
        fields.add(format_args!("master{index}"), master.summary());
    }
}
