//! From the command line to a server that answers.
//!
//! Whatever can refuse a configuration comes before the first port is opened, and a second start by
//! mistake fails on that port before it has touched a file of the server that runs.

mod check;
pub mod commands;
mod features;

use std::backtrace::Backtrace;
use std::panic::PanicHookInfo;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use pinion_net::Backend;
use signal_hook::consts::SIGHUP;

use self::features::Features;
use crate::config::{Config, IoBackend, Startup};
use crate::features::acl::Acl;
use crate::features::cluster::slots::Routing;
use crate::os::daemon::{self, PidFile};
use crate::os::tls::Tls;
use crate::os::{descriptors, logging, memory, threads};
use crate::runtime::acceptor::Acceptor;
use crate::runtime::{Rules, Runtime, cores, upkeep};
use crate::{VERSION, admin};

/// Started under one of these, the program is a sentinel.
const SENTINEL_NAMES: [&str; 3] = ["pinion-sentinel", "redis-sentinel", "valkey-sentinel"];

/// The whole of `pinion-server`.
pub fn main() -> ExitCode {
    memory::configure_libraries();
    let mut args = std::env::args_os();
    let program = PathBuf::from(args.next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let is_sentinel = SENTINEL_NAMES.iter().any(|known| name.starts_with(known));
    let read = if is_sentinel { Config::from_sentinel_args } else { Config::from_args };
    let config = match read(args) {
        Ok(Startup::Serve(config)) => *config,
        Ok(Startup::Check(config)) => return check::report(&config),
        Ok(Startup::Help(text)) => return print(&text),
        Ok(Startup::Version) => return print(&version(&name)),
        Err(error) => return complain(error.into()),
    };
    if let Err(error) = enter(&config) {
        return complain(error);
    }
    let is_log_shown = config.logfile.is_none() && log::log_enabled!(log::Level::Error);
    let Err(error) = serve(config) else { return ExitCode::SUCCESS };
    log::error!("{error:#}");
    if is_log_shown { ExitCode::FAILURE } else { complain(error) }
}

/// Under one of Redis's names it has Redis's form, from which scripts cut the version.
fn version(program_name: &str) -> String {
    if ["redis-", "valkey-"].iter().any(|family| program_name.starts_with(family)) {
        format!(
            "Redis server v={} sha=00000000:0 malloc=mimalloc bits={} build=pinion-{VERSION}",
            admin::REDIS_VERSION,
            usize::BITS
        )
    } else {
        format!("pinion-server {VERSION}")
    }
}

fn print(text: &str) -> ExitCode {
    println!("{}", text.trim_end());
    ExitCode::SUCCESS
}

fn complain(error: anyhow::Error) -> ExitCode {
    eprintln!("pinion-server: {error:#}");
    ExitCode::FAILURE
}

/// Does what must come before the first log line.
fn enter(config: &Config) -> anyhow::Result<()> {
    std::env::set_current_dir(&config.dir)
        .with_context(|| format!("Cannot enter {}", config.dir.display()))?;
    check::settings(config)?;
    logging::apply(config).context("Cannot open the log file")?;
    std::panic::set_hook(Box::new(crash));
    // As in Redis, neither a closed terminal nor a log rotation's signal stops the server.
    signal_hook::flag::register(SIGHUP, Arc::default())?;
    daemon::detach(config)
}

/// A thread that unwound would take its shard with it, and leave a server that hangs.
fn crash(panic: &PanicHookInfo) {
    log::set_max_level(log::LevelFilter::Error);
    let thread = std::thread::current();
    let name = thread.name().unwrap_or("unnamed");
    log::error!("Pinion {VERSION} has a bug, and stops: thread {name} {panic}");
    Backtrace::force_capture().to_string().lines().for_each(|line| log::error!("{line}"));
    std::process::abort();
}

fn serve(mut config: Config) -> anyhow::Result<()> {
    let port = config.reported_port();
    log::info!("Pinion {VERSION} is starting on port {port}, PID: {}", std::process::id());
    descriptors::fit_limit(&mut config);
    memory::fit_pages(0, config.maxmemory);
    let backend = choose_backend(config.io_backend)?;
    let commands = commands::registry(&config)?;
    let acl = Acl::load(&config, commands)?;
    let tls = Tls::load(&config).context("Failed to configure TLS")?;
    let rules = Rules::new(config, Arc::new(acl), Routing::default().into());
    let runtime = Runtime::new(Rules { loading: true, tls, ..rules }, commands, backend)?;
    let acceptor = &*Box::leak(Box::new(Acceptor::new()?));
    let features = Features::install(runtime, acceptor)?;
    acceptor.start(runtime)?;
    acceptor.listen(runtime.rules().config.clone())?;
    // Only now, so that a second start by mistake leaves the running server's file alone.
    let _pid_file = PidFile::create(&runtime.rules().config);
    for index in 0..runtime.cores.len() {
        threads::spawn_core(index, move || {
            // The host has refused something. A server that lacks one core would only hang.
            if let Err(error) = cores::run(runtime, index) {
                log::error!("Core {index} cannot use {backend}, so Pinion stops: {error}");
                std::process::exit(1);
            }
        })?;
    }
    upkeep::start(runtime);
    features.start()?;
    log::info!("Server initialized, with {} threads", runtime.cores.len());
    features.supervise().inspect(|()| daemon::report_stopping(&runtime.rules().config))
}

fn choose_backend(wanted: IoBackend) -> anyhow::Result<Backend> {
    if wanted == IoBackend::Epoll {
        return Ok(Backend::Epoll);
    }
    match Backend::probe_io_uring() {
        Ok(()) if wanted == IoBackend::Auto => Ok(Backend::PreferIoUring),
        Ok(()) => Ok(Backend::IoUring),
        Err(error) if wanted == IoBackend::Auto => {
            log::info!("Using epoll, since io_uring is not available: {error}");
            Ok(Backend::Epoll)
        }
        Err(error) => Err(error).context("io-backend is io_uring, which is not available"),
    }
}
