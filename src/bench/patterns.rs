//! The user's own metrics, read from a run's output.

use std::fmt;
use std::str::FromStr;

use regex::{Regex, RegexBuilder};

use super::add_note;
use crate::process::Finished;
use crate::record::metric::{FAILURE, TEXT_COLUMNS};
use crate::record::{Sample, Status};

/// `NAME=PATTERN`: the mean of group 1 over all matches.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub name: String,
    regex: Regex,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &&str| {
            name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
        };
        let (name, pattern) = text.split_once('=').unwrap_or_default();
        if !is_name(&name) {
            return Err(r"expected NAME=PATTERN, such as 'step_ms=took (\S+) ms'".into());
        } else if TEXT_COLUMNS.contains(&name) || name == FAILURE {
            return Err(format!("`{name}` already means something else; choose another name"));
        }
        let regex =
            RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| error.to_string())?;
        if regex.captures_len() < 2 {
            return Err(r"the pattern needs a group around the number, such as (\S+)".into());
        }
        Ok(Self { name: name.to_owned(), regex })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.regex)
    }
}

impl Pattern {
    /// The error says why there is no figure.
    fn mean(&self, output: &str) -> Result<f64, String> {
        let (mut sum, mut count, mut rejected) = (0.0, 0.0, None);
        for found in self.regex.captures_iter(output).filter_map(|captures| captures.get(1)) {
            match found.as_str().trim().parse::<f64>().ok().filter(|value| value.is_finite()) {
                Some(value) => (sum, count) = (sum + value, count + 1.0),
                None => rejected = Some(found.as_str()),
            }
        }
        Some(sum / count).filter(|mean: &f64| mean.is_finite()).ok_or_else(|| match rejected {
            Some(text) => format!(
                "--regex {} caught {:?}, which is no number",
                self.name,
                text.chars().take(40).collect::<String>()
            ),
            None => format!("--regex {} matched nothing", self.name),
        })
    }
}

/// Adds each pattern's figure to an `ok` sample. With no figure at all, the run has no timings.
pub fn apply(patterns: &[Pattern], finished: &Finished, output: &str, sample: &mut Sample) {
    let mut found = 0;
    for pattern in patterns {
        match pattern.mean(output) {
            Ok(mean) => {
                sample.metrics.insert(pattern.name.clone(), mean);
                found += 1;
            }
            Err(why) => add_note(sample, &why),
        }
    }
    if found == 0 && !patterns.is_empty() {
        *sample = Sample::new(Status::NoTimings, format!("{}{}", sample.note, super::last_words(finished)));
    } else if found > 0 && (finished.stdout.was_cut() || finished.stderr.was_cut()) {
        add_note(sample, "output over 4 MiB: only its first and last 2 MiB were searched");
    }
}
