//! The `name:value` lines of INFO and its kin.

use std::fmt::Display;

#[derive(Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    /// Line breaks in `name` and `value` become spaces, so that no text can forge a field.
    pub fn add(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        self.add_line(format!("{name}:{value}").as_bytes())
    }

    /// [`Self::add`] of a name and a value that are already joined, and need not be UTF-8.
    pub fn add_line(&mut self, line: &[u8]) -> &mut Self {
        self.0.extend(line.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte }));
        self.0.extend(b"\r\n");
        self
    }

    /// Adds 1 or 0.
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.add(name, u8::from(value))
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}
