//! The server's log.
//!
//! Tools read it a line at a time, so a message is always one line, whatever users' text is in it.
//! Redis's levels debug, verbose, notice and warning are `trace!`, `debug!`, `info!` and `warn!`.

mod format;
mod syslog;

use std::fs::File;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use jiff::Zoned;
use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use self::format::{Entry, OneLine};
use self::syslog::Syslog;
use crate::config::{Config, LogFormat, LogLevel, TimestampFormat};

static LOGGER: Logger = Logger(Mutex::new(State {
    role: 'M',
    format: LogFormat::Legacy,
    timestamp_format: TimestampFormat::Legacy,
    file: None,
    syslog: None,
}));

struct Logger(Mutex<State>);

struct State {
    role: char,
    format: LogFormat,
    timestamp_format: TimestampFormat,
    /// Standard output if there is none.
    file: Option<LogFile>,
    syslog: Option<Syslog>,
}

/// Starts logging, or follows a change of configuration. After an error nothing has changed.
pub fn apply(config: &Config) -> io::Result<()> {
    let file = config.logfile.as_ref().map(|name| LogFile::open(&config.dir.join(name)));
    let file = file.transpose()?;
    let mut state = LOGGER.0.lock();
    state.file = file;
    state.format = config.log_format;
    state.timestamp_format = config.log_timestamp_format;
    if config.syslog_enabled && state.syslog.is_none() {
        state.syslog = Some(Syslog::open(&config.syslog_ident, config.syslog_facility));
    }
    // This fails on every call but the first, with the logger already in place.
    let _ = log::set_logger(&LOGGER);
    log::set_max_level(match config.loglevel {
        LogLevel::Debug => LevelFilter::Trace,
        LogLevel::Verbose => LevelFilter::Debug,
        LogLevel::Notice => LevelFilter::Info,
        LogLevel::Warning => LevelFilter::Warn,
        LogLevel::Nothing => LevelFilter::Off,
    });
    Ok(())
}

/// Sets the letter after the process id: `M` for a master, `S` for a replica, `X` for a sentinel.
pub fn set_role(role: char) {
    LOGGER.0.lock().role = role;
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        // Before the lock is taken, which the report of a panic in either would wait for.
        let message = record.args().to_string();
        let time = Zoned::now();
        let mut state = self.0.lock();
        let entry = Entry {
            process_id: std::process::id(),
            role: state.role,
            time,
            level: record.level(),
            message: &message,
        };
        let line = entry.line(state.format, state.timestamp_format);
        // A failure to log has nowhere to be reported, and must not stop the server.
        let _ = match &mut state.file {
            Some(file) => file.append(&line),
            None => io::stdout().write_all(line.as_bytes()),
        };
        if let Some(syslog) = &state.syslog {
            syslog.send(record.level(), &OneLine(&message).to_string());
        }
    }

    fn flush(&self) {}
}

struct LogFile {
    path: PathBuf,
    file: File,
}

impl LogFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("Can't open the log file {}: {error}", path.display()),
            )
        })?;
        Ok(Self { path: path.into(), file })
    }

    /// Opens the path anew for each line, so that rotation needs no signal. If that fails, as it
    /// does when descriptors run out, the line goes to the file that is already open.
    fn append(&mut self, line: &str) -> io::Result<()> {
        if let Ok(reopened) = Self::open(&self.path) {
            *self = reopened;
        }
        self.file.write_all(line.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_rotated_file_is_created_again() {
        let dir = tempfile::tempdir().unwrap();
        let (path, rotated) = (dir.path().join("log"), dir.path().join("log.1"));
        let mut file = LogFile::open(&path).unwrap();
        file.append("one\n").unwrap();
        fs::rename(&path, &rotated).unwrap();
        file.append("two\n").unwrap();
        assert_eq!(fs::read_to_string(rotated).unwrap(), "one\n");
        assert_eq!(fs::read_to_string(path).unwrap(), "two\n");
    }

    #[test]
    fn the_level_and_file_follow_the_configuration() {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::default();
        config.dir = dir.path().into();
        config.logfile = Some("log".into());
        apply(&config).unwrap();
        log::debug!("too detailed");
        config.loglevel = LogLevel::Verbose;
        apply(&config).unwrap();
        config.logfile = Some("missing/log".into());
        assert!(apply(&config).unwrap_err().to_string().starts_with("Can't open the log file"));
        log::debug!("wanted");
        let log = fs::read_to_string(dir.path().join("log")).unwrap();
        assert!(log.contains(" - wanted\n") && !log.contains("too detailed"), "{log}");
    }
}
