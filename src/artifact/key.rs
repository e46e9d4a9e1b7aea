//! The name of a build in the cache: a digest of its source, its commands, its tools and its variables.

use std::path::Path;

use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::{drafts, variables};
use crate::record::{digest, quoted};
use crate::system::git::Listing;

/// Raise this when the same request would give another build, or another layout of its entry.
const CACHE_VERSION: &str = "6";
/// Build files that are read without being named, and that can read any variable.
const BUILD_FILES: &[&str] = &["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt"];

pub(super) fn of(site: &BuildSite, request: &BuildRequest, listing: &Listing<'_>) -> String {
    let of_files = without_commits(site, request, listing);
    if request.may_ask_git() { digest([of_files].into_iter().chain(listing.commits())) } else { of_files }
}

/// Equal for two commits with the same files, whose builds differ only if they show what git told them.
pub(super) fn without_commits(site: &BuildSite, request: &BuildRequest, listing: &Listing<'_>) -> String {
    let method = match &request.method {
        Method::Recipe(recipe) => format!("recipe {}", quoted(recipe.commands(1).iter().map(quoted))),
        Method::Command(command) => format!("command {command}"),
        Method::ExportOnly => String::new(),
    };
    let method = method + &request.draft.as_deref().map(drafts::text).unwrap_or_default();
    // Such a build gets few variables, and may be someone else's, so no other command may take it for its own.
    let method = if site.supervisor.is_confined() { format!("confined {method}") } else { method };
    digest([
        CACHE_VERSION,
        &listing.digest(),
        &method,
        request.tool.map_or("", |tool| tool.name),
        &request.environment.key(),
        &variables_of_build_files(&request.method, listing),
        &site.machine.processor_key,
        // A kept tree has its own path baked in.
        &site.cache.root().to_string_lossy(),
    ])
}

/// A digest of the variables that the tree's build files mention.
fn variables_of_build_files(method: &Method, listing: &Listing<'_>) -> String {
    if matches!(method, Method::ExportOnly) {
        return String::new();
    }
    let mut values = Vec::new();
    for script in BUILD_FILES.iter().filter_map(|name| listing.read(Path::new(name))) {
        for (name, value) in variables::mentioned_in(&String::from_utf8_lossy(&script)) {
            if !variables::is_of_the_moment(&name) {
                values.extend([name, value]);
            }
        }
    }
    digest(values)
}
