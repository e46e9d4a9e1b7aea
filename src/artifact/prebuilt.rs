//! Finds the program in an unpacked release, an install prefix or a build folder.

use std::env::consts::EXE_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::built::Artifact;
use crate::llama::Tool;
use crate::llama::recipe::binary_dirs;
use crate::record::digest;
use crate::system::files::fingerprint;
use crate::system::process::platform;

pub(super) const METAL_HEADER: &str = "ggml-common.h";

pub fn is_library(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.") || name.ends_with(".dylib") || name.ends_with(".dll")
}

/// Whether it is one of llama.cpp's own libraries.
pub fn is_own_library(name: &str) -> bool {
    is_library(name) && ["llama", "ggml"].iter().any(|ours| name.trim_start_matches("lib").starts_with(ours))
}

/// Early Metal builds compile their shaders when they start, from the files beside the program.
pub fn is_metal_shader(name: &str) -> bool {
    name.contains(".metal") || name == METAL_HEADER
}

pub fn find_program(root: &Path, names: &[&str]) -> Option<PathBuf> {
    let candidates =
        names.iter().flat_map(|name| binary_dirs(root).map(move |dir| dir.join(name).with_extension(EXE_EXTENSION)));
    candidates.into_iter().find(|path| path.metadata().is_ok_and(|metadata| platform::is_executable(&metadata)))
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn canonical(path: &Path) -> Result<PathBuf> {
    dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The file of `tool` in the build at `path`, if it has one.
pub fn program(path: &Path, tool: Tool) -> Result<Option<PathBuf>> {
    let root = canonical(path)?;
    let names = tool.binary_names;
    let is_named =
        |names: &[&str]| names.iter().any(|name| root.ends_with(Path::new(name).with_extension(EXE_EXTENSION)));
    Ok(if root.is_dir() {
        // An archive often holds one folder with everything in it.
        let inner: Vec<PathBuf> = children(&root).into_iter().filter(|child| child.is_dir()).collect();
        match inner.as_slice() {
            [only] => find_program(&root, names).or_else(|| find_program(only, names)),
            _ => find_program(&root, names),
        }
    } else if is_named(names) || Tool::USUAL.iter().any(|tool| is_named(tool.binary_names)) {
        // The one that was named may be the wrong one of a set, such as a `llama-cli` that only chats.
        root.parent().and_then(|folder| find_program(folder, names))
    } else {
        platform::is_executable(&root.metadata()?).then(|| root.clone())
    })
}

/// The build at `path`, and a fingerprint of its program and llama.cpp's libraries.
pub fn open(path: &Path, tool: Tool) -> Result<(Artifact, String)> {
    let root = canonical(path)?;
    let Some(binary) = program(path, tool)? else {
        bail!(
            "{} holds no executable {}\nhint: give a release, an install prefix or a binary; after unzip, `chmod +x` may be needed",
            path.display(),
            tool.binary_names.join(" or ")
        );
    };
    let folder = binary.parent().unwrap_or(&root);
    let is_ours =
        |file: &PathBuf| is_own_library(&file.file_name().unwrap_or_default().to_string_lossy()) && file.is_file();
    let mut files = vec![binary.clone()];
    if tool == Tool::ANY {
        // The user's command may start any of them.
        let is_program = |file: &PathBuf| {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            (name.starts_with("llama") || tool.binary_names.contains(&&*name)) && file.is_file()
        };
        files.extend(children(folder).into_iter().filter(is_program));
    }
    let mut library_dirs = Vec::new();
    for dir in [folder.to_owned(), folder.with_file_name("lib"), folder.with_file_name("lib64")] {
        let libraries: Vec<PathBuf> = children(&dir).into_iter().filter(is_ours).collect();
        if !libraries.is_empty() {
            library_dirs.push(dir);
        }
        files.extend(libraries);
    }
    let prints = files.iter().map(|file| fingerprint(file).with_context(|| format!("cannot read {}", file.display())));
    let print = digest(prints.collect::<Result<Vec<_>>>()?);
    // A fingerprint only samples a large file, so it cannot prove two copies equal.
    let identity = digest([print.as_bytes(), binary.as_os_str().as_encoded_bytes()]);
    Ok((Artifact { binary: Some(binary), library_dirs, is_release: true, ..Artifact::new(root, identity) }, print))
}
