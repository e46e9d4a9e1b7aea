//! Random weights in any type: valid blocks whose values have a chosen size and a mean of zero.

use std::io::{self, Write};

use fastrand::Rng;
use half::{bf16, f16};

use super::types::{Coding, Float, GgmlType, Q8_0, Quantized, Scale, TQ2_0};

/// A pool holds about this many bytes.
const POOL_BYTES: usize = 1 << 18;
/// Rows of one piece would repeat in a large matrix, and two tokens or experts would tie.
const PIECES_IN_A_ROW: usize = 2;
const SMALLEST_NORMAL_E4M3: f32 = 1.0 / 64.0;

/// Random blocks. Rows are copied out of them, so that a model is written at the disk's speed.
pub struct Pool {
    bytes: Vec<u8>,
    of_type: &'static GgmlType,
}

impl Pool {
    /// `size` is the values' root mean square. Where that needs a denormal scale, they are larger.
    pub fn new(of_type: &'static GgmlType, size: f32, random: &mut Rng) -> Self {
        let mut bytes = vec![0; POOL_BYTES.next_multiple_of(of_type.block_bytes)];
        for block in bytes.chunks_exact_mut(of_type.block_bytes) {
            // Scales vary as a trained model's do, since some kernels look them up in a table.
            let signed = (0.5 + random.f32()) * if random.bool() { size } else { -size };
            match &of_type.coding {
                Coding::Float(format) => write_float(*format, signed, block),
                Coding::Quantized(quantized) => {
                    write_codes(of_type, random, block);
                    write_scales(quantized, signed, block);
                }
                Coding::Integer => {}
            }
        }
        Self { bytes, of_type }
    }

    /// `values` must be whole blocks.
    pub fn write_row(&self, values: u64, random: &mut Rng, out: &mut dyn Write) -> io::Result<()> {
        let GgmlType { block_values, block_bytes, .. } = *self.of_type;
        let in_pool = (self.bytes.len() / block_bytes) as u64;
        let mut left = values / block_values as u64;
        let piece = left.div_ceil(PIECES_IN_A_ROW as u64).min(in_pool / 2);
        while left > 0 {
            let blocks = piece.min(left);
            let start = random.u64(..=in_pool - blocks) as usize;
            out.write_all(&self.bytes[start * block_bytes..][..blocks as usize * block_bytes])?;
            left -= blocks;
        }
        Ok(())
    }
}

pub fn write_float(format: Float, value: f32, out: &mut [u8]) {
    match format {
        Float::E4M3 if value == 0.0 => out[0] = 0,
        Float::E4M3 => out[0] = e4m3(value.abs().max(SMALLEST_NORMAL_E4M3)) | u8::from(value < 0.0) << 7,
        Float::Half => out.copy_from_slice(&f16::from_f32(value).to_le_bytes()),
        Float::Brain => out.copy_from_slice(&bf16::from_f32(value).to_le_bytes()),
        Float::Single => out.copy_from_slice(&value.to_le_bytes()),
        Float::Double => out.copy_from_slice(&f64::from(value).to_le_bytes()),
    }
}

/// A value between 0 and 256, with four bits of exponent and three of mantissa. It never becomes 0.
fn e4m3(value: f32) -> u8 {
    if value < SMALLEST_NORMAL_E4M3 {
        return (value * 512.0).round().max(1.0) as u8;
    }
    // The exponent's bias is 127 in an f32, and 7 here.
    ((value.to_bits() >> 20) - (120 << 3)) as u8
}

/// Two types have a code that no quantizer writes, and that a kernel may therefore mishandle.
fn write_codes(of_type: &GgmlType, random: &mut Rng, block: &mut [u8]) {
    random.fill(block);
    if of_type == Q8_0 {
        block.iter_mut().for_each(|code| *code = code.cast_signed().max(-127).cast_unsigned());
    } else if of_type == TQ2_0 {
        // Each 3 becomes a 1.
        block.iter_mut().for_each(|codes| *codes &= !((*codes & 0x55) << 1));
    }
}

/// The sign of `size` goes into the scale where it can, which cancels the bias of a type's codes.
fn write_scales(quantized: &Quantized, size: f32, block: &mut [u8]) {
    for (range, byte) in quantized.parts {
        block[range.clone()].fill(*byte);
    }
    let scale = size.abs() * 10.0 / quantized.size_in_tenths as f32;
    let normal_half = scale.max(f16::MIN_POSITIVE.to_f32()).copysign(size);
    match quantized.scale {
        Scale::Half(at) => write_float(Float::Half, normal_half, &mut block[at..at + 2]),
        Scale::HalfAndOffset { at, halves } => {
            write_float(Float::Half, normal_half, &mut block[at..at + 2]);
            write_float(Float::Half, normal_half * f32::from(halves) / 2.0, &mut block[at + 2..at + 4]);
        }
        Scale::TopNibbles => {
            let bits = f16::from_f32(normal_half).to_bits();
            let words = block.len() - 8;
            for nibble in 0..4 {
                let byte = &mut block[words + 2 * nibble + 1];
                *byte = *byte & 0x0f | ((bits >> (4 * nibble)) as u8) << 4;
            }
        }
        // ggml doubles the codes of both 4-bit floats to make them whole, and halves the scale.
        Scale::Exponent => block[0] = (scale.log2().round() + 128.0) as u8,
        Scale::FourFloats => block[..4].fill(e4m3(2.0 * scale)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::WeightType;
    use super::super::types::ALL;
    use super::*;
    use crate::record::Container;

    #[test]
    fn a_row_of_any_type_and_length_has_its_types_bytes() {
        let mut random = Rng::with_seed(1);
        for of_type in ALL {
            let pool = Pool::new(of_type, 0.01, &mut random);
            for blocks in [0, 1, 3, 2 * POOL_BYTES / of_type.block_bytes + 1] {
                let mut row = Vec::new();
                pool.write_row((blocks * of_type.block_values) as u64, &mut random, &mut row).unwrap();
                assert_eq!(row.len(), blocks * of_type.block_bytes, "{of_type}");
            }
        }
    }

    #[test]
    fn values_have_the_size_asked_for_and_no_bias() {
        for weights in [WeightType::Q4_0, WeightType::Q8_0] {
            let of_type = GgmlType::of(weights as u32).unwrap();
            let pool = Pool::new(of_type, 0.02, &mut Rng::with_seed(1));
            let blocks = pool.bytes.chunks(of_type.block_bytes).map(|bytes| weights.decode(bytes, Container::GgufV3));
            let values: Vec<f32> =
                blocks.flat_map(|block| block.levels.map(|level| f32::from(level) * block.scale)).collect();
            let mean = values.iter().sum::<f32>() / values.len() as f32;
            let size = (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
            assert!(mean.abs() < 2e-4 && (0.019..0.022).contains(&size), "{of_type}: {mean}, {size}");
        }
    }

    #[test]
    fn eight_bit_floats_have_ggmls_codes() {
        assert_eq!([1e-9, 1.0 / 512.0, 1.0 / 64.0, 1.0, 1.5, 240.0].map(e4m3), [1, 1, 0x08, 0x38, 0x3c, 0x77]);
    }
}
