//! LoadGen's rules for a valid run.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::{Scenario, Settings};
use crate::record::{counted, tidy};
use crate::workload::load::{Replies, Reply};

/// Early stopping passes a system that just misses its percentile this seldom.
const RISK: f64 = 0.01;

/// The least `n` from `low` on for which `holds`, given that it holds for all above it.
fn least(mut low: usize, holds: impl Fn(usize) -> bool) -> usize {
    let mut high = low.max(1);
    while !holds(high) {
        high *= 2;
    }
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if holds(middle) { (low, middle) } else { (middle + 1, high) };
    }
    low
}

/// How many queries a run needs if `overruns` of them are over the limit.
pub fn queries_needed(overruns: usize, percentile: f64) -> usize {
    least(overruns + 1, |queries| {
        Binomial::new(1.0 - percentile, queries as u64).map_or(true, |chance| chance.cdf(overruns as u64) < RISK)
    })
}

/// The value at a percentile, which LoadGen takes without interpolating.
pub fn at_percentile(sorted: &[f64], share: f64) -> Option<f64> {
    sorted.get((sorted.len() as f64 * share) as usize).copied()
}

/// A reply with no text kept its user waiting to its end.
fn ttft_s(reply: &Reply) -> Option<f64> {
    reply.ttft_s().or(Some(reply.latency_s()))
}

/// LoadGen's time per token runs to the end of the reply.
pub fn tpot_s(reply: &Reply) -> Option<f64> {
    let later_tokens = reply.output_tokens().checked_sub(1).filter(|count| *count > 0)?;
    Some((reply.latency_s() - reply.ttft_s()?) / later_tokens as f64)
}

/// One latency that a run is judged by.
pub struct Judged {
    /// `TTFT`, `TPOT`, or empty for the whole request.
    pub name: &'static str,
    pub is_within_limit: bool,
    pub stops_early: bool,
    /// What early stopping has to say, a line each.
    pub lines: Vec<String>,
}

/// Whether a run is valid by LoadGen's rules, and what that rests on.
pub struct Verdict {
    pub judged: Vec<Judged>,
    pub has_min_duration: bool,
    pub has_min_queries: bool,
    /// Why the run is invalid. Empty if it is valid.
    pub reasons: Vec<String>,
}

impl Verdict {
    pub fn new(settings: &Settings, replies: &Replies) -> Self {
        let (mut reasons, queries) = (Vec::new(), replies.0.len());
        let latencies = if settings.judges_tokens {
            vec![
                ("TTFT", replies.figures(ttft_s), settings.ttft_limit_s),
                ("TPOT", replies.figures(tpot_s), settings.tpot_limit_s),
            ]
        } else {
            vec![("", replies.latencies_s(), settings.latency_limit_s)]
        };
        let judged: Vec<Judged> = match settings.scenario {
            Scenario::Offline => Vec::new(),
            Scenario::SingleStream => {
                latencies.iter().map(|(name, sorted, _)| estimate(name, sorted, settings, &mut reasons)).collect()
            }
            Scenario::Server => latencies
                .iter()
                .map(|(name, sorted, limit)| against_limit(name, sorted, *limit, queries, settings, &mut reasons))
                .collect(),
        };
        let duration = match settings.scenario {
            Scenario::Offline => replies.wall_s(),
            _ => replies.last_due_s(),
        };
        let least_duration = settings.min_duration.as_secs_f64();
        let (has_min_duration, has_min_queries) = (duration >= least_duration, queries >= settings.min_queries);
        let remedy =
            if settings.scenario == Scenario::Offline { "raise the expected rate" } else { "allow more queries" };
        let failed = replies.failures().count();
        if !has_min_duration {
            reasons.push(format!("it lasted {duration:.2} s of the {least_duration} s required; {remedy}"));
        }
        if !has_min_queries {
            reasons.push(format!("it sent {queries} of the {} queries required", settings.min_queries));
        }
        if failed > 0 {
            reasons.push(format!("{} failed", counted(failed, "request")));
        }
        reasons.dedup();
        Self { judged, has_min_duration, has_min_queries, reasons }
    }

