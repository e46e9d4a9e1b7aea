//! Runs a load test and sums it up.

use std::fs::File;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::files;
use super::options::LoadOptions;
use super::test::{LoadEvent, STREAMS, Test};
use crate::record::counted;
use crate::system::process::{Cancel, platform};
use crate::workload::load::mlperf::{Settings, Verdict};
use crate::workload::load::{Replies, Schedule, llmperf};

/// How a server did.
pub struct LoadReport {
    /// llmperf's keys, and ours.
    pub summary: Map<String, Value>,
    pub replies: Replies,
    /// An MLPerf scenario's settings, and its verdict on them.
    pub judged: Option<(Settings, Verdict)>,
    pub sought_peak: bool,
    /// The highest rate that was valid.
    pub peak: Option<f64>,
    /// Sentences about the files. A full disk does not cost the figures.
    pub written: Result<Vec<String>>,
}

pub fn load(options: &LoadOptions, on: &dyn Fn(LoadEvent), cancel: &Cancel) -> Result<LoadReport> {
    let (metadata, (settings, finds_peak)) = (options.metadata()?, options.mlperf(on)?.unzip());
    let sought_peak = finds_peak == Some(true);
    let mut test = Test::new(options, settings, on, cancel)?;
    check_destinations(options)?;
    platform::allow_many_files();
    test.wait_for_model()?;
    test.prompts.calibrate(|text| test.client.introduce(text));
    let streams = test.schedule.streams.min(STREAMS as usize);
    let warm_up = test.send(&Schedule::warm_up(options.warmup as usize, streams))?;
    if let Some((message, count)) = warm_up.commonest_failures(1).first() {
        on(LoadEvent::Warning(format!("{count} of the warm-up's requests failed: {message}")));
    }
    let (peak, replies) = if sought_peak { test.find_peak()? } else { (None, test.send(&test.schedule)?) };

    let mut summary = llmperf::summary(&test.client.endpoint, &test.prompts, test.schedule.streams, &replies);
    let timed = test.settings.as_ref().filter(|_| !test.client.endpoint.keeps_text);
    let judged = timed.map(|settings| (settings.clone(), Verdict::new(settings, &replies)));
    if let Some((settings, verdict)) = &judged {
        summary.insert("scenario".into(), settings.scenario.name().into());
        summary.insert("result".into(), verdict.word().into());
        summary.insert("invalid_reasons".into(), verdict.reasons.join("; ").into());
    } else if replies.0.len() < test.schedule.least.requests && !cancel.is_cancelled() {
        on(LoadEvent::Warning(format!("--timeout ended the test after {}", counted(replies.0.len(), "request"))));
    }
    if sought_peak {
        summary.insert("peak_rate".into(), peak.into());
    }
    summary.extend(metadata);
    summary.insert("timestamp".into(), jiff::Timestamp::now().as_second().into());
    let written = files::write(options, &test, &replies, judged.as_ref().map(|(_, verdict)| verdict), &mut summary);
    Ok(LoadReport { summary, replies, judged, sought_peak, peak, written })
}

/// A place that cannot be written is found before the test, and not after it.
fn check_destinations(options: &LoadOptions) -> Result<()> {
    if let Some(out) = options.out() {
        std::fs::create_dir_all(out)
            .with_context(|| format!("cannot create {}; choose another --out", out.display()))?;
    }
    if let Some(path) = &options.trace {
        let opened = File::options().append(true).create(true).open(path);
        opened.with_context(|| format!("cannot write {}; choose another --trace", path.display()))?;
    }
    Ok(())
}
