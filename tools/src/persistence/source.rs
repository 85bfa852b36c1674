//! Finding the snapshot, and the log or Redis's append-only file, that a path stands for.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use pinion_persistence::foreign::{Import, Layout};
use pinion_persistence::log::Recovery;
use pinion_persistence::redis_aof::RedisAof;

#[derive(clap::Args)]
pub struct Source {
    /// An RDB file, a log's directory, or a server's `dir`
    pub path: PathBuf,
    /// The server's setting of this name
    #[arg(long, value_name = "NAME", default_value = "dump.rdb")]
    dbfilename: PathBuf,
    /// The server's setting of this name
    #[arg(long, value_name = "NAME", default_value = "appendonlydir")]
    appenddirname: PathBuf,
    /// The server's setting of this name
    #[arg(long, value_name = "NAME", default_value = "appendonly.aof")]
    pub appendfilename: String,
    /// The server's setting of this name
    #[arg(long, value_name = "COUNT", default_value_t = 16)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    pub databases: usize,
    /// The server's setting of this name, if it has one. It chooses between Redis's files
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    appendonly: Option<bool>,
    /// One for each such line of the server's, if Redis or Pinion 0.1.0 wrote the files
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    rename_command: Vec<String>,
}

/// At least one of a snapshot, a log and an append-only file.
#[derive(Default)]
pub struct Files {
    pub snapshot: Option<PathBuf>,
    pub log: Option<PathBuf>,
    /// Redis's append-only file, if a server would import it.
    pub redis_aof: Option<RedisAof>,
    /// Known if the path is a server's `dir`.
    pub layout: Option<Layout>,
}

impl Source {
    /// Old and new names, in order.
    pub fn renames(&self) -> Vec<(String, String)> {
        self.rename_command.as_chunks().0.iter().cloned().map(Into::into).collect()
    }

    pub fn find_log(&self) -> anyhow::Result<PathBuf> {
        let path = self.path.display();
        self.find()?.log.with_context(|| format!("{path} has no log, and only a log has a history"))
    }

    pub fn find(&self) -> anyhow::Result<Files> {
        crate::input::refuse_pipe(&self.path)?;
        let path = self.path.canonicalize().with_context(|| self.path.display().to_string())?;
        if !path.is_dir() {
            return Ok(Files { snapshot: Some(path), ..Files::default() });
        }
        if Recovery::is_in(&path)? {
            return Ok(Files { log: Some(path), ..Files::default() });
        }
        let appendfilename = self.appendfilename.as_ref();
        let layout = Layout::new(&path, &self.dbfilename, &self.appenddirname, appendfilename);
        let snapshot = layout.snapshot.try_exists()?.then(|| layout.snapshot.clone());
        let has_log = self.appendonly != Some(false) && Recovery::is_in(&layout.log)?;
        let log = has_log.then(|| layout.log.clone());
        let imports_aof =
            !has_log && layout.choose_import(self.appendonly)? == Some(Import::RedisAof);
        let redis_aof = imports_aof.then(|| layout.open_redis_aof()).transpose()?;
        ensure!(
            snapshot.is_some() || log.is_some() || redis_aof.is_some(),
            "{} is not a log, and has neither {} nor a log in {}",
            path.display(),
            layout.snapshot.display(),
            layout.log.display()
        );
        Ok(Files { snapshot, log, redis_aof, layout: Some(layout) })
    }
}
