//! Readings over time, reduced to a run's figures in constant memory.

use std::collections::BTreeMap;

use crate::record::Metrics;
use crate::record::metric::{DEVICE_MEM_MB, DEVICE_MEM_PERCENT, ENERGY_J, POWER_W};

/// Less than any runtime takes on a card that it uses, and more than an idle card wanders.
const LEAST_GROWTH_MB: f64 = 64.0;
/// Stands in for an unknown size, only to tell which cards are in use.
const NOMINAL_CARD_MB: f64 = 32_768.0;
const DAY_S: f64 = 86_400.0;
const MOST_CARDS: usize = 1024;

/// One card at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Seconds from any fixed moment.
    pub time: f64,
    pub card: String,
    /// Another name for it, which is stable.
    pub uuid: Option<String>,
    pub memory_mb: Option<f64>,
    /// The part of that which the run's own processes hold, if the driver names any of them.
    pub own_mb: Option<f64>,
    /// A fraction or a percentage; only the whole series shows which.
    pub memory_share: Option<f64>,
    pub power_w: Option<f64>,
    /// A running count, of which only the growth matters.
    pub energy_j: Option<f64>,
}

/// Which cards count.
#[derive(Clone, Debug, Default)]
pub enum Cards {
    /// Those whose memory the run filled.
    #[default]
    InUse,
    /// By number or by the start of a UUID.
    Named(Vec<String>),
    /// So many of the fullest.
    Fullest(usize),
}

/// The first and the highest of a value.
#[derive(Clone, Copy)]
struct Rise {
    first: f64,
    peak: f64,
}

/// A quantity that adds up between readings.
#[derive(Clone, Copy)]
struct Integral {
    last_time: f64,
    last_value: f64,
    joules: f64,
    seconds: f64,
}

/// What is kept of one card's readings.
#[derive(Default)]
struct Card {
    uuid: Option<String>,
    memory: Option<Rise>,
    /// The most that the run itself has held.
    own_mb: Option<f64>,
    share: Option<Rise>,
    power: Option<Integral>,
    energy: Option<Integral>,
}

/// What is kept of the readings of every card, by its name.
#[derive(Default)]
pub struct Series(BTreeMap<String, Card>);

fn raise(rise: &mut Option<Rise>, value: Option<f64>) {
    if let Some(value) = value {
        let rise = rise.get_or_insert(Rise { first: value, peak: value });
        rise.peak = rise.peak.max(value);
    }
}

/// `joules` is given the earlier value, the later one and the seconds between them.
fn integrate(sum: &mut Option<Integral>, time: f64, value: Option<f64>, joules: fn(f64, f64, f64) -> Option<f64>) {
    let Some(value) = value else { return };
    let sum = sum.get_or_insert(Integral { last_time: time, last_value: value, joules: 0.0, seconds: 0.0 });
    let elapsed = time - sum.last_time;
    // A time of day starts again at midnight.
    let seconds = if elapsed < -DAY_S / 2.0 { elapsed.rem_euclid(DAY_S) } else { elapsed.max(0.0) };
    if let Some(joules) = joules(sum.last_value, value, seconds) {
        (sum.joules, sum.seconds) = (sum.joules + joules, sum.seconds + seconds);
    }
    sum.last_time = time;
    sum.last_value = value;
}

impl Card {
    /// Mean watts and joules. A counter misses nothing between readings, so it is preferred.
    fn draw(&self, seconds: f64) -> Option<[f64; 2]> {
        let counted = self.energy.filter(|sum| sum.joules > 0.0 && sum.seconds > 0.0);
        let mean = |sum: Integral| if sum.seconds > 0.0 { sum.joules / sum.seconds } else { sum.last_value };
        counted.map(|sum| [mean(sum), sum.joules]).or(self.power.map(|sum| [mean(sum), mean(sum) * seconds]))
    }
}

impl Series {
    pub fn extend(&mut self, readings: impl IntoIterator<Item = Reading>) {
        for reading in readings {
            if self.0.len() == MOST_CARDS && !self.0.contains_key(&reading.card) {
                continue;
            }
            let card = self.0.entry(reading.card).or_default();
            card.uuid = reading.uuid;
            raise(&mut card.memory, reading.memory_mb);
            card.own_mb = card.own_mb.into_iter().chain(reading.own_mb).reduce(f64::max);
            raise(&mut card.share, reading.memory_share);
            integrate(&mut card.power, reading.time, reading.power_w, |from, to, seconds| {
                Some(from.midpoint(to) * seconds)
            });
            // A counter that falls has been reset, by an amount that nobody knows.
            integrate(&mut card.energy, reading.time, reading.energy_j, |from, to, _| {
                (to >= from).then_some(to - from)
            });
        }
    }

    /// Counts only the run's own memory, for readings that began before it did. Where the driver names none of its
    /// processes, as in a container or on Windows, that is the rise above the first reading.
    pub fn leave_out_other_programs(&mut self) {
        let knows_processes = self.0.values().any(|card| card.own_mb.is_some());
        for card in self.0.values_mut() {
            if knows_processes {
                card.memory = Some(Rise { first: 0.0, peak: card.own_mb.unwrap_or_default() });
            } else {
                card.own_mb = card.memory.map(|memory| memory.peak - memory.first);
            }
        }
    }

