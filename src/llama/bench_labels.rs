//! Names each row of `llama-bench` by the settings that tell it from the other rows.

use std::collections::BTreeMap;

use serde_json::Value;

use super::bench_output::{self, Test};
use crate::record::metric::TOKEN_MS;
use crate::record::{Metrics, one_line};

/// Fields that are results, or that the test's name or another field already gives.
const NO_SETTINGS: &str = "n_prompt n_gen n_depth test test_time avg_ns stddev_ns avg_ts stddev_ts samples_ns \
    samples_ts t/s model_type model_size model_n_params size params";
/// The names that the program's own table has for its fields.
const SHORT_NAMES: &[(&str, &str)] = &[
    ("flash_attn", "fa"),
    ("n_gpu_layers", "ngl"),
    ("n_threads", "threads"),
    ("split_mode", "sm"),
    ("no_kv_offload", "nkvo"),
    ("use_mmap", "mmap"),
    ("tensor_split", "ts"),
    ("devices", "dev"),
    ("model_filename", "model"),
];

/// A row's fields, by their names.
type Settings = BTreeMap<String, String>;

/// A label such as `tg128 fa=1` for the time per token of each of `tests`, which were read from `output`.
pub fn labels(output: &str, tests: &[Test]) -> BTreeMap<String, String> {
    let settings: Vec<Settings> = tests.iter().map(|test| settings_at(output, test.offset)).collect();
    let mut labels = BTreeMap::new();
    let mut earlier = Metrics::new();
    for (index, test) in tests.iter().enumerate() {
        let mut label = test.name();
        for (name, value) in &settings[index] {
            let is_setting = !NO_SETTINGS.split(' ').any(|known| known == name);
            if is_setting && settings.iter().any(|other| other.get(name) != Some(value)) {
                let short = SHORT_NAMES.iter().find(|(long, _)| long == name).map_or(name.as_str(), |(_, short)| short);
                label += &format!(" {short}={value}");
            }
        }
        // A metric's name depends on the rows before it.
        let so_far = bench_output::metrics(&tests[..=index]);
        if let Some(metric) = so_far.keys().find(|name| name.ends_with(TOKEN_MS) && !earlier.contains_key(*name)) {
            labels.insert(metric.clone(), one_line(&label));
        }
        earlier = so_far;
    }
    labels
}

/// The fields of the JSON object, or of the table's row, that starts at `offset`.
fn settings_at(output: &str, offset: usize) -> Settings {
    let Some((before, row)) = output.split_at_checked(offset) else { return Settings::new() };
    if let Some(Ok(Value::Object(fields))) = serde_json::Deserializer::from_str(row).into_iter().next() {
        let text = |value: Value| match value {
            Value::String(text) => text,
            Value::Bool(is_on) => u8::from(is_on).to_string(),
            other => other.to_string(),
        };
        return fields.into_iter().map(|(name, value)| (name, text(value))).collect();
    }
    let Some(header) = before.lines().rfind(|line| line.contains("t/s |")) else { return Settings::new() };
    let cells = |line: &str| line.split('|').map(|cell| cell.trim().to_owned()).collect::<Vec<_>>();
    cells(header).into_iter().zip(cells(row.lines().next().unwrap_or_default())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_named_by_what_differs_in_json_and_in_a_table() {
        let json = r#"[{"n_threads": 1, "flash_attn": false, "n_prompt": 0, "n_gen": 8, "avg_ts": 5.0},
                       {"n_threads": 1, "flash_attn": true, "n_prompt": 0, "n_gen": 8, "avg_ts": 6.0}]"#;
        let table = "| threads | fa | test | t/s |\n| 1 | 0 | tg8 | 5.0 ± 0 |\n| 1 | 1 | tg8 | 6.0 ± 0 |\n";
        for output in [json, table] {
            let labels = labels(output, &bench_output::parse(output));
            assert_eq!((&*labels["token_ms"], &*labels["tg8_2_token_ms"]), ("tg8 fa=0", "tg8 fa=1"));
        }
    }
}
