//! Tests of loading, changing and rewriting, through the public interface.

mod commands;
mod loading;
mod passwords;
mod rewriting;
mod seeded;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

/// A temporary directory with a configuration file in it.
struct Site(TempDir);

impl Site {
    fn new(text: impl AsRef<[u8]>) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("redis.conf", text);
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Writes a file. `$SITE` in text stands for the directory.
    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let (path, text) = (self.path(name), text.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let filled = str::from_utf8(text).map(|text| text.replace("$SITE", &self.name()));
        fs::write(path, filled.as_ref().map_or(text, String::as_bytes)).unwrap();
    }

    fn name(&self) -> String {
        self.0.path().canonicalize().unwrap().display().to_string()
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path("redis.conf")).unwrap().replace(&self.name(), "$SITE")
    }

    fn load_with(&self, options: &[&str]) -> Result<Config, String> {
        let file = self.path("redis.conf");
        start(&[&[file.to_str().unwrap()], options].concat())
            .map_err(|error| error.replace(&self.name(), "$SITE"))
    }

    fn load(&self) -> Config {
        self.load_with(&[]).unwrap()
    }

    fn error(&self) -> String {
        self.load_with(&[]).err().expect("the file is refused")
    }
}

fn start(args: &[&str]) -> Result<Config, String> {
    match Config::from_args(args.iter().map(OsString::from)) {
        Ok(Startup::Serve(config)) => Ok(*config),
        Ok(_) => panic!("{args:?} does not start a server"),
        Err(error) => Err(error.to_string()),
    }
}

fn value(config: &Config, name: &str) -> String {
    let (_, value) = config.get([name.as_bytes()], |_, _| false).remove(0);
    String::from_utf8(value).unwrap()
}

fn set(config: &Config, pairs: &[(&str, &str)]) -> Result<Config, String> {
    let pairs: Vec<_> =
        pairs.iter().map(|(name, text)| (name.as_bytes(), text.as_bytes())).collect();
    config.with_changes(&pairs, true).map_err(|error| error.to_string())
}

fn words(line: &str) -> Words {
    line.split(' ').map(Vec::from).collect()
}
