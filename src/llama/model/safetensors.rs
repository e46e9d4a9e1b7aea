//! Converts a Hugging Face llama model.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::Dtype;
use serde::Deserialize;
use serde_json::Value as Json;

use super::input::Input;
use super::legacy::rename;
use super::metadata::{Dimensions, Metadata, Value};
use super::weights::BLOCK;
use super::{Model, Tensor, WeightType, tokenizer};
use crate::record::Container;
use crate::system::files::read_file;

const NAMES: &[(&str, &str)] = &[
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];
const EMBEDDING: &str = "token_embd.weight";

/// Real ones stay under 40 MB, and under 300,000 tokens.
const MAX_JSON_MIB: u64 = 128;
const MAX_VOCAB: u64 = 1 << 20;

#[derive(Deserialize)]
struct Config {
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
}

/// Where a tensor's rows are.
#[derive(Clone)]
struct Stored {
    file: PathBuf,
    offset: u64,
    dtype: Dtype,
    /// Row length first.
    dims: Vec<u64>,
}

/// Gives the path of one of the model's files, or `None` if it has no such file.
pub type Fetch<'a> = dyn Fn(&str) -> Result<Option<PathBuf>> + 'a;

pub fn convert_safetensors(fetch: &Fetch<'_>, weights: WeightType, to: Container, out: &mut dyn Write) -> Result<()> {
    let need = |file: &str| {
        fetch(file)?.with_context(|| {
            format!("the model has no {file}\nhint: give a llama model in safetensors form, with a tokenizer.json")
        })
    };
    let json = read_json(&need("config.json")?)?;
    ensure!(
        json["model_type"] == "llama",
        "its model_type is {}, and only \"llama\" can be converted",
        json["model_type"]
    );
    ensure!(weights.exists_in(to), "{to} has no {weights}\nhint: pass --type q4_0, f16 or f32");
    let config = Config::deserialize(&json).context("cannot read config.json")?;
    let mut metadata = metadata(&config, &json)?;

    let mut stored = BTreeMap::new();
    match fetch("model.safetensors")? {
        Some(file) => index(&file, &mut stored)?,
        None => {
            let shards = read_json(&need("model.safetensors.index.json")?)?;
            let names: BTreeSet<&str> =
                shards["weight_map"].as_object().into_iter().flatten().filter_map(|(_, name)| name.as_str()).collect();
            ensure!(
                names.iter().all(|name| !name.contains(['/', '\\', '?', '#'])),
                "its index names a file in another folder"
            );
            names.into_iter().try_for_each(|name| index(&need(name)?, &mut stored))?;
        }
    }
    let embedding = stored.get(EMBEDDING).context("it has no model.embed_tokens.weight")?.clone();
    let vocab = embedding
        .dims
        .get(1)
        .copied()
        .filter(|vocab| *vocab <= MAX_VOCAB)
        .context("its embedding has no plausible number of tokens")?;
    // Builds before March 2024 cannot share the embedding with the output.
    stored.entry("output.weight".into()).or_insert(embedding);
    ensure!(
        stored.len() as u64 == 3 + 9 * u64::from(config.num_hidden_layers),
        "{} tensors do not make {} layers",
        stored.len(),
        config.num_hidden_layers
    );
    tokenizer::describe(&read_json(&need("tokenizer.json")?)?, vocab as usize, &mut metadata)?;

    let kind = |dims: &[u64]| if dims.len() == 1 { WeightType::F32 } else { weights };
    let tensors =
        stored.iter().map(|(name, stored)| Tensor::new(name, &stored.dims, kind(&stored.dims) as u32)).collect();
    let head_rows = u64::from(config.hidden_size / config.num_attention_heads);
    Model { metadata, tensors }.write(out, to, &mut |tensor, out| {
        let is_rotated = tensor.name.ends_with("attn_q.weight") || tensor.name.ends_with("attn_k.weight");
        // Hugging Face rotates the two halves of a head against each other, llama.cpp neighbouring rows.
        let source_row = |row: u64| {
            if is_rotated { row - row % head_rows + row % head_rows / 2 + row % 2 * head_rows / 2 } else { row }
        };
        copy_rows(&stored[&tensor.name], source_row, kind(&tensor.dims), to, out)
            .with_context(|| format!("cannot convert {}", tensor.name))
    })
}

fn read_json(path: &Path) -> Result<Json> {
    let text = read_file(path, MAX_JSON_MIB).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", path.display()))
}

