//! `mlperf.conf`, `user.conf` and `audit.conf`: lines of `model.scenario.key = number`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::Scenario;
use crate::record::{clipped, did_you_mean};

pub const TARGET_QPS: &str = "target_qps";
pub const TARGET_LATENCY: &str = "target_latency";
pub const PERCENTILE: &str = "target_latency_percentile";
pub const USE_TOKEN_LATENCIES: &str = "use_token_latencies";
pub const TTFT_LATENCY: &str = "ttft_latency";
pub const TPOT_LATENCY: &str = "tpot_latency";
pub const MIN_DURATION: &str = "min_duration";
pub const MAX_DURATION: &str = "max_duration";
pub const MIN_QUERIES: &str = "min_query_count";
pub const MAX_QUERIES: &str = "max_query_count";
pub const MAX_OPEN: &str = "max_async_queries";
pub const SAMPLES: &str = "performance_sample_count_override";
pub const MODE: &str = "mode";

pub const ACCURACY_MODE: f64 = 1.0;
pub const PERFORMANCE_MODE: f64 = 2.0;
pub const PEAK_MODE: f64 = 3.0;

const KEYS: [&str; 13] = [
    TARGET_QPS,
    TARGET_LATENCY,
    PERCENTILE,
    USE_TOKEN_LATENCIES,
    TTFT_LATENCY,
    TPOT_LATENCY,
    MIN_DURATION,
    MAX_DURATION,
    MIN_QUERIES,
    MAX_QUERIES,
    MAX_OPEN,
    SAMPLES,
    MODE,
];
/// Parts of the keys that LoadGen knows and that change nothing here.
const IDLE_KEYS: [&str; 5] =
    ["seed", "target_duration", "samples_per_query", "sample_concatenate", "accuracy_sample_count"];
const SCENARIOS: [&str; 5] = ["*", "singlestream", "multistream", "offline", "server"];
/// The largest value that a key may have, which is a year in milliseconds.
const LARGEST: f64 = 3.2e10;

/// The numbers that files and flags give for the keys that are used.
pub type Values = BTreeMap<&'static str, f64>;

/// The values that apply to `model` in `scenario`, and warnings.
pub fn parse(text: &str, model: &str, scenario: Scenario) -> Result<(Values, Vec<String>)> {
    let (mut found, mut warnings) = (BTreeMap::new(), Vec::new());
    let (model, scenario) = (model.to_lowercase(), scenario.name().to_lowercase());
    for (number, whole) in (1..).zip(text.lines()) {
        let line = whole.split('#').next().unwrap_or_default().trim().to_lowercase();
        if line.is_empty() {
            continue;
        }
        let (name, value) = line.split_once('=').unwrap_or_default();
        let [key, for_scenario, for_model] = name.rsplitn(3, '.').map(str::trim).collect::<Vec<_>>()[..] else {
            bail!(
                "line {number} is not `model.scenario.key = number`: {}\nhint: start a comment with #",
                clipped(whole, 80)
            );
        };
        let for_scenario = for_scenario.replace(['-', '_'], "");
        if !SCENARIOS.contains(&for_scenario.as_str()) {
            bail!(
                "line {number} has no scenario `{}`\nhint: {}",
                clipped(&for_scenario, 40),
                did_you_mean(&for_scenario, SCENARIOS)
            );
        }
        if !["*", &model].contains(&for_model) || !["*", &scenario].contains(&for_scenario.as_str()) {
            continue;
        }
        let Some(key) = KEYS.into_iter().find(|known| *known == key) else {
            if !IDLE_KEYS.iter().any(|idle| key.contains(idle)) {
                let hint = did_you_mean(key, KEYS);
                warnings.push(format!("line {number}: `{}` is not used; {hint}", clipped(key, 60)));
            }
            continue;
        };
        let value = value.trim();
        // LoadGen reads `010` as 8.
        let is_octal = value.len() > 1 && value.starts_with('0') && value.bytes().all(|byte| byte.is_ascii_digit());
        let Some(figure) = value.parse().ok().filter(|figure| (0.0..=LARGEST).contains(figure) && !is_octal) else {
            bail!(
                "line {number}: `{}` is no plain number\nhint: write it with a decimal point, and no unit, grouping or leading 0",
                clipped(value, 40)
            );
        };
        // A line that names the scenario beats one that names the model. Among equals, the last wins.
        let rank = (for_scenario != "*", for_model != "*");
        if found.get(key).is_none_or(|(earlier, _)| *earlier <= rank) {
            found.insert(key, (rank, figure));
        }
    }
    Ok((found.into_iter().map(|(key, (_, figure))| (key, figure)).collect(), warnings))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rate(text: &str) -> Result<Option<f64>, String> {
        let parsed = parse(text, "llama3.1", Scenario::Server).map_err(|error| error.to_string())?;
        Ok(parsed.0.get(TARGET_QPS).copied())
    }

    #[test]
    fn the_most_specific_line_wins_and_among_equals_the_last() {
        let lines = [
            "llama3.1.Server.target_qps = 1",
            "*.server.TARGET_QPS=2 # why",
            "llama3.1.*.target_qps = 3",
            "*.*.target_qps = 4",
        ];
        for skipped in 0..4 {
            let text =
                format!("#a note\n*.*.target_qps = 9\nother.Server.target_qps = 9\n{}", lines[skipped..].join("\n"));
            assert_eq!(rate(&text), Ok(Some(skipped as f64 + 1.0)));
        }
        assert_eq!(rate("*.Offline.target_qps = 5"), Ok(None));
    }

    #[test]
    fn a_doubtful_line_is_named() {
        for line in ["*.*.target_qps = 010", "*.*.target_qps = 1,500", "target_qps = 5", "*.Sever.target_qps = 5"] {
            assert!(rate(&format!("\n{line}")).unwrap_err().starts_with("line 2"), "{line}");
        }
        assert!(parse("*.*.taget_qps = 5", "", Scenario::Server).unwrap().1[0].contains("`target_qps`?"));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn whatever_parses_gives_settings_or_an_error(
            lines in prop::collection::vec((prop::sample::select(&KEYS[..]), "-?[0-9]{1,12}(e[0-9]{1,3})?|nan|inf|0"), 0..4),
        ) {
            let text: String = lines.iter().map(|(key, value)| format!("*.*.{key} = {value}\n")).collect();
            let settings = parse(&text, "", Scenario::Offline).and_then(|(values, _)| super::super::Settings::new(Scenario::Offline, &values, 0));
            prop_assert!(settings.iter().all(|settings| (1..=1_000_000).contains(&settings.schedule().least.requests)));
        }
    }
}
