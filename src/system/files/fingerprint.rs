//! Tells files apart: by their dates, by samples, or by all of their bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};

use crate::record::digest;
use crate::system::process::Cancel;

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

/// The size and date of a file, which change when it does.
pub fn stamp(path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    let date = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(format!("{} {}", metadata.len(), date.as_nanos()))
}

/// The SHA-256 of all of a file, in hexadecimal digits.
pub fn sha256(path: &Path, cancel: &Cancel) -> anyhow::Result<String> {
    let (mut file, mut hasher, mut piece) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        cancel.check()?;
        match file.read(&mut piece)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&piece[..count]),
        }
    }
}
