//! Short names for content.

use sha2::{Digest, Sha256};

/// A 128-bit digest in hex. Each part's length is hashed too, so parts cannot run together.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..16])
}
