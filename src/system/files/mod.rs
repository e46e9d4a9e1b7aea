//! Reads and identifies the files that users name.

mod fingerprint;
mod page_cache;
mod read;
mod room;

pub use fingerprint::fingerprint;
pub use page_cache::read_afresh;
pub use read::{read_bytes, read_file, read_text, read_verbatim};
pub use room::require_room;
