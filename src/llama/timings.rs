//! Reads timing lines by their label, in every wording that llama.cpp has had.

use std::sync::LazyLock;

use regex::Regex;

use crate::record::metric::{EVAL_MS, LOAD_MS, PROMPT_MS, PROMPT_TOKEN_MS, SAMPLE_MS, TOKEN_MS, TOTAL_MS};
use crate::record::{Metrics, number};

/// A label, the metric for its total, and the metric for its time per token.
const LABELS: &[(&str, &str, Option<&str>)] = &[
    ("load", LOAD_MS, None),
    ("sample", SAMPLE_MS, None),
    ("sampling", SAMPLE_MS, None),
    ("prompt eval", PROMPT_MS, Some(PROMPT_TOKEN_MS)),
    ("eval", EVAL_MS, Some(TOKEN_MS)),
    ("predict", EVAL_MS, Some(TOKEN_MS)),
    ("total", TOTAL_MS, None),
];

/// Every wording has two decimals.
const PRINTED_STEP: f64 = 0.01;

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let labels = LABELS.iter().map(|(label, ..)| *label).collect::<Vec<_>>().join("|");
    let number = r"[0-9]+(?:[.,][0-9]+)*";
    let pattern = format!(
        r"(?-u:\b)(?<label>{labels}) time *= *(?<total>{number}) ms(?: */ *(?<count>[0-9]+) (?:runs|tokens))?(?: *[/(] *(?<each>{number}) ms per (?:token|run))?"
    );
    Regex::new(&format!("(?i-u){}", pattern.replace(" *", r"[\x20\t]*").replace(' ', r"[\x20\t]+")))
        .expect("a valid pattern")
});

/// The timing lines of one run, or of one request to a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timings {
    /// Where in the text it starts.
    pub start: usize,
    /// Where in the text it ends.
    pub end: usize,
    pub metrics: Metrics,
    /// What one step of the last printed digit is worth, for each metric of a line.
    pub last_digits: Metrics,
    /// How many evaluations the eval line counts: the tokens generated, or one fewer.
    pub evaluations: Option<u64>,
    /// How many tokens the prompt line counts.
    pub prompt_tokens: Option<u64>,
    /// The first wording, `predict time`, averages over the prompt too.
    pub eval_includes_prompt: bool,
}

/// The keys of a server's `timings` object.
const REPLY_KEYS: &[(&str, &str)] = &[
    ("prompt_ms", PROMPT_MS),
    ("prompt_per_token_ms", PROMPT_TOKEN_MS),
    ("predicted_ms", EVAL_MS),
    ("predicted_per_token_ms", TOKEN_MS),
];

/// Every block of timing lines in `text`, and every server reply that has timings, in order.
pub fn parse(text: &str) -> Vec<Timings> {
    parse_pieces(text, |_| false)
}

/// The same for a text that was put together by hand. `divides` says whether what stands between
/// two timing lines shows that they are of different runs.
pub fn parse_pieces(text: &str, divides: impl Fn(&str) -> bool) -> Vec<Timings> {
    let mut all = blocks(text, divides);
    all.extend(replies(text));
    all.sort_by_key(|timings| timings.end);
    all
}

fn replies(text: &str) -> impl Iterator<Item = Timings> {
    static OBJECT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""timings"\s*:\s*(\{[^{}]*\})"#).expect("a valid pattern"));
    OBJECT.captures_iter(text).filter_map(|found| {
        let object: serde_json::Value = serde_json::from_str(&found[1]).ok()?;
        let metrics: Metrics =
            REPLY_KEYS.iter().filter_map(|(key, metric)| Some(((*metric).to_owned(), object[key].as_f64()?))).collect();
        if metrics.is_empty() {
            return None;
        }
        let (start, end) = (found.get_match().start(), found.get_match().end());
        Some(Timings { metrics, start, end, prompt_tokens: object["prompt_n"].as_u64(), ..Timings::default() })
    })
}

