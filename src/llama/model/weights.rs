//! How weights are laid out in each type and container.

use std::fmt;

use half::f16;

use super::types::GgmlType;
use crate::record::Container;

/// Values in one block of Q4_0 or Q8_0.
pub const BLOCK: usize = 32;

/// The types in which llamatrack can write any given values, with ggml's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum WeightType {
    F32 = 0,
    F16 = 1,
    #[value(name = "q4_0")]
    Q4_0 = 2,
    #[value(name = "q8_0")]
    Q8_0 = 8,
}

impl fmt::Display for WeightType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(*self as u32))
    }
}

/// A type that files had before GGUF.
struct EarlyType {
    kind: u32,
    /// The header's number for a file of mostly this type.
    file_type: u32,
    /// A block's bytes before ggjt v3, if the type existed then.
    first_bytes: Option<u64>,
}

const fn early(kind: u32, file_type: u32, first_bytes: Option<u64>) -> EarlyType {
    EarlyType { kind, file_type, first_bytes }
}

const EARLY_TYPES: &[EarlyType] = &[
    early(0, 0, Some(4)),
    early(1, 1, Some(2)),
    early(2, 2, Some(20)),
    early(3, 3, Some(24)),
    early(6, 8, Some(22)),
    early(7, 9, Some(24)),
    early(8, 7, Some(36)),
    early(10, 10, None),
    early(11, 11, None),
    early(12, 14, None),
    early(13, 16, None),
    early(14, 18, None),
];

fn early_type(kind: u32) -> Option<&'static EarlyType> {
    EARLY_TYPES.iter().find(|early| early.kind == kind)
}

pub fn name(kind: u32) -> String {
    GgmlType::of(kind).map_or_else(|| format!("type {kind}"), GgmlType::to_string)
}

pub fn file_type(kind: u32) -> Option<u32> {
    early_type(kind).map(|early| early.file_type)
}

pub fn bytes(kind: u32, values: u64, container: Container) -> Option<u64> {
    let of_type = GgmlType::of(kind)?;
    let mut block_bytes = of_type.block_bytes as u64;
    if !container.is_gguf() {
        let early = early_type(kind)?;
        if container < Container::GgjtV3 {
            block_bytes = early.first_bytes?;
        }
    }
    Some(values.div_ceil(of_type.block_values as u64).saturating_mul(block_bytes))
}

/// Whether llamatrack can write this type in `container`.
pub fn exists_in(kind: u32, container: Container) -> bool {
    match WeightType::of(kind) {
        Some(weights) => weights.exists_in(container),
        None => container.is_gguf() || (container == Container::GgjtV3 && early_type(kind).is_some()),
    }
}

/// Whether data of this type can be copied from one container to the other as it is.
pub fn same_layout(kind: u32, from: Container, to: Container) -> bool {
    let is_plain = GgmlType::of(kind).is_some_and(|of_type| of_type.block_values == 1);
    is_plain || from.min(Container::GgjtV3) == to.min(Container::GgjtV3) || from.max(to) < Container::GgjtV2
}

/// Weights that are whole multiples of one scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub scale: f32,
    pub levels: [i8; BLOCK],
}

/// Which two weights byte `j` of a Q4_0 block holds, low nibble first.
fn nibble_order(j: usize, container: Container) -> [usize; 2] {
    if container >= Container::GgjtV2 { [j, j + BLOCK / 2] } else { [2 * j, 2 * j + 1] }
}

impl WeightType {
    pub fn of(kind: u32) -> Option<Self> {
        <Self as clap::ValueEnum>::value_variants().iter().copied().find(|known| *known as u32 == kind)
    }

    /// Only the last commits of ggjt v1 read Q8_0 files.
    pub fn exists_in(self, container: Container) -> bool {
        self != Self::Q8_0 || container >= Container::GgjtV2
    }

    /// Any values, rounded as llama.cpp's own quantizer does. Blocks must be whole.
    pub fn quantize(self, values: &[f32], container: Container, out: &mut Vec<u8>) {
        let top_level = match self {
            Self::F32 => return out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Self::F16 => return out.extend(values.iter().flat_map(|value| f16::from_f32(*value).to_le_bytes())),
            Self::Q4_0 => 7.0,
            Self::Q8_0 => 127.0,
        };
        for values in values.as_chunks::<BLOCK>().0 {
            let extreme =
                values.iter().fold(0.0f32, |extreme, value| if value.abs() > extreme.abs() { *value } else { extreme });
            let scale = if self == Self::Q4_0 { extreme / -8.0 } else { extreme.abs() / top_level };
            let levels = values.map(|value| (value / scale).round().clamp(-top_level - 1.0, top_level) as i8);
            self.encode(&Block { scale, levels }, container, out);
        }
    }

    /// One whole block of Q4_0 or Q8_0.
    pub fn decode(self, bytes: &[u8], container: Container) -> Block {
        let (scale, packed) = match bytes {
            [a, b, packed @ ..] if container >= Container::GgjtV3 => (f16::from_le_bytes([*a, *b]).to_f32(), packed),
            [a, b, c, d, packed @ ..] => (f32::from_le_bytes([*a, *b, *c, *d]), packed),
            _ => (0.0, bytes),
        };
        let mut levels = [0; BLOCK];
        for (j, byte) in packed.iter().enumerate() {
            if self == Self::Q4_0 {
                let [low, high] = nibble_order(j, container);
                (levels[low], levels[high]) = ((byte & 15).cast_signed() - 8, (byte >> 4).cast_signed() - 8);
            } else {
                levels[j] = byte.cast_signed();
            }
        }
        Block { scale, levels }
    }

    /// For Q4_0, the levels must lie in -8..=7.
    pub fn encode(self, block: &Block, container: Container, out: &mut Vec<u8>) {
        match self {
            Self::F32 | Self::F16 => {
                self.quantize(&block.levels.map(|level| f32::from(level) * block.scale), container, out)
            }
            _ if container >= Container::GgjtV3 => out.extend(f16::from_f32(block.scale).to_le_bytes()),
            _ => out.extend(block.scale.to_le_bytes()),
        }
        match self {
            Self::F32 | Self::F16 => {}
            Self::Q8_0 => out.extend(block.levels.map(i8::cast_unsigned)),
            Self::Q4_0 => out.extend((0..BLOCK / 2).map(|j| {
                let [low, high] = nibble_order(j, container).map(|index| (block.levels[index] + 8).cast_unsigned());
                low | high << 4
            })),
        }
    }
}
