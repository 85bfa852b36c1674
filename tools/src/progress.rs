//! Progress bars, and the loader's warnings between them. Both go to standard error.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use log::{LevelFilter, Log, Metadata, Record};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn of_bytes(label: &'static str, total: u64) -> ProgressBar {
    bar(label, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
}

pub fn of_unknown_bytes(label: &'static str) -> ProgressBar {
    bar(label, 0, "{msg} {bytes}, {bytes_per_sec}")
}

pub fn of_keys(label: &'static str, total: u64) -> ProgressBar {
    bar(label, total, "{msg} {wide_bar} {human_pos}/{human_len} keys, {eta} left")
}

fn bar(label: &'static str, total: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(total).with_style(style).with_message(label);
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

/// Prints a line above the bars.
pub fn report(line: &str) {
    BARS.suspend(|| eprintln!("{line}"));
}

struct Warnings;

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        report(&format!("warning: {}", record.args()));
    }

    fn flush(&self) {}
}

pub fn show_warnings() -> anyhow::Result<()> {
    log::set_max_level(LevelFilter::Warn);
    Ok(log::set_logger(&Warnings)?)
}
