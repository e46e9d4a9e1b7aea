//! Reads the lines in which llama.cpp lists its buffers, as it has since b1843.

use crate::record::number;

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contents {
    Weights,
    KvCache,
    Compute,
}

/// One line such as `load_tensors: CUDA0 model buffer size = 4403.49 MiB`.
#[derive(Debug, PartialEq)]
pub struct Buffer<'a> {
    /// Its device's name, which may have spaces.
    pub place: &'a str,
    pub contents: Contents,
    pub mib: f64,
}

pub fn listed_in(log: &str) -> impl Iterator<Item = Buffer<'_>> {
    log.lines().filter_map(Buffer::on)
}

impl<'a> Buffer<'a> {
    pub fn on(line: &'a str) -> Option<Self> {
        let lowercase = line.to_ascii_lowercase();
        let (start, size) = lowercase.split_once(" buffer size =")?;
        let (function, name) = start.rsplit_once(": ")?;
        let (place, contents) = if function.ends_with("load_tensors") {
            (name.trim_end_matches(" model"), Contents::Weights)
        } else if let Some(place) = name.strip_suffix(" kv") {
            (place, Contents::KvCache)
        } else {
            (name.strip_suffix(" compute")?, Contents::Compute)
        };
        let place = line[start.len() - name.len()..][..place.len()].trim();
        Some(Self { place, contents, mib: number::with_decimals(size.split_whitespace().next()?)? })
    }
}
