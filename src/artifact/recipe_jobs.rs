//! The jobs that carry out llama.cpp's recipe, with the wrapper in front of every compiler.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::architectures::HIP_NAMES;
use super::environment::BuildEnvironment;
use super::request::BuildRequest;
use super::site::BuildSite;
use super::toolchain::Compiler;
use super::{cache, compiler_flags, drafts, layouts, outside_files, shader_cache, wrapper};
use crate::llama::BuildSystem;
use crate::llama::recipe::{Recipe, value_in};
use crate::record::{digest, quoted};
use crate::system::process::{Job, platform};

/// An exported tree has no history to put in its build info, and some commits do not
/// compile when git says so. The same answer for every commit also keeps equal code equal.
const GIT_STAND_IN: &str = r#"#!/bin/sh
case "$*" in
    "rev-list --count HEAD") echo 0 ;;
    "rev-parse --short HEAD" | describe*) echo unknown ;;
    *) PATH=${PATH#*:} exec git "$@" ;;
esac
"#;

const CMAKE_STAGES: &[&str] =
    &["C_COMPILER", "CXX_COMPILER", "CUDA_COMPILER", "HIP_COMPILER", "C_LINKER", "CXX_LINKER"];
/// A script of this name stands in for the shaders' compiler, which make's generators look for on the PATH.
const GLSLC: &str = "glslc";
/// Compiled shaders may take the cache's limit divided by this.
const SHADERS_SHARE: u64 = 8;

impl BuildSite {
    pub(super) fn recipe_jobs(
        &self,
        request: &BuildRequest,
        recipe: &Recipe,
        root: &Path,
        parallel: usize,
    ) -> Result<Vec<Job>> {
        let environment = &request.environment;
        let mut template = Job::new(["make"], root, self.timeout);
        // An outer make's flags, such as -n or -i, are not meant for this one.
        for name in ["MAKEFLAGS", "MFLAGS", "MAKELEVEL"] {
            template.unset(name);
        }
        template.set("LC_ALL", "C");
        template.set(compiler_flags::CMAKE_VARIABLE, "1");
        // A worker that one build leaves for the next would be killed with the first, in the midst of the second.
        template.set("MSBUILDDISABLENODEREUSE", "1");
        let tools = self.tools_dir()?;
        let mut folders = vec![tools.clone()];
        template.set(wrapper::TREE_VARIABLE, root);
        if let Some(draft) = &request.draft {
            template.set(drafts::VARIABLE, drafts::text(draft));
        }
        if self.reuse {
            template.set(wrapper::TURNS_VARIABLE, self.cache.root().join(cache::LOCKS));
            self.configure_ccache(&mut template, environment)?;
            // Visual Studio's compiler has other flags.
            if cfg!(unix) {
                template.set(outside_files::LIST_VARIABLE, outside_files::list_in(root));
            }
        } else {
            template.set("CCACHE_DISABLE", "1");
        }
        if platform::IS_LINUX && request.keeps_only_program() {
            template.set(wrapper::LINK_VARIABLE, layouts::folder(root).join(recipe.target));
            fs::create_dir_all(layouts::folder(root))?;
            template.writable.push(layouts::folder(root));
        }
        if !environment.cuda_architectures.is_empty() {
            template.set(wrapper::CUDA_VARIABLE, environment.cuda_architectures.join(";"));
        }
        let mut recipe = recipe.clone();
        recipe.options.splice(..0, self.target.iter().flat_map(|target| super::cross::options(target, recipe.system)));
        if let Some(glslc) = environment.tool(GLSLC) {
            template.set(wrapper::GLSLC_VARIABLE, &glslc.path);
            folders.push(tools.join("vulkan"));
            if let Some(folder) = self.shaders_dir(environment)? {
                template.set(wrapper::SHADERS_VARIABLE, folder);
            }
        }
        template.prepend("PATH", &folders)?;
        match recipe.system {
            BuildSystem::Make => {
                for compiler in &self.toolchain.compilers {
                    template.set(compiler.variable, script_name(compiler));
                }
                recipe.options.extend(make_options(&recipe.options, environment));
            }
            BuildSystem::Cmake => recipe.options.extend(cmake_options(&recipe.options, environment)),
        }
        let mut jobs = Vec::new();
        for command in recipe.commands(parallel) {
            jobs.push(Job { command: command.into_iter().map(Into::into).collect(), ..template.clone() });
        }
        if recipe.system == BuildSystem::Cmake
            && let Some(build) = jobs.last_mut()
        {
            // The shaders' generator is a project of its own, which is configured during the build.
            build.set("CMAKE_CXX_COMPILER_LAUNCHER", wrapper::NAME);
        }
        Ok(jobs)
    }

    /// Goes first on the PATH. The wrapper is found there because make cannot cope with a space in `CC`.
    fn tools_dir(&self) -> Result<PathBuf> {
        let dir = self.cache.scratch().join("bin");
        let _sole_maker = self.cache.lock("tools", true)?;
        if !dir.exists() {
            fs::create_dir_all(dir.join("vulkan"))?;
            if platform::IS_LINUX && self.supervisor.is_confined() {
                // The program's path leads through our own process, into which a confined job may not look.
                fs::copy(&self.supervisor.program, dir.join(wrapper::NAME))?;
            } else {
                platform::link_program(&self.supervisor.program, &dir.join(wrapper::NAME))?;
            }
            platform::write_new(&dir.join("git"), GIT_STAND_IN.as_bytes(), true)?;
            for compiler in &self.toolchain.compilers {
                write_script(&dir.join(script_name(compiler)), &compiler.command)?;
            }
            write_script(&dir.join("vulkan").join(GLSLC), &format!("\"${}\"", wrapper::GLSLC_VARIABLE))?;
        }
        Ok(dir)
    }

    fn configure_ccache(&self, job: &mut Job, environment: &BuildEnvironment) -> Result<()> {
        let Some(ccache) = &self.toolchain.ccache else { return Ok(()) };
        job.set(wrapper::CCACHE_VARIABLE, ccache);
        // ccache hashes `-march=native` as text, so each processor gets its own folder.
        job.set("CCACHE_DIR", self.cache.lease(cache::OBJECTS, &digest([&self.machine.processor_key]))?);
        job.set("CCACHE_MAXSIZE", format!("{}k", (self.cache.limit / 2000).max(1)));
        // ccache knows a compiler by its file, which may be a script that calls another.
        job.set("CCACHE_NAMESPACE", digest([self.toolchain.description(), environment.ccache_namespace()]));
        job.set("CCACHE_NOHASHDIR", "1");
        // Every exported file is new, and none changes during the build.
        job.set("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime");
        Ok(())
    }

    /// The folder for what this `glslc` compiles, trimmed to its share of the cache.
    fn shaders_dir(&self, environment: &BuildEnvironment) -> Result<Option<PathBuf>> {
        let (Some(glslc), true) = (environment.tool(GLSLC), self.reuse) else { return Ok(None) };
        let name = format!("shaders-{}", digest([&glslc.identity, &glslc.fingerprint]));
        let folder = self.cache.lease(cache::OBJECTS, &name)?;
        shader_cache::trim(&folder, self.cache.limit / SHADERS_SHARE);
        Ok(Some(folder))
    }
}

/// The Makefiles call nvcc and hipcc by these variables. make expands the values, so the tree's own defaults hold.
fn make_options(given: &[String], environment: &BuildEnvironment) -> Vec<String> {
    let mut options = Vec::new();
    if let Some(nvcc) = environment.tool("nvcc") {
        let usual = quoted([nvcc.path.to_string_lossy()]);
        let chosen = format!("$(or $(GGML_CUDA_NVCC),$(LLAMA_CUDA_NVCC),{usual})");
        options.push(format!("NVCC={} {}", wrapper::NAME, value_in(given, "NVCC").unwrap_or(&chosen)));
    }
    if environment.tool("hipcc").is_some() {
        let chosen = env::var("HIPCC").unwrap_or("$(ROCM_PATH)/bin/hipcc".into());
        options.push(format!("HIPCC={} {}", wrapper::NAME, value_in(given, "HIPCC").unwrap_or(&chosen)));
    }
    if !environment.hip_architectures.is_empty() {
        options.extend(HIP_NAMES.iter().map(|name| format!("{name}={}", environment.hip_architectures.join(" "))));
    }
    options
}

fn cmake_options(given: &[String], environment: &BuildEnvironment) -> Vec<String> {
    let launcher = |stage: &&str| format!("-DCMAKE_{stage}_LAUNCHER={}", wrapper::NAME);
    let mut options: Vec<String> = CMAKE_STAGES.iter().map(launcher).collect();
    if !environment.cuda_architectures.is_empty() {
        options.push(format!("-DCMAKE_CUDA_ARCHITECTURES={}", environment.cuda_architectures.join(";")));
    }
    if !environment.hip_architectures.is_empty() {
        options.extend(HIP_NAMES.iter().map(|name| format!("-D{name}={}", environment.hip_architectures.join(";"))));
    }
    if environment.tool(GLSLC).is_some() && value_in(given, "Vulkan_GLSLC_EXECUTABLE").is_none() {
        // With a type, CMake leaves the bare name as it is. Older generators cannot cope with a space in a path.
        options.push(format!("-DVulkan_GLSLC_EXECUTABLE:STRING={GLSLC}"));
    }
    options
}

/// The wrapper and its compiler as one word: autumn 2023's Makefile hands `$(CC)` to a script without quotes.
fn script_name(compiler: &Compiler) -> String {
    format!("llamatrack-as-{}", compiler.variable)
}

/// Writes a script that calls `compiler`, which is in a shell's words, through the wrapper.
fn write_script(path: &Path, compiler: &str) -> Result<()> {
    let script = format!("#!/bin/sh\nexec {} {compiler} \"$@\"\n", wrapper::NAME);
    Ok(platform::write_new(path, script.as_bytes(), true)?)
}
