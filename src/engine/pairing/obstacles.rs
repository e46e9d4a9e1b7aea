//! Where two runs at once would do harm, so that they are not even tried.

use super::habits::Habits;
use crate::engine::cell::Cell;
use crate::engine::subject::Subject;
use crate::llama::flags;
use crate::record::Pair;
use crate::settings::PairingChoice;

/// Two runs at once may take this share of the free memory.
const USABLE_MEMORY: f64 = 0.9;

/// The user's own command may bind a port or write a file, and so may llama.cpp with this flag.
pub fn is_safe_twice(cell: &Cell) -> bool {
    let plan = &cell.plan;
    plan.run_command.is_none() && plan.wrap.is_empty() && !flags::is_given(&plan.arguments, "--prompt-cache")
}

/// Whether the user has asked for lockstep or left the choice open where it is safe, and the settings allow it.
pub fn may_use_lockstep(cell: &Cell) -> bool {
    let is_wanted = match cell.plan.pairing {
        PairingChoice::Auto => is_safe_twice(cell),
        PairingChoice::Lockstep => true,
        PairingChoice::BackToBack => false,
    };
    is_wanted && in_settings(cell).is_none()
}

/// What in the cell's settings rules lockstep out.
pub fn in_settings(cell: &Cell) -> Option<&'static str> {
    let plan = &cell.plan;
    let obstacles = [
        (plan.build.backend.is_some_and(|backend| backend.is_device()), "a GPU works on while its program is paused"),
        (cell.workload.is_server(), "a server is timed from outside"),
        (!plan.sensors.is_empty(), "a sensor cannot tell two runs apart"),
        (plan.prepare.is_some(), "--prepare must come just before its own run"),
        (plan.times_builds(), "each run has a timed build"),
        (plan.patterns.iter().any(|pattern| pattern.file.is_some()), "two runs could write the same file of figures"),
    ];
    obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}

/// Why two subjects with these habits must not run at the same time, in lockstep or as two servers.
pub fn in_habits(subjects: Pair<&Subject>, habits: Pair<&Habits>, free_kb: u64) -> Option<String> {
    for (subject, habits) in [(subjects.older, habits.older), (subjects.newer, habits.newer)] {
        if let Some(device) = &habits.device {
            return Some(format!("{} computes on {device}, which works on during a pause", subject.info().short()));
        }
    }
    let Pair { older, newer } = habits;
    let has_one_model = subjects.older.setup.model == subjects.newer.setup.model;
    let shared_kb = if has_one_model { older.conduct.mapped_kb.min(newer.conduct.mapped_kb) } else { 0 };
    let needed_kb = (older.peak_kb + newer.peak_kb).saturating_sub(shared_kb);
    (needed_kb as f64 > USABLE_MEMORY * free_kb as f64)
        .then(|| format!("two runs at once need {} MiB, and {} MiB are free", needed_kb / 1024, free_kb / 1024))
}
