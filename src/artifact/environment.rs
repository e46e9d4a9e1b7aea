//! All that is outside the tree and can shape a build: tools, variables and files.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::mentions::{Mentions, expand, is_outside_file};
use super::tools::{self, InstalledTool, Stamp, USUAL_TOOLCHAINS};
use super::{architectures, cache, variables};
use crate::llama::backend::Backend;
use crate::record::{BUILD_TOOLS, digest};
use crate::settings::BuildPlan;
use crate::system::files::fingerprint;
use crate::system::process::platform;

/// Variables that name a program to use in place of the usual one.
const PROGRAM_VARIABLES: &[&str] =
    &["CC", "CXX", "FC", "LD", "CUDACXX", "CUDAHOSTCXX", "NVCC", "NVCC_CCBIN", "HIPCXX", "RUSTC", "RUSTC_WRAPPER"];
/// Where build systems look for a back end's compiler that is not on the PATH.
const TOOLKIT_FOLDERS: &[&str] = &[
    "$CUDAToolkit_ROOT",
    "$CUDA_PATH",
    "$CUDA_HOME",
    "/usr/local/cuda",
    "/opt/cuda",
    "$HIP_PATH",
    "$ROCM_PATH",
    "/opt/rocm",
    "$ROCM_PATH/llvm",
    "/opt/rocm/llvm",
    "$VULKAN_SDK",
];
/// The name under which the GPU architectures stand among the tools.
const ARCHITECTURES: &str = "GPU architectures";
/// A fingerprint reads all of a file up to this size, and only samples of a larger one.
const MOST_BYTES_READ_WHOLE: u64 = 4 << 20;

/// The tools and variables of one cell's builds. The default is for a cell with no build step.
///
/// The two maps are equal wherever the same software is installed, so they can be stored with a run.
#[derive(Debug, Default)]
pub struct BuildEnvironment {
    /// Each program and outside file, with its version line or a digest of its content.
    pub tools: BTreeMap<String, String>,
    /// A secret's value is given only as a digest.
    pub variables: BTreeMap<String, String>,
    /// The architectures to compile kernels for. With none, the tree's own choice stands.
    pub(super) cuda_architectures: Vec<String>,
    pub(super) hip_architectures: Vec<String>,
    /// Variables that count in the cache's key, but differ too often to be stored with a run.
    passing_variables: BTreeMap<String, String>,
    installed: Vec<InstalledTool>,
    /// The files outside the tree that the build may read. Some may not exist.
    outside_files: Vec<PathBuf>,
    /// The build command, which is empty for a recipe.
    command: String,
}

/// The environments that have been detected, so that cells which build alike look at the machine once.
pub struct Environments {
    cache_dir: PathBuf,
    detected: RefCell<HashMap<BuildPlan, Arc<BuildEnvironment>>>,
}

impl Environments {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, detected: RefCell::default() }
    }

    /// For builds by the user's command or, without one, by llama.cpp's recipe. This writes nothing.
    pub(super) fn get(&self, plan: &BuildPlan) -> Arc<BuildEnvironment> {
        let BuildPlan { command, backend, options, .. } = plan;
        let detect = || Arc::new(BuildEnvironment::detect(command.as_deref(), *backend, options, &self.cache_dir));
        self.detected.borrow_mut().entry(plan.clone()).or_insert_with(detect).clone()
    }
}

impl BuildEnvironment {
    fn detect(command: Option<&str>, backend: Option<Backend>, options: &[String], cache_dir: &Path) -> Self {
        let mut environment = Self { command: command.unwrap_or_default().to_owned(), ..Self::default() };
        environment.read_variables(options);
        let mut mentions = Mentions::in_command(&environment.command);
        for option in options {
            mentions.add_word(option);
        }
        for (name, value) in &environment.variables {
            if PROGRAM_VARIABLES.contains(&name.as_str()) || name.ends_with("FLAGS") || name.ends_with("_FILE") {
                for word in shlex::split(value).unwrap_or_default() {
                    mentions.add_word(&word);
                }
            }
        }
        let mut programs = environment.implied_programs(backend, options);
        environment.read_mentions(&mentions, &mut programs, cache_dir);
        environment.installed = find_all(&programs);
        for tool in &environment.installed {
            environment.tools.insert(tool.name.clone(), tool.identity.clone());
        }
        environment.choose_architectures(options);
        environment
    }

