//! The user's own metrics, read from a run's output or from a file that it writes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use regex::{Regex, RegexBuilder, regex};
use serde_json::Value;

use crate::record::metric::{self, Metric, TEXT_COLUMNS};
use crate::record::{Direction, clipped, number, without_nan};
use crate::stats::{mean, median};
use crate::system::files::read_file;

const MOST_FILE_MIB: u64 = 256;
const MOST_ROWS: usize = 2000;
const LONGEST_ROW_NAME: usize = 200;

/// What a pattern read from one run.
#[derive(Debug, Default, PartialEq)]
pub struct Figure {
    pub value: f64,
    /// How many matches it sums up.
    pub matches: usize,
    /// What one step of the last printed digit is worth in `value`.
    pub last_digit: f64,
    /// The figure of each row that the pattern names, by the row's name.
    pub rows: BTreeMap<String, Figure>,
    /// Set if a match was no number.
    pub warning: Option<String>,
}

/// How the matches of one run become one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Mean,
    Median,
    Min,
    Max,
    Last,
    Sum,
}

pub(super) const AGGREGATES: &[(&str, Aggregate)] = &[
    ("mean", Aggregate::Mean),
    ("median", Aggregate::Median),
    ("min", Aggregate::Min),
    ("max", Aggregate::Max),
    ("last", Aggregate::Last),
    ("sum", Aggregate::Sum),
    ("average", Aggregate::Mean),
    ("avg", Aggregate::Mean),
];

/// How a figure is found in a text.
#[derive(Clone, Debug)]
enum Finder {
    /// The figure is the group `value`, or else group 1. A group `name` names its row.
    Regex(Regex),
    /// A key, or a path such as `timings.0.step`.
    Json(String),
}

/// A metric of the user's own, and where its figure stands.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub metric: Metric,
    /// The user has said which way is better, or its name or its unit shows that.
    pub has_direction: bool,
    /// Its own table says which way is better.
    pub is_direction_set: bool,
    finder: Finder,
    /// From the run's working folder. Without it, the output is read.
    pub file: Option<PathBuf>,
    pub aggregate: Aggregate,
    /// How many matches are only the warm-up.
    pub skip: usize,
}

/// `NAME=PATTERN`.
impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = r"expected NAME=PATTERN, such as 'step_ms=took (\S+) ms'";
        let (name, pattern) = text.split_once('=').ok_or(usage)?;
        Self::regex(name, pattern).map_err(|why| if is_name(name) { why } else { usage.into() })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.finder {
            Finder::Regex(regex) => write!(f, "{}={regex}", self.metric.name)?,
            Finder::Json(key) => write!(f, "{} at key {key}", self.metric.name)?,
        }
        self.file.iter().try_for_each(|file| write!(f, " in {}", file.display()))?;
        if self.aggregate != Aggregate::Mean || self.skip > 0 {
            let name = AGGREGATES.iter().find(|(_, each)| *each == self.aggregate).map_or("", |(name, _)| name);
            write!(f, ", {name} after {}", self.skip)?;
        }
        Ok(())
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
}

/// The words behind the figure in `pattern`, which may be its unit, and the label in front of it.
fn unit_and_label(pattern: &str) -> Option<[String; 2]> {
    // Without escapes and classes, every bracket is a group's.
    let plain = regex!(r"\\.|\[[^\]]*\]").replace_all(&pattern.replace(r"\/", "/"), " ").into_owned();
    let value = regex!(r"\(\?P?<value>(?:[^()]|\([^()]*\))*\)").find(&plain);
    let figure = value.or_else(|| regex!(r"\((?:[^?()]|\?P?<)(?:[^()]|\([^()]*\))*\)").find(&plain))?;
    let [before, after] =
        [&plain[..figure.start()], &plain[figure.end()..]].map(|text| text.replace(['*', '+', '?'], ""));
    // Before `:` or `=`, they are the label of the next figure.
    let unit = regex!(r"^ *(\w+(?:(?: ?/ ?| per )\w+)?) *([:=])?").captures(&after);
    let unit = unit.filter(|found| found.get(2).is_none());
    let label = regex!(r"(\w+(?:(?:/| per )\w+)?) *[:=] *$").captures(&before);
    Some([unit, label].map(|found| found.map(|found| found[1].to_owned()).unwrap_or_default()))
}

/// What the `name` and the words beside the figure say. The surest of them decides.
fn direction(name: &str, finder: &Finder) -> Option<Direction> {
    let [unit, label] = match finder {
        Finder::Regex(regex) => unit_and_label(regex.as_str()).unwrap_or_default(),
        Finder::Json(key) => [String::new(), key.clone()],
    };
    let (by_name, by_unit) = (Direction::of(name), Direction::of_unit(&unit));
    // A pattern may end halfway through `MB/s`, so only a whole ratio says more than any name.
    let by_ratio = by_unit.filter(|_| unit.contains('/') || unit.contains(" per "));
    by_ratio.or(by_name.filter(|way| !way.is_vague())).or(by_unit).or(Direction::of(&label)).or(by_name)
}

