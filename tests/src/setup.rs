//! Which server to start, and with what.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use crate::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Pinion,
    Redis,
    /// Redis 6.2, the oldest release that the tests replace and go back to.
    Redis6,
    Valkey,
}

impl Program {
    /// The path of the server.
    pub fn server(self) -> PathBuf {
        self.tool("server")
    }

    /// The path of `redis-NAME`, `valkey-NAME` or, for Pinion, of the server.
    fn locate(self, name: &str) -> Result<PathBuf, String> {
        let (family, variable) = match self {
            Self::Pinion => return own_program("PINION_SERVER", "pinion-under-test"),
            Self::Redis => ("redis", "REDIS_BIN_DIR"),
            Self::Redis6 => ("redis", "REDIS6_BIN_DIR"),
            Self::Valkey => ("valkey", "VALKEY_BIN_DIR"),
        };
        let file = format!("{family}-{name}");
        // The `redis-server` on the path is no stand-in for an old release.
        let fallback = env::var_os("PATH").filter(|_| self != Self::Redis6);
        let dirs = env::var_os(variable).or(fallback).unwrap_or_default();
        env::split_paths(&dirs).map(|dir| dir.join(&file)).find(|path| path.is_file()).ok_or_else(
            || format!("{file} is missing: set {variable} to its directory (see .ci/install)"),
        )
    }

    /// The path of one of a peer's programs, such as `cli` or `benchmark`.
    pub fn tool(self, name: &str) -> PathBuf {
        assert!(self != Self::Pinion || name == "server", "Pinion has no {name}");
        let path = self.locate(name).unwrap_or_else(|message| panic!("{message}"));
        std::path::absolute(path).expect("the working directory exists")
    }
}

/// The path in `variable`, or this package's own copy of a program, which Cargo builds with the tests.
pub(crate) fn own_program(variable: &str, name: &str) -> Result<PathBuf, String> {
    if let Some(path) = env::var_os(variable) {
        return Ok(path.into());
    }
    let this = env::current_exe().map_err(|error| error.to_string())?;
    let mut candidates = this.ancestors().skip(1).take(2).map(|dir| dir.join(name));
    candidates
        .find(|path| path.is_file())
        .ok_or_else(|| format!("{name} is missing: run `cargo build -p pinion-tests`"))
}

type Adjustment = Arc<dyn Fn(&mut Command) + Send + Sync>;

/// A server's command line. It listens on 127.0.0.1 and otherwise has the program's own defaults.
#[derive(Clone)]
pub struct Setup {
    program: Program,
    config_file: Option<String>,
    arguments: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
    adjustments: Vec<Adjustment>,
}

impl Setup {
    pub fn new(program: Program) -> Self {
        Self {
            program,
            config_file: None,
            arguments: Vec::new(),
            files: Vec::new(),
            adjustments: Vec::new(),
        }
    }

    /// More than two threads are all kept active, since few tests give the load that would need them.
    pub fn pinion(threads: usize) -> Self {
        let setup = Self::new(Program::Pinion).set("threads", threads);
        if threads > 2 { setup.set("io-threads-always-active", "yes") } else { setup }
    }

    pub fn redis() -> Self {
        Self::new(Program::Redis)
    }

    pub fn redis6() -> Self {
        Self::new(Program::Redis6)
    }

    pub fn valkey() -> Self {
        Self::new(Program::Valkey)
    }

    /// Adds `--directive value`.
    pub fn set(self, directive: &str, value: impl Display) -> Self {
        self.args([format!("--{directive}"), value.to_string()])
    }

    /// Asks clients for a password, and gives the same one to a master.
    pub fn with_password(self, password: &str) -> Self {
        self.set("requirepass", password).set("masterauth", password)
    }

    /// The value that [`Self::set`] last gave a directive.
    pub(crate) fn value_of(&self, directive: &str) -> Option<&str> {
        let pair = self.arguments.windows(2).rfind(|pair| pair[0] == format!("--{directive}"))?;
        Some(&pair[1])
    }

    /// Adds arguments as they are: `--sentinel`, or a directive with several values.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Display>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    /// Writes a file into the server's directory before it starts.
    pub fn file(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.push((name.into(), contents.as_ref().into()));
        self
    }

    /// Starts from `server.conf` with these contents. Port, address and directory override it.
    pub fn config(self, contents: impl AsRef<[u8]>) -> Self {
        self.file("server.conf", contents).config_file("server.conf")
    }

    /// Starts from a configuration file in the server's directory, such as one that it rewrote.
    pub fn config_file(mut self, name: &str) -> Self {
        self.config_file = Some(name.into());
        self
    }

    /// Changes the command just before it runs, to set its environment or limits.
    pub fn adjust(mut self, adjustment: impl Fn(&mut Command) + Send + Sync + 'static) -> Self {
        self.adjustments.push(Arc::new(adjustment));
        self
    }

    /// Starts the server in a new directory on a new port, and waits until it has loaded its data.
    #[track_caller]
    pub fn start(&self) -> Server {
        let mut server = Server::stopped();
        server.start(self);
        server
    }

    /// Expects the server to refuse to start, and returns what it printed.
    #[track_caller]
    pub fn start_failure(&self) -> String {
        Server::stopped().start_failure(self)
    }

    /// Writes the files into `dir` and returns the command to run.
    pub(crate) fn prepare(&self, dir: &Path, port: u16) -> Command {
        for (name, contents) in &self.files {
            fs::write(dir.join(name), contents).expect("the server's directory is writable");
        }
        let mut command = Command::new(self.program.server());
        command.current_dir(dir).args(self.config_file.iter().map(|name| dir.join(name)));
        command.args(["--port", &port.to_string(), "--bind", "127.0.0.1", "--dir"]).arg(dir);
        command.args(&self.arguments);
        self.adjustments.iter().for_each(|adjust| adjust(&mut command));
        command
    }
}
