//! Statistics on slices. No I/O and no clock.

pub mod steps;

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    let (count, middle) = (values.len(), values.len().checked_sub(1)? / 2);
    let (_, low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if count % 2 == 1 {
        return Some(*low);
    }
    // Rounded, or the mean of 0.1 and 0.2 would be shown as 0.15000000000000002.
    format!("{:.13e}", low.midpoint(above.iter().copied().fold(f64::INFINITY, f64::min))).parse().ok()
}
