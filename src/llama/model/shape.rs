//! The size of a synthetic model, as `--synth` gives it.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::cut::MOST_LAYERS;
use super::twin::TwinRequest;
use super::types::{GgmlType, Q4_0, Q4_K};
use super::weights;
use crate::record::Container;

/// What `--synth` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Synth {
    Llama(Shape),
    Twin(TwinRequest),
}

/// A synthetic llama model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub width: u32,
    pub layers: u32,
    pub vocab: u32,
    pub weights: &'static GgmlType,
    /// `None` gives each head its own keys and values.
    pub kv_heads: Option<u32>,
    pub experts: Option<Experts>,
}

/// The experts of each layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Experts {
    pub count: u32,
    /// For each token.
    pub used: u32,
}

/// Three special tokens and one for each byte.
pub const SMALLEST_VOCAB: u32 = 259;
const LLAMA_VOCAB: u32 = 32_000;
const MOST_EXPERTS: u32 = 512;

const PRESETS: &[(&str, Shape)] = &[
    ("tiny", Shape { width: 64, layers: 2, ..Shape::DEEP }),
    ("deep", Shape::DEEP),
    ("wide", Shape::WIDE),
    ("quick", Shape::QUICK),
    ("moe", Shape { width: 512, layers: 8, experts: Some(Experts { count: 32, used: 4 }), ..Shape::QUICK }),
    ("small", Shape { width: 512, vocab: LLAMA_VOCAB, ..Shape::DEEP }),
    ("1b", Shape { width: 1536, vocab: LLAMA_VOCAB, ..Shape::DEEP }),
    ("7b", Shape { width: 4096, vocab: LLAMA_VOCAB, ..Shape::DEEP }),
];

impl Shape {
    /// A real LLaMA's depth, which most commits of 2023 insist on. A partial shape starts from this.
    pub const DEEP: Self =
        Self { width: 256, layers: 32, vocab: SMALLEST_VOCAB, weights: Q4_0, kv_heads: None, experts: None };
    /// A real LLaMA's width, which the first commits insist on.
    pub const WIDE: Self = Self { width: 4096, layers: 1, ..Self::DEEP };
    /// A small likeness of what people run. With a larger vocabulary, the output would hide the layers' speed.
    pub const QUICK: Self = Self { vocab: LLAMA_VOCAB, weights: Q4_K, kv_heads: Some(2), ..Self::DEEP };

    /// Its name in a results folder.
    pub fn model_name(self) -> String {
        format!("synthetic-{self}")
    }

    pub fn heads(self) -> u32 {
        let head_size = if self.width >= 2048 && self.width.is_multiple_of(128) { 128 } else { 64 };
        // With one head, ggml of 2023 and 2024 takes the heads' merge for a copy by rows, and writes past its buffer.
        (self.width / head_size).max(2)
    }

    /// Before GGUF, `quick` is what people ran then. Any other shape is the user's own, and stays.
    pub fn in_container(self, container: Container) -> Self {
        if self == Self::QUICK && !container.is_gguf() { Self { vocab: self.vocab, ..Self::DEEP } } else { self }
    }

    /// What `container` cannot hold of it.
    pub fn lack_in(self, container: Container) -> Option<String> {
        if !weights::exists_in(self.weights.kind, container) {
            Some(self.weights.to_string())
        } else if container.is_gguf() {
            None
        } else if self.experts.is_some() {
            Some("experts".into())
        } else {
            self.kv_heads.map(|_| "grouped-query attention".into())
        }
    }

    /// What real models have and this one lacks, as the end of a sentence.
    pub fn blind_spots(self) -> String {
        let mut lacks = vec![format!("more than {} tokens in the vocabulary", self.vocab)];
        if self.width < Self::WIDE.width {
            lacks.push(format!("a width over {}", self.width));
        }
        if self.kv_heads.is_none() {
            lacks.push("grouped-query attention".into());
        }
        if self.experts.is_none() {
            lacks.push("experts".into());
        }
        format!("{}, a type other than {} or an architecture other than llama", lacks.join(", "), self.weights)
    }

    fn check(self) -> Result<(), String> {
        if !self.width.is_multiple_of(64) {
            return Err("width must be a multiple of 64".into());
        }
        if !(self.width as usize).is_multiple_of(self.weights.block_values) {
            return Err(format!("width must be a multiple of {} for {}", self.weights.block_values, self.weights));
        }
        if self.kv_heads.is_some_and(|shared| !self.heads().is_multiple_of(shared)) {
            return Err(format!("kv-heads must divide {}, the number of heads at this width", self.heads()));
        }
        match self.experts {
            Some(Experts { count, used }) if used > count => Err(format!("experts-used must be at most {count}")),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}-v{}-{}", self.width, self.layers, self.vocab, self.weights)?;
        if let Some(shared) = self.kv_heads {
            write!(f, "-kv{shared}")?;
        }
        self.experts.map_or(Ok(()), |Experts { count, used }| write!(f, "-{used}of{count}"))
    }
}

