//! Reads from a run's log where the model was computed, and holds that against what was asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::backend::Backend;
use super::buffers::{self, Buffer, Contents};
use super::flags;
use crate::record::{DeviceUse, one_line};

/// The starts of the names of main memory. Whatever has another name is a device, so a new back end needs no entry.
const MAIN_MEMORY: [&str; 3] = ["cpu", "amx", "blas"];
/// The back ends whose devices are not named after them.
const RESPELLED: [(&str, &str); 4] = [("rocm", "hip"), ("mtl", "metal"), ("htp", "hexagon"), ("cublas", "cuda")];
/// Stands for the back end of a device that a log does not trace to one.
const UNNAMED: &str = "gpu";

type Backends = BTreeSet<String>;

/// Hides every device from a program that has no `-dev`.
pub const HIDING_VARIABLES: [(&str, &str); 3] =
    [("CUDA_VISIBLE_DEVICES", "-1"), ("HIP_VISIBLE_DEVICES", "-1"), ("GGML_VK_VISIBLE_DEVICES", "")];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Before buffers were listed, builds said only how many layers went to their one back end.
static OLD_LAYERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:offloaded|\[\w+\] offloading) ([0-9]+)[/ ]"));
static OLD_BACKEND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"using (\w+) for GPU|found [1-9][0-9]* (\w+) devices|\[(cublas|opencl)\] offloading"));
static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[Ff]ound [1-9][0-9]* (\w+) devices|using device (\w+) \("));
/// `test-backend-ops` has no model. It names each device, and then times operations unless it skips the device.
static TESTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^Backend [0-9]+/[0-9]+:? \(?(\w+)\)?\n  (?:Device description|Backend name)"));
/// The wordings of a device's description, best first.
static DESCRIPTIONS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        r"using device [A-Za-z]\w* \((.*?)\)(?: \((?:unknown id|[0-9a-f:.]+)\))? - [0-9]+ MiB free",
        r"- device [0-9]+: \w+ \((.+)\)",
        r"Device description: (.+)",
        r"Device [0-9]+: ([^,\n]+)",
        r"(?:ggml_vulkan: [0-9]+ =|ggml_vulkan: Using|Vulkan[0-9]+:) ([^|\n]+)\|",
        r"GPU name: +(.+)",
    ]
    .map(pattern)
});

fn is_main_memory(place: &str) -> bool {
    let place = place.to_lowercase();
    place.ends_with("_host") || MAIN_MEMORY.iter().any(|start| place.starts_with(start))
}

/// The back end in a name such as `CUDA0`, `Metal_Mapped` or `RPC[host]`. A card's own name has none.
fn backend_in(name: &str) -> Option<String> {
    static STEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z]+)(?:[0-9]+-|[0-9]*(?:$|[_\[]))"));
    let stem = STEM.captures(name)?[1].to_lowercase();
    if is_main_memory(&stem) {
        return None;
    }
    Some(RESPELLED.iter().find(|(name, _)| *name == stem).map_or(stem, |(_, backend)| (*backend).to_owned()))
}

fn backends_named_by(lines: &Regex, log: &str) -> Backends {
    let named = |found: regex::Captures<'_>| backend_in(found.iter().skip(1).flatten().next()?.as_str());
    lines.captures_iter(log).filter_map(named).collect()
}

/// The back ends behind a buffer that is named after a card, or after a group of devices as `Meta()` is.
fn backends_behind(buffers: &[Buffer<'_>], log: &str) -> Backends {
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"- device [0-9]+: (\w+) \("));
    // A back end that is in use also takes pinned main memory, under its own name.
    let pinning =
        buffers.iter().filter(|buffer| is_main_memory(buffer.place)).filter_map(|buffer| backend_in(buffer.place));
    let evidence = [backends_named_by(&MEMBER, log), pinning.collect(), backends_named_by(&LISTED, log)];
    evidence.into_iter().find(|backends| !backends.is_empty()).unwrap_or_else(|| [UNNAMED.to_owned()].into())
}

