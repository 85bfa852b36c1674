//! How a vector is kept, and how far it is from another.
//!
//! A vector is scaled to unit length and then quantized, into the bytes that Redis keeps.

use std::borrow::Cow;
use std::sync::Arc;

use super::sums::{differing_bits, dot_bytes, dot_floats};

const BYTE_LIMIT: f32 = 127.0;
/// The distance between opposite vectors. That between parallel ones is zero.
const MAX_DISTANCE: f32 = 2.0;

/// The numbers are the stored form's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quantization {
    Float = 0,
    #[default]
    Byte = 1,
    Sign = 2,
}

impl Quantization {
    pub const ALL: [Self; 3] = [Self::Float, Self::Byte, Self::Sign];

    pub fn name(self) -> &'static str {
        match self {
            Self::Float => "f32",
            Self::Byte => "int8",
            Self::Sign => "bin",
        }
    }
}

#[derive(Clone)]
pub struct Vector<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// The length that it had.
    pub norm: f32,
    /// What a byte of 127 stands for, or zero in the other quantizations.
    pub range: f32,
}

/// What the vectors of one set have in common.
#[derive(Clone, Copy, Default)]
pub struct Space {
    pub dimensions: usize,
    pub quantization: Quantization,
}

impl Space {
    pub fn vector_len(self) -> usize {
        match self.quantization {
            Quantization::Float => self.dimensions * size_of::<f32>(),
            Quantization::Byte => self.dimensions,
            Quantization::Sign => self.dimensions.div_ceil(64) * size_of::<u64>(),
        }
    }

    pub fn encode(self, components: &[f32]) -> Vector<'static> {
        let squares = sum_of_squares(components);
        let norm = if squares == 0.0 { 1.0 } else { squares.sqrt() };
        let unit = components.iter().map(|component| component / norm);
        let mut range = 0.0;
        let bytes = match self.quantization {
            Quantization::Float => unit.flat_map(f32::to_le_bytes).collect(),
            Quantization::Byte => {
                range = unit.clone().map(f32::abs).fold(0.0, f32::max);
                let scale = if range == 0.0 { 0.0 } else { BYTE_LIMIT / range };
                unit.map(|component| ((component * scale).round() as i8).cast_unsigned()).collect()
            }
            Quantization::Sign => {
                let mut bits = vec![0; self.vector_len()];
                for (index, component) in unit.enumerate() {
                    bits[index / 8] |= u8::from(component > 0.0) << (index % 8);
                }
                bits.into()
            }
        };
        Vector { bytes, norm, range }
    }

    /// The components, as nearly as they were kept. Signs come back as 1 and -1.
    pub fn decode(self, vector: &Vector) -> Vec<f32> {
        let Vector { bytes, norm, range } = vector;
        match self.quantization {
            Quantization::Float => floats(bytes).map(|component| component * norm).collect(),
            Quantization::Byte => {
                let scale = |byte: &u8| f32::from(byte.cast_signed()) * range / BYTE_LIMIT * norm;
                bytes.iter().map(scale).collect()
            }
            Quantization::Sign => (0..self.dimensions)
                .map(|index| if (bytes[index / 8] >> (index % 8)) & 1 == 1 { 1.0 } else { -1.0 })
                .collect(),
        }
    }

    /// One less the cosine. It is from 0 to 2 whatever the vectors hold, and the same both ways.
    #[inline(always)]
    pub fn distance(self, a: &Vector, b: &Vector) -> f32 {
        let distance = match self.quantization {
            Quantization::Float => 1.0 - dot_floats(&a.bytes, &b.bytes),
            Quantization::Byte => {
                let scale = (a.range / BYTE_LIMIT) * (b.range / BYTE_LIMIT);
                1.0 - dot_bytes(&a.bytes, &b.bytes) as f32 * scale
            }
            Quantization::Sign => {
                differing_bits(&a.bytes, &b.bytes) as f32 * MAX_DISTANCE / self.dimensions as f32
            }
        };
        if distance.is_nan() { MAX_DISTANCE } else { distance.clamp(0.0, MAX_DISTANCE) }
    }
}

/// The score that replies give for a distance: 1 for parallel vectors, and 0 for opposite ones.
pub fn similarity(distance: f32) -> f64 {
    1.0 - f64::from(distance / MAX_DISTANCE)
}

pub fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)
}

/// By fours, which rounds as Redis does: a master and a replica of either kind then hold equal vectors.
fn sum_of_squares(components: &[f32]) -> f32 {
    let (fours, rest) = components.as_chunks::<4>();
    let fours = fours.iter().map(|four| four.iter().map(|component| component * component).sum());
    fours.chain(rest.iter().map(|component| component * component)).sum()
}

/// The matrix by which REDUCE maps vectors to fewer dimensions.
#[derive(Clone)]
pub struct Projection {
    pub input_dimensions: usize,
    /// Little-endian floats, with a row for each dimension of the output.
    pub matrix: Arc<[u8]>,
}

impl Projection {
    /// The first rows of a Hadamard matrix, which is what a Redis master or replica makes too.
    pub fn new(input_dimensions: usize, output_dimensions: usize) -> Self {
        let weight = (1.0 / (input_dimensions as f64).sqrt()) as f32;
        let entries = (0..input_dimensions * output_dimensions).map(|index| {
            let shared_bits = (index / input_dimensions) & (index % input_dimensions);
            if shared_bits.count_ones().is_multiple_of(2) { weight } else { -weight }
        });
        Self { input_dimensions, matrix: entries.flat_map(f32::to_le_bytes).collect() }
    }

    pub fn apply(&self, components: &[f32]) -> Vec<f32> {
        let rows = self.matrix.chunks(self.input_dimensions * size_of::<f32>());
        rows.map(|row| floats(row).zip(components).fold(0.0, |sum, (a, b)| sum + a * b)).collect()
    }
}
