//! Runs a load test and sums it up.

use std::fs::File;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::args::Args;
use super::files;
use super::test::{STREAMS, Test};
use crate::cli::exit::{DONE, ERROR};
use crate::cli::interrupt::{self, CANCEL};
use crate::cli::output::Output;
use crate::record::counted;
use crate::report::{columns, figure};
use crate::system::process::platform;
use crate::workload::load::mlperf::{Verdict, logs};
use crate::workload::load::{Replies, Schedule, llmperf};

const MOST_FAILURES_LISTED: usize = 5;

pub fn run(args: Args) -> Result<u8> {
    let (metadata, (settings, finds_peak)) = (args.metadata()?, args.mlperf()?.unzip());
    let mut test = Test::new(&args, settings)?;
    if let Some(out) = args.out() {
        std::fs::create_dir_all(out)
            .with_context(|| format!("cannot create {}; choose another --out", out.display()))?;
    }
    if let Some(path) = &args.trace {
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .with_context(|| format!("cannot write {}; choose another --trace", path.display()))?;
    }
    interrupt::install()?;
    platform::allow_many_files();
    test.wait_for_model()?;
    test.prompts.calibrate(|text| test.client.introduce(text));
    let warm_up = test.send(&Schedule::warm_up(args.warmup as usize, test.schedule.streams.min(STREAMS as usize)))?;
    if let Some((message, count)) = warm_up.commonest_failures(1).first() {
        test.display.say(&format!("warning: {count} of the warm-up's requests failed: {message}"));
    }
    let (peak, replies) = if finds_peak == Some(true) { test.find_peak()? } else { (None, test.send(&test.schedule)?) };

    let mut summary = llmperf::summary(&test.client.endpoint, &test.prompts, test.schedule.streams, &replies);
    let mut parts = describe(&summary, &replies);
    let is_accuracy = test.client.endpoint.keeps_text;
    let verdict = match &test.settings {
        Some(settings) if !is_accuracy => Some((settings, Verdict::new(settings, &replies))),
        _ => None,
    };
    if let Some((settings, verdict)) = &verdict {
        let result = verdict
            .reasons
            .iter()
            .fold(format!("Result is : {}", verdict.word()), |text, reason| format!("{text}\n  {reason}"));
        parts.push(format!("{}\n{result}", logs::headline(settings, &replies).join("\n")));
        summary.insert("scenario".into(), format!("{:?}", settings.scenario).into());
        summary.insert("result".into(), verdict.word().into());
        summary.insert("invalid_reasons".into(), verdict.reasons.join("; ").into());
    } else if replies.0.len() < test.schedule.least.requests && !CANCEL.is_cancelled() {
        test.display.say(&format!("warning: --timeout ended the test after {}", counted(replies.0.len(), "request")));
    }
    if finds_peak == Some(true) {
        if CANCEL.is_cancelled() {
            parts.push("the search was interrupted, so a higher rate may be valid".to_owned());
        }
        parts.push(
            peak.map_or("no rate was valid".into(), |rate| {
                format!("the highest valid rate is {} a second", figure(rate))
            }),
        );
        summary.insert("peak_rate".into(), peak.into());
    }
    summary.extend(metadata);
    summary.insert("timestamp".into(), jiff::Timestamp::now().as_second().into());
    let written = files::write(&args, &test, &replies, verdict.as_ref().map(|(_, verdict)| verdict), &mut summary);
    parts.extend(written.iter().flatten().cloned());
    drop(test);
    let code = if replies.good().next().is_some() { DONE } else { ERROR };
    // The figures are shown even if the disk is full, since they would otherwise be lost.
    let code = Output::new(parts.join("\n\n"), summary.into(), code).show(args.json)?;
    written?;
    Ok(code)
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
