//! Reading configuration lines, and the files that they include, into a [`Config`].
//!
//! A line that Redis accepts means here what it means there. An error names its file and line.

use std::path::{Path, PathBuf};

use pinion_resp::split_words;

use super::definitions::{self, Definition, Source};
use super::directive::{self, Directive};
use super::error::printable;
use super::files::read_file;
use super::line::{split_comment, split_lines};
use super::origins::Origin;
use super::refusals::{describe_invalid, describe_unknown, describe_unknown_option};
use super::syntax::{Invalid, Scalar, Text, WRONG_COUNT};
use super::{Config, Error, host};

/// The options on RedisBloom's `loadmodule` line, and the directives that they set. It takes either name.
const BLOOM_OPTIONS: [(&str, &str); 3] = [
    ("ERROR_RATE", "bf-error-rate"),
    ("INITIAL_SIZE", "bf-initial-size"),
    ("CF_MAX_EXPANSIONS", "cf-max-expansions"),
];

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 10_000;
/// Why a line is refused, before its place is known.
enum Refusal {
    Unknown,
    Invalid(Invalid),
    /// An included file has an error, which names its own place.
    Included(Error),
}

impl<T: Into<Invalid>> From<T> for Refusal {
    fn from(reason: T) -> Self {
        Self::Invalid(reason.into())
    }
}

/// Applies lines in order. After an error it must be dropped.
pub(crate) struct Loader {
    config: Config,
    users: Vec<Definition>,
    sentinel_lines: Vec<Definition>,
    is_past_main_file: bool,
    /// The included files that are being read, outermost first.
    open_includes: Vec<PathBuf>,
    include_count: usize,
}

