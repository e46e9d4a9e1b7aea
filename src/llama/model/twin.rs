//! A twin of a real model: its header, with generated weights.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;

use super::hub::Hub;
use super::hub_file::HubFile;
use super::input::{Input, MAX_TENSORS};
use super::{Model, cut, generated, gguf, save};
use crate::llama::split;
use crate::record::{Container, counted};
use crate::system::process::Cancel;

/// More than most laptops can load.
const LARGE_BYTES: u64 = 16 << 30;

/// The twin that a user asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TwinRequest {
    /// A file, or a name on Hugging Face.
    pub like: PathBuf,
    /// `None` keeps them all.
    pub layers: Option<u32>,
}

/// A twin that is ready to be written.
pub struct Twin<'a> {
    request: &'a TwinRequest,
    model: Model,
    /// Of its weights.
    pub bytes: u64,
}

impl TwinRequest {
    /// Reads the header of each of the model's files, and none of their weights.
    pub fn read(&self, cancel: &Cancel, say: &dyn Fn(&str)) -> Result<Twin<'_>> {
        let name = self.like.display();
        let mut model = self.read_headers(cancel, say).with_context(|| format!("cannot make a twin of {name}"))?;
        if let Some(layers) = self.layers {
            let notes = cut::cut(&mut model, layers).map_err(|error| {
                let hint = if error.to_string().contains("hint:") { "" } else { "\nhint: leave out layers=N" };
                anyhow!("{name} cannot be cut to {}: {error}{hint}", counted(layers as usize, "layer"))
            })?;
            notes.iter().for_each(|note| say(note));
        }
        let bytes = generated::data_bytes(&model).with_context(|| format!("cannot make a twin of {name}"))?;
        Ok(Twin { request: self, model, bytes })
    }

    /// Whether `output` is the model's file, or another of its files if it is split.
    pub fn would_replace_its_model(&self, output: &Path) -> bool {
        let first_file = |path: &Path| {
            let path = dunce::canonicalize(path).ok()?;
            let first = path.to_str().and_then(split::part_of).map(|part| PathBuf::from(part.sibling(1)));
            Some(first.unwrap_or(path))
        };
        first_file(&self.like).is_some_and(|own| Some(own) == first_file(output))
    }

    fn read_headers(&self, cancel: &Cancel, say: &dyn Fn(&str)) -> Result<Model> {
        if self.like.exists() {
            let name = self.like.file_name().unwrap_or_default().to_string_lossy();
            return join(&name, |file| Input::open(&self.like.with_file_name(file)));
        }
        // A mistyped path is not sent to Hugging Face.
        let starts_here = self.like.components().next().is_some_and(|first| Path::new(&first).exists());
        let (Some(file), false) = (self.like.to_str().and_then(HubFile::parse), starts_here) else {
            bail!("there is no such file\nhint: give a GGUF file, or a name such as hf.co/owner/name:Q4_K_M");
        };
        let hub = Hub::new(cancel, say)?;
        let open = |path: &str| {
            let file = hub.open(path).with_context(|| format!("cannot fetch {path}"))?;
            Ok(Input::new(file.length.context("the server did not give the file's length")?, Box::new(file)))
        };
        file.locate(&hub).and_then(|path| join(&path, open)).context("it is no file here")
    }
}

/// The header of the file `name`, or one header for all the files of the split model that it is part of.
fn join<'a>(name: &str, open: impl Fn(&str) -> Result<Input<'a>>) -> Result<Model> {
    let read = |name: &str| {
        let shown = Path::new(name).file_name().unwrap_or_default().display();
        let mut input = open(name)?;
        let Some(container) = input.container().filter(|container| container.is_gguf()) else {
            bail!("{shown} is no GGUF file\nhint: `model convert` makes one from llama.cpp's older files");
        };
        gguf::read_header(&mut input, container).with_context(|| format!("cannot read the header of {shown}"))
    };
    let part = split::part_of(name);
    let mut model = read(&part.as_ref().map_or(name.to_owned(), |part| part.sibling(1)))?;
    let count = model.file_count();
    if count > 1 {
        let part = part.filter(|part| part.count == count).with_context(|| {
            format!("it is one of {count} files, but its name does not end in -00001-of-{count:05}.gguf")
        })?;
        for number in 2..=count {
            model.tensors.extend(read(&part.sibling(number))?.tensors);
            ensure!(model.tensors.len() as u64 <= MAX_TENSORS, "it has over {MAX_TENSORS} tensors");
        }
    }
    let found = model.tensors.iter().map(|tensor| &tensor.name).collect::<HashSet<_>>().len();
    ensure!(found > 0, "it has no tensors\nhint: give a model, not a vocabulary");
    let promised = model.metadata.get("split.tensors.count").and_then(|count| count.bits());
    let promised = promised.unwrap_or(model.tensors.len() as u64);
    ensure!(
        found == model.tensors.len() && found as u64 == promised,
        "it should have {promised} tensors, and has {found}\nhint: its files may be of different models"
    );
    model.metadata.0.retain(|(key, _)| !key.starts_with("split."));
    Ok(model)
}

impl Twin<'_> {
    pub fn save(&self, path: &Path, container: Container, cancel: &Cancel, say: &dyn Fn(&str)) -> Result<()> {
        let is_needlessly_large = self.request.layers.is_none() && self.bytes > LARGE_BYTES;
        let advice = if is_needlessly_large { "; layers=N in --synth makes it smaller" } else { "" };
        say(&format!("writing a twin of {}, of {}{advice}", self.request.like.display(), ByteSize(self.bytes)));
        save(path, self.bytes, cancel, |out| generated::write(&self.model, container, out))
    }
}
