//! Knows this process's secrets by their values, and takes them out of text that is about to be written.
//!
//! They are learned from the environment, the command line, the settings and every setup, stored ones too.
//! Each is replaced by a mask with a short digest, so that text with another key is still other text.

mod known;
mod names;
mod shapes;
mod written;

use std::borrow::Cow;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::Value;

use super::setup::SetupValues;
use known::Secrets;
pub use known::without_digests;

static KNOWN: LazyLock<RwLock<Secrets>> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    secrets.learn_words(&Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned())));
    RwLock::new(secrets)
});

fn known() -> RwLockReadGuard<'static, Secrets> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

fn learner() -> RwLockWriteGuard<'static, Secrets> {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner)
}

/// Learns a value that is known to be a secret.
pub fn learn_value(value: &str) {
    learner().learn_value(value);
}

pub fn learn_variable(name: &str, value: &str) {
    learner().learn_variable(name, value);
}

/// Learns from a command's words, each of which may be a whole command line.
pub fn learn_words(words: &[String]) {
    learner().learn_words(words);
}

/// `text` with a mask for each secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    known().hide(text)
}

/// As `hide`, for each string in JSON text. Its figures and its structure stay as they are.
pub fn hide_in_json(json: &str) -> Cow<'_, str> {
    known().hide_in_json(json)
}

/// Whether a variable, or an axis of a matrix, holds a secret in any part of its value.
pub fn is_in_variable(name: &str, value: &str) -> bool {
    known().hide_variable(name, value) != value
}

/// Learns the secrets in a setup, and masks them. A setup is then the same whether it is new, has been
/// stored, or comes from a folder that was written before secrets were removed.
pub(super) fn taken_from(values: SetupValues) -> SetupValues {
    let (mut secrets, mut setup) = (learner(), serde_json::json!(values));
    each_part(&mut setup, &mut |part| match part {
        Part::Variable(name, value) => secrets.learn_variable(name, value),
        Part::Word { before, word } => secrets.learn_words(&[before.to_owned(), word.clone()]),
        Part::Text(text) => secrets.learn_text(text),
    });
    // Only a string with a fixed meaning could fail to be read back, and then it is no secret.
    if hide_parts(&secrets, &mut setup) { serde_json::from_value(setup).unwrap_or(values) } else { values }
}

/// A journal's line that was written with its secrets, as it would be written now.
pub fn hide_in_old_line(line: &str) -> String {
    let Ok(mut json) = serde_json::from_str::<Value>(line) else { return hide(line).into_owned() };
    let mut setups = json.as_object_mut().into_iter().flatten().filter_map(|(_, fields)| fields.get_mut("setup"));
    let had_any = setups.next().is_some_and(|setup| hide_parts(&known(), setup));
    hide_in_json(&if had_any { json.to_string() } else { line.to_owned() }).into_owned()
}

/// Masks the secrets in a setup, and says whether there were any.
fn hide_parts(secrets: &Secrets, setup: &mut Value) -> bool {
    let mut had_any = false;
    each_part(setup, &mut |part| {
        let (hidden, text) = match part {
            Part::Variable(name, value) => (secrets.hide_variable(name, value), value),
            Part::Word { before, word } => (secrets.hide_word(before, word), word),
            Part::Text(text) => (secrets.hide(text).into_owned(), text),
        };
        had_any |= hidden != *text;
        *text = hidden;
    });
    had_any
}

/// A string in a setup, with what says whether it is a secret.
enum Part<'a> {
    Variable(&'a str, &'a mut String),
    Word { before: &'a str, word: &'a mut String },
    Text(&'a mut String),
}

fn each_part(value: &mut Value, visit: &mut dyn FnMut(Part<'_>)) {
    match value {
        Value::String(text) => visit(Part::Text(text)),
        Value::Array(items) => {
            let mut before = String::new();
            for item in items {
                match item {
                    Value::String(word) => {
                        let before = std::mem::replace(&mut before, word.clone());
                        visit(Part::Word { before: &before, word });
                    }
                    other => each_part(other, visit),
                }
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::Object(variables) if key == "variables" => {
                        for (name, value) in variables {
                            if let Value::String(value) = value {
                                visit(Part::Variable(name, value));
                            }
                        }
                    }
                    other => each_part(other, visit),
                }
            }
        }
        _ => {}
    }
}
