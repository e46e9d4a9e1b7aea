//! The summary and the accuracy log, with LoadGen's labels, which other programs read.

use serde_json::{Value, json};

use super::verdict::{Judged, at_percentile, tpot_s};
use super::{Scenario, Settings, Verdict};
use crate::stats::mean;
use crate::workload::load::{Replies, Reply};

pub const SUMMARY: &str = "mlperf_log_summary.txt";
pub const ACCURACY: &str = "mlperf_log_accuracy.json";

fn heading(title: &str) -> String {
    format!("{rule}\n{title}\n{rule}", rule = "=".repeat(48))
}

fn nanoseconds(seconds: Option<f64>) -> String {
    seconds.map_or("n/a".into(), |seconds| format!("{:.0}", 1e9 * seconds))
}

/// An accuracy run has no `verdict`, and shows no results.
pub fn summary(settings: &Settings, replies: &Replies, verdict: Option<&Verdict>) -> String {
    let mut lines = Vec::new();
    if let Some(verdict) = verdict {
        lines.push(heading("MLPerf Results Summary"));
        lines.push(format!(
            "SUT name : llamatrack\nScenario : {}\nMode     : PerformanceOnly",
            settings.scenario.name()
        ));
        lines.extend(headline(settings, replies));
        lines.extend(validity(settings, verdict));
        lines.extend([String::new(), heading("Additional Stats")]);
        lines.extend(statistics(settings, replies));
        lines.push(heading("Test Parameters Used"));
        lines.extend(parameters(settings, replies));
    }
    let errors = match replies.failures().count() {
        0 => "No errors encountered during test.".to_owned(),
        count => format!("{count} ERRORS encountered."),
    };
    format!("{}\n\n{errors}\n", lines.join("\n"))
}

pub fn headline(settings: &Settings, replies: &Replies) -> Vec<String> {
    let (good, wall, percent) = (replies.good().count() as f64, replies.wall_s(), 100.0 * settings.percentile);
    let at = |sorted: Vec<f64>| nanoseconds(at_percentile(&sorted, settings.percentile));
    let tokens = replies.output_tokens() / wall;
    match settings.scenario {
        Scenario::SingleStream => vec![
            format!("{percent:.1}th percentile latency (ns) : {}", at(replies.latencies_s())),
            format!("{percent:.1}th first token percentile latency (ns) : {}", at(replies.figures(Reply::ttft_s))),
        ],
        Scenario::Offline => {
            vec![format!("Samples per second: {:.3}", good / wall), format!("Tokens per second: {tokens:.3}")]
        }
        Scenario::Server => vec![
            format!("Completed samples per second    : {:.2}", (good - 1.0).max(0.0) / wall),
            format!("Completed tokens per second: {tokens:.2}"),
        ],
    }
}

fn validity(settings: &Settings, verdict: &Verdict) -> Vec<String> {
    let yes = |holds: bool| if holds { "Yes" } else { "NO" };
    let all = |holds: fn(&Judged) -> bool| yes(verdict.judged.iter().all(holds));
    let mut lines = vec![format!("Result is : {}", verdict.word())];
    if settings.scenario == Scenario::Server {
        lines.push(format!("  Performance constraints satisfied : {}", all(|judged| judged.is_within_limit)));
    }
    lines.push(format!("  Min duration satisfied : {}", yes(verdict.has_min_duration)));
    lines.push(format!("  Min queries satisfied : {}", yes(verdict.has_min_queries)));
    lines.push(format!("  Early stopping satisfied: {}", all(|judged| judged.stops_early)));
    let titled = |title: String, items: &[String]| items.iter().fold(title, |text, item| format!("{text}\n * {item}"));
    if !verdict.reasons.is_empty() {
        lines.push(titled("Recommendations:".into(), &verdict.reasons));
    }
    for judged in &verdict.judged {
        lines.push(titled(format!("{} Early Stopping Result:", judged.name).trim_start().into(), &judged.lines));
    }
    lines
}

fn statistics(settings: &Settings, replies: &Replies) -> Vec<String> {
    let latencies = replies.latencies_s();
    let last_due = replies.last_due_s();
    let sending_rate = if last_due > 0.0 { (replies.0.len() - 1) as f64 / last_due } else { 0.0 };
    let mut lines = match settings.scenario {
        Scenario::SingleStream => vec![
            format!("QPS w/ loadgen overhead         : {sending_rate:.2}"),
            format!("QPS w/o loadgen overhead        : {:.2}\n", mean(&latencies).map_or(0.0, f64::recip)),
        ],
        Scenario::Server => vec![format!("Scheduled samples per second : {sending_rate:.2}")],
        Scenario::Offline => Vec::new(),
    };
    let blocks = [
        ("latency", "latency", latencies),
        ("First Token latency", "first token latency", replies.figures(Reply::ttft_s)),
        ("Time per Output Token", "time to output token", replies.figures(tpot_s)),
    ];
    for (name, percentile_name, sorted) in &blocks[..if settings.scenario == Scenario::Offline { 1 } else { 3 }] {
        for (label, value) in
            [("Min", sorted.first().copied()), ("Max", sorted.last().copied()), ("Mean", mean(sorted))]
        {
            lines.push(format!("{:31} : {}", format!("{label} {name} (ns)"), nanoseconds(value)));
        }
        for share in [0.5, 0.9, 0.95, 0.97, 0.99, 0.999] {
            let value = nanoseconds(at_percentile(sorted, share));
            lines.push(format!("{:.2} percentile {percentile_name} (ns)   : {value}", 100.0 * share));
        }
        lines.push(String::new());
    }
    lines
}

fn parameters(settings: &Settings, replies: &Replies) -> Vec<String> {
    let per_query = if settings.scenario == Scenario::Offline { replies.0.len() } else { 1 };
    let limits = match settings.judges_tokens {
        true => vec![("ttft", settings.ttft_limit_s), ("tpot", settings.tpot_limit_s)],
        false => vec![("target", settings.latency_limit_s)],
    };
    let mut lines = vec![format!("samples_per_query : {per_query}"), format!("target_qps : {}", settings.rate)];
    lines.extend(limits.into_iter().map(|(name, limit)| format!("{name}_latency (ns): {}", nanoseconds(Some(limit)))));
    lines.extend([
        format!("max_async_queries : {}", settings.max_open),
        format!("min_duration (ms): {}", settings.min_duration.as_millis()),
        format!("max_duration (ms): {}", settings.max_duration.as_millis()),
        format!("min_query_count : {}", settings.min_queries),
        format!("max_query_count : {}", settings.max_queries),
        format!("schedule_rng_seed : {}", settings.seed),
    ]);
    lines
}

/// The data is the reply's text in UTF-8: a server that streams text gives no token ids.
pub fn accuracy_entry(number: usize, reply: &Reply, text: &str, scenario: Option<Scenario>) -> Value {
    let mut entry = json!({ "seq_id": number, "qsl_idx": reply.sample, "data": hex::encode_upper(text) });
    if scenario == Some(Scenario::Server) {
        let first = reply.pieces.first().filter(|first| text.starts_with(*first));
        entry["token_data"] = first.map(hex::encode_upper).unwrap_or_default().into();
    }
    entry["token_count"] = reply.output_tokens().into();
    entry
}
