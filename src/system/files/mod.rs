//! Reads and identifies the files that users name.

mod fingerprint;
mod read;
mod room;

pub use fingerprint::fingerprint;
pub use read::{read_bytes, read_file, read_text, read_verbatim};
pub use room::require_room;
