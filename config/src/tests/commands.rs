//! CONFIG GET and CONFIG SET, and the soundness of the table.

use std::collections::HashSet;

use super::*;
use crate::directive::{self, Flags};

fn names_matching(patterns: &[&str]) -> Vec<String> {
    let glob = |pattern: &[u8], name: &[u8]| name.starts_with(&pattern[..pattern.len() - 1]);
    let pairs = Config::default().get(patterns.iter().map(|pattern| pattern.as_bytes()), glob);
    pairs.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn names_are_unique_and_defaults_are_written_as_they_print() {
    let (config, mut seen) = (Config::default(), HashSet::new());
    for (name, row) in directive::names() {
        assert!(seen.insert(name), "{name}");
        if !["threads", "dir"].contains(&name) {
            assert_eq!(value(&config, name), row.default, "{name}");
        }
    }
}

#[test]
fn every_changeable_directive_takes_its_own_value() {
    let config = Config::default();
    for (name, row) in directive::names() {
        if !row.flags.contains(Flags::IMMUTABLE) || row.flags.contains(Flags::OWN) {
            assert!(set(&config, &[(name, &value(&config, name))]).unwrap() == config, "{name}");
        }
    }
}

#[test]
fn get_reports_each_name_once_and_hidden_ones_only_by_name() {
    assert_eq!(names_matching(&["Port", "PORT*", "slaveo*", "nothing"]), ["Port", "slaveof"]);
    assert!(names_matching(&["key-load*"]).is_empty());
    assert_eq!(names_matching(&["key-load-delay"]), ["key-load-delay"]);
}

#[test]
fn set_normalises_as_redis_does() {
    for (name, given, wanted) in [
        ("notify-keyspace-events", "KEA", "AKE"),
        ("notify-keyspace-events", "Egx", "gxE"),
        ("notify-keyspace-events", "adtexzhsl$gmn", "Anm"),
        ("maxmemory", "99999999999999999999", "18446744073709551615"),
        ("maxmemory-clients", "10%", "10%"),
        ("maxmemory-policy", "ALLKEYS-LRU", "allkeys-lru"),
        ("hz", "0", "1"),
        ("repl-backlog-size", "1", "16384"),
        ("latency-tracking-info-percentiles", "50.0 1e1 99.12345678", "50 10 99.123457"),
        ("shutdown-on-sigterm", "default now", "now"),
        (
            "client-output-buffer-limit",
            "replica 1kb 1 2",
            "normal 0 0 0 slave 1024 1 2 pubsub 33554432 8388608 60",
        ),
    ] {
        assert_eq!(value(&set(&Config::default(), &[(name, given)]).unwrap(), name), wanted);
    }
}

#[test]
fn set_refuses_with_the_words_of_redis() {
    for (name, given, reason) in [
        ("daemonize", "no", "can't set immutable config"),
        ("io-backend", "epoll", "can't set immutable config"),
        ("appendonly", "1", "argument must be 'yes' or 'no'"),
        ("slave-priority", "01", "argument couldn't be parsed into an integer"),
        ("maxclients", "0", "argument must be between 1 and 4294967295 inclusive"),
        ("maxmemory", "1.5gb", "argument must be a memory value"),
        ("maxmemory-clients", "200%", "percentage argument must be less or equal to 100"),
        ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
        ("save", "0 1", "Invalid save parameters"),
        ("dbfilename", "../a", "dbfilename can't be a path, just a filename"),
        ("dir", "", "No such file or directory"),
    ] {
        assert_eq!(
            set(&Config::default(), &[("timeout", "1"), (name, given)]).err().unwrap(),
            format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}"),
        );
    }
}

#[test]
fn set_checks_names_before_values() {
    let config = Config::default();
    assert_eq!(
        set(&config, &[("port", "x"), ("no\r\npe", "1")]).err().unwrap(),
        "Unknown option or number of arguments for CONFIG SET - 'no  pe'",
    );
    let twice = set(&config, &[("port", "x"), ("PORT", "1")]).err().unwrap();
    assert!(twice.ends_with("'PORT') - duplicate parameter"));
    let protected = config.with_changes(&[(b"dir", b"/")], false).err();
    assert_eq!(protected, Some(SetError::failed("dir", "can't set protected config")));
}

#[test]
fn request_limits_are_reported_as_given_and_cut_on_use() {
    let pairs = [("proto-max-bulk-len", "10gb"), ("client-query-buffer-limit", "2gb")];
    let config = set(&Config::default(), &pairs).unwrap();
    assert_eq!(config.proto_max_bulk_len, 10 << 30);
    assert_eq!((config.max_bulk_bytes(), config.max_query_bytes()), (3 << 30, 2 << 30));
}

#[test]
fn passwords_are_sensitive_under_every_name() {
    assert!(Config::is_sensitive(b"RequirePass") && Config::is_sensitive(b"primaryauth"));
    assert!(!Config::is_sensitive(b"port"));
}
