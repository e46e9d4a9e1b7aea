//! Tells large files apart without reading them whole.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::record::digest;

/// A digest of a file that stays quick for a large one: its length and 64 evenly spaced pieces.
pub fn fingerprint(path: &Path) -> io::Result<String> {
    const PIECES: u64 = 64;
    const PIECE_BYTES: u64 = 64 << 10;
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut pieces = vec![length.to_le_bytes().to_vec()];
    for index in 0..PIECES.min(length.div_ceil(PIECE_BYTES)) {
        let spread = length.saturating_sub(PIECE_BYTES) * index / (PIECES - 1);
        file.seek(SeekFrom::Start(spread.max(index * PIECE_BYTES)))?;
        let mut piece = Vec::new();
        file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
        pieces.push(piece);
    }
    Ok(digest(pieces))
}
