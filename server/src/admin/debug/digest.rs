//! Digests of the data. They equal Redis's, so a master and a replica of different makes can be
//! compared. They cover whether a key or field has a deadline but not which, and no consumer group.

use pinion_engine::keyspace::ValueRef;
use pinion_engine::types::stream::StreamId;
use pinion_engine::types::{Kind, Value};
use pinion_engine::{Args, CommandResult, Entry, Key};
use pinion_resp::Reply;
use pinion_resp::number::format_f64;

use super::keys::stored;
use crate::runtime::{DebugCommand, Epoch};

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    fn of_sequence(parts: &[&[u8]]) -> Self {
        let mut digest = Self::default();
        parts.iter().for_each(|part| digest.append(part));
        digest
    }

    /// Takes in a member of a set: the order of such calls does not matter.
    fn include(&mut self, bytes: impl AsRef<[u8]>) {
        let hash = sha1(bytes.as_ref());
        self.0 = std::array::from_fn(|index| self.0[index] ^ hash[index]);
    }

    /// Takes in the next item of a sequence.
    fn append(&mut self, bytes: impl AsRef<[u8]>) {
        self.include(bytes);
        self.0 = sha1(&self.0);
    }

    /// Takes in all of a key but its name.
    fn with_contents(mut self, entry: &Entry) -> Self {
        self.append(type_number(entry.kind()).to_be_bytes());
        match entry.value() {
            ValueRef::Text(text) => self.append(text.joined()),
            ValueRef::Other(value) => self.append_value(value),
        }
        if entry.deadline_ms().is_some() {
            self.include("!!expire!!");
        }
        self
    }

    fn append_value(&mut self, value: &Value) {
        match value {
            Value::Text(text) => self.append(text.view().joined()),
            Value::List(list) => list.iter().for_each(|element| self.append(element)),
            Value::Set(set) => set.iter().for_each(|member| self.include(member)),
            Value::SortedSet(set) => set.iter().for_each(|element| {
                self.include(Self::of_sequence(&[&element.member, &score_text(element.score)]).0);
            }),
            Value::Hash(hash) => hash.iter().for_each(|field| {
                let mut pair = Self::of_sequence(&[&field.name.text(), &field.value.text()]);
                if field.deadline_ms.is_some() {
                    pair.include("!!hexpire!!");
                }
                self.include(pair.0);
            }),
            Value::Stream(stream) => {
                for entry in stream.log().nodes().flat_map(|node| node.entries()) {
                    let StreamId { ms, seq } = entry.id;
                    self.append(format!("{ms}.{seq}"));
                    for (name, value) in entry.fields() {
                        self.append(name.text());
                        self.append(value.text());
                    }
                }
            }
            Value::Array(array) => {
                let mut next = 0;
                for (index, item) in array.iter() {
                    // Redis takes in every hole, which for a wide gap would never end.
                    match index - next {
                        holes @ ..=64 => (0..holes).for_each(|_| self.append("(null)")),
                        holes => self.append(holes.to_le_bytes()),
                    }
                    self.append(item.bytes(&mut Default::default()));
                    next = index + 1;
                }
            }
            extension => extension.digest_extension(&mut |part| self.append(part)),
        }
    }
}

fn sha1(bytes: &[u8]) -> [u8; 20] {
    <sha1::Sha1 as sha1::Digest>::digest(bytes).into()
}

fn type_number(kind: Kind) -> u32 {
    match kind {
        Kind::Text => 0,
        Kind::List => 1,
        Kind::Set => 2,
        Kind::SortedSet => 3,
        Kind::Hash => 4,
        Kind::Stream => 6,
        Kind::Array => 7,
        // Redis's number for any module's type.
        _ => 5,
    }
}

/// A score as in a reply, except that an integer which ends in eight zeros takes an exponent.
fn score_text(score: f64) -> Vec<u8> {
    let text = format_f64(score).as_ref().to_vec();
    if score.fract() == 0.0 && text.ends_with(b"00000000") {
        format!("{score:e}").replace('e', "e+").into_bytes()
    } else {
        text
    }
}

pub const DIGEST: DebugCommand = DebugCommand {
    name: "DIGEST",
    syntax: "",
    summary: "Returns a digest of all the data, the same as Redis's for the same data.",
    arguments: 0..=0,
    run: digest,
};

fn digest(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    let mut total = Digest::default();
    for db in 0..cx.shared().database_count {
        let entries = cx.shards().iter().flat_map(|shard| shard.databases()[db].entries().iter());
        for (index, entry) in entries.enumerate() {
            if index == 0 {
                total.append((db as u32).to_be_bytes());
            }
            total.include(Digest::of_sequence(&[entry.name()]).with_contents(entry).0);
        }
    }
    reply.simple(hex::encode(total.0));
    Ok(())
}

pub const DIGEST_VALUE: DebugCommand = DebugCommand {
    name: "DIGEST-VALUE",
    syntax: "[key ...]",
    summary: "Returns a digest of each key's value.",
    arguments: 0..=usize::MAX,
    run: digest_value,
};

fn digest_value(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    reply.array(args.len());
    for name in args {
        let digest = stored(cx, Key::new(name)).map(|entry| Digest::default().with_contents(entry));
        reply.simple(hex::encode(digest.unwrap_or_default().0));
    }
    Ok(())
}
