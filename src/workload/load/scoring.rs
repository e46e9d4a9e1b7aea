//! Requests for embeddings or for a ranking, which are answered in one piece.

use bstr::ByteSlice;
use serde_json::{Value, json};

use super::prompts::Prompt;
use super::reply::Failure;
use crate::settings::Route;

const WORDS_OF_A_QUERY: usize = 8;
/// The fields that hold what is to be embedded or ranked, in each dialect that llama.cpp takes.
pub const TEXT_FIELDS: [&str; 4] = ["input", "content", "documents", "texts"];

/// The user's fields, with our text where they have none.
pub fn body(route: Route, prompt: &Prompt) -> Value {
    let mut body = json!({});
    if route == Route::Rerank {
        body["query"] = Vec::from_iter(prompt.text.split_whitespace().take(WORDS_OF_A_QUERY)).join(" ").into();
    }
    if !TEXT_FIELDS.iter().any(|name| prompt.fields.contains_key(*name)) {
        match route {
            Route::Rerank => body["documents"] = json!([prompt.text]),
            Route::LlamaEmbedding => body["content"] = json!(prompt.text),
            _ => body["input"] = json!(prompt.text),
        }
    }
    body
}

/// Looks only for the result's key, since parsing megabytes of vectors would count as the server's time.
pub fn check(route: Route, answer: &[u8]) -> Result<(), Failure> {
    let (key, result) = if route == Route::Rerank { ("score\"", "score") } else { ("\"embedding\"", "embedding") };
    if answer.contains_str(key) {
        return Ok(());
    }
    Err(Failure::new(format!("the reply holds no {result}: {}", answer.to_str_lossy())))
}
