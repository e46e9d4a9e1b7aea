//! Reads the text files that users bring.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// More than `most_mib` is refused.
pub fn read_bytes(source: impl Read, most_mib: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take((most_mib << 20) + 1).read_to_end(&mut bytes)? as u64 > most_mib << 20 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {most_mib} MiB")));
    }
    Ok(bytes)
}

/// UTF-8, or UTF-16 by its byte order mark. More than `most_mib` is refused.
/// Other bytes become U+FFFD, since a log may hold half a character from a model.
pub fn read_text(source: impl Read, most_mib: u64) -> io::Result<String> {
    Ok(decode(source, most_mib)?.0)
}

pub fn read_file(path: &Path, most_mib: u64) -> io::Result<String> {
    read_text(File::open(path)?, most_mib)
}

/// As `read_file`, for a file whose every character counts. One in another encoding is refused.
pub fn read_verbatim(path: &Path, most_mib: u64) -> io::Result<String> {
    let (text, has_other_bytes) = decode(File::open(path)?, most_mib)?;
    let refusal = if text.contains('\0') {
        "it is binary, or UTF-16 with no byte order mark".to_owned()
    } else if has_other_bytes {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        format!("line {} is not UTF-8", before.matches('\n').count() + 1)
    } else {
        return Ok(text);
    };
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        format!("{refusal}\nhint: save it as UTF-8; in Excel, as \"CSV UTF-8\""),
    ))
}

/// The text, and whether any bytes were no part of a character.
fn decode(source: impl Read, most_mib: u64) -> io::Result<(String, bool)> {
    let bytes = read_bytes(source, most_mib)?;
    let (text, _, has_other_bytes) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.replace("\r\n", "\n").replace('\r', "\n"), has_other_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_encoding_is_refused_with_its_line_and_a_replacement_character_is_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| std::fs::write(&file, bytes).and_then(|()| read_verbatim(file.path(), 1));
        assert!(read(b"{\r\nGr\xfc\xdfe").unwrap_err().to_string().starts_with("line 2 is not UTF-8"));
        assert_eq!(read("\u{feff}ü\u{fffd}".as_bytes()).unwrap(), "ü\u{fffd}");
        assert_eq!(read(b"\xff\xfe\xfc\x00").unwrap(), "ü");
    }
}
