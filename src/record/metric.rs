//! The names of the built-in metrics, and how each is judged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Direction;

/// Figures by metric name. An absent figure has no entry; it is never 0.
pub type Metrics = BTreeMap<String, f64>;

pub const LOAD_MS: &str = "load_ms";
pub const SAMPLE_MS: &str = "sample_ms";
pub const PROMPT_MS: &str = "prompt_ms";
pub const EVAL_MS: &str = "eval_ms";
pub const TOTAL_MS: &str = "total_ms";
pub const TOKEN_MS: &str = "token_ms";
pub const PROMPT_TOKEN_MS: &str = "prompt_token_ms";
pub const PEAK_RSS_KB: &str = "peak_rss_kb";
pub const CPU_S: &str = "cpu_s";
pub const WALL_S: &str = "wall_s";
pub const TOKENS_PER_S: &str = "tokens_per_s";
pub const PROMPT_TOKENS_PER_S: &str = "prompt_tokens_per_s";
pub const TTFT_MS: &str = "ttft_ms";
pub const TPOT_MS: &str = "tpot_ms";
pub const E2E_MS: &str = "e2e_ms";
pub const ERROR_RATE: &str = "error_rate";
/// The share of a draft's tokens that the model accepts.
pub const DRAFT_ACCEPTANCE: &str = "draft_acceptance";
pub const DEVICE_MEM_MB: &str = "device_mem_mb";
pub const DEVICE_MEM_PERCENT: &str = "device_mem_percent";
/// The buffers on devices that a run's log lists.
pub const BUFFER_MEM_MB: &str = "buffer_mem_mb";
pub const POWER_W: &str = "power_w";
pub const ENERGY_J: &str = "energy_j";
pub const ENERGY_J_PER_TOKEN: &str = "energy_j_per_token";
pub const PERPLEXITY: &str = "perplexity";
pub const KL_DIVERGENCE: &str = "kl_divergence";
/// The wall time of a build with no cache.
pub const BUILD_S: &str = "build_s";
/// The program's file, with llama.cpp's own libraries.
pub const BINARY_KB: &str = "binary_kb";
/// The prompt tokens that a server processes in a later turn of a conversation.
pub const TURN_TOKENS: &str = "turn_prompt_tokens";
/// Those of them that it had processed in the turn before.
pub const REPROCESSED_TOKENS: &str = "reprocessed_tokens";
/// A metric of this name tells how many tokens the user's own command made.
pub const TOKENS: &str = "tokens";
/// Not a figure: asks `bisect` for the first commit that fails.
pub const FAILURE: &str = "failure";
/// Not a figure: asks whether the text that a run makes has changed.
pub const OUTPUT: &str = "output";

/// Taken from the replies of a server under load: three quantiles of each time, then the rest.
pub const OF_LOAD: [&str; 11] = [
    TTFT_MS,
    "ttft_p90_ms",
    "ttft_p99_ms",
    TPOT_MS,
    "tpot_p90_ms",
    "tpot_p99_ms",
    E2E_MS,
    "e2e_p90_ms",
    "e2e_p99_ms",
    TOKENS_PER_S,
    ERROR_RATE,
];
pub const OF_SENSORS: [&str; 5] = [DEVICE_MEM_MB, DEVICE_MEM_PERCENT, POWER_W, ENERGY_J, ENERGY_J_PER_TOKEN];
/// The built-in metrics that say most, in that order.
pub const HEADLINES: [&str; 5] = [TPOT_MS, TTFT_MS, TOKEN_MS, PROMPT_TOKEN_MS, PEAK_RSS_KB];
/// The units that the ends of names stand for.
const UNITS: [(&str, &str); 9] = [
    ("_ms", "ms"),
    ("_us", "µs"),
    ("_s", "s"),
    ("_kb", "KiB"),
    ("_mb", "MiB"),
    ("_percent", "%"),
    ("_w", "W"),
    ("_j", "J"),
    ("_j_per_token", "J/token"),
];

