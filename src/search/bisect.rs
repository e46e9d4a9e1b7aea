//! The bisection: find the steps between two commits, and accuse only what holds up.

use std::collections::BTreeSet;

use super::arena::{Arena, Halt, Odds, Pair};
use super::belief::Belief;
use super::field::Field;
use super::findings::{Culprit, Doubt, Findings, Open};
use super::machine::{Binary, Search};
use super::{Direction, Estimate};

/// Do ends that are said or seen to differ really do so?
const FIRST_GATE: Odds = Odds { to_pass: 100.0, to_fail: 100.0, may_guess: false };
/// Is there another step beside the one that was found?
const LATER_GATE: Odds = Odds { to_pass: 100.0, to_fail: 5.0, may_guess: true };
/// Is there a step in a second part of the range?
const SPLIT: Odds = Odds { to_pass: 100.0, to_fail: 10.0, may_guess: false };
/// Does the suspect differ from its parent?
const CONFIRMATION: Odds = Odds { to_pass: 200.0, to_fail: 20.0, may_guess: false };
/// Does it still, with the code at other addresses?
const LAYOUT_CHECK: Odds = Odds { to_pass: 20.0, to_fail: 100.0, may_guess: false };

/// Does what is left beside a culprit?
const LATER_LAYOUT_CHECK: Odds = Odds { to_pass: 20.0, ..LATER_GATE };

const MOST_FAILED_CONFIRMATIONS: usize = 5;
/// A step under this many times the smallest effect could be layout.
const LAYOUT_REACH: f64 = 1.5;
/// Where a rebuild can settle it, any step under this size (16%) gets one. In
/// llama.cpp's history, layout alone has made steps of half that.
const LAYOUT_REACH_WITH_REBUILDS: f64 = 0.15;

#[derive(Clone, Debug)]
pub struct Question {
    /// How likely each commit is to be a culprit. It orders the search and decides nothing.
    pub weights: Vec<f64>,
    /// The commits that cost no build. Of two that would do, the lower number is taken.
    pub ready: Vec<Option<u64>>,
    pub min_effect: f64,
    pub direction: Direction,
    /// Whether a commit can be built with another layout.
    pub has_layouts: bool,
    /// Another part of the history has a culprit already, so this one needs less proof of having none.
    pub is_follow_up: bool,
}

pub fn bisect(question: Question) -> Search<Findings> {
    Search::new(|mailbox| async move {
        let mut bisection = Bisection::new(Arena::new(mailbox, question.min_effect), question);
        let range = bisection.whole_range();
        match bisection.start(range).await {
            Ok(Some(sign)) => bisection.explain(range, sign).await,
            Ok(None) => {}
            Err(halt) => bisection.leave_unchecked(range, halt),
        }
        bisection.conclude()
    })
}

/// Finds where commits turn from working to failing. To this search a build's
/// "code" is how the commit behaves, so it needs no duels.
pub fn first_failure(question: Question) -> Search<Findings> {
    Search::new(|mailbox| async move {
        let mut bisection = Bisection::new(Arena::new(mailbox, question.min_effect), question);
        let range = bisection.whole_range();
        if let Err(halt) = bisection.build_ends(range).await {
            bisection.leave_unchecked(range, halt);
        }
        while let ([good, bad], []) = (bisection.field.nodes(range), &bisection.findings.open[..]) {
            let gap = [good.last, bad.first];
            bisection.arena.show(|outlook| (outlook.phase, outlook.suspects) = ("narrowing", gap));
            let Some(commit) = bisection.field.next_to_build(gap) else {
                bisection.findings.culprits.push(Culprit { gap, duelled: gap, estimate: None });
                break;
            };
            if bisection.build(commit).await == Err(Halt::Stopped) {
                bisection.findings.open.push(Open { range: gap, doubt: Doubt::Stopped });
            }
        }
        bisection.conclude()
    })
}

struct Bisection {
    arena: Arena,
    field: Field,
    question: Question,
    findings: Findings,
    /// How often a range was seen to hold a change in each of two parts.
    splits: usize,
    layouts_used: u32,
}

/// The work on one range, between two champions that are known to differ.
struct Hunt {
    range: [usize; 2],
    sign: f64,
    tried_splits: BTreeSet<Pair>,
    confirmed: BTreeSet<Pair>,
    failed_confirmations: usize,
}

