//! The containers before GGUF: seven numbers, a vocabulary, then tensors until the file ends.

use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::input::{Input, MAX_TENSORS};
use super::metadata::{self as keys, Dimensions, Metadata, Value};
use super::output::{ALIGNMENT, Fill, Output};
use super::signature::signature;
use super::{Model, Tensor, weights};
use crate::record::Container;

/// A tensor's name before GGUF, and in it.
const NAMES: &[(&str, &str)] = &[
    ("tok_embeddings", "token_embd"),
    ("norm", "output_norm"),
    ("output", "output"),
    ("attention_norm", "attn_norm"),
    ("attention.wq", "attn_q"),
    ("attention.wk", "attn_k"),
    ("attention.wv", "attn_v"),
    ("attention.wo", "attn_output"),
    ("ffn_norm", "ffn_norm"),
    ("feed_forward.w1", "ffn_gate"),
    ("feed_forward.w2", "ffn_down"),
    ("feed_forward.w3", "ffn_up"),
];

/// SentencePiece's stand-in for a space. The old containers store a plain one.
const SPACE: &str = "\u{2581}";
/// `<unk>`, `<s>` and `</s>` come first, then a token for each byte.
pub const FIRST_BYTE_TOKEN: usize = 3;

/// The file stores a multiple, from which the loader derives this length.
pub fn feed_forward(width: u32, multiple: u32) -> Option<u32> {
    (u64::from(width) * 8 / 3).checked_next_multiple_of(multiple.into())?.try_into().ok()
}

/// Translates a name through `pairs`, from one prefix for layers to another.
pub fn rename<'a>(
    name: &str,
    layers: [&str; 2],
    mut pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> Option<String> {
    let stem = name.strip_suffix(".weight")?;
    let (prefix, stem) = match stem.strip_prefix(layers[0]).and_then(|rest| rest.split_once('.')) {
        Some((layer, stem)) => (format!("{}{layer}.", layers[1]), stem),
        None => (String::new(), stem),
    };
    pairs.find(|(from, _)| *from == stem).map(|(_, to)| format!("{prefix}{to}.weight"))
}

/// Metadata for a first-generation LLaMA, whose tokens are plain bytes with a score.
pub fn metadata(dimensions: Dimensions, pieces: &[(Vec<u8>, f32)]) -> Metadata {
    let bytes = FIRST_BYTE_TOKEN..FIRST_BYTE_TOKEN + 256;
    let has_space = pieces.iter().skip(bytes.end).any(|(piece, _)| piece == b" ");
    let token = |(id, (piece, _)): (usize, &(Vec<u8>, f32))| match (id, &piece[..]) {
        (0, _) => ("<unk>".to_owned(), keys::UNKNOWN_TOKEN),
        (1, _) => ("<s>".to_owned(), keys::CONTROL_TOKEN),
        (2, _) => ("</s>".to_owned(), keys::CONTROL_TOKEN),
        // With no token for it, each space would become three, and the prompt longer.
        (_, [byte]) if bytes.contains(&id) && (has_space || *byte != b' ') => {
            (format!("<0x{byte:02X}>"), keys::BYTE_TOKEN)
        }
        _ => (String::from_utf8_lossy(piece).replace(' ', SPACE), keys::NORMAL_TOKEN),
    };
    let (tokens, kinds) = pieces
        .iter()
        .enumerate()
        .map(token)
        .map(|(text, kind)| (Value::text(&text), Value::Scalar(keys::I32, kind.into())))
        .unzip();
    let mut metadata = Metadata::llama(dimensions, 2048, 1e-6);
    metadata.set(keys::TOKENIZER, Value::text("llama"));
    metadata.set(keys::TOKENS, Value::Array(keys::STRING, tokens));
    metadata.set(keys::SCORES, Value::Array(keys::F32, pieces.iter().map(|(_, score)| Value::float(*score)).collect()));
    metadata.set(keys::TOKEN_TYPES, Value::Array(keys::I32, kinds));
    metadata
}

pub fn read(input: &mut Input<'_>, container: Container) -> Result<Model> {
    let mut numbers = [0; 7];
    numbers.iter_mut().try_for_each(|number| input.u32().map(|read| *number = read))?;
    let [vocab, width, multiple, heads, layers, _rotary, _file_type] = numbers;
    let feed_forward = feed_forward(width, multiple).context("its header gives no valid feed-forward length")?;
    // A token becomes three values: text, score and type.
    input.expect(u64::from(vocab) * 3)?;
    let mut pieces = Vec::new();
    for id in 0..vocab {
        let length = input.u32()?;
        let piece = input.bytes(length.into())?;
        // Where there are no scores, a token's rank stands in: earlier ones merge first.
        let score = if container == Container::Unversioned { -(id as f32) } else { f32::from_bits(input.u32()?) };
        pieces.push((piece, score));
    }
    let metadata = metadata(Dimensions { width, layers, heads, feed_forward }, &pieces);
    let mut tensors = Vec::new();
    while input.position < input.length {
        ensure!((tensors.len() as u64) < MAX_TENSORS, "it has over {MAX_TENSORS} tensors");
        tensors.push(read_tensor(input, container)?);
    }
    ensure!(
        tensors.len() as u64 >= 3 + 9 * u64::from(layers),
        "it is cut short: {} tensors are too few for {layers} layers",
        tensors.len()
    );
    Ok(Model { metadata, tensors })
}

