//! Reads and writes a model in whichever container it has.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};

use super::header::Model;
use super::input::Input;
use super::output::{Fill, Output};
use super::{gguf, legacy};
use crate::record::Container;

/// The container that a file's first bytes name, if any.
pub fn container_of(path: &Path) -> Result<Option<Container>> {
    Ok(Input::open(path)?.container())
}

/// The same, for a file that starts with `bytes`.
pub fn container_in(bytes: &[u8]) -> Option<Container> {
    Input::new(bytes.len() as u64, Box::new(std::io::Cursor::new(bytes))).container()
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

    pub(super) fn write(&self, out: &mut dyn Write, container: Container, fill: &mut Fill<'_>) -> Result<()> {
        let mut out = Output::new(out);
        if container.is_gguf() {
            gguf::write(self, &mut out, container, fill)
        } else {
            legacy::write(self, &mut out, container, fill)
        }
    }
}
