//! ggml's types of weights: their numbers, their blocks, and where a block keeps its scale.

use std::fmt;
use std::ops::Range;

/// One of ggml's types. Two that differ have different numbers.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct GgmlType {
    pub kind: u32,
    pub name: &'static str,
    pub block_values: usize,
    /// From ggjt v3 on.
    pub block_bytes: usize,
    pub(super) coding: Coding,
}

/// How a type's bytes stand for values, as far as is needed to make up valid ones.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Coding {
    Float(Float),
    /// Not weights but indices, such as the experts for each token.
    Integer,
    Quantized(Quantized),
}

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Float {
    E4M3,
    Half,
    Brain,
    Single,
    Double,
}

/// A block of codes, which may be any bytes, and of scales, which may not.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Quantized {
    pub scale: Scale,
    /// The root mean square of random codes under a scale of 1, in tenths.
    pub size_in_tenths: u32,
    /// The bytes that give every part of the block a factor of 1.
    pub parts: &'static [(Range<usize>, u8)],
}

/// Where and how a block holds its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scale {
    /// An f16 at this byte.
    Half(usize),
    /// An f16 at `at`, then an f16 offset. That centres the codes if it is so many halves of the scale.
    HalfAndOffset { at: usize, halves: i8 },
    /// An f16 in the top nibbles of the block's last four 16-bit words.
    TopNibbles,
    /// A power of two in the first byte.
    Exponent,
    /// An 8-bit float in each of the first four bytes.
    FourFloats,
}

const fn plain(kind: u32, name: &'static str, block_bytes: usize, coding: Coding) -> GgmlType {
    GgmlType { kind, name, block_values: 1, block_bytes, coding }
}

const fn blocks(
    kind: u32,
    name: &'static str,
    (block_values, block_bytes): (usize, usize),
    scale: Scale,
    size_in_tenths: u32,
    parts: &'static [(Range<usize>, u8)],
) -> GgmlType {
    let coding = Coding::Quantized(Quantized { scale, size_in_tenths, parts });
    GgmlType { kind, name, block_values, block_bytes, coding }
}

const fn with_offset(at: usize, halves: i8) -> Scale {
    Scale::HalfAndOffset { at, halves }
}

const K_PARTS: &[(Range<usize>, u8)] = &[(4..12, 0x01), (12..16, 0x11)];

pub const F32: &GgmlType = &plain(0, "f32", 4, Coding::Float(Float::Single));
pub const Q4_0: &GgmlType = &blocks(2, "q4_0", (32, 18), Scale::Half(0), 46, &[]);
pub const Q8_0: &GgmlType = &blocks(8, "q8_0", (32, 34), Scale::Half(0), 739, &[]);
pub const Q4_K: &GgmlType = &blocks(12, "q4_k", (256, 144), with_offset(0, 15), 46, K_PARTS);
pub const TQ2_0: &GgmlType = &blocks(35, "tq2_0", (256, 66), Scale::Half(64), 7, &[]);

/// Every type that a file can hold. q8_1 and q8_k are only for activations.
pub const ALL: &[&GgmlType] = &[
    F32,
    &plain(1, "f16", 2, Coding::Float(Float::Half)),
    Q4_0,
    &blocks(3, "q4_1", (32, 20), with_offset(0, -15), 46, &[]),
    &blocks(6, "q5_0", (32, 22), Scale::Half(0), 92, &[]),
    &blocks(7, "q5_1", (32, 24), with_offset(0, -31), 92, &[]),
    Q8_0,
    &blocks(10, "q2_k", (256, 84), with_offset(80, 3), 11, &[(0..16, 0x11)]),
    &blocks(11, "q3_k", (256, 110), Scale::Half(108), 23, &[(96..104, 0x11), (104..108, 0xaa)]),
    Q4_K,
    &blocks(13, "q5_k", (256, 176), with_offset(0, 31), 92, K_PARTS),
    &blocks(14, "q6_k", (256, 210), Scale::Half(208), 185, &[(192..208, 0x01)]),
    &blocks(16, "iq2_xxs", (256, 66), Scale::Half(0), 531, &[]),
    &blocks(17, "iq2_xs", (256, 74), Scale::Half(0), 558, &[]),
    &blocks(18, "iq3_xxs", (256, 98), Scale::Half(0), 1422, &[]),
    &blocks(19, "iq1_s", (256, 50), Scale::Half(0), 72, &[]),
    &blocks(20, "iq4_nl", (32, 18), Scale::Half(0), 671, &[]),
    &blocks(21, "iq3_s", (256, 110), Scale::Half(0), 1400, &[]),
    &blocks(22, "iq2_s", (256, 82), Scale::Half(0), 563, &[]),
    &blocks(23, "iq4_xs", (256, 136), Scale::Half(0), 671, &[(2..4, 0xaa), (4..8, 0x11)]),
    &plain(24, "i8", 1, Coding::Integer),
    &plain(25, "i16", 2, Coding::Integer),
    &plain(26, "i32", 4, Coding::Integer),
    &plain(27, "i64", 8, Coding::Integer),
    &plain(28, "f64", 8, Coding::Float(Float::Double)),
    &blocks(29, "iq1_m", (256, 56), Scale::TopNibbles, 72, &[]),
    &plain(30, "bf16", 2, Coding::Float(Float::Brain)),
    &blocks(34, "tq1_0", (256, 54), Scale::Half(52), 8, &[]),
    TQ2_0,
    &blocks(39, "mxfp4", (32, 17), Scale::Exponent, 59, &[]),
    &blocks(40, "nvfp4", (64, 36), Scale::FourFloats, 59, &[]),
    &blocks(41, "q1_0", (128, 18), Scale::Half(0), 10, &[]),
    &blocks(42, "q2_0", (64, 18), Scale::Half(0), 12, &[]),
    &plain(43, "f8_e4m3", 1, Coding::Float(Float::E4M3)),
];

impl GgmlType {
    pub fn of(kind: u32) -> Option<&'static Self> {
        ALL.iter().copied().find(|known| known.kind == kind)
    }

    /// The types in which llama.cpp can multiply a matrix.
    pub fn for_matrices() -> impl Iterator<Item = &'static Self> {
        ALL.iter().copied().filter(|known| !matches!(known.coding, Coding::Integer | Coding::Float(Float::Double)))
    }
}

impl fmt::Display for GgmlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
