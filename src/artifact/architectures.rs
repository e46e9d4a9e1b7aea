//! The GPU architectures that a build is for: those that the user names, or else those of the cards present.
//!
//! Left to itself, llama.cpp compiles each kernel for up to ten, or for `native`, which no cache can see through.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::llama::recipe::value_in;
use crate::system::process::output_of;

/// The names under which CMake and the Makefiles have taken them. Any one serves for both.
const CUDA_NAMES: &[&str] = &["CMAKE_CUDA_ARCHITECTURES", "CUDA_DOCKER_ARCH", "CUDAARCHS"];
pub(super) const HIP_NAMES: &[&str] = &["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"];
/// The starts of nvcc's flags that choose an architecture.
const NVCC_FLAGS: &[&str] = &["-arch", "--gpu-architecture", "-gencode", "--generate-code"];

/// NVIDIA's architectures as CMake spells them, such as `86-real`. With none, the tree's own choice stands.
pub(super) fn for_cuda(options: &[String], nvcc: &Path) -> Vec<String> {
    if let Some(named) = named(options, CUDA_NAMES) {
        return named.iter().map(|name| in_cmake_spelling(name)).collect();
    }
    let Some(known) = output_of([nvcc.as_os_str(), "--list-gpu-arch".as_ref()].into_iter()) else { return Vec::new() };
    let cards = output_of(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"].into_iter());
    of_nvidia_cards(&cards.unwrap_or_default(), &known)
}

/// AMD's architectures, such as `gfx1100`. `lister` is ROCm's `amdgpu-arch`.
pub(super) fn for_hip(options: &[String], lister: &Path) -> Vec<String> {
    named(options, HIP_NAMES).unwrap_or_else(|| {
        let listing = output_of([lister].into_iter()).unwrap_or_default();
        let cards: BTreeSet<&str> = listing.split_whitespace().filter(|name| name.starts_with("gfx")).collect();
        cards.into_iter().map(String::from).collect()
    })
}

/// A build option beats a variable.
fn named(options: &[String], names: &[&str]) -> Option<Vec<String>> {
    let from_option = names.iter().find_map(|name| value_in(options, name).map(String::from));
    let list = from_option.or_else(|| names.iter().find_map(|name| env::var(name).ok()))?;
    let named: Vec<String> = list.split([';', ',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
    if named.is_empty() || named == ["native"] { None } else { Some(named) }
}

fn in_cmake_spelling(name: &str) -> String {
    match name.strip_prefix("compute_") {
        Some(number) => format!("{number}-virtual"),
        None => name.trim_start_matches("sm_").to_owned(),
    }
}

/// `cards` has a line such as `8.6` for each card, and `known` one such as `compute_86` for each that nvcc has.
fn of_nvidia_cards(cards: &str, known: &str) -> Vec<String> {
    let numbers: BTreeSet<String> = cards.split_whitespace().map(|card| card.replace('.', "")).collect();
    let is_known = |number: &String| known.split_whitespace().any(|name| name == format!("compute_{number}"));
    // A card that is newer than nvcc runs only the portable code that the tree's own choice includes.
    if !numbers.iter().all(is_known) {
        return Vec::new();
    }
    numbers.iter().map(|number| format!("{number}-real")).collect()
}

/// Whether a compiler's flag asks for the architecture of whichever card is present.
pub(super) fn is_native(word: &OsStr) -> bool {
    ["-arch=native", "--gpu-architecture=native", "--offload-arch=native"].iter().any(|flag| word == *flag)
}

/// Gives `wanted` to an nvcc command that names no architecture, or `native`. Early trees have no option for it.
pub(super) fn apply_to_nvcc(command: &mut Vec<OsString>, wanted: &str) {
    let is_nvcc = command.first().is_some_and(|program| Path::new(program).file_stem() == Some("nvcc".as_ref()));
    let names_one = |word: &OsString| {
        !is_native(word) && NVCC_FLAGS.iter().any(|flag| word.as_encoded_bytes().starts_with(flag.as_bytes()))
    };
    let flags: Vec<String> = wanted.split(';').filter_map(nvcc_flag).collect();
    if is_nvcc && !flags.is_empty() && !command.iter().any(names_one) {
        command.retain(|word| !is_native(word));
        command.extend(flags.into_iter().map(OsString::from));
    }
}

/// Returns `None` for what is no architecture, such as CMake's `OFF`.
fn nvcc_flag(architecture: &str) -> Option<String> {
    if architecture.starts_with("all") {
        return Some(format!("-arch={architecture}"));
    }
    if !architecture.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let (number, kind) = architecture.split_once('-').unwrap_or((architecture, ""));
    let code = match kind {
        "real" => format!("sm_{number}"),
        "virtual" => format!("compute_{number}"),
        _ => format!("[compute_{number},sm_{number}]"),
    };
    Some(format!("--generate-code=arch=compute_{number},code={code}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_card_counts_once_unless_nvcc_lacks_one() {
        let known = "compute_75\ncompute_86\n";
        assert_eq!(of_nvidia_cards("8.6\n7.5\n8.6\n", known), ["75-real", "86-real"]);
        assert!(of_nvidia_cards("8.6\n12.0\n", known).is_empty());
        assert!(of_nvidia_cards("[N/A]\n", known).is_empty());
    }

    #[test]
    fn either_build_systems_option_names_the_architectures() {
        let chosen = |option: &str| for_cuda(&[option.to_owned()], Path::new("no-nvcc"));
        assert_eq!(chosen("-DCMAKE_CUDA_ARCHITECTURES:STRING=75;86-real"), ["75", "86-real"]);
        assert_eq!(chosen("CUDA_DOCKER_ARCH=sm_86"), ["86"]);
        assert_eq!(chosen("CUDA_DOCKER_ARCH=compute_61"), ["61-virtual"]);
        assert!(chosen("CMAKE_CUDA_ARCHITECTURES=native").is_empty());
    }

    #[test]
    fn an_architecture_that_the_tree_names_is_kept() {
        let applied = |line: &str, wanted: &str| {
            let mut command: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            apply_to_nvcc(&mut command, wanted);
            command.join(OsStr::new(" "))
        };
        assert_eq!(applied("nvcc -arch=native", "86-real"), "nvcc --generate-code=arch=compute_86,code=sm_86");
        assert_eq!(applied("nvcc", "61"), "nvcc --generate-code=arch=compute_61,code=[compute_61,sm_61]");
        assert_eq!(applied("nvcc -arch=sm_61", "86"), "nvcc -arch=sm_61");
        assert_eq!(applied("nvcc -arch=native", "OFF"), "nvcc -arch=native");
        assert_eq!(applied("hipcc -x hip", "86"), "hipcc -x hip");
    }
}
