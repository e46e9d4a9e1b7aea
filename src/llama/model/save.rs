//! Writes a model file so that no part of it is left behind.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::system::files::require_room;
use crate::system::process::Cancel;
use crate::system::process::platform::replace_file;

/// A stream that fails once its operation is cancelled.
struct Interruptible<'a> {
    out: &'a mut dyn Write,
    cancel: &'a Cancel,
}

impl Write for Interruptible<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cancel.check().map_err(io::Error::other)?;
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Has `write` fill `path`, if its disk has room for `least_bytes`.
pub fn save(
    path: &Path,
    least_bytes: u64,
    cancel: &Cancel,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let saved = require_room(path, least_bytes)
        .and_then(|()| replace_file(path, |out| write(&mut Interruptible { out, cancel })));
    if saved.is_err() {
        cancel.check()?;
    }
    saved.with_context(|| format!("cannot write {}", path.display()))
}
