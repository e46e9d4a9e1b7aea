//! Tells the files that a listing does not show, where users keep their keys and tokens.

use std::path::{Component, Path};

/// Whether a name along `path` starts with a dot.
pub fn is_hidden(path: &Path) -> bool {
    path.components().any(|part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")))
}
