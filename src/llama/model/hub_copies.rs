//! Finds the files of a repository on Hugging Face that this machine has already.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::hub::{self, ListedFile};
use crate::system::net::variable;

/// Our own downloads, and those of llama.cpp's `-hf` and of Hugging Face's tools, which are only read.
pub struct Copies(Vec<(String, PathBuf)>);

/// llama.cpp used to keep all files in one folder, with `_` for each slash of a name.
fn flattened(name: &str) -> String {
    name.replace(['/', '\\'], "_")
}

/// Each GGUF file under `folder`, with its name from there.
fn files_under(folder: &Path, depth: usize) -> impl Iterator<Item = (String, PathBuf)> {
    let paths = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().flatten();
    paths.map(walkdir::DirEntry::into_path).filter_map(move |path| {
        let name = path.strip_prefix(folder).ok()?.to_str()?.replace('\\', "/");
        (name.ends_with(".gguf") && path.is_file()).then_some((name, path))
    })
}

impl Copies {
    /// `own` is the folder of our downloads from `repository`.
    pub fn find(repository: &str, own: &Path) -> Self {
        let mut copies = Vec::from_iter(files_under(own, usize::MAX));
        let named = |name: &str| variable(name).map(PathBuf::from);
        let hub_caches = [named("LLAMA_CACHE"), named("HF_HUB_CACHE"), hub::home().map(|home| home.join("hub"))];
        for cache in hub_caches.into_iter().flatten() {
            let folder = cache.join(format!("models--{}", repository.replace('/', "--")));
            if let Ok(commit) = fs::read_to_string(folder.join("refs/main")) {
                copies.extend(files_under(&folder.join("snapshots").join(commit.trim()), usize::MAX));
            }
        }
        if let Some(folder) = named("LLAMA_CACHE").or_else(|| Some(dirs::cache_dir()?.join("llama.cpp"))) {
            let prefix = flattened(&format!("{repository}/"));
            let of_repository = |(name, path): (String, PathBuf)| Some((name.strip_prefix(&prefix)?.to_owned(), path));
            copies.extend(files_under(&folder, 1).filter_map(of_repository));
        }
        Self(copies)
    }

    /// They stand in for the repository's list where the hub cannot be reached.
    pub fn as_listing(&self) -> Vec<ListedFile> {
        self.0.iter().map(|(name, _)| ListedFile { name: name.clone(), ..ListedFile::default() }).collect()
    }

    /// The first of `files`, from a folder that has all of them in their listed sizes.
    pub fn of(&self, files: &[&ListedFile]) -> Option<PathBuf> {
        let copies_of = |file: &ListedFile| {
            let is_namesake = |name: &str| flattened(name) == flattened(&file.name);
            let fitting = self.0.iter().filter(|(name, path)| is_namesake(name) && file.is_whole_at(path));
            fitting.map(|(_, path)| path.clone()).collect::<Vec<_>>()
        };
        let (first, others) = files.split_first()?;
        copies_of(first)
            .into_iter()
            .find(|path| others.iter().all(|other| copies_of(other).iter().any(|copy| copy.parent() == path.parent())))
    }
}
