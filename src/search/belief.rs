//! Where in a range the step lies, given every duel fought inside it.

use super::arena::{Arena, Pair};
use super::duels::Estimate;
use super::field::{Field, Node};

/// Code layout alone is allowed to move a binary by this share of the smallest effect.
const LAYOUT_SHARE: f64 = 0.2;

/// A pair, by its places in the list of nodes.
struct Evidence {
    ends: [usize; 2],
    estimate: Estimate,
}

impl Evidence {
    /// Gap `g` lies between nodes `g` and `g + 1`.
    fn spans(&self, gap: usize) -> bool {
        self.ends[0] <= gap && gap < self.ends[1]
    }
}

pub struct Belief {
    nodes: Vec<Node>,
    evidence: Vec<Evidence>,
    /// The variance that layout may add to a pair.
    allowance: f64,
    /// For each node, the chance that the step lies before it.
    before: Vec<f64>,
    best: usize,
    /// The size of the step if it lies in the best gap.
    pub size: f64,
}

impl Belief {
    /// `None` if fewer than two nodes of `range` are left. `sign` is the step's direction.
    pub fn new(arena: &Arena, field: &Field, range: [usize; 2], sign: f64) -> Option<Self> {
        let nodes = field.nodes(range).to_vec();
        let place = |binary: &super::Binary| {
            nodes.binary_search_by_key(&binary.commit, |node| node.champion).ok().filter(|_| binary.layout == 0)
        };
        let evidence: Vec<Evidence> = arena
            .pairs
            .iter()
            .filter_map(|([older, newer], duels)| {
                Some(Evidence { ends: [place(older)?, place(newer)?], estimate: duels.estimate().signed(sign) })
            })
            .collect();
        let allowance = 2.0 * (LAYOUT_SHARE * arena.min_effect).powi(2);
        let fit_of_nothing: Vec<f64> = evidence.iter().map(|pair| pair.estimate.fit(0.0, allowance)).collect();
        let judge = |gap: usize| {
            let spanning = || evidence.iter().zip(&fit_of_nothing).filter(|(pair, _)| pair.spans(gap));
            let (sum, total) = spanning().fold((0.0, 0.0), |(sum, total), (pair, _)| {
                let weight = 1.0 / (pair.estimate.variance + allowance);
                (sum + weight * pair.estimate.size, total + weight)
            });
            let size = (sum / total).max(arena.min_effect);
            let fit: f64 = spanning().map(|(pair, nothing)| pair.estimate.fit(size, allowance) - nothing).sum();
            (fit + field.weight([nodes[gap].last, nodes[gap + 1].first]).ln(), size)
        };
        let gaps: Vec<(f64, f64)> = (0..nodes.len().checked_sub(1)?).map(judge).collect();
        let best = (0..gaps.len()).max_by(|a, b| gaps[*a].0.total_cmp(&gaps[*b].0))?;
        let mut before = vec![0.0];
        for (score, _) in &gaps {
            before.push(before[before.len() - 1] + (score - gaps[best].0).exp());
        }
        let total = before[gaps.len()];
        before.iter_mut().for_each(|chance| *chance /= total);
        Some(Self { size: gaps[best].1, nodes, evidence, allowance, before, best })
    }

    pub fn chance(&self) -> f64 {
        self.before[self.best + 1] - self.before[self.best]
    }

    /// The commits on each side of the best gap.
    pub fn gap(&self) -> [usize; 2] {
        [self.nodes[self.best].last, self.nodes[self.best + 1].first]
    }

    /// The duel across the best gap.
    pub fn across(&self) -> Pair {
        self.pair([self.best, self.best + 1])
    }

    fn pair(&self, places: [usize; 2]) -> Pair {
        places.map(|place| self.nodes[place].champion.into())
    }

    /// The commits between which the step lies, but for 1 time in 500.
    pub fn bounds(&self) -> [usize; 2] {
        let from = self.before.iter().rposition(|chance| *chance <= 0.001).unwrap_or_default();
        let to = self.before.iter().position(|chance| *chance >= 0.999).unwrap_or(self.nodes.len() - 1);
        [self.nodes[from].last, self.nodes[to].first]
    }

    /// Pairs that differ although they miss the best gap, each with its size and its end nearest that gap.
    pub fn second_steps(&self) -> impl Iterator<Item = (Pair, f64, usize)> {
        let differs = |pair: &&Evidence| {
            let Estimate { size, variance, duels } = pair.estimate;
            !pair.spans(self.best) && duels >= 2 && size > 3.0 * (variance + self.allowance).sqrt()
        };
        self.evidence.iter().filter(differs).map(|pair| {
            let nearest = pair.ends[usize::from(pair.ends[1] <= self.best)];
            // It was picked for looking large, so it is likely smaller.
            (self.pair(pair.ends), pair.estimate.size - pair.estimate.variance.sqrt(), self.nodes[nearest].champion)
        })
    }

    /// The duel that best tells which side of the most doubtful node the step
    /// is on, unless that pair is known well enough already.
    pub fn next_duel(&self) -> Option<Pair> {
        let doubt = |place: &usize| (self.before[*place] - 0.5).abs();
        let middle = (1..self.nodes.len() - 1).min_by(|a, b| doubt(a).total_cmp(&doubt(b)))?;
        let chance = self.before[middle];
        let below = (0..middle).rev().find(|place| self.before[*place] <= chance / 10.0)?;
        let above = (middle + 1..self.nodes.len()).find(|place| 1.0 - self.before[*place] <= (1.0 - chance) / 10.0)?;
        let known = |ends: &[usize; 2]| self.evidence.iter().find(|pair| pair.ends == *ends).map(|pair| pair.estimate);
        let ends = [[below, middle], [middle, above]]
            .into_iter()
            .min_by_key(|ends| known(ends).map_or(0, |known| known.duels))?;
        let is_settled = known(&ends).is_some_and(|known| known.duels >= 2 && known.variance.sqrt() < self.size / 5.0);
        (!is_settled).then(|| self.pair(ends))
    }

    /// Whether every gap is shown to hold less than half of the difference between the ends.
    pub fn is_spread(&self) -> bool {
        let gaps = self.nodes.len() - 1;
        let Some(whole) = self.evidence.iter().find(|pair| pair.ends == [0, gaps]) else { return false };
        let is_small = |pair: &Evidence| pair.estimate.size + pair.estimate.variance.sqrt() < whole.estimate.size / 2.0;
        (0..gaps).all(|gap| self.evidence.iter().any(|pair| pair.spans(gap) && is_small(pair)))
    }
}
