//! `pinion doctor`. It only reads: no file is written and no port is opened.

mod exposure;
mod failover;
mod host;
mod server_check;
mod storage;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use pinion_config::{Config, Startup};
use rustix::fs::{MemfdFlags, memfd_create};

use self::server_check::Verdict;

#[derive(clap::Args)]
#[command(after_help = "Run it as the user, and with the limits, that the server will have.\n\
    The exit status is 1 if there is a problem, and otherwise 0.")]
pub struct Options {
    /// Fail on warnings too.
    #[arg(long)]
    strict: bool,
    /// The server to ask. The default is the `pinion-server` beside this program.
    #[arg(long, value_name = "PATH")]
    server: Option<PathBuf>,
    /// The arguments of the server: a configuration file, options, or both.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_hint = clap::ValueHint::FilePath)]
    server_arguments: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Fine,
    /// The server works, but is slower or less safe than it could be.
    Warning,
    /// The server will not start, may lose its data, or is open to strangers.
    Problem,
}

struct Finding {
    level: Level,
    fact: String,
    remedy: Option<String>,
}

impl Finding {
    fn fine(fact: impl Into<String>) -> Self {
        Self { level: Level::Fine, fact: fact.into(), remedy: None }
    }

    fn warning(fact: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: Level::Warning, fact: fact.into(), remedy: Some(remedy.into()) }
    }

    fn problem(fact: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::warning(fact, remedy) }
    }
}

/// It finds nothing where its subject does not apply.
type Check = fn(&Config) -> Option<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("start-up", storage::log_and_socket),
    ("io_uring", host::io_uring),
    ("threads", host::threads),
    ("open files", host::open_files),
    ("backlog", host::backlog),
    ("memory", host::memory),
    ("huge pages", host::huge_pages),
    ("directory", storage::directory),
    ("file system", storage::file_system),
    ("disk space", storage::space),
    ("failover", failover::log),
    ("failover", failover::sentinel_user),
    ("failover", failover::voter_file),
    ("exposure", exposure::metrics),
    ("exposure", exposure::dangerous_commands),
    ("password", exposure::password_length),
    ("password", exposure::file_permissions),
    ("user", exposure::user),
];

/// Moves a configuration on standard input to a file in memory, so that it can be read twice.
fn keep_standard_input() -> io::Result<File> {
    let mut copy = File::from(memfd_create("configuration", MemfdFlags::CLOEXEC)?);
    io::copy(&mut io::stdin(), &mut copy)?;
    copy.rewind()?;
    rustix::stdio::dup2_stdin(&copy)?;
    Ok(copy)
}

fn examine(options: &Options) -> anyhow::Result<Vec<(&'static str, Finding)>> {
    let arguments = &options.server_arguments;
    let input = arguments.iter().any(|it| it == "-").then(keep_standard_input).transpose()?;
    let Startup::Serve(config) = Config::from_args(arguments.iter().cloned())? else {
        bail!("Give the arguments with which the server is started")
    };
    input.map(|mut input| input.rewind()).transpose()?;
    let server = match &options.server {
        Some(server) => server.clone(),
        None => std::env::current_exe()?.with_file_name("pinion-server"),
    };
    let mut findings = match Verdict::ask(&server, arguments) {
        Ok(verdict) => verdict.findings(&config),
        Err(error) => {
            let remedy = "Name the server with `--server`, before the other arguments.";
            vec![("start-up", Finding::problem(format!("{error:#}"), remedy))]
        }
    };
    // As the server does, so that relative paths mean the same.
    std::env::set_current_dir(&config.dir)
        .with_context(|| format!("Cannot enter {}", config.dir.display()))?;
    findings.extend(CHECKS.iter().filter_map(|(subject, check)| Some((*subject, check(&config)?))));
    Ok(findings)
}

pub fn run(options: Options) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout();
    let mut worst = Level::Fine;
    for (subject, Finding { level, fact, remedy }) in examine(&options)? {
        let mark = match level {
            Level::Fine => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        writeln!(out, "{mark:8} {subject:12} {fact}")?;
        remedy.iter().try_for_each(|remedy| writeln!(out, "{:21} -> {remedy}", ""))?;
        worst = worst.max(level);
    }
    let failing = if options.strict { Level::Warning } else { Level::Problem };
    Ok(if worst >= failing { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
