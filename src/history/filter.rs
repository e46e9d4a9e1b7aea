//! Which revisions of a history are likely to matter.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;

use super::interface::History;
use crate::artifact::{BuildPlanner, Source};
use crate::llama::BuildSystem;
use crate::llama::paths;
use crate::record::BuildMethod;
use crate::system::git::{Oid, PathFilter};

/// The user's choice of paths. By default all count, apart from those that are known not to matter.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub all_commits: bool,
    pub paths: Vec<String>,
}

impl Filter {
    /// For each revision of `history`, whether it changes a file that matters. The first always does.
    pub fn apply(&self, history: &dyn History, planner: &BuildPlanner, system: BuildSystem) -> Result<Vec<bool>> {
        let matters =
            |index: usize, paths: Option<&PathFilter>| paths.map_or(Ok(true), |paths| history.changes(index, paths));
        Ok([vec![true], self.map_steps(history, planner, system, matters)?].concat())
    }

    /// What `look` makes of each revision after the first, given its index and the paths that matter, unless all do.
    pub(super) fn map_steps<T>(
        &self,
        history: &dyn History,
        planner: &BuildPlanner,
        system: BuildSystem,
        look: impl Fn(usize, Option<&PathFilter>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let steps = history.revisions().iter().enumerate().skip(1);
        if self.all_commits || (self.paths.is_empty() && planner.is_custom) {
            return steps.map(|(index, _)| look(index, None)).collect();
        }
        let users = PathFilter::new(&self.paths)?;
        let mut defaults = DefaultFilters::new(planner);
        let mut seen = Vec::new();
        for (index, revision) in steps {
            let filter = if self.paths.is_empty() { defaults.get(&revision.source, system)? } else { &users };
            seen.push(look(index, Some(filter))?);
        }
        Ok(seen)
    }
}

/// The default filters of one cell. Each serves all trees that build the program in one way.
struct DefaultFilters<'a> {
    planner: &'a BuildPlanner,
    build_files: Vec<String>,
    /// By the build system, and by the content of the program's build files.
    made: HashMap<(BuildSystem, Vec<Option<Oid>>), PathFilter>,
}

impl<'a> DefaultFilters<'a> {
    fn new(planner: &'a BuildPlanner) -> Self {
        Self { planner, build_files: paths::build_files(planner.built_tool()), made: HashMap::new() }
    }

    fn get(&mut self, source: &Source, wanted: BuildSystem) -> Result<&PathFilter> {
        let planner = self.planner;
        let uses_make = wanted == BuildSystem::Make && planner.builds_with(source, wanted);
        let system = if uses_make { BuildSystem::Make } else { BuildSystem::Cmake };
        let mut ids = Vec::new();
        if let Source::Tree(probed, snapshot) = source {
            let files = probed.repo.open_snapshot(snapshot);
            ids.extend(self.build_files.iter().map(|path| files.file_id(path)));
        }
        let vacancy = match self.made.entry((system, ids)) {
            Entry::Occupied(made) => return Ok(made.into_mut()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let mut borrowed = Vec::new();
        let mut settings = String::new();
        if let Source::Tree(probed, snapshot) = source {
            for list in self.build_files.iter().filter_map(|path| probed.repo.read(snapshot, path)) {
                borrowed.extend(paths::borrowed_in(&String::from_utf8_lossy(&list)));
            }
            let setup = planner.setup(if uses_make { &BuildMethod::Make } else { &BuildMethod::Cmake });
            settings = serde_json::to_string(&(&setup.options, &setup.variables))?;
        }
        let build = paths::Build {
            tool: planner.built_tool(),
            system,
            backend: planner.backend(),
            settings: &settings,
            is_on_mac: cfg!(target_os = "macos"),
            borrowed: &borrowed,
        };
        Ok(vacancy.insert(filter_for(&build)?))
    }
}

fn filter_for(build: &paths::Build<'_>) -> Result<PathFilter> {
    PathFilter::from_rules(build.rules().into_iter().map(|rule| (rule.glob, rule.counts)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::llama::Tool;
    use crate::llama::backend::Backend;

    const PLAIN: paths::Build<'static> = paths::Build {
        tool: Tool::GENERATOR,
        system: BuildSystem::Cmake,
        backend: None,
        settings: "",
        is_on_mac: false,
        borrowed: &[],
    };

    #[track_caller]
    fn check(build: &paths::Build<'_>, counted: &str, left_out: &str) {
        let filter = filter_for(build).unwrap();
        for path in counted.split_whitespace() {
            assert!(filter.matches(Path::new(path)), "{path} is left out");
        }
        for path in left_out.split_whitespace() {
            assert!(!filter.matches(Path::new(path)), "{path} counts");
        }
    }

    #[test]
    fn a_file_counts_unless_it_is_known_not_to() {
        check(
            &PLAIN,
            "ggml.c main.cpp examples/common.cpp common/fit.cpp common/speculative.cpp common/log.cpp \
             common/CMakeLists.txt ggml/cmake/common.cmake ggml/include/ggml-backend.h src/models/llama.cpp \
             tools/completion/CMakeLists.txt tools/CMakeLists.txt vendor/stb/stb_image.h scripts/build-info.cmake \
             not-yet-invented/engine.rs ggml/src/ggml-not-yet-invented/kernel.c",
            "README.md docs/build.png convert.py .github/workflows/build.yml tests/test-grad0.c Makefile \
             tools/server/server.cpp tools/completion/README.md examples/chat.sh scripts/sync-ggml.last \
             ggml/src/ggml-cuda/mmq.cu ggml/src/ggml-opencl/CMakeLists.txt ggml-metal.m ui/apps/chat/src/app.ts",
        );
    }

    #[test]
    fn only_the_build_system_in_use_counts() {
        let make = paths::Build { system: BuildSystem::Make, ..PLAIN };
        check(&make, "Makefile scripts/get-flags.mk", "CMakeLists.txt common/CMakeLists.txt cmake/common.cmake");
    }

    #[test]
    fn a_back_end_counts_however_it_is_turned_on() {
        let (cuda, metal) = ("ggml/src/ggml-cuda/mmq.cu", "ggml-metal.metal");
        check(&paths::Build { settings: "-DGGML_CUDA=ON", ..PLAIN }, cuda, metal);
        check(&paths::Build { backend: Some(Backend::Hip), ..PLAIN }, cuda, metal);
        check(&paths::Build { is_on_mac: true, ..PLAIN }, metal, cuda);
        check(&paths::Build { is_on_mac: true, backend: Some(Backend::Cpu), ..PLAIN }, "", metal);
        check(&paths::Build { settings: "LLAMA_CLBLAST=1", ..PLAIN }, "ggml-opencl.cpp", cuda);
        check(&paths::Build { backend: Some(Backend::Vulkan), ..PLAIN }, "ggml_vk_generate_shaders.py", "convert.py");
    }

    #[test]
    fn another_programs_folder_counts_where_the_build_file_names_it() {
        let borrowed = paths::borrowed_in(
            "target_include_directories(${TARGET} PRIVATE ../mtmd)\n\
             target_link_libraries(${TARGET} PRIVATE\n  llava ${CMAKE_THREAD_LIBS_INIT})\nadd_executable(a main.cpp)",
        );
        check(
            &paths::Build { tool: Tool::SERVER, borrowed: &borrowed, ..PLAIN },
            "tools/mtmd/clip.cpp examples/llava/clip.cpp tools/server/new-folder/queue.cpp",
            "tools/main/main.cpp tools/server/tests/test_chat.py tools/server/webui/package.json",
        );
    }
}
