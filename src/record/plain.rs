//! A metric's change as people say it: by a plain name, and in the unit that llama.cpp's users know.

use std::collections::BTreeMap;

use super::change::{Change, MetricChange};
use super::finding::Finding;
use super::metric;
use super::number::{figure, significant};
use super::{Pair, counted, percent};

/// The words for a rise and a fall of a figure.
type Ways = [&'static str; 2];

const OF_RATE: Ways = ["faster", "slower"];
const OF_TIME: Ways = ["longer", "shorter"];
const OF_AMOUNT: Ways = ["higher", "lower"];

/// A reader looks for a change of this size in the levels.
const PLAIN_CHANGE: f64 = 0.02;

const PROMPT: &str = "prompt processing";
const GENERATION: &str = "generation";

const NAMES: [(&str, &str, Ways); 11] = [
    (metric::PEAK_RSS_KB, "memory use", OF_AMOUNT),
    (metric::BUFFER_MEM_MB, "device buffer memory", OF_AMOUNT),
    (metric::DEVICE_MEM_MB, "device memory use", OF_AMOUNT),
    (metric::BINARY_KB, "program size", OF_AMOUNT),
    (metric::LOAD_MS, "load time", OF_TIME),
    (metric::SAMPLE_MS, "sampling time", OF_TIME),
    (metric::TTFT_MS, "time to first token", OF_TIME),
    (metric::E2E_MS, "request time", OF_TIME),
    (metric::WALL_S, "run time", OF_TIME),
    (metric::CPU_S, "CPU time", OF_TIME),
    (metric::BUILD_S, "build time", OF_TIME),
];

/// These only add up other times, so they repeat any change of speed. The first says most.
const SUMS: [&str; 6] =
    [metric::WALL_S, metric::CPU_S, metric::E2E_MS, metric::TOTAL_MS, metric::EVAL_MS, metric::PROMPT_MS];

/// One metric on two sides, in the figure that is shown. A time per token is shown as its rate.
pub struct PlainChange {
    pub name: String,
    unit: String,
    /// `None` where the name is the metric's own, of which nothing more is known.
    ways: Option<Ways>,
    levels: Option<Pair<f64>>,
    change: Option<Change>,
}

impl PlainChange {
    /// `label` is the metric's row in the program's output, such as `tg128 fa=1`.
    pub fn new(metric: &str, label: Option<&String>, levels: Option<Pair<f64>>, change: Option<Change>) -> Self {
        let named = speed_name(metric, label)
            .map(|name| (name, OF_RATE))
            .or_else(|| NAMES.iter().find(|(known, ..)| *known == metric).map(|(_, name, ways)| (*name, *ways)));
        let name = named.map_or(metric, |(name, _)| name);
        let mut plain = Self {
            name: label.filter(|_| named.is_some()).map_or(name.to_owned(), |label| format!("{name} ({label})")),
            unit: metric::sure_unit(metric),
            ways: named.map(|(_, ways)| ways),
            levels,
            change,
        };
        if plain.ways == Some(OF_RATE) && plain.unit == "ms" {
            if plain.touches_zero() {
                // No rate says the same as a time of 0.
                (plain.name, plain.ways) = (metric.to_owned(), None);
            } else {
                plain.unit = "tokens/s".into();
                plain.levels = levels.map(|both| both.map(|ms| 1000.0 / ms));
                plain.change = change.map(Change::of_reciprocal);
            }
        } else if plain.ways.is_some() && plain.unit == "KiB" {
            plain.unit = "MiB".into();
            plain.levels = levels.map(|both| both.map(|kb| kb / 1024.0));
        }
        plain
    }

    pub fn of(difference: &MetricChange, labels: &BTreeMap<String, String>) -> Self {
        Self::new(&difference.metric, labels.get(&difference.metric), Some(difference.medians), difference.change)
    }

    /// The change between the ends of `found`.
    pub fn of_finding(found: &Finding) -> Self {
        let label = found.step().and_then(|step| step.labels.get(&found.metric));
        Self::new(&found.metric, label, found.levels(), found.change)
    }

    /// No percentage leads from 0, or to it.
    fn touches_zero(&self) -> bool {
        self.levels.is_some_and(|both| both.older == 0.0 || both.newer == 0.0)
    }

    /// Such as `generation is 8% slower`.
    pub fn claim(&self) -> String {
        match (self.change.filter(|_| !self.touches_zero()), self.ways) {
            (None, _) => format!("{} changes", self.name),
            (Some(change), None) => format!("{} moves by {}", self.name, percent(change.size)),
            (Some(change), Some([rise, fall])) => {
                let share = 100.0 * change.size.abs();
                // Nothing that still runs is 100% slower.
                let decimals = usize::from(share < 5.0 || (change.size < 0.0 && share > 99.0));
                format!("{} is {share:.decimals$}% {}", self.name, if change.size < 0.0 { fall } else { rise })
            }
        }
    }

    /// The claim as the start of a sentence. A metric's own name keeps its spelling.
    pub fn opening(&self) -> String {
        let mut claim = self.claim();
        if self.ways.is_some() {
            claim[..1].make_ascii_uppercase();
        }
        claim
    }

    /// Both figures, with three digits unless it takes more to tell them apart.
    fn figures(&self) -> Option<Pair<String>> {
        let short = self.levels?.map(|level| significant(level, 3));
        Some(if short.older == short.newer { self.levels?.map(figure) } else { short })
    }

    /// Such as `656 to 605 tokens/s`, with `word` for its "to".
    pub fn levels_with(&self, word: &str) -> Option<String> {
        let Pair { older, newer } = self.figures()?;
        let text = format!("{older} {word} {newer} {}", self.unit).trim_end().to_owned();
        Some(if self.is_missed_by_levels() {
            text + " in the median, which shows less than the pairs of runs"
        } else {
            text
        })
    }

    /// A change in only some runs, for one, leaves the medians as they were.
    fn is_missed_by_levels(&self) -> bool {
        let (Some(levels), Some(change)) = (self.levels, self.change) else { return false };
        let share = (levels.newer / levels.older).ln() / change.size.ln_1p();
        !self.touches_zero() && change.is_clear(PLAIN_CHANGE) && share < 0.25
    }

    /// Such as `95% interval -8.9% to -6.7%, 4 runs each`.
    pub fn certainty(&self) -> Option<String> {
        self.change.filter(|_| !self.touches_zero()).map(certainty)
    }

    fn with_evidence(&self, mut text: String) -> String {
        text.extend(self.levels_with("to").map(|levels| format!(", from {levels}")));
        text.extend(self.certainty().map(|certainty| format!(" ({certainty})")));
        text
    }

    /// The claim with its figures and its interval.
    pub fn sentence(&self) -> String {
        self.with_evidence(self.claim())
    }

    /// What was measured, for a difference that is too small or too unsure to be claimed.
    pub fn reading(&self) -> String {
        let size = self.change.filter(|_| !self.touches_zero()).map(|change| format!(" {}", percent(change.size)));
        self.with_evidence(format!("{}{}", self.name, size.unwrap_or_default()))
    }

    /// The titles of the columns that `cells` fills.
    pub fn header(names: Pair<&str>) -> Vec<String> {
        ["figure", names.older, names.newer, "change", "95% interval"].map(String::from).to_vec()
    }

    /// As `cells`, for a figure that was not judged. Its few runs may say next to nothing of a change.
    pub fn cells_if_clear(&self, is_clear: bool) -> Vec<String> {
        let mut cells = self.cells();
        if !is_clear && self.change.is_some() {
            cells.splice(3.., ["no clear change".to_owned(), String::new()]);
        }
        cells
    }

    pub fn cells(&self) -> Vec<String> {
        let (change, interval) = match self.change {
            None if self.levels.is_some() => (String::new(), "not the same meaning".into()),
            Some(_) if self.touches_zero() => Default::default(),
            None => Default::default(),
            Some(Change { size, interval: None, .. }) => (percent(size), "too few runs".into()),
            Some(Change { size, interval: Some([low, high]), .. }) => {
                (percent(size), format!("{} to {}", percent(low), percent(high)))
            }
        };
        let name = if self.unit.is_empty() { self.name.clone() } else { format!("{}, {}", self.name, self.unit) };
        let Pair { older, newer } = self.levels.map(|both| both.map(figure)).unwrap_or_default();
        vec![name, older, newer, change, interval]
    }
}

/// What people call `metric`.
pub fn name_of(metric: &str) -> String {
    PlainChange::new(metric, None, None, None).name
}

/// What a time or a rate for each token measures, if `metric` is a known one.
fn speed_name(metric: &str, label: Option<&String>) -> Option<&'static str> {
    match (metric, label.and_then(|label| label.split(' ').next())) {
        _ if !metric::is_per_token(metric) => None,
        (metric::PROMPT_TOKEN_MS | metric::PROMPT_TOKENS_PER_S, _) => Some(PROMPT),
        (metric::TOKEN_MS | metric::TPOT_MS, _) => Some(GENERATION),
        (metric::TOKENS_PER_S, _) => Some("throughput"),
        (_, Some(test)) if test.starts_with("tg") => Some(GENERATION),
        (_, Some(test)) if test.starts_with("pp") && test.contains('+') => Some("prompt processing with generation"),
        (_, Some(test)) if test.starts_with("pp") => Some(PROMPT),
        _ => None,
    }
}

