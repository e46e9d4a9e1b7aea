//! Draws a differential flame graph.

use anyhow::Result;
use inferno::flamegraph::color::{BackgroundColor, Color, StrokeColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use serde::Serialize;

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

/// The slower side's stacks, as the page and the picture draw them.
#[derive(Serialize)]
pub struct Flame {
    pub title: String,
    /// What the widths and the colours mean.
    pub key: String,
    pub stacks: Vec<Stack>,
    /// Whether they are the older side's, whose time the newer one has lost.
    #[serde(rename = "isOfOlder")]
    pub is_of_older: bool,
}

/// One path of calls, with its millionths of the slower side's time.
#[derive(Serialize)]
pub struct Stack {
    /// Joined by `;`, outermost first.
    pub frames: String,
    pub own: u64,
    /// What the other side spends there. It differs only for the listed functions.
    pub other: u64,
}

impl Flame {
    /// `None` if no stack was sampled.
    pub fn of(explanation: &Explanation) -> Option<Self> {
        let ranking = explanation.functions.as_ref()?;
        let slower = ranking.slower_side();
        let mut stacks = Vec::new();
        for (stack, ms) in &ranking.stacks {
            let own = (PARTS * ms / ranking.total.ms[slower]).clamp(0.0, PARTS);
            let entry = ranking.entries.iter().find(|entry| stack.rsplit(';').next() == Some(&entry.name));
            let ratio = entry.map_or(1.0, |entry| entry.time.ms[slower.other()] / entry.time.ms[slower]);
            if own >= 1.0 {
                let other = (own * ratio).min(PARTS) as u64;
                stacks.push(Stack { frames: one_line(&scrub(stack)), own: own as u64, other });
            }
        }
        let names = explanation.sides.as_ref().map(|side| scrub(side.short()));
        (!stacks.is_empty()).then(|| Self {
            title: format!("Where the time went from {} to {}", names.older, names.newer),
            key: format!("Widths are the CPU time of {}. Red gained time, and blue lost it.", names[slower]),
            stacks,
            is_of_older: slower == Side::Older,
        })
    }
}

/// The flame graph as an SVG picture, if any stack was sampled.
pub fn graph(explanation: &Explanation) -> Result<Option<String>> {
    let Some(flame) = Flame::of(explanation) else { return Ok(None) };
    let lines =
        Vec::from_iter(flame.stacks.iter().map(|Stack { frames, own, other }| format!("{frames} {other} {own}")));
    let mut options = Options::default();
    options.title = flame.title;
    options.subtitle = Some(flame.key);
    options.negate_differentials = flame.is_of_older;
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
