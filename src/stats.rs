//! Figures that sum up a sample, and random draws. No I/O and no clock.

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    let (count, middle) = (values.len(), values.len().checked_sub(1)? / 2);
    let (_, low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    Some(if count % 2 == 1 { *low } else { low.midpoint(above.iter().copied().fold(f64::INFINITY, f64::min)) })
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample's standard deviation, which needs two values.
pub fn deviation(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let (mean, freedom) = (mean(values)?, values.len() - 1);
    Some((values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom as f64).sqrt())
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// Interpolated between the two nearest ranks.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let rank = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// The distance from each value to the next.
pub fn gaps(values: &[f64]) -> Vec<f64> {
    values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect()
}

/// A draw with mean 1 from the exponential distribution.
pub fn exponential(random: &mut fastrand::Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// A draw from the standard normal distribution.
pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_and_one_value_has_no_deviation() {
        let values = [1.0, 2.0, 4.0, 9.0];
        assert_eq!([0.0, 0.25, 0.5, 1.0].map(|share| quantile(&values, share).unwrap()), [1.0, 1.75, 3.0, 9.0]);
        assert_eq!((deviation(&[1.0, 3.0, 5.0]), deviation(&[1.0]), deviation(&[])), (Some(2.0), None, None));
    }
}
