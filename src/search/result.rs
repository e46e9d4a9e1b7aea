//! What a search concludes.

use super::estimate::Estimate;
use super::machine::Halt;
use super::noise::Noise;
use super::pair::{Pair, Span};
use super::tally::Tally;
pub use crate::record::verdict::PairVerdict;

/// A step that held up when it was measured again.
#[derive(Clone, Debug, PartialEq)]
pub struct Culprit {
    /// The last commit at the old level and the first at the new one.
    pub gap: Span,
    /// The commits inside the gap that the budget left untried. All others inside it are broken.
    pub untried: Vec<usize>,
    /// The commits that stood for the gap's ends in duels: they have the same code.
    pub duelled: Span,
    /// The size of the step, where the metric is a figure.
    pub estimate: Option<Estimate>,
    /// All trials of the gap's two ends, where the change is in how often they fail.
    pub trials: Option<Pair<Tally>>,
}

/// Why a range has no culprit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenReason {
    /// The budget ran out, or the user interrupted, while a step was being narrowed down.
    Stopped,
    /// The same happened before it was known whether the ends differ at all.
    Unchecked,
    /// This end of the range does not build or run.
    BrokenEnd(usize),
    /// Both ends fail, and neither was shown to fail more often.
    BothEndsFail,
    /// The change is spread over many commits.
    Slope,
    /// No one commit's step held up when it was measured again.
    Unconfirmed,
    /// The likeliest step lies across this span, but builds differ by about as much for no reason.
    Layout(Span),
    /// The step across this span is one in the last printed digit, which any small change can make.
    Rounding(Span),
}

/// A range that may hold a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenRange {
    pub range: Span,
    pub reason: OpenReason,
}

impl OpenRange {
    /// A range whose ends could not be compared.
    pub(super) fn unchecked(range: Span, halt: Halt) -> Self {
        match halt {
            Halt::Broken(end) => Self { range, reason: OpenReason::BrokenEnd(end.commit) },
            Halt::Stopped => Self { range, reason: OpenReason::Unchecked },
        }
    }
}

/// What a bisection found. With no culprit and no open range, the ends do not differ in the way asked for.
#[derive(Clone, Debug, Default)]
pub struct SearchResult {
    /// The steps that were found, oldest first.
    pub culprits: Vec<Culprit>,
    /// The ranges that are left open, oldest first.
    pub open: Vec<OpenRange>,
    /// The difference between the given ends, if they have run.
    pub ends: Option<Estimate>,
    /// All trials of the given ends, in a search for a failure.
    pub end_trials: Option<Pair<Tally>>,
    /// The given ends build to the same code.
    pub identical: bool,
    /// What its runs showed of the noise of a duel.
    pub noise: Option<Noise>,
    /// Each measured commit against the good end, and each suspect against its parent.
    pub pairs: Vec<(Span, Estimate)>,
}

/// What a comparison of two binaries found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairResult {
    pub verdict: PairVerdict,
    /// It has stopped because the figures differ by no more than their rounding can make.
    pub may_be_rounding: bool,
    /// Each side's runs in duels, and how many of them crashed.
    pub runs: Pair<Tally>,
}
