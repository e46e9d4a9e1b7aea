//! What the columns of llama.cpp's benchmarks, and of tables that people make from them, mean.

use regex::regex;

use crate::record::{number, one_line};

/// How many tokens a test reads and makes, and how many are in the context before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub prompt: u64,
    pub generated: u64,
    pub depth: u64,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// Tokens per second.
    Rate(RateOf),
    /// A test's name, such as `pp512`.
    Test,
    Prompt,
    Generated,
    Depth,
    /// `N_KV`: the depth in `llama-sweep-bench`, and a sum of other columns in `llama-batched-bench`.
    Cache,
    Sequences,
    /// A commit, a build or a branch.
    Revision,
    BuildNumber,
    /// A result that follows from the rate, or something else that says nothing of what was run.
    Derived,
    /// Any other column tells one test from another. This is its usual name.
    Setting(String),
}

/// What a column of rates was measured on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RateOf {
    /// The test that the row names.
    Row,
    Prompt,
    Generation,
    /// The test that the column is named after.
    Test(Sizes),
    /// The row's test, on the revision that the column is named after.
    Revision(String),
}

/// The names of columns that hold other results or remarks.
const DERIVED: &str = "# avg_ns stddev_ns stddev_ts samples_ns samples_ts test_time t_pp t_pp_s t_tg t_tg_s t t_s \
    s_t/s speed ratio diff difference delta δ change gain improvement stddev date id note notes remark remarks comment comments";
/// What only the name of such a column contains.
const DERIVED_PARTS: &[&str] = &["%", "speedup", "speed_up", "bandwidth", "flops", "latency"];

/// The names that a setting has had in Markdown, and the one that is used for it here.
const RESPELLED: &[(&str, &str)] = &[("n_threads", "threads"), ("n_gpu_layers", "ngl"), ("flash_attn", "fa")];

/// What later builds print for an option that earlier ones lack, when it is not in use.
const UNUSED: &[(&str, &str)] =
    &[("devices", "auto"), ("tensor_buft_overrides", "none"), ("cpu_mask", "0x0"), ("poll", "50")];

impl Column {
    pub fn named(name: &str) -> Self {
        let key = name.trim().to_lowercase().replace([' ', '-'], "_");
        match key.as_str() {
            "avg_ts" => Self::Rate(RateOf::Row),
            "s_pp_t/s" | "speed_pp" => Self::Rate(RateOf::Prompt),
            "s_tg_t/s" | "speed_tg" => Self::Rate(RateOf::Generation),
            "test" => Self::Test,
            "pp" | "n_prompt" => Self::Prompt,
            "tg" | "n_gen" => Self::Generated,
            "n_depth" | "depth" => Self::Depth,
            "n_kv" => Self::Cache,
            "b" | "pl" => Self::Sequences,
            "build_commit" | "commit" | "build" | "version" | "release" | "branch" => Self::Revision,
            "build_number" => Self::BuildNumber,
            key if key.is_empty() || DERIVED.split(' ').any(|name| name == key) => Self::Derived,
            key if DERIVED_PARTS.iter().any(|part| key.contains(part)) => Self::Derived,
            key => match rate_of(name) {
                Some(of) => Self::Rate(of),
                None => {
                    let respelled = RESPELLED.iter().find(|(old, _)| *old == key);
                    Self::Setting(respelled.map_or(key, |(_, usual)| usual).to_owned())
                }
            },
        }
    }
}

/// Reads names such as `t/s`, `t/s master`, `PR (tok/s)` and `tg128`.
fn rate_of(name: &str) -> Option<RateOf> {
    let unit = regex!(r"(?i-u)\b(?:(?:t|tk|tok|tokens?) ?/ ?s(?:ec(?:ond)?)?|tps|tokens per second)\b");
    let rest = unit.replace(name, "");
    let has_unit = rest.len() < name.len();
    let rest = rest.trim_matches(|c: char| c.is_whitespace() || "()[],:".contains(c));
    if let Some(sizes) = Sizes::named(rest) {
        return Some(RateOf::Test(sizes));
    }
    if !has_unit {
        return None;
    }
    Some(match rest.to_lowercase().as_str() {
        "" | "avg" | "mean" | "speed" => RateOf::Row,
        "pp" | "prompt" | "prompt processing" | "prompt eval" | "prefill" => RateOf::Prompt,
        "tg" | "gen" | "generation" | "decode" => RateOf::Generation,
        _ => RateOf::Revision(one_line(rest)),
    })
}

impl Sizes {
    /// Reads `pp512`, `tg 128`, `pp~4096`, `pp16+tg8`, `tg128 @ d4096` and `tg64@pp256`.
    pub fn named(name: &str) -> Option<Self> {
        let name_pattern =
            regex!(r"(?i-u)^(?:pp[ ~=_-]*([0-9]+))?\+?(?:tg[ ~=_-]*([0-9]+))?(?: ?@ ?(?:d|pp)([0-9]+))?$");
        let parts = name_pattern.captures(name)?;
        let count = |group: usize| parts.get(group).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
        let sizes = Self { prompt: count(1), generated: count(2), depth: count(3) };
        if sizes.is_empty() { None } else { Some(sizes) }
    }

    pub fn is_empty(self) -> bool {
        self.prompt == 0 && self.generated == 0
    }
}

/// The mean in a cell. The deviation follows it, after a `±` in any state of repair.
pub fn mean(cell: &str) -> Option<&str> {
    let mean = regex!(r"^[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|^[0-9.,]+(?:[eE][+-]?[0-9]+)?");
    mean.find(cell).map(|found| found.as_str())
}

/// Whether a cell starts with a number that has decimals, as no column's name does.
pub fn is_figure(cell: &str) -> bool {
    let decimals = regex!(r"^[0-9]+$|(?:^|[ =])[0-9]+[.,][0-9]+(?: |$)");
    decimals.is_match(cell)
}

/// A setting's value as every build spells it, or `None` if it says nothing.
///
/// Markdown shows only the settings that were changed, so each of them counts. The other formats are
/// `complete`: they gain a column with each new option, which must not split a history while it is off.
pub fn setting_value(name: &str, cell: &str, complete: bool) -> Option<String> {
    let value = match one_line(cell).as_str() {
        "true" | "TRUE" => "1".to_owned(),
        "false" | "FALSE" => "0".to_owned(),
        model if name == "model" || name == "model_type" => model.replace(" mostly ", " ").replace("LLaMA", "llama"),
        // A spreadsheet may have regrouped a count's digits, or given it decimals.
        value if complete => number::whole(value).map_or(value.to_owned(), |count| count.to_string()),
        value => value.to_owned(),
    };
    let is_off = number::with_decimals(&value) == Some(0.0) || UNUSED.contains(&(name, value.as_str()));
    if value.is_empty() || (complete && is_off) { None } else { Some(value) }
}
