//! The `name:value` lines of INFO and its kin.

use std::fmt::Display;
use std::io::Write;

#[derive(Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    /// Line breaks in `name` and `value` become spaces, so that no text can forge a field.
    pub fn add(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        let start = self.0.len();
        write!(self.0, "{name}:{value}").expect("a vector takes any write");
        self.end_line(start)
    }

    /// [`Self::add`] of a name and a value that are already joined, and need not be UTF-8.
    pub fn add_line(&mut self, line: &[u8]) -> &mut Self {
        let start = self.0.len();
        self.0.extend(line);
        self.end_line(start)
    }

    fn end_line(&mut self, start: usize) -> &mut Self {
        for byte in &mut self.0[start..] {
            *byte = if matches!(*byte, b'\r' | b'\n') { b' ' } else { *byte };
        }
        self.0.extend(b"\r\n");
        self
    }

    /// Adds a heading, after a blank line unless it is the first.
    pub fn start_section(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        write!(self.0, "{gap}# {title}\r\n").expect("a vector takes any write");
    }

    pub fn into_text(self) -> Vec<u8> {
        self.0
    }

    /// Adds 1 or 0.
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.add(name, u8::from(value))
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}
