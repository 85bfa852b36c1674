//! A load generator for RESP servers, and a comparison of Pinion with its peers.
//!
//! [`load`] drives one server with a row of the [`table`]. [`run`] and [`compare`] are the two
//! subcommands of `pinion-bench`.

pub mod compare;
pub mod control;
pub mod load;
pub mod run;
pub mod table;

use std::time::Duration;

/// Parses a flag's value as a positive number.
fn parse_positive(text: &str) -> anyhow::Result<f64> {
    let number: f64 = text.parse()?;
    anyhow::ensure!(number > 0.0 && number.is_finite(), "must be above zero");
    Ok(number)
}

fn parse_seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(parse_positive(text)?)?)
}