fn read_tensor(input: &mut Input<'_>, container: Container) -> Result<Tensor> {
    let (rank, name_length, kind) = (input.u32()?, input.u32()?, input.u32()?);
    ensure!((1..=2).contains(&rank) && name_length <= 256, "there is no tensor at byte {}", input.position - 12);
    let dims = (0..rank).map(|_| input.number(4)).collect::<Result<_>>()?;
    let name = crate::record::one_line(&String::from_utf8_lossy(&input.bytes(name_length.into())?));
    if container >= Container::GgjtV1 {
        input.skip(input.position.next_multiple_of(ALIGNMENT) - input.position)?;
    }
    let name = rename(&name, ["layers.", "blk."], NAMES.iter().copied()).unwrap_or(name);
    let tensor = Tensor { name, dims, kind, offset: input.position };
    input.skip(tensor.bytes(container)?)?;
    Ok(tensor)
}

/// The seven numbers of the header, or why the model does not fit them.
fn header(model: &Model) -> Result<[u32; 7]> {
    let metadata = &model.metadata;
    ensure!(metadata.architecture() == "llama", "only llama models exist before GGUF");
    ensure!(
        metadata.text(keys::TOKENIZER).is_some_and(|name| name == "llama"),
        "its tokenizer is not SentencePiece, the only one before GGUF"
    );
    let Dimensions { width, layers, heads, feed_forward: length } = metadata.dimensions()?;
    ensure!(
        metadata.count("attention.head_count_kv").is_none_or(|shared| shared == heads),
        "it has grouped-query attention, which only GGUF can describe"
    );
    let base = metadata.get("llama.rope.freq_base").and_then(Value::as_float);
    ensure!(base.is_none_or(|base| base == 10_000.0), "its RoPE base is not 10000, which only GGUF can describe");
    let multiple = [256, length].into_iter().find(|multiple| feed_forward(width, *multiple) == Some(length));
    let multiple =
        multiple.context("its feed-forward length is under 8/3 of its width, which only GGUF can describe")?;
    let file_type =
        model.main_type().and_then(weights::file_type).context("its weights are of a type that only GGUF has")?;
    let rotary = width.checked_div(heads).context("it has no attention heads")?;
    Ok([metadata.vocab().try_into()?, width, multiple, heads, layers, rotary, file_type])
}

pub fn write(model: &Model, out: &mut Output<'_>, container: Container, fill: &mut Fill<'_>) -> Result<()> {
    let write_numbers = |out: &mut Output<'_>, numbers: &[u32]| {
        numbers.iter().try_for_each(|number| out.write_all(&number.to_le_bytes()))
    };
    out.write_all(signature(container))?;
    write_numbers(out, &header(model)?)?;
    let (scores, kinds) = (model.metadata.items(keys::SCORES), model.metadata.items(keys::TOKEN_TYPES));
    for (id, token) in model.metadata.items(keys::TOKENS).iter().enumerate() {
        let piece = piece(token, kinds.get(id).and_then(Value::bits).map_or(keys::NORMAL_TOKEN, |kind| kind as u32));
        write_numbers(out, &[piece.len().try_into()?])?;
        out.write_all(&piece)?;
        if container != Container::Unversioned {
            write_numbers(out, &[scores.get(id).and_then(Value::as_float).unwrap_or(0.0).to_bits()])?;
        }
    }
    for tensor in &model.tensors {
        let name = rename(&tensor.name, ["blk.", "layers."], NAMES.iter().map(|(old, new)| (*new, *old)));
        let name = name.with_context(|| format!("tensor {} has no place in {container}", tensor.name))?;
        tensor.bytes(container)?;
        write_numbers(out, &[tensor.dims.len() as u32, name.len() as u32, tensor.kind])?;
        write_numbers(out, &tensor.dims.iter().map(|size| u32::try_from(*size)).collect::<Result<Vec<_>, _>>()?)?;
        out.write_all(name.as_bytes())?;
        if container >= Container::GgjtV1 {
            out.align()?;
        }
        fill(tensor, out)?;
    }
    Ok(())
}

/// The bytes that a token stands for.
pub fn piece(token: &Value, kind: u32) -> Vec<u8> {
    let Value::Text(bytes) = token else { return Vec::new() };
    let text = String::from_utf8_lossy(bytes);
    let byte = text.strip_prefix("<0x").and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok());
    match (kind, byte) {
        (keys::CONTROL_TOKEN, _) => Vec::new(),
        (_, Some(byte)) => vec![byte],
        _ => text.replace(SPACE, " ").into_bytes(),
    }
}