    pub fn word(&self) -> &'static str {
        if self.reasons.is_empty() { "VALID" } else { "INVALID" }
    }
}

/// SingleStream has no limit. It reports a latency that the percentile is unlikely to exceed.
fn estimate(name: &'static str, sorted: &[f64], settings: &Settings, reasons: &mut Vec<String>) -> Judged {
    let (queries, needed) = (sorted.len(), queries_needed(1, settings.percentile));
    let mut lines = vec![format!("Early stopping needs {needed} queries, and there are {queries}.")];
    if queries < needed {
        reasons.push(format!("early stopping needs {needed} queries"));
    } else {
        let overruns = least(1, |overruns| queries_needed(overruns + 1, settings.percentile) > queries);
        let (percent, nanoseconds) = (100.0 * settings.percentile, 1e9 * sorted[queries - overruns]);
        lines.push(format!("The {} slowest are left out.", overruns - 1));
        lines.push(format!("Early stopping {percent:.1}th percentile estimate: {nanoseconds:.0}"));
    }
    Judged { name, is_within_limit: true, stops_early: queries >= needed, lines }
}

fn against_limit(
    name: &'static str,
    sorted: &[f64],
    limit: f64,
    queries: usize,
    settings: &Settings,
    reasons: &mut Vec<String>,
) -> Judged {
    let overruns = sorted.iter().filter(|latency| **latency > limit).count();
    let needed = queries_needed(overruns, settings.percentile);
    let beyond = at_percentile(sorted, settings.percentile).filter(|latency| *latency > limit);
    let what = if name.is_empty() { "latency" } else { name };
    let shortfall = format!("{needed} queries, with {overruns} over the limit, and there are {queries}");
    if let Some(latency) = beyond {
        let (percent, latency, limit) = (tidy(100.0 * settings.percentile), 1e3 * latency, tidy(1e3 * limit));
        reasons.push(format!("p{percent} {what} is {latency:.1} ms, over the limit of {limit} ms; lower the rate"));
    } else if queries < needed {
        reasons.push(format!("early stopping needs {shortfall}"));
    }
    let line = if queries < needed {
        format!("Run unsuccessful.\n * It needs {shortfall}.")
    } else {
        "Run successful.".into()
    };
    Judged { name, is_within_limit: beyond.is_none(), stops_early: queries >= needed, lines: vec![line] }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::conf::{MIN_DURATION, MIN_QUERIES, TARGET_LATENCY};
    use super::*;

    #[test]
    fn early_stopping_needs_as_many_queries_as_loadgen_does() {
        let row = |percentile| [0, 1, 2, 3, 5, 10].map(|overruns| queries_needed(overruns, percentile));
        assert_eq!(row(0.9), [44, 64, 81, 97, 127, 197]);
        assert_eq!(row(0.99), [459, 662, 838, 1001, 1307, 2010]);
    }

    fn judge(scenario: Scenario, latencies_ms: impl Iterator<Item = u64>) -> Verdict {
        let values = [(MIN_DURATION, 0.0), (MIN_QUERIES, 1.0), (TARGET_LATENCY, 500.0)].into();
        let replies = latencies_ms.map(|ms| Reply { ended: Duration::from_millis(ms), ..Reply::default() });
        Verdict::new(&Settings::new(scenario, &values, 0).unwrap(), &Replies(replies.collect()))
    }

    #[test]
    fn one_overrun_is_valid_from_662_queries_on() {
        let word =
            |count: u64| judge(Scenario::Server, (0..count).map(|index| if index == 9 { 501 } else { 500 })).word();
        assert_eq!((word(661), word(662)), ("INVALID", "VALID"));
    }

    #[test]
    fn a_single_stream_of_100_leaves_out_its_2_slowest() {
        assert!(judge(Scenario::SingleStream, 1..=100).judged[0].lines[2].ends_with("estimate: 98000000"));
        assert_eq!([63, 64].map(|count| judge(Scenario::SingleStream, 1..=count).word()), ["INVALID", "VALID"]);
    }
}
