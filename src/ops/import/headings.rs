//! What the headings of a paste, such as two models' names, say of the runs below them.

use std::collections::{BTreeSet, HashMap};

use regex::regex;

use super::found::{Found, LeftOut};
use super::lines::{self, Kind};
use super::names;
use crate::record::clipped;
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS};

const MOST_LEVELS: usize = 4;
const LONGEST: usize = 200;

/// Takes in the lines above the next piece, given upwards. They replace as many of the innermost `headings`.
pub fn enter<'a>(headings: &mut Vec<String>, upwards: impl Iterator<Item = &'a str>) {
    let texts = upwards.filter(|text| !matches!(lines::kind(text), Kind::Blank | Kind::Fence));
    let new = Vec::from_iter(texts.take(MOST_LEVELS).map(|text| clipped(text, LONGEST)));
    headings.splice(..new.len().min(headings.len()), new);
}

/// What `text` says beside which revision a figure is of, and how good that one is.
pub fn topic(text: &str) -> String {
    let of_revisions = regex!(
        r"(?ix-u)^(?:before|after|old|new|previous|earlier|latest|current|now|good|bad|baseline|fast|slow|fine|ok|first
        |last|regress|build|commit|version|release|master|updat|upgrad|result|fix|pr|the|this|on|with|using)
        (?:e|s|er|ly|ed|ing|ion)?$"
    );
    let words = text.split_whitespace().map(|word| word.trim_matches(|c| "#*_:.,!()[]\"".contains(c)));
    let words = words.filter(|word| word.contains(char::is_alphanumeric) && !of_revisions.is_match(word));
    let topic = Vec::from_iter(words.filter(|word| names::written(word).is_none())).join(" ");
    if names::version(&topic).is_some() { String::new() } else { topic }
}

/// The metrics of the stages that `text` names.
pub fn stages(text: &str) -> Vec<&'static str> {
    let prompt = regex!(r"(?i-u)\b(?:pp\d*|prefill|prompt[ _-](?:process|eval|speed)\w*)\b|^[ #(]*prompts?[ :)]*$");
    let named = [(prompt, PROMPT_TOKEN_MS), (regex!(r"(?i-u)\b(?:tg\d*|gen|generat\w+|decod\w+)\b"), TOKEN_MS)];
    named.into_iter().filter(|(words, _)| words.is_match(text)).map(|(_, metric)| metric).collect()
}

/// Gives a speed that names no stage the one in its row, or in its nearest heading with one. False if that has both.
pub fn settle_stage(run: &mut Found, left_out: &mut Vec<LeftOut>) -> bool {
    let Some(source) = run.source.as_ref().filter(|_| run.is_stage_assumed) else { return true };
    let mut named = run.settings.values().chain(&source.headings).map(|text| stages(text));
    let stages = named.find(|stages| !stages.is_empty()).unwrap_or(vec![TOKEN_MS]);
    run.metrics = run.metrics.values().map(|time| (stages[0].to_owned(), *time)).collect();
    if stages.len() > 1 {
        let what = "a speed under words of both prompt and generation; write pp or tg before it".into();
        left_out.push(LeftOut { line: run.line, what });
    }
    stages.len() == 1
}

/// Makes a setting of the headings that tell tests apart.
///
/// Nothing else says what a typed figure was measured on, so its headings always do. The words above a program's
/// output are mostly chat, so they do only where each of several holds a comparison of its own.
pub fn keep_apart(runs: &mut [Found]) {
    let (mut labels, mut sides) = (Vec::new(), HashMap::<String, BTreeSet<_>>::new());
    for run in runs.iter() {
        let source = run.source.clone().unwrap_or_default();
        let topics = source.headings.iter().map(|line| topic(line)).filter(|topic| !topic.is_empty());
        let label = Vec::from_iter(topics).join(", ");
        sides.entry(label.clone()).or_default().insert((run.commit.clone(), source.role, source.version.clone()));
        labels.push((label, source.is_typed));
    }
    sides.retain(|_, sides| sides.len() > 1);
    for (run, (label, is_typed)) in runs.iter_mut().zip(labels) {
        if !label.is_empty() && (is_typed || (sides.len() > 1 && sides.contains_key(&label))) {
            run.settings.insert("heading".into(), label);
        }
    }
}
