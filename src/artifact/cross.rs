//! Aims llama.cpp's recipe at a target: its compilers, and its processor wherever a tree would ask about this one.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::llama::BuildSystem;
use crate::record::quoted;
use crate::system::target::Platform;

/// The compiler's flags that stand in for `-march=native`.
const TUNING_VARIABLE: &str = "LLAMATRACK_TUNING";
const NATIVE_FLAGS: [&str; 3] = ["-march=native", "-mcpu=native", "-mtune=native"];
const NDK_VARIABLES: &[&str] = &["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"];
/// Upstream's choice.
const ANDROID_LEVEL: u32 = 28;

/// An x86 feature as Linux names it and as compilers do, and the variable in which early Makefiles look for it here.
const X86_FEATURES: &[(&str, &str, Option<&str>)] = &[
    ("pni", "sse3", Some("SSE3_M")),
    ("ssse3", "ssse3", None),
    ("sse4_2", "sse4.2", None),
    ("popcnt", "popcnt", None),
    ("avx", "avx", Some("AVX1_M")),
    ("avx2", "avx2", Some("AVX2_M")),
    ("fma", "fma", Some("FMA_M")),
    ("f16c", "f16c", Some("F16C_M")),
    ("bmi1", "bmi", None),
    ("bmi2", "bmi2", None),
    ("avx_vnni", "avxvnni", None),
    ("avx512f", "avx512f", Some("AVX512F_M")),
    ("avx512bw", "avx512bw", Some("AVX512BW_M")),
    ("avx512dq", "avx512dq", Some("AVX512DQ_M")),
    ("avx512vl", "avx512vl", Some("AVX512VL_M")),
    ("avx512cd", "avx512cd", Some("AVX512CD_M")),
    ("avx512er", "avx512er", Some("AVX512ER_M")),
    ("avx512pf", "avx512pf", Some("AVX512PF_M")),
    ("avx512ifma", "avx512ifma", Some("AVX512IFMA_M")),
    ("avx512vbmi", "avx512vbmi", None),
    ("avx512_vnni", "avx512vnni", None),
    ("avx512_bf16", "avx512bf16", None),
    ("amx_tile", "amx-tile", None),
    ("amx_int8", "amx-int8", None),
];
/// An ARM64 feature as Linux names it and as compilers do. Each needs version 8.2 of the architecture.
const ARM_FEATURES: &[(&str, &str)] = &[("asimddp", "dotprod"), ("asimdhp", "fp16"), ("i8mm", "i8mm"), ("sve", "sve")];

fn ndk() -> Option<PathBuf> {
    NDK_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from).find(|folder| folder.is_dir())
}

/// What the names of Debian's cross compilers for `target` start with.
fn triple(target: &Platform) -> String {
    match target.arch.as_str() {
        "arm" => "arm-linux-gnueabihf".to_owned(),
        "x86" => "i686-linux-gnu".to_owned(),
        arch => format!("{arch}-linux-gnu"),
    }
}

/// The commands for C and C++, unless this machine's own compilers serve or none is known.
pub fn compilers(target: &Platform) -> Option<[String; 2]> {
    match target.system.as_str() {
        _ if target.is_like_ours() => None,
        // The target's own libraries may be older than the cross compiler's, or missing.
        "linux" => Some(["gcc", "g++"].map(|name| format!("{}-{name} -static", triple(target)))),
        "android" => {
            let host = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
            let folder = ndk()?.join(format!("toolchains/llvm/prebuilt/{host}-x86_64/bin"));
            let start = if target.arch == "arm" {
                "armv7a-linux-androideabi".into()
            } else {
                format!("{}-linux-android", target.arch)
            };
            let command = |name| quoted([folder.join(format!("{start}{ANDROID_LEVEL}-{name}")).to_string_lossy()]);
            Some([command("clang"), command("clang++")])
        }
        _ => None,
    }
}

/// Whether a compiler whose `-dumpmachine` prints `machine` makes programs for `target`.
pub fn makes_programs_for(machine: &str, target: &Platform) -> bool {
    let arch = match machine.split('-').next().unwrap_or_default() {
        "arm64" => "aarch64",
        "i686" => "x86",
        arch if arch.starts_with("arm") => "arm",
        arch => arch,
    };
    let system = if target.system == "macos" { "darwin" } else { &target.system };
    arch == target.arch && machine.contains(system)
}

/// How to get compilers for `target`.
pub fn hint(target: &Platform) -> String {
    let install = match target.system.as_str() {
        "linux" => format!("install Debian's g++-{}, ", triple(target).replace('_', "-")),
        "android" => format!("install the Android NDK and set {} to its folder, ", NDK_VARIABLES[0]),
        _ => String::new(),
    };
    format!("{install}name compilers for it in CC and CXX, or download its programs with --releases github")
}

