//! Running `pinion`, the operator's command line.

use std::ffi::OsStr;
use std::process::Command;

use crate::setup::own_program;
use crate::{Process, TIMEOUT};

/// A command line of `pinion`. Each run returns standard output and standard error, mixed.
pub struct Tool(Command);

impl Tool {
    pub fn new(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let program = own_program("PINION_TOOL", "pinion-tool-under-test");
        Self(Command::new(program.unwrap_or_else(|message| panic!("{message}")))).args(arguments)
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    /// The command, for a test that sets its environment or gives it input.
    pub fn into_command(self) -> Command {
        self.0
    }

    /// Starts it without waiting for it.
    #[track_caller]
    pub fn spawn(self) -> Process {
        Process::spawn(self.0)
    }

    /// Expects it to succeed.
    #[track_caller]
    pub fn run(self) -> String {
        self.finish(true)
    }

    /// Expects it to fail, without a crash.
    #[track_caller]
    pub fn failure(self) -> String {
        self.finish(false)
    }

    #[track_caller]
    fn finish(self, succeeds: bool) -> String {
        let mut process = self.spawn();
        let status = process.wait(TIMEOUT);
        let output = process.output();
        let crashed = status.code().is_none() || output.contains("panicked at");
        assert!(status.success() == succeeds && !crashed, "pinion ended with {status}");
        output
    }
}
