//! GGUF headers, written and read without the code that is being tested.

use std::collections::BTreeMap;

pub const F32: u32 = 0;
pub const Q4_K: u32 = 12;
pub const Q6_K: u32 = 14;

/// A tensor's dimensions and type.
pub type Tensor = (Vec<u64>, u32);

/// A header. Each value is its type and then its bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    pub keys: BTreeMap<String, Vec<u8>>,
    pub tensors: BTreeMap<String, Tensor>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

pub fn count(count: u32) -> Vec<u8> {
    [4u32.to_le_bytes(), count.to_le_bytes()].concat()
}

pub fn text(text: &str) -> Vec<u8> {
    [&8u32.to_le_bytes(), &string(text)[..]].concat()
}

pub fn texts(items: impl ExactSizeIterator<Item = String>) -> Vec<u8> {
    let mut bytes = [&9u32.to_le_bytes()[..], &8u32.to_le_bytes(), &(items.len() as u64).to_le_bytes()].concat();
    items.for_each(|item| bytes.extend(string(&item)));
    bytes
}

/// What is left of a file that is being read.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    fn number(&mut self, width: usize) -> u64 {
        self.0.split_off(..width).unwrap().iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    fn string(&mut self) -> String {
        let length = self.number(8) as usize;
        String::from_utf8_lossy(self.0.split_off(..length).unwrap()).into_owned()
    }

    fn skip_value(&mut self, kind: u64) {
        match kind {
            8 => _ = self.string(),
            9 => {
                let kind = self.number(4);
                (0..self.number(8)).for_each(|_| self.skip_value(kind));
            }
            _ => _ = self.number([1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8][kind as usize]),
        }
    }
}

impl Header {
    pub fn set(&mut self, key: &str, value: Vec<u8>) {
        self.keys.insert(key.into(), value);
    }

    pub fn add(&mut self, name: &str, dims: &[u64], kind: u32) {
        self.tensors.insert(name.into(), (dims.to_vec(), kind));
    }

    /// The header's bytes, and the length that its file would have with the weights.
    pub fn write(&self) -> (Vec<u8>, u64) {
        let mut bytes = b"GGUF\x03\0\0\0".to_vec();
        bytes.extend([self.tensors.len(), self.keys.len()].iter().flat_map(|count| (*count as u64).to_le_bytes()));
        for (key, value) in &self.keys {
            bytes.extend(string(key));
            bytes.extend_from_slice(value);
        }
        let mut offset = 0u64;
        for (name, (dims, kind)) in &self.tensors {
            bytes.extend(string(name));
            bytes.extend((dims.len() as u32).to_le_bytes());
            bytes.extend(dims.iter().flat_map(|size| size.to_le_bytes()));
            bytes.extend(kind.to_le_bytes());
            bytes.extend(offset.to_le_bytes());
            let bytes_of_256 = match *kind {
                Q4_K => 144,
                Q6_K => 210,
                _ => 1024,
            };
            offset += (dims.iter().product::<u64>() * bytes_of_256 / 256).next_multiple_of(32);
        }
        let length = bytes.len().next_multiple_of(32) as u64 + offset;
        (bytes, length)
    }

    /// The header, and where in the file each tensor's data starts.
    pub fn read(file: &[u8]) -> (Self, BTreeMap<String, usize>) {
        let mut rest = Rest(file.strip_prefix(b"GGUF\x03\0\0\0").unwrap());
        let (mut header, mut starts) = (Self::default(), BTreeMap::new());
        let (tensors, keys) = (rest.number(8), rest.number(8));
        for _ in 0..keys {
            let (key, before) = (rest.string(), rest.0);
            let kind = rest.number(4);
            rest.skip_value(kind);
            header.set(&key, before[..before.len() - rest.0.len()].to_vec());
        }
        for _ in 0..tensors {
            let name = rest.string();
            let dims: Vec<u64> = (0..rest.number(4)).map(|_| rest.number(8)).collect();
            header.add(&name, &dims, rest.number(4) as u32);
            starts.insert(name, rest.number(8) as usize);
        }
        let data = (file.len() - rest.0.len()).next_multiple_of(32);
        starts.values_mut().for_each(|start| *start += data);
        (header, starts)
    }

    /// The headers of the files that `llama-gguf-split` would make of it.
    pub fn split(&self, files: usize) -> Vec<Self> {
        let mut parts = vec![Self::default(); files];
        parts[0].keys = self.keys.clone();
        for (index, (name, (dims, kind))) in self.tensors.iter().enumerate() {
            parts[index * files / self.tensors.len()].add(name, dims, *kind);
        }
        for (number, part) in parts.iter_mut().enumerate() {
            part.set("split.no", count(number as u32));
            part.set("split.count", count(files as u32));
            part.set("split.tensors.count", count(self.tensors.len() as u32));
        }
        parts
    }
}

/// A mixture of experts in an architecture that nobody has, with three dense layers first.
pub fn mixture(width: u64, layers: u32, experts: u64, vocab: usize) -> Header {
    let mut header = Header::default();
    header.set("general.architecture", text("novel"));
    header.set("general.name", text("Novel"));
    header.set("novel.block_count", count(layers));
    header.set("novel.leading_dense_block_count", count(3));
    header.set("novel.expert_count", count(experts as u32));
    header.set("tokenizer.ggml.tokens", texts((0..vocab).map(|id| format!("token{id}"))));
    header.set("tokenizer.ggml.merges", texts((0..2 * vocab).map(|id| format!("token {id}"))));
    header.add("token_embd.weight", &[width, vocab as u64], Q4_K);
    header.add("output_norm.weight", &[width], F32);
    for layer in 0..layers {
        header.add(&format!("blk.{layer}.attn_qkv.weight"), &[width, 3 * width], Q6_K);
        if layer < 3 {
            header.add(&format!("blk.{layer}.ffn_up.weight"), &[width, 4 * width], Q4_K);
        } else {
            header.add(&format!("blk.{layer}.ffn_up_exps.weight"), &[width, width, experts], Q4_K);
        }
    }
    header
}
