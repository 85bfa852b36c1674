//! Peers' figures that are kept from one run to the next, so that tuning measures only Pinion.
//!
//! A line of the file has a row's name, a server's name, a fingerprint and the figure, between
//! tabs. The fingerprint covers what the figure depends on, so an edited row is measured again.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::server::Contender;
use crate::table::Row;

pub struct Saved {
    file: File,
    scale: f64,
    figures: HashMap<String, f64>,
}

impl Saved {
    pub fn open(path: &Path, scale: f64) -> Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let mut figures = HashMap::new();
        for (line, number) in text.lines().zip(1..) {
            let entry = line.rsplit_once('\t').and_then(|it| Some((it.0, it.1.parse().ok()?)));
            let (key, figure) = entry.with_context(|| format!("line {number} has no figure"))?;
            figures.insert(key.to_owned(), figure);
        }
        Ok(Self { file, scale, figures })
    }

    pub fn get(&self, row: &Row, peer: &Contender) -> Option<f64> {
        self.figures.get(&self.key(row, peer)).copied()
    }

    pub fn add(&mut self, row: &Row, peer: &Contender, figure: f64) -> Result<()> {
        // One write, so that runs can share a file.
        let line = format!("{}\t{figure}\n", self.key(row, peer));
        Ok(self.file.write_all(line.as_bytes())?)
    }

    fn key(&self, row: &Row, peer: &Contender) -> String {
        let mut hasher = DefaultHasher::new();
        (row.text, &peer.version, self.scale.to_bits()).hash(&mut hasher);
        format!("{}\t{}\t{:016x}", row.label(), peer.name, hasher.finish())
    }
}
