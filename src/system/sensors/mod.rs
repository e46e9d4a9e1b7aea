//! Readings taken from the machine and from a running job.

mod amd;
pub mod devices;
mod machine;
mod memory;
pub mod monitor;
mod nvml;
mod rapl;
mod sensor;
pub mod series;
mod sysfs;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
pub use machine::Machine;
pub use memory::TreeMemory;
use sensor::Sensor;
use series::{Cards, Series};

use crate::record::metric::DEVICE_MEM_MB;
use crate::record::{Metrics, quoted};
use crate::system::process::Supervisor;

/// A built-in source of readings, as `--sensor` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Driver {
    /// NVIDIA cards
    #[value(alias = "nvidia")]
    Nvml,
    /// AMD cards, on Linux
    #[value(alias = "rocm")]
    Amd,
    /// The processor's packages, on Linux
    Rapl,
}

impl Driver {
    fn open(self) -> Result<Box<dyn Sensor>> {
        Ok(match self {
            Self::Nvml => Box::new(nvml::Nvidia::open()?),
            Self::Amd => Box::new(amd::Amd::open(Path::new("/sys/class/drm"), Path::new("/proc"))?),
            Self::Rapl => Box::new(rapl::Rapl::open(Path::new("/sys/class/powercap"))?),
        })
    }
}

/// The sensors that the user chose.
#[derive(Clone, Debug, Default)]
pub struct Sensors {
    pub drivers: Vec<Driver>,
    pub monitor: Option<String>,
    pub cards: Cards,
    /// Each card's memory, for a monitor that only gives the share in use.
    pub card_mb: Option<f64>,
}

/// The sensors, during one run.
pub struct Watch<'a> {
    chosen: &'a Sensors,
    open: Vec<(Box<dyn Sensor>, Series)>,
    hints: Vec<String>,
    started: Instant,
}

impl Sensors {
    pub fn is_empty(&self) -> bool {
        self.drivers.is_empty() && self.monitor.is_none()
    }

    /// All that decides what their figures mean.
    pub fn description(&self) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let mut words: Vec<String> = self.drivers.iter().map(|driver| format!("{driver:?}").to_lowercase()).collect();
        if self.drivers.iter().any(|driver| *driver != Driver::Rapl) {
            words.push("own memory".into());
        }
        words.extend(self.monitor.iter().map(|command| quoted([command])));
        if let Cards::Named(names) = &self.cards {
            words.push(format!("cards {}", names.join(",")));
        }
        words.extend(self.card_mb.map(|size| format!("{size} MiB each")));
        Some(format!("sensors {}", words.join(" ")))
    }

    /// Takes the first readings, before the job starts. `tree` is the folder of its build.
    pub fn watch(&self, tree: &Path, supervisor: &Supervisor) -> Watch<'_> {
        let monitor = |command: &String| {
            anyhow::Ok(Box::new(monitor::Monitor::start(command, tree, supervisor)?) as Box<dyn Sensor>)
        };
        let (mut open, mut hints) = (Vec::new(), Vec::new());
        for sensor in self.drivers.iter().map(|driver| driver.open()).chain(self.monitor.iter().map(monitor)) {
            match sensor {
                Ok(sensor) => open.push((sensor, Series::default())),
                Err(error) => hints.push(format!("{error:#}")),
            }
        }
        let mut watch = Watch { chosen: self, open, hints, started: Instant::now() };
        watch.sample(&[]);
        watch
    }
}

impl Watch<'_> {
    /// `run` has the run's processes.
    pub fn sample(&mut self, run: &[u32]) {
        let now = self.started.elapsed().as_secs_f64();
        self.open.iter_mut().for_each(|(sensor, series)| series.extend(sensor.read(now, run)));
    }

    /// The figures of a run that took `seconds`, and why any sensor gave none.
    pub fn finish(mut self, seconds: f64) -> (Metrics, Vec<String>) {
        let has_nvml = self.chosen.drivers.contains(&Driver::Nvml) && self.hints.is_empty();
        let (mut all, now) = (Series::default(), self.started.elapsed().as_secs_f64());
        for (sensor, mut series) in self.open {
            let reads_whole_cards = sensor.reads_whole_cards();
            match sensor.finish(now) {
                Ok(last) => {
                    series.extend(last);
                    if reads_whole_cards {
                        series.leave_out_other_programs();
                    }
                    all.join(series);
                }
                Err(error) => self.hints.push(format!("{error:#}")),
            }
        }
        let metrics = all.metrics(&self.chosen.cards, self.chosen.card_mb, seconds);
        if metrics.is_empty() && self.hints.is_empty() && !self.chosen.is_empty() {
            self.hints.push("the sensors gave no figure for the cards in use; check --devices".into());
        }
        if has_nvml && !metrics.is_empty() && !metrics.contains_key(DEVICE_MEM_MB) {
            self.hints.push("NVML gives no memory figure for this card; --monitor-cmd can supply one".into());
        }
        (metrics, self.hints)
    }
}
