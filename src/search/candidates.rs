//! Which commits are built or broken, and which to build next.

use std::collections::{BTreeMap, BTreeSet};

use super::input::BisectInput;
use super::machine::{Halt, Mailbox};
use super::pair::Span;
use super::result::Culprit;

/// With this many broken commits in one gap, the gap is worth naming even if the rest cannot be tried.
const MANY_BROKEN: usize = 10;
/// However wrong the weights are, a search takes at most so many builds more than plain halving.
const SPARE_HALVINGS: u32 = 2;
/// A commit that is built already will do if it splits the suspects no worse than this.
const READY_SHARE: f64 = 0.35;

/// Neighbouring built commits with identical code.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub first: usize,
    pub last: usize,
    /// The one that is run for all of them.
    pub representative: usize,
    code: u64,
}

/// The commits of a range, with what is known of each.
pub struct Candidates {
    /// For each commit, the prior weight of it and all before it.
    weight_up_to: Vec<f64>,
    ready: Vec<Option<u64>>,
    nodes: Vec<Node>,
    broken: BTreeSet<usize>,
    /// For each commit that was tried, how many halvings led to it.
    depths: BTreeMap<usize, u32>,
}

impl Candidates {
    pub fn new(input: &BisectInput) -> Self {
        let mut sum = 0.0;
        let mut weight_up_to = Vec::new();
        for weight in &input.weights {
            sum += weight;
            weight_up_to.push(sum);
        }
        let depths = BTreeMap::from([(0, 0), (input.whole_range().bad, 0)]);
        Self { weight_up_to, ready: input.ready.clone(), nodes: Vec::new(), broken: BTreeSet::new(), depths }
    }

    /// How many halvings led to the gap.
    fn depth(&self, gap: Span) -> u32 {
        let around = [self.depths.range(..=gap.good).next_back(), self.depths.range(gap.bad..).next()];
        around.into_iter().flatten().map(|(_, depth)| *depth).max().unwrap_or_default()
    }

    fn note_try(&mut self, commit: usize) {
        let depth = self.depth(Span { good: commit, bad: commit }) + 1;
        self.depths.entry(commit).or_insert(depth);
    }

    /// Asks for a commit's build, and notes what comes of it.
    pub async fn build(&mut self, mailbox: &Mailbox, commit: usize) -> Result<(), Halt> {
        self.note_try(commit);
        mailbox.expect_builds(self.likely_after(commit));
        let built = mailbox.build(commit.into()).await;
        match built {
            Ok(code) => self.add(commit, code),
            Err(Halt::Broken(_)) => self.mark_broken(commit),
            Err(Halt::Stopped) => {}
        }
        built.map(drop)
    }

    /// What would be built next if the step lay before `commit`, and if it lay after it.
    fn likely_after(&self, commit: usize) -> [Option<usize>; 2] {
        let before = self.nodes.iter().rfind(|node| node.last < commit);
        let after = self.nodes.iter().find(|node| node.first > commit);
        let (Some(before), Some(after)) = (before, after) else {
            return [self.nodes.is_empty().then_some(self.weight_up_to.len() - 1), None];
        };
        [Span { good: before.last, bad: commit }, Span { good: commit, bad: after.first }]
            .map(|gap| self.next_to_build(gap))
    }

    pub fn add(&mut self, commit: usize, code: u64) {
        self.note_try(commit);
        let at = self.nodes.partition_point(|node| node.last < commit);
        let mut neighbours = self.nodes.iter_mut().take(at + 1).skip(at.saturating_sub(1));
        match neighbours.find(|node| node.code == code) {
            Some(twin) => {
                twin.first = twin.first.min(commit);
                twin.last = twin.last.max(commit);
            }
            None => self.nodes.insert(at, Node { first: commit, last: commit, representative: commit, code }),
        }
    }

    pub fn mark_broken(&mut self, commit: usize) {
        self.broken.insert(commit);
        self.nodes.retain(|node| node.representative != commit);
    }

    pub fn is_broken(&self, commit: usize) -> bool {
        self.broken.contains(&commit)
    }

    pub fn has_many_broken(&self, gap: Span) -> bool {
        self.broken.range(gap.inside()).count() >= MANY_BROKEN
    }

    /// The nodes from one representative to another.
    pub fn nodes(&self, range: Span) -> &[Node] {
        let from = self.nodes.partition_point(|node| node.representative < range.good);
        let to = self.nodes.partition_point(|node| node.representative <= range.bad);
        &self.nodes[from..to]
    }

    /// The prior weight of a span's suspects.
    pub fn weight(&self, span: Span) -> f64 {
        self.weight_up_to[span.bad] - self.weight_up_to[span.good]
    }

    /// Whether `next_to_build` has a commit for the gap.
    pub fn can_split(&self, gap: Span) -> bool {
        self.part_to_split(gap).is_some()
    }

