//! Draws a differential flame graph.

use anyhow::Result;
use inferno::flamegraph::color::{BackgroundColor, Color, StrokeColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::privacy::scrub;
use crate::record::explanation::Explanation;
use crate::record::{Side, one_line};

const WIDTH: usize = 1000;
/// A letter's width beside its height. With inferno's own figure, names run over their frames.
const LETTER_WIDTH: f64 = 0.63;
/// inferno counts in whole numbers, so the whole time is cut into this many.
const PARTS: f64 = 1e6;
/// A frame below this percentage of the width is left out.
const NARROWEST: f64 = 0.1;

/// An SVG picture of the slower side's stacks, if any were sampled. Only the listed functions get a colour.
pub fn graph(explanation: &Explanation) -> Result<Option<String>> {
    let Some(ranking) = &explanation.functions else { return Ok(None) };
    let slower = ranking.slower_side();
    let mut lines = Vec::new();
    for (stack, ms) in &ranking.stacks {
        let own = (PARTS * ms / ranking.total.ms[slower]).clamp(0.0, PARTS);
        let entry = ranking.entries.iter().find(|entry| stack.rsplit(';').next() == Some(&entry.name));
        let ratio = entry.map_or(1.0, |entry| entry.time.ms[slower.other()] / entry.time.ms[slower]);
        if own >= 1.0 {
            lines.push(format!("{} {} {}", one_line(&scrub(stack)), (own * ratio).min(PARTS) as u64, own as u64));
        }
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let names = explanation.sides.as_ref().map(|side| scrub(side.short()));
    let mut options = Options::default();
    options.title = format!("Where the time went from {} to {}", names.older, names.newer);
    options.subtitle =
        Some(format!("Widths are the CPU time of {}. Red gained time, and blue lost it.", names[slower]));
    options.negate_differentials = slower == Side::Older;
    options.count_name = "millionths".into();
    options.image_width = Some(WIDTH);
    options.min_width = NARROWEST;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.font_width = LETTER_WIDTH;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.stroke_color = StrokeColor::Color(Color { r: 170, g: 178, b: 188 });
    let mut picture = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut picture)?;
    Ok(Some(String::from_utf8(picture)?))
}