impl Loader {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            users: Vec::new(),
            sentinel_lines: Vec::new(),
            is_past_main_file: false,
            open_includes: Vec::new(),
            include_count: 0,
        }
    }

    /// Settles the defaults that depend on other directives.
    pub fn finish(self) -> Config {
        let mut config = self.config;
        if !config.is_given("appendonly") {
            config.appendonly = !config.save.is_empty();
        }
        if !config.is_given("threads") && !config.sentinel_mode {
            config.threads = host::default_threads(config.maxmemory);
        }
        if config.cluster_enabled {
            config.databases = 1;
        }
        let included = self.users.iter().filter(|line| line.source == Source::IncludedFile);
        config.included_user = included.map(|line| line.words.clone()).collect();
        config.user = definitions::users(self.users);
        config.sentinel = definitions::sentinel_lines(self.sentinel_lines);
        config
    }

    pub fn main_file(&mut self, path: &Path) -> Result<(), Error> {
        let text =
            read_file(path).map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
        self.text(path, &text)
    }

    /// Says that the lines to come are from standard input or the command line.
    pub fn start_options(&mut self) {
        self.is_past_main_file = true;
    }

    fn source(&self) -> Source {
        if !self.open_includes.is_empty() {
            Source::IncludedFile
        } else if self.is_past_main_file {
            Source::Options
        } else {
            Source::MainFile
        }
    }

    /// Applies the contents of the file `source`.
    pub fn text(&mut self, source: &Path, text: &[u8]) -> Result<(), Error> {
        for (number, line) in (1..).zip(split_lines(text)) {
            let place = || format!("{}, line {number}", source.display());
            self.line(split_comment(line).0, place, describe_unknown)?;
        }
        Ok(())
    }

    /// Applies an option of the command line: its name, without the dashes, and its values.
    pub fn option(&mut self, line: &[u8]) -> Result<(), Error> {
        self.line(line, || "command line".into(), describe_unknown_option)
    }

    /// Applies one line that has no comment.
    fn line(
        &mut self,
        line: &[u8],
        place: impl Fn() -> String,
        describe_unknown: fn(&[u8]) -> String,
    ) -> Result<(), Error> {
        let problem = match self.apply(line, &place) {
            Ok(()) => return Ok(()),
            Err(Refusal::Included(error)) => return Err(error),
            Err(Refusal::Unknown) => describe_unknown(line),
            Err(Refusal::Invalid(reason)) => describe_invalid(line, &reason),
        };
        Err(Error::Line { place: place(), problem })
    }

    fn apply(&mut self, line: &[u8], place: &dyn Fn() -> String) -> Result<(), Refusal> {
        let words = split_words(line).map_err(|_| "Unbalanced quotes in configuration line")?;
        let words: Vec<_> = words.as_request().iter().collect();
        let Some((keyword, values)) = words.split_first() else { return Ok(()) };
        if let Some((name, directive)) = directive::find(keyword) {
            self.directive(directive, values)?;
            self.config.origins.set(directive, Origin::Given(name));
            return Ok(());
        }
        let source = self.source();
        let definition = || {
            let words = values.iter().map(|word| word.to_vec()).collect();
            Definition { source, place: place(), words }
        };
        match (keyword.to_ascii_lowercase().as_slice(), values) {
            (b"include", [pattern]) => self.include(Text.parse(pattern)?)?,
            (b"rename-command", [old, new]) => {
                let name = |word: &[u8]| Text.parse(&word.to_ascii_lowercase());
                let pair = (name(old)?, name(new)?);
                // CONFIG REWRITE copies the option to the file, and the next start has both.
                if source != Source::Options || !self.config.rename_command.contains(&pair) {
                    self.config.rename_command.push(pair);
                }
            }
            (b"user", [_, ..]) => self.users.push(definition()),
            (b"sentinel", []) => {}
            (b"sentinel", _) if self.config.sentinel_mode => self.sentinel_lines.push(definition()),
            (b"sentinel", _) => Err("sentinel directive while not in sentinel mode")?,
            (b"loadmodule", [path, options @ ..]) => self.module(Text.parse(path)?, options)?,
            (b"include" | b"loadmodule" | b"rename-command" | b"user", _) => Err(WRONG_COUNT)?,
            _ => Err(Refusal::Unknown)?,
        }
        Ok(())
    }

    fn directive(&mut self, directive: &Directive, values: &[&[u8]]) -> Result<(), Invalid> {
        let list;
        let values = match values {
            [value] if directive.is_list => {
                list = split_words(value).map_err(|_| "Unbalanced quotes in the value")?;
                &list.as_request().iter().collect::<Vec<_>>()
            }
            _ => values,
        };
        if directive.name() == "save" {
            return self.save(directive, values);
        }
        directive.apply(&mut self.config, values)
    }

    /// Takes the line of a module that is built in, by the file name that Redis 8 gives it. The
    /// file need not exist.
    fn module(&mut self, path: PathBuf, options: &[&[u8]]) -> Result<(), Refusal> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let known: &[(&str, &str)] = match name.trim_start_matches("lib") {
            "rejson" => &[],
            "redisbloom" => &BLOOM_OPTIONS,
            _ => Err(format!(
                "{}: Pinion loads no modules. Only rejson.so and redisbloom.so are built in.",
                printable(path.as_os_str().as_encoded_bytes())
            ))?,
        };
        for pair in options.chunks(2) {
            let matches = |name: &str| name.as_bytes().eq_ignore_ascii_case(pair[0]);
            let row = known.iter().find(|row| matches(row.0) || matches(row.1));
            let found = row.and_then(|row| directive::find(row.1.as_bytes()));
            let (name, directive) = found.ok_or("The module has no such option.")?;
            // As in Redis, the directive wins wherever it stands.
            if !self.config.is_given(name) {
                self.directive(directive, &pair[1..])?;
            }
        }
        Ok(())
    }

    /// The first `save` line replaces the default, later ones add to it, and an empty one clears it.
    fn save(&mut self, directive: &Directive, values: &[&[u8]]) -> Result<(), Invalid> {
        let mut rules = std::mem::take(&mut self.config.save);
        if !self.config.is_given("save") || values.is_empty() {
            rules.clear();
        }
        directive.apply(&mut self.config, values)?;
        rules.append(&mut self.config.save);
        self.config.save = rules;
        Ok(())
    }

    fn include(&mut self, pattern: PathBuf) -> Result<(), Refusal> {
        for path in self.expand(&pattern)? {
            let unreadable = |cause| Error::Unreadable { path: path.clone(), cause }.to_string();
            let text = read_file(&path).map_err(unreadable)?;
            let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
            self.include_count += 1;
            if self.open_includes.contains(&identity) {
                Err(format!("{} includes itself", path.display()))?;
            } else if self.open_includes.len() == MAX_INCLUDE_DEPTH {
                Err(format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep"))?;
            } else if self.include_count > MAX_INCLUDES {
                Err(format!("more than {MAX_INCLUDES} files are included"))?;
            }
            self.open_includes.push(identity);
            self.text(&path, &text).map_err(Refusal::Included)?;
            self.open_includes.pop();
        }
        Ok(())
    }

    /// The files that an `include` names, sorted. Redis changes directory at each `dir` line, so
    /// that is where a relative path starts.
    fn expand(&self, pattern: &Path) -> Result<Vec<PathBuf>, Invalid> {
        if !pattern.to_str().is_some_and(|text| text.contains(['*', '?', '['])) {
            return Ok(vec![self.config.dir.join(pattern)]);
        }
        let base = glob::Pattern::escape(&self.config.dir.to_string_lossy());
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&Path::new(&base).join(pattern).to_string_lossy(), options);
        let paths = paths.map_err(|error| error.msg)?;
        paths.map(|path| path.map_err(|error| error.to_string().into())).collect()
    }
}
