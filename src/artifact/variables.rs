//! The environment variables that can shape a build, in any language.

use std::collections::BTreeMap;
use std::env;

use regex::regex;

use crate::llama::flags::stands_for_flag;
use crate::record::digest;

/// A list of variables' names, separated by spaces. A `*` at either end of one stands for any text.
pub struct Names(pub &'static str);

pub const OF_BUILDS: Names = Names(
    "*FLAGS CC CXX CPP FC F77 F90 AS LD AR NM RANLIB STRIP LIBS LDLIBS CPATH *_INCLUDE_PATH LIBRARY_PATH \
     LD_RUN_PATH COMPILER_PATH GCC_EXEC_PREFIX CCC_OVERRIDE_OPTIONS CL _CL_ INCLUDE LIB CROSS_COMPILE \
     CMAKE_* PKG_CONFIG* MESON_* CONFIG_SITE VCPKG_* CONAN_* NIX_CFLAGS_* NIX_HARDENING_ENABLE \
     SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET ANDROID_NDK* EMCC_* \
     LLAMA_* GGML_* BLA_* OPENBLAS_ROOT MKLROOT OMPI_CC OMPI_CXX MPICH_CC MPICH_CXX \
     CUDACXX CUDAHOSTCXX CUDAARCHS CUDA_HOME CUDA_PATH CUDA_DOCKER_ARCH CUDA_COMPUTE_CAP CUDAToolkit_ROOT NVCC* \
     *_ARCH_LIST HIPCXX HIPCC* HIP_PATH HIP_PLATFORM HIP_CLANG_PATH ROCM_PATH *GPU_TARGETS PYTORCH_ROCM_ARCH \
     ONEAPI_ROOT SYCL_PROGRAM_COMPILE_OPTIONS VULKAN_SDK \
     RUSTC RUSTC_BOOTSTRAP RUSTC_WRAPPER RUSTC_WORKSPACE_WRAPPER RUSTUP_TOOLCHAIN \
     CARGO_BUILD_* CARGO_PROFILE_* CARGO_TARGET_* CARGO_UNSTABLE_* CARGO_INCREMENTAL \
     CGO_* GOOS GOARCH GOAMD64 GOARM GOARM64 GO386 GOEXPERIMENT GOTOOLCHAIN GOROOT GOWORK GO111MODULE \
     PYTHONPATH PYTHONHOME PYTHONOPTIMIZE PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX SKBUILD_* FORCE_CMAKE \
     JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVAC_OPTIONS CLASSPATH MAVEN_OPTS MAVEN_ARGS GRADLE_OPTS \
     NODE_ENV NODE_OPTIONS NODE_PATH BABEL_ENV DOTNET_ROOT SWIFT_EXEC OCAMLPARAM RUBYOPT PERL5LIB",
);
/// These change only how fast a build goes, what it prints or what it leaves in a cache.
const OF_NO_EFFECT: Names =
    Names("*_JOBS *_PARALLEL_LEVEL *_CACHE *_CACHE_DIR *_COLOR_DIAGNOSTICS MFLAGS MAKELEVEL CARGO_MAKEFLAGS");
/// A compiler reads these itself, and ccache does not know it.
const HIDDEN_FROM_CCACHE: Names = Names(
    "CCC_OVERRIDE_OPTIONS COMPILER_PATH GCC_EXEC_PREFIX CL _CL_ NVCC* HIPCC* HIP_* ROCM_PATH NIX_* OMPI_* MPICH_* \
     SDKROOT DEVELOPER_DIR",
);
/// These differ between two shells, two nights of CI or two nodes of a cluster.
const OF_THE_MOMENT: Names = Names(
    "PATH LD_LIBRARY_PATH DYLD_* HOME USER LOGNAME HOSTNAME HOST SHELL TERM* TMPDIR TMP TEMP DISPLAY SSH_* XDG_* \
     CI CI_* GITHUB_* RUNNER_* BUILDKITE_* BUILD_ID BUILD_NUMBER SLURM_* PBS_* LSB_* LLAMATRACK_* *_VISIBLE_DEVICES",
);
/// A build's shell sets these anew.
const OF_THE_SHELL: Names = Names("PWD OLDPWD SHLVL _");
const SECRET_PARTS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "AUTH"];

