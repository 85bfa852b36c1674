//! The `name:value` lines of INFO and its kin.

use std::fmt::{Display, Write};

#[derive(Default)]
pub struct Fields(String);

impl Fields {
    /// Line breaks in `name` and `value` become spaces, so that no text can forge a field.
    pub fn add(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        let line = format!("{name}:{value}").replace(['\r', '\n'], " ");
        write!(self.0, "{line}\r\n").expect("a string takes any text");
        self
    }

    /// Adds 1 or 0.
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.add(name, u8::from(value))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}
