//! Puts figures of any sign on a scale where noise is about as large at every level.

use crate::stats::median;

/// A figure of 0 counts as this share of the one that it changes to, since no percentage of 0 exists.
const ZERO_AS_SHARE: f64 = 0.01;

/// A rising map from figures to points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// The logarithm, for figures above 0.
    Positive,
    /// The mirrored logarithm, for figures below 0.
    Negative,
    /// Linear within about `unit` of 0, and logarithmic beyond it.
    AroundZero { unit: f64 },
}

impl Scale {
    pub fn of(figures: &[f64]) -> Self {
        if figures.iter().all(|figure| *figure > 0.0) {
            return Self::Positive;
        }
        if figures.iter().all(|figure| *figure < 0.0) {
            return Self::Negative;
        }
        let sizes: Vec<f64> = figures.iter().map(|figure| figure.abs()).filter(|size| *size > 0.0).collect();
        Self::AroundZero { unit: median(&sizes).unwrap_or(1.0) }
    }

    pub fn point(self, figure: f64) -> f64 {
        match self {
            Self::Positive => figure.ln(),
            Self::Negative => -(-figure).ln(),
            Self::AroundZero { unit } => (figure / unit).asinh(),
        }
    }

    pub fn figure(self, point: f64) -> f64 {
        match self {
            Self::Positive => point.exp(),
            Self::Negative => -(-point).exp(),
            Self::AroundZero { unit } => point.sinh() * unit,
        }
    }
}

/// The move from `before` to `after` as a share of the size of `before`. It is above 0 for a rise, whatever the signs.
pub fn relative_change(before: f64, after: f64) -> f64 {
    if before == after {
        0.0
    } else if before == 0.0 {
        after.signum() * (1.0 - ZERO_AS_SHARE) / ZERO_AS_SHARE
    } else {
        (after - before) / before.abs()
    }
}
