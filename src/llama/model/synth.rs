//! Synthetic llama models, which cost as much to run as trained ones of their shape.
//!
//! A dense one in a common type recites the alphabet, so its output shows whether a commit read it correctly.
//! Its weights are the same in every container. Any other has [`generated`] weights.

use std::io::Write;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use half::f16;

use super::legacy::{self, FIRST_BYTE_TOKEN};
use super::metadata::Dimensions;
use super::noise::Pool;
use super::shape::SMALLEST_VOCAB;
use super::types::{F32, Q4_K};
use super::weights::{BLOCK, Block};
use super::{Model, Shape, Tensor, WeightType, generated};
use crate::record::Container;

const LETTERS: u64 = 26;
const TOKEN_OF_A: u64 = FIRST_BYTE_TOKEN as u64 + b'a' as u64;
/// The one value in a marked row that is not 0.
const MARK: i8 = 4;
/// Small enough that the layers leave the embedding's one large column standing.
const NOISE_SCALE: f32 = 1.0 / 1024.0;
/// The root mean square of the levels from -7 to 7.
const NOISE_LEVELS: f32 = 4.3;
/// Rows are windows into this many random blocks, so a 7B model is written at disk speed.
const POOL_BLOCKS: usize = 4096;

/// Writes a random row of so many values.
type WriteNoise<'a> = dyn FnMut(u64, &mut dyn Write) -> std::io::Result<()> + 'a;

pub fn synthesize(shape: Shape, container: Container, out: &mut dyn Write) -> Result<()> {
    if let Some(lack) = shape.lack_in(container) {
        bail!("{container} has no {lack}\nhint: use --format gguf, or a shape such as deep");
    }
    let model = describe(shape)?;
    if !recites(shape) {
        return generated::write(&model, container, out);
    }
    let mut random = Rng::with_seed(1);
    // Row k is marked in column k, and the last row is all 0.
    let marked_rows: Vec<Vec<u8>> = (0..=LETTERS).map(|column| marked_row(shape, container, column)).collect();
    let Some(weights) = WeightType::of(shape.weights.kind) else {
        let pool = Pool::new(shape.weights, NOISE_SCALE * NOISE_LEVELS, &mut random);
        let noise: &mut WriteNoise<'_> = &mut |length, out| pool.write_row(length, &mut random, out);
        return write_recital(&model, container, &marked_rows, noise, out);
    };
    let mut pool = Vec::new();
    for _ in 0..POOL_BLOCKS {
        let levels = std::array::from_fn(|_| random.i8(-7..=7));
        weights.encode(&Block { scale: NOISE_SCALE, levels }, container, &mut pool);
    }
    let block_bytes = pool.len() / POOL_BLOCKS;
    let noise: &mut WriteNoise<'_> = &mut |length, out| {
        let blocks = length as usize / BLOCK;
        let start = random.u32(..(POOL_BLOCKS - blocks) as u32) as usize;
        out.write_all(&pool[start * block_bytes..][..blocks * block_bytes])
    };
    write_recital(&model, container, &marked_rows, noise, out)
}

/// About the size of its file, or 0 if there can be none.
pub fn synthetic_bytes(shape: Shape) -> u64 {
    describe(shape).and_then(|model| generated::data_bytes(&model)).unwrap_or(0)
}

/// A recital has only 26 different inputs, which are too few to spread over experts.
fn recites(shape: Shape) -> bool {
    shape.experts.is_none() && (shape.weights == Q4_K || WeightType::of(shape.weights.kind).is_some())
}

fn write_recital(
    model: &Model,
    container: Container,
    marked_rows: &[Vec<u8>],
    noise: &mut WriteNoise<'_>,
    out: &mut dyn Write,
) -> Result<()> {
    model.write(out, container, &mut |tensor, out| {
        let [length, rows] = tensor.dims[..] else {
            // The zeros make a wrong nibble order break the alphabet; without them it cancels out.
            let ones = if tensor.name == "output_norm.weight" { LETTERS } else { u64::MAX };
            let mut values = (0..tensor.values()).map(|column| f32::from(column < ones));
            return Ok(values.try_for_each(|value| out.write_all(&value.to_le_bytes()))?);
        };
        for row in 0..rows {
            let letter = row.checked_sub(TOKEN_OF_A).filter(|letter| *letter < LETTERS);
            let marked_column = match tensor.name.as_str() {
                // Any other token counts as z, so the recital starts with a.
                "token_embd.weight" => Some(letter.unwrap_or(LETTERS - 1)),
                "output.weight" if row < SMALLEST_VOCAB.into() => {
                    Some(letter.map_or(LETTERS, |k| (k + LETTERS - 1) % LETTERS))
                }
                _ => None,
            };
            match marked_column {
                Some(column) => out.write_all(&marked_rows[column as usize])?,
                None => noise(length, out)?,
            }
        }
        Ok(())
    })
}