    /// The program that was found under `name`, if a build may use it.
    pub(super) fn tool(&self, name: &str) -> Option<&InstalledTool> {
        self.installed.iter().find(|tool| tool.name == name)
    }

    fn choose_architectures(&mut self, options: &[String]) {
        if let Some(nvcc) = self.tool("nvcc") {
            self.cuda_architectures = architectures::for_cuda(options, &nvcc.path);
        }
        if self.tool("hipcc").is_some() {
            self.hip_architectures = architectures::for_hip(options, &in_toolkit("amdgpu-arch"));
        }
        let chosen = [self.cuda_architectures.as_slice(), &self.hip_architectures].concat();
        if !chosen.is_empty() {
            self.tools.insert(ARCHITECTURES.into(), chosen.join(" "));
        }
    }

    fn read_variables(&mut self, options: &[String]) {
        self.variables = variables::known();
        // The linker looks here for the libraries that other libraries need.
        let text = format!("{} {} ${}", self.command, options.join(" "), platform::LIBRARY_PATH);
        for (name, value) in variables::mentioned_in(&text) {
            if variables::is_of_the_moment(&name) {
                self.passing_variables.insert(name, value);
            } else {
                self.variables.insert(name, value);
            }
        }
    }

    /// The programs that a build may use without naming them, each under its name in `tools`.
    fn implied_programs(&self, backend: Option<Backend>, options: &[String]) -> BTreeMap<String, PathBuf> {
        let mut names = [&["cc", "c++"], BUILD_TOOLS].concat();
        if cfg!(windows) {
            // Not every toolchain there has a `cc`.
            names.extend(["gcc", "g++", "clang", "clang++"]);
        }
        if !self.command.is_empty() {
            names.extend(USUAL_TOOLCHAINS);
        }
        let mut programs: BTreeMap<String, PathBuf> =
            names.iter().map(|name| (name.to_string(), name.into())).collect();
        programs.extend(platform::visual_studio_compiler().map(|path| ("cl".to_owned(), path)));
        let asked_for = format!("{} {options:?} {:?}", self.command, self.variables);
        for candidate in Backend::value_variants() {
            if backend == Some(*candidate) || candidate.is_named_in(&asked_for) {
                programs.extend(candidate.compilers().iter().map(|name| (name.to_string(), in_toolkit(name))));
            }
        }
        for linker in ["lld", "gold", "mold", "bfd"] {
            if asked_for.contains(&format!("-fuse-ld={linker}")) {
                programs.insert(format!("ld.{linker}"), format!("ld.{linker}").into());
            }
        }
        programs
    }

    /// Records the outside files among `mentions`, and adds the programs among them to `programs`.
    fn read_mentions(&mut self, mentions: &Mentions, programs: &mut BTreeMap<String, PathBuf>, cache_dir: &Path) {
        let written: Vec<PathBuf> = mentions.written.iter().map(|word| expand(word)).collect();
        for word in &mentions.words {
            let path = expand(word);
            if written.contains(&path) || (path.is_absolute() && !is_outside_file(&path)) {
                continue;
            }
            let is_bare_name = path.file_name() == Some(path.as_os_str());
            if is_bare_name || (path.is_absolute() && tools::is_compiler(&path)) {
                programs.entry(word.clone()).or_insert(path);
            } else if path.is_absolute() {
                if let Some(print) = file_print(&path)
                    && !self.mark_of_output(cache_dir, &path, &print).exists()
                {
                    self.tools.insert(word.clone(), format!("file {print}"));
                }
                self.outside_files.push(path);
            }
        }
    }

