//! How sure a difference between two levels is, when the noise is itself only estimated.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::stats::{gaps, median};

/// Turns a median absolute deviation into a standard deviation, for normal noise.
pub const MAD_TO_SD: f64 = 1.4826;
/// The noise that is assumed of a series that shows none.
pub const LEAST_NOISE: f64 = 1e-4;

/// A move from one level to another, with its error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub before: f64,
    pub after: f64,
    pub standard_error: f64,
    /// The move in standard errors.
    pub score: f64,
    /// The degrees of freedom on which the standard error rests.
    pub freedom: usize,
}

impl Estimate {
    /// The score that is as rare when the noise is known. It is far below `score` in a short series.
    ///
    /// This is Wallace's approximation (1959), which still works where the chance itself would round to 0.
    pub fn sigmas(&self) -> f64 {
        let freedom = self.freedom as f64;
        if self.freedom == 0 {
            return 0.0;
        }
        let upper_bound = (freedom * (self.score.powi(2) / freedom).ln_1p()).sqrt();
        upper_bound * (8.0 * freedom + 1.0) / (8.0 * freedom + 3.0)
    }

    /// Half the width of the move's 95% interval.
    pub fn margin(&self) -> f64 {
        let errors = StudentsT::new(0.0, 1.0, self.freedom as f64).map_or(f64::INFINITY, |t| t.inverse_cdf(0.975));
        errors * self.standard_error
    }
}

/// The standard deviation of a series' noise, from the gaps between neighbours, which a few steps hardly move.
pub fn noise_from_gaps(values: &[f64]) -> Option<f64> {
    Some(median(&gaps(values))? * MAD_TO_SD / 2f64.sqrt())
}

/// The factor by which a mean's variance grows because neighbouring residuals stray together.
/// Their correlation counts up to `most_correlation`.
pub fn wander(residuals: &[f64], variance: f64, most_correlation: f64) -> f64 {
    let products: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let correlation = (products / (variance * residuals.len() as f64)).max(0.0);
    (1.0 + correlation) / (1.0 - correlation.min(most_correlation))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::Normal;

    use super::*;

    #[test]
    fn sigmas_are_close_to_the_exact_ones() {
        for freedom in [2, 4, 10, 100] {
            for score in [2.0, 7.0] {
                let chance = StudentsT::new(0.0, 1.0, freedom as f64).unwrap().sf(score);
                let exact = -Normal::standard().inverse_cdf(chance);
                let sigmas = Estimate { before: 0.0, after: score, standard_error: 1.0, score, freedom }.sigmas();
                assert!((sigmas / exact - 1.0).abs() < 0.03, "{freedom}, {score}: {sigmas} for {exact}");
            }
        }
    }
}
