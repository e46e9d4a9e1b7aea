//! How llama.cpp's prebuilt releases are named, and which of them suits a machine.
//!
//! A flavour is the part of a name that gives the system, the back end and the toolchain, such as
//! `win-cuda-12.4-x64` on GitHub or `cpu_mkl` on conda-forge.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, regex};

use super::backend::Backend;
use crate::system::target::Platform;

/// The owner and name of upstream's repository on GitHub.
pub const UPSTREAM: &str = "ggml-org/llama.cpp";

/// A place that publishes llama.cpp's releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Channel {
    Github,
    CondaForge,
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Github => "GitHub",
            Self::CondaForge => "conda-forge",
        })
    }
}

/// The flavour of an archive of programs, or of the folder that it was unpacked into.
pub fn flavour(name: &str) -> Option<String> {
    // A browser adds a number in brackets to a second download.
    let name_pattern = regex!(r"^llama-b\d+-bin-([\w.-]+?)(?: ?\(\d+\))?(?:\.zip|\.tar\.gz|\.tgz)?$");
    Some(in_todays_spelling(&name_pattern.captures(name)?[1]))
}

/// The flavour that an archive of CUDA's runtime libraries goes with.
pub fn runtime_flavour(name: &str) -> Option<String> {
    let name_pattern = regex!(r"^cudart-llama-(?:b\d+-)?bin-([\w.-]+?)(?:\.zip|\.tar\.gz)$");
    Some(in_todays_spelling(&name_pattern.captures(name)?[1]))
}

/// A new spelling of one CUDA version is no change of toolchain.
fn in_todays_spelling(flavour: &str) -> String {
    regex!(r"-(?:cublas-|cuda-)?cu(\d)").replace(flavour, "-cuda-$1").into_owned()
}

/// The flavour in a conda build string such as `cpu_mkl_h261e0c4_0`.
pub fn conda_flavour(build: &str) -> String {
    regex!(r"_?h[0-9a-f]{7}_\d+$").replace(build, "").into_owned()
}

/// Upstream's flavours for a system and a back end, the best first. ARCH stands for the architecture.
fn github_flavours(system: &str, backend: Option<Backend>) -> &'static [&'static str] {
    match (system, backend) {
        ("linux", None | Some(Backend::Cpu)) => &["ubuntu-ARCH"],
        ("linux", Some(Backend::Cuda)) => &[r"ubuntu-cuda-[\d.]+-ARCH"],
        ("linux", Some(Backend::Vulkan)) => &["ubuntu-vulkan-ARCH"],
        ("linux", Some(Backend::Hip)) => &[r"ubuntu-rocm-[\d.]+-ARCH"],
        ("linux", Some(Backend::Sycl)) => &["ubuntu-sycl-fp32-ARCH", "ubuntu-sycl-fp16-ARCH"],
        ("android", None | Some(Backend::Cpu)) => &["android-ARCH"],
        ("macos", None | Some(Backend::Cpu | Backend::Metal | Backend::Blas)) => &["macos-ARCH"],
        ("windows", None | Some(Backend::Cpu)) => {
            &["win-cpu-ARCH", "win-avx2-ARCH", "win-llvm-ARCH", "win-msvc-ARCH", "win-ARCH"]
        }
        ("windows", Some(Backend::Cuda)) => &[r"win-cuda-[\d.]+-ARCH"],
        ("windows", Some(Backend::Vulkan)) => &["win-vulkan-ARCH"],
        ("windows", Some(Backend::Hip)) => &[r"win-rocm-[\d.]+-ARCH", "win-hip-radeon-ARCH"],
        ("windows", Some(Backend::Sycl)) => &["win-sycl-ARCH"],
        ("windows", Some(Backend::Blas)) => &["win-openblas-ARCH"],
        _ => &[],
    }
}

/// Whether upstream had begun by `date` to publish programs for `backend` on the `target`, or on this system.
pub fn were_published(date: jiff::Timestamp, backend: Option<Backend>, target: Option<&Platform>) -> bool {
    let (system, _) = Platform::kind_of(target);
    let since = match (system, backend) {
        ("linux", None | Some(Backend::Cpu)) => "2024-04-19",
        ("linux", Some(Backend::Vulkan)) => "2025-02-14",
        ("linux", Some(Backend::Cuda)) => "2026-09-14",
        ("linux", _) => "2026-05-11",
        ("windows", None | Some(Backend::Cpu | Backend::Cuda | Backend::Blas)) => "2023-08-24",
        ("windows", Some(Backend::Hip)) => "2024-09-22",
        _ => "2024-03-26",
    };
    !github_flavours(system, backend).is_empty() && date.to_string().as_str() >= since
}

/// Whether a repository's web address is upstream's, under its present name or its former one.
pub fn is_upstream(address: &str) -> bool {
    [UPSTREAM, "ggerganov/llama.cpp"]
        .iter()
        .any(|name| address.eq_ignore_ascii_case(&format!("https://github.com/{name}")))
}