fn marked_row(shape: Shape, container: Container, column: u64) -> Vec<u8> {
    let Some(weights) = WeightType::of(shape.weights.kind) else { return marked_q4_k_row(shape.width, column) };
    let mut row = Vec::new();
    for block in 0..shape.width as usize / BLOCK {
        let level = |index: usize| if column < LETTERS && (block * BLOCK + index) as u64 == column { MARK } else { 0 };
        weights.encode(&Block { scale: 1.0, levels: std::array::from_fn(level) }, container, &mut row);
    }
    row
}

/// A block starts with its scale. Byte 4 is the factor of its first 32 values, which are the low nibbles from byte 16.
fn marked_q4_k_row(width: u32, column: u64) -> Vec<u8> {
    let mut row = vec![0; width as usize / Q4_K.block_values * Q4_K.block_bytes];
    if column < LETTERS {
        row[..2].copy_from_slice(&f16::ONE.to_le_bytes());
        row[4] = 1;
        row[16 + column as usize] = MARK.cast_unsigned();
    }
    row
}

/// A token beyond the bytes. No text is split into it, as none of its halves is a token.
fn filler(shape: Shape, id: u32) -> Vec<u8> {
    if recites(shape) {
        return format!("<filler-{id}>").into_bytes();
    }
    // Generated weights pick only words.
    let letter = |place: u32| b'a' + (u64::from(id) / LETTERS.pow(place) % LETTERS) as u8;
    [b' '].into_iter().chain((0..5).map(letter)).collect()
}

fn describe(shape: Shape) -> Result<Model> {
    let dense = legacy::feed_forward(shape.width, 256).context("the model is too wide")?;
    // The experts that one token uses do about the work of a dense layer.
    let feed_forward = shape.experts.map_or(dense, |experts| dense.div_ceil(experts.used).next_multiple_of(256));
    let heads = shape.heads();
    let dimensions = Dimensions { width: shape.width, layers: shape.layers, heads, feed_forward };
    let special = [b"<unk>".to_vec(), Vec::new(), Vec::new()];
    let fillers = (SMALLEST_VOCAB..shape.vocab).map(|id| filler(shape, id));
    let pieces = special.into_iter().chain((0..=u8::MAX).map(|byte| vec![byte])).chain(fillers);
    let mut metadata = legacy::metadata(dimensions, &pieces.map(|piece| (piece, 0.0)).collect::<Vec<_>>());
    if let Some(shared) = shape.kv_heads {
        metadata.set_count("llama.attention.head_count_kv", shared);
    }

    let keys = shape.width / heads * shape.kv_heads.unwrap_or(heads);
    let [width, keys, vocab, inner] = [shape.width, keys, shape.vocab, feed_forward].map(u64::from);
    let outer = [("token_embd", vec![width, vocab]), ("output_norm", vec![width]), ("output", vec![width, vocab])];
    let mut per_layer = vec![
        ("attn_norm", vec![width]),
        ("attn_q", vec![width, width]),
        ("attn_k", vec![width, keys]),
        ("attn_v", vec![width, keys]),
        ("attn_output", vec![width, width]),
        ("ffn_norm", vec![width]),
    ];
    if let Some(experts) = shape.experts {
        metadata.set_count("llama.expert_count", experts.count);
        metadata.set_count("llama.expert_used_count", experts.used);
        let count = u64::from(experts.count);
        per_layer.extend([
            ("ffn_gate_inp", vec![width, count]),
            ("ffn_gate_exps", vec![width, inner, count]),
            ("ffn_down_exps", vec![inner, width, count]),
            ("ffn_up_exps", vec![width, inner, count]),
        ]);
    } else {
        per_layer.extend([
            ("ffn_gate", vec![width, inner]),
            ("ffn_down", vec![inner, width]),
            ("ffn_up", vec![width, inner]),
        ]);
    }
    let tensor = |name: String, dims: &[u64]| {
        let of_type = if dims.len() == 1 || name.ends_with("ffn_gate_inp") { F32 } else { shape.weights };
        Tensor::new(name + ".weight", dims, of_type.kind)
    };
    let mut tensors: Vec<Tensor> = outer.iter().map(|(name, dims)| tensor((*name).into(), dims)).collect();
    for layer in 0..shape.layers {
        tensors.extend(per_layer.iter().map(|(name, dims)| tensor(format!("blk.{layer}.{name}"), dims)));
    }
    Ok(Model { metadata, tensors })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_has_two_or_more_heads_of_whole_blocks() {
        for width in (64..=16_384).step_by(64) {
            let heads = describe(Shape { width, ..Shape::WIDE }).unwrap().metadata.dimensions().unwrap().heads;
            assert!(heads >= 2 && width.is_multiple_of(heads * BLOCK as u32), "{width}: {heads} heads");
        }
    }
}
