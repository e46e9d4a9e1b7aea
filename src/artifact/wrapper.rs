//! Stands in front of the compiler in every build.
//!
//! It makes paths relative, so that neither objects nor binaries depend on the
//! folder they were built in, and it hands compiles to ccache.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::record::digest;

/// The name under which this program is the wrapper.
pub const NAME: &str = "llamatrack-cc";
pub const TREE_VARIABLE: &str = "LLAMATRACK_TREE";
pub const CCACHE_VARIABLE: &str = "LLAMATRACK_CCACHE";
/// A folder for lock files, shared by the builds that run at once.
pub const TURNS_VARIABLE: &str = "LLAMATRACK_TURNS";
/// Asks for another layout: a source file to put first in a link, to move all code that follows.
pub const PADDING_VARIABLE: &str = "LLAMATRACK_PADDING";

/// Where a hot loop falls in a cache line can alone make it 7% slower. With this,
/// a function that two commits share falls alike in both.
const ALIGN_FUNCTIONS: &str = "-falign-functions=64";

/// With any of these, the command does not link.
const NO_LINK: &[&str] = &["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// With any of these, a file's extension does not tell what becomes of it.
const TOO_SUBTLE: &[&str] = &["-x", "-include", "-imacros", "-MD", "-MMD", "-Xlinker", "-shared"];

/// `command` is the real compiler and its arguments.
pub fn main(command: &[OsString]) -> ExitCode {
    match compile(command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: cannot run {:?}: {error}", command.first());
            ExitCode::FAILURE
        }
    }
}

fn compile(command: &[OsString]) -> io::Result<bool> {
    let (tree, here) = (env::var_os(TREE_VARIABLE).map(PathBuf::from), env::current_dir()?);
    let mut command: Vec<OsString> = command.iter().map(|word| relative(word, tree.as_deref(), &here)).collect();
    let (ccache, padding) = (env::var_os(CCACHE_VARIABLE), env::var_os(PADDING_VARIABLE));
    if padding.is_some() && command.iter().any(is_source) {
        command.push(ALIGN_FUNCTIONS.into());
    }
    let has = |flags: &[&str]| command.iter().any(|word| flags.iter().any(|flag| word == flag));
    if has(NO_LINK) || !has(&["-o"]) {
        let _turn = command.iter().find(|word| is_source(word)).and_then(|source| await_turn(source, &command));
        return run(ccache.iter().chain(&command));
    }
    let objects = tempfile::tempdir_in(&here)?;
    // ccache ignores a command that both compiles and links, as old Makefiles do for `main.cpp`.
    if let Some(ccache) = ccache
        && !has(TOO_SUBTLE)
    {
        let flags = compile_flags(&command);
        for (index, word) in command.iter_mut().enumerate().filter(|(_, word)| is_source(word)) {
            let _turn = await_turn(word, &flags);
            let object = objects.path().join(format!("{index}.o")).into_os_string();
            let job = ["-c".into(), std::mem::replace(word, object.clone()), "-o".into(), object];
            if !run([&ccache].into_iter().chain(&flags).chain(&job))? {
                return Ok(false);
            }
        }
    }
    let first_input = command.iter().position(|word| is_source(word) || is_object(word));
    if let (Some(padding), Some(at)) = (padding, first_input) {
        command.insert(at, padding);
    }
    run(command.iter())
}

/// Neighbouring commits are built at once and share most files. Without turns, both would miss in ccache.
/// A turn that cannot be had costs only time.
fn await_turn(source: &OsString, flags: &[OsString]) -> Option<File> {
    let (folder, text) = (PathBuf::from(env::var_os(TURNS_VARIABLE)?), fs::read(source).ok()?);
    let name = digest(flags.iter().map(|flag| flag.as_encoded_bytes()).chain([text.as_slice()]));
    let turn = File::create(folder.join(name)).ok()?;
    turn.lock().ok().map(|()| turn)
}

fn run<'a>(mut words: impl Iterator<Item = &'a OsString>) -> io::Result<bool> {
    let program = words.next().ok_or(io::ErrorKind::InvalidInput)?;
    let status = Command::new(program).args(words).status()?;
    if status.code().is_none() {
        writeln!(io::stderr(), "{} ended with {status}", program.display())?;
    }
    Ok(status.success())
}

/// CMake names sources and include folders by absolute path, which `__FILE__` would bake in.
fn relative(word: &OsString, tree: Option<&Path>, here: &Path) -> OsString {
    let rewritten = word.to_str().zip(tree).and_then(|(word, tree)| {
        let (flag, path) = word.strip_prefix("-I").map_or(("", word), |path| ("-I", path));
        let path = pathdiff::diff_paths(Some(Path::new(path)).filter(|path| path.starts_with(tree))?, here)?;
        let mut word = OsString::from(flag);
        word.push(Path::new(".").join(path));
        Some(word)
    });
    rewritten.unwrap_or(word.clone())
}

fn has_extension(word: &OsString, extensions: &[&str]) -> bool {
    let extension = Path::new(word).extension();
    !word.as_encoded_bytes().starts_with(b"-")
        && extensions.iter().any(|known| extension.is_some_and(|found| found == *known))
}

fn is_source(word: &OsString) -> bool {
    has_extension(word, &["c", "cc", "cpp"])
}

fn is_object(word: &OsString) -> bool {
    has_extension(word, &["o", "a", "so", "dylib"])
}

/// The command without its inputs, its output and what only the linker reads.
fn compile_flags(command: &[OsString]) -> Vec<OsString> {
    let mut flags = Vec::new();
    let mut words = command.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let for_linker = ["-l", "-L", "-Wl,"].iter().any(|prefix| text.starts_with(prefix));
        if ["-o", "-framework", "-l", "-L"].contains(&&*text) {
            words.next();
        } else if !for_linker && !is_source(word) && !is_object(word) && !has_extension(word, &["h", "hpp"]) {
            flags.push(word.clone());
        }
    }
    flags
}
