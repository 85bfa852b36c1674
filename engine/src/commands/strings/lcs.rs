//! The longest common subsequence of two strings.
//!
//! Row `i` of the usual table holds the lengths for `first[..i]` and each prefix of `second`. Along
//! a row they rise by one or not at all, so a row is kept as bits and computed 64 cells at a time
//! with one addition.

use pinion_resp::Reply;

use super::text_of;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group, Keys, headroom,
};

pub const COMMANDS: &[Command] = &[LCS];

/// What a cell costs in Redis. Counting the same refuses the same strings, and bounds the time.
const CELL_BYTES: usize = 4;

const LCS: Command = Command {
    name: "lcs",
    syntax: "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
    summary: "Finds the longest subsequence that two strings have in common.",
    group: Group::String,
    arity: Arity::AtLeast(3),
    keys: &[Keys::Range { first: 1, last: 2, step: 1, access: Access::Read }],
    flags: &[Flag::ReadOnly],
    run: lcs,
    ..Command::BASE
};

#[derive(Default)]
struct Options {
    len_only: bool,
    indexes: bool,
    min_run_len: usize,
    with_run_len: bool,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self, Error> {
        let mut options = Self::default();
        while !args.is_done() {
            if args.keyword("LEN") {
                options.len_only = true;
            } else if args.keyword("IDX") {
                options.indexes = true;
            } else if args.keyword("WITHMATCHLEN") {
                options.with_run_len = true;
            } else if args.keyword("MINMATCHLEN") {
                options.min_run_len = args.integer()?.max(0) as usize;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        if options.len_only && options.indexes {
            return Err(Error::new(
                "If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

fn lcs(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (keys, max_bytes) = ([args.key()?, args.key()?], cx.settings().max_string_len);
    let entries = cx.lookup_all(&keys);
    let (Ok(first), Ok(second)) = (text_of(entries[0]), text_of(entries[1])) else {
        return Err(Error::fixed("ERR The specified keys must contain string values"));
    };
    let (first, second) = (first.unwrap_or_default(), second.unwrap_or_default());
    let options = Options::parse(args)?;
    if (first.len() + 1).saturating_mul(second.len() + 1) > max_bytes / CELL_BYTES {
        return Err(Error::fixed(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let (first, second) = (&*first.joined(), &*second.joined());
    headroom::check(first.len() * second.len().div_ceil(64) * size_of::<u64>())?;
    let runs = common_runs(first, second);
    if options.indexes {
        reply_indexes(reply, &runs, &options);
    } else if options.len_only {
        reply.count(total_len(&runs));
    } else {
        let bytes = runs.iter().rev().flat_map(|run| &first[run.starts[0]..][..run.len]);
        reply.bulk(bytes.copied().collect::<Vec<u8>>());
    }
    Ok(())
}

fn reply_indexes(reply: &mut Reply, runs: &[Run], options: &Options) {
    let listed = runs.iter().filter(|run| run.len >= options.min_run_len);
    reply.map(2);
    reply.bulk("matches");
    reply.array(listed.clone().count());
    for run in listed {
        reply.array(2 + usize::from(options.with_run_len));
        for start in run.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if options.with_run_len {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(total_len(runs));
}

/// Bytes of the subsequence that are adjacent in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

fn total_len(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.len).sum()
}

/// The runs of a longest common subsequence, from its end to its start.
fn common_runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    if first.is_empty() || second.is_empty() {
        return Vec::new();
    }
    let row_words = second.len().div_ceil(64);
    let rows = level_bits(first, second, row_words);
    let (mut runs, mut row, mut column) = (Vec::<Run>::new(), first.len(), second.len());
    while row > 0 && column > 0 {
        if first[row - 1] == second[column - 1] {
            let len = runs.pop_if(|run| run.starts == [row, column]).map_or(1, |run| run.len + 1);
            (row, column) = (row - 1, column - 1);
            runs.push(Run { starts: [row, column], len });
        } else if rows[row * row_words + (column - 1) / 64] >> ((column - 1) % 64) & 1 == 1 {
            column -= 1;
        } else {
            row -= 1;
        }
    }
    runs
}

/// The table's rows. A bit is set where the length does not rise with that byte of `second`.
fn level_bits(first: &[u8], second: &[u8], row_words: usize) -> Vec<u64> {
    // Where each byte of `first` occurs in `second`.
    let mut occurrences: [Option<Vec<u64>>; 256] = [const { None }; 256];
    for &byte in first {
        occurrences[usize::from(byte)].get_or_insert_with(|| vec![0; row_words]);
    }
    for (column, &byte) in second.iter().enumerate() {
        if let Some(bits) = &mut occurrences[usize::from(byte)] {
            bits[column / 64] |= 1 << (column % 64);
        }
    }
    let mut rows = Vec::with_capacity((first.len() + 1) * row_words);
    rows.resize(row_words, u64::MAX);
    for &byte in first {
        let mut carry = false;
        for &matches in occurrences[usize::from(byte)].iter().flatten() {
            let above = rows[rows.len() - row_words];
            let sum;
            (sum, carry) = above.carrying_add(above & matches, carry);
            rows.push(sum | (above & !matches));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_lcs_len(first: &[u8], second: &[u8]) -> usize {
        let last_row = first.iter().fold(vec![0; second.len() + 1], |above, a| {
            let mut row = vec![0];
            for (j, b) in second.iter().enumerate() {
                row.push(if a == b { above[j] + 1 } else { above[j + 1].max(row[j]) });
            }
            row
        });
        last_row[second.len()]
    }

    #[test]
    fn runs_form_a_longest_common_subsequence() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let letters = rng.u8(1..40);
            let [first, second]: [Vec<u8>; 2] =
                [(); 2].map(|()| (0..rng.usize(..200)).map(|_| rng.u8(..letters)).collect());
            let runs = common_runs(&first, &second);
            assert_eq!(total_len(&runs), plain_lcs_len(&first, &second), "seed {seed}");
            let mut ends = [first.len(), second.len()];
            for Run { starts: [i, j], len } in runs {
                assert_eq!(
                    first[..ends[0]][i..i + len],
                    second[..ends[1]][j..j + len],
                    "seed {seed}"
                );
                ends = [i, j];
            }
        }
    }
}
