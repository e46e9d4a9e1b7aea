//! The compilers that llama.cpp's recipe calls.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::llama::BuildSystem;
use crate::record::split_words;
use crate::system::process::{output_of, platform};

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
}

impl Compiler {
    fn find(variable: &'static str, default: &str) -> Self {
        let command = env::var(variable).ok().filter(|command| !command.trim().is_empty()).unwrap_or(default.into());
        // A path under `Program Files` comes without quotes.
        let is_one_path = cfg!(windows) && Path::new(&command).is_file();
        let words = if is_one_path { vec![command.clone()] } else { split_words(&command).unwrap_or_default() };
        let version = output_of(words.iter().map(String::as_str).chain(["--version"]));
        Self { variable, version: version.map(|text| text.lines().next().unwrap_or_default().to_owned()), command }
    }
}

impl Toolchain {
    pub fn detect() -> Self {
        let (c, cxx) = if cfg!(windows) { ("gcc", "g++") } else { ("cc", "c++") };
        Self { compilers: [Compiler::find("CC", c), Compiler::find("CXX", cxx)], ccache: which::which("ccache").ok() }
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
