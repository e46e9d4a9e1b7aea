//! The files that a load test leaves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serializer;
use serde_json::{Map, Value, json};

use super::options::LoadOptions;
use super::test::Test;
use crate::record::{clipped, secrets};
use crate::system::process::platform::{own_path, replace_file};
use crate::system::process::{Cancel, Job, Supervisor};
use crate::workload::load::mlperf::{Verdict, logs};
use crate::workload::load::{Replies, Reply, llmperf, trace};

const OUTPUTS: &str = "outputs.jsonl";
const OUTPUTS_VARIABLE: &str = "LLAMATRACK_OUTPUTS";
const SCORE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

fn save(path: &Path, write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>) -> Result<()> {
    replace_file(path, write).with_context(|| format!("cannot write {}", path.display()))
}

fn save_array(path: &Path, items: impl Iterator<Item = Value>) -> Result<()> {
    save(path, |out| Ok(serde_json::Serializer::pretty(out).collect_seq(items)?))
}

/// Moves those of `names` that an earlier test left in `out` into a new folder, and returns that.
/// The newest test keeps the names that llmperf's and LoadGen's tools look for.
fn set_aside(out: &Path, names: &[&str]) -> Result<Option<PathBuf>> {
    let earlier: Vec<&&str> = names.iter().filter(|name| out.join(name).exists()).collect();
    if earlier.is_empty() {
        return Ok(None);
    }
    let numbered = |number: u64| out.join(format!("earlier-{number}"));
    let mut number = 1;
    while numbered(number).exists() {
        number += 1;
    }
    let folder = numbered(number);
    std::fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for name in earlier {
        std::fs::rename(out.join(name), folder.join(name))
            .with_context(|| format!("cannot move {name} into {}", folder.display()))?;
    }
    Ok(Some(folder))
}

/// Adds the score, if there is one, to `summary`. Returns lines for the user.
pub fn write(
    args: &LoadOptions,
    test: &Test<'_>,
    replies: &Replies,
    verdict: Option<&Verdict>,
    summary: &mut Map<String, Value>,
) -> Result<Vec<String>> {
    let (endpoint, mut lines) = (&test.client.endpoint, Vec::new());
    if let Some(out) = args.out() {
        let stem = llmperf::stem(endpoint, &test.prompts);
        let (each_reply, own_summary) = (format!("{stem}_individual_responses.json"), format!("{stem}_summary.json"));
        let mut names = vec![each_reply.as_str(), own_summary.as_str()];
        if test.settings.is_some() || endpoint.keeps_text {
            names.extend([logs::SUMMARY, logs::ACCURACY, OUTPUTS]);
        }
        if let Some(folder) = set_aside(out, &names)? {
            lines.push(format!("the files of the test before are now in {}", folder.display()));
        }
        save_array(&out.join(&each_reply), replies.0.iter().map(llmperf::individual))?;
        if let Some(settings) = &test.settings {
            let text = logs::summary(settings, replies, verdict);
            save(&out.join(logs::SUMMARY), |file| Ok(file.write_all(text.as_bytes())?))?;
        }
        if test.settings.is_some() || endpoint.keeps_text {
            write_outputs(out, test, replies)?;
        }
        // A scorer that fails must not cost the summary.
        let score = match &args.score_cmd {
            Some(command) if endpoint.keeps_text && !test.cancel.is_cancelled() => {
                score(command, &out.join(OUTPUTS), test.cancel).map(Some)
            }
            _ => Ok(None),
        };
        if let Ok(Some(score)) = score {
            summary.insert("score".into(), score.into());
            lines.push(format!("score: {score}"));
        }
        let text = serde_json::to_string_pretty(summary)?;
        save(&out.join(&own_summary), |file| Ok(file.write_all(secrets::hide_in_json(&text).as_bytes())?))?;
        score?;
        lines.push(format!("results are in {}", out.display()));
    }
    if let Some(path) = &args.trace {
        save_array(path, trace::events(replies))?;
    }
    Ok(lines)
}

/// LoadGen's accuracy log, which a performance run leaves empty, and the same in plain words.
fn write_outputs(out: &Path, test: &Test<'_>, replies: &Replies) -> Result<()> {
    let (endpoint, scenario) = (&test.client.endpoint, test.settings.as_ref().map(|settings| settings.scenario));
    let accuracy_log = out.join(logs::ACCURACY);
    if !endpoint.keeps_text {
        return save_array(&accuracy_log, std::iter::empty());
    }
    let text = |reply: &Reply| endpoint.without_key(&reply.pieces.concat());
    let entries =
        replies.good().enumerate().map(|(number, reply)| logs::accuracy_entry(number, reply, &text(reply), scenario));
    save_array(&accuracy_log, entries)?;
    save(&out.join(OUTPUTS), |file| {
        for reply in &replies.0 {
            let (prompt, error) =
                (test.prompts.get(reply.sample).text, reply.failure.as_ref().map(|failure| &failure.message));
            writeln!(
                file,
                "{}",
                json!({ "sample": reply.sample, "prompt": prompt, "output": text(reply), "error": error })
            )?;
        }
        Ok(())
    })
}

fn score(command: &str, outputs: &Path, cancel: &Cancel) -> Result<f64> {
    let mut job = Job::shell(command, &std::env::current_dir()?, SCORE_TIMEOUT);
    job.set(OUTPUTS_VARIABLE, std::path::absolute(outputs)?);
    let finished = job.run(&Supervisor::new(own_path()?, cancel.clone()))?;
    let printed = finished.stdout.text();
    let words = printed.rsplit(|c: char| c.is_whitespace() || ",:={}%".contains(c));
    match words.filter_map(|word| word.parse::<f64>().ok()).find(|score| score.is_finite()) {
        Some(score) if finished.succeeded() => Ok(score),
        _ => bail!(
            "--score-cmd gave no score ({}): {}\nhint: it must print a number and exit with 0; the outputs are in {}",
            finished.exit,
            clipped(finished.text().trim_end().lines().last().unwrap_or_default(), 200),
            outputs.display()
        ),
    }
}
