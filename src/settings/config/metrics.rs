//! The config file's `metrics` tables.

use super::file::{Entry, checked};
use crate::record::{Direction, clipped};
use crate::settings::pattern::AGGREGATES;
use crate::settings::{Aggregate, Pattern, UsageError};

const KEYS: &[&str] = &["regex", "json", "file", "aggregate", "skip", "unit", "higher-is-better"];

fn aggregate(entry: &Entry) -> Result<Aggregate, UsageError> {
    let text = entry.text()?;
    match AGGREGATES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
        Some((_, aggregate)) => Ok(*aggregate),
        None => Err(entry.none_of(text, AGGREGATES.iter().map(|(name, _)| *name))),
    }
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
            "aggregate" => pattern.aggregate = aggregate(entry)?,
            "skip" => {
                let count = entry.value.word().and_then(|word| word.parse().ok());
                pattern.skip = count.ok_or_else(|| entry.error("must be a whole number, 0 or more"))?;
            }
            "unit" => {
                let direction = Direction::of(entry.text()?);
                pattern.metric.follow(direction);
                pattern.has_direction |= direction.is_some();
                pattern.metric.unit = clipped(entry.text()?, 40);
            }
            _ => {}
        }
    }
    if let Some(entry) = get("higher-is-better") {
        pattern.metric.higher_is_better = entry.switch()?;
        (pattern.has_direction, pattern.is_direction_set) = (true, true);
    }
    Ok(pattern)
}
