//! The `name:value` lines of INFO and its kin.

use std::fmt::{self, Display, Write};

#[derive(Default)]
pub struct Fields(Vec<u8>);

/// The name of a field. The server chooses it, so it has no line break.
pub trait Name {
    fn append_to(self, fields: &mut Fields);
}

impl Name for &str {
    #[inline(always)]
    fn append_to(self, fields: &mut Fields) {
        fields.0.extend_from_slice(self.as_bytes());
    }
}

impl Name for fmt::Arguments<'_> {
    fn append_to(self, fields: &mut Fields) {
        fields.write_fmt(self).expect("a vector takes any write");
    }
}

/// Line breaks become spaces, so that no text can forge a field.
impl Write for Fields {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.append_on_line(text.as_bytes());
        Ok(())
    }
}

impl Fields {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Line breaks in `value` become spaces.
    #[inline]
    pub fn add(&mut self, name: impl Name, value: impl Display) -> &mut Self {
        name.append_to(self);
        self.add_value(format_args!("{value}"))
    }

    fn add_value(&mut self, value: fmt::Arguments) -> &mut Self {
        self.0.push(b':');
        self.write_fmt(value).expect("a vector takes any write");
        self.end_line()
    }

    /// [`Self::add`] of a name and a value that are already joined, and need not be UTF-8.
    pub fn add_line(&mut self, line: &[u8]) -> &mut Self {
        self.append_on_line(line);
        self.end_line()
    }

    #[inline]
    fn append_on_line(&mut self, text: &[u8]) {
        self.0.extend(
            text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }),
        );
    }

    #[inline]
    fn end_line(&mut self) -> &mut Self {
        self.0.extend_from_slice(b"\r\n");
        self
    }

    /// Adds a heading, after a blank line unless it is the first.
    pub fn start_section(&mut self, title: &str) {
        if !self.0.is_empty() {
            self.end_line();
        }
        self.0.extend_from_slice(b"# ");
        self.add_line(title.as_bytes());
    }

    pub fn into_text(self) -> Vec<u8> {
        self.0
    }

    /// Adds 1 or 0.
    #[inline]
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        name.append_to(self);
        self.0.extend_from_slice(if value { b":1" } else { b":0" });
        self.end_line()
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}