fn metadata(config: &Config, json: &Json) -> Result<Metadata> {
    let (width, heads) = (config.hidden_size, config.num_attention_heads);
    let head_size = width.checked_div(heads).filter(|size| {
        *size > 0 && size % 2 == 0 && json["head_dim"].as_u64().is_none_or(|given| given == u64::from(*size))
    });
    ensure!(head_size.is_some(), "its heads are not each an even share of its width, which old builds cannot load");
    let rope = if json["rope_parameters"].is_object() { &json["rope_parameters"] } else { json };
    let is_scaled = !json["rope_scaling"].is_null() || rope["rope_type"].as_str().is_some_and(|kind| kind != "default");
    ensure!(
        !is_scaled,
        "it scales its RoPE, which this converter does not write\nhint: use llama.cpp's convert_hf_to_gguf.py, then convert that file"
    );
    let dimensions =
        Dimensions { width, layers: config.num_hidden_layers, heads, feed_forward: config.intermediate_size };
    let mut metadata = Metadata::llama(dimensions, config.max_position_embeddings, config.rms_norm_eps);
    metadata.set_count("llama.attention.head_count_kv", config.num_key_value_heads.unwrap_or(heads));
    metadata.set("llama.rope.freq_base", Value::float(rope["rope_theta"].as_f64().unwrap_or(10_000.0) as f32));
    for key in ["bos_token_id", "eos_token_id"] {
        if let Some(id) = json[key].as_u64().or(json[key][0].as_u64()) {
            metadata.set_count(&format!("tokenizer.ggml.{key}"), id.try_into()?);
        }
    }
    Ok(metadata)
}

/// Adds the tensors of one file, under their GGUF names.
fn index(file: &Path, stored: &mut BTreeMap<String, Stored>) -> Result<()> {
    let read = || {
        let mut input = Input::open(file)?;
        let length = input.number(8)?;
        let header: safetensors::tensor::Metadata = serde_json::from_slice(&input.bytes(length)?)?;
        let data = input.position;
        input.skip(header.data_len() as u64)?;
        anyhow::Ok((header, data))
    };
    let (header, data) = read().with_context(|| format!("cannot read {} as safetensors", file.display()))?;
    for (name, info) in header.tensors().into_iter().filter(|(name, _)| !name.ends_with("rotary_emb.inv_freq")) {
        let has_plain_shape = (1..=2).contains(&info.shape.len()) && !info.shape.contains(&0);
        let known =
            if has_plain_shape { rename(&name, ["model.layers.", "blk."], NAMES.iter().copied()) } else { None };
        let dims = info.shape.iter().rev().map(|size| *size as u64).collect();
        let tensor =
            Stored { file: file.to_owned(), offset: data + info.data_offsets.0 as u64, dtype: info.dtype, dims };
        stored.insert(known.with_context(|| format!("tensor {name:?} is no part of a plain llama model"))?, tensor);
    }
    Ok(())
}

fn copy_rows(
    stored: &Stored,
    source_row: impl Fn(u64) -> u64,
    kind: WeightType,
    to: Container,
    out: &mut dyn Write,
) -> Result<()> {
    let (size, read): (usize, fn(&[u8]) -> f32) = match stored.dtype {
        Dtype::F32 => (4, |bytes| f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])),
        Dtype::F16 => (2, |bytes| f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()),
        Dtype::BF16 => (2, |bytes| bf16::from_le_bytes([bytes[0], bytes[1]]).to_f32()),
        other => bail!("its values are {other:?}; only F32, F16 and BF16 can be read"),
    };
    let (length, rows) = (stored.dims[0] as usize, stored.dims.get(1).copied().unwrap_or(1));
    ensure!(length as u64 <= MAX_VOCAB, "its rows of {length} values are over the limit of {MAX_VOCAB}");
    ensure!(
        length.is_multiple_of(BLOCK) || [WeightType::F32, WeightType::F16].contains(&kind),
        "its rows of {length} do not make whole blocks\nhint: pass --type f16"
    );
    let mut file = File::open(&stored.file)?;
    let (mut bytes, mut encoded) = (vec![0; length * size], Vec::new());
    for row in 0..rows {
        ensure!(source_row(row) < rows, "its {rows} rows do not make whole heads");
        file.seek(SeekFrom::Start(stored.offset + source_row(row) * bytes.len() as u64))?;
        file.read_exact(&mut bytes)?;
        encoded.clear();
        kind.quantize(&bytes.chunks_exact(size).map(read).collect::<Vec<f32>>(), to, &mut encoded);
        out.write_all(&encoded)?;
    }
    Ok(())
}
