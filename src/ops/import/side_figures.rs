//! Adds to a run the figures that llama.cpp prints around its timing lines: its buffers above, and a draft's below.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::context::Context;
use super::found::LeftOut;
use super::lines::{self, Kind, Lines};
use super::piece::Piece;
use crate::llama::buffers::{Buffer, Contents};
use crate::record::metric::DRAFT_ACCEPTANCE;
use crate::record::{Metrics, number, tidy};

const MODEL_BUFFERS: &str = "model_buffers_mb";
const KV_BUFFERS: &str = "kv_buffers_mb";
const COMPUTE_BUFFERS: &str = "compute_buffers_mb";
pub const NAMES: [&str; 4] = [DRAFT_ACCEPTANCE, MODEL_BUFFERS, KV_BUFFERS, COMPUTE_BUFFERS];

/// `contexts` has one for each of `pieces`. A table's rows get none, since one log may cover several loads.
pub fn add(lines: &Lines<'_>, pieces: &mut [Piece], contexts: &[Context], left_out: &mut Vec<LeftOut>) {
    let ends = Vec::from_iter(pieces.iter().skip(1).map(|next| next.first_line).chain([lines.count() + 1]));
    for ((piece, context), end) in pieces.iter_mut().zip(contexts).zip(ends) {
        let [run] = &mut piece.runs[..] else { continue };
        if run.test.is_some() {
            continue;
        }
        run.metrics.extend(buffers(lines, context.top..piece.first_line));
        let mut is_own_log = true;
        for line in piece.first_line..end {
            is_own_log &= matches!(lines::kind(lines.get(line)), Kind::Log | Kind::Blank);
            let Some(share) = acceptance(lines.get(line)) else { continue };
            if is_own_log && !run.metrics.contains_key(DRAFT_ACCEPTANCE) {
                run.metrics.insert(DRAFT_ACCEPTANCE.into(), share);
            } else {
                left_out.push(LeftOut { line, what: "a draft's acceptance with no timing lines above it".into() });
            }
        }
    }
}

/// The sizes on all devices together. A log may list a buffer again, as after a trial load, and then the last counts.
fn buffers(lines: &Lines<'_>, numbers: Range<usize>) -> Metrics {
    let listed = numbers.filter_map(|line| Buffer::on(lines.get(line)));
    let mut sizes: BTreeMap<_, f64> = BTreeMap::new();
    sizes.extend(listed.map(|buffer| ((buffer.contents, buffer.place), buffer.mib)));
    let mut totals = Metrics::new();
    for ((contents, _), mib) in sizes {
        let name = match contents {
            Contents::Weights => MODEL_BUFFERS,
            Contents::KvCache => KV_BUFFERS,
            Contents::Compute => COMPUTE_BUFFERS,
        };
        let total = totals.entry(name.into()).or_default();
        *total = tidy(*total + mib);
    }
    totals.retain(|_, total| total.is_finite());
    totals
}

fn acceptance(line: &str) -> Option<f64> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"draft acceptance(?: rate)? *= *([01][.,][0-9]+)").expect("a valid pattern"));
    number::with_decimals(&LINE.captures(line)?[1])
}
