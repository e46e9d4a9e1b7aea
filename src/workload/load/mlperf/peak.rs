//! The search for the highest rate that a server sustains.

use anyhow::Result;

/// The highest rate at which `attempt` is valid, to within 5%, with what it gave there.
/// Without one, what it gave at the lowest rate that was tried.
pub fn find_peak<T>(start: f64, mut attempt: impl FnMut(f64) -> Result<(bool, T)>) -> Result<(Option<f64>, T)> {
    const MOST_HALVINGS: f64 = 8.0;
    let (mut best, mut too_high, mut rate): (Option<(f64, T)>, Option<f64>, f64) = (None, None, start);
    loop {
        match attempt(rate)? {
            (true, outcome) => best = Some((rate, outcome)),
            (false, outcome) if best.is_none() && rate <= start / MOST_HALVINGS.exp2() => return Ok((None, outcome)),
            (false, _) => too_high = Some(rate),
        }
        if let Some((peak, outcome)) = best.take_if(|(valid, _)| too_high.is_some_and(|high| high <= *valid * 1.05)) {
            return Ok((Some(peak), outcome));
        }
        rate = match (&best, too_high) {
            (Some((valid, _)), Some(high)) => (valid * high).sqrt(),
            (Some(_), None) => rate * 2.0,
            (None, _) => rate / 2.0,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_is_found_from_above_and_from_below() {
        for start in [1.0, 37.0, 900.0] {
            let (peak, at) = find_peak(start, |rate| Ok((rate <= 37.0, rate))).unwrap();
            assert!(peak == Some(at) && (37.0 / 1.05..=37.0).contains(&at), "{at}");
        }
        assert_eq!(find_peak(1.0, |_| Ok((false, ()))).unwrap().0, None);
    }
}
