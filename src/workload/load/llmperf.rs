//! Results under the keys and file names of llmperf's token benchmark.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Endpoint, Prompts, Replies, Reply};
use crate::stats::{deviation, mean, quantile};

const FORMAT_VERSION: &str = "2023-08-31";

/// Takes one figure from a reply, if the reply has it.
type Figure = fn(&Reply) -> Option<f64>;

/// llmperf's figures, in its order.
const FIGURES: [(&str, Figure); 6] = [
    // This is no gap between tokens: it includes the wait for the first, and counts events without text.
    ("inter_token_latency_s", |reply| {
        let last = reply.text_span.map_or(0.0, |span| span.last.saturating_sub(reply.scheduled).as_secs_f64());
        Some(last / reply.events.max(1) as f64)
    }),
    ("ttft_s", Reply::ttft_s),
    ("end_to_end_latency_s", |reply| Some(reply.latency_s())),
    ("request_output_throughput_token_per_s", |reply| Some(reply.output_tokens() as f64 / reply.latency_s())),
    ("number_input_tokens", |reply| Some(reply.input_tokens() as f64)),
    ("number_output_tokens", |reply| Some(reply.output_tokens() as f64)),
];

const OWN_FIGURES: [(&str, Figure); 3] = [
    ("tpot_ms", |reply| Some(1e3 * reply.tpot_s()?)),
    ("server_prompt_ms", |reply| reply.server_prompt_ms),
    ("server_token_ms", |reply| reply.server_token_ms),
];

fn model(endpoint: &Endpoint) -> &str {
    endpoint.model.as_deref().unwrap_or("default")
}

/// What both files' names start with.
pub fn stem(endpoint: &Endpoint, prompts: &Prompts) -> String {
    // llama.cpp names its model by a path, which may be longer than a file's name can be.
    let model = model(endpoint);
    let name = format!(
        "{}_{}_{}",
        &model[model.ceil_char_boundary(model.len().saturating_sub(150))..],
        prompts.input.mean,
        prompts.output.mean
    );
    let mut stem: Vec<char> = name.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    stem.dedup_by(|a, b| *a == '-' && *b == '-');
    String::from_iter(stem)
}

/// Where the counts of input and of output tokens come from.
fn counted_by(reply: &Reply) -> [&'static str; 2] {
    [
        reply.server_input_tokens.map_or("estimate", |_| "usage"),
        reply.server_output_tokens.map_or("events", |_| "usage"),
    ]
}

pub fn summary(endpoint: &Endpoint, prompts: &Prompts, streams: usize, replies: &Replies) -> Map<String, Value> {
    let mut summary = Map::new();
    let mut put = |key: &str, value: Value| _ = summary.insert(key.to_owned(), value);
    put("version", FORMAT_VERSION.into());
    put("name", format!("{}_summary", stem(endpoint, prompts)).into());
    put("model", model(endpoint).into());
    for (side, length) in [("input", prompts.input), ("output", prompts.output)] {
        put(&format!("mean_{side}_tokens"), length.mean.into());
        put(&format!("stddev_{side}_tokens"), length.deviation.into());
    }
    put("num_concurrent_requests", streams.into());
    for (name, value) in &endpoint.parameters {
        put(&format!("additional_sampling_params_{name}"), value.clone());
    }
    FIGURES.iter().for_each(|(name, figure)| statistics(name, &replies.figures(figure), &mut put));
    let mut codes: BTreeMap<i64, usize> = BTreeMap::new();
    replies.failures().for_each(|failure| *codes.entry(failure.code).or_default() += 1);
    let (good, wall) = (replies.good().count(), replies.wall_s());
    put("results_num_requests_started", replies.0.len().into());
    put("results_error_rate", replies.error_rate().into());
    put("results_number_errors", replies.failures().count().into());
    put("results_error_code_frequency", format!("{codes:?}").into());
    put("results_mean_output_throughput_token_per_s", (replies.output_tokens() / wall).into());
    put("results_num_completed_requests", good.into());
    put("results_num_completed_requests_per_min", (60.0 * good as f64 / wall).into());
    OWN_FIGURES.iter().for_each(|(name, figure)| statistics(name, &replies.figures(figure), &mut put));
    for (index, side) in ["input", "output"].into_iter().enumerate() {
        let mut sources = replies.good().map(|reply| counted_by(reply)[index]);
        let source = sources.next().map(|first| if sources.all(|other| other == first) { first } else { "mixed" });
        put(&format!("{side}_tokens_counted_by"), source.into());
    }
    summary
}

fn statistics(name: &str, sorted: &[f64], put: &mut impl FnMut(&str, Value)) {
    for percent in [25, 50, 75, 90, 95, 99] {
        put(&format!("results_{name}_quantiles_p{percent}"), quantile(sorted, f64::from(percent) / 100.0).into());
    }
    put(&format!("results_{name}_mean"), mean(sorted).into());
    for (end, value) in [("min", sorted.first().copied()), ("max", sorted.last().copied())] {
        // llmperf writes these counts as strings.
        let value =
            if name.starts_with("number_") { value.map(|count| count.to_string()).into() } else { value.into() };
        put(&format!("results_{name}_{end}"), value);
    }
    put(&format!("results_{name}_stddev"), deviation(sorted).into());
}

pub fn individual(reply: &Reply) -> Value {
    let failure = reply.failure.as_ref();
    let mut entry = json!({
        "error_code": failure.map(|failure| failure.code),
        "error_msg": failure.map_or("", |failure| &failure.message),
    });
    FIGURES.iter().chain(&OWN_FIGURES).for_each(|(name, figure)| entry[name] = figure(reply).into());
    // llmperf's entries always have a number here.
    entry["ttft_s"] = reply.ttft_s().unwrap_or_default().into();
    let (input, output) = (reply.input_tokens(), reply.output_tokens());
    for (side, count) in [("input", input), ("output", output), ("total", input.saturating_add(output))] {
        entry[format!("number_{side}_tokens")] = count.into();
    }
    entry["input_tokens_counted_by"] = counted_by(reply)[0].into();
    entry["output_tokens_counted_by"] = counted_by(reply)[1].into();
    entry
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::workload::load::reply::TextSpan;

    #[test]
    fn inter_token_latency_includes_the_first_wait_and_tpot_does_not() {
        let text_span = Some(TextSpan { first: Duration::from_millis(500), last: Duration::from_millis(590) });
        let entry = individual(&Reply { text_span, events: 12, events_with_text: 10, ..Reply::default() });
        assert_eq!((&entry["inter_token_latency_s"], &entry["tpot_ms"]), (&json!(0.59 / 12.0), &json!(10.0)));
    }
}
