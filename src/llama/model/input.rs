//! Reads a header without trusting any length in it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::signature::SIGNATURES;
use crate::record::Container;

/// The largest vocabularies take about 15 MB and 1.5 million values.
const MAX_HEADER_BYTES: u64 = 128 << 20;
const MAX_ITEMS: u64 = 4 << 20;
/// The largest models have a few thousand.
pub const MAX_TENSORS: u64 = 1 << 16;

/// A file here or on a server.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

/// A model file that is being read.
pub struct Input<'a> {
    file: BufReader<Box<dyn Source + 'a>>,
    pub position: u64,
    pub length: u64,
    bytes_read: u64,
    items: u64,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let hint = || format!("cannot read the model {}", path.display());
        let metadata = std::fs::metadata(path).with_context(hint)?;
        ensure!(metadata.is_file(), "{} is not a file\nhint: give a model file", path.display());
        Ok(Self::new(metadata.len(), Box::new(File::open(path).with_context(hint)?)))
    }

    pub fn new(length: u64, source: Box<dyn Source + 'a>) -> Self {
        Self { file: BufReader::new(source), position: 0, length, bytes_read: 0, items: 0 }
    }

    /// Reads past the signature, if there is one.
    pub fn container(&mut self) -> Option<Container> {
        let start = self.file.fill_buf().ok()?;
        let (container, signature) = SIGNATURES.iter().find(|(_, signature)| start.starts_with(signature))?;
        self.skip(signature.len() as u64).ok().map(|()| *container)
    }

    fn advance(&mut self, count: u64) -> Result<()> {
        ensure!(
            count <= self.length - self.position,
            "it is cut short: {count} bytes are due at byte {}, and it has {} in all",
            self.position,
            self.length
        );
        self.position += count;
        Ok(())
    }

    pub fn skip(&mut self, count: u64) -> Result<()> {
        self.advance(count)?;
        Ok(self.file.seek_relative(count.try_into()?)?)
    }

    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        self.advance(count)?;
        self.bytes_read += count;
        ensure!(self.bytes_read <= MAX_HEADER_BYTES, "its header is over the limit of {} MiB", MAX_HEADER_BYTES >> 20);
        let mut bytes = vec![0; count as usize];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// A little-endian number of `width` bytes, 8 at most.
    pub fn number(&mut self, width: usize) -> Result<u64> {
        self.advance(width as u64)?;
        let mut bytes = [0; 8];
        self.file.read_exact(&mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    /// Checks that `count` more items can be in the file and within our limit.
    pub fn expect(&mut self, count: u64) -> Result<u64> {
        ensure!(
            count <= self.length - self.position,
            "it is cut short: it promises {count} values at byte {}",
            self.position
        );
        self.items += count;
        ensure!(self.items <= MAX_ITEMS, "its header is over the limit of {MAX_ITEMS} values");
        Ok(count)
    }
}
