//! Crashes and broken histories, in the words that every report uses.

use crate::analysis::{BrokenTip, Crashing, broken_tips};
use crate::record::Row;

/// How often a row that has figures crashed and why, if it did.
pub fn crashes(row: &Row) -> Option<String> {
    let Crashing { crashes, runs, last } = Crashing::of(row)?;
    let log = last.log.as_ref().map(|log| format!(" (see {log})")).unwrap_or_default();
    Some(format!("crashed in {crashes} of {runs} runs, last with {}: {}{log}", last.status, last.note))
}

/// A sentence, if the swept `line` ends in a commit that fails.
pub fn broken_tip(line: &[&Row]) -> Option<String> {
    let tips = broken_tips(line);
    let BrokenTip { newest, since } = tips.first()?;
    let place = match tips.len() {
        1 if line.iter().all(|row| row.workload == newest.workload) => String::new(),
        1 => format!(" in {}", newest.workload),
        cells => format!(" in {cells} cells, such as {}", newest.workload),
    };
    Some(format!("The newest commit fails{place}: {} since {}", newest.status(), since.revision.short()))
}
