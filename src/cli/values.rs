//! How the values of flags are written.

use std::time::Duration;

/// Seconds, or a span such as `90s`, `2h` or `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed
        .filter(|span| !span.is_zero() && *span <= LONGEST)
        .ok_or("expected seconds, or a span such as 90s, 20m or 2h, up to a year".into())
}

/// `5` or `5%` as 0.05.
pub fn percentage(text: &str) -> Result<f64, String> {
    let number =
        text.trim().trim_end_matches('%').trim().parse::<f64>().ok().filter(|number| (0.0..=1e6).contains(number));
    number.map(|number| number / 100.0).ok_or("expected a percentage, such as 5 or 2.5".into())
}
