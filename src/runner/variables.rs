//! The inherited variables that can shape a run.

use std::collections::BTreeMap;

use super::interface::Mentioned;
use crate::artifact::variables::{self, Names};

/// These choose devices, libraries and interpreters, or tune them.
pub const OF_RUNS: Names = Names(
    "*_VISIBLE_DEVICES GPU_DEVICE_ORDINAL CUDA_* CUBLAS_* CUDNN_* NCCL_* NVIDIA_TF32_OVERRIDE \
     HIP_* HSA_* ROCR_* ROCBLAS_* HIPBLASLT_* GPU_MAX_HW_QUEUES \
     ONEAPI_DEVICE_SELECTOR SYCL_* ZE_* ZES_* UR_L0_* OCL_ICD_* \
     VK_* MESA_* RADV_* ANV_* LP_NUM_THREADS DRI_PRIME AMD_VULKAN_ICD MTL_* METAL_* \
     LD_LIBRARY_PATH LD_PRELOAD LD_BIND_NOW DYLD_* GLIBC_TUNABLES MALLOC_* MIMALLOC_* TCMALLOC_* ASAN_OPTIONS \
     LLAMA_* GGML_* OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* BLIS_* VECLIB_* DNNL_* ONEDNN_* RAYON_NUM_THREADS \
     PYTHONPATH PYTHONHOME PYTHONOPTIMIZE PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX PYTORCH_* TORCH_* XLA_FLAGS JAX_* \
     JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS CLASSPATH NODE_ENV NODE_OPTIONS GOMAXPROCS GOGC GOMEMLIMIT GODEBUG",
);
/// llamatrack sets these for a run itself, or they name one job of a scheduler and would keep it from resuming.
const OF_ONE_JOB: Names = Names("LLAMATRACK_* SLURM_* PBS_* LSB_* GITHUB_* RUNNER_* TMPDIR PATH HOME");

/// Those of `set` that are not overridden for the run. A secret's value is given only as a digest.
pub fn inherited(mentioned: &Mentioned, set: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut found = variables::among(&OF_RUNS, set);
    found.extend(variables::mentioned_among(mentioned.script.as_deref().unwrap_or_default(), set));
    found.retain(|name, _| !OF_ONE_JOB.contains(name) && !mentioned.variables.contains_key(name));
    found
}
