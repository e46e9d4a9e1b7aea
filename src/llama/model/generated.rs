//! Weights for a model of any architecture, chosen by each tensor's name and shape.
//!
//! Each token has a random embedding, and attention mixes little of other tokens into it. So activations stay
//! near 1, and a router sees unrelated inputs and picks its experts evenly.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::metadata::{self as keys, Metadata, Value};
use super::noise::{Pool, write_float};
use super::types::{Coding, GgmlType};
use super::{Model, Tensor, legacy};
use crate::record::Container;

/// By how much a matrix scales its input.
const GAIN: f32 = 0.5;
/// The same for a feed-forward network's last matrix. If those added nothing, a model whose output is its embedding
/// would swing between two tokens that each predict the other.
const DOWN_GAIN: f32 = 4.0;
/// The logits' standard deviation, which is about a trained model's.
const LOGIT_SPREAD: f32 = 4.0;
/// The size of the output's row for a token that must not be picked.
const FAINT: f32 = 1.0 / 32.0;
/// The same where that row is also the token's embedding, which the layers must not drown.
const FAINT_IF_TIED: f32 = 1.0 / 4.0;
/// A recurrent state must shrink, but slowly enough that a chunk of tokens does not make it denormal.
const STATE_DECAY: f32 = -1.0 / 16.0;
/// No model on Hugging Face comes near this.
const MOST_BYTES: u64 = 10_000_000_000_000;

/// What one tensor is filled with.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Filling {
    /// A row for each token: of size 1 for a word, and of this size for any other.
    Output(f32),
    /// Random values of this size.
    Noise(f32),
    Constant(f32),
    /// This value with random signs.
    Signs(f32),
}

/// Makes up the data of one model's tensors.
struct Generator {
    random: Rng,
    /// By type and power of two.
    pools: HashMap<(u32, i32), Pool>,
    /// Which tokens the model may pick.
    is_word: Vec<bool>,
    experts: u64,
}

/// The bytes of all tensors, or why they cannot be made up.
pub fn data_bytes(model: &Model) -> Result<u64> {
    let mut bytes = 0u64;
    for tensor in &model.tensors {
        let of_type = type_of(tensor)?;
        let row = tensor.dims.first().copied().unwrap_or(1);
        ensure!(
            row.is_multiple_of(of_type.block_values as u64),
            "tensor {} has rows of {row}, which are not whole blocks of {of_type}",
            tensor.name
        );
        bytes = bytes.saturating_add(tensor.bytes(Container::GgufV3)?);
    }
    ensure!(bytes <= MOST_BYTES, "its tensors are over the limit of {} TB", MOST_BYTES / 1_000_000_000_000);
    Ok(bytes)
}

pub fn write(model: &Model, container: Container, out: &mut dyn Write) -> Result<()> {
    data_bytes(model)?;
    let mut generator = Generator {
        random: Rng::with_seed(1),
        pools: HashMap::new(),
        is_word: words(&model.metadata),
        experts: model.metadata.count("expert_count").unwrap_or(1).max(1).into(),
    };
    model.write(out, container, &mut |tensor, out| generator.fill(tensor, filling(tensor, model), out))
}

fn type_of(tensor: &Tensor) -> Result<&'static GgmlType> {
    GgmlType::of(tensor.kind).with_context(|| {
        format!(
            "tensor {} has type {}, which upstream's ggml does not have\nhint: choose a file in another quantization",
            tensor.name, tensor.kind
        )
    })
}

/// Which tokens are plain letters. llama.cpp also ends a text at some tokens that it knows only by their
/// spelling, such as `<eos>`, and a server may refuse half a UTF-8 character.
fn words(metadata: &Metadata) -> Vec<bool> {
    let kinds = metadata.items(keys::TOKEN_TYPES);
    let is_word = |(id, token): (usize, &Value)| {
        let kind = kinds.get(id).and_then(Value::bits).map_or(keys::NORMAL_TOKEN, |kind| kind as u32);
        let piece = legacy::piece(token, kind);
        // Byte-level BPE writes a space as Ġ.
        let letters = piece.strip_prefix(b" ").or(piece.strip_prefix("Ġ".as_bytes())).unwrap_or(&piece);
        [keys::NORMAL_TOKEN, keys::BYTE_TOKEN].contains(&kind)
            && !letters.is_empty()
            && letters.iter().all(u8::is_ascii_alphabetic)
    };
    let mut words: Vec<bool> = metadata.items(keys::TOKENS).iter().enumerate().map(is_word).collect();
    for (_, id) in metadata.0.iter().filter(|(key, _)| key.starts_with("tokenizer.") && key.ends_with("_token_id")) {
        if let Some(word) = id.bits().and_then(|id| words.get_mut(id as usize)) {
            *word = false;
        }
    }
    words
}

