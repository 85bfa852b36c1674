//! The terminal, which is given back as it was however `top` ends.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use signal_hook::consts::TERM_SIGNALS;

/// How soon a signal is noticed.
const SIGNAL_PERIOD: Duration = Duration::from_millis(100);

pub struct Screen {
    is_signalled: Arc<AtomicBool>,
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let is_signalled = Arc::default();
        for &signal in TERM_SIGNALS {
            signal_hook::flag::register(signal, Arc::clone(&is_signalled))?;
        }
        terminal::enable_raw_mode()?;
        let screen = Self { is_signalled };
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap, Hide)?;
        Ok(screen)
    }

    /// Shows the lines for `duration`. Returns false, at once, if the user wants to leave.
    pub fn show(&self, title: &str, lines: &[String], duration: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + duration;
        draw(title, lines)?;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if self.is_signalled.load(Relaxed) {
                return Ok(false);
            }
            match event::poll(left.min(SIGNAL_PERIOD))?.then(event::read).transpose()? {
                Some(Event::Key(key)) if quits(key) => return Ok(false),
                Some(Event::Resize(..)) => draw(title, lines)?,
                _ => {}
            }
        }
        Ok(true)
    }
}

fn quits(key: KeyEvent) -> bool {
    matches!(
        (key.code, key.modifiers),
        (KeyCode::Char('q') | KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL)
    )
}

fn draw(title: &str, lines: &[String]) -> io::Result<()> {
    let (_, height) = terminal::size()?;
    let mut frame = Vec::new();
    let mut lines = [title].into_iter().chain(lines.iter().map(String::as_str));
    for row in 0..height {
        let line = lines.next().unwrap_or_default();
        queue!(frame, MoveTo(0, row), Print(line), Clear(ClearType::UntilNewLine))?;
    }
    io::stdout().write_all(&frame)?;
    io::stdout().flush()
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal has gone.
        let _ = execute!(io::stdout(), Show, EnableLineWrap, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
