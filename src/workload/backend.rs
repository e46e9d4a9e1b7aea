//! The back end that a cell's arguments and variables ask for, where the user has named none.

use anyhow::{Result, bail};
use clap::ValueEnum;

use crate::llama::backend::Backend;
use crate::llama::flags;
use crate::settings::{CellPlan, UsageError};

/// How the name of each back end's devices starts, in `-dev` and `-ot`.
const DEVICES: &[(&str, Backend)] = &[
    ("cuda", Backend::Cuda),
    ("rocm", Backend::Hip),
    ("vulkan", Backend::Vulkan),
    ("sycl", Backend::Sycl),
    ("metal", Backend::Metal),
    ("mtl", Backend::Metal),
];
/// How the names of its variables start. HIP reads those of CUDA too, so they come last.
const VARIABLES: &[(&str, Backend)] = &[
    ("HIP_", Backend::Hip),
    ("ROCR_", Backend::Hip),
    ("HSA_", Backend::Hip),
    ("GGML_VK_", Backend::Vulkan),
    ("GGML_SYCL_", Backend::Sycl),
    ("ONEAPI_", Backend::Sycl),
    ("GGML_METAL_", Backend::Metal),
    ("CUDA_", Backend::Cuda),
    ("GGML_CUDA_", Backend::Cuda),
];
/// Flags that mean nothing without a GPU.
const PLACING_FLAGS: &[&str] =
    &["-ts", "--tensor-split", "-mg", "--main-gpu", "-ncmoe", "--n-cpu-moe", "-cmoe", "--cpu-moe"];

/// The value of `flag`, or of the variable that stands for it.
fn setting<'p>(plan: &'p CellPlan, flag: &str) -> Option<&'p str> {
    flags::value_of(&plan.arguments, flag).or(flags::value_among(&plan.variables, flag))
}

/// The words with which the cell asks llama.cpp's program to compute on a GPU, if it does.
pub(super) fn wish_for_gpu(plan: &CellPlan) -> Option<String> {
    let (layers, device) = (setting(plan, "-ngl"), setting(plan, "-dev"));
    if plan.run_command.is_some() || device == Some("none") || layers == Some("0") {
        return None;
    }
    let chosen = |flag: &str, value: Option<&str>| Some(format!("{flag} {}", value.filter(|value| *value != "auto")?));
    let placing = PLACING_FLAGS.iter().find(|flag| flags::is_given(&plan.arguments, flag)).map(ToString::to_string);
    chosen("-ngl", layers).or(chosen("-dev", device)).or(placing)
}

/// The back end that the cell's devices or variables belong to.
fn named_in(plan: &CellPlan) -> Option<Backend> {
    let overrides = flags::value_of(&plan.arguments, "-ot").unwrap_or_default().split([',', ';']);
    let targets = overrides.filter_map(|rule| Some(rule.rsplit_once('=')?.1));
    let of_device = setting(plan, "-dev")
        .into_iter()
        .chain(targets)
        .find_map(|device| DEVICES.iter().find(|(start, _)| device.to_lowercase().starts_with(start)));
    // These values hide every device.
    let in_use = || plan.variables.iter().filter(|(_, value)| !["", "-1"].contains(&value.as_str()));
    let of_variable = VARIABLES.iter().find(|(start, _)| in_use().any(|(name, _)| name.starts_with(start)));
    of_device.or(of_variable).map(|(_, backend)| *backend)
}

/// The back end to build or download the cell's program with. A plain build would ignore a wish for a GPU in silence.
pub fn backend_for(plan: &CellPlan) -> Result<Option<Backend>> {
    let is_switched_on = |backend: &Backend| plan.build.options.iter().any(|option| backend.is_named_in(option));
    let has_chosen = plan.build.backend.is_some() || Backend::value_variants().iter().any(is_switched_on);
    if has_chosen || plan.is_custom() || setting(plan, "-dev") == Some("none") {
        return Ok(plan.build.backend);
    }
    match (named_in(plan), wish_for_gpu(plan)) {
        // A plain build on a Mac has Metal.
        (None, Some(words)) if !cfg!(target_os = "macos") => bail!(UsageError(format!(
            "`{words}` asks for a GPU, but nothing says of which kind\n\
             hint: add --backend cuda, hip, vulkan or sycl; or --backend cpu, to measure without one"
        ))),
        (backend, _) => Ok(backend),
    }
}

#[cfg(all(test, not(target_os = "macos")))]
mod tests {
    use super::*;

    /// `line` has variables, arguments and build options.
    fn backend(line: &str) -> Result<Option<Backend>, String> {
        let mut plan = CellPlan::default();
        for word in line.split(' ') {
            match word.split_once('=') {
                _ if word.starts_with("-D") => plan.build.options.push(word.into()),
                Some((name, value)) if name.contains('_') => _ = plan.variables.insert(name.into(), value.into()),
                _ => plan.arguments.push(word.into()),
            }
        }
        backend_for(&plan).map_err(|error| error.to_string())
    }

    #[test]
    fn a_wish_for_a_gpu_names_its_back_end_or_is_refused() {
        let plain = [
            ("CUDA_VISIBLE_DEVICES=0 -ngl 99", Some(Backend::Cuda)),
            ("CUDA_VISIBLE_DEVICES=0 HSA_OVERRIDE_GFX_VERSION=10.3.0", Some(Backend::Hip)),
            ("CUDA_VISIBLE_DEVICES=0 --device Vulkan1", Some(Backend::Vulkan)),
            ("-ngl 99 -ot exps=CPU,attn=ROCm0", Some(Backend::Hip)),
            ("CUDA_VISIBLE_DEVICES=-1 -ngl 0", None),
            ("-ngl 99 -dev none", None),
            ("-ngl 99 -DGGML_CUDA=ON", None),
            ("-p CUDA0", None),
        ];
        for (line, expected) in plain {
            assert_eq!(backend(line), Ok(expected), "{line}");
        }
        for line in ["--n-gpu-layers 99", "-ngl 0,99", "LLAMA_ARG_N_GPU_LAYERS=10", "--n-cpu-moe 12"] {
            assert!(backend(line).unwrap_err().contains("--backend"), "{line}");
        }
    }
}
