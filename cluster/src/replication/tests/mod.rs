//! Tests of the replication state machines.

mod downgrading;
mod parts;
mod scenarios;
mod site;

use fastrand::Rng;
use pinion_resp::split_words;

use super::ReplicationId;

fn wire(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        split_words(line.as_bytes()).unwrap().as_request().write_to(&mut bytes);
    }
    bytes
}

fn id(seed: u64) -> ReplicationId {
    ReplicationId::random(&mut Rng::with_seed(!seed))
}
