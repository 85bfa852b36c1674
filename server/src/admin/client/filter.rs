//! The filters by which CLIENT LIST and CLIENT KILL choose connections.
//!
//! They are Valkey's, of which Redis has a few. Where the two differ, what Redis accepts means what it
//! does in Redis.

use std::collections::{BTreeMap, BTreeSet};

use pinion_engine::{Args, ClientId, Context, Error};

use super::Kind;
use super::list::Description;
use crate::features::acl::Acl;
use crate::runtime::RuntimeContext;

/// Those of Valkey's CLIENT LIST, some of which no connection here has.
const FLAG_LETTERS: &[u8] = b"ABEIMNOPRSTUbcdeirtux";
const CAPABILITY_LETTERS: &[u8] = b"r";

type Field = fn(&Description) -> &[u8];

enum Test<'a> {
    Ids(BTreeSet<ClientId>),
    Kind(Kind),
    Equals(Field, &'a [u8]),
    HasLetters(Field, &'a [u8]),
    Ip(&'a [u8]),
    Db(usize),
    MinAgeSeconds(i64),
    MinIdleSeconds(i64),
}

pub struct Filter<'a> {
    /// Each test with the outcome that it must have, by its keyword. A repeated one takes the place
    /// of the earlier.
    tests: BTreeMap<String, (Test<'a>, bool)>,
    spares_caller: bool,
}

impl<'a> Filter<'a> {
    pub const SYNTAX: &'static str = "[ID client-id [client-id ...]] \
        [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] [ADDR ip:port] [LADDR ip:port] \
        [SKIPME <YES | NO>] [MAXAGE seconds] [IDLE seconds] [NAME name] [FLAGS letters] \
        [LIB-NAME name] [LIB-VER version] [DB index] [CAPA letters] [IP ip]";

    pub fn of_address(address: &'a [u8]) -> Self {
        let tests =
            [("ADDR".into(), (Test::Equals(|it| it.peer.as_bytes(), address), true))].into();
        Self { tests, spares_caller: false }
    }

    /// `spares_caller` is what holds without SKIPME.
    pub fn parse(cx: &mut Context, mut args: Args<'a>, spares_caller: bool) -> Result<Self, Error> {
        let mut filter = Self { tests: BTreeMap::new(), spares_caller };
        while args.len() >= 2 {
            let keyword = String::from_utf8_lossy(args.bytes()?).to_ascii_uppercase();
            if keyword == "SKIPME" {
                let answer = args.choice(&[("YES", true), ("NO", false)]);
                filter.spares_caller = answer.ok_or(Error::SYNTAX)?;
            } else {
                let test = Test::parse(cx, &keyword, &mut args)?;
                let outcome = !keyword.starts_with("NOT-");
                filter.tests.insert(keyword, (test, outcome));
            }
        }
        args.finish().map(|()| filter)
    }

    pub fn passes(&self, client: &Description, caller: ClientId) -> bool {
        self.tests.values().all(|(test, outcome)| test.holds(client) == *outcome)
            && !(self.spares_caller && client.id == caller)
    }
}

impl<'a> Test<'a> {
    fn parse(cx: &mut Context, keyword: &str, args: &mut Args<'a>) -> Result<Self, Error> {
        Ok(match keyword.strip_prefix("NOT-").unwrap_or(keyword) {
            "ID" => Self::Ids(ids(args)?),
            "TYPE" => Self::Kind(Kind::named(args.bytes()?)?),
            "ADDR" => Self::Equals(|it| it.peer.as_bytes(), args.bytes()?),
            "LADDR" => Self::Equals(|it| it.local.as_bytes(), args.bytes()?),
            "NAME" => Self::Equals(|it| &it.name, args.bytes()?),
            "LIB-NAME" => Self::Equals(|it| &it.library_name, args.bytes()?),
            "LIB-VER" => Self::Equals(|it| &it.library_version, args.bytes()?),
            "USER" => match args.bytes()? {
                user if Acl::of(&cx.rules()).has_user(user) => {
                    Self::Equals(|it| it.profile.user.as_bytes(), user)
                }
                user => return Err(Error::quoting("ERR No such user '", user, "'")),
            },
            "FLAGS" => {
                Self::HasLetters(|it| it.flags.as_bytes(), letters(keyword, FLAG_LETTERS, args)?)
            }
            "CAPA" => Self::HasLetters(
                |it| it.capabilities().as_bytes(),
                letters(keyword, CAPABILITY_LETTERS, args)?,
            ),
            "IP" => Self::Ip(args.bytes()?),
            "DB" => Self::Db(db(keyword, args, cx.shared().database_count)?),
            _ if keyword == "MAXAGE" => Self::MinAgeSeconds(seconds("maxage", args)?),
            _ if keyword == "IDLE" => Self::MinIdleSeconds(seconds("idle", args)?),
            _ => return Err(Error::SYNTAX),
        })
    }

    fn holds(&self, client: &Description) -> bool {
        match *self {
            Self::Ids(ref ids) => ids.contains(&client.id),
            Self::Kind(kind) => client.kind == kind,
            Self::Equals(field, text) => field(client) == text,
            Self::HasLetters(field, letters) => {
                letters.iter().all(|letter| field(client).contains(letter))
            }
            Self::Ip(ip) => {
                let host = client.peer.rsplit_once(':').map_or("", |(host, _)| host);
                host.trim_matches(['[', ']']).as_bytes() == ip
            }
            Self::Db(db) => client.activity.db == db,
            Self::MinAgeSeconds(seconds) => client.age_seconds >= seconds,
            Self::MinIdleSeconds(seconds) => client.idle_seconds >= seconds,
        }
    }
}

/// One id, and the numbers that follow it.
fn ids(args: &mut Args) -> Result<BTreeSet<ClientId>, Error> {
    let mut ids = BTreeSet::new();
    while ids.is_empty() || args.clone().integer().is_ok() {
        let error = Error::fixed("ERR client-id should be greater than 0");
        ids.insert(args.integer_in(1.., error)? as ClientId);
    }
    Ok(ids)
}

fn letters<'a>(keyword: &str, known: &[u8], args: &mut Args<'a>) -> Result<&'a [u8], Error> {
    let given = args.bytes()?;
    if given.iter().all(|letter| known.contains(letter)) {
        return Ok(given);
    }
    let field = keyword.trim_start_matches("NOT-").to_ascii_lowercase();
    let place = if keyword.starts_with("NOT-") { keyword } else { "provided" };
    Err(Error::quoting(&format!("ERR Unknown {field} found in the {place} filter: "), given, ""))
}

fn db(keyword: &str, args: &mut Args, count: usize) -> Result<usize, Error> {
    let number = usize::try_from(integer(keyword, args)?).ok().filter(|&db| db < count);
    number.ok_or_else(|| {
        Error::new(format_args!("{keyword} number should be between 0 and {}", count - 1))
    })
}

fn seconds(name: &str, args: &mut Args) -> Result<i64, Error> {
    let seconds = Some(integer(name, args)?).filter(|&seconds| seconds > 0);
    seconds.ok_or_else(|| Error::new(format_args!("{name} should be greater than 0")))
}

fn integer(name: &str, args: &mut Args) -> Result<i64, Error> {
    args.integer().map_err(|_| Error::new(format_args!("{name} is not an integer or out of range")))
}
