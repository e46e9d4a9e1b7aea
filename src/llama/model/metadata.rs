//! GGUF's typed keys, and those that describe a llama model.

use anyhow::{Context, Result};

pub const U32: u32 = 4;
pub const I32: u32 = 5;
pub const F32: u32 = 6;
pub const BOOL: u32 = 7;
pub const STRING: u32 = 8;
pub const ARRAY: u32 = 9;

pub const TOKENS: &str = "tokenizer.ggml.tokens";
pub const SCORES: &str = "tokenizer.ggml.scores";
pub const TOKEN_TYPES: &str = "tokenizer.ggml.token_type";
pub const TOKENIZER: &str = "tokenizer.ggml.model";

pub const NORMAL_TOKEN: u32 = 1;
pub const UNKNOWN_TOKEN: u32 = 2;
pub const CONTROL_TOKEN: u32 = 3;
pub const USER_TOKEN: u32 = 4;
pub const BYTE_TOKEN: u32 = 6;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A type's number and the value's bits.
    Scalar(u32, u64),
    Text(Vec<u8>),
    /// The items' type, and the items.
    Array(u32, Vec<Value>),
}

impl Value {
    pub fn float(value: f32) -> Self {
        Self::Scalar(F32, value.to_bits().into())
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn kind(&self) -> u32 {
        match self {
            Self::Scalar(kind, _) => *kind,
            Self::Text(_) => STRING,
            Self::Array(..) => ARRAY,
        }
    }

    pub fn bits(&self) -> Option<u64> {
        if let Self::Scalar(_, bits) = self { Some(*bits) } else { None }
    }

    pub fn as_float(&self) -> Option<f32> {
        if let Self::Scalar(F32, bits) = self { Some(f32::from_bits(*bits as u32)) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Metadata(pub Vec<(String, Value)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Dimensions {
    pub width: u32,
    pub layers: u32,
    pub heads: u32,
    pub feed_forward: u32,
}

impl Metadata {
    pub fn llama(dimensions: Dimensions, context: u32, norm_epsilon: f32) -> Self {
        let Dimensions { width, layers, heads, feed_forward } = dimensions;
        let mut metadata = Self::default();
        metadata.set("general.architecture", Value::text("llama"));
        let counts = [
            ("context_length", context),
            ("embedding_length", width),
            ("feed_forward_length", feed_forward),
            ("block_count", layers),
            ("attention.head_count", heads),
            ("rope.dimension_count", width.checked_div(heads).unwrap_or_default()),
        ];
        for (key, count) in counts {
            metadata.set_count(&format!("llama.{key}"), count);
        }
        metadata.set("llama.attention.layer_norm_rms_epsilon", Value::float(norm_epsilon));
        metadata
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.0.retain(|(known, _)| known != key);
        self.0.push((key.to_owned(), value));
    }

    pub fn set_count(&mut self, key: &str, count: u32) {
        self.set(key, Value::Scalar(U32, count.into()));
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        if let Value::Text(bytes) = self.get(key)? { Some(String::from_utf8_lossy(bytes).into_owned()) } else { None }
    }

    pub fn items(&self, key: &str) -> &[Value] {
        if let Some(Value::Array(_, items)) = self.get(key) { items } else { &[] }
    }

    pub fn architecture(&self) -> String {
        self.text("general.architecture").unwrap_or_default()
    }

    /// A count under the architecture's own prefix.
    pub fn count(&self, key: &str) -> Option<u32> {
        self.get(&format!("{}.{key}", self.architecture()))?.bits()?.try_into().ok()
    }

    pub fn vocab(&self) -> usize {
        self.items(TOKENS).len()
    }

    pub fn dimensions(&self) -> Result<Dimensions> {
        let count = |key: &str| self.count(key).with_context(|| format!("it does not give its {key}"));
        Ok(Dimensions {
            width: count("embedding_length")?,
            layers: count("block_count")?,
            heads: count("attention.head_count")?,
            feed_forward: count("feed_forward_length")?,
        })
    }
}
