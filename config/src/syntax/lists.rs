//! Values of several words.

use pinion_resp::number::{parse_f64, parse_i64};

use super::numbers::parse_size;
use super::text::{code_list, position_in};
use super::{Invalid, PORT, Scalar, Syntax, Text, WRONG_COUNT, to_word};
use crate::{
    BindAddress, MasterAddress, OutputLimit, OutputLimits, SaveRule, ShutdownFlags, Words,
};

const MAX_BIND_ADDRESSES: usize = 16;

/// The addresses of `bind`.
pub struct Addresses;

impl Syntax<Vec<BindAddress>> for Addresses {
    fn set(&self, value: &mut Vec<BindAddress>, words: &[&[u8]]) -> Result<(), Invalid> {
        if words.len() > MAX_BIND_ADDRESSES {
            return Err("Too many bind addresses specified.".into());
        }
        let address = |word: &&[u8]| {
            let host = word.strip_prefix(b"-").unwrap_or(word);
            let allowed = |b: &u8| b.is_ascii_alphanumeric() || b"-._:%*".contains(b);
            if host.is_empty() || !host.iter().all(allowed) {
                return Err("expected IP addresses or host names, separated by spaces".into());
            }
            Ok(BindAddress { host: Text.parse(host)?, optional: host.len() < word.len() })
        };
        *value = words.iter().map(address).collect::<Result<_, Invalid>>()?;
        Ok(())
    }

    fn words(&self, value: &Vec<BindAddress>) -> Words {
        let prefix = |address: &BindAddress| if address.optional { "-" } else { "" };
        value.iter().map(|address| [prefix(address), &address.host].concat().into()).collect()
    }

    fn describe(&self) -> String {
        format!("up to {MAX_BIND_ADDRESSES} addresses")
    }
}

/// A host and port, or `no one`.
pub struct Master;

impl Syntax<Option<MasterAddress>> for Master {
    fn set(&self, value: &mut Option<MasterAddress>, words: &[&[u8]]) -> Result<(), Invalid> {
        let [host, port] = words else { return Err(WRONG_COUNT) };
        *value = if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
            None
        } else {
            let port = PORT.parse(port).map_err(|_| "Invalid master port")?;
            Some(MasterAddress { host: Text.parse(host)?, port })
        };
        Ok(())
    }

    fn words(&self, value: &Option<MasterAddress>) -> Words {
        value.iter().flat_map(|master| [to_word(&master.host), to_word(master.port)]).collect()
    }

    fn describe(&self) -> String {
        "host and port, or `no one`".into()
    }
}

/// Pairs of seconds and changes.
pub struct SaveRules;

impl Syntax<Vec<SaveRule>> for SaveRules {
    fn set(&self, value: &mut Vec<SaveRule>, words: &[&[u8]]) -> Result<(), Invalid> {
        let rule = |pair: &[&[u8]]| {
            let seconds = count(pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SaveRule { seconds, changes: count(pair.get(1)?)? })
        };
        *value =
            words.chunks(2).map(rule).collect::<Option<_>>().ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn words(&self, value: &Vec<SaveRule>) -> Words {
        value.iter().flat_map(|rule| [rule.seconds, rule.changes]).map(to_word).collect()
    }

    fn describe(&self) -> String {
        "pairs of seconds and changes".into()
    }
}

/// Groups of class, hard limit, soft limit and seconds. Classes left out keep their limits.
pub struct ClassLimits;

impl Syntax<OutputLimits> for ClassLimits {
    fn set(&self, value: &mut OutputLimits, words: &[&[u8]]) -> Result<(), Invalid> {
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => &mut value.normal,
                b"replica" | b"slave" => &mut value.replica,
                b"pubsub" => &mut value.pubsub,
                _ => Err("Invalid client class specified in buffer limit configuration.")?,
            };
            let (Some(hard_bytes), Some(soft_bytes), Some(soft_seconds)) =
                (parse_size(hard), parse_size(soft), count(seconds))
            else {
                Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.")?
            };
            *limit = OutputLimit { hard_bytes, soft_bytes, soft_seconds };
        }
        Ok(())
    }

    fn words(&self, value: &OutputLimits) -> Words {
        let mut words = Words::new();
        for (class, limit) in
            [("normal", value.normal), ("slave", value.replica), ("pubsub", value.pubsub)]
        {
            words.push(class.into());
            words.extend([limit.hard_bytes, limit.soft_bytes, limit.soft_seconds].map(to_word));
        }
        words
    }

    fn describe(&self) -> String {
        "class, hard size, soft size, seconds".into()
    }
}

