//! The server's own verdict on its configuration, from `pinion-server --check`. Asking it means
//! that the doctor refuses exactly what a start would.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

use super::{Finding, exposure};
use pinion_config::Config;

/// Its lines, each of which is `subject: text`.
pub struct Verdict(String);

impl Verdict {
    pub fn ask(server: &Path, arguments: &[OsString]) -> anyhow::Result<Self> {
        let mut command = Command::new(server);
        command.arg("--check").args(arguments).stdin(std::process::Stdio::inherit());
        let output =
            command.output().with_context(|| format!("cannot run {}", server.display()))?;
        ensure!(
            output.status.success() || !output.stdout.is_empty(),
            "{} failed: {}",
            server.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(Self(String::from_utf8_lossy(&output.stdout).into()))
    }

    fn text(&self, subject: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(subject)?.strip_prefix(": "))
    }

    /// Each with its subject.
    pub fn findings(&self, config: &Config) -> Vec<(&'static str, Finding)> {
        let mut findings = Vec::new();
        for (subject, remedy) in [
            ("start-up", "Correct it, or the server will not start."),
            ("ACL", "Correct it, or the server will not start."),
            ("TLS", "Correct the `tls-*` directives, or their files."),
        ] {
            findings.extend(self.text(subject).map(|it| (subject, Finding::problem(it, remedy))));
        }
        if self.text("ACL").is_none() {
            let open_user = self.text("no password");
            findings.push(("exposure", exposure::port(config, open_user)));
            findings.extend(exposure::cluster_bus(config, open_user).map(|it| ("exposure", it)));
        }
        findings
    }
}
