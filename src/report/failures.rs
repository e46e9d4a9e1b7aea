//! Crashes and broken histories, in the words that every report uses.

use crate::analysis::charts::on_machine;
use crate::analysis::{BrokenTip, Crashing, Track, broken_tips, commits_between};
use crate::record::{Pair, Row};

/// How often a row that has figures crashed and why, if it did.
pub fn crashes(row: &Row) -> Option<String> {
    let Crashing { crashes, runs, last } = Crashing::of(row)?;
    let log = last.log.as_ref().map(|log| format!(" (see {log})")).unwrap_or_default();
    Some(format!("crashed in {crashes} of {runs} runs, last with {}: {}{log}", last.status, last.note))
}

/// A sentence for each machine whose line ends in a commit that fails.
pub fn broken_tip(tracks: &[Track<'_>]) -> Option<String> {
    tracks.iter().filter_map(broken_tip_of).reduce(|all, next| format!("{all}. {next}"))
}

fn broken_tip_of(track: &Track<'_>) -> Option<String> {
    let line: Vec<&Row> = track.line.iter().map(AsRef::as_ref).collect();
    let tips = broken_tips(&line);
    let BrokenTip { newest, since, last_good } = tips.first()?;
    let place = match tips.len() {
        1 if line.iter().all(|row| row.workload == newest.workload) => String::new(),
        1 => format!(" in {}", newest.workload),
        cells => format!(" in {cells} cells, such as {}", newest.workload),
    };
    let place = on_machine(&place, track.machine.as_deref());
    let start = match last_good.map(|good| Pair { older: &good.revision, newer: &since.revision }) {
        Some(ends) if commits_between(ends) > 1 => {
            format!("a commit between {} and {}", ends.older.short(), ends.newer.short())
        }
        _ => since.revision.short().to_owned(),
    };
    Some(format!("The newest commit fails{place}: {} since {start}", newest.status()))
}
