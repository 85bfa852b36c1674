//! The examples in `docs/guides/caching.md` and `docs/guides/locks.md`, run as they stand.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use pinion_tests::transcript::Transcript;
use pinion_tests::{Process, Server, Setup, TIMEOUT, Tool};

use super::url;

fn run_page(page: &str) {
    let (dir, servers) =
        (tempfile::tempdir().unwrap(), [2, 1, 1].map(|n| Setup::pinion(n).start()));
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        servers[0].connect().check("FLUSHALL", "+OK");
        match block.split_once('\n').unwrap() {
            ("redis", text) => {
                let path = dir.path().join("recipe.txt");
                fs::write(&path, text).unwrap();
                let failures = Transcript::load(&path).unwrap().check(servers[0].address());
                assert!(failures.is_empty(), "{}", failures.join("\n"));
            }
            ("csv", text) => fs::write(dir.path().join("users.csv"), text).unwrap(),
            ("console", text) => run_console(text, dir.path(), &servers),
            (language, _) => panic!("an example in {language:?} cannot be run"),
        }
    }
}

/// Runs the lines that start with `$`, and expects the others as their output.
fn run_console(text: &str, dir: &Path, servers: &[Server]) {
    let (commands, expected): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.starts_with('$'));
    let script: Vec<_> = commands.iter().map(|line| &line[2..]).collect();
    let bin = tempfile::tempdir().unwrap();
    symlink(Tool::new(["help"]).into_command().get_program(), bin.path().join("pinion")).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-euc", &script.join("\n")]).current_dir(dir);
    shell.env("PATH", format!("{}:{}", bin.path().display(), std::env::var("PATH").unwrap()));
    shell.envs((1..).zip(servers).map(|(number, server)| (format!("URL_{number}"), url(server))));
    let mut shell = Process::spawn(shell);
    assert!(shell.wait(TIMEOUT).success());
    assert_eq!(shell.output().lines().collect::<Vec<_>>(), expected);
}

#[test]
fn caching() {
    run_page(include_str!("../../../../docs/guides/caching.md"));
}

#[test]
fn locks() {
    run_page(include_str!("../../../../docs/guides/locks.md"));
}