/// Each part's key in small letters, and its value as given. A preset has no value.
fn parts(text: &str) -> impl Iterator<Item = (String, Option<&str>)> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(|part| match part.split_once('=') {
        Some((key, value)) => (key.trim().to_lowercase().replace('_', "-"), Some(value.trim())),
        None => (part.to_lowercase(), None),
    })
}

fn number(key: &str, value: Option<&str>, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number = value.and_then(|value| value.parse().ok()).filter(|number| range.contains(number));
    number.ok_or(format!("{key} must be a whole number from {} to {}", range.start(), range.end()))
}

fn weight_type(name: &str) -> Result<&'static GgmlType, String> {
    GgmlType::for_matrices().find(|known| known.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        format!("type must be one of {}", Vec::from_iter(GgmlType::for_matrices().map(|known| known.name)).join(", "))
    })
}

fn preset(name: &str, value: Option<&str>) -> Result<Shape, String> {
    match (PRESETS.iter().find(|(known, _)| *known == name), value) {
        (Some((_, shape)), None) => Ok(*shape),
        _ => Err(format!(
            "`{name}` is not width=N, layers=N, vocab=N, type=T, kv-heads=N, experts=N, experts-used=N, like=MODEL \
             or a preset ({})",
            Vec::from_iter(PRESETS.iter().map(|(name, _)| *name)).join(", ")
        )),
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut shape = Self::DEEP;
        let mut experts_used = None;
        for (key, value) in parts(text) {
            match key.as_str() {
                "width" => shape.width = number(&key, value, 64..=16_384)?,
                "layers" => shape.layers = number(&key, value, 1..=128)?,
                "vocab" => shape.vocab = number(&key, value, SMALLEST_VOCAB..=500_000)?,
                "type" => shape.weights = weight_type(value.unwrap_or_default())?,
                "kv-heads" => shape.kv_heads = Some(number(&key, value, 1..=256)?),
                "experts" => {
                    let count = number(&key, value, 2..=MOST_EXPERTS)?;
                    let used = shape.experts.map_or(2, |experts| experts.used).min(count);
                    shape.experts = Some(Experts { count, used });
                }
                "experts-used" => experts_used = Some(number(&key, value, 1..=MOST_EXPERTS)?),
                name => shape = preset(name, value)?,
            }
        }
        if let Some(used) = experts_used {
            shape.experts.as_mut().ok_or("experts-used needs experts=N")?.used = used;
        }
        if shape.kv_heads == Some(shape.heads()) {
            shape.kv_heads = None;
        }
        shape.check().map(|()| shape)
    }
}

impl TwinRequest {
    /// Takes in what `--synth` says of a twin.
    pub fn with(mut self, settings: &str) -> Result<Self, String> {
        for (key, value) in parts(settings) {
            match (key.as_str(), value) {
                ("like", Some(like)) if self.like.as_os_str().is_empty() && !like.is_empty() => self.like = like.into(),
                ("like", _) => return Err("like= takes one file or name".into()),
                ("layers", _) => self.layers = Some(number(&key, value, 1..=MOST_LAYERS)?),
                _ => {
                    return Err(format!(
                        "a twin has its model's shape and types, so it takes layers=N but not `{key}`"
                    ));
                }
            }
        }
        Ok(self)
    }
}

impl FromStr for Synth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if parts(text).any(|(key, _)| key == "like") {
            TwinRequest::default().with(text).map(Self::Twin)
        } else {
            text.parse().map(Self::Llama)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_shape_is_named_by_all_that_sets_it_apart() {
        let cases = [
            ("layers=2", "256x2-v259-q4_0"),
            ("kv-heads=4", "256x32-v259-q4_0"),
            ("quick", "256x32-v32000-q4_k-kv2"),
            ("experts-used=3, experts=8, type=IQ4_XS", "256x32-v259-iq4_xs-3of8"),
            ("moe,experts=64", "512x8-v32000-q4_k-kv2-4of64"),
        ];
        for (text, name) in cases {
            assert_eq!(text.parse::<Shape>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_shape_that_llama_cpp_could_not_load_is_refused() {
        let cases = [
            ("tiny,type=q4_k", "multiple of 256"),
            ("kv-heads=3", "must divide 4"),
            ("experts=4,experts-used=5", "at most 4"),
            ("experts-used=2", "needs experts"),
            ("type=i32", "type must be one of"),
            ("like=m.gguf,width=64", "not `width`"),
        ];
        for (text, reason) in cases {
            assert!(text.parse::<Synth>().unwrap_err().contains(reason), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_shape_that_is_accepted_has_whole_heads(
            text in "((width|kv-heads|experts|experts-used|like|moe|quick|İ)(=(|0|1|2|3|64|192|512))?,){0,4}",
        ) {
            if let Ok(Synth::Llama(shape)) = text.parse() {
                prop_assert!(shape.heads().is_multiple_of(shape.kv_heads.unwrap_or(1)));
                prop_assert!(shape.experts.is_none_or(|experts| (1..=experts.count).contains(&experts.used)));
            }
        }
    }
}
