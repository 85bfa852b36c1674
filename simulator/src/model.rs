//! What clients ask, and what a server with one thread would answer.
//!
//! Every operation that writes leaves its own number in the data. So no two writes lead to the same
//! [`Data`], and **the data names the last write that it has**, however it came to where it is seen.

use fastrand::Rng;
use pinion_resp::{Value, write_request};

/// Two, so that the log and the stream need their SELECTs.
pub const DATABASES: usize = 2;
/// Few, so that operations collide.
pub const KEYS: usize = 4;

/// An operation's index in the history.
pub type OperationId = usize;

/// The keys of a master and its replicas. Each name starts with the digit of its index.
pub type Names = [String; KEYS];

/// The values by database and key. A missing key has an empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Data(pub [[String; KEYS]; DATABASES]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Get(usize),
    /// Of all keys.
    Mget,
    Append(usize),
    Set(usize),
    Mset(usize, usize),
    Copy(usize, usize),
    Del(usize, usize),
}

/// One command, or one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// What it writes.
    token: String,
    /// Each with its database.
    commands: Vec<(usize, Command)>,
}

impl Data {
    /// Whether it shows a write of `first` or of a later operation.
    pub fn has_write_since(&self, first: OperationId) -> bool {
        let mut tokens = self.0.iter().flatten().flat_map(|value| value.split_terminator(' '));
        tokens.any(|token| token.parse().is_ok_and(|id: OperationId| id >= first))
    }
}

impl Command {
    /// The first two kinds only read, and the next three leave the token.
    fn random(kinds: std::ops::Range<u8>, rng: &mut Rng) -> Self {
        let key = rng.usize(..KEYS);
        let other = (key + rng.usize(1..KEYS)) % KEYS;
        match rng.u8(kinds) {
            0 => Self::Get(key),
            1 => Self::Mget,
            2 if rng.bool() => Self::Set(key),
            2 => Self::Mset(key, other),
            3 | 4 => Self::Append(key),
            5 => Self::Copy(key, other),
            _ => Self::Del(key, other),
        }
    }

    fn words<'a>(self, names: &'a Names, token: &'a str) -> Vec<&'a str> {
        match self {
            Self::Get(key) => vec!["GET", &names[key]],
            Self::Mget => ["MGET"].into_iter().chain(names.iter().map(String::as_str)).collect(),
            Self::Append(key) => vec!["APPEND", &names[key], token],
            Self::Set(key) => vec!["SET", &names[key], token],
            Self::Mset(key, other) => vec!["MSET", &names[key], token, &names[other], token],
            Self::Copy(from, to) => vec!["COPY", &names[from], &names[to], "REPLACE"],
            Self::Del(key, other) => vec!["DEL", &names[key], &names[other]],
        }
    }

    fn run(self, values: &mut [String; KEYS], token: &str) -> Value {
        let show = |value: &String| match value.is_empty() {
            true => Value::Null,
            false => Value::Bulk(value.clone().into()),
        };
        let set = |values: &mut [String; KEYS], keys: &[usize]| {
            keys.iter().for_each(|&key| values[key] = token.into());
            Value::Simple("OK".into())
        };
        match self {
            Self::Get(key) => show(&values[key]),
            Self::Mget => Value::Array(values.iter().map(show).collect()),
            Self::Append(key) => {
                values[key] += token;
                Value::Integer(values[key].len() as i64)
            }
            Self::Set(key) => set(values, &[key]),
            Self::Mset(key, other) => set(values, &[key, other]),
            Self::Copy(from, _) if values[from].is_empty() => Value::Integer(0),
            Self::Copy(from, to) => {
                values[to] = values[from].clone();
                Value::Integer(1)
            }
            Self::Del(key, other) => {
                let old = [key, other].map(|key| std::mem::take(&mut values[key]));
                Value::Integer(old.iter().filter(|value| !value.is_empty()).count() as i64)
            }
        }
    }
}

impl Operation {
    pub fn random(id: OperationId, rng: &mut Rng) -> Self {
        let mut commands = Vec::new();
        if rng.bool() {
            commands.push((0, Command::random(0..5, rng)));
        } else {
            for _ in 0..rng.u8(..4) {
                commands.push((rng.usize(..DATABASES), Command::random(0..7, rng)));
            }
            commands.push((rng.usize(..DATABASES), Command::random(2..5, rng)));
        }
        Self { token: format!("{id} "), commands }
    }

    /// A transaction that reads all the data.
    pub fn survey() -> Self {
        let commands = (0..DATABASES).map(|db| (db, Command::Mget)).collect();
        Self { token: String::new(), commands }
    }

    pub fn writes(&self) -> bool {
        self.commands.iter().any(|(_, command)| !matches!(command, Command::Get(_) | Command::Mget))
    }

    /// The data that its reply shows, if it is a survey.
    pub fn surveyed(&self, reply: &Value) -> Option<Data> {
        let databases = reply.as_items().filter(|_| self.token.is_empty())?;
        let value = |db: usize, key: usize| {
            let values = databases[db].as_items().expect("MGET gives an array");
            values[key].as_str().unwrap_or_default().to_owned()
        };
        Some(Data(std::array::from_fn(|db| std::array::from_fn(|key| value(db, key)))))
    }

    fn is_transaction(&self) -> bool {
        !matches!(self.commands[..], [(0, _)])
    }

    /// Appends its requests, which start and end in database 0.
    pub fn write_to(&self, out: &mut Vec<u8>, names: &Names) {
        if !self.is_transaction() {
            return write_request(out, self.commands[0].1.words(names, &self.token));
        }
        write_request(out, ["MULTI"]);
        let mut selected = 0;
        let mut select = |out: &mut Vec<u8>, db: usize| {
            if std::mem::replace(&mut selected, db) != db {
                write_request(out, ["SELECT", &db.to_string()]);
            }
        };
        for &(db, command) in &self.commands {
            select(out, db);
            write_request(out, command.words(names, &self.token));
        }
        select(out, 0);
        write_request(out, ["EXEC"]);
    }

    /// Changes the data as the operation must, and returns the reply that it must get.
    pub fn run(&self, data: &mut Data) -> Value {
        let run = |&(db, command): &(usize, Command)| command.run(&mut data.0[db], &self.token);
        let mut replies: Vec<_> = self.commands.iter().map(run).collect();
        if self.is_transaction() { Value::Array(replies) } else { replies.remove(0) }
    }
}
