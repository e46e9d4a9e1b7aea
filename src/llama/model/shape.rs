//! The size of a synthetic model, as `--synth` gives it.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::ValueEnum;

use super::WeightType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub width: u32,
    pub layers: u32,
    pub vocab: u32,
    pub weights: WeightType,
}

/// Three special tokens and one for each byte.
pub const SMALLEST_VOCAB: u32 = 259;

const PRESETS: &[(&str, Shape)] = &[
    ("tiny", Shape { width: 64, layers: 2, ..Shape::DEEP }),
    ("deep", Shape::DEEP),
    ("wide", Shape::WIDE),
    ("small", Shape { width: 512, vocab: 32_000, ..Shape::DEEP }),
    ("1b", Shape { width: 1536, vocab: 32_000, ..Shape::DEEP }),
    ("7b", Shape { width: 4096, vocab: 32_000, ..Shape::DEEP }),
];

impl Shape {
    /// The default: a real LLaMA's depth, which most commits of 2023 insist on.
    pub const DEEP: Self = Self { width: 256, layers: 32, vocab: SMALLEST_VOCAB, weights: WeightType::Q4_0 };
    /// A real LLaMA's width, which the first commits insist on.
    pub const WIDE: Self = Self { width: 4096, layers: 1, ..Self::DEEP };
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}-v{}-{}", self.width, self.layers, self.vocab, self.weights)
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut shape = Self::DEEP;
        for part in text.to_lowercase().split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (key, value) = part.split_once('=').map_or((part, ""), |(key, value)| (key.trim(), value.trim()));
            let number = |range: RangeInclusive<u32>| {
                let number = value.parse().ok().filter(|number| range.contains(number));
                number.ok_or(format!("{key} must be a whole number from {} to {}", range.start(), range.end()))
            };
            match key {
                "width" => shape.width = number(64..=16_384)?,
                "layers" => shape.layers = number(1..=128)?,
                "vocab" => shape.vocab = number(SMALLEST_VOCAB..=500_000)?,
                "type" => {
                    shape.weights =
                        WeightType::from_str(value, true).map_err(|_| "type must be f32, f16, q8_0 or q4_0")?
                }
                _ => {
                    let names = PRESETS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
                    let preset = PRESETS.iter().find(|(name, _)| *name == part);
                    shape = preset
                        .ok_or(format!("`{part}` is not width=N, layers=N, vocab=N, type=T or a preset ({names})"))?
                        .1;
                }
            }
        }
        if !shape.width.is_multiple_of(64) {
            return Err("width must be a multiple of 64".into());
        }
        Ok(shape)
    }
}
