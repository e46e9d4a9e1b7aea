//! Turns the runs' figures of one metric into what a search reads.

use crate::record::metric::{Metric, log_change};
use crate::record::{Pair, Pairing, Sample};
use crate::search::{Duelled, Figure};

/// Reads one metric from runs.
pub struct Gauge {
    pub metric: Metric,
    /// The first figure above 0. Levels are measured from it.
    origin: Option<f64>,
    /// The finest last digit so far. A program that prints 10 and 10.3 has only dropped a zero.
    digit: Option<f64>,
}

impl Gauge {
    pub fn new(metric: &Metric) -> Self {
        Self { metric: metric.clone(), origin: None, digit: None }
    }

    pub fn value(&self, run: &Sample) -> Option<f64> {
        run.metrics.get(&self.metric.name).copied().filter(|value| *value >= 0.0)
    }

    fn worsening(&self, from: f64, to: f64) -> f64 {
        self.metric.sign() * log_change(&self.metric.name, from, to)
    }

    fn learn_from(&mut self, run: &Sample) {
        self.origin = self.origin.or(self.value(run).filter(|value| *value > 0.0));
        let digit = run.last_digits.get(&self.metric.name).copied().unwrap_or_default();
        self.digit = Some(self.digit.map_or(digit, |finest| finest.min(digit)));
    }

    pub fn figure(&mut self, run: &Sample) -> Option<Figure> {
        let value = self.value(run)?;
        self.learn_from(run);
        let half = self.digit.filter(|_| value > 0.0).unwrap_or_default() / 2.0;
        let level = self.worsening(self.origin.unwrap_or(1.0), value);
        Some(Figure { level, digit: self.worsening((value - half).max(0.0), value + half).abs() })
    }

    pub fn duel(&mut self, runs: &Pair<Sample>) -> Option<Duelled> {
        self.learn_from(&runs.newer);
        let figures = Pair { older: self.figure(&runs.older)?, newer: self.figure(&runs.newer)? };
        let worse = self.worsening(self.value(&runs.older)?, self.value(&runs.newer)?);
        Some(Duelled { worse, figures, is_in_lockstep: runs.newer.pairing == Pairing::Lockstep })
    }
}
