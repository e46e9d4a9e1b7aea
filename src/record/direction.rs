//! What a metric's name, or a unit such as `t/s`, says of which way is better.

use regex::regex;

const SECONDS: &str = "s sec secs second seconds";
const OTHER_TIMES: &str = "ns nsec nanoseconds us µs μs usec microseconds ms msec msecs millis millisecond \
    milliseconds min minute minutes h hour hours";
const SIZES: &str = "kb mb gb kib mib gib bytes";
const TOKENS: &str = "tok toks tk tokens";
/// What people count in a second. `step_s` and `iter_s` are times, so those words count only in the plural.
const COUNTED: &str = "it iters iterations steps samples img imgs images req reqs requests queries ops items rows \
    frames msgs events";
const RATES: &str = "tps qps rps fps ips iops";
const UNITS_OF_GAINS: &str = "flops gflops tflops mbps gbps";
const GAINS: &str = "throughput thruput speed speedup bandwidth accuracy acceptance";
const COSTS: &str = "time runtime latency duration elapsed cost loss perplexity memory mem";
/// These are costs also in front of what is counted, as in `failed_requests_per_s`.
const WASTES: &str = "error errors failed failures faults misses drop drops dropped retries timeouts alloc allocs \
    allocations joules dollars usd stddev std variance variation cv jitter overhead penalty regression";
/// The more is done for each of these, the better.
const SPENT: &str = "cycle clock joule watt dollar usd";
/// Only so many words at the end of a name are read.
const MOST_WORDS: usize = 8;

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

fn is_time(word: &str) -> bool {
    is_in(SECONDS, word) || is_in(OTHER_TIMES, word)
}

fn is_cost(word: &str) -> bool {
    is_in(COSTS, word) || is_in(WASTES, word)
}

/// Whether an `s` behind `rest` and `counted` means "a second". In `read_rows_s` and `first_tok_s` it may be a time.
fn is_counted_in_a_second(rest: &[&str], counted: &str) -> bool {
    let is_of_time = rest.iter().any(|word| is_cost(word) || is_in("first per", word));
    (rest.is_empty() && is_in(COUNTED, counted)) || (!is_of_time && (is_in(TOKENS, counted) || is_in(SIZES, counted)))
}

impl Direction {
    const GAIN: Self = Self { higher_is_better: true, rate_unit: None };
    const COST: Self = Self { higher_is_better: false, rate_unit: None };

    /// `None` if `name` does not tell.
    pub fn of(name: &str) -> Option<Self> {
        // A single small letter, as in `MiB` and `kB`, ends no word.
        let name = regex!("([a-z]{2})([A-Z])").replace_all(name, "$1 $2").to_lowercase().replace('/', " per ");
        let words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
        Self::of_words(&words[words.len().saturating_sub(MOST_WORDS)..])
    }

    /// For the word behind a figure. One that is no unit, such as `speed`, may be the label of the next figure.
    pub fn of_unit(unit: &str) -> Option<Self> {
        let word = unit.to_lowercase();
        Self::of(unit).filter(|_| !is_in(GAINS, &word) && !is_cost(&word))
    }

    /// A `speed` may well be given in milliseconds, so the program's own words say more than such a word.
    pub fn is_vague(self) -> bool {
        self == Self::GAIN
    }

    fn of_rate(rest: &[&str], counted: &str, time: &str) -> Self {
        let is_waste = is_cost(counted) || is_time(counted) || rest.last().is_some_and(|word| is_in(WASTES, word));
        let unit = if counted == "t" || counted == "token" || is_in(TOKENS, counted) { "tokens/s" } else { "1/s" };
        Self { higher_is_better: !is_waste, rate_unit: Some(if is_in(SECONDS, time) { unit } else { "" }) }
    }

    /// The last word that tells decides, so `throughput_test_ms` is a time.
    fn of_words(words: &[&str]) -> Option<Self> {
        match *words {
            // `speed_test_p99` names the test, and not the figure.
            [] | [.., "test"] => None,
            [ref rest @ .., counted, "per", time] if is_time(time) => Some(Self::of_rate(rest, counted, time)),
            [.., counted, "per", spent] if is_in(SPENT, spent) && !is_cost(counted) && !is_time(counted) => {
                Some(Self { higher_is_better: true, rate_unit: Some("") })
            }
            // `tokens_per_s_per_gpu` is a rate, and `gen_s_per_iter` a time.
            [.., unit, "per", _] => Self::of_words(&words[..words.len() - 2]).or(is_time(unit).then_some(Self::COST)),
            [ref rest @ .., counted, "s" | "sec"] if is_counted_in_a_second(rest, counted) => {
                Some(Self::of_rate(rest, counted, "s"))
            }
            // `gen_s` may be a time or a rate.
            [.., before, "s"] if !is_cost(before) => None,
            // So may `lines_sec`.
            [.., before, "sec"] if is_in(COUNTED, before) || before.ends_with('s') => None,
            [.., last] if is_in(RATES, last) => Some(Self::of_rate(&[], "", "s")),
            [.., last] if is_in(GAINS, last) || is_in(UNITS_OF_GAINS, last) => Some(Self::GAIN),
            [.., before, size] if is_in(SIZES, size) && is_in(GAINS, before) => Some(Self::GAIN),
            // `min` is also a minimum.
            [.., last] if (is_time(last) && last != "min") || is_in(SIZES, last) || is_cost(last) => Some(Self::COST),
            // `tps_prompt` is still a rate, but `time_saved` is no cost.
            [ref rest @ .., _] => Self::of_words(rest).filter(|way| way.higher_is_better),
        }
    }
}
