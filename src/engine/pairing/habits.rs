//! What the first good run of each build shows of how it may be paired.

use std::time::Duration;

use anyhow::Result;

use crate::engine::state::Engine;
use crate::engine::subject::Subject;
use crate::record::metric::PEAK_RSS_KB;
use crate::record::{DeviceUse, Purpose};
use crate::system::process::Conduct;
use crate::system::process::lockstep::Pace;
use crate::workload::Measured;

/// What a good run on its own has shown of one subject.
pub struct Habits {
    pub conduct: Conduct,
    pub peak_kb: u64,
    pub length: Duration,
    /// The seconds of one measurement, if the same process could take more of them.
    pub repeatable_s: Option<f64>,
    /// The device that it computes on, unless that is the CPU alone.
    pub device: Option<DeviceUse>,
}

impl Habits {
    fn of(measured: &Measured) -> Option<Self> {
        measured.sample.is_ok().then(|| Self {
            conduct: measured.usage.conduct,
            peak_kb: measured.sample.metrics.get(PEAK_RSS_KB).copied().unwrap_or_default() as u64,
            length: measured.usage.wall,
            repeatable_s: measured.repeatable_s,
            device: measured.sample.device.clone().filter(|device| *device != DeviceUse::cpu()),
        })
    }
}

impl Engine<'_> {
    /// Runs a subject that has been built, to fill the caches, unless it has run in this call.
    pub(in crate::engine) fn warm_up(&mut self, subject: &Subject) -> Result<()> {
        if self.pairings.habits.contains_key(&subject.key()) {
            return Ok(());
        }
        let measured = self.run_to_learn(subject)?;
        self.keep_run(subject, Purpose::WarmUp, measured).map(drop)
    }

    /// Runs a subject on its own, and notes its habits unless they are known. The run is the caller's to store.
    pub(in crate::engine) fn run_to_learn(&mut self, subject: &Subject) -> Result<Measured> {
        if self.pairings.habits(subject).is_some() {
            return self.run_alone(subject, None);
        }
        let is_watched = self.pairings.is_open(&subject.cell) && self.runner.has_lockstep();
        let measured = self.run_alone(subject, is_watched.then_some(Pace::Watched))?;
        self.pairings.habits.insert(subject.key(), Habits::of(&measured));
        Ok(measured)
    }
}
