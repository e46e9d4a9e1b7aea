//! All that is outside the tree and can shape a build: tools and variables.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::tools::{self, InstalledTool, USUAL_TOOLCHAINS};
use super::{architectures, cross, variables};
use crate::llama::backend::Backend;
use crate::record::{BUILD_TOOLS, digest};
use crate::settings::BuildPlan;
use crate::system::process::platform;
use crate::system::target::Platform;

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

/// The tools and variables of one cell's builds. The default is for a cell with no build step.
///
/// The two maps are equal wherever the same software is installed, so they can be stored with a run.
#[derive(Debug, Default)]
pub struct BuildEnvironment {
    /// Each program, with its version line or a digest of its content.
    pub tools: BTreeMap<String, String>,
    /// A secret's value is given only as a digest.
    pub variables: BTreeMap<String, String>,
    /// The architectures to compile kernels for. With none, the tree's own choice stands.
    pub(super) cuda_architectures: Vec<String>,
    pub(super) hip_architectures: Vec<String>,
    /// Variables that count in the cache's key, but differ too often to be stored with a run.
    passing_variables: BTreeMap<String, String>,
    installed: Vec<InstalledTool>,
    /// The files that its options and variables name, such as CMake's toolchain file.
    pub(super) named_files: Vec<PathBuf>,
    /// The build command, which is empty for a recipe.
    command: String,
    python_folders: OnceLock<Vec<PathBuf>>,
}

/// The environments that have been detected, so that cells which build alike look at the machine once.
#[derive(Default)]
pub struct Environments {
    detected: RefCell<HashMap<BuildPlan, Arc<BuildEnvironment>>>,
    target: Option<Platform>,
}

impl Environments {
    pub fn for_target(target: Option<&Platform>) -> Self {
        Self { target: target.cloned(), ..Self::default() }
    }

    /// For builds by the user's command or, without one, by llama.cpp's recipe. This writes nothing.
    pub(super) fn get(&self, plan: &BuildPlan) -> Arc<BuildEnvironment> {
        let BuildPlan { command, backend, options, .. } = plan;
        let detect = || Arc::new(BuildEnvironment::detect(command.as_deref(), *backend, options, self.target.as_ref()));
        self.detected.borrow_mut().entry(plan.clone()).or_insert_with(detect).clone()
    }
}

impl BuildEnvironment {
    fn detect(command: Option<&str>, backend: Option<Backend>, options: &[String], target: Option<&Platform>) -> Self {
        let mut environment = Self { command: command.unwrap_or_default().to_owned(), ..Self::default() };
        environment.read_variables(options);
        environment.variables.extend(target.into_iter().flat_map(cross::variables));
        let mut programs = environment.implied_programs(backend, options);
        for setting in options.iter().chain(&environment.assignments()) {
            environment.read_setting(setting, &mut programs);
        }
        environment.installed = find_all(&programs);
        for tool in &environment.installed {
            environment.tools.insert(tool.name.clone(), tool.identity.clone());
        }
        environment
            .choose_architectures(&Vec::from_iter(target.and_then(cross::cards).into_iter().chain(options.to_vec())));
        environment
    }

    /// The program that was found under `name`, if a build may use it.
    pub(super) fn tool(&self, name: &str) -> Option<&InstalledTool> {
        self.installed.iter().find(|tool| tool.name == name)
    }

    /// Where Python keeps its packages. Only Python can tell, since a shim may stand before it on the PATH.
    pub(super) fn python_folders(&self) -> &[PathBuf] {
        self.python_folders.get_or_init(|| self.tool("python3").and_then(tools::package_folders).unwrap_or_default())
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
        let asked_for = format!("{} {} {}", self.command, options.join(" "), self.assignments().join(" "));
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

    fn assignments(&self) -> Vec<String> {
        self.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    /// Takes the programs and the files that an option or a variable, written as `NAME=VALUE`, names.
    fn read_setting(&mut self, setting: &str, programs: &mut BTreeMap<String, PathBuf>) {
        let Some((name, value)) = setting.split_once('=') else { return };
        for word in shlex::split(value).into_iter().flatten().chain([value.to_owned()]) {
            let path = PathBuf::from(&word);
            if PROGRAM_VARIABLES.contains(&name) || tools::is_compiler(&path) {
                programs.entry(word).or_insert(path);
            } else if path.is_absolute() && path.is_file() {
                self.named_files.push(path);
            }
        }
    }

    /// This value's part of the cache's key.
    pub(super) fn key(&self) -> String {
        let mut parts = Vec::new();
        for (name, value) in self.variables.iter().chain(&self.passing_variables) {
            parts.push(format!("{name}={value}"));
        }
        for tool in &self.installed {
            parts.push(format!("{} {} {}", tool.name, tool.identity, tool.fingerprint));
        }
        parts.extend(self.tools.get(ARCHITECTURES).cloned());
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
}

/// A folder that may start with a variable, or `None` if that is not set.
pub(super) fn expand(folder: &str) -> Option<PathBuf> {
    let Some(rest) = folder.strip_prefix('$') else { return Some(folder.into()) };
    let (variable, below) = rest.split_once('/').unwrap_or((rest, ""));
    Some(Path::new(&env::var_os(variable)?).join(below))
}

/// A back end's compiler: on the PATH if it is there, else in its toolkit's usual folder.
fn in_toolkit(name: &str) -> PathBuf {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    let mut places =
        TOOLKIT_FOLDERS.iter().filter_map(|folder| expand(folder)).map(|folder| folder.join("bin").join(&file));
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
