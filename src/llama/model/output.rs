//! What the writers of all containers share.

use std::io::{self, Write};

use anyhow::Result;

use super::header::Tensor;

/// Tensor data is aligned to this in ggjt, and in GGUF unless the file says otherwise.
pub const ALIGNMENT: u64 = 32;

/// Writes one tensor's data.
pub type Fill<'a> = dyn FnMut(&Tensor, &mut dyn Write) -> Result<()> + 'a;

/// A stream that knows how much has been written.
pub struct Output<'a> {
    inner: &'a mut dyn Write,
    position: u64,
}

impl<'a> Output<'a> {
    pub fn new(inner: &'a mut dyn Write) -> Self {
        Self { inner, position: 0 }
    }

    pub fn align(&mut self) -> io::Result<()> {
        let padding = self.position.next_multiple_of(ALIGNMENT) - self.position;
        self.write_all(&[0; ALIGNMENT as usize][..padding as usize])
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.position += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
