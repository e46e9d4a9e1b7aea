//! What a bisection concludes.

use super::Estimate;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Culprit {
    /// The last good commit and the first bad one. Any between them are broken.
    pub gap: [usize; 2],
    /// The commits that stood for those two in duels: they have the same code.
    pub duelled: [usize; 2],
    /// `None` where the change is a failure.
    pub estimate: Option<Estimate>,
}

/// Why a range has no culprit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The budget ran out, or the user interrupted, while a step was being narrowed down.
    Stopped,
    /// The same, before it was known whether the ends differ at all.
    Unchecked,
    /// An end of the range does not build or run.
    BrokenEnd(usize),
    /// The change is spread over many commits.
    Slope,
    /// No one commit's step held up when it was measured again.
    Unconfirmed,
    /// The step between these two went away, or could not be tried, with the code at other addresses.
    Layout([usize; 2]),
}

/// A range that may hold a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Open {
    pub range: [usize; 2],
    pub doubt: Doubt,
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub culprits: Vec<Culprit>,
    pub open: Vec<Open>,
    /// The difference between the given ends, if they were duelled.
    pub ends: Option<Estimate>,
    /// The given ends build to the same code.
    pub identical: bool,
    /// Every pair that was duelled.
    pub pairs: Vec<([usize; 2], Estimate)>,
}