pub fn certainty(change: Change) -> String {
    let interval = change.interval.map(|[low, high]| format!("95% interval {} to {}, ", percent(low), percent(high)));
    format!("{}{} each", interval.unwrap_or_default(), counted(change.duels, "run"))
}

/// Those of `all` that each say something of their own, beginning with `lead`.
/// Of the sums of times one is kept, and only if it has moved by `least` while no finer figure of speed has.
pub fn telling<'a>(all: &'a [MetricChange], lead: &str, least: f64) -> Vec<&'a MetricChange> {
    let has = |name: &str| all.iter().any(|each| each.metric == name);
    let repeats_another = |name: &str| {
        let is_twin = metric::time_for_rate(lead).is_some_and(|time| time == name)
            || metric::time_for_rate(name).is_some_and(|time| has(&time));
        let is_tail = metric::OF_LOAD.contains(&name) && (name.contains("_p90_") || name.contains("_p99_"));
        // A server's client sees the same speed as its timing lines.
        let is_seen_twice = [(metric::TOKEN_MS, metric::TPOT_MS), (metric::TPOT_MS, metric::TOKEN_MS)]
            .iter()
            .any(|(own, other)| name == *own && has(other) && (lead == *other || *own == metric::TOKEN_MS));
        is_twin || is_tail || is_seen_twice || SUMS.contains(&name)
    };
    let has_moved = |each: &MetricChange| each.change.is_some_and(|change| change.stands_out(least));
    let mut kept = Vec::from_iter(all.iter().filter(|each| each.metric == lead || !repeats_another(&each.metric)));
    kept.retain(|each| each.metric == lead || each.medians != Pair::default());
    kept.sort_by_key(|each| (each.metric != lead, metric::by_importance(&each.metric)));
    let is_time = |name: &str| metric::follows_speed(name) || [metric::LOAD_MS, metric::SAMPLE_MS].contains(&name);
    // The user's own figure is most often a time.
    let is_own = |name: &str| metric::by_importance(name).0 == 0;
    let explains_sums = |each: &&MetricChange| {
        (is_time(&each.metric) || is_own(&each.metric)) && (each.metric == lead || has_moved(each))
    };
    if !kept.iter().any(explains_sums) {
        kept.extend(SUMS.iter().find_map(|sum| all.iter().find(|each| each.metric == *sum && has_moved(each))));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(metric: &str, older: f64, newer: f64) -> MetricChange {
        let size = newer / older - 1.0;
        let change = Change { size, interval: Some([size - 0.01, size + 0.01]), duels: 4 };
        MetricChange { metric: metric.into(), medians: Pair { older, newer }, change: Some(change) }
    }

    #[test]
    fn a_change_is_told_in_the_unit_that_people_know() {
        let labels = BTreeMap::from([("pp64_token_ms".to_owned(), "pp64 fa=1".to_owned())]);
        let cases = [
            (moved("prompt_token_ms", 1.524, 1.653), "prompt processing is 8% slower, from 656 to 605 tokens/s"),
            (moved("pp64_token_ms", 20.0, 10.0), "prompt processing (pp64 fa=1) is 100% faster, from 50.0 to 100"),
            (moved("token_ms", 10.0, 20.0), "50% slower, from 100 to 50.0 tokens/s (95% interval -50.2% to -49.7%"),
            (moved("peak_rss_kb", 336_896.0, 431_104.0), "memory use is 28% higher, from 329 to 421 MiB"),
            (moved("cost", 100.0, 100.2), "cost moves by +0.2%, from 100.0 to 100.2 ("),
            (moved("prompt_token_ms", 0.0, 4.0), "prompt_token_ms changes, from 0 to 4.00 ms"),
        ];
        for (difference, expected) in cases {
            let sentence = PlainChange::of(&difference, &labels).sentence();
            assert!(sentence.contains(expected), "{sentence}");
        }
    }

    #[test]
    fn medians_that_miss_a_change_are_said_to() {
        let mut difference = moved("step_ms", 10.0, 15.0);
        let sentence = |difference: &MetricChange| PlainChange::of(difference, &BTreeMap::new()).sentence();
        assert!(sentence(&difference).contains("to 15.0 ms ("));
        difference.medians.newer = 10.0;
        assert!(sentence(&difference).contains("+50.0%, from 10.00 to 10.00 ms in the median, which shows less"));
    }

    #[test]
    fn a_figure_that_was_not_judged_needs_more_than_its_interval() {
        let change = |duels, interval| Change { size: 0.4, interval: Some(interval), duels };
        assert!(!change(2, [0.25, 0.57]).stands_out(0.05) && change(8, [0.25, 0.57]).stands_out(0.05));
        assert!(!change(8, [0.05, 0.87]).stands_out(0.05) && change(2, [0.38, 0.42]).stands_out(0.05));
    }

    #[test]
    fn a_sum_of_times_is_told_only_if_nothing_finer_explains_it() {
        let told = |token_ms: f64, lead: &str| {
            let mut all =
                Vec::from_iter(["cpu_s", "eval_ms", "peak_rss_kb", "wall_s"].map(|name| moved(name, 1.0, 2.0)));
            all.extend([moved("token_ms", 10.0, token_ms), moved("tokens_per_s", 100.0, 1000.0 / token_ms)]);
            Vec::from_iter(telling(&all, lead, 0.05).iter().map(|each| each.metric.as_str())).join(" ")
        };
        assert_eq!(told(20.0, "token_ms"), "token_ms peak_rss_kb");
        assert_eq!(told(20.0, "tokens_per_s"), "tokens_per_s peak_rss_kb");
        assert_eq!(told(20.0, "peak_rss_kb"), "peak_rss_kb token_ms");
        assert_eq!(told(10.0, "peak_rss_kb"), "peak_rss_kb token_ms wall_s");
    }
}
