//! Reads the folders that training scripts leave, one for each run, with an NPU monitor's log.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde_json::Value;

use super::found::{Failure, Found};
use crate::record::metric::TOKENS_PER_S;
use crate::record::{Metrics, Status, cell, counted, without_nan};
use crate::system::files::read_file;
use crate::system::sensors::monitor::{self, number};
use crate::system::sensors::series::{Cards, Series};

const MOST_MIB: u64 = 256;
const FORM: &str = "TASK_MODEL_CARDS_gpu_STEPS";
/// Stands for the commit, which these folders do not name.
pub const NO_COMMIT: &str = "run folders";

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?<task>[^\W_]+)[_ ](?<model>.+?)[_ -](?<cards>[0-9]{1,4})[_ -]?[gn]pus?[_ -](?<steps>[0-9]{1,12})(?:[^0-9].*)?$")
        .expect("a valid pattern")
});

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| !name_of(path).starts_with('.'));
    paths.sort_by_key(|path| (name_of(path).len(), name_of(path)));
    Ok(paths)
}

/// The run in `folder`, or those in its subfolders. `warn` is told what is left out or assumed.
pub fn read(folder: &Path, card_mb: Option<f64>, warn: &mut impl FnMut(String)) -> Result<Vec<Found>> {
    let folder = dunce::canonicalize(folder)?;
    let all = if NAME.is_match(&name_of(&folder)) { vec![folder] } else { children(&folder)? };
    let mut runs = Vec::new();
    for path in all.iter().filter(|path| path.is_dir()) {
        let name = name_of(path);
        match NAME.captures(&name) {
            Some(parts) => runs.push(run(path, &parts, card_mb, warn).with_context(|| format!("in {name}"))?),
            None => warn(format!("left out {name}: its name is not {FORM}")),
        }
    }
    if runs.is_empty() {
        bail!(
            "it holds no runs: neither it nor a folder in it is named {FORM}\nhint: for logs and sheets, name the files"
        );
    }
    Ok(runs)
}

fn run(
    folder: &Path,
    parts: &regex::Captures<'_>,
    card_mb: Option<f64>,
    warn: &mut impl FnMut(String),
) -> Result<Found> {
    let (cards, steps): (usize, u64) = (parts["cards"].parse()?, parts["steps"].parse()?);
    let axes = [("model", parts["model"].to_owned()), ("cards", cards.to_string()), ("steps", steps.to_string())];
    let workload = cell::name(&parts["task"], &axes.map(|(axis, value)| (axis.to_owned(), value)));
    let found = Found { commit: Some(NO_COMMIT.into()), workload, ..Found::default() };
    let files = children(folder)?;
    let results = |stage: &'static str| {
        Some((stage, files.iter().find(|path| name_of(path) == format!("{stage}_results.json"))?))
    };
    let (stage, path) = match (results("train"), results("predict")) {
        (Some(train), Some(predict)) => {
            if ["pred", "infer", "eval"].iter().any(|start| parts["task"].starts_with(start)) { predict } else { train }
        }
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => {
            warn(format!("{} has no train_results.json or predict_results.json, so it counts as failed", &parts[0]));
            let failure = Failure { status: Status::NoTimings, reason: "its folder holds no results".into() };
            return Ok(Found { failure: Some(Box::new(failure)), ..found });
        }
    };
    let results = read_json(path).with_context(|| format!("cannot read {}", name_of(path)))?;
    let key = format!("{stage}_runtime");
    let seconds = number(&results, &[&key]).with_context(|| format!("{} has no number for {key}", name_of(path)))?;
    let found = Found { identity: Some(format!("{} {seconds}", &parts[0])), ..found };
    let figures = [
        ("runtime_s", Some(seconds)),
        ("step_s", (steps > 0).then(|| seconds / steps as f64)),
        (TOKENS_PER_S, number(&results, &[&format!("{stage}_tokens_per_second")])),
    ];
    let mut metrics: Metrics =
        figures.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    let logs: Vec<&PathBuf> = files.iter().filter(|path| name_of(path).starts_with("npu_status")).collect();
    let series = match logs[..] {
        [] => return Ok(Found { metrics, ..found }),
        [log] => samples(log, warn).with_context(|| format!("cannot read {}", name_of(log)))?,
        _ => bail!("there are {} npu_status files, which may be copies or other nodes'\nhint: leave one", logs.len()),
    };
    if series.card_count() < cards {
        warn(format!(
            "the monitor's log of {} has {} of its {cards} cards, so memory and power are left out",
            &parts[0],
            series.card_count()
        ));
    } else {
        metrics.extend(series.metrics(&Cards::Fullest(cards), card_mb, seconds));
    }
    Ok(Found { metrics, ..found })
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&without_nan(&read_file(path, MOST_MIB)?))
        .context("it must be one JSON object, and nothing else")
}

fn samples(log: &Path, warn: &mut impl FnMut(String)) -> Result<Series> {
    let text = read_file(log, MOST_MIB)?;
    let lines = || text.lines().filter_map(monitor::parse);
    let (count, timed) =
        lines().fold((0, 0), |(count, timed), line| (count + 1, timed + usize::from(line.time.is_some())));
    if count == 0 && !text.trim().is_empty() {
        bail!("it holds no sample: each line must be one whole JSON object");
    }
    if timed < count {
        warn("samples with no timestamps are taken as evenly spaced".into());
    }
    // The last line is often cut, since the monitor is killed.
    let broken = text
        .lines()
        .filter(|line| line.trim_start().starts_with('{') && line.trim_end().ends_with('}'))
        .count()
        .saturating_sub(count);
    if broken > 0 {
        warn(format!("left out {} of {} that is no JSON or has no figure", counted(broken, "line"), log.display()));
    }
    let mut series = Series::default();
    for (index, mut line) in lines().enumerate() {
        if timed < count {
            line.time = None;
        }
        series.extend(line.at(index as f64));
    }
    Ok(series)
}
