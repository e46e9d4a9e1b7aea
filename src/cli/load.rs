//! `llamatrack load`.

use anyhow::Result;
use serde_json::{Map, Value};

use super::exit::{DONE, ERROR};
use super::interrupt::{self, CANCEL};
use super::output::Output;
use super::progress::Display;
use crate::ops::load::{LoadEvent, LoadOptions, LoadReport, load};
use crate::record::counted;
use crate::report::{columns, figure};
use crate::workload::load::Replies;
use crate::workload::load::mlperf::logs;

const MOST_FAILURES_LISTED: usize = 5;
const EXAMPLES: &str = "\
Examples:
  llamatrack load --url http://localhost:8080 --requests 100 --concurrency 8 --out results
  llamatrack load --url http://localhost:8080 --scenario server --rate 4 --ttft-limit 500 --find-peak
  llamatrack load --url http://localhost:8080 --dataset prompts.jsonl --accuracy --out results

OPENAI_API_KEY is sent as a bearer token.
Exit codes: 0 done, also if the run is INVALID; 1 if no request succeeded; 2 usage; 130 interrupted.";

/// Load-test an OpenAI-compatible or llama.cpp server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the summary as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: LoadOptions,
}

pub fn run(args: &Args) -> Result<u8> {
    interrupt::install()?;
    let display = Display::new();
    let LoadReport { summary, replies, judged, sought_peak, peak, written } =
        load(&args.options, &|event| show(event, &display), &CANCEL)?;
    drop(display);

    let mut parts = describe(&summary, &replies);
    if let Some((settings, verdict)) = &judged {
        let reasons: String = verdict.reasons.iter().map(|reason| format!("\n  {reason}")).collect();
        parts.push(format!(
            "{}\nResult is : {}{reasons}",
            logs::headline(settings, &replies).join("\n"),
            verdict.word()
        ));
    }
    if sought_peak {
        if CANCEL.is_cancelled() {
            parts.push("the search was interrupted, so a higher rate may be valid".to_owned());
        }
        parts.push(match peak {
            Some(rate) => format!("the highest valid rate is {} a second", figure(rate)),
            None => "no rate was valid".into(),
        });
    }
    parts.extend(written.iter().flatten().cloned());
    let code = if replies.good().next().is_some() { DONE } else { ERROR };
    // The figures are shown even if the disk is full, since they would otherwise be lost.
    let advice = match code {
        DONE => "to put builds of llama.cpp under such a load, use `compare A B --workload server`",
        _ => "check the server's address, its key and the model's name against the failures above",
    };
    let code = Output::new(parts.join("\n\n"), summary.into(), code).ending_with("", advice).show(args.json)?;
    written?;
    Ok(code)
}

fn show(event: LoadEvent, display: &Display) {
    match event {
        LoadEvent::Note(sentence) => display.say(&sentence),
        LoadEvent::Warning(sentence) => display.say(&format!("warning: {sentence}")),
        LoadEvent::WaitingForModel => display.doing("waiting for the server to load its model"),
        LoadEvent::Sending { ended, total } => {
            display.advance(ended, total, &format!("{ended} ended"), None);
            display.doing("sending requests");
        }
        LoadEvent::Tried { rate, verdict } => display.say(format!("{} a second: {verdict}", figure(rate)).trim_end()),
    }
}

fn describe(summary: &Map<String, Value>, replies: &Replies) -> Vec<String> {
    const ROWS: [(&str, &str, f64); 5] = [
        ("ttft_ms", "ttft_s", 1e3),
        ("tpot_ms", "tpot_ms", 1.0),
        ("e2e_ms", "end_to_end_latency_s", 1e3),
        ("input tokens", "number_input_tokens", 1.0),
        ("output tokens", "number_output_tokens", 1.0),
    ];
    let row = |(label, key, scale): (&str, &str, f64)| {
        let cell = |statistic| Some(figure(scale * summary.get(&format!("results_{key}_{statistic}"))?.as_f64()?));
        let cells = ["mean", "quantiles_p50", "quantiles_p90", "quantiles_p99"].map(cell);
        [Some(label.to_owned())].into_iter().chain(cells).collect::<Option<Vec<String>>>()
    };
    let (sent, failed, wall) = (replies.0.len(), replies.failures().count(), replies.wall_s());
    let mut totals = format!("{} in {wall:.1} s: {} ok, {failed} failed", counted(sent, "request"), sent - failed);
    let mut parts = Vec::new();
    if sent > failed {
        let header = ["", "mean", "p50", "p90", "p99"].map(String::from).to_vec();
        parts.push(columns([header].into_iter().chain(ROWS.into_iter().filter_map(row)), &[1, 2, 3, 4]));
        totals += &format!("; {} tokens/s", figure(replies.output_tokens() / wall));
    }
    parts.extend(replies.note_on_silence());
    let failures = replies.commonest_failures(MOST_FAILURES_LISTED);
    parts.push(failures.iter().fold(totals, |text, (message, count)| format!("{text}\n  {count} × {message}")));
    parts
}
