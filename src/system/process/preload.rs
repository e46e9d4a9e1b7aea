//! Has a job load a library of ours.

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;

use super::platform::threads;

/// `linger.c`. It is empty for a system that cannot have it.
pub const LINGER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/linger.so"));
const VARIABLE: &str = "LD_PRELOAD";

/// The file must stay open while `command` runs. It lies in memory, since a path to preload may hold no space.
pub fn preload(library: &[u8], command: &mut Command) -> io::Result<File> {
    let (mut file, path) = threads::memory_file("llamatrack-library")?;
    file.write_all(library)?;
    let own = command.get_envs().find(|(name, _)| *name == VARIABLE).and_then(|(_, paths)| paths).map(Into::into);
    let mut paths = own.or_else(|| std::env::var_os(VARIABLE)).unwrap_or_default();
    if !paths.is_empty() {
        paths.push(":");
    }
    paths.push(path);
    command.env(VARIABLE, paths);
    Ok(file)
}
