//! The config file's `metrics` tables.

use clap::ValueEnum;

use super::UsageError;
use super::file::{Entry, checked};
use crate::bench::Pattern;
use crate::record::{clipped, did_you_mean};

const KEYS: &[&str] = &["regex", "json", "file", "aggregate", "skip", "unit", "higher-is-better"];

/// One of the values that a flag of this type would take.
pub fn choice<T: ValueEnum>(entry: &Entry) -> Result<T, UsageError> {
    let text = entry.text()?;
    T::from_str(text.trim(), true).map_err(|_| {
        let values: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        entry.error(format!(
            "cannot be {text:?}\nhint: {}",
            did_you_mean(text, values.iter().map(|value| value.get_name()))
        ))
    })
}

pub fn pattern(metric: &Entry) -> Result<Pattern, UsageError> {
    let entries = checked(metric.table()?, KEYS)?;
    let get = |key: &str| entries.iter().find(|entry| entry.key == key);
    let (entry, made) = match (get("regex"), get("json")) {
        (Some(regex), None) => (regex, Pattern::regex(&metric.key, regex.text()?)),
        (None, Some(key)) => (key, Pattern::json(&metric.key, key.text()?)),
        _ => return Err(metric.error("needs either `regex` or `json`")),
    };
    let mut pattern = made.map_err(|why| entry.error(format!("of {} cannot be used: {why}", metric.key)))?;
    for entry in &entries {
        match entry.key.as_str() {
            "file" => pattern.file = Some(entry.text()?.into()),
            "aggregate" => pattern.aggregate = choice(entry)?,
            "skip" => {
                let count = entry.value.word().and_then(|word| word.parse().ok());
                pattern.skip = count.ok_or_else(|| entry.error("must be a whole number, 0 or more"))?;
            }
            "unit" => pattern.metric.unit = clipped(entry.text()?, 40),
            "higher-is-better" => pattern.metric.higher_is_better = entry.switch()?,
            _ => {}
        }
    }
    Ok(pattern)
}
