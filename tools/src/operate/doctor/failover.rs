//! Checks of what would keep safe failover off, or make it forget.

use pinion_config::{Config, SafeFailover, Words, read_file, split_comment, split_lines};
use pinion_resp::split_words;
use rustix::fs::statfs;

use super::Finding;
use super::storage::IN_MEMORY;
use crate::text::printable;

/// A master's own configuration shows that it has replicas only once it has been guarded.
pub fn log(config: &Config) -> Option<Finding> {
    let is_in_group = config.cluster_enabled
        || config.replicaof.is_some()
        || config.safe_failover == SafeFailover::Required
        || config.has_guarded_mark();
    let is_wanted = !config.sentinel_mode && config.safe_failover != SafeFailover::Off;
    (is_wanted && is_in_group && !config.appendonly).then(|| {
        Finding::warning(
            "the log is off, so a failover can lose acknowledged writes",
            "Set `appendonly yes`, or accept that with `safe-failover off`.",
        )
    })
}

/// A sentinel's user is known by the rules that Redis's manual gives it.
pub fn sentinel_user(config: &Config) -> Option<Finding> {
    if config.sentinel_mode || config.safe_failover == SafeFailover::Off {
        return None;
    }
    let file = config.aclfile.as_ref().and_then(|path| read_file(path).ok()).unwrap_or_default();
    let in_file = split_lines(&file).filter_map(|line| {
        let words = split_words(split_comment(line).0).ok()?;
        Some(words.as_request().iter().skip(1).map(Vec::from).collect())
    });
    in_file.chain(config.user.iter().cloned()).find_map(|user: Words| {
        let (name, rules) = user.split_first()?;
        let name = printable(name);
        let has_any = |wanted: &[&str]| {
            let is_given =
                |it: &&str| rules.iter().any(|rule| rule.eq_ignore_ascii_case(it.as_bytes()));
            wanted.iter().any(is_given)
        };
        let may_poll = has_any(&["+roster", "+@all", "allcommands", "+@admin", "+@dangerous"]);
        (has_any(&["+slaveof"]) && has_any(&["+subscribe"]) && !may_poll).then(|| {
            Finding::warning(
                format!(
                    "the sentinels' user {name} may not run ROSTER, so safe failover stays off"
                ),
                "Add `+roster` to its rules.",
            )
        })
    })
}

pub fn voter_file(config: &Config) -> Option<Finding> {
    let file = match &config.file {
        Some(file) if config.sentinel_mode => file.clone(),
        _ if config.cluster_enabled => config.dir.join(&config.cluster_config_file),
        _ => return None,
    };
    let directory = file.parent()?;
    IN_MEMORY.contains(&(statfs(directory).ok()?.f_type as u32)).then(|| {
        Finding::warning(
            format!("{} is in memory, so a reboot loses this voter's rosters", directory.display()),
            "Keep it on a disk: if most voters lose theirs, a failover may need ROSTER RESET.",
        )
    })
}
