//! Configuration files and ACL files.

use std::path::Path;
use std::sync::LazyLock;

use pinion_engine::Registry;
use pinion_resp::split_words;
use pinion_server::config::{Config, Startup};
use pinion_server::features::acl::{Acl, UserName};
use pinion_server::runtime::Permissions;

use crate::files::directory;
use crate::{lines, parts};

/// A file that loads must load the same after CONFIG SET and CONFIG REWRITE. The parts are the file,
/// a directive's name and a new value for it.
pub fn config(input: &[u8]) {
    let [text, name, value] = parts(input);
    if may_leave_directory(text) {
        return;
    }
    let directory = directory(&[("included", b"save 1 2\nmaxmemory 1mb\n")]);
    let path = directory.path().join("server.conf");
    let first_line = format!("dir {:?}\n", directory.path());
    std::fs::write(&path, [first_line.as_bytes(), text].concat()).expect("it is writable");
    let Some(config) = load(&path) else { return };
    let config = config.with_changes(&[(name, value)], false).unwrap_or(config);
    if config.rewrite(&[]).is_ok() {
        assert_eq!(values(&load(&path).expect("a rewritten file loads")), values(&config));
    }
}

/// Whether an `include` could name a file that is not the target's own, however it is quoted.
fn may_leave_directory(text: &[u8]) -> bool {
    let bare = text.iter().filter(|byte| !b"\"'\\".contains(byte)).map(u8::to_ascii_lowercase);
    let bare = String::from_utf8_lossy(&bare.collect::<Vec<_>>()).into_owned();
    ["/", "..", "x2e", "x2f"].iter().any(|step| bare.contains(step))
}

fn load(path: &Path) -> Option<Config> {
    match Config::from_args([path.into()].into_iter()) {
        Ok(Startup::Serve(config)) => Some(*config),
        _ => None,
    }
}

fn values(config: &Config) -> Vec<String> {
    let pairs = config.get([&b"*"[..]], |_, _| true).into_iter();
    pairs.map(|(name, value)| format!("{name} \"{}\"", value.escape_ascii())).collect()
}

/// Every directive with its default, twenty to a file.
pub fn defaults() -> Vec<Vec<u8>> {
    let mut lines = values(&Config::default());
    lines.retain(|line| !may_leave_directory(line.as_bytes()));
    lines.chunks(20).map(|lines| lines.join("\n").into_bytes()).collect()
}

/// The parts are an ACL file, and requests to check against its default user.
pub fn acl(input: &[u8]) {
    static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);
    static COMMANDS: LazyLock<&Registry> = LazyLock::new(|| {
        pinion_server::assembly::commands::registry(&DEFAULTS).expect("none is renamed")
    });
    let [file, requests] = parts(input);
    let (directory, mut config) = (directory(&[("users.acl", file)]), DEFAULTS.clone());
    config.aclfile = Some(directory.path().join("users.acl"));
    let Ok(acl) = Acl::load(&config, &COMMANDS) else { return };
    let user = acl.user(&UserName::default());
    for words in lines(requests).flat_map(split_words) {
        let request = words.as_request();
        if !request.is_empty()
            && let Ok(command) = COMMANDS.resolve(request)
        {
            assert!(user.check(command, request).is_ok() || !user.is_unrestricted());
        }
    }
}