impl Names {
    pub fn contains(&self, name: &str) -> bool {
        self.0.split_whitespace().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(end), _) => name.ends_with(end),
            (_, Some(start)) => name.starts_with(start),
            _ => name == pattern,
        })
    }
}

pub(super) fn is_of_the_moment(name: &str) -> bool {
    OF_THE_MOMENT.contains(name) || OF_NO_EFFECT.contains(name)
}

pub(super) fn is_hidden_from_ccache(name: &str) -> bool {
    HIDDEN_FROM_CCACHE.contains(name)
}

fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    SECRET_PARTS.iter().any(|part| name.contains(part))
}

/// The variables that are set, and that compilers and build systems are known to read.
pub(super) fn known() -> BTreeMap<String, String> {
    among(&OF_BUILDS, &of_this_process())
}

pub fn of_this_process() -> BTreeMap<String, String> {
    env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
}

/// Those of `names` that are in `set`, apart from secrets and those of no effect.
pub fn among(names: &Names, set: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut known = BTreeMap::new();
    for (name, value) in set {
        // llama.cpp reads these when it runs, and our runs do not get them.
        let is_argument = stands_for_flag(name);
        if names.contains(name) && !OF_NO_EFFECT.contains(name) && !is_secret(name) && !is_argument {
            known.extend(recorded(name, value));
        }
    }
    known
}

/// The variables that are set, and that a script, a Makefile or a CMake list mentions.
pub fn mentioned_in(text: &str) -> BTreeMap<String, String> {
    mentioned_among(text, &of_this_process())
}

/// As `mentioned_in`, on a machine whose variables are `set`.
pub fn mentioned_among(text: &str, set: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mention = regex!(r"(?-u)(?:\$(?:ENV\{|[({])?|ifn?def +|printenv +)([A-Za-z_]\w*)");
    let mut mentioned = BTreeMap::new();
    for found in mention.captures_iter(text) {
        let name = &found[1];
        if let Some(value) = set.get(name)
            && !OF_THE_SHELL.contains(name)
        {
            mentioned.extend(recorded(name, value));
        }
    }
    mentioned
}

/// A variable as it may be stored, or `None` if it says nothing about the build.
pub fn recorded(name: &str, value: &str) -> Option<(String, String)> {
    let mut value = value.to_owned();
    if name == "MAKEFLAGS" {
        // An outer make puts its number of jobs and its pipes here. Only assignments shape a build.
        let assignments = value.split_whitespace().filter(|word| word.contains('=') && !word.starts_with('-'));
        value = assignments.collect::<Vec<_>>().join(" ");
        if value.is_empty() {
            return None;
        }
    }
    if is_secret(name) || regex!(r"(?-u)://[!-.0-~]+@").is_match(&value) {
        value = format!("digest {}", digest([value]));
    }
    Some((name.to_owned(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_recorded_only_as_a_digest() {
        let value = |name, value| recorded(name, value).unwrap().1;
        assert_eq!(value("CFLAGS", "-O2"), "-O2");
        assert!(!value("HF_TOKEN", "hunter2").contains("hunter2"));
        assert!(!value("INDEX", "https://me:hunter2@example.invalid/").contains("hunter2"));
        assert_ne!(value("HF_TOKEN", "hunter2"), value("HF_TOKEN", "hunter3"));
    }

    #[test]
    fn an_outer_makes_jobs_are_left_out_and_its_assignments_kept() {
        assert_eq!(recorded("MAKEFLAGS", "w -j8 --jobserver-auth=fifo:/tmp/GMfifo7"), None);
        assert_eq!(recorded("MAKEFLAGS", "-j8 -- OPT=-O1").unwrap().1, "OPT=-O1");
    }
}
