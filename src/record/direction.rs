//! What a metric's name, or a unit such as `t/s`, says of which way is better.

const SECONDS: &str = "s sec second seconds";
const OTHER_TIMES: &str = "ns us µs ms msec min minute h hour";
const SIZES: &str = "kb mb gb kib mib gib bytes";
/// What people count in a second. `step_s` and `iter_s` are times, so those words count only in the plural.
const COUNTED: &str = "tok toks tk tokens it iters iterations steps samples img imgs images req reqs requests \
    queries ops items rows frames msgs events";
const RATES: &str = "tps qps rps fps ips iops";
const GAINS: &str = "throughput thruput speed speedup bandwidth flops gflops tflops mbps gbps accuracy acceptance";
const COSTS: &str = "time runtime latency duration elapsed cost loss perplexity memory mem error errors failures \
    faults misses drops dropped retries allocs allocations stddev std variance jitter";

/// Which way a figure is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Direction {
    pub higher_is_better: bool,
    /// The unit of an amount in some time, where the last word alone would read as that time.
    pub rate_unit: Option<&'static str>,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

impl Direction {
    /// `None` if `name` does not tell.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase().replace('/', " per ");
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Self::of_words(&Vec::from_iter(words))
    }

    /// The last word that tells decides, so `throughput_test_ms` is a time.
    fn of_words(words: &[&str]) -> Option<Self> {
        let is_time = |word: &str| is_in(SECONDS, word) || is_in(OTHER_TIMES, word);
        let plain = |higher_is_better| Some(Self { higher_is_better, rate_unit: None });
        let rate = |counted: &str, time: &str| {
            let unit = if ["t", "tk"].contains(&counted) || counted.starts_with("tok") { "tokens/s" } else { "1/s" };
            let higher_is_better = !is_in(COSTS, counted) && !is_time(counted);
            Some(Self { higher_is_better, rate_unit: Some(if is_in(SECONDS, time) { unit } else { "" }) })
        };
        match *words {
            [] => None,
            [.., counted, "per", time] if is_time(time) => rate(counted, time),
            [.., unit, "per", _] => (is_time(unit) || is_in(COSTS, unit)).then_some(plain(false)?),
            [.., counted, "s" | "sec"] if is_in(COUNTED, counted) || is_in(SIZES, counted) => rate(counted, "s"),
            // `gen_s` may be a time or a rate.
            [.., before, "s"] if !is_in(COSTS, before) => None,
            [.., last] if is_in(RATES, last) => rate("", "s"),
            [.., last] if is_in(GAINS, last) => plain(true),
            [.., before, size] if is_in(SIZES, size) && is_in(GAINS, before) => plain(true),
            // `min` is also a minimum.
            [.., last] if (is_time(last) && last != "min") || is_in(SIZES, last) || is_in(COSTS, last) => plain(false),
            // `tps_prompt` is still a rate, but `time_saved` is no cost.
            [ref rest @ .., _] => {
                Self::of_words(&rest[rest.len().saturating_sub(8)..]).filter(|way| way.higher_is_better)
            }
        }
    }
}
