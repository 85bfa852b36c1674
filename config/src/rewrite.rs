//! CONFIG REWRITE: the smallest edit after which the file loads as the running configuration.
//!
//! The draft is loaded, as a restart would load it, to see which directives differ. That accounts
//! for included files, and for defaults that depend on other directives.
//!
//! Redis should still start on the file. So nothing is written that the host chose, nor a directive
//! that Redis lacks unless CONFIG SET may have changed it, and each keeps the name it was given.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use super::directive::{self, Directive, Flags};
use super::draft::Draft;
use super::files::{read_regular_file, replace_file};
use super::line::join_words;
use super::load::Loader;
use super::origins::Origin;
use super::{Config, Error, RewriteError, Words};

/// Tells a server whose data is gone that it had some, and must ask the voters who has it now.
const GUARDED_MARK: &[u8] = b"# Pinion: this server belongs to a group under safe-failover";

/// Held from reading the file to replacing it, since two threads edit it.
static EDITING: Mutex<()> = Mutex::new(());

impl Config {
    /// Whether the file has the comment that [`Self::set_guarded_mark`] adds.
    pub fn has_guarded_mark(&self) -> bool {
        let text = self.file.as_deref().and_then(|path| read_regular_file(path).ok());
        text.is_some_and(|text| Draft::new(&text).has_comment(GUARDED_MARK))
    }

    /// Adds a comment to the file, or removes it, and changes nothing else.
    pub fn set_guarded_mark(&self, is_guarded: bool) -> Result<(), RewriteError> {
        let _editing = EDITING.lock();
        if self.has_guarded_mark() == is_guarded {
            return Ok(());
        }
        let path = self.file.as_deref().ok_or(RewriteError::NoFile)?;
        let mut draft = Draft::new(&read_regular_file(path)?);
        if is_guarded {
            draft.add_comment(GUARDED_MARK);
        } else {
            draft.remove_comment(GUARDED_MARK);
        }
        Ok(replace_file(path, &draft.text())?)
    }

    /// Brings the configuration file up to date, keeping its comments and order.
    ///
    /// For each keyword in `extra` (`user`, `sentinel`), the given lines replace the file's.
    pub fn rewrite(&self, extra: &[(&str, Vec<Words>)]) -> Result<(), RewriteError> {
        let path = self.file.as_deref().ok_or(RewriteError::NoFile)?;
        let _editing = EDITING.lock();
        let mut draft = match read_regular_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Draft::new(b""),
            text => Draft::new(&text?),
        };
        // Always written in full, so that the data is found from any working directory.
        let dir = directive::named("dir");
        draft.replace(dir.name(), self.lines(dir, dir.name()));

        let on_disk = self.load_draft(path, &draft)?;
        for directive in directive::all().iter().filter(|it| self.must_write(it, &on_disk)) {
            let name = self.name_to_write(directive, &on_disk);
            draft.replace(directive.name(), self.lines(directive, name));
        }
        // What still differs is overridden by an included file, or follows from another change.
        // Overriding `save` can in turn change `appendonly`, which comes later in the table.
        let mut on_disk = self.load_draft(path, &draft)?;
        for directive in directive::all() {
            if self.must_write(directive, &on_disk) {
                let name = self.name_to_write(directive, &on_disk);
                draft.replace(directive.name(), Vec::new());
                draft.append(self.overriding_lines(directive, name));
                on_disk = self.load_draft(path, &draft)?;
            }
        }
        let renames =
            self.rename_command.iter().filter(|pair| !on_disk.rename_command.contains(pair));
        for (old, new) in renames.cloned() {
            draft.append(vec![join_words("rename-command", &[old.into(), new.into()])]);
        }
        for (keyword, lines) in extra {
            draft.replace(keyword, lines.iter().map(|words| join_words(keyword, words)).collect());
        }
        Ok(replace_file(path, &draft.text())?)
    }

    fn load_draft(&self, path: &Path, draft: &Draft) -> Result<Config, Error> {
        let initial = Config { dir: self.start_dir.clone(), ..Config::initial(self.sentinel_mode) };
        let mut loader = Loader::new(initial);
        loader.text(path, &draft.text())?;
        Ok(loader.finish())
    }

    fn must_write(&self, directive: &Directive, on_disk: &Config) -> bool {
        // The line of a directive that CONFIG SET cannot change is never stale.
        !directive.flags.contains(Flags::OWN | Flags::IMMUTABLE)
            && !matches!(self.origins.get(directive), Origin::Host | Origin::File)
            && self.written_words(directive) != on_disk.written_words(directive)
    }

    /// A share of the memory stays one, so that it follows the limit at the next start.
    fn written_words(&self, directive: &Directive) -> Words {
        match (directive.name(), self.origins.maxmemory_percent) {
            ("maxmemory", Some(percent)) => vec![format!("{percent}%").into_bytes()],
            _ => (directive.words)(self),
        }
    }

    /// The name or alias that the file uses, or else the one that an option or CONFIG SET used.
    fn name_to_write(&self, directive: &'static Directive, on_disk: &Config) -> &'static str {
        match (on_disk.origins.get(directive), self.origins.get(directive)) {
            (Origin::Given(name), _) | (_, Origin::Given(name)) => name,
            _ => directive.name(),
        }
    }

    /// The lines that give a directive its value, if no others set it.
    fn lines(&self, directive: &Directive, name: &str) -> Vec<Vec<u8>> {
        let words = self.written_words(directive);
        let words_per_line = match directive.name() {
            "replicaof" if words.is_empty() => return Vec::new(),
            _ if words.is_empty() => return vec![join_words(name, &[Vec::new()])],
            "save" => 2,
            "client-output-buffer-limit" => 4,
            _ => words.len(),
        };
        words.chunks(words_per_line).map(|words| join_words(name, words)).collect()
    }

    /// The lines that give a directive its value, whatever came before them.
    fn overriding_lines(&self, directive: &Directive, name: &str) -> Vec<Vec<u8>> {
        let reset = match directive.name() {
            "save" if !self.save.is_empty() => Some(b"save \"\"".to_vec()),
            "replicaof" if self.replicaof.is_none() => Some(b"replicaof no one".to_vec()),
            _ => None,
        };
        reset.into_iter().chain(self.lines(directive, name)).collect()
    }
}
