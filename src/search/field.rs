//! Which commits are built or broken, and which to build next.

use std::collections::BTreeSet;

/// After this many broken commits in one gap, the rest between them are taken to be broken too.
const ENOUGH_BROKEN: usize = 10;
/// A commit that is built already will do if it splits the suspects no worse than this.
const READY_SHARE: f64 = 0.35;

/// Neighbouring built commits with identical code.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub first: usize,
    pub last: usize,
    /// The one that fights the duels.
    pub champion: usize,
    code: u64,
}

pub struct Field {
    /// For each commit, the prior weight of it and all before it.
    weight_up_to: Vec<f64>,
    ready: Vec<Option<u64>>,
    nodes: Vec<Node>,
    broken: BTreeSet<usize>,
}

impl Field {
    pub fn new(weights: &[f64], ready: Vec<Option<u64>>) -> Self {
        let sums = weights.iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Self { weight_up_to: sums.collect(), ready, nodes: Vec::new(), broken: BTreeSet::new() }
    }

    pub fn add(&mut self, commit: usize, code: u64) {
        let at = self.nodes.partition_point(|node| node.last < commit);
        let mut neighbours = self.nodes.iter_mut().take(at + 1).skip(at.saturating_sub(1));
        match neighbours.find(|node| node.code == code) {
            Some(twin) => (twin.first, twin.last) = (twin.first.min(commit), twin.last.max(commit)),
            None => self.nodes.insert(at, Node { first: commit, last: commit, champion: commit, code }),
        }
    }

    pub fn mark_broken(&mut self, commit: usize) {
        self.broken.insert(commit);
        if let Some(at) = self.nodes.iter().position(|node| node.champion == commit) {
            let node = self.nodes.remove(at);
            self.broken.extend(node.first..=node.last);
        }
    }

    pub fn is_broken(&self, commit: usize) -> bool {
        self.broken.contains(&commit)
    }

    pub fn node_of(&self, commit: usize) -> Option<Node> {
        self.nodes.iter().copied().find(|node| (node.first..=node.last).contains(&commit))
    }

    /// The nodes from one champion to another.
    pub fn nodes(&self, [from, to]: [usize; 2]) -> &[Node] {
        &self.nodes[self.nodes.partition_point(|node| node.champion < from)
            ..self.nodes.partition_point(|node| node.champion <= to)]
    }

    /// The prior weight of the commits after `good`, up to `bad`.
    pub fn weight(&self, [good, bad]: [usize; 2]) -> f64 {
        self.weight_up_to[bad] - self.weight_up_to[good]
    }

    /// A step that held up there outweighs whatever made the commit look unlikely.
    pub fn suspect_fully(&mut self, gap: [usize; 2]) {
        let missing = (1.0 - self.weight(gap)).max(0.0);
        self.weight_up_to[gap[1]..].iter_mut().for_each(|sum| *sum += missing);
    }

    /// The most telling commit between `good` and `bad` that has not been tried.
    pub fn next_to_build(&self, [good, bad]: [usize; 2]) -> Option<usize> {
        let broken: Vec<usize> = self.broken.range(good..bad).copied().collect();
        let (Some(first), Some(last), 2..) = (broken.first(), broken.last(), broken.len()) else {
            return self.middle([good, bad]);
        };
        // Breakage comes in stretches, so find where this one starts and ends before looking inside.
        let widest = |gaps: Vec<[usize; 2]>| {
            gaps.into_iter().filter(|[from, to]| to - from > 1).max_by_key(|[from, to]| to - from)
        };
        let inside = broken.windows(2).map(|pair| [pair[0], pair[1]]).filter(|_| broken.len() < ENOUGH_BROKEN);
        self.middle(widest(vec![[good, *first], [*last, bad]]).or_else(|| widest(inside.collect()))?)
    }

    fn middle(&self, gap: [usize; 2]) -> Option<usize> {
        let lopsidedness = |commit: &usize| (self.weight([gap[0], *commit]) / self.weight(gap) - 0.5).abs();
        let rank = |commit: &usize| {
            let ready =
                self.ready.get(*commit).copied().flatten().filter(|_| lopsidedness(commit) <= 0.5 - READY_SHARE);
            (ready.is_none(), ready, lopsidedness(commit).to_bits())
        };
        (gap[0] + 1..gap[1]).filter(|commit| !self.is_broken(*commit)).min_by_key(rank)
    }
}
