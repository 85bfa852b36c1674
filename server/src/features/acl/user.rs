//! A user: its passwords, and the selectors that say what it may do.

use std::iter;

use pinion_engine::Registered;
use pinion_engine::pubsub::Topic;
use pinion_resp::Request;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::denial::Denial;
use super::rule::{BadRule, Problem, Scope, is_one_word, words};
use super::selector::Selector;
use crate::config::Words;
use crate::runtime::{Permissions, Refusal, UserName};

pub(super) fn checked_name(name: &[u8]) -> Result<UserName, &'static str> {
    match name {
        [] => Err("Usernames can't be empty"),
        _ if is_one_word(name) => Ok(UserName::unchecked(name)),
        _ => Err("Usernames can't contain spaces or null characters"),
    }
}

type PasswordHash = [u8; 32];

fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

fn parse_hash(digits: &[u8]) -> Result<PasswordHash, Problem> {
    let mut hash = PasswordHash::default();
    let is_valid = !digits.iter().any(u8::is_ascii_uppercase)
        && hex::decode_to_slice(digits, &mut hash).is_ok();
    if is_valid { Ok(hash) } else { Err(Problem::BadHash) }
}

#[derive(Clone)]
pub struct User {
    pub(super) name: UserName,
    pub(super) enabled: bool,
    pub(super) takes_any_password: bool,
    pub(super) passwords: Vec<PasswordHash>,
    /// Only kept to be shown: payloads are always checked.
    skips_sanitizing: bool,
    pub(super) root: Selector,
    /// A request needs to pass only one selector, the root or one of these.
    pub(super) selectors: Vec<Selector>,
}

impl User {
    pub(super) fn powerless(name: UserName) -> Self {
        Self {
            name,
            enabled: false,
            takes_any_password: false,
            passwords: Vec::new(),
            skips_sanitizing: false,
            root: Selector::default(),
            selectors: Vec::new(),
        }
    }

    pub(super) fn new(name: UserName, scope: Scope) -> Self {
        Self { root: Selector::new(scope), ..Self::powerless(name) }
    }

    /// The default user where no rule defines it.
    pub(super) fn built_in(passwords: &[&[u8]]) -> Self {
        let root = Selector::unrestricted();
        let mut user = Self { enabled: true, root, ..Self::powerless(UserName::default()) };
        user.require_passwords(passwords);
        user
    }

    /// Makes these the only passwords or, if there are none, lets any in.
    pub(super) fn require_passwords(&mut self, passwords: &[&[u8]]) {
        self.takes_any_password = passwords.is_empty();
        self.passwords = passwords.iter().copied().map(hash).collect();
    }

