//! Model files in every container, read and written as streams.
//!
//! In memory a model is always in GGUF's terms; the older containers translate.

mod convert;
mod gguf;
pub mod hub;
mod input;
mod legacy;
mod metadata;
mod safetensors;
mod shape;
mod synth;
mod tokenizer;
mod weights;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use self::safetensors::convert_safetensors;
pub use convert::convert;
use input::Input;
use metadata::Metadata;
pub use shape::Shape;
pub use synth::synthesize;
pub use weights::WeightType;

use crate::record::Container;

/// Tensor data is aligned to this in ggjt, and in GGUF unless the file says otherwise.
const ALIGNMENT: u64 = 32;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub metadata: Metadata,
    pub tensors: Vec<Tensor>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    /// Row length first.
    pub dims: Vec<u64>,
    /// ggml's number for the type.
    pub kind: u32,
    /// Where the data starts in the file that it was read from.
    pub offset: u64,
}

impl Tensor {
    pub fn new(name: impl Into<String>, dims: &[u64], kind: WeightType) -> Self {
        Self { name: name.into(), dims: dims.to_vec(), kind: kind as u32, offset: 0 }
    }

    pub fn values(&self) -> u64 {
        self.dims.iter().fold(1, |product, size| product.saturating_mul(*size))
    }

    fn bytes(&self, container: Container) -> Result<u64> {
        weights::bytes(self.kind, self.values(), container).with_context(|| {
            format!(
                "tensor {} is {}, which llamatrack does not know in {container}",
                self.name,
                weights::name(self.kind)
            )
        })
    }
}

/// Writes one tensor's data.
type Fill<'a> = dyn FnMut(&Tensor, &mut dyn Write) -> Result<()> + 'a;

/// The container that a file's first bytes name, if any.
pub fn container_of(path: &Path) -> Result<Option<Container>> {
    Ok(Input::open(path)?.container())
}

impl Model {
    /// Reads all but the tensors' data.
    pub fn read(path: &Path) -> Result<(Container, Self)> {
        let mut input = Input::open(path)?;
        let Some(container) = input.container() else {
            bail!(
                "{} is no llama.cpp model: it starts with no known magic and version\nhint: give a ggml, ggmf, ggjt or GGUF file",
                path.display()
            );
        };
        let model =
            if container.is_gguf() { gguf::read(&mut input, container) } else { legacy::read(&mut input, container) };
        let model = model.map_err(|error| {
            anyhow::anyhow!(
                "cannot read {} as {container}: {error:#}\nhint: if it is damaged, download or convert it again",
                path.display()
            )
        })?;
        Ok((container, model))
    }

    fn write(&self, out: &mut dyn Write, container: Container, fill: &mut Fill<'_>) -> Result<()> {
        let mut out = Output { inner: out, position: 0 };
        if container.is_gguf() {
            gguf::write(self, &mut out, container, fill)
        } else {
            legacy::write(self, &mut out, container, fill)
        }
    }

    /// The type that holds most of the weights.
    pub fn main_type(&self) -> Option<u32> {
        let kinds: std::collections::BTreeSet<u32> = self.tensors.iter().map(|tensor| tensor.kind).collect();
        let share =
            |kind: &u32| self.tensors.iter().filter(|t| t.kind == *kind).map(|t| u128::from(t.values())).sum::<u128>();
        kinds.into_iter().take(64).max_by_key(share)
    }

    pub fn type_name(&self) -> Option<String> {
        self.main_type().map(weights::name)
    }
}

/// A stream that knows how much has been written.
struct Output<'a> {
    inner: &'a mut dyn Write,
    position: u64,
}

impl Output<'_> {
    fn align(&mut self) -> io::Result<()> {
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

/// What each container starts with: a magic and, but for the first, a version.
const SIGNATURES: &[(Container, &[u8])] = &[
    (Container::Unversioned, b"lmgg"),
    (Container::Ggmf, b"fmgg\x01\0\0\0"),
    (Container::GgjtV1, b"tjgg\x01\0\0\0"),
    (Container::GgjtV2, b"tjgg\x02\0\0\0"),
    (Container::GgjtV3, b"tjgg\x03\0\0\0"),
    (Container::GgufV1, b"GGUF\x01\0\0\0"),
    (Container::GgufV2, b"GGUF\x02\0\0\0"),
    (Container::GgufV3, b"GGUF\x03\0\0\0"),
];

fn signature(container: Container) -> &'static [u8] {
    SIGNATURES.iter().find(|(known, _)| *known == container).map_or(&[], |(_, bytes)| bytes)
}