/// Taken from the process, so every workload has them.
pub const OF_ANY_PROCESS: [&str; 3] = [PEAK_RSS_KB, CPU_S, WALL_S];

/// Read from llama.cpp's timing lines.
pub const OF_TIMING_LINES: [&str; 7] = [TOKEN_MS, PROMPT_TOKEN_MS, LOAD_MS, SAMPLE_MS, PROMPT_MS, EVAL_MS, TOTAL_MS];

/// The 2023 script's columns after `commit` and `format`, which spreadsheets still expect.
pub const SCRIPT_COLUMNS: [(&str, &str); 7] = [
    ("load time", LOAD_MS),
    ("sample time", SAMPLE_MS),
    ("prompt eval time", PROMPT_MS),
    ("eval time", EVAL_MS),
    ("total time", TOTAL_MS),
    ("eval token time", TOKEN_MS),
    ("max memory rss (KB)", PEAK_RSS_KB),
];

/// The columns of `results.csv` that are no metric. The first two come before the script's, the rest after.
pub const TEXT_COLUMNS: [&str; 9] =
    ["commit", "format", "status", "workload", "runs", "date", "subject", "setup", "note"];

/// The columns that follow the script's, to label a chart by and to draw one of.
pub const CHART_COLUMNS: [&str; 4] = ["short hash", "build number", "tokens/s", "machine"];

/// A figure that is judged beside a workload's own tests, but only where it moves by enough to be felt.
pub struct Cost {
    pub name: &'static str,
    /// The least change that counts, in its unit.
    floor: f64,
    /// The least relative change that counts.
    least_share: f64,
}

/// A load also waits for the disk and the driver, so it varies far more than a token's time.
pub const COSTS: [Cost; 3] = [
    Cost { name: PEAK_RSS_KB, floor: 16.0 * 1024.0, least_share: 0.0 },
    Cost { name: BUFFER_MEM_MB, floor: 16.0, least_share: 0.0 },
    Cost { name: LOAD_MS, floor: 500.0, least_share: 0.25 },
];

pub fn cost(name: &str) -> Option<&'static Cost> {
    COSTS.iter().find(|cost| cost.name == name)
}

impl Cost {
    /// The least relative change of `figure` that counts.
    pub fn least_effect(&self, figure: f64) -> f64 {
        self.least_share.max(self.floor / figure.max(1.0))
    }
}

/// A metric and the direction in which it gets better.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub higher_is_better: bool,
    pub unit: String,
}

impl Metric {
    /// With the direction and the unit that its name shows. One that shows none is taken as a cost.
    pub fn named(name: &str) -> Self {
        let unit = UNITS.iter().find(|(end, _)| name.ends_with(end)).map_or("", |(_, unit)| unit);
        let mut metric = Self { name: name.to_owned(), higher_is_better: false, unit: unit.to_owned() };
        metric.follow(Direction::of(name));
        metric
    }

    /// Takes `direction`, and with it the unit of a rate.
    pub fn follow(&mut self, direction: Option<Direction>) {
        let Some(Direction { higher_is_better, rate_unit }) = direction else { return };
        self.higher_is_better = higher_is_better;
        self.unit = rate_unit.unwrap_or(&self.unit).to_owned();
    }

    /// False for `failure` and `output`, which have no size.
    pub fn is_figure(&self) -> bool {
        ![FAILURE, OUTPUT].contains(&self.name.as_str())
    }

    pub fn is_time(&self) -> bool {
        ["ns", "µs", "us", "ms", "s"].contains(&self.unit.as_str())
    }

    /// Whether a change in it may be one in CPU time. A user's own metric without a unit may be anything.
    pub fn may_be_time(&self) -> bool {
        self.is_time() || (self.is_figure() && ["", "tokens/s", "1/s"].contains(&self.unit.as_str()))
    }

    /// +1 where a rise is a regression, -1 where a fall is.
    pub fn sign(&self) -> f64 {
        if self.higher_is_better { -1.0 } else { 1.0 }
    }
}

