//! Finding a moment in a log and its history.
//!
//! The data at a moment is a prefix of the writes: those before the first record of that time or
//! later. It is given only if it is certain. So a moment is refused if it lies where no log was kept,
//! or if the clock was set back over it.

use super::recovery::{Ending, Error, Payload, Place};
use super::timeline::{Event, Timeline};

/// A clock that was set back by less is taken to have stood still.
const CLOCK_TOLERANCE_MICROS: i64 = 1_000_000;
const BEFORE_ANY_RECORD: Place = Place { segment: 0, offset: 0 };

/// The data of an era's base with the commands that lie before a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub era: usize,
    pub before: Place,
    /// The Unix time of the last record that is included, or of the base.
    pub logged_micros: Option<i64>,
}

/// Why the data at a moment cannot be given. Times are Unix times in microseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The log is of format 1.
    Untimed,
    TooEarly {
        earliest: i64,
    },
    /// The data is known until the first of these times, and again from the second.
    Gap {
        from: i64,
        to: i64,
    },
    /// The clock had passed it, and was then set back to this time.
    SetBack {
        to: i64,
    },
    Damaged(Ending),
}

impl Timeline {
    /// The data with every write that was made before a Unix time, and none that was made later.
    pub fn find(&self, unix_micros: i64) -> Result<Result<Stop, Unknown>, Error> {
        let mut search = Search::new(unix_micros);
        self.walk(|event| {
            search.take(event);
            Ok::<_, Error>(())
        })?;
        Ok(search.found)
    }
}

struct Search {
    wanted: i64,
    era: usize,
    /// That of the latest base before the wanted time, or just after that of the latest record.
    known_until: Option<i64>,
    /// The answer, if nothing further is read.
    found: Result<Stop, Unknown>,
    /// Whether the wanted time has been reached.
    is_reached: bool,
}

impl Search {
    fn new(wanted: i64) -> Self {
        let found = Err(Unknown::Untimed);
        Self { wanted, era: 0, known_until: None, found, is_reached: false }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Base { era, unix_micros, continues } => {
                self.era = era;
                // The records go on through a rewrite, and their times are the exact ones.
                if let Some(time) = unix_micros.filter(|&time| !continues || time <= self.wanted) {
                    self.take_base(time, continues);
                }
            }
            Event::Record(payload) => self.take_record(&payload),
            Event::Damage(ending) if !self.is_reached && !self.is_known() => {
                self.found = Err(Unknown::Damaged(ending))
            }
            Event::Damage(_) => {}
        }
    }

    /// Whether what has been read reaches up to the wanted time, so that nothing can lie between.
    fn is_known(&self) -> bool {
        self.known_until.is_some_and(|time| time >= self.wanted)
    }

    fn take_base(&mut self, time: i64, continues: bool) {
        if self.is_reached {
            if !continues {
                self.check_order(time);
            }
        } else if time <= self.wanted {
            self.known_until = Some(time);
            self.found =
                Ok(Stop { era: self.era, before: BEFORE_ANY_RECORD, logged_micros: Some(time) });
        } else {
            self.is_reached = true;
            match self.known_until {
                _ if self.is_known() => {}
                Some(from) => self.found = Err(Unknown::Gap { from, to: time }),
                None => self.found = Err(Unknown::TooEarly { earliest: time }),
            }
        }
    }

    fn take_record(&mut self, Payload { place, stamp, bytes, .. }: &Payload) {
        // A record of format 1 precedes the time that its manifest gives.
        let time = stamp.map(|stamp| stamp.unix_micros);
        if self.is_reached || time.is_some_and(|time| time >= self.wanted) {
            self.is_reached = true;
            time.into_iter().for_each(|time| self.check_order(time));
        } else if self.found.is_ok() {
            self.known_until = self.known_until.max(time.map(|time| time + 1));
            let before = Place { offset: place.offset + bytes.len(), ..*place };
            self.found = Ok(Stop { era: self.era, before, logged_micros: time });
        }
    }

    /// Looks at a time that follows one past the wanted time.
    fn check_order(&mut self, time: i64) {
        let is_set_back = time < self.wanted.saturating_sub(CLOCK_TOLERANCE_MICROS);
        if is_set_back && !matches!(self.found, Err(Unknown::SetBack { .. })) {
            self.found = Err(Unknown::SetBack { to: time });
        }
    }
}
