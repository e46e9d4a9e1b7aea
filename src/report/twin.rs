//! The command with which a maintainer repeats a bisect's result without the reporter's model.

use super::markdown::block;
use crate::record::bisection::Bisection;
use crate::record::metric::{KL_DIVERGENCE, OUTPUT, PERPLEXITY};
use crate::record::{Pair, quoted};
use crate::settings::Command;

/// These depend on the values of the weights, which a twin lacks.
const METRICS_OF_WEIGHTS: [&str; 3] = [OUTPUT, PERPLEXITY, KL_DIVERGENCE];
/// The flags that choose the range, each with one value.
const RANGE_FLAGS: [&str; 3] = ["--good", "--bad", "--skip"];

/// A paragraph and its command, if the bisect named a culprit on one GGUF model that its command line gives.
pub fn advice(bisection: &Bisection) -> Option<String> {
    let (culprit, _) = *bisection.culprits().first()?;
    if METRICS_OF_WEIGHTS.contains(&culprit.metric.as_str()) || !bisection.setup.container?.is_gguf() {
        return None;
    }
    let ends = culprit.ends.as_ref().map(|end| end.short());
    let (command, like) = on_a_twin(&bisection.command, ends)?;
    let mut advice = "To reproduce it without the model, on a twin with generated weights".to_owned();
    if like.ends_with(".gguf") {
        advice +=
            ". For `like`, the first 20 MB of the file will do, or its name on Hugging Face as `owner/name:QUANT`";
    }
    Some(format!("{advice}:\n\n{}", block("sh", &command)))
}

/// `command` between `ends` and on a twin, and the name of the twin's model.
fn on_a_twin(command: &str, ends: Pair<&str>) -> Option<(String, String)> {
    let words = shlex::split(command)?;
    let (flags, arguments) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    // The ends of the range stand between `llamatrack bisect` and the first flag.
    let (program, flags) = flags.split_at_checked(2)?;
    let mut flags = Vec::from_iter(flags.iter().skip_while(|word| !word.starts_with('-')).cloned());
    take_values(&mut flags, &RANGE_FLAGS);
    let (mut files, mut names) = (take_values(&mut flags, &["--model"]), Vec::new());
    let shape = take_values(&mut flags, &["--synth"]).pop().unwrap_or_default();
    // A pasted command stays as it is, since the twin replaces its model.
    if let Some(line) = take_values(&mut flags.clone(), &["--command"]).pop()
        && files.is_empty()
        && shape.is_empty()
    {
        for command in line.parse::<Command>().ok()?.each() {
            files.extend(command.models().ok()?.iter().map(|file| file.to_string_lossy().into_owned()));
            names.extend(command.hub_model().map(String::from));
        }
        files.dedup();
        names.dedup();
    }
    let (twins, mut settings): (Vec<&str>, Vec<&str>) = shape.split(',').partition(|part| part.starts_with("like="));
    if twins.is_empty() {
        settings.clear();
    }
    names.extend(twins.iter().map(|twin| twin["like=".len()..].to_owned()));
    // The reporter's folders mean nothing to a maintainer.
    let file_name = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
    let like = match (&files[..], &names[..]) {
        ([file], []) if file.ends_with(".gguf") => file_name(file),
        ([], [name]) if name.starts_with(['/', '.']) => file_name(name),
        ([], [name]) => name.clone(),
        _ => return None,
    };
    let twin = [&[format!("like={like}").as_str()], &settings[..]].concat().join(",");
    flags.extend(["--good", ends.older, "--bad", ends.newer, "--synth", &twin].map(String::from));
    Some((quoted(program.iter().chain(&flags).chain(arguments)), like))
}

/// Removes each of the flags `names` from `words`, and gives their values.
fn take_values(words: &mut Vec<String>, names: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut rest = std::mem::take(words).into_iter();
    while let Some(word) = rest.next() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value.to_owned()),
            _ if names.contains(&word.as_str()) => values.extend(rest.next()),
            _ => words.push(word),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_becomes_a_twin_wherever_the_command_names_it() {
        let changed = |flags: &str| {
            let command = format!("llamatrack bisect b2 --good b1 --bad=b9 {flags}");
            let (command, _) = on_a_twin(&command, Pair { older: "b4", newer: "b5" })?;
            Some(shlex::split(&command)?[2..].join(" "))
        };
        let cases = [
            ("--model /m/q.gguf -- -m x", Some("--good b4 --bad b5 --synth like=q.gguf -- -m x")),
            (
                r"--command 'llama-bench -m C:\m\q.gguf -p 8'",
                Some(r"--command llama-bench -m C:\m\q.gguf -p 8 --good b4 --bad b5 --synth like=q.gguf"),
            ),
            (
                "--command 'llama-cli -hf o/n:Q4_K_M'",
                Some("--command llama-cli -hf o/n:Q4_K_M --good b4 --bad b5 --synth like=o/n:Q4_K_M"),
            ),
            ("--synth layers=4,like=/m/q.gguf", Some("--good b4 --bad b5 --synth like=q.gguf,layers=4")),
            (
                "--command 'main -m x.gguf' --model q.gguf",
                Some("--command main -m x.gguf --good b4 --bad b5 --synth like=q.gguf"),
            ),
            ("--command 'main -m x.gguf' --synth moe", None),
            ("--model a.gguf --model b.gguf", None),
            ("--synth moe", None),
        ];
        for (flags, expected) in cases {
            assert_eq!(changed(flags).as_deref(), expected);
        }
    }
}
