//! How the values of flags are written.

use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedI64ValueParser;

use crate::ops::sweep::ShardChoice;
use crate::record::Shard;

pub const MOST_TOKENS: u32 = 2_000_000;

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

pub fn between(least: u32, most: u32) -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(i64::from(least)..=i64::from(most))
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty() && !text.contains('\0'));
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

/// A card that is sold as 64 GB has 64 GiB, so either spelling means that.
pub fn mebibytes(text: &str) -> Result<f64, &'static str> {
    let binary = text.to_lowercase().trim_end_matches(['b', 'i']).to_owned() + "ib";
    let size = binary.parse::<ByteSize>().ok().map(|size| size.as_mib()).filter(|size| *size >= 1.0);
    size.ok_or("expected a size with its unit, such as 64GB")
}

/// `I/N`.
pub fn shard(text: &str) -> Result<ShardChoice, String> {
    let numbers = text.split_once('/').and_then(|(index, count)| {
        Some(ShardChoice { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
    });
    let usage = format!("expected I/N, with I from 0 to N-1 and N up to {}", Shard::MOST);
    numbers.filter(|ShardChoice { index, count }| index < count && *count <= Shard::MOST).ok_or(usage)
}
