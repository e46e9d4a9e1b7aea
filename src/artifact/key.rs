//! The name of a build in the cache: a digest of all that can shape it.

use std::path::{Path, PathBuf};

use super::mentions::Mentions;
use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::variables;
use crate::record::digest;
use crate::system::git::Listing;

/// Raise this when the same request would give another build, or another layout of its entry.
const CACHE_VERSION: &str = "5";
/// Build files that are read without being named, and that can read any variable.
const BUILD_FILES: &[&str] = &["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt"];

pub(super) fn of(site: &BuildSite, request: &BuildRequest, listing: &Listing<'_>) -> String {
    let method = match &request.method {
        Method::Recipe(recipe) => format!("recipe {:?}", recipe.commands(1)),
        Method::Command(command) => format!("command {command}"),
        Method::ExportOnly => String::new(),
    };
    digest([
        CACHE_VERSION,
        &listing.digest(),
        &method,
        request.tool.map_or("", |tool| tool.name),
        &request.environment.key(),
        &variables_of_scripts(&request.method, listing),
        &site.machine.processor_key,
        // A kept tree has its own path baked in.
        &site.cache.root().to_string_lossy(),
    ])
}

/// A digest of the variables that the tree's build files, and the scripts that the command names, mention.
fn variables_of_scripts(method: &Method, listing: &Listing<'_>) -> String {
    let mut scripts: Vec<PathBuf> = BUILD_FILES.iter().map(PathBuf::from).collect();
    match method {
        Method::ExportOnly => return String::new(),
        Method::Recipe(_) => {}
        Method::Command(command) => {
            let words = Mentions::in_command(command).words;
            scripts.extend(words.iter().map(|word| Path::new(word.trim_start_matches("./")).to_owned()));
        }
    }
    let mut values = Vec::new();
    for script in scripts.iter().filter_map(|path| listing.read(path)) {
        for (name, value) in variables::mentioned_in(&String::from_utf8_lossy(&script)) {
            if !variables::is_of_the_moment(&name) {
                values.extend([name, value]);
            }
        }
    }
    digest(values)
}
