//! Where in a range the step lies, given every duel inside it.

use super::candidates::{Candidates, GapChances};
use super::duels::Estimate;
use super::layout::REACH;
use super::pair::{Binary, Pair, Span};
use super::tester::PairTester;

/// Code layout alone is allowed to move a binary by this share of the smallest effect.
const LAYOUT_SHARE: f64 = 0.2;
/// A pair needs more duels while spikes could have made its estimate this often.
const SETTLED_CHANCE: f64 = 1e-4;
/// Among so many duels, one spike is outvoted.
const DUELS_TO_OUTVOTE_ONE: usize = 3;

/// Going through all results at each step of a long search would be quadratic.
const LATEST_RESULTS: usize = 32;
/// A step towers over the noise if it is this many times the usual error of a duel, and no duel is off by this share of it.
const TOWERING_RATIO: f64 = 4.5;
const TOWERING_ERROR: f64 = 0.55;
/// The chance that one duel puts a step that towers on its wrong side.
const TOWERING_CHANCE: f64 = 1e-3;

/// What the duels of one pair say.
struct Evidence {
    /// The pair's places in the list of nodes.
    places: Pair<usize>,
    estimate: Estimate,
    /// Its latest results, in the step's direction.
    results: Vec<f64>,
}

/// The usual error of a duel, if a step of `size` in `gap` explains every single one and towers over their errors.
fn error_beside_tower(evidence: &[Evidence], gap: usize, size: f64) -> Option<f64> {
    let mut squares = Vec::new();
    for pair in evidence {
        let expected = if pair.spans(gap) { size } else { 0.0 };
        squares.extend(pair.results.iter().map(|result| (result - expected).powi(2)));
    }
    let usual_error = (squares.iter().sum::<f64>() / (squares.len() as f64 - 1.0)).sqrt();
    let largest_error = squares.iter().copied().fold(0.0, f64::max).sqrt();
    (size > TOWERING_RATIO * usual_error && largest_error < TOWERING_ERROR * size).then_some(usual_error)
}

impl Evidence {
    fn spans(&self, gap: usize) -> bool {
        self.places.older <= gap && gap < self.places.newer
    }
}

/// A pair that seems to differ although it misses the best gap.
pub struct SecondStep {
    pub pair: Pair,
    pub size: f64,
    /// The pair's end that is nearest the best gap.
    pub cut: usize,
}

/// The chances of each gap in a range, with the evidence behind them.
pub struct Belief {
    pub chances: GapChances,
    /// The size of the step if it lies in the best gap.
    pub size: f64,
    /// A step in the best gap explains every duel, and towers over their errors.
    pub towers: bool,
    evidence: Vec<Evidence>,
    /// The variance that layout may add to a pair.
    allowance: f64,
    /// The chance that one duel is off by enough to put the step on its wrong side.
    chance_of_error: f64,
}

impl Belief {
    /// `None` if fewer than two nodes of `range` are left. `sign` is the step's direction.
    pub fn new(tester: &PairTester, candidates: &Candidates, range: Span, sign: f64) -> Option<Self> {
        let nodes = candidates.nodes(range);
        let place = |binary: Binary| nodes.binary_search_by_key(&binary.commit, |node| node.representative).ok();
        let mut evidence = Vec::new();
        for (pair, duels) in &tester.pairs {
            if let (Some(older), Some(newer)) = (place(pair.older), place(pair.newer)) {
                let mut estimate = duels.estimate().signed(sign);
                estimate.variance += tester.noise.spike_variance(estimate.duels);
                let results = duels.results().iter().rev().take(LATEST_RESULTS).map(|result| sign * result).collect();
                evidence.push(Evidence { places: Pair { older, newer }, estimate, results });
            }
        }
        let allowance = 2.0 * (LAYOUT_SHARE * tester.min_effect).powi(2);
        let spanning = |gap: usize| evidence.iter().filter(move |pair| pair.spans(gap));
        let size_in = |gap: usize| {
            let weight = |pair: &Evidence| 1.0 / (pair.estimate.variance + allowance);
            let sum: f64 = spanning(gap).map(|pair| weight(pair) * pair.estimate.size).sum();
            (sum / spanning(gap).map(weight).sum::<f64>()).max(tester.min_effect)
        };
        let error_if_towering = |gap: usize| {
            let size = size_in(gap);
            if size < REACH * tester.min_effect { None } else { error_beside_tower(&evidence, gap, size) }
        };
        let towering_error = (0..nodes.len().saturating_sub(1)).find_map(error_if_towering);
        let error_at = |size: f64| {
            if towering_error.is_some() { TOWERING_CHANCE } else { tester.noise.chance_of_error(size / 2.0) }
        };
        let fit = |gap: usize| {
            let size = size_in(gap);
            // However well a duel fits, it may have been a spike, so it can only say so much.
            let most_per_duel = -error_at(size).ln();
            let support = |Evidence { estimate, .. }: &Evidence| {
                let most = most_per_duel * estimate.duels as f64;
                let support = match towering_error {
                    Some(error) => {
                        size * (estimate.size - size / 2.0) / (error.powi(2) / estimate.duels as f64 + allowance)
                    }
                    None => estimate.fit(size, allowance) - estimate.fit(0.0, allowance),
                };
                support.clamp(-most, most)
            };
            spanning(gap).map(support).sum()
        };
        let chances = GapChances::new(candidates, nodes, fit)?;
        let size = size_in(chances.best);
        let (towers, chance_of_error) = (error_if_towering(chances.best).is_some(), error_at(size));
        Some(Self { chances, size, towers, evidence, allowance, chance_of_error })
    }