impl Pattern {
    pub fn regex(name: &str, pattern: &str) -> Result<Self, String> {
        let regex =
            RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| error.to_string())?;
        if regex.captures_len() < 2 {
            return Err(r"the pattern needs a group around the number, such as (\S+)".into());
        }
        let has_group = |wanted: &str| regex.capture_names().flatten().any(|group| group == wanted);
        if has_group("name") && !has_group("value") {
            return Err(r"beside the group `name`, the pattern needs a group `value`, such as (?<value>\S+)".into());
        }
        Self::new(name, Finder::Regex(regex))
    }

    pub fn json(name: &str, key: &str) -> Result<Self, String> {
        Self::new(name, Finder::Json(key.to_owned()))
    }

    fn new(name: &str, finder: Finder) -> Result<Self, String> {
        let mut metric = Metric::named(name);
        if !is_name(name) {
            return Err("a metric's name starts with a letter and has no spaces, such as step_ms".into());
        } else if TEXT_COLUMNS.contains(&name) || !metric.is_figure() {
            return Err(format!("`{name}` already means something else; choose another name"));
        }
        let direction = direction(name, &finder);
        metric.follow(direction);
        Ok(Self {
            metric,
            has_direction: direction.is_some(),
            is_direction_set: false,
            finder,
            file: None,
            aggregate: Aggregate::Mean,
            skip: 0,
        })
    }

    /// Whether it gives a metric for each name that it finds.
    pub fn has_rows(&self) -> bool {
        matches!(&self.finder, Finder::Regex(regex) if regex.capture_names().flatten().any(|group| group == "name"))
    }

    /// The metric `name`, if it could be that of one of its rows.
    pub fn row_metric(&self, name: &str) -> Option<Metric> {
        let is_row = self.has_rows() && name.ends_with(&format!("_{}", self.metric.name));
        is_row.then(|| Metric { name: name.to_owned(), ..self.metric.clone() })
    }

    /// The metric `name`, if it is its one figure, or else one of its rows.
    pub fn test(&self, name: &str) -> Option<Metric> {
        if self.has_rows() { self.row_metric(name) } else { (name == self.metric.name).then(|| self.metric.clone()) }
    }

    /// The name of the metric for a row that it has found.
    pub fn name_for_row(&self, row: &str) -> String {
        metric::of_row(row, &self.metric.name)
    }

    /// `numbers` has each match's value and the step of its last digit.
    fn aggregated(&self, numbers: &[(f64, f64)]) -> Option<Figure> {
        let (kept, steps): (Vec<f64>, Vec<f64>) = numbers.iter().skip(self.skip).copied().unzip();
        let value = match self.aggregate {
            Aggregate::Mean => mean(&kept),
            Aggregate::Median => median(&kept),
            Aggregate::Min => kept.iter().copied().reduce(f64::min),
            Aggregate::Max => kept.iter().copied().reduce(f64::max),
            Aggregate::Last => kept.last().copied(),
            Aggregate::Sum => kept.iter().copied().reduce(|sum, value| sum + value),
        };
        let value = value.filter(|value| value.is_finite())?;
        // A program may leave out zeros at the end, so its longest number shows how it rounds.
        let step = steps.into_iter().reduce(f64::min)?;
        let last_digit = if self.aggregate == Aggregate::Sum { step * kept.len() as f64 } else { step };
        Some(Figure { value, matches: kept.len(), last_digit, ..Figure::default() })
    }

    /// Whether `figure` would be wrong if matches in the middle of the output were lost.
    pub fn needs_whole_output(&self, figure: &Figure) -> bool {
        self.file.is_none() && self.aggregate != Aggregate::Last && figure.matches > figure.rows.len().max(1)
    }

    /// When its file was written, if there is one.
    pub fn written(&self, dir: &Path) -> Option<SystemTime> {
        dir.join(self.file.as_ref()?).metadata().ok()?.modified().ok()
    }

    /// The error says why there is no figure.
    fn figure(&self, text: &str) -> Result<Figure, String> {
        let (mut values, mut rejected) = (Vec::new(), None);
        let mut rows: BTreeMap<String, Vec<(f64, f64)>> = BTreeMap::new();
        let mut take = |found: &str, row: Option<&str>| match number_in(found.trim()) {
            Some(value) => {
                let number = (value, number::last_digit(found, value));
                values.push(number);
                if let Some(row) = row {
                    rows.entry(clipped(row.trim(), LONGEST_ROW_NAME)).or_default().push(number);
                }
            }
            None => rejected = Some(clipped(found, 40)),
        };
        let name = match &self.finder {
            Finder::Regex(regex) => {
                for groups in regex.captures_iter(text) {
                    let found =
                        if self.has_rows() { groups.name("value") } else { groups.name("value").or(groups.get(1)) };
                    if let Some(found) = found {
                        take(found.as_str(), groups.name("name").map(|row| row.as_str()));
                    }
                }
                format!("--regex {}", self.metric.name)
            }
            Finder::Json(key) => {
                let pointer = format!("/{}", key.replace('~', "~0").replace('/', "~1").replace('.', "/"));
                for object in objects(&without_nan(text)) {
                    let found = object.get(key).or(object.pointer(&pointer));
                    let items = found
                        .map_or(&[][..], |found| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice));
                    items.iter().for_each(|item| take(&item.as_str().map_or(item.to_string(), String::from), None));
                }
                format!("the key `{key}` of {}", self.metric.name)
            }
        };
        if rows.len() > MOST_ROWS {
            return Err(format!("{name} found more than {MOST_ROWS} names"));
        }
        let warning = rejected.as_ref().map(|text| format!("{name} also caught {text:?}, which is left out"));
        if let Some(figure) = self.aggregated(&values) {
            let rows = rows.into_iter().filter_map(|(row, values)| Some((row, self.aggregated(&values)?))).collect();
            return Ok(Figure { rows, warning, ..figure });
        }
        Err(match rejected {
            _ if values.len() <= self.skip && !values.is_empty() => {
                format!("{name} has no match after the {} that are skipped", self.skip)
            }
            Some(text) if text.contains(',') && number::with_decimals(&text).is_some() => {
                format!("{name} caught {text:?}, whose comma may mark thousands or decimals; set LC_ALL=C with --env")
            }
            Some(text) => format!("{name} caught {text:?}, which is no number"),
            None => format!("{name} matched nothing"),
        })
    }

    /// `before` is when its file had been written before the run.
    pub fn read(&self, output: &str, dir: &Path, before: Option<SystemTime>) -> Result<Figure, String> {
        let Some(file) = &self.file else { return self.figure(output) };
        // The build, or an earlier run in a plain folder, may have left the file.
        if self.written(dir) == before {
            return Err(format!("the run did not write {}", file.display()));
        }
        let text = read_file(&dir.join(file), MOST_FILE_MIB)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let end = || clipped(text.trim_end().lines().last().unwrap_or_default(), 160);
        self.figure(&text).map_err(|why| format!("{why} in {}, which ends with: {}", file.display(), end()))
    }
}

