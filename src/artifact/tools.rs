//! Finds the programs that a build may use, and asks which they are.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::regex;

use crate::record::{BUILD_TOOLS, one_line};
use crate::system::files::{fingerprint, stamp};

/// What a user's command may reach through a script or a Makefile, without naming it.
pub(super) const USUAL_TOOLCHAINS: &[&str] = &[
    "gcc", "g++", "clang", "clang++", "gfortran", "nvcc", "hipcc", "glslc", "icpx", "rustc", "go", "python3", "javac",
    "node", "zig", "swiftc", "dotnet", "ghc", "ocamlopt",
];
/// These start a virtual machine or a driver to tell their version, and `cl` has no flag for it. Their file must do.
const NOT_ASKED: &[&str] = &["javac", "swiftc", "dotnet", "ghc", "cl"];

/// A program that was found on this machine.
#[derive(Debug)]
pub(super) struct InstalledTool {
    pub name: String,
    /// Equal wherever the same software is installed.
    pub identity: String,
    /// A digest of its file, which also tells two builds of one version apart.
    pub fingerprint: String,
    pub path: PathBuf,
    stamp: Option<String>,
}

/// Whether a program is a compiler for C or its kin, such as `cc`, `clang++-18` or `aarch64-linux-gnu-gcc`.
pub(super) fn is_compiler(program: &Path) -> bool {
    let name_pattern =
        regex!(r"(?:^|-)(?:cc|c\+\+|cl|gcc|g\+\+|clang|clang\+\+|nvcc|hipcc|icx|icpx|glslc)(?:-[0-9.]+)?(?:\.exe)?$");
    program.file_name().is_some_and(|name| name_pattern.is_match(&name.to_string_lossy()))
}

impl InstalledTool {
    /// Only a program that we know is started to ask its version. Any other is known by its file.
    pub fn new(name: &str, path: PathBuf) -> Self {
        let stamp = stamp(&path).ok();
        let fingerprint = fingerprint(&path).unwrap_or_default();
        let identity = match version(&path) {
            // A script in front of a compiler may add flags, which its version does not show.
            Some(version) if is_compiler(&path) && is_script(&path) => format!("{version} (script {fingerprint})"),
            Some(version) => version,
            None => format!("file {fingerprint}"),
        };
        Self { name: name.to_owned(), identity, fingerprint, path, stamp }
    }

    pub fn is_compiler(&self) -> bool {
        is_compiler(&self.path) || self.name == "as"
    }

    pub fn was_replaced(&self) -> bool {
        stamp(&self.path).ok() != self.stamp
    }
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

/// The first line with a version number in it. nvcc, for one, starts with lines that never change.
fn version(path: &Path) -> Option<String> {
    let name = path.file_stem()?.to_str()?;
    let flag = match name {
        _ if NOT_ASKED.contains(&name) => return None,
        "go" | "zig" => "version",
        "xcodebuild" => "-version",
        "python" | "cargo" => "--version",
        _ if is_compiler(path) || BUILD_TOOLS.contains(&name) || USUAL_TOOLCHAINS.contains(&name) => "--version",
        _ => return None,
    };
    answer(path, &[flag])?.lines().find(|line| regex!(r"[0-9]\.[0-9]").is_match(line)).map(one_line)
}

pub(super) fn package_folders(python: &InstalledTool) -> Option<Vec<PathBuf>> {
    let folders = answer(&python.path, &["-c", "import site; print(*site.getsitepackages(), sep=chr(10))"])?;
    Some(folders.lines().map(PathBuf::from).collect())
}

/// What a program prints for `arguments`, if it succeeds.
fn answer(path: &Path, arguments: &[&str]) -> Option<String> {
    // rustup and pyenv answer by the working folder, and builds are not made in the user's.
    let elsewhere = path.ancestors().last()?;
    let mut command = Command::new(path);
    command.args(arguments).current_dir(elsewhere).env("LC_ALL", "C").stdin(Stdio::null());
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
