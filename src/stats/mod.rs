//! Statistics on slices. No I/O and no clock.

pub mod steps;

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    let (count, middle) = (values.len(), values.len().checked_sub(1)? / 2);
    let (_, low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    Some(if count % 2 == 1 { *low } else { low.midpoint(above.iter().copied().fold(f64::INFINITY, f64::min)) })
}
