//! Reads the text files that users bring.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// UTF-8, or UTF-16 by its byte order mark. More than `most_mib` is refused.
pub fn read_text(source: impl Read, most_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take((most_mib << 20) + 1).read_to_end(&mut bytes)? as u64 > most_mib << 20 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {most_mib} MiB")));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn read_file(path: &Path, most_mib: u64) -> io::Result<String> {
    read_text(File::open(path)?, most_mib)
}