fn filling(tensor: &Tensor, model: &Model) -> Filling {
    let name = tensor.name.as_str();
    let per_input = (tensor.dims.first().copied().unwrap_or(1) as f32).sqrt().recip();
    let is_vector = tensor.dims.iter().filter(|size| **size > 1).count() <= 1;
    // The gate of a shared expert is a matrix of one row.
    let is_router = name.contains("gate_inp") && name.ends_with(".weight");
    let has = |other: &str| model.tensors.iter().any(|tensor| tensor.name == other);
    match name {
        "output.weight" => Filling::Output(FAINT),
        "token_embd.weight" if has("output.weight") => Filling::Noise(1.0),
        "token_embd.weight" => Filling::Output(FAINT_IF_TIED),
        // Where the output is the embedding, equal signs would make every token predict itself.
        "output_norm.weight" => Filling::Signs(LOGIT_SPREAD * per_input),
        // LFM2 has its last norm under this name.
        "token_embd_norm.weight" if !has("output_norm.weight") => Filling::Signs(LOGIT_SPREAD * per_input),
        _ if name.ends_with(".bias") => Filling::Constant(0.0),
        _ if name.ends_with(".ssm_a") => Filling::Constant(STATE_DECAY),
        _ if name.contains("norm") || (is_vector && !is_router) => Filling::Constant(1.0),
        _ if name.contains("ffn_down") => Filling::Noise(DOWN_GAIN * per_input),
        _ => Filling::Noise(GAIN * per_input),
    }
}

impl Generator {
    fn fill(&mut self, tensor: &Tensor, filling: Filling, out: &mut dyn Write) -> Result<()> {
        let of_type = type_of(tensor)?;
        let row_length = tensor.dims.first().copied().unwrap_or(1);
        let rows = tensor.values().checked_div(row_length).unwrap_or_default();
        let mut bytes = vec![0; of_type.block_bytes];
        match (&of_type.coding, filling) {
            (Coding::Integer, _) => {
                for index in 0..tensor.values() {
                    out.write_all(&(index % self.experts).to_le_bytes()[..of_type.block_bytes])?;
                }
            }
            (Coding::Float(format), Filling::Constant(value)) => {
                write_float(*format, value, &mut bytes);
                (0..tensor.values()).try_for_each(|_| out.write_all(&bytes))?;
            }
            (Coding::Float(format), Filling::Signs(value)) => {
                for _ in 0..tensor.values() {
                    write_float(*format, if self.random.bool() { value } else { -value }, &mut bytes);
                    out.write_all(&bytes)?;
                }
            }
            (_, Filling::Output(faint)) => {
                for token in 0..rows as usize {
                    let size = if self.is_word.get(token) == Some(&true) { 1.0 } else { faint };
                    self.write_row(of_type, size, row_length, out)?;
                }
            }
            // A quantized block cannot hold a constant, so it gets noise of that size.
            (_, Filling::Noise(size) | Filling::Constant(size) | Filling::Signs(size)) => {
                (0..rows).try_for_each(|_| self.write_row(of_type, size, row_length, out))?;
            }
        }
        Ok(())
    }

    /// Sizes are rounded to a few powers of two, so that the pools are few whatever the model's shapes.
    fn write_row(&mut self, of_type: &'static GgmlType, size: f32, length: u64, out: &mut dyn Write) -> Result<()> {
        let power = size.abs().log2().round().clamp(-8.0, 0.0) as i32;
        let pool = self.pools.entry((of_type.kind, power));
        let pool = pool.or_insert_with(|| Pool::new(of_type, 2f32.powi(power), &mut self.random));
        Ok(pool.write_row(length, &mut self.random, out)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ordinary_tokens_of_letters_may_be_picked() {
        let tokens = [
            ("Ġthe", keys::NORMAL_TOKEN, true),
            ("▁a", keys::NORMAL_TOKEN, true),
            ("<0x61>", keys::BYTE_TOKEN, true),
            ("<0xE2>", keys::BYTE_TOKEN, false),
            ("<eos>", keys::NORMAL_TOKEN, false),
            ("stop", keys::USER_TOKEN, false),
            ("end", keys::NORMAL_TOKEN, false),
        ];
        let mut metadata = Metadata::default();
        metadata.set(keys::TOKENS, Value::Array(keys::STRING, tokens.map(|token| Value::text(token.0)).into()));
        let kinds = tokens.map(|token| Value::Scalar(keys::I32, token.1.into()));
        metadata.set(keys::TOKEN_TYPES, Value::Array(keys::I32, kinds.into()));
        metadata.set_count("tokenizer.ggml.eos_token_id", 6);
        assert_eq!(words(&metadata), tokens.map(|token| token.2));
    }

    #[test]
    fn tensors_that_are_no_matrices_get_values_that_keep_activations_finite() {
        let cases: [(&str, &[u64], Filling); 6] = [
            ("rope_freqs.weight", &[64], Filling::Constant(1.0)),
            ("blk.0.ssm_norm.weight", &[64, 8], Filling::Constant(1.0)),
            ("blk.0.ssm_a", &[16, 64], Filling::Constant(STATE_DECAY)),
            ("blk.0.exp_probs_b.bias", &[64], Filling::Constant(0.0)),
            ("blk.0.ffn_gate_inp_shexp.weight", &[64], Filling::Noise(GAIN / 8.0)),
            ("blk.0.ffn_up_exps.weight", &[64, 32, 8], Filling::Noise(GAIN / 8.0)),
        ];
        for (name, dims, expected) in cases {
            assert_eq!(filling(&Tensor::new(name, dims, 0), &Model::default()), expected, "{name}");
        }
    }
}
