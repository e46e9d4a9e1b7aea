//! The compilers that llama.cpp's recipe calls.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::cross;
use crate::llama::BuildSystem;
use crate::record::split_words;
use crate::system::process::{output_of, platform};
use crate::system::target::Platform;

/// The compiler for C or for C++ that llama.cpp's recipe uses.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// `CC` or `CXX`.
    pub variable: &'static str,
    pub command: String,
    version: Option<String>,
}

/// The compilers that llama.cpp's recipe uses, and ccache if it is installed.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub compilers: [Compiler; 2],
    pub ccache: Option<PathBuf>,
    /// Why they cannot build for the target, if there is one.
    unfitness: Option<String>,
}

impl Compiler {
    fn find(variable: &'static str, default: &str) -> Self {
        let command = env::var(variable).ok().filter(|command| !command.trim().is_empty()).unwrap_or(default.into());
        let compiler = Self { variable, command, version: None };
        Self { version: compiler.answer_to("--version"), ..compiler }
    }

    /// The first line that it prints for `flag`.
    fn answer_to(&self, flag: &str) -> Option<String> {
        // A path under `Program Files` comes without quotes.
        let is_one_path = cfg!(windows) && Path::new(&self.command).is_file();
        let words = if is_one_path { vec![self.command.clone()] } else { split_words(&self.command)? };
        Some(output_of(words.iter().map(String::as_str).chain([flag]))?.lines().next().unwrap_or_default().to_owned())
    }
}

impl Toolchain {
    pub fn detect() -> Self {
        Self::for_target(None)
    }

    pub fn for_target(target: Option<&Platform>) -> Self {
        let usual = if cfg!(windows) { ["gcc", "g++"] } else { ["cc", "c++"] };
        let [c, cxx] = target.and_then(cross::compilers).unwrap_or(usual.map(String::from));
        let compilers = [Compiler::find("CC", &c), Compiler::find("CXX", &cxx)];
        let unfitness = target.filter(|target| !target.is_like_ours()).and_then(|target| {
            let fits = |machine: String| cross::makes_programs_for(&machine, target);
            let Compiler { command, .. } =
                compilers.iter().find(|each| !each.answer_to("-dumpmachine").is_some_and(fits))?;
            let Platform { system, arch, .. } = target;
            Some(format!(
                "`{command}` is missing, or makes no programs for {system} {arch}\nhint: {}",
                cross::hint(target)
            ))
        });
        Self { compilers, ccache: which::which("ccache").ok(), unfitness }
    }

    /// Each compiler's version, with the user's own command for it.
    pub fn description(&self) -> String {
        let describe = |compiler: &Compiler| {
            let chosen = env::var(compiler.variable).map(|command| format!(" [{command}]")).unwrap_or_default();
            Some(format!("{}{chosen}", compiler.version.as_ref()?))
        };
        self.compilers.iter().filter_map(describe).collect::<Vec<_>>().join("; ")
    }

    /// How many compiles the ccache in `folder` has answered, and how many it could not.
    pub fn ccache_requests(&self, folder: &Path) -> (usize, usize) {
        let command = self.ccache.iter().map(|ccache| ccache.as_os_str()).chain([
            "-d".as_ref(),
            folder.as_os_str(),
            "--print-stats".as_ref(),
        ]);
        let stats = output_of(command).unwrap_or_default();
        let count = |names: &str| {
            let counters = stats.lines().filter_map(|line| line.split_once('\t'));
            counters
                .filter(|(name, _)| names.split(' ').any(|wanted| wanted == *name))
                .filter_map(|(_, count)| count.parse::<usize>().ok())
                .sum()
        };
        (count("direct_cache_hit preprocessed_cache_hit"), count("cache_miss"))
    }

    /// One clear error now, rather than a failed row for every commit.
    pub fn require(&self, system: BuildSystem, needs_cxx: bool) -> Result<()> {
        require_program(&system.to_string())?;
        if let Some(why) = &self.unfitness {
            bail!("{why}");
        }
        if system == BuildSystem::Cmake {
            // CMake finds this compiler itself.
            if platform::visual_studio_compiler().is_some() {
                return Ok(());
            }
            if env::var_os("CMAKE_GENERATOR").is_none() {
                ensure!(
                    !cfg!(windows),
                    "CMake builds with Visual Studio, whose tools for C++ are not installed\n\
                     hint: install them, or set CMAKE_GENERATOR to Ninja to build with gcc or clang"
                );
                require_program("make")?;
            }
        }
        let needed = &self.compilers[..1 + usize::from(needs_cxx)];
        if let Some(Compiler { variable, command, .. }) = needed.iter().find(|compiler| compiler.version.is_none()) {
            bail!(
                "the compiler `{command}` does not run\nhint: install gcc and g++ or clang, or name a compiler in {variable}"
            );
        }
        Ok(())
    }
}

fn require_program(program: &str) -> Result<()> {
    ensure!(
        which::which(program).is_ok(),
        "`{program}` is not on the PATH, and these commits need it to build\nhint: install {program}"
    );
    Ok(())
}
