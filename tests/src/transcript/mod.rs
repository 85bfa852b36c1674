//! Plain-text requests and replies that run against any server. `tests/README.md` gives the format.

mod parse;
mod pattern;
mod run;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub use parse::SyntaxError;
use parse::{Action, Step};
use run::Runner;

use crate::{Program, Setup, env_or};

pub struct Transcript {
    path: PathBuf,
    text: String,
    /// The server whose replies these are: Pinion itself if no other gives them.
    reference: Program,
    arguments: Vec<String>,
    steps: Vec<Step>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    #[error("{}:{}", .0.display(), .1)]
    Syntax(PathBuf, SyntaxError),
}

impl Transcript {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let text = fs::read_to_string(path).map_err(|error| LoadError::Read(path.into(), error))?;
        parse::parse(path, text).map_err(|error| LoadError::Syntax(path.into(), error))
    }

    /// The files in `tests/transcripts` whose names start with `PINION_TRANSCRIPT`, if it is set.
    pub fn all() -> Vec<Self> {
        let prefix = env_or("PINION_TRANSCRIPT", String::new());
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("transcripts");
        let mut paths: Vec<_> = fs::read_dir(dir)
            .expect("the directory of transcripts exists")
            .map(|entry| entry.expect("the directory is readable"))
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "txt"))
            .collect();
        assert!(!paths.is_empty(), "no transcript's name starts with {prefix:?}");
        paths.sort();
        paths
            .iter()
            .map(|path| Self::load(path).unwrap_or_else(|error| panic!("{error}")))
            .collect()
    }

    pub fn reference(&self) -> Program {
        self.reference
    }

    /// Adds the directives of the header to `setup`.
    pub fn configure(&self, setup: Setup) -> Setup {
        setup.args(&self.arguments)
    }

    /// Runs against an empty server, and describes each step that fails.
    pub fn check(&self, address: SocketAddr) -> Vec<String> {
        Runner::new(self, address).run(false).failures
    }

    /// Runs against a new server. If a step fails, the last description is the server's log.
    pub fn check_on_new(&self, setup: Setup) -> Vec<String> {
        let server = self.configure(setup).start();
        let mut failures = self.check(server.address());
        if !failures.is_empty() {
            failures.push(format!("the server's log:\n{}", server.log()));
        }
        failures
    }

    /// Runs against an empty server, and returns the text with that server's replies in it.
    /// Replies with wildcards and those that are waited for are checked and kept.
    pub fn record(&self, address: SocketAddr) -> Result<String, Vec<String>> {
        let outcome = Runner::new(self, address).run(true);
        if !outcome.failures.is_empty() {
            return Err(outcome.failures);
        }
        let mut lines: Vec<_> = self.text.lines().collect();
        for (step, reply) in outcome.recorded.iter().rev() {
            let old = step.line..step.line + usize::from(step.expected.is_some());
            lines.splice(old, [reply.as_str()]);
        }
        Ok(lines.join("\n") + "\n")
    }
}

/// Runs each transcript on a new server, and fails with every step that does.
pub fn assert_all_pass(runs: impl IntoIterator<Item = (Transcript, Setup)>) {
    let failures: Vec<_> =
        runs.into_iter().flat_map(|(transcript, setup)| transcript.check_on_new(setup)).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
