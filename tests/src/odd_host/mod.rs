//! A host whose clock can be set and whose disk can stall, for one server.
//!
//! The server runs with a library that stands in for those functions of the C library. That looks
//! for files in the server's directory, which the test writes and removes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::{Server, Setup};

/// Makes the server obey [`set_clock_ahead`], [`fail_syncs`] and [`stall_syncs`].
pub fn on_odd_host(setup: Setup) -> Setup {
    setup.adjust(|command| _ = command.env("LD_PRELOAD", &*LIBRARY))
}

/// Sets the server's wall clock this far ahead of the true one.
pub fn set_clock_ahead(server: &Server, lead: Duration) {
    let file = fs::File::create(server.dir().join("clock-lead.new")).expect("the directory exists");
    file.set_len(lead.as_secs()).expect("a sparse file takes no room");
    fs::rename(server.dir().join("clock-lead.new"), server.dir().join("clock-lead")).unwrap();
}

/// From now on, each of the server's syncs fails.
pub fn fail_syncs(server: &Server) {
    fs::write(server.dir().join("syncs-fail"), "").expect("the directory exists");
}

/// While this lives, none of the server's syncs returns.
pub struct Stall(PathBuf);

pub fn stall_syncs(server: &Server) -> Stall {
    let path = server.dir().join("syncs-stall");
    fs::write(&path, "").expect("the directory exists");
    Stall(path)
}

impl Drop for Stall {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// It lies beside the test's own program.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = std::env::current_exe().expect("the test has a path").with_extension("odd-host.so");
    let status = Command::new("rustc")
        .args(["--edition", "2024", "--crate-type", "cdylib", "-o"])
        .args([
            path.as_os_str(),
            concat!(env!("CARGO_MANIFEST_DIR"), "/src/odd_host/preload.rs").as_ref(),
        ])
        .status();
    assert!(status.expect("rustc runs").success(), "the library does not compile");
    path
});
