//! The figures of one cell's runs in this call, on their own and in lockstep.

use std::collections::HashMap;

use super::proof::{Doubt, Evidence, Noise, changes};
use crate::engine::subject::SubjectKey;
use crate::record::metric::Metric;
use crate::record::{Metrics, Pair};
use crate::stats::sorted;

/// A figure of 0 has no logarithm.
const LEAST_FIGURE: f64 = 1e-9;

#[derive(Default)]
pub struct Figures {
    alone: HashMap<SubjectKey, Vec<Metrics>>,
    in_lockstep: HashMap<Pair<SubjectKey>, Vec<Pair<Metrics>>>,
}

impl Figures {
    pub fn add_run(&mut self, build: SubjectKey, figures: Metrics) {
        self.alone.entry(build).or_default().push(figures);
    }

    pub fn add_duel(&mut self, builds: Pair<SubjectKey>, figures: Pair<Metrics>) {
        self.in_lockstep.entry(builds).or_default().push(figures);
    }

    pub fn forget_duels(&mut self, builds: &Pair<SubjectKey>) {
        self.in_lockstep.remove(builds);
    }

    pub fn runs(&self, build: &SubjectKey) -> &[Metrics] {
        self.alone.get(build).map_or(&[], Vec::as_slice)
    }

    pub fn duels(&self, builds: &Pair<SubjectKey>) -> &[Pair<Metrics>] {
        self.in_lockstep.get(builds).map_or(&[], Vec::as_slice)
    }

    pub fn noise_back_to_back(&self, metric: &Metric) -> Option<Noise> {
        Noise::of_runs(self.alone.values().map(|runs| costs_of_runs(metric, runs)))
    }

    pub fn is_steadier_in_lockstep(&self, metric: &Metric) -> bool {
        let pairs = self.in_lockstep.values().map(|duels| changes(&costs_of_duels(metric, duels)));
        let noises = Noise::of_duels(pairs).zip(self.noise_back_to_back(metric));
        noises.is_some_and(|(in_lockstep, back_to_back)| in_lockstep.is_well_below(back_to_back))
    }

    /// The first of `metrics` in which `builds` do not read in lockstep what they read on their own.
    pub fn doubt<'m>(&self, builds: &Pair<SubjectKey>, metrics: &'m [Metric]) -> Option<(&'m Metric, Doubt)> {
        metrics.iter().find_map(|metric| {
            let evidence = Evidence {
                alone: builds.as_ref().map(|build| costs_of_runs(metric, self.runs(build))),
                in_lockstep: costs_of_duels(metric, self.duels(builds)),
                reach: self.reach(metric),
                metrics: metrics.len(),
            };
            Some((metric, evidence.doubt()?))
        })
    }

    fn reach(&self, metric: &Metric) -> f64 {
        let range = |runs: &Vec<Metrics>| {
            let costs = sorted(costs_of_runs(metric, runs));
            Some(costs.last()? - costs.first()?)
        };
        self.alone.values().filter(|runs| runs.len() > 1).filter_map(range).fold(0.0, f64::max)
    }
}

fn cost(metric: &Metric, figures: &Metrics) -> Option<f64> {
    Some(metric.sign() * figures.get(&metric.name)?.max(LEAST_FIGURE).ln())
}

fn costs_of_runs(metric: &Metric, runs: &[Metrics]) -> Vec<f64> {
    runs.iter().filter_map(|run| cost(metric, run)).collect()
}

fn costs_of_duels(metric: &Metric, duels: &[Pair<Metrics>]) -> Vec<Pair<f64>> {
    duels.iter().filter_map(|duel| duel.as_ref().map(|run| cost(metric, run)).transpose()).collect()
}
