//! `llamatrack model`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::builder::PossibleValue;
use serde_json::{Value, json};

use super::call::Call;
use super::exit::DONE;
use super::interrupt::{self, CANCEL};
use super::output::Output;
use super::progress::complain;
use crate::artifact::ModelSupply;
use crate::llama::model::{self, Model, Shape, Synth, TwinRequest, WeightType, hub};
use crate::record::{Container, one_line, quoted};
use crate::report::columns;
use crate::settings::{CacheOptions, UsageError};

/// Make and read model files
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Write a synthetic llama model, or a twin of any model
    #[command(
        after_help = "Examples:\n  llamatrack model synth --format ggjt-v3 --synth width=512,type=f16 --output test.bin\n  llamatrack model synth --like unsloth/Qwen3-30B-A3B-GGUF:Q4_K_M --synth layers=2 --output twin.gguf"
    )]
    Synth {
        /// The shape: tiny, deep, wide, quick, moe, small, 1b, 7b, or any of
        /// width=N,layers=N,vocab=N,type=T,kv-heads=N,experts=N,experts-used=N [default: quick]
        #[arg(long, value_name = "SHAPE")]
        synth: Option<String>,
        /// Copy all but the weights of this GGUF file, or of owner/name:QUANT on Hugging Face; --synth layers=N cuts it
        #[arg(long, value_name = "FILE|NAME")]
        like: Option<PathBuf>,
        #[command(flatten)]
        destination: Destination,
    },
    /// Rewrite a llama model for another container, or turn a Hugging Face one into GGUF
    #[command(
        after_help = "Examples:\n  llamatrack model convert llama-7b.gguf --format ggjt-v3 --output llama-7b.bin\n  llamatrack model convert HuggingFaceTB/SmolLM2-135M-Instruct --output smol.gguf"
    )]
    #[command(mut_arg("cache_limit", |flag| flag.hide(true)))]
    Convert {
        /// A model file, a folder of safetensors, or a Hugging Face name
        source: PathBuf,
        /// The type for safetensors weights [default: q8_0]
        #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
        weights: Option<WeightType>,
        #[command(flatten)]
        destination: Destination,
        /// Takes `cache-dir` from this file [default: llamatrack.toml, if it is here]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        cache: CacheOptions,
    },
    /// Show a model's container and shape
    Inspect {
        /// A model file, of any container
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
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Destination {
    fn write(&self, least_bytes: u64, write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>) -> Result<u8> {
        model::save(&self.output, least_bytes, &CANCEL, write)?;
        self.show()
    }

    fn show(&self) -> Result<u8> {
        inspect(&self.output)?.show(self.json)
    }
}

pub fn run(command: Command, call: impl FnOnce() -> Result<Call>) -> Result<u8> {
    interrupt::install()?;
    match command {
        Command::Synth { synth, like, destination } => synthesize(&synth.unwrap_or_default(), like, &destination),
        Command::Convert { source, weights, destination, .. } => convert(&source, weights, &destination, call),
        Command::Inspect { file, json } => inspect(&file)?.show(json),
    }
}

fn synthesize(settings: &str, like: Option<PathBuf>, destination: &Destination) -> Result<u8> {
    let wanted = match like {
        Some(like) => TwinRequest { like, layers: None }.with(settings).map(Synth::Twin),
        None if settings.is_empty() => Ok(Synth::Llama(Shape::QUICK)),
        None => settings.parse(),
    };
    let format = destination.format;
    match wanted.map_err(|why| UsageError(format!("invalid value '{}' for --synth: {why}", one_line(settings))))? {
        Synth::Llama(shape) => destination
            .write(model::synthetic_bytes(shape), |out| model::synthesize(shape.in_container(format), format, out)),
        Synth::Twin(request) => {
            if !format.is_gguf() {
                bail!(UsageError("a twin is a GGUF file\nhint: leave out --format, then try `model convert`".into()));
            }
            if request.would_replace_its_model(&destination.output) {
                bail!(UsageError("the twin would replace its model\nhint: give another --output".into()));
            }
            request.read(&CANCEL, &complain)?.save(&destination.output, format, &CANCEL, &complain)?;
            destination.show()
        }
    }
}

fn convert(
    source: &Path,
    weights: Option<WeightType>,
    destination: &Destination,
    call: impl FnOnce() -> Result<Call>,
) -> Result<u8> {
    let kind = weights.unwrap_or(WeightType::Q8_0);
    let is_safetensors = source.extension().is_some_and(|extension| extension == "safetensors");
    if let Some(folder) = if is_safetensors { source.parent() } else { Some(source).filter(|source| source.is_dir()) } {
        let fetch = |file: &str| Ok(Some(folder.join(file)).filter(|path| path.is_file()));
        return destination.write(0, |out| model::convert_safetensors(&fetch, kind, destination.format, out));
    }
    if let Some(name) = source.to_str().filter(|name| !source.exists() && hub::is_name(name)) {
        let cache: CacheOptions = call()?.arguments()?;
        let supply = ModelSupply::new(cache.dir()?, false, &CANCEL, &complain);
        supply.convert(name, kind, destination.format, &destination.output)?;
        return destination.show();
    }
    if weights.is_some() {
        bail!(UsageError("--type is for safetensors; a model file keeps the weights that it has".into()));
    }
    destination
        .write(source.metadata().map_or(0, |file| file.len()), |out| model::convert(source, destination.format, out))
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
        "kv_heads": metadata.count("attention.head_count_kv"),
        "experts": metadata.count("expert_count"),
        "experts_used": metadata.count("expert_used_count"),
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
    let advice = format!("to measure with it, give `--model {}`", quoted([path.to_string_lossy()]));
    Ok(Output::new(columns(lines, &[]), json, DONE).ending_with("", &advice))
}

impl clap::ValueEnum for Container {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Unversioned,
            Self::Ggmf,
            Self::GgjtV1,
            Self::GgjtV2,
            Self::GgjtV3,
            Self::GgufV1,
            Self::GgufV2,
            Self::GgufV3,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::GgufV3 => PossibleValue::new("gguf").alias("gguf-v3").help("GGUF version 3"),
            _ => PossibleValue::new(self.to_string()),
        })
    }
}
