//! NVIDIA cards, through the driver's library, which is loaded when it is first needed.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device, Nvml};

use super::sensor::Sensor;
use super::series::Reading;

static LIBRARY: LazyLock<Result<Nvml, NvmlError>> = LazyLock::new(Nvml::init);

/// The NVIDIA cards that this process may read.
pub struct Nvidia(Vec<Card>);

/// One card, with the two names that `--devices` may give it.
struct Card {
    index: u32,
    uuid: Option<String>,
    device: Device<'static>,
}

impl Nvidia {
    pub fn open() -> Result<Self> {
        let library =
            LIBRARY.as_ref().map_err(|error| anyhow!("NVML cannot be used ({error}); install NVIDIA's driver"))?;
        // In a container or a Slurm job, other users' cards are counted but forbidden.
        let card = |index: u32| {
            library.device_by_index(index).ok().map(|device| Card { index, uuid: device.uuid().ok(), device })
        };
        let cards: Vec<_> = (0..library.device_count().unwrap_or_default()).filter_map(card).collect();
        ensure!(!cards.is_empty(), "NVML shows no card that may be read; check `nvidia-smi`");
        Ok(Self(cards))
    }
}

/// Each card's name and driver, or nothing where there is no NVML.
pub fn cards() -> Vec<String> {
    let (Ok(library), Ok(Nvidia(cards))) = (LIBRARY.as_ref(), Nvidia::open()) else { return Vec::new() };
    let driver = library.sys_driver_version().unwrap_or_default();
    cards.iter().filter_map(|Card { device, .. }| Some(format!("{} (nvidia {driver})", device.name().ok()?))).collect()
}

/// The bytes that each process holds. One that uses Vulkan may be in both lists, with the same figure.
fn held_by_process(device: &Device<'_>) -> HashMap<u32, u64> {
    let held = |process: ProcessInfo| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some((process.pid, bytes)),
        UsedGpuMemory::Unavailable => None,
    };
    let lists = [device.running_compute_processes(), device.running_graphics_processes()];
    lists.into_iter().flatten().flatten().filter_map(held).collect()
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl Sensor for Nvidia {
    fn read(&mut self, time: f64, run: &[u32]) -> Vec<Reading> {
        let reading = |Card { index, uuid, device }: &Card| {
            let held = held_by_process(device);
            // A card that shares main memory has no total, but still says what each process holds.
            let held_by_all = |_| device.running_compute_processes_count().map(|_| held.values().sum());
            let used = device.memory_info().map(|memory| memory.used).or_else(held_by_all);
            Reading {
                time,
                card: index.to_string(),
                uuid: uuid.clone(),
                memory_mb: used.ok().map(megabytes),
                own_mb: run.iter().filter_map(|pid| held.get(pid).copied()).reduce(u64::saturating_add).map(megabytes),
                memory_share: None,
                power_w: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
                energy_j: device.total_energy_consumption().ok().map(|millijoules| millijoules as f64 / 1e3),
            }
        };
        self.0.iter().map(reading).collect()
    }

    fn reads_whole_cards(&self) -> bool {
        true
    }
}