fn backends_with(contents: Contents, buffers: &[Buffer<'_>], log: &str) -> Backends {
    // `--fit` first loads the model on trial, with buffers of size 0.
    let filled = buffers.iter().filter(|buffer| buffer.contents == contents && buffer.mib > 0.0);
    let on_devices = filled.filter(|buffer| !is_main_memory(buffer.place));
    let named: BTreeSet<Option<String>> = on_devices.map(|buffer| backend_in(buffer.place)).collect();
    let mut backends = if named.contains(&None) { backends_behind(buffers, log) } else { Backends::new() };
    backends.extend(named.into_iter().flatten());
    backends
}

/// The MiB that a log's buffers take on devices, if any. Of contexts that follow each other, the largest counts.
pub fn buffers_mib(log: &str) -> Option<f64> {
    let buffers = Vec::from_iter(buffers::listed_in(log));
    let mut largest: BTreeMap<Contents, f64> = BTreeMap::new();
    let mut is_trial = false;
    for list in buffers.chunk_by(|a, b| a.contents == b.contents) {
        // `--fit` first loads the model on trial, with weights of size 0.
        if list[0].contents == Contents::Weights {
            is_trial = list.iter().all(|buffer| buffer.mib == 0.0);
        }
        if !is_trial {
            let on_devices = list.iter().filter(|buffer| !is_main_memory(buffer.place));
            let size = largest.entry(list[0].contents).or_default();
            *size = size.max(on_devices.map(|buffer| buffer.mib).sum());
        }
    }
    Some(largest.values().sum()).filter(|size: &f64| size.is_normal())
}

/// What a log shows of the back ends other than the CPU.
pub struct Placement {
    /// Those that hold weights.
    holding: Backends,
    /// Those that have room to compute in.
    computing: Backends,
    /// Those that found a device.
    listed: Backends,
    names: Vec<String>,
    /// The log has the lines that would show a device.
    would_show_device: bool,
    /// It is from before any layer could be offloaded, and a BLAS library multiplies large matrices.
    has_only_blas: bool,
}

impl Placement {
    pub fn read(log: &str) -> Self {
        let buffers = Vec::from_iter(buffers::listed_in(log));
        let mut holding = backends_with(Contents::Weights, &buffers, log);
        holding.extend(backends_named_by(&TESTED, log));
        let mut listed = backends_named_by(&LISTED, log);
        let has_metal = log.contains("ggml_metal_init");
        if has_metal {
            listed.insert("metal".into());
        }
        let old_layers = OLD_LAYERS.captures(log).map(|found| &found[1] != "0");
        let lists_weights = buffers.iter().any(|buffer| buffer.contents == Contents::Weights);
        if !lists_weights && !log.contains("failed to initialize") {
            let old_backends = backends_named_by(&OLD_BACKEND, log);
            if old_layers == Some(true) {
                holding.extend(old_backends.iter().cloned());
            }
            listed.extend(old_backends);
            // Metal was then started only to take the whole model.
            if has_metal && old_layers != Some(false) {
                holding.insert("metal".into());
            }
        }
        let described = DESCRIPTIONS.iter().find(|wording| wording.is_match(log));
        let names: BTreeSet<String> = described
            .into_iter()
            .flat_map(|wording| wording.captures_iter(log))
            .map(|found| one_line(&found[1]))
            .collect();
        let has_loaded = log.contains("model_load") || log.contains("load_tensors:") || TESTED.is_match(log);
        Self {
            would_show_device: has_loaded || !holding.is_empty(),
            has_only_blas: log.contains("| BLAS = 1") && old_layers.is_none() && !log.contains("load_tensors:"),
            holding,
            computing: backends_with(Contents::Compute, &buffers, log),
            listed,
            names: names.into_iter().collect(),
        }
    }

    /// Where the model was computed, or `None` if the log does not say.
    pub fn device_use(&self) -> Option<DeviceUse> {
        let only_assists = self.holding.is_empty();
        let backends = if only_assists { &self.computing } else { &self.holding };
        if backends.is_empty() {
            return self.would_show_device.then(DeviceUse::cpu);
        }
        let backend = Vec::from_iter(backends.iter().cloned()).join("+");
        Some(DeviceUse { backend, names: self.names.clone(), only_assists })
    }

    /// Why a run with these `arguments` does not count as one on `backend`, if it does not.
    pub fn objection(&self, backend: Backend, arguments: &[String]) -> Option<String> {
        if !backend.is_device() {
            let used = self.device_use().filter(|used| *used != DeviceUse::cpu())?;
            return Some(format!("it was to run on the CPU alone, but its output shows {used}"));
        }
        let name = backend.to_string();
        let is_refused = flags::value_of(arguments, "-dev") == Some("none");
        let has_it = |backends: &Backends| backends.contains(&name) || backends.contains(UNNAMED);
        // A build with two back ends gives a card to only one of them, though both have listed it.
        let in_use = if self.holding.is_empty() { &self.computing } else { &self.holding };
        let is_at_hand = has_it(in_use) || (in_use.is_empty() && has_it(&self.listed));
        // Before b542 cuBLAS took no layers, printed nothing of its own, and stopped the program if it had no card.
        let is_first_cublas = backend == Backend::Cuda && self.has_only_blas;
        if has_it(&self.holding) || is_first_cublas {
            return None;
        }
        if is_at_hand && !is_refused && !asks_for_layers(arguments) {
            return None;
        }
        Some(match self.device_use() {
            Some(used) if !in_use.is_empty() && !has_it(in_use) => format!("it ran on {used}, not on {backend}"),
            None if is_at_hand && !is_refused => {
                format!("its output lists a {backend} device, but not where the model went; leave its log on")
            }
            _ => format!("it ran on the CPU: its output shows no use of {backend}"),
        })
    }
}

/// Without `-ngl` the choice is the program's, and `-ot` may move every weight back.
fn asks_for_layers(arguments: &[String]) -> bool {
    let has_layers =
        flags::value_of(arguments, "-ngl").is_some_and(|counts| counts.split(',').any(|count| count != "0"));
    has_layers && flags::value_of(arguments, "-ot").is_none()
}

#[cfg(test)]
mod tests {
    use super::Backend::*;
    use super::*;

    const LISTS_CUDA: &str = "ggml_cuda_init: found 1 CUDA devices:\n  Device 0: Card A, compute capability 8.9\n";

    fn objection(backend: Backend, arguments: &str, log: &str) -> Option<String> {
        Placement::read(log).objection(backend, &Vec::from_iter(arguments.split(' ').map(String::from)))
    }

    #[test]
    fn each_eras_wording_shows_the_device() {
        let cases = [
            (Cuda, "llama_model_load_internal: [cublas] offloading 32 layers to GPU".to_owned(), "cuda"),
            (Cuda, format!("{LISTS_CUDA}llm_load_tensors: offloaded 35/35 layers to GPU"), "cuda: Card A"),
            (Hip, "x: using ROCm for GPU acceleration\nx: offloaded 9/35 layers to GPU".into(), "hip"),
            (Metal, "ggml_metal_init: GPU name:   Apple M2".into(), "metal: Apple M2"),
            (Cuda, format!("{LISTS_CUDA}llm_load_tensors:   CUDA_Split buffer size =  3577.56 MiB"), "cuda: Card A"),
            (Metal, "load_tensors:  MTL0_Mapped model buffer size =  12,50 MiB".into(), "metal"),
            (
                Vulkan,
                "x: using device Vulkan0 (llvmpipe (256 bits)) (unknown id) - 216 MiB free\n\
                 load_tensors:      Vulkan0 model buffer size =     0.08 MiB"
                    .into(),
                "vulkan: llvmpipe (256 bits)",
            ),
            (Cuda, "Backend 1/2: CUDA0\n  Device description: Card A\n".into(), "cuda: Card A"),
        ];
        for (backend, log, shown) in cases {
            assert_eq!(objection(backend, "-ngl 99", &log), None, "{log}");
            assert_eq!(Placement::read(&log).device_use().unwrap().to_string(), shown);
            assert!(objection(Cpu, "-ngl 0", &log).unwrap().contains(shown));
            assert!(objection(Sycl, "-ngl 99", &log).unwrap().contains("not on sycl"));
        }
        assert_eq!(objection(Cuda, "-ngl 99", "llama_model_load: x\nsystem_info: n_threads = 1 | BLAS = 1 |"), None);
    }

    #[test]
    fn a_device_that_is_only_listed_counts_only_if_no_layers_were_asked_for() {
        let on_cpu = format!(
            "{LISTS_CUDA}load_tensors: offloaded 3/3 layers to GPU\nload_tensors: CUDA0 model buffer size = 0.00 MiB\n\
             load_tensors: CUDA_Host model buffer size = 9.00 MiB\nx: CUDA0 compute buffer size = 0.19 MiB"
        );
        assert!(objection(Cuda, "-ngl 99", &on_cpu).unwrap().contains("it ran on the CPU"));
        assert!(objection(Cuda, "-ngl 99", LISTS_CUDA).unwrap().contains("not where the model went"));
        assert_eq!(objection(Cuda, "--n-gpu-layers 0", &on_cpu), None);
        assert_eq!(objection(Cuda, "-fit on", &on_cpu), None);
        assert!(objection(Cuda, "-dev none", &on_cpu).is_some());
        assert!(objection(Cpu, "-ngl 0", &on_cpu).unwrap().contains("cpu, assisted by cuda"));
        assert!(objection(Cuda, "-ngl 0", "found 0 CUDA devices\nx: offloaded 0/33 layers to GPU").is_some());
    }

    #[test]
    fn another_back_end_without_a_device_does_no_harm() {
        let log = "ggml_vulkan: No devices found.\nload_tensors: CUDA0 model buffer size = 9.00 MiB";
        assert_eq!(objection(Cuda, "-ngl 99", log), None);
    }

    fn shown(log: &str) -> String {
        Placement::read(log).device_use().unwrap().to_string()
    }

    #[test]
    fn a_buffer_that_is_not_named_after_its_back_end_is_traced_to_it() {
        let by_card = "ggml_vulkan: Found 1 Vulkan devices:\nVulkan0: Card A (DRIVER B) (b) | uma: 1 |\n\
            llm_load_tensors: Card A (DRIVER B) buffer size =  900.00 MiB";
        let meta = "0.1.2 I load_tensors:       Meta() model buffer size =  900.00 MiB\n";
        let cases = [
            (Vulkan, by_card.to_owned(), "vulkan: Card A (DRIVER B) (b)"),
            (
                Vulkan,
                format!("{LISTS_CUDA}x: - device 0: Vulkan0 (Card B (2 bits))\n{meta}"),
                "vulkan: Card B (2 bits)",
            ),
            (Hip, format!("{meta}x:  ROCm_Host compute buffer size =  9.00 MiB"), "hip"),
            (Metal, meta.to_owned(), "gpu"),
        ];
        for (backend, log, device) in cases {
            assert_eq!((objection(backend, "-ngl 99", &log), shown(&log)), (None, device.into()));
            assert!(objection(Cpu, "-ngl 0", &log).is_some(), "{log}");
        }
    }

    #[test]
    fn any_buffer_outside_main_memory_is_a_devices() {
        let on = |place: &str| shown(&format!("load_tensors: {place} model buffer size = 9.00 MiB"));
        let places = ["Novel0", "HTP0-REPACK", "RPC0[host:1]", "CPU_REPACK", "AMX", "Novel_Host"];
        assert_eq!(places.map(on), ["novel", "hexagon", "rpc", "cpu", "cpu", "cpu"]);
    }

    #[test]
    fn a_back_end_that_lists_a_card_and_leaves_it_to_another_does_not_count() {
        for line in ["load_tensors: CUDA0 model", "sched_reserve: CUDA0 compute"] {
            let log = format!("ggml_vulkan: Found 1 Vulkan devices:\n{line} buffer size = 9.00 MiB");
            assert!(objection(Vulkan, "-n 8", &log).unwrap().ends_with("cuda, not on vulkan"), "{log}");
        }
    }
}