/// The share of drafted tokens that `llama-speculative` or `llama-lookup` says were accepted.
pub fn draft_acceptance(text: &str) -> Option<f64> {
    static ACCEPT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)(?:^| )accept {2,}= ([0-9]+[.,][0-9]+)%").expect("a valid pattern"));
    Some(number::with_decimals(&ACCEPT.captures_iter(text).last()?[1])? / 100.0)
}

/// A metric's place in a block. Builds differ in whether they print loading or sampling first.
fn place(metric: &str) -> usize {
    [PROMPT_MS, EVAL_MS, TOTAL_MS].iter().position(|later| *later == metric).map_or(0, |index| index + 1)
}

/// A block ends where a label comes again, or one that llama.cpp prints before those already seen.
fn blocks(text: &str, divides: impl Fn(&str) -> bool) -> Vec<Timings> {
    let mut blocks: Vec<Timings> = Vec::new();
    let mut block = Timings::default();
    for line in LINE.captures_iter(text) {
        let figure = |name: &str| number::with_decimals(line.name(name)?.as_str());
        let label = LABELS.iter().find(|(label, ..)| label.eq_ignore_ascii_case(&line["label"]));
        let (Some(&(label, metric, per_token)), Some(total)) = (label, figure("total")) else { continue };
        let start = line.get_match().start();
        let is_out_of_order = block.metrics.keys().any(|seen| seen == metric || place(seen) > place(metric));
        if block.metrics.is_empty() || is_out_of_order || divides(&text[block.end..start]) {
            blocks.push(std::mem::replace(&mut block, Timings { start, ..Timings::default() }));
        }
        block.end = line.get_match().end();
        block.metrics.insert(metric.to_owned(), total);
        block.last_digits.insert(metric.to_owned(), PRINTED_STEP);
        // A run that evaluated nothing prints 0 ms for one token.
        if let (Some(per_token), Some(printed)) = (per_token, figure("each"))
            && total > 0.0
        {
            let (time, step) = sharpened(printed, total, figure("count"));
            block.metrics.insert(per_token.to_owned(), time);
            block.last_digits.insert(per_token.to_owned(), step);
        }
        let count = figure("count").map(|count| count as u64);
        if metric == EVAL_MS {
            block.evaluations = count;
            block.eval_includes_prompt = label == "predict";
        } else if metric == PROMPT_MS {
            block.prompt_tokens = count;
        }
    }
    blocks.push(block);
    // Other programs, and other parts of llama.cpp, print a lone total.
    blocks.retain(|block| block.metrics.keys().any(|metric| metric != TOTAL_MS));
    blocks
}

/// A time per token, and its step. Two printed decimals are a coarse scale for a fast model; total ÷ count is finer.
fn sharpened(printed: f64, total: f64, count: Option<f64>) -> (f64, f64) {
    let finer = count.map(|count| ((total / count * 1e4).round() / 1e4, (PRINTED_STEP / count).max(1e-4)));
    finer.filter(|(time, _)| printed < 10.0 && (time - printed).abs() <= 0.0051).unwrap_or((printed, PRINTED_STEP))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn figures_survive_any_prefix_and_padding(prefix in "[ -~]{0,30}[: ]", pad in " {1,9}", hundredths in 1000u32..9_000_000, comma: bool) {
            let value = f64::from(hundredths) / 100.0;
            let printed = format!("{value:.2}").replace('.', if comma { "," } else { "." });
            let text = format!(
                "{prefix}prompt eval time ={pad}1.00 ms / 1 tokens ({pad}1.00 ms per token)\r\n\
                 {prefix}{pad}eval time ={pad}7.00 ms /{pad}3 runs{pad}({pad}{printed} ms per run)\r\n"
            );
            let blocks = parse(&text);
            prop_assert_eq!(blocks.len(), 1);
            prop_assert_eq!(blocks[0].metrics[TOKEN_MS], value);
            prop_assert_eq!(blocks[0].metrics[PROMPT_MS], 1.0);
        }

        #[test]
        fn no_text_gives_a_figure_that_is_not_finite(text in "(eval time = |[0-9]{1,400}| ms| / | runs|\\(| ms per token|inf|é|\n){0,12}") {
            prop_assert!(parse(&text).iter().flat_map(|block| block.metrics.values()).all(|value| value.is_finite()));
        }
    }
}