    /// The culprit in a gap between neighbouring nodes, as yet without its evidence.
    pub fn culprit(&self, gap: Span) -> Culprit {
        let untried = gap.inside().filter(|commit| !self.is_broken(*commit)).collect();
        Culprit { gap, untried, duelled: gap, estimate: None, trials: None }
    }

    /// The most telling commit inside the gap that has not been tried.
    pub fn next_to_build(&self, gap: Span) -> Option<usize> {
        self.middle(self.part_to_split(gap)?)
    }

    fn part_to_split(&self, gap: Span) -> Option<Span> {
        let broken: Vec<usize> = self.broken.range(gap.inside()).copied().collect();
        let [first, .., last] = broken[..] else { return (broken.len() < gap.inside().len()).then_some(gap) };
        // Breakage comes in stretches, so find where this one starts and ends before looking inside.
        let edges = [Span { good: gap.good, bad: first }, Span { good: last, bad: gap.bad }];
        let holes = broken.windows(2).map(|ends| Span { good: ends[0], bad: ends[1] });
        // A long stretch in which nothing works is only sampled.
        let is_sampled = broken.len() >= MANY_BROKEN && last - first > 4 * MANY_BROKEN;
        widest(edges).or_else(|| widest(holes).filter(|hole| !is_sampled || 4 * hole.suspects() > last - first))
    }

    fn middle(&self, gap: Span) -> Option<usize> {
        let halvings = (self.weight_up_to.len() - 1).next_power_of_two().ilog2() + SPARE_HALVINGS;
        let longest_part = (1usize << halvings.saturating_sub(self.depth(gap) + 1)).max(gap.suspects().div_ceil(2));
        let rank = |commit: &usize| {
            let lopsidedness = (self.weight(Span { good: gap.good, bad: *commit }) / self.weight(gap) - 0.5).abs();
            let is_near_middle = lopsidedness <= 0.5 - READY_SHARE;
            let ready = if is_near_middle { self.ready.get(*commit).copied().flatten() } else { None };
            let excess = (commit - gap.good).max(gap.bad - commit).saturating_sub(longest_part);
            (excess, ready.is_none(), ready, lopsidedness.to_bits())
        };
        gap.inside().filter(|commit| !self.is_broken(*commit)).min_by_key(rank)
    }
}

/// The longest of the spans that have a commit inside.
fn widest(spans: impl IntoIterator<Item = Span>) -> Option<Span> {
    spans.into_iter().filter(|span| span.suspects() > 1).max_by_key(|span| span.suspects())
}

/// For each gap between neighbouring nodes, the chance that the step lies in it. Gap `g` follows node `g`.
pub struct GapChances {
    pub nodes: Vec<Node>,
    /// For each node, the chance that the step lies before it.
    pub before: Vec<f64>,
    /// The likeliest gap.
    pub best: usize,
}

impl GapChances {
    /// `fit` gives the log likelihood of a step in each gap. `None` if `nodes` have no gap.
    pub fn new(candidates: &Candidates, nodes: &[Node], fit: impl Fn(usize) -> f64) -> Option<Self> {
        let score = |(gap, ends): (usize, &[Node])| {
            fit(gap) + candidates.weight(Span { good: ends[0].last, bad: ends[1].first }).ln()
        };
        let scores: Vec<f64> = nodes.windows(2).enumerate().map(score).collect();
        let best = (0..scores.len()).max_by(|a, b| scores[*a].total_cmp(&scores[*b]))?;
        let mut total = 0.0;
        let mut before = vec![0.0];
        for score in &scores {
            total += (score - scores[best]).exp();
            before.push(total);
        }
        before.iter_mut().for_each(|chance| *chance /= total);
        Some(Self { nodes: nodes.to_vec(), before, best })
    }

    /// The chance of the best gap.
    pub fn chance(&self) -> f64 {
        self.before[self.best + 1] - self.before[self.best]
    }

    /// The commits on each side of the best gap.
    pub fn gap(&self) -> Span {
        Span { good: self.nodes[self.best].last, bad: self.nodes[self.best + 1].first }
    }

    /// The commits between which the step lies, but for 1 time in 500.
    pub fn bounds(&self) -> Span {
        let from = self.before.iter().rposition(|chance| *chance <= 0.001).unwrap_or_default();
        let to = self.before.iter().position(|chance| *chance >= 0.999).unwrap_or(self.nodes.len() - 1);
        Span { good: self.nodes[from].last, bad: self.nodes[to].first }
    }

    /// The place of the inner node of which it is least clear on which side of the step it lies.
    pub fn most_doubtful(&self) -> Option<usize> {
        let clarity = |place: &usize| (self.before[*place] - 0.5).abs();
        (1..self.nodes.len() - 1).min_by(|a, b| clarity(a).total_cmp(&clarity(b)))
    }
}
