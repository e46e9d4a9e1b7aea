//! `llamatrack model`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{DONE, Output};
use crate::llama::model::{self, Model, Shape};
use crate::process::platform::replace_file;
use crate::record::{Container, one_line};
use crate::report::columns;

/// Make and read model files
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Write a synthetic llama model, which recites the alphabet
    #[command(
        after_help = "Example:\n  llamatrack model synth --format ggjt-v3 --synth width=512,type=f16 --output test.bin"
    )]
    Synth {
        /// The shape: tiny, deep, wide, small, 1b, 7b, or any of width=N,layers=N,vocab=N,type=T
        #[arg(long, value_name = "SHAPE", default_value = "deep")]
        synth: Shape,
        #[command(flatten)]
        destination: Destination,
    },
    /// Show a model's container and shape
    Inspect {
        file: PathBuf,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args, Debug)]
pub struct Destination {
    /// The container to write
    #[arg(long, value_name = "FORMAT", default_value = "gguf", ignore_case = true)]
    format: Container,
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Destination {
    fn write(&self, write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>) -> Result<u8> {
        replace_file(&self.output, write)
            .with_context(|| format!("cannot write {} as {}", self.output.display(), self.format))?;
        inspect(&self.output)?.show(self.json)
    }
}

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Synth { synth, destination } => {
            destination.write(|out| model::synthesize(synth, destination.format, out))
        }
        Command::Inspect { file, json } => inspect(&file)?.show(json),
    }
}

fn inspect(path: &Path) -> Result<Output> {
    let (container, model) = Model::read(path)?;
    let (metadata, bytes) = (&model.metadata, path.metadata()?.len());
    let json = json!({
        "file": path.to_string_lossy(),
        "format": Container::family(Some(container)),
        "container": container,
        "architecture": metadata.architecture(),
        "width": metadata.count("embedding_length"),
        "layers": metadata.count("block_count"),
        "heads": metadata.count("attention.head_count"),
        "feed_forward": metadata.count("feed_forward_length"),
        "vocab": metadata.vocab(),
        "type": model.type_name(),
        "tensors": model.tensors.len(),
        "parameters": model.tensors.iter().fold(0u64, |sum, tensor| sum.saturating_add(tensor.values())),
        "bytes": bytes,
    });
    let line = |(key, value): (&String, &Value)| match value {
        _ if key == "bytes" => vec!["size".into(), ByteSize(bytes).to_string()],
        Value::String(text) => vec![key.clone(), one_line(text)],
        other => vec![key.clone(), other.to_string()],
    };
    let lines = json.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()).map(line);
    Ok(Output { text: columns(lines, &[]), json, code: DONE })
}