enum Lead {
    Split(usize),
    Culprit {
        gap: [usize; 2],
        across: Pair,
    },
    Cold(Doubt),
    /// The range holds one change of code, and its step is smaller than was asked for.
    TooSmall,
}

fn pair_of(range: [usize; 2]) -> Pair {
    range.map(Binary::from)
}

impl Bisection {
    fn new(arena: Arena, mut question: Question) -> Self {
        let field = Field::new(&question.weights, std::mem::take(&mut question.ready));
        Self { arena, field, question, findings: Findings::default(), splits: 0, layouts_used: 0 }
    }

    fn whole_range(&self) -> [usize; 2] {
        [0, self.question.weights.len() - 1]
    }

    fn conclude(mut self) -> Findings {
        self.findings.ends = self.arena.estimate(pair_of(self.whole_range()));
        let plain = self.arena.pairs.iter().filter(|(pair, _)| pair[0].layout == 0);
        self.findings.pairs = plain.map(|(pair, duels)| (pair.map(|binary| binary.commit), duels.estimate())).collect();
        self.findings.culprits.sort_by_key(|culprit| culprit.gap);
        self.findings.open.sort_by_key(|open| open.range);
        self.findings
    }

    async fn build(&mut self, commit: usize) -> Result<(), Halt> {
        let built = self.arena.build(commit.into()).await;
        match built {
            Ok(code) => self.field.add(commit, code),
            Err(Halt::Broken(_)) => self.field.mark_broken(commit),
            Err(Halt::Stopped) => {}
        }
        built.map(drop)
    }

    async fn build_ends(&mut self, range: [usize; 2]) -> Result<(), Halt> {
        self.arena.show(|outlook| (outlook.phase, outlook.suspects) = ("checking the ends", range));
        self.build(range[0]).await?;
        self.build(range[1]).await?;
        self.findings.identical = self.field.nodes(range).len() == 1;
        Ok(())
    }

    /// The sign of the difference between the given ends, if they have one that was asked for.
    async fn start(&mut self, range: [usize; 2]) -> Result<Option<f64>, Halt> {
        self.build_ends(range).await?;
        if self.findings.identical {
            return Ok(None);
        }
        match self.arena.warm_up(pair_of(range)).await? {
            Some(sign) => Ok(self.question.direction.signs().contains(&sign).then_some(sign)),
            None if self.question.is_follow_up => self.later_gate(range).await,
            None => self.gate(range, FIRST_GATE).await,
        }
    }

    async fn gate(&mut self, range: [usize; 2], odds: Odds) -> Result<Option<f64>, Halt> {
        let sign =
            self.arena.test(pair_of(range), self.arena.min_effect, self.question.direction.signs(), odds).await?;
        Ok(sign.filter(|_| !self.arena.is_too_small(pair_of(range))))
    }

    /// What is left beside a culprit is often layout. Two rebuilds show that far sooner than a search would.
    async fn later_gate(&mut self, range: [usize; 2]) -> Result<Option<f64>, Halt> {
        let passed = self.gate(range, LATER_GATE).await?;
        let size = self.arena.estimate(pair_of(range)).map_or(0.0, |estimate| estimate.size.abs());
        let could_be_layout = size < LAYOUT_REACH_WITH_REBUILDS && !self.arena.noise.is_flat();
        let Some(sign) = passed.filter(|_| could_be_layout) else { return Ok(passed) };
        let Some(rebuilt) = self.rebuilt(pair_of(range)).await? else { return Ok(passed) };
        self.arena.show(|outlook| outlook.phase = "ruling out code layout");
        let passed = self.arena.test(rebuilt, size.max(self.arena.min_effect), &[sign], LATER_LAYOUT_CHECK).await?;
        if passed.is_none() {
            self.leave_open(range, Doubt::Layout(range));
        }
        Ok(passed)
    }

    /// The same two commits with a layout that they have not had, where the build is ours to change.
    async fn rebuilt(&mut self, pair: Pair) -> Result<Option<Pair>, Halt> {
        if !self.question.has_layouts {
            return Ok(None);
        }
        self.layouts_used += 1;
        let pair = pair.map(|binary| Binary { layout: self.layouts_used, ..binary });
        match self.arena.build_both(pair).await {
            Err(Halt::Broken(_)) => Ok(None),
            built => built.map(|_| Some(pair)),
        }
    }

    fn leave_open(&mut self, range: [usize; 2], doubt: Doubt) {
        self.findings.open.push(Open { range, doubt });
    }

