//! The commands of a log's records, each with the place at which a replay can stop just before it.

use pinion_resp::Request;
use pinion_resp::number::parse_i64;

use super::{Error, for_each_request};
use crate::log::{Payload, Place};

pub struct Write<'a> {
    /// Where it starts or, in a transaction or a script, where that does.
    pub place: Place,
    pub db: i64,
    pub request: Request<'a>,
}

/// Follows the records of a log, in order.
#[derive(Default)]
pub struct Listing {
    db: i64,
}

impl Listing {
    /// Passes on all commands but those that only frame others.
    pub fn read<E: From<Error>>(
        &mut self,
        payload: &Payload,
        mut visit: impl FnMut(Write) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut transaction = None;
        for_each_request(payload, &mut Vec::new(), |place, request| {
            let is = |name: &str| request.word(0).eq_ignore_ascii_case(name.as_bytes());
            if is("select") {
                self.db = request.get(1).and_then(parse_i64).unwrap_or(self.db);
            } else if is("multi") {
                transaction = Some(place);
            } else if is("exec") {
                transaction = None;
            } else if !is("ping") {
                visit(Write { place: transaction.unwrap_or(place), db: self.db, request })?;
            }
            Ok(())
        })
    }
}