/// A plain number, or one whose marks show which is the decimal one, as in `12,5` and `1,234.5` but not `1,234`.
fn number_in(text: &str) -> Option<f64> {
    match text.parse::<f64>() {
        Ok(value) => value.is_finite().then_some(value),
        Err(_) if text.contains(char::is_whitespace) => None,
        Err(_) => number::parse(text, number::decimal_mark(text)?),
    }
}

/// The JSON objects in a text, which may be a document, JSON Lines, or a log with some in it.
fn objects(mut text: &str) -> impl Iterator<Item = Value> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            let object = values.next()?.ok();
            text = &text[if object.is_some() { values.byte_offset() } else { 1 }..];
            if object.is_some() {
                return object;
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_aggregate_takes_the_matches_after_the_warm_up() {
        use Aggregate::*;
        let log = "took 9000 ms\ntook 1.5E+03 ms\ntook 100 ms\ntook 200 ms\n";
        let figure = |aggregate, skip| Pattern { aggregate, skip, ..r"t=took (\S+) ms".parse().unwrap() }.figure(log);
        assert_eq!(
            [Mean, Median, Min, Max, Last, Sum].map(|kind| figure(kind, 1).unwrap().value),
            [600.0, 200.0, 100.0, 1500.0, 200.0, 1800.0]
        );
        assert!(figure(Sum, 4).unwrap_err().contains("4 that are skipped"));
    }

    #[test]
    fn a_decimal_comma_is_read_unless_it_could_mark_thousands() {
        let figure = |text: &str| Pattern::regex("t", r"(\S+) t/s").unwrap().figure(text).map(|figure| figure.value);
        assert_eq!((figure("12,5 t/s"), figure("1,234.5 t/s")), (Ok(12.5), Ok(1234.5)));
        assert!(figure("1,234 t/s").unwrap_err().contains("thousands or decimals"));
    }

    #[test]
    fn a_figure_knows_its_last_printed_digit() {
        let step = |text: &str| Pattern::regex("t", r"(\S+)").unwrap().figure(text).unwrap().last_digit;
        let texts = ["1.0", "12,50", "1,234.5", "300", "1.5E+03", "0.0", "-0.25", "2 2.125"];
        assert_eq!(texts.map(step), [0.1, 0.01, 0.1, 1.0, 100.0, 0.1, 0.01, 0.001]);
    }

    #[test]
    fn a_json_key_is_found_in_a_document_in_lines_and_in_a_log() {
        for text in [
            "{\n \"time\": {\"step\": [1, 3]}\n}",
            "[{\"time.step\": 1}, {\"time.step\": \"3\"}]",
            "start {\nINFO {\"time\": {\"step\": 1}} done\n{\"other\": 9}\n{\"loss\": NaN, \"time\": {\"step\": 3e0}}\n{\"time\": {\"st",
        ] {
            let figure = Pattern::json("t", "time.step").unwrap().figure(text).unwrap();
            assert_eq!((figure.value, figure.matches, figure.rows.len(), figure.warning), (2.0, 2, 0, None), "{text}");
        }
    }
}