    fn leave_unchecked(&mut self, range: [usize; 2], halt: Halt) {
        let doubt = if let Halt::Broken(end) = halt { Doubt::BrokenEnd(end.commit) } else { Doubt::Unchecked };
        self.leave_open(range, doubt);
    }

    /// Searches a part of the history that may or may not hold a further step.
    async fn examine(&mut self, range: [usize; 2], is_expected: bool) {
        if range[0] == range[1] {
            return;
        }
        self.arena.show(|outlook| {
            (outlook.phase, outlook.suspects, outlook.chance) = ("looking for another step", range, None)
        });
        let passed = if is_expected { self.gate(range, FIRST_GATE).await } else { self.later_gate(range).await };
        match passed {
            Ok(Some(sign)) => Box::pin(self.explain(range, sign)).await,
            Ok(None) => {}
            Err(halt) => self.leave_unchecked(range, halt),
        }
    }

    /// Accounts for the difference between the ends of `range`.
    async fn explain(&mut self, range: [usize; 2], sign: f64) {
        let mut hunt =
            Hunt { range, sign, tried_splits: BTreeSet::new(), confirmed: BTreeSet::new(), failed_confirmations: 0 };
        let lead = loop {
            match self.advance(&mut hunt).await {
                Ok(Some(lead)) => break lead,
                Ok(None) => {}
                Err(Halt::Broken(end)) if range.contains(&end.commit) => {
                    break Lead::Cold(Doubt::BrokenEnd(end.commit));
                }
                Err(Halt::Broken(binary)) => self.field.mark_broken(binary.commit),
                Err(Halt::Stopped) => break Lead::Cold(Doubt::Stopped),
            }
        };
        match lead {
            Lead::Culprit { gap, across } => {
                self.findings.culprits.push(Culprit {
                    gap,
                    duelled: across.map(|binary| binary.commit),
                    estimate: self.arena.estimate(across),
                });
                self.examine([range[0], across[0].commit], false).await;
                self.examine([across[1].commit, range[1]], false).await;
            }
            Lead::Split(cut) => self.explain_in_parts(range, cut, sign).await,
            Lead::TooSmall => {}
            Lead::Cold(doubt) => {
                // Once a suspect has been cleared, the belief has been wrong and narrows nothing.
                let belief = Belief::new(&self.arena, &self.field, range, sign);
                let is_spread = [Doubt::Stopped, Doubt::Unconfirmed].contains(&doubt)
                    && belief.as_ref().is_some_and(Belief::is_spread);
                let doubt = if is_spread { Doubt::Slope } else { doubt };
                let trusted = belief.filter(|_| doubt == Doubt::Stopped && hunt.failed_confirmations == 0);
                self.leave_open(trusted.map_or(range, |belief| belief.bounds()), doubt);
            }
        }
    }

    async fn explain_in_parts(&mut self, range: [usize; 2], cut: usize, sign: f64) {
        let (culprits, open, splits) = (self.findings.culprits.len(), self.findings.open.len(), self.splits);
        self.splits += 1;
        self.examine([range[0], cut], true).await;
        self.examine([cut, range[1]], true).await;
        if self.findings.culprits.len() == culprits {
            let is_unfinished =
                self.findings.open.drain(open..).any(|part| matches!(part.doubt, Doubt::Stopped | Doubt::Unchecked));
            // Two parts may be two steps.
            let is_spread = self.splits >= splits + 2
                || Belief::new(&self.arena, &self.field, range, sign).is_some_and(|belief| belief.is_spread());
            let doubt = if is_unfinished && !is_spread { Doubt::Stopped } else { Doubt::Slope };
            self.leave_open(range, doubt);
        }
    }

