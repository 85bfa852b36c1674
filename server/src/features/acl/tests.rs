//! A user's saved form must grant exactly what the user has.

use std::sync::Arc;

use pinion_resp::OwnedRequest;

use super::rule::{Scope, words};
use super::{Acl, User, UserName};
use crate::assembly::commands::registry;
use crate::config::Config;

const RULES: &str = "on off nopass resetpass >a >b <a reset allkeys resetkeys ~a* %R~a* %W~b* %RW~* \
    allchannels resetchannels &a* &b +@all -@all +@read -@read +@write -@slow +@connection \
    -@connection +get -get +set -set +publish +select -select +select|0 +select|1 +config -config \
    +config|get -config|get clearselectors ( ) ) -vadd +json.get (+get) (~a) ~b) (+set";
const REQUESTS: [&str; 10] = [
    "get a",
    "get b",
    "set a 1",
    "set b 1 get",
    "select 0",
    "select 1",
    "config get a",
    "config set a 1",
    "publish a 1",
    "psubscribe a*",
];

#[test]
fn a_saved_user_loads_with_the_same_rights() {
    let commands = registry(&Config::default()).unwrap();
    let rules: Vec<_> = words(RULES.as_bytes()).collect();
    let rights = |user: &User| {
        let allows = |request: &str| {
            let request: OwnedRequest = words(request.as_bytes()).collect();
            let command = commands.resolve(request.as_request()).ok().unwrap();
            user.check(command, request.as_request()).is_ok()
        };
        (REQUESTS.map(allows), [b"a", b"b"].map(|password| user.accepts(password)))
    };
    for seed in 0..300 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let [saving, loading] =
            [(); 2].map(|()| Scope { commands, starts_with_all_channels: rng.bool() });
        let mut user = User::new(UserName::default(), saving);
        for _ in 0..12 {
            let some = [(); 3].map(|()| rules[rng.usize(..rules.len())]);
            user = user.clone().with_rules(some, saving).unwrap_or(user);
        }
        let line = user.line();
        let context = format!("seed {seed}: {}", line.escape_ascii());
        let loaded =
            User::new(UserName::default(), loading).with_rules(words(&line).skip(2), loading);
        let loaded = loaded.unwrap_or_else(|bad| panic!("{context}: {}", bad.describe()));
        assert_eq!(rights(&loaded), rights(&user), "{context}");
        assert_eq!(loaded.line(), line, "{context}");
    }
}

#[test]
fn rules_for_commands_that_other_servers_have_are_kept() {
    let scope = Scope::new(&Config::default(), registry(&Config::default()).unwrap());
    let with = |rules: &str| {
        User::new(UserName::default(), scope).with_rules(words(rules.as_bytes()), scope)
    };
    let line = with("+@all -TS.ADD -cluster|syncslots +ft.search -client|import-source")
        .ok()
        .unwrap()
        .line();
    assert!(line.ends_with(b"+@all -ts.add -cluster|syncslots +ft.search -client|import-source"));
    for misspelt in ["-flushal", "-module|lod", "+jsn.get", "+json."] {
        assert!(with(misspelt).is_err(), "{misspelt}");
    }
}

#[test]
fn adding_a_user_copies_few_of_the_others() {
    let user = |number: usize| User::powerless(UserName::unchecked(&number.to_be_bytes()));
    let mut old = Acl::new(User::built_in(&[]));
    (0..15_000).for_each(|number| old.put(user(number)));
    let mut new = old.clone();
    new.put(user(15_000));
    let copied = new.users.values().filter(|user| Arc::strong_count(user) > 1).count();
    assert!(copied < 200, "{copied} users were copied");
}
