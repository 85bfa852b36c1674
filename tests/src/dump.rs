//! A server's whole data, read with ordinary commands so that any two servers can be compared.

use std::collections::{BTreeMap, BTreeSet};

use pinion_resp::{Info, Value};

use crate::{Connection, unordered};

const STREAM_FIELDS: [&str; 7] = [
    "length",
    "last-generated-id",
    "max-deleted-entry-id",
    "entries-added",
    "recorded-first-entry-id",
    "entries",
    "groups",
];
const GROUP_FIELDS: [&str; 5] =
    ["name", "last-delivered-id", "entries-read", "pending", "consumers"];
/// An array's cursor and elements. Their DUMP differs between servers.
const READ_ARRAY: &[u8] = b"return {redis.call('ARNEXT', KEYS[1]), \
    redis.call('ARSCAN', KEYS[1], '0', '18446744073709551614')}";
const SHOWN_DIFFERENCES: usize = 10;
const SHOWN_CHARACTERS: usize = 2000;

/// What one key holds. Encodings, access times and stream delivery times are left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub kind: String,
    /// As PEXPIRETIME gives it.
    pub deadline_ms: i64,
    /// A hash is a list of `[field, value, deadline]`.
    pub value: Value,
}

/// Every key, by database and name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dump(pub BTreeMap<(u32, Vec<u8>), Entry>);

impl Dump {
    /// Reads a server that nobody writes to, over RESP2. Leaves database 0 selected.
    pub fn read(connection: &mut Connection) -> Self {
        let keyspace = Info::new(connection.text("INFO keyspace"));
        let databases = keyspace.numbered("db").filter_map(|record| record.id.parse().ok());
        let mut entries = BTreeMap::new();
        for database in databases {
            connection.run(&format!("SELECT {database}"));
            let keys = items(connection.run("KEYS *"));
            let keys: Vec<_> = keys.iter().map(|key| key.as_bytes().expect("a name")).collect();
            for keys in keys.chunks(256) {
                let found = read_entries(connection, keys);
                entries.extend(found.into_iter().map(|(key, entry)| ((database, key), entry)));
            }
        }
        connection.run("SELECT 0");
        Self(entries)
    }

    /// The databases and names of the keys that differ.
    pub fn differing_keys<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a (u32, Vec<u8>)> {
        let keys = self.0.keys().chain(other.0.keys());
        keys.filter(|key| self.0.get(key) != other.0.get(key)).collect()
    }

    /// Like `assert_eq!`, but prints only the keys that differ.
    #[track_caller]
    pub fn assert_same(&self, other: &Self) {
        let keys = self.differing_keys(other);
        let describe = |key: &&(u32, Vec<u8>)| {
            let [left, right] = [self, other].map(|dump| format!("{:?}", dump.0.get(key)));
            format!(
                "\ndb {} key \"{}\"\n   left: {left:.SHOWN_CHARACTERS$}\n  right: {right:.SHOWN_CHARACTERS$}",
                key.0,
                key.1.escape_ascii()
            )
        };
        let shown: String = keys.iter().take(SHOWN_DIFFERENCES).map(describe).collect();
        assert!(keys.is_empty(), "{} keys differ:{shown}", keys.len());
    }
}

/// Reads some keys in three pipelines. A key that has expired since it was listed is left out.
fn read_entries(connection: &mut Connection, keys: &[&[u8]]) -> Vec<(Vec<u8>, Entry)> {
    for key in keys {
        connection.client().send(&[b"TYPE", *key]);
        connection.client().send(&[b"PEXPIRETIME", *key]);
    }
    let mut entries = Vec::new();
    for key in keys {
        let kind = connection.receive().as_str().expect("TYPE gives a name").to_owned();
        let deadline_ms = connection.receive().as_integer().expect("PEXPIRETIME gives a number");
        if kind != "none" {
            entries.push((key.to_vec(), Entry { kind, deadline_ms, value: Value::Null }));
        }
    }
    for (key, entry) in &entries {
        connection.client().send(&read_request(key, &entry.kind));
    }
    for (key, entry) in &mut entries {
        entry.value = connection.receive();
        assert!(entry.value.as_error().is_none(), "{}: {}", key.escape_ascii(), entry.value);
        match entry.kind.as_str() {
            "set" => unordered::sort(&mut entry.value, 1),
            "hash" => unordered::sort(&mut entry.value, 2),
            "stream" => entry.value = stream(&entry.value),
            _ => {}
        }
    }
    add_field_deadlines(connection, &mut entries);
    entries
}