/// conda lists only the packages of its own system.
fn conda_flavours(system: &str, architecture: &str, backend: Option<Backend>) -> &'static [&'static str] {
    match backend {
        None | Some(Backend::Cpu | Backend::Blas) => &["cpu.*"],
        Some(Backend::Cuda) => &["cuda.*"],
        // Since March 2026 every package has it. Those for CUDA would give an NVIDIA card to that instead.
        Some(Backend::Vulkan) if system != "macos" => &["vulkan.*", "cpu.*"],
        Some(Backend::Vulkan) => &["vulkan.*"],
        // The recipe builds Metal into the package for Apple silicon, and names it after its BLAS.
        Some(Backend::Metal) if (system, architecture) == ("macos", "arm64") => &["(mps|metal).*", "cpu.*"],
        Some(Backend::Metal) => &["(mps|metal).*"],
        Some(Backend::Hip) => &["(rocm|hip).*"],
        Some(Backend::Sycl) => &["sycl.*"],
    }
}

/// The flavours that will do for one cell.
pub struct Wanted {
    /// The best comes first.
    flavours: Vec<Regex>,
    /// The user's own choice, which stands in for `flavours`.
    pattern: Option<GlobMatcher>,
    description: String,
    /// `None` for this machine.
    pub target: Option<Platform>,
}

impl Wanted {
    /// For `target`, or else this machine. `pattern` is a glob that some part of an asset's name must match.
    pub fn new(
        channel: Channel,
        backend: Option<Backend>,
        pattern: Option<&str>,
        target: Option<&Platform>,
    ) -> Result<Self> {
        let (system, architecture) = Platform::kind_of(target);
        let mut wanted = Self { target: target.cloned(), ..Self::on(channel, system, architecture, backend) };
        if let Some(pattern) = pattern {
            let anywhere = format!("*{}*", pattern.trim_matches('*'));
            let glob = GlobBuilder::new(&anywhere).case_insensitive(true).build().with_context(|| {
                format!("--asset {pattern:?} is no glob\nhint: give a part of the name, such as 'win-cuda-13*-x64'")
            })?;
            wanted.pattern = Some(glob.compile_matcher());
            wanted.description = format!("--asset {pattern:?}");
        }
        Ok(wanted)
    }

    fn on(channel: Channel, system: &str, architecture: &str, backend: Option<Backend>) -> Self {
        let architecture = match architecture {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            other => other,
        };
        let patterns = match channel {
            Channel::Github => github_flavours(system, backend),
            Channel::CondaForge => conda_flavours(system, architecture, backend),
        };
        let compile = |pattern: &&str| {
            Regex::new(&format!("^(?:{})$", pattern.replace("ARCH", architecture))).expect("a valid pattern")
        };
        let backend = backend.map(|backend| format!(" with {backend}")).unwrap_or_default();
        Self {
            flavours: patterns.iter().map(compile).collect(),
            pattern: None,
            target: None,
            description: format!("{system} {architecture}{backend}"),
        }
    }

    /// Whether upstream's name for a flavour shows that it cannot run where it is wanted.
    pub fn is_for_another_system(&self, flavour: &str) -> bool {
        let system = match flavour.split('-').next() {
            Some("ubuntu" | "linux") => "linux",
            Some("win") => "windows",
            Some("macos") => "macos",
            Some("android") => "android",
            _ => return false,
        };
        system != Platform::kind_of(self.target.as_ref()).0
    }

