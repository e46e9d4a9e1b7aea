//! Turns a Hugging Face `tokenizer.json` into GGUF's keys.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use super::metadata::{self as keys, Metadata, Value};

/// What the pre-tokenizer's JSON contains, and llama.cpp's name for it. The first that fits wins.
const PRE_TOKENIZERS: &[(&str, &str)] = &[(r#""individual_digits":true"#, "smollm"), (r"\\p{N}{1,3}", "llama-bpe")];

pub fn describe(tokenizer: &Json, vocab: usize, metadata: &mut Metadata) -> Result<()> {
    let model = &tokenizer["model"];
    ensure!(model["type"] == "BPE", "its tokenizer is of type {}, and only BPE can be converted", model["type"]);
    let is_sentencepiece = model["byte_fallback"] == true;
    // The embedding may have more rows than there are tokens.
    let mut tokens: Vec<(String, u32)> = (0..vocab).map(|id| (format!("[PAD{id}]"), keys::CONTROL_TOKEN)).collect();
    let own = model["vocab"].as_object().context("tokenizer.json has no vocabulary")?.iter().map(|(text, id)| {
        let is_byte = is_sentencepiece && text.len() == 6 && text.starts_with("<0x");
        (text.as_str(), id, if is_byte { keys::BYTE_TOKEN } else { keys::NORMAL_TOKEN })
    });
    let added = tokenizer["added_tokens"].as_array().into_iter().flatten().map(|token| {
        let kind = match token["special"] == true {
            _ if token["content"] == model["unk_token"] => keys::UNKNOWN_TOKEN,
            true => keys::CONTROL_TOKEN,
            false => keys::USER_TOKEN,
        };
        (token["content"].as_str().unwrap_or_default(), &token["id"], kind)
    });
    for (text, id, kind) in own.chain(added) {
        let Some(slot) = id.as_u64().and_then(|id| tokens.get_mut(id as usize)) else {
            bail!("token {text:?} has id {id}, beyond the model's {vocab} rows")
        };
        *slot = (text.to_owned(), kind);
    }
    // Older files write a merge as "a b", newer ones as ["a", "b"].
    let merge = |merge: &Json| {
        merge.as_str().map(String::from).or_else(|| Some(format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)))
    };
    let merges: Vec<String> = model["merges"].as_array().into_iter().flatten().filter_map(merge).collect();

    metadata.set(keys::TOKENIZER, Value::text(if is_sentencepiece { "llama" } else { "gpt2" }));
    metadata.set(keys::TOKENS, Value::Array(keys::STRING, tokens.iter().map(|(text, _)| Value::text(text)).collect()));
    metadata.set(
        keys::TOKEN_TYPES,
        Value::Array(keys::I32, tokens.iter().map(|(_, kind)| Value::Scalar(keys::I32, (*kind).into())).collect()),
    );
    if is_sentencepiece {
        // llama.cpp merges the pair with the highest score, so a token's score is its first merge's rank, negated.
        let ranks: HashMap<String, usize> =
            merges.iter().enumerate().rev().map(|(rank, merge)| (merge.replacen(' ', "", 1), rank)).collect();
        let score =
            |(text, _): &(String, u32)| Value::float(-(ranks.get(text).copied().unwrap_or(merges.len()) as f32));
        metadata.set(keys::SCORES, Value::Array(keys::F32, tokens.iter().map(score).collect()));
    } else {
        metadata.set(
            "tokenizer.ggml.merges",
            Value::Array(keys::STRING, merges.iter().map(|merge| Value::text(merge)).collect()),
        );
        let pre_tokenizer = tokenizer["pre_tokenizer"].to_string();
        if let Some((_, name)) = PRE_TOKENIZERS.iter().find(|(sign, _)| pre_tokenizer.contains(sign)) {
            metadata.set("tokenizer.ggml.pre", Value::text(name));
        }
    }
    let adds_first_token = tokenizer["post_processor"].to_string().contains(r#""single":[{"SpecialToken""#);
    metadata.set("tokenizer.ggml.add_bos_token", Value::Scalar(keys::BOOL, adds_first_token.into()));
    Ok(())
}
