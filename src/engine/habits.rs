//! What the engine has learnt of how targets behave, and of how cells can therefore be paired.

use std::fmt;
use std::time::Duration;

use crate::record::metric::PEAK_RSS_KB;
use crate::record::{DeviceUse, Pairing};
use crate::system::process::Conduct;
use crate::workload::Measured;

/// What a good run on its own has shown of one target.
#[derive(Clone, Debug)]
pub struct Habits {
    pub conduct: Conduct,
    pub peak_kb: u64,
    pub length: Duration,
    /// The seconds of one measurement, if the same process could take more of them.
    pub repeatable_s: Option<f64>,
    /// The device that it computes on, unless that is the CPU alone.
    pub device: Option<DeviceUse>,
    /// It has run well in lockstep, so a later failure there is its own.
    pub has_passed_in_lockstep: bool,
    /// Its latest run in lockstep waited too much.
    pub has_just_waited: bool,
}

impl Habits {
    pub fn of(measured: &Measured) -> Option<Self> {
        measured.sample.is_ok().then(|| Self {
            conduct: measured.usage.conduct,
            peak_kb: measured.sample.metrics.get(PEAK_RSS_KB).copied().unwrap_or_default() as u64,
            length: measured.usage.wall,
            repeatable_s: measured.repeatable_s,
            device: measured.sample.device.clone().filter(|device| *device != DeviceUse::cpu()),
            has_passed_in_lockstep: false,
            has_just_waited: false,
        })
    }
}

/// How one cell's runs are paired at present.
#[derive(Default)]
pub struct CellPairing {
    pub pairing: Pairing,
    /// What runs have shown that rules lockstep out.
    pub fallback: Option<String>,
    /// A result may rest on runs in lockstep already.
    pub has_used_lockstep: bool,
    /// One of two servers that were loaded at once has failed.
    pub has_sharing_failed: bool,
}

/// The error that unwinds an operation after a fallback, so that it starts again with one kind of figure.
#[derive(Debug)]
pub struct PairingChanged;

impl fmt::Display for PairingChanged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lockstep was given up")
    }
}

impl std::error::Error for PairingChanged {}
