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

/// Words that say only which revision a figure is of, or how good that one is.
const OF_REVISIONS: &str = "before after old new previous earlier latest current now today yesterday week first last \
    build commit version release master head pr updat upgrad pull fix baseline known expect actual \
    good bad fast slow fine ok well normal work broken regress";
/// Words that any sentence about figures may have.
const FILLERS: &str = "the this these on with using and but then vs it i my is are was had get got see here much still \
    again same result number average";
const ENDINGS: [&str; 8] = ["", "e", "s", "er", "ly", "ed", "ing", "ion"];

/// Takes in the lines above the next piece, given upwards. They replace as many of the innermost `headings`.
pub fn enter<'a>(headings: &mut Vec<String>, upwards: impl Iterator<Item = &'a str>) {
    let texts = upwards.filter(|text| !matches!(lines::kind(text), Kind::Blank | Kind::Fence));
    let new = Vec::from_iter(texts.take(MOST_LEVELS).map(|text| clipped(text, LONGEST)));
    // `After updating:` goes on with what `On my M2:` has begun.
    if new.len() >= headings.len() && new.iter().all(|text| topic(text).is_empty()) {
        return;
    }
    headings.splice(..new.len().min(headings.len()), new);
}

fn is_idle(word: &str) -> bool {
    let word = word.to_lowercase();
    let is_form_of = |stem| word.strip_prefix(stem).is_some_and(|end| ENDINGS.contains(&end));
    OF_REVISIONS.split(' ').chain(FILLERS.split(' ')).any(is_form_of)
}

/// What `text` says beside which revision a figure is of, and how good that one is.
pub fn topic(text: &str) -> String {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c| "#*_:.,!()[]\"".contains(c)));
    let words = words.filter(|word| word.contains(char::is_alphanumeric) && !is_idle(word));
    let topic = Vec::from_iter(words.filter(|word| names::written(word).is_none())).join(" ");
    if names::version(&topic).is_some() { String::new() } else { topic }
}

/// The metrics of the stages that `text` names.
pub fn stages(text: &str) -> Vec<&'static str> {
    let prompt = regex!(r"(?i-u)\b(?:pp\d*|prefill|prompt[ _-](?:process|eval|speed)\w*)\b|^[ #(]*prompts?[ :)]*$");
    let named = [(prompt, PROMPT_TOKEN_MS), (regex!(r"(?i-u)\b(?:tg\d*|gen|generat\w+|decod\w+)\b"), TOKEN_MS)];
    named.into_iter().filter(|(words, _)| words.is_match(text)).map(|(_, metric)| metric).collect()
}

/// Whether `run` is a typed figure that was read as a rate, under a heading that makes it a time.
pub fn is_misread_time(run: &Found) -> bool {
    let of_time = regex!(r"(?i-u)\bin (?:seconds|milliseconds|ms)\b|\((?:s|ms|seconds)\)");
    let nearest = run.source.as_ref().filter(|source| source.is_typed).and_then(|source| source.headings.first());
    run.test.is_some() && nearest.is_some_and(|heading| of_time.is_match(heading))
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
    let models = differing_models(&labels);
    for (index, run) in runs.iter_mut().enumerate() {
        if sources[index].is_typed || telling.contains(&labels[index]) {
            set(run, "heading", &labels[index]);
        } else if run.all_settings().all(|(name, _)| !name.starts_with("model") && name != "file") {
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

/// Each label's size and type of model, such as `8B` and `Q4_0`, as far as the `labels` name more than one.
fn differing_models(labels: &[String]) -> Vec<String> {
    let mut models = vec![String::new(); labels.len()];
    for kind in [regex!(r"(?i-u)\b\d+(?:\.\d+)?B\b"), regex!(r"(?i-u)\b(?:I?Q\d_\w+|B?F16)\b")] {
        let words = |label| Vec::from_iter(kind.find_iter(label).map(|word| word.as_str().to_uppercase())).join(" ");
        let named = Vec::from_iter(labels.iter().map(|label| words(label)));
        if BTreeSet::from_iter(named.iter().filter(|words| !words.is_empty())).len() > 1 {
            for (model, words) in models.iter_mut().zip(named) {
                *model = format!("{model} {words}").trim().to_owned();
            }
        }
    }
    models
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
