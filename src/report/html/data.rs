//! The data that the page's script draws. `script/data.js` describes the same shapes.
//!
//! Commits, metrics, setups and rows are each listed once, and named elsewhere by their numbers in those lists.

use serde::Serialize;

use crate::record::Status;
use crate::report::explanation::Section;
use crate::report::flame::Flame;

/// All that the page shows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<'a> {
    /// The repository's web address.
    pub origin: Option<&'a str>,
    pub min_effect: f64,
    /// The charted commits come first, oldest first.
    pub commits: Vec<Commit>,
    pub charted_commits: usize,
    pub metrics: Vec<Metric>,
    pub setups: Vec<Vec<SetupPart>>,
    pub rows: Vec<Row<'a>>,
    pub charts: Vec<Chart>,
    pub figures: Vec<Figure>,
    /// The steps and slopes that the swept line alone shows.
    pub moves: Vec<Move>,
    /// The newest comes first.
    pub bisects: Vec<Bisect>,
    /// The newest comes first.
    pub comparisons: Vec<Comparison>,
    pub newest: Newest,
    /// A sentence, if the swept line ends in a commit that fails.
    pub broken_tip: Option<String>,
    /// The newest comes first.
    pub explanations: Vec<Explanation>,
    pub missing_shards: Vec<MissingShards<'a>>,
    /// What each commit did on each machine: a header and its lines, or nothing.
    pub machines: Vec<Vec<String>>,
    /// A header and its lines, or nothing.
    pub pivot: Vec<Vec<String>>,
}

/// The command whose answer is the headline.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Newest {
    Sweep,
    Bisect { count: usize },
    Comparison,
}

/// A revision, as people know it.
#[derive(Serialize)]
pub struct Commit {
    pub id: String,
    pub position: u64,
    pub subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub author: String,
    /// Seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<u64>,
}

/// One metric of one cell.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metric {
    pub cell: String,
    pub name: String,
    pub title: String,
    pub unit: String,
    pub higher_is_better: bool,
}

/// One part of a setup, such as its model, in words.
#[derive(PartialEq, Serialize)]
pub struct SetupPart {
    pub name: &'static str,
    pub value: String,
}

/// The runs of one commit in one cell and setup.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
    pub commit: usize,
    pub cell: String,
    pub status: Status,
    pub format: &'static str,
    pub runs: usize,
    /// The setup in which it was really measured, whatever scale its figures are on.
    pub setup: usize,
    pub is_charted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// How often it crashed and why, if it has figures too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crashes: Option<String>,
    /// Milliseconds from the start of one run, and its memory in KiB.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub rss: &'a [[u64; 2]],
}

/// One metric along the history.
#[derive(Serialize)]
pub struct Chart {
    pub metric: usize,
    pub stretches: Vec<Stretch>,
}

/// Figures that all compare.
#[derive(Serialize)]
pub struct Stretch {
    pub points: Vec<Point>,
    /// What sets it apart from the stretch before it, in words.
    pub difference: String,
    /// The row before it, if a seam lies between them. A stretch that only runs beside another has none.
    pub follows: Option<usize>,
}

/// A row's number, its median, its lowest and its highest run, and its median as measured if these are scaled.
/// It has no field names, since a page may hold a million of them.
#[derive(Serialize)]
pub struct Point(pub usize, pub f32, pub f32, pub f32, pub Option<f32>);

/// A median that no chart or comparison shows.
#[derive(Serialize)]
pub struct Figure {
    pub row: usize,
    pub metric: usize,
    pub median: f64,
}

/// How one metric differs between two commits.
#[derive(Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub basis: Basis,
    pub role: Role,
    pub metric: usize,
    pub from: usize,
    pub to: usize,
    pub before: f64,
    pub after: f64,
    pub change: f64,
    pub interval: Option<[f64; 2]>,
}

/// How much say a move has in whether its commit is called better or worse.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It is of a workload's own test, or of what a bisect was asked about.
    Test,
    /// It is of memory or load time, and large enough to be judged.
    Cost,
    /// It has a say only where no test has moved.
    Minor,
}

/// What a move rests on.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Basis {
    Step {
        sigmas: f64,
    },
    Slope {
        sigmas: f64,
    },
    Bisect {
        duels: usize,
    },
    /// A metric that was not judged has no `verdict`.
    Comparison {
        duels: usize,
        verdict: Option<&'static str>,
    },
    /// The metric does not mean the same on both sides, so only its levels hold.
    Unlike,
}

/// One search between two commits.
#[derive(Serialize)]
pub struct Bisect {
    pub metric: usize,
    pub from: usize,
    pub to: usize,
    pub culprits: Vec<Culprit>,
    pub open: Vec<OpenRange>,
    /// The verdict in a few words.
    pub conclusion: String,
    /// The verdict as the terminal showed it.
    pub text: String,
    pub command: String,
    pub evidence: Vec<Evidence>,
}

/// A step that a bisect confirmed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Culprit {
    pub parent: usize,
    pub commits: Vec<usize>,
    /// The metric that was searched comes first. A failure or a new output has none.
    pub moves: Vec<Move>,
    pub effect: String,
    /// Whether it begins a failure or ends one, if it does either.
    pub breaks: Option<bool>,
    pub reasons: Vec<String>,
    pub log_lines: Vec<String>,
}

/// A range in which a bisect could name no commit.
#[derive(Serialize)]
pub struct OpenRange {
    pub from: usize,
    pub to: usize,
    pub suspects: usize,
    pub cell: String,
    pub metric: String,
    pub why: String,
    pub remedy: String,
}

/// A pair that a bisect duelled.
#[derive(Serialize)]
pub struct Evidence {
    pub older: String,
    pub newer: String,
    pub change: f64,
    pub interval: Option<[f64; 2]>,
    pub duels: usize,
}

/// What one `compare`, `check` or `explain` found, in all its cells.
#[derive(Serialize)]
pub struct Comparison {
    /// Side A, and side B.
    pub from: usize,
    pub to: usize,
    /// The verdict on B in one word.
    pub verdict: &'static str,
    /// The verdict and its notes, as the terminal showed them.
    pub headline: String,
    pub notes: Vec<String>,
    /// How the setups of its sides differ, in words.
    pub difference: String,
    pub moves: Vec<Move>,
}

/// Why two commits differ in one cell.
#[derive(Serialize)]
pub struct Explanation {
    pub from: usize,
    pub to: usize,
    pub cell: String,
    /// The metric and its change, in words.
    pub effect: String,
    pub parts: Vec<Section>,
    pub flame: Option<Flame>,
}

/// The shards of one sweep that are absent or unfinished.
#[derive(Serialize)]
pub struct MissingShards<'a> {
    pub range: &'a str,
    pub count: u32,
    pub indices: Vec<u32>,
}
