//! The endless stream of a load's requests.

use std::net::SocketAddr;
use std::time::SystemTime;

use anyhow::{Context, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Load;
use super::keys::Keys;
use super::template::{Hole, Renderer, Template, words_of};
use crate::control::Control;

pub(super) struct Requests {
    templates: Vec<Template>,
    /// Indexes of templates, each as often as its weight.
    lottery: Vec<usize>,
    keys: Keys,
    rng: SmallRng,
    serial: u64,
}

impl Requests {
    /// Asks the server the workload's question first, if it has one.
    pub fn for_server(address: SocketAddr, load: &Load) -> Result<Self> {
        let mut answer = Vec::new();
        if let Some(question) = load.workload.question {
            let reply = Control::connect(address)?.call_bytes(&words_of(question)?)?;
            answer.extend(reply.as_bytes().with_context(|| format!("{question} gave no string"))?);
        }
        // A fixed seed would find the keys of the previous run still in the processor's caches.
        let seed = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
        Self::new(load, &answer, seed)
    }

    pub fn new(load: &Load, answer: &[u8], seed: u64) -> Result<Self> {
        let mut renderer = Renderer::new(load.value_bytes, answer);
        let (mut templates, mut lottery) = (Vec::new(), Vec::new());
        for &(weight, request) in load.workload.mix {
            lottery.extend(std::iter::repeat_n(templates.len(), weight as usize));
            templates.push(renderer.render(request)?);
        }
        let keys = Keys::new(load.distribution, load.keys)?;
        let rng = SmallRng::seed_from_u64(seed);
        Ok(Self { templates, lottery, keys, rng, serial: load.first_serial })
    }

    /// The length of the longest request.
    pub fn max_len(&self) -> usize {
        self.templates.iter().map(|template| template.bytes.len()).max().unwrap_or(0)
    }

    /// Appends the next request, and returns the number of replies that it will get.
    #[inline]
    pub fn append(&mut self, output: &mut Vec<u8>) -> usize {
        let template = match &self.templates[..] {
            [only] => only,
            many => &many[self.lottery[self.rng.random_range(0..self.lottery.len())]],
        };
        let start = output.len();
        output.extend_from_slice(&template.bytes);
        let mut drawn = 0;
        for (range, hole) in &template.holes {
            let gap = &mut output[start..][range.clone()];
            match *hole {
                Hole::Key => drawn = self.keys.draw(&mut self.rng),
                Hole::Between(low, high) => drawn = self.rng.random_range(low..=high),
                Hole::Same => {}
                Hole::Serial(first) => {
                    write_digits(gap, first + self.serial);
                    continue;
                }
                Hole::Vector => {
                    for float in gap.as_chunks_mut().0 {
                        *float = self.rng.random_range(-1f32..1.0).to_le_bytes();
                    }
                    continue;
                }
            }
            write_digits(gap, drawn);
        }
        self.serial += 1;
        template.command_count
    }
}

/// Writes `number` over the end of a run of zeros.
#[inline]
fn write_digits(zeros: &mut [u8], mut number: u64) {
    for digit in zeros.iter_mut().rev() {
        if number == 0 {
            break;
        }
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

#[cfg(test)]
mod tests {
    use pinion_resp::{Limits, Parsed, Parser};

    use super::*;
    use crate::load::Workload;
    use crate::table::{SHAPES, WORKLOADS, workload};

    /// The commands of a load's first requests.
    fn commands(load: &Load, request_count: usize) -> Vec<Vec<String>> {
        let (mut requests, mut output) = (Requests::new(load, b"sha", 1).unwrap(), Vec::new());
        let reply_count: usize = (0..request_count).map(|_| requests.append(&mut output)).sum();
        let mut rest = &output[..];
        let commands = (0..reply_count).map(|_| {
            let (mut spans, mut scratch) = (Vec::new(), Vec::new());
            let parsed =
                Parser::default().parse(rest, 0, Limits::TRUSTED, &mut spans, &mut scratch);
            let (bytes, end) = match parsed.unwrap() {
                Parsed::Request { end } => (rest, end),
                Parsed::Inline { end } => (&scratch[..], end),
                other => panic!("{other:?} is no command"),
            };
            rest = &rest[end..];
            spans.iter().map(|span| String::from_utf8_lossy(span.of(bytes)).into()).collect()
        });
        let commands = commands.collect();
        assert!(rest.is_empty());
        commands
    }

    #[test]
    fn placeholders_are_filled_in() {
        let workload =
            Workload::of(&[(1, "A key:{key} {value} ; B key:{same} n{serial} {answer}")]);
        let load = Load { value_bytes: 5, first_serial: 1099, ..Load::new(workload, 1, 1 << 30) };
        let commands = commands(&load, 2);
        assert_eq!((commands[0][1].len(), commands[0][2].len()), (16, 5));
        assert_eq!(commands[1], ["B", &commands[0][1], "n000000001099", "sha"]);
        assert_eq!(commands[3], ["B", &commands[2][1], "n000000001100", "sha"]);
        assert_ne!(commands[0][1], commands[2][1]);
    }

    #[test]
    fn requests_are_mixed_by_weight() {
        let commands = commands(&Load::new(workload("mixed-rename"), 1, 100), 10_000);
        let count = |name: &str| commands.iter().filter(|command| command[0] == name).count();
        assert!((70..130).contains(&count("RENAME")) && (4750..5150).contains(&count("GET")));
    }

    #[test]
    fn groups_repeat_and_other_braces_stay() {
        let mix =
            [(1, r#"A [2 f{item} {10+item} ] '{"n":{7-7}}' {same:2} {500+serial} {value:0}"#)];
        let commands = commands(&Load::new(Workload::of(&mix), 1, 1), 2);
        assert_eq!(commands[1], ["A", "f0", "10", "f1", "11", r#"{"n":7}"#, "07", "501", ""]);
    }

    #[test]
    fn mistakes_in_the_notation_are_refused() {
        for request in ["A {nope}", "A {key", "A {1-10}", "A {9-1}", "A [2 b", "A ; ; B", "A 'b"] {
            let mix = [(1, request)];
            assert!(Requests::new(&Load::new(Workload::of(&mix), 1, 1), b"", 1).is_err());
        }
    }

    #[test]
    fn every_row_renders_whole_commands() {
        for row in WORKLOADS.iter().chain(SHAPES.iter()) {
            let Workload { mix, preloads, greeting, company, .. } = row.load.workload;
            let requests = mix.iter().map(|&(_, request)| request).chain([greeting]);
            let requests = requests.chain(preloads.iter().map(|preload| preload.request));
            for request in requests.chain(company.map(|company| company.request)) {
                let commands = commands(&Load::new(Workload::of(&[(1, request)]), 1, 100), 1);
                let is_misplaced = |word: &String| word.ends_with(';') && word.is_ascii();
                assert!(!commands.concat().iter().any(is_misplaced), "{request}");
            }
        }
    }
}