/// The architecture of an ARM64 target, as `-march` takes it.
fn arm_architecture(target: &Platform) -> String {
    let features = ARM_FEATURES.iter().filter(|(name, _)| target.features.contains(*name));
    let features = String::from_iter(features.map(|(_, name)| format!("+{name}")));
    if features.is_empty() { "armv8-a".into() } else { format!("armv8.2-a{features}") }
}

/// What a build for `target` needs in its environment. The user's own `CC` and `CXX` stand.
pub fn variables(target: &Platform) -> BTreeMap<String, String> {
    let tuning = match target.arch.as_str() {
        _ if target.features.is_empty() => Vec::new(),
        "aarch64" => vec![format!("-march={}", arm_architecture(target))],
        _ => {
            let features = X86_FEATURES.iter().filter(|(name, ..)| target.features.contains(*name));
            features.map(|(_, flag, _)| format!("-m{flag}")).collect()
        }
    };
    let mut variables = BTreeMap::from([(TUNING_VARIABLE.to_owned(), tuning.join(" "))]);
    let compilers = ["CC", "CXX"].into_iter().zip(compilers(target).into_iter().flatten());
    variables.extend(
        compilers.filter(|(name, _)| env::var_os(name).is_none()).map(|(name, command)| (name.to_owned(), command)),
    );
    variables
}

/// The option that has kernels compiled for the target's NVIDIA cards, in place of this machine's.
pub fn cards(target: &Platform) -> Option<String> {
    let cards = Vec::from_iter(target.cuda.iter().map(|card| format!("{card}-real")));
    (!cards.is_empty()).then(|| format!("CMAKE_CUDA_ARCHITECTURES={}", cards.join(";")))
}

/// The options that tell a tree's build files what they would find out if they ran on `target`.
pub fn options(target: &Platform, system: BuildSystem) -> Vec<String> {
    let kernel = if target.system == "macos" { "Darwin" } else { "Linux" };
    let (machine, is_android) = (&target.machine, target.system == "android");
    let mut options = Vec::new();
    if system == BuildSystem::Make {
        if !target.is_like_ours() {
            options.extend([format!("UNAME_S={kernel}"), format!("UNAME_M={machine}"), format!("UNAME_P={machine}")]);
        }
        for (name, flag, variable) in X86_FEATURES.iter().filter(|_| target.arch == "x86_64" && kernel == "Linux") {
            let found = if target.features.contains(*name) { flag } else { "" };
            options.extend(variable.map(|variable| format!("{variable}={found}")));
        }
        if is_android {
            options.extend(["LLAMA_NO_OPENMP=1", "GGML_NO_OPENMP=1", "LDFLAGS=-static-libstdc++"].map(String::from));
        }
        return options;
    }
    match ndk().filter(|_| is_android) {
        Some(ndk) => {
            let abi = match target.arch.as_str() {
                "aarch64" => "arm64-v8a",
                "arm" => "armeabi-v7a",
                arch => arch,
            };
            options.push(format!("CMAKE_TOOLCHAIN_FILE={}", ndk.join("build/cmake/android.toolchain.cmake").display()));
            options.extend([format!("ANDROID_ABI={abi}"), format!("ANDROID_PLATFORM={ANDROID_LEVEL}")]);
            options.extend(["LLAMA_OPENMP=OFF", "GGML_OPENMP=OFF"].map(String::from));
        }
        None if target.is_like_ours() => {}
        None => options.extend([format!("CMAKE_SYSTEM_NAME={kernel}"), format!("CMAKE_SYSTEM_PROCESSOR={machine}")]),
    }
    // For x86 this only adds `-march=native`, which `retune` replaces. For ARM it would run test programs here.
    options.push(format!("GGML_NATIVE={}", if target.arch == "x86_64" { "ON" } else { "OFF" }));
    if target.arch == "aarch64" && !target.features.is_empty() {
        options.push(format!("GGML_CPU_ARM_ARCH={}", arm_architecture(target)));
    }
    options.iter().map(|option| format!("-D{option}")).collect()
}

/// In a build for a target, `command` with the target's flags in place of those that tune it to this machine.
pub fn retune(command: Vec<OsString>) -> Vec<OsString> {
    let Ok(tuning) = env::var(TUNING_VARIABLE) else { return command };
    let mut retuned = Vec::new();
    for word in command {
        match word.to_str().filter(|word| NATIVE_FLAGS.iter().any(|flag| word.contains(flag))) {
            Some(flag) if NATIVE_FLAGS.contains(&flag) => retuned.extend(tuning.split_whitespace().map(OsString::from)),
            // nvcc takes all the flags for the host's compiler as one word.
            Some(flags) => retuned
                .push(NATIVE_FLAGS.iter().fold(flags.to_owned(), |flags, flag| flags.replace(flag, &tuning)).into()),
            None => retuned.push(word),
        }
    }
    retuned
}