/// The unit of the metric `name`, for where only its name is at hand. `gen_s` may have been judged as a rate.
pub fn sure_unit(name: &str) -> String {
    let is_in_doubt = name.ends_with("_s") && ![WALL_S, CPU_S, BUILD_S].contains(&name);
    if is_in_doubt && Direction::of(name).is_none() { String::new() } else { Metric::named(name).unit }
}

/// `ln(newer / older)`. A figure of 0 has no logarithm, so it counts as a
/// hundredth of the other side.
fn log_ratio(older: f64, newer: f64) -> f64 {
    let floor = if older > 0.0 && newer > 0.0 { 0.0 } else { (older.max(newer) / 100.0).max(f64::MIN_POSITIVE) };
    newer.max(floor).ln() - older.max(floor).ln()
}

/// How far `metric` has moved, as a logarithm. A KL divergence is a logarithm already, and starts from 0:
/// a rise of 0.01 counts as 1%, which is what it is expected to add to the perplexity.
pub fn log_change(metric: &str, older: f64, newer: f64) -> f64 {
    if metric == KL_DIVERGENCE { newer - older } else { log_ratio(older, newer) }
}

/// The name of the metric `unit` for a row of a program's output. It is one word in a shell and in a CSV file.
pub fn of_row(row: &str, unit: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && !"_.".contains(c);
    let words: Vec<&str> = row.split(is_separator).filter(|word| !word.is_empty()).collect();
    format!("{}_{unit}", words.join("_"))
}

/// The name of the time per token that says the same as the rate `name`.
pub fn time_for_rate(name: &str) -> Option<String> {
    Some(format!("{}{TOKEN_MS}", name.strip_suffix(TOKENS_PER_S)?))
}

/// Whether `name` is a time or a rate for each token, which changes little with their number.
pub fn is_per_token(name: &str) -> bool {
    name.ends_with(TOKEN_MS) || name.ends_with(TOKENS_PER_S) || name == TPOT_MS
}

/// Whether `name` is a time or a rate that must move when prompts or generation do.
pub fn follows_speed(name: &str) -> bool {
    let is_time = ["_ms", "_us", "_s"].iter().any(|unit| name.ends_with(unit));
    is_time && ![LOAD_MS, SAMPLE_MS, BUILD_S].contains(&name)
}

/// Whether the addresses of a program's code could change `name`. They change no size and no result.
pub fn may_depend_on_layout(name: &str) -> bool {
    !name.ends_with("_kb")
        && !name.ends_with("_mb")
        && ![PERPLEXITY, KL_DIVERGENCE, BUILD_S, DRAFT_ACCEPTANCE].contains(&name)
}

/// A way in which an old timing line means something other than it does today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    EvalIncludesPrompt,
    LoadExcludesWarmUp,
    LoadIncludesFirstBatch,
    LoadIncludesPrompt,
    TotalIncludesLoad,
}

impl Quirk {
    /// The metrics whose meaning it changes.
    pub fn metrics(self) -> &'static [&'static str] {
        match self {
            Self::EvalIncludesPrompt => &[TOKEN_MS, EVAL_MS],
            Self::LoadExcludesWarmUp | Self::LoadIncludesFirstBatch | Self::LoadIncludesPrompt => &[LOAD_MS],
            Self::TotalIncludesLoad => &[TOTAL_MS],
        }
    }
}

/// Sorts the user's own metrics first, then the headline ones, then the rest.
pub fn by_importance(metric: &str) -> (usize, &str) {
    let is_built_in =
        [&OF_TIMING_LINES[..], &OF_ANY_PROCESS, &OF_LOAD, &OF_SENSORS].iter().any(|names| names.contains(&metric))
            || [BINARY_KB, DRAFT_ACCEPTANCE].contains(&metric)
            || metric.ends_with("_mem_mb")
            || metric.ends_with("tokens_per_s");
    let rank = HEADLINES.iter().position(|headline| *headline == metric).unwrap_or(HEADLINES.len());
    (if is_built_in { 1 + rank } else { 0 }, metric)
}
