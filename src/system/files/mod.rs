//! Reads and identifies the files that users name.

mod fingerprint;
mod hidden;
mod page_cache;
mod read;
mod room;

pub use fingerprint::{fingerprint, sha256, stamp};
pub use hidden::is_hidden;
pub use page_cache::read_afresh;
pub use read::{read_bytes, read_file, read_text, read_verbatim};
pub use room::require_room;
