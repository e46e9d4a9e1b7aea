//! How weights are laid out in each type and container.

use std::fmt;

use half::f16;

use crate::record::Container;

/// Values in one block of Q4_0 or Q8_0.
pub const BLOCK: usize = 32;

/// The types that llamatrack can write, with ggml's numbers.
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

struct Layout {
    kind: u32,
    name: &'static str,
    /// Values in a block, and its bytes from ggjt v3 on.
    block: (u64, u64),
    /// A block's bytes before ggjt v3, if the type existed.
    early_bytes: Option<u64>,
    /// The header's number for a file of mostly this type, if it existed before GGUF.
    file_type: Option<u32>,
}

const fn layout(
    kind: u32,
    name: &'static str,
    block: (u64, u64),
    early_bytes: Option<u64>,
    file_type: Option<u32>,
) -> Layout {
    Layout { kind, name, block, early_bytes, file_type }
}

const LAYOUTS: &[Layout] = &[
    layout(0, "f32", (1, 4), Some(4), Some(0)),
    layout(1, "f16", (1, 2), Some(2), Some(1)),
    layout(2, "q4_0", (32, 18), Some(20), Some(2)),
    layout(3, "q4_1", (32, 20), Some(24), Some(3)),
    layout(6, "q5_0", (32, 22), Some(22), Some(8)),
    layout(7, "q5_1", (32, 24), Some(24), Some(9)),
    layout(8, "q8_0", (32, 34), Some(36), Some(7)),
    layout(10, "q2_k", (256, 84), None, Some(10)),
    layout(11, "q3_k", (256, 110), None, Some(11)),
    layout(12, "q4_k", (256, 144), None, Some(14)),
    layout(13, "q5_k", (256, 176), None, Some(16)),
    layout(14, "q6_k", (256, 210), None, Some(18)),
    layout(16, "iq2_xxs", (256, 66), None, None),
    layout(17, "iq2_xs", (256, 74), None, None),
    layout(18, "iq3_xxs", (256, 98), None, None),
    layout(20, "iq4_nl", (32, 18), None, None),
    layout(21, "iq3_s", (256, 110), None, None),
    layout(22, "iq2_s", (256, 82), None, None),
    layout(23, "iq4_xs", (256, 136), None, None),
    layout(30, "bf16", (1, 2), None, None),
];

fn find(kind: u32) -> Option<&'static Layout> {
    LAYOUTS.iter().find(|layout| layout.kind == kind)
}

pub fn name(kind: u32) -> String {
    find(kind).map_or_else(|| format!("type {kind}"), |layout| layout.name.to_owned())
}

pub fn file_type(kind: u32) -> Option<u32> {
    find(kind)?.file_type
}

pub fn bytes(kind: u32, values: u64, container: Container) -> Option<u64> {
    let layout = find(kind).filter(|layout| container.is_gguf() || layout.file_type.is_some())?;
    let block_bytes = if container >= Container::GgjtV3 { layout.block.1 } else { layout.early_bytes? };
    Some(values.div_ceil(layout.block.0).saturating_mul(block_bytes))
}

/// Whether data of this type can be copied from one container to the other as it is.
pub fn same_layout(kind: u32, from: Container, to: Container) -> bool {
    let is_plain = find(kind).is_some_and(|layout| layout.block.0 == 1);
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
