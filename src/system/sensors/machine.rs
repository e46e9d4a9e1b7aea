//! Which machine this is.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::record::MachineId;

/// This machine, as runs and builds are told apart by it.
#[derive(Clone, Debug)]
pub struct Machine {
    pub id: MachineId,
    /// The processor's name and instruction sets: what `-march=native` depends on.
    pub processor_key: String,
    /// The cores that this process may use.
    pub cores: usize,
}

impl Machine {
    /// The memory that can be had without swapping, in KB. In a container that is at most what its limit leaves.
    pub fn free_memory_kb() -> u64 {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let Ok(system) = System::new_with_specifics(wanted) else { return 0 };
        let in_container =
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
        system.available_memory().min(in_container) / 1024
    }

    pub fn detect() -> Self {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).ok();
        let brand = system.as_ref().and_then(|system| system.cpus().first()).map_or("", |cpu| cpu.brand().trim());
        let memory_gib = system.as_ref().map_or(0, System::total_memory) as f64 / f64::from(1 << 30);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Virtual machines give one name, such as "AMD EPYC", to several generations.
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let features = cpuinfo.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        let id = MachineId {
            host: System::host_name().unwrap_or_default(),
            processor: brand.to_owned(),
            cores,
            memory_gib: memory_gib.round() as u64,
            system: format!("{os} {arch}"),
            ..MachineId::default()
        };
        Self { id, processor_key: format!("{arch} {brand} {}", features.unwrap_or_default()), cores }
    }
}
