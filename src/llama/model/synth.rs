//! A llama model that recites the alphabet.
//!
//! It costs as much to run as a trained model of its shape, it never picks the
//! end-of-text token, and its output shows whether a commit read it correctly.
//! The weights are the same in every container and type.

use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::legacy::{self, FIRST_BYTE_TOKEN};
use super::metadata::Dimensions;
use super::shape::SMALLEST_VOCAB;
use super::weights::{BLOCK, Block};
use super::{Model, Shape, Tensor, WeightType};
use crate::record::Container;

const LETTERS: u64 = 26;
const TOKEN_OF_A: u64 = FIRST_BYTE_TOKEN as u64 + b'a' as u64;
/// Small enough that the layers leave the embedding's one large column standing.
const NOISE_SCALE: f32 = 1.0 / 1024.0;
/// Rows are windows into this many random blocks, so a 7B model is written at disk speed.
const POOL_BLOCKS: usize = 4096;

pub fn synthesize(shape: Shape, container: Container, out: &mut dyn Write) -> Result<()> {
    ensure!(
        shape.weights.exists_in(container),
        "{container} has no {}\nhint: use type=q4_0, f16 or f32",
        shape.weights
    );
    let mut random = fastrand::Rng::with_seed(1);
    let mut pool = Vec::new();
    for _ in 0..POOL_BLOCKS {
        let levels = std::array::from_fn(|_| random.i8(-7..=7));
        shape.weights.encode(&Block { scale: NOISE_SCALE, levels }, container, &mut pool);
    }
    let block_bytes = pool.len() / POOL_BLOCKS;
    // Row k is 4 in column k, and the last row is all 0.
    let marked_rows: Vec<Vec<u8>> = (0..=LETTERS).map(|column| marked_row(shape, container, column)).collect();
    describe(shape)?.write(out, container, &mut |tensor, out| {
        let [length, rows] = tensor.dims[..] else {
            // The zeros make a wrong nibble order break the alphabet; without them it cancels out.
            let ones = if tensor.name == "output_norm.weight" { LETTERS } else { u64::MAX };
            let mut values = (0..tensor.values()).map(|column| f32::from(column < ones));
            return Ok(values.try_for_each(|value| out.write_all(&value.to_le_bytes()))?);
        };
        let blocks = length as usize / BLOCK;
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
            out.write_all(match marked_column {
                Some(column) => &marked_rows[column as usize],
                None => {
                    &pool[random.u32(..(POOL_BLOCKS - blocks) as u32) as usize * block_bytes..][..blocks * block_bytes]
                }
            })?;
        }
        Ok(())
    })
}

fn marked_row(shape: Shape, container: Container, column: u64) -> Vec<u8> {
    let mut row = Vec::new();
    for block in 0..shape.width as usize / BLOCK {
        let level = |index: usize| if column < LETTERS && (block * BLOCK + index) as u64 == column { 4 } else { 0 };
        shape.weights.encode(&Block { scale: 1.0, levels: std::array::from_fn(level) }, container, &mut row);
    }
    row
}

fn describe(shape: Shape) -> Result<Model> {
    let feed_forward = legacy::feed_forward(shape.width, 256).context("the model is too wide")?;
    let head_size = if shape.width >= 2048 && shape.width.is_multiple_of(128) { 128 } else { 64 };
    // With one head, ggml of 2023 and 2024 takes the heads' merge for a copy by rows, and writes past its buffer.
    let heads = (shape.width / head_size).max(2);
    let dimensions = Dimensions { width: shape.width, layers: shape.layers, heads, feed_forward };
    let special = [b"<unk>".to_vec(), Vec::new(), Vec::new()];
    let fillers = (SMALLEST_VOCAB..shape.vocab).map(|id| format!("<filler-{id}>").into_bytes());
    let pieces = special.into_iter().chain((0..=u8::MAX).map(|byte| vec![byte])).chain(fillers);
    let metadata = legacy::metadata(dimensions, &pieces.map(|piece| (piece, 0.0)).collect::<Vec<_>>());

    let [width, vocab, inner] = [shape.width, shape.vocab, feed_forward].map(u64::from);
    let tensor = |name: String, dims: &[u64]| {
        Tensor::new(name + ".weight", dims, if dims.len() == 1 { WeightType::F32 } else { shape.weights })
    };
    let outer: [(&str, &[u64]); 3] =
        [("token_embd", &[width, vocab]), ("output_norm", &[width]), ("output", &[width, vocab])];
    let per_layer: [(&str, &[u64]); 9] = [
        ("attn_norm", &[width]),
        ("attn_q", &[width, width]),
        ("attn_k", &[width, width]),
        ("attn_v", &[width, width]),
        ("attn_output", &[width, width]),
        ("ffn_norm", &[width]),
        ("ffn_gate", &[width, inner]),
        ("ffn_down", &[inner, width]),
        ("ffn_up", &[width, inner]),
    ];
    let layers =
        (0..shape.layers).flat_map(|layer| per_layer.map(|(name, dims)| tensor(format!("blk.{layer}.{name}"), dims)));
    Ok(Model {
        metadata,
        tensors: outer.map(|(name, dims)| tensor(name.into(), dims)).into_iter().chain(layers).collect(),
    })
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