fn read_request<'a>(key: &'a [u8], kind: &str) -> Vec<&'a [u8]> {
    match kind {
        "string" => vec![b"GET", key],
        "list" => vec![b"LRANGE", key, b"0", b"-1"],
        "set" => vec![b"SMEMBERS", key],
        "hash" => vec![b"HGETALL", key],
        "zset" => vec![b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"],
        "stream" => vec![b"XINFO", b"STREAM", key, b"FULL", b"COUNT", b"0"],
        "array" => vec![b"EVAL_RO", READ_ARRAY, b"1", key],
        _ => vec![b"DUMP", key],
    }
}

fn add_field_deadlines(connection: &mut Connection, entries: &mut [(Vec<u8>, Entry)]) {
    let hashes: Vec<_> = entries.iter_mut().filter(|(_, entry)| entry.kind == "hash").collect();
    for (key, entry) in &hashes {
        let pairs = entry.value.as_items().expect("HGETALL gives an array");
        let count = (pairs.len() / 2).to_string();
        let mut request = vec![b"HPEXPIRETIME", &key[..], b"FIELDS", count.as_bytes()];
        request.extend(pairs.iter().step_by(2).filter_map(Value::as_bytes));
        connection.client().send(&request);
    }
    for (_, entry) in hashes {
        let pairs = entry.value.as_items().expect("HGETALL gives an array").chunks(2);
        let fields = pairs.zip(items(connection.receive()));
        entry.value = Value::Array(
            fields.map(|(pair, deadline)| Value::Array([pair, &[deadline]].concat())).collect(),
        );
    }
}

/// The part of XINFO STREAM FULL that depends on neither the clock nor the implementation.
fn stream(info: &Value) -> Value {
    select(info, &STREAM_FIELDS, |name, value| match name {
        "groups" => map_items(value, group),
        _ => value.clone(),
    })
}

fn group(info: &Value) -> Value {
    select(info, &GROUP_FIELDS, |name, value| match name {
        "pending" => map_items(value, |pending| match pending.as_items() {
            Some([id, owner, _time, count]) => {
                Value::Array(vec![id.clone(), owner.clone(), count.clone()])
            }
            _ => panic!("not a pending entry: {pending}"),
        }),
        "consumers" => map_items(value, |consumer| {
            select(consumer, &["name", "pel-count"], |_, value| value.clone())
        }),
        _ => value.clone(),
    })
}

/// Picks the named fields from a flat array of names and values.
fn select(info: &Value, names: &[&str], convert: impl Fn(&str, &Value) -> Value) -> Value {
    let pairs = info.as_items().expect("XINFO gives an array").chunks(2);
    let field = |name: &&str| {
        let pair = pairs.clone().find(|pair| pair[0].as_str() == Some(name));
        let pair = pair.unwrap_or_else(|| panic!("no {name} in {info}"));
        (pair[0].clone(), convert(name, &pair[1]))
    };
    Value::Map(names.iter().map(field).collect())
}

fn map_items(array: &Value, convert: impl Fn(&Value) -> Value) -> Value {
    Value::Array(array.as_items().expect("an array").iter().map(convert).collect())
}

#[track_caller]
fn items(reply: Value) -> Vec<Value> {
    match reply {
        Value::Array(items) => items,
        other => panic!("expected an array, got {other}"),
    }
}
