//! A place in a replication stream, and the forms in which it is stored.

use std::fmt;

use pinion_resp::{Value, write_request};

const ID_BYTES: usize = 20;
const AUX_NAMES: [&str; 3] = ["repl-id", "repl-offset", "repl-stream-db"];
const RECORD_TAG: &str = "pinion-position-1";
const MAX_RECORD_BYTES: usize = 160;

/// The name of a stream: forty hexadecimal digits. The default, all zeros, names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplicationId([u8; ID_BYTES]);

impl ReplicationId {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.u8(..)))
    }

    pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
        let mut bytes = [0; ID_BYTES];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }
}

impl From<[u8; ID_BYTES]> for ReplicationId {
    fn from(bytes: [u8; ID_BYTES]) -> Self {
        Self(bytes)
    }
}

impl From<ReplicationId> for [u8; ID_BYTES] {
    fn from(id: ReplicationId) -> Self {
        id.0
    }
}

impl fmt::Display for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 2 * ID_BYTES];
        hex::encode_to_slice(self.0, &mut text).expect("a byte makes two digits");
        f.write_str(str::from_utf8(&text).expect("digits are ASCII"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub id: ReplicationId,
    /// How many bytes of the stream lie before it. PSYNC names the next byte, which is one more.
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: usize,
}

impl Position {
    pub(super) fn parse(id: &str, offset: &str, db: &str) -> Option<Self> {
        let offset = offset.parse::<i64>().ok()?.try_into().ok()?;
        Some(Self { id: ReplicationId::parse(id)?, offset, db: db.parse().ok()? })
    }

    /// As the aux fields of a snapshot.
    pub fn to_aux(self) -> Vec<(String, String)> {
        let values = [self.id.to_string(), self.offset.to_string(), self.db.to_string()];
        AUX_NAMES.map(String::from).into_iter().zip(values).collect()
    }

    pub fn from_aux(aux: &[(Vec<u8>, Vec<u8>)]) -> Option<Self> {
        let [id, offset, db] = AUX_NAMES.map(|wanted| {
            let (_, value) = aux.iter().find(|(name, _)| name == wanted.as_bytes())?;
            str::from_utf8(value).ok()
        });
        Self::parse(id?, offset?, db?)
    }

    /// As a record of the log. It is a PING, so whatever replays the log passes over it.
    pub fn to_record(self) -> Vec<u8> {
        let (Self { id, offset, db }, mut record) = (self, Vec::new());
        write_request(&mut record, ["PING", &format!("{RECORD_TAG} {id} {offset} {db}")]);
        record
    }

    pub fn from_record(record: &[u8]) -> Option<Self> {
        if record.len() > MAX_RECORD_BYTES || !record.starts_with(b"*2\r\n$4\r\nPING\r\n") {
            return None;
        }
        let (request, _) = Value::parse(record).ok()?.filter(|(_, len)| *len == record.len())?;
        match *request.as_items()?[1].as_str()?.split(' ').collect::<Vec<_>>() {
            [RECORD_TAG, id, offset, db] => Self::parse(id, offset, db),
            _ => None,
        }
    }
}