    pub fn card_count(&self) -> usize {
        self.0.len()
    }

    /// Adds another sensor's cards, which may be numbered alike.
    pub fn join(&mut self, other: Self) {
        for (mut name, card) in other.0 {
            while self.0.contains_key(&name) {
                name.push('b');
            }
            self.0.insert(name, card);
        }
    }

    /// The figures of a run that took `seconds`.
    pub fn metrics(&self, cards: &Cards, card_mb: Option<f64>, seconds: f64) -> Metrics {
        let full =
            if self.0.values().any(|card| card.share.is_some_and(|share| share.peak > 1.0)) { 100.0 } else { 1.0 };
        let memory = |card: &Card, size: Option<f64>| {
            let scaled =
                |(share, size): (Rise, f64)| Rise { first: share.first / full * size, peak: share.peak / full * size };
            card.memory.or(card.share.zip(size).map(scaled))
        };
        let mut metrics = Metrics::new();
        let mut combine = |name: &str, value: f64, with: fn(f64, f64) -> f64| {
            metrics.entry(name.to_owned()).and_modify(|kept| *kept = with(*kept, value)).or_insert(value);
        };
        for (name, card) in self.chosen(cards, |card| memory(card, card_mb.or(Some(NOMINAL_CARD_MB)))) {
            if let Some(peak) = card.own_mb.or(memory(card, card_mb).map(|memory| memory.peak)) {
                combine(DEVICE_MEM_MB, peak, f64::max);
                combine(&format!("device{name}_mem_mb"), peak, f64::max);
            } else if let Some(share) = card.share {
                combine(DEVICE_MEM_PERCENT, 100.0 * share.peak / full, f64::max);
            }
            if let Some([watts, joules]) = card.draw(seconds) {
                combine(POWER_W, watts, |sum, each| sum + each);
                combine(ENERGY_J, joules, |sum, each| sum + each);
            }
        }
        metrics.retain(|_, value| value.is_finite());
        metrics
    }

    fn chosen(&self, cards: &Cards, memory: impl Fn(&Card) -> Option<Rise>) -> Vec<(&String, &Card)> {
        let mut all = Vec::from_iter(&self.0);
        match cards {
            Cards::Named(names) => all.retain(|(name, card)| {
                let is_named =
                    |given: &String| given == *name || card.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(given));
                names.iter().any(is_named)
            }),
            Cards::Fullest(count) => {
                let load = |card: &Card| (memory(card).map(|memory| memory.peak), card.draw(1.0));
                all.sort_by(|a, b| load(b.1).partial_cmp(&load(a.1)).unwrap_or(std::cmp::Ordering::Equal));
                all.truncate(*count);
            }
            Cards::InUse => {
                let most = |size: fn(Rise) -> f64| {
                    all.iter().filter_map(|(_, card)| memory(card).map(size)).fold(0.0, f64::max)
                };
                let growth: fn(Rise) -> f64 = |memory| memory.peak - memory.first;
                // If none grew, the readings began too late to see it.
                let size = if most(growth) >= LEAST_GROWTH_MB { growth } else { |memory: Rise| memory.peak };
                let least = most(size) / 10.0;
                all.retain(|(_, card)| memory(card).is_none_or(|memory| size(memory) >= least));
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(rows: &[(f64, usize, f64, f64)]) -> Series {
        let mut series = Series::default();
        series.extend(rows.iter().map(|(time, card, memory, power)| Reading {
            time: *time,
            card: card.to_string(),
            memory_mb: Some(*memory),
            power_w: Some(*power),
            ..Reading::default()
        }));
        series
    }

    #[test]
    fn power_is_weighted_by_time_and_not_by_the_number_of_readings() {
        let series = series(&[
            (0.0, 0, 0.0, 100.0),
            (9.0, 0, 0.0, 100.0),
            (9.0, 0, 0.0, 300.0),
            (9.5, 0, 0.0, 300.0),
            (10.0, 0, 0.0, 300.0),
        ]);
        let metrics = series.metrics(&Cards::InUse, None, 10.0);
        assert_eq!((metrics[POWER_W], metrics[ENERGY_J]), (120.0, 1200.0));
    }

    #[test]
    fn a_card_that_someone_else_has_filled_is_not_in_use() {
        let series =
            series(&[(0.0, 0, 70e3, 400.0), (0.0, 5, 500.0, 90.0), (1.0, 0, 70e3, 400.0), (1.0, 5, 4e3, 110.0)]);
        let metrics = series.metrics(&Cards::InUse, None, 1.0);
        assert_eq!((metrics[DEVICE_MEM_MB], metrics["device5_mem_mb"], metrics[POWER_W]), (4e3, 4e3, 100.0));
        assert_eq!(series.metrics(&Cards::Named(vec!["0".into()]), None, 1.0)[POWER_W], 400.0);
    }

    #[test]
    fn a_counter_that_is_reset_adds_nothing_negative() {
        let mut series = Series::default();
        let reading = |(time, joules)| Reading { time, energy_j: Some(joules), ..Reading::default() };
        series.extend([(0.0, 900.0), (1.0, 950.0), (2.0, 10.0), (3.0, 60.0)].map(reading));
        assert_eq!(series.metrics(&Cards::InUse, None, 3.0)[POWER_W], 50.0);
    }
}