/// Options of SHUTDOWN.
pub struct ShutdownOptions;

const SHUTDOWN_OPTIONS: [(&str, ShutdownFlags); 7] = [
    ("default", ShutdownFlags::empty()),
    ("save", ShutdownFlags::SAVE),
    ("nosave", ShutdownFlags::NOSAVE),
    ("now", ShutdownFlags::NOW),
    ("force", ShutdownFlags::FORCE),
    ("safe", ShutdownFlags::SAFE),
    ("failover", ShutdownFlags::FAILOVER),
];

impl Syntax<ShutdownFlags> for ShutdownOptions {
    fn set(&self, value: &mut ShutdownFlags, words: &[&[u8]]) -> Result<(), Invalid> {
        let names = SHUTDOWN_OPTIONS.iter().map(|(name, _)| *name);
        *value = ShutdownFlags::empty();
        for word in at_least_one(words) {
            *value |= SHUTDOWN_OPTIONS[position_in(names.clone(), word)?].1;
        }
        if value.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        Ok(())
    }

    fn words(&self, value: &ShutdownFlags) -> Words {
        let is_set = |flag| *value == flag || value.intersects(flag);
        let chosen = SHUTDOWN_OPTIONS.iter().filter(|(_, flag)| is_set(*flag));
        chosen.map(|(name, _)| to_word(name)).collect()
    }

    fn describe(&self) -> String {
        format!("any of {}", code_list(SHUTDOWN_OPTIONS.map(|(name, _)| name)))
    }
}

/// Which statistics a cluster node keeps per slot: any choice but `no` keeps them all.
pub struct SlotStatistics;

impl Syntax<bool> for SlotStatistics {
    fn set(&self, value: &mut bool, words: &[&[u8]]) -> Result<(), Invalid> {
        *value = false;
        for word in at_least_one(words) {
            *value |= position_in(["no", "yes", "cpu", "net", "mem"].into_iter(), word)? > 0;
        }
        Ok(())
    }

    fn words(&self, value: &bool) -> Words {
        vec![super::YesNo.print(value)]
    }

    fn describe(&self) -> String {
        "`yes`, `no`; `cpu`, `net` and `mem` mean `yes`".into()
    }
}

/// Percentiles, to six decimal places.
pub struct Percentiles;

impl Syntax<Vec<f64>> for Percentiles {
    fn set(&self, value: &mut Vec<f64>, words: &[&[u8]]) -> Result<(), Invalid> {
        let percentile = |word: &&[u8]| match parse_f64(word) {
            Some(number @ 0.0..=100.0) => Ok((number * 1e6).round() / 1e6),
            Some(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            None => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        *value = words.iter().map(percentile).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn words(&self, value: &Vec<f64>) -> Words {
        value.iter().map(to_word).collect()
    }

    fn describe(&self) -> String {
        "numbers from 0 to 100".into()
    }
}

/// The three scores of `oom-score-adj-values`.
pub struct OomScores;

impl Syntax<[i64; 3]> for OomScores {
    fn set(&self, value: &mut [i64; 3], words: &[&[u8]]) -> Result<(), Invalid> {
        if words.len() != value.len() {
            return Err(WRONG_COUNT);
        }
        for (score, word) in value.iter_mut().zip(words) {
            *score = parse_i64(word)
                .filter(|score| (-2000..=2000).contains(score))
                .ok_or("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")?;
        }
        Ok(())
    }

    fn words(&self, value: &[i64; 3]) -> Words {
        value.map(to_word).into()
    }

    fn describe(&self) -> String {
        "three of -2000 to 2000".into()
    }
}

/// A number that is not negative. In lists Redis allows a plus sign and leading zeros.
fn count(word: &[u8]) -> Option<u64> {
    str::from_utf8(word).ok()?.parse::<i64>().ok()?.try_into().ok()
}

/// Makes an empty list of choices fail as a wrong choice does.
fn at_least_one<'a>(words: &'a [&'a [u8]]) -> &'a [&'a [u8]] {
    if words.is_empty() { &[b""] } else { words }
}
