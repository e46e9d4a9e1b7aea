//! Plays a table of scenarios, and holds it to its targets and to its snapshot in `fixtures/search`.
//!
//! `UPDATE_SNAPSHOTS=1` writes the snapshot anew. `TRIALS` and `SCENARIO` narrow a table.
//! The latter has parts of rows' names, with `|` between them, and `^` and `$` for a name's two ends.

use std::sync::Mutex;
use std::{env, fs, thread};

/// How much of a table is played.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// A few trials of each row, which is what a debug build has time for.
    Quick,
    Whole,
}

impl Size {
    pub fn trials(self, whole: u64, quick: u64) -> u64 {
        let usual = if self == Self::Whole { whole } else { quick };
        env::var("TRIALS").map_or(usual, |trials| trials.parse().unwrap())
    }
}

/// `score` gives a row's cells, and whether it meets its targets.
pub fn play<Row: Sync>(
    table: &str,
    heading: &str,
    rows: &[Row],
    name: impl Fn(&Row) -> &str + Sync,
    score: impl Fn(&Row, Size) -> (String, bool) + Sync,
) {
    let size = if env::var_os("WHOLE_TABLES").is_some() { Size::Whole } else { Size::Quick };
    let wanted = env::var("SCENARIO").unwrap_or_default();
    let queue = Mutex::new(
        rows.iter().filter(|row| wanted.split('|').any(|part| format!("^{}$", name(row)).contains(part))).enumerate(),
    );
    let next = || queue.lock().unwrap().next();
    let work = || Vec::from_iter(std::iter::from_fn(next).map(|(place, row)| (place, name(row), score(row, size))));
    let mut scores = thread::scope(|scope| {
        let other = scope.spawn(work);
        [work(), other.join().unwrap()].concat()
    });
    scores.sort();

    let lines: String = scores.iter().map(|(_, name, (cells, _))| format!("| {name} | {cells} |\n")).collect();
    let text = format!("{heading}\n{lines}");
    println!("\n{text}");
    let missed = Vec::from_iter(scores.iter().filter(|(_, _, (_, is_met))| !is_met).map(|(_, name, _)| name));
    assert!(missed.is_empty(), "these rows miss their targets: {missed:#?}");

    // Another system's logarithms may differ in their last bit, and a search with them in a run.
    if wanted.is_empty() && env::var_os("TRIALS").is_none() && cfg!(all(target_env = "gnu", target_os = "linux")) {
        let suffix = if size == Size::Quick { "-quick" } else { "" };
        let snapshot = format!("{}/fixtures/search/{table}{suffix}.md", env!("CARGO_MANIFEST_DIR"));
        if env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&snapshot, &text).unwrap();
        }
        let is_same = fs::read_to_string(&snapshot).unwrap() == text;
        assert!(is_same, "the scores differ from {snapshot}; if that is meant, run again with UPDATE_SNAPSHOTS=1");
    }
}
