//! The command line, with Redis's rules for telling names from values.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use super::files::read_text;
use super::line::quote;
use super::load::Loader;
use super::{Config, Error, manual};

const HELP: &str = "\
Pinion, a Redis-compatible server that uses every core

Usage: pinion-server [FILE] [-] [--DIRECTIVE VALUE...]...
       pinion-server FILE --sentinel
       pinion-server --check [FILE] [--DIRECTIVE VALUE...]...
       pinion-server --help [WORD] | --version

FILE is a redis.conf, and - reads more of one from standard input. Any directive
can also be given as an option, which overrides both. The most used are:

  --port PORT             TCP port (6379)
  --bind ADDRESS...       addresses to listen on (all)
  --requirepass PASSWORD  without one, only local clients are served
  --threads N             data threads (one per core)
  --io-backend BACKEND    auto, io_uring or epoll (auto)
  --dir PATH              where data files are kept (the current directory)
  --save ''               keep nothing on disk
  --maxmemory SIZE        memory budget, such as 4gb or 75% (no limit)
  --replicaof HOST PORT   follow a master
  --metrics-port PORT     serve Prometheus metrics on 127.0.0.1 (off)
  --loglevel LEVEL        debug, verbose, notice, warning or nothing (notice)

--check says what would keep the server from starting, and starts nothing.
--help WORD describes every directive with that word in its name or topic.";

/// What the command line asks for.
pub enum Startup {
    Serve(Box<Config>),
    /// Report whether a server could start with this configuration.
    Check(Box<Config>),
    /// Print this text and exit.
    Help(String),
    Version,
}

impl Config {
    /// Reads the arguments that follow the program's name, and the files that they name.
    pub fn from_args(args: impl Iterator<Item = OsString>) -> Result<Startup, Error> {
        interpret(&args.collect::<Vec<_>>(), false)
    }

    /// As [`Self::from_args`], with `--sentinel` implied.
    pub fn from_sentinel_args(args: impl Iterator<Item = OsString>) -> Result<Startup, Error> {
        interpret(&args.collect::<Vec<_>>(), true)
    }
}

fn interpret(args: &[OsString], is_sentinel: bool) -> Result<Startup, Error> {
    match args.first().map(|arg| arg.as_bytes()) {
        Some(b"-h" | b"--help") => Ok(Startup::Help(match args.get(1) {
            Some(subject) => manual::help(&subject.to_string_lossy()),
            None => HELP.into(),
        })),
        Some(b"-v" | b"--version") => Ok(Startup::Version),
        Some(b"--check") => Ok(Startup::Check(Box::new(load(&args[1..], is_sentinel)?))),
        _ => Ok(Startup::Serve(Box::new(load(args, is_sentinel)?))),
    }
}

fn load(mut args: &[OsString], is_sentinel: bool) -> Result<Config, Error> {
    let mut config = Config::initial(is_sentinel || args.iter().any(|arg| arg == "--sentinel"));
    if let Some(file) = args.first().filter(|arg| !arg.as_bytes().starts_with(b"-")) {
        let unreadable = |cause| Error::Unreadable { path: file.into(), cause };
        config.file = Some(path::absolute(file).map_err(unreadable)?);
        args = &args[1..];
    } else if config.sentinel_mode {
        return Err(Error::SentinelWithoutFile);
    }
    let (reads_stdin, options) = match args {
        [dash, options @ ..] | [options @ .., dash] if dash == "-" => (true, options),
        _ => (false, args),
    };

    let file = config.file.clone();
    let mut loader = Loader::new(config);
    if let Some(file) = file {
        loader.main_file(&file)?;
    }
    loader.start_options();
    if reads_stdin {
        let source = Path::new("standard input");
        let unreadable = |cause| Error::Unreadable { path: source.into(), cause };
        loader.text(source, &read_text(io::stdin()).map_err(unreadable)?)?;
    }
    option_lines(options).iter().try_for_each(|line| loader.option(line))?;
    let mut config = loader.finish();
    config.load_passwords()?;
    Ok(config)
}

/// Turns options into configuration lines. The argument after a bare `--name` is its value even
/// if it starts with `--`, but for `--save` and `--sentinel`, which need none.
fn option_lines(options: &[OsString]) -> Vec<Vec<u8>> {
    let mut lines: Vec<Vec<u8>> = Vec::new();
    let mut needs_value = false;
    for option in options.iter().map(|option| option.as_bytes()) {
        match (option.strip_prefix(b"--"), lines.last_mut()) {
            (Some(name), _) if !needs_value => {
                needs_value = !name.trim_ascii().iter().any(u8::is_ascii_whitespace)
                    && !name.eq_ignore_ascii_case(b"save")
                    && !name.eq_ignore_ascii_case(b"sentinel");
                lines.push(name.to_vec());
            }
            (_, Some(line)) => {
                needs_value = false;
                line.push(b' ');
                line.extend(quote(option));
            }
            // Redis also takes a first directive without its dashes.
            (_, None) => lines.push(option.to_vec()),
        }
    }
    lines
}
