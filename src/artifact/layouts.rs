//! Links a finished build again, with its code at other addresses.
//!
//! Where a hot loop falls in a cache line can alone change its speed by several percent, so any edit may.
//! A link takes a moment, where a build takes minutes, so each run can have a layout of its own.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::compiler_line::{is_object, is_source};
use super::site::BuildSite;
use crate::record::clipped;
use crate::system::process::Job;

/// How many layouts there are besides the build's own, which is number 0.
pub const LAYOUTS: u32 = 256;
/// Compilers start a function at a multiple of this. The layouts cover each such place in a page.
const ALIGNMENT: u32 = 16;
/// Beyond this, as with a GPU's kernels, a link for each run would take longer than the run.
const MOST_BYTES: u64 = 64 << 20;
const COMMAND_FILE: &str = "command.json";

/// The folder, beside a build's tree, that holds what its link needs.
pub(super) fn folder(root: &Path) -> PathBuf {
    root.with_file_name("link")
}

/// Whether `word` makes a link slow, or may name a file that will not be kept.
fn rules_out_relinking(word: &OsString) -> bool {
    let text = word.to_string_lossy();
    is_source(word) || text.starts_with('@') || text.starts_with("-flto")
}

/// Keeps the link `command` and its inputs in `folder`, unless it cannot be repeated from there.
pub(super) fn keep_link(command: &[OsString], folder: &Path) -> io::Result<()> {
    empty(folder)?;
    // The system's libraries stay where they are.
    let is_input = |word: &&OsString| is_object(word) && Path::new(word).is_relative();
    let bytes: u64 = command.iter().filter(is_input).flat_map(fs::metadata).map(|file| file.len()).sum();
    if bytes > MOST_BYTES || command.iter().any(rules_out_relinking) {
        return Ok(());
    }
    let mut kept = Vec::new();
    let mut words = command.iter().enumerate();
    while let Some((index, word)) = words.next() {
        if word == "-o" {
            words.next();
        } else if is_input(&word) {
            let name = Path::new(&index.to_string()).with_extension(Path::new(word).extension().unwrap_or_default());
            if !copy_movable(word, &folder.join(&name)) {
                return empty(folder);
            }
            kept.push(name.to_string_lossy().into_owned());
        } else {
            kept.push(word.to_string_lossy().into_owned());
        }
    }
    fs::write(folder.join(COMMAND_FILE), serde_json::to_string(&kept)?)
}

/// A build that is confined may write in the folder, but not remove it.
fn empty(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| fs::remove_file(entry?.path()))
}

/// One loop that is aligned to a cache line gives all the code of its file that alignment, and padding could
/// then move none of it within a line. An edit in that file still would, so the copy asks for less.
fn copy_movable(input: &OsString, copy: &Path) -> bool {
    let mut objcopy = Command::new("objcopy");
    objcopy.arg(format!("--set-section-alignment=.text={ALIGNMENT}")).arg(input).arg(copy);
    objcopy.output().is_ok_and(|ended| ended.status.success())
}

pub(super) fn kept_objects(root: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder(root)).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| is_object(file.as_os_str())).collect()
}

pub(super) fn is_link_kept(root: &Path) -> bool {
    folder(root).join(COMMAND_FILE).exists()
}

impl BuildSite {
    /// Links the program of the build in `root` as `program`, behind padding of a size that `layout` decides.
    pub(super) fn link_layout(&self, root: &Path, layout: u32, program: &Path) -> Result<()> {
        let folder = folder(root);
        let words: Vec<String> = serde_json::from_slice(&fs::read(folder.join(COMMAND_FILE))?)?;
        let mut job = Job::new(words, &folder, self.timeout);
        job.writable.extend(program.parent().map(Path::to_owned));
        let padding = program.with_added_extension("s");
        // Without the note, the program would get a stack that is executable.
        let source = format!(".text\n.space {}\n.section .note.GNU-stack,\"\",%progbits\n", ALIGNMENT * layout);
        fs::write(&padding, source)?;
        let first_input = job.command.iter().position(|word| is_object(word)).unwrap_or(job.command.len());
        job.command.insert(first_input, padding.into());
        job.command.extend(["-o".into(), program.into()]);
        let finished = job.run(&self.supervisor)?;
        ensure!(
            finished.succeeded(),
            "cannot link the build in {} again: {}\nhint: remove it with `cache --clear`",
            root.display(),
            clipped(finished.text().trim(), 200)
        );
        Ok(())
    }
}