    /// Takes the first action that applies.
    async fn advance(&mut self, hunt: &mut Hunt) -> Result<Option<Lead>, Halt> {
        let belief =
            Belief::new(&self.arena, &self.field, hunt.range, hunt.sign).ok_or(Halt::Broken(hunt.range[0].into()))?;
        let (gap, across, chance) = (belief.gap(), belief.across(), belief.chance());
        self.arena.show(|outlook| (outlook.phase, outlook.suspects, outlook.chance) = ("narrowing", gap, Some(chance)));

        if let Some((pair, size, cut)) = belief.second_steps().find(|(pair, ..)| hunt.tried_splits.insert(*pair)) {
            let passed = self.arena.test(pair, size.max(self.arena.min_effect), &[hunt.sign], SPLIT).await?;
            return Ok(passed.map(|_| Lead::Split(cut)));
        }
        let is_confirmed = hunt.confirmed.contains(&across);
        if let Some(pair) = belief.next_duel().filter(|_| chance < if is_confirmed { 0.99 } else { 0.95 }) {
            return self.arena.duel(pair).await.map(|_| None);
        }
        if let Some(commit) = self.field.next_to_build(gap) {
            return self.build(commit).await.map(|()| None);
        }
        self.arena.show(|outlook| outlook.phase = "confirming");
        if !is_confirmed {
            if self
                .arena
                .test(across, self.size_across(&belief, hunt.sign), &[hunt.sign], CONFIRMATION)
                .await?
                .is_some()
            {
                hunt.confirmed.insert(across);
                self.field.suspect_fully(gap);
                return Ok(None);
            }
            hunt.failed_confirmations += 1;
            return Ok(
                (hunt.failed_confirmations == MOST_FAILED_CONFIRMATIONS).then_some(Lead::Cold(Doubt::Unconfirmed))
            );
        }
        Ok(Some(if self.arena.is_too_small(across) {
            if self.field.nodes(hunt.range).len() == 2 { Lead::TooSmall } else { Lead::Cold(Doubt::Slope) }
        } else if chance < 0.99 && !self.arena.noise.is_flat() {
            Lead::Cold(Doubt::Unconfirmed)
        } else if self.outlasts_layout(hunt, &belief).await? {
            Lead::Culprit { gap, across }
        } else {
            Lead::Cold(Doubt::Layout(gap))
        }))
    }

    /// Wider pairs overstate a step if they hold a second one, so the pair's own size counts once it shows one.
    fn size_across(&self, belief: &Belief, sign: f64) -> f64 {
        let own = self.arena.estimate(belief.across()).map(|estimate| estimate.signed(sign));
        let shown = own.filter(|own| own.duels >= 2 && own.size > 2.0 * own.variance.sqrt());
        shown.map_or(belief.size, |own| own.size.clamp(self.arena.min_effect, belief.size))
    }

    /// More runs cannot average out where the linker put the code; only other binaries can.
    async fn outlasts_layout(&mut self, hunt: &Hunt, belief: &Belief) -> Result<bool, Halt> {
        let size = self
            .arena
            .estimate(belief.across())
            .map_or(belief.size, |Estimate { size, .. }| size.abs().min(belief.size));
        let rounds = match size {
            _ if self.arena.noise.is_flat() => 0,
            size if size < LAYOUT_REACH * self.arena.min_effect => 2,
            size => usize::from(self.question.has_layouts && size < LAYOUT_REACH_WITH_REBUILDS),
        };
        self.arena.show(|outlook| outlook.phase = "ruling out code layout");
        let mut used = BTreeSet::from(belief.across());
        for _ in 0..rounds {
            let Some(pair) = self.stand_ins(hunt.range, belief.across(), &mut used).await? else { return Ok(false) };
            if self.arena.test(pair, belief.size, &[hunt.sign], LAYOUT_CHECK).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Other binaries with the step between them: the same commits rebuilt, or else their nearest neighbours.
    async fn stand_ins(
        &mut self,
        range: [usize; 2],
        across: Pair,
        used: &mut BTreeSet<Binary>,
    ) -> Result<Option<Pair>, Halt> {
        if let Some(pair) = self.rebuilt(across).await? {
            return Ok(Some(pair));
        }
        let [older, newer] = across.map(|binary| binary.commit);
        let sides: [Vec<usize>; 2] = [(range[0]..older).rev().collect(), (newer + 1..=range[1]).collect()];
        let mut pair = across;
        for (side, mut commits) in sides.into_iter().enumerate() {
            // Those already built helped to pick the suspect, so they come last.
            commits.sort_by_key(|commit| self.field.node_of(*commit).is_some());
            for commit in commits {
                let is_untried = self.field.node_of(commit).is_none() && !self.field.is_broken(commit);
                if is_untried && self.build(commit).await == Err(Halt::Stopped) {
                    return Err(Halt::Stopped);
                }
                if let Some(node) = self.field.node_of(commit).filter(|node| used.insert(node.champion.into())) {
                    pair[side] = node.champion.into();
                    break;
                }
            }
        }
        Ok((pair != across).then_some(pair))
    }
}
