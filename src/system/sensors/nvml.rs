//! NVIDIA cards, through the driver's library, which is loaded when it is first needed.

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

/// A card that shares main memory has no total, but still says what each process holds.
fn used_bytes(device: &Device<'_>) -> Option<u64> {
    if let Ok(memory) = device.memory_info() {
        return Some(memory.used);
    }
    let held = |process: &ProcessInfo| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes),
        UsedGpuMemory::Unavailable => None,
    };
    device.running_compute_processes().ok()?.iter().map(held).sum()
}

impl Sensor for Nvidia {
    fn read(&mut self, time: f64) -> Vec<Reading> {
        let reading = |Card { index, uuid, device }: &Card| Reading {
            time,
            card: index.to_string(),
            uuid: uuid.clone(),
            memory_mb: used_bytes(device).map(|bytes| bytes as f64 / f64::from(1 << 20)),
            memory_share: None,
            power_w: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
            energy_j: device.total_energy_consumption().ok().map(|millijoules| millijoules as f64 / 1e3),
        };
        self.0.iter().map(reading).collect()
    }
}
