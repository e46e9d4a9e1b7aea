//! What the headings of a paste, such as two models' names, say of the runs below them.

use std::collections::{BTreeSet, HashMap};

use regex::regex;

use super::found::{Found, LeftOut, Settings};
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

/// Makes a setting of the words above each run, where they tell tests apart.
///
/// Nothing else says what a typed figure was measured on, so its headings always do. The words above a program's
/// output are mostly chat, so they do only where the paste shows it.
pub fn keep_apart(runs: &mut [Found]) {
    let sources = Vec::from_iter(runs.iter().map(|run| run.source.clone().unwrap_or_default()));
    let labels = Vec::from_iter(sources.iter().map(|source| {
        let topics = source.headings.iter().map(|line| topic(line));
        Vec::from_iter(topics.filter(|topic| !topic.is_empty())).join(", ")
    }));
    let mut sides: HashMap<&String, BTreeSet<_>> = HashMap::new();
    for ((run, source), label) in runs.iter().zip(&sources).zip(&labels) {
        sides.entry(label).or_default().insert((run.commit.clone(), source.role, &source.version));
    }
    // Headings that each hold a comparison of their own are no chat.
    sides.retain(|_, sides| sides.len() > 1);
    let mut telling = BTreeSet::from_iter(sides.keys().copied().filter(|_| sides.len() > 1));
    telling.extend(rivals(runs, &labels).into_iter().map(|index| &labels[index]));
    let models = Vec::from_iter(labels.iter().map(|label| model_in(label)));
    let has_several_models = BTreeSet::from_iter(models.iter().filter(|model| !model.is_empty())).len() > 1;
    for (index, run) in runs.iter_mut().enumerate() {
        if sources[index].is_typed || telling.contains(&labels[index]) {
            set(run, "heading", &labels[index]);
        } else if has_several_models && run.all_settings().all(|(name, _)| !name.starts_with("model") && name != "file")
        {
            set(run, "heading", &models[index]);
        }
    }
    let captions = Vec::from_iter(sources.iter().map(|source| source.caption.clone()));
    for index in rivals(runs, &captions) {
        set(&mut runs[index], "under", &captions[index]);
    }
}

fn set(run: &mut Found, name: &str, words: &str) {
    if !words.is_empty() {
        run.settings.insert(name.into(), words.into());
    }
}

/// The sizes and the types of model in `label`, such as `8B` and `Q4_0`.
fn model_in(label: &str) -> String {
    let words = regex!(r"(?i-u)\b(?:\d+(?:\.\d+)?B|I?Q\d_\w+|B?F16)\b").find_iter(label);
    Vec::from_iter(words.map(|word| word.as_str().to_uppercase())).join(" ")
}

/// The places of the runs whose commit has the same test under another of the runs' `labels`.
fn rivals(runs: &[Found], labels: &[String]) -> Vec<usize> {
    let test = |run: &Found| {
        let settings: Settings = run.all_settings().map(|(name, value)| (name.clone(), value.clone())).collect();
        (run.commit.clone(), run.workload.clone(), settings)
    };
    let mut of_test: HashMap<_, BTreeSet<&String>> = HashMap::new();
    for (run, label) in runs.iter().zip(labels).filter(|(run, _)| run.commit.is_some()) {
        of_test.entry(test(run)).or_default().insert(label);
    }
    let has_rival = |index: &usize| of_test.get(&test(&runs[*index])).is_some_and(|labels| labels.len() > 1);
    (0..runs.len()).filter(has_rival).collect()
}
