//! Commands for places: members of a sorted set whose scores are geohashes.

mod area;
mod grid;
mod places;
mod polygon;
mod query;
mod search;
mod sphere;
#[cfg(test)]
mod tests;

use pinion_resp::Reply;

use super::support::first_key;
use crate::{Access, Args, Command, Error, Flag, Group};
use sphere::Point;

pub const COMMANDS: &[&[Command]] = &[places::COMMANDS, search::COMMANDS];

/// What the commands that only read places have in common.
const READER: Command = Command {
    group: Group::Geo,
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    ..Command::BASE
};

/// Takes a longitude and a latitude.
fn parse_point(args: &mut Args) -> Result<Point, Error> {
    let (longitude, latitude) = (args.float()?, args.float()?);
    if longitude.abs() > grid::LONGITUDE.limit || latitude.abs() > grid::LATITUDE.limit {
        let pair = format_args!("invalid longitude,latitude pair {longitude:.6},{latitude:.6}");
        return Err(Error::new(pair));
    }
    Ok(Point { longitude, latitude })
}

/// Takes a unit of length, and returns it in metres.
fn parse_unit(args: &mut Args) -> Result<f64, Error> {
    args.choice(&[("M", 1.0), ("KM", 1000.0), ("FT", 0.3048), ("MI", 1609.34)])
        .ok_or(Error::fixed("ERR unsupported unit provided. please use M, KM, FT, MI"))
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// Writes a distance with four decimals. Redis rounds after scaling, which `{:.4}` does not.
fn reply_distance(reply: &mut Reply, distance: f64) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    // Zeros fill a number of under five digits, and the last four then move behind the point.
    let mut text = [b'0'; 24];
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(scaled).as_bytes();
    let len = digits.len().max(5);
    text[len - digits.len()..len].copy_from_slice(digits);
    text.copy_within(len - 4..len, len - 3);
    text[len - 4] = b'.';
    reply.bulk(&text[..=len]);
}