    /// How many duels it rests on.
    pub fn duels(&self) -> usize {
        self.evidence.iter().map(|pair| pair.estimate.duels).sum()
    }

    /// The duel across the best gap.
    pub fn across(&self) -> Pair {
        self.pair(Pair { older: self.chances.best, newer: self.chances.best + 1 })
    }

    fn pair(&self, places: Pair<usize>) -> Pair {
        places.map(|place| self.chances.nodes[place].representative.into())
    }

    fn estimate(&self, places: Pair<usize>) -> Option<Estimate> {
        self.evidence.iter().find(|pair| pair.places == places).map(|pair| pair.estimate)
    }

    /// The pairs with so few duels that one spike could have made their estimates.
    fn thin(&self) -> impl Iterator<Item = &Evidence> {
        self.evidence.iter().filter(|pair| pair.estimate.duels < DUELS_TO_OUTVOTE_ONE)
    }

    /// A pair that rests on one or two duels.
    pub fn thin_pair(&self) -> Option<Pair> {
        self.thin().next().map(|pair| self.pair(pair.places))
    }

    /// A pair that rests on one or two duels, and that no single step between the ends could explain.
    pub fn surprising_pair(&self) -> Option<Pair> {
        let whole = self.estimate(Pair { older: 0, newer: self.chances.nodes.len() - 1 })?;
        let is_surprising = |Evidence { estimate, .. }: &&Evidence| {
            let margin = 4.0 * (estimate.variance + whole.variance + self.allowance).sqrt();
            estimate.size < -margin || estimate.size > whole.size + margin
        };
        self.thin().find(is_surprising).map(|pair| self.pair(pair.places))
    }

    pub fn second_steps(&self) -> impl Iterator<Item = SecondStep> {
        let best = self.chances.best;
        let differs = move |pair: &&Evidence| {
            let Estimate { size, variance, duels } = pair.estimate;
            !pair.spans(best) && duels >= 2 && size > 3.0 * (variance + self.allowance).sqrt()
        };
        self.evidence.iter().filter(differs).map(move |&Evidence { places, estimate, .. }| {
            let nearest = if places.newer <= best { places.newer } else { places.older };
            // It was picked for looking large, so it is likely smaller.
            let size = estimate.size - estimate.error();
            SecondStep { pair: self.pair(places), size, cut: self.chances.nodes[nearest].representative }
        })
    }

    /// The duel that best tells which side of the most doubtful node the step
    /// is on, unless that pair is known well enough already.
    pub fn next_duel(&self) -> Option<Pair> {
        let before = &self.chances.before;
        let middle = self.chances.most_doubtful()?;
        let below = (0..middle).rev().find(|place| before[*place] <= before[middle] / 10.0)?;
        let above = (middle + 1..before.len()).find(|place| 1.0 - before[*place] <= (1.0 - before[middle]) / 10.0)?;
        let places = [Pair { older: below, newer: middle }, Pair { older: middle, newer: above }]
            .into_iter()
            .min_by_key(|places| self.estimate(*places).map_or(0, |known| known.duels))?;
        if self.estimate(places).is_some_and(|known| self.is_settled(known)) { None } else { Some(self.pair(places)) }
    }

    fn is_settled(&self, estimate: Estimate) -> bool {
        estimate.error() < self.size / 5.0 && self.chance_of_error.powf(estimate.duels as f64) <= SETTLED_CHANCE
    }

    /// Whether every gap is shown to hold less than half of the difference between the ends.
    pub fn is_spread(&self) -> bool {
        let gaps = self.chances.nodes.len() - 1;
        let Some(whole) = self.estimate(Pair { older: 0, newer: gaps }) else { return false };
        let is_small = |estimate: Estimate| estimate.size + estimate.error() < whole.size / 2.0;
        (0..gaps).all(|gap| self.evidence.iter().any(|pair| pair.spans(gap) && is_small(pair.estimate)))
    }
}