    /// Takes as long whichever password matches, and however nearly.
    pub(super) fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        let matches = |found, known: &PasswordHash| found | known.ct_eq(&given);
        let is_known: bool = self.passwords.iter().fold(Choice::from(0), matches).into();
        self.enabled && (self.takes_any_password || is_known)
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        iter::once(&self.root).chain(&self.selectors)
    }

    /// Whether anyone can log in as this user.
    pub(super) fn is_open(&self) -> bool {
        self.enabled && self.takes_any_password
    }

    /// If every selector refuses, the one that got furthest gives the reason.
    pub fn check(&self, command: &Registered, request: Request) -> Result<(), Denial> {
        let Err(mut furthest) = self.root.check(command, request) else { return Ok(()) };
        for selector in &self.selectors {
            let Err(mismatch) = selector.check(command, request) else { return Ok(()) };
            furthest = furthest.max(mismatch);
        }
        let (reason, position) = furthest;
        let object = if position == 0 { command.name.as_bytes() } else { request.word(position) };
        Err(Denial {
            reason,
            user: self.name.clone(),
            command: command.name,
            object: object.into(),
        })
    }

    pub(super) fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(topic, name))
    }

    /// Whether every subscription that `old` allows is sure to be allowed still.
    pub(super) fn keeps_channels_of(&self, old: &Self) -> bool {
        old.all_selectors().all(|old| self.all_selectors().any(|new| new.keeps_channels_of(old)))
    }

    /// Applies rules in order. A selector may be one word, or be spread over several.
    pub(super) fn with_rules<'a>(
        mut self,
        rules: impl IntoIterator<Item = &'a [u8]>,
        scope: Scope,
    ) -> Result<Self, BadRule> {
        let mut rules = rules.into_iter().enumerate();
        while let Some((index, first)) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let problem = Problem::UnmatchedParenthesis;
                let unmatched = || BadRule { index, rule: first.into(), problem };
                rule.push(b' ');
                rule.extend(rules.next().ok_or_else(unmatched)?.1);
            }
            self.apply(&rule, scope).map_err(|problem| BadRule { index, rule, problem })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], scope: Scope) -> Result<(), Problem> {
        match rule {
            [] => {}
            [b'>', password @ ..] => self.add_password(hash(password)),
            [b'#', digits @ ..] => self.add_password(parse_hash(digits)?),
            [b'<', password @ ..] => self.remove_password(hash(password))?,
            [b'!', digits @ ..] => self.remove_password(parse_hash(digits)?)?,
            [b'(', rules @ .., b')'] => self.add_selector(rules, scope)?,
            _ => match &rule.to_ascii_lowercase()[..] {
                b"on" => self.enabled = true,
                b"off" => self.enabled = false,
                b"nopass" => self.require_passwords(&[]),
                b"resetpass" => {
                    self.takes_any_password = false;
                    self.passwords.clear();
                }
                b"sanitize-payload" => self.skips_sanitizing = false,
                b"skip-sanitize-payload" => self.skips_sanitizing = true,
                b"clearselectors" => self.selectors.clear(),
                b"reset" => *self = Self::new(self.name.clone(), scope),
                _ => self.root.apply(rule, scope)?,
            },
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.takes_any_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), Problem> {
        let index = self.passwords.iter().position(|known| *known == hash);
        self.passwords.remove(index.ok_or(Problem::NoSuchPassword)?);
        Ok(())
    }

    fn add_selector(&mut self, rules: &[u8], scope: Scope) -> Result<(), Problem> {
        let mut selector = Selector::new(scope);
        for rule in words(rules) {
            // Read back from a file, it would close the selector and hand the rest to the root.
            if rule.ends_with(b")") {
                return Err(Problem::Syntax);
            }
            selector.apply(rule, scope)?;
        }
        self.selectors.push(selector);
        Ok(())
    }

    pub(super) fn flags(&self) -> Vec<&'static str> {
        let state = if self.enabled { "on" } else { "off" };
        let payload =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        iter::once(state)
            .chain(self.takes_any_password.then_some("nopass"))
            .chain([payload])
            .collect()
    }

    pub(super) fn password_hashes(&self) -> impl ExactSizeIterator<Item = String> {
        self.passwords.iter().map(hex::encode)
    }

    /// Its name, and the rules that make a new user into this one.
    pub(super) fn definition(&self) -> Words {
        let enclosed =
            |selector: &Selector| [b"(", &selector.rules().join(&b' ')[..], b")"].concat();
        iter::once(self.name.as_bytes().into())
            .chain(self.flags().into_iter().map(Vec::from))
            .chain(self.password_hashes().map(|digits| format!("#{digits}").into()))
            .chain(self.root.rules())
            .chain(self.selectors.iter().map(enclosed))
            .collect()
    }

    /// Its line in ACL LIST and in an ACL file.
    pub(super) fn line(&self) -> Vec<u8> {
        [b"user ", &self.definition().join(&b' ')[..]].concat()
    }
}

impl Permissions for User {
    fn is_unrestricted(&self) -> bool {
        self.all_selectors().any(Selector::is_unrestricted)
    }

    fn admit(&self, command: &Registered, request: Request) -> Result<(), Refusal> {
        self.check(command, request).map_err(|denial| Refusal {
            error: denial.error(),
            record: Some(Box::new(move |cx| super::log_denial(cx, &denial))),
            is_redirect: false,
            unless_moved: None,
        })
    }
}