    /// A key by which the best asset sorts first, or `None` if the asset will not do.
    /// The oldest version of a toolchain is the best, because it runs on the most drivers.
    pub fn rank(&self, name: &str, flavour: &str) -> Option<(usize, Vec<u64>)> {
        let place = self.flavours.iter().position(|wanted| wanted.is_match(flavour));
        let place = match &self.pattern {
            None => place?,
            Some(pattern) if !pattern.is_match(name) && !pattern.is_match(flavour) => return None,
            Some(_) if self.is_for_another_system(flavour) => usize::MAX,
            Some(_) => place.unwrap_or(self.flavours.len()),
        };
        let version = flavour.split(['-', '.']).filter_map(|part| part.trim_start_matches("cuda").parse().ok());
        Some((place, version.collect()))
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OF_2024: &str = "win-avx-x64.zip win-avx2-x64.zip win-avx512-x64.zip win-noavx-x64.zip win-arm64-x64.zip \
        win-openblas-x64.zip win-cublas-cu12.2.0-x64.zip win-cublas-cu11.7.1-x64.zip win-vulkan-x64.zip \
        macos-arm64.zip macos-x64.zip";
    const OF_2025: &str = "win-cpu-x64.zip win-cpu-arm64.zip win-cuda-12.4-x64.zip win-hip-radeon-x64.zip \
        win-sycl-x64.zip ubuntu-vulkan-x64.zip ubuntu-x64.zip";
    const OF_2026: &str = "win-cuda-13.5-x64.zip win-cuda-12.4-x64.zip win-rocm-10.0-x64.zip ubuntu-arm64.tar.gz \
        ubuntu-cuda-13.5-arm64.tar.gz ubuntu-cuda-13.5-x64.tar.gz ubuntu-cuda-12.8-x64.tar.gz \
        ubuntu-rocm-7.14-x64.tar.gz ubuntu-sycl-fp16-x64.tar.gz ubuntu-sycl-fp32-x64.tar.gz \
        ubuntu-openvino-2026.0-x64.tar.gz ubuntu-x64.tar.gz macos-arm64-kleidiai.tar.gz macos-arm64.tar.gz";

    fn best(wanted: &Wanted, endings: &str) -> Option<String> {
        let ranked = |ending: &str| {
            let name = format!("llama-b5000-bin-{ending}");
            let flavour = flavour(&name)?;
            Some((wanted.rank(&name, &flavour)?, flavour))
        };
        endings.split_whitespace().filter_map(ranked).min().map(|(_, flavour)| flavour)
    }

    #[test]
    fn each_system_and_back_end_gets_its_asset_in_every_era() {
        use Backend::*;
        let cases = [
            (OF_2024, "windows", "x86_64", None, Some("win-avx2-x64")),
            (OF_2024, "windows", "x86_64", Some(Cuda), Some("win-cuda-11.7.1-x64")),
            (OF_2024, "windows", "x86_64", Some(Blas), Some("win-openblas-x64")),
            (OF_2024, "macos", "x86_64", None, Some("macos-x64")),
            (OF_2024, "linux", "x86_64", None, None),
            (OF_2025, "windows", "x86_64", Some(Cpu), Some("win-cpu-x64")),
            (OF_2025, "windows", "aarch64", None, Some("win-cpu-arm64")),
            (OF_2025, "windows", "x86_64", Some(Hip), Some("win-hip-radeon-x64")),
            (OF_2025, "linux", "x86_64", Some(Vulkan), Some("ubuntu-vulkan-x64")),
            (OF_2025, "linux", "x86_64", Some(Cuda), None),
            (OF_2026, "windows", "x86_64", Some(Cuda), Some("win-cuda-12.4-x64")),
            (OF_2026, "linux", "x86_64", None, Some("ubuntu-x64")),
            (OF_2026, "linux", "x86_64", Some(Cuda), Some("ubuntu-cuda-12.8-x64")),
            (OF_2026, "linux", "aarch64", Some(Cuda), Some("ubuntu-cuda-13.5-arm64")),
            (OF_2026, "linux", "x86_64", Some(Hip), Some("ubuntu-rocm-7.14-x64")),
            (OF_2026, "linux", "x86_64", Some(Sycl), Some("ubuntu-sycl-fp32-x64")),
            (OF_2026, "macos", "aarch64", Some(Metal), Some("macos-arm64")),
        ];
        for (assets, system, architecture, backend, expected) in cases {
            let wanted = Wanted::on(Channel::Github, system, architecture, backend);
            assert_eq!(best(&wanted, assets).as_deref(), expected, "{wanted}");
        }
        let chosen = Wanted::new(Channel::Github, None, Some("win-cuda-13*"), None).unwrap();
        assert_eq!(best(&chosen, OF_2026).unwrap(), "win-cuda-13.5-x64");
    }

    #[test]
    fn conda_has_vulkan_and_metal_in_packages_that_are_named_after_the_cpu() {
        let cases = [
            ("linux", "x86_64", Backend::Vulkan, "cpu_mkl", true),
            ("windows", "x86_64", Backend::Vulkan, "cuda129", false),
            ("macos", "aarch64", Backend::Vulkan, "cpu_accelerate", false),
            ("macos", "aarch64", Backend::Metal, "cpu_accelerate", true),
            ("macos", "x86_64", Backend::Metal, "cpu_mkl", false),
        ];
        for (system, architecture, backend, flavour, will_do) in cases {
            let wanted = Wanted::on(Channel::CondaForge, system, architecture, Some(backend));
            assert_eq!(wanted.rank(flavour, flavour).is_some(), will_do, "{wanted}: {flavour}");
        }
    }

    #[test]
    fn a_cuda_runtime_has_the_flavour_of_its_programs_and_is_no_program_itself() {
        let pairs = [
            ("llama-b2000-bin-win-cublas-cu12.2.0-x64.zip", "cudart-llama-bin-win-cu12.2.0-x64.zip"),
            ("llama-b4200-bin-win-cuda-cu12.4-x64.zip", "cudart-llama-bin-win-cu12.4-x64.zip"),
            ("llama-b4200-bin-win-cuda-cu12.4-x64 (1).zip", "cudart-llama-bin-win-cuda-12.4-x64.zip"),
            ("llama-b11000-bin-ubuntu-cuda-12.8-x64", "cudart-llama-b11000-bin-ubuntu-cuda-12.8-x64.tar.gz"),
        ];
        for (programs, runtime) in pairs {
            assert_eq!(flavour(programs).unwrap(), runtime_flavour(runtime).unwrap());
            assert_eq!(flavour(runtime), None);
        }
        assert_eq!(flavour("llama-b9000-xcframework.zip"), None);
        assert_eq!(conda_flavour("cpu_mkl_h261e0c4_0"), "cpu_mkl");
    }
}
