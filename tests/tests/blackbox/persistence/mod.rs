//! The log and snapshots: crashes, damage, a full disk, and the tools.

mod backups;
mod crashes;
mod damage;
mod file_systems;
mod full_disk;
mod importing;
mod lifecycle;
mod neighbours;
mod released;
mod renaming;
mod snapshots;
mod tools;
mod undo;

use std::fs;
use std::path::{Path, PathBuf};

use pinion_tests::{Connection, Server};

fn log_dir(server: &Server) -> PathBuf {
    server.dir().join("appendonlydir/appendonly.aof.pinion")
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The file of the log that holds `text`, and where.
fn find_in_log(server: &Server, text: &str) -> (PathBuf, usize) {
    let find = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        Some((path, bytes.windows(text.len()).position(|window| window == text.as_bytes())?))
    };
    entries(&log_dir(server)).into_iter().find_map(find).expect("the log holds the text")
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_tree(&path, &copy) } else { _ = fs::copy(path, copy).unwrap() }
    }
}

/// Sets `key:0` and so on to `value`.
fn fill(client: &mut Connection, count: usize, value: &str) {
    let pairs: String = (0..count).map(|index| format!(" key:{index} {value}")).collect();
    client.check(&format!("MSET{pairs}"), "+OK");
}

fn await_rewrite(client: &mut Connection) {
    client.wait_for_info("aof_rewrite_scheduled", 0);
    client.wait_for_info("aof_rewrite_in_progress", 0);
    assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok");
}

#[track_caller]
fn assert_mentions(text: &str, wanted: impl AsRef<str>) {
    assert!(text.contains(wanted.as_ref()), "no {:?} in:\n{text}", wanted.as_ref());
}

#[track_caller]
fn assert_refused(client: &mut Connection, request: &str, code: &str) {
    let reply = client.call(request).to_string();
    assert!(reply.starts_with(&format!("-{code} ")), "{request}: {reply}");
}