    /// This value's part of the cache's key. Outside files are read again, so that it is true of a build made now.
    pub(super) fn key(&self) -> String {
        let mut parts = Vec::new();
        for (name, value) in self.variables.iter().chain(&self.passing_variables) {
            parts.push(format!("{name}={value}"));
        }
        for tool in &self.installed {
            parts.push(format!("{} {} {}", tool.name, tool.identity, tool.fingerprint));
        }
        parts.extend(self.tools.get(ARCHITECTURES).cloned());
        for path in &self.outside_files {
            let Some(print) = file_print(path) else { continue };
            parts.push(format!("{} {print}", path.display()));
            if path.metadata().is_ok_and(|metadata| metadata.len() > MOST_BYTES_READ_WHOLE) {
                parts.push(format!("{:?}", Stamp::of(path)));
            }
        }
        digest(parts)
    }

    /// Only what changes an object without ccache seeing it, so that cells share as many objects as is safe.
    pub(super) fn ccache_namespace(&self) -> String {
        let mut parts = Vec::new();
        for tool in self.installed.iter().filter(|tool| tool.is_compiler()) {
            parts.push(tool.identity.clone());
        }
        for (name, value) in self.variables.iter().filter(|(name, _)| variables::is_hidden_from_ccache(name)) {
            parts.push(format!("{name}={value}"));
        }
        digest(parts)
    }

    /// Fails if a tool was upgraded since `detect`, because a build would then be stored under the old one's key.
    pub(super) fn ensure_same_tools(&self) -> Result<()> {
        if let Some(tool) = self.installed.iter().find(|tool| tool.was_replaced()) {
            bail!(
                "`{}` was replaced while this command ran, so its builds would not be alike\n\
                 hint: run the same command again",
                tool.name
            );
        }
        Ok(())
    }

    /// Runs `build`, and marks the outside files that it writes, so that a later `detect` leaves them out.
    pub(super) fn noting_outputs<T>(&self, cache_dir: &Path, build: impl FnOnce() -> T) -> T {
        let before: Vec<Option<String>> = self.outside_files.iter().map(|path| file_print(path)).collect();
        let result = build();
        for (path, old_print) in self.outside_files.iter().zip(before) {
            if let Some(print) = file_print(path)
                && old_print.as_ref() != Some(&print)
            {
                // A lost mark only has a commit measured again.
                let _ = fs::write(self.mark_of_output(cache_dir, path, &print), "");
            }
        }
        result
    }

    /// The mark is for one content, so a file that the user edits afterwards counts again.
    fn mark_of_output(&self, cache_dir: &Path, path: &Path, print: &str) -> PathBuf {
        let name = digest([self.command.as_bytes(), path.as_os_str().as_encoded_bytes(), print.as_bytes()]);
        cache_dir.join(cache::LOCKS).join(format!("output-{name}"))
    }
}

/// Returns `None` for all but a plain file: opening a pipe could wait for ever.
fn file_print(path: &Path) -> Option<String> {
    if path.is_file() { fingerprint(path).ok() } else { None }
}

/// A back end's compiler: on the PATH if it is there, else in its toolkit's usual folder.
fn in_toolkit(name: &str) -> PathBuf {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    let mut places = TOOLKIT_FOLDERS.iter().map(|folder| expand(folder).join("bin").join(&file));
    which::which(name).ok().or_else(|| places.find(|path| path.is_file())).unwrap_or(name.into())
}

/// Asks all programs at once, because some take a tenth of a second to answer.
fn find_all(programs: &BTreeMap<String, PathBuf>) -> Vec<InstalledTool> {
    std::thread::scope(|scope| {
        let mut searches = Vec::new();
        for (name, program) in programs {
            if let Ok(path) = which::which(program) {
                searches.push(scope.spawn(move || InstalledTool::new(name, path)));
            }
        }
        searches.into_iter().filter_map(|search| search.join().ok()).collect()
    })
}
