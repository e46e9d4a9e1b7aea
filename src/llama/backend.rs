//! How each back end is switched on.

use std::fmt;

use clap::ValueEnum;

use super::build_system::BuildSystem;
use super::probe::Tree;

/// One of ggml's back ends that `--backend` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Backend {
    Cpu,
    #[value(alias = "nvidia")]
    Cuda,
    Metal,
    Vulkan,
    #[value(alias = "rocm", alias = "amd")]
    Hip,
    Sycl,
    Blas,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// A BLAS build says nothing of it when it runs, but it must call this.
const BLAS_SYMBOL: &str = "cblas_sgemm";
/// The folders in which the sources of back ends have lain.
pub const SOURCE_ROOTS: [&str; 3] = ["", "ggml/src/", "ggml/include/"];

impl Backend {
    /// The build options that turn it on, newest first.
    /// An old name that a tree still mentions may be ignored or fatal there.
    fn switches(self) -> &'static [&'static str] {
        match self {
            Self::Cpu => &[],
            Self::Cuda => &["GGML_CUDA", "LLAMA_CUDA", "LLAMA_CUBLAS"],
            Self::Metal => &["GGML_METAL", "LLAMA_METAL"],
            Self::Vulkan => &["GGML_VULKAN", "LLAMA_VULKAN"],
            Self::Hip => &["GGML_HIP", "GGML_HIPBLAS", "LLAMA_HIPBLAS"],
            Self::Sycl => &["GGML_SYCL", "LLAMA_SYCL"],
            Self::Blas => &["GGML_BLAS", "GGML_OPENBLAS", "LLAMA_BLAS", "LLAMA_OPENBLAS"],
        }
    }

    /// The compilers that it needs besides those for C and C++.
    pub fn compilers(self) -> &'static [&'static str] {
        match self {
            Self::Cpu | Self::Blas => &[],
            Self::Cuda => &["nvcc"],
            Self::Metal => &["xcodebuild"],
            Self::Vulkan => &["glslc"],
            Self::Hip => &["hipcc"],
            Self::Sycl => &["icx", "icpx"],
        }
    }

    /// Whether a build option or a variable, such as `-DGGML_CUDA=ON`, names one of its switches.
    pub fn is_named_in(self, text: &str) -> bool {
        self.switches().iter().any(|switch| text.contains(switch))
    }

    /// Whether it computes somewhere else than on the processor.
    pub fn is_device(self) -> bool {
        !matches!(self, Self::Cpu | Self::Blas)
    }

    /// Its sources, as globs.
    pub fn paths(self) -> Vec<String> {
        let folders: &[&str] = match self {
            Self::Cpu => &[],
            Self::Cuda => &["cuda"],
            Self::Hip => &["cuda", "hip"],
            Self::Metal => &["metal"],
            Self::Vulkan => &["vulkan"],
            Self::Sycl => &["sycl"],
            Self::Blas => &["blas"],
        };
        let mut paths: Vec<String> =
            folders.iter().flat_map(|name| SOURCE_ROOTS.map(|root| format!("{root}ggml-{name}*"))).collect();
        if self == Self::Vulkan {
            paths
                .extend(["ggml_vk_generate_shaders.py", "vulkan-shaders", "ggml/src/vulkan-shaders"].map(String::from));
        }
        paths
    }

    /// The value for `-ngl`.
    pub fn layers(self) -> &'static str {
        if self.is_device() { "99" } else { "0" }
    }

    /// Build options as `NAME` or `NAME=VALUE`.
    pub fn options(self, tree: &Tree<'_>, system: BuildSystem) -> Result<Vec<String>, String> {
        let declared = |names: &[&'static str]| names.iter().copied().find(|name| system.declares(tree, name));
        if self == Self::Cpu {
            // Metal is the one back end that is on unasked, on macOS.
            return Ok(Vec::from_iter(match system {
                BuildSystem::Make => declared(&["GGML_NO_METAL", "LLAMA_NO_METAL"]).map(String::from),
                BuildSystem::Cmake => declared(Self::Metal.switches()).map(|name| format!("{name}=OFF")),
            }));
        }
        let switch = declared(self.switches()).ok_or(format!("this commit's {system} build has no {self} option"))?;
        Ok(vec![switch.to_owned()])
    }
}

/// Whether the bytes of a program show that it calls a BLAS library.
pub fn calls_blas(program: &[u8]) -> bool {
    program.windows(BLAS_SYMBOL.len()).any(|window| window == BLAS_SYMBOL.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::super::probe::Memo;
    use super::Backend::*;
    use super::*;

    fn switch(backend: Backend, system: BuildSystem, file: (&str, &str)) -> Option<String> {
        backend.options(&Tree::new(&vec![file], &Memo::default()), system).ok().map(|options| options.join(" "))
    }

    #[test]
    fn each_era_gets_the_spelling_that_it_declares() {
        let eras: [(&str, &[(Backend, &str)]); 4] = [
            ("CMakeLists.txt", &[(Cuda, "LLAMA_CUBLAS"), (Blas, "LLAMA_OPENBLAS")]),
            (
                "CMakeLists.txt",
                &[
                    (Cuda, "LLAMA_CUDA"),
                    (Metal, "LLAMA_METAL"),
                    (Vulkan, "LLAMA_VULKAN"),
                    (Hip, "LLAMA_HIPBLAS"),
                    (Sycl, "LLAMA_SYCL"),
                    (Blas, "LLAMA_BLAS"),
                ],
            ),
            ("ggml/CMakeLists.txt", &[(Cuda, "GGML_CUDA"), (Hip, "GGML_HIPBLAS"), (Blas, "GGML_BLAS")]),
            (
                "ggml/CMakeLists.txt",
                &[(Hip, "GGML_HIP"), (Metal, "GGML_METAL"), (Vulkan, "GGML_VULKAN"), (Sycl, "GGML_SYCL")],
            ),
        ];
        for (path, declared) in eras {
            let options: String = declared.iter().map(|(_, name)| format!("option({name} \"\" OFF)\n")).collect();
            let text =
                format!("{options}option(GGML_HIP_UMA \"\" OFF)\nllama_option_depr(WARNING LLAMA_CUDA GGML_CUDA)");
            for backend in [Cuda, Metal, Vulkan, Hip, Sycl, Blas] {
                let expected = declared.iter().find(|(known, _)| *known == backend).map(|(_, name)| *name);
                assert_eq!(
                    switch(backend, BuildSystem::Cmake, (path, &text)).as_deref(),
                    expected,
                    "{backend} in {text}"
                );
            }
        }
    }

    #[test]
    fn make_gets_the_new_name_when_the_old_one_lingers() {
        let make = |backend, text| switch(backend, BuildSystem::Make, ("Makefile", text));
        assert_eq!(make(Cuda, "ifdef LLAMA_CUBLAS\n").unwrap(), "LLAMA_CUBLAS");
        assert_eq!(make(Cuda, "ifdef LLAMA_CUBLAS\nendif\nifdef GGML_CUDA\n").unwrap(), "GGML_CUDA");
        assert_eq!(make(Blas, "ifdef GGML_OPENBLAS64\nifdef GGML_OPENBLAS\n").unwrap(), "GGML_OPENBLAS");
        assert_eq!(make(Cpu, "\tifndef LLAMA_NO_METAL\n").unwrap(), "LLAMA_NO_METAL");
        assert_eq!(make(Sycl, "ifdef GGML_CUDA\n"), None);
    }
}
